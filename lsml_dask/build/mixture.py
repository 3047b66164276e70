"""The shares of a view's facets: those that the user fixed, those that feedback sets, and what to call them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.errors import InputError
from lsml_dask.features.reduction import Reduction
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.methods.shares import explains, fixed_shares, learn_shares
from lsml_dask.methods.verdicts import sampled_verdicts
from lsml_dask.storage.manifests import VECTORS, Facet, Recipe

_MEANINGS = {"dino": "subject", "ccv": "colour", "siglip": "meaning"}


@dataclass(frozen=True)
class Mixture:
    """Each facet's share of the squared distance."""

    prior: Array  # before any feedback
    is_fixed: Array
    shares: Array
    is_understood: bool = False  # whether feedback was seen to agree with the shares

    @classmethod
    def before_feedback(cls, recipe: Recipe, settings: Mapping[str, Any]) -> "Mixture":
        """Give the first facet whatever `--set shares.FACET=X` leaves. Refuse shares that cannot apply."""
        prior = np.full(len(recipe.facets), np.nan)
        for name, share in fixed_shares(settings).items():
            prior[_facet_called(name, recipe)] = share
        is_fixed = ~np.isnan(prior)
        prior[~is_fixed] = 0
        if not is_fixed.all():
            prior[is_fixed.argmin()] = max(0, round(1 - prior.sum(), 6))
        if not prior.any():
            raise InputError("--set shares gives every facet a share of 0. Raise one, or --unset shares.FACET.")
        prior /= prior.sum()
        return cls(prior, is_fixed, prior)

    @property
    def can_learn(self) -> bool:
        """Tell whether there is a share to divide, and more than one facet to divide it among."""
        return bool(np.count_nonzero(~self.is_fixed) > 1 and self.prior[~self.is_fixed].any())

    @property
    def is_learned(self) -> bool:
        return not np.array_equal(self.shares, self.prior)


def learn_mixture(descriptors: Table, reduction: Reduction, feedback: Feedback, start: Mixture, seed: int) -> Mixture:
    """Divide the share that is not fixed among the other facets, as the feedback asks."""
    is_free = ~start.is_fixed
    verdicts = sampled_verdicts(descriptors, reduction.mixed(start.prior), feedback, seed)
    rest = start.prior[is_free].sum()
    prior = start.prior[is_free] / rest
    learned = learn_shares(verdicts._replace(distances=verdicts.distances[:, is_free]), prior)
    if learned is prior:
        return Mixture(start.prior, start.is_fixed, start.prior, explains(verdicts, start.prior))
    shares = start.prior.copy()
    shares[is_free] = rest * learned
    return Mixture(start.prior, start.is_fixed, shares, is_understood=True)


def meaning(facet: Facet) -> str:
    """Say in a word what a facet is about."""
    return facet.name if facet.extractor == VECTORS else _MEANINGS.get(facet.name, facet.name)


def _facet_called(name: str, recipe: Recipe) -> int:
    """Find a facet by its name or its meaning, as `--set` spells them."""
    for number, facet in enumerate(recipe.facets):
        if name in (word.lower().replace("-", "_") for word in (facet.name, meaning(facet))):
            return number
    names = ", ".join(facet.name for facet in recipe.facets)
    raise InputError(
        f"--set shares.{name}: these items have no such facet. They have: {names}. Add it with --features or "
        f"--vector-column, or drop the setting with --unset shares.{name}."
    )
