"""With z = xW / ‖xW‖, Adam minimises from W = I

mean over pairs (a, b):  −log softmax of a·b/τ among a·r/τ, for random rows r
+ 2 · mean over triplets (q, b, c):  softplus((q·c − q·b) / 0.1)
+ stiffness · ‖W − I‖²
"""

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.methods.contrastive.examples import Examples

BATCH = 256
NEGATIVES = 128
TRIPLET_WEIGHT = 2.0
TRIPLET_TEMPERATURE = 0.1
_RATE = 0.05  # it falls linearly to 0


def descend(points: Array, examples: Examples, negatives: Array, temperature: float, stiffness: float) -> Array:
    """Return W. `negatives` has a row for each step, and `examples` a batch."""
    steps = len(negatives)
    identity = np.eye(points.shape[1], dtype=np.float32)
    matrix = identity.copy()
    first, second = np.zeros((2, *identity.shape), np.float32)  # Adam's moments
    batches = map(Examples, np.split(examples.pairs, steps), np.split(examples.triplets, steps))
    for step, (batch, random) in enumerate(zip(batches, negatives, strict=True), 1):
        slope = gradient(points, matrix, batch, random, temperature) + 2 * stiffness * (matrix - identity)
        first += 0.1 * (slope - first)
        second += 0.001 * (slope**2 - second)
        rate = _RATE * (1 - (step - 1) / steps)
        matrix -= rate * (first / (1 - 0.9**step)) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    return matrix


def gradient(points: Array, matrix: Array, batch: Examples, negatives: Array, temperature: float) -> Array:
    """Return the gradient of the first two terms by W."""
    inputs = points[np.concatenate([*batch.pairs.T, *batch.triplets.T, negatives])]
    mapped = inputs @ matrix
    norms = np.sqrt(_dots(mapped, mapped))
    norms[norms == 0] = np.inf  # a row at the mean has no direction, and so no say
    z = mapped / norms
    pairs = len(batch.pairs)
    triplets = len(batch.triplets)
    a, b, query, closer, farther, random = np.split(z, np.cumsum([pairs] * 2 + [triplets] * 3))

    rivals = np.exp(a @ (random.T / temperature))
    partner = np.exp(_dots(a, b) / temperature)
    total = partner + rivals.sum(axis=1, keepdims=True)
    scale = temperature * max(pairs, 1)
    share = 1 / (total * scale)
    pull = (partner / total - 1) / scale
    push = 1 / (1 + np.exp(_dots(query, closer - farther) / TRIPLET_TEMPERATURE))
    push *= TRIPLET_WEIGHT / (TRIPLET_TEMPERATURE * max(triplets, 1))

    by_pairs = [share * (rivals @ random) + pull * b, pull * a]
    by_z = np.vstack([*by_pairs, push * (farther - closer), -push * query, push * query, rivals.T @ (share * a)])
    return inputs.T @ ((by_z - z * _dots(by_z, z)) / norms)


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)[:, None]
