"""What odd image files and folders get."""

import csv
import io
import json
import os
import shutil
import struct
import zlib
from contextlib import suppress

import numpy as np
import pillow_heif
import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from lsml_dask import open_index
from lsml_dask.sources import find
from lsml_dask.sources.fetching import picture_of
from lsml_dask.sources.images import formats, jpeg
from lsml_dask.sources.images.decode import Undecodable, decode, shrink
from lsml_dask.storage import schema
from tests.support import add_photos, encoded, index, picture, snapshot, start, stored, with_hostile_decoder

pillow_heif.register_heif_opener()  # for writing

SIDES = st.integers(1, 300)


def difference(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("JPEG", "L", {}),
        ("PNG", "P", {}),
        ("PNG", "1", {}),
        ("PNG", "LA", {}),
        ("WEBP", "RGB", {}),
        ("TIFF", "RGB", {"save_all": True, "append_images": [picture(1)]}),
        ("BMP", "RGB", {}),
        ("GIF", "P", {"save_all": True, "append_images": [picture(1)]}),
        ("AVIF", "RGB", {}),
        ("HEIF", "RGB", {}),
        ("MPO", "RGB", {"save_all": True, "append_images": [picture(1)]}),
        ("TGA", "RGB", {}),
        ("QOI", "RGB", {}),
        ("PCX", "RGB", {}),
    ],
)
def test_every_format_gives_its_first_frame(kind, mode, options):
    image = picture(0).convert(mode)
    assert difference(decode(encoded(image, kind, **options), 128), image.convert("RGB")) < 6


@given(SIDES, SIDES, st.sampled_from(["RGB", "L", "CMYK"]), st.integers(0, 2), st.booleans())
def test_a_jpeg_gives_exactly_the_pixels_that_pillow_does(width, height, mode, subsampling, progressive):
    noise = Image.fromarray(np.random.default_rng(width).integers(256, size=(height, width, 3), dtype=np.uint8))
    data = encoded(noise.convert(mode), "JPEG", subsampling=subsampling, progressive=progressive)
    np.testing.assert_array_equal(decode(data, 24), shrink(Image.open(io.BytesIO(data)), 24, draft=True))
    assert (jpeg.read_plain(io.BytesIO(data), 24) is None) == (mode == "CMYK")


@given(
    SIDES.map(lambda side: side + 31),
    SIDES.map(lambda side: side + 31),
    st.sampled_from(["RGB", "L"]),
    st.integers(0, 2),
    st.sampled_from([0, 3]),
)
@example(1100, 1000, "RGB", 2, 0)  # more blocks than one run of empty ones holds
def test_a_progressive_jpeg_needs_little_of_its_file_for_the_same_pixels(width, height, mode, subsampling, restarts):
    noise = Image.fromarray(np.random.default_rng(width).integers(256, size=(height, width, 3), dtype=np.uint8))
    options = {"subsampling": subsampling, "restart_marker_blocks": restarts, "quality": 70}
    data = encoded(noise.convert(mode), "JPEG", progressive=True, **options)
    expected = Image.open(io.BytesIO(data))
    expected.draft(None, (4, 4))
    np.testing.assert_array_equal(jpeg.read_plain(io.BytesIO(data), 4).pixels, expected.convert("RGB"))
    assert len(jpeg.without_detail(data)) < 0.9 * len(data)
    assert jpeg.read_plain(io.BytesIO(data[:-100]), 4) is None


def test_a_bmp_of_two_bits_is_read():
    palette = bytes([0, 0, 255, 0, 0, 255, 0, 0, 255, 0, 0, 0, 9, 9, 9, 0])
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 78, 70, 40, 3, 2, 1, 2)
    bottom_up = bytes([0b11111100, 0, 0, 0, 0b00011000, 0, 0, 0])
    expected = [[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[9, 9, 9]] * 3]
    np.testing.assert_array_equal(decode(header + palette + bottom_up, 128), expected)


