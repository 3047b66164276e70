"""How the results of one generation differ from those of another."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.errors import plural
from lsml_dask.search.blind import opponent
from lsml_dask.search.query import Query
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.web.snapshot import Snapshot
from lsml_dask.web.state import ServedView

SAMPLE = 100
RESULTS = 8


@dataclass(frozen=True)
class Changed:
    query: str
    before: list[str]
    after: list[str]
    new: int  # how many of the results after were not among those before


@dataclass(frozen=True)
class Changes:
    summary: str
    queries: list[Changed]  # those that changed most


def other_fit(view: ServedView, snapshot: Snapshot) -> int | None:
    """Find the generation to check against or to roll back to: the latest that had learned something else."""
    other = opponent(view.store, snapshot.searcher.generation)
    return other.manifest.generation if other else None


def _lists(searcher: Searcher, rows: Array) -> list[list[str]]:
    found = searcher.by_rows(rows, Query(k=RESULTS)) if len(rows) else []
    return [[result.id for result in results] for results in found]


def compare(earlier: Searcher, now: Searcher, count: int) -> Changes:
    """Compare the first results of a fixed sample of the items that both generations hold."""
    rows = sample_rows(len(now), SAMPLE, 0)
    earlier_rows = earlier.generation.rows_of(now.generation[schema.KEYS][rows])
    in_both = earlier_rows >= 0
    rows = rows[in_both]
    lists = zip(now.ids(rows), _lists(earlier, earlier_rows[in_both]), _lists(now, rows), strict=True)
    queries = [Changed(name, before, after, len(set(after) - set(before))) for name, before, after in lists]
    changed = sorted((query for query in queries if query.new), key=lambda query: -query.new)
    summary = _summary(queries, len(changed))
    if growth := len(now) - len(earlier):
        summary = f"The index has {plural(abs(growth), 'item')} {'more' if growth > 0 else 'fewer'}. {summary}"
    return Changes(summary, changed[:count])


def _summary(queries: list[Changed], changed: int) -> str:
    if not queries:
        return "None of the items that were tried is in both generations."
    if not changed:
        return f"The first {RESULTS} results are the same for all {len(queries)} items that were tried."
    return (
        f"The results changed for {changed} of {len(queries)} items that were tried, and on average "
        f"{np.mean([query.new for query in queries]):.1f} of the first {RESULTS} are new."
    )
