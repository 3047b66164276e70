"""What a run does with what it found: nothing, place the changes with the last fit, or fit anew."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lsml_dask.arrays import spans
from lsml_dask.build.place import rows_in_fit
from lsml_dask.build.unfamiliar import are_unfamiliar
from lsml_dask.errors import InputError, plural
from lsml_dask.features.registry import SCOPES
from lsml_dask.index.editions import Edition, rows_in_order
from lsml_dask.index.taught import (
    WAITING_MARKS,
    feedback_digest,
    has_more_marks,
    marks_of,
    published_feedback,
    taught_feedback,
)
from lsml_dask.ingest.facets import same_facets
from lsml_dask.ingest.recognising import Changes
from lsml_dask.methods.chains import AUTO
from lsml_dask.numbering import Numbering
from lsml_dask.run.remembered import Resolved
from lsml_dask.settings import Request, Settings
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Recipe

_MOST_DRIFT = 0.1  # of the items that the chain was fitted on
_BLOCK_ROWS = 1 << 18
_NO_BEARING_ON_A_FIT = {"metadata", "keep_column", "exclude", "host_connections"}

When = Literal["always", "auto", "never"]


@dataclass(frozen=True)
class Nothing:
    """The current generation is what this run would make."""


@dataclass(frozen=True)
class Place:
    reason: str
    drift: int  # the items that will have come, gone or changed since the fit
    unlearned: str = ""  # the feedback that is published without being learned


@dataclass(frozen=True)
class Refit:
    reason: str
    drift: int = 0
    steady: bool = False  # whether it stays as close to the last fit as the feedback allows


Plan = Nothing | Place | Refit


def when_to_refit(request: Request, settings: Settings) -> When:
    return "never" if request.no_refit else settings.refit or "auto"


def changed_settings(resolved: Resolved, recipe: Recipe, previous: Generation | None) -> list[str]:
    """Name the settings that the chain depends on, and that differ from those of the last fit."""
    if previous is None:
        return []
    fitted = previous.fitted.manifest
    fitted_settings = Settings(**fitted.settings)
    before = _fitting(fitted_settings)
    now = _fitting(resolved.settings)
    differs = {name: before[name] != now[name] for name in before}
    differs["features"] = not same_facets(recipe, fitted.recipe)
    differs["dim"] = resolved.settings.dim != fitted_settings.dim and resolved.dim != fitted.dim
    return [name for name, is_changed in differs.items() if is_changed]


def _fitting(settings: Settings) -> dict[str, object]:
    return {
        "method": settings.method or AUTO,
        "set": {scope: values for scope, values in settings.overrides.items() if scope not in SCOPES},
        "seed": settings.seed or 0,
        "cosine": bool(settings.cosine),
        "kind": settings.kind,
    }


def check_unchanged(changed: list[str], request: Request, settings: Settings) -> None:
    """Refuse new settings in a run that may not refit."""
    if changed and when_to_refit(request, settings) == "never":
        flag = "--no-refit" if request.no_refit else "--refit never"
        raise InputError(f"{flag} keeps the last model, so --{changed[0]} cannot change. Leave one of them out.")


def plan_repair(when: When, previous: Generation | None) -> Plan:
    """Plan a repair, which can trust nothing of the last generation, and so has nothing to compare."""
    if when == "never" and previous:
        return Place("", previous.manifest.drift)
    return Refit("Refitted for the repair." if when == "auto" else "")


def plan(when: When, previous: Generation | None, edition: Edition, changes: Changes, settings: list[str]) -> Plan:
    """Decide what to do with the edition. `settings` names those that have changed since the last fit."""
    if previous is None:
        return Refit("")
    if settings:
        return Refit(f"Refitted, since --{' and --'.join(settings)} changed." if when == "auto" else "")
    returned, unforgotten = _known_to_the_fit(previous, edition, changes)
    returned = max(returned, changes.returned)
    drift = max(0, previous.manifest.drift + edition.account.changes - 2 * returned)  # a return undoes a removal
    unlearned = "; ".join(_unlearned(previous, edition, changes))
    has_news = bool(edition.account.changes) or _bearing(previous.manifest.settings) != _bearing(
        edition.inputs.settings
    )

    if when == "always" and (has_news or unlearned or drift):
        return Refit("")
    if when == "auto" and unforgotten:
        return Refit("Refitted for the items that are no longer forgotten.")
    fitted_items = previous.fitted.manifest.items
    count = f"{plural(drift, 'item')} {'has' if drift == 1 else 'have'} changed since the fit of {fitted_items:,}"
    # What is gone tonight may only be away for a night, and then nothing should move.
    has_drifted = drift - edition.account.removed > _MOST_DRIFT * fitted_items
    if when == "auto" and has_drifted and (has_news or unlearned or drift >= fitted_items):
        return Refit(f"Refitted, since {count}, which is more than a tenth.", drift)
    if when == "auto" and _has_strangers(previous, edition, changes):
        return Refit("Refitted, since some of the new items are unlike any that were learned from.", drift)
    if when == "auto" and unlearned:
        return Refit(f"Refitted for the feedback: {unlearned}.", drift, steady=True)
    if _is_current(previous, edition, changes):
        return Nothing()
    if when == "never":
        return Place("", drift, unlearned)
    if not edition.account.changes:
        return Place("Did not refit: no picture and no feedback has changed.", drift)
    return Place(f"Did not refit: the feedback and settings are as they were, and {count}.", drift)


def _bearing(settings: dict[str, object]) -> dict[str, object]:
    return Settings.model_validate(settings).model_dump(exclude=_NO_BEARING_ON_A_FIT)


def _has_strangers(previous: Generation, edition: Edition, changes: Changes) -> bool:
    unseen = changes.lineage.recognised.missing()
    return bool(len(unseen)) and are_unfamiliar(edition.inventory.column(schema.DESCRIPTORS, unseen), previous)


def _known_to_the_fit(previous: Generation, edition: Edition, changes: Changes) -> tuple[int, int]:
    """Count the added items that the fit saw just as they are, and those that `forget` blanked in it."""
    added = changes.old_rows.missing()
    returned = blanked = 0
    for span in spans(len(added) if previous.manifest.drift else 0, _BLOCK_ROWS):
        keys, stamps = (edition.inventory.column(spec, added.cut(span))[:] for spec in (schema.KEYS, schema.STAMPS))
        returned += int((rows_in_fit(previous, keys, stamps) >= 0).sum())
        blanked += int((rows_in_fit(previous, keys, np.zeros_like(stamps)) >= 0).sum())
    return returned, blanked


def _unlearned(previous: Generation, edition: Edition, changes: Changes) -> list[str]:
    """Say in words which of the edition's feedback the last fit has not learned."""
    feedback = edition.feedback
    fitted = previous.fitted.manifest
    if news := edition.inputs.published.since(fitted.feedback):
        means_the_same = not previous.manifest.drift and feedback_digest(feedback) == fitted.side_digest
        return [] if means_the_same else news
    learned = taught_feedback(previous).renumbered(changes.old_rows.inverse(previous.manifest.items).__getitem__)
    if has_more_marks(feedback, learned) and _has_marks_unseen_by(previous.fitted, edition):
        return [WAITING_MARKS]
    common = feedback.with_labels(np.isin(feedback.labelled, learned.labelled))
    return [] if np.array_equal(common.classes, learned.classes) else ["pictures that were moved to another folder"]


