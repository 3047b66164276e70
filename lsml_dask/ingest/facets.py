"""Compare recipes facet by facet, and read the facets that a segment has in common with another recipe."""

import numpy as np

from lsml_dask.arrays import Array, as_slice, groups
from lsml_dask.features.registry import essence
from lsml_dask.index.gathered import Segments, as_stored
from lsml_dask.storage import schema
from lsml_dask.storage.manifests import Recipe


def same_facets(one: Recipe, other: Recipe) -> bool:
    """Tell whether two recipes give an item the same descriptor."""
    same_parts = list(map(essence, one.facets)) == list(map(essence, other.facets))
    same_columns = one.has_pictures or len(one.facets) == 1 or one.columns == other.columns
    return one.item_shape == other.item_shape and same_parts and same_columns


def lacking_facets(stored: Recipe, wanted: Recipe) -> tuple[int, ...]:
    """Return the numbers of the wanted facets that descriptors of the stored recipe do not hold."""
    if same_facets(stored, wanted):
        return ()
    can_share = wanted.has_pictures and stored.item_shape == wanted.item_shape
    held = list(map(essence, stored.facets)) if can_share else []
    return tuple(number for number, facet in enumerate(wanted.facets) if essence(facet) not in held)


def split(descriptors: Array, recipe: Recipe) -> list[Array]:
    """Cut descriptors into their facets."""
    return [descriptors[:, columns] for columns in recipe.columns.values()]


def stored_descriptors(segments: Segments, members: Array, wanted: Recipe) -> Array:
    """Read these members' descriptors as a recipe lays them out. Their segments must have all of its facets."""
    numbers, rows = as_stored(members).T
    blocks = []
    places = []
    for number, at in groups(numbers):
        segment = segments.open(number)
        block = segment[schema.DESCRIPTORS][as_slice(rows[at])]
        if not same_facets(stored := segment.manifest.recipe, wanted):
            held = list(map(essence, stored.facets))
            parts = split(block, stored)
            block = np.hstack([parts[held.index(essence(facet))] for facet in wanted.facets])
        blocks.append(block)
        places.append(at)
    return np.concatenate(blocks)[np.argsort(np.concatenate(places))]


def with_facets(recipe: Recipe, numbers: tuple[int, ...]) -> Recipe:
    """Return the recipe with only these of its facets."""
    return recipe.model_copy(update={"facets": [recipe.facets[number] for number in numbers]})
