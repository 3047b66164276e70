"""Describe the items of another source, and place or search for them in a generation."""

import logging
from collections.abc import Callable, Iterator
from typing import TypeVar

from lsml_dask.arrays import Array, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.errors import InputError
from lsml_dask.features.describe import describe
from lsml_dask.features.extractor import Extractor
from lsml_dask.numbering import Numbering
from lsml_dask.search.export import Items
from lsml_dask.search.query import Query, Result
from lsml_dask.search.searcher import Searcher
from lsml_dask.settings import DEFAULT_DECODE_TIMEOUT, Request
from lsml_dask.sources.kinds import list_source
from lsml_dask.sources.listing import Batch
from lsml_dask.storage.generations import Generation, Skip
from lsml_dask.storage.locations import absolute

log = logging.getLogger(__name__)

T = TypeVar("T")
Finish = Callable[[Searcher, list[str], Array], T]  # what a task makes of its ids and features

_QUERIES_TOGETHER = 1024


def new_items(workspace: Workspace, generation: Generation, source: str, request: Request) -> Iterator[Items]:
    """The items of another source, described and placed as the index's own were."""
    return _described(workspace, generation, source, request, _placed)


def _placed(searcher: Searcher, ids: list[str], features: Array) -> Items:
    return Items(ids, features, searcher.chain.embed(features))


def answers(searcher: Searcher, source: str, request: Request, query: Query) -> Iterator[tuple[str, list[Result]]]:
    """The results of each item of another source."""
    for ids, features in _described(Workspace(), searcher.generation, source, request, lambda _, *found: found):
        for span in spans(len(ids), _QUERIES_TOGETHER):
            yield from zip(ids[span], searcher.by_features(features[span], query), strict=True)


def _described(
    workspace: Workspace, generation: Generation, source: str, request: Request, finish: Finish[T]
) -> Iterator[T]:
    listing = list_source(Workspace(), absolute(source), request.settings, generation.files.url)
    listing.lookup()
    extractor = None if len(listing.item_shape or ()) == 1 else Searcher(generation).extractor
    rows = Numbering.counting(len(listing)).without(listing.unread).numbers()
    size = listing.batch_rows(extractor.most_rows if extractor else None)
    batches = [batch for _, batch in listing.batches(rows, size)]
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
    batch: Batch, generation: Generation, extractor: Extractor | None, finish: Finish[T]
) -> tuple[T | None, list[Skip]]:
    described, searcher = describe(batch, extractor, DEFAULT_DECODE_TIMEOUT), Searcher(generation)
    if not described.ids:
        return None, described.skips
    return finish(searcher, described.ids, searcher.features(described.descriptors)), described.skips
