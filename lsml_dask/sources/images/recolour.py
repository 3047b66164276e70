"""The kernels that apply a colour profile's tables."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.kernels import kernel, reads

_FIELD = np.uint64(21)
_MASK = np.uint64((1 << 21) - 1)
_HALVES = np.uint64(128 | 128 << 21 | 128 << 42)


@kernel((reads("uint8", 3), reads("uint64", 2), reads("uint8", 1)))
def recolour(pixels: Array, shares: Array, levels: Array) -> Array:
    """Add up the shares of a pixel's three channels, and look up each 21-bit field of the sum in `levels`."""
    out = np.empty(pixels.shape, np.uint8)
    source, target, reds, greens, blues = pixels.ravel(), out.ravel(), shares[0], shares[1], shares[2]
    for at in range(len(source) // 3):
        light = reds[source[3 * at]] + greens[source[3 * at + 1]] + blues[source[3 * at + 2]]
        target[3 * at] = levels[light & _MASK]
        target[3 * at + 1] = levels[light >> _FIELD & _MASK]
        target[3 * at + 2] = levels[light >> _FIELD >> _FIELD]
    return out


@kernel((reads("uint8", 3), reads("uint64", 1), reads("int64", 2), reads("int64", 2)))
def interpolate(pixels: Array, grid: Array, corners: Array, steps: Array) -> Array:
    """Simplex interpolation in a grid of sRGB levels, three to a word.

    For each channel and level, `corners` has its part of the lower node's index, and `steps` has the way from there,
    in 256ths, above the 32 bits of the channel's stride. Walking the longest way first visits the simplex's nodes.
    """
    out, channels = np.empty((*pixels.shape[:2], 3), np.uint8), pixels.shape[2]
    source, target = pixels.ravel(), out.ravel()
    for at in range(len(target) // 3):
        w, x, y = source[channels * at], source[channels * at + 1], source[channels * at + 2]
        z = source[channels * at + channels - 1]  # with three channels, its tables are zero
        node = corners[0, w] + corners[1, x] + corners[2, y] + corners[3, z]
        a, b = max(steps[0, w], steps[1, x]), min(steps[0, w], steps[1, x])
        c, d = max(steps[2, y], steps[3, z]), min(steps[2, y], steps[3, z])
        a, b, c, d = max(a, c), max(b, d), min(a, c), min(b, d)
        total, rest = _HALVES, 256
        for step in (a, max(b, c), min(b, c), d):
            total += grid[np.uint64(node)] * np.uint64(rest - (step >> 32))
            node, rest = node + (step & 0xFFFFFFFF), step >> 32
        total = (total + grid[np.uint64(node)] * np.uint64(rest)) >> np.uint64(8)
        target[3 * at], target[3 * at + 1], target[3 * at + 2] = total, total >> _FIELD, total >> _FIELD >> _FIELD
    return out
