"""What torch's devices can do: which there are, their quick 16-bit type, and how they run out of memory."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import torch
from llvmlite.binding import get_host_cpu_features

from lsml_dask.compute.workspace import usable_cores


def accelerators() -> list[str]:
    """Return the GPUs that torch sees. It may still be unable to run on one."""
    if torch.cuda.is_available():
        return [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    return ["mps"] if torch.backends.mps.is_available() else []


def half_type(device: Any) -> Any:
    """Return the 16-bit type in which a device multiplies faster than in float32, or None if it has none."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device) >= (8, 0) else torch.float16
    if device.type == "mps":
        return torch.float16
    # Without these instructions torch emulates bfloat16, seven times slower than float32.
    uses_avx512 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if uses_avx512 and get_host_cpu_features().get("avx512bf16") else None


@cache
def turn_on(device: Any) -> AbstractContextManager[Any]:
    """Return what a thread holds while its batch runs, so that the others decode and do not fight for the device."""
    batches_at_once = usable_cores() // torch.get_num_threads() if device.type == "cpu" else 1
    return threading.Semaphore(max(batches_at_once, 1))


@contextmanager
def memory_errors() -> Iterator[None]:
    """Raise Python's MemoryError where torch runs out of memory. Only on CUDA does it have a class for that."""
    try:
        yield
    except RuntimeError as error:
        words = "out of memory", "can't allocate memory", "ALLOC_FAILED"
        if isinstance(error, torch.OutOfMemoryError) or any(word in str(error) for word in words):
            raise MemoryError(str(error)) from None
        raise
