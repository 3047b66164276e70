import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.distance import pdist

from lsml_dask import LRML, RCA, S3ML, SDML, InputError, Mahalanobis, TwoDSML
from lsml_dask.compute.dispatch import Cluster
from lsml_dask.compute.scratch import Scratch
from lsml_dask.compute.workspace import Workspace
from lsml_dask.estimators.base import feedback_of
from lsml_dask.evaluate import purity_curve, sample_pairs
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.chains import Learner
from lsml_dask.methods.scatter import edge_scatter
from lsml_dask.methods.smooth2d import method
from lsml_dask.methods.smooth2d.metric import roughness
from lsml_dask.methods.smooth2d.propagation import Entries, given_entries, propagate, symmetric
from lsml_dask.methods.smooth2d.sparse import sparse_precision
from lsml_dask.methods.smooth2d.terms import accumulate
from lsml_dask.neighbors.space import Space
from lsml_dask.settings import GraphOptions
from lsml_dask.storage.locations import open_files
from tests import references
from tests.references import adjacency, laplacian_form
from tests.support import blobs, judged_lists

POINTS, LABELS = blobs(90, 12)
SIMILAR = sample_pairs(LABELS, 40)
DISSIMILAR = sample_pairs(LABELS, 30, similar=False)
PAIRS = {"similar": SIMILAR, "dissimilar": DISSIMILAR}
NEIGHBORS = references.neighbor_adjacency(POINTS) * (1 - adjacency(90, DISSIMILAR))
GIVEN = adjacency(90, SIMILAR) - adjacency(90, DISSIMILAR)
DENSE = [laplacian_form(POINTS, w) for w in (NEIGHBORS, adjacency(90, SIMILAR), adjacency(90, DISSIMILAR))]


def assert_terms_are_dense_products(workspace):
    _, terms = accumulate(Space(workspace, workspace.share(POINTS)), feedback_of(90, None, **PAIRS), "neighbors")
    np.testing.assert_allclose([terms.neighbors, terms.similar, terms.dissimilar], DENSE, atol=1e-8)
    np.testing.assert_allclose(terms.covariance, np.cov(POINTS.T, bias=True), atol=1e-12)


@given(st.integers(1, 100), st.booleans())
def test_accumulation_equals_the_dense_product_for_any_chunking(part_rows, cells):
    layout = GraphOptions(part_rows=part_rows, exact_below=1 if cells else 1000, cell_rows=8, recall=1)
    assert_terms_are_dense_products(Workspace(graph=layout))


def test_accumulation_on_workers_equals_the_dense_product(client, tmp_path):
    scratch = Scratch(open_files(tmp_path), "work")
    assert_terms_are_dense_products(Workspace(Cluster(client), scratch, GraphOptions(part_rows=17)))


def test_a_block_wider_than_a_panel_is_still_exact():
    points = blobs(90, 600)[0]
    scatter = edge_scatter(points + 1e6, *SIMILAR.T, np.ones(40))
    np.testing.assert_allclose(scatter, laplacian_form(points, adjacency(90, SIMILAR)), atol=1e-6)


def test_roughness_is_equation_20_for_each_channel():
    delta = references.delta(3, 4)
    np.testing.assert_allclose(roughness((3, 4)), delta.T @ delta, atol=1e-12)
    np.testing.assert_allclose(roughness((3, 4, 3))[1::3, 1::3], delta.T @ delta, atol=1e-12)
    assert not roughness((3, 4, 3))[0::3, 1::3].any()


def test_paper_mode_is_equation_22():
    model = TwoDSML(image_shape=(3, 4), mode="paper", gamma=0.3, zeta=2, sigma=1e-12).fit(POINTS, **PAIRS)
    delta = references.delta(3, 4)
    matrix = np.cov(POINTS.T, bias=True) + 0.3 * (DENSE[0] + DENSE[1] - 0.1 * DENSE[2]) + 2 * delta.T @ delta
    np.testing.assert_allclose(model.metric_, np.linalg.inv(matrix), atol=1e-10)
    np.testing.assert_allclose(pdist(model.transform(POINTS)), pdist(POINTS, "mahalanobis", VI=model.metric_))


def test_default_mode_gives_each_term_unit_trace():
    def unit(matrix):
        return matrix / np.trace(matrix)

    data = unit(unit(np.cov(POINTS.T)) + 0.2 * unit(DENSE[0]) + 10 * unit(DENSE[1]) - 0.5 * unit(DENSE[2]))
    matrix = data + 3 * unit(roughness((3, 4)))
    matrix += 1e-6 * matrix.diagonal().mean() * np.eye(12)
    np.testing.assert_allclose(
        TwoDSML(image_shape=(3, -1)).fit(POINTS, **PAIRS).metric_, np.linalg.inv(matrix), atol=1e-8
    )


