"""Write items and tables for other programs, a block at a time. A file replaces its predecessor only once whole."""

import csv
import io
import json
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.errors import InputError
from lsml_dask.index.chain import stored_features
from lsml_dask.index.columns import Metadata
from lsml_dask.storage import schema
from lsml_dask.storage.disk import replacing
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.locations import is_url

TABLE_SUFFIXES = (".csv", ".parquet")

Removed = Iterable[list[str]] | None  # batches of ids; None in a whole export


@dataclass(frozen=True)
class Items:
    ids: list[str]
    features: Array | None  # only .npz holds them
    embeddings: Array
    columns: pa.Table | None = None  # of the metadata


def output_path(location: str, suffixes: Iterable[str]) -> Path:
    """Check where a file is to go, before the work of making it."""
    path = Path(location).expanduser()
    if is_url(location) or path.suffix.lower() not in suffixes:
        raise InputError(f"{location} must be a local file whose name ends in {' or '.join(suffixes)}.")
    if not path.parent.is_dir() or path.is_dir():
        raise InputError(
            f"Cannot write {location}: {'it is a folder' if path.is_dir() else 'its folder does not exist'}."
        )
    return path


def stored_items(
    generation: Generation, path: Path, columns: Sequence[str] = (), since: Generation | None = None
) -> Iterator[Items]:
    """In the source's order. With `since`, only those that it lacks, has elsewhere, or has other values for."""
    if columns and path.suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"A {path.suffix} file cannot carry columns. Write .parquet or .csv.")
    metadata, earlier = Metadata(generation), since and Metadata(since)
    ids, embeddings, order = generation[schema.IDS], generation[schema.EMBEDDINGS], generation.source_order().numbers()
    features = stored_features(generation) if path.suffix.lower() == ".npz" else None
    old_rows = since.rows_of(generation[schema.KEYS][:]) if since else None
    for span in spans(len(order), block_rows(max(generation[schema.EMBEDDINGS].shape[1], 32))):
        rows = order[span]
        block = embeddings[rows]
        values = metadata.take(rows, columns) if columns else None
        if since and earlier and old_rows is not None and since[schema.EMBEDDINGS].shape[1] == block.shape[1]:
            moved = (old_rows[rows] < 0) | (since[schema.EMBEDDINGS][old_rows[rows].clip(0)] != block).any(axis=1)
            if values is not None:
                then = earlier.take(old_rows[rows], [own for own in values.column_names if own in earlier.schema.names])
                moved |= then.num_columns < values.num_columns or np.not_equal(as_texts(values), as_texts(then))
            rows, block, values = rows[moved], block[moved], None if values is None else values.filter(moved)
        yield Items(ids[rows].tolist(), None if features is None else features[rows], block, values)


def as_texts(table: pa.Table) -> pa.Array:
    """A text for each row, which differs if its values do."""
    return pa.array(map(repr, table.to_pylist()), pa.string())


def beside(table: pa.Table, metadata: Metadata, rows: Array, names: Sequence[str]) -> pa.Table:
    """With these columns of the items that its rows stand for."""
    return _widened(table, metadata.take(rows, names) if names else None)


def _widened(table: pa.Table, columns: pa.Table | None) -> pa.Table:
    """A column that is named like one of the table's own gets a prefix."""
    for name in [] if columns is None else columns.column_names:
        table = table.append_column(f"metadata_{name}" if name in table.column_names else name, columns[name])  # type: ignore[index]
    return table


def removed_ids(generation: Generation, since: Generation) -> Iterator[list[str]]:
    gone = np.flatnonzero(generation.rows_of(since[schema.KEYS][:]) < 0)
    return (since[schema.IDS][gone[span]].tolist() for span in spans(len(gone), 65536))


def guarded(text: Any) -> Any:
    """Keep a spreadsheet from running a cell as a formula."""
    return pc.replace_substring_regex(text, r"^([=+\-@\t\r])", r"'\1")


def write_table(path: Path, tables: Iterable[pa.Table]) -> int:
    """Stream at least one table into CSV or Parquet, and return the number of rows."""
    tables, count, is_csv = iter(tables), 0, path.suffix.lower() == ".csv"
    first = next(tables)
    texts = [field.name for field in first.schema if pa.types.is_string(field.type)]
    if is_csv and (nested := [field.name for field in first.schema if pa.types.is_nested(field.type)]):
        raise InputError(f"The column {nested[0]} holds several values in a cell, which CSV cannot. Write .parquet.")
    with replacing(path) as file:
        if is_csv:
            csv.writer(header := io.StringIO(), lineterminator="\n").writerow(guarded(first.column_names).to_pylist())
            file.write(header.getvalue().encode())
            writer = pa.csv.CSVWriter(file, first.schema, write_options=pa.csv.WriteOptions(include_header=False))
        else:
            writer = pa.parquet.ParquetWriter(file, first.schema, use_dictionary=False, write_statistics=texts[:1])
        with writer:
            for table in chain([first], tables):
                for name in texts if is_csv else []:
                    table = table.set_column(table.column_names.index(name), name, guarded(table[name]))
                writer.write_table(table)
                count += len(table)
    return count


