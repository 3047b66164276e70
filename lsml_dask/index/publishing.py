"""The one way in which generations are finished and committed, by a refit, a placement, a rollback or an erasure."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from lsml_dask.errors import CommitConflict
from lsml_dask.index.editions import Edition
from lsml_dask.index.taught import write_feedback
from lsml_dask.numbering import Numbering
from lsml_dask.storage import schema
from lsml_dask.storage.commits import GENERATIONS, SEGMENTS, Commit
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import GenerationManifest, Layout, Learning
from lsml_dask.storage.store import Store
from lsml_dask.version import __version__


@dataclass
class Publication:
    """The folders that one command writes on top of the commit `head`, and their commit."""

    store: Store
    head: Commit
    action: str
    drafted: list[str] = field(default_factory=list)
    may_be_committed: bool = False

    def draft(self, kind: str, prefix: str = "") -> Draft:
        """Begin a folder, which is deleted again unless the commit needs it.

        A segment is left for gc, because any other run may adopt it as soon as it is sealed.
        """
        draft = self.store.draft(kind, prefix)
        if kind != SEGMENTS:
            self.drafted.append(draft.path)
        return draft

    def next_number(self, view: str) -> int:
        return self.head.of(view).latest_generation + 1

    def draft_generation(self, view: str, number: int | None = None) -> Draft:
        return self.draft(GENERATIONS, f"{number or self.next_number(view):06d}-")

    def finish(
        self, draft: Draft, edition: Edition, rows: Numbering, learning: Learning, layout: Layout, **facts: Any
    ) -> Generation:
        """Write what every generation has beside its vectors, and seal it. `rows` gives the row of each item."""
        inventory = edition.inventory
        draft.write(schema.ORDER, rows.take(inventory.listed).runs)
        for column, spec in enumerate(schema.SKIPS):
            draft.write(spec, [skip[column] for skip in inventory.skips])
        if edition.aliases:
            draft.write(schema.ALIASES, edition.aliases.table)
        group = schema.TAUGHT if learning.model == draft.path else schema.PUBLISHED
        write_feedback(draft, group, edition.feedback.renumbered(rows.__getitem__))
        fields = dict(edition.inputs) | dict(edition.account) | dict(learning) | dict(layout)
        fields |= {
            "generation": self.next_number(edition.inputs.view),
            "created": time.time(),
            "written_by": __version__,
            "items": len(inventory),
            "skipped": len(inventory.skips),
            "segments": inventory.segments,
        }
        draft.seal(GenerationManifest(**fields | facts))
        return Generation(self.store.files, draft.path)

    def commit(
        self, current: list[Generation], rewritten: Mapping[str, str | None] | None = None, **state: Any
    ) -> Commit:
        """Make each generation the current one of its view, in one commit, and delete the drafts that none needs.

        `rewritten` replaces kept generations by path, or drops them for None. `state` sets the commit's other fields.
        """
        rewritten = rewritten or {}
        generations = [*current, *map(self.store.at, filter(None, rewritten.values()))]
        needed = {path for generation in generations for path in generation.references()}

        def change(head: Commit) -> Commit:
            views = {name: view.rewritten(rewritten) for name, view in head.all_views.items()}
            for generation in current:
                name = generation.manifest.view
                views[name] = views.get(name, head.of(name)).switch_to(generation.manifest.generation, generation.path)
            return head.with_views(views).model_copy(update=state)

        def may_follow(other: Commit) -> bool:
            """Runs on other views, and a gc that spares what is needed here, do not stand in the way."""
            if state or (other.forgotten, other.exclusions) != (self.head.forgotten, self.head.exclusions):
                return False
            views = [generation.manifest.view for generation in current]
            unmoved = all(other.of(name).position == self.head.of(name).position for name in views)
            return unmoved and not needed & set(other.condemned)

        self.delete_drafts(but={*needed, state.get("exclusions")})
        self.may_be_committed = True
        return self.store.commit(self.head, self.action, change, may_follow)

    def delete_drafts(self, but: set[Any]) -> None:
        for path in [path for path in self.drafted if path not in but]:
            self.store.files.delete(path)
            self.drafted.remove(path)


@contextmanager
def publishing(store: Store, head: Commit, action: str) -> Iterator[Publication]:
    """Open a publication. If it fails or loses its commit, its drafts are deleted: no later run could use them."""
    publication = Publication(store, head, action)
    try:
        yield publication
    except Exception as error:
        # After any other fault, a commit that was sent may have been made all the same.
        if isinstance(error, CommitConflict) or not publication.may_be_committed:
            with suppress(OSError):
                publication.delete_drafts(but=set())
        raise
