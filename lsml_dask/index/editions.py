"""A generation in memory: all that it records apart from its vectors."""

from dataclasses import dataclass, replace

from lsml_dask.arrays import Table
from lsml_dask.compute.workspace import Workspace
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.gathered import Segments, pruned, stored_members
from lsml_dask.index.taught import published_feedback
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.aliases import Aliases
from lsml_dask.storage.files import Files
from lsml_dask.storage.generations import Generation, Skip
from lsml_dask.storage.manifests import Account, Inputs, SegmentEntry


@dataclass(frozen=True)
class Inventory:
    """Which segment holds each item. Items are numbered in the source's order."""

    files: Files
    segments: list[SegmentEntry]
    members: Numbering
    listed: Numbering  # the item of each row that the source listed; none for a row that was left out
    skips: list[Skip]

    def __len__(self) -> int:
        return len(self.members)

    @classmethod
    def of(cls, generation: Generation) -> "Inventory":
        order = generation.source_order()
        members = Numbering.of(stored_members(generation)).take(order.numbers())
        listed = order.present().inverse(len(order))
        return cls(generation.files, generation.manifest.segments, members, listed, generation.skips())

    def gathered(self, workspace: Workspace, *specs: schema.Spec) -> list[Table]:
        """Return arrays of the segments, by item, for tasks to read."""
        segments = Segments.of(self.files, self.segments)
        segments = segments._replace(paths=workspace.share(segments.paths))
        members = workspace.share(self.members)
        return [segments.gathered(members, spec) for spec in specs]

    def column(self, spec: schema.Spec, items: Numbering) -> Table:
        """Return an array of the segments for these items, of which there must be at least one."""
        return Segments.of(self.files, self.segments).gathered(self.members.take(items), spec)


@dataclass(frozen=True)
class Edition:
    """What a run, a rollback or an erasure wants the next generation to hold."""

    inventory: Inventory
    inputs: Inputs
    feedback: Feedback  # by item
    aliases: Aliases
    account: Account

    @classmethod
    def of(cls, generation: Generation) -> "Edition":
        manifest = generation.manifest
        feedback = published_feedback(generation).renumbered(items_of(generation).__getitem__)
        return cls(
            Inventory.of(generation), manifest.part(Inputs), feedback, generation.aliases, manifest.part(Account)
        )

    def only(self, items: Numbering) -> "Edition":
        """Return this edition with only these sorted items."""
        inventory = self.inventory
        renumbering = items.inverse(len(inventory))
        segments, members = pruned(inventory.segments, inventory.members.take(items))
        inventory = replace(inventory, segments=segments, members=members, listed=renumbering.take(inventory.listed))
        return replace(self, inventory=inventory, feedback=self.feedback.renumbered(renumbering.__getitem__))


@dataclass(frozen=True)
class Lineage:
    """Where each item of an inventory is in an earlier generation."""

    unchanged: Numbering  # its row there, if it has the same id and stamp
    recognised: Numbering  # its row there, if it has the same content, whatever its id and stamp


def rows_in_order(generation: Generation) -> Numbering:
    """Return the row of each of a generation's items, in the source's order."""
    return generation.source_order().numbers()


def items_of(generation: Generation) -> Numbering:
    """Return the place in the source's order of each of a generation's rows."""
    return rows_in_order(generation).inverse(generation.manifest.items)
