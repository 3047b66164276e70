"""Search by words: the model's ranking, and then what the view's learned space adds to it."""

import shlex
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.words import describe_words, word_facet
from lsml_dask.index.gathered import of_segments
from lsml_dask.index.guesses import cut_warning
from lsml_dask.search.grouping import first_of_each
from lsml_dask.search.likeness import Likeness
from lsml_dask.search.query import Query, Ranking
from lsml_dask.search.refining import POOL, Refiner
from lsml_dask.search.reordering import reordered
from lsml_dask.search.retrieving import Searchable
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Facet

_TEXTS_REMEMBERED = 256


@dataclass(frozen=True)
class Words:
    """A text, as the model has read it."""

    text: str
    vector: Array
    is_cut: bool

    @property
    def warning(self) -> str | None:
        return cut_warning(self.text) if self.is_cut else None


class WordSearch:
    """The search by words of one generation. Threads may share it."""

    def __init__(self, generation: Generation) -> None:
        recipe = generation.manifest.recipe
        if (facet := word_facet(recipe)) is None:
            raise InputError(no_words(generation))
        self.read = lru_cache(_TEXTS_REMEMBERED)(partial(_read, facet))
        self._likeness = Likeness(of_segments(generation, schema.DESCRIPTORS), recipe.columns[facet.name])
        self._latest: tuple[Words, Array] | None = None

    def rank(
        self, words: Words, query: Query, within: Searchable, before: Searchable, refiner: Refiner | None
    ) -> Ranking:
        """Rank the items that pass the query's filters. A distance is the model's, capped at the next result's.

        `within` is the space that the query asks for, and `before` the one before learning.
        """
        scores = self._scores(words)
        passes = within.metadata().passing(query.where).copy() if query.where else np.ones(len(scores), bool)
        if refiner:
            passes[np.append(refiner.liked, refiner.unliked)] = False
        passing = np.flatnonzero(passes).astype(np.int32)

        best = _best(passing, scores, max(POOL, query.k))
        pool = best[:POOL]
        if query.learned and len(pool) > 1:
            pool = reordered(scores, pool, within, before)
        if refiner and len(pool) > 1:
            pool = _refined(pool, refiner)
        rows = np.concatenate([pool, best[POOL:]])
        if query.group_by:
            rows = _leaders(rows, passing, scores, within.metadata().coded(query.group_by).codes, query.k)
        return Ranking.of(rows, np.sqrt(np.maximum(2 - 2 * scores[rows], 0))).capped()[: query.k]

    def _scores(self, words: Words) -> Array:
        """Score every item. The latest scores are remembered, since a page asks again with each filter and mark."""
        if (latest := self._latest) is None or latest[0] is not words:
            self._latest = latest = words, self._likeness.to(words.vector)
        return latest[1]


def no_words(generation: Generation) -> str:
    """Say that a generation cannot be searched by words, and what to run."""
    manifest = generation.manifest
    if not manifest.recipe.has_pictures:
        return "This index was built from vectors, so it cannot be searched by words. Give a vector or an id."
    features = manifest.settings.get("features", manifest.recipe.name)
    command = ["lsml", "index", manifest.source, "--store", generation.files.url, "--features", f"{features}+siglip"]
    if manifest.view != "default":
        command += ["--view", manifest.view]
    return f"This index has no features that know words. To add them, run: {shlex.join(command)}"


def _read(facet: Facet, text: str) -> Words:
    if not text.strip():
        raise InputError("Give some words to search for.")
    (vector,), (is_cut,) = describe_words(facet, [text.strip()])
    return Words(text, vector, is_cut)


def _best(rows: Array, scores: Array, count: int) -> Array:
    """Return the `count` rows that score highest, best first. Of equal ones the earlier row comes first."""
    if count < len(rows):
        theirs = scores[rows]
        rows = rows[theirs >= np.partition(theirs, -count)[-count]]
    return rows[np.argsort(-scores[rows], kind="stable")[:count]]


def _refined(pool: Array, refiner: Refiner) -> Array:
    """Order the pool by the sum of two ranks: by the words, and by the examples.

    With nothing liked, the best result of the words stands for what is wanted, and the examples count half.
    """
    wanted, weight = (refiner.liked[0], 1.0) if len(refiner.liked) else (pool[0], 0.5)
    by_examples = np.argsort(refiner.order(pool, int(wanted)))
    return pool[np.argsort(np.arange(len(pool)) + weight * by_examples, kind="stable")]


def _leaders(rows: Array, passing: Array, scores: Array, codes: Array, count: int) -> Array:
    """Keep the first row of each group. While there are fewer than `count`, add the best of the other groups."""
    leaders = rows[first_of_each(codes[rows])]
    depth = len(rows)
    while len(leaders) < count:
        found = codes[leaders]
        passing = passing[~np.isin(passing, leaders) & ~np.isin(codes[passing], found[found >= 0])]
        if not len(passing):
            break
        depth *= 4
        further = _best(passing, scores, depth)
        leaders = np.concatenate([leaders, further[first_of_each(codes[further])]])
    return leaders
