"""Functions of numbers, and those that treat each number of a vector or its kin alike."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle import cuda
from heddle.library._warp.primitives import (
    Primitive,
    form,
    greatest,
    is_real,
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
    return type(x) if is_real(x) else np.float32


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
    if is_real(factor) and not is_real(numbers(a)[0]):
        refuse("convert the one or the other", "cannot scale ", a, " by ", factor)
    return a.dtype(factor)


def _scaled(a: Any, factor: Any) -> Any:
    factor = _factor_for(a, factor)
    return _each(lambda x: x * factor, a)


def _of_reals(name: str, twin: Callable[[Any], Any], doc: str | None = None) -> Any:
    operation = Primitive(f"math.{name}", twin)

    def function(x: Any) -> Any:
        return _real_type(x)(operation(x))

    function.__name__, function.__doc__ = name, doc
    return function


sin = _of_reals("sin", np.sin, "The sine of an angle in radians.")
cos = _of_reals("cos", np.cos, "The cosine of an angle in radians.")
tan = _of_reals("tan", np.tan, "The tangent of an angle in radians.")
sinh = _of_reals("sinh", np.sinh, "The hyperbolic sine, (exp(x) - exp(-x)) / 2.")
cosh = _of_reals("cosh", np.cosh, "The hyperbolic cosine, (exp(x) + exp(-x)) / 2.")
tanh = _of_reals("tanh", np.tanh, "The hyperbolic tangent, which rises from -1 to 1.")
_asin, _acos = _of_reals("asin", np.arcsin), _of_reals("acos", np.arccos)
atan = _of_reals("atan", np.arctan, "The angle from -pi/2 to pi/2 whose tangent is x.")
log = _of_reals("log", np.log, "The logarithm to the base e: -inf at zero, and NaN below it.")
log2 = _of_reals("log2", np.log2, "The logarithm to the base 2: -inf at zero, and NaN below it.")
log10 = _of_reals("log10", np.log10, "The logarithm to the base 10: -inf at zero, and NaN below it.")
exp = _of_reals("exp", np.exp, "e to the power x.")
sqrt = _of_reals("sqrt", np.sqrt, "The square root, or NaN below zero.")
cbrt = _of_reals("cbrt", np.cbrt, "The cube root, which has the sign of x.")
floor = _of_reals("floor", np.floor, "x rounded down to a whole number, as a float.")
ceil = _of_reals("ceil", np.ceil, "x rounded up to a whole number, as a float.")
trunc = _of_reals("trunc", np.trunc, "x rounded toward zero to a whole number, as a float.")
erf = _of_reals("erf", math.erf, "Gauss's error function, which rises from -1 to 1.")
erfc = _of_reals("erfc", math.erfc, "1 - erf(x), without the loss of digits at a large x.")
degrees = _of_reals("degrees", np.degrees, "The degrees in an angle of x radians.")
radians = _of_reals("radians", np.radians, "The radians in an angle of x degrees.")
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
    """The y for which erf(y) is x. It is infinite at -1 and 1, and NaN beyond them."""
    return _real_type(x)(_erfinv(np.float64(x)))


def erfcinv(x: Any) -> Any:
    """The y for which erfc(y) is x. It is infinite at 0 and 2, and NaN beyond them."""
    return _real_type(x)(_erfcinv(np.float64(x)))


def asin(x: Any) -> Any:
    """The angle from -pi/2 to pi/2 whose sine is x. An x beyond -1 or 1 counts as that limit."""
    return _asin(clamp(x, -1, 1))


def acos(x: Any) -> Any:
    """The angle from 0 to pi whose cosine is x. An x beyond -1 or 1 counts as that limit."""
    return _acos(clamp(x, -1, 1))


def atan2(y: Any, x: Any) -> Any:
    """The angle of the point (x, y) from the x axis, from -pi to pi. Note that y comes first."""
    real = _real_type(x + y)
    return real(_atan2(real(y), real(x)))


def copysign(x: Any, y: Any) -> Any:
    """A float as large as x, with the sign of y."""
    return _real_type(x)(_copysign(x, y))


def pow(x: Any, y: Any) -> Any:
    """x ** y, for two numbers."""
    return x**y


def rint(x: Any) -> Any:
    """The nearest whole number, as a float. A tie goes to the even one, so 2.5 gives 2.0."""
    return _real_type(x)(_rint(np.float64(x)))


def round(x: Any) -> Any:
    """The nearest whole number, as a float. A tie goes away from zero, so 2.5 gives 3.0."""
    whole = trunc(x)
    return where(_abs(x - whole) >= 0.5, whole + copysign(type(whole)(1), x), whole)


def frac(x: Any) -> Any:
    """What follows the point in x, with the sign of x: -1.25 gives -0.25."""
    return x - trunc(x)


def step(x: Any) -> Any:
    """1 below zero, and otherwise 0, in the type of x. This is the reverse of Heaviside's step."""
    return type(x)(x < 0)


