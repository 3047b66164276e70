"""The public face of a generation."""

import os
from collections.abc import Iterable

from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.search.searcher import Item, Result, Searcher
from lsml_dask.storage.store import Store


def open_index(store: str | os.PathLike[str], generation: int | None = None, *, view: str | None = None) -> "Index":
    """Open a generation of a store.

    Parameters
    ----------
    store : str or path
        A folder or URL that `build_index` wrote.
    generation : int, optional
        One that the store keeps. By default the current one.
    view : str, optional
        Which notion of similar. By default "default".

    Returns
    -------
    Index

    Examples
    --------
    >>> import numpy as np
    >>> from lsml_dask import build_index
    >>> np.save("line.npy", [[0.0], [1.0], [5.0]])
    >>> _ = build_index("line.npy", "line.lsml", method="none", workers=0)
    >>> index = open_index("line.lsml")
    >>> index.query(id="0")
    [Result(id='1', distance=1.0), Result(id='2', distance=5.0)]
    >>> index.query([4.0], k=1)
    [Result(id='2', distance=1.0)]
    >>> index.transform([[2.0], [3.0]]).shape
    (2, 1)
    """
    return Index(Searcher(Store.open(store, view).generation(generation)))


class Index:
    """One generation, which stays the same whatever is committed later. Threads may share it.

    `open_index` makes one, and shows its use.

    Attributes
    ----------
    generation : int
    """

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
        """The nearest items to an image, a vector or an indexed item.

        Parameters
        ----------
        item : path, URL, bytes, PIL image or array, optional
            An image or a vector, which need not be indexed.
        k : int, default=20
        id : str, optional
            In place of `item`: an indexed item, which is left out of its own results. They never hold an item that
            was marked dissimilar to it, and hold those that were marked similar.
        learned : bool, default=True
            If False, search the features as they were before learning.

        Returns
        -------
        list of (id, distance)
            Nearest first.
        """
        searcher = self._searcher
        if (item is None) == (id is None):
            raise InputError("Give either an image or vector, or an id.")
        if item is None:
            return searcher.by_row(searcher.row(str(id)), k, learned=learned)
        return searcher.search(searcher.features([item]), k, learned=learned)[0]

    def transform(self, items: Iterable[Item] | Array) -> Array:
        """Where new images or vectors fall in the space of `lsml export`.

        Parameters
        ----------
        items : list of what `query` takes, or array of shape (n_items, n_descriptors)

        Returns
        -------
        float32 ndarray of shape (n_items, n_dimensions)
        """
        single = isinstance(items, str | os.PathLike | bytes | Image.Image) or getattr(items, "ndim", 0) == 1
        return self._searcher.chain.embed(self._searcher.features([items] if single else items))  # type: ignore[list-item]
