"""Write a generation that is its own base: every item's row, and a whole search index of each space."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lsml_dask.arrays import Array, Table, WritableTable
from lsml_dask.compute.exchange import scatter
from lsml_dask.compute.keys import sort_keys
from lsml_dask.compute.tables import Derived
from lsml_dask.compute.workspace import Workspace
from lsml_dask.index.editions import Inventory
from lsml_dask.index.gathered import as_stored
from lsml_dask.neighbors.index import CellIndex
from lsml_dask.neighbors.space import Space
from lsml_dask.storage import schema
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.generations import Generation
from lsml_dask.storage.manifests import Checksums, Layout


class _Part(NamedTuple):
    spec: schema.Spec
    table: Table
    rows: slice
    part_rows: int


@dataclass(frozen=True)
class TableWriter:
    """Writes tables to a draft in tasks. They are written together, so that no worker waits for the end of one."""

    workspace: Workspace
    draft: Draft
    _parts: list[_Part] = field(default_factory=list)

    def add(self, spec: schema.Spec, table: Table) -> None:
        parts = self.workspace.text_parts(table) if spec.dtype == "str" else self.workspace.light_parts(table)
        self._parts.extend(_Part(spec, table, part, parts[0].stop) for part in parts)

    def add_array(self, spec: schema.Spec, array: Array | None) -> None:
        """Add a small array, which travels with its task. Written here, it would keep every worker waiting."""
        if array is not None:
            self._parts.append(_Part(spec, array, slice(0, len(array)), len(array)))

    def add_cells(self, group: str, index: CellIndex) -> None:
        """Add where the cells of a search index start, and their centres."""
        self.add_array(schema.STARTS.under(group), index.starts)
        if centroids := index.centroids:
            self.add(schema.CENTROIDS.under(group), centroids.vectors)
            if districts := centroids.centroids:
                self.add_array(schema.DISTRICTS.under(group), districts.vectors[:])
                self.add_array(schema.DISTRICT_STARTS.under(group), centroids.starts)

    def flush(self) -> None:
        """Write all that was added."""
        for written in self.workspace.map("write", _write_part, self._parts, replace(self.draft, written={})):
            self.draft.written.update(written)
        self._parts.clear()


def _write_part(part: _Part, blank: Draft) -> Checksums:
    draft = replace(blank, written={})
    draft.write_part(part.spec, part.table[part.rows], part.rows.start, part.table.shape[0], part.part_rows)
    return draft.written


def write_base(
    writer: TableWriter, inventory: Inventory, spaces: Mapping[int, Space], same_features: Generation | None = None
) -> Layout:
    """Write the items in the source's order, with a search index of each space. The last space holds the embeddings.

    If a generation has the very same features, its search index of them is shared and not written again.
    """
    workspace = writer.workspace
    names, keys, stamps = inventory.gathered(workspace, schema.IDS, schema.KEYS, schema.STAMPS)
    ids = _of_one_width(workspace, names, max(segment.longest_id for segment in inventory.segments))
    lookup = sort_keys(workspace, keys).lookup
    writer.add(schema.EMBEDDINGS, spaces[max(spaces)].table)
    writer.add(schema.IDS, ids)
    writer.add(schema.KEYS, keys)
    writer.add(schema.STAMPS, stamps)
    writer.add(schema.MEMBERS, Derived(as_stored, workspace.share(inventory.members)))
    writer.add(schema.LOOKUP_KEYS, lookup.keys)
    writer.add(schema.LOOKUP_ROWS, lookup.rows)

    features = schema.space_group(0)
    if graph := spaces[0].found_graph:
        writer.add(schema.GRAPH.under(features), graph.neighbors)
    for number, space in spaces.items():
        if number or not same_features:
            _add_search_index(writer, number, space, ids)
    writer.flush()
    if same_features:
        unwritten = [spec.under(features) for spec in schema.SEARCH if spec.under(features) not in writer.draft]
        writer.draft.share(same_features, [key for spec in unwritten for key in same_features.keys_of(spec)])
    return Layout(probes={number: space.cells.index.probes for number, space in spaces.items()})


def _of_one_width(workspace: Workspace, names: Table, width: int) -> Table:
    """As rows of one width, ids can be shuffled into each index's order like any other table."""
    parts = workspace.text_parts(names)
    ids = workspace.table(names.shape, f"S{width}", parts)
    workspace.run("ids", _encode_ids, parts, names, ids)
    return ids


def _encode_ids(part: slice, ids: Table, out: WritableTable) -> None:
    out[part] = np.array([name.encode() for name in ids[part].tolist()], out.dtype)


def _add_search_index(writer: TableWriter, number: int, space: Space, ids: Table) -> None:
    group = schema.space_group(number)
    index = space.cells.index
    writer.add(schema.vectors_of(number), index.vectors)
    writer.add(schema.ROWS.under(group), space.cells.order)
    writer.add(schema.NAMES.under(group), scatter(writer.workspace, ids, space.positions) if index.centroids else ids)
    writer.add_cells(group, index)
    writer.add_array(schema.PROBE_RANKS.under(group), space.cells.probe_ranks)
