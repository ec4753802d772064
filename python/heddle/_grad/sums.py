"""Adding one gradient to another, whatever their places, dtypes and layouts."""

import functools
from typing import Any

import numpy as np

from heddle import _core
from heddle._grad.arrays import (
    Array,
    Layout,
    Stream,
    compute,
    device_of,
    holds_floats,
    is_record,
    native,
    on_host,
    placed,
)


def _add(total: Any, amount: Any) -> Any:
    return total + amount


def _add_real_part(total: Any, amount: Any) -> Any:
    return total + amount.real


def stretched(array: Array, shape: tuple[int, ...]) -> Array:
    """A view in a shape that the array broadcasts to, or differs from only by axes of length 1."""
    if array.shape == shape:
        return array
    axes = list(zip(array.shape, array.strides, strict=True))
    if [n for n in array.shape if n != 1] == [n for n in shape if n != 1]:
        kept = (stride for length, stride in axes if length != 1)
        strides = tuple(0 if length == 1 else next(kept) for length in shape)
    else:
        aligned = ([(1, 0)] * len(shape) + axes)[len(axes) :]
        strides = tuple(0 if length == 1 else stride for length, stride in aligned)
    return _core.view_at(array, 0, shape, strides, array.dtype)


def sum_along(array: Array, axes: tuple[int, ...], stream: Stream, dtype: Any = None) -> Array:
    """Keeps the axes. A sum of 16-bit floats is a float32, since it would otherwise soon stop growing."""
    if dtype is None:
        dtype = np.dtype(np.float32) if array.dtype.itemsize == 2 else native(array.dtype)
    if not isinstance(array, np.ndarray):
        from heddle._arrays.operators import add

        return add.reduce(array, axes, dtype, None, True, stream=stream)
    total = np.empty([1 if axis in axes else length for axis, length in enumerate(array.shape)], dtype)
    on_host(functools.partial(np.sum, array, axes, dtype, total, True))
    return total


def _add_numbers(total: Array, amount: Array, stream: Stream) -> None:
    drops_imaginary_part = amount.dtype.kind == "c" and total.dtype.kind != "c"
    if total.ndim and Layout.of(total).repeats:  # its windows overlap, so they take turns
        axis = min((axis for axis in range(total.ndim) if total.shape[axis] > 1), key=total.shape.__getitem__)
        for at in range(total.shape[axis]):
            part = (*(slice(None),) * axis, at, ...)
            _add_numbers(total[part], amount[part], stream)
    else:
        compute(_add_real_part if drops_imaginary_part else _add, total, total, amount, stream=stream)


def _add_from_anywhere(total: Array, amount: Array, stream: Stream) -> None:
    device = device_of(total)
    if device is None or (stream is not None and stream._device_id == device):
        _add_numbers(total, placed(amount, stream, to_host=device is None), stream)
        return
    # The backward pass has a stream of its own on the other device, so the host keeps the order.
    beside = _core.Stream(0, device=device)
    _add_numbers(
        _core.as_operand(total, beside), placed(placed(amount, stream, to_host=True), beside), beside
    )
    beside.synchronize()


def _field(array: Array, at: int, beside: Array) -> Array:
    if is_record(array.dtype):
        return array[array.dtype.names[at]]
    return array[(..., *(None,) * beside.dtype[at].ndim)]


def accumulate(total: Array, amount: Array, stream: Stream) -> None:
    """Does `total += amount`, with the pairs of elements and of fields that `amount[...] = total` would have.

    So an element of `total` that is broadcast gets a sum. If `amount` is on a device, so is `stream`.
    """
    if not amount.size or not holds_floats(total.dtype) or not holds_floats(amount.dtype):
        return
    total = stretched(total, amount.shape)
    if is_record(total.dtype) or is_record(amount.dtype):
        for at in range(len(amount.dtype if is_record(amount.dtype) else total.dtype)):
            accumulate(_field(total, at, amount), _field(amount, at, total), stream)
        return
    axes = tuple(axis for axis, stride in enumerate(total.strides) if not stride and total.shape[axis] > 1)
    if axes:
        amount = sum_along(amount, axes, stream)
        total = _core.view_at(total, 0, amount.shape, total.strides, total.dtype)
    _add_from_anywhere(total, amount, stream)
