"""The NumPy scalars that a program reads from arrays under a tape.

Their arithmetic is NumPy's, which has no gradient. So it tells the tape, which can then refuse where it would
otherwise take the result for a constant.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle import _core

_BINARY = ("add", "sub", "mul", "truediv", "mod", "pow")
_OPERATORS = (*_BINARY, *(f"r{name}" for name in _BINARY), "neg", "pos", "abs")


def _plain(operand: Any) -> Any:
    return np.asarray(operand)[()] if hasattr(type(operand), "_is_element") else operand


def note_values(result: Any, operands: tuple[Any, ...]) -> Any:
    """Tells the thread's tape, if it has one, that the host has computed `result` from `operands`."""
    recorder = _core.get_recorder()
    return recorder.note_values(result, operands) if recorder else result


def _operator(method: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: note_values(method(*map(_plain, operands)), operands)


def _apply_ufunc(_: Any, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    options = {name: _plain(option) for name, option in options.items()}
    return note_values(getattr(ufunc, method)(*map(_plain, operands), **options), operands)


@functools.cache
def _element_type(base: Any) -> type:
    names = [f"__{name}__" for name in _OPERATORS]
    members = {name: _operator(getattr(base, name)) for name in names if hasattr(base, name)}
    return type(base.__name__, (base,), {**members, "__array_ufunc__": _apply_ufunc, "_is_element": True})


def as_element(number: Any) -> Any:
    base: Any = type(number)
    return _element_type(base)(number) if isinstance(number, np.inexact) else number
