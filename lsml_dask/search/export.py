"""Write items and their embeddings for other programs, a block at a time."""

import json
import logging
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.errors import InputError
from lsml_dask.index.chain import stored_features
from lsml_dask.index.columns import Metadata
from lsml_dask.search.outputs import output_path
from lsml_dask.search.since import removed_ids, was_erased_from
from lsml_dask.search.tabular import TABLE_SUFFIXES, as_texts, widened, write_table
from lsml_dask.storage import schema
from lsml_dask.storage.disk import replacing
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.store import Store

log = logging.getLogger(__name__)

_REMOVED = "removed"  # the column, or the array, that says what is gone


@dataclass(frozen=True)
class Items:
    """A block of items."""

    ids: list[str]
    features: Array | None  # only .npz holds them
    embeddings: Array
    columns: pa.Table | None = None  # of the metadata


@dataclass(frozen=True)
class Export:
    """All that goes into one file."""

    blocks: Iterable[Items]
    origin: dict[str, str]
    removed: Iterable[list[str]] | None = None  # batches of ids; None unless only changes are written


def origin_of(generation: Generation, since: Generation | None = None) -> dict[str, str]:
    """Say what a file was made from. Vectors can be compared only if their store, view and fit are the same."""
    manifest = generation.manifest
    origin = {
        "lsml.store": Store(generation.files).identity,
        "lsml.view": manifest.view,
        "lsml.fit": manifest.fit,
        "lsml.generation": str(manifest.generation),
        "lsml.items": str(manifest.items),
    }
    return origin if since is None else origin | {"lsml.since": str(since.manifest.generation)}


def export_items(
    generation: Generation, out: str, *, columns: Sequence[str] = (), since: Generation | None = None
) -> int:
    """Write a generation's items, or only how they differ from those of `since`. Return how many were written."""
    path = output_path(out, ITEM_SUFFIXES, Store(generation.files))
    if columns and path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"A {path.suffix} file cannot carry columns. Write .parquet or .csv.")
    if since and was_erased_from(since):
        log.warning(
            "Items were forgotten after generation %d was made. The store no longer knows their ids, so this file "
            "cannot list them as removed: delete them from your copy by id, or export in full.",
            since.manifest.generation,
        )
    blocks = _stored_items(generation, columns, since, with_features=path.suffix.lower() == ".npz")
    removed = None if since is None else removed_ids(generation, since)
    return write_items(path, Export(blocks, origin_of(generation, since), removed))


def write_items(path: Path, export: Export) -> int:
    """Write a file in the format that its name ends in. Return the number of items, with those that were removed."""
    return _WRITERS[path.suffix.lower()](path, export)


def _stored_items(
    generation: Generation, columns: Sequence[str], since: Generation | None, *, with_features: bool
) -> Iterator[Items]:
    """Yield the items in the source's order. With `since`, leave out those that it has just as they are."""
    metadata = Metadata(generation)
    embeddings = generation[schema.EMBEDDINGS]
    features = stored_features(generation) if with_features else None
    order = generation.source_order().numbers()
    earlier = None if since is None else _Earlier(since, generation)
    for span in spans(len(order), block_rows(max(embeddings.shape[1], 32))):
        rows = order[span]
        block = embeddings[rows]
        values = metadata.take(rows, columns) if columns else None
        if earlier:
            differs = earlier.differs(rows, block, values)
            rows = rows[differs]
            block = block[differs]
            values = None if values is None else values.filter(differs)
        yield Items(generation[schema.IDS][rows].tolist(), None if features is None else features[rows], block, values)


class _Earlier:
    """What an earlier generation has under the ids of a later one."""

    def __init__(self, since: Generation, later: Generation) -> None:
        self._embeddings = since[schema.EMBEDDINGS]
        self._metadata = Metadata(since)
        self._rows = since.rows_of(later[schema.KEYS][:])

    def differs(self, later_rows: Array, embeddings: Array, values: pa.Table | None) -> Array:
        """Return which of these items are new, have moved, or have other values."""
        names = [] if values is None else values.column_names
        if self._embeddings.shape[1] != embeddings.shape[1] or not set(names) <= set(self._metadata.schema.names):
            return np.ones(len(later_rows), bool)
        rows = self._rows[later_rows]
        differs = (rows < 0) | (self._embeddings[rows.clip(0)] != embeddings).any(axis=1)
        if values is not None:
            differs |= np.not_equal(as_texts(values), as_texts(self._metadata.take(rows, names)))
        return differs


