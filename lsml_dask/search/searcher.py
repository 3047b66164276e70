"""Answer queries from one generation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.errors import InputError, check_limit
from lsml_dask.feedback.feedback import NO_ROWS
from lsml_dask.ids import keys_of
from lsml_dask.index.chain import StoredChain, stored_features
from lsml_dask.index.finding import Finder
from lsml_dask.index.stored import StoredIndex
from lsml_dask.index.taught import published_feedback
from lsml_dask.methods.interpolation import NEIGHBORS, count_originals
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.search.answering import Bound, Search, Subjects
from lsml_dask.search.facets import Facets
from lsml_dask.search.marks import Marks
from lsml_dask.search.query import Query, Ranking, Result
from lsml_dask.search.refining import Refiner
from lsml_dask.search.retrieving import Searchable
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

if TYPE_CHECKING:
    from lsml_dask.features.extractor import Extractor
    from lsml_dask.index.columns import Metadata
    from lsml_dask.search.blending import Aspects
    from lsml_dask.search.describing import Describer, Items
    from lsml_dask.search.words import Words, WordSearch

MAX_K = 10_000
MAX_EXAMPLES = 1000
_FEW_IDS = 256  # more are found together, in one pass over the keys


class Searcher:
    """Answers the queries of one generation. It reads and imports only what they touch, within a budget.

    Threads may share it. `device` is where a model describes the pictures that are searched for.
    """

    def __init__(self, generation: Generation, device: str = "cpu") -> None:
        self.generation = generation
        self.chain = StoredChain(generation)
        self.facets = Facets(generation, self.chain)
        self._device = device
        self._finder = Finder(generation)
        self._metadata = cache(partial(_metadata_of, generation))
        self._searchables: dict[bool, Searchable] = {}

    def __len__(self) -> int:
        return self.generation.manifest.items

    def __contains__(self, name: str) -> bool:
        return self._finder.row(name) >= 0

    def by_rows(self, rows: Sequence[int] | Array, query: Query) -> list[list[Result]]:
        """Search for indexed items. Each is left out of its results."""
        return self.results(self.rank_rows(np.asarray(rows, np.int32), query), query)

    def by_descriptors(self, descriptors: Array, query: Query) -> list[list[Result]]:
        """Search for new items, as `descriptors` describes them."""
        return self.results(self._rank_new(descriptors, query), query)

    def by_examples(self, query: Query) -> list[Result]:
        """Search for the first example that is liked, refined by the others."""
        if not query.like:
            raise InputError("Give an image, a vector, an id, words, or examples that are liked.")
        return self.by_rows(self.rows(query.like[:1]), replace(query, like=query.like[1:]))[0]

    @property
    def knows_words(self) -> bool:
        """Tell whether the items have a facet that can be searched by words."""
        from lsml_dask.features.words import word_facet

        return word_facet(self.generation.manifest.recipe) is not None

    def words(self, text: str) -> "Words":
        """Have the model read a text, or say what to run if the items have no facet that knows words."""
        return self._word_search.read(text)

    def by_words(self, words: "Words", query: Query) -> list[Result]:
        """Search for the items that look like some words."""
        _check_no_values_needed(query)
        self.check(query)
        spaces = self.searchable(query.learned), self.searchable(learned=False)
        found = self._word_search.rank(words, query, *spaces, self._refiner(query, NO_ROWS))
        return list(map(Result, self.ids(found.rows), found.distances.tolist()))

    @cached_property
    def _word_search(self) -> "WordSearch":
        from lsml_dask.search.words import WordSearch

        return WordSearch(self.generation)

    def rank_rows(self, rows: Array, query: Query, points: Array | None = None) -> Ranking:
        """Rank the results of indexed items, which in the learned space obey the marks.

        `points` are the items' vectors, if the caller has them at hand.
        """
        bounds = {}
        if query.learned and query.obey:
            for at in np.flatnonzero(self.marks.touch(rows) | bool(query.later)).tolist():
                bounds[at] = self._marks_on(int(rows[at]), query.later or {})
        if points is None:
            points = self.searchable(query.learned).vectors[rows]
        return self._answer(Subjects(points, rows, bounds), query)

    def _rank_new(self, descriptors: Array, query: Query) -> Ranking:
        """Rank the results of new items. Learning blurs near copies, so one that the features show is put first."""
        _check_no_values_needed(query)
        points = features = self._reduced(descriptors)
        bounds = {}
        before = self.space(learned=False)
        if self.space(query.learned) is not before:
            near = before.index.nearest(features, NEIGHBORS)
            points = self.chain.embed(features)
            originals = count_originals(near.distances)
            for at in np.flatnonzero(originals).tolist():
                bounds[at] = Bound(before.rows[near.rows[at, : originals[at]]], NO_ROWS, required_lead=True)
        return self._answer(Subjects(points, np.full(len(points), -1), bounds, descriptors), query)

    def _answer(self, subjects: Subjects, query: Query) -> Ranking:
        self.check(query)
        refiner = self._refiner(query, subjects.rows)
        return Search(self.searchable(query.learned), query, refiner).answer(subjects)

    def _refiner(self, query: Query, searched_for: Array) -> Refiner | None:
        if not (query.like or query.unlike):
            return None
        liked, unliked = (np.unique(self.rows(names)) for names in (query.like, query.unlike))
        if len(both := np.intersect1d(np.append(liked, searched_for), unliked)):
            raise InputError(f"{self.ids(both)[0]!r} is unliked, and also liked or searched for. Leave one out.")
        aspects = self._aspects if query.learned and len(self.facets) > 1 else None
        return Refiner(self.searchable(query.learned).vectors, liked, unliked, aspects)

    @cached_property
    def _aspects(self) -> "Aspects":
        from lsml_dask.search.blending import Aspects

        return Aspects(self.searchable(learned=True).vectors, self.facets)

    def check(self, query: Query) -> None:
        """Refuse a query that no item could be asked."""
        if query.k < 1:
            raise InputError(f"k must be at least 1, not {query.k}.")
        check_limit(min(query.k, len(self)), MAX_K, "results for one query", "Export the embeddings to rank them all.")
        check_limit(len(query.like) + len(query.unlike), MAX_EXAMPLES, "examples", "Teach them as pairs, and re-index.")
        for name in (*query.same, *query.different, *filter(None, [query.group_by])):
            self.metadata.coded(name)
        if query.where:
            self.metadata.passing(query.where)

    def results(self, found: Ranking, query: Query) -> list[list[Result]]:
        """Turn a ranking into a list of ids and distances for each query."""
        counts = np.count_nonzero(found.rows >= 0, axis=1).tolist()
        lists = zip(self.names(found, query.learned).tolist(), found.distances.tolist(), counts, strict=True)
        return [list(map(Result, names[:count], distances)) for names, distances, count in lists]

    def names(self, found: Ranking, learned: bool) -> Array:
        """Read the ids of a ranking: by position where that is known, since they then lie in few chunks."""
        names = self.space(learned).names[np.maximum(found.positions, 0)]
        if (unplaced := (found.positions < 0) & (found.rows >= 0)).any():
            names[unplaced] = self._ids[found.rows[unplaced]]
        return names

    @cached_property
    def marks(self) -> Marks:
        """Return every mark that the generation was published with, whether or not it was learned."""
        return Marks.of(published_feedback(self.generation))

    def _marks_on(self, row: int, later: Mapping[str, bool | None]) -> Bound:
        marks: dict[int, bool | None] = dict(self.marks.on(row))
        for name, verdict in later.items():
            if (partner := self._finder.row(name)) >= 0:
                marks[partner] = verdict
        similar = sorted(partner for partner, verdict in marks.items() if verdict is True)
        dissimilar = [partner for partner, verdict in marks.items() if verdict is False]
        return Bound(np.array(similar, np.int32), np.array(dissimilar, np.int32))

    @property
    def metadata(self) -> "Metadata":
        return self._metadata()

    @cached_property
    def describer(self) -> "Describer":
        from lsml_dask.search.describing import Describer

        widths = {part.name: len(part.projection.mean) for part in self.chain.reduction.parts}
        return Describer(self.generation.manifest.recipe, widths, self._device)

    @property
    def extractor(self) -> "Extractor":
        return self.describer.extractor

    def descriptors(self, items: "Items") -> Array:
        """Describe pictures as the index's were described, or check vectors."""
        return self.describer.descriptors(items)

    def features(self, items: "Items") -> Array:
        """Describe pictures or check vectors, and reduce them as the index's were reduced."""
        return self._reduced(self.descriptors(items))

    def _reduced(self, descriptors: Array) -> Array:
        return as_points(self.chain.reduction.apply(descriptors))

    @cached_property
    def _ids(self) -> Table:
        return self.generation.cached(schema.IDS)

    def space(self, learned: bool) -> StoredIndex:
        return self.searchable(learned).space

    def searchable(self, learned: bool) -> Searchable:
        """Open the space after learning, or the one before."""
        if learned not in self._searchables:
            generation = self.generation
            number = len(generation.manifest.steps) if learned else 0
            space = self.chain.index(number) if generation.refitted else StoredIndex(generation, number)
            vectors = partial(generation.cached, schema.EMBEDDINGS) if learned else partial(stored_features, generation)
            self._searchables[learned] = Searchable(space, vectors, self._metadata)
        return self._searchables[learned]

    def row(self, name: str) -> int:
        """Find an item by its id, or refuse the id."""
        if (row := self._finder.row(name)) < 0:
            raise InputError(f"No item has the id {name!r}. Ids here look like {self.ids([0])[0]!r}.")
        return row

    def rows(self, names: Sequence[str]) -> Array:
        rows = self.generation.rows_of(keys_of(names)) if len(names) > _FEW_IDS else np.full(len(names), -1, np.int32)
        for at in np.flatnonzero(rows < 0).tolist():
            rows[at] = self.row(names[at])
        return rows

    def ids(self, rows: Sequence[int] | Array) -> list[str]:
        return self._ids[np.asarray(rows, int)].tolist()


def _check_no_values_needed(query: Query) -> None:
    if query.same or query.different:
        raise InputError("Only an indexed item has values to be the same as, or different from. Search by its id.")


def _metadata_of(generation: Generation) -> "Metadata":
    from lsml_dask.index.columns import Metadata

    return Metadata(generation)
