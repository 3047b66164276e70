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
    out, channels = np.empty((*pixels.shape[:2], 3), np.uint8), np.uint64(pixels.shape[2])
    source, target = pixels.ravel(), out.ravel()
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)  # an unsigned index needs no test for wrapping round
    for at in range(np.uint64(len(target) // 3)):
        w, x, y = source[channels * at], source[channels * at + one], source[channels * at + two]
        z = source[channels * at + channels - one]  # with three channels, its tables are zero
        node = corners[0, w] + corners[1, x] + corners[2, y] + corners[3, z]
        a, b = max(steps[0, w], steps[1, x]), min(steps[0, w], steps[1, x])
        c, d = max(steps[2, y], steps[3, z]), min(steps[2, y], steps[3, z])
        a, b, c, d = max(a, c), max(b, d), min(a, c), min(b, d)
        b, c = max(b, c), min(b, c)
        total = _HALVES + grid[np.uint32(node)] * np.uint64(256 - (a >> 32))
        total += grid[np.uint32(node + a)] * np.uint64((a >> 32) - (b >> 32))
        total += grid[np.uint32(node + a + b)] * np.uint64((b >> 32) - (c >> 32))
        total += grid[np.uint32(node + a + b + c)] * np.uint64((c >> 32) - (d >> 32))
        total = (total + grid[np.uint32(node + a + b + c + d)] * np.uint64(d >> 32)) >> np.uint64(8)
        target[three * at], target[three * at + one] = total, total >> _FIELD
        target[three * at + two] = total >> _FIELD >> _FIELD
    return out
