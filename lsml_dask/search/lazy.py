"""An index's ids, embeddings and metadata, in the source's order. Only the rows that are asked for are read."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from lsml_dask.arrays import Array, Table, as_slice, block_rows, spans
from lsml_dask.numbering import Numbering
from lsml_dask.search.query import Texts, texts

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from lsml_dask.index.columns import Metadata


def _rows(order: Numbering, at: Any) -> Array:
    """Find rows by a number, a slice, a list of numbers or a mask, as NumPy takes them."""
    if isinstance(at, slice):
        return order[np.arange(*at.indices(len(order)))]
    at = np.asarray(at)
    if at.dtype == bool and at.shape == order.shape:
        return order[np.flatnonzero(at)]
    if at.size and (at.dtype.kind not in "iu" or not -len(order) <= at.min() <= at.max() < len(order)):
        raise IndexError(f"{at} is not among the {len(order):,} rows.")
    return order[at.astype(np.int64) % len(order)]


class LazyArray:
    """Index it as a NumPy array, or give it to `np.asarray` or `dask.array.from_array`."""

    def __init__(self, table: Table, order: Numbering) -> None:
        self._table = table
        self._order = order
        self.shape = table.shape
        self.dtype = table.dtype
        self.ndim = len(table.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<lazy array of shape {self.shape} and type {self.dtype}>"

    def __getitem__(self, at: Any) -> Any:
        first, *others = at if isinstance(at, tuple) else (at,)
        rows = _rows(self._order, slice(None) if first is ... else first)
        block = np.array(self._table[as_slice(rows.ravel())]).reshape(rows.shape + self.shape[1:])
        return block[(..., *others)] if others else block[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def tolist(self) -> list[Any]:
        return self[:].tolist()

    def __iter__(self) -> Iterator[Any]:
        return (row for span in spans(len(self), block_rows(max((*self.shape[1:], 32)))) for row in self[span])


class LazyTable:
    """Index it by a column's name, for that column, or by rows, for a pyarrow table of them."""

    def __init__(self, metadata: "Metadata", ids: Table, order: Numbering) -> None:
        self._metadata = metadata
        self._ids = ids
        self._order = order

    @property
    def schema(self) -> "pa.Schema":
        return self[:0].schema

    @property
    def column_names(self) -> list[str]:
        return ["id", *self._metadata.schema.names]

    def __len__(self) -> int:
        return len(self._order)

    def __iter__(self) -> Iterator[str]:
        """Yield the names of its columns, as a data frame does."""
        return iter(self.column_names)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Let polars, DuckDB and pyarrow take it as a table."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        return f"<lazy table of {len(self):,} rows: {', '.join(self.column_names)}>"

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, str):
            return self.to_arrow([at]).columns[-1]
        if isinstance(at, list) and at and isinstance(at[0], str):
            return self.to_arrow(at)
        return self._table(_rows(self._order, at).ravel(), None)

    def _table(self, rows: Array, columns: Texts) -> "pa.Table":
        import pyarrow as pa

        from lsml_dask.search.tabular import beside

        names = [name for name in (self.column_names if columns is None else texts(columns)) if name != "id"]
        return beside(pa.table({"id": pa.array(self._ids[rows].tolist(), pa.string())}), self._metadata, rows, names)

    def to_arrow(self, columns: Texts = None) -> "pa.Table":
        """Read all the rows, with `id` and these columns, or by default all."""
        return self._table(self._order[:], columns)

    def to_pandas(self, columns: Texts = None) -> "pd.DataFrame":
        """Read the same as `to_arrow` into a data frame. It needs pandas."""
        return self.to_arrow(columns).to_pandas()
