"""How hot loops are compiled.

A kernel is compiled, or loaded from numba's cache, when it is first called. Importing numba takes a second, which a run
with nothing to compute is so spared. Before it starts workers, a run calls `compile_all`, and they find the cache warm.
"""

import os
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

# Sums may be reordered so that they vectorise, but infinities keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz", "arcp"}

_compiling = threading.RLock()
_declared: list["Kernel"] = []


class Argument(NamedTuple):
    """The type of a kernel's argument: a number, or a C-ordered array."""

    dtype: str
    ndim: int = 0
    is_readonly: bool = False


INT = Argument("int64")
FLOAT = Argument("float64")


def reads(dtype: str, ndim: int) -> Argument:
    return Argument(dtype, ndim, is_readonly=True)


def writes(dtype: str, ndim: int) -> Argument:
    return Argument(dtype, ndim)


class Kernel:
    """Stands for a compiled function, which it builds when that is first needed."""

    def __init__(self, build: Callable[[], Callable[..., Any]]) -> None:
        self._build = build
        self._compiled: Callable[..., Any] | None = None
        _declared.append(self)

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self.compiled())(*arguments)

    def compiled(self) -> Callable[..., Any]:
        with _compiling:
            self._compiled = self._compiled or self._build()
            return self._compiled


def kernel(*signatures: tuple[Argument, ...]) -> Callable[[Callable[..., Any]], Kernel]:
    """Declare a function to be compiled for these argument types or, with none, for whichever kernel calls it."""
    return lambda function: Kernel(partial(_compile, function, signatures))


def compile_all() -> None:
    """Compile the kernels of every module that has been imported."""
    for declared in _declared:
        declared.compiled()


def is_compiler_loaded() -> bool:
    return "numba" in sys.modules


def _compile(function: Callable[..., Any], signatures: tuple[tuple[Argument, ...], ...]) -> Callable[..., Any]:
    import numba

    def numba_type(argument: Argument) -> Any:
        number = getattr(numba.types, argument.dtype)
        return numba.types.Array(number, argument.ndim, "C", readonly=argument.is_readonly) if argument.ndim else number

    for name in function.__code__.co_names:  # numba can call only its own functions, which it finds by their names
        if isinstance(callee := function.__globals__.get(name), Kernel):
            function.__globals__[name] = callee.compiled()
    if not _can_cache(function):
        numba.config.CACHE_DIR = _private_folder()
    types = [tuple(map(numba_type, signature)) for signature in signatures]
    options = {"nogil": True, "fastmath": _FAST_MATH, "error_model": "numpy", "cache": _can_cache(function)}
    return numba.njit(types or None, **options)(function)


def _can_cache(function: Callable[..., Any]) -> bool:
    """Tell whether numba can keep its cache, beside the source or in the home folder."""
    import numba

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


def _build_trailing_zeros() -> Callable[..., Any]:
    from numba import types
    from numba.extending import intrinsic

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, False))

    return intrinsic(lambda typing_context, word: (word(word), emit))


# The position of the lowest set bit, in one instruction. Only kernels can call it.
trailing_zeros = Kernel(_build_trailing_zeros)
