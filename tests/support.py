"""Small archives to test on, and ways to look at what came of them."""

import io
import json
import os
import socket
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet
import zarr
from PIL import Image
from scipy.spatial.distance import cdist
from zarr.buffer.cpu import Buffer

from lsml_dask import build_index
from lsml_dask.index.chain import stored_features
from lsml_dask.storage import schema
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.segments import Segment
from lsml_dask.storage.store import Store

ROOT = Path(__file__).parents[1]
FIXTURES = ROOT / "tests/fixtures"
LSML = [sys.executable, "-m", "lsml_dask"]
SMALL_CELLS = {"graph": {"exact_below": 1, "cell_rows": 16, "part_rows": 128}}


def frozen_store(name, place):
    """A copy of a store as released code wrote it, on a disk or in a bucket."""
    store = f"{place}/{name}" if isinstance(place, str) else place / name
    with tarfile.open(FIXTURES / f"{name}.tar.xz") as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            open_files(store).write(member.name, archive.extractfile(member).read(), durable=False)
    return store


def decompressed(store):
    """All that anyone could read from a store's files, whether or not a commit names them: bytes, by file or array."""
    files = open_files(store)
    contents = {}
    raw = {entry.key: files.read(entry.key) for entry in files.walk("")}
    for key, data in raw.items():
        if key.endswith(".parquet"):
            table = pyarrow.parquet.read_table(pyarrow.BufferReader(data), read_dictionary=None)
            contents[key] = repr(table.to_pylist()).encode() + data
        elif key.endswith("zarr.json") and b'"array"' in data:
            folder = key.removesuffix("zarr.json")
            chunks = {name.removeprefix(folder): raw[name] for name in raw if name.startswith(folder)}
            buffers = {name: Buffer.from_bytes(chunk) for name, chunk in chunks.items()}
            array = zarr.open_array(zarr.storage.MemoryStore(buffers, read_only=True), mode="r")[:]
            as_float32 = array.astype(np.float32).tobytes() if array.dtype == np.float64 else b""
            contents[folder] = (
                "\n".join(array.tolist()).encode() if array.dtype.kind == "T" else array.tobytes() + as_float32
            )
        elif key.endswith(".json"):
            contents[key] = json.dumps(json.loads(data), ensure_ascii=False).encode()
    return contents


def holders(store, *secrets):
    """The files and arrays of a store that hold any of these texts or arrays."""
    needles = [secret.encode() if isinstance(secret, str) else secret.tobytes() for secret in secrets]
    return [key for key, data in decompressed(store).items() if any(needle in data for needle in needles)]


def picture(number, size=(48, 32)):
    """A smooth random picture whose colour depends on `number % 3`."""
    coarse = np.random.default_rng(number).integers(0, 150, (4, 6, 3))
    coarse[..., number % 3] += 100
    return Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)


def encoded(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def name_of(number):
    return f"{'abc'[number % 3]}/{number:03d}.png"


def add_photos(folder, numbers):
    """Works on a disk and in a bucket."""
    for number in numbers:
        open_files(folder).write(name_of(number), encoded(picture(number)), durable=False)
    return folder


def write_pairs(path, count=12, offset=0):
    Path(path).write_text("a,b\n" + "".join(f"{name_of(n)},{name_of(n + 3)}\n" for n in range(offset, offset + count)))
    return path


def blobs(count=300, width=8, classes=3, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    return 1.5 * rng.normal(size=(classes, width))[labels] + spread * rng.normal(size=(count, width)), labels


def index(source, store, **options):
    """On threads, unless a client or workers are given."""
    return build_index(source, store, **({} if "client" in options else {"workers": 0}) | options)


def at(stage, action):
    """A progress callback that acts once, as a stage begins."""
    pending = [action]
    return lambda name, *_: name == stage and pending and pending.pop()()


def stored(store, spec=schema.EMBEDDINGS, generation=None, view=None):
    """By id, in the source's order."""
    opened = Store.open(store, view).generation(generation)
    table = stored_features(opened) if spec is schema.FEATURES else opened[spec]
    order = opened.source_order().numbers()[:]
    return dict(zip(opened[schema.IDS][order].tolist(), table[order], strict=True))


def matrix(store, spec=schema.EMBEDDINGS):
    return np.array(list(stored(store, spec).values()))


def stored_graph(store):
    """By row."""
    opened = Store.open(store).generation()
    rows, graph = (opened[spec.under("search/0")][:] for spec in (schema.ROWS, schema.GRAPH))
    return rows[graph][np.argsort(rows)]


def snapshot(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def nearest(points, k):
    distances = cdist(points, points)
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :k]


def overlap(a, b):
    return np.mean([len(set(x) & set(y)) / len(x) for x, y in zip(a, b, strict=True)])


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return psutil.Popen([*LSML, *map(str, arguments)], **pipes | options)


def wait_until(condition, seconds=90, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def sealed_rows(store):
    """How many items are in finished segments."""
    opened = Store(open_files(store))
    paths = [
        entry.key.rpartition("/")[0] for entry in opened.files.walk("segments") if entry.key.endswith("/manifest.json")
    ]
    return sum(Segment(opened.files, path).manifest.rows for path in paths)


def with_hostile_decoder(folder):
    """An environment in which Pillow dies on a PNG with CRASH in its header, hangs on HANG, and dawdles on all."""
    Path(folder, "sitecustomize.py").write_text(
        "import os, signal, sys, time\n"
        "if 'lsml_dask.sources.images.isolated' in sys.orig_argv:\n"
        "    from PIL import PngImagePlugin as png\n"
        "    original = png.PngImageFile._open\n"
        "    def _open(self):\n"
        "        head = self.fp.read(16); self.fp.seek(0)\n"
        "        if b'CRASH' in head: os.kill(os.getpid(), signal.SIGSEGV)\n"
        "        time.sleep(600 if b'HANG' in head else float(os.environ.get('DAWDLE', 0)))\n"
        "        original(self)\n"
        "    png.PngImageFile._open = _open\n"
    )
    return os.environ | {"PYTHONPATH": str(folder)}


def masked_blobs(count=900, seed=0):
    """Six classes that plain distance half sees, for the noise in some of the columns."""
    points, labels = blobs(count, 16, 6, seed, 0.7)
    points[:, :8] = np.random.default_rng(seed).normal(size=(count, 8)) * 7
    return points.astype(np.float32), labels


def judged_lists(points, labels, queries, seed=0):
    """The similar and the dissimilar pairs that a person gives who judges the top ten of random queries."""
    asked = np.random.default_rng(seed).choice(len(points), queries, replace=False)
    pairs = np.column_stack([asked.repeat(10), nearest(points, 10)[asked].ravel()])
    same = np.equal(*labels[pairs].T)
    return pairs[same], pairs[~same]
