"""Whether a run fits its chain anew."""

from typing import NamedTuple

from lsml_dask.errors import InputError
from lsml_dask.features.registry import EXTRACTORS, interchangeable
from lsml_dask.methods.chains import AUTO
from lsml_dask.run.context import Run
from lsml_dask.settings import Settings
from lsml_dask.storage.manifests import FeedbackRead, GenerationManifest, Recipe

_DRIFT = 0.1  # of the items that the chain was fitted on


class Decision(NamedTuple):
    refit: bool
    reason: str = ""  # for `--refit auto`


def decide(run: Run, recipe: Recipe, feedback: FeedbackRead, changes: int) -> Decision:
    """`changes` counts the items that this run is about to add, change or remove."""
    if run.refit == "always" or run.previous is None:
        return Decision(True)
    if run.refit == "auto" and run.request.repair:
        return Decision(True, "Refitted for the repair.")
    manifest, fitted = run.previous.manifest, run.previous.fitted.manifest
    settings, unlearned = changed_settings(run, recipe, fitted), "; ".join(feedback.since(manifest.feedback))
    if run.refit == "never":
        if settings:
            flag = "--no-refit" if run.request.no_refit else "--refit never"
            raise InputError(f"{flag} keeps the last model, so --{settings[0]} cannot change. Leave one of them out.")
        run.note(unlearned and f"Without a refit, this feedback was not learned: {unlearned}.")
        return Decision(False)
    if settings:
        return Decision(True, f"Refitted, since --{' and --'.join(settings)} changed.")
    if unlearned:
        return Decision(True, f"Refitted for the feedback: {unlearned}.")
    drift = max(manifest.drift, abs(manifest.items - fitted.items)) + changes  # format 1 did not count
    count = f"{drift:,} item{'s have' if drift != 1 else ' has'} changed since the fit of {fitted.items:,}"
    if drift > _DRIFT * fitted.items:
        return Decision(True, f"Refitted, since {count}, which is more than a tenth.")
    return Decision(False, f"Did not refit: the feedback and settings are as they were, and only {count}.")


def changed_settings(run: Run, recipe: Recipe, fitted: GenerationManifest) -> list[str]:
    """Those that the chain depends on."""
    before, now = _fitting(Settings(**fitted.settings)), _fitting(run.settings)
    changed = {name: before[name] != now[name] for name in before}
    changed |= {"features": not interchangeable(recipe, fitted.recipe), "dim": run.dim != fitted.dim}
    return [name for name, differs in changed.items() if differs]


def _fitting(settings: Settings) -> dict[str, object]:
    overrides = {scope: values for scope, values in settings.overrides.items() if scope not in EXTRACTORS}
    return {"method": settings.method or AUTO, "set": overrides, "seed": settings.seed or 0}
