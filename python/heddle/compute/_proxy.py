"""Placeholders, with which an algorithm can be prepared before there is any data."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike


class _Proxy:
    __slots__ = ("_dtype",)

    def __init__(self, dtype: DTypeLike) -> None:
        self._dtype = np.dtype(dtype)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __repr__(self) -> str:
        return f"{type(self).__name__}(dtype={self._dtype})"


class ProxyArray(_Proxy):
    """Stands for a device array in a call of a `make_` function."""


class ProxyValue(_Proxy):
    """Stands for an initial value in a call of a `make_` function."""


def refuse_proxy(value: object) -> None:
    if isinstance(value, _Proxy):
        raise RuntimeError(f"a {type(value).__name__} is a placeholder for make_ functions, and has no data")
