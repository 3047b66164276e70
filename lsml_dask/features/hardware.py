"""Where a torch model runs in this process, and in which precision."""

import os
import threading
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import torch

from lsml_dask.compute.workspace import usable_cores


class Hardware(NamedTuple):
    device: str
    half: Any  # the 16-bit type in which it multiplies faster than in float32, if there is one
    batch_size: int
    turn: AbstractContextManager[Any]  # held while a batch runs, so that threads decode and do not fight for cores

    def dtype(self, precision: str | None) -> Any:
        return self.half if precision == "bfloat16" and self.half else torch.float32


@cache
def hardware() -> Hardware:
    if torch.cuda.is_available():
        device = f"cuda:{os.getpid() % torch.cuda.device_count()}"  # a machine's workers spread over its cards
        half = torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
        return Hardware(device, half, 128, threading.Lock())
    if torch.backends.mps.is_available():
        return Hardware("mps", torch.float16, 64, threading.Lock())
    turn = threading.Semaphore(max(1, usable_cores() // torch.get_num_threads()))
    return Hardware("cpu", torch.bfloat16 if _has_bfloat16() else None, 16, turn)


def has_onednn() -> bool:
    """Whether oneDNN's x86 kernels are there."""
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def _has_bfloat16() -> bool:
    """Elsewhere torch emulates it, which is slower than float32."""
    return has_onednn() and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def rounded(weights: Any, precision: str | None) -> Any:
    """Every worker rounds the weights, whatever it multiplies in. That halves the difference between them."""
    return weights.bfloat16().float() if precision == "bfloat16" else weights
