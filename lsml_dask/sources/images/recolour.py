"""The kernel that applies a colour profile's tables."""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.kernels import kernel, reads

_FIELD = np.uint64(21)
_MASK = np.uint64((1 << 21) - 1)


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
