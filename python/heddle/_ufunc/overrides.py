"""Hands a call to an operand's `__array_ufunc__`, as NumPy does. Dask, pandas and xarray answer it."""

from typing import Any

import numpy as np

_REDUCE_PARAMETERS = ("array", "axis", "dtype", "out", "keepdims", "initial", "where")


class Renamed:
    """The ufunc as other libraries see it. pandas takes any that is called `add` or `power` for NumPy's."""

    def __init__(self, ufunc: Any) -> None:
        self._ufunc = ufunc
        self.__name__ = f"{ufunc.__name__}_ufunc"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._ufunc(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._ufunc, name)

    def __repr__(self) -> str:
        return repr(self._ufunc)


class Deferring:
    def __init__(self, ufunc: Any, method: str) -> None:
        self.ufunc, self.method = ufunc, method

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.method == "reduce":
            kwargs.update(zip(_REDUCE_PARAMETERS, args, strict=False))
            inputs: tuple[Any, ...] = (kwargs.pop("array"),)
            out = kwargs.pop("out", None)
        else:
            inputs = args[: self.ufunc.nin]
            out = kwargs.pop("out", args[self.ufunc.nin :])
        return offer(self.ufunc, self.method, inputs, out, kwargs)


def is_overridden(*operands: Any) -> bool:
    return bool(_in_order(operands))


def offer(ufunc: Any, method: str, inputs: tuple[Any, ...], out: Any, kwargs: dict[str, Any]) -> Any:
    outputs = out if isinstance(out, tuple) else (out,)
    if any(each is not None for each in outputs):
        kwargs["out"] = outputs + (None,) * (ufunc.nout - len(outputs))
    candidates = _in_order((*inputs, *outputs, kwargs.get("where")))
    if all(type(each).__array_ufunc__ is not None for each in candidates):
        for each in candidates:
            result = type(each).__array_ufunc__(each, Renamed(ufunc), method, *inputs, **kwargs)
            if result is not NotImplemented:
                return result
    names = ", ".join(type(each).__name__ for each in candidates)
    raise TypeError(f"{ufunc.__name__}(): the __array_ufunc__ of {names} refused the call")


def _in_order(operands: tuple[Any, ...]) -> list[Any]:
    """One operand of each type that overrides, from left to right, but with subclasses before their bases."""
    found: list[Any] = []
    default = np.ndarray.__array_ufunc__
    for each in operands:
        cls = type(each)
        if getattr(cls, "__array_ufunc__", default) is default or any(type(other) is cls for other in found):
            continue
        if issubclass(cls, np.ndarray) or not (
            hasattr(cls, "__cuda_array_interface__") or hasattr(cls, "__dlpack__")
        ):
            at = next((at for at, other in enumerate(found) if issubclass(cls, type(other))), len(found))
            found.insert(at, each)
    return found
