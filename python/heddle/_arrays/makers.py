"""The functions that make a device array with given contents, as NumPy's of the same names do."""

import functools
import math
import operator
from typing import Any

import numpy as np

from heddle import _core
from heddle._arrays import work
from heddle._core import DeviceNDArray
from heddle._grad.elements import note_values
from heddle.library import _elementwise


def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C", stream: Any = 0) -> DeviceNDArray:
    """A device array filled with `fill_value`, which broadcasts, and whose dtype is the default."""
    dtype = work.as_array(fill_value).dtype if dtype is None else dtype
    return _core.device_array(shape, dtype, None, order, stream)._store(fill_value)


def _cleared(array: DeviceNDArray) -> DeviceNDArray:
    return array._store(np.zeros((), array.dtype))


def zeros(shape: Any, dtype: Any = None, order: Any = "C", stream: Any = 0) -> DeviceNDArray:
    """A device array of zeros. The dtype is float64 unless given."""
    return _cleared(_core.device_array(shape, dtype, None, order, stream))


def ones(shape: Any, dtype: Any = None, order: Any = "C", stream: Any = 0) -> DeviceNDArray:
    """A device array of ones. The dtype is float64 unless given."""
    return _core.device_array(shape, dtype, None, order, stream)._store(1)


def _like(a: Any, dtype: Any, stream: Any) -> DeviceNDArray:
    """Beside a device array, the new one gets its device and its stream, unless a stream is given."""
    a = work.as_array(a)
    is_beside = isinstance(a, DeviceNDArray) and not stream
    anchor = a if is_beside else _core.device_array(0, stream=stream)
    made: DeviceNDArray = _core._call_beside(
        functools.partial(work.new_like, a, a.dtype if dtype is None else dtype), anchor
    )
    return made


def full_like(a: Any, fill_value: Any, dtype: Any = None, stream: Any = 0) -> DeviceNDArray:
    """A device array filled with `fill_value`, with the shape, order and by default the dtype of `a`."""
    return _like(a, dtype, stream)._store(fill_value)


def zeros_like(a: Any, dtype: Any = None, stream: Any = 0) -> DeviceNDArray:
    """A device array of zeros, with the shape, order and by default the dtype of `a`."""
    return _cleared(_like(a, dtype, stream))


def ones_like(a: Any, dtype: Any = None, stream: Any = 0) -> DeviceNDArray:
    """A device array of ones, with the shape, order and by default the dtype of `a`."""
    return _like(a, dtype, stream)._store(1)


def _as_number(given: Any, function: str) -> Any:
    array = np.asarray(given)
    if array.ndim or array.dtype.kind not in "biufc":
        raise TypeError(
            f"{function}() takes numbers, not {given!r}\n  hint: use to_device(np.{function}(...))"
        )
    return given if isinstance(given, (int, float, complex)) else array[()]


_count_up = work.Kernel(_elementwise.arange)
_space_evenly = work.Kernel(_elementwise.linspace)


def arange(
    start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None, *, stream: Any = 0
) -> DeviceNDArray:
    """A device array of the numbers from `start`, by `step`, up to but not including `stop`."""
    given = (*((0, start) if stop is None else (start, stop)), 1 if step is None else step)
    start, stop, step = (_as_number(each, "arange") for each in given)
    common = np.result_type(np.int64, *(np.asarray(each).dtype for each in (start, stop, step)))
    dtype = common if dtype is None else np.dtype(dtype)
    if common.kind == "c" or dtype.kind not in "iufc":
        raise TypeError(f"arange() steps through real numbers, and cannot give {dtype} from {common}")
    start, stop, step = (
        each.item() if isinstance(each, np.integer) else each for each in (start, stop, step)
    )
    if not step or not math.isfinite(steps := (stop - start) / step):
        raise ValueError(f"arange() cannot count from {start} to {stop} by {step}")
    length = max(math.ceil(steps), int(stop != start and not steps and math.copysign(1, steps) > 0))
    out = _core.device_array(length, work.native(dtype), stream=stream)
    ends = np.array([start, start + step][:length] + [0] * (2 - length), out.dtype)
    first, second = ends.astype(np.float32) if dtype == np.float16 else ends
    with np.errstate(over="ignore"):
        _count_up(length, stream, out, first, second, second - first)
    note_values(out, given)
    return out.astype(dtype, copy=False)


def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    *,
    stream: Any = 0,
) -> Any:
    """A device array of `num` evenly spaced numbers from `start` to `stop`. `retstep` adds their step."""
    given = start, stop
    start, stop, num = _as_number(start, "linspace"), _as_number(stop, "linspace"), operator.index(num)
    if num < 0:
        raise ValueError(f"the number of samples, {num}, must not be negative")
    common = np.result_type(start, stop, 1.0)
    dtype, steps = common if dtype is None else np.dtype(dtype), num - bool(endpoint)
    if dtype.kind not in "biufc" or (common.kind == "c" and dtype.kind != "c"):
        raise TypeError(f"linspace() cannot give {dtype} from {common}")
    start, stop = common.type(start), common.type(stop)
    step = (stop - start) / steps if steps > 0 else math.nan
    # A step that is too small for its type is applied as a fraction of the whole distance.
    scale, divisor = (step, 1) if steps > 0 and step else (stop - start, max(steps, 1))
    out = _core.device_array(num, work.native(dtype), stream=stream)
    last = num - 1 if endpoint and num > 1 else -1
    _space_evenly(num, stream, out, start, common.type(scale), start.real.dtype.type(divisor), last, stop)
    note_values(out, given)
    return (out.astype(dtype, copy=False), step) if retstep else out.astype(dtype, copy=False)
