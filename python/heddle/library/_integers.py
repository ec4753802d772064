"""Where NumPy's arithmetic on integers differs from the operators of a kernel, which are numba's."""

import math
from typing import Any

import numpy as np

from heddle.library._compiler import is_constant


def _is_integer(x: Any) -> Any:
    """False of a value that may be None, of which `isinstance` tells only when the kernel runs."""
    return is_constant(isinstance(x, int)) and isinstance(x, int)


def _is_uint64(x: Any) -> Any:
    return _is_integer(x) and np.dtype(type(x)) == np.dtype(np.uint64)


def _is_signed(x: Any) -> Any:
    return _is_integer(x) and np.dtype(type(x)).kind == "i"


def meet_as_floats(x: Any, y: Any) -> Any:
    """No integer type holds both a uint64 and a signed integer."""
    return (_is_uint64(x) and _is_signed(y)) or (_is_signed(x) and _is_uint64(y))


def beside(x: Any, other: Any) -> Any:
    """As in NumPy, a literal takes the type of a uint64 that it meets, and so no low bits are lost."""
    return np.uint64(x) if _is_uint64(other) and _is_signed(x) and is_constant(x) and x >= 0 else x


def comparable(x: Any, y: Any) -> tuple[Any, Any]:
    """Two values that compare exactly as these do."""
    if meet_as_floats(x, y):
        return (x >= type(x)(0), np.uint64(x)), (y >= type(y)(0), np.uint64(y))
    return x, y


def as_float(x: Any) -> Any:
    return np.float64(x) if isinstance(x, int) else x


def floor_divide(x: Any, y: Any) -> Any:
    """The least int64 over -1 wraps around to itself, where the operator gives 0."""
    return -x if _is_signed(x) and _is_signed(y) and y == -1 else x // y


def power(x: Any, y: Any) -> Any:
    if _is_uint64(y):
        # The operator reads the exponent as an int64. From 2**62 on, the powers repeat with that period.
        period = np.uint64(2**62)
        return x ** min(y, y % period + period)
    return x**y


def _magnitude(x: Any) -> Any:
    return np.uint64(abs(np.int64(x))) if _is_signed(x) else x


def lcm(x: Any, y: Any) -> Any:
    x, y = _magnitude(x), _magnitude(y)
    return x // math.gcd(x, y) * y
