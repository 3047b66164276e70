"""What colour profiles, tar shards and web addresses cost, each beside the plain way in the same run."""

import io
import json
import os
import tarfile
import tempfile
from contextlib import contextmanager, suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import httpx
import imagecodecs
import numpy as np
from PIL import Image

from benchmarks import datasets
from benchmarks.harness import RATIOS, best_seconds, first_release, main, one_core, watched, write_rows
from lsml_dask import build_index
from tests.sources.test_colour import table_profile
from tests.web_host import WebHost

LATENCY = 0.05


class Ingested(Exception):
    pass


def reading_seconds(source, prepare=lambda: None, **options):
    """Of the survey and the ingest. The run is stopped there."""

    def stop(stage, *_):
        if stage not in ("survey", "ingest"):
            raise Ingested

    def run():
        with suppress(Ingested):
            build_index(source, store, method="none", progress=stop, **{"workers": 0} | options)

    prepare()
    with tempfile.TemporaryDirectory() as store:
        return best_seconds(run, 1)


def best_of_each(*works, repeats):
    """Each times itself. They take turns, so that a slow spell of the machine falls on all."""
    return np.min([[work() for work in works] for _ in range(repeats)], axis=0)


def row(work, peer, count, ours, theirs, goal):
    return (
        work,
        peer,
        *(f"{count / seconds:,.0f} images/s" for seconds in (ours, theirs)),
        f"{theirs / ours:.2f}×",
        goal,
    )


def written(folder, files):
    folder.mkdir()
    for number, data in enumerate(files):
        (folder / f"{number:05d}.jpg").write_bytes(data)
    return folder


def with_profile(jpeg, profile):
    """The same compressed pixels."""
    segment = b"ICC_PROFILE\0\1\1" + profile
    return jpeg[:2] + b"\xff\xe2" + (len(segment) + 2).to_bytes(2) + segment + jpeg[2:]


def resaved(path, mode, zoom):
    image = Image.open(path)
    image.resize((image.width * zoom, image.height * zoom)).convert(mode).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def profiles(arguments):
    yield RATIOS
    paths, inks = datasets.corel_files(arguments.data)[0], table_profile(b"CMYK", 4)
    small, adobe = [path.read_bytes() for path in paths], bytes(imagecodecs.cms_profile("adobergb"))
    cases = [
        ("Adobe RGB, 384×256", 2 * small, adobe),
        ("Adobe RGB, 3072×2048", 5 * [resaved(path, "RGB", 8) for path in paths[::50]], adobe),
        ("CMYK, 384×256", 2 * [resaved(path, "CMYK", 1) for path in paths[::5]], inks),
        ("CMYK, 3072×2048", 4 * [resaved(path, "CMYK", 8) for path in paths[::100]], inks),
    ]
    for name, files, profile in cases:
        with tempfile.TemporaryDirectory() as folder, one_core():
            tagged = written(Path(folder, "tagged"), (with_profile(data, profile) for data in files))
            runs = (partial(reading_seconds, own) for own in (tagged, written(Path(folder, "plain"), files)))
            yield row(name, "the same files with no profile", len(files), *best_of_each(*runs, repeats=6), "0.9×")


def no_profile(arguments):
    def ingest_seconds(**options):
        with tempfile.TemporaryDirectory() as store:
            flags = "--store", store, "--workers", 0, "--method", "none", "--json"
            return watched("index", source, *flags, **options).json["seconds"]["ingest"]

    yield RATIOS
    files = [path.read_bytes() for path in datasets.corel_files(arguments.data)[0]] * 3
    with tempfile.TemporaryDirectory() as folder, first_release() as old, one_core():
        source = written(Path(folder, "plain"), files)
        times = best_of_each(ingest_seconds, partial(ingest_seconds, cwd=old), repeats=4)
    yield row("No profile, 384×256", "the first release, which ignores profiles", len(files), *times, "1×")


def evict(folder):
    os.sync()
    for path in Path(folder).rglob("*.*"):
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def tar_shards(arguments):
    """Each sample has a picture, a caption and a JSON file, and each of them a pax header, as img2dataset writes."""
    yield RATIOS
    files = [path.read_bytes() for path in datasets.corel_files(arguments.data)[0]]
    with tempfile.TemporaryDirectory() as folder, one_core():
        for shard in range(3):
            with tarfile.open(Path(folder, f"{shard}.tar"), "w") as archive:
                for number, data in enumerate(files):
                    sample = {"jpg": data, "txt": b"A caption", "json": json.dumps({"key": number}).encode()}
                    for suffix, content in sample.items():
                        info = tarfile.TarInfo(f"{shard}{number:05d}.{suffix}")
                        info.size, info.mtime = len(content), 1.5
                        archive.addfile(info, io.BytesIO(content))
            with tarfile.open(archive.name) as archive:
                archive.extractall(Path(folder, "unpacked", str(shard)), filter="data")
        for name, prepare in (("in the page cache", lambda: None), ("read from the disk", partial(evict, folder))):
            runs = (partial(reading_seconds, Path(folder, own), prepare) for own in ("*.tar", "unpacked"))
            yield row(
                f"Tar shards, {name}", "the same, unpacked", 3 * len(files), *best_of_each(*runs, repeats=5), "1×"
            )


@contextmanager
def served(files):
    """By another process, so that it shares no interpreter with what is timed."""
    host = WebHost(LATENCY)
    host.answers = {f"/{number}.jpg": [data] for number, data in enumerate(files)}
    (server := get_context("fork").Process(target=host.serve_forever, daemon=True)).start()
    try:
        yield [host.url + target for target in host.answers]
    finally:
        server.kill()
        host.server_close()


def addresses(arguments):
    """The loop is timed on a tenth of the addresses."""
    yield RATIOS
    files = [path.read_bytes() for path in datasets.corel_files(arguments.data)[0]]
    with tempfile.TemporaryDirectory() as folder, served(files) as urls, httpx.Client(trust_env=False) as client:
        source = write_rows(Path(folder, "web.csv"), "url", ([url] for url in urls))
        loop = partial(best_seconds, lambda: [client.get(url).raise_for_status() for url in urls[::10]], 1)
        ours, theirs = best_of_each(partial(reading_seconds, source), loop, repeats=3)
    yield row(
        "Addresses, at 50 ms a request", "httpx one by one, with no decoding", len(urls), ours, 10 * theirs, "10×"
    )


if __name__ == "__main__":
    main(__doc__, [profiles, no_profile, tar_shards, addresses])
