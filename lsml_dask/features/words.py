"""Words as vectors, in the space of a facet whose model has a text tower."""

import threading
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.errors import InputError, LsmlError
from lsml_dask.features import hub
from lsml_dask.features.huggingface import HuggingFace, check_torchvision
from lsml_dask.features.pretrained import gist
from lsml_dask.storage.manifests import Facet, Recipe

if TYPE_CHECKING:
    from lsml_dask.features.towers import TextTower

_BATCH = 32

_loading = threading.Lock()


def word_facet(recipe: Recipe) -> Facet | None:
    """Return the first facet that can be searched by words. This reads no file and loads no model."""
    for facet in recipe.facets:
        if facet.parameters.get("text_tower") and not facet.parameters.get("block"):
            return facet
    return None


def describe_words(facet: Facet, texts: Sequence[str]) -> tuple[Array, list[bool]]:
    """Return a unit vector for each text, to compare with the facet's descriptors, and whether the text was cut.

    The first call in a process loads the text tower, and nothing of the picture tower.
    """
    if not texts:
        return np.empty((0, facet.width or 0), np.float32), []
    model = HuggingFace(**facet.parameters)
    with _loading:
        tower = _text_tower(model)
    readable = [text.encode(errors="replace").decode() for text in texts]  # An argument may not have been UTF-8.
    vectors, were_cut = zip(*(tower(readable[batch]) for batch in spans(len(texts), _BATCH)), strict=True)
    return model.unit(np.concatenate(vectors)), [was_cut for batch in were_cut for was_cut in batch]


@cache
def _text_tower(model: HuggingFace) -> "TextTower":
    model.check_files()
    check_torchvision()
    from lsml_dask.features.towers import TextTower

    try:
        tower = TextTower(hub.tokenizer_folder(model.model, model.revision))
        if tower.missing and not np.isfinite(tower(["a picture"])[0]).all():
            raise model.lacking(tower.missing)
    except (LsmlError, MemoryError):
        raise
    except Exception as error:  # The libraries' errors share no base class.
        raise InputError(f"Cannot use {model.model} to read words: {gist(error)}") from None
    return tower
