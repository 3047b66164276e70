"""The public face of a generation."""

import logging
import os
from functools import cached_property
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.errors import InputError
from lsml_dask.search.describing import Item, Items
from lsml_dask.search.lazy import LazyArray, LazyTable
from lsml_dask.search.query import Query, Texts, texts
from lsml_dask.search.results import Results
from lsml_dask.search.searcher import Searcher
from lsml_dask.storage import schema
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

_BATCH_RESULTS = 1 << 20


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
    >>> years = {"year": [1900, 1950, 2000]}
    >>> _ = build_index(np.array([[0.0], [1.0], [5.0]]), "line.lsml", metadata=years, method="none", workers=0)
    >>> index = open_index("line.lsml")
    >>> index.query(id="0")
    [Result(id='1', distance=1.0), Result(id='2', distance=5.0)]
    >>> index.query([4.0], k=1)
    [Result(id='2', distance=1.0)]
    >>> index.query(id="0", where="year>1950")
    [Result(id='2', distance=5.0)]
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
    ids : lazy array of shape (n_items,)
        In the source's order, as the next two are.
    embeddings : lazy float32 array of shape (n_items, n_dimensions)
    metadata : lazy table
        `metadata["year"]` is a column, `metadata[:10]` a pyarrow table, and `metadata.to_pandas()` all of it.
    """

    def __init__(self, searcher: Searcher) -> None:
        self._searcher = searcher
        self.generation: int = searcher.generation.manifest.generation

    def __len__(self) -> int:
        return len(self._searcher)

    def __repr__(self) -> str:
        return f"<Index: generation {self.generation} of {self._searcher.generation.files.url}, {len(self):,} items>"

    @cached_property
    def ids(self) -> LazyArray:
        return self._lazy(schema.IDS)

    @cached_property
    def embeddings(self) -> LazyArray:
        return self._lazy(schema.EMBEDDINGS)

    @cached_property
    def metadata(self) -> LazyTable:
        generation = self._searcher.generation
        return LazyTable(self._searcher.metadata, generation[schema.IDS], generation.source_order().numbers())

    def _lazy(self, spec: schema.Spec) -> LazyArray:
        generation = self._searcher.generation
        return LazyArray(generation.cached(spec), generation.source_order().numbers())

    def query(
        self,
        item: Item | None = None,
        k: int = 20,
        *,
        id: str | int | None = None,
        text: str | None = None,
        like: Texts = None,
        unlike: Texts = None,
        where: Texts = None,
        same: Texts = None,
        different: Texts = None,
        group_by: str | None = None,
        learned: bool = True,
    ) -> Results:
        """Find the items nearest to an image, a vector, an indexed item or some words.

        Parameters
        ----------
        item : path, URL, bytes, PIL image, array or mapping, optional
            An image or a vector, which need not be indexed. For a store of several vector columns, give the vectors
            side by side, or a mapping from each column to its vector.
        k : int, default=20
        id : str, optional
            In place of `item`: an indexed item, which is left out of its results. They never hold an item that
            was marked dissimilar to it, and hold those that were marked similar.
        text : str, optional
            In place of `item`: words that describe the pictures. The store needs features that know words, such as
            "siglip". A warning is logged if they are too long for the model.
        like, unlike : id or list of ids, optional
            Examples that refine this search, and are left out of its results. `like` alone is a query.
        where : str or list of str, optional
            Conditions such as "year>=1900". All must hold, but several with = on one column mean any of them.
        same, different : column or list of columns, optional
            The results must share the indexed item's value, or must not.
        group_by : str, optional
            One result for each value of this column. "duplicate" and "folder" are built in.
        learned : bool, default=True
            If False, search the features as they were before learning. Words then give the model's own ranking.

        Returns
        -------
        list of (id, distance)
            Best first. It shows as pictures in Jupyter, and has `to_pandas(columns)` and `to_arrow(columns)`.
        """
        query = Query.of(k, like, unlike, where, same, different, group_by, learned)
        if text is not None:
            if item is not None or id is not None:
                raise InputError("Give words, or else an image, a vector or an id. To add an item to words, use like.")
            return self._by_text(text, query)
        is_stack = getattr(item, "ndim", 0) == 2 and not self._searcher.generation.manifest.recipe.has_pictures
        if is_stack or np.ndim(id):  # type: ignore[arg-type]
            raise InputError("query takes one vector or id. For several, use query_batch.")
        if item is None and id is None:
            return Results(self._searcher.by_examples(query), self._searcher)
        return self._answers(None if item is None else [item], None if id is None else [id], query)[0]

    def _by_text(self, text: str, query: Query) -> Results:
        if not isinstance(text, str):
            raise InputError(f"text takes one string, not {type(text).__name__}.")
        words = self._searcher.words(text)
        if words.warning:
            log.warning(words.warning)
        return Results(self._searcher.by_words(words, query), self._searcher)

    def query_batch(self, items: Items | None = None, k: int = 20, *, ids: Texts = None, **how: Any) -> list[Results]:
        """Answer many queries at once, which is several times as fast as `query`.

        Parameters
        ----------
        items : list of what `query` takes, or array of shape (n_queries, n_descriptors), optional
            Or a mapping from each vector column to its array.
        k : int, default=20
        ids : list of ids, optional
            In place of `items`.
        **how
            The other arguments of `query`. They apply to each.

        Returns
        -------
        list
            What `query` returns, for each.
        """
        return self._answers(items, ids, Query.of(k, **how))

    def _answers(self, items: Items | None, ids: Texts, query: Query) -> list[Results]:
        searcher = self._searcher
        if (items is None) == (ids is None):
            raise InputError("Give either an image or vector, or an id.")
        subjects = searcher.rows(texts(ids)) if items is None else searcher.descriptors(items)
        ask = searcher.by_rows if items is None else searcher.by_descriptors
        batches = spans(len(subjects), max(1, _BATCH_RESULTS // max(query.k, 64)))
        return [Results(found, searcher) for span in batches for found in ask(subjects[span], query)]

    def transform(self, items: Items) -> Array:
        """Place new images or vectors in the space of `lsml export`.

        Parameters
        ----------
        items : what `query` takes, a list of such, or array of shape (n_items, n_descriptors)
            Or a mapping from each vector column to its array.

        Returns
        -------
        float32 ndarray of shape (n_items, n_dimensions)
        """
        several: Any = [items] if self._searcher.describer.is_one(items) else items
        return self._searcher.chain.embed(self._searcher.features(several))