def _with_removals(tables: Iterator[pa.Table], removed: Removed) -> Iterator[pa.Table]:
    """A removed id is a row that has no embedding, and says so in a last column."""
    for table in tables:
        yield table if removed is None else (table := table.append_column("removed", pa.repeat(False, len(table))))
    for ids in removed or []:
        empty = (pa.nulls(len(ids), kind) for kind in table.schema.types[1:-1])
        yield pa.table([ids, *empty, pa.repeat(True, len(ids))], schema=table.schema)


def _write_parquet(path: Path, blocks: Iterable[Items], removed: Removed) -> int:
    def table(block: Items) -> pa.Table:
        vectors = pa.FixedSizeListArray.from_arrays(block.embeddings.ravel(), block.embeddings.shape[1])
        # Not every reader of Parquet takes a list of fixed size that is null.
        vectors = vectors if removed is None else vectors.cast(pa.list_(pa.float32()))
        return _widened(pa.table({"id": pa.array(block.ids, pa.string()), "embedding": vectors}), block.columns)

    return write_table(path, _with_removals(map(table, blocks), removed))


def _write_csv(path: Path, blocks: Iterable[Items], removed: Removed) -> int:
    def table(block: Items) -> pa.Table:
        axes = {f"e{axis}": values for axis, values in enumerate(np.ascontiguousarray(block.embeddings.T))}
        return _widened(pa.table({"id": pa.array(block.ids, pa.string()), **axes}), block.columns)

    return write_table(path, _with_removals(map(table, blocks), removed))


def _write_npz(path: Path, blocks: Iterable[Items], removed: Removed) -> int:
    """An array's header needs its final shape, so the rows are spooled to disk first."""
    ids, longest, widths = [], 1, {}
    with tempfile.TemporaryFile(dir=path.parent) as features, tempfile.TemporaryFile(dir=path.parent) as embeddings:
        spools = {"features": features, "embeddings": embeddings}
        for block in blocks:
            ids.append(np.array(block.ids, np.dtypes.StringDType()))
            longest = max([longest, *map(len, block.ids)])
            assert block.features is not None
            for name, rows in zip(spools, (block.features, block.embeddings), strict=True):
                spools[name].write(rows.astype("<f4", copy=False).tobytes())
                widths[name] = rows.shape[1]
        count = sum(map(len, ids))
        with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
            with _member(archive, "ids", f"<U{longest}", (count,)) as member:
                for names in ids:
                    member.write(names.astype(f"<U{longest}").tobytes())
            for name, spool in spools.items():
                spool.seek(0)
                with _member(archive, name, "<f4", (count, widths[name])) as member:
                    shutil.copyfileobj(spool, member)
            if removed is not None:
                gone = np.array([name for names in removed for name in names], str)
                with archive.open("removed.npy", "w", force_zip64=True) as member:
                    np.save(member, gone)
                count += len(gone)
    return count


@contextmanager
def _member(archive: zipfile.ZipFile, name: str, dtype: str, shape: tuple[int, ...]) -> Iterator[Any]:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, {"descr": dtype, "fortran_order": False, "shape": shape})
        yield member


def _write_faiss(path: Path, blocks: Iterable[Items], removed: Removed) -> int:
    """A flat index, which faiss builds in memory, and beside it a JSON list of the id of each of its rows."""
    import faiss

    if removed is not None:
        raise InputError("A .faiss file cannot say what was removed. With --since, write .parquet, .csv or .npz.")
    index, ids = None, []
    for block in blocks:
        index = index or faiss.IndexFlatL2(block.embeddings.shape[1])
        index.add(block.embeddings)
        ids += block.ids
    with replacing(path) as file, replacing(Path(f"{path}.ids.json")) as mapping:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))
        mapping.write(json.dumps(ids).encode())
    return len(ids)


WRITERS = {".npz": _write_npz, ".parquet": _write_parquet, ".csv": _write_csv, ".faiss": _write_faiss}


def write_items(path: Path, blocks: Iterable[Items], removed: Removed = None) -> int:
    return WRITERS[path.suffix.lower()](path, blocks, removed)
