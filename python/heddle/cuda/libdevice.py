"""The functions of NVIDIA's libdevice, for kernels on either backend.

The compiler has a table of those with one result. Those with two are written here, in the kernel language.
"""

from __future__ import annotations

import math

import numpy as np

from heddle import _core
from heddle.cuda._intrinsics import _Intrinsic

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    def __getattr__(name: str) -> Any: ...


_functions: dict[str, Any] = {
    name: _Intrinsic(f"libdevice.{name}", f"{name}({', '.join(arguments)}) -> {result}")
    for name, (result, *arguments) in _core.libdevice_signatures().items()
}


def _both(first: str, second: str) -> Callable[..., Any]:
    one, other = _functions[first], _functions[second]

    def function(*arguments: Any) -> tuple[Any, Any]:
        return one(*arguments), other(*arguments)

    function.__doc__ = f"The results of {first} and {second}."
    return function


def _at_type(split: Callable[[Any], Any], real: type) -> Callable[..., Any]:
    def function(x: Any) -> Any:
        return split(real(x))

    function.__doc__ = f"math.{split.__name__}, for {real.__name__}."
    return function


for _name, _function in {
    "sincos": _both("sin", "cos"),
    "sincosf": _both("sinf", "cosf"),
    "fast_sincosf": _both("fast_sinf", "fast_cosf"),
    "sincospi": _both("sinpi", "cospi"),
    "sincospif": _both("sinpif", "cospif"),
    "remquo": _both("remainder", "_quotient"),
    "remquof": _both("remainderf", "_quotientf"),
    "frexp": _at_type(math.frexp, np.float64),
    "frexpf": _at_type(math.frexp, np.float32),
    "modf": _at_type(math.modf, np.float64),
    "modff": _at_type(math.modf, np.float32),
}.items():
    _function.__name__ = _function.__qualname__ = _name
    _functions[_name] = _function

__all__ = [name for name in _functions if not name.startswith("_")]
globals().update(_functions)
