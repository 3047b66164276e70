"""The stages ahead of the plan: survey the source, describe what is new, and read the feedback and the metadata."""

import logging
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np

from lsml_dask.errors import DamagedStore, plural
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.index.editions import Edition, Inventory
from lsml_dask.index.taught import published_feedback
from lsml_dask.ingest import guards
from lsml_dask.ingest.compaction import compacted
from lsml_dask.ingest.facets import same_facets
from lsml_dask.ingest.inventory import Describing, take_inventory
from lsml_dask.ingest.recognising import Changes, recognise
from lsml_dask.run.context import Run
from lsml_dask.run.lessons import Lessons
from lsml_dask.run.renames import aliases_so_far, aliases_tonight, find_returns
from lsml_dask.run.survey import Survey, check_limits, survey
from lsml_dask.settings import DEFAULT_DECODE_TIMEOUT
from lsml_dask.sources.images.formats import NO_DECODER
from lsml_dask.sources.memory import IN_MEMORY
from lsml_dask.storage.aliases import Aliases
from lsml_dask.storage.generations import FORGOTTEN, Skip
from lsml_dask.storage.manifests import Account, FeedbackRead, Inputs

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Intake:
    """The items of the next generation, and what the run is told about them."""

    inventory: Inventory
    changes: Changes
    aliases: Aliases
    decoded: int
    lessons: Lessons


def surveyed(run: Run, stack: ExitStack) -> tuple[Survey, Lessons | None]:
    """Survey the source, and read the tables too, so that a bad one is refused before anything is decoded.

    They wait if an item may turn out to be renamed, back or forgotten, since that decides which rows name it.
    """
    found = survey(run)
    misses_items = run.previous is not None and run.previous.manifest.published.unmatched > 0
    if found.arrivals and (found.departures or misses_items or len(run.head.forgotten_contents)):
        return found, None
    lessons = Lessons(run, found.listing, aliases_so_far(run), found.forgotten, stack)
    if run.previous is None or found.changed_settings:
        check_limits(run, len(found.listing), found.extractor, found.listing.item_shape, lessons.taught.feedback)
    elif lessons.sources.since(run.previous.manifest.published):
        _ = lessons.taught
    return found, lessons


def take_in(run: Run, found: Survey, lessons: Lessons | None, stack: ExitStack) -> Intake:
    """Describe the items that the store does not have, and find how all of them differ from the last generation's."""
    request = run.request
    listing = found.listing
    reusable = run.trusted if run.trusted and same_facets(run.trusted.manifest.recipe, found.recipe) else None
    size = request.chunk_size or listing.batch_rows(found.extractor.most_rows if found.extractor else None)
    timeout = request.decode_timeout or DEFAULT_DECODE_TIMEOUT
    how = Describing(found.recipe, found.extractor, request.device, size, timeout)
    inventory, described = take_inventory(run.workspace, run.store, run.head, listing, found.comparison, reusable, how)

    guards.check_readable(run.given.source, len(inventory), inventory.skips)
    changes = _changes(run, found, inventory)
    if not request.allow_removal:
        accepted = {skip.id for skip in found.comparison.skipped.values()}
        guards.check_failed_reads(run.given.source, len(listing), inventory.skips, accepted)
        guards.check_survivors(run.given.source, changes.old_count, len(changes.old_rows.present()))
    returns = find_returns(run, inventory, found.recipe, changes, described)
    aliases = aliases_tonight(run, inventory, changes, returns)
    if run.previous:
        since_the_fit = [back for back in returns if back.earlier.manifest.fit == run.previous.manifest.fit]
        changes = replace(changes, returned=sum(len(back.items) for back in since_the_fit))
    if lessons is None:
        forgotten = [skip.key for skip in inventory.skips if skip.reason == FORGOTTEN]
        lessons = Lessons(run, listing, aliases, np.union1d(found.forgotten, np.array(forgotten, np.uint64)), stack)
    if reusable and (len(changes.lineage.unchanged.missing()) or changes.counts["removed"]):
        inventory = compacted(run.workspace, run.store, found.recipe, inventory, size)
    _tell_of_losses(run, inventory.skips, changes)
    return Intake(inventory, changes, aliases, described if listing.item_shape is None else 0, lessons)


