"""NumPy's ufuncs, and its functions that need no new memory.

As in numba, integers keep their width here, and take the type of a float that they meet. With no output, a
ufunc of arrays gives an array expression, whose dtype is NumPy's.
"""

import builtins
import cmath
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library import _array, _cmath, _expressions, _integers, _interpolation, _operands, _products
from heddle.library._compiler import hide, is_expression, is_literal, refuse, result_type

Scalar = Callable[..., Any]
_TIMES = (np.datetime64, np.timedelta64)


def _scalar(operand: Any) -> Any:
    if _operands.rank_of(operand):
        refuse("loop over its elements", "this function takes one number at a time, not ", operand)
    return _operands.element(operand)


def _output(out: Any) -> Any:
    if isinstance(out, tuple) and len(out) == 1:
        return _output(out[0])
    if not isinstance(out, np.ndarray):
        refuse("pass an array, or use the result", "a ufunc's output cannot be ", out)
    return out


def _deliver(value: Any, out: Any) -> Any:
    return value if out is None else _expressions.deliver(value, _output(out))


def _unary(function: Scalar) -> Scalar:
    def ufunc(x: Any, out: Any = None) -> Any:
        if out is None and not _operands.rank_of(x):
            return function(_operands.element(x))
        if out is None or is_expression(x):
            return _deliver(_expressions.unary(function, x), out)
        _array._apply(_output(out), function, x, None)
        return _output(out)

    return ufunc


def _binary(function: Scalar, on_arrays: Scalar = _expressions.alike_if_inexact) -> Scalar:
    def ufunc(x1: Any, x2: Any, out: Any = None) -> Any:
        if out is None and not _operands.rank_of(x1) and not _operands.rank_of(x2):
            return function(_operands.element(x1), _operands.element(x2))
        if out is None or is_expression(x1) or is_expression(x2):
            return _deliver(on_arrays(function, x1, x2), out)
        _array._apply(_output(out), function, x1, x2)
        return _output(out)

    return ufunc


def _alike(x: Any, y: Any) -> tuple[Any, Any]:
    if isinstance(x, _TIMES) or isinstance(y, _TIMES):
        return x, y
    x, y = _integers.beside(x, y), _integers.beside(y, x)
    if isinstance(x, int) != isinstance(y, int):
        common = type(y) if isinstance(x, int) else type(x)
    else:
        common = type(x + y) if isinstance(x, complex) or isinstance(y, complex) else type(builtins.max(x, y))
    return common(x), common(y)


def _inexact(x: Any) -> Any:
    if isinstance(x, int):
        return np.float32(x) if type(x).itemsize <= 2 else np.float64(x)  # type: ignore[attr-defined]
    return x


def _as_type_of(x: Any, value: Any) -> Any:
    return value if isinstance(x, _TIMES) or isinstance(value, _TIMES) else type(x)(value)


def _keeping(function: Scalar) -> Scalar:
    """The result has the operand's type."""
    return _unary(lambda x: _as_type_of(x, function(x)))


def _exactly(x: Any, y: Any, kind: Any) -> tuple[Any, Any]:
    """uint64 and a signed integer meet as floats, which would lose the low bits of an integer output."""
    if _integers.meet_as_floats(x, y) and isinstance(kind(0), int):
        return kind(x), kind(y)
    return x, y


def _joining(function: Scalar, on_bools: bool = True, on_arrays: Scalar = _expressions.alike) -> Scalar:
    """The operands, and the result, have one type. Unless it works `on_bools`, that is at least int8."""

    def scalar(x: Any, y: Any) -> Any:
        x, y = _alike(x, y)
        if isinstance(x, bool) and isinstance(y, bool) and not on_bools:
            x, y = np.int8(x), np.int8(y)
        return _as_type_of(x, function(x, y))

    def ufunc(x1: Any, x2: Any, out: Any = None) -> Any:
        if out is None and not _operands.rank_of(x1) and not _operands.rank_of(x2):
            return scalar(_operands.element(x1), _operands.element(x2))
        if out is None or is_expression(x1) or is_expression(x2):
            return _deliver(on_arrays(scalar, x1, x2), out)
        kind = _output(out).dtype.type
        _array._apply(_output(out), lambda x, y: scalar(*_exactly(x, y, kind)), x1, x2)
        return _output(out)

    return ufunc


