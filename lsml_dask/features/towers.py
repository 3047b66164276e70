"""Any model that transformers can load, timm's included: the tower that sees pictures, and the one that reads words."""

import inspect
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.hardware import half_type, memory_errors, turn_on
from lsml_dask.features.preprocessing import Preprocessing, at_size
from lsml_dask.features.pretrained import Depth, pooled, probe

_CLASS_TOKEN = re.compile(r"cls_token|class_embedding")
_STUB = {"num_hidden_layers": 0, "vocab_size": 1}  # what is left of a tower that is not needed

_quiet = threading.RLock()


class PictureTower:
    """Runs a model on framed pictures, which reach its device as bytes and are normalised there."""

    def __init__(
        self, folder: Path, preprocessing: Preprocessing | None, size: int | None, precision: str | None, device: str
    ) -> None:
        self._device = torch.device(device)
        with memory_errors():
            torch.zeros(1, device=device).add(1).item()  # A card that this torch cannot use fails here, and quickly.
            model, absent = _load(folder, leave_out="text_config")
            self._half = half_type(self._device) if precision == "bfloat16" else None
            if precision == "bfloat16":
                _round_weights(model, self._half)
                _read_pixels_in_float32(model, self._device.type)
            self._model = model.to(device)
        self.missing = _needed(absent)
        self._preprocessing = preprocessing
        self._processor = None if preprocessing else _image_processor(folder, size)
        self._forward = getattr(model, "get_image_features", model.forward)
        self._has_pooler = not any("pooler" in name for name in absent)
        self._is_masked = model.config.model_type == "vit_mae"  # whose class token learns little
        self._has_class_token = not self._is_masked and any(map(_CLASS_TOKEN.search, model.state_dict()))
        may_interpolate = "interpolate_pos_encoding" in inspect.signature(self._forward).parameters
        self._options = {"interpolate_pos_encoding": True} if size and may_interpolate else {}

    def __call__(self, pictures: Sequence[Array], depths: Sequence[Depth]) -> list[Array]:
        autocast = torch.autocast(self._device.type, self._half, enabled=self._half is not None)
        options = self._options | ({"output_hidden_states": True} if any(depths) else {})
        batches = []
        with turn_on(self._device), memory_errors(), torch.inference_mode(), autocast:
            for inputs in self._inputs(pictures):
                masks = self._unmasked(inputs["pixel_values"]) if self._is_masked else {}
                output = self._forward(**inputs, **options, **masks)
                batches.append([self._vectors(output, depth).float().cpu().numpy() for depth in depths])
        return [np.concatenate(rows) for rows in zip(*batches, strict=True)]

    def _inputs(self, pictures: Sequence[Array]) -> Iterator[dict[str, Any]]:
        """Yield the model's arguments for each run of pictures of one shape, so that none is padded to another's."""
        if self._preprocessing:
            scale, shift = (torch.from_numpy(factors).to(self._device) for factors in self._preprocessing.scaling)
            pixels = torch.from_numpy(np.stack(pictures)).to(self._device).permute(0, 3, 1, 2).contiguous()
            yield {"pixel_values": pixels * scale - shift}
        elif self._processor:
            singles = [self._processor(images=[Image.fromarray(pixels)], return_tensors="pt") for pixels in pictures]
            for _, group in groupby(singles, lambda inputs: inputs["pixel_values"].shape):
                alike = list(group)
                yield {name: torch.cat([inputs[name] for inputs in alike]).to(self._device) for name in alike[0]}

    def _vectors(self, output: Any, depth: Depth) -> Any:
        if depth:
            vectors = pooled(output.hidden_states[depth].float(), has_class_token=self._has_class_token)
            return torch.nn.functional.layer_norm(vectors, vectors.shape[1:])
        pooler_output = getattr(output, "pooler_output", None) if self._has_pooler else None
        if pooler_output is None:
            return pooled(output.last_hidden_state, has_class_token=self._has_class_token)
        return pooler_output.flatten(1)

    def _unmasked(self, pixels: Any) -> dict[str, Any]:
        """Return the arguments with which a masked autoencoder sees every patch, in order."""
        config = self._model.config
        config.mask_ratio = 0.0
        patches = (pixels.shape[2] // config.patch_size) * (pixels.shape[3] // config.patch_size)
        return {"noise": torch.arange(patches, dtype=torch.float32, device=self._device).expand(len(pixels), -1)}


class TextTower:
    """Gives texts vectors in the space of the model's pictures. It runs on the CPU, since queries are short."""

    def __init__(self, folder: Path) -> None:
        self._model, absent = _load(folder, leave_out="vision_config")
        self.missing = _needed(absent)
        with _quietly():
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        positions = self._model.config.text_config.max_position_embeddings
        self._length = min(self._tokenizer.model_max_length, positions)
        self._turn = threading.Lock()  # A tokenizer changes its own settings with each call.

    def __call__(self, texts: Sequence[str]) -> tuple[Array, list[bool]]:
        """Return a vector for each text, and whether it was too long and so was cut."""
        if self._tokenizer.init_kwargs.get("do_lower_case"):  # SigLIP 2's tokenizer has this setting, and ignores it.
            texts = [text.lower() for text in texts]
        with self._turn, torch.inference_mode():
            whole = self._tokenizer(list(texts), verbose=False)["input_ids"]
            # SigLIP reads its vector at the last position, so a text must be padded as it was in training.
            inputs = self._tokenizer(
                list(texts), padding="max_length", truncation=True, max_length=self._length, return_tensors="pt"
            )
            vectors = self._model.get_text_features(**inputs).pooler_output
        return vectors.numpy(), [len(tokens) > self._length for tokens in whole]


def _load(folder: Path, leave_out: str) -> tuple[Any, list[str]]:
    """Load a model without the tower whose config is `leave_out`. Return it, and the weights that its files lack.

    Those are made NaN, so that the output shows whether it needs them. A classifier has no pooler, and needs none.
    """
    with _quietly(), torch.random.fork_rng(devices=[]):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        if tower := getattr(config, leave_out, None):
            tower.update({name: value for name, value in _STUB.items() if name in vars(tower)})
        model, loading = transformers.AutoModel.from_pretrained(
            folder,
            config=config,
            dtype=torch.float32,
            output_loading_info=True,
            trust_remote_code=False,
            ignore_mismatched_sizes=True,
        )
    weights = model.eval().state_dict()
    names = {*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])}
    absent = sorted(name for name in names if weights[name].is_floating_point())
    for name in _needed(absent):
        weights[name].fill_(torch.nan)
    stub = f"{leave_out.removesuffix('_config')}_model."
    return model, [name for name in absent if not name.startswith(stub)]