@pytest.mark.parametrize("mode", ["default", "paper"])
def test_zero_zeta_gives_lrml(mode):
    smooth = TwoDSML(image_shape=(3, 4), zeta=0, mode=mode).fit(POINTS, **PAIRS)
    np.testing.assert_allclose(smooth.metric_, LRML(mode=mode).fit(POINTS, **PAIRS).metric_)


def test_mahalanobis_whitens_and_rca_whitens_within_classes():
    white = np.cov(Mahalanobis().fit_transform(POINTS).T)
    np.testing.assert_allclose(white / white[0, 0], np.eye(12), atol=1e-4)
    moved = RCA(shrinkage=1e-9).fit_transform(POINTS, LABELS)
    within = sum(np.cov(moved[c == LABELS].T) for c in range(3))
    np.testing.assert_allclose(within / within[0, 0], np.eye(12), atol=1e-6)


@given(st.integers(0, 100), st.integers(2, 15), st.sampled_from([0.01, 0.1, 1.0]))
def test_the_sparse_solution_meets_its_optimality_conditions(seed, width, penalty):
    matrix = np.cov(blobs(30, width, seed=seed)[0].T)
    precision, converged = sparse_precision(matrix, penalty)
    slack = np.linalg.inv(precision) - matrix
    off = ~np.eye(width, dtype=bool)
    assert converged
    np.testing.assert_allclose(slack.diagonal(), 0, atol=1e-4)
    np.testing.assert_allclose(
        slack[off & (precision != 0)], penalty * np.sign(precision[off & (precision != 0)]), atol=1e-4
    )
    assert (np.abs(slack) <= penalty + 1e-4).all()


@pytest.mark.parametrize("graph", ["neighbors", "pairs", "propagated"])
def test_sparse_2dsml_has_exact_zeros_on_any_graph(graph):
    metric = TwoDSML(image_shape=(3, 4), graph=graph, sparsity=0.05).fit(POINTS, **PAIRS).metric_
    assert 0 < (metric == 0).mean() < 11 / 12
    assert np.linalg.eigvalsh(metric).min() > 0


def test_propagation_sums_to_equation_10():
    graph = Space(Workspace(), POINTS).adjacency(6, DISSIMILAR)
    given = given_entries(np.vstack([SIMILAR, DISSIMILAR]), np.repeat([1.0, -1.0], [40, 30]))
    halves = [propagate(given.where(given.columns % 2 == half), graph, 1e-9) for half in (0, 1)]
    rows, columns, weights = symmetric(Entries(*map(np.concatenate, zip(*halves, strict=True))), 1e-9)
    found = np.zeros((90, 90))
    found[rows, columns] = weights
    np.testing.assert_allclose(found, np.triu(references.propagated_graph(NEIGHBORS, GIVEN, 0), 1), atol=1e-7)


def test_s3ml_learns_from_the_propagated_graph_and_so_differs_from_sdml():
    graph = references.propagated_graph(NEIGHBORS, GIVEN, 0.01)
    term = laplacian_form(POINTS, np.maximum(graph, 0)) - 0.02 * laplacian_form(POINTS, np.maximum(-graph, 0))
    expected = np.linalg.inv(np.cov(POINTS.T, bias=True) + term)
    spread, plain = (kind(mode="paper", gamma_d=0.02, sparsity=0).fit(POINTS, **PAIRS).metric_ for kind in (S3ML, SDML))
    errors = [np.linalg.norm(metric - expected) / np.linalg.norm(expected) for metric in (spread, plain)]
    assert errors[0] < 0.05 and errors[1] > 0.15  # pruning costs the first


def faint_noise():
    """Four axes tell the classes, and whitening makes sixty faint ones as loud."""
    points, labels = blobs(300, 4, 6, spread=0.5)
    return np.hstack([points, 0.05 * np.random.default_rng(0).normal(size=(300, 60))]), labels


def loud_noise(loud):
    """Give small units to the axes that tell the classes, so that any ridge drowns them."""
    points, labels = blobs(300, 4, 6, spread=0.5)
    return np.hstack([points, 100 * np.random.default_rng(0).normal(size=(300, loud))]), labels


@pytest.mark.parametrize("kind", [LRML, SDML, S3ML])
@pytest.mark.parametrize(("data", "bad"), [(faint_noise(), 1e-6), (loud_noise(20), 0.3)], ids=["faint", "loud"])
def test_held_out_pairs_find_a_ridge_where_a_fixed_one_fails(kind, data, bad):
    points, labels = data
    similar = sample_pairs(labels, 150)
    chosen = kind().fit(points, similar=similar)
    fixed = kind(sigma=bad).fit(points, similar=similar)
    good, poor = (purity_curve(model.transform(points), labels)[-1] for model in (chosen, fixed))
    assert good > poor + 0.1 and fixed.sigma_ == bad
    np.testing.assert_array_equal(kind(sigma=chosen.sigma_).fit(points, similar=similar).metric_, chosen.metric_)


