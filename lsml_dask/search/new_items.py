"""Describe the items of another source, and place or search for them in a generation."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeVar

from lsml_dask.arrays import Array, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.features.describe import describe
from lsml_dask.features.devices import on_device
from lsml_dask.features.extractor import Extractor
from lsml_dask.numbering import Numbering
from lsml_dask.search.export import Items
from lsml_dask.search.query import Query, Result
from lsml_dask.search.searcher import Searcher
from lsml_dask.settings import DEFAULT_DECODE_TIMEOUT, Request, Settings
from lsml_dask.sources.kinds import list_source
from lsml_dask.sources.listing import Batch, Listing
from lsml_dask.storage.generations import Generation, Skip
from lsml_dask.storage.locations import absolute

log = logging.getLogger(__name__)

T = TypeVar("T")
Finish = Callable[[Searcher, list[str], Array], T]  # what a task makes of its ids and descriptors

_QUERIES_TOGETHER = 1024


def new_items(workspace: Workspace, generation: Generation, source: str, request: Request) -> Iterator[Items]:
    """Yield the items of another source, described and placed as those of the index were."""
    return _described(workspace, generation, source, request, _placed)


def _placed(searcher: Searcher, ids: list[str], descriptors: Array) -> Items:
    features = searcher.features(descriptors)
    return Items(ids, features, searcher.chain.embed(features))


def answers(searcher: Searcher, source: str, request: Request, query: Query) -> Iterator[tuple[str, list[Result]]]:
    """Yield the id and the results of each item of another source."""
    for ids, descriptors in _described(Workspace(), searcher.generation, source, request, _checked):
        for span in spans(len(ids), _QUERIES_TOGETHER):
            yield from zip(ids[span], searcher.by_descriptors(descriptors[span], query), strict=True)


def _checked(searcher: Searcher, ids: list[str], descriptors: Array) -> tuple[list[str], Array]:
    return ids, searcher.descriptors(descriptors)


def _described(
    workspace: Workspace, generation: Generation, source: str, request: Request, finish: Finish[T]
) -> Iterator[T]:
    """Describe a source in batches, and yield what `finish` makes of each. Then warn of the files that were skipped."""
    listing = _listed(generation, absolute(source), request.settings)
    listing.lookup()  # refuses a repeated id
    holds_vectors = len(listing.item_shape or ()) == 1
    extractor = None if holds_vectors else Searcher(generation).extractor
    rows = Numbering.counting(len(listing)).without(listing.unread).numbers()
    size = listing.batch_rows(extractor.most_rows if extractor else None)
    batches = [batch for _, batch in listing.batches(rows, size)]
    if extractor:
        extractor = on_device(extractor, request.device, workspace.executor, len(batches))
    skips = list(listing.skips)
    found_any = False
    for result, skipped in workspace.map("transform", _transform, batches, generation, extractor, finish):
        skips += skipped
        if result:
            found_any = True
            yield result
    for skip in skips:
        log.warning("Skipped %r: %s.", skip.id, skip.reason)
    if not found_any:
        raise InputError(f"There is no readable image in {source}.")


def _listed(generation: Generation, source: str, settings: Settings) -> Listing:
    """List a source of queries. Unless other columns are named, those of the store are read, in the store's order."""
    manifest = generation.manifest
    has_several = len(manifest.recipe.facets) > 1 and not manifest.recipe.has_pictures
    columns = list(manifest.recipe.columns) if has_several else Settings(**manifest.settings).vector_column
    listed = partial(list_source, Workspace(), source, store=generation.files.url)
    if columns and set(settings.vector_column or []) <= set(columns):
        try:
            return listed(settings.model_copy(update={"vector_column": columns}))
        except InputError:
            if has_several or settings.vector_column:  # A file's only column of vectors may have any name.
                raise
    return listed(settings)


def _transform(
    batch: Batch, generation: Generation, extractor: Extractor | None, finish: Finish[T]
) -> tuple[T | None, list[Skip]]:
    described = describe(batch, extractor, DEFAULT_DECODE_TIMEOUT)
    if not described.ids:
        return None, described.skips
    return finish(Searcher(generation), described.ids, described.descriptors), described.skips
