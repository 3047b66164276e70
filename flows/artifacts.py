"""What a flow run leaves in Prefect's interface."""

from typing import Any

from prefect.artifacts import create_table_artifact

from lsml_dask.run.outcome import Outcome
from lsml_dask.storage.store import Store

MAX_SKIPS_SHOWN = 200
_COUNTS = ("view", "generation", "committed", "refitted", "items", "added", "changed", "removed", "decoded", "skipped")


def leave_artifacts(outcome: Outcome, store: Store) -> None:
    skips = store.generation(outcome.generation).skips()[:MAX_SKIPS_SHOWN]
    scores = [score | {"settings": str(score["settings"] or "")} for score in outcome.scores]
    tables: dict[str, tuple[str, list[dict[str, Any]]]] = {
        "counts": ("What the run found.", [{name: getattr(outcome, name) for name in _COUNTS}]),
        "skipped": (
            f"{outcome.skipped} files were skipped; `lsml skipped` lists all.",
            [{"id": skip.id, "reason": skip.reason} for skip in skips],
        ),
        "method": (outcome.verdict, scores or [{"method": outcome.method, "chosen": True}]),
        "stage-times": ("Seconds.", [{"stage": stage, "seconds": s} for stage, s in outcome.seconds.items()]),
    }
    for key, (description, rows) in tables.items():
        create_table_artifact(rows, key=f"lsml-{key}", description=description)
