"""The methods that reduce or accumulate a device array. Their parameters are those of NumPy's."""

import builtins
import functools
import math
import operator
from typing import Any

import numpy as np

from heddle import _algorithms
from heddle._arrays import operators, work
from heddle._ufunc import resolution
from heddle._ufunc.resolution import DType
from heddle._ufunc.ufunc import Ufunc
from heddle.library import _statistics

_BOOL = np.dtype(bool)


@functools.cache
def _result_dtype(method: str, own: DType, dtype: DType | None) -> DType:
    """NumPy gives the type, or refuses, when it is asked about a sample."""
    if resolution.rank(own) > resolution.rank(np.dtype(complex)) and own.kind not in "mM":
        raise TypeError(f"{method}() takes numbers and times, not {own}")
    options = {} if dtype is None else {"dtype": dtype}
    return work.native(getattr(np.ones(1, own), method)(**options).dtype)


def _choose_dtype(method: str, a: Any, dtype: Any, out: Any) -> DType:
    """As in NumPy, an `out` that is wider than the result widens the arithmetic."""
    chosen = _result_dtype(method, a.dtype, None if dtype is None else np.dtype(dtype))
    wider = chosen if out is None or dtype is not None else work.native(work.as_array(out).dtype)
    return wider if wider != chosen and np.can_cast(chosen, wider) else chosen


def _widened(dtype: DType) -> DType:
    """A sum of 16-bit floats would soon stop growing."""
    return np.dtype(np.float32) if resolution.is_inexact(dtype) and dtype.itemsize == 2 else dtype


def _fold(ufunc: Ufunc, a: Any, axes: tuple[int, ...], dtype: DType, initial: Any, where: Any) -> Any:
    """Keeps the axes, and has at least one, since `reduce` would bring a lone number to the host."""
    return ufunc.reduce(a if a.ndim else a[None], axes, dtype, None, True, initial, where, stream=a.stream)


def _finish(totals: Any, a: Any, axes: tuple[int, ...], keepdims: bool, dtype: DType, out: Any) -> Any:
    result = totals.reshape(work.reduced_shape(a.shape, axes, keepdims))
    return work.delivered(result if result.dtype == dtype else result.astype(dtype), out)


