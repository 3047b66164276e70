"""Slow, obvious versions of the fast code, written from the formulas."""

from fractions import Fraction

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from tests.support import nearest


def colour_bins(image):
    sums = ndimage.correlate(image.astype(int), np.ones((3, 3, 1), int), mode="nearest")
    bins = np.zeros(image.shape[:2], int)
    for y, x in np.ndindex(bins.shape):
        r, g, b = map(int, sums[y, x])
        top = max(r, g, b)
        span = max(r, g, b) - min(r, g, b)
        sector, lean = (0, g - b) if top == r else (2, b - r) if top == g else (4, r - g)
        hue = (sector + Fraction(lean, span)) / 6 % 1 if span else 0
        saturation = Fraction(span, top) if top else 0
        bins[y, x] = 64 * int(8 * hue) + 8 * min(int(8 * saturation), 7) + top // 9 // 32
    return bins


def coherence(bins, tau):
    vector = np.zeros(1024)
    for colour in np.unique(bins):
        regions, _ = ndimage.label(bins == colour, np.ones((3, 3)))
        for area in np.bincount(regions.ravel())[1:]:
            vector[2 * colour + (0 if area >= tau * bins.size else 1)] += area / bins.size
    return vector


def _propagation(points, targets):
    squared = ((points[:, None] - points) ** 2).sum(axis=2)
    sigma2 = np.where(squared > 0, squared, np.inf).min(axis=1).mean()
    return squared, sigma2, np.argsort(squared[:, list(targets)].min(axis=1), kind="stable")


def equation_3(points, targets, lam=0.5):
    """Minimise the LSML paper's equation 3 for each item in turn. `targets` maps an anchor's row to its target."""
    squared, sigma2, order = _propagation(points, targets)
    moved = dict(targets)
    for i in order[len(targets) :]:
        terms = [(1 / squared[i, j], points[j], target) for j, target in targets.items()]
        terms += [(lam * np.exp(-squared[i, j] / sigma2), points[j], position) for j, position in moved.items()]
        design = np.array([np.sqrt(weight) * np.append(x, 1) for weight, x, _ in terms])
        wanted = np.array([np.sqrt(weight) * y for weight, _, y in terms])
        moved[i] = np.append(points[i], 1) @ np.linalg.lstsq(design, wanted, rcond=None)[0]
    return np.array([moved[i] for i in range(len(points))])


def default_lsml(points, targets):
    """Run the default mode up to its smoothing: a ridge regression of displacements for each item in turn."""
    squared, sigma2, order = _propagation(points, targets)
    near = nearest(points, 30)
    dim = points.shape[1]
    moved = dict(targets)
    for i in order[len(targets) :]:
        terms = [((sigma2 / squared[i, j]) ** 3, j) for j in sorted(targets, key=lambda j: squared[i, j])[:32]]
        terms += [(np.exp(-squared[i, j] / sigma2), j) for j in near[i] if j in moved]
        weights = np.array([weight for weight, _ in terms]) / sum(weight for weight, _ in terms)
        inputs = points[[j for _, j in terms]]
        shifts = np.array([moved[j] - points[j] for _, j in terms])
        centred = inputs - weights @ inputs
        offset = points[i] - weights @ inputs
        covariance = centred.T @ np.diag(weights) @ centred
        ridge = max(np.trace(covariance), 0.01 * offset @ offset) / dim
        slope = np.linalg.solve(covariance + ridge * np.eye(dim), centred.T @ np.diag(weights) @ shifts)
        moved[i] = points[i] + weights @ shifts + offset @ slope
    return np.array([moved[i] for i in range(len(points))])


def adjacency(count, pairs):
    matrix = np.zeros((count, count))
    for a, b in pairs:
        matrix[a, b] = matrix[b, a] = 1
    return matrix


def neighbor_adjacency(points, k=6):
    return adjacency(len(points), [(i, j) for i, row in enumerate(nearest(points, k)) for j in row])


def smoothed(points, among=None):
    """Smooth the points. With `among`, each item's neighbours are the nearest of those in its row there."""
    graph = neighbor_adjacency(points)
    values = points
    if among is not None:
        ranked = [sorted(row, key=lambda j: np.linalg.norm(points[i] - points[j])) for i, row in enumerate(among)]
        graph = adjacency(len(points), [(i, j) for i, row in enumerate(ranked) for j in row[:6]])
    for _ in range(10):
        values = 0.2 * points + 0.8 * graph @ values / graph.sum(axis=1, keepdims=True)
    return values


def laplacian_form(points, weights):
    return points.T @ (np.diag(weights.sum(axis=1)) - weights) @ points


def propagated_graph(neighbors, given, threshold):
    """Compute the 2DSML paper's equation 10, made symmetric and cut."""
    spread = 0.5 * np.linalg.solve(np.eye(len(given)) - 0.5 * neighbors / neighbors.sum(axis=1, keepdims=True), given)
    graph = (spread + spread.T) / 2
    return np.where(np.abs(graph) >= threshold, graph, 0)


def delta(height, width):
    """Compute the 2DSML paper's equations 17 and 20."""

    def second_difference(n):
        matrix = np.eye(n, k=1) + np.eye(n, k=-1)
        return n * (matrix - np.diag(matrix.sum(axis=1)))

    down, across = second_difference(height) / np.sqrt(height), second_difference(width) / np.sqrt(width)
    return np.kron(down, np.eye(width)) + np.kron(np.eye(height), across)


def contrastive_loss(points, matrix, pairs, triplets, negatives, temperature):
    z = [row @ matrix / np.linalg.norm(row @ matrix) for row in points]
    ranked = [np.log(sum(np.exp((z[a] @ z[r] - z[a] @ z[b]) / temperature) for r in [b, *negatives])) for a, b in pairs]
    ordered = [np.log(1 + np.exp((z[q] @ z[c] - z[q] @ z[b]) / 0.1)) for q, b, c in triplets]
    return sum(ranked) / max(len(ranked), 1) + 2 * sum(ordered) / max(len(ordered), 1)


def refined_order(points, liked, unliked):
    """Order the candidates. The points are the liked, the unliked and then the candidates."""
    covariance = np.cov(points.T)
    given = liked + unliked
    ridged = covariance + 4 * np.trace(covariance) / min(len(covariance), 60) * np.eye(len(covariance))
    distances = cdist(points, points, "mahalanobis", VI=np.linalg.inv(ridged))
    distances /= np.sqrt(np.median(distances[::8] ** 2))
    near = np.argsort(distances)[:, 1:9]
    edges = np.zeros_like(distances)
    reach = np.sort(distances)[:, 8]
    for a, others in enumerate(near):
        for b in others:
            edges[a, b] = edges[b, a] = np.exp(-2 * distances[a, b] ** 2 / (reach[a] * reach[b]))
    degrees = edges.sum(axis=1)
    step = 0.95 * edges / np.sqrt(np.outer(degrees, degrees))
    verdicts = [1 / liked] * liked + [-1 / max(liked, unliked)] * unliked + [0] * (len(points) - given)
    spread = sum(np.linalg.matrix_power(step, n) for n in range(21)) @ verdicts / np.sqrt(degrees)
    kernel = np.exp(-distances[:, :given])
    fitted = kernel @ np.linalg.inv(kernel[:given] + 0.02 * np.eye(given)) @ ([1] * liked + [-0.3] * unliked)
    return np.argsort(sum(np.argsort(np.argsort(-scores[given:])) for scores in (spread, fitted)), kind="stable")
