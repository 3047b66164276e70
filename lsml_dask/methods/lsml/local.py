"""LSML's local solves.

With weights ω over an item's support, their weighted mean x̄ and covariance C, the paper's equation 4 places item i at

    ŷ_i = Σ_j s_ij v_j,    s_ij = ω_j (1 + (x_j − x̄)ᵀ C⁺ (x_i − x̄))

where v_j is an anchor's target or an earlier item's ŷ_j. The s_ij depend on the inputs alone, so the solves are
independent of each other. The default mode puts (C + ρI)⁻¹, with ρ = tr C / d, in place of C⁺.
"""

import numpy as np
import scipy

from lsml_dask.arrays import Array, block_rows, spans
from lsml_dask.compute.kernels import FLOAT, kernel, reads

RIDGE_FLOOR = 0.01  # ρ is at least this share of ‖x_i − x̄‖² / d, or a tight, distant support would fling the item away
RANK_TOLERANCE = 1e-12
_TOLERANCE = 1e-4  # of conjugate gradients; the ridge keeps the condition number under d + 1

_BLOCK = (reads("float32", 2), reads("float32", 2), reads("int32", 2), reads("float32", 2))


def support_weights(to_anchors: Array, to_earlier: Array, sigma2: float, lam: float, *, paper: bool) -> Array:
    """Return ω over the anchors and then the earlier items, from squared distances. An infinite one gets none."""
    with np.errstate(divide="ignore"):
        closeness = (1.0 if paper else sigma2) / to_anchors.astype(np.float64)
    theta = closeness if paper else closeness * closeness * closeness
    weights = np.hstack([theta, lam * np.exp(to_earlier / np.float64(-sigma2))])
    on_anchor = np.flatnonzero(np.isinf(theta).any(axis=1))
    weights[on_anchor] = np.isinf(weights[on_anchor])  # an item at distance 0 from anchors takes their target
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), np.finfo(float).tiny)


@kernel()
def _gather(point: Array, pool: Array, support: Array, weights: Array, out: Array, used: Array, offset: Array) -> int:
    """Fill `out` with √ω_j (x_j − x̄) for the members that have weight, and `offset` with x_i − x̄. Returns the count."""
    width = len(point)
    count = 0
    offset[:] = 0
    for j in range(len(support)):
        if weights[j] > 1e-12:
            member = support[j]
            weight = weights[j]
            for c in range(width):
                difference = pool[member, c] - point[c]
                out[count, c] = difference
                offset[c] -= weight * difference
            used[count] = j
            count += 1
    for u in range(count):
        root = np.sqrt(weights[used[u]])
        for c in range(len(offset)):
            out[u, c] = (out[u, c] + offset[c]) * root
    return count


@kernel()
def _dot(a: Array, b: Array) -> np.float32:
    total = np.float32(0)
    for c in range(len(a)):
        total += a[c] * b[c]
    return total


