from functools import reduce
from operator import add

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from lsml_dask.features import ccv
from lsml_dask.features.pca import Moments, pca
from lsml_dask.features.pixels import Pixels, previews
from lsml_dask.sources.images.decode import decode
from lsml_dask.storage.contents import picture_hashes
from tests import references
from tests.support import blobs, picture

sides = st.integers(1, 20)
seeds = st.integers(0, 10**6)


@given(sides, sides, seeds, st.sampled_from([1, 32, 85, 255]))
def test_colour_bins_equal_exact_arithmetic(height, width, seed, step):
    image = (np.random.default_rng(seed).integers(0, 256, (height, width, 3)) // step * step).astype(np.uint8)
    np.testing.assert_array_equal(ccv.quantise(image), references.colour_bins(image))


@given(sides, sides, seeds, st.integers(1, 5), st.sampled_from([0.01, 0.03, 0.1, 0.3]))
def test_coherence_equals_plain_labelling(height, width, seed, colours, tau):
    bins = np.random.default_rng(seed).integers(0, colours, (height, width)).astype(np.uint16) * 100
    np.testing.assert_allclose(ccv.coherence(bins, tau), references.coherence(bins, tau), atol=1e-6)


def test_ccv_of_a_photograph_equals_the_reference(data):
    image = decode(str(data / "corel1k/buses/300.jpg"), 128)
    expected = np.sqrt(references.coherence(references.colour_bins(image), 0.01))
    assert image.shape == (128, 192, 3)
    np.testing.assert_allclose(ccv.Ccv().describe([image])[0], expected, atol=1e-6)


def test_pixels_keep_a_stack_as_it_is_and_resize_a_file():
    stack = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    np.testing.assert_array_equal(Pixels().resolved((3, 4)).describe(list(stack)), stack.reshape(2, 12) / 256)
    image = np.asarray(picture(0))
    assert Pixels().resolved(None).describe([image]).shape == (1, 1024)
    assert Pixels(size="4x6", colour=True).describe([image, image[..., 0]]).shape == (2, 72)


def test_normalised_pixels_ignore_brightness():
    image = np.asarray(picture(1)).astype(float)
    bright, dim, black = Pixels(normalize=True).describe([image, image / 3, image * 0])
    np.testing.assert_allclose(bright, dim, atol=1e-5)
    assert not black.any()


@pytest.mark.parametrize(("height", "width"), [(64, 96), (67, 100), (28, 5)])
def test_preview_is_the_mean_of_each_box(height, width):
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    boxes = image.repeat(32, axis=0).repeat(32, axis=1).reshape(32, height, 32, width, 3)
    np.testing.assert_allclose(previews(image)[0], boxes.mean(axis=(1, 3)), atol=0.51)


def test_a_picture_has_the_hash_that_released_stores_know_it_by():
    image = (np.arange(67 * 100 * 3) % 251).astype(np.uint8).reshape(67, 100, 3)
    assert picture_hashes([previews(image)[1]]) == [9762039149695335382]


@given(st.integers(1, 60), st.sampled_from([0, 1e8]))
def test_pca_from_merged_moments_equals_scikit_learn(pieces, offset):
    points, _ = blobs(60)
    moments = reduce(add, map(Moments.of, np.array_split(points + offset, pieces)))
    np.testing.assert_allclose(
        pca(moments, 4).apply(points + offset), PCA(4, svd_solver="full").fit_transform(points), atol=1e-4
    )


@pytest.mark.parametrize(("count", "rank"), [(1, 1), (3, 2), (50, 4)])
def test_pca_asks_for_no_more_axes_than_the_rank(count, rank):
    free = np.random.default_rng(0).normal(size=(count, 4))
    assert pca(Moments.of(np.hstack([free, 2 * free, np.ones((count, 2))])), 60).width == rank
