"""`--features hf:MODEL`: a vision model from Hugging Face, or from a folder in the same layout."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pretrained import PREPROCESSOR, PROCESSOR, Network, Pretrained, image_settings, pooled, probe

log = logging.getLogger(__name__)

_NEEDED = f"config.json, safetensors weights, and {PREPROCESSOR} or {PROCESSOR}"
_CLASS_TOKEN = re.compile(r"cls_token|class_embedding")


@dataclass(frozen=True)
class HuggingFace(Pretrained):
    revision: str | None = None  # on the hub. A store records the commit, and stays with it.

    extra = "models"
    libraries = ("torch", "transformers")
    incidental = (*Pretrained.incidental, "revision")

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: Extractor | None = None) -> Self:
        revision = self.revision
        if isinstance(earlier, HuggingFace) and earlier.model == self.model:
            revision = revision or earlier.revision
        own = Pretrained.resolved(replace(self, revision=revision), stack_shape, earlier)
        return replace(own, revision=None if Path(self.model).is_dir() else own.files()[0].parent.name)

    def files(self) -> list[Path]:
        if Path(self.model).is_dir():
            if found := self._files_in(Path(self.model)):
                return found
            raise InputError(f"The folder {self.model} is no model: that needs {_NEEDED}.")
        from huggingface_hub import snapshot_download

        # The cache goes first: a nightly run should neither ask the network nor change its model unbidden.
        reason = f"it lacks one of {_NEEDED}"
        for offline in (True, False):
            try:
                folder = snapshot_download(
                    self.model, revision=self.revision, allow_patterns=self._patterns, local_files_only=offline
                )
            except Exception as error:  # the hub's errors share no base class
                reason = reason if offline else _first_line(error)
                continue
            if found := self._files_in(Path(folder)):
                return found
        raise InputError(
            f"Cannot get the model {self.model}{f' at {self.revision}' if self.revision else ''}: {reason}"
        )

    @property
    def _patterns(self) -> list[str]:
        weights = ["model*.safetensors", "model.safetensors.index.json"]
        return ["config.json", PREPROCESSOR, *weights, *[PROCESSOR] * (not self.is_legacy)]

    def _files_in(self, folder: Path) -> list[Path]:
        config, settings, weights, index, *nested = (sorted(folder.glob(pattern)) for pattern in self._patterns)
        settings = [path for paths in nested for path in paths if image_settings(path)] or settings
        return [*config, *settings, *weights, *index] if config and settings and weights else []

    def load(self) -> Network:
        folder = self.files()[0].parent
        try:
            network, missing = self._loaded_from(folder)
            is_whole = np.isfinite(network([probe()])).all()
        except (MemoryError, InputError):
            raise
        except Exception as error:  # nor do those of transformers, torch and safetensors
            raise InputError(f"Cannot use {self.model} as a model of images: {_first_line(error)}") from None
        if missing and not is_whole:
            raise InputError(
                f"The checkpoint of {self.model} lacks {len(missing)} of the model's weights, such as {missing[0]}, "
                "which would be random. Save it with save_pretrained, from the class that its config.json names."
            )
        return network

    def _loaded_from(self, folder: Path) -> tuple[Network, list[str]]:
        """Also the names of the missing weights. They are made NaN, so that the output shows whether it needs them."""
        import torch
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil", trust_remote_code=False)
        model, loading = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, output_loading_info=True, trust_remote_code=False, ignore_mismatched_sizes=True
        )
        weights = model.to(device).eval().state_dict()
        absent = {*loading["missing_keys"], *(name for name, *_ in loading["mismatched_keys"])}
        # A classifier's checkpoint has no pooler, and needs none.
        missing = sorted(name for name in absent if "pooler" not in name and weights[name].is_floating_point())
        for name in missing:
            weights[name].fill_(torch.nan)
        forward = getattr(model, "get_image_features", model)  # CLIP and its kin also have a text tower
        has_pooler, is_masked = not any("pooler" in name for name in absent), model.config.model_type == "vit_mae"
        has_class_token = not is_masked and any(map(_CLASS_TOKEN.search, weights))  # a masked one's learns little

        def outputs(pictures: list[Image.Image]) -> tuple[Array, bool]:
            """And whether the model has pooled them."""
            inputs = processor(images=pictures, return_tensors="pt").to(device)
            with torch.inference_mode():
                output = forward(**inputs, **_unmasked(model, len(pictures)) if is_masked else {})
            own = getattr(output, "pooler_output", None) if has_pooler else None
            return (output.last_hidden_state if own is None else own).cpu().numpy(), own is not None

        def network(pictures: list[Image.Image]) -> Array:
            rows, is_pooled = outputs(pictures)
            if is_pooled:
                return rows
            return rows[:, 0] if self.is_legacy else pooled(rows, has_class_token=has_class_token)

        if self.is_legacy and not has_class_token and not outputs([probe()])[1]:
            log.warning(
                "This index takes the first token of %s for its vector, which says little of the picture. To describe "
                "every image anew by the mean, run `lsml index` with --set hf.legacy=false.",
                self.model,
            )
        return network, missing


def _unmasked(model: Any, count: int) -> dict[str, Any]:
    """The arguments with which a masked autoencoder sees every patch, in order."""
    import torch

    model.config.mask_ratio = 0.0
    patches = model.embeddings.patch_embeddings.num_patches
    return {"noise": torch.arange(patches, dtype=torch.float32, device=model.device).expand(count, -1)}


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
