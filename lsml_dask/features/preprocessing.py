"""What a Hugging Face image processor does to a picture, for models that run without transformers."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lsml_dask.arrays import Array
from lsml_dask.errors import InputError
from lsml_dask.features.pretrained import image_settings, json_object

Settings = dict[str, Any]

_BILINEAR, _BICUBIC = {"resample": 2}, {"resample": 3}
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
    "segformer": IMAGENET | _BILINEAR | {"size": {"height": 512, "width": 512}},
    "levit": IMAGENET | _CROP | {"size": {"shortest_edge": 224}, "crop_pct": 0.875},
    "mobilevit mobilevitv2": _BICUBIC
    | _CROP
    | {"size": {"shortest_edge": 224}, "crop_size": 256, "do_normalize": False, "do_flip_channel_order": True},
    "efficientnet": _HALF | _BICUBIC | {"size": {"height": 346, "width": 346}, "crop_size": 289, "include_top": True},
}


def completed(size: Settings, path: Path, config: Path | None = None) -> Settings:
    """The settings in a file, with its processor's defaults. Those that name no processor date from ViT's."""
    given = {key: value for key, value in image_settings(path).items() if value is not None}
    named = given.get("image_processor_type") or given.get("feature_extractor_type")
    named = named or (config and json_object(config).get("model_type")) or "vit"
    kind = re.sub(r"(ImageProcessor|FeatureExtractor).*|[-_]", "", named).lower()
    defaults = next((own for kinds, own in _DEFAULTS.items() if kind in kinds.split()), {})
    settings = {"size": size} | defaults | given
    if defaults and isinstance(side := settings["size"], int):
        settings["size"] = dict.fromkeys(defaults.get("size", size), side)
    for key in IMAGENET if settings.get("do_normalize", True) else ["resample"]:
        if key not in settings:
            raise InputError(f"{path} has no {key!r}, and the default of {named} is not known. Add it there.")
    return settings | {"last_steps": _last_steps(settings)}


def _last_steps(settings: Settings) -> Settings:
    """EfficientNet's offset and second division, and MobileViT's channel order. The first release knew none of them."""
    deviations = np.asarray(settings.get("image_std", 1))
    offset = bool(settings.get("rescale_offset") and settings.get("do_rescale", True))
    return {
        "less": offset / (deviations if settings.get("do_normalize", True) else 1),
        "over": deviations if settings.get("include_top") else 1,
        "flip": settings.get("do_flip_channel_order", settings.get("do_flip_channels")),
    }


def at_size(settings: Settings, side: int | None) -> Settings:
    """The changes with which a processor shows the same part of a picture, in a square of another side."""

    def sides(size: int | Settings) -> Settings:
        return (
            {key: own for key, own in size.items() if own}
            if isinstance(size, dict)
            else {"height": size, "width": size}
        )

    if side is None:
        return {}
    size = sides(settings["size"])
    if not settings.get("do_center_crop"):
        return {"size": dict.fromkeys(size, side)}
    crop = min(sides(settings["crop_size"]).values())
    return {"size": {key: round(own * side / crop) for key, own in size.items()}, "crop_size": sides(side)}


def preprocess(picture: Image.Image, settings: Settings) -> Array:
    """Resize, crop, rescale and normalise, by the keys of a Hugging Face image processor."""
    size, crop = settings["size"], settings.get("crop_size") if settings.get("do_center_crop") else None
    if isinstance(size, int):
        size = {"shortest_edge": size} if crop or settings.get("crop_pct") else {"height": size, "width": size}
    if size.get("shortest_edge", 0) >= settings.get("warp_from", np.inf):
        size = dict.fromkeys(("height", "width"), size["shortest_edge"])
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
    scale, shift = np.full(3, settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", True) else 1.0), 0.0
    if settings.get("do_normalize", True):
        scale, shift = scale / settings["image_std"], np.divide(settings["image_mean"], settings["image_std"])
    last = settings.get("last_steps", _last_steps({}))
    pixels = np.asarray(picture).transpose(2, 0, 1).astype(np.float32, order="C")
    pixels *= np.reshape(scale / last["over"], (-1, 1, 1)).astype(np.float32)
    pixels -= np.reshape((shift + last["less"]) / last["over"], (-1, 1, 1)).astype(np.float32)
    return pixels[::-1] if last["flip"] else pixels
