"""The sorts, as the fronts call them. All are stable, and any output may be its input.

Arrays are taken flat, in C order. Numbers have NumPy's order, in which the zeros are equal, and NaN and NaT
are last. A descending order is its reverse, unless `nan_last`. Values have any dtype. If there is only an
output for them, it gets each key's index in its segment, and `keys_out` may then be None.
"""

import math
import operator
from typing import Any

from heddle import _algorithms
from heddle._core import as_cuda_array, run_algorithm
from heddle.library import _sorting as library

_DESCENDING, _NAN_LAST, _MAY_OVERWRITE, _TO_THE_LAST_BIT = 1, 2, 4, 8


def _flags(descending: bool, nan_last: bool) -> int:
    return (_DESCENDING if descending else 0) | (_NAN_LAST if nan_last else 0)


def _count(count: int | None, array: Any) -> int:
    if count is not None:
        return operator.index(count)
    return int(math.prod((array if hasattr(array, "shape") else as_cuda_array(array, False)).shape))


def radix_sort(
    keys: Any,
    keys_out: Any,
    values: Any = None,
    values_out: Any = None,
    *,
    count: int | None = None,
    descending: bool = False,
    nan_last: bool = False,
    begin_bit: int = 0,
    end_bit: int | None = None,
    overwrite: bool = False,
    stream: Any = None,
) -> bool:
    """Sorts numbers, and says whether the result is in the outputs.

    It always is, unless `overwrite` lets the inputs serve as scratch memory: it may then end up in those.
    """
    flags = _flags(descending, nan_last) | (_MAY_OVERWRITE if overwrite else 0)
    numbers = (
        _count(count, keys),
        0,
        flags | (_TO_THE_LAST_BIT if end_bit is None else 0),
        begin_bit,
        end_bit or 0,
    )
    return not run_algorithm("radix_sort", stream, numbers, keys, keys_out, values, values_out)


def segmented_sort(
    keys: Any,
    keys_out: Any,
    values: Any = None,
    values_out: Any = None,
    *,
    starts: Any,
    ends: Any,
    segments: int | None = None,
    count: int | None = None,
    descending: bool = False,
    nan_last: bool = False,
    stream: Any = None,
) -> None:
    """Sorts the numbers in each segment. Items that are in no segment are not written."""
    numbers = _count(count, keys), _count(segments, starts), _flags(descending, nan_last)
    run_algorithm("segmented_sort", stream, numbers, keys, keys_out, values, values_out, starts, ends)


def merge_sort(
    keys: Any,
    keys_out: Any,
    values: Any = None,
    values_out: Any = None,
    *,
    less: Any,
    count: int | None = None,
    stream: Any = None,
) -> None:
    """Sorts any keys by an operator. The inputs and `keys_out` may be iterators, as in heddle._algorithms."""
    count = _count(count, keys)
    if isinstance(values, tuple) and values_out is not None:
        _algorithms.transform(values, values_out, count, stream=stream)
        values = values_out
    run_algorithm("merge_sort", stream, (count,), keys, keys_out, values, values_out, less)


def sort_rows(
    keys: Any,
    keys_out: Any,
    values: Any = None,
    values_out: Any = None,
    *,
    descending: bool = False,
    nan_last: bool = False,
    less: Any = None,
    stream: Any = None,
) -> None:
    """Sorts along the last axis of arrays of one shape. The keys may be complex, or any with `less`."""
    operands, shape = (keys, keys_out, values, values_out), tuple(keys.shape)
    shapes = [tuple(array.shape) for array in operands if array is not None]
    if not shape or set(shapes) != {shape}:
        raise ValueError(f"sorting rows needs arrays of one shape, with at least one axis, not {shapes}")
    if less is not None and descending:
        raise TypeError("a sort takes either a comparison or descending=True")
    if less is None and getattr(keys.dtype, "kind", None) == "c":
        after = library.complex_after_with_nan_last if nan_last else library.complex_after
        less = after if descending else library.complex_before
    if less is None:
        numbers = math.prod(shape), shape[-1], _flags(descending, nan_last) | _TO_THE_LAST_BIT
        run_algorithm("radix_sort", stream, numbers, *operands)
    else:
        run_algorithm("merge_sort", stream, (math.prod(shape), shape[-1]), *operands, less)