def nonzero(x: Any) -> Any:
    """0 for zero, and otherwise 1, in the type of x."""
    return type(x)(x != 0)


def sign(x: Any) -> Any:
    """-1 below zero, and otherwise 1, even for zero. A vector is taken number by number."""
    return _each(lambda y: type(y)(where(y < 0, -1, 1)), x)


def abs(x: Any) -> Any:
    """x without its sign. A vector is taken number by number: `length` gives its size."""
    return _each(_abs, x)


def min(a: Any, b: Any = None, *others: Any) -> Any:
    """The least argument, number by number for vectors; or one vector's least number. NaNs are skipped."""
    if b is None:
        return least(a)
    result = _pairwise("take the min() of", least, a, b)
    return min(result, *others) if others else result


def max(a: Any, b: Any = None, *others: Any) -> Any:
    """The greatest argument, number by number for vectors; or one vector's greatest. NaNs are skipped."""
    if b is None:
        return greatest(a)
    result = _pairwise("take the max() of", greatest, a, b)
    return max(result, *others) if others else result


def clamp(x: Any, low: Any, high: Any) -> Any:
    """x, raised to `low` if it is below that, and then lowered to `high` if it is above that."""
    return min(max(low, x), high)


def _count(test: Any, a: Any) -> Any:
    x = (a,) if form(a) == "scalar" else numbers(a)
    return total(tabulate(len(x), lambda i: np.int32(test(x[i]))))


def isnan(a: Any) -> Any:
    """Whether a number is NaN, or any number in a vector or its kin is."""
    return _count(_isnan, a) > 0


def isinf(a: Any) -> Any:
    """Whether a number is infinite, or any number in a vector or its kin is."""
    return _count(_isinf, a) > 0


def isfinite(a: Any) -> Any:
    """Whether a number, or every number in a vector or its kin, is neither infinite nor NaN."""
    return _count(_isnan, a) + _count(_isinf, a) == 0


def lerp(a: Any, b: Any, t: Any) -> Any:
    """The straight blend that is `a` at t = 0 and `b` at t = 1. Any other t goes along the same line."""
    t = _real_type(a if form(a) == "scalar" else numbers(a)[0])(t)
    return a * (1 - t) + b * t


def smoothstep(a: Any, b: Any, x: Any) -> Any:
    """0 until x reaches `a`, 1 once it passes `b`, and between them a cubic that is flat at both ends."""
    t = clamp((x - a) / (b - a), 0, 1)
    return t * t * (3 - 2 * t)


def add(a: Any, b: Any) -> Any:
    """a + b, number by number for two vectors or their kin of one type."""
    return _pairwise("add", lambda x, y: x + y, a, b)


def sub(a: Any, b: Any) -> Any:
    """a - b, number by number for two vectors or their kin of one type."""
    return _pairwise("subtract", lambda x, y: x - y, a, b)