def test_a_jpeg_with_stray_bytes_is_read_and_one_cut_short_is_not():
    data = encoded(picture(0), "JPEG")
    for odd in (data + bytes(1000), data.replace(b"\xff\xda", b"junk\xff\xda", 1)):
        np.testing.assert_array_equal(decode(odd, 128), decode(data, 128))
    with pytest.raises(Undecodable, match="truncated"):
        decode(data[:-100], 128)


def test_the_awkward_files_are_all_indexed(data, store):
    assert index(data / "awkward", store).items == 228


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG", "WEBP"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_orientation_gives_the_upright_picture(orientation, kind):
    upright = picture(0, (300, 200))
    exif = Image.Exif()
    exif[0x0112] = {6: 8, 8: 6}.get(orientation, orientation)  # the inverse turn
    turned = Image.fromarray(np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(upright, exif=exif))))))
    exif[0x0112] = orientation
    lossless = kind in ("PNG", "TIFF")
    assert difference(decode(encoded(turned, kind, exif=exif), 128), decode(encoded(upright), 128)) <= (
        0 if lossless else 3
    )


def test_broken_exif_does_not_cost_good_pixels():
    assert (
        difference(decode(encoded(picture(0), "JPEG", exif=b"Exif\0\0II*\0\xff\xff\xff\x7fjunk"), 128), picture(0)) < 6
    )


@pytest.mark.parametrize(
    ("kind", "dtype", "white"), [("PNG", "u2", 65535), ("TIFF", ">u2", 65535), ("TIFF", "u2", 4095), ("TIFF", "f4", 1)]
)
def test_deep_grey_is_scaled_and_not_clipped(kind, dtype, white):
    grey = np.asarray(picture(0).convert("L"))
    assert difference(decode(encoded(Image.fromarray((grey / 255 * white).astype(dtype)), kind), 128)[..., 0], grey) < 1


def test_a_transparent_drawing_is_black_on_white():
    drawing = Image.new("RGBA", (40, 40), (0, 0, 0, 0))
    ImageDraw.Draw(drawing).line([0, 20, 39, 20], "black")
    pixels = decode(encoded(drawing), 128)
    assert (pixels[20] == 0).all() and (pixels[:20] == 255).all()


def test_only_grey_archives_are_warned_off_ccv(photos, tmp_path):
    assert not any("grey" in note for note in index(photos, tmp_path / "colour").notes)
    for path in list(photos.rglob("*.png"))[:25]:
        Image.open(path).convert("L").save(path)
    assert any("grey" in note and "--features pixels" in note for note in index(photos, tmp_path / "grey").notes)


def test_files_are_found_in_any_case_and_decoded_by_content(tmp_path, store):
    names = [
        "X.JPG",
        "y.jpeg",
        "really-png.jpg",
        "a/1.jpg",
        "b/1.jpg",
        "a/1.png",
        "no-suffix",
        "3d.MPO",
        "album.jpg/2.jpg",
    ]
    for number, name in enumerate(names):
        (tmp_path / "in" / name).parent.mkdir(exist_ok=True, parents=True)
        picture(number).save(tmp_path / "in" / name, "PNG" if "png" in name else "JPEG")
    assert index(tmp_path / "in", store).skipped == 0
    assert list(stored(store)) == sorted(names)


def test_odd_names_survive_every_output(tmp_path, store, lsml):
    plain = ["a,b.png", 'say "x".png', "two\nlines.png", "café.png", "<b>x.png", "a#1.png", " space.png", "it's.png"]
    guarded = ["=1+1.png", "-x.png", "+x.png", "@x.png", "\tx.png"]
    (source := tmp_path / "in").mkdir()
    for number, name in enumerate([*plain, *guarded, os.fsdecode(b"latin\xe9.png")]):
        picture(number).save(source / name)
    ids = [*plain, *guarded, r"latin\xe9.png"]
    index(source, store)
    for name in ids:
        assert lsml("query", store, f"--id={name}", "--json").json["query"] == name
    for name in (os.fsdecode(b"latin\xe9.png"), "two\nlines.png"):
        assert (
            open_index(store).query(source / name)[0].id == lsml("query", store, "--id", name, "--json").json["query"]
        )
    assert len(lsml("query", store, "--id", "café.png").out.splitlines()) == len(ids)

    for command in (["export", store, tmp_path / "out.npz"], ["report", store, tmp_path / "out.html"]):
        assert lsml(*command).status == 0
    assert sorted(np.load(tmp_path / "out.npz")["ids"]) == sorted(ids)
    page = (tmp_path / "out.html").read_text()
    assert "<b>x" not in page and "&lt;b&gt;x.png" in page
    for command in ("export", "neighbors"):
        lsml(command, store, tmp_path / "out.csv")
        with open(tmp_path / "out.csv", newline="") as file:
            assert {row["id"] for row in csv.DictReader(file)} == {"'" * (name in guarded) + name for name in ids}


