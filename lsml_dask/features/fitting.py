"""Fit the reduction of every facet, in one pass over the descriptors."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, block_rows, sample_rows, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.passes import moment_parts
from lsml_dask.features.pca import Moments, check_pca, pca, recentring
from lsml_dask.features.projection import Projection, has_unit_rows, unit_rows
from lsml_dask.features.reduction import ReducedFacet, Reduction
from lsml_dask.features.width import SAMPLE_ROWS, WIDTHS, choose_width


class Wanted(NamedTuple):
    """What is asked of one facet's reduction."""

    name: str
    columns: slice
    dim: int | None  # 0 for no PCA, and None to let the data decide
    most: int = WIDTHS[-1]  # axes that the data may decide on

    @property
    def needs_sample(self) -> bool:
        return self.dim is None and self.columns.stop - self.columns.start > WIDTHS[0]


@dataclass(frozen=True)
class _Seen:
    """What the pass has found in one facet of some rows."""

    moments: Moments
    is_unit: bool  # whether every row has unit length
    sample: tuple[Array, ...]  # in pieces

    def __add__(self, other: "_Seen") -> "_Seen":
        return _Seen(self.moments + other.moments, self.is_unit and other.is_unit, self.sample + other.sample)


def fit_reduction(
    workspace: Workspace,
    descriptors: Table,
    wanted: Sequence[Wanted],
    *,
    cosine: bool = False,
    check: Callable[[slice, float], None] | None = None,
) -> Reduction:
    """Fit each facet's PCA. Before that, `check` is given the facet's columns and its variance."""
    for facet in wanted:
        if facet.dim != 0:
            check_pca(facet.columns.stop - facet.columns.start)
    sampled = sample_rows(descriptors.shape[0], SAMPLE_ROWS, 0)
    parts = moment_parts(workspace, descriptors)
    jobs = [(part, sampled[slice(*np.searchsorted(sampled, [part.start, part.stop]))]) for part in parts]
    found = reduce(_merged, workspace.map("moments", _look, jobs, descriptors, wanted, cosine))
    facets = []
    for facet, seen in zip(wanted, found, strict=True):
        if check:
            check(facet.columns, seen.moments.variance)
        facets.append(_reduced(facet, seen, to_unit=cosine or seen.is_unit))
    return Reduction(tuple(facets))


def _look(job: tuple[slice, Array], descriptors: Table, wanted: Sequence[Wanted], cosine: bool) -> list[_Seen]:
    part, sampled = job

    def in_block(span: slice) -> list[_Seen]:
        block = descriptors[span]
        chosen = sampled[(span.start <= sampled) & (sampled < span.stop)] - span.start
        seen = []
        for facet in wanted:
            rows = unit_rows(block[:, facet.columns].astype(np.float64)) if cosine else block[:, facet.columns]
            sample = (rows[chosen],) if facet.needs_sample else ()
            seen.append(_Seen(Moments.of(rows, full=facet.dim != 0), has_unit_rows(rows), sample))
        return seen

    return reduce(_merged, map(in_block, spans(part.stop, block_rows(descriptors.shape[1]), part.start)))


def _merged(first: list[_Seen], second: list[_Seen]) -> list[_Seen]:
    return [a + b for a, b in zip(first, second, strict=True)]


def _reduced(facet: Wanted, seen: _Seen, *, to_unit: bool) -> ReducedFacet:
    moments = seen.moments
    dim = facet.dim
    if dim == 0:
        return ReducedFacet(facet.name, facet.columns, recentring(moments), to_unit, _root(moments.variance), dim)
    projection = pca(moments, dim or facet.most)
    if dim is None:
        dim = min(choose_width(np.concatenate(seen.sample), projection), facet.most) if seen.sample else WIDTHS[0]
    axes = projection.matrix
    assert axes is not None
    axes = np.ascontiguousarray(axes[:, :dim])
    spread = _root(np.sum(axes * (moments.covariance @ axes)))
    reduced = ReducedFacet(facet.name, facet.columns, Projection(moments.mean, axes), to_unit, spread, dim)
    # So few items have fewer axes than any width, and say nothing of the archive that they will grow into.
    return replace(reduced, dim=facet.dim) if moments.count <= WIDTHS[0] else reduced


def _root(variance: float) -> float:
    return math.sqrt(variance) or 1.0
