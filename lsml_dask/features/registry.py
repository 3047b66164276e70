"""The registry of extractors, and the recipe by which a store remembers the one it used."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from lsml_dask.errors import InputError
from lsml_dask.features.ccv import Ccv
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.huggingface import HuggingFace
from lsml_dask.features.onnx import Onnx
from lsml_dask.features.pixels import Pixels
from lsml_dask.features.pretrained import Pretrained
from lsml_dask.settings import checked_options
from lsml_dask.storage.manifests import VECTORS, Facet, Recipe

EXTRACTORS: dict[str, type[Extractor]] = {"ccv": Ccv, "pixels": Pixels, "hf": HuggingFace, "onnx": Onnx}
# Stores remember a preset by name, so changing one would describe their images anew. Add another instead.
# 98 px is the size of the small crops in DINOv2's training, and gives better neighbours than 112.
PRESETS = {"dino": ("hf:facebook/dinov2-small", {"size": 98, "precision": "bfloat16"})}


def anchored(features: str) -> str:
    """`--features` with any path in it made absolute, so that it means the same from another folder."""
    name, _, model = features.partition(":")
    model = os.path.expanduser(model)
    return f"{name}:{os.path.abspath(model)}" if model and os.path.exists(model) else features


def parse_extractor(features: str, overrides: Mapping[str, Mapping[str, Any]]) -> Extractor:
    spelt_out, preset = PRESETS.get(features, (features, {}))
    name, _, model = spelt_out.partition(":")
    if name not in EXTRACTORS or bool(model) != issubclass(EXTRACTORS[name], Pretrained):
        raise InputError(f"--features {features} is not known. Use ccv, pixels, dino, hf:MODEL or onnx:FILE.")
    values = {**preset, **overrides.get(name, {}), **({"model": model} if model else {})}
    return checked_options(EXTRACTORS[name], values, name)


def recipe_of(extractor: Extractor | None, item_shape: tuple[int, ...] | None) -> Recipe:
    """Vectors have no extractor."""
    name = next((name for name, kind in EXTRACTORS.items() if type(extractor) is kind), VECTORS)
    parameters = {} if extractor is None else asdict(extractor)  # type: ignore[call-overload]
    facet = Facet(name=name, extractor=name, parameters=parameters)
    return Recipe(facets=[facet], item_shape=list(item_shape) if item_shape else None)


def essence(facet: Facet) -> tuple[Any, ...]:
    """What decides a facet's numbers: two facets with equal essences can stand in for each other."""
    incidental = EXTRACTORS[facet.extractor].incidental if facet.extractor in EXTRACTORS else ()
    parameters = {key: value for key, value in facet.parameters.items() if value is not None and key not in incidental}
    return facet.extractor, facet.version, parameters


def interchangeable(one: Recipe, other: Recipe) -> bool:
    """Whether two recipes give the same descriptors."""
    same_input = (one.item_shape, one.decoder) == (other.item_shape, other.decoder)
    return same_input and list(map(essence, one.facets)) == list(map(essence, other.facets))


def extractor_of(recipe: Recipe) -> Extractor | None:
    """The extractor that computes all of a recipe's facets, side by side. Vectors have none."""
    (facet,) = recipe.facets
    kind = EXTRACTORS.get(facet.extractor)
    return kind(**facet.parameters) if kind else None
