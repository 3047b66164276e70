"""`--features hf:MODEL`: a vision model from Hugging Face, or from a folder in the same layout."""

from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field

from lsml_dask.errors import InputError
from lsml_dask.features import hub
from lsml_dask.features.extractor import Extractor
from lsml_dask.features.preprocessing import Preprocessing, at_size, completed, is_known
from lsml_dask.features.pretrained import Depth, Network, Pretrained, gist, probe
from lsml_dask.sources.images.decode import Smoothly

_USUAL_CROP = 224 / 256  # of a picture's short side
_HALF_ROUNDING = 0.04  # a cosine of 0.9992


@dataclass(frozen=True)
class HuggingFace(Pretrained):
    revision: str | None = None  # on the hub. A store records the commit, and stays with it.
    size: Annotated[int, Field(ge=8, le=2048)] | None = None  # of the square that the model sees, if not its own
    precision: Literal["float32", "bfloat16"] | None = None  # of the weights, and of the products where that is quicker
    block: Annotated[int, Field(ge=1)] | None = None  # after which the vector is read, if not at the output
    text_tower: str = ""  # the model's type, if it also reads words; taken from its files

    extra = "models"
    libraries = ("torch", "transformers")
    incidental = (*Pretrained.incidental, "revision", "text_tower")

    @property
    def short_side(self) -> int:  # type: ignore[override]
        return Smoothly(round(self.size / _USUAL_CROP)) if self.size else Pretrained.short_side

    @property
    def most_rows(self) -> int:  # type: ignore[override]
        return 512 if self.short_side <= 128 else Pretrained.most_rows

    @property
    def depth(self) -> Depth:
        return self.block

    @property
    def whole(self) -> Self:
        return replace(self, block=None) if self.block else self

    @property
    def rounding(self) -> float:
        return _HALF_ROUNDING if self.precision == "bfloat16" else super().rounding

    @property
    def failure(self) -> str:
        return f"Cannot use {self.model} {f'with hf.size={self.size}' if self.size else 'as a model of images'}"

    def resolved(self, stack_shape: tuple[int, ...] | None, earlier: Extractor | None = None) -> Self:
        revision = self.revision
        if isinstance(earlier, HuggingFace) and earlier.model == self.model:
            revision = revision or earlier.revision
        identified = Pretrained.resolved(replace(self, revision=revision), stack_shape)
        folder = identified.files()[0].parent
        config = hub.json_object(folder / hub.CONFIG)
        self._check_against(config.get("vision_config") or config)
        return replace(
            identified,
            revision=None if Path(self.model).is_dir() else folder.name,
            precision=None if self.precision == "float32" else self.precision,
            text_tower=config.get("model_type", "") if _has_text_tower(config) else "",
        )

    def _check_against(self, config: dict[str, Any]) -> None:
        """Refuse a size or a block that the model lacks. Most would silently drop the pixels of a partial patch."""
        patch = config.get("patch_size")
        if self.size and isinstance(patch, int) and self.size % patch:
            lower = max(self.size // patch, 1) * patch
            raise InputError(
                f"hf.size={self.size}: {self.model} cuts a picture into patches of {patch} px. "
                f"Give a multiple of that, such as {lower} or {lower + patch}."
            )
        blocks = config.get("num_hidden_layers")
        if self.block and isinstance(blocks, int) and self.block > blocks:
            raise InputError(f"hf.block={self.block}: the last block of {self.model} is number {blocks}.")

    def width(self) -> int:
        config = hub.json_object(self.files()[0])
        if config.get("model_type") == "dinov2" and "hidden_size" in config:  # which spares a first run some seconds
            return config["hidden_size"]
        return super().width()

    def files(self) -> list[Path]:
        self.check_libraries()
        files = hub.model_files(self.model, self.revision)
        if hub.is_timm(files[0]) and find_spec("timm") is None:
            raise InputError(
                f"{self.model} is a timm model, and needs timm and torchvision. Install torchvision from where torch "
                "came, and then the extra lsml-dask[timm]: in the checkout, pip install '.[timm]'."
            )
        return files

    @cached_property
    def preprocessing(self) -> Preprocessing | None:
        config = self.files()[0]
        path = hub.settings_file(config.parent)
        if path is None or not is_known(path, config):
            return None
        settings = completed({"height": 224, "width": 224}, path, config)
        return Preprocessing(settings | at_size(settings, self.size))

    def devices(self) -> list[str]:
        from lsml_dask.features.hardware import accelerators

        return accelerators()

    def load(self, device: str) -> Network:
        check_torchvision()
        from lsml_dask.features.towers import PictureTower

        tower = PictureTower(self.files()[0].parent, self.preprocessing, self.size, self.precision, device)
        if tower.missing and not np.isfinite(tower([self.framed(probe())], [None])[0]).all():
            raise self.lacking(tower.missing)
        return tower

    def lacking(self, weights: list[str]) -> InputError:
        """Return the refusal of a checkpoint that lacks weights which its vectors need."""
        return InputError(
            f"The checkpoint of {self.model} lacks {len(weights)} of the model's weights, such as {weights[0]}, "
            "which would be random. Save it with save_pretrained, from the class that its config.json names."
        )


def check_torchvision() -> None:
    """Name a torchvision that was built for another torch. With one, transformers imports no model at all."""
    try:
        if find_spec("torchvision"):
            import_module("torchvision")
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"The installed torchvision does not fit the installed torch: {gist(error)} Install both from the same "
            "place, or, unless you use timm's models, run: pip uninstall torchvision"
        ) from None


def _has_text_tower(config: dict[str, Any]) -> bool:
    """Tell whether a model embeds both words and pictures. One that writes captions has two configs too."""
    has_both = all(f"{tower}_config" in config or f"{tower}_config_dict" in config for tower in ("text", "vision"))
    return has_both and not any("For" in name for name in config.get("architectures") or [])
