"""Reading files ahead of the decoder, from wherever they are."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from xxhash import xxh3_64_intdigest

from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.numbering import Numbering
from lsml_dask.sources import fetching, globs
from lsml_dask.sources.find import examine_anywhere, vacated_folder
from lsml_dask.sources.pages import Listed
from lsml_dask.sources.places import resolve
from lsml_dask.sources.tree import list_folder
from tests.support import encoded, picture


@pytest.mark.parametrize("piece_bytes", [5, 1 << 20])
def test_each_file_gets_its_digest_and_a_known_one_is_not_decoded(tmp_path, monkeypatch, piece_bytes):
    monkeypatch.setattr(fetching, "_PIECE_BYTES", piece_bytes)
    files = [encoded(picture(0)), encoded(picture(1)), b"no picture", b"soon gone"]
    for number, content in enumerate(files):
        (tmp_path / f"{number}.png").write_bytes(content)
    digests = [*map(xxh3_64_intdigest, files[:3]), 0]
    listing = list_folder(Workspace(Inline()), str(tmp_path), [], os.devnull)
    (tmp_path / "3.png").unlink()

    ((_, batch),) = listing.batches(Numbering.counting(4), 4)
    loaded = batch.load(128, 60, lambda digest: digest == digests[1])
    new, known, bad, gone = loaded.contents
    np.testing.assert_array_equal(new, picture(0))
    assert known is None and bad.lasting and not gone.lasting
    assert loaded.digests.tolist() == digests


def test_later_files_are_read_while_an_earlier_one_is_awaited(tmp_path):
    """The first pipe is written only once the second has been opened for reading."""
    paths = [tmp_path / "first", tmp_path / "second"]
    for path in paths:
        os.mkfifo(path)
    threading.Thread(target=lambda: [path.write_text(path.name) for path in reversed(paths)], daemon=True).start()
    assert [file.content for file in fetching.Fetcher(20).read(list(map(str, paths)))] == [b"first", b"second"]


@pytest.mark.parametrize("start", ["file://", "file://localhost", "FILE:"])
@pytest.mark.parametrize(("name", "written"), [("a b#é.png", "a%20b%23%C3%A9.png"), ("50%20.png", "50%20.png")])
def test_a_file_url_names_its_file(tmp_path, start, name, written):
    (tmp_path / name).write_bytes(b"content")
    url = f"{start}{tmp_path}/{written}"
    assert examine_anywhere(url, Listed("id", url)).fault is None
    assert next(fetching.Fetcher(20).read([resolve("/elsewhere", url)])).content == b"content"


def test_a_url_of_an_unknown_kind_costs_only_its_row():
    url = "ftp://127.0.0.1/a.jpg"
    assert "ftp://" in examine_anywhere(url, Listed("id", url)).fault


def test_a_folder_that_took_a_file_with_it_is_named(tmp_path):
    for name in ("empty", "full"):
        (tmp_path / name).mkdir()
    (tmp_path / "empty/.DS_Store").touch()
    (tmp_path / "full/other.jpg").touch()
    (tmp_path / "link").symlink_to("nowhere")
    found = [vacated_folder(str(tmp_path), f"{name}/a.jpg") for name in ("empty/deep", "gone/deep", "link", "full")]
    assert found == [
        f"{tmp_path}/empty is empty",
        f"{tmp_path}/gone is gone",
        f"{tmp_path}/link is a broken link",
        None,
    ]


def test_a_glob_matches_files_that_do_not_exist_yet():
    assert globs.matches("/set/*.np{y,z}", "/set/out.npz") and globs.matches("/set/**/*.npz", "/set/a/b/out.npz")
    assert not any(globs.matches("/set/*.npz", path) for path in ("/set/a/out.npz", "/sets/out.npz", "/set/out.csv"))


def test_decoding_for_a_program_leaves_its_pillow_and_its_warnings_alone(data):
    program = """
import sys, warnings, numpy
from PIL import BmpImagePlugin, Image, PngImagePlugin

def state():
    limits = Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK
    return limits, list(Image.OPEN), list(BmpImagePlugin.BIT2MODE), list(warnings.filters)

before = state()
from lsml_dask.sources.fetching import picture_of
assert all(picture_of(path, 32).ndim == 3 for path in sys.argv[1:])
assert state() == before
"""
    paths = [next((data / "awkward/heic").glob("*.hei*")), data / "awkward/bmp/pal2.bmp"]
    subprocess.run([sys.executable, "-c", program, *paths], check=True)
