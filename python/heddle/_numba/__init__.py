"""Stands in for numba where it is not installed: its types, and decorators that leave a function to Python.

A kernel that calls such a function compiles it, as it would with numba.
"""

import functools
import warnings
from collections.abc import Callable
from importlib import import_module
from types import MethodType
from typing import Any

import heddle
from heddle import types as types
from heddle.cuda.core import config as config
from heddle.cuda.core import errors as errors
from heddle.cuda.np.numpy_support import from_dtype as from_dtype
from heddle.errors import HeddleWarning

# The release whose spellings these are. Programs compare it with the oldest that they can use.
__version__ = "0.68.0"

prange = range


class _Interpreted:
    """What `jit` makes of a function."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self.py_func = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        _warn_once()
        return self.py_func(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        from heddle._pickling import is_importable, portable

        return self.py_func.__qualname__ if is_importable(self) else (_Interpreted, (portable(self.py_func),))


@functools.cache
def _warn_once() -> None:
    message = "numba is not installed, so functions under numba.jit run as plain Python outside kernels"
    warnings.warn(message, HeddleWarning, stacklevel=3)


def jit(signature_or_function: Any = None, *args: Any, **options: Any) -> Any:
    """Takes numba's signatures and options, and ignores them."""
    if callable(signature_or_function) and not isinstance(signature_or_function, types.Type):
        return _Interpreted(signature_or_function)
    return _Interpreted


njit = jit


def get_num_threads() -> int:
    return 1


def set_num_threads(n: int) -> None:
    """A `prange` loop runs on one thread, however many it may use."""


def __dir__() -> list[str]:
    borrowed = (name for home in (heddle, types) for name in dir(home) if not name.startswith("_"))
    return sorted({*globals(), *borrowed, "core", "extending", "np", "typeof"})


def __getattr__(name: str) -> Any:
    if name == "core":
        return import_module(f"{__name__}.core")
    if name in ("extending", "np"):
        return import_module(f"heddle.cuda.{name}")
    if name == "typeof":
        return import_module("heddle.cuda.typing.typeof").typeof
    if not name.startswith("_"):
        for home in (heddle, types):
            if hasattr(home, name):
                return getattr(home, name)
    raise AttributeError(f"numba is not installed, and heddle's stand-in for it has no {name!r}")
