"""A list of results that a notebook shows as pictures."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from typing import TYPE_CHECKING, Any

from lsml_dask.search.query import Result, Texts, texts
from lsml_dask.search.searcher import Searcher

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_SHOWN = 100
_PICTURE_SIDE = 128
_PICTURE = "max-width:140px;max-height:140px"
_TILE = "width:140px;margin:0;font-size:12px;overflow-wrap:anywhere"


class Results(list[Result]):
    """Pairs of an id and a distance, best first. In Jupyter they show as pictures."""

    def __init__(self, results: Iterable[Result], searcher: Searcher) -> None:
        super().__init__(results)
        self._searcher = searcher

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)

    def __getitem__(self, at: Any) -> Any:
        found = super().__getitem__(at)
        return Results(found, self._searcher) if isinstance(at, slice) else found

    def to_arrow(self, columns: Texts = None) -> "pa.Table":
        """Make a table of `id`, `distance` and these columns of the metadata; by default, all that were supplied."""
        import pyarrow as pa

        from lsml_dask.search.tabular import beside

        metadata = self._searcher.metadata
        ids = [result.id for result in self]
        distances = [result.distance for result in self]
        table = pa.table({"id": pa.array(ids, pa.string()), "distance": pa.array(distances, pa.float64())})
        supplied = [name for name in metadata.supplied if name not in table.column_names]
        return beside(table, metadata, self._searcher.rows(ids), supplied if columns is None else texts(columns))

    def to_pandas(self, columns: Texts = None) -> "pd.DataFrame":
        """Make a data frame with the columns of `to_arrow`. It needs pandas."""
        return self.to_arrow(columns).to_pandas()

    def _repr_html_(self) -> str:
        from lsml_dask.search.pictures import Pictures

        pictures = Pictures(self._searcher.generation)

        def tile(result: Result) -> str:
            name = escape(result.id)
            picture = ""
            if pictures.exist:
                data = b64encode(pictures.jpeg(self._searcher.row(result.id), _PICTURE_SIDE)).decode()
                picture = f'<img src="data:image/jpeg;base64,{data}" alt="{name}" style="{_PICTURE}">'
            return f'<figure style="{_TILE}">{picture}<figcaption>{name}<br>{result.distance:.4g}</figcaption></figure>'

        if not self:
            return "<p>No results.</p>"
        more = f"<p>and {len(self) - _SHOWN:,} more</p>" if len(self) > _SHOWN else ""
        tiles = "".join(map(tile, self[:_SHOWN]))
        return f'<div style="display:flex;flex-wrap:wrap;gap:8px;align-items:flex-end">{tiles}</div>{more}'
