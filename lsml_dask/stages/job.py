"""The main job: survey, ingest, features, graph, learn, publish."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from lsml_dask.settings import Request
from lsml_dask.stages.features import features
from lsml_dask.stages.gc import gc
from lsml_dask.stages.graph import graph
from lsml_dask.stages.ingest import ingest
from lsml_dask.stages.inputs import inputs_of, is_current
from lsml_dask.stages.learn import learn
from lsml_dask.stages.publish import publish
from lsml_dask.stages.run import Run, StageProgress, open_run
from lsml_dask.stages.survey import survey
from lsml_dask.stages.verdict import without_refit
from lsml_dask.storage.sealed import Document

if TYPE_CHECKING:
    from distributed import Client


T = TypeVar("T")
StageRunner = Callable[[str, Callable[[], Any]], Any]


@dataclass(frozen=True)
class Outcome:
    """What a run did. `lsml index --json` prints it."""

    generation: int
    committed: bool  # False if nothing was new, and `generation` is the one that was already current
    items: int
    added: int
    changed: int
    removed: int
    decoded: int
    skipped: int
    method: str
    seconds: dict[str, float]
    tasks: int
    scores: list[Document] = field(default_factory=list)  # of the candidates, on hidden feedback
    notes: list[str] = field(default_factory=list)
    refitted: bool = False
    verdict: str = ""  # what it learned from, what it chose, and whether that helped


def build_index(
    source: str | os.PathLike[str],
    store: str | os.PathLike[str],
    *,
    client: "Client | None" = None,
    progress: StageProgress | None = None,
    **options: Any,
) -> Outcome:
    """Build or update an index, as `lsml index` does.

    Parameters
    ----------
    source : str or path
        A folder or URL of images, a catalogue, an array file, or a glob of shards.
    store : str or path
        The folder or URL of the index.
    client : distributed.Client, optional
        Runs the tasks, and is left running. By default, workers are started on this machine.
    progress : callable, optional
        `progress(stage, step, done, total)` is called as tasks finish.
    **options
        The flags of `lsml index`, with underscores. One that is left out stays as it was in the last run.

    Returns
    -------
    Outcome
        With the keys of `lsml index --json` as attributes.

    Examples
    --------
    >>> import numpy as np
    >>> np.save("vectors.npy", np.eye(5))
    >>> outcome = build_index("vectors.npy", "vectors.lsml", method="none", workers=0)
    >>> outcome.generation, outcome.added
    (1, 5)
    """
    with open_run(source, store, Request.of(options), client, progress) as run:
        return run_stages(run)


def run_stages(run: Run, runner: StageRunner = lambda name, work: work()) -> Outcome:
    """`runner(name, work)` calls each stage. It may call one again after a fault: no stage harms its inputs."""

    def stage(name: str, function: Callable[..., T], *inputs: Any) -> T:
        with run.stage(name):
            return runner(name, partial(function, run, *inputs))

    found = stage("survey", survey)
    inventory = stage("ingest", ingest, found)
    inputs, extractor, feedback_read = inputs_of(run, found, inventory), found.extractor, found.feedback_read
    del found  # the listing is the largest thing that the client holds
    if committed := not is_current(run, inputs):
        reduced = stage("features", features, inventory, extractor)
        stage("graph", graph, reduced.space)
        embedded = stage("learn", learn, inventory, reduced.space)
        manifest = stage("publish", publish, inventory, inputs, feedback_read, reduced.reduction, embedded)
    else:
        assert run.previous is not None
        manifest = run.previous.manifest
    if run.request.keep:
        stage("gc", gc, run.request.keep)
    return Outcome(
        generation=manifest.generation,
        committed=committed,
        **inventory.counts.model_dump(),
        method=manifest.method,
        seconds=run.seconds,
        tasks=run.workspace.tasks,
        scores=[score.model_dump() for score in manifest.scores],
        notes=run.notes,
        refitted=committed and not run.kept,
        verdict=without_refit(run.kept.fitted.manifest) if run.kept else manifest.verdict,
    )
