"""The algorithms, but for the sorts, as the fronts call them.

An input or an output is an array, or an iterator `(function, length, *state)`; an input may also be a
constant. An operator is `function` or `(function, *state)`. src/compiler/functor.h says more of these.

`like` is an input that is never read: totals have the type of its items, and otherwise that of the input's.
`initial` is an input too, which is read when the work runs.
"""

import functools
import math
import operator
from numbers import Integral
from typing import Any

import numpy as np

from heddle._core import run_algorithm
from heddle.library import _algorithms as library

HOST = "host"
"""In place of a stream, it runs the algorithm on the host's cores, with NumPy's arrays as operands."""


@functools.cache
def _record_class(names: tuple[str, ...]) -> Any:
    """The compiler takes it for a named tuple. `namedtuple` would refuse some names."""
    return type("record", (tuple,), {"_fields": names, "__slots__": ()})


def constant(value: Any) -> Any:
    """Makes a constant of any NumPy scalar. A record becomes a named tuple, as one in an array does."""
    if isinstance(value, np.ndarray):
        return tuple(map(constant, value)) if value.ndim else constant(value[()])
    if isinstance(value, np.void) and value.dtype.names:
        return _record_class(value.dtype.names)(constant(value[name]) for name in value.dtype.names)
    return value


def reduce(
    input: Any, output: Any, n: int, op: Any, initial: Any = None, like: Any = None, stream: Any = None
) -> None:
    run_algorithm("reduce", stream, (n,), like, input, initial, op, output)


def segmented_reduce(
    input: Any,
    output: Any,
    segments: int,
    starts: Any,
    ends: Any,
    op: Any,
    initial: Any = None,
    like: Any = None,
    stream: Any = None,
) -> None:
    run_algorithm("segmented_reduce", stream, (segments,), like, input, initial, op, output, starts, ends)


def inclusive_scan(
    input: Any, output: Any, n: int, op: Any, initial: Any = None, like: Any = None, stream: Any = None
) -> None:
    run_algorithm("inclusive_scan", stream, (n,), like, input, initial, op, output)


def exclusive_scan(
    input: Any, output: Any, n: int, op: Any, initial: Any, like: Any = None, stream: Any = None
) -> None:
    run_algorithm("exclusive_scan", stream, (n,), like, input, initial, op, output)


def select(
    input: Any, output: Any, count: Any, n: int, keep: Any = None, flags: Any = None, stream: Any = None
) -> None:
    """Writes the items for which `keep(item)` or `flags[i]` is true, and in `count[0]` how many those are."""
    if (keep is None) == (flags is None):
        raise TypeError("a selection needs either a condition or flags")
    run_algorithm("select", stream, (n,), input, keep, flags, output, count)


def partition(
    input: Any,
    first: Any,
    second: Any,
    rest: Any,
    counts: Any,
    n: int,
    is_first: Any,
    is_second: Any,
    stream: Any = None,
) -> None:
    run_algorithm("partition", stream, (n,), input, is_first, is_second, first, second, rest, counts)


def unique_by_key(
    keys: Any, values: Any, keys_out: Any, values_out: Any, count: Any, n: int, equal: Any, stream: Any = None
) -> None:
    """Keeps the first of each run of equal keys, with its value if there are values."""
    run_algorithm("unique_by_key", stream, (n,), keys, values, equal, keys_out, values_out, count)


def run_lengths(
    keys: Any, keys_out: Any, lengths: Any, count: Any, n: int, equal: Any, stream: Any = None
) -> None:
    run_algorithm("run_lengths", stream, (n,), keys, equal, keys_out, lengths, count)


def histogram(input: Any, output: Any, n: int, bins: int, bin_of: Any = None, stream: Any = None) -> None:
    """Counts the items for each `bin_of(item)` in `range(bins)`. By default an item is its own bin."""
    run_algorithm("histogram", stream, (n, bins), input, library.same if bin_of is None else bin_of, output)


def _whole_bins(dtype: np.dtype[Any], bins: int, lower: int, upper: int) -> tuple[Any, ...]:
    limits, width = np.iinfo(dtype), upper - lower
    if width > 1 << 64:
        raise ValueError(f"the range of a histogram may have 2**64 integers, but has {width}")
    lowest, highest = max(lower, limits.min), min(upper - 1, limits.max)
    ends = map(dtype.type, (lowest, highest) if lowest <= highest else (1, 0))
    start, (each, rest) = np.uint64(lower % (1 << 64)), divmod(width, bins)
    if not rest and each.bit_count() == 1 and each < 1 << 64 and (lowest, highest) == (lower, upper - 1):
        return library.shifted_bin, start, np.uint64(each.bit_length() - 1)
    return library.whole_bin, *ends, start, np.uint64(bins), np.uint64(width % (1 << 64)), bins / width


def even_bins(dtype: Any, bins: int, lower: Any, upper: Any) -> tuple[Any, ...]:
    """The `bin_of` for half-open bins of one width, from `lower` to `upper`, and items of that dtype."""
    dtype, bins = np.dtype(np.uint8 if dtype == np.bool_ else dtype), operator.index(bins)
    if bins < 1:
        raise ValueError(f"a histogram needs at least one bin, got {bins}")
    if dtype.kind in "iu" and isinstance(lower, Integral) and isinstance(upper, Integral):
        if int(lower) < int(upper):
            return _whole_bins(dtype, bins, int(lower), int(upper))
    elif 0 < (width := float(upper) - float(lower)) < math.inf:
        real = np.result_type(dtype, np.float32, np.asarray(lower), np.asarray(upper)).type
        real = real if 1e-20 < width < 1e20 else np.float64  # or a float32 might overflow
        return library.real_bin, real(lower), real(upper), real(bins / width), real(width / bins), bins - 1
    raise ValueError(f"a histogram needs a finite range that is not empty, got {lower} to {upper}")


def lower_bound(
    items: Any, n: int, needles: Any, needle_count: int, output: Any, less: Any, stream: Any = None
) -> None:
    run_algorithm("lower_bound", stream, (n, needle_count), items, needles, less, output)


def upper_bound(
    items: Any, n: int, needles: Any, needle_count: int, output: Any, less: Any, stream: Any = None
) -> None:
    run_algorithm("upper_bound", stream, (n, needle_count), items, needles, less, output)


def transform(
    input: Any, output: Any, n: int, op: Any = None, second: Any = None, stream: Any = None
) -> None:
    run_algorithm("transform", stream, (n,), input, second, library.same if op is None else op, output)
