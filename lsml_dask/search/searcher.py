"""Answer queries from one generation."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from lsml_dask.arrays import Array, Table, check_finite
from lsml_dask.errors import InputError, check_limit
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.registry import extractor_of
from lsml_dask.methods.interpolation import NEIGHBORS, count_originals
from lsml_dask.neighbors.nearest import Neighbors, as_points
from lsml_dask.search.finding import Finder
from lsml_dask.search.marks import Marks
from lsml_dask.search.stored import StoredChain, StoredIndex, stored_features, taught_feedback
from lsml_dask.sources.files import fetch
from lsml_dask.sources.images.decode import Undecodable, decode, shrink
from lsml_dask.sources.images.isolated import Failure
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation

MAX_K = 10_000

Item = str | os.PathLike[str] | bytes | Image.Image | ArrayLike


class Result(NamedTuple):
    id: str
    distance: float


class Searcher:
    """Safe to share between threads. It reads only what its queries touch, and caches a bounded amount."""

    def __init__(self, generation: Generation) -> None:
        self.generation, self.chain = generation, StoredChain(generation)
        self._finder = Finder(generation)
        self._spaces: dict[bool, StoredIndex] = {}

    def __len__(self) -> int:
        return self.generation.manifest.items

    def by_row(
        self,
        row: int,
        k: int,
        *,
        learned: bool = True,
        obey: bool = True,
        later: Mapping[str, bool | None] | None = None,
    ) -> list[Result]:
        """The results of an indexed item, without the item. In the learned space they obey what was marked.

        `later` are marks on the item that the generation was not built with, by id. None takes one back.
        """
        self.check_k(k)
        marks = self._marks_on(row, later or {}) if learned and obey else {}
        similar = np.array([partner for partner, verdict in marks.items() if verdict], int)
        space, vectors, own = self.space(learned), self._embeddings if learned else self._features, np.array([row])
        near = space.others(point := vectors[own], own, k + len(marks) - len(similar))
        (found,) = self._results(space, near)
        if not marks:
            return found
        free = [result for result, at in zip(found, space.rows[near.rows[0]].tolist(), strict=True) if at not in marks]
        distances = np.linalg.norm(vectors[similar] - point, axis=1)
        nearest = np.argsort(distances, kind="stable")[:k]
        kept = list(map(Result, self.ids(similar[nearest]), distances[nearest].tolist()))
        return sorted(kept + free[: k - len(kept)], key=lambda result: result.distance)

    @cached_property
    def marks(self) -> Marks:
        return Marks.of(taught_feedback(self.generation))

    def _marks_on(self, row: int, later: Mapping[str, bool | None]) -> dict[int, bool]:
        marks: dict[int, bool | None] = dict(self.marks.on(row))
        for name, verdict in later.items():
            if (partner := self._finder.row(name)) >= 0:
                marks[partner] = verdict
        return {partner: verdict for partner, verdict in marks.items() if verdict is not None}

    def check_k(self, k: int) -> None:
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        check_limit(min(k, len(self)), MAX_K, "results for one query", "Export the embeddings to rank them all.")

    @cached_property
    def extractor(self) -> Extractor:
        if (extractor := extractor_of(self.generation.manifest.recipe)) is None:
            raise InputError("This index was built from vectors and cannot describe an image. Give a vector or an id.")
        return extractor

    @cached_property
    def _embeddings(self) -> Table:
        return self.generation.cached(schema.EMBEDDINGS)

    @cached_property
    def _features(self) -> Table:
        return stored_features(self.generation)

    @cached_property
    def _ids(self) -> Table:
        return self.generation.cached(schema.IDS)

    def space(self, learned: bool) -> StoredIndex:
        if learned not in self._spaces:
            number = len(self.generation.manifest.steps) if learned else 0
            shared = self.generation.refitted
            self._spaces[learned] = self.chain.index(number) if shared else StoredIndex(self.generation, number)
        return self._spaces[learned]

    def row(self, name: str) -> int:
        if (row := self._finder.row(name)) < 0:
            raise InputError(f"No item has the id {name!r}. Ids here look like {self.ids([0])[0]!r}.")
        return row

    def ids(self, rows: Sequence[int] | Array) -> list[str]:
        return self._ids[np.asarray(rows, int)].tolist()

    def features(self, items: Iterable[Item] | Array) -> Array:
        if isinstance(items, np.ndarray) and items.ndim == 2:
            return self._reduce(items)
        rows = [self._descriptor(item) for item in items]
        if len({len(row) for row in rows}) > 1:
            raise InputError("These vectors differ in length.")
        return self._reduce(np.array(rows) if rows else np.empty((0, len(self.chain.reduction.mean))))

    def _reduce(self, descriptors: Array) -> Array:
        if descriptors.shape[1] != (width := len(self.chain.reduction.mean)) or descriptors.dtype.kind not in "fiub":
            raise InputError(
                f"This index takes vectors of {width} numbers, not {descriptors.shape[1]} {descriptors.dtype}."
            )
        check_finite(descriptors, "The vectors")
        return as_points(self.chain.reduction.apply(descriptors))

    def _descriptor(self, item: Item) -> Array:
        is_file = isinstance(item, str | os.PathLike | bytes | Image.Image)
        array = _pixels(item, self.extractor.short_side) if is_file else np.asarray(item)
        if array.ndim == 1:
            return array
        if array.ndim < 2 or array.shape[2:] not in ((), (3,)):
            raise InputError(f"An image array must be (height, width) or (height, width, 3), not {array.shape}.")
        return self.extractor.describe([array])[0]

    def search(self, features: Array, k: int, *, learned: bool = True) -> list[list[Result]]:
        """The results of new items."""
        self.check_k(k)
        before, after = self.space(False), self.space(learned)
        if after is before:
            return self._results(before, before.index.nearest(features, k))
        near = before.index.nearest(features, NEIGHBORS)
        embedded = self.chain.embed(features)
        found = self._results(after, after.index.nearest(embedded, k))
        # Learning blurs near-duplicates, so a query's original, if the input space shows one, is put first.
        # Its distance is capped at the next result's, so that the list stays sorted.
        for query in np.flatnonzero(counts := count_originals(near.distances)):
            positions = near.rows[query, : counts[query]]
            originals = before.names[positions].tolist()
            others = [result for result in found[query] if result.id not in originals]
            distances = np.linalg.norm(self._embeddings[before.rows[positions]] - embedded[query], axis=1)
            capped = np.minimum.accumulate([*(r.distance for r in others[:1]), *distances[::-1].tolist()])[::-1]
            found[query] = [*map(Result, originals, capped.tolist()), *others][:k]
        return found

    def _results(self, space: StoredIndex, near: Neighbors) -> list[list[Result]]:
        names, distances = space.names[near.rows].tolist(), np.sqrt(near.distances).tolist()
        return [list(map(Result, *row)) for row in zip(names, distances, strict=True)]


def _pixels(item: Any, short_side: int) -> Array:
    name = "The image" if isinstance(item, bytes | Image.Image) else os.fspath(item)
    try:
        if isinstance(item, Image.Image):
            return shrink(item, short_side)
        if isinstance(content := item if isinstance(item, bytes) else fetch(name), Failure):
            raise InputError(f"{name} {content.reason}.")
        return decode(content, short_side)
    except (Undecodable, OSError) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