def _needed(absent: list[str]) -> list[str]:
    return [name for name in absent if "pooler" not in name]


def _round_weights(model: Any, half: Any) -> None:
    """Round the weights to bfloat16 whatever the device multiplies in, which halves the difference between devices."""
    for weight in model.state_dict().values():
        if weight.ndim > 1 and weight.is_floating_point():
            weight.copy_(weight.bfloat16())
    if half is not None:  # Or autocast would convert them for each batch.
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):
                module.to(half)


def _read_pixels_in_float32(model: Any, device_type: str) -> None:
    """Keep the layer that reads the pixels out of autocast. bfloat16 is too coarse for the faint shades of a sky."""
    for module in model.modules():
        if isinstance(module, torch.nn.Conv2d) and module.in_channels == 3:
            module.forward = torch.autocast(device_type, enabled=False)(module.forward)  # type: ignore[method-assign]


def _image_processor(folder: Path, size: int | None) -> Any:
    """Load the model's own image processor, set to give squares of `size` if there is one."""

    def loaded(**changes: Any) -> Any:
        with _quietly():
            return transformers.AutoImageProcessor.from_pretrained(
                folder, backend="pil", trust_remote_code=False, **changes
            )

    processor = loaded()
    if size is None:
        return processor
    if timm_settings := getattr(processor, "data_config", None):
        processor = type(processor)(timm_settings | {"input_size": (3, size, size)})
    else:
        processor = loaded(**at_size(processor.to_dict(), size))
    shape = tuple(processor(images=[Image.fromarray(probe())], return_tensors="pt")["pixel_values"].shape[2:])
    if shape != (size, size):
        raise InputError(f"hf.size={size}: this model's processor still gives {shape}. Forget it with --unset hf.size.")
    return processor


@contextmanager
def _quietly() -> Iterator[None]:
    """Hold back transformers' progress bars and its report of unused weights, and then restore its settings."""
    with _quiet:
        verbosity = transformers.logging.get_verbosity()
        hook = transformers.logging.set_tqdm_hook(_hidden_bar)
        transformers.logging.set_verbosity_error()
        try:
            yield
        finally:
            transformers.logging.set_verbosity(verbosity)
            transformers.logging.set_tqdm_hook(hook)


def _hidden_bar(factory: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return factory(*arguments, **options | {"disable": True})
