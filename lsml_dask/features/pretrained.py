"""What the two kinds of pretrained model share: identity, loading once a process, and batches."""

import hashlib
import json
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from PIL import Image
from pydantic import Field

from lsml_dask.arrays import Array, spans
from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor

Network = Callable[[list[Image.Image]], Array]

PREPROCESSOR, PROCESSOR = "preprocessor_config.json", "processor_config.json"

_loaded: dict["Pretrained", Network] = {}
_loading = threading.Lock()


@dataclass(frozen=True)
class Pretrained(Extractor):
    """A model's pooled output, scaled to unit length."""

    model: str = ""
    identity: str = ""  # a digest of the weights and the preprocessing: other files would give other features
    batch_size: Annotated[int, Field(ge=1)] | None = None  # if not what suits the worker's hardware
    # Unless it is False, the model is read as the first release read it. A store that did so stays with its vectors.
    legacy: bool | None = None

    short_side = 512
    most_rows = 128
    is_slow = True
    # `identity` tells models apart, wherever their files lie.
    incidental: ClassVar[tuple[str, ...]] = ("model", "batch_size")
    extra: ClassVar[str]
    libraries: ClassVar[tuple[str, ...]]

    def files(self) -> list[Path]:
        raise NotImplementedError

    def load(self) -> Network:
        raise NotImplementedError

    @property
    def is_legacy(self) -> bool:
        return self.legacy is not False

    @property
    def together(self) -> int:  # type: ignore[override]
        return self.batch_size or 16

    def _rounding(self) -> float:
        """How far apart two vectors of one picture may lie, at unit length."""
        return 1e-3

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: Extractor | None = None) -> Self:
        if self.is_legacy and isinstance(earlier, type(self)) and earlier.is_legacy:
            with suppress(InputError):  # files that only today's reading accepts are another model
                if self._digest() == earlier.identity:
                    return replace(self, identity=earlier.identity, legacy=None)
        current = replace(self, legacy=False)
        return replace(current, identity=current._digest())

    def _check_libraries(self) -> None:
        if missing := [name for name in self.libraries if find_spec(name) is None]:
            raise InputError(
                f"These features need {' and '.join(missing)}. Install the extra lsml-dask[{self.extra}]: "
                f"in the checkout, pip install '.[{self.extra}]'."
            )

    def _digest(self) -> str:
        self._check_libraries()
        digest = hashlib.sha256()
        for path in self.files():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def describe(self, images: Sequence[Array]) -> Array:
        network, pictures = self._network(), [Image.fromarray(self.rgb(image)) for image in images]
        rows = np.concatenate([network(pictures[batch]) for batch in spans(len(pictures), self.together)])
        rows = rows.reshape(len(pictures), -1).astype(np.float32)
        if not np.isfinite(rows).all():
            raise InputError(f"The model {self.model} returned NaN or infinity.")
        return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)

    def _network(self) -> Network:
        with _loading:
            if (key := replace(self, batch_size=None)) not in _loaded:
                if self._digest() != self.identity:
                    raise InputError(
                        f"The model {self.model} is not the one that the index was built with: its files differ. "
                        "Put the old files back, or run `lsml index` to describe every image anew."
                    )
                _loaded[key] = self._steady(self.load())
            return _loaded[key]

    def _steady(self, network: Network) -> Network:
        one, other = network([probe(), probe()])
        if np.linalg.norm(one - other) > self._rounding() * np.linalg.norm(one):
            raise InputError(
                f"The model {self.model} gives one picture another vector each time, as random masks or dropout do. "
                "Save or export it without them."
            )
        return network


def probe() -> Image.Image:
    """A picture to try a model on."""
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)).resize((224, 224))


def pooled(output: Array, *, has_class_token: bool) -> Array:
    """One row a picture, from (batch, width), (batch, token, width) or (batch, width, y, x)."""
    if output.ndim == 3:
        return output[:, 0] if has_class_token else output.mean(axis=1)
    return output.mean(axis=(2, 3)) if output.ndim == 4 else output


def image_settings(path: Path) -> dict[str, Any]:
    """Those of a `preprocessor_config.json`, or those that transformers 5 nests in a `processor_config.json`."""
    settings = json_object(path)
    return settings.get("image_processor", {}) if path.name == PROCESSOR else settings


def json_object(path: Path) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(content := json.loads(path.read_bytes()), dict):
            return content
    raise InputError(f"{path} is not a JSON object. Mend it, or fetch the model again.")
