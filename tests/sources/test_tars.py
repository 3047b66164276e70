"""Tar shards as a source."""

import gzip
import io
import json
import os
import tarfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from lsml_dask.compute.workspace import Inline, Workspace
from lsml_dask.errors import InputError
from lsml_dask.numbering import Numbering
from lsml_dask.search.pictures import Pictures, Unreadable
from lsml_dask.settings import Settings
from lsml_dask.sources import tars
from lsml_dask.sources.kinds import list_source
from lsml_dask.sources.members import BrokenTar, headers
from lsml_dask.storage import schema
from lsml_dask.storage.locations import open_files
from lsml_dask.storage.store import Store
from tests.sources.test_images import difference
from tests.support import encoded, index, matrix, name_of, picture, stored

NAMES = st.lists(st.text("aé \n=\udce9", min_size=1, max_size=25), min_size=1, max_size=4).map("/".join)


def tar_of(members, kind=tarfile.PAX_FORMAT):
    """Write a shard. A member's content is bytes, or the name of the member that it links to."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=kind) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.mtime = 1.5  # as WebDataset does, which gives each member a pax header
            if isinstance(content, str):
                info.type = tarfile.LNKTYPE
                info.linkname = content
                content = b""
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


def samples(numbers):
    for number in numbers:
        key = name_of(number).removesuffix(".png")
        yield f"{key}.png", encoded(picture(number))
        yield f"{key}.cls", str(number % 3).encode()
        yield f"{key}.json", json.dumps({"year": 1900 + number, "exif": {"make": "Ü"}}).encode()


@given(
    st.lists(st.tuples(NAMES, st.sampled_from([0, 1, 511, 512, 513]).map(bytes) | NAMES), max_size=5),
    st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT]),
)
def test_joined_archives_are_read_through(members, kind):
    if kind == tarfile.USTAR_FORMAT:  # it holds a long name only as folders and a short end
        members = [(f"{name[:60]}/{'x' * 90}", b"") for name, _ in members]
    data = tar_of(members, kind) * 2
    with tarfile.open(fileobj=io.BytesIO(data), ignore_zeros=True) as archive:
        expected = [(info.name, info.offset_data, info.size, info.linkname or None) for info in archive]
    assert list(headers(io.BytesIO(data))) == expected


def test_damage_within_a_shard_is_not_taken_for_its_end():
    data = bytearray(tar_of([("1.png", b"x"), ("2.png", b"x")], tarfile.GNU_FORMAT))
    data[1024] ^= 1
    found = headers(io.BytesIO(data))
    assert next(found).name == "1.png"
    with pytest.raises(BrokenTar, match="damaged from byte 1,024"):
        next(found)


def test_shards_give_what_their_folder_gives_and_only_changed_ones_are_read(place, photos, tmp_path, monkeypatch):
    files = open_files(place)
    source = f"{place}/s/*.tar"
    store = f"{place}/store"
    read = []
    scan = tars.headers
    files.write("s/1.tar", tar_of(samples(range(10, 20))))
    files.write("s/2.tar", tar_of(samples(range(20, 25))))
    index(source, store, labels_from_folders=True, method="rca")
    monkeypatch.setattr(tars, "headers", lambda file: read.append(file) or scan(file))
    assert not index(source, store).committed and not read

    files.write("s/0.tar", tar_of(samples(range(10))))
    files.write("s/2.tar", tar_of(samples(range(20, 30))))
    outcome = index(source, store)
    assert (outcome.added, outcome.changed, outcome.decoded, len(read)) == (15, 0, 15, 2)
    assert Store.open(store).generation().manifest.taught.labels == 30
    assert list(stored(store)) == [f"{number // 10}.tar/{name_of(number)}" for number in range(30)]
    thumbnail = Pictures(generation := Store.open(store).generation()).original(17, 32)
    assert difference(Image.open(io.BytesIO(thumbnail)), picture(int(generation[schema.IDS][17:18][0][-7:-4]))) < 6

    for origin, path in ((source, store), (photos, tmp_path / "folder")):  # other features need the old shards again
        index(origin, path, features="pixels", method="none", dim=0)
    folder = stored(tmp_path / "folder")
    np.testing.assert_allclose(matrix(store), [folder[name_of(number)] for number in range(30)], atol=1e-6)


def test_odd_members_and_broken_shards_are_listed_or_ignored(tmp_path, store, lsml):
    png = encoded(picture(0))
    odd = [("./a.PNG", b"old"), ("._a.png", b"x"), ("a.PNG", png), ("copy.png", "a.PNG"), ("a.seg.png", png)]
    (tmp_path / "odd.tar").write_bytes(tar_of([*odd, ("lost.png", "nowhere"), ("bad.jpg", b"no")], tarfile.GNU_FORMAT))
    (tmp_path / "cut.tar").write_bytes(tar_of([("1.png", png), ("2.png", bytes(9000))])[:9000])
    (tmp_path / "zipped.tar").write_bytes(gzip.compress(tar_of([("1.png", png)])))
    for _ in range(2):
        index(tmp_path / "*.tar", store, exclude="*.seg.png")
        assert list(stored(store)) == ["cut.tar/1.png", "odd.tar/a.PNG", "odd.tar/copy.png"]
        assert {entry["id"]: entry["reason"] for entry in lsml("skipped", store, "--json").json} == {
            "cut.tar": "the shard is cut short at byte 9,000",
            "odd.tar/bad.jpg": "not an image in a known format",
            "odd.tar/lost.png": "broken link",
            "zipped.tar": "the shard is not a tar file, or a compressed one",
        }
    (tmp_path / "zipped.tar").rename(tmp_path / "zipped.tar.gz")
    assert "Decompress" in lsml("index", tmp_path / "*.gz", "--store", store).refusal


def test_a_rewritten_shard_never_shows_or_keeps_another_picture(tmp_path, store):
    def write(*numbers):
        members = [(f"{at}.bmp", encoded(picture(number), "BMP")) for at, number in enumerate(numbers)]
        (tmp_path / "one.tar").write_bytes(tar_of(members))
        os.utime(tmp_path / "one.tar", (sum(numbers),) * 2)

    write(0, 1, 2)
    index(tmp_path / "one.tar", store)
    write(0, 7, 2)
    with pytest.raises(Unreadable, match="has changed"):
        Pictures(Store.open(store).generation()).original(1, 32)
    assert index(tmp_path / "one.tar", store).changed == 1


def test_the_ids_of_old_and_new_shards_are_given_without_the_old_ones(tmp_path, store):
    (tmp_path / "1.tar").write_bytes(tar_of(samples([3, 4])))
    index(source := str(tmp_path / "*.tar"), store, method="none")
    (tmp_path / "0.tar").write_bytes(tar_of(samples([0])))
    listing = list_source(Workspace(Inline()), source, Settings(), os.devnull, Store.open(store).generation())
    (tmp_path / "1.tar").unlink()
    found = [batch.ids() for _, batch in listing.id_batches(Numbering.counting(3), 2)]
    assert found == [[f"0.tar/{name_of(0)}", f"1.tar/{name_of(3)}"], [f"1.tar/{name_of(4)}"]]


def listed(source):
    return list_source(Workspace(Inline()), str(source), Settings(), os.devnull)


@pytest.mark.parametrize(("source", "shards"), [("{008..010}.tar", 3), ("{008,011}.tar", 2), ("*", 4), ("", 4)])
def test_shards_may_be_named_by_braces_or_by_their_folder(tmp_path, source, shards):
    for number in range(8, 12):
        (tmp_path / f"{number:03}.tar").write_bytes(tar_of(samples([number])))
        (tmp_path / f"{number:03}.parquet").touch()  # as img2dataset leaves
    assert len(listed(tmp_path / source)) == shards


def test_the_fields_of_a_sample_can_be_kept(tmp_path):
    (tmp_path / "0.tar").write_bytes(tar_of([*samples([4]), ("x.txt", b"A jug\n"), ("x.left.png", b"")]))
    (rows,) = listed(tmp_path / "0.tar").kept_columns(["cls", "Year", "exif.make", "txt"]).batches()
    assert rows.ids.to_pylist() == ["0.tar/b/004.png", "0.tar/x.left.png"]
    assert rows.columns.to_pydict() == {
        "cls": ["1", ""],
        "Year": ["1904", ""],
        "exif.make": ["Ü", ""],
        "txt": ["", "A jug"],
    }
    with pytest.raises(InputError, match=r"has 'maker'.*cls, year"):
        list(listed(tmp_path / "0.tar").kept_columns(["maker"]).batches())
