"""What earlier formats stored, as today's records. No other module asks which format a store has.

A reader gets these in memory, so a store may be read-only. The next run writes today's records for good.
"""

import re
from collections.abc import Callable

import numpy as np

from lsml_dask.arrays import Array, Table
from lsml_dask.storage import schema
from lsml_dask.storage.contents import picture_hashes
from lsml_dask.storage.sealed import Document

_FIRST_DECODER = 1  # ignored colour profiles, and clipped deep TIFFs
_SECOND_DECODER = 2
_ALWAYS_PREPARED_RIGHTLY = ("facebook/dinov2-", "openai/clip-", "google/siglip", "google/vit-", "microsoft/resnet-")
_SAME_IN_EVERY_DECODER = (".bmp", ".gif", ".pbm", ".pgm", ".ppm")


def upgraded_commit(commit: Document) -> Document:
    """Return a commit as this release would have written it. Format 2 knew a forgotten item by one key alone."""
    forgotten = [{"keys": [item]} if isinstance(item, str) else item for item in commit.get("forgotten", [])]
    return commit | {"forgotten": forgotten}


def upgraded_manifest(manifest: Document) -> Document:
    """Return the manifest of any folder as this release would have written it."""
    if "recipe" not in manifest or "facets" in manifest["recipe"]:
        return manifest
    if "generation" in manifest:
        return _upgraded_generation(manifest)
    decoder = _SECOND_DECODER if "created" in manifest else _FIRST_DECODER
    return manifest | {"recipe": _upgraded_recipe(manifest["recipe"], decoder)}


def _upgraded_recipe(recipe: Document, decoder: int) -> Document:
    """Make the one extractor of formats 1 and 2 the only facet."""
    facet = {"name": recipe["name"], "extractor": recipe["name"], "parameters": recipe["parameters"]}
    if recipe["name"] in ("hf", "onnx"):
        facet |= _upgraded_model(recipe["name"], dict(recipe["parameters"]))
    return {"facets": [facet], "item_shape": recipe["item_shape"], "decoder": decoder}


def _upgraded_model(extractor: str, parameters: Document) -> Document:
    """Give version 0 to a model's vectors if they may be wrong, so that the next run describes their pictures anew.

    The first release prepared pictures wrongly for some models, and the second went on so under the name `legacy`.
    """
    was_right = parameters.pop("legacy", None) is False or parameters["model"].startswith(_ALWAYS_PREPARED_RIGHTLY)
    if extractor == "onnx" and not was_right:
        parameters["identity"] = ""  # which then covered less than it does now
    if extractor == "hf" and re.search("clip|siglip", parameters["model"], re.IGNORECASE):
        parameters["text_tower"] = "clip"
    return {"parameters": parameters, "version": int(was_right)}


def _upgraded_settings(settings: Document) -> Document:
    assignments = [text for text in settings.get("set", []) if not text.startswith(("hf.legacy=", "onnx.legacy="))]
    others = {name: value for name, value in settings.items() if name != "set"}
    return others | {"set": assignments} if assignments else others


def _upgraded_generation(manifest: Document) -> Document:
    """Fill in what a generation did not record. Its segments may be of format 1, so it gets the first decoder."""
    feedback = manifest["feedback"]
    if feedback.get("folders") is None:
        feedback = feedback | {"folders": bool(manifest["settings"].get("labels_from_folders"))}
    was_placed = manifest["model"] != manifest["path"]
    drift = manifest["added"] + manifest["changed"] + manifest["removed"] if was_placed else 0
    return manifest | {
        "recipe": _upgraded_recipe(manifest["recipe"], _FIRST_DECODER),
        "settings": _upgraded_settings(manifest["settings"]),
        "fit": manifest["model"][-16:],
        "feedback": feedback,
        "published": feedback | {"unmatched": 1},  # they were not counted, so the next run reads the feedback again
        "rows_read": _rows_learned(manifest["settings"], manifest["taught"], feedback),
        "drift": manifest.get("drift", drift),
    }


def _rows_learned(settings: Document, taught: Document, feedback: Document) -> dict[str, int]:
    """Work out the rows of each file, which is possible where one file gave all the feedback of its kind."""
    counts = {
        "labels": 0 if feedback["folders"] else taught["labels"],
        "pairs": 0 if feedback["batches"] else taught["similar"] + taught["dissimilar"],
        "triplets": taught.get("triplets", 0),
    }
    return {settings[name][0]: count for name, count in counts.items() if len(settings.get(name, [])) == 1}


def missing_column(spec: schema.Spec, column: Callable[[schema.Spec], Table]) -> Array:
    """Return a segment's digests or contents, which formats 1 and 2 did not store. A digest of 0 is unknown."""
    if spec == schema.CONTENTS:
        return picture_hashes(column(schema.PIXELS)[:])
    return np.zeros(column(schema.KEYS).shape, np.uint64)


def may_decode_differently(location: str) -> bool:
    """Tell whether today's decoder may give other pixels for a file than an earlier one gave."""
    return not location.lower().endswith(_SAME_IN_EVERY_DECODER)


def unknown_stamps(count: int) -> Array:
    """Stand in for the stamps of a delta of format 2. A stamp of 0 would mean that the item was erased."""
    return np.ones(count, np.uint64)