def _real(function: Scalar, on_complex: Scalar | None = None) -> Scalar:
    def scalar(x: Any) -> Any:
        if isinstance(x, complex) and on_complex is not None:
            return on_complex(x)
        return type(_inexact(x))(function(_inexact(x)))

    return _unary(scalar)


def _rounding(function: Scalar) -> Scalar:
    """An integer is whole already, and a float could not hold all of its bits."""
    return _keeping(lambda x: x if isinstance(x, int) else function(x))


def _two_reals(function: Scalar) -> Scalar:
    def scalar(x: Any, y: Any) -> Any:
        x, y = _alike(x, y)
        return type(_inexact(x))(function(_inexact(x), _inexact(y)))

    return _binary(scalar)


def _ordering(function: Scalar) -> Scalar:
    def scalar(x: Any, y: Any) -> Any:
        if isinstance(x, complex) or isinstance(y, complex):
            return function((x.real, x.imag), (y.real, y.imag)) & (x == x) & (y == y)
        return function(*_integers.comparable(x, y))

    return _binary(scalar)


def _equality(function: Scalar) -> Scalar:
    return _binary(lambda x, y: function(*_integers.comparable(x, y)))


def _divide(x: Any, y: Any) -> Any:
    x, y = _alike(x, y)
    return x / y


def _truncated_remainder(x: Any, y: Any) -> Any:
    if isinstance(x, int):
        rest = x % y
        return rest - y if rest and (x < 0) != (y < 0) else rest
    return math.fmod(x, y)


def _sign(x: Any) -> Any:
    if isinstance(x, complex):
        return x / builtins.abs(x) if x else x
    return x if x != x else (x > 0) - (x < 0)


def _rint(x: Any) -> Any:
    return builtins.round(x, 0)


def _log_of_sum(x: Any, y: Any) -> Any:
    if x == y:
        return builtins.max(x, y) + math.log(2)  # each has half of the gradient
    return (x if x > y else y) + math.log1p(math.exp(-builtins.abs(x - y)))


def _extreme(is_better: Scalar, keeps_nan: bool) -> Scalar:
    def scalar(x: Any, y: Any) -> Any:
        x, y = _alike(x, y)
        return y if is_better(y, x) or (y != y and x == x if keeps_nan else x != x and y == y) else x

    return _binary(scalar, _expressions.alike)


def _whole_power(x: Any, n: Any) -> Any:
    if isinstance(x, int) and n < 0:
        raise ValueError("integers to negative integer powers are not allowed")
    return type(x)(_integers.power(x, n))


def _power_of_arrays(function: Scalar, x: Any, y: Any) -> Any:
    """As in NumPy, the commonest exponents need no call of pow()."""
    base, exponent = _expressions.promoted(x, y)
    kind = result_type(base, exponent)
    if is_literal(y) and y == 2:
        return square(base)
    if is_literal(y) and y == 0.5:
        return sqrt(base)
    if is_literal(y) and isinstance(y, int):
        return _expressions.binary(_whole_power, base, y)
    return _expressions.binary(
        _whole_power if kind is not None and kind.kind in "iu" else function, base, exponent
    )


def _invert(x: Any) -> Any:
    return (not x) if isinstance(x, bool) else ~x


add, subtract, multiply = _joining(operator.add), _joining(operator.sub), _joining(operator.mul)
divide, floor_divide = _binary(_divide), _joining(_integers.floor_divide)
remainder, fmod = _joining(operator.mod), _joining(_truncated_remainder)
power = _joining(_integers.power, on_arrays=_power_of_arrays)
float_power = _binary(lambda x, y: (x * 1.0) ** (y * 1.0), _expressions.binary)
gcd, lcm = _joining(math.gcd), _joining(_integers.lcm)
negative, positive, conjugate = (
    _keeping(operator.neg),
    _keeping(operator.pos),
    _keeping(lambda x: x.conjugate()),
)
absolute, sign, square = _unary(builtins.abs), _keeping(_sign), _keeping(lambda x: x * x)
reciprocal = _keeping(lambda x: type(x)(1) / x)
maximum, minimum = _extreme(_array._is_above, True), _extreme(_array._is_below, True)
fmax, fmin = _extreme(_array._is_above, False), _extreme(_array._is_below, False)