def _has_marks_unseen_by(fitted: Generation, edition: Edition) -> bool:
    """Tell whether any mark is on an item that the fit did not have. One that has merely been away since, it had."""
    marked = np.unique(np.concatenate([marks.ravel() for marks in marks_of(edition.feedback)]))
    keys = edition.inventory.column(schema.KEYS, Numbering.of(marked))[:]
    learned = fitted[schema.KEYS][taught_feedback(fitted).taught]
    return not np.isin(keys, edition.aliases.follow(learned, fitted.manifest.created)).all()


def _is_current(previous: Generation, edition: Edition, changes: Changes) -> bool:
    """Tell whether the previous generation has these very items, settings, metadata and feedback."""
    manifest = previous.manifest
    inputs = edition.inputs
    feedback = edition.feedback
    if not rows_in_order(previous).equals(changes.lineage.unchanged):
        return False
    published = published_feedback(previous).renumbered(changes.old_rows.inverse(manifest.items).__getitem__)
    arrays = [[*marks_of(side), side.labelled, side.classes, side.names] for side in (feedback, published)]
    return (
        (manifest.source, manifest.metadata) == (inputs.source, inputs.metadata)
        and Settings(**manifest.settings) == Settings(**inputs.settings)
        and [(skip.id, skip.stamp) for skip in previous.skips()]
        == [(skip.id, skip.stamp) for skip in edition.inventory.skips]
        and all(map(np.array_equal, *arrays))
    )
