"""`--features hf:MODEL`: a vision model from Hugging Face, or from a folder in the same layout."""

import logging
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from lsml_dask.errors import InputError
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.pretrained import (
    PREPROCESSOR,
    PROCESSOR,
    Network,
    Pretrained,
    image_settings,
    json_object,
    probe,
)
from lsml_dask.sources.images.decode import Smoothly

log = logging.getLogger(__name__)

_NEEDED = f"config.json, safetensors weights, and {PREPROCESSOR} or {PROCESSOR}"
_USUAL_CROP = 224 / 256  # of a picture's short side
_HALF_ROUNDING = 0.04  # a cosine of 0.9992


@dataclass(frozen=True)
class HuggingFace(Pretrained):
    revision: str | None = None  # on the hub. A store records the commit, and stays with it.
    size: Annotated[int, Field(ge=8, le=2048)] | None = None  # of the square that the model sees, if not its own
    precision: Literal["float32", "bfloat16"] | None = None  # of the weights, and of the products where that is quicker

    extra = "models"
    libraries = ("torch", "transformers")
    incidental = (*Pretrained.incidental, "revision")

    @property
    def short_side(self) -> int:  # type: ignore[override]
        return Smoothly(round(self.size / _USUAL_CROP)) if self.size else Pretrained.short_side

    @property
    def most_rows(self) -> int:  # type: ignore[override]
        return 512 if self.short_side <= 128 else Pretrained.most_rows

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: Extractor | None = None) -> Self:
        revision = self.revision
        if isinstance(earlier, HuggingFace) and earlier.model == self.model:
            revision = revision or earlier.revision
        own = Pretrained.resolved(replace(self, revision=revision), stack_shape, earlier)
        config = own.files()[0]
        self._check_size(config)
        precision = None if self.precision == "float32" else self.precision  # as stores without it have it
        return replace(own, revision=None if Path(self.model).is_dir() else config.parent.name, precision=precision)

    def _check_size(self, path: Path) -> None:
        """Most models would silently drop the pixels beyond their last whole patch."""
        config = json_object(path)
        patch = (config.get("vision_config") or config).get("patch_size")
        if self.size and isinstance(patch, int) and self.size % patch:
            lower = max(self.size // patch, 1) * patch
            raise InputError(
                f"hf.size={self.size}: {self.model} cuts a picture into patches of {patch} px. "
                f"Give a multiple of that, such as {lower} or {lower + patch}."
            )

    def files(self) -> list[Path]:
        files = self._found()
        if _is_timm(files[0]) and find_spec("timm") is None:
            raise InputError(
                f"{self.model} is a timm model, and needs timm and torchvision. Install the extra lsml-dask[timm]: "
                "in the checkout, pip install '.[timm]'."
            )
        return files

    def _found(self) -> list[Path]:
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
        is_whole = config and weights and (settings or _is_timm(config[0]))
        return [*config, *settings, *weights, *index] if is_whole else []

    @property
    def together(self) -> int:  # type: ignore[override]
        self._check_libraries()
        from lsml_dask.features.hardware import hardware

        return self.batch_size or hardware().batch_size

    def _rounding(self) -> float:
        return _HALF_ROUNDING if self.precision == "bfloat16" else super()._rounding()

    def load(self) -> Network:
        from lsml_dask.features.dinov2 import quick_network

        files = self.files()
        try:
            return quick_network(files, self.size, self.precision) or self._from_transformers(files[0].parent)
        except (MemoryError, InputError):
            raise
        except Exception as error:  # nor do those of transformers, torch and safetensors
            how = f"with hf.size={self.size}" if self.size else "as a model of images"
            raise InputError(f"Cannot use {self.model} {how}: {_first_line(error)}") from None

    def _from_transformers(self, folder: Path) -> Network:
        from lsml_dask.features.automodel import AutoModel

        network = AutoModel(folder, self.size, self.precision, is_legacy=self.is_legacy)
        if not np.isfinite(network([probe()])).all() and (missing := network.missing):
            raise InputError(
                f"The checkpoint of {self.model} lacks {len(missing)} of the model's weights, such as {missing[0]}, "
                "which would be random. Save it with save_pretrained, from the class that its config.json names."
            )
        if network.takes_first_patch():
            log.warning(
                "This index takes the first token of %s for its vector, which says little of the picture. To describe "
                "every image anew by the mean, run `lsml index` with --set hf.legacy=false.",
                self.model,
            )
        return network


def _is_timm(config: Path) -> bool:
    """Such a model's preprocessing is in its config.json."""
    return "pretrained_cfg" in json_object(config)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