def test_with_no_pairs_the_ridge_is_the_eigenvalue_at_root_n():
    points = faint_noise()[0]
    variances = np.linalg.eigvalsh(np.cov(points.T))
    assert SDML().fit(points).sigma_ == pytest.approx(variances[-17] / variances.mean())
    assert SDML().fit(loud_noise(3)[0]).sigma_ == 1e-6


def test_judged_results_do_not_choose_the_ridge_that_gives_back_plain_distance():
    points, labels = loud_noise(3)
    similar, dissimilar = judged_lists(points, labels, 60)
    assert LRML().fit(points, similar=similar, dissimilar=dissimilar).sigma_ == 1e-6


@pytest.mark.parametrize("size", [2, 3, 12])
def test_labels_and_all_their_pairs_choose_one_ridge(size):
    points, labels = faint_noise()
    few = np.full(300, -1)
    few[np.argsort(labels)[: 20 * size]] = np.arange(20 * size)[::-1] // size
    pairs = np.argwhere(np.triu((few[:, None] == few) & (few >= 0), 1))
    assert SDML().fit(points, few).sigma_ == pytest.approx(SDML().fit(points, similar=pairs).sigma_)


def test_the_ridge_is_the_same_on_workers(client, tmp_path):
    points, labels = faint_noise()
    learner = Learner.of("lrml", {})
    feedback = Feedback.of(similar=sample_pairs(labels, 150))
    workspace = Workspace(Cluster(client), Scratch(open_files(tmp_path), "work"), GraphOptions(part_rows=70))
    found = learner.fit(Space(workspace, workspace.share(points)), feedback).attributes["sigma_"]
    assert found == pytest.approx(LRML().fit(points, similar=feedback.similar).sigma_)


@pytest.mark.parametrize("model", [LRML(mode="paper"), Mahalanobis(), TwoDSML(image_shape=(8, 8))], ids=repr)
def test_the_others_keep_the_least_ridge(model):
    points, labels = faint_noise()
    assert model.fit(points, labels).sigma_ == 1e-6


@pytest.mark.parametrize("model", [LRML(gamma_d=500), SDML(gamma_d=500), LRML(mode="paper", gamma_d=50)], ids=repr)
def test_an_indefinite_matrix_is_scaled_back_and_reported(model):
    with pytest.warns(UserWarning, match="indefinite"):
        moved = model.fit_transform(POINTS, **PAIRS)
    assert np.isfinite(moved).all()
    assert 0 < model.dissimilar_scale_ < 1


def test_cross_validation_smooths_more_when_the_noise_is_rough_and_makes_one_pass(monkeypatch):
    rng = np.random.default_rng(0)
    labels = np.arange(120) % 4
    passes = []
    original = method.accumulate
    monkeypatch.setattr(method, "accumulate", lambda *arguments: passes.append(1) or original(*arguments))

    def chosen(blur_signal, blur_noise):
        signal = ndimage.gaussian_filter(rng.normal(size=(4, 8, 8)), (0, blur_signal, blur_signal))
        noise = ndimage.gaussian_filter(rng.normal(size=(120, 8, 8)), (0, blur_noise, blur_noise))
        images = (signal / signal.std())[labels] + 3 * noise / noise.std()
        with pytest.warns(UserWarning, match="cross-validation"):
            return (
                TwoDSML(image_shape=(8, 8), zeta="cv")
                .fit(images.reshape(120, 64), similar=sample_pairs(labels, 80))
                .zeta_
            )

    assert chosen(2, 0) > chosen(0, 2)
    assert len(passes) == 2


@pytest.mark.parametrize(("shape", "message"), [(None, "grid"), ((5, 2), "12 features"), ((-1, -1), "12 features")])
def test_2dsml_without_a_grid_is_an_error(shape, message):
    with pytest.raises(InputError, match=message):
        TwoDSML(image_shape=shape).fit(POINTS)


def test_a_pair_counts_by_its_weight():
    weights = np.linspace(0.1, 5, 40)
    _, terms = accumulate(Space(Workspace(), POINTS), Feedback.of(similar=SIMILAR, similar_weights=weights), "pairs")
    differences = POINTS[SIMILAR[:, 0]] - POINTS[SIMILAR[:, 1]]
    np.testing.assert_allclose(terms.similar, differences.T * weights @ differences, atol=1e-8)
