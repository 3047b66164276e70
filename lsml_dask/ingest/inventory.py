"""Give every listed item a row in a segment: one that exists if possible, and else a new one."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.devices import on_device
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.registry import extractor_of
from lsml_dask.index.editions import Inventory
from lsml_dask.index.gathered import pruned, stored_members, whole_segments
from lsml_dask.ingest.comparing import Comparison
from lsml_dask.ingest.facets import with_facets
from lsml_dask.ingest.segments import Order, Written, complete_batch, copy_rows, describe_batch
from lsml_dask.ingest.stock import Stock
from lsml_dask.numbering import Numbering
from lsml_dask.sources.listing import Listing
from lsml_dask.storage.commits import Commit
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Recipe, SegmentEntry
from lsml_dask.storage.store import Store


@dataclass(frozen=True)
class Describing:
    """How the items of a run are described."""

    recipe: Recipe
    extractor: Extractor | None
    device: str | None
    batch_rows: int
    timeout: float  # for decoding one file


class _Assembly:
    """Which segment holds each listed item so far."""

    def __init__(self, listing: Listing, comparison: Comparison, previous: Generation | None) -> None:
        self.segments: list[SegmentEntry] = []
        self.members = Numbering.none(len(listing))
        self.skips = list(listing.skips)
        self.described = 0
        self._wanted = comparison.wanted
        if previous:
            self.segments += previous.manifest.segments
            self.members = Numbering.of(stored_members(previous)).take(comparison.unchanged)
            self._keep_skipping(listing, comparison)

    def _keep_skipping(self, listing: Listing, comparison: Comparison) -> None:
        """Leave a file that could not be decoded alone until it changes."""
        rows = np.array(list(comparison.skipped), np.int64)
        stamps = listing.hashes(Numbering.of(rows))[:]["stamp"]
        failed_stamps = np.array([skip.stamp for skip in comparison.skipped.values()], np.uint64)
        is_wanted = self._wanted.without(comparison.redecoded)[rows] >= 0
        rows = rows[(stamps != 0) & (stamps == failed_stamps) & is_wanted]
        self.skips += [comparison.skipped[row] for row in rows.tolist()]
        self._wanted = self._wanted.without(Numbering.of(rows))

    def missing(self) -> Numbering:
        """Return the listing's rows that still need a member."""
        return self._wanted.take(self.members.missing()).numbers()

    def add(self, segments: list[SegmentEntry], rows: Numbering) -> None:
        """Give these rows all the rows of some new segments."""
        self.members = self.members.put(rows, whole_segments(segments, len(self.segments)))
        self.segments += segments

    def add_written(self, batches: list[Numbering], results: list[Written]) -> None:
        rows = Numbering.joined(batch.take(result.positions) for batch, result in zip(batches, results, strict=True))
        self.add([result.segment for result in results if result.segment], rows)
        self.skips += [skip for result in results for skip in result.skips]
        self.described += sum(result.described for result in results)


def take_inventory(
    workspace: Workspace,
    store: Store,
    head: Commit,
    listing: Listing,
    comparison: Comparison,
    previous: Generation | None,
    how: Describing,
) -> tuple[Inventory, int]:
    """Return the items that could be read, and how many had to be described. `previous` must have the same facets."""
    assembly = _Assembly(listing, comparison, previous)
    if len(missing := assembly.missing()):
        stock = Stock.of(workspace, store, head, how.recipe, assembly.segments, assembly.members.numbers())
        assembly.segments = stock.entries
        order = Order(store, how.recipe, how.timeout, head.forgotten_contents, stock.segments)
        is_redecoded = comparison.redecoded.inverse(len(listing)).take(missing)
        sought = missing.take(is_redecoded.missing())
        unknown = _reuse(workspace, assembly, listing, sought, stock, order, how)
        known_files = stock.known_files() if len(unknown) and listing.item_shape is None else None
        for rows, known in ((unknown, known_files), (missing.take(is_redecoded.present()), None)):
            batches = listing.batches(rows, how.batch_rows) if len(rows) else []
            jobs = [batch for _, batch in batches]
            extractor = how.extractor and on_device(how.extractor, how.device, workspace.executor, len(jobs))
            results = workspace.run("decode", describe_batch, jobs, order, extractor, known)
            assembly.add_written([batch_rows for batch_rows, _ in batches], results)
    held = assembly.members.present()
    segments, members = pruned(assembly.segments, assembly.members.take(held))
    inventory = Inventory(store.files, segments, members, held.inverse(len(listing)), sorted(assembly.skips))
    return inventory, assembly.described


def _reuse(
    workspace: Workspace,
    assembly: _Assembly,
    listing: Listing,
    rows: Numbering,
    stock: Stock,
    order: Order,
    how: Describing,
) -> Numbering:
    """Serve those of these rows whose id and stamp are in the stock, and return the others."""
    if not len(rows):
        return rows
    members = stock.same_items(listing.hashes(rows))
    exact = stock.within(members, lambda found: found.is_exact)
    assembly.members = assembly.members.put(rows.take(exact), members.take(exact))

    richer = stock.within(members, lambda found: not found.is_exact and not found.lacking)
    jobs = members.take(richer).batches(how.batch_rows)
    assembly.add(workspace.run("copy", copy_rows, jobs, order.store, order.stock, how.recipe), rows.take(richer))

    for lacking in {found.lacking for found in stock.shelved if found.lacking}:
        poorer = stock.within(members, lambda found: found.lacking == lacking)  # noqa: B023 (it is called at once)
        batches = listing.batches(rows.take(poorer), how.batch_rows) if len(poorer) else []
        member_of_row = members.take(rows.inverse(len(listing)))
        completions = [(batch, member_of_row.take(batch_rows)) for batch_rows, batch in batches]
        extractor = extractor_of(with_facets(how.recipe, lacking))
        extractor = extractor and on_device(extractor, how.device, workspace.executor, len(completions))
        results = workspace.run("decode", complete_batch, completions, order, extractor, lacking)
        assembly.add_written([batch_rows for batch_rows, _ in batches], results)
    return rows.take(members.missing())
