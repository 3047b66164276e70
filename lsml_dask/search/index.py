"""The public face of a generation."""

import os
from collections.abc import Iterable

from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.search.searcher import Item, Result, Searcher
from lsml_dask.storage.store import Store


def open_index(store: str | os.PathLike[str], generation: int | None = None) -> "Index":
    """Open the current generation of a store, or another that it keeps."""
    return Index(Searcher(Store.open(store).generation(generation)))


class Index:
    """One generation, which stays the same whatever is committed later. Threads may share it."""

    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher
        self.generation: int = searcher.generation.manifest.generation

    def __len__(self) -> int:
        return len(self._searcher)

    def __repr__(self) -> str:
        return f"<Index: generation {self.generation} of {self._searcher.generation.files.url}, {len(self):,} items>"

    def query(
        self, item: Item | None = None, k: int = 20, *, id: str | int | None = None, learned: bool = True
    ) -> list[Result]:
        """The k nearest items as (id, distance), nearest first.

        Give either `item`, which need not be indexed: an image (a path, URL, bytes, PIL image or array) or a vector;
        or the `id` of an indexed item, which is left out of its own results. With `learned=False`, search the
        features as they were before learning.
        """
        searcher = self._searcher
        if (item is None) == (id is None):
            raise InputError("Give either an image or vector, or an id.")
        if item is None:
            return searcher.by_row(searcher.row(str(id)), k, learned=learned)
        return searcher.search(searcher.features([item]), k, learned=learned)[0]

    def transform(self, items: Iterable[Item] | Array) -> Array:
        """Where new images or vectors fall in the space of `lsml export`, as float32 (m, d)."""
        single = isinstance(items, str | os.PathLike | bytes | Image.Image) or getattr(items, "ndim", 0) == 1
        return self._searcher.chain.embed(self._searcher.features([items] if single else items))  # type: ignore[list-item]
