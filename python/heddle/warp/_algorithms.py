"""The sums, scans and sorts of `wp.utils`.

Each is a few launches, in which a thread takes one run of neighbours in order. So a result is the same on
every device and at every call, and a graph can hold the work.
"""

from typing import Any

import numpy as np

from heddle._core import launch
from heddle.library._warp.primitives import form
from heddle.library._warp.utilities import tid
from heddle.library._warp.vectors import dot
from heddle.warp._arrays import array, empty_like
from heddle.warp._copies import copy
from heddle.warp._devices import refuse_in_capture
from heddle.warp._functions import func, kernel
from heddle.warp._makers import empty, zeros
from heddle.warp._types import is_bfloat16, layout_of, shaped_type

_RUN, _SORTED_RUN, _DIGIT_BITS = 64, 1024, 8


def _runs(count: int, length: int) -> int:
    return max(1, -(-count // length))


def _need_alike(name: str, a: array, b: array) -> None:
    if (a.dtype, a.size, a.device) != (b.dtype, b.size, b.device):
        raise RuntimeError(f"{name}() needs one type, size and device, but has {a!r} and {b!r}")


def _first(values: array, count: int | None, axis: int | None = None) -> array:
    """As three axes: those before `axis`, the first `count` along it, and those after it."""
    shape, axis = ((values.size,), 0) if axis is None else (values.shape, range(values.ndim)[axis])
    if count is not None and not 0 <= count <= shape[axis]:
        raise RuntimeError(f"the count is {count}, but there are {shape[axis]} elements")
    before, after = int(np.prod(shape[:axis])), int(np.prod(shape[axis + 1 :]))
    return values.contiguous().reshape((before, shape[axis], after))[:, :count]


@kernel
def _add_runs(values: Any, sums: Any) -> None:
    i, run, k = tid()
    total = sums.dtype()
    for j in range(min(_RUN, values.shape[1] - run * _RUN)):
        total += values[i, run * _RUN + j, k]
    sums[i, run, k] = total


def _sums_of_runs(values: array) -> array:
    before, count, after = values.shape
    sums = empty((before, _runs(count, _RUN), after), values.dtype, values.device)
    launch(_add_runs, sums.shape, (values, sums), device=values.device)
    return sums


def _summed(name: str, terms: array, given: array, out: array | None, axis: int | None) -> Any:
    if out is None and axis is None:
        refuse_in_capture(terms.device, "read a sum")
    sums = _sums_of_runs(terms)
    while sums.shape[1] > 1:
        sums = _sums_of_runs(sums)
    if out is None and axis is None:
        return sums.list()[0] if is_bfloat16(sums.dtype) else sums.numpy()[0, 0, 0]
    if out is None:
        shape = list(given.shape)
        shape[axis or 0] = 1
        return sums.reshape(shape)
    _need_alike(name, sums, out)
    copy(out, sums.reshape(out.shape))
    return out


def array_sum(
    values: array, out: array | None = None, value_count: int | None = None, axis: int | None = None
) -> Any:
    """The sum of the elements, or of the first `value_count`, as a value on the host.

    With `out` or `axis` the result is an array, in which that axis has the length 1.
    """
    return _summed("array_sum", _first(values, value_count, axis), values, out, axis)


@kernel
def _multiply(a: Any, b: Any, products: Any) -> None:
    i, j, k = tid()
    x, y = a[i, j, k], b[i, j, k]
    products[i, j, k] = x * y if form(x) == "scalar" else dot(x, y)


def array_inner(
    a: array, b: array, out: array | None = None, count: int | None = None, axis: int | None = None
) -> Any:
    """The sum of the products of two arrays' matching numbers. The other parameters are as in `array_sum`."""
    _need_alike("array_inner", a, b)
    if axis is not None and a.shape != b.shape:
        raise RuntimeError(f"array_inner() needs one shape, but has {a.shape} and {b.shape}")
    x, y = _first(a, count, axis), _first(b, count, axis)
    products = empty(x.shape, layout_of(a.dtype).base, a.device)
    launch(_multiply, x.shape, (x, y, products), device=a.device)
    return _summed("array_inner", products, a, out, axis)


@kernel
def _scan_runs(values: Any, starts: Any, out: Any, inclusive: bool) -> None:
    run = tid()
    total = starts[run]
    for j in range(min(_RUN, len(values) - run * _RUN)):
        earlier, total = total, total + values[run * _RUN + j]
        out[run * _RUN + j] = total if inclusive else earlier


def array_scan(in_array: array, out_array: array, inclusive: bool = True) -> None:
    """Writes running sums in C order, each with its own element if `inclusive`. The two arrays may be one."""
    _need_alike("array_scan", in_array, out_array)
    values = in_array.contiguous().flatten()
    if values.size > _RUN:
        starts = _sums_of_runs(_first(values, None)).flatten()
        array_scan(starts, starts, inclusive=False)
    else:
        starts = zeros(1, values.dtype, values.device)
    out = out_array if out_array.ndim == 1 else out_array.flatten()
    launch(_scan_runs, starts.size, (values, starts, out, inclusive), device=values.device)


@func
def _digit(key: Any, flips: Any, top: int, shift: int, mask: int) -> Any:
    """`flips` are the bits to flip in a key whose top bit is 0, and in any other, for an unsigned order."""
    return np.int32((key ^ (flips[1] if key >> type(key)(top) else flips[0])) >> type(key)(shift)) & mask


@kernel
def _count_digits(keys: Any, flips: Any, top: int, shift: int, mask: int, counts: Any) -> None:
    run = tid()
    for j in range(min(_SORTED_RUN, len(keys) - run * _SORTED_RUN)):
        digit = _digit(keys[run * _SORTED_RUN + j], flips, top, shift, mask)
        counts[digit, run] = counts[digit, run] + 1


@kernel
def _place_by_digit(
    keys: Any,
    flips: Any,
    top: int,
    shift: int,
    mask: int,
    places: Any,
    values: Any,
    to_keys: Any,
    to_values: Any,
) -> None:
    run = tid()
    for j in range(min(_SORTED_RUN, len(keys) - run * _SORTED_RUN)):
        key = keys[run * _SORTED_RUN + j]
        digit = _digit(key, flips, top, shift, mask)
        place = places[digit, run]
        to_keys[place], to_values[place], places[digit, run] = key, values[run * _SORTED_RUN + j], place + 1


def radix_sort_pairs(
    keys: array, values: array, count: int, begin_bit: int = 0, end_bit: int | None = None
) -> None:
    """Sorts the first `count` pairs by key, in place. Equal keys keep their order."""
    layout, device = layout_of(keys.dtype), keys.device
    if layout.kind not in "iuf" or keys.ndim != 1 or values.ndim != 1 or values.device is not device:
        raise RuntimeError(
            f"radix_sort_pairs() needs one axis, one device and numbers as keys: {keys!r}, {values!r}"
        )
    bits = 8 * layout.itemsize
    end_bit = bits if end_bit is None else end_bit
    if not 0 <= count <= min(keys.size, values.size) or not 0 <= begin_bit <= end_bit <= bits:
        raise RuntimeError(
            f"cannot sort {count} pairs by the bits {begin_bit} to {end_bit}: {keys!r}, {values!r}"
        )
    unsigned, sign = np.dtype(f"u{layout.itemsize}"), 0 if layout.kind == "u" else 2 ** (bits - 1)
    flips = shaped_type("vector", unsigned, (2,))(sign, -1 if layout.kind == "f" else sign)
    given = keys[:count].view(unsigned), values[:count]
    source: tuple[array, ...] = given
    target = tuple(empty_like(side, requires_grad=False) for side in given)
    runs = _runs(count, _SORTED_RUN)
    for shift in range(begin_bit, end_bit, _DIGIT_BITS):
        digits = 2 ** min(_DIGIT_BITS, end_bit - shift)
        places = zeros((digits, runs), np.int32, device)
        shared = (source[0], flips, bits - 1, shift, digits - 1, places)
        launch(_count_digits, runs, shared, device=device)
        array_scan(places, places, inclusive=False)
        launch(_place_by_digit, runs, (*shared, source[1], *target), device=device)
        source, target = target, source
    if source is not given:
        copy(given[0], source[0])
        copy(given[1], source[1])