def _write_parquet(path: Path, export: Export) -> int:
    def columns(embeddings: Array) -> dict[str, pa.Array]:
        vectors = pa.FixedSizeListArray.from_arrays(embeddings.ravel(), embeddings.shape[1])
        # A removed item's vector is null, which not every reader of Parquet takes in a list of fixed size.
        return {"embedding": vectors if export.removed is None else vectors.cast(pa.list_(pa.float32()))}

    return write_table(path, _tables(export, columns), export.origin)


def _write_csv(path: Path, export: Export) -> int:
    def columns(embeddings: Array) -> dict[str, pa.Array]:
        return {f"e{axis}": pa.array(values) for axis, values in enumerate(np.ascontiguousarray(embeddings.T))}

    return write_table(path, _tables(export, columns))


def _tables(export: Export, vector_columns: Callable[[Array], dict[str, pa.Array]]) -> Iterator[pa.Table]:
    """Yield a table for each block. Then each removed id gets a row with no embedding, and a last column says so."""
    for block in export.blocks:
        table = pa.table({"id": pa.array(block.ids, pa.string()), **vector_columns(block.embeddings)})
        if block.columns is not None:
            table = widened(table, block.columns, reserved=() if export.removed is None else [_REMOVED])
        if export.removed is not None:
            table = table.append_column(_REMOVED, pa.repeat(False, len(table)))
        yield table
    for ids in export.removed or []:
        yield pa.Table.from_pylist([{"id": name, _REMOVED: True} for name in ids], table.schema)


def _write_npz(path: Path, export: Export) -> int:
    """Spool the rows to disk first, since an array's header needs its final shape."""
    ids = []
    longest_id = 1
    widths = {}
    with tempfile.TemporaryFile(dir=path.parent) as features, tempfile.TemporaryFile(dir=path.parent) as embeddings:
        spools = {"features": features, "embeddings": embeddings}
        for block in export.blocks:
            ids.append(np.array(block.ids, np.dtypes.StringDType()))
            longest_id = max([longest_id, *map(len, block.ids)])
            assert block.features is not None
            for name, rows in zip(spools, (block.features, block.embeddings), strict=True):
                spools[name].write(rows.astype("<f4", copy=False).tobytes())
                widths[name] = rows.shape[1]
        count = sum(map(len, ids))
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            with _array_in(archive, "ids", f"<U{longest_id}", (count,)) as member:
                for names in ids:
                    member.write(names.astype(f"<U{longest_id}").tobytes())
            for name, spool in spools.items():
                spool.seek(0)
                with _array_in(archive, name, "<f4", (count, widths[name])) as member:
                    shutil.copyfileobj(spool, member)
            if export.removed is not None:
                gone = np.array([name for names in export.removed for name in names], str)
                with archive.open(f"{_REMOVED}.npy", "w", force_zip64=True) as member:
                    np.save(member, gone)
                count += len(gone)
    return count


@contextmanager
def _array_in(archive: zipfile.ZipFile, name: str, dtype: str, shape: tuple[int, ...]) -> Iterator[IO[bytes]]:
    """Start an array in a .npz file, and yield the stream that its rows go to."""
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
        yield member


def _write_faiss(path: Path, export: Export) -> int:
    """Write a flat index, which faiss builds in memory, and beside it a JSON list of the id of each of its rows."""
    import faiss

    if export.removed is not None:
        raise InputError("A .faiss file cannot say what was removed. With --since, write .parquet, .csv or .npz.")
    index = None
    ids = []
    for block in export.blocks:
        index = index or faiss.IndexFlatL2(block.embeddings.shape[1])
        index.add(block.embeddings)
        ids += block.ids
    with replacing(path) as file, replacing(Path(f"{path}.ids.json")) as mapping:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        mapping.write(json.dumps(ids).encode())
    return len(ids)


_WRITERS = {".npz": _write_npz, ".parquet": _write_parquet, ".csv": _write_csv, ".faiss": _write_faiss}
ITEM_SUFFIXES = tuple(_WRITERS)
