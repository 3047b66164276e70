"""Colour profiles. LittleCMS, on the whole picture, is the reference."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from lsml_dask import open_index
from lsml_dask.sources.images import colour
from lsml_dask.sources.images.decode import decode
from lsml_dask.sources.images.isolated import decode_all
from tests.sources.test_images import difference
from tests.support import encoded, index, picture

SRGB = ImageCms.createProfile("sRGB")
PROPHOTO = bytes(
    imagecodecs.cms_profile(
        "rgb", whitepoint=(0.3457, 0.3585, 1), primaries=(0.7347, 0.2653, 0.1596, 0.8404, 0.0366, 0.0001), gamma=1.8
    )
)
ADOBE = bytes(imagecodecs.cms_profile("adobergb"))
P3 = colour.standard_profile("p3")


def converted(image, source, target, mode="RGB"):
    profiles = (io.BytesIO(profile) if isinstance(profile, bytes) else profile for profile in (source, target))
    image = ImageCms.profileToProfile(image, *profiles, outputMode=mode)
    image.info.clear()
    return image


def table_profile(space, channels):
    """Make a profile that is a grid of random colours, as a printer's is."""
    ramp = bytes(range(256))
    grid = np.random.default_rng(0).integers(90, 200, 2**channels * 3, np.uint8).tobytes()
    matrix = struct.pack(">9i", *(65536 * np.eye(3, dtype=int).ravel()))
    table = b"mft1" + bytes([0] * 4 + [channels, 3, 2, 0]) + matrix + ramp * channels + grid + ramp * 3
    header = struct.pack(">I4xI4s4s4s12x4s", 144 + len(table), 0x2100000, b"scnr", space, b"Lab ", b"acsp")
    return header.ljust(128, b"\0") + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table


@pytest.mark.parametrize("profile", [PROPHOTO, ADOBE, P3], ids=["prophoto", "adobe", "p3"])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_a_wide_gamut_gives_the_colours_of_its_srgb_twin(kind, profile):
    wide = converted(clean := picture(0, (300, 200)), SRGB, profile)
    found, ignored = (decode(encoded(wide, kind, quality=95, **tag), 128) for tag in ({"icc_profile": profile}, {}))
    assert difference(found, decode(encoded(clean), 128)) < 2.5 < difference(ignored, decode(encoded(clean), 128))


@pytest.mark.parametrize(
    ("mode", "kind", "profile"),
    [
        ("CMYK", "JPEG", table_profile(b"CMYK", 4)),
        ("CMYK", "TIFF", table_profile(b"CMYK", 4)),
        ("RGB", "JPEG", table_profile(b"RGB ", 3)),
        ("L", "JPEG", bytes(imagecodecs.cms_profile("gray", gamma=1.0))),
        ("RGB", "JPEG", PROPHOTO + bytes(100_000)),  # in several segments
    ],
    ids=["cmyk", "cmyk tiff", "table", "grey", "long"],
)
def test_any_kind_of_profile_is_applied(mode, kind, profile):
    image = picture(0).convert(mode)
    found = decode(encoded(image, kind, icc_profile=profile, **{"subsampling": 0} if kind == "JPEG" else {}), 128)
    assert difference(found, converted(image, profile, SRGB)) < 4 < difference(found, image.convert("RGB"))


def test_each_picture_of_a_batch_gets_its_own_profile():
    profiles = [ADOBE, ADOBE, None, ADOBE, PROPHOTO, table_profile(b"RGB ", 3), PROPHOTO, PROPHOTO]
    files = [encoded(picture(0), icc_profile=profile) for profile in profiles]
    for _ in range(2):
        np.testing.assert_array_equal(list(decode_all(files, 128, 60)), [decode(data, 128) for data in files])


def test_a_colour_space_may_be_named_instead():
    exif = Image.Exif()
    exif[0x8769] = {0xA001: 0xFFFF, 0xA005: {1: "R03"}}
    adobe, p3 = (converted(picture(0, (300, 200)), SRGB, profile) for profile in (ADOBE, P3))
    coded = {"color_primaries": 12, "transfer_characteristics": 13, "matrix_coefficients": 6}
    for data in (encoded(adobe, "JPEG", exif=exif, quality=95), encoded(p3, "HEIF", quality=95, **coded)):
        assert difference(decode(data, 200), picture(0, (300, 200))) < 2


@pytest.mark.parametrize("mode", ["RGB", "CMYK"])
@pytest.mark.parametrize(
    "profile",
    [
        ImageCms.ImageCmsProfile(SRGB).tobytes(),
        b"junk",
        PROPHOTO[:200],
        bytes(imagecodecs.cms_profile("gray", gamma=1)),
    ],
    ids=["srgb", "junk", "cut", "grey"],
)
def test_srgb_and_a_profile_that_cannot_apply_change_nothing(profile, mode):
    image = picture(0).convert(mode)
    found = decode(encoded(image, "JPEG", icc_profile=profile), 128)
    np.testing.assert_array_equal(found, decode(encoded(image, "JPEG"), 128))


def test_a_run_and_a_query_convert_alike(photos, store):
    converted(picture(99), SRGB, PROPHOTO).save(photos / "wide.png", icc_profile=PROPHOTO)
    index(photos, store, features="pixels", set="pixels.colour=true", method="none")
    for query in (photos / "wide.png", Image.open(photos / "wide.png")):
        assert open_index(store).query(query)[0] == ("wide.png", pytest.approx(0, abs=1e-3))
