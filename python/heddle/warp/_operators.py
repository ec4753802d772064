"""The operators of Warp's arrays. Each maps the builtin that the operator stands for in a kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from heddle.warp._types import as_element


def _map(name: str, *operands: Any, out: Any = None) -> Any:
    from heddle.warp import _builtins, _mapping

    return _mapping.map(_builtins.functions[name], *operands, out=out)


def _beside(number: Any, dtype: Any) -> Any:
    """A Python number takes the type of the array's numbers, as a literal does in a kernel."""
    scalar = getattr(dtype, "_wp_scalar_type_", dtype)
    holds = (float, int) if "float" in scalar.__name__ else (int,) if "int" in scalar.__name__ else ()
    return as_element(scalar, number) if type(number) in holds else number


def _binary(name: str, reflected: bool = False, in_place: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, (int, float, np.generic)) and not hasattr(type(other), "_heddle_type"):
            return NotImplemented  # another library may know how
        operands = self, _beside(other, self.dtype)
        return _map(name, *(operands[::-1] if reflected else operands), out=self if in_place else None)

    return method


def _forms(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    return _binary(name), _binary(name, reflected=True), _binary(name, in_place=True)


class Operators:
    __slots__ = ()
    # Between NumPy's scalars, which then leave `wp.float64(2) * a` to us, and its arrays.
    __array_priority__: ClassVar[int] = -1

    __add__, __radd__, __iadd__ = _forms("add")
    __sub__, __rsub__, __isub__ = _forms("sub")
    __mul__, __rmul__, __imul__ = _forms("mul")
    __truediv__, __rtruediv__, __itruediv__ = _forms("div")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms("floordiv")
    __mod__, __rmod__, __imod__ = _forms("mod")
    __pow__, __rpow__, __ipow__ = _forms("pow")

    def __neg__(self) -> Any:
        return _map("neg", self)

    def __pos__(self) -> Any:
        return _map("pos", self)
