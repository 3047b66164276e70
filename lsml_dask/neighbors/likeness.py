"""Compare the small pictures that the store keeps, in a way that turning, mirroring and changes of tone do not disturb.

A sketch is a few bytes, and finds the pictures that might be copies. A signature holds the fine detail, and decides.
"""

import numpy as np
import scipy

from lsml_dask.arrays import Array

SIDE = 32
_FREQUENCIES = 7
SKETCH_WIDTH = _FREQUENCIES**2 - 1
SKETCH_LENGTH = 255
SIGNATURE_WIDTH = SIDE**2 + 2
UNRELATED = 2.0  # the squared distance between signatures that do not correlate

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CHROMA = np.array([[1, -1, 0], [0.5, 0.5, -1]], np.float32).T / 2  # red against green, and yellow against blue
_FINE = 0.5
_COARSE = 1.0
_AROUND = 2.0  # blurs, in pixels
_FAINT_SHARE = 0.01  # detail with less than this of the picture's mean energy is not brought up to the rest
_FAINT_ENERGY = 0.25  # nor is what rounding to whole grey levels may have made
_COLOURED = 2  # grey levels of mean chroma
_SAME_HUE = 0.5  # the cosine between two mean chromas


def sketches(pixels: Array) -> Array:
    """Return the strengths of each picture's coarsest waves, as a vector of `SKETCH_LENGTH`.

    Mirroring changes only the waves' signs, and a quarter turn also swaps those across with those down. So signs are
    dropped, and each swapped pair is put in order.
    """
    waves = scipy.fft.dct(np.eye(SIDE, dtype=np.float32), axis=0, norm="ortho")[:_FREQUENCIES]
    down, across = np.indices((_FREQUENCIES, _FREQUENCIES))
    strengths = np.abs(waves @ _grey(pixels) @ waves.T) * np.hypot(down, across)  # pictures fall off by frequency
    swapped = strengths.transpose(0, 2, 1)
    ordered = np.where(down < across, np.maximum(strengths, swapped), np.minimum(strengths, swapped))
    return np.rint(SKETCH_LENGTH * _unit(ordered.reshape(len(pixels), _FREQUENCIES**2)[:, 1:])).astype(np.uint8)


def signatures(pixels: Array) -> Array:
    """Return each picture's fine detail, and then its mean chroma.

    The detail is equally strong everywhere. Otherwise a frame or a margin would outweigh the words on a page.
    """
    grey = _grey(pixels)
    detail = _blurred(grey, _FINE) - _blurred(grey, _COARSE)
    energy = _blurred(detail**2, _AROUND)
    detail /= np.sqrt(energy + _FAINT_SHARE * energy.mean(axis=(1, 2), keepdims=True) + _FAINT_ENERGY)
    detail = detail.reshape(len(pixels), SIDE**2)
    detail *= 127 / np.abs(detail).max(axis=1, keepdims=True).clip(1e-9)
    chroma = _mean_colours(pixels) @ _CHROMA
    return np.rint(np.hstack([detail, chroma.clip(-127, 127)])).astype(np.int8)


def distances(signatures: Array, others: Array) -> Array:
    """Return the squared distances from each signature to its own few `others`, under the best of the eight turns.

    That is 2 − 2 × their correlation. Pictures in different colours are unrelated, unless one of them is grey.
    """
    square = _unit(signatures[:, :-2].astype(np.float32)).reshape(-1, SIDE, SIDE)
    sides = square, square.transpose(0, 2, 1)
    turned = np.stack([np.rot90(side, turns, (1, 2)) for side in sides for turns in range(4)], axis=3)
    detail = others[..., :-2].astype(np.float32)
    lengths = np.sqrt(np.einsum("ijk,ijk->ij", detail, detail)).clip(1e-9)
    correlations = (detail @ turned.reshape(-1, SIDE**2, 8)).max(axis=2) / lengths

    chroma = signatures[:, None, -2:].astype(np.float32)
    other_chroma = others[..., -2:].astype(np.float32)
    are_coloured = np.minimum(np.linalg.norm(chroma, axis=2), np.linalg.norm(other_chroma, axis=2)) > _COLOURED
    hues_differ = np.sum(_unit(chroma) * _unit(other_chroma), axis=2) < _SAME_HUE
    return np.where(are_coloured & hues_differ, UNRELATED, (2 - 2 * correlations).clip(0, UNRELATED))


def _grey(pixels: Array) -> Array:
    """A picture of one plain tone has nothing to compare, so it gets a pattern that only its very colour gives."""
    grey = pixels @ _LUMA if pixels.shape[3] == 3 else pixels[..., 0].astype(np.float32)
    for plain in np.flatnonzero(np.ptp(grey, axis=(1, 2)) == 0):
        grey[plain] = np.random.default_rng(pixels[plain, 0, 0].tolist()).integers(256, size=(SIDE, SIDE))
    return grey


def _mean_colours(pixels: Array) -> Array:
    means = np.full(SIDE**2, SIDE**-2, np.float32) @ pixels.reshape(len(pixels), SIDE**2, pixels.shape[3])
    return means if means.shape[1] == 3 else means[:, [0, 0, 0]]


def _blurred(grey: Array, sigma: float) -> Array:
    blur = scipy.ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0)
    return blur @ grey @ blur.T


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)
