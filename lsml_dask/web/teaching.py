"""Choose the pairs most worth judging."""

import numpy as np

from lsml_dask.search.query import Query
from lsml_dask.search.searcher import Searcher
from lsml_dask.web.ledger import Ledger

CANDIDATES = 4
RANKS = (20, 100)  # the top 20 are near already, so judging them teaches little


def suggest(searcher: Searcher, ledger: Ledger, count: int, seed: int | None) -> list[tuple[str, list[str]]]:
    """Up to `count` items, each with a few candidates from further down its results that nobody has judged.

    Twice as many are drawn at random, and those whose results lie farthest away are kept. The others sit in tight
    groups already, and have less to teach.
    """
    rng, offered, asked = np.random.default_rng(seed), [], set[tuple[str, str]]()
    rows = rng.choice(len(searcher), min(2 * count, len(searcher)), replace=False)
    for name, results in zip(searcher.ids(rows), searcher.by_rows(rows, Query(k=RANKS[1])), strict=True):
        deep = results[len(results) * RANKS[0] // RANKS[1] :]
        if fresh := [own.id for own in deep if ledger.verdict(name, own.id) is None and (own.id, name) not in asked]:
            candidates = [fresh[at] for at in np.sort(rng.permutation(len(fresh))[:CANDIDATES])]
            asked.update((name, own) for own in candidates)
            offered.append((deep[0].distance, name, candidates))
    return [(name, candidates) for _, name, candidates in sorted(offered, reverse=True)[:count]]