bitwise_and, bitwise_or, bitwise_xor = _joining(operator.and_), _joining(operator.or_), _joining(operator.xor)
left_shift, right_shift = _joining(operator.lshift, on_bools=False), _joining(operator.rshift, on_bools=False)
invert = _keeping(_invert)
logical_and, logical_or = _binary(lambda x, y: bool(x) & bool(y)), _binary(lambda x, y: bool(x) | bool(y))
logical_xor, logical_not = _binary(lambda x, y: bool(x) ^ bool(y)), _unary(operator.not_)

equal, not_equal = _equality(operator.eq), _equality(operator.ne)
less, less_equal = _ordering(operator.lt), _ordering(operator.le)
greater, greater_equal = _ordering(operator.gt), _ordering(operator.ge)
isnan = isnat = _unary(_array._is_missing)
isinf, isfinite = (
    _unary(cmath.isinf),
    _unary(lambda x: x == x if isinstance(x, _TIMES) else cmath.isfinite(x)),
)
signbit = _unary(lambda x: math.copysign(1, x) < 0)

sin, cos, tan = _real(math.sin, cmath.sin), _real(math.cos, cmath.cos), _real(math.tan, cmath.tan)
sinh, cosh, tanh = _real(math.sinh, cmath.sinh), _real(math.cosh, cmath.cosh), _real(math.tanh, cmath.tanh)
arcsin, arcsinh = _real(math.asin, cmath.asin), _real(math.asinh, cmath.asinh)
arccos, arccosh = _real(math.acos, cmath.acos), _real(math.acosh, cmath.acosh)
arctan, arctanh = _real(math.atan, cmath.atan), _real(math.atanh, cmath.atanh)
exp, exp2 = _real(math.exp, cmath.exp), _real(math.exp2, lambda z: cmath.exp(z * type(z)(math.log(2))))
log, log2 = _real(math.log, cmath.log), _real(math.log2, lambda z: _cmath._log_over(z, math.log(2)))
log10, sqrt = _real(math.log10, cmath.log10), _real(math.sqrt, cmath.sqrt)
expm1, log1p, cbrt, fabs = _real(math.expm1), _real(math.log1p), _real(math.cbrt), _real(math.fabs)
floor, ceil, trunc, rint = _rounding(math.floor), _rounding(math.ceil), _rounding(math.trunc), _real(_rint)
radians = deg2rad = _real(math.radians)
degrees = rad2deg = _real(math.degrees)
arctan2, hypot, copysign = _two_reals(math.atan2), _two_reals(math.hypot), _two_reals(math.copysign)
nextafter, logaddexp = _two_reals(math.nextafter), _two_reals(_log_of_sum)
ldexp = _binary(math.ldexp, _expressions.binary)
heaviside = _two_reals(lambda x, at_zero: at_zero if x == 0 else x if x != x else x > 0)

sum, prod, mean, var, std = _array.sum, _array.prod, _array.mean, _array.var, _array.std
min = amin = _array.min
max = amax = _array.max
argmin, argmax, any, all = _array.argmin, _array.argmax, _array.any, _array.all


def _skipping_nan(function: Scalar) -> Scalar:
    return lambda total, x: total if x != x else function(total, x)


_add_number, _multiply_number = _skipping_nan(operator.add), _skipping_nan(operator.mul)
_count_number = _skipping_nan(lambda count, x: count + 1)


def nansum(a: Any) -> Any:
    return _array._total(a, _add_number, 0)


def nanprod(a: Any) -> Any:
    return _array._total(a, _multiply_number, 1)


def nanmean(a: Any) -> Any:
    kind = _array._mean_type(a)
    return kind(_array._fold(a, _add_number, _array._widened(kind(0))) / _array._fold(a, _count_number, 0))


def _add_number_squared(state: Any, x: Any) -> Any:
    return state if x != x else _array._add_square(state, x)


def nanvar(a: Any) -> Any:
    centre = nanmean(a)
    squares = _array._fold(a, _add_number_squared, (0.0, centre))[0]
    return type(centre.real)(squares / _array._fold(a, _count_number, 0))


def nanstd(a: Any) -> Any:
    return math.sqrt(nanvar(a))


