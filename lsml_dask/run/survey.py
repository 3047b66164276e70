"""The first stage: list the source, read the feedback, and refuse what cannot work before anything is written."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from lsml_dask.errors import InputError, check_limit
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pca import check_pca
from lsml_dask.features.registry import parse_extractor, recipe_of
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.feedback.reading import FeedbackReader, Matcher, read_so_far
from lsml_dask.ingest.comparing import Comparison, compare
from lsml_dask.ingest.metadata import Pending, read_metadata
from lsml_dask.numbering import Numbering
from lsml_dask.run.context import Run
from lsml_dask.run.refitting import Decision, decide
from lsml_dask.sources.kinds import list_source
from lsml_dask.sources.listing import Listing
from lsml_dask.sources.memory import IN_MEMORY, list_given, list_kept
from lsml_dask.storage import clicks
from lsml_dask.storage.generations import Skip
from lsml_dask.storage.manifests import FeedbackRead, Recipe

MAX_ITEMS = 2**31 - 1


@dataclass(frozen=True)
class Survey:
    listing: Listing
    extractor: Extractor | None
    recipe: Recipe
    comparison: Comparison
    decision: Decision
    feedback: Feedback  # by the listing's rows; empty unless the run refits
    feedback_read: FeedbackRead
    metadata: list[str | Pending]


def survey(run: Run) -> Survey:
    run.spare_workers(True)
    listing = _listed(run)
    _check_size(run, len(listing), ())
    comparison = compare(run, listing)
    check_survivors(run, comparison.known.take(comparison.wanted.numbers()), listing.skips)
    extractor = _extractor(run, listing.item_shape)
    recipe, read = recipe_of(extractor, listing.item_shape), read_so_far(run.store, run.settings)
    decision, feedback = decide(run, recipe, read, _changes(run, listing, comparison)), Feedback.of()
    if decision.refit:
        feedback = _read_feedback(run, listing, read.batches)
        _check_limits(run, len(listing), extractor, listing.item_shape, feedback)
    metadata = read_metadata(run, listing)
    run.spare_workers(not decision.refit)
    return Survey(listing, extractor, recipe, comparison, decision, feedback, read, metadata)


def _listed(run: Run) -> Listing:
    check = partial(_check_size, run)
    if run.arrays:
        return list_given(run.workspace, run.arrays, check)
    if run.source != IN_MEMORY:
        return list_source(
            run.workspace, run.source, run.settings, run.store.url, run.trusted, partial(_check_size, run)
        )
    others = (run.store.at(view.path_of(view.generation)) for view in run.head.all_views.values())
    if (holder := run.previous or next(others, None)) is None or holder.manifest.source != IN_MEMORY:
        raise InputError("A store can be its own source only if it was built from an array in memory. Name the source.")
    return list_kept(run.workspace, holder)


def _check_size(run: Run, length: int, item_shape: tuple[int, ...]) -> None:
    check_limit(length, MAX_ITEMS, "items", "Split the archive.")
    if len(item_shape) == 1:
        _check_limits(run, 1, None, item_shape, Feedback.of())  # the width alone: the rest binds only a refit


def _changes(run: Run, listing: Listing, comparison: Comparison) -> int:
    """Files that were skipped last time will most likely be skipped again, and do not count."""
    if run.trusted is None:
        return len(listing)
    wanted = comparison.wanted.without(Numbering.of(np.array(list(comparison.skipped), np.int64))).numbers()
    kept = len(comparison.known.take(comparison.wanted).present())
    return len(comparison.old_rows.take(wanted).missing()) + run.trusted.manifest.items - kept


def check_survivors(run: Run, known: Numbering, skips: list[Skip]) -> None:
    """An unmounted source looks like a deleted archive, and must never empty the index.

    `known` gives the old row of each item that could be read.
    """
    if not len(known):
        example = f" {skips[0].id!r}, for one: {skips[0].reason}." if skips else ""
        raise InputError(f"There is no readable image in {run.source}.{example}")
    if run.previous and not run.request.allow_removal:
        before, kept = run.previous.manifest.items, len(known.present() if run.trusted else known)
        if 2 * kept < before:
            raise InputError(
                f"{before - kept:,} of the {before:,} indexed items are gone from {run.source} or cannot be read. "
                "If it is mounted and that is intended, add --allow-removal."
            )


def _extractor(run: Run, item_shape: tuple[int, ...] | None) -> Extractor | None:
    settings, extractor = run.settings, None
    if item_shape is None or len(item_shape) > 1:
        default = "pixels" if item_shape or run.needs_grid else "ccv"
        extractor = parse_extractor(settings.features or default, settings.overrides)
        extractor = extractor.resolved(item_shape, run.last_extractor)
    elif settings.features:
        run.note(
            f"The source holds vectors, which are taken as they are: --features {settings.features} has no effect."
        )
    if run.needs_grid and (extractor is None or extractor.grid is None):
        given = "vectors" if extractor is None else f"{settings.features} features"
        raise InputError(
            f"2dsml needs a grid of pixels, and {given} have none. Use images with --features pixels, or lrml."
        )
    if run.needs_grid and run.dim:
        raise InputError(f"2dsml needs the grid of pixels, which --dim {run.dim} would destroy. Use --dim 0.")
    return extractor


def _check_limits(
    run: Run, length: int, extractor: Extractor | None, shape: tuple[int, ...] | None, feedback: Feedback
) -> None:
    """As far as the width is known before an image has been described. Each method checks again when it runs."""
    width = math.prod((extractor.grid if extractor else shape) or [run.dim or 1])
    if run.dim:
        check_pca(width)
    for learner in run.chain or []:
        learner.check(length, min(width, run.dim or width), feedback)


def _read_feedback(run: Run, listing: Listing, batches: int) -> Feedback:
    settings = run.settings
    reader = FeedbackReader(Matcher(listing.lookup(), listing.root, lambda: listing.id_of(0)), settings)
    if settings.labels_from_folders:
        reader.add_labels("The folders", *zip(*listing.folders(), strict=True))
    for path in map(run.store.resolve, settings.labels or []):
        reader.add_label_file(path)
    for path in map(run.store.resolve, settings.pairs or []):
        reader.add_pair_file(path)
    for path in map(run.store.resolve, settings.triplets or []):
        reader.add_triplet_file(path)
    reader.add_clicks(clicks.standing(clicks.read_batches(run.store, 1, batches)))
    return reader.feedback()
