"""The first stage: list the source, read the feedback, and refuse what cannot work before anything is written."""

import math
from dataclasses import dataclass

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError, check_limit
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pca import check_pca
from lsml_dask.features.registry import parse_extractor, recipe_of
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.feedback.reading import FeedbackReader, Matcher, file_digest
from lsml_dask.ids import Lookup
from lsml_dask.settings import Settings
from lsml_dask.sources.kinds import list_source
from lsml_dask.sources.listing import Listing
from lsml_dask.stages.run import Run
from lsml_dask.storage import clicks, schema
from lsml_dask.storage.manifests import FeedbackRead, GenerationManifest, Recipe

MAX_ITEMS = 2**31 - 1


@dataclass(frozen=True)
class Survey:
    listing: Listing
    extractor: Extractor | None
    recipe: Recipe
    feedback: Feedback  # by the listing's rows
    feedback_read: FeedbackRead


def survey(run: Run) -> Survey:
    listing = list_source(run.source, run.settings, run.store.url, run.workspace.map, run.trusted)
    check_limit(len(listing.keys), MAX_ITEMS, "items", "Split the archive.")
    lookup = listing.lookup()
    check_survivors(run, listing.keys[listing.stamps != 0], listing)
    extractor = _extractor(run, listing.item_shape)
    recipe = recipe_of(extractor, listing.item_shape)
    feedback, feedback_read = _read_feedback(run, listing, lookup)
    if run.kept:
        _check_same_chain(run, run.kept.manifest, recipe)
        if unlearned := feedback_read.since(run.kept.manifest.feedback):
            run.note(f"Without a refit, this feedback was not learned: {'; '.join(unlearned)}.")
    else:
        _check_limits(run, len(listing.keys), extractor, listing.item_shape, feedback)
    return Survey(listing, extractor, recipe, feedback, feedback_read)


def check_survivors(run: Run, keys: Array, listing: Listing) -> None:
    """An unmounted source looks like a deleted archive, and must never empty the index."""
    if not len(keys):
        example = f" {listing.skips[0].id!r}, for one: {listing.skips[0].reason}." if listing.skips else ""
        raise InputError(f"There is no readable image in {run.source}.{example}")
    if run.previous and not run.request.allow_removal:
        before = run.previous.manifest.items
        kept = (Lookup.of(keys).exact(run.trusted[schema.KEYS][:]) >= 0).sum() if run.trusted else len(keys)
        if 2 * kept < before:
            raise InputError(
                f"{before - kept:,} of the {before:,} indexed items are gone from {run.source} or cannot be read. "
                "If it is mounted and that is intended, add --allow-removal."
            )


def _extractor(run: Run, item_shape: tuple[int, ...] | None) -> Extractor | None:
    settings, extractor = run.settings, None
    if item_shape is None or len(item_shape) > 1:
        default = "pixels" if item_shape or run.needs_grid else "ccv"
        extractor = parse_extractor(settings.features or default, settings.overrides).resolved(item_shape)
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


def _check_same_chain(run: Run, kept: GenerationManifest, recipe: Recipe) -> None:
    old, new = Settings(**kept.settings), run.settings
    changed = [name for name in ("method", "seed") if getattr(old, name) != getattr(new, name)]
    changed += ["set"] * (old.overrides != new.overrides)
    changed += ["features"] * (recipe != kept.recipe)
    changed += ["dim"] * (run.dim != kept.dim)
    if changed:
        raise InputError(f"--no-refit keeps the last model, so --{changed[0]} cannot change. Leave one of them out.")


def _read_feedback(run: Run, listing: Listing, lookup: Lookup) -> tuple[Feedback, FeedbackRead]:
    settings, batches = run.settings, clicks.count_batches(run.store)
    digests = {path: file_digest(path) for path in settings.feedback_files}
    reader = FeedbackReader(Matcher(lookup, listing.root, lambda: listing.ids(np.arange(1))[0]))
    if settings.labels_from_folders:
        folders = listing.folders()
        reader.add_labels("The folders", listing.ids(np.arange(len(folders))), folders)
    for path in settings.labels or []:
        reader.add_label_file(path)
    for path in settings.pairs or []:
        reader.add_pair_file(path)
    for path in settings.triplets or []:
        reader.add_triplet_file(path)
    reader.add_clicks(clicks.standing(clicks.read_batches(run.store, 1, batches)))
    return reader.feedback(), FeedbackRead(files=digests, batches=batches, folders=bool(settings.labels_from_folders))