def average(a: Any, axis: None = None, weights: Any = None) -> Any:
    if axis is not None:
        refuse("loop over the other axes", "np.average() of ", a, " along an axis needs a new array")
    if weights is None:
        return mean(a)
    if a.shape != weights.shape:
        raise TypeError("the weights of np.average() differ from the array in shape")
    total, total_weight = 0.0, 0.0
    for x, weight in zip(a.flat, weights.flat):  # noqa: B905
        total += _integers.as_float(x) * _integers.as_float(weight)
        total_weight += weight
    return total / total_weight


def trace(a: Any, offset: int = 0) -> Any:
    if _operands.rank_of(a) != 2:
        refuse("index it down to two axes", "np.trace() takes a matrix, not ", a)
    above = np.int64(offset)
    rest = a[builtins.max(-above, 0) :, builtins.max(above, 0) :]
    total = _array._widened(_array._total_type(a)(0))
    for i in range(builtins.min(rest.shape)):
        total += rest[i, i]
    return _array._total_type(a)(total)


def _sorts_before(x: Any, y: Any) -> Any:
    """NaNs sort last."""
    return _array._is_below(x, y) | ((y != y) & (x == x))


def _count_before(a: Any, x: Any, or_equal: Any) -> int:
    if _operands.rank_of(a) != 1 or _operands.rank_of(x):
        refuse("search a vector, for one number at a time", "cannot search ", a, " for ", x)
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) >> 1
        if not _sorts_before(x, a[middle]) if or_equal else _sorts_before(a[middle], x):
            low = middle + 1
        else:
            high = middle
    return low


def searchsorted(a: Any, v: Any, side: str = "left") -> int:
    if side not in ("left", "right"):
        refuse("give 'left' or 'right'", "the side of np.searchsorted() cannot be ", side)
    return _count_before(a, v, side == "right")


def digitize(x: Any, bins: Any, right: bool = False) -> int:
    if len(bins) > 1 and bins[0] > bins[-1]:
        return len(bins) - _count_before(bins[::-1], x, not right)
    return _count_before(bins, x, not right)


def nanmin(a: Any) -> Any:
    return _array._fold(a, fmin, _array._first(a))


def nanmax(a: Any) -> Any:
    return _array._fold(a, fmax, _array._first(a))


def _count_true(count: int, x: Any) -> int:
    return count + bool(x)


def count_nonzero(a: Any) -> Any:
    return _array._fold(a, _count_true, 0)


def _factors(x: Any, y: Any) -> tuple[Any, Any]:
    """Two integers meet in NumPy's type for them, and so a uint64 never becomes signed."""
    return _alike(x, y) if isinstance(x, int) and isinstance(y, int) else (x, y)


def dot(a: Any, b: Any) -> Any:
    if _operands.rank_of(a) == 0 or _operands.rank_of(b) == 0:
        return multiply(a, b)
    if _operands.rank_of(a) > 2 or _operands.rank_of(b) > 2:
        refuse("for stacks of matrices, use `@`", "np.dot() takes vectors and matrices, not ", a, " and ", b)
    if _operands.rank_of(a) == 2 or _operands.rank_of(b) == 2:
        return _products.matmul(a, b)
    if len(a) != len(b):
        raise ValueError("the vectors of np.dot() differ in length")
    x, y = _factors(_array._sample(a), _array._sample(b))
    kind = np.bool_ if isinstance(x, bool) and isinstance(y, bool) else type(x * y)
    total = _array._widened(kind(0))
    for i in range(len(a)):
        x, y = _factors(a[i], b[i])
        total += _array._widened(x) * y
    return kind(total)


def matmul(x1: Any, x2: Any, out: Any = None) -> Any:
    return _deliver(_products.matmul(x1, x2), out)


cross, outer, interp = _products.cross, _products.outer, _interpolation.interp


def sort(a: Any, axis: int = -1) -> Any:
    made = _expressions.stored(_expressions.as_operand(a))
    made.sort(axis)
    return made


def ndenumerate(arr: Any) -> Any:
    return zip(np.ndindex(arr.shape), arr.flat)  # noqa: B905


def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    raised = _expressions.as_operand(a) if a_min is None else maximum(a, a_min)
    if a_min is None and a_max is None and _operands.rank_of(a):
        return positive(a)
    return raised if a_max is None else minimum(raised, a_max)


