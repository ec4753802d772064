"""Finds an order in which to write an array, so that an operand which overlaps it is always read first.

NumPy copies such an operand, but a kernel has no memory to copy it to. So each axis of the output is given an
order, which is one number. Along an axis of length 5:

    0   0 1 2 3 4   forwards
    5   4 3 2 1 0   backwards
    3   0 1 4 3 2   inwards, ending with the last three: `m -= m[2]` needs this
    -2  2 3 4 1 0   outwards, starting from position 2

A position counts the output's elements in C order.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library._compiler import address, hide, may_overlap
from heddle.library._operands import rank_of, row, size_of

# Each bit says that going in that direction may change an operand before it is read.
NOT_FORWARDS, NOT_BACKWARDS = 1, 2
NEITHER = NOT_FORWARDS | NOT_BACKWARDS


def index_at(step: int, length: int, order: int) -> int:
    """The index that comes at that step along an axis."""
    if order == 0:
        return step
    if order < 0:
        return step - order if step - order < length else length - 1 - step
    return step if step < length - order else 2 * length - 1 - order - step


def _reach(shape: Any, strides: Any) -> tuple[int, int]:
    """The least and the greatest distance, in bytes, from the first element to another."""
    if len(shape) == 0:
        return 0, 0
    below, above = _reach(shape[1:], strides[1:])
    last = (shape[0] - 1) * strides[0]
    return below + min(last, 0), above + max(last, 0)


def _span(array: Any) -> tuple[int, int]:
    below, above = _reach(array.shape, array.strides)
    return address(array) + below, address(array) + above + array.itemsize


def is_same_view(a: Any, b: Any) -> Any:
    if not isinstance(b, np.ndarray) or a.dtype != b.dtype:
        return False
    return (address(a) == address(b)) & (a.shape == b.shape) & (a.strides == b.strides)


def holds_arrays(operand: Any) -> bool:
    if isinstance(operand, (tuple, list)):
        return holds_arrays(operand[0]) if len(operand) else False
    return isinstance(operand, np.ndarray)


def spans_meet(out: Any, operand: Any) -> Any:
    """A quick test, which is true of all that overlap, and also of those that only interleave."""
    if not holds_arrays(operand):
        return False
    if not isinstance(operand, np.ndarray):
        met = False
        for i in range(len(operand)):
            met |= spans_meet(out, operand[i])
        return met
    if not may_overlap(out, operand):
        return False
    (out_low, out_high), (low, high) = _span(out), _span(operand)
    return (low < out_high) & (out_low < high) & (out.size > 0) & (operand.size > 0)


def _ascends(shape: Any, strides: Any, itemsize: int) -> Any:
    """Whether each element lies after the one before it."""
    if len(shape) == 0:
        return True
    below, above = _reach(shape[1:], strides[1:])
    clears_its_row = (shape[0] == 1) | (strides[0] >= above - below + itemsize)
    return clears_its_row & _ascends(shape[1:], strides[1:], itemsize)


def _likely_hazards(out: Any, operand: Any) -> int:
    """Settles the usual cases, which are the same view and a shifted one, with no search."""
    if not spans_meet(out, operand) or is_same_view(out, operand):
        return 0
    if not isinstance(operand, np.ndarray):
        return NEITHER
    if out.shape == operand.shape and out.strides == operand.strides and out.itemsize == operand.itemsize:
        shift = address(out) - address(operand)
        if shift == 0:
            return 0
        if out.ndim == 1:
            return NOT_FORWARDS if (shift > 0) == (out.strides[0] > 0) else NOT_BACKWARDS
        if _ascends(out.shape, out.strides, out.itemsize):
            return NOT_FORWARDS if shift > 0 else NOT_BACKWARDS
    return NEITHER


def _inserted(axis: Any, axes: Any) -> Any:
    if len(axes) == 0:
        return (axis,)
    wider, narrower = (axis, axes[0]) if abs(axis[1]) > abs(axes[0][1]) else (axes[0], axis)
    return (wider, *_inserted(narrower, axes[1:]))


def _widest_first(shape: Any, strides: Any) -> Any:
    """For each axis: its length, its stride, and the number of positions in one step along it."""
    if len(shape) == 0:
        return ()
    return _inserted((shape[0], strides[0], size_of(shape[1:])), _widest_first(shape[1:], strides[1:]))


def _column(axes: Any, at: int) -> Any:
    return (axes[0][at], *_column(axes[1:], at)) if len(axes) else ()


def _fold_within(
    axes: Any, low: int, high: int, position: int, function: Callable[..., Any], state: Any
) -> Any:
    """Calls `function` with the position of each element that starts `low` to `high` bytes after the first.

    The rows along the widest axis of a view do not interleave, so a division finds the few that matter.
    """
    if len(axes) == 0:
        return function(state, position) if low <= 0 <= high else state
    length, stride, positions = axes[0]
    below, above = _reach(_column(axes[1:], 0), _column(axes[1:], 1))
    near, far = (low - above, high - below) if stride > 0 else (high - below, low - above)
    start, stop = (max(0, -(-near // stride)), min(length, far // stride + 1)) if stride else (0, length)
    for i in range(start, stop):
        skipped = i * stride
        state = _fold_within(
            axes[1:], low - skipped, high - skipped, position + i * positions, function, state
        )
    return state


def _fold_overlapping(array: Any, item: Any, function: Callable[..., Any], state: Any) -> Any:
    """Calls `function` with the position of each element that shares a byte with the view `item`."""
    axes, distance = _widest_first(array.shape, array.strides), address(item) - address(array)
    return _fold_within(axes, distance - array.itemsize + 1, distance + item.itemsize - 1, 0, function, state)


def _split(position: int, shape: Any) -> tuple[Any, Any]:
    """The index along the first axis, and the position within that row. Unsigned division needs less code."""
    index, rest = divmod(np.uint64(position), np.uint64(size_of(shape[1:])))
    return np.int64(index), np.int64(rest)


def _item_at(operand: Any, shape: Any, position: int) -> Any:
    """A view, with no axes, of the element that broadcasts to that position of `shape`."""
    if len(shape) == 0:
        return operand
    i, rest = _split(position, shape)
    if isinstance(operand, np.ndarray) and rank_of(operand) == len(shape):
        return _item_at(operand[min(i, len(operand) - 1), ...], shape[1:], rest)
    return _item_at(row(operand, len(shape), i), shape[1:], rest)


def share_memory(written: Any, other: Any) -> bool:
    """The exact answer, in a time that grows with the size of `written`."""
    if spans_meet(written, other):
        for position in range(hide(written.size)):
            if _fold_overlapping(other, _item_at(written, written.shape, position), lambda *_: True, False):
                return True
    return False


def _no_limits(shape: Any) -> Any:
    """For each axis: the least and the greatest index at which an inward order may end, and then the same for
    where an outward one may start."""
    return ((0, shape[0], 0, shape[0]), *_no_limits(shape[1:])) if len(shape) else ()


def _narrowed(limits: Any, shape: Any, earlier: int, later: int) -> Any:
    """Keeps the orders that come to one position before another. The first axis that differs decides."""
    if len(shape) == 0:
        return ()
    (i, earlier), (j, later) = _split(earlier, shape), _split(later, shape)
    if i == j:
        return (limits[0], *_narrowed(limits[1:], shape[1:], earlier, later))
    least_end, greatest_end, least_start, greatest_start = limits[0]
    if i < j:
        least_end, greatest_start = max(least_end, i + 1), min(greatest_start, i)
    else:
        greatest_end, least_start = min(greatest_end, j), max(least_start, j + 1)
    return ((least_end, greatest_end, least_start, greatest_start), *limits[1:])


def _is_own_source(out: Any, operand: Any, position: int) -> Any:
    target, source = _item_at(out, out.shape, position), _item_at(operand, out.shape, position)
    return target.dtype == source.dtype and address(target) == address(source)


def _limited_by(limits: Any, out: Any, operand: Any, is_copy: bool) -> Any:
    if not holds_arrays(operand):
        return limits
    for read in range(hide(out.size)):

        def note(limits: Any, written: int, read: int = read) -> Any:
            changes_nothing = is_copy and _is_own_source(out, operand, written)
            return limits if changes_nothing else _narrowed(limits, out.shape, read, written)

        limits = _fold_overlapping(out, _item_at(operand, out.shape, read), note, limits)
    return limits


def refuse_overlap() -> None:
    raise ValueError("the arrays overlap so that no order is safe: copy one to a local array first")


def _orders_within(limits: Any, shape: Any) -> Any:
    if len(shape) == 0:
        return ()
    least_end, greatest_end, least_start, greatest_start = limits[0]
    if least_start > greatest_start and least_end > greatest_end:
        refuse_overlap()
    order = -least_start if least_start <= greatest_start else shape[0] - least_end
    return (order, *_orders_within(limits[1:], shape[1:]))


def forwards(shape: Any) -> Any:
    return (0,) * len(shape)


def safe_orders(out: Any, a: Any, b: Any, is_copy: bool) -> Any:
    """An order for each axis of `out`. With `is_copy`, the elements of `a` are stored as they are."""
    hazards = _likely_hazards(out, a) | _likely_hazards(out, b)
    if hazards == NEITHER:
        limits = _limited_by(_no_limits(out.shape), out, a, is_copy)
        return _orders_within(_limited_by(limits, out, b, False), out.shape)
    return out.shape if hazards == NOT_FORWARDS else forwards(out.shape)
