"""Write a generation and commit it."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.compute.tables import Table, WritableTable
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.projection import Projection
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.ids import Lookup
from lsml_dask.neighbors.space import Space
from lsml_dask.stages.graph import GRAPH_NEIGHBORS
from lsml_dask.stages.ingest import Inventory
from lsml_dask.stages.learn import Embedded
from lsml_dask.stages.run import Run
from lsml_dask.stages.verdict import counted
from lsml_dask.storage import schema
from lsml_dask.storage.folders import Draft
from lsml_dask.storage.manifests import Checksums, FeedbackRead, GenerationManifest, Inputs, Learning
from lsml_dask.storage.store import GENERATIONS
from lsml_dask.version import __version__


class _Writer:
    def __init__(self, workspace: Workspace, draft: Draft) -> None:
        self.workspace, self.draft, self.written = workspace, draft, Checksums()

    def array(self, spec: schema.Spec, data: Any) -> None:
        if data is not None:
            self.written |= self.draft.write(spec, data)

    def table(self, spec: schema.Spec, table: Table, part_rows: int, renumber: Table | None = None) -> None:
        parts = spans(table.shape[0], part_rows)
        for checksums in self.workspace.map(
            spec.name, _write_part, parts, self.draft, spec, table, part_rows, renumber
        ):
            self.written |= checksums

    def search_index(self, group: str, space: Space, ids: Table, id_rows: int) -> int:
        index, order = space.cells.index, space.cells.order
        self.table(schema.VECTORS.under(group), index.vectors, space.part_rows)
        self.table(schema.NAMES.under(group), self.workspace.permute(ids, order, id_rows), id_rows)
        self.array(schema.ROWS.under(group), order)
        self.array(schema.STARTS.under(group), index.starts)
        if centroids := index.centroids:
            self.array(schema.CENTROIDS.under(group), centroids.vectors[:])
            if centroids.centroids:
                self.array(schema.DISTRICTS.under(group), centroids.centroids.vectors[:])
                self.array(schema.DISTRICT_STARTS.under(group), centroids.starts)
        return index.probes


@dataclass
class _StepWriter:
    writer: _Writer
    group: str
    keeps_rows: bool = False

    def array(self, spec: schema.Spec, data: Array | None) -> None:
        self.writer.array(spec.under(self.group), data)

    def fitted_rows(self) -> None:
        self.keeps_rows = True


def _write_part(
    part: slice, draft: Draft, spec: schema.Spec, table: Table, part_rows: int, renumber: Table | None
) -> Checksums:
    block = table[part] if renumber is None else renumber[:][table[part]]
    return draft.write_part(spec, block, part.start, table.shape[0], part_rows)


def _encode_ids(part: slice, ids: Table, out: WritableTable) -> None:
    out[part] = np.array([name.encode() for name in ids[part].tolist()], out.dtype)


def publish(
    run: Run, inventory: Inventory, inputs: Inputs, read: FeedbackRead, reduction: Projection, embedded: Embedded
) -> GenerationManifest:
    began, number, workspace = time.perf_counter(), run.head.latest_generation + 1, run.workspace
    writer = _Writer(workspace, run.store.draft(GENERATIONS, f"{number:06d}-"))
    features, last = embedded.spaces[0], max(embedded.spaces)

    # As rows of one width, ids can be shuffled into each index's order like any other table.
    width = max(segment.longest_id for segment in inventory.segments)
    id_rows = workspace.light_part_rows(width)
    ids = workspace.table((features.length,), f"S{width}", id_rows)
    workspace.run("ids", _encode_ids, spans(features.length, id_rows), inventory.gathered(run, schema.IDS), ids)
    writer.table(schema.IDS, ids, id_rows)
    writer.table(schema.FEATURES, features.table, features.part_rows)
    writer.table(schema.EMBEDDINGS, embedded.spaces[last].table, embedded.spaces[last].part_rows)
    by_row = workspace.permute(features.graph(GRAPH_NEIGHBORS).neighbors, features.positions, features.part_rows)
    writer.table(schema.GRAPH, by_row, features.part_rows, renumber=features.order)
    del by_row
    for spec, data in _small_arrays(inventory).items():
        writer.array(spec, data)

    if run.kept:
        learning, local_inputs = run.kept.manifest.learning, set[int]()
    else:
        learning, local_inputs = _write_chain(writer, inventory.feedback, read, reduction, embedded)
    searched = sorted({0, last, *local_inputs})
    probes = {i: writer.search_index(schema.space_group(i), embedded.spaces[i], ids, id_rows) for i in searched}
    manifest = GenerationManifest(
        **dict(inputs),
        **dict(learning),
        **dict(inventory.counts),
        generation=number,
        created=time.time(),
        written_by=__version__,
        segments=inventory.segments,
        probes=probes,
        notes=run.notes,
        seconds=run.seconds | {"publish": round(time.perf_counter() - began, 3)},
    )
    writer.draft.seal(writer.written, manifest)
    run.store.commit(run.head.switch_to(number, writer.draft.path), "index")
    return manifest


def _small_arrays(inventory: Inventory) -> dict[schema.Spec, Any]:
    lookup = Lookup.of(inventory.keys)
    return {
        schema.KEYS: inventory.keys,
        schema.STAMPS: inventory.stamps,
        schema.MEMBERS: inventory.members,
        schema.LOOKUP_KEYS: lookup.keys,
        schema.LOOKUP_ROWS: lookup.rows,
    } | {spec: [skip[field] for skip in inventory.skips] for field, spec in enumerate(schema.SKIPS)}


def _write_chain(
    writer: _Writer, feedback: Feedback, read: FeedbackRead, reduction: Projection, embedded: Embedded
) -> tuple[Learning, set[int]]:
    """Also returns the numbers of the spaces that some step needs to search."""
    taught_rows = feedback.labelled, feedback.classes, feedback.similar, feedback.dissimilar, feedback.triplets
    for spec, data in zip(schema.TAUGHT, taught_rows, strict=True):
        writer.array(spec, data)
    reduction.save(_StepWriter(writer, schema.REDUCTION))
    steps, searched = [], set()
    for number, step in enumerate(embedded.steps):
        steps.append(step.save(own := _StepWriter(writer, schema.step_group(number))))
        if own.keeps_rows:
            searched.add(number)
        if own.keeps_rows and number + 1 < len(embedded.steps):  # the last step's outputs are the embeddings
            outputs = embedded.spaces[number + 1]
            writer.table(schema.OUTPUTS.under(own.group), outputs.table, outputs.part_rows)
    learning = Learning(
        model=writer.draft.path,
        method=embedded.method,
        steps=steps,
        feedback=read,
        taught=counted(feedback),
        scores=embedded.scores,
        verdict=embedded.verdict,
    )
    return learning, searched