def where(condition: Any, x: Any, y: Any) -> Any:
    if _operands.rank_of(condition) or _operands.rank_of(x) or _operands.rank_of(y):
        return _expressions.ternary(_expressions.choose, condition, *_expressions.promoted(x, y))
    x, y = _scalar(x), _scalar(y)
    return _integers.beside(x, y) if _scalar(condition) else _integers.beside(y, x)


def round(a: Any, decimals: int = 0) -> Any:
    if _operands.rank_of(a):
        return _expressions.binary(round, a, decimals)
    x = _scalar(a)
    return x if isinstance(x, int) and decimals >= 0 else type(x)(builtins.round(x, decimals))


around = round


def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = _integers.as_float(a), _integers.as_float(b)
    return a == b or (cmath.isfinite(b) and builtins.abs(a - b) <= atol + rtol * builtins.abs(b))


def real(val: Any) -> Any:
    return val.real


def imag(val: Any) -> Any:
    return val.imag


def angle(z: Any, deg: bool = False) -> Any:
    phase = cmath.phase(z)
    return math.degrees(phase) if deg else phase


def sinc(x: Any) -> Any:
    turn = math.pi * _scalar(x)
    return sin(turn) / turn if turn else 1


def isscalar(element: Any) -> bool:
    return isinstance(element, (int, float, complex, str, bytes, *_TIMES))


def iscomplexobj(x: Any) -> bool:
    return isinstance(_array._sample(x), complex)


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def size(a: Any) -> Any:
    return _array._count(a)


def ndim(a: Any) -> int:
    return _operands.rank_of(a)


def shape(a: Any) -> Any:
    return a.shape


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    made = np.empty(shape, type(fill_value) if dtype is None else dtype)
    made.fill(fill_value)
    return made


def zeros(shape: Any, dtype: Any = np.float64) -> Any:
    return full(shape, 0, np.float64 if dtype is None else dtype)


def ones(shape: Any, dtype: Any = np.float64) -> Any:
    return full(shape, 1, np.float64 if dtype is None else dtype)


def empty_like(prototype: Any, dtype: Any = None) -> Any:
    return np.empty(prototype.shape, prototype.dtype if dtype is None else dtype)


def full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return full(a.shape, fill_value, a.dtype if dtype is None else dtype)


def zeros_like(a: Any, dtype: Any = None) -> Any:
    return full_like(a, 0, dtype)


def ones_like(a: Any, dtype: Any = None) -> Any:
    return full_like(a, 1, dtype)


def _holding(items: Any) -> Any:
    """A value of the type that holds every item."""
    if not isinstance(items, (tuple, list)):
        return _array._sample(items)
    if len(items) < 2:
        return _holding(items[0]) if len(items) else 0.0
    return _holding(items[: len(items) // 2]) if hide(0) else _holding(items[len(items) // 2 :])


def _store_items(out: Any, items: Any) -> None:
    if isinstance(items, (tuple, list)):
        for i, item in enumerate(items):
            _store_items(out[i, ...], item)
    else:
        out[...] = items


def array(object: Any, dtype: Any = None) -> Any:
    if is_expression(object):
        return object.astype(object.dtype if dtype is None else dtype)
    made = np.empty(_operands.shape_of(object), type(_holding(object)) if dtype is None else dtype)
    _store_items(made, object)
    return made


def asarray(a: Any, dtype: Any = None) -> Any:
    if isinstance(a, np.ndarray) and (dtype is None or np.dtype(dtype) == a.dtype):
        return a
    return array(a, dtype)


copy = _array.copy


def _find(dtype: Any, table: Any) -> Any:
    if len(table) == 0:
        refuse("np.finfo takes a float type, and np.iinfo an integer type", "there are no limits for ", dtype)
    return table[0][1] if table[0][0] == dtype else _find(dtype, table[1:])


_FLOAT_LIMITS = tuple((np.dtype(code), np.finfo(code)) for code in "efd")
_INTEGER_LIMITS = tuple((np.dtype(code), np.iinfo(code)) for code in "bhilBHIL")


def _dtype_or_that_of(given: Any) -> Any:
    return np.dtype(type(given) if isinstance(given, (int, float)) else given)


def finfo(dtype: Any) -> Any:
    return _find(_dtype_or_that_of(dtype), _FLOAT_LIMITS)


def iinfo(int_type: Any) -> Any:
    return _find(_dtype_or_that_of(int_type), _INTEGER_LIMITS)