def _reduce(
    ufunc: Ufunc, a: Any, axis: Any, dtype: DType, out: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    axes = work.read_axes(axis, a.ndim)
    working = _widened(dtype) if ufunc in (operators.add, operators.multiply) else dtype
    return _finish(_fold(ufunc, a, axes, working, initial, where), a, axes, keepdims, dtype, out)


def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The sum along some axes, or along all, as a device array."""
    return _reduce(operators.add, a, axis, _choose_dtype("sum", a, dtype, out), out, keepdims, initial, where)


def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The product along some axes, or along all, as a device array."""
    dtype = _choose_dtype("prod", a, dtype, out)
    return _reduce(operators.multiply, a, axis, dtype, out, keepdims, initial, where)


def min(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    """The least element along some axes, or along all, as a device array. It is NaN if any element is."""
    dtype = _result_dtype("min", a.dtype, None)
    return _reduce(operators.minimum, a, axis, dtype, out, keepdims, initial, where)


def max(
    a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    """The greatest element along some axes, or along all, as a device array. It is NaN if any element is."""
    dtype = _result_dtype("max", a.dtype, None)
    return _reduce(operators.maximum, a, axis, dtype, out, keepdims, initial, where)


def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    """Whether any element is true, along some axes or along all, as a device array."""
    return _reduce(operators.logical_or, a, axis, _BOOL, out, keepdims, None, where)


def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
    """Whether every element is true, along some axes or along all, as a device array."""
    return _reduce(operators.logical_and, a, axis, _BOOL, out, keepdims, None, where)


def _as_mask(where: Any, a: Any) -> Any:
    return work.broadcast(work.placed(work.as_array(where), a), a.shape)


def _count(a: Any, axes: tuple[int, ...], where: Any, dtype: DType) -> Any:
    """How many elements each result has. A Python number keeps the precision of the sum that it divides."""
    if where is True:
        return math.prod(a.shape[axis] for axis in axes)
    counts = _fold(operators.add, _as_mask(where, a), axes, np.dtype(np.int64), None, True)
    return counts.astype(resolution.real_part(dtype)) if resolution.is_inexact(dtype) else counts


def _means(a: Any, axes: tuple[int, ...], dtype: DType, where: Any) -> Any:
    return _fold(operators.add, a, axes, dtype, None, where) / _count(a, axes, where, dtype)


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    """The mean along some axes, or along all, as a device array."""
    axes, dtype = work.read_axes(axis, a.ndim), _choose_dtype("mean", a, dtype, out)
    return _finish(_means(a, axes, _widened(dtype), where), a, axes, keepdims, dtype, out)


def _grouped(a: Any, axes: tuple[int, ...]) -> tuple[Any, int]:
    """The array with its reduced axes as one, and at most one axis on each side; and how many come before."""
    if not axes or axes[-1] - axes[0] >= len(axes):
        a, axes = work.moved_last(a, *axes), tuple(range(a.ndim - len(axes), a.ndim))
    first = axes[0] if axes else a.ndim
    before, after = math.prod(a.shape[:first]), math.prod(a.shape[first + len(axes) :])
    length = math.prod(a.shape[first : first + len(axes)])
    return a.reshape((before,) * (before != 1) + (length,) + (after,) * (after != 1)), int(before != 1)


def _with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    return (*shape[:axis], length, *shape[axis + 1 :])


@functools.cache
def _squares_kernel(lead: int) -> work.Kernel:
    def variance(sums: Any, a: Any, means: Any, mask: Any) -> None:
        _statistics.sum_squares(sums, a, means, mask, lead)

    return work.Kernel(variance)


def _variances(a: Any, axes: tuple[int, ...], dtype: Any, ddof: Any, where: Any) -> Any:
    working = _widened(_choose_dtype("mean", a, dtype, None))
    if a.dtype.kind == "c":
        working = np.result_type(working, np.complex64)
    means, real = _means(a, axes, working, where), resolution.real_part(working)
    rows, lead = _grouped(a.astype(work.native(a.dtype), copy=False), axes)
    mask = None if where is True else _grouped(_as_mask(where, a), axes)[0]
    pieces = _statistics.count_pieces(rows.shape[lead])
    sums = work.new(_with_length(rows.shape, lead, pieces), real, a)
    _squares_kernel(lead)(
        sums.size, a.stream, sums, rows, means.reshape(_with_length(rows.shape, lead, 1)), mask
    )
    freedom = _count(a, axes, where, real) - float(ddof)
    freedom = builtins.max(freedom, 0) if where is True else freedom.clip(0)
    return _fold(operators.add, sums, (lead,), real, None, True).reshape(means.shape) / freedom


def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """The variance along some axes, or along all, as a device array."""
    axes, result = work.read_axes(axis, a.ndim), _choose_dtype("var", a, dtype, out)
    return _finish(_variances(a, axes, dtype, ddof, where), a, axes, keepdims, result, out)


def std(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """The standard deviation along some axes, or along all, as a device array."""
    axes, result = work.read_axes(axis, a.ndim), _choose_dtype("std", a, dtype, out)
    return _finish(_variances(a, axes, dtype, ddof, where) ** 0.5, a, axes, keepdims, result, out)


@functools.cache
def _search_kernel(lead: int) -> work.Kernel:
    def find_extremum(positions: Any, a: Any, sought: Any) -> None:
        _statistics.find_first(positions, a, sought, lead)

    return work.Kernel(find_extremum)


def _locate_in_rows(ufunc: Ufunc, rows: Any, lead: int, positions: Any) -> None:
    """Finds the extrema, and then the first elements that equal them. Both passes follow memory's order."""
    extrema = _fold(ufunc, rows, (lead,), rows.dtype, None, True)
    threads = positions.size * _statistics.count_pieces(rows.shape[lead])
    _search_kernel(lead)(threads, rows.stream, positions._store(rows.shape[lead] - 1), rows, extrema)


def _locate(name: str, a: Any, axis: Any, out: Any, keepdims: bool) -> Any:
    axes = work.read_axes(axis if axis is None else operator.index(axis), a.ndim)
    rows, lead = _grouped(a.astype(_result_dtype("min", a.dtype, None), copy=False), axes)
    if not rows.shape[lead]:
        raise ValueError(f"attempt to get {name} of an empty sequence")
    positions = work.new(_with_length(rows.shape, lead, 1), np.int64, a)
    if rows.ndim > 1:
        _locate_in_rows(operators.minimum if name == "argmin" else operators.maximum, rows, lead, positions)
    else:
        pairs, output = (
            (_statistics.with_position, rows.size, rows),
            (_statistics.store_position, 1, positions),
        )
        choose = _statistics.first_least if name == "argmin" else _statistics.first_greatest
        work.find_positions(_algorithms.reduce, pairs, output, rows.size, choose, stream=a.stream)
    return _finish(positions, a, axes, keepdims, positions.dtype, out)


def argmin(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The position of the first least element, or of the first NaN, along an axis or in the flat array."""
    return _locate("argmin", a, axis, out, keepdims)


def argmax(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
    """The position of the first greatest element, or of the first NaN, along an axis or in the flat array."""
    return _locate("argmax", a, axis, out, keepdims)


def _accumulate(ufunc: Ufunc, a: Any, axis: Any, dtype: DType, out: Any) -> Any:
    rows = a.reshape(-1) if axis is None or not a.ndim else a
    result = ufunc.accumulate(rows, 0 if axis is None else axis, _widened(dtype), stream=a.stream)
    return work.delivered(result.astype(dtype, copy=False), out)


def cumsum(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """The running sums along an axis, or of the flat array."""
    return _accumulate(operators.add, a, axis, _choose_dtype("cumsum", a, dtype, out), out)


def cumprod(a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
    """The running products along an axis, or of the flat array."""
    return _accumulate(operators.multiply, a, axis, _choose_dtype("cumprod", a, dtype, out), out)
