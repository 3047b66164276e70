"""Layouts and formats beyond Pillow's, and files that lack nothing but their ending or sound metadata."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, PngImagePlugin

from lsml_dask.sources.images import flatten, tiff
from lsml_dask.sources.images.decode import Undecodable, decode
from tests.sources.test_colour import PROPHOTO, SRGB, converted
from tests.sources.test_images import difference
from tests.support import encoded, index, picture, stored

CLEAN = picture(0)
DEPTHS = [
    ("u1", 255),
    ("u2", 65535),
    ("u2", 4095),
    ("u4", 65535),
    ("i2", 32767 // 8),
    ("f2", 1),
    ("f4", 1),
    ("f8", 255),
]


def as_tiff(samples, **options):
    tifffile.imwrite(file := io.BytesIO(), samples, **options)
    return file.getvalue()


@settings(max_examples=250)
@given(
    depth=st.sampled_from(DEPTHS),
    photometric=st.sampled_from(["minisblack", "miniswhite", "rgb", "separated"]),
    extra=st.sampled_from([None, "unassalpha", "assocalpha", "unspecified"]),
    is_planar=st.booleans(),
    options=st.fixed_dictionaries(
        {
            "compression": st.sampled_from([None, "lzw", "zlib", "packbits", "zstd"]),
            "byteorder": st.sampled_from("<>"),
            "tile": st.sampled_from([None, (16, 16)]),
            "bigtiff": st.booleans(),
        }
    ),
)
def test_any_layout_of_tiff_gives_the_picture(depth, photometric, extra, is_planar, options):
    (dtype, white) = depth
    mode = {"rgb": "RGB", "separated": "CMYK"}.get(photometric, "L")
    assume(mode != "CMYK" or white == {"u1": 255, "u2": 65535, "f4": 1}.get(dtype))
    assume(photometric != "miniswhite" or extra != "assocalpha")
    values = np.atleast_3d(CLEAN.convert(mode)) / 255
    expected = np.array(CLEAN.convert(mode).convert("RGB"))
    values = 1 - values if photometric == "miniswhite" else values
    if extra:
        opacity = np.ones((*values.shape[:2], 1))
        opacity[:8] = 0
        expected[: 8 * (extra != "unspecified")] = 255
        values = np.dstack([values * opacity if extra == "assocalpha" else values, opacity])
        options["extrasamples"] = [extra]
    samples = (values * white if dtype[0] == "f" else np.round(values * white)).astype(dtype)
    if samples.shape[2] > 1:
        options["planarconfig"] = "separate" if is_planar else "contig"
    samples = (np.moveaxis(samples, 2, 0) if is_planar else samples).squeeze()
    assert difference(decode(as_tiff(samples, photometric=photometric, **options), 128), expected) < 1


def test_a_large_planar_tiff_waits_in_a_file_and_keeps_its_profile_and_orientation(monkeypatch, tmp_path):
    monkeypatch.setattr(tiff, "_HELD_BYTES", 0)
    monkeypatch.setattr(flatten, "_STRIP_PIXELS", 5000)
    clean = picture(0, (300, 200))
    planes = np.moveaxis(np.rot90(converted(clean, SRGB, PROPHOTO)), 2, 0).astype("u2") * 257
    options = {"photometric": "rgb", "planarconfig": "separate", "iccprofile": PROPHOTO, "extratags": [(274, 3, 1, 6)]}
    (tmp_path / "scan.tif").write_bytes(data := as_tiff(planes, **options))
    for source in (data, str(tmp_path / "scan.tif")):
        assert difference(decode(source, 50), decode(encoded(clean), 50)) < 1.5


def test_floats_that_overshoot_and_deep_lab_give_the_picture():
    floats = np.asarray(CLEAN, np.float32) / 255
    floats[0, 0] = 1.1, np.nan, np.inf
    assert difference(decode(as_tiff(floats, photometric="rgb"), 128), CLEAN) < 1
    lab = np.frombuffer(CLEAN.convert("LAB").tobytes(), np.uint8).reshape(floats.shape).astype("u2") << 8
    assert difference(decode(as_tiff(lab, photometric="cielab"), 128), CLEAN) < 2


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@pytest.mark.parametrize("compression", [None, "lzw"])
def test_a_tiff_that_is_cut_short_is_skipped(dtype, compression):
    with pytest.raises(Undecodable):
        decode(as_tiff(np.asarray(CLEAN, dtype), photometric="rgb", compression=compression)[:-1000], 128)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(mode, progressive):
    data = encoded(picture(0, (300, 200)).convert(mode), "JPEG", progressive=progressive)
    for cut in (-1, -2):
        np.testing.assert_array_equal(decode(data[:cut], 128), decode(data, 128))
    for cut in (-20, data.rindex(b"\xff\xda"), data.rindex(b"\xff\xc4")):
        with pytest.raises(Undecodable):
            decode(data[:cut], 128)


def test_long_or_damaged_text_does_not_cost_a_png_its_pixels():
    (long := PngImagePlugin.PngInfo()).add_itxt("XML:com.adobe.xmp", "x" * (20 << 20), zip=True)
    (short := PngImagePlugin.PngInfo()).add_text("Title", "Blue jug")
    for data in (encoded(CLEAN, pnginfo=long), encoded(CLEAN, pnginfo=short).replace(b"Blue", b"Grey")):
        np.testing.assert_array_equal(decode(data, 128), CLEAN)
    with pytest.raises(Undecodable, match="truncated"):
        decode(encoded(CLEAN, pnginfo=long)[:-500], 128)


def test_jpeg_xl_gives_the_picture():
    light = (np.asarray(CLEAN) / 255) ** 2.2  # the encoder marks deep samples as linear
    for samples in (np.asarray(CLEAN), (light * 65535).astype("u2")):
        assert difference(decode(imagecodecs.jpegxl_encode(samples, level=95), 128), CLEAN) < 3


def test_a_jpeg_kept_as_jpeg_xl_keeps_its_profile_and_orientation():
    (exif := Image.Exif())[0x0112] = 6
    data = encoded(converted(CLEAN, SRGB, PROPHOTO), "JPEG", exif=exif, icc_profile=PROPHOTO)
    assert difference(decode(imagecodecs.jpegxl_encode_jpeg(data), 128), decode(data, 128)) < 1


def test_a_huge_jpeg_xl_is_skipped_unread():
    with pytest.raises(Undecodable, match="60000×30000 is more than the limit"):
        decode(b"\xff\x0a" + struct.pack("<Q", 2 << 1 | 29_999 << 3 | 7 << 21), 128)


def as_dng(image, preview):
    """Make a raw file, taken with the camera on its side. The sensor saw the same picture as the preview shows."""
    pixels = np.rot90(np.asarray(image))
    file = io.BytesIO()
    mosaic = np.empty(pixels.shape[:2], "u2")
    for y, x in np.ndindex(2, 2):
        mosaic[y::2, x::2] = (pixels[y::2, x::2, y + x] / 255) ** 2.2 * 65535
    camera = [(271, "s", 0, "Test"), (272, "s", 0, "Camera"), (274, "H", 1, 6), (50706, "B", 4, (1, 4, 0, 0))]
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2))]
    with tifffile.TiffWriter(file) as writer:
        if preview:
            options = {"compression": "jpeg", "rowsperstrip": len(pixels)} if preview == "jpeg" else {}
            writer.write(pixels, photometric="rgb", subfiletype=1, subifds=1, extratags=camera, **options)
        writer.write(mosaic, photometric="cfa", extratags=sensor + camera * (not preview))
    return file.getvalue()


@pytest.mark.parametrize("preview", ["jpeg", "bitmap"])
def test_a_raw_file_gives_its_preview_upright(preview):
    assert difference(decode(as_dng(clean := picture(0, (300, 200)), preview), 200), clean) < 2


def test_a_raw_file_with_no_preview_is_developed():
    found = decode(as_dng(clean := picture(0, (300, 200)), None), 100)
    assert np.corrcoef(found[..., 1].ravel(), decode(encoded(clean), 100)[..., 1].ravel())[0, 1] > 0.95


def test_a_raw_file_beside_its_jpeg_is_left_out(photos, store):
    for name in ("both.DNG", "alone.dng", "a/both.dng"):
        (photos / name).write_bytes(as_dng(picture(0, (300, 200)), "jpeg"))
    CLEAN.save(photos / "both.jpg")
    assert index(photos, store).skipped == 0
    assert [name for name in stored(store) if "png" not in name] == ["a/both.dng", "alone.dng", "both.jpg"]
    index(photos, store, exclude="*.jpg")
    assert "both.DNG" in stored(store)
