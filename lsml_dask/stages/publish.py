"""Write a generation that is its own base, and commit it."""

from dataclasses import dataclass, replace

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable, spans
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.projection import Projection
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.ids import Lookup
from lsml_dask.neighbors.space import Space
from lsml_dask.stages.features import Features
from lsml_dask.stages.ingest import Inventory
from lsml_dask.stages.learn import Embedded
from lsml_dask.stages.publication import Origin, drafted
from lsml_dask.stages.run import Run
from lsml_dask.stages.verdict import counted
from lsml_dask.storage import schema
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.generations import as_runs
from lsml_dask.storage.manifests import Checksums, FeedbackRead, GenerationManifest, Learning


@dataclass(frozen=True)
class _Writer:
    workspace: Workspace
    draft: Draft

    def table(self, spec: schema.Spec, table: Table, part_rows: int) -> None:
        parts, blank = spans(table.shape[0], part_rows), replace(self.draft, written={})
        for written in self.workspace.map(spec.name, _write_part, parts, blank, spec, table, part_rows):
            self.draft.written.update(written)

    def search_index(self, number: int, space: Space, ids: Table, id_rows: int) -> None:
        group, index = schema.space_group(number), space.cells.index
        self.table(schema.vectors_of(number), index.vectors, space.part_rows)
        self.table(schema.NAMES.under(group), self.workspace.permute(ids, space.cells.order, id_rows), id_rows)
        arrays = {
            schema.ROWS: space.cells.order,
            schema.STARTS: index.starts,
            schema.PROBE_RANKS: space.cells.probe_ranks,
        }
        if centroids := index.centroids:
            arrays[schema.CENTROIDS] = centroids.vectors[:]
            if centroids.centroids:
                arrays |= {schema.DISTRICTS: centroids.centroids.vectors[:], schema.DISTRICT_STARTS: centroids.starts}
        for spec, data in arrays.items():
            self.draft.write(spec.under(group), data)


@dataclass
class _StepWriter:
    draft: Draft
    group: str
    keeps_rows: bool = False

    def array(self, spec: schema.Spec, data: Array | None) -> None:
        self.draft.write(spec.under(self.group), data)

    def fitted_rows(self) -> None:
        self.keeps_rows = True


def _write_part(part: slice, blank: Draft, spec: schema.Spec, table: Table, part_rows: int) -> Checksums:
    (draft := replace(blank, written={})).write_part(spec, table[part], part.start, table.shape[0], part_rows)
    return draft.written


def _encode_ids(part: slice, ids: Table, out: WritableTable) -> None:
    out[part] = np.array([name.encode() for name in ids[part].tolist()], out.dtype)


def publish(
    run: Run, inventory: Inventory, origin: Origin, features: Features, embedded: Embedded
) -> GenerationManifest:
    with drafted(run, inventory, origin) as publication:
        draft, workspace, last = publication.draft, run.workspace, max(embedded.spaces)
        writer, count, lookup = _Writer(workspace, draft), len(inventory.keys), Lookup.of(inventory.keys)

        # As rows of one width, ids can be shuffled into each index's order like any other table.
        width = max(segment.longest_id for segment in inventory.segments)
        id_rows = workspace.light_part_rows(width)
        ids = workspace.table((count,), f"S{width}", id_rows)
        workspace.run("ids", _encode_ids, spans(count, id_rows), inventory.gathered(run, schema.IDS), ids)
        writer.table(schema.IDS, ids, id_rows)
        writer.table(schema.EMBEDDINGS, embedded.spaces[last].table, embedded.spaces[last].part_rows)
        for spec, data in {
            schema.KEYS: inventory.keys,
            schema.STAMPS: inventory.stamps,
            schema.MEMBERS: inventory.members,
            schema.ORDER: as_runs(inventory.source_order(np.arange(count))),
            schema.LOOKUP_KEYS: lookup.keys,
            schema.LOOKUP_ROWS: lookup.rows,
        }.items():
            draft.write(spec, data)

        if run.kept:
            learning, local_inputs = run.kept.manifest.learning, set[int]()
        else:
            learning, local_inputs = _write_chain(
                writer, inventory.feedback, origin.feedback, features.reduction, embedded
            )
        searched, first = sorted({0, last, *local_inputs}), schema.space_group(0)
        if features.space.found_neighbors is not None:
            writer.table(schema.GRAPH.under(first), features.space.found_neighbors, features.space.part_rows)
        if reused := features.reused:
            for spec in (spec.under(first) for spec in schema.SEARCH):
                if spec not in draft:
                    draft.share(reused, reused.keys_of(spec))
        for number in searched[bool(reused) :]:
            writer.search_index(number, embedded.spaces[number], ids, id_rows)
        probes = {number: embedded.spaces[number].cells.index.probes for number in searched}
        return publication.commit(learning, probes=probes)


def _write_chain(
    writer: _Writer, feedback: Feedback, read: FeedbackRead, reduction: Projection, embedded: Embedded
) -> tuple[Learning, set[int]]:
    """Also returns the numbers of the spaces that some step needs to search."""
    taught_rows = feedback.labelled, feedback.classes, feedback.similar, feedback.dissimilar, feedback.triplets
    for spec, data in zip(schema.TAUGHT, taught_rows, strict=True):
        writer.draft.write(spec, data)
    reduction.save(_StepWriter(writer.draft, schema.REDUCTION))
    steps, searched = [], set()
    for number, step in enumerate(embedded.steps):
        steps.append(step.save(own := _StepWriter(writer.draft, schema.step_group(number))))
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
