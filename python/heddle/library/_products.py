"""NumPy's products of vectors and matrices. A result that has axes is an array expression."""

from typing import Any

import numpy as np

from heddle.library import _expressions
from heddle.library._compiler import broadcast, expression, move_to_end, refuse, result_type
from heddle.library._expressions import as_operand, common_shape
from heddle.library._operands import rank_of


def _inner(a: Any, b: Any) -> Any:
    return result_type(a, b)(np.dot(a, b))


def _pair_rows(a: Any, b: Any) -> Any:
    """The inner products of the rows of both, whose other axes broadcast."""
    if a.shape[-1] != b.shape[-1]:
        raise ValueError("the operands of a matrix product do not fit together")
    shape = common_shape(a.shape[:-1], b.shape[:-1])
    if len(shape) == 0:
        return _inner(a, b)
    whole = (*shape, a.shape[-1])
    return expression(len(shape), _inner, broadcast(a, whole), broadcast(b, whole))


def matmul(x1: Any, x2: Any) -> Any:
    a, b = as_operand(x1), as_operand(x2)
    if rank_of(a) == 0 or rank_of(b) == 0 or result_type(a, b) is None:
        refuse("it takes arrays of numbers; scale one with `*`", "cannot apply `@` to ", x1, " and ", x2)
    if b.ndim == 1:
        return _pair_rows(a, b)
    columns = move_to_end(b, -2)
    return _pair_rows(a, columns) if a.ndim == 1 else _pair_rows(a[..., None, :], columns[..., None, :, :])


def outer(a: Any, b: Any) -> Any:
    if rank_of(a) != 1 or rank_of(b) != 1:
        refuse("ravel them", "np.outer() takes two vectors, not ", a, " and ", b)
    return as_operand(a)[:, None] * as_operand(b)


def cross(a: Any, b: Any) -> Any:
    """Its shape is a constant, so it is a local array, which ends up in registers."""
    if rank_of(a) != 1 or rank_of(b) != 1:
        refuse("loop over the rows", "np.cross() takes two vectors, not ", a, " and ", b)
    if len(a) != 3 or len(b) != 3:
        raise ValueError("the vectors of np.cross() must have 3 elements")
    u, v = _expressions.promoted(a, b)
    (ux, uy, uz), (vx, vy, vz) = (u[0], u[1], u[2]), (v[0], v[1], v[2])
    made = np.empty(3, u.dtype)
    made[0], made[1], made[2] = uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx
    return made
