"""A table that the store keeps as Parquet: metadata, or feedback that was given in memory.

Its rows are found by the keys of the ids that they name, so it does not change when items come, go or move.
"""

from collections.abc import Iterable
from functools import cached_property
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.ids import SPELLING_MASK, Lookup
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.manifests import INSIDE, TableManifest
from lsml_dask.storage.schema import LOOKUP, LOOKUP_KEYS, LOOKUP_ROWS

if TYPE_CHECKING:
    import pyarrow as pa


class KeptTable(Folder[TableManifest]):
    declared = TableManifest

    def part(self, number: int, names: list[str] | None = None) -> "pa.Table":
        import pyarrow.parquet

        data = pyarrow.BufferReader(self.read(self.manifest.parts[number]))
        return pyarrow.parquet.ParquetFile(data).read(names, use_threads=False)

    @cached_property
    def schema(self) -> "pa.Schema":
        import pyarrow.parquet

        return pyarrow.parquet.read_schema(pyarrow.BufferReader(self.read(self.manifest.parts[0])))

    @property
    def location(self) -> str:
        """Return what a setting calls a table of one part."""
        return f"{INSIDE}{self.path}/{self.manifest.parts[0]}"

    @cached_property
    def lookup(self) -> Lookup:
        return Lookup(*map(self.cached, LOOKUP))

    def names_any(self, keys: Array) -> Array:
        """Tell which entries of the lookup are these items', however their ids were spelt."""
        return np.isin(self.lookup.keys[:] | SPELLING_MASK, keys | SPELLING_MASK)


def encoded(table: "pa.Table") -> bytes:
    import pyarrow.parquet

    pyarrow.parquet.write_table(table, file := pyarrow.BufferOutputStream(), compression="zstd")
    return file.getvalue().to_pybytes()


def write_kept_table(
    draft: Draft,
    parts: Iterable[bytes],
    part_rows: int,
    lookup: Lookup,
    digest: str,
    earlier: Iterable[KeptTable] = (),
) -> None:
    """Write and seal a table. A part is named for its content, so one that an `earlier` table has is shared."""
    holders = {name: table for table in earlier for name in table.manifest.parts}
    names = []
    for number, data in enumerate(parts):
        names.append(name := f"{number:05d}-{blake2b(data, digest_size=12).hexdigest()}.parquet")
        if name in holders:
            draft.share(holders[name], [name])
        else:
            draft.put({name: data})
    draft.write(LOOKUP_KEYS, lookup.keys[:])
    draft.write(LOOKUP_ROWS, lookup.rows[:])
    draft.seal(TableManifest(parts=names, part_rows=part_rows, digest=digest))
