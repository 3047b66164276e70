"""The registry of extractors: from `--features` to an extractor, and between that and a store's recipe."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from lsml_dask.errors import InputError
from lsml_dask.features.ccv import Ccv
from lsml_dask.features.devices import on_device as on_device
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.huggingface import HuggingFace
from lsml_dask.features.joined import Joined, Part
from lsml_dask.features.onnx import Onnx
from lsml_dask.features.pixels import Pixels
from lsml_dask.features.pretrained import Pretrained
from lsml_dask.settings import checked_options
from lsml_dask.sources.images import DECODER_VERSION
from lsml_dask.storage.manifests import VECTORS, Facet, Recipe

Overrides = Mapping[str, Mapping[str, Any]]  # `--set` assignments, by scope and then by parameter

EXTRACTORS: dict[str, type[Extractor]] = {"ccv": Ccv, "pixels": Pixels, "hf": HuggingFace, "onnx": Onnx}
# Stores remember a preset by name, so changing one would describe their images anew. Add another instead.
# 98 px is the size of the small crops in DINOv2's training, and gives better neighbours than 112.
_DINO = {"model": "facebook/dinov2-small", "size": 98, "precision": "bfloat16"}
PRESETS: dict[str, tuple[str, dict[str, Any]]] = {
    "dino": ("hf", _DINO),
    "look": ("hf", _DINO | {"block": 4}),  # tone, texture and finish, which the last block has learned to ignore
    "siglip": ("hf", {"model": "google/siglip2-base-patch16-224", "size": 224, "precision": "bfloat16"}),
}
BUNDLES = {"photo": ["dino", "look", "ccv"]}
# What `--set` can name: an extractor, for every facet that it computes, or a preset, for that facet alone.
SCOPES = EXTRACTORS | {name: EXTRACTORS[key] for name, (key, _) in PRESETS.items()}


def parse_extractor(features: str, overrides: Overrides) -> Joined:
    """Return the extractor that `--features` names. A facet that is named twice counts once."""
    terms = [term for given in _terms(features) for term in BUNDLES.get(given, [given])]
    names: dict[Extractor, str] = {}
    uses = Counter[str]()
    for term in terms:
        if (extractor := _extractor(term, features, overrides)) not in names:
            name = term.partition(":")[0]
            uses[name] += 1
            names[extractor] = name if uses[name] == 1 else f"{name}{uses[name]}"
    return Joined(tuple(Part(name, extractor) for extractor, name in names.items()))


def anchored(features: str) -> str:
    """Make each path in `--features` absolute, so that it means the same from another folder."""
    terms = []
    for term in _terms(features):
        path = _path_in(term)
        terms.append(f"{term.partition(':')[0]}:{os.path.abspath(path)}" if path else term)
    return "+".join(terms)


def _terms(features: str) -> list[str]:
    """Split `--features` at each "+" that is not part of a model's path."""
    pieces = features.split("+")
    terms = []
    while pieces:
        length = _pieces_in_model(pieces) if ":" in pieces[0] else 1
        terms.append("+".join(pieces[:length]))
        pieces = pieces[length:]
    return terms


def _pieces_in_model(pieces: list[str]) -> int:
    """A model's name is the longest path that exists. If none does, it ends where another facet begins."""
    for length in range(len(pieces), 0, -1):
        if _path_in("+".join(pieces[:length])):
            return length
    begins_facet = (piece.partition(":")[0] in SCOPES.keys() | BUNDLES.keys() for piece in pieces[1:])
    return next((length for length, begins in enumerate(begins_facet, 1) if begins), len(pieces))


def _path_in(term: str) -> str | None:
    """Return the file or folder that `hf:PATH` or `onnx:PATH` names, if it exists."""
    path = os.path.expanduser(term.partition(":")[2])
    return path if os.path.exists(path) else None


def _extractor(term: str, features: str, overrides: Overrides) -> Extractor:
    if term in PRESETS:
        key, preset = PRESETS[term]
        return checked_options(EXTRACTORS[key], {**preset, **overrides.get(key, {}), **overrides.get(term, {})}, key)
    key, _, model = term.partition(":")
    if key not in EXTRACTORS or bool(model) != issubclass(EXTRACTORS[key], Pretrained):
        unknown = "is not known" if term == features else f"has a part that is not known, {term!r}"
        raise InputError(
            f"--features {features} {unknown}. Use photo, dino, look, siglip, ccv, pixels, hf:MODEL or onnx:FILE, "
            "or join several with +."
        )
    values = {**overrides.get(key, {}), "model": model} if model else overrides.get(key, {})
    return checked_options(EXTRACTORS[key], values, key)


def recipe_of(
    extractor: Extractor | None, item_shape: tuple[int, ...] | None, vector_facets: Mapping[str, int] | None = None
) -> Recipe:
    """Record how a resolved extractor describes items.

    Vectors have no extractor. They are one facet, unless `vector_facets` gives the width of each of several columns.
    """
    if extractor is not None:
        parts = extractor.parts if isinstance(extractor, Joined) else [Part(_key(extractor), extractor)]
        facets = list(map(_facet, parts))
    elif vector_facets:
        facets = [
            Facet(name=column, extractor=VECTORS, parameters={"column": column}, width=width)
            for column, width in vector_facets.items()
        ]
    else:
        facets = [Facet(name=VECTORS, extractor=VECTORS, width=item_shape[0] if item_shape else None)]
    if item_shape:
        return Recipe(facets=facets, item_shape=list(item_shape))
    return Recipe(facets=facets, item_shape=None, decoder=DECODER_VERSION)


def _key(extractor: Extractor) -> str:
    return next(key for key, kind in EXTRACTORS.items() if type(extractor) is kind)


def _facet(part: Part) -> Facet:
    key = _key(part.extractor)
    parameters = asdict(part.extractor)  # type: ignore[call-overload]
    return Facet(name=part.name, extractor=key, parameters=parameters, version=part.extractor.version, width=part.width)


def essence(facet: Facet) -> tuple[Any, ...]:
    """Return what decides a facet's numbers. Two facets with equal essences can stand in for each other."""
    incidental = EXTRACTORS[facet.extractor].incidental if facet.extractor in EXTRACTORS else ()
    parameters = {key: value for key, value in facet.parameters.items() if value is not None and key not in incidental}
    return facet.extractor, facet.version, tuple(sorted(parameters.items()))


def interchangeable(one: Recipe, other: Recipe) -> bool:
    """Tell whether two recipes give the same descriptors."""
    same_input = (one.item_shape, one.decoder) == (other.item_shape, other.decoder)
    return same_input and list(map(essence, one.facets)) == list(map(essence, other.facets))


def extractor_of(recipe: Recipe) -> Joined | None:
    """Return the extractor that computes all of a recipe's facets, side by side. Vectors have none."""
    if not recipe.has_pictures:
        return None
    parts = []
    for facet in recipe.facets:
        kind = EXTRACTORS[facet.extractor]
        parts.append(Part(facet.name, kind(**facet.parameters), facet.width, facet.version != kind.version))
    return Joined(tuple(parts))
