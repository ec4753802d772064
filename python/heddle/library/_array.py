"""The methods of arrays, and assignment to more than one element.

A loop over every axis is a function that calls itself on each row: the rank is a constant, so that ends.
"""

import builtins
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library._compiler import address, hide, may_overlap, refuse


def _clear_from(characters: Any, start: int) -> None:
    for i in range(start, len(characters)):
        characters[i] = 0


def _copy_text(to: Any, source: Any) -> None:
    for i in range(len(to)):
        to[i] = source[i] if i < len(source) else 0


def _rank(operand: Any) -> int:
    if isinstance(operand, np.ndarray):
        return operand.ndim
    if isinstance(operand, (tuple, list)):
        return 1 + (_rank(operand[0]) if len(operand) else 0)
    return 0


def _check_shape(operand: Any, shape: Any) -> None:
    """Raises unless `operand` broadcasts to `shape`."""
    if _rank(operand) > len(shape):
        if len(operand) != 1:
            raise ValueError("an operand has more axes than the array that takes the result")
        _check_shape(operand[0], shape)
    elif 0 < _rank(operand) < len(shape):
        _check_shape(operand, shape[1:])
    elif _rank(operand):
        if len(operand) != shape[0] and len(operand) != 1:
            raise ValueError("cannot assign slice from input of different size")
        if len(operand):
            _check_shape(operand[0], shape[1:])


def _fitted(operand: Any, rank: int) -> Any:
    """Without the leading axes of length 1 that NumPy drops."""
    return _fitted(operand[0], rank) if _rank(operand) > rank else operand


def _row(operand: Any, rank: int, i: int) -> Any:
    """What broadcasts to row `i` of an array of that rank."""
    if _rank(operand) == rank:
        return operand[builtins.min(i, len(operand) - 1)]
    return operand


def _element(operand: Any) -> Any:
    return operand[()] if isinstance(operand, np.ndarray) else operand


def _each(out: Any, function: Callable[..., Any], a: Any, b: Any, backwards: bool) -> None:
    for step in range(len(out)):
        i = len(out) - 1 - step if backwards else step
        x, y = _row(a, out.ndim, i), _row(b, out.ndim, i)
        if out.ndim > 1:
            _each(out[i], function, x, y, backwards)
        elif b is None:
            out[i] = function(_element(x))
        else:
            out[i] = function(_element(x), _element(y))


def _span(array: Any) -> tuple[int, int]:
    low = high = address(array)
    for length, stride in zip(array.shape, array.strides):  # noqa: B905
        low += builtins.min(0, (length - 1) * stride)
        high += builtins.max(0, (length - 1) * stride)
    return low, high + array.itemsize


def _address_at(array: Any, shape: Any, position: Any) -> Any:
    """Of the element that broadcasts to that position of `shape`."""
    if array.ndim == 0:
        return address(array)
    position, i = divmod(position, np.uint64(shape[-1]))
    step = 0 if array.shape[-1] == 1 else array.strides[-1]
    return _address_at(array[..., 0], shape[:-1], position) + i * step


def _ascends(array: Any) -> Any:
    """Whether each element lies after the one before it."""
    if array.ndim == 0:
        return True
    low, high = _span(array[0, ...])
    return (len(array) == 1 or array.strides[0] >= high - low) and _ascends(array[0, ...])


def _hazards(out: Any, operand: Any) -> int:
    """Bit 1 if writing `out` forwards would change `operand` before it is read; bit 2 if backwards would."""
    if not isinstance(operand, np.ndarray) or not may_overlap(out, operand):
        return 0
    (out_low, out_high), (low, high) = _span(out), _span(operand)
    if out_high <= low or high <= out_low:
        return 0
    if out.shape == operand.shape and out.strides == operand.strides and out.itemsize == operand.itemsize:
        shift = address(out) - address(operand)
        if shift == 0:
            return 0
        if out.ndim == 1:
            return 1 if (shift > 0) == (out.strides[0] > 0) else 2
        if _ascends(out):
            return 1 if shift > 0 else 2
    found = 0
    for pair in range(np.uint64(hide(out.size**2))):
        written, read = divmod(pair, np.uint64(out.size))
        distance = _address_at(out, out.shape, written) - _address_at(operand, out.shape, read)
        if read != written and -out.itemsize < distance < operand.itemsize:
            found |= 1 if read > written else 2
    return found


