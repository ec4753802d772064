"""Array expressions: making them by NumPy's rules for shapes and dtypes, and storing them.

src/compiler/lower/expressions.h says what one is. It has a shape and a dtype, and is indexed like an array.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library import _overlap
from heddle.library._compiler import (
    arrays_in,
    broadcast,
    expression,
    first_element,
    is_constant,
    is_expression,
    is_literal,
    move_to_end,
    packed,
    refuse,
    result_type,
    select,
)
from heddle.library._operands import check_shape, element, fitted, rank_of, shape_of

Function = Callable[..., Any]

# An expression whose shape is not a constant is stored in room for this many elements.
LARGEST_STORED = 64


def as_operand(x: Any) -> Any:
    if isinstance(x, (tuple, list)):
        return np.array(x)
    return x if rank_of(x) else element(x)


def _common_length(m: int, n: int) -> Any:
    if is_constant(m) and m == 1:
        return n
    if (m != n) & (m != 1) & (n != 1):
        raise ValueError("operands could not be broadcast together")
    if is_constant(m):
        return m
    if is_constant(n):
        return m if n == 1 else n
    return select(m == 1, n, m)


def common_shape(first: Any, second: Any) -> Any:
    if len(first) == 0 or len(second) == 0:
        return first + second
    return (*common_shape(first[:-1], second[:-1]), _common_length(first[-1], second[-1]))


def unary(function: Function, x: Any) -> Any:
    return expression(rank_of(x), function, as_operand(x))


def binary(function: Function, x: Any, y: Any) -> Any:
    x, y = as_operand(x), as_operand(y)
    shape = common_shape(shape_of(x), shape_of(y))
    return expression(len(shape), function, broadcast(x, shape), broadcast(y, shape))


def ternary(function: Function, x: Any, y: Any, z: Any) -> Any:
    x, y, z = as_operand(x), as_operand(y), as_operand(z)
    shape = common_shape(common_shape(shape_of(x), shape_of(y)), shape_of(z))
    return expression(len(shape), function, broadcast(x, shape), broadcast(y, shape), broadcast(z, shape))


def along(function: Function, a: Any, axis: Any) -> Any:
    """Applies a function of a vector to each of those that lie along the axis."""
    rows = move_to_end(as_operand(a), axis)
    return function(rows) if rows.ndim == 1 else expression(rows.ndim - 1, function, rows)


def _converted(x: Any, kind: Any) -> Any:
    if rank_of(x):
        return x if x.dtype == kind else unary(kind, x)
    if is_literal(x) and kind.kind in "iu" and (np.int64(kind(x)) != np.int64(x) or (kind(x) < 0) != (x < 0)):
        refuse("convert the array to a wider type first", "a Python integer is out of bounds for ", kind(x))
    return kind(x)


def promoted(x: Any, y: Any) -> tuple[Any, Any]:
    """Both operands, with the dtype in which NumPy combines them."""
    x, y = as_operand(x), as_operand(y)
    kind = result_type(x, y)
    return (x, y) if kind is None else (_converted(x, kind), _converted(y, kind))


def alike(function: Function, x: Any, y: Any) -> Any:
    return binary(function, *promoted(x, y))


def alike_if_inexact(function: Function, x: Any, y: Any) -> Any:
    """For a function that takes any two integers as they are, such as a comparison."""
    x, y = as_operand(x), as_operand(y)
    kind = result_type(x, y)
    return alike(function, x, y) if kind is not None and kind.kind in "fc" else binary(function, x, y)


def _write(out: Any, value: Any, orders: Any) -> None:
    for step in range(len(out)):
        i = _overlap.index_at(step, len(out), orders[0])
        if out.ndim > 1:
            _write(out[i], value[i], orders[1:])
        else:
            out[i] = value[i]


def is_fixed(shape: Any) -> Any:
    return len(shape) == 0 or (is_constant(shape[0]) and is_fixed(shape[1:]))


def _room_for(value: Any) -> Any:
    return np.empty(max(value.size, 1) if is_fixed(value.shape) else LARGEST_STORED, value.dtype)


def _store_in(room: Any, value: Any) -> Any:
    if value.size > len(room):
        raise ValueError(
            "this array expression must be stored, which is possible for at most 64 elements unless its "
            "shape is a constant: assign it to a slice of an array, and use that"
        )
    made = packed(room, value.shape)
    _write(made, value, _overlap.forwards(value.shape))
    return made


def stored(value: Any) -> Any:
    """A local array with the elements of an expression or an array."""
    return _store_in(_room_for(value), value)


def choose(condition: Any, x: Any, y: Any) -> Any:
    return x if condition else y


def _ones_unless(condition: Any, shape: Any) -> Any:
    return (select(condition, shape[0], 1), *_ones_unless(condition, shape[1:])) if len(shape) else ()


def stored_if(value: Any, condition: Any) -> Any:
    """Without the condition, the array that is passed over is one element, so that it is safe to read."""
    room = _room_for(value)
    if condition:
        _store_in(room, value)
    else:
        room[0] = first_element(value)
    copy = packed(room, _ones_unless(condition, value.shape))
    return expression(value.ndim, choose, condition, broadcast(copy, value.shape), value)


def _hazards(out: Any, arrays: Any) -> Any:
    if len(arrays) == 0:
        return 0
    return _overlap.quick_hazards(out, arrays[0]) | _hazards(out, arrays[1:])


def assign(out: Any, value: Any) -> None:
    """out[...] = value. Where the two overlap in no simple way, the value is stored first."""
    check_shape(value, out.shape)
    value = broadcast(fitted(value, out.ndim), out.shape)
    hazards = _hazards(out, arrays_in(value))
    if hazards != _overlap.NEITHER:
        _write(out, value, out.shape if hazards == _overlap.NOT_FORWARDS else _overlap.forwards(out.shape))
    elif is_fixed(value.shape) or value.size <= LARGEST_STORED:
        _write(out, stored(value), _overlap.forwards(out.shape))
    else:
        raise ValueError(
            "an array expression of more than 64 elements overlaps its target: assign it elsewhere first"
        )


def _category(dtype: Any) -> Any:
    return (dtype.kind != "b") + (dtype.kind in "fc") + (dtype.kind == "c")


def deliver(value: Any, out: Any) -> Any:
    """Stores a ufunc's result, which may not lose its kind as in an assignment."""
    if result_type(value, out) is not None and _category(value.dtype) > _category(out.dtype):
        refuse("convert it with astype()", "cannot cast ", value, " to the dtype of ", out)
    if not is_expression(value) or value.ndim > out.ndim:
        refuse("give it the shape of the result", "the output for ", value, " cannot be ", out)
    assign(out, value)
    return out
