"""The first stage: list the source, and refuse what cannot work before anything is written."""

import math
from dataclasses import dataclass
from functools import partial

from lsml_dask.arrays import Array
from lsml_dask.build.mixture import Mixture
from lsml_dask.errors import DamagedStore, InputError, check_limit
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pca import check_pca
from lsml_dask.features.registry import extractor_of, parse_extractor, recipe_of
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.guesses import check_kinds
from lsml_dask.ingest import guards
from lsml_dask.ingest.comparing import Comparison, compare
from lsml_dask.run.context import Run
from lsml_dask.run.plan import changed_settings, check_unchanged
from lsml_dask.settings import DEFAULT_DIM
from lsml_dask.sources.kinds import list_source
from lsml_dask.sources.listing import Listing
from lsml_dask.sources.memory import IN_MEMORY, list_given, list_kept
from lsml_dask.storage.commits import from_hex
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Recipe

MAX_ITEMS = 2**31 - 1


@dataclass(frozen=True)
class Survey:
    listing: Listing
    extractor: Extractor | None
    recipe: Recipe
    comparison: Comparison
    compared_with: Generation | None  # the previous generation, unless it is too damaged for that
    forgotten: Array  # the keys of the ids that are left out
    changed_settings: list[str]  # since the last fit, of those that it depends on

    @property
    def arrivals(self) -> int:
        """Count the items that are new, or are not as they were."""
        return len(self.comparison.unchanged.take(self.comparison.wanted.numbers()).missing())

    @property
    def departures(self) -> int:
        """Count the items of the previous generation that are gone, or are not as they were."""
        before = self.compared_with.manifest.items if self.compared_with else 0
        return before - len(self.comparison.unchanged.present())


def survey(run: Run) -> Survey:
    """List the source, and compare it with the previous generation."""
    listing = _listed(run)
    _check_size(run, len(listing), ())
    extractor = _extractor(run, listing.item_shape)
    recipe = recipe_of(extractor, listing.item_shape, listing.vector_facets)
    Mixture.before_feedback(recipe, run.resolved.settings.overrides.get("shares", {}))  # refuses an unknown facet
    check_kinds(recipe, run.resolved.settings.kind or [])
    changed = changed_settings(run.resolved, recipe, run.previous)
    check_unchanged(changed, run.request, run.resolved.settings)

    forgotten = _forgotten_keys(run, listing)
    skips = run.trusted.skips() if run.trusted else []
    compare_with = partial(compare, listing, skips=skips, forgotten=forgotten, redecode=run.request.redecode or [])
    previous = run.previous
    try:
        comparison = compare_with(previous, decoder=recipe.decoder)
    except DamagedStore:
        if not run.request.repair:
            raise
        previous = None
        comparison = compare_with(previous, decoder=recipe.decoder)

    wanted = len(comparison.wanted.numbers())
    guards.check_readable(run.given.source, wanted, listing.skips)
    if run.previous and not run.request.allow_removal:  # any of them may yet turn out to be an old item, renamed
        guards.check_survivors(run.given.source, run.previous.manifest.items, wanted)
    return Survey(listing, extractor, recipe, comparison, previous, forgotten, changed)


def _listed(run: Run) -> Listing:
    check = partial(_check_size, run)
    if run.given.arrays:
        return list_given(run.workspace, run.given.arrays, check)
    if run.given.source != IN_MEMORY:
        return list_source(run.workspace, run.given.source, run.resolved.settings, run.store.url, run.trusted, check)
    return list_kept(run.workspace, _holder_of_arrays(run))


def _holder_of_arrays(run: Run) -> Generation:
    """Return the generation that stands for an array which is no longer in memory: the last that was given one."""
    candidates = [*filter(None, [run.previous]), *run.store.current_generations(run.head).values()]
    if not candidates or candidates[0].manifest.source != IN_MEMORY:
        raise InputError("A store can be its own source only if it was built from an array in memory. Name the source.")
    holders = [generation for generation in candidates if generation.manifest.source == IN_MEMORY]
    return max(holders, key=lambda generation: generation.manifest.listed_at) if run.request.all_views else holders[0]


def _forgotten_keys(run: Run, listing: Listing) -> Array:
    """Return the keys of the forgotten ids.

    A row's number passes to the next row when it is deleted, so there only the content tells a forgotten item.
    """
    items = [item for item in run.head.forgotten if not (listing.numbered and item.contents)]
    keys = from_hex(key for item in items for key in item.keys)
    if run.given.source == IN_MEMORY and not run.given.arrays:  # what a generation holds is not forgotten
        return keys[_holder_of_arrays(run).rows_of(keys) < 0]
    return keys


def _check_size(run: Run, length: int, item_shape: tuple[int, ...]) -> None:
    check_limit(length, MAX_ITEMS, "items", "Split the archive.")
    if len(item_shape) == 1:
        check_limits(run, 1, None, item_shape, Feedback.of())  # the width alone: the rest binds only a refit


def _extractor(run: Run, item_shape: tuple[int, ...] | None) -> Extractor | None:
    settings = run.resolved.settings
    needs_grid = run.resolved.needs_grid
    extractor = None
    if item_shape is None or len(item_shape) > 1:
        default = "pixels" if item_shape or needs_grid else "ccv"
        extractor = parse_extractor(settings.features or default, settings.overrides)
        extractor = extractor.resolved(item_shape, _last_extractor(run))
    elif settings.features:
        run.journal.note(
            f"The source holds vectors, which are taken as they are: --features {settings.features} has no effect."
        )
    if needs_grid and (extractor is None or extractor.grid is None):
        given = "vectors" if extractor is None else f"{settings.features} features"
        raise InputError(
            f"2dsml needs a grid of pixels, and {given} have none. Use images with --features pixels, or lrml."
        )
    if needs_grid and settings.dim:
        raise InputError(f"2dsml needs the grid of pixels, which --dim {settings.dim} would destroy. Use --dim 0.")
    return extractor


def _last_extractor(run: Run) -> Extractor | None:
    """Return the view's last extractor or, for a new view, that of the first, whose segments it shares."""
    others = (other for name, other in run.store.current_generations(run.head).items() if name != run.store.view)
    last = run.previous or next(others, None)
    return extractor_of(last.manifest.recipe) if last else None


def check_limits(
    run: Run, length: int, extractor: Extractor | None, shape: tuple[int, ...] | None, feedback: Feedback
) -> None:
    """Refuse what no refit could learn, as far as that is known before an image has been described."""
    dim = DEFAULT_DIM if run.resolved.dim is None else run.resolved.dim
    width = math.prod((extractor.grid if extractor else shape) or [dim or 1])
    if dim and len(run.resolved.settings.vector_column or []) < 2:  # each facet has a PCA of its own
        check_pca(width)
    for learner in run.resolved.chain or []:
        learner.check(length, min(width, dim or width), feedback)
