"""What the two kinds of pretrained model share: identity, loading once a process, and batches."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from PIL import Image
from pydantic import Field

from lsml_dask.arrays import Array, spans
from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor

Network = Callable[[list[Image.Image]], Array]

_loaded: dict[tuple[str, str], Network] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Pretrained(Extractor):
    """A model's pooled output, scaled to unit length."""

    model: str = ""
    identity: str = ""  # a digest of the weights and the preprocessing: other files would give other features
    batch_size: Annotated[int, Field(ge=1)] = 16

    short_side = 512
    most_rows = 128
    incidental = ("model", "batch_size")  # `identity` tells models apart, wherever their files lie
    extra: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]]

    def files(self) -> list[Path]:
        raise NotImplementedError

    def load(self) -> Network:
        raise NotImplementedError

    def resolved(self, stack_shape: tuple[int, ...] | None) -> "Pretrained":
        if missing := [name for name in self.libraries if find_spec(name) is None]:
            raise InputError(
                f"These features need {' and '.join(missing)}. Install the extra lsml-dask[{self.extra}]: "
                f"in the checkout, pip install '.[{self.extra}]'."
            )
        digest = hashlib.sha256()
        for path in self.files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return replace(self, identity=digest.hexdigest())

    def describe(self, images: Sequence[Array]) -> Array:
        network, pictures = self._network(), [Image.fromarray(self.rgb(image)) for image in images]
        rows = np.concatenate([network(pictures[batch]) for batch in spans(len(pictures), self.batch_size)])
        rows = rows.reshape(len(pictures), -1).astype(np.float32)
        if not np.isfinite(rows).all():
            raise InputError(f"The model {self.model} returned NaN or infinity.")
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)

    def _network(self) -> Network:
        with _loading:
            if (key := (self.model, self.identity)) not in _loaded:
                if self.resolved(None).identity != self.identity:
                    raise InputError(
                        f"The model {self.model} is not the one that the index was built with: its files differ. "
                        "Put the old files back, or run `lsml index` to describe every image anew."
                    )
                _loaded[key] = self.load()
            return _loaded[key]
