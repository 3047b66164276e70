"""What a flow run leaves in Prefect's interface."""

from prefect.artifacts import create_table_artifact

from lsml_dask.flows.outputs import Output
from lsml_dask.run.outcome import Outcome
from lsml_dask.storage.generations import Generation

MAX_SKIPS_SHOWN = 200
_COUNTS = (
    *("view", "generation", "committed", "refitted", "churn"),
    *("items", "added", "changed", "renamed", "removed", "decoded", "skipped"),
)


def show_run(outcome: Outcome, generation: Generation) -> None:
    """Leave tables of what the run found, skipped and learned, and of how long it took."""
    counts = {name: getattr(outcome, name) for name in _COUNTS}
    create_table_artifact([counts], key="lsml-counts", description="What the run found.")

    skips = [{"id": skip.id, "reason": skip.reason} for skip in generation.skips()[:MAX_SKIPS_SHOWN]]
    description = f"{outcome.skipped} files were skipped; `lsml skipped` lists all."
    create_table_artifact(skips, key="lsml-skipped", description=description)

    scores = [score | {"settings": str(score["settings"] or "")} for score in outcome.scores]
    methods = scores or [{"method": outcome.method, "chosen": True}]
    create_table_artifact(methods, key="lsml-method", description=outcome.verdict)

    times = [{"stage": stage, "seconds": seconds} for stage, seconds in outcome.seconds.items()]
    create_table_artifact(times, key="lsml-stage-times", description="Seconds.")


def show_output(output: Output, generation: Generation, contents: str) -> None:
    """Leave a table that says which generation a file now holds."""
    manifest = generation.manifest
    row = {"path": output.path, "view": manifest.view, "generation": manifest.generation, "holds": contents}
    create_table_artifact([row], key=f"lsml-{output.command}", description="A file that the run wrote.")
