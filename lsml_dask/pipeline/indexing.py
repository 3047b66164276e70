"""The main job: survey, ingest, features, graph, learn, publish."""

import json
import logging
import os
from collections.abc import Callable
from dataclasses import asdict, astuple, dataclass, field
from functools import partial
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from lsml_dask.errors import CommitConflict
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.projection import Projection
from lsml_dask.feedback.reading import describe
from lsml_dask.pipeline import auto
from lsml_dask.pipeline.ingest import Collection, ingest
from lsml_dask.pipeline.methods import chain_name, learn_chain
from lsml_dask.pipeline.projecting import fit_reduction, project
from lsml_dask.pipeline.publish import GRAPH_NEIGHBORS, Fitted, gathered, publish
from lsml_dask.pipeline.run import Run, StageProgress, open_run
from lsml_dask.pipeline.space import Space
from lsml_dask.pipeline.survey import Survey, survey
from lsml_dask.search.generation import StoredModel
from lsml_dask.settings import Request
from lsml_dask.storage import schema
from lsml_dask.storage.collect import collect
from lsml_dask.storage.sealed import Document
from lsml_dask.tables import Array, Table, WritableTable, sample_rows

if TYPE_CHECKING:
    from distributed import Client

log = logging.getLogger(__name__)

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
    scores: list[Document] = field(default_factory=list)  # of auto's candidates
    notes: list[str] = field(default_factory=list)


def build_index(
    source: str | os.PathLike[str],
    store: str | os.PathLike[str],
    *,
    client: "Client | None" = None,
    progress: StageProgress | None = None,
    **options: Any,
) -> Outcome:
    """Index `source` into `store`, as `lsml index` does. `options` are its flags, with underscores.

    Tasks run on `client` if one is given, and it is left running. `progress(stage, step, done, total)` is called as
    tasks finish.
    """
    with open_run(source, store, Request.of(options), client, progress) as run:
        return run_stages(run)


def run_stages(run: Run, runner: StageRunner = lambda name, work: work()) -> Outcome:
    """`runner(name, work)` calls each stage. It may call one again after a fault: no stage harms its inputs."""

    def stage(name: str, function: Callable[..., T], *inputs: Any) -> T:
        with run.stage(name):
            return runner(name, partial(function, run, *inputs))

    found = stage("survey", survey)
    collection = stage("ingest", ingest, found)
    facts, extractor = _facts(run, found, collection), found.extractor
    del found  # the listing is the largest thing that the client holds
    if collection.skips:
        first = collection.skips[0]
        log.warning("%d skipped, such as %r: %s. `lsml skipped` lists all.", len(collection.skips), *first[:2])
    if committed := not _is_current(run, facts):
        reduction, space = stage("features", _features, collection, extractor)
        stage("graph", _graph, space)
        fitted = stage("learn", _place if run.request.no_refit else _learn, collection, space)
        generation = stage("publish", publish, collection, reduction, fitted, facts).generation
        method, scores = fitted.method, fitted.scores
    else:
        assert run.previous is not None
        generation, method, scores = (run.previous.manifest[name] for name in ("generation", "method", "scores"))
    if run.request.keep:
        stage("gc", _collect)
    details: Document = collection.counts | {
        "method": method,
        "seconds": run.seconds,
        "scores": scores,
        "notes": run.notes,
    }
    return Outcome(generation, committed, tasks=run.workspace.tasks, **details)


def _digest(*values: Any) -> str:
    digest = blake2b(digest_size=16)
    for value in values:
        data = value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value, sort_keys=True).encode()
        digest.update(len(data).to_bytes(8) + data)
    return digest.hexdigest()


def _facts(run: Run, found: Survey, collection: Collection) -> Document:
    """What the generation records of its inputs."""
    settings, skips = run.settings.model_dump(exclude_none=True), [(s.id, s.stamp) for s in collection.skips]
    return {
        "source": run.source,
        "root": found.listing.root,
        "shards": found.listing.shards,
        "settings": settings,
        "dim": run.dim,
        "recipe": found.recipe,
        "feedback": found.feedback,
        "items_digest": _digest(run.source, settings, found.recipe, collection.keys, collection.stamps, skips),
        "side_digest": None if run.request.no_refit else _digest(*astuple(collection.side)),
    }


def _is_current(run: Run, facts: Document) -> bool:
    compared = ["items_digest"] if run.request.no_refit else ["items_digest", "side_digest"]
    return run.trusted is not None and all(run.trusted.manifest[name] == facts[name] for name in compared)


def _features(run: Run, collection: Collection, extractor: Extractor | None) -> tuple[Projection, Space]:
    descriptors = gathered(run, collection, schema.DESCRIPTORS)
    if extractor:
        run.note(extractor.advice(descriptors[sample_rows(len(collection.keys), 64, 0)]))
    if run.request.no_refit:
        assert run.previous is not None
        reduction = StoredModel(run.previous).reduction
    else:
        reduction = fit_reduction(run.workspace, descriptors, run.dim)
    grid = extractor.grid if extractor and not run.dim else None
    return reduction, Space(run.workspace, project(run.workspace, descriptors, reduction), grid)


def _graph(run: Run, space: Space) -> None:
    space.graph(GRAPH_NEIGHBORS)


def _learn(run: Run, collection: Collection, space: Space) -> Fitted:
    chain, scores = run.chain, []
    if chain != []:
        run.note(describe(collection.side))
    if chain is None:
        choice = auto.choose(space, collection.side, run.settings.overrides)
        chain, scores = choice.chain, [asdict(score) for score in choice.scores]
        run.note(choice.note)
    model = learn_chain(space, collection.side, chain)
    for note in model.notes:
        run.note(note)
    return Fitted(chain_name(chain), dict(enumerate(model.spaces)), model.steps, scores)


def _place(run: Run, collection: Collection, space: Space) -> Fitted:
    """`--no-refit`: old items keep their embeddings, and the others are placed as queries are."""
    assert run.previous is not None
    workspace, manifest, old = run.workspace, run.previous.manifest, run.previous[schema.EMBEDDINGS]
    out = workspace.table((space.length, old.shape[1]), np.float32)
    shared = space.table, workspace.share(collection.old_rows), old, StoredModel(run.previous), out
    workspace.run("place", _place_part, workspace.parts(out), *shared)
    return Fitted(manifest["method"], {0: space, len(manifest["steps"]): Space(workspace, out)}, [], manifest["scores"])


def _place_part(
    part: slice, features: Table, old_rows: Table, old: Table, model: StoredModel, out: WritableTable
) -> None:
    rows: Array = old_rows[part]
    block = np.empty((len(rows), out.shape[1]), np.float32)
    block[rows >= 0] = old[rows[rows >= 0]]
    if (rows < 0).any():
        block[rows < 0] = model.embed(features[part][rows < 0])
    out[part] = block


def _collect(run: Run) -> None:
    assert run.request.keep is not None
    try:
        collect(run.store, run.request.keep, own=run.workspace.scratch)
    except CommitConflict as error:  # the index is committed, and the next gc will do
        log.warning("%s", error)
