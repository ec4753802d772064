"""The methods of a device array that are written in Python. src/python/array/methods.c finds them by name."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle import _core
from heddle._arrays import indexing, operators, reductions, sorting, work
from heddle._arrays.indexing import gather as gather
from heddle._arrays.indexing import scatter as scatter


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return functools.update_wrapper(functools.partial(_core._call_beside, function), function)


sum, prod, mean = _method(reductions.sum), _method(reductions.prod), _method(reductions.mean)
var, std = _method(reductions.var), _method(reductions.std)
min, max = _method(reductions.min), _method(reductions.max)
argmin, argmax = _method(reductions.argmin), _method(reductions.argmax)
any, all = _method(reductions.any), _method(reductions.all)
cumsum, cumprod = _method(reductions.cumsum), _method(reductions.cumprod)
sort, argsort, nonzero = _method(sorting.sort), _method(sorting.argsort), _method(indexing.nonzero)


@_method
def clip(a: Any, min: Any = None, max: Any = None, out: Any = None) -> Any:
    """The elements, raised to `min` and then lowered to `max`, as a device array. Either may be None."""
    result = a
    if min is not None and not (type(min) is int and a.dtype.kind in "iu" and min <= np.iinfo(a.dtype).min):
        result = operators.maximum(result, min, stream=a.stream)
    if max is not None and not (type(max) is int and a.dtype.kind in "iu" and max >= np.iinfo(a.dtype).max):
        result = operators.minimum(result, max, stream=a.stream)
    return work.delivered(a.copy("K") if result is a else result, out)


def item(a: Any) -> Any:
    """The only element, as a Python number. It waits for the device."""
    if a.size != 1:
        raise ValueError(f"item() needs an array with one element, not {a.size}")
    return a.copy_to_host().item()


def tolist(a: Any) -> Any:
    """The elements, as Python's numbers in nested lists. It waits for the device."""
    return a.copy_to_host().tolist()


def flatten(a: Any, order: Any = "C") -> Any:
    """A copy of the elements, as a device array with one axis."""
    copy = a.copy(order)
    return copy.transpose(sorted(range(a.ndim), key=lambda axis: -copy.strides[axis])).reshape(a.size)