def _changes(run: Run, found: Survey, inventory: Inventory) -> Changes:
    if found.compared_with is None:
        return Changes.all_new(len(inventory))
    comparison = found.comparison
    rows = inventory.listed.present()
    same_id = comparison.same_id.take(rows)
    unchanged = comparison.unchanged.take(rows)
    redecoded = inventory.listed.take(comparison.redecoded).numbers()
    candidates = unchanged.put(redecoded, redecoded).missing()
    arguments = run.workspace, found.compared_with, inventory, found.recipe, same_id, unchanged
    try:
        return recognise(*arguments, candidates)
    except DamagedStore:
        if not run.request.repair:
            raise
        return recognise(*arguments, candidates.cut(slice(0)))


def _tell_of_losses(run: Run, skips: list[Skip], changes: Changes) -> None:
    if run.trusted and changes.counts["removed"]:
        for finding in guards.vacated_folders(run.trusted, changes.old_rows):
            run.journal.note(f"{finding}. If it is a mount that is away, its pictures will return to their places.")
    for reason, count in Counter(skip.reason for skip in skips if skip.reason.startswith(NO_DECODER)).items():
        run.journal.note(f"{plural(count, 'file')} {'was' if count == 1 else 'were'} skipped, with {reason}.")
    if skips:
        example = "one" if skips[0].reason == FORGOTTEN else repr(skips[0].id)
        log.warning("%d skipped, such as %s: %s. `lsml skipped` lists all.", len(skips), example, skips[0].reason)


def edition_of(run: Run, found: Survey, intake: Intake, metadata: list[str], *, in_full: bool = False) -> Edition:
    """Gather what the next generation is to hold. A refit needs the feedback `in_full`, with its weights."""
    lessons = intake.lessons
    inventory = intake.inventory
    carried = None if in_full else _carried_feedback(run, intake)
    if carried:
        feedback, read, rows_read = carried
    else:
        feedback = lessons.taught.feedback.renumbered(inventory.listed.__getitem__)
        read = lessons.taught.read
        rows_read = lessons.taught.rows_read
        if len(feedback.taught) < len(lessons.taught.feedback.taught):  # some of its items could not be read
            read = read.model_copy(update={"unmatched": read.unmatched + 1})
    is_listed_anew = run.given.source != IN_MEMORY or run.given.arrays
    inputs = Inputs(
        view=run.store.view,
        source=run.given.source,
        root=found.listing.root,
        shards=found.listing.shards,
        settings=lessons.settings.model_dump(exclude_none=True),
        dim=run.resolved.dim,
        recipe=found.recipe,
        listed_at=time.time() if is_listed_anew or not run.previous else run.previous.manifest.listed_at,
        published=read,
        rows_read=rows_read | lessons.metadata_rows,
        metadata=metadata,
    )
    account = Account(**intake.changes.counts, decoded=intake.decoded, skipped=len(inventory.skips))
    return Edition(inventory, inputs, feedback, intake.aliases, account)


def _carried_feedback(run: Run, intake: Intake) -> tuple[Feedback, FeedbackRead, dict[str, int]] | None:
    """Return the feedback that the last generation published, if reading it again could give nothing else.

    That spares an ordinary night the sorting of every id.
    """
    previous = run.trusted
    changes = intake.changes
    if previous is None or len(changes.renamed):
        return None
    manifest = previous.manifest
    settings = intake.lessons.settings
    read = manifest.published
    may_match_more = (read.unmatched or read.folders) and changes.counts["added"]
    if intake.lessons.sources.since(read) or may_match_more or settings.id_column != manifest.settings.get("id_column"):
        return None
    published = published_feedback(previous)
    if len(published.labelled) and not published.names:
        return None
    feedback = published.renumbered(changes.old_rows.inverse(manifest.items).__getitem__)
    lost = len(published.taught) - len(feedback.taught)
    rows_read = {path: rows for path, rows in manifest.rows_read.items() if path in settings.feedback_files}
    return feedback, read.model_copy(update={"unmatched": read.unmatched + lost}), rows_read
