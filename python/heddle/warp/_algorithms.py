"""The sums, scans, sorts and casts of `wp.utils`, which only adapt Warp's arrays to heddle's algorithms.

Some of the messages are Warp's.
"""

import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from heddle import _algorithms, _sorting
from heddle.library import _warp_utils as library
from heddle.warp import _mapping
from heddle.warp._arrays import array, clone, lend
from heddle.warp._copies import copy
from heddle.warp._devices import refuse_in_capture
from heddle.warp._makers import empty
from heddle.warp._types import element_type, is_bfloat16, layout_of, type_name

_MOST_NUMBERS_AT_ONCE = 16  # of a vector or a matrix; more would not fit in a thread's registers


def _stream_of(name: str, *arrays: array | None) -> Any:
    """The stream for work on these arrays, which must be on one device. It also tells a tape of them."""
    given = [each for each in arrays if each is not None]
    for each in given:
        lend(each)
    device, *others = (each.device for each in given)
    if any(other is not device for other in others):
        raise RuntimeError(f"{name}() needs one device, but has {', '.join(map(str, [device, *others]))}")
    return _algorithms.HOST if device.is_cpu else device.stream._native


def _need_alike(name: str, a: array, b: array) -> None:
    if (a.dtype, a.size) != (b.dtype, b.size):
        raise RuntimeError(f"{name}() needs one type and size, but has {a!r} and {b!r}")


def _read_count(count: int | None, most: int) -> int:
    count = most if count is None else operator.index(count)
    if not 0 <= count <= most:
        raise RuntimeError(f"the count is {count}, but there are {most} elements")
    return count


def _numbers(given: array) -> Any:
    """The storage, with each element's numbers along one last axis."""
    if given.size and not given._storage[(0,) * given.ndim].flags["C_CONTIGUOUS"]:
        raise RuntimeError(
            f"the numbers of each element must lie together and in order, but not in {given!r}"
        )
    return given._storage.reshape((*given.shape, math.prod(layout_of(given.dtype).shape)))


@functools.cache
def _record(number: np.dtype[Any], length: int) -> np.dtype[Any]:
    return np.dtype([(f"n{at}", number) for at in range(length)], align=True)


def _as_records(numbers: Any) -> Any:
    return numbers.view(_record(numbers.dtype, numbers.shape[-1]))[..., 0]


def _items(given: array) -> Any:
    """The storage, with one item for each element."""
    return _as_records(_numbers(given)) if layout_of(given.dtype).shape else given._storage


def _zero(given: array) -> Any:
    """What a sum starts from. A sum of 16-bit floats would soon stop growing, so it has 32."""
    if hasattr(given.dtype, "numpy_value"):
        raise RuntimeError(f"cannot add structs, as in {given!r}")
    number = given._storage.dtype
    return np.float32(0) if number == np.float16 or is_bfloat16(given.dtype) else number.type(0)


def _summands(values: array, out: array) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Gives an input, an output, an operator and a zero, for each group of the elements' numbers."""
    if not layout_of(values.dtype).shape:
        yield values._storage, out._storage, operator.add, _zero(values)
        return
    numbers, totals = _numbers(values), _numbers(out)
    for first in range(0, numbers.shape[-1], _MOST_NUMBERS_AT_ONCE):
        group, sums = (
            _as_records(side[..., first : first + _MOST_NUMBERS_AT_ONCE]) for side in (numbers, totals)
        )
        yield group, sums, library.adder(len(group.dtype)), (_zero(values),) * len(group.dtype)


def _in_rows(name: str, values: array, count: int | None, axis: int | None) -> tuple[array, int]:
    """Gives the array with `axis` last and cut to `count`, and how many elements each sum then has."""
    if axis is None:
        return values, _read_count(count, values.size)
    if not -values.ndim <= axis < values.ndim:
        raise IndexError(f"{name}() axis {axis} is out of bounds for an array with {values.ndim} dimensions")
    count, others = _read_count(count, values.shape[axis]), list(range(values.ndim))
    last = others.pop(axis)
    rows = values.transpose([*others, last])[(slice(None),) * len(others) + (slice(count),)]
    # Neighbouring threads take neighbours in a row, so for columns a transposed copy is quicker.
    return rows if last == values.ndim - 1 else clone(rows, requires_grad=False), count


