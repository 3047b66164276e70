"""What a Hugging Face image processor does, in two halves: framing a picture as bytes, and normalising those.

Framing needs neither torch nor the model, so any core can do it, and only bytes travel to the model's device.
"""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.hub import image_settings, json_object

Settings = dict[str, Any]

_BILINEAR = {"resample": 2}
_BICUBIC = {"resample": 3}
_HALF = {"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}
_CLIP = {"image_mean": [0.48145466, 0.4578275, 0.40821073], "image_std": [0.26862954, 0.26130258, 0.27577711]}
_CROP = {"do_center_crop": True, "crop_size": 224}
IMAGENET: Settings = _BICUBIC | {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}

# What each processor assumes of a key that its file leaves out, by its name or its models' types.
_DEFAULTS: dict[str, Settings] = {
    "vit vitmae vitmsn ijepa swin swinv2": _HALF | _BILINEAR,
    "beit data2vecvision siglip": _HALF | _BICUBIC,
    "deit": _HALF | _BICUBIC | _CROP | {"size": {"height": 256, "width": 256}},
    "bit clip dinov2": _CLIP | _BICUBIC | _CROP | {"size": {"shortest_edge": 224}},
    "convnext convnextv2 resnet regnet cvt": _HALF
    | _BICUBIC
    | {"size": {"shortest_edge": 384}, "crop_pct": 0.875, "warp_from": 384},
    "mobilenetv1 mobilenetv2": _HALF | _BILINEAR | _CROP | {"size": {"shortest_edge": 256}},
    "dinov3vit": IMAGENET | _BILINEAR | {"size": {"height": 224, "width": 224}},
    "segformer": IMAGENET | _BILINEAR | {"size": {"height": 512, "width": 512}},
    "levit": IMAGENET | _CROP | {"size": {"shortest_edge": 224}, "crop_pct": 0.875},
    "mobilevit mobilevitv2": _BICUBIC
    | _CROP
    | {"size": {"shortest_edge": 224}, "crop_size": 256, "do_normalize": False, "do_flip_channel_order": True},
    "efficientnet": _HALF | _BICUBIC | {"size": {"height": 346, "width": 346}, "crop_size": 289, "include_top": True},
}


@dataclass(frozen=True)
class Preprocessing:
    settings: Settings  # by the keys of a Hugging Face image processor, with none left to a default

    def framed(self, pixels: Array) -> Array:
        """Resize and crop a picture, which is uint8 (height, width, 3) before and after."""
        (width, height), crop = self._frame(pixels.shape[1], pixels.shape[0])
        picture = Image.fromarray(pixels).resize((width, height), self.settings["resample"])
        if crop:
            left = (width - crop["width"]) // 2
            top = (height - crop["height"]) // 2
            picture = picture.crop((left, top, left + crop["width"], top + crop["height"]))
        return np.asarray(picture)[..., self._channels]

    def normalised(self, pictures: Array) -> Array:
        """Turn framed pictures into a model's input, which is float32 (batch, 3, height, width)."""
        scale, shift = self.scaling
        return np.ascontiguousarray(pictures.transpose(0, 3, 1, 2)) * scale - shift

    @property
    def scaling(self) -> tuple[Array, Array]:
        """The factor and then the subtrahend that normalise the bytes of each channel, as (3, 1, 1)."""
        settings = self.settings
        scale = np.ones(3)
        shift = np.zeros(3)
        if settings.get("do_rescale", True):
            scale *= settings.get("rescale_factor", 1 / 255)
            shift += bool(settings.get("rescale_offset"))
        if settings.get("do_normalize", True):
            scale /= settings["image_std"]
            shift = (shift + settings["image_mean"]) / settings["image_std"]
        if settings.get("include_top"):  # EfficientNet divides twice.
            scale /= settings["image_std"]
            shift /= settings["image_std"]
        return scale[self._channels, None, None].astype("f4"), shift[self._channels, None, None].astype("f4")

    @property
    def _channels(self) -> slice:
        """MobileViT takes blue first."""
        is_flipped = self.settings.get("do_flip_channel_order", self.settings.get("do_flip_channels"))
        return slice(None, None, -1 if is_flipped else 1)

    def _frame(self, width: int, height: int) -> tuple[tuple[int, int], Settings | None]:
        """Return the width and height to which a picture is resized, and the sides of the crop that follows."""
        settings = self.settings
        size = settings["size"]
        crop = _sides(settings["crop_size"]) if settings.get("do_center_crop") and "crop_size" in settings else None
        if isinstance(size, int):
            size = {"shortest_edge": size} if crop or settings.get("crop_pct") else _sides(size)
        if not (edge := size.get("shortest_edge")):
            return (size["width"], size["height"]), crop
        if edge >= settings.get("warp_from", np.inf):
            return (edge, edge), crop
        short_side = int(edge / settings.get("crop_pct", 1))
        shortest = min(width, height)
        return (short_side * width // shortest, short_side * height // shortest), crop or _sides(edge)


def completed(size: Settings, path: Path, config: Path | None = None) -> Settings:
    """Return the settings in a file, with its processor's defaults for the keys that it leaves out."""
    given = _given(path)
    processor = _processor_name(given, config)
    defaults = _defaults(processor)
    settings = {"size": size} | defaults | given
    if defaults and isinstance(side := settings["size"], int):
        settings["size"] = dict.fromkeys(defaults.get("size", size), side)
    for key in IMAGENET if settings.get("do_normalize", True) else ["resample"]:
        if key not in settings:
            raise InputError(f"{path} has no {key!r}, and the default of {processor} is not known. Add it there.")
    return settings


def is_known(path: Path, config: Path) -> bool:
    """Tell whether `Preprocessing` does all that the processor with these settings does."""
    given = _given(path)
    defaults = _defaults(_processor_name(given, config))
    if not defaults or not given.get("do_resize", True) or given.get("do_pad") or given.get("use_square_size"):
        return False
    settings = completed(_sides(224), path, config)
    sides = _sides(settings["size"]).keys()
    is_cropped = settings.get("do_center_crop") or settings.get("crop_pct")
    return sides == {"height", "width"} or (sides == {"shortest_edge"} and bool(is_cropped))


def at_size(settings: Settings, side: int | None) -> Settings:
    """Return the changes with which a processor shows the same part of a picture, in a square of another side."""
    if side is None:
        return {}
    size = _sides(settings["size"])
    if not settings.get("do_center_crop"):
        return {"size": dict.fromkeys(size, side)}
    crop = min(_sides(settings["crop_size"]).values())
    return {"size": {key: round(length * side / crop) for key, length in size.items()}, "crop_size": _sides(side)}


def _given(path: Path) -> Settings:
    return {key: value for key, value in image_settings(path).items() if value is not None}


def _processor_name(given: Settings, config: Path | None) -> str:
    """Settings that name no processor are for the model beside them, or else date from ViT's time."""
    named = given.get("image_processor_type") or given.get("feature_extractor_type")
    return named or (config and json_object(config).get("model_type")) or "vit"


def _defaults(processor: str) -> Settings:
    kind = re.sub(r"(ImageProcessor|FeatureExtractor).*|[-_]", "", processor).lower()
    return next((defaults for kinds, defaults in _DEFAULTS.items() if kind in kinds.split()), {})


def _sides(size: int | Settings) -> Settings:
    """Spell a size out by its sides, leaving out those that are empty."""
    if isinstance(size, dict):
        return {key: length for key, length in size.items() if length}
    return {"height": size, "width": size}