@kernel()
def _solve(factor: Array, count: int, ridge: np.float32, right: Array, work: Array) -> None:
    """Solve (ZᵀZ + ridge·I) z = right into work[0] by conjugate gradients, Z being the first rows of `factor`.

    Four rows go at a time, so that each pass over the vectors does eight multiplications for each load and store.
    """
    z, residual, direction, image = work[0], work[1], work[2], work[3]
    width = len(right)
    for c in range(width):
        z[c] = 0
        residual[c] = right[c]
        direction[c] = right[c]
    factor[count : count + 3] = 0
    size = _dot(residual, residual)
    goal = size * np.float32(_TOLERANCE**2)
    for _ in range(2 * width):
        if size <= goal:
            break
        for c in range(width):
            image[c] = ridge * direction[c]
        for group in range((count + 3) // 4):
            u = 4 * group
            p = q = r = s = np.float32(0)
            for c in range(width):
                p += factor[u, c] * direction[c]
                q += factor[u + 1, c] * direction[c]
                r += factor[u + 2, c] * direction[c]
                s += factor[u + 3, c] * direction[c]
            for c in range(width):
                image[c] += p * factor[u, c] + q * factor[u + 1, c] + r * factor[u + 2, c] + s * factor[u + 3, c]
        step = size / _dot(direction, image)
        for c in range(width):
            z[c] += step * direction[c]
            residual[c] -= step * image[c]
        previous = size
        size = _dot(residual, residual)
        for c in range(width):
            direction[c] = residual[c] + size / previous * direction[c]


@kernel(_BLOCK)
def ridge_coefficients(points: Array, pool: Array, support: Array, weights: Array) -> Array:
    """Return s_ij in the default mode. Row i of `support` numbers the rows of `pool` that support `points[i]`."""
    dim = points.shape[1]
    width = (dim + 31) // 32 * 32  # zero padding leaves the vectorised loops no remainder
    factor = np.zeros((support.shape[1] + 3, width), np.float32)
    offset = np.zeros(width, np.float32)
    work = np.zeros((4, width), np.float32)
    used = np.empty(support.shape[1], np.int64)
    coefficients = np.zeros(support.shape, np.float32)
    for i in range(len(points)):
        count = _gather(points[i], pool, support[i], weights[i], factor, used, offset)
        flat = factor[:count].reshape(-1)
        spread = max(_dot(flat, flat), np.float32(RIDGE_FLOOR) * _dot(offset, offset))
        scale = np.float32(1 / np.sqrt(spread) if spread > 0 else 0)  # solve at unit scale, whatever the data's
        flat *= scale
        offset *= scale
        _solve(factor, count, np.float32(1 / dim), offset, work)
        for u in range(count):
            weight = weights[i, used[u]]
            coefficients[i, used[u]] = weight + np.sqrt(weight) * _dot(factor[u], work[0])
    return coefficients


@kernel((*_BLOCK, FLOAT))
def kernel_coefficients(points: Array, pool: Array, support: Array, weights: Array, bandwidth: float) -> Array:
    """Return s_ij from the centred local Gram matrix G: s = ω + √ω (G + ρI)⁻¹ g, where g is the item's column.

    The kernel is exp(−d² / h), with h = `bandwidth` times the weighted mean of d² from the item to its support. At
    infinite bandwidth it is linear, and this equals `ridge_coefficients`.
    """
    dim = points.shape[1]
    coefficients = np.zeros(support.shape, np.float32)
    for i in range(len(points)):
        used = np.flatnonzero(weights[i] > 1e-12)
        count = len(used)
        if count == 0:
            continue
        omega = weights[i][used].astype(np.float64)
        omega /= omega.sum()
        members = np.empty((count, dim))
        for u in range(count):
            for c in range(dim):
                members[u, c] = np.float64(pool[support[i, used[u]], c]) - points[i, c]
        gram = members @ members.T
        to_item = np.diag(gram).copy()
        reach = bandwidth * (omega @ to_item) if to_item.max() > 0 else np.inf
        column = np.empty(count)
        for u in range(count):  # both kernels as k(x, y) − k(x, x), which centring cannot tell from k
            column[u] = -to_item[u] if np.isinf(reach) else np.expm1(-to_item[u] / reach)
            for v in range(u + 1):
                apart = to_item[u] + to_item[v] - 2 * gram[u, v]
                gram[u, v] = gram[v, u] = -apart if np.isinf(reach) else np.expm1(-apart / reach)
        means = gram @ omega
        total = omega @ means
        column_mean = omega @ column
        root = np.sqrt(omega)
        for u in range(count):
            for v in range(count):
                gram[u, v] = root[u] * root[v] * (gram[u, v] - means[u] - means[v] + total)
        ridge = max(np.trace(gram), RIDGE_FLOOR * (total - 2 * column_mean)) / dim
        if ridge > 0:
            omega += root * np.linalg.solve(gram + ridge * np.eye(count), root * (column - means - column_mean + total))
        for u in range(count):
            coefficients[i, used[u]] = omega[u]
    return coefficients


def paper_weights(points: Array, anchors: Array, earlier: Array, linked: Array, sigma2: float, lam: float) -> Array:
    """Return ω in the paper's mode. `earlier` has the shape (items, k, d), and `linked` says which of them count."""
    to_earlier = np.where(linked, ((earlier - points[:, None]) ** 2).sum(axis=2), np.inf)
    return support_weights(
        scipy.spatial.distance.cdist(points, anchors, "sqeuclidean"), to_earlier, sigma2, lam, paper=True
    )


def paper_coefficients(points: Array, anchors: Array, earlier: Array, weights: Array) -> Array:
    """Return s_ij with the pseudo-inverse, over all the anchors and then each item's earlier items."""
    origin = anchors.mean(axis=0)
    dim = anchors.shape[1]
    points = points - origin
    anchors = anchors - origin
    earlier = earlier - origin
    theta, w = weights[:, : len(anchors)], weights[:, len(anchors) :]
    mean = theta @ anchors + np.einsum("ik,ikd->id", w, earlier)
    second = (earlier * w[:, :, None]).transpose(0, 2, 1) @ earlier
    for span in spans(len(anchors), block_rows(dim * dim)):
        outer = anchors[span, :, None] * anchors[span, None, :]
        second += (theta[:, span] @ outer.reshape(-1, dim * dim)).reshape(-1, dim, dim)
    variances, axes = np.linalg.eigh(second - mean[:, :, None] * mean[:, None, :])
    real = variances > RANK_TOLERANCE * np.einsum("idd->i", second)[:, None]
    along = np.divide(np.einsum("id,ida->ia", points - mean, axes), variances, np.zeros_like(mean), where=real)
    z = np.einsum("ida,ia->id", axes, along)
    leverage = np.hstack([z @ anchors.T, np.einsum("ikd,id->ik", earlier, z)])
    return weights * (1 + leverage - np.einsum("id,id->i", mean, z)[:, None])


def affine_map(point: Array, members: Array, values: Array, weights: Array, *, paper: bool) -> tuple[Array, Array]:
    """Return A and b of equation 4 for one item: the map from its support's `members` to their `values`."""
    mean, mean_value = weights @ members, weights @ values
    weighted = (members - mean) * weights[:, None]
    covariance = weighted.T @ (members - mean)
    if not paper:
        spread = max(covariance.trace(), RIDGE_FLOOR * ((point - mean) ** 2).sum())
        covariance += spread / len(point) * np.eye(len(point))
    matrix = (values - mean_value).T @ weighted @ np.linalg.pinv(covariance, RANK_TOLERANCE, hermitian=True)
    return matrix, mean_value - matrix @ mean
