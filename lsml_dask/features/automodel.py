"""Any vision model that transformers can load, timm's included."""

import inspect
import re
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.hardware import hardware, rounded
from lsml_dask.features.preprocessing import at_size
from lsml_dask.features.pretrained import pooled, probe

_CLASS_TOKEN = re.compile(r"cls_token|class_embedding")


class AutoModel:
    """A network. Its `missing` weights are made NaN, so that the output shows whether it needs them."""

    def __init__(self, folder: Path, size: int | None, precision: str | None, *, is_legacy: bool) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._processor, self._hardware, self._is_legacy = _processor(folder, size), hardware(), is_legacy
        model, loading = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False, ignore_mismatched_sizes=True
        )
        weights = model.to(self._hardware.device).eval().state_dict()
        absent = {*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])}
        # A classifier's checkpoint has no pooler, and needs none.
        self.missing = sorted(name for name in absent if "pooler" not in name and weights[name].is_floating_point())
        for name in self.missing:
            weights[name].fill_(torch.nan)
        for own in weights.values():
            if own.ndim > 1 and own.is_floating_point():
                own.copy_(rounded(own, precision))
        self._model, self._dtype = model, self._hardware.dtype(precision)
        self._forward = getattr(model, "get_image_features", model.forward)  # CLIP and its kin also have a text tower
        self._has_pooler = not any("pooler" in name for name in absent)
        self._is_masked = model.config.model_type == "vit_mae"  # whose class token learns little
        self._has_class_token = not self._is_masked and any(map(_CLASS_TOKEN.search, weights))
        may_interpolate = "interpolate_pos_encoding" in inspect.signature(self._forward).parameters
        self._options = {"interpolate_pos_encoding": True} if size and may_interpolate else {}

    def __call__(self, pictures: list[Image.Image]) -> Array:
        rows, is_pooled = self._outputs(pictures)
        if is_pooled:
            return rows
        return rows[:, 0] if self._is_legacy else pooled(rows, has_class_token=self._has_class_token)

    def takes_first_patch(self) -> bool:
        return self._is_legacy and not self._has_class_token and not self._outputs([probe()])[1]

    def _outputs(self, pictures: list[Image.Image]) -> tuple[Array, bool]:
        """And whether the model has pooled them."""
        inputs, device = self._processor(images=pictures, return_tensors="pt"), self._hardware.device
        autocast = torch.autocast(device.partition(":")[0], self._dtype, enabled=self._dtype != torch.float32)
        with self._hardware.turn, torch.inference_mode(), autocast:
            masks = self._unmasked(inputs["pixel_values"]) if self._is_masked else {}
            output = self._forward(**inputs.to(device), **self._options, **masks)
            own = getattr(output, "pooler_output", None) if self._has_pooler else None
            return (output.last_hidden_state if own is None else own).float().cpu().numpy(), own is not None

    def _unmasked(self, pixels: Any) -> dict[str, Any]:
        """The arguments with which a masked autoencoder sees every patch, in order."""
        config = self._model.config
        config.mask_ratio, patches = (
            0.0,
            (pixels.shape[2] // config.patch_size) * (pixels.shape[3] // config.patch_size),
        )
        return {"noise": torch.arange(patches, dtype=torch.float32, device=self._model.device).expand(len(pixels), -1)}


def _processor(folder: Path, size: int | None) -> Any:
    def loaded(**changes: Any) -> Any:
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
    if (shape := tuple(processor(images=[probe()], return_tensors="pt")["pixel_values"].shape[2:])) != (size, size):
        raise InputError(f"hf.size={size}: this model's processor still gives {shape}. Forget it with --unset hf.size.")
    return processor
