"""What earlier formats stored, as today's records. No other module asks which format a store has."""

from lsml_dask.storage.sealed import Document


def upgraded_manifest(manifest: Document) -> Document:
    """The manifest of any folder, as this release would have written it."""
    if "recipe" not in manifest or "facets" in manifest["recipe"]:
        return manifest
    return manifest | {"recipe": _upgraded_recipe(manifest["recipe"])}


def _upgraded_recipe(recipe: Document) -> Document:
    """Formats 1 and 2 had one extractor, which is now the only facet."""
    facet = {"name": recipe["name"], "extractor": recipe["name"], "parameters": recipe["parameters"]}
    return {"facets": [facet], "item_shape": recipe["item_shape"]}
