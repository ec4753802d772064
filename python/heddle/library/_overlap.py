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
_AXIS_BITS = 5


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


def _interleaves(out: Any, operand: Any) -> Any:
    """Whether the operand's rows fall between those of `out`, as two columns of a matrix do."""
    period = abs(out.strides[0])
    (out_low, out_high), (low, high) = _span(out[:1]), _span(operand[:1])
    start = (low - out_low) % period
    return (operand.strides[0] % period == 0) & (start >= out_high - out_low) & (start + high - low <= period)


def quick_hazards(out: Any, operand: Any) -> int:
    """With no search, so it errs towards NEITHER. An operand of another rank may be read at any time."""
    hazards = (
        _likely_hazards(out, operand) if operand.ndim == out.ndim else NEITHER * spans_meet(out, operand)
    )
    return 0 if operand.ndim and hazards == NEITHER and _interleaves(out, operand) else hazards


def _widths(shape: Any, strides: Any, axis: int) -> Any:
    """Numbers that order the axes by the size of their strides. The lowest bits of each are the axis."""
    if len(shape) == 0:
        return ()
    width = (abs(strides[0]) * (shape[0] > 1)) << _AXIS_BITS
    return (width | axis, *_widths(shape[1:], strides[1:], axis + 1))


def _greatest_below(numbers: Any, bound: int) -> int:
    if len(numbers) == 0:
        return 0
    return max(numbers[0] * (numbers[0] < bound), _greatest_below(numbers[1:], bound))


def _row_sizes(shape: Any) -> Any:
    return (size_of(shape[1:]), *_row_sizes(shape[1:])) if len(shape) else ()


def _rows_within(length: int, stride: int, low: int, high: int) -> tuple[int, int]:
    """The range of the rows that start `low` to `high` bytes after the first."""
    if stride == 0:
        return 0, length if low <= 0 <= high else 0
    near, far = (low, high) if stride > 0 else (high, low)
    return max(0, -(-near // stride)), min(length, far // stride + 1)


def _fold_overlapping(array: Any, item: Any, function: Callable[..., Any], state: Any) -> Any:
    """Calls `function` with the position of each element that shares a byte with the view `item`.

    The rows along the widest axis of a view do not interleave, so a division finds the few that matter, and
    so on inwards. `passed` counts the elements that are dealt with, in that order of the axes. A nest of
    loops would need no such count, but the C compiler's time grows steeply with a nest's depth.
    """
    if array.ndim == 0:
        return _fold_overlapping(array[None], item, function, state)
    widths, passed = _widths(array.shape, array.strides, 0), 0
    for _ in range(hide(array.size)):
        distance, position, first = address(item) - address(array), 0, 0
        width, row_size, (below, above) = 2**63 - 1, array.size, _reach(array.shape, array.strides)
        for _ in range(hide(array.ndim)):
            width = _greatest_below(widths, width)
            axis = width % (1 << _AXIS_BITS)
            length, stride = array.shape[axis], array.strides[axis]
            last = (length - 1) * stride
            row_size, below, above = row_size // length, below - min(last, 0), above - max(last, 0)
            low, high = distance - above - array.itemsize + 1, distance - below + item.itemsize - 1
            start, stop = _rows_within(length, stride, low, high)
            i = max(start, (passed - first) // row_size)
            if i >= stop:
                passed = first + length * row_size
                break
            distance, first = distance - i * stride, first + i * row_size
            position += i * _row_sizes(array.shape)[axis]
        else:
            state, passed = function(state, position), first + 1
        if passed == array.size:
            break
    return state


def split(position: int, shape: Any) -> tuple[Any, Any]:
    """The index along the first axis, and the position within that row. Unsigned division needs less code."""
    index, rest = divmod(np.uint64(position), np.uint64(size_of(shape[1:])))
    return np.int64(index), np.int64(rest)


def _item_at(operand: Any, shape: Any, position: int) -> Any:
    """A view, with no axes, of the element that broadcasts to that position of `shape`."""
    if len(shape) == 0:
        return operand
    i, rest = split(position, shape)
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


def _narrowed(limits: Any, shape: Any, earlier: int, later: int, is_tied: bool) -> Any:
    """Keeps the orders that come to one position before another. The first axis that differs decides.

    It chooses with no branches, since each would have to merge the limits of all the axes after it.
    """
    if len(shape) == 0:
        return ()
    (i, earlier), (j, later) = split(earlier, shape), split(later, shape)
    least_end, greatest_end, least_start, greatest_start = limits[0]
    if_rising = max(least_end, i + 1), greatest_end, least_start, min(greatest_start, i)
    if_falling = least_end, min(greatest_end, j), max(least_start, j + 1), greatest_start
    chosen = (limits[0], if_rising, if_falling)[is_tied * ((i < j) + 2 * (i > j))]
    return (chosen, *_narrowed(limits[1:], shape[1:], earlier, later, is_tied & (i == j)))


def _is_own_source(out: Any, operand: Any, position: int) -> Any:
    target, source = _item_at(out, out.shape, position), _item_at(operand, out.shape, position)
    return target.dtype == source.dtype and address(target) == address(source)


def _limited_by(limits: Any, out: Any, operand: Any, is_copy: bool) -> Any:
    if not holds_arrays(operand):
        return limits
    for read in range(hide(out.size)):

        def note(limits: Any, written: int, read: int = read) -> Any:
            changes_nothing = is_copy and _is_own_source(out, operand, written)
            return _narrowed(limits, out.shape, read, written, not changes_nothing)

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
