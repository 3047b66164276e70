"""How hot loops are compiled.

Each kernel declares its types, so importing its module compiles it, or loads it from numba's cache. A run imports them
before it starts any worker, and the workers find the cache warm.
"""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba
from numba.extending import intrinsic

# Sums may be reordered so that they vectorise, but infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}


def reads(dtype: str, ndim: int) -> Any:
    return numba.types.Array(getattr(numba.types, dtype), ndim, "C", readonly=True)


def writes(dtype: str, ndim: int) -> Any:
    return numba.types.Array(getattr(numba.types, dtype), ndim, "C")


def kernel(*signatures: tuple[Any, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Compile for these argument types; with none, for whichever kernel calls it."""
    jit = partial(numba.njit, list(signatures) or None, nogil=True, fastmath=_FAST_MATH, error_model="numpy")

    def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
        if not _can_cache(function):
            numba.config.CACHE_DIR = _private_folder()
        return jit(cache=_can_cache(function))(function)

    return compiled


def _can_cache(function: Callable[..., Any]) -> bool:
    """Tell whether numba can keep its cache, beside the source or in the home folder."""
    try:
        numba.njit(cache=True)(function)  # with no signature, nothing is compiled
    except RuntimeError:
        return False
    return True


def _private_folder() -> str:
    """Return a folder that no other user can write, since a cache holds code, or "" if there is none."""
    with suppress(OSError):
        folder = os.path.join(tempfile.gettempdir(), f"lsml-kernels-{os.getuid()}")
        os.makedirs(folder, 0o700, exist_ok=True)
        if (status := os.lstat(folder)).st_uid == os.getuid() and not status.st_mode & 0o022:
            return folder
    return ""


@intrinsic
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """Return the position of the lowest set bit, in one instruction. Only kernels can call it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.types.boolean, False))

    return word(word), emit


INT = numba.types.int64
FLOAT = numba.types.float64