def cw_mul(a: Any, b: Any) -> Any:
    """Each number of `a` times the one in the same place in `b`, which has the same type."""
    return _pairwise("multiply", lambda x, y: x * y, a, b)


def cw_div(a: Any, b: Any) -> Any:
    """Each number of `a` divided by the one in the same place in `b`, which has the same type."""
    return _pairwise("divide", quotient, a, b)


def div(a: Any, b: Any) -> Any:
    """a / b, where at most one is a vector or its kin. Integers round toward zero."""
    if form(a) == "scalar" and form(b) == "scalar":
        return quotient(a, b)
    if form(b) == "scalar":
        return _each(lambda x: quotient(x, _factor_for(a, b)), a)
    if form(a) != "scalar":
        refuse("wp.cw_div divides number by number", "cannot divide ", a, " by ", b)
    return _each(lambda x: quotient(_factor_for(b, a), x), b)


def floordiv(a: Any, b: Any) -> Any:
    """a // b for two numbers, which is a / b rounded down: -7 and 2 give -4, though `mod` gives -1."""
    return floor(a / b) if is_real(a + b) else a // b


def mod(a: Any, b: Any) -> Any:
    """The remainder of a / b, number by number. Unlike Python's, it has the sign of `a`."""
    return _pairwise("take the remainder of", rest, a, b)


def bit_and(a: Any, b: Any) -> Any:
    """a & b, for integers, or number by number for vectors or matrices of them."""
    return _pairwise("apply `&` to", lambda x, y: x & y, a, b)


def bit_or(a: Any, b: Any) -> Any:
    """a | b, for integers, or number by number for vectors or matrices of them."""
    return _pairwise("apply `|` to", lambda x, y: x | y, a, b)


def bit_xor(a: Any, b: Any) -> Any:
    """a ^ b, for integers, or number by number for vectors or matrices of them."""
    return _pairwise("apply `^` to", lambda x, y: x ^ y, a, b)


def lshift(a: Any, b: Any) -> Any:
    """a << b, for integers, or number by number for vectors or matrices of them."""
    return _pairwise("apply `<<` to", lambda x, y: x << y, a, b)


def rshift(a: Any, b: Any) -> Any:
    """a >> b, number by number for vectors or matrices. A signed integer keeps its sign."""
    return _pairwise("apply `>>` to", lambda x, y: x >> y, a, b)


def invert(a: Any) -> Any:
    """~a, which flips each bit of an integer. For a matrix's inverse, use `inverse`."""
    return _each(lambda x: ~x, a)


@on_host(lambda x: np.int32(sum(byte.bit_count() for byte in (x & x).tobytes())))
def bit_count(x: Any) -> Any:
    """How many of an integer's bits are set, the sign's among them, as an int32."""
    return np.int32(cuda.popc(x))


def neg(x: Any) -> Any:
    """-x, number by number for a vector or its kin."""
    return _each(lambda y: -y, x)


def pos(x: Any) -> Any:
    """+x, which is x itself."""
    return x


def unot(a: Any) -> Any:
    """`not a`, as a function."""
    return not a


def _unequal(a: Any, b: Any) -> Any:
    _need_alike("compare", a, b)
    x, y = numbers(a), numbers(b)
    return total(tabulate(len(x), lambda i: np.int32(x[i] != y[i]))) > 0


def _equal(a: Any, b: Any) -> Any:
    return not _unequal(a, b)


def select(cond: Any, value_if_false: Any, value_if_true: Any) -> Any:
    """The second argument if `cond` is false, and the third if it is true: the reverse of `where`."""
    return where(cond, value_if_true, value_if_false)


@on_host(lambda a, dtype: a.view(dtype))
def cast(a: Any, dtype: Any) -> Any:
    """The bits of `a`, read as another type of the same size. To convert the value, call the type."""
    return a.view(dtype)


def div_approx(a: Any, b: Any) -> Any:
    """The same as `div`, and no less exact."""
    return div(a, b)