def _make_sums(name: str, values: array, dtype: Any, out: array | None, axis: int | None) -> array:
    shape = list(values.shape) if axis is not None else [1]
    shape[axis or 0] = 1
    if out is None and axis is None:
        refuse_in_capture(values.device, "read a sum")
    if out is not None and (out.dtype, out.size) != (dtype, math.prod(shape)):
        raise RuntimeError(f"{name}() needs one of {type_name(dtype)} and shape {tuple(shape)}, not {out!r}")
    return empty(shape, dtype, values.device) if out is None else out


def _add_up(terms: Any, sums: Any, add: Any, zero: Any, length: int, stream: Any) -> None:
    """Each sum takes the next `length` terms."""
    if sums.size == 1:
        _algorithms.reduce(terms, sums, length, add, zero, zero, stream)
        return
    starts, ends = (library.multiple, None, length), (library.next_multiple, None, length)
    _algorithms.segmented_reduce(terms, sums, sums.size, starts, ends, add, zero, zero, stream)


def _result(sums: array, out: array | None, axis: int | None) -> Any:
    if out is not None or axis is not None:
        return sums
    return sums.list()[0] if is_bfloat16(sums.dtype) else sums.numpy()[0]


def array_sum(
    values: array, out: array | None = None, value_count: int | None = None, axis: int | None = None
) -> Any:
    """The sum of the elements, or of the first `value_count`, as a value on the host.

    With `out` or `axis` the result is an array, in which that axis has the length 1.
    """
    stream = _stream_of("array_sum", values, out)
    rows, length = _in_rows("array_sum", values, value_count, axis)
    sums = _make_sums("array_sum", values, values.dtype, out, axis)
    for summands in _summands(rows, sums):
        _add_up(*summands, length, stream)
    return _result(sums, out, axis)


def array_inner(
    a: array, b: array, out: array | None = None, count: int | None = None, axis: int | None = None
) -> Any:
    """The sum of the products of two arrays' matching numbers. The other parameters are as in `array_sum`."""
    stream = _stream_of("array_inner", a, b, out)
    _need_alike("array_inner", a, b)
    if axis is not None and a.shape != b.shape:
        raise RuntimeError(f"array_inner() needs one shape, but has {a.shape} and {b.shape}")
    (x, length), (y, _) = (_in_rows("array_inner", side, count, axis) for side in (a, b))
    sums = _make_sums("array_inner", a, element_type(a._storage.dtype), out, axis)
    factors = (side._storage.reshape(-1) if side.is_contiguous else side._storage for side in (x, y))
    products = library.product, x._storage.size, *factors
    _add_up(
        products, sums._storage, operator.add, _zero(a), length * math.prod(layout_of(a.dtype).shape), stream
    )
    return _result(sums, out, axis)


def array_scan(in_array: array, out_array: array, inclusive: bool = True) -> None:
    """Writes running sums in C order, each with its own element if `inclusive`. The two arrays may be one."""
    stream = _stream_of("array_scan", in_array, out_array)
    _need_alike("array_scan", in_array, out_array)
    scan = _algorithms.inclusive_scan if inclusive else _algorithms.exclusive_scan
    for terms, sums, add, zero in _summands(in_array, out_array):
        scan(terms, sums, in_array.size, add, zero, zero, stream)


def _read_pairs(name: str, keys: array, values: array, count: int) -> tuple[Any, ...]:
    """Gives the inputs and outputs of a sort in place."""
    if layout_of(keys.dtype).shape or hasattr(keys.dtype, "numpy_value"):
        raise RuntimeError(f"{name}() needs one number for each key, but has {keys!r}")
    if not 0 <= count <= min(keys.size, values.size):
        raise RuntimeError(f"cannot sort {count} pairs of {keys!r} and {values!r}")
    moved = _items(values)
    return keys._storage, keys._storage, moved, moved


