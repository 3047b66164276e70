"""The tasks that write segments. Each describes only what the stock cannot give."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.errors import DamagedStore
from lsml_dask.features.describe import Described, describe
from lsml_dask.features.extractor import Extractor
from lsml_dask.index.gathered import Segments
from lsml_dask.ingest.facets import split, stored_descriptors, with_facets
from lsml_dask.ingest.stock import KnownFiles
from lsml_dask.numbering import Numbering
from lsml_dask.sources.listing import Batch
from lsml_dask.storage import schema
from lsml_dask.storage.contents import content_columns
from lsml_dask.storage.generations import FORGOTTEN, Skip
from lsml_dask.storage.manifests import Recipe, SegmentEntry
from lsml_dask.storage.segments import write_segment
from lsml_dask.storage.store import Store

Columns = dict[schema.Spec, Array]


@dataclass(frozen=True)
class Order:
    """What all the tasks of one ingest are told."""

    store: Store
    recipe: Recipe
    timeout: float  # for decoding one file
    forgotten: Array  # the hashes of content that must not be stored
    stock: Segments


class Written(NamedTuple):
    segment: SegmentEntry | None
    positions: Numbering  # in the task's batch, of the segment's items
    skips: list[Skip]
    described: int = 0  # how many of them had to be


def describe_batch(batch: Batch, order: Order, extractor: Extractor | None, known: KnownFiles | None) -> Written:
    """Write a segment of a batch's items. A file that the stock has under any name is not decoded."""
    known = known and known.in_memory()
    described = describe(batch, extractor, order.timeout, known and known.has)
    parts = [(described.positions, _computed(described, order.recipe))] if len(described.positions) else []
    if known and described.recognised:
        assert described.loaded.digests is not None
        members = known.members_of(described.loaded.digests[described.recognised])
        try:
            parts.append((np.array(described.recognised), _stored(order, members, order.recipe)))
        except DamagedStore:  # no commit vouches for the stock
            return describe_batch(batch, order, extractor, None)
    return _write(order, described, parts)


def complete_batch(
    job: tuple[Batch, Numbering], order: Order, extractor: Extractor, lacking: tuple[int, ...]
) -> Written:
    """Write a segment of items whose members in the stock lack some facets, and compute only those."""
    batch, members = job
    described = describe(batch, extractor, order.timeout)
    if not len(described.positions):
        return _write(order, described, [])
    present = tuple(number for number in range(len(order.recipe.facets)) if number not in lacking)
    columns = _stored(order, members[described.positions], with_facets(order.recipe, present))
    blocks = [
        *split(columns[schema.DESCRIPTORS], with_facets(order.recipe, present)),
        *split(described.descriptors, with_facets(order.recipe, lacking)),
    ]
    columns[schema.DESCRIPTORS] = np.hstack([blocks[at] for at in np.argsort([*present, *lacking])])
    return _write(order, described, [(described.positions, columns)])


def copy_rows(members: Numbering, store: Store, segments: Segments, recipe: Recipe) -> SegmentEntry:
    """Write a segment of rows that other segments have, with the facets of this recipe."""
    specs = [spec for spec in segments.open(members.firsts[0] >> 32).columns if spec != schema.DESCRIPTORS]
    columns = {spec: segments.gathered(members, spec)[:] for spec in specs}
    columns[schema.DESCRIPTORS] = stored_descriptors(segments, members[:], recipe)
    return write_segment(store, recipe, columns)


def _computed(described: Described, recipe: Recipe) -> Columns:
    columns = {schema.DESCRIPTORS: described.descriptors}
    if described.pixels is not None:
        columns[schema.PIXELS] = described.pixels
        if described.picture_hashes is not None and schema.CONTENTS in content_columns(recipe):
            columns[schema.CONTENTS] = described.picture_hashes
    return columns


def _stored(order: Order, members: Array, recipe: Recipe) -> Columns:
    """Read from the stock what `_computed` would give."""
    specs = [spec for spec in (schema.PIXELS, schema.CONTENTS) if spec in (schema.PIXELS, *content_columns(recipe))]
    columns = {spec: order.stock.gathered(members, spec)[:] for spec in specs}
    return columns | {schema.DESCRIPTORS: stored_descriptors(order.stock, members, recipe)}


def _write(order: Order, described: Described, parts: list[tuple[Array, Columns]]) -> Written:
    """Write the parts of a batch as one segment, in the batch's order, leaving out what was forgotten."""
    if not parts:
        return Written(None, Numbering.none(0), described.skips)
    positions, columns = parts[0]
    if len(parts) > 1:
        positions = np.concatenate([part_positions for part_positions, _ in parts])
        by_position = np.argsort(positions)
        positions = positions[by_position]
        columns = {spec: np.concatenate([part[spec] for _, part in parts])[by_position] for spec in columns}
    loaded = described.loaded
    facts = {schema.IDS: loaded.ids, schema.KEYS: loaded.keys, schema.STAMPS: loaded.stamps}
    facts |= {schema.LOCATIONS: loaded.locations}
    if schema.DIGESTS in content_columns(order.recipe):
        facts[schema.DIGESTS] = loaded.digests
    for spec, values in facts.items():
        columns[spec] = np.asarray(values, object if spec.dtype == "str" else None)[positions]

    is_forgotten = np.any([np.isin(columns[spec], order.forgotten) for spec in content_columns(order.recipe)], axis=0)
    skips = [*described.skips, *(Skip(f"{key:016x}", FORGOTTEN) for key in columns[schema.KEYS][is_forgotten].tolist())]
    if is_forgotten.any():
        positions = positions[~is_forgotten]
        columns = {spec: values[~is_forgotten] for spec, values in columns.items()}
    segment = write_segment(order.store, order.recipe, columns) if len(positions) else None
    return Written(segment, Numbering.of(positions), skips, int(np.isin(positions, described.positions).sum()))
