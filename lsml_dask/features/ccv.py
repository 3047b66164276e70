"""The colour coherence vector (Pass, Zabih and Miller, 1996), as the LSML paper uses it.

After a 3×3 blur, colours fall into 8×8×8 HSV bins. A pixel is coherent if its 8-connected region of one bin holds at
least a share `tau` of the image. The vector is (α₁, β₁, …, α₅₁₂, β₅₁₂): each bin's coherent and other share.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from lsml_dask.arrays import Array
from lsml_dask.compute.kernels import FLOAT, kernel, reads
from lsml_dask.features.extractor import Extractor

BINS = 512
_NUDGE = np.float32(2e-5)  # less than the gap between two ratios of 3×3 sums, and more than float32's rounding


@dataclass(frozen=True)
class Ccv(Extractor):
    tau: Annotated[float, Field(ge=0, le=1)] = 0.01
    sqrt: bool = True  # Euclidean distance is then the Hellinger distance

    def describe(self, images: Iterable[Array]) -> Array:
        shares = np.array([coherence(quantise(self.rgb(image)), self.tau) for image in images])
        return np.sqrt(shares) if self.sqrt else shares

    def width(self) -> int:
        return 2 * BINS

    def advice(self, descriptors: Array) -> str | None:
        shares = (descriptors**2 if self.sqrt else descriptors).reshape(-1, 8, 8, 16)
        if np.mean(shares[:, :, 0].sum(axis=(1, 2)) > 0.95) <= 0.5:
            return None
        return (
            "Most of these pictures are grey, so colour says little about them. Use --features pixels for aligned "
            "pictures such as faces or digits, or --features photo for others."
        )


@kernel((reads("uint8", 3),))
def quantise(image: Array) -> Array:
    """Return each pixel's bin, 64·hue + 8·saturation + value, after a 3×3 mean with the edges repeated."""
    height, width, _ = image.shape
    flat = image.reshape(height, 3 * width)
    bins = np.empty((height, width), np.uint16)
    columns = np.empty(3 * width + 6, np.uint16)  # sums of three rows, with a pixel repeated at each end
    sums = np.empty(3 * width, np.uint16)
    middle, right = columns[3:], columns[6:]
    zero, one, seven, eight = np.float32(0), np.float32(1), np.float32(7), np.float32(8)
    for y in range(height):
        above, row, below = flat[max(y - 1, 0)], flat[y], flat[min(y + 1, height - 1)]
        out = bins[y]
        for x in range(3 * width):
            middle[x] = above[x] + row[x] + below[x]
        for c in range(3):
            columns[c], middle[3 * width + c] = middle[c], middle[3 * width - 3 + c]
        for x in range(3 * width):
            sums[x] = columns[x] + middle[x] + right[x]
        for x in range(width):  # free of branches, so that it vectorises
            r, g, b = np.float32(sums[3 * x]), np.float32(sums[3 * x + 1]), np.float32(sums[3 * x + 2])
            top = max(r, g, b)
            span = top - min(r, g, b)
            turn = g - b if top == r else (b - r + span + span if top == g else r - g + np.float32(4) * span)
            turn += np.float32(6) * span if turn < zero else zero
            hue = np.int32(eight * turn / max(np.float32(6) * span, one) + _NUDGE)
            saturation = np.int32(min(eight * span / max(top, one) + _NUDGE, seven))
            out[x] = 64 * hue + 8 * saturation + np.int32(top / np.float32(9 * 32) + _NUDGE)
    return bins


@kernel()
def _root(parent: Array, run: np.uint32) -> np.uint32:
    run = parent[parent[run]]  # nearly always far enough, which makes the loop predictable
    while parent[run] != run:
        parent[run] = parent[parent[run]]
        run = parent[run]
    return run


@kernel((reads("uint16", 2), FLOAT))
def coherence(bins: Array, tau: float) -> Array:
    """Label the regions by union-find over runs of equal pixels, and sum their shares by bin.

    Photographs defeat branch prediction, so runs and contacts are written unconditionally and a count says which hold.
    """
    height, width = bins.shape
    flat = bins.reshape(-1)
    one = np.uint32(1)
    starts = np.empty(flat.size + 1, np.uint32)  # of each run
    run_of = np.empty(flat.size, np.uint32)  # each pixel
    parent = np.empty(flat.size, np.uint32)
    contacts = np.empty((4 * width + 1, 2), np.uint32)  # pairs of runs that touch, in this row and the one above
    count = first_above = first = np.uint64(0)
    stride = np.uint32(width)
    for y in range(height):
        first_above, first = first, count
        previous = np.uint16(BINS)
        begin = np.uint32(y * width)
        for at in range(begin, np.uint32(begin + stride)):
            starts[count] = at
            count += np.uint64(flat[at] != previous)
            run_of[at] = count - one
            previous = flat[at]
        for run in range(first, count):
            parent[run] = run
        if y == 0:
            continue
        # Two runs of adjacent rows touch exactly if the later one starts at, or just after, a pixel of the other.
        found = np.uint64(0)
        for run in range(first_above, count):
            at = starts[run]
            facing = np.uint32(at + stride) if run < first else np.uint32(at - stride)
            before = np.uint32(facing - np.uint32((at != begin) & (facing != begin)))
            other = facing if flat[facing] == flat[at] else before
            contacts[found, 0], contacts[found, 1] = run, run_of[other]
            found += np.uint64(flat[other] == flat[at])
        for contact in range(found):
            left, right = contacts[contact, 0], contacts[contact, 1]
            a, b = _root(parent, left), _root(parent, right)
            parent[a] = parent[b] = parent[left] = parent[right] = min(a, b)
    starts[count] = flat.size
    area = np.zeros(count, np.uint32)
    pixels = np.zeros(2 * BINS, np.uint32)
    for run in range(count):  # a parent precedes its children, so one pass flattens the trees
        parent[run] = parent[parent[run]]
        area[parent[run]] += starts[run + one] - starts[run]
    for run in range(count):
        pixels[2 * flat[starts[run]] + (area[run] < tau * flat.size)] += area[run]
    return (pixels / flat.size).astype(np.float32)
