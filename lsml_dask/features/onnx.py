"""`--features onnx:FILE`: an ONNX model, preprocessed as the `preprocessor_config.json` beside it says."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.pretrained import Network, Pretrained

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225], "resample": 3}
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
        return [model, *weights, *self._settings_file()]

    def _settings_file(self) -> list[Path]:
        folders = Path(self.model).parents[:2]  # exports on Hugging Face keep the model one folder down
        return [path for folder in folders if (path := folder / "preprocessor_config.json").exists()][:1]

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
        settings = _IMAGENET | {"size": {"height": height, "width": width}}
        for path in self._settings_file():
            settings |= json.loads(path.read_bytes())
        dtype = np.float16 if "float16" in entry.type else np.float32

        def network(pictures: list[Image.Image]) -> Array:
            batch = np.array([preprocess(picture, settings) for picture in pictures], dtype)
            size = entry.shape[0] if isinstance(entry.shape[0], int) else len(batch)  # an export may fix its batch
            padded = np.resize(batch, (-(-len(batch) // size) * size, *batch.shape[1:]))
            runs = [session.run([output], {entry.name: part})[0] for part in np.split(padded, len(padded) // size)]
            rows = np.concatenate(runs)[: len(batch)]
            return rows[:, 0] if rows.ndim == 3 else rows.mean(axis=(2, 3)) if rows.ndim == 4 else rows

        return network


def preprocess(picture: Image.Image, settings: dict[str, Any]) -> Array:
    """Resize, crop, rescale and normalise, by the keys of a Hugging Face image processor."""
    size, crop = settings["size"], settings.get("crop_size") if settings.get("do_center_crop") else None
    if isinstance(size, int):
        size = {"shortest_edge": size} if crop or settings.get("crop_pct") else {"height": size, "width": size}
    if edge := size.get("shortest_edge"):
        crop, edge = crop or edge, int(edge / settings.get("crop_pct", 1))
        width, height = (edge * side // min(picture.size) for side in picture.size)
    else:
        width, height = size["width"], size["height"]
    picture = picture.resize((width, height), settings["resample"])
    if crop:
        wide, high = (crop, crop) if isinstance(crop, int) else (crop["width"], crop["height"])
        left, top = (width - wide) // 2, (height - high) // 2
        picture = picture.crop((left, top, left + wide, top + high))
    pixels = np.asarray(picture, np.float32)
    if settings.get("do_rescale", True):
        pixels = pixels * settings.get("rescale_factor", 1 / 255)
    if settings.get("do_normalize", True):
        pixels = (pixels - settings["image_mean"]) / settings["image_std"]
    return pixels.transpose(2, 0, 1)
