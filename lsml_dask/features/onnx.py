"""`--features onnx:FILE`: an ONNX model, preprocessed as the settings beside it say."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.preprocessing import IMAGENET, completed, preprocess
from lsml_dask.features.pretrained import PREPROCESSOR, PROCESSOR, Network, Pretrained, image_settings, pooled, probe

_POOLED_OUTPUTS = ("pooler_output", "image_embeds")


@dataclass(frozen=True)
class Onnx(Pretrained):
    extra = "onnx"
    libraries = ("onnxruntime",)

    def files(self) -> list[Path]:
        model = Path(self.model)
        if not model.is_file():
            raise InputError(f"The model file {model} does not exist.")
        weights = [path for path in (Path(f"{model}.data"), Path(f"{model}_data")) if path.exists()]
        return [model, *weights, *self._settings_files()]

    def _settings_files(self) -> list[Path]:
        """The preprocessor's, if there is one; and the model's, which says what that leaves out."""
        folders = Path(self.model).parents[:2]  # exports on Hugging Face keep the model one folder down
        names = [PREPROCESSOR] if self.is_legacy else [PROCESSOR, PREPROCESSOR]
        for path in (folder / name for folder in folders for name in names):
            if path.exists() and (path.name == PREPROCESSOR or image_settings(path)):
                config = path.with_name("config.json")
                return [path, config] if config.exists() and not self.is_legacy else [path]
        return []

    def _settings(self, height: int, width: int) -> dict[str, Any]:
        files, usual = self._settings_files(), IMAGENET | {"size": {"height": height, "width": width}}
        if not files:
            return usual
        return usual | image_settings(files[0]) if self.is_legacy else completed(usual["size"], *files)

    def load(self) -> Network:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", 0))  # dask sets it on its workers
        available = onnxruntime.get_available_providers()
        providers = [name for name in ("CUDAExecutionProvider", "CPUExecutionProvider") if name in available]
        try:
            session = onnxruntime.InferenceSession(self.model, options, providers=providers)
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"Cannot load {self.model} as an ONNX model: {error}") from None
        (entry, *others), outputs = session.get_inputs(), [output.name for output in session.get_outputs()]
        if others or len(entry.shape) != 4 or entry.shape[1] in (1, 2) or entry.shape[3] == 3:
            raise InputError(f"{self.model} must take one input of shape (batch, 3, height, width), not {entry.shape}.")
        output = next((name for name in _POOLED_OUTPUTS if name in outputs), outputs[0])
        height, width = (size if isinstance(size, int) else 224 for size in entry.shape[2:])
        settings = self._settings(height, width)
        shape = preprocess(probe(), settings).shape
        if any(isinstance(size, int) and size != own for size, own in zip(entry.shape[1:], shape, strict=True)):
            raise InputError(f"{self.model} takes {entry.shape}, and the settings beside it give {list(shape)}.")
        dtype = np.float16 if "float16" in entry.type else np.float32

        def network(pictures: list[Image.Image]) -> Array:
            batch = np.array([preprocess(picture, settings) for picture in pictures], dtype)
            size = entry.shape[0] if isinstance(entry.shape[0], int) else len(batch)  # an export may fix its batch
            padded = np.resize(batch, (-(-len(batch) // size) * size, *batch.shape[1:]))
            runs = [session.run([output], {entry.name: part})[0] for part in np.split(padded, len(padded) // size)]
            rows = np.concatenate(runs)[: len(batch)]
            return pooled(rows, has_class_token=self.is_legacy or not _is_grid(rows.shape[1], *shape[1:]))

        return network


def _is_grid(tokens: int, height: int, width: int) -> bool:
    """Whether there is one token for each patch of some size, and so none for the class."""
    return any((height // side) * (width // side) == tokens for side in range(1, min(height, width) + 1))
