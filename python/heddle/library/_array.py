"""The methods of arrays and of array expressions, and assignment to more than one element.

A loop over every axis is a function that calls itself on each row: the rank is a constant, so that ends.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library import _expressions, _in_place_sort, _overlap, _scatter
from heddle.library._compiler import first_element, is_expression, may_overlap, refuse
from heddle.library._operands import check_shape, element, fitted, rank_of, row, shape_of, size_of

# The C compiler's time grows steeply with the depth of a nest of loops, so any further axes share one loop.
_DEEPEST_NEST = 5


def _clear_from(characters: Any, start: int) -> None:
    for i in range(start, len(characters)):
        characters[i] = 0


def _copy_text(to: Any, source: Any) -> None:
    for i in range(len(to)):
        to[i] = source[i] if i < len(source) else 0


def _each_at(position: int, out: Any, function: Callable[..., Any], a: Any, b: Any, orders: Any) -> None:
    """Does the part of `out` that comes at that position of all but its last axes."""
    if out.ndim == _DEEPEST_NEST:
        _each(out, function, a, b, orders)
    else:
        step, rest = _overlap.split(position, out.shape[:-_DEEPEST_NEST])
        i = _overlap.index_at(step, len(out), orders[0])
        _each_at(rest, out[i], function, row(a, out.ndim, i), row(b, out.ndim, i), orders[1:])


def _each(out: Any, function: Callable[..., Any], a: Any, b: Any, orders: Any) -> None:
    if out.ndim > _DEEPEST_NEST:
        for position in range(size_of(out.shape[:-_DEEPEST_NEST])):
            _each_at(position, out, function, a, b, orders)
        return
    for step in range(len(out)):
        i = _overlap.index_at(step, len(out), orders[0])
        x, y = row(a, out.ndim, i), row(b, out.ndim, i)
        if out.ndim > 1:
            _each(out[i], function, x, y, orders[1:])
        elif b is None:
            out[i] = function(element(x))
        else:
            out[i] = function(element(x), element(y))


def _apply(out: Any, function: Callable[..., Any], a: Any, b: Any, is_copy: bool = False) -> None:
    """out[...] = function(a, b), or function(a) if `b` is None. Operands broadcast, and may overlap `out`."""
    check_shape(a, out.shape)
    check_shape(b, out.shape)
    if out.ndim == 0:
        out = out[None]
    a, b = fitted(a, out.ndim), fitted(b, out.ndim)
    _each(out, function, a, b, _overlap.safe_orders(out, a, b, is_copy))


def _same(value: Any) -> Any:
    return value


def _check_copy(out: Any, source: Any) -> None:
    _overlap.safe_orders(out[None], source, None, is_copy=True)


def _copy(out: Any, source: Any) -> None:
    _apply(out, _same, source, None, is_copy=True)


def _each_array(out: Any, items: Any, function: Callable[..., Any]) -> None:
    if isinstance(items, np.ndarray):
        function(out, items)
    else:
        for i in range(len(items)):
            _each_array(out[i, ...], items[i], function)


def _is_stored_already(out: Any, value: Any) -> Any:
    """`a[i] += b` ends by assigning a[i] to itself."""
    return isinstance(value, np.ndarray) and may_overlap(out, value) and _overlap.is_same_view(out, value)


def _assign(out: Any, value: Any) -> None:
    if isinstance(value, tuple) and isinstance(_sample(out), np.void):
        fill(out, value)
    elif value is None:
        refuse("give a number or an array", "cannot store None in ", out)
    elif isinstance(value, (tuple, list)) and _overlap.holds_arrays(value) and shape_of(value) == out.shape:
        # NumPy stores these arrays one after another, so each sees what was stored before it.
        _each_array(out, value, _check_copy)
        _each_array(out, value, _copy)
    elif not _is_stored_already(out, value):
        _copy(out, value)


# The compiler looks for these in this module.
_is_same_view = _overlap.is_same_view
_assign_picked, _assign_picked_unchecked = _scatter.assign, _scatter.assign_unchecked


def fill(a: Any, value: Any) -> None:
    if a.ndim == 0:
        a[()] = value
    elif a.ndim == 1:
        for i in range(len(a)):
            a[i] = value
    else:
        for part in a:
            fill(part, value)


sort = _in_place_sort.sort


def dot(a: Any, b: Any) -> Any:
    return np.dot(a, b)


def astype(a: Any, dtype: Any) -> Any:
    if is_expression(a) or not (_expressions.is_fixed(a.shape) or isinstance(_sample(a), np.void)):
        return _expressions.unary(np.dtype(dtype), a)
    made = np.empty(a.shape, dtype)
    _each(made[None], _same, a, None, _overlap.forwards(made[None].shape))
    return made


def copy(a: Any) -> Any:
    return astype(a, a.dtype)


def item(a: Any) -> Any:
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a scalar")
    return a.flat[0]


def _fold(a: Any, function: Callable[..., Any], total: Any) -> Any:
    if rank_of(a) == 0:
        return function(total, element(a))
    for part in a:
        total = _fold(part, function, total)
    return total


def _sample(a: Any) -> Any:
    """An element. Where only its type is used, it is never read."""
    if isinstance(a, np.ndarray):
        return first_element(a)
    return _sample(a[0]) if isinstance(a, (tuple, list)) else a


def _count(a: Any) -> Any:
    return len(a) if rank_of(a) == 1 else size_of(shape_of(a))


def _total_type(a: Any) -> Any:
    return type(_sample(a) + _sample(a))


def _add(total: Any, x: Any) -> Any:
    return total + x


def _multiply(total: Any, x: Any) -> Any:
    return total * x


def _widened(x: Any) -> Any:
    """A sum in 16 bits would soon stop growing."""
    return np.float32(x) if isinstance(x, float) and type(x).itemsize == 2 else x  # type: ignore[attr-defined]


def _total(a: Any, function: Callable[..., Any], start: int) -> Any:
    kind = _total_type(a)
    total = _fold(a, function, _widened(kind(start)))
    return kind(total) if isinstance(a, np.ndarray) else total


def sum(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(sum, a, axis)
    return _total(a, _add, 0)


def prod(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(prod, a, axis)
    return _total(a, _multiply, 1)


def _mean_type(a: Any) -> Any:
    return _total_type(a) if isinstance(_sample(a), (float, complex, np.timedelta64)) else np.float64


def mean(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(mean, a, axis)
    return _mean_type(a)(_fold(a, _add, _widened(_mean_type(a)(0))) / _count(a))


def _add_square(state: Any, x: Any) -> Any:
    total, centre = state
    distance = _widened(x) - centre
    return total + (distance * distance.conjugate()).real, centre


def var(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(var, a, axis)
    centre = mean(a)
    return type(centre.real)(_fold(a, _add_square, (0.0, centre))[0] / _count(a))


def std(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(std, a, axis)
    return math.sqrt(var(a))


def _is_missing(x: Any) -> Any:
    return x != x


def _is_below(x: Any, y: Any) -> Any:
    if isinstance(x, complex):
        return (x.real, x.imag) < (y.real, y.imag) and x == x and y == y
    return x < y


def _is_above(x: Any, y: Any) -> Any:
    return _is_below(y, x)


def _keep_best(state: Any, x: Any) -> Any:
    """As in NumPy, the first NaN or NaT wins."""
    best, at, seen, is_better = state
    if not _is_missing(best) and (_is_missing(x) or is_better(x, best)):
        return x, seen, seen + 1, is_better
    return best, at, seen + 1, is_better


def _first(a: Any) -> Any:
    if _count(a) == 0:
        raise ValueError("zero-size array to reduction operation which has no identity")
    return a[(0,) * a.ndim] if is_expression(a) else _sample(a)


def _best(a: Any, is_better: Callable[..., Any]) -> Any:
    return _fold(a, _keep_best, (_first(a), 0, 0, is_better))


def min(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(min, a, axis)
    return _best(a, _is_below)[0]


def max(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(max, a, axis)
    return _best(a, _is_above)[0]


def argmin(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(argmin, a, axis)
    return _best(a, _is_below)[1]


def argmax(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(argmax, a, axis)
    return _best(a, _is_above)[1]


def _either(found: bool, x: Any) -> bool:
    return found | bool(x)


def _both(found: bool, x: Any) -> bool:
    return found & bool(x)


def any(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(any, a, axis)
    return _fold(a, _either, False)


def all(a: Any, axis: Any = None) -> Any:
    if axis is not None:
        return _expressions.along(all, a, axis)
    return _fold(a, _both, True)
