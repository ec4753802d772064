"""The functions that make a new array."""

from __future__ import annotations

from typing import Any

import numpy as np

from heddle.warp._arrays import array, empty_like
from heddle.warp._devices import DeviceLike
from heddle.warp._types import shaped_type, type_of


def empty(
    shape: Any = None,
    dtype: Any = float,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pinned: bool = False,
    **others: Any,
) -> array:
    """A new array whose elements hold anything. The default `dtype`, float, is float32."""
    shape = others.pop("n", 0) if shape is None else shape
    return array(None, dtype, shape, device=device, pinned=pinned, requires_grad=requires_grad, **others)


def zeros(shape: Any = None, *args: Any, **options: Any) -> array:
    """A new array of zeros, with the parameters of `empty`.

    In a kernel, `zeros(shape, dtype)` makes an array of a constant shape for that thread alone.
    """
    made = empty(shape, *args, **options)
    made.zero_()
    return made


def ones(shape: Any = None, *args: Any, **options: Any) -> array:
    """A new array with 1 for every number, even in a vector or a matrix, with the parameters of `empty`."""
    made = empty(shape, *args, **options)
    made.fill_(1)
    return made


def full(shape: Any = None, value: Any = 0, dtype: Any = None, *args: Any, **options: Any) -> array:
    """A new array with `value` in every element. With no `dtype`, Python's numbers get 32 bits.

    A list makes a vector, and a list of lists a matrix. The other parameters are those of `empty`.
    """
    if dtype is None and isinstance(value, (list, tuple, np.ndarray)):
        numbers = np.asarray(value)
        scalar = type_of(numbers.flat[0] if isinstance(value, np.ndarray) else numbers.flat[0].item())
        dtype = shaped_type("matrix" if numbers.ndim == 2 else "vector", scalar, numbers.shape)
    made = empty(shape, dtype or type_of(value), *args, **options)
    made.fill_(value)
    return made


def zeros_like(src: array, *args: Any, **options: Any) -> array:
    """A new array of zeros in the shape and dtype of `src`, with the parameters of `empty_like`."""
    made = empty_like(src, *args, **options)
    made.zero_()
    return made


def full_like(src: array, value: Any, *args: Any, **options: Any) -> array:
    """A new array of `value` in the shape and dtype of `src`, with the other parameters of `empty_like`."""
    made = empty_like(src, *args, **options)
    made.fill_(value)
    return made


def ones_like(src: array, *args: Any, **options: Any) -> array:
    """A new array of ones in the shape and dtype of `src`, with the parameters of `empty_like`."""
    return full_like(src, 1, *args, **options)