def test_bad_files_are_listed_and_tried_again_only_when_they_change(photos, store, lsml):
    (photos / "empty.jpg").touch()
    (photos / "cut.jpg").write_bytes(encoded(picture(0, (300, 300)), "JPEG")[:2000])
    (photos / "page.jpg").write_text("<html>404</html>")
    (photos / "link.jpg").symlink_to("nowhere")
    os.mkfifo(photos / "pipe.jpg")
    assert (index(photos, store).items, lsml("info", store, "--json").json["skipped"]) == (30, 5)
    reasons = {entry["id"]: entry["reason"] for entry in lsml("skipped", store, "--json").json}
    expected = {"empty.jpg": "empty", "cut.jpg": "truncated", "page.jpg": "not an image", "link.jpg": "broken link"}
    assert all(words in reasons[name] for name, words in (expected | {"pipe.jpg": "regular"}).items())

    steps = []
    again = index(photos, store, progress=lambda stage, step, *_: steps.append(step))
    assert (again.committed, again.skipped, "decode" in steps) == (False, 5, False)
    picture(77).save(photos / "cut.jpg")
    mended = index(photos, store)
    assert (mended.added, mended.decoded, mended.skipped) == (1, 1, 4)


@pytest.mark.skipif(not os.path.exists("/proc/self/mem"), reason="needs a file whose start not even root can read")
def test_a_read_error_is_retried_on_every_run(photos, store, lsml):
    (photos / "flaky.jpg").symlink_to("/proc/self/mem")
    index(photos, store)
    assert "cannot be read" in lsml("skipped", store).out
    steps = []
    assert not index(photos, store, progress=lambda stage, step, *_: steps.append(step)).committed
    assert "decode" in steps


def test_litter_loops_and_the_store_itself_are_ignored(photos):
    for name in (".DS_Store", "a/._000.png", "Thumbs.db", "a/000.png.xmp", "README"):
        (photos / name).write_text("litter")
    for name in ("@eaDir", "#recycle", "a/#snapshot", "@Recycle", "$Recycle.Bin"):
        add_photos(photos / name, [1])
    add_photos(photos.parent / "beside", [2])
    for link, target in (("a/loop", ".."), ("up", ".."), ("0-alias", "b")):
        (photos / link).symlink_to(target)
    first = index(photos, photos / "index")
    second = index(photos, photos / "index")
    assert (first.items, first.skipped, second.committed) == (30, 0, False)
    assert "b/001.png" in stored(photos / "index")


def test_exclude_matches_names_and_folders_and_is_remembered(photos, store):
    assert index(photos, store, exclude=["b", "*/00?.png"]).items == 13
    assert not index(photos, store).committed
    assert index(photos, store, unset="exclude").added == 17


def test_exclude_takes_absolute_paths_and_warns_of_a_glob_that_matches_nothing(photos, store, tmp_path, caplog):
    add_photos(photos / "c", [0])  # c/a/000.png, which is not under the excluded a
    (tmp_path / "link").symlink_to(photos)
    globs = [f"{photos}/a/", f"{tmp_path}/link/b/00*", "/elsewhere/c"]
    assert index(photos, store, exclude=globs).items == 18
    warned = [record.getMessage() for record in caplog.records if "--exclude" in record.getMessage()]
    assert warned == [f"--exclude /elsewhere/c matches nothing in {photos}."]


