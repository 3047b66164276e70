"""The commands that look after a store."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from lsml_dask.cli.arguments import AsJson, GenerationNumber, StorePath, ViewName
from lsml_dask.cli.terminal import print_json, print_table, printable, say, score_lines
from lsml_dask.errors import InputError, plural
from lsml_dask.settings import DEFAULT_GRACE_HOURS

if TYPE_CHECKING:
    from lsml_dask.storage.store import Store


OnlyView = Annotated[str | None, typer.Option("--view", metavar="NAME", help="Only this view. The default is all.")]


def _generations(numbers: Sequence[int]) -> str:
    return f"generation{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}" if numbers else "no generation"


def _open(location: str, view: str | None) -> "Store":
    from lsml_dask.storage.store import Store

    return Store.open(location, view)


def info(store: StorePath, generation: GenerationNumber = None, view: ViewName = None, as_json: AsJson = False) -> None:
    """Describe the current generation."""
    from lsml_dask.search import status

    facts = status.info(_open(store, view).generation(generation))
    if as_json:
        print_json(facts)
        return
    notes, scores, verdict, unlearned = (facts.pop(name) for name in ("notes", "scores", "verdict", "unlearned"))
    notes += filter(None, [facts.pop("reason"), (facts.pop("checked") or {}).get("sentence")])
    notes += [f"Not learned yet: {change}." for change in unlearned]
    print_table(
        [name, ", ".join(f"{key}={v}" for key, v in value.items()) if isinstance(value, dict) else value]
        for name, value in facts.items()
    )
    for line in [*score_lines(scores), *notes, *filter(None, [verdict])]:
        print(printable(line))


def skipped(
    store: StorePath, generation: GenerationNumber = None, view: ViewName = None, as_json: AsJson = False
) -> None:
    """List the files that were left out, and why."""
    from lsml_dask.search.status import named_skips

    skips = named_skips(_open(store, view).generation(generation))
    if as_json:
        print_json([{"id": skip.id, "reason": skip.reason} for skip in skips])
    elif skips:
        print_table([skip.id, skip.reason] for skip in skips)
    else:
        say("No file was skipped.")


def history(store: StorePath, view: ViewName = None, as_json: AsJson = False) -> None:
    """List the commits, oldest first."""
    from lsml_dask.search import status

    entries = status.history(_open(store, view))
    if as_json:
        print_json(entries)
    else:
        marks = {True: "yes", False: ""}
        rows = ([marks[value] if isinstance(value, bool) else value for value in entry.values()] for entry in entries)
        print_table([list(entries[0]), *rows])


def rollback(
    store: StorePath,
    generation: Annotated[int, typer.Argument(metavar="GENERATION", help="As `lsml history` lists it.")],
    learning_only: Annotated[
        bool, typer.Option("--learning-only", help="Take only its learning, and keep today's items and metadata.")
    ] = False,
    view: ViewName = None,
    as_json: AsJson = False,
) -> None:
    """Make a kept generation current again."""
    from lsml_dask.run.rollback import rollback as roll_back
    from lsml_dask.search.status import feedback_since

    opened = _open(store, view)
    done = roll_back(opened, generation, learning_only=learning_only)
    current = opened.generation(done.generation)
    if newer := feedback_since(current):
        say(
            f"warning: The next `lsml index` will read the later feedback again, and may undo this rollback: "
            f"{'; '.join(newer)}. Mend the feedback first, or run it with --no-refit."
        )
    if as_json:
        print_json(asdict(done))
    elif learning_only:
        print(f"Generation {done.generation} is current: today's items, as generation {generation} had learned them.")
    else:
        how = "" if done.generation == generation else f" {current.manifest.reason}"
        print(f"Generation {done.generation} is current.{how}")
        if done.returned or done.left:
            print(f"Items that return to the index: {done.returned:,}. Items that leave it: {done.left:,}.")


def verify(store: StorePath, view: OnlyView = None, as_json: AsJson = False) -> None:
    """Check every byte of every kept generation."""
    from lsml_dask.storage.verify import verify as check

    verdict = check(_open(store, view), all_views=view is None)
    if as_json:
        print_json(asdict(verdict))
    else:
        for line in verdict.problems or [f"Whole. Checked {_generations(verdict.generations)}."]:
            print(printable(line))
    if not verdict.ok:
        say("error: The store is damaged. Roll back to a whole generation, or run `lsml index` with --repair.")
        raise typer.Exit(1)


def gc(
    store: StorePath,
    keep: Annotated[int, typer.Option(metavar="N", min=1, help="How many generations of each view to keep.")] = 3,
    grace_hours: Annotated[
        float, typer.Option(metavar="HOURS", min=0, help="Spare what was current, or was written, this lately.")
    ] = DEFAULT_GRACE_HOURS,
    view: OnlyView = None,
    as_json: AsJson = False,
) -> None:
    """Delete old generations, and what only they needed."""
    from lsml_dask.storage.collect import collect

    done = collect(_open(store, view), keep, grace_hours, all_views=view is None)
    if as_json:
        print_json(asdict(done))
        return
    print(f"Freed {done.bytes_freed / 2**20:,.1f} MiB. Kept {_generations(done.kept)}.")
    if done.spared:
        print(f"{len(done.spared)} of them for having been current in the last {grace_hours:g} hours (--grace-hours).")


def views(
    store: StorePath,
    drop: Annotated[
        str | None, typer.Option(metavar="NAME", help="Drop this view, with its clicks and history.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the notions of similar that the store keeps."""
    from lsml_dask.search import status

    if drop is not None:
        _open(store, drop).drop_view()
        say(f"Dropped the view {drop}. `lsml gc` will free what only it needed.")
    entries = status.views(_open(store, None))
    if as_json:
        print_json(entries)
    else:
        print_table([list(entries[0]), *(list(entry.values()) for entry in entries)])


def forget(
    store: StorePath,
    ids: Annotated[list[str], typer.Argument(metavar="ID...")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be rewritten.")] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Let later runs index these items again.")] = False,
    as_json: AsJson = False,
) -> None:
    """Erase items from every view and generation.

    The history stays without them, and later runs leave them out under any name. The source is not touched.
    """
    from lsml_dask.erase.forget import erase, plan_erasure, remember

    opened = _open(store, None)
    count = plural(len(ids), "item")
    facts: dict[str, object] = {"ids": ids, "dropped": {}, "rewritten": {}, "twins": []}
    if undo and dry_run:
        raise InputError("--undo erases nothing, so it has no --dry-run.")
    if undo:
        remember(opened, ids)
        done = f"The next `lsml index` will take {count} from the source again."
    else:
        erasure = plan_erasure(opened, ids)
        facts |= {"dropped": erasure.dropped, "rewritten": erasure.rewritten, "twins": erasure.traces.twins}
        for verb, by_view in (("rewrites", erasure.rewritten), ("drops", erasure.dropped)):
            for name, numbers in by_view.items():
                say(f"This {verb} {_generations(numbers)} of the view {name}.")
        if twins := erasure.traces.twins:
            say(
                f"warning: The same content stays in the store as {plural(len(twins), 'other item')}, such as "
                f"{twins[0]!r}. If that must go too, forget them as well; --json lists all."
            )
        if not dry_run:
            erase(erasure)
        done = "Nothing was changed." if dry_run else f"Erased {count}. Earlier exports and backups are not reached."
    if as_json:
        print_json(facts)
    else:
        print(done)
