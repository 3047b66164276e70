"""A run with no refit and few changes: place only what is new, and publish it as a delta."""

from functools import partial

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.compute.workspace import Workspace
from lsml_dask.feedback.feedback import NO_PAIRS
from lsml_dask.neighbors.copies import CopyRule, find_copies
from lsml_dask.neighbors.nearest import as_points
from lsml_dask.neighbors.sorting import Cells
from lsml_dask.neighbors.space import Space
from lsml_dask.numbering import Numbering
from lsml_dask.index.gathered import Segments
from lsml_dask.index.chain import StoredChain
from lsml_dask.index.stored import StoredIndex
from lsml_dask.index.deltas import Placed, write_changes
from lsml_dask.ingest.inventory import Inventory
from lsml_dask.build.publication import Origin, drafted
from lsml_dask.run.context import Run
from lsml_dask.storage import schema
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import GenerationManifest

_TASK_ROWS = 8192


def place(run: Run, inventory: Inventory, kept: Generation) -> tuple[Placed, Array]:
    """The new items, and the pairs of rows that join them to their copies."""
    jobs = inventory.members.take(inventory.old_rows.missing()).batches(_TASK_ROWS)
    segments, chain = Segments.of(run.store.files, inventory.segments), StoredChain(kept)
    parts = [nothing_placed(kept), *run.workspace.map("place", _place, jobs, segments, chain)]
    placed = Placed(*map(np.concatenate, zip(*parts, strict=True)))
    return placed, _copies(run.workspace, kept, placed.features)  # while `chain` still holds the cells that it read


def nothing_placed(generation: Generation) -> Placed:
    ids, keys, stamps, embeddings = (
        generation[s][:0] for s in (schema.IDS, schema.KEYS, schema.STAMPS, schema.EMBEDDINGS)
    )
    return Placed(ids, keys, stamps, generation.base[schema.vectors_of(0)][:0], embeddings)


def _place(members: Numbering, segments: Segments, chain: StoredChain) -> Placed:
    specs = schema.IDS, schema.KEYS, schema.STAMPS, schema.DESCRIPTORS
    ids, keys, stamps, descriptors = (segments.gathered(members, spec)[:] for spec in specs)
    features = as_points(chain.reduction.apply(descriptors))
    return Placed(ids, keys, stamps, features, chain.embed(features))


def publish_delta(
    run: Run, inventory: Inventory, origin: Origin, kept: Generation, placed: Placed, copies: Array
) -> GenerationManifest:
    with drafted(run, inventory, origin) as publication:
        draft = publication.draft
        rows, deltas = write_changes(run.store, draft, kept, inventory.old_rows, inventory.members, placed, copies)
        draft.write(schema.ORDER, rows.take(inventory.listed).runs)
        return publication.commit(kept.manifest.learning, probes={}, base=kept.base.path, deltas=deltas)


def _copies(workspace: Workspace, kept: Generation, features: Array) -> Array:
    """Those of the placed items, by the base's rule. Their rows continue the old ones."""
    if not len(features) or schema.COPY_RULE not in kept.base:
        return NO_PAIRS
    space = Space(workspace, workspace.share(features), rows=Numbering.counting(len(features), kept.manifest.items))
    rule = CopyRule(*kept.base[schema.COPY_RULE][:].tolist())
    return find_copies(workspace, space.cells, rule, older=partial(_cells, kept))


def _cells(generation: Generation) -> Cells:
    space = StoredIndex(generation, 0)
    return Cells(space.index, space.rows)
