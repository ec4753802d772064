"""Reduces floats in parallel with a function such as `a if a > b else b`, which is not associative with NaN.

A comparison with NaN is false, so the function then returns its default argument. If that is the second, a
fold from the left forgets all that came before a NaN. If it is the first, the fold skips every NaN but one
that it starts from. Either way a run of items has a summary, and joining summaries is associative.

A summary is a complex number, so that an item becomes one by a cast. Its real part is the result for the run.
Its imaginary part is NaN if the run has a NaN that matters to the result of a longer run.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from heddle import _core, types
from heddle._ufunc.resolution import DType
from heddle.cuda import _options
from heddle.cuda.dispatcher import CUDADispatcher
from heddle.cuda.np.numpy_support import from_dtype


def _forgetting(beats: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """For `a if beats(a, b) else b`. The imaginary part says that the run has a NaN anywhere."""

    def join(left: Any, right: Any) -> Any:
        a, b = left.real, right.real
        remembers = right.imag == right.imag
        mark = a if a != a else left.imag
        return complex(a if beats(a, b) & remembers else b, mark if remembers else right.imag)

    def finish(summary: Any) -> Any:
        return summary.real

    return join, finish


def _skipping(beats: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    """For `b if beats(b, a) else a`. The imaginary part says that the run starts with a NaN."""

    def join(left: Any, right: Any) -> Any:
        a, b = left.real, right.real
        return complex(b if beats(b, a) | (a != a) else a, a if a != a else left.imag)

    def finish(summary: Any) -> Any:
        return summary.imag if summary.imag != summary.imag else summary.real

    return join, finish


def _loop(function: Any, result: DType, *arguments: DType) -> _core.Loop:
    dispatcher = CUDADispatcher(function, _options.read(device=True, debug=False, check=False))
    returned, *taken = map(from_dtype, (result, *arguments))
    operands = types.Signature(None, [types.Array(each, 0, "A") for each in (returned, *taken)])
    return _core.Loop(dispatcher, types.Signature(returned, taken), operands, 1, (), (), False, False, {})


@cache
def summarizer(
    dtype: DType, greatest: bool, or_equal: bool, first_by_default: bool
) -> tuple[DType, _core.Loop, _core.Loop]:
    """The dtype of a summary, the loop that joins two, and the one that turns a summary into a result.

    The flags are the members of an `hd_extremum`.
    """
    beats = ((operator.lt, operator.le), (operator.gt, operator.ge))[greatest][or_equal]
    join, finish = (_skipping if first_by_default else _forgetting)(beats)
    summary = np.dtype(np.complex128 if dtype == np.float64 else np.complex64)
    return summary, _loop(join, summary, summary, summary), _loop(finish, dtype, summary)