def radix_sort_pairs(
    keys: array, values: array, count: int, begin_bit: int = 0, end_bit: int | None = None
) -> None:
    """Sorts the first `count` pairs by key, in place. Equal keys keep their order."""
    stream = _stream_of("radix_sort_pairs", keys, values)
    pairs = _read_pairs("radix_sort_pairs", keys, values, count)
    bits = 8 * keys._storage.dtype.itemsize
    end_bit = bits if end_bit is None else end_bit
    if not 0 <= begin_bit <= end_bit <= bits:
        raise RuntimeError(f"Invalid radix sort bit range [{begin_bit}, {end_bit}) for {bits}-bit keys")
    _sorting.radix_sort(*pairs, count=count, begin_bit=begin_bit, end_bit=end_bit, stream=stream)


def segmented_sort_pairs(
    keys: array,
    values: array,
    count: int,
    segment_start_indices: array,
    segment_end_indices: array | None = None,
) -> None:
    """Sorts the pairs of each segment by key, in place. Equal keys keep their order.

    Without `segment_end_indices`, each segment ends where the next starts, and the last index is only an end.
    """
    starts, ends = segment_start_indices, segment_end_indices
    stream = _stream_of("segmented_sort_pairs", keys, values, starts, ends)
    if operator.index(count) < 0:
        raise ValueError(f"count must be non-negative, got {count}")
    pairs = _read_pairs("segmented_sort_pairs", keys, values, count)
    if starts._storage.ndim != 1 or (ends is not None and ends._storage.shape != starts.shape):
        raise RuntimeError(
            f"the segments' indices need one axis and one size, but are {starts!r} and {ends!r}"
        )
    first, last = (
        (starts._storage[:-1], starts._storage[1:]) if ends is None else (starts._storage, ends._storage)
    )
    if count:
        _sorting.segmented_sort(*pairs, starts=first, ends=last, count=count, stream=stream)


def runlength_encode(
    values: array,
    run_values: array,
    run_lengths: array,
    run_count: array | None = None,
    value_count: int | None = None,
) -> Any:
    """Writes the value and the length of each run of equal neighbours, among all or the first `value_count`.

    It returns the number of runs: in `run_count` if that is given, and otherwise as an `int`.
    """
    stream = _stream_of("runlength_encode", values, run_values, run_lengths, run_count)
    count = _read_count(value_count, values.size)
    if min(run_values.size, run_lengths.size) < count:
        raise RuntimeError(f"Output array storage sizes must be at least equal to value_count ({count})")
    if run_values.dtype is not values.dtype:
        raise RuntimeError(f"values and run_values data types do not match: {values!r} and {run_values!r}")
    for name, given in (("run_lengths", run_lengths), ("run_count", run_count)):
        if given is not None and given.dtype is not np.int32:
            raise RuntimeError(f"{name} array must be of type int32")
    if run_count is None:
        refuse_in_capture(values.device, "read the number of runs")
    runs = empty(1, np.int32, values.device) if run_count is None else run_count
    outputs = _items(run_values), run_lengths._storage, runs._storage
    _algorithms.run_lengths(_items(values), *outputs, count, operator.eq, stream)
    return int(runs.numpy()[0]) if run_count is None else run_count


def _flat_numbers(given: array) -> array:
    flat = given if given.ndim == 1 else given.flatten()
    return flat.view(given._storage.dtype).flatten() if layout_of(given.dtype).shape else flat


def array_cast(in_array: array, out_array: array, count: int | None = None) -> None:
    """Converts all the elements, or the first `count`, to the type of `out_array`.

    If the two differ in their number of axes or in the shape of an element, it converts number by number.
    """
    _stream_of("array_cast", in_array, out_array)
    source, target, inner = in_array, out_array, layout_of(in_array.dtype).shape
    if (source.ndim, inner) != (target.ndim, layout_of(target.dtype).shape):
        source, target = _flat_numbers(source), _flat_numbers(target)
        count = count and count * math.prod(inner)
    count = source.size if count is None else count
    if not 0 <= count <= min(source.size, target.size):
        raise RuntimeError(
            f"Cast count ({count}) exceeds the input size ({source.size}) or output size ({target.size})"
        )
    if source.ndim == 1:
        source, target = source[:count], target[:count]
    elif count < source.size:
        raise RuntimeError("Partial cast is not supported for arrays with more than one dimension")
    if source.dtype is target.dtype:
        copy(target, source)
    elif source.shape != target.shape:
        raise RuntimeError(f"Array shapes do not match ({source.shape} vs {target.shape})")
    else:
        _mapping.map(target.dtype, source, out=target)  # a launch, so that a tape differentiates it
