"""Write a generation that is its own base, and commit it."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable
from lsml_dask.compute.exchange import scatter
from lsml_dask.compute.keys import sort_keys
from lsml_dask.compute.tables import Derived
from lsml_dask.compute.workspace import Workspace
from lsml_dask.features.projection import Projection
from lsml_dask.feedback.feedback import Feedback
from lsml_dask.neighbors.copies import find_copies, fit_copy_rule
from lsml_dask.neighbors.space import Space
from lsml_dask.index.gathered import as_stored
from lsml_dask.build.features import Features
from lsml_dask.ingest.inventory import Inventory
from lsml_dask.build.learn import Embedded
from lsml_dask.build.publication import Origin, drafted
from lsml_dask.run.context import Run
from lsml_dask.run.verdict import counted
from lsml_dask.storage import schema
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.manifests import Checksums, FeedbackRead, GenerationManifest, Learning


class _Part(NamedTuple):
    spec: schema.Spec
    table: Table
    rows: slice
    part_rows: int


@dataclass(frozen=True)
class _Writer:
    """Tables are written together at the end, so that no worker waits for the last part of one."""

    workspace: Workspace
    draft: Draft
    _parts: list[_Part] = field(default_factory=list)

    def table(self, spec: schema.Spec, table: Table) -> None:
        parts = self.workspace.text_parts(table) if spec.dtype == "str" else self.workspace.light_parts(table)
        self._parts.extend(_Part(spec, table, part, parts[0].stop) for part in parts)

    def finish(self) -> None:
        for written in self.workspace.map("write", _write_part, self._parts, replace(self.draft, written={})):
            self.draft.written.update(written)

    def search_index(self, number: int, space: Space, ids: Table) -> None:
        group, index = schema.space_group(number), space.cells.index
        self.table(schema.vectors_of(number), index.vectors)
        self.table(schema.ROWS.under(group), space.cells.order)
        self.table(schema.NAMES.under(group), scatter(self.workspace, ids, space.positions) if index.centroids else ids)
        arrays = {schema.STARTS: index.starts, schema.PROBE_RANKS: space.cells.probe_ranks}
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


def _write_part(part: _Part, blank: Draft) -> Checksums:
    draft, (spec, table, rows, part_rows) = replace(blank, written={}), part
    draft.write_part(spec, table[rows], rows.start, table.shape[0], part_rows)
    return draft.written


def _encode_ids(part: slice, ids: Table, out: WritableTable) -> None:
    out[part] = np.array([name.encode() for name in ids[part].tolist()], out.dtype)


def publish(
    run: Run, inventory: Inventory, origin: Origin, features: Features, embedded: Embedded
) -> GenerationManifest:
    with drafted(run, inventory, origin) as publication:
        draft, workspace, last = publication.draft, run.workspace, max(embedded.spaces)
        writer, count = _Writer(workspace, draft), inventory.counts.items
        names, keys, stamps = inventory.gathered(run, schema.IDS, schema.KEYS, schema.STAMPS)

        # As rows of one width, ids can be shuffled into each index's order like any other table.
        width = max(segment.longest_id for segment in inventory.segments)
        ids = workspace.table((count,), f"S{width}", parts := workspace.text_parts(names))
        workspace.run("ids", _encode_ids, parts, names, ids)
        lookup = sort_keys(workspace, keys).lookup
        for spec, table in {
            schema.EMBEDDINGS: embedded.spaces[last].table,
            schema.IDS: ids,
            schema.KEYS: keys,
            schema.STAMPS: stamps,
            schema.MEMBERS: Derived(as_stored, workspace.share(inventory.members)),
            schema.LOOKUP_KEYS: lookup.keys,
            schema.LOOKUP_ROWS: lookup.rows,
        }.items():
            writer.table(spec, table)
        draft.write(schema.ORDER, inventory.listed.runs)
        _write_copies(workspace, draft, features)

        if run.kept:
            learning, local_inputs = run.kept.manifest.learning, set[int]()
        else:
            learning, local_inputs = _write_chain(
                writer, inventory.feedback, origin.feedback, features.reduction, embedded
            )
        searched, first = sorted({0, last, *local_inputs}), schema.space_group(0)
        if graph := features.space.found_graph:
            writer.table(schema.GRAPH.under(first), graph.neighbors)
        for number in searched[bool(features.reused) :]:
            writer.search_index(number, embedded.spaces[number], ids)
        writer.finish()
        if reused := features.reused:
            for spec in (spec.under(first) for spec in schema.SEARCH):
                if spec not in draft:
                    draft.share(reused, reused.keys_of(spec))
        probes = {number: embedded.spaces[number].cells.index.probes for number in searched}
        return publication.commit(learning, probes=probes)


def _write_copies(workspace: Workspace, draft: Draft, features: Features) -> None:
    if (reused := features.reused) and schema.COPY_RULE in reused:
        draft.share(reused, [*reused.keys_of(schema.COPY_RULE), *reused.keys_of(schema.COPY_LINKS)])
        return
    cells, graph = features.space.cells, features.space.found_graph
    draft.write(schema.COPY_RULE, rule := fit_copy_rule(workspace, cells))
    draft.write(schema.COPY_LINKS, find_copies(workspace, cells, rule, graph=graph))


def _write_chain(
    writer: _Writer, feedback: Feedback, read: FeedbackRead, reduction: Projection, embedded: Embedded
) -> tuple[Learning, set[int]]:
    """Also returns the numbers of the spaces that some step needs to search."""
    taught_rows = feedback.labelled, feedback.classes, feedback.similar, feedback.dissimilar, feedback.triplets
    for spec, data in zip(schema.TAUGHT, taught_rows, strict=True):
        writer.draft.write(spec, data)
    writer.draft.write(schema.CLASS_NAMES, feedback.names or None)
    reduction.save(_StepWriter(writer.draft, schema.REDUCTION))
    steps, searched = [], set()
    for number, step in enumerate(embedded.steps):
        steps.append(step.save(own := _StepWriter(writer.draft, schema.step_group(number))))
        if own.keeps_rows:
            searched.add(number)
        if own.keeps_rows and number + 1 < len(embedded.steps):  # the last step's outputs are the embeddings
            writer.table(schema.OUTPUTS.under(own.group), embedded.spaces[number + 1].table)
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
