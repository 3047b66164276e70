"""The methods' own work beside its peers, in the same run and on the same cores."""

from functools import partial

import numpy as np

from benchmarks import datasets
from benchmarks.harness import RATIOS, best_in_turn, best_seconds, main, one_core, taught_with
from lsml_dask import LSML
from lsml_dask.arrays import spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.evaluate import sample_labels, sample_pairs
from lsml_dask.methods.lsml import local, solves
from lsml_dask.methods.lsml.targets import averaged_targets
from lsml_dask.methods.smooth2d.terms import graph_scatter
from lsml_dask.neighbors.space import Space


def pinv_loop(points, pool, members, weights):
    shares = np.empty(weights.shape)
    for i, (point, omega) in enumerate(zip(points, weights, strict=True)):
        inputs = pool[members[i]].astype(float)
        centred = inputs - omega @ inputs
        covariance = centred.T * omega @ centred
        inverse = np.linalg.pinv(covariance + covariance.trace() / len(point) * np.eye(len(point)))
        shares[i] = omega * (1 + centred @ inverse @ (point - omega @ inputs))
    return shares


def batched_cholesky(points, pool, members, weights):
    """Solve in float32 with torch, whose batched factorisation is several times as fast as NumPy's."""
    import torch

    torch.set_num_threads(1)
    points, pool, members, weights = (torch.tensor(array) for array in (points, pool, members, weights))
    shares = torch.empty(weights.shape)
    for span in spans(len(points), 64):  # small enough to stay in the cache
        inputs = pool[members[span]]
        omega = weights[span, :, None]
        mean = omega.mT @ inputs
        centred = inputs - mean
        covariance = (centred * omega).mT @ centred
        diagonal = covariance.diagonal(dim1=1, dim2=2)
        diagonal += diagonal.mean(dim=1, keepdim=True) + 1e-20
        slope = torch.cholesky_solve((points[span, None] - mean).mT, torch.linalg.cholesky_ex(covariance).L)
        shares[span] = (omega * (1 + centred @ slope))[..., 0]
    return shares.numpy()


def local_solves(arguments):
    vectors, labels = datasets.fashion()
    space = Space(Workspace(), vectors)
    taught = taught_with(similar=sample_pairs(labels, 1500))
    targets = averaged_targets(vectors[taught.anchors], taught)
    rule = solves.Rule(1.0, False, True)
    support = solves.pose(space, taught.anchors, targets, taught.dissimilar, rule, 30, 32).support(slice(0, 60_000))
    weights = np.where(support.weights > 1e-12, support.weights, 0).astype(np.float32)  # denormals would slow a peer

    def every(step):
        return np.array(support.points[::step]), support.pool, support.members[::step].copy(), weights[::step].copy()

    block = every(1)
    for name, solve, step in [
        ("a NumPy `pinv` loop", pinv_loop, 30),
        ("a batched Cholesky in torch", batched_cholesky, 6),
    ]:
        sample = every(step)
        assert np.median(np.abs(local.ridge_coefficients(*sample) - solve(*sample)).max(axis=1)) < 1e-3
        with one_core():
            seconds = best_in_turn(partial(local.ridge_coefficients, *block), partial(solve, *sample), repeats=3)
        ours, peer = seconds * 1e6 / (60_000, 60_000 / step)
        yield "Local solves, d = 60, one core", name, f"{ours:.1f} µs", f"{peer:.0f} µs", f"{peer / ours:.1f}×"


def fit_transform(arguments):
    from sklearn.semi_supervised import LabelSpreading

    vectors, labels = datasets.fashion()
    few = sample_labels(labels, 300)
    ours = best_seconds(lambda: LSML().fit_transform(vectors, few))
    peer = best_seconds(lambda: LabelSpreading(kernel="knn", n_neighbors=10, n_jobs=-1).fit(vectors, few), 1)
    name = "`LSML().fit_transform`, 60,000×60, 3,000 labels"
    yield name, "scikit-learn's `LabelSpreading`", f"{ours:.2f} s", f"{peer:.2f} s", f"{peer / ours:.1f}×"


def laplacian_product(arguments):
    images = datasets.shifted_fashion(40_000).reshape(40_000, -1) / np.float32(256)
    space = Space(Workspace(), images)
    edges = space.adjacency(6, taught_with().dissimilar)
    double = images.astype(np.float64)
    other = double[::-1].copy()
    ours, peer = best_in_turn(lambda: graph_scatter(space, edges), lambda: double.T @ other)
    name = "X L Xᵀ, 40,000×1,024, 6-neighbour graph"
    yield name, "one float64 BLAS product", f"{ours:.2f} s", f"{peer:.2f} s", f"{ours / peer:.2f} of its time"


def kernels(arguments):
    yield RATIOS
    for case in (local_solves, fit_transform, laplacian_product):
        yield from case(arguments)


if __name__ == "__main__":
    main(__doc__, [kernels])
