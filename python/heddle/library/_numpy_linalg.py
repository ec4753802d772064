"""The functions of np.linalg that need no memory."""

import math
from typing import Any

import numpy as np

from heddle.library import _array, _expressions, _integers
from heddle.library._compiler import refuse


def _size(x: Any) -> Any:
    return _array._widened(abs(_integers.as_float(x)))


def _add_square(total: Any, x: Any) -> Any:
    if isinstance(x, complex):
        return total + x.real * x.real + x.imag * x.imag
    x = _array._widened(_integers.as_float(x))
    return total + x * x


def _vector_norm(sizes: Any, order: Any) -> Any:
    kind = sizes.dtype.type
    if order == math.inf:
        return sizes.max() if len(sizes) else kind(0)
    if order == -math.inf:
        return sizes.min()
    if order == 0:
        return kind(np.count_nonzero(sizes))
    return sizes.sum() if order == 1 else (sizes ** kind(order)).sum() ** kind(1 / order)


def _norm(x: Any, order: Any) -> Any:
    kind = type(abs(_integers.as_float(_array._sample(x))))
    if isinstance(order, str) and (order != "fro" or x.ndim != 2):
        refuse("only 'fro' of a matrix needs no memory", "cannot take that norm of ", x)
    if order is not None and not isinstance(order, str):
        if x.ndim != 1:
            refuse(
                "leave out `ord`, or give an axis", "np.linalg.norm() takes this `ord` of a vector, not ", x
            )
        if order != 2:
            return kind(_vector_norm(_expressions.unary(_size, x), order))
    return kind(math.sqrt(_array._fold(x, _add_square, _array._widened(kind(0)))))


def norm(x: Any, ord: Any = None, axis: Any = None) -> Any:
    if axis is None:
        return _norm(_expressions.as_operand(x), ord)
    return _expressions.along(lambda row: _norm(row, ord), x, axis)