def _apply(out: Any, function: Callable[..., Any], a: Any, b: Any) -> None:
    """out[...] = function(a, b), or function(a) if `b` is None. Operands broadcast, and may overlap `out`."""
    _check_shape(a, out.shape)
    _check_shape(b, out.shape)
    if out.ndim == 0:
        out = out[None]
    a, b = _fitted(a, out.ndim), _fitted(b, out.ndim)
    hazards = _hazards(out, a) | _hazards(out, b)
    if hazards == 3:
        raise ValueError("the arrays overlap so that no order is safe: copy one to a local array first")
    _each(out, function, a, b, hazards == 1)


def _same(value: Any) -> Any:
    return value


def _assign(out: Any, value: Any) -> None:
    if isinstance(value, tuple) and isinstance(out.flat[0], np.void):
        fill(out, value)
    elif value is None:
        refuse("give a number or an array", "cannot store None in ", out)
    else:
        _apply(out, _same, value, None)


def _scatter(a: Any, before: Any, picks: Any, after: Any, value: Any) -> None:
    """a[*before, picks, *after] = value, where `picks` holds positions or is a mask."""
    if _rank(value):
        refuse("write a loop", "with an array as an index, the value must be one element, not ", value)
    if isinstance(_sample(picks), bool):
        for i in range(len(picks)):
            if picks[i]:
                a[(*before, i, *after)] = value
    else:
        for i in picks:
            a[(*before, i, *after)] = value


def _is_same_view(a: Any, b: Any) -> Any:
    return (address(a) == address(b)) & (a.shape == b.shape) & (a.strides == b.strides)


def fill(a: Any, value: Any) -> None:
    if a.ndim == 0:
        a[()] = value
    elif a.ndim == 1:
        for i in range(len(a)):
            a[i] = value
    else:
        for row in a:
            fill(row, value)


def astype(a: Any, dtype: Any) -> Any:
    made = np.empty(a.shape, dtype)
    _each(made[None], _same, a, None, False)
    return made


def copy(a: Any) -> Any:
    return astype(a, a.dtype)


def item(a: Any) -> Any:
    if a.size != 1:
        raise ValueError("can only convert an array of size 1 to a scalar")
    return a.flat[0]


def _fold(a: Any, function: Callable[..., Any], total: Any) -> Any:
    if _rank(a) == 0:
        return function(total, _element(a))
    for row in a:
        total = _fold(row, function, total)
    return total


def _sample(a: Any) -> Any:
    """An element. Where only its type is used, it is never read."""
    if isinstance(a, np.ndarray):
        return a.flat[0]
    return _sample(a[0]) if isinstance(a, (tuple, list)) else a


def _count(a: Any) -> Any:
    if isinstance(a, np.ndarray):
        return a.size
    return len(a) * _count(a[0]) if isinstance(a, (tuple, list)) else 1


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


def sum(a: Any) -> Any:
    return _total(a, _add, 0)


def prod(a: Any) -> Any:
    return _total(a, _multiply, 1)


def _mean_type(a: Any) -> Any:
    return _total_type(a) if isinstance(_sample(a), (float, complex, np.timedelta64)) else np.float64


def mean(a: Any) -> Any:
    return _mean_type(a)(_fold(a, _add, _widened(_mean_type(a)(0))) / _count(a))


def _add_square(state: Any, x: Any) -> Any:
    total, centre = state
    distance = _widened(x) - centre
    return total + (distance * distance.conjugate()).real, centre


def var(a: Any) -> Any:
    centre = mean(a)
    return type(centre.real)(_fold(a, _add_square, (0.0, centre))[0] / _count(a))


def std(a: Any) -> Any:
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
    return _sample(a)


def _best(a: Any, is_better: Callable[..., Any]) -> Any:
    return _fold(a, _keep_best, (_first(a), 0, 0, is_better))


def min(a: Any) -> Any:
    return _best(a, _is_below)[0]


def max(a: Any) -> Any:
    return _best(a, _is_above)[0]


def argmin(a: Any) -> Any:
    return _best(a, _is_below)[1]


def argmax(a: Any) -> Any:
    return _best(a, _is_above)[1]


def _either(found: bool, x: Any) -> bool:
    return found | bool(x)


def _both(found: bool, x: Any) -> bool:
    return found & bool(x)


def any(a: Any) -> Any:
    return _fold(a, _either, False)


def all(a: Any) -> Any:
    return _fold(a, _both, True)
