"""Refuse a night on which an input has shrunk, which is more often an outage than a wish."""

from collections.abc import Mapping

import numpy as np

from lsml_dask.errors import InputError, plural
from lsml_dask.index.editions import items_of, rows_in_order
from lsml_dask.index.gathered import of_segments
from lsml_dask.numbering import Numbering
from lsml_dask.sources.find import vacated_folder
from lsml_dask.sources.images.formats import NO_DECODER
from lsml_dask.sources.images.isolated import NOT_FETCHED
from lsml_dask.storage import schema
from lsml_dask.storage.generations import FORGOTTEN, Generation, Skip

_MOST_RUNS_TRIED = 8
_MANY_ROWS = 10


def check_readable(source: str, count: int, skips: list[Skip]) -> None:
    """Refuse a source of which no item could be read."""
    if not count:
        example = f" {skips[0].id!r}, for one: {skips[0].reason}." if skips else ""
        raise InputError(f"There is no readable image in {source}.{example}")


def check_survivors(source: str, before: int, after: int) -> None:
    """Refuse to lose most items. An unmounted source looks like a deleted archive, and must never empty the index."""
    if 2 * after < before:
        raise InputError(
            f"{before - after:,} of the {before:,} indexed items are gone from {source} or cannot be read. "
            "If it is mounted and that is intended, add --allow-removal."
        )


def check_failed_reads(source: str, listed: int, skips: list[Skip], accepted: set[str]) -> None:
    """Refuse if most reads failed. A server that is away must not leave an index of the few pictures that came."""
    failed = [skip for skip in skips if _is_failed_read(skip) and skip.id not in accepted]
    if 2 * len(failed) > listed:
        raise InputError(
            f"{len(failed):,} of the {listed:,} pictures of {source} were not fetched, such as {failed[0].id!r}: "
            f"{failed[0].reason}. Run again when they can be read, or add --allow-removal to index the rest."
        )


def _is_failed_read(skip: Skip) -> bool:
    may_pass = not skip.stamp and not skip.reason.startswith((NO_DECODER, FORGOTTEN))
    return may_pass or skip.reason.startswith(NOT_FETCHED)


def check_rows(before: Mapping[str, int], now: Mapping[str, int]) -> None:
    """Refuse a table that has shrunk. One that is half written would unlearn labels, or let withdrawn items pass."""
    for path in sorted(before.keys() & now.keys()):
        is_halved = before[path] >= _MANY_ROWS and 2 * now[path] == before[path]
        if 2 * now[path] < before[path] or is_halved:
            raise InputError(
                f"{path} has {plural(now[path], 'row')}, and had {before[path]:,} in the last run. If it is being "
                "written, run again when it is whole. If that is intended, add --allow-removal."
            )


def vacated_folders(previous: Generation, old_rows: Numbering) -> list[str]:
    """Say which folders have taken their pictures with them, as a mount does that is away. The largest come first."""
    manifest = previous.manifest
    if manifest.recipe.item_shape:
        return []
    lost = items_of(previous).take(old_rows).inverse(manifest.items).missing()
    firsts, lengths = lost.runs[np.argsort(-lost.runs[:, 1], kind="stable")[:_MOST_RUNS_TRIED]].T
    ends = rows_in_order(previous)[np.column_stack([firsts, firsts + lengths // 2, firsts + lengths - 1]).ravel()]
    locations = of_segments(previous, schema.LOCATIONS)[ends].tolist()
    return list(filter(None, dict.fromkeys(vacated_folder(manifest.root, location) for location in locations)))
