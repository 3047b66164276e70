"""2DSML and its family over a space. Each accumulates its terms once, then factors d×d matrices."""

from dataclasses import asdict, replace
from functools import partial

from lsml_dask.arrays import Array, sample_rows
from lsml_dask.errors import InputError
from lsml_dask.features.pca import MAX_WIDTH
from lsml_dask.features.projection import Projection
from lsml_dask.feedback.feedback import Feedback, Kind
from lsml_dask.methods.method import Fit, Method, check_width
from lsml_dask.methods.smooth2d.metric import roughness, solve_metric, weight
from lsml_dask.methods.smooth2d.options import (
    FamilyOptions,
    LrmlOptions,
    MahalanobisOptions,
    SparseOptions,
    TwoDsmlOptions,
)
from lsml_dask.methods.smooth2d.terms import accumulate
from lsml_dask.methods.smooth2d.validation import choose_sigma, choose_zeta
from lsml_dask.neighbors.space import Space

MAX_SPARSE_WIDTH = 2048


def check_metric(length: int, width: int, feedback: Feedback, options: FamilyOptions) -> None:
    check_width(length, width, feedback, options, MAX_SPARSE_WIDTH if getattr(options, "sparsity", 0) else MAX_WIDTH)


def check_propagated(length: int, width: int, feedback: Feedback, options: FamilyOptions) -> None:
    """Refuse what `check_metric` does, and more pairs than can be spread over the graph."""
    check_metric(length, width, feedback, options)
    feedback.count_all_similar()


def check_2dsml(length: int, width: int, feedback: Feedback, options: TwoDsmlOptions) -> None:
    (check_propagated if options.graph == "propagated" else check_metric)(length, width, feedback, options)


def fit_family(space: Space, feedback: Feedback, options: FamilyOptions, graph: str) -> Fit:
    """Fit a member that has no smoothness term. With `graph="none"`, this is Mahalanobis distance."""
    return _fit(space, feedback, TwoDsmlOptions(**asdict(options), zeta=0.0), graph, None)


def fit_2dsml(space: Space, feedback: Feedback, options: TwoDsmlOptions) -> Fit:
    if space.grid is None:
        raise InputError("2DSML needs features that form a grid of pixels. Give image_shape, or use LRML.")
    return _fit(space, feedback, options, options.graph, roughness(space.grid))


def _fit(space: Space, feedback: Feedback, options: TwoDsmlOptions, graph: str, rough: Array | None) -> Fit:
    spread, terms = accumulate(space, feedback, graph)
    notes = []
    if options.zeta == "cv" and rough is not None:
        zeta = choose_zeta(space, feedback, terms, rough, options)
        options = replace(options, zeta=zeta)
        how = "was chosen by cross-validation" if zeta else "is the default: there were no pairs to validate it on"
        notes.append(f"zeta = {weight(options, 'zeta'):g} {how}.")
    if options.sigma is None and options.mode == "default" and options.zeta == 0:  # smoothness does a ridge's work
        options = replace(options, sigma=choose_sigma(space, feedback, terms, options))
    metric = solve_metric(terms, rough, options)
    if metric.dissimilar_scale < 1:
        notes.append(
            f"Dissimilar pairs made the matrix indefinite, so their weight was scaled by {metric.dissimilar_scale:g}."
        )
    if not metric.converged:
        notes.append("The sparse solver did not converge, so the dense metric is used. Try a larger sparsity.")
    attributes = {
        "metric_": metric.factor @ metric.factor.T if metric.sparse is None else metric.sparse,
        "dissimilar_scale_": metric.dissimilar_scale,
        "sigma_": weight(options, "sigma"),
        **({} if rough is None else {"zeta_": weight(options, "zeta")}),
    }
    step = Projection(spread.mean, metric.factor)
    if options.normalize:
        step = step.normalized(space.table[sample_rows(space.length, 1024, space.workspace.seed)])
    return Fit(step, notes=notes, attributes=attributes)


_member = partial(Method, step=Projection, check=check_metric, uses=Kind.SIMILAR | Kind.DISSIMILAR | Kind.WEIGHTS)

TWO_DSML = _member(TwoDsmlOptions, fit_2dsml, check=check_2dsml, needs_grid=True)
LRML = _member(LrmlOptions, partial(fit_family, graph="neighbors"))
SDML = _member(SparseOptions, partial(fit_family, graph="pairs"))
S3ML = _member(SparseOptions, partial(fit_family, graph="propagated"), check=check_propagated)
MAHALANOBIS = _member(MahalanobisOptions, partial(fit_family, graph="none"), uses=Kind(0))
