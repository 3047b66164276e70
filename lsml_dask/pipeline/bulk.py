"""Jobs over a published generation that are large enough for workers: the neighbours table, and new items."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

import numpy as np
import pyarrow as pa

from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor
from lsml_dask.graph.edges import compact
from lsml_dask.pipeline.cluster import open_executor
from lsml_dask.pipeline.workspace import Progress, Workspace
from lsml_dask.search.export import Items
from lsml_dask.search.generation import StoredSpace
from lsml_dask.search.searcher import Result, Searcher
from lsml_dask.settings import DEFAULT_DECODE_TIMEOUT, Request
from lsml_dask.sources.listing import Batch, Skip
from lsml_dask.sources.survey import list_source
from lsml_dask.storage.files import absolute
from lsml_dask.storage.folders import MANIFEST, Folder
from lsml_dask.tables import Array, block_rows, spans

log = logging.getLogger(__name__)

T = TypeVar("T")
Finish = Callable[[Searcher, list[str], Array], T]  # what a task makes of its ids and features

_RESULTS_A_TASK = 700_000
_QUERIES_TOGETHER = 1024


@contextmanager
def reading(generation: Folder, request: Request, progress: Progress | None = None) -> Iterator[Workspace]:
    """A workspace for tasks that only read, so the store may be read-only."""
    with ExitStack() as stack:
        needed = {f"the store {generation.files.url}": f"{generation.files.url}/{generation.path}/{MANIFEST}"}
        yield Workspace(open_executor(stack, request, None, needed), progress=progress)


def neighbor_tables(workspace: Workspace, generation: Folder, k: int) -> Iterator[pa.Table]:
    """Every item's results, as `query` gives them by id. Items come by cell, so a task reads few cells."""
    searcher = Searcher(generation)
    searcher.check_k(k)
    width = searcher.space(True).index.vectors.shape[1]
    parts = spans(len(searcher), max(1, min(_RESULTS_A_TASK // min(k, len(searcher)), block_rows(width))))
    return workspace.map("neighbours", _neighbor_table, parts, generation, k)


def _neighbor_table(part: slice, generation: Folder, k: int) -> pa.Table:
    space = StoredSpace(generation, len(generation.manifest["steps"]))
    near = space.index.nearest(space.index.vectors[part], k + 1).without(np.arange(part.start, part.stop))
    count, found = near.rows.shape
    positions, local = compact(near.rows, len(space.index))
    return pa.table(
        {
            "id": pa.array(space.names[part].tolist(), pa.string()).take(np.arange(count).repeat(found)),
            "rank": np.tile(np.arange(1, found + 1, dtype=np.int32), count),
            "neighbor_id": pa.array(space.names[positions].tolist(), pa.string()).take(local.ravel()),
            "distance": np.sqrt(near.distances).ravel(),
        }
    )


def new_items(workspace: Workspace, generation: Folder, source: str, request: Request) -> Iterator[Items]:
    """The items of another source, described and placed as the index's own were."""
    return _described(workspace, generation, source, request, _placed)


def _placed(searcher: Searcher, ids: list[str], features: Array) -> Items:
    return Items(ids, features, searcher.model.embed(features))


def answers(searcher: Searcher, source: str, request: Request, k: int) -> Iterator[tuple[str, list[Result]]]:
    """The results of each item of another source."""
    for ids, features in _described(Workspace(), searcher.folder, source, request, lambda _, *found: found):
        for span in spans(len(ids), _QUERIES_TOGETHER):
            yield from zip(ids[span], searcher.search(features[span], k), strict=True)


def _described(
    workspace: Workspace, generation: Folder, source: str, request: Request, finish: Finish[T]
) -> Iterator[T]:
    listing = list_source(absolute(source), request.settings, generation.files.url, workspace.map)
    listing.lookup()
    extractor = None if len(listing.item_shape or ()) == 1 else Searcher(generation).extractor
    batches = [batch for _, batch in listing.batches(np.flatnonzero(listing.stamps), listing.batch_rows(extractor))]
    skips, found = list(listing.skips), False
    for result, skipped in workspace.map("transform", _transform, batches, generation, extractor, finish):
        skips += skipped
        if result:
            found = True
            yield result
    for skip in skips:
        log.warning("Skipped %r: %s.", skip.id, skip.reason)
    if not found:
        raise InputError(f"There is no readable image in {source}.")


def _transform(
    batch: Batch, generation: Folder, extractor: Extractor | None, finish: Finish[T]
) -> tuple[T | None, list[Skip]]:
    described, searcher = batch.describe(extractor, DEFAULT_DECODE_TIMEOUT), Searcher(generation)
    if not described.ids:
        return None, described.skips
    return finish(searcher, described.ids, searcher.features(described.descriptors)), described.skips
