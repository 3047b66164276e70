"""`lsml index`."""

import gc
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

import typer

from lsml_dask.cli.arguments import AsJson, SourcePath, with_flags
from lsml_dask.cli.terminal import print_json, progress_bars
from lsml_dask.errors import plural
from lsml_dask.settings import Request

if TYPE_CHECKING:
    from lsml_dask.run.outcome import Outcome


@with_flags(Request.model_fields)
def index(
    source: SourcePath,
    store: Annotated[str, typer.Option("--store", metavar="STORE", help="The folder or URL of the index.")],
    prefect: Annotated[bool, typer.Option("--prefect", help="Run as a Prefect flow.")] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Build or update an index.

    Only what is new is decoded, and a setting that is left out stays as it was in the last run.
    """
    with progress_bars() as progress:
        if prefect:
            from lsml_dask.flows.index import run_here as build
        else:
            from lsml_dask.run.job import build_index as build  # type: ignore[assignment]
        gc.freeze()  # as on the workers: a full collection would walk all that was just imported
        outcome = build(source, store, progress=progress, **options)
    if as_json:
        print_json(asdict(outcome))
    else:
        for result in (outcome, *outcome.other_views):
            view = f"View {result.view}: " if outcome.other_views else ""
            print(*filter(None, [view + summary(result), result.reason, result.verdict]), sep="\n")


def summary(outcome: "Outcome") -> str:
    """Say in one line which generation is current, and what happened to its items."""
    if not outcome.committed:
        return f"Nothing is new. Generation {outcome.generation} stays current, with {outcome.items:,} items."
    counts = {name: getattr(outcome, name) for name in ("added", "changed", "renamed", "removed", "decoded", "skipped")}
    happened = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return f"Generation {outcome.generation}: {plural(outcome.items, 'item')}{f' ({happened})' if happened else ''}."
