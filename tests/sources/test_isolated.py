"""The decoding processes."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from lsml_dask.sources.images import isolated
from lsml_dask.sources.images.decode import Smoothly
from tests.support import encoded, picture


def decode_one():
    return list(isolated.decode_all([encoded(picture(0))], 32, 60))


def test_a_decoder_outlives_its_thread_and_one_that_died_idle_is_not_used():
    with ThreadPoolExecutor(1) as pool:
        expected = pool.submit(decode_one).result()
    child = isolated._idle[-1]
    decode_one()
    assert isolated._idle[-1] is child
    for idle in isolated._idle:
        idle.process.kill()
        idle.process.wait()
    np.testing.assert_equal(decode_one(), expected)


def test_a_models_picture_is_scaled_as_its_processor_would():
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (90, 136, 3), np.uint8))
    (found,) = isolated.decode_all([encoded(image)], Smoothly(56), 60)
    np.testing.assert_array_equal(found, image.resize((84, 56), Image.Resampling.BICUBIC))
