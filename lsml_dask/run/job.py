"""The main job: survey, ingest, features, graph, learn, publish."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from lsml_dask.build.features import features
from lsml_dask.build.graph import graph
from lsml_dask.build.learn import learn
from lsml_dask.build.place import place, publish_delta
from lsml_dask.build.publication import Origin
from lsml_dask.build.publish import publish
from lsml_dask.index.deltas import fits_a_delta
from lsml_dask.ingest.inventory import ingest
from lsml_dask.ingest.metadata import Pending, keep_metadata
from lsml_dask.run.context import Run, StageProgress, open_run
from lsml_dask.run.gc import gc
from lsml_dask.run.given import Given
from lsml_dask.run.inputs import inputs_of, is_current
from lsml_dask.run.survey import survey
from lsml_dask.run.verdict import without_refit
from lsml_dask.settings import Request, Settings
from lsml_dask.storage.commits import DEFAULT_VIEW
from lsml_dask.storage.sealed import Document
from lsml_dask.storage.store import Store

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
    reason: str = ""  # why `--refit auto` did or did not refit
    view: str = DEFAULT_VIEW
    other_views: list["Outcome"] = field(default_factory=list)  # with `--all-views`


def build_index(
    source: str | os.PathLike[str] | Any,
    store: str | os.PathLike[str],
    *,
    ids: Iterable[Any] | None = None,
    client: "Client | None" = None,
    progress: StageProgress | None = None,
    **options: Any,
) -> Outcome:
    """Build or update an index, as `lsml index` does.

    Parameters
    ----------
    source : str, path, array, mapping or data frame
        A folder or URL of images, a catalogue, an array file, or a glob of shards. Or else vectors or a stack of
        images in memory: a NumPy or dask array, a mapping from id to vector, or a data frame. Later runs may then
        give the store itself as the source. Vectors are reduced to 60 principal components unless `dim` says
        otherwise (0 keeps all), and distance is Euclidean: scale them to unit length if you mean cosine.
    store : str or path
        The folder or URL of the index.
    ids : sequence, optional
        One for each row of an array in memory. They become text. By default, the row numbers.
    client : distributed.Client, optional
        Runs the tasks, and is left running. By default, workers are started on this machine.
    progress : callable, optional
        `progress(stage, step, done, total)` is called as tasks finish.
    **options
        The flags of `lsml index`, with underscores. One that is left out stays as it was in the last run.
        `labels`, `pairs`, `triplets` and `metadata` also take data frames, mappings and rows, which the store keeps.

    Returns
    -------
    Outcome
        With the keys of `lsml index --json` as attributes.

    Examples
    --------
    >>> import numpy as np
    >>> outcome = build_index(np.eye(3), "eye.lsml", ids=["a", "b", "c"], labels={"a": "jug", "b": "jug"}, workers=0)
    >>> outcome.generation, outcome.added
    (1, 3)
    """
    given = Given.of(source, ids, options)
    first = iter([given.tables])  # other views keep their own feedback

    def update(source: str, request: Request) -> Outcome:
        arrays = given.arrays if source == given.source else None
        with open_run(source, store, request, client, progress, arrays, next(first, {})) as run:
            return run_stages(run)

    return each_view(given.source, store, Request.of(given.options), update)


def each_view(
    source: str, store: str | os.PathLike[str], request: Request, update: Callable[[str, Request], Outcome]
) -> Outcome:
    """Update the view that the request names and then, with `all_views`, the others.

    Those keep their own settings but for `refit`. They follow the first to `source` if they had the same one.
    """
    if not request.all_views:
        return update(source, request)
    opened = Store.open(store, request.view, may_be_new=True)
    sources = {name: opened.at(v.path_of(v.generation)).manifest.source for name, v in opened.head().all_views.items()}
    first = request.view or next(iter(sources), DEFAULT_VIEW)
    outcome, shared = update(source, request.model_copy(update={"view": first})), sources.get(first)
    how = request.model_dump(exclude=(Settings.model_fields.keys() - {"refit"}) | {"view", "config", "unset"})
    others = [
        update(source if own == shared else own, Request(**how, view=name))
        for name, own in sources.items()
        if name != first
    ]
    return replace(outcome, other_views=others)


def run_stages(run: Run, runner: StageRunner = lambda name, work: work()) -> Outcome:
    """`runner(name, work)` calls each stage. It may call one again after a fault: no stage harms its inputs."""

    def stage(name: str, function: Callable[..., T], *inputs: Any) -> T:
        with run.stage(name):
            return runner(name, partial(function, run, *inputs))

    found = stage("survey", survey)
    run.kept = None if found.decision.refit else run.previous
    inventory = stage("ingest", ingest, found)
    is_new = any(isinstance(table, Pending) for table in found.metadata)
    metadata = stage("metadata", keep_metadata, found.metadata) if is_new else keep_metadata(run, found.metadata)
    origin = Origin(inputs_of(run, found, inventory, metadata), found.feedback_read, found.decision.reason)
    extractor = found.extractor
    del found  # and with it, the listing's tables
    committed = not is_current(run, origin.inputs, inventory)
    if committed and is_current(run, origin.inputs, inventory, metadata=False):
        run.kept, origin = run.previous, origin._replace(reason="Did not refit: only the metadata changed.")
        run.spare_workers(True)
    if committed and run.kept and run.trusted and fits_a_delta(run.kept, inventory.counts):
        placed, copies = stage("place", place, inventory, run.kept)
        manifest = stage("publish", publish_delta, inventory, origin, run.kept, placed, copies)
    elif committed:
        reduced = stage("features", features, inventory, extractor, origin.inputs.recipe)
        stage("graph", graph, inventory, reduced.space)
        embedded = stage("learn", learn, inventory, reduced.space)
        manifest = stage("publish", publish, inventory, origin, reduced, embedded)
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
        view=run.store.view,
        reason=origin.reason if committed else "",
        refitted=committed and not run.kept,
        verdict=without_refit(run.kept.fitted.manifest) if run.kept else manifest.verdict,
    )
