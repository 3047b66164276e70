"""How the results of one generation differ from those of another."""

from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import sample_rows
from lsml_dask.errors import plural
from lsml_dask.search.query import Query
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema

SAMPLE, RESULTS = 100, 8


@dataclass(frozen=True)
class Changed:
    query: str
    before: list[str]
    after: list[str]
    new: int  # of the results after


@dataclass(frozen=True)
class Changes:
    summary: str
    queries: list[Changed]  # those that changed most


def compare(earlier: Searcher, now: Searcher, count: int) -> Changes:
    """Over a fixed sample of the items that both hold."""
    rows = sample_rows(len(now), SAMPLE, 0)
    old_rows = earlier.generation.rows_of(now.generation[schema.KEYS][rows])
    rows, old_rows = rows[old_rows >= 0], old_rows[old_rows >= 0]
    before, after = (
        [[result.id for result in results] for results in searcher.by_rows(own, Query(k=RESULTS))] if len(own) else []
        for searcher, own in ((earlier, old_rows), (now, rows))
    )
    queries = [
        Changed(name, old, new, len(set(new) - set(old)))
        for name, old, new in zip(now.ids(rows), before, after, strict=True)
    ]
    changed = sorted((query for query in queries if query.new), key=lambda query: -query.new)
    return Changes(_summary(queries, len(changed), len(now) - len(earlier)), changed[:count])


def _summary(queries: list[Changed], changed: int, growth: int) -> str:
    size = f"The index has {plural(abs(growth), 'item')} {'more' if growth > 0 else 'fewer'}. "
    if not queries:
        results = "None of the items that were tried is in both generations."
    elif not changed:
        results = f"The first {RESULTS} results are the same for all {len(queries)} items that were tried."
    else:
        results = (
            f"The results changed for {changed} of {len(queries)} items that were tried, and on average "
            f"{np.mean([query.new for query in queries]):.1f} of the first {RESULTS} are new."
        )
    return size * bool(growth) + results
