"""Blank the vectors of erased items in a copy of a base, a delta or a fit."""

import re

import numpy as np

from lsml_dask.arrays import Array
from lsml_dask.index.chain import StoredChain
from lsml_dask.neighbors.nearest import as_points, exact_nearest
from lsml_dask.storage import schema
from lsml_dask.storage.drafts import Draft
from lsml_dask.storage.folders import Folder
from lsml_dask.storage.generations import Generation

FAR = 1e15  # takes the place of an erased vector, so that no new item is placed by it


def _spaces(layer: Folder) -> list[int]:
    """Return the numbers of the spaces of which a layer has a search index."""
    return sorted(
        int(found[1]) for key in layer.manifest.files if (found := re.fullmatch(r"search/(\d+)/rows/zarr.json", key))
    )


def _positions(layer: Folder, group: str, slots: Array) -> Array:
    return np.flatnonzero(np.isin(layer[schema.ROWS.under(group)][:], slots))


def blank_rows(draft: Draft, generation: Generation, rows: Array) -> None:
    """Blank the arrays that are by row. The keys stay, by which a later run tells that the fit lacks these items."""
    outputs = (schema.OUTPUTS.under(schema.step_group(number)) for number in range(len(generation.manifest.steps)))
    for spec in (schema.IDS, schema.STAMPS, schema.EMBEDDINGS, schema.FEATURES, *outputs):
        if spec in generation:
            draft.patch(generation, spec, rows, "" if spec.dtype == "str" else 0)


def blank_search_indexes(draft: Draft, layer: Folder, slots: Array) -> None:
    for group in map(schema.space_group, _spaces(layer)):
        positions = _positions(layer, group, slots)
        draft.patch(layer, schema.VECTORS.under(group), positions, FAR)
        draft.patch(layer, schema.NAMES.under(group), positions, "")


def blank_sketches(draft: Draft, generation: Generation, slots: Array) -> None:
    if schema.ROWS.under(schema.SKETCHES) in generation:
        positions = _positions(generation, schema.SKETCHES, slots)
        sketches = generation[schema.VECTORS.under(schema.SKETCHES)][positions]
        draft.patch(generation, schema.VECTORS.under(schema.SKETCHES), positions, 0)
        for spec in (schema.CENTROIDS, schema.DISTRICTS):
            _replace_centres(draft, generation, spec.under(schema.SKETCHES), as_points(sketches))


def blank_centres(draft: Draft, generation: Generation, rows: Array) -> bool:
    """Replace a centre that is one of the items, as that of a cluster of one is, by the nearest other centre.

    Return whether one of them was a landmark, since the chain then places new items less exactly.
    """
    if not len(rows):
        return False
    vectors = {}
    for number in _spaces(generation):
        group = schema.space_group(number)
        vectors[number] = generation[schema.vectors_of(number)][_positions(generation, group, rows)]
        for spec in (schema.CENTROIDS, schema.DISTRICTS):
            _replace_centres(draft, generation, spec.under(group), vectors[number])
    is_bent = False
    inputs = vectors[0]
    for number, step in enumerate(StoredChain(generation).steps if generation.refitted else []):
        is_bent |= _replace_centres(draft, generation, schema.LANDMARKS.under(schema.step_group(number)), inputs)
        inputs = as_points(step.apply(inputs))
    return is_bent


def _replace_centres(draft: Draft, generation: Generation, spec: schema.Spec, vectors: Array) -> bool:
    """Replace the centres that are any of these vectors, and return whether there were any."""
    if spec not in generation or not len(vectors):
        return False
    centres = generation[spec][:]
    is_item = exact_nearest(centres, vectors, 1).distances[:, 0] <= 1e-10 * np.mean(np.sum(centres**2, axis=1))
    if is_item.any():
        others = centres[~is_item] if not is_item.all() else np.zeros_like(centres[:1])
        draft.patch(
            generation, spec, np.flatnonzero(is_item), others[exact_nearest(centres[is_item], others, 1).rows[:, 0]]
        )
    return bool(is_item.any())
