"""Offer a block of rows to queries, in compiled code.

One matrix product screens the block, and the few rows that pass are measured again by direct differences. So distances
are exact (a copy is at exactly 0), and no result depends on the batch that its query came in.
"""

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.compute.kernels import FLOAT, INT, kernel, reads, trailing_zeros, writes

_SCORES = 1 << 18  # entries of one product: they are read back while still in cache
_FEW_QUERIES = 4  # below this, preparing the product costs more than it saves
_ROUNDING = 1e-5  # bounds a score's error, relative to the norms, so that screening drops no true neighbour
_NEVER = np.finfo(np.float32).max
_TINY = np.finfo(np.float32).tiny
_GATHER_BITS = np.uint64(0x0102040810204080)  # times eight bytes of 0 or 1, puts them in the top byte as bits

_POINTS = reads("float32", 2)
_WHICH = reads("int64", 1)
_FOUND = (writes("int32", 2), writes("float32", 2))


def offer(queries: Array, which: Array, block: Array, first: int, rows: Array, distances: Array) -> None:
    """Update `rows` and `distances`, each query's nearest so far, from a block that starts at row `first`."""
    if len(which) < _FEW_QUERIES:
        _offer_all(queries, which, block, first, rows, distances)
        return
    which = which[distances[which, -1] > 0]  # copies by the thousand would otherwise cost n²
    right, widest = _right_factor(block)
    size = _SCORES // right.shape[1]
    product = np.empty((min(size, len(which)), right.shape[1]), np.float32)
    for batch in spans(len(which), size):
        left, norms = _left_factor(queries, which[batch], block)
        scores = np.matmul(left, right, out=product[: len(left)])
        _offer_screened(queries, which[batch], block, first, scores, norms, widest, rows, distances)


# With q and v measured from the block's first row, (q, 1)·(−2v, ‖v‖²) + ‖q‖² = ‖q − v‖². The shift keeps float32
# accurate however far the block lies from the origin.
@kernel((_POINTS, _WHICH, _POINTS))
def _left_factor(queries: Array, which: Array, block: Array) -> tuple[Array, Array]:
    width = block.shape[1]
    left = np.empty((len(which), width + 1), np.float32)
    norms = np.empty(len(which), np.float32)
    for q in range(len(which)):
        i = np.uint64(which[q])
        norm = np.float32(0)
        for c in range(width):
            value = queries[i, c] - block[0, c]
            left[q, c] = value
            norm += value * value
        left[q, width] = 1
        norms[q] = norm
    return left, norms


@kernel((_POINTS,))
def _right_factor(block: Array) -> tuple[Array, float]:
    """Return the factor and the largest ‖v‖². Columns that pass no test pad it to a multiple of 8."""
    centred, norms = _left_factor(block, np.arange(len(block)), block)
    right = np.zeros((centred.shape[1], (len(block) + 7) // 8 * 8), np.float32)
    for c in range(block.shape[1]):
        for j in range(len(block)):
            right[c, j] = np.float32(-2) * centred[j, c]
    right[-1] = _NEVER
    right[-1, : len(block)] = norms
    return right, norms.max()


@kernel()
def rough_distance(queries: Array, i: np.uint64, block: Array, j: np.uint64) -> np.float32:
    total = np.float32(0)
    for c in range(block.shape[1]):
        difference = queries[i, c] - block[j, c]
        total += difference * difference
    return total


@kernel()
def _distance(queries: Array, i: np.uint64, block: Array, j: np.uint64) -> np.float32:
    """Sum a squared distance in float64, so that the order of the sum does not show, and NumPy gets the same."""
    total = 0.0
    for c in range(block.shape[1]):
        difference = np.float64(queries[i, c] - block[j, c])
        total += difference * difference
    return np.float32(total)


@kernel((_POINTS, _POINTS, reads("int32", 2)))
def distances_to(queries: Array, block: Array, chosen: Array) -> Array:
    """Measure from each query to its chosen rows of the block, exactly as a search would have."""
    distances = np.empty(chosen.shape, np.float32)
    for i in range(len(chosen)):
        for j in range(chosen.shape[1]):
            distances[i, j] = _distance(queries, np.uint64(i), block, np.uint64(chosen[i, j]))
    return distances


@kernel()
def _insert(rows: Array, distances: Array, i: np.uint64, row: int, distance: np.float32) -> None:
    at = np.uint64(rows.shape[1] - 1)
    one = np.uint64(1)
    if distance < distances[i, at]:
        while at > 0 and distances[i, at - one] > distance:
            rows[i, at] = rows[i, at - one]
            distances[i, at] = distances[i, at - one]
            at -= one
        rows[i, at] = row
        distances[i, at] = distance


@kernel((_POINTS, _WHICH, _POINTS, INT, *_FOUND))
def _offer_all(queries: Array, which: Array, block: Array, first: int, rows: Array, distances: Array) -> None:
    for i in which.astype(np.uint64):
        for j in range(len(block)):
            if rough_distance(queries, i, block, np.uint64(j)) * np.float32(1 - _ROUNDING) < distances[i, -1]:
                _insert(rows, distances, i, first + j, _distance(queries, i, block, np.uint64(j)))


@kernel()
def _count_below(scores: Array, q: int, limit: np.float32) -> int:
    count = np.int32(0)
    for j in range(scores.shape[1]):
        count = np.int32(count + np.int32(scores[q, j] < limit))
    return int(count)


@kernel()
def _tightened(scores: Array, q: int, low: np.float32, high: np.float32, k: int) -> np.float32:
    """Find a limit that at least k scores pass, and not many more. Counting vectorises, and selecting would not."""
    for _ in range(12):
        middle = (low + high) / np.float32(2)
        count = _count_below(scores, q, middle)
        if count < k:
            low = middle
        else:
            high = middle
            if count <= k + 2:
                break
    return high


@kernel((_POINTS, _WHICH, _POINTS, INT, _POINTS, reads("float32", 1), FLOAT, *_FOUND))
def _offer_screened(
    queries: Array,
    which: Array,
    block: Array,
    first: int,
    scores: Array,
    norms: Array,
    widest: float,
    rows: Array,
    distances: Array,
) -> None:
    k = rows.shape[1]
    passed = np.zeros((scores.shape[1] + 63) // 64 * 64, np.uint8)
    words = passed.view(np.uint64)
    for q in range(len(which)):
        i = np.uint64(which[q])
        slack = np.float32(_ROUNDING * (norms[q] + widest))
        limit = min(distances[i, k - 1], np.float32(2.1 * (norms[q] + widest) + _TINY)) - norms[q] + slack
        count = _count_below(scores, q, limit)
        if count == 0:
            continue
        if count > k + 4:
            limit = min(limit, _tightened(scores, q, -norms[q], limit, k) + slack + slack)
        for j in range(scores.shape[1]):
            passed[j] = scores[q, j] < limit
        for group in range(len(words) // 8):  # 64 results become one word, so that only those that passed cost a branch
            bits = np.uint64(0)
            for word in range(8):
                bits |= (words[8 * group + word] * _GATHER_BITS >> np.uint64(56)) << np.uint64(8 * word)
            while bits:
                j = 64 * group + int(np.int64(trailing_zeros(bits)))
                bits &= bits - np.uint64(1)
                _insert(rows, distances, i, first + j, _distance(queries, i, block, np.uint64(j)))
