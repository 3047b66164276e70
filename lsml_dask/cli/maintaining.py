"""The commands that look after a store."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from lsml_dask.cli.arguments import AsJson, GenerationNumber, StorePath
from lsml_dask.cli.terminal import print_json, print_table, printable, say, score_lines
from lsml_dask.settings import DEFAULT_GRACE_HOURS

if TYPE_CHECKING:
    from lsml_dask.storage.store import Store


def _open(location: str) -> "Store":
    from lsml_dask.storage.store import Store

    return Store.open(location)


def info(store: StorePath, generation: GenerationNumber = None, as_json: AsJson = False) -> None:
    """Describe the current generation."""
    from lsml_dask.search import status

    facts = status.info(_open(store).generation(generation))
    if as_json:
        print_json(facts)
        return
    notes, scores, verdict, unlearned = (facts.pop(name) for name in ("notes", "scores", "verdict", "unlearned"))
    notes += [f"Not learned yet: {change}." for change in unlearned]
    print_table(
        [name, ", ".join(f"{key}={v}" for key, v in value.items()) if isinstance(value, dict) else value]
        for name, value in facts.items()
    )
    for line in [*score_lines(scores), *notes, *filter(None, [verdict])]:
        print(printable(line))


def skipped(store: StorePath, generation: GenerationNumber = None, as_json: AsJson = False) -> None:
    """List the files that were left out, and why."""
    skips = _open(store).generation(generation).skips()
    if as_json:
        print_json([{"id": skip.id, "reason": skip.reason} for skip in skips])
    elif skips:
        print_table([skip.id, skip.reason] for skip in skips)
    else:
        say("No file was skipped.")


def history(store: StorePath, as_json: AsJson = False) -> None:
    """List the commits, oldest first."""
    from lsml_dask.search import status

    entries = status.history(_open(store))
    if as_json:
        print_json(entries)
    else:
        marks = {True: "yes", False: ""}
        rows = ([marks[value] if isinstance(value, bool) else value for value in entry.values()] for entry in entries)
        print_table([list(entries[0]), *rows])


def rollback(
    store: StorePath,
    generation: Annotated[int, typer.Argument(metavar="GENERATION", help="As `lsml history` lists it.")],
    as_json: AsJson = False,
) -> None:
    """Make a kept generation current again."""
    from lsml_dask.search.status import feedback_since

    opened = _open(store)
    commit = opened.rollback(generation)
    if newer := feedback_since(opened.generation(generation)):
        say(
            f"warning: The next `lsml index` will read the later feedback again, and may undo this rollback: "
            f"{'; '.join(newer)}. Mend the feedback first, or run it with --no-refit."
        )
    if as_json:
        print_json({"generation": generation, "commit": commit.number})
    else:
        print(f"Generation {generation} is current.")


def verify(store: StorePath, as_json: AsJson = False) -> None:
    """Check every byte of every kept generation."""
    from lsml_dask.storage.verify import verify as check

    verdict = check(_open(store))
    if as_json:
        print_json(asdict(verdict))
    else:
        for line in verdict.problems or [f"Whole. Generations checked: {', '.join(map(str, verdict.generations))}."]:
            print(printable(line))
    if not verdict.ok:
        say("error: The store is damaged. Roll back to a whole generation, or run `lsml index` with --repair.")
        raise typer.Exit(1)


def gc(
    store: StorePath,
    keep: Annotated[int, typer.Option(metavar="N", min=1, help="How many generations to keep.")] = 3,
    grace_hours: Annotated[
        float, typer.Option(metavar="HOURS", min=0, help="Spare what was current, or was written, this lately.")
    ] = DEFAULT_GRACE_HOURS,
    as_json: AsJson = False,
) -> None:
    """Delete old generations, and what only they needed."""
    from lsml_dask.storage.collect import collect

    done = collect(_open(store), keep, grace_hours)
    if as_json:
        print_json(asdict(done))
        return
    print(f"Freed {done.bytes_freed / 2**20:,.1f} MiB. Generations kept: {', '.join(map(str, done.kept))}.")
    if done.spared:
        print(f"{len(done.spared)} of them for having been current in the last {grace_hours:g} hours (--grace-hours).")
