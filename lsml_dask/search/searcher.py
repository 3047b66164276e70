"""Answer queries from one generation."""

from collections.abc import Iterable, Mapping, Sequence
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
from lsml_dask.index.taught import taught_feedback
from lsml_dask.methods.interpolation import NEIGHBORS, count_originals
from lsml_dask.search.answering import Bound, Search, Searchable, Subjects
from lsml_dask.search.marks import Marks
from lsml_dask.search.query import Query, Ranking, Result
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

if TYPE_CHECKING:
    from lsml_dask.features.extractor import Extractor
    from lsml_dask.index.columns import Metadata
    from lsml_dask.search.describing import Describer, Item

MAX_K = 10_000
MAX_EXAMPLES = 1000
_FEW_IDS = 256  # more are found together, in one pass over the keys


class Searcher:
    """Safe to share between threads. It reads and imports only what its queries touch, within a budget."""

    def __init__(self, generation: Generation) -> None:
        self.generation, self.chain = generation, StoredChain(generation)
        self._finder, self._metadata = Finder(generation), cache(partial(_metadata_of, generation))
        self._searchables: dict[bool, Searchable] = {}

    def __len__(self) -> int:
        return self.generation.manifest.items

    def __contains__(self, name: str) -> bool:
        return self._finder.row(name) >= 0

    def by_rows(self, rows: Sequence[int] | Array, query: Query) -> list[list[Result]]:
        """The results of indexed items, each without itself."""
        return self.results(self.rank_rows(np.asarray(rows, np.int32), query), query)

    def by_features(self, features: Array, query: Query) -> list[list[Result]]:
        """The results of new items."""
        return self.results(self.rank_features(features, query), query)

    def by_examples(self, query: Query) -> list[Result]:
        """The first that is liked stands for the item that is searched for."""
        if not query.like:
            raise InputError("Give an image, a vector, an id, or examples that are liked.")
        return self.by_rows(self.rows(query.like[:1]), replace(query, like=query.like[1:]))[0]

    def rank_rows(self, rows: Array, query: Query, points: Array | None = None) -> Ranking:
        """In the learned space, the results obey what was marked. `points` are the items' vectors, if at hand."""
        bounds = {}
        if query.learned and query.obey:
            for at in np.flatnonzero(self.marks.touch(rows) | bool(query.later)).tolist():
                bounds[at] = self._marks_on(int(rows[at]), query.later or {})
        points = self.searchable(query.learned).vectors[rows] if points is None else points
        return self._answer(Subjects(points, rows, bounds), query)

    def rank_features(self, features: Array, query: Query) -> Ranking:
        """Learning blurs near copies, so a query's original, if the input space shows one, is put first."""
        if query.same or query.different:
            raise InputError("Only an indexed item has values to be the same as, or different from. Search by its id.")
        points, bounds, before = features, {}, self.space(False)
        if self.space(query.learned) is not before:
            near, points = before.index.nearest(features, NEIGHBORS), self.chain.embed(features)
            for at in np.flatnonzero(counts := count_originals(near.distances)).tolist():
                bounds[at] = Bound(before.rows[near.rows[at, : counts[at]]], NO_ROWS, kept_lead=True)
        return self._answer(Subjects(points, np.full(len(points), -1), bounds), query)

    def _answer(self, subjects: Subjects, query: Query) -> Ranking:
        self.check(query)
        liked, unliked = (np.unique(self.rows(names)) if names else NO_ROWS for names in (query.like, query.unlike))
        if len(unliked) and len(both := np.intersect1d(np.append(liked, subjects.rows), unliked)):
            raise InputError(f"{self.ids(both)[0]!r} is unliked, and also liked or searched for. Leave one out.")
        return Search(self.searchable(query.learned), query, liked, unliked).answer(subjects)

    def check(self, query: Query) -> None:
        """Refuse what no item could be asked."""
        if query.k < 1:
            raise InputError(f"k must be at least 1, not {query.k}.")
        check_limit(min(query.k, len(self)), MAX_K, "results for one query", "Export the embeddings to rank them all.")
        check_limit(len(query.like) + len(query.unlike), MAX_EXAMPLES, "examples", "Teach them as pairs, and re-index.")
        for name in (*query.same, *query.different, *filter(None, [query.group_by])):
            self.metadata.coded(name)
        if query.where:
            self.metadata.passing(query.where)

    def results(self, found: Ranking, query: Query) -> list[list[Result]]:
        names = self.names(found, query.learned).tolist()
        counts, distances = np.count_nonzero(found.rows >= 0, axis=1).tolist(), found.distances.tolist()
        return [list(map(Result, own[:count], far)) for own, far, count in zip(names, distances, counts, strict=True)]

    def names(self, found: Ranking, learned: bool) -> Array:
        """By position where that is known, since the results of a query then lie in few chunks."""
        names = self.space(learned).names[np.maximum(found.positions, 0)]
        if (unplaced := (found.positions < 0) & (found.rows >= 0)).any():
            names[unplaced] = self._ids[found.rows[unplaced]]
        return names

    @cached_property
    def marks(self) -> Marks:
        return Marks.of(taught_feedback(self.generation))

    def _marks_on(self, row: int, later: Mapping[str, bool | None]) -> Bound:
        marks: dict[int, bool | None] = dict(self.marks.on(row))
        for name, verdict in later.items():
            if (partner := self._finder.row(name)) >= 0:
                marks[partner] = verdict
        kept, banned = ([own for own, verdict in marks.items() if verdict is kind] for kind in (True, False))
        return Bound(np.array(kept, np.int32), np.array(banned, np.int32))

    @property
    def metadata(self) -> "Metadata":
        return self._metadata()

    @cached_property
    def describer(self) -> "Describer":
        from lsml_dask.search.describing import Describer

        return Describer(self.generation.manifest.recipe, self.chain.reduction)

    @property
    def extractor(self) -> "Extractor":
        return self.describer.extractor

    def features(self, items: "Iterable[Item] | Array") -> Array:
        return self.describer.features(items)

    @cached_property
    def _ids(self) -> Table:
        return self.generation.cached(schema.IDS)

    def space(self, learned: bool) -> StoredIndex:
        return self.searchable(learned).space

    def searchable(self, learned: bool) -> Searchable:
        if learned not in self._searchables:
            generation, number = self.generation, len(self.generation.manifest.steps) if learned else 0
            space = self.chain.index(number) if generation.refitted else StoredIndex(generation, number)
            vectors = partial(generation.cached, schema.EMBEDDINGS) if learned else partial(stored_features, generation)
            self._searchables[learned] = Searchable(space, vectors, self._metadata)
        return self._searchables[learned]

    def row(self, name: str) -> int:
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


def _metadata_of(generation: Generation) -> "Metadata":
    from lsml_dask.index.columns import Metadata

    return Metadata(generation)
