"""How hot loops are compiled.

Each kernel declares its types, so importing its module compiles it, or loads it from numba's cache. A run imports them
before it starts any worker, and the workers find the cache warm.
"""

from collections.abc import Callable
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
    return numba.njit(list(signatures) or None, cache=True, nogil=True, fastmath=_FAST_MATH, error_model="numpy")


@intrinsic
def trailing_zeros(typing_context: Any, word: Any) -> Any:
    """The position of the lowest set bit, in one instruction. Only kernels can call it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(numba.types.boolean, False))

    return word(word), emit


INT, FLOAT = numba.types.int64, numba.types.float64
