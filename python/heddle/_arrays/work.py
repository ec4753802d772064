"""What the operations on device arrays share: placing arrays, reading axes, and launching kernels.

An operation runs under `_core._call_beside`, so its arrays are on the current device, and have one `stream`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle import _core
from heddle._core import DeviceNDArray
from heddle._grad.arrays import native as native
from heddle.cuda import _options
from heddle.cuda.dispatcher import CUDADispatcher

# No setting of the user's may change what an operator computes.
OPTIONS = _options.read(device=True, debug=False, opt=True, fma=False, check=False, weak_floats=False)
_DLPACK_CPU = 1
_THREADS = 256


class Kernel:
    """A kernel with a thread for each item. One that `raises` waits for the device, unless it is captured."""

    def __init__(self, function: Callable[..., None], raises: bool = False) -> None:
        self._dispatcher = CUDADispatcher(function, OPTIONS | {"device": False, "debug": raises})

    def __call__(self, count: int, stream: Any, *args: Any) -> None:
        if count:
            self._dispatcher[-(-count // _THREADS), _THREADS, stream](*args)


def is_taped() -> bool:
    """A tape differentiates kernels and ufuncs, so under one those do what an algorithm otherwise would."""
    return _core.get_recorder() is not None


def find_positions(algorithm: Callable[..., None], *args: Any, **options: Any) -> None:
    """Runs an algorithm that only fills new arrays with positions, which no tape need see."""
    previous = _core.set_recorder(False)
    try:
        algorithm(*args, **options)
    finally:
        _core.set_recorder(previous)


def as_array(given: Any) -> Any:
    """Any library's array as a device array or NumPy's, with no copy, and anything else as NumPy takes it."""
    if isinstance(given, np.ma.MaskedArray):
        raise TypeError("a masked array cannot be an operand\n  hint: pass its .filled()")
    if isinstance(given, DeviceNDArray):
        return given
    if isinstance(given, (np.ndarray, np.generic, list, tuple, int, float, complex)):
        return np.asarray(given)
    if hasattr(type(given), "_heddle_array"):
        return given._heddle_array
    if hasattr(given, "__dlpack_device__") and given.__dlpack_device__()[0] == _DLPACK_CPU:
        return _core._host_array(given)
    if hasattr(given, "__dlpack__") or _core.is_cuda_array(given):
        return _core.as_cuda_array(given)
    return np.asarray(given)


def new(shape: tuple[int, ...], dtype: Any, beside: Any) -> Any:
    """An uninitialised array, on the host or the device as `beside` is."""
    if isinstance(beside, np.ndarray):
        return np.empty(shape, dtype)
    return _core.device_array(shape, dtype, stream=beside.stream)


def new_like(model: Any, dtype: Any, beside: Any) -> Any:
    """Does `new` with the shape of `model`, and its order of axes in memory unless it broadcasts."""
    strides = model.strides
    order = sorted(range(model.ndim), key=lambda axis: -abs(strides[axis]) if all(strides) else 0)
    made = new(tuple(model.shape[axis] for axis in order), dtype, beside)
    return made.transpose(*map(order.index, range(model.ndim)), *range(model.ndim, made.ndim))


def _device_of(array: Any) -> int | None:
    return None if isinstance(array, np.ndarray) else array._device_id


def _copied(array: Any, dtype: Any, beside: Any) -> Any:
    """In C order. A tape sees this copy, as it would not one that NumPy made."""
    copy = new(array.shape, dtype, beside)
    store(copy, array)
    return copy


def placed(array: Any, beside: Any, dtype: Any = None) -> Any:
    """The array where `beside` is, with `dtype` if that is given. It is copied only if it must be."""
    dtype = array.dtype if dtype is None else dtype
    is_ready = _device_of(array) == _device_of(beside) and array.dtype == dtype
    return array if is_ready else _copied(array, dtype, beside)


def reshaped(array: Any, shape: tuple[int, ...]) -> Any:
    result = array.reshape(shape)
    is_numpys_copy = isinstance(array, np.ndarray) and not np.may_share_memory(array, result)
    return _copied(array, array.dtype, array).reshape(shape) if is_numpys_copy and is_taped() else result


def store(out: Any, result: Any) -> None:
    if isinstance(out, np.ndarray):
        _core._store_on_host(out, result)
    else:
        out._store(result)


def delivered(result: Any, out: Any) -> Any:
    """The result, in `out` if the caller gave one."""
    if out is None:
        return result
    target = as_array(out)
    if not hasattr(out, "shape"):
        raise TypeError(f"`out` must be an array, not {type(out).__name__}")
    if target.shape != result.shape:
        raise ValueError(f"`out` has the shape {target.shape}, but the result has {result.shape}")
    store(target, result)
    return out


def broadcast(array: Any, shape: tuple[int, ...]) -> Any:
    if array.shape == shape:
        return array
    try:
        return np.broadcast_to(array, shape) if isinstance(array, np.ndarray) else array._broadcast_to(shape)
    except ValueError:
        raise ValueError(f"could not broadcast an array from the shape {array.shape} to {shape}") from None


def read_axis(axis: Any, ndim: int) -> int:
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim)
    return int(axis % ndim)


def read_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """In ascending order. None stands for all. As in NumPy, an array with no axes takes 0 and -1 too."""
    if axis is None or (not ndim and axis in (0, -1)):
        return tuple(range(ndim))
    axes = sorted(read_axis(each, ndim) for each in (axis if isinstance(axis, (tuple, list)) else (axis,)))
    if len(set(axes)) < len(axes):
        raise ValueError(f"duplicate value in `axis`: {axis!r}")
    return tuple(axes)


def moved_last(array: Any, *axes: int) -> Any:
    return array.transpose(*(axis for axis in range(array.ndim) if axis not in axes), *axes)


def reduced_shape(shape: tuple[int, ...], axes: tuple[int, ...], keepdims: bool) -> tuple[int, ...]:
    return tuple(1 if axis in axes else n for axis, n in enumerate(shape) if keepdims or axis not in axes)