def test_pictures_with_no_decoder_are_counted_by_suffix_and_indexed_once_there_is_one(photos, store, monkeypatch):
    for name in ("1.jxl", "2.JXL", "3.exr"):
        picture(1).save(photos / name, "PNG")
    with monkeypatch.context() as patch:
        patch.setitem(formats._PACKAGES, "jxl", "not_installed")
        patch.setattr(find, "lacking", formats.lacking.__wrapped__)
        notes = index(photos, store).notes
    assert any(all(words in note for words in ("2 files", ".jxl", "lsml-dask[camera]")) for note in notes)
    assert any("1 file" in note and ".exr" in note for note in notes)
    assert index(photos, store).added == 2


def huge_png(width, height, rows):
    """Write a black PNG without ever holding its pixels."""

    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    packer = zlib.compressobj(1)
    body = b"".join(packer.compress(bytes(1 + 4 * width)) for _ in range(rows)) + packer.flush()
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 6, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", body) + chunk(b"IEND", b"")


def test_200_megapixels_are_indexed_without_a_second_copy(photos, store):
    (photos / "scan.png").write_bytes(huge_png(16_000, 12_500, 12_500))
    process = start("index", photos, "--store", store, "--workers", 0, "--json")
    peak = 0
    while process.poll() is None:
        peak = max(peak, largest_memory(process))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.02)
    assert json.loads(process.stdout.read())["items"] == 31
    assert peak < 1.25 * 4 * 200e6


def largest_memory(process):
    try:
        return max(member.memory_info().rss for member in [process, *process.children()])
    except psutil.Error:
        return 0


@pytest.mark.parametrize("side", [17_000, 60_000])
def test_more_pixels_than_the_limit_are_skipped_unread(side):
    assert "limit of 256,000,000 pixels" in picture_of(huge_png(side, side, 1), 128).reason


def test_a_file_that_crashes_or_hangs_its_decoder_is_skipped_alone(photos, store, tmp_path, lsml):
    for name in ("CRASH", "HANG"):
        (photos / f"a/01{name}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + name.encode() + bytes(100))
    arguments = "--workers", 1, "--decode-timeout", 3, "--json"
    out, err = start("index", photos, "--store", store, *arguments, env=with_hostile_decoder(tmp_path)).communicate()
    assert json.loads(out)["items"] == 30, err
    assert [entry["reason"] for entry in lsml("skipped", store, "--json").json] == [
        "the decoder crashed",
        "the decoder did not finish in 3 s",
    ]


def test_a_whole_chunk_of_bad_files_does_not_stop_the_run(photos, store):
    for number in range(10):
        (photos / f"0-bad-{number}.jpg").write_text("no")
    outcome = index(photos, store, chunk_size=4)
    assert (outcome.items, outcome.skipped) == (30, 10)


@pytest.mark.parametrize("bad_files", [0, 3])
def test_no_image_at_all_is_a_refusal_that_names_the_folder(tmp_path, store, lsml, bad_files):
    (source := tmp_path / "nothing").mkdir()
    for number in range(bad_files):
        (source / f"{number}.jpg").write_text("no")
    assert str(source) in lsml("index", source, "--store", store).refusal
    assert not store.exists()


def test_a_vanished_source_never_empties_the_index(photos, taught, lsml):
    before = snapshot(taught)
    for path in [*photos.glob("a/*"), *photos.glob("b/*")]:
        path.write_text("overwritten")
    assert "20 of the 30" in lsml("index", photos, "--store", taught).refusal
    shutil.rmtree(photos / "a")
    shutil.rmtree(photos / "b")
    assert "--allow-removal" in lsml("index", photos, "--store", taught).refusal
    photos.rename(elsewhere := photos.with_name("unmounted"))
    assert "mounted" in lsml("index", photos, "--store", taught).refusal
    photos.mkdir()
    assert "no readable image" in lsml("index", photos, "--store", taught, "--allow-removal").refusal
    assert snapshot(taught) == before
    confirmed = lsml("index", elsewhere, "--store", taught, "--allow-removal", "--json").json
    assert (confirmed["items"], confirmed["removed"], confirmed["decoded"]) == (10, 20, 0)
    assert len(stored(taught, schema.FEATURES)) == 10
