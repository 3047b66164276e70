"""DINOv2's forward pass (Oquab and others, 2023), cut down to what the class token needs.

It gives transformers' vector within rounding. It is quicker because weights are packed once for oneDNN, the scales and
GELU are folded into the products, and the last block leaves the patches out; and it spares importing transformers.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from lsml_dask.arrays import Array
from lsml_dask.features.hardware import hardware, has_onednn, rounded
from lsml_dask.features.preprocessing import at_size, completed, preprocess
from lsml_dask.features.pretrained import PREPROCESSOR, Network, image_settings, json_object, probe

Layer = Callable[[Any], Any]

_USUAL = {"model_type": "dinov2", "hidden_act": "gelu", "use_swiglu_ffn": False, "qkv_bias": True}
_PACKED_ROWS = 1024  # the number of tokens for which oneDNN lays the weights out. Any other works too.


class _Block(NamedTuple):
    first_norm: Layer
    projections: Layer  # queries, keys and values, side by side
    mix: Layer
    second_norm: Layer
    widen: Layer
    narrow: Layer


class Encoder:
    """From preprocessed pixels, (batch, 3, side, side), to the class token. Sums and norms stay in float32."""

    def __init__(self, folder: Path, side: int, precision: str | None) -> None:
        config, self._precision, self._hardware = json_object(folder / "config.json"), precision, hardware()
        self._heads, self._patch = config["num_attention_heads"], config["patch_size"]
        self._width, self._epsilon = config["hidden_size"], config["layer_norm_eps"]
        stored = load_file(folder / "model.safetensors")
        weights = {name.removeprefix("dinov2."): own.float().to(self._hardware.device) for name, own in stored.items()}
        self._embedding = weights["embeddings.patch_embeddings.projection.weight"].flatten(1).clone()
        self._start = _start(weights, side // self._patch)
        self._blocks = [self._block(weights, f"encoder.layer.{n}") for n in range(config["num_hidden_layers"])]
        self._last_norm = self._norm(weights, "layernorm")

    def __call__(self, pixels: Array) -> Array:
        with self._hardware.turn, torch.inference_mode():
            images = torch.from_numpy(pixels).to(self._hardware.device)
            patches = images.unfold(2, self._patch, self._patch).unfold(3, self._patch, self._patch)
            tokens = self._start.repeat(len(pixels), 1, 1)
            tokens[:, 1:] += functional.linear(
                patches.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(1, 2), self._embedding
            )
            for block in self._blocks:
                projected = block.projections(block.first_norm(tokens)).unflatten(2, (3, self._heads, -1))
                queries, keys, values = projected.permute(2, 0, 3, 1, 4)
                if block is self._blocks[-1]:
                    queries, tokens = queries[:, :, :1], tokens[:, :1].contiguous()
                attended = functional.scaled_dot_product_attention(queries, keys, values)
                tokens += block.mix(attended.transpose(1, 2).flatten(2))
                tokens += block.narrow(block.widen(block.second_norm(tokens)))
            return self._last_norm(tokens[:, 0]).cpu().numpy()

    def _block(self, weights: dict[str, Any], name: str) -> _Block:
        def joined(*parts: str) -> list[Any]:
            return [torch.cat([weights[f"{name}.{part}.{kind}"] for part in parts]) for kind in ("weight", "bias")]

        def scaled(part: str, scale: str) -> list[Any]:
            (weight, bias), factors = joined(part), weights[f"{name}.{scale}.lambda1"]
            return [weight * factors[:, None], bias * factors]

        return _Block(
            self._norm(weights, f"{name}.norm1"),
            self._linear(*joined(*(f"attention.attention.{part}" for part in ("query", "key", "value")))),
            self._linear(*scaled("attention.output.dense", "layer_scale1")),
            self._norm(weights, f"{name}.norm2"),
            self._linear(*joined("mlp.fc1"), then_gelu=True),
            self._linear(*scaled("mlp.fc2", "layer_scale2")),
        )

    def _norm(self, weights: dict[str, Any], name: str) -> Layer:
        weight, bias = weights[f"{name}.weight"].clone(), weights[f"{name}.bias"].clone()  # and let the file go
        return lambda tokens: functional.layer_norm(tokens, (self._width,), weight, bias, self._epsilon)

    def _linear(self, *parameters: Any, then_gelu: bool = False) -> Layer:
        dtype = self._hardware.dtype(self._precision)
        weight, bias = (rounded(own, self._precision).to(dtype) for own in parameters)
        if self._hardware.device == "cpu" and has_onednn():
            packed = torch.ops.mkldnn._reorder_linear_weight(weight, _PACKED_ROWS)
            fused: Any = "gelu" if then_gelu else "none", [], "none"
            return lambda tokens: torch.ops.mkldnn._linear_pointwise(tokens.to(dtype), packed, bias, *fused)
        finish = functional.gelu if then_gelu else torch.nn.Identity()
        return lambda tokens: finish(functional.linear(tokens.to(dtype), weight, bias))


def _start(weights: dict[str, Any], side: int) -> Any:
    """What each token is before its pixels are added, for a grid of `side` by `side` patches."""
    positions = weights["embeddings.position_embeddings"][0]
    grid = positions[1:].T.unflatten(1, (round((len(positions) - 1) ** 0.5), -1))
    grid = functional.interpolate(grid[None].cpu(), (side, side), mode="bicubic")[0].flatten(1).T.to(positions.device)
    bias = weights["embeddings.patch_embeddings.projection.bias"]
    return torch.cat([weights["embeddings.cls_token"][0] + positions[:1], grid + bias])


def quick_network(files: list[Path], size: int | None, precision: str | None) -> Network | None:
    """None unless this is a whole DINOv2 in the published layout. transformers reads the rest, or names the fault."""
    if [path.name for path in files[1:]] != [PREPROCESSOR, "model.safetensors"]:
        return None
    is_usual = _USUAL.items() <= json_object(files[0]).items()
    if not is_usual or "BitImageProcessor" not in str(image_settings(files[1]).get("image_processor_type")):
        return None
    settings = completed({}, files[1])
    settings |= at_size(settings, size)
    _, height, width = preprocess(probe(), settings).shape
    if height != width or not (settings["do_center_crop"] and settings.get("do_resize", True)):
        return None
    try:
        encoder = Encoder(files[0].parent, height, precision)
        encoder(preprocess(probe(), settings)[None])
    except (KeyError, RuntimeError):
        return None
    return lambda pictures: encoder(np.array([preprocess(picture, settings) for picture in pictures]))
