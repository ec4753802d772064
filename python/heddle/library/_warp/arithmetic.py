"""Functions of numbers, and those that treat each number of a vector or its kin alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library._warp.primitives import (
    Primitive,
    form,
    greatest,
    least,
    numbers,
    on_host,
    quotient,
    refuse,
    rest,
    tabulate,
    total,
    where,
)


def _real_type(x: Any) -> Any:
    return type(x) if isinstance(x, np.floating) else np.float32


def _each(function: Any, a: Any) -> Any:
    if form(a) == "scalar":
        return function(a)
    x = numbers(a)
    return type(a)(tabulate(len(x), lambda i: function(x[i])))


def _need_alike(name: str, a: Any, b: Any) -> None:
    if form(a) != form(b) or form(a) == "other" or form(a) == "array" or type(a) is not type(b):
        refuse("give it two of one type", "cannot ", name, " ", a, " and ", b)


def _pairwise(name: str, function: Any, a: Any, b: Any) -> Any:
    if form(a) == "scalar" and form(b) == "scalar":
        return function(a, b)
    _need_alike(name, a, b)
    x, y = numbers(a), numbers(b)
    return type(a)(tabulate(len(x), lambda i: function(x[i], y[i])))


def _factor_for(a: Any, factor: Any) -> Any:
    if isinstance(factor, np.floating) and not isinstance(numbers(a)[0], np.floating):
        refuse("convert the one or the other", "cannot scale ", a, " by ", factor)
    return a.dtype(factor)


def _scaled(a: Any, factor: Any) -> Any:
    factor = _factor_for(a, factor)
    return _each(lambda x: x * factor, a)


def _of_reals(name: str, twin: Callable[[Any], Any]) -> Any:
    operation = Primitive(f"math.{name}", twin)

    def function(x: Any) -> Any:
        return _real_type(x)(operation(x))

    function.__name__ = name
    return function


sin, cos, tan = _of_reals("sin", np.sin), _of_reals("cos", np.cos), _of_reals("tan", np.tan)
sinh, cosh, tanh = _of_reals("sinh", np.sinh), _of_reals("cosh", np.cosh), _of_reals("tanh", np.tanh)
_asin, _acos, atan = _of_reals("asin", np.arcsin), _of_reals("acos", np.arccos), _of_reals("atan", np.arctan)
log, log2, log10 = _of_reals("log", np.log), _of_reals("log2", np.log2), _of_reals("log10", np.log10)
exp, sqrt, cbrt = _of_reals("exp", np.exp), _of_reals("sqrt", np.sqrt), _of_reals("cbrt", np.cbrt)
floor, ceil, trunc = _of_reals("floor", np.floor), _of_reals("ceil", np.ceil), _of_reals("trunc", np.trunc)
erf, erfc = _of_reals("erf", math.erf), _of_reals("erfc", math.erfc)
degrees, radians = _of_reals("degrees", np.degrees), _of_reals("radians", np.radians)
_atan2, _copysign = Primitive("math.atan2", np.arctan2), Primitive("math.copysign", np.copysign)
_isnan, _isinf = Primitive("math.isnan", np.isnan), Primitive("math.isinf", np.isinf)
_abs, _rint = Primitive("_operator.abs", np.abs), Primitive("cuda.libdevice.rint", np.rint)


def _erfcinv_on_host(x: Any) -> float:
    from statistics import NormalDist

    if 0 < x < 2:
        return -NormalDist().inv_cdf(float(x) / 2) / math.sqrt(2)
    return {0: math.inf, 2: -math.inf}.get(x, math.nan)


def _erfinv_on_host(given: Any) -> float:
    x = float(given)
    if not -0.5 < x < 0.5:
        return math.copysign(_erfcinv_on_host(1 - math.fabs(x)), x)
    y = _erfcinv_on_host(1 - x)  # Newton's step brings back the digits that the subtraction lost
    return y - (math.erf(y) - x) * math.sqrt(math.pi) / 2 * math.exp(y * y)


_erfinv, _erfcinv = (
    Primitive("cuda.libdevice.erfinv", _erfinv_on_host),
    Primitive("cuda.libdevice.erfcinv", _erfcinv_on_host),
)


def erfinv(x: Any) -> Any:
    return _real_type(x)(_erfinv(np.float64(x)))


def erfcinv(x: Any) -> Any:
    return _real_type(x)(_erfcinv(np.float64(x)))


def asin(x: Any) -> Any:
    return _asin(clamp(x, -1, 1))


def acos(x: Any) -> Any:
    return _acos(clamp(x, -1, 1))


def atan2(y: Any, x: Any) -> Any:
    real = _real_type(x + y)
    return real(_atan2(real(y), real(x)))


def copysign(x: Any, y: Any) -> Any:
    return _real_type(x)(_copysign(x, y))


def pow(x: Any, y: Any) -> Any:
    return x**y


def rint(x: Any) -> Any:
    """To the nearest whole number, and on a tie to the even one."""
    return _real_type(x)(_rint(np.float64(x)))


def round(x: Any) -> Any:
    """To the nearest whole number, and on a tie away from zero."""
    whole = trunc(x)
    return where(_abs(x - whole) >= 0.5, whole + copysign(type(whole)(1), x), whole)


def frac(x: Any) -> Any:
    return x - trunc(x)


def step(x: Any) -> Any:
    """1 below zero, and otherwise 0."""
    return type(x)(x < 0)


def nonzero(x: Any) -> Any:
    return type(x)(x != 0)


def sign(x: Any) -> Any:
    """-1 below zero, and otherwise 1."""
    return _each(lambda y: type(y)(where(y < 0, -1, 1)), x)


def abs(x: Any) -> Any:
    return _each(_abs, x)


def min(a: Any, b: Any = None, *others: Any) -> Any:
    if b is None:
        return least(a)
    result = _pairwise("take the min() of", least, a, b)
    return min(result, *others) if others else result


def max(a: Any, b: Any = None, *others: Any) -> Any:
    if b is None:
        return greatest(a)
    result = _pairwise("take the max() of", greatest, a, b)
    return max(result, *others) if others else result


def clamp(x: Any, low: Any, high: Any) -> Any:
    return min(max(low, x), high)


def _count(test: Any, a: Any) -> Any:
    x = (a,) if form(a) == "scalar" else numbers(a)
    return total(tabulate(len(x), lambda i: np.int32(test(x[i]))))


def isnan(a: Any) -> Any:
    return _count(_isnan, a) > 0


def isinf(a: Any) -> Any:
    return _count(_isinf, a) > 0


def isfinite(a: Any) -> Any:
    return _count(_isnan, a) + _count(_isinf, a) == 0


def lerp(a: Any, b: Any, t: Any) -> Any:
    t = _real_type(a if form(a) == "scalar" else numbers(a)[0])(t)
    return a * (1 - t) + b * t


def smoothstep(a: Any, b: Any, x: Any) -> Any:
    t = clamp((x - a) / (b - a), 0, 1)
    return t * t * (3 - 2 * t)


def add(a: Any, b: Any) -> Any:
    return _pairwise("add", lambda x, y: x + y, a, b)


def sub(a: Any, b: Any) -> Any:
    return _pairwise("subtract", lambda x, y: x - y, a, b)


def cw_mul(a: Any, b: Any) -> Any:
    return _pairwise("multiply", lambda x, y: x * y, a, b)


def cw_div(a: Any, b: Any) -> Any:
    return _pairwise("divide", quotient, a, b)


def div(a: Any, b: Any) -> Any:
    if form(a) == "scalar" and form(b) == "scalar":
        return quotient(a, b)
    if form(b) == "scalar":
        return _each(lambda x: quotient(x, _factor_for(a, b)), a)
    if form(a) != "scalar":
        refuse("wp.cw_div divides number by number", "cannot divide ", a, " by ", b)
    return _each(lambda x: quotient(_factor_for(b, a), x), b)


def floordiv(a: Any, b: Any) -> Any:
    result = quotient(a, b)
    return floor(result) if isinstance(result, np.floating) else result


def mod(a: Any, b: Any) -> Any:
    return _pairwise("take the remainder of", rest, a, b)


def bit_and(a: Any, b: Any) -> Any:
    return _pairwise("apply `&` to", lambda x, y: x & y, a, b)


def bit_or(a: Any, b: Any) -> Any:
    return _pairwise("apply `|` to", lambda x, y: x | y, a, b)


def bit_xor(a: Any, b: Any) -> Any:
    return _pairwise("apply `^` to", lambda x, y: x ^ y, a, b)


def lshift(a: Any, b: Any) -> Any:
    return _pairwise("apply `<<` to", lambda x, y: x << y, a, b)


def rshift(a: Any, b: Any) -> Any:
    return _pairwise("apply `>>` to", lambda x, y: x >> y, a, b)


def invert(a: Any) -> Any:
    return _each(lambda x: ~x, a)


def neg(x: Any) -> Any:
    return _each(lambda y: -y, x)


def pos(x: Any) -> Any:
    return x


def unot(a: Any) -> Any:
    return not a


def _unequal(a: Any, b: Any) -> Any:
    _need_alike("compare", a, b)
    x, y = numbers(a), numbers(b)
    return total(tabulate(len(x), lambda i: np.int32(x[i] != y[i]))) > 0


def _equal(a: Any, b: Any) -> Any:
    return not _unequal(a, b)


def select(cond: Any, value_if_false: Any, value_if_true: Any) -> Any:
    return where(cond, value_if_true, value_if_false)


@on_host(lambda a, dtype: a.view(dtype))
def cast(a: Any, dtype: Any) -> Any:
    """The same bits, as another type of their size."""
    return a.view(dtype)


div_approx = div
