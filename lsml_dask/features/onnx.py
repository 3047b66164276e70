"""`--features onnx:FILE`: an ONNX model, preprocessed as the settings beside it say."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from lsml_dask.arrays import Array, spans
from lsml_dask.compute.cards import card_names
from lsml_dask.compute.workspace import usable_cores
from lsml_dask.errors import InputError
from lsml_dask.features import hub
from lsml_dask.features.preprocessing import IMAGENET, Preprocessing, completed
from lsml_dask.features.pretrained import Depth, Network, Pretrained, pooled, probe

_POOLED_OUTPUTS = ("pooler_output", "image_embeds")
_CUDA = "CUDAExecutionProvider"
_NO_TELEMETRY = "ORT_DISABLE_TELEMETRY"


@dataclass(frozen=True)
class Onnx(Pretrained):
    extra = "onnx"
    libraries = ("onnxruntime",)

    @property
    def failure(self) -> str:
        return f"Cannot load {self.model} as an ONNX model"

    def files(self) -> list[Path]:
        model = Path(self.model)
        if not model.is_file():
            raise InputError(f"The model file {model} does not exist.")
        weights = [path for path in (Path(f"{model}.data"), Path(f"{model}_data")) if path.exists()]
        return [model, *weights, *self._settings_files()]

    def _settings_files(self) -> list[Path]:
        """Return the preprocessor's settings, if there are any, and the model's, which say what those leave out."""
        for folder in Path(self.model).parents[:2]:  # Exports on Hugging Face keep the model one folder down.
            if path := hub.settings_file(folder):
                return [path, folder / hub.CONFIG] if (folder / hub.CONFIG).exists() else [path]
        return []

    @cached_property
    def preprocessing(self) -> Preprocessing:
        with self._explained():
            shape = _input_shape(self.files()[0], self.identity)
        if len(shape) != 4 or shape[1] in (1, 2) or shape[3] == 3:
            raise InputError(f"{self.model} must take one input of shape (batch, 3, height, width), not {shape}.")
        size = {"height": shape[2] or 224, "width": shape[3] or 224}
        files = self._settings_files()
        preprocessing = Preprocessing(completed(size, *files) if files else IMAGENET | {"size": size})
        given = [3, *preprocessing.framed(probe()).shape[:2]]
        if any(fixed not in (None, length) for fixed, length in zip(shape[1:], given, strict=True)):
            raise InputError(f"{self.model} takes {shape}, and the settings beside it give {given}.")
        return preprocessing

    def devices(self) -> list[str]:
        with _runtime() as onnxruntime:
            return card_names() if _CUDA in onnxruntime.get_available_providers() else []

    def load(self, device: str) -> Network:
        return _Session(self.model, self.preprocessing, device)


class _Session:
    """Runs an ONNX model on framed pictures."""

    def __init__(self, path: str, preprocessing: Preprocessing, device: str) -> None:
        self._preprocessing = preprocessing
        with _runtime() as onnxruntime:
            if device != "cpu" and _CUDA not in onnxruntime.get_available_providers():
                raise InputError("This onnxruntime cannot use a GPU. The package onnxruntime-gpu can.")
            options = onnxruntime.SessionOptions()
            # dask sets the variable on its workers. onnxruntime's own count would ignore a container's limit.
            options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS") or usable_cores())
            self._session = onnxruntime.InferenceSession(path, options, providers=providers(device))
        self._session.disable_fallback()  # Or one worker's CPU would silently do a GPU's work.
        if device != "cpu" and _CUDA not in self._session.get_providers():
            raise InputError("onnxruntime could not start on it. Its CUDA and cuDNN libraries may be missing.")
        (self._input,) = self._session.get_inputs()
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = next((name for name in _POOLED_OUTPUTS if name in outputs), outputs[0])

    def __call__(self, pictures: Sequence[Array], depths: Sequence[Depth]) -> list[Array]:
        dtype = np.float16 if "float16" in self._input.type else np.float32
        pixels = self._preprocessing.normalised(np.stack(pictures)).astype(dtype, copy=False)
        fixed = self._input.shape[0]  # An export may take only batches of one size.
        size = fixed if isinstance(fixed, int) else len(pixels)
        batches = (np.resize(pixels[batch], (size, *pixels.shape[1:])) for batch in spans(len(pixels), size))
        output = np.concatenate(list(map(self._run, batches)))[: len(pixels)]
        return [pooled(output, has_class_token=not _is_grid(output.shape[1], *pixels.shape[2:]))]

    def _run(self, pixels: Array) -> Array:
        try:
            return self._session.run([self._output], {self._input.name: pixels})[0]
        except Exception as error:  # onnxruntime has no class for running out of memory.
            if any(words in str(error) for words in ("Failed to allocate", "out of memory", "ALLOC_FAILED")):
                raise MemoryError(str(error)) from None
            raise


def providers(device: str) -> list[Any]:
    """Return onnxruntime's way of naming "cpu" or "cuda:N"."""
    if device == "cpu":
        return ["CPUExecutionProvider"]
    return [(_CUDA, {"device_id": int(device.partition(":")[2])}), "CPUExecutionProvider"]


@contextmanager
def _runtime() -> Iterator[Any]:
    """Yield onnxruntime. It reports to its makers unless a variable is set while it starts, and no call undoes that."""
    was_set = _NO_TELEMETRY in os.environ
    os.environ.setdefault(_NO_TELEMETRY, "1")
    try:
        import onnxruntime

        yield onnxruntime
    finally:
        if not was_set:
            os.environ.pop(_NO_TELEMETRY, None)


@lru_cache(16)
def _input_shape(path: Path, identity: str) -> list[int | None]:
    """Return the shape of a model's one input, with None for each free length. `identity` is for the cache."""
    import onnx

    graph = onnx.load(path, format="protobuf", load_external_data=False).graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [entry for entry in graph.input if entry.name not in weights]
    if len(inputs) != 1:
        raise InputError(f"{path} must take one input of shape (batch, 3, height, width), not {len(inputs)} inputs.")
    return [axis.dim_value if axis.dim_value > 0 else None for axis in inputs[0].type.tensor_type.shape.dim]


def _is_grid(tokens: int, height: int, width: int) -> bool:
    """Tell whether there is one token for each patch of some size, and so none for the class."""
    return any((height // side) * (width // side) == tokens for side in range(1, min(height, width) + 1))
