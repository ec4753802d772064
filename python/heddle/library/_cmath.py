"""`cmath`, and the operators on complex numbers that need branches.

Infinities and NaNs follow Annex G of the C standard, and nothing raises. The inverse functions use the
formulas of Kahan's "Branch Cuts for Complex Elementary Functions". Most work in double precision.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library._compiler import with_derivative

_LOG_2 = math.log(2)
_HUGE = 1e150  # its square is still finite


def _complex(z: Any) -> Any:
    """complex(z) would widen a complex64."""
    return complex(z.real, z.imag)


def _like(z: Any, real: Any, imag: Any) -> Any:
    return type(_complex(z))(real, imag)


def _parts(z: Any) -> tuple[Any, Any]:
    return np.float64(z.real), np.float64(z.imag)


def _turned(z: Any) -> Any:
    return _like(z, -_complex(z).imag, z.real)


def _turned_back(z: Any) -> Any:
    return _like(z, z.imag, -z.real)


def _pulled_back(z: Any, slope: Any, seed: Any) -> Any:
    gradient = seed * slope.conjugate() if seed else seed
    return gradient if isinstance(z, complex) else gradient.real


def _with_slope(slope: Callable[[Any, Any], Any]) -> Callable[[Callable[..., Any]], Any]:
    """Gives a function the derivative slope(z, w), where w is its value at z.

    The special cases on the axes give the right values, but not the right derivatives across them.
    """
    return lambda f: with_derivative(lambda z, seed: _pulled_back(z, slope(z, f(z)), seed))(f)


def _divide(a: Any, b: Any) -> Any:
    """Smith's method, which does not overflow on the way."""
    if abs(b.real) >= abs(b.imag):
        if b.real == 0:
            return _like(a, a.real / abs(b.real), a.imag / abs(b.real))
        ratio = b.imag / b.real
        scale = b.real + b.imag * ratio
        return _like(a, (a.real + a.imag * ratio) / scale, (a.imag - a.real * ratio) / scale)
    ratio = b.real / b.imag
    scale = b.real * ratio + b.imag
    return _like(a, (a.real * ratio + a.imag) / scale, (a.imag * ratio - a.real) / scale)


def _whole_power(z: Any, exponent: int) -> Any:
    bits = abs(exponent)
    while not bits & 1:
        z *= z
        bits >>= 1
    result = z
    while bits > 1:
        z *= z
        bits >>= 1
        if bits & 1:
            result *= z
    return result if exponent > 0 else _divide(_like(z, 1, 0), result)


def _power_gradients(z: Any, exponent: Any, seed: Any) -> tuple[Any, Any]:
    zero = _like(z, 0, 0)
    by_base = exponent * _power(z, exponent - _like(z, 1, 0)) if exponent else zero
    by_exponent = _power(z, exponent) * log(z) if z else zero
    return _pulled_back(z, by_base, seed), _pulled_back(exponent, by_exponent, seed)


@with_derivative(_power_gradients)
def _power(z: Any, exponent: Any) -> Any:
    p, q = _parts(exponent)
    if p == 2 and q == 0:
        return z * z
    if p == 0 and q == 0:
        return _like(z, 1, 0)
    if z == 0:
        return _like(z, 0, 0) if p > 0 else _like(z, math.nan, math.nan)
    if q == 0 and abs(p) <= 100 and p == int(p):
        return _whole_power(z, int(p))
    x, y = _parts(z)
    radius, angle = math.hypot(x, y), math.atan2(y, x)
    length, turn = radius**p, angle * p
    if q != 0:
        length /= math.exp(angle * q)
        turn += q * math.log(radius)
    return _like(z, length * math.cos(turn), length * math.sin(turn))


def isnan(z: Any) -> bool:
    return math.isnan(z.real) | math.isnan(z.imag)


def isinf(z: Any) -> bool:
    return math.isinf(z.real) | math.isinf(z.imag)


def isfinite(z: Any) -> bool:
    return math.isfinite(z.real) & math.isfinite(z.imag)


def phase(z: Any) -> float:
    return math.atan2(z.imag, z.real)


def polar(z: Any) -> tuple[float, float]:
    return math.hypot(z.real, z.imag), phase(z)


def _rect_gradients(r: Any, phi: Any, seed: Any) -> tuple[Any, Any]:
    along = seed * rect(type(r)(1), -phi)
    return along.real, r * along.imag


@with_derivative(_rect_gradients)
def rect(r: Any, phi: Any) -> Any:
    z = complex(r, phi)
    r, phi = z.real, z.imag
    if phi == 0:
        return _like(z, r, phi * math.copysign(1, r))
    if not math.isfinite(phi) and (r == 0 or math.isinf(r)):
        return _like(z, abs(r), 0 if r == 0 else math.nan)
    return _like(z, r * math.cos(phi), r * math.sin(phi))


@_with_slope(lambda z, w: w)
def exp(z: Any) -> Any:
    x, y = _complex(z).real, _complex(z).imag
    length = math.exp(x)
    if y == 0:
        return _like(z, length, y)
    if math.isinf(x) and not math.isfinite(y):
        return _like(z, length, 0 if x < 0 else math.nan)
    cosine, sine = math.cos(y), math.sin(y)
    if math.isinf(length):  # a small factor may bring it back
        length = math.exp(x / 2)
        return _like(z, length * cosine * length, length * sine * length)
    return _like(z, length * cosine, length * sine)


def _log_length(x: float, y: float) -> float:
    length = math.hypot(x, y)
    if 0.7 < length < 1.7:
        larger, smaller = max(abs(x), abs(y)), min(abs(x), abs(y))
        return math.log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2
    return math.log(math.hypot(x / 2, y / 2)) + _LOG_2 if math.isinf(length) else math.log(length)


def log(z: Any, base: Any = None) -> Any:
    x, y = _parts(z)
    result = _like(z, _log_length(x, y), math.atan2(y, x))
    return result if base is None else result / log(base)


def _log_over(z: Any, divisor: float) -> Any:
    x, y = _parts(z)
    return _like(z, _log_length(x, y) / divisor, math.atan2(y, x) / divisor)


def log10(z: Any) -> Any:
    return _log_over(z, math.log(10))


def _root(x: float, y: float) -> complex:
    if math.isinf(y):
        return complex(math.inf, y)
    if math.isinf(x):
        return complex(x, math.copysign(y - y, y)) if x > 0 else complex(abs(y - y), math.copysign(x, y))
    if x == 0 and y == 0:
        return complex(0.0, y)
    size = max(abs(x), abs(y))
    scale = 2.0**-4 if size > _HUGE else 2.0**100 if size < 1 / _HUGE else 1.0
    a, b = abs(x) * scale * scale, y * scale * scale
    larger = math.sqrt((a + math.hypot(a, b)) / 2) / scale
    smaller = abs(y) / (2 * larger)
    return (
        complex(larger, math.copysign(smaller, y)) if x >= 0 else complex(smaller, math.copysign(larger, y))
    )


@_with_slope(lambda z, w: 0.5 / w)
def sqrt(z: Any) -> Any:
    root = _root(*_parts(z))
    return _like(z, root.real, root.imag)


@_with_slope(lambda z, w: cosh(z))  # type: ignore[has-type]
def sinh(z: Any) -> Any:
    x, y = _parts(z)
    if y == 0:
        return _like(z, math.sinh(x), y)
    if not math.isfinite(y) and (x == 0 or math.isinf(x)):
        return _like(z, abs(x), math.nan)
    return _like(z, math.sinh(x) * math.cos(y), math.cosh(x) * math.sin(y))


@_with_slope(lambda z, w: sinh(z))
def cosh(z: Any) -> Any:
    x, y = _parts(z)
    if y == 0:
        return _like(z, math.cosh(x), y * math.copysign(1, x))
    if not math.isfinite(y) and (x == 0 or math.isinf(x)):
        return _like(z, math.nan, 0) if x == 0 else _like(z, math.inf, math.nan)
    return _like(z, math.cosh(x) * math.cos(y), math.sinh(x) * math.sin(y))


@_with_slope(lambda z, w: 1 - w * w)
def tanh(z: Any) -> Any:
    x, y = _parts(z)
    if y == 0:
        return _like(z, math.tanh(x), y)
    if abs(x) > 30 and (math.isinf(x) or math.isfinite(y)):
        rest = 4 * math.sin(y) * math.cos(y) * math.exp(-2 * abs(x))
        return _like(z, math.copysign(1, x), rest if math.isfinite(y) else 0.0)
    tangent, sine = math.tan(y), math.sinh(x)
    secant_squared = 1 + tangent * tangent
    scale = 1 + secant_squared * sine * sine
    return _like(z, secant_squared * math.cosh(x) * sine / scale, tangent / scale)


def sin(z: Any) -> Any:
    return _turned_back(sinh(_turned(z)))


def cos(z: Any) -> Any:
    return cosh(_turned(z))


def tan(z: Any) -> Any:
    return _turned_back(tanh(_turned(z)))


def _is_far(x: float, y: float) -> bool:
    return abs(x) > _HUGE or abs(y) > _HUGE


@_with_slope(lambda z, w: 1 / cosh(w))
def asinh(z: Any) -> Any:
    x, y = _parts(z)
    if y == 0:
        return _like(z, math.asinh(x), y)
    if _is_far(x, y):
        return _like(z, math.copysign(_log_length(x, y) + _LOG_2, x), math.atan2(y, abs(x)))
    a, b = _root(1 + y, -x), _root(1 - y, x)
    angle = math.atan2(y, a.real * b.real - a.imag * b.imag)
    return _like(z, math.asinh(a.real * b.imag - b.real * a.imag), angle)


@_with_slope(lambda z, w: 1 / sinh(w))
def acosh(z: Any) -> Any:
    x, y = _parts(z)
    if _is_far(x, y):
        return _like(z, _log_length(x, y) + _LOG_2, math.atan2(y, x))
    a, b = _root(x - 1, y), _root(x + 1, y)
    return _like(z, math.asinh(a.real * b.real + a.imag * b.imag), 2 * math.atan2(a.imag, b.real))


@_with_slope(lambda z, w: 1 / ((1 - _complex(z)) * (1 + z)))
def atanh(z: Any) -> Any:
    x, y = _parts(z)
    size = abs(x)
    if x == 0:
        real, angle = 0.0, math.atan(y)
    elif math.isnan(x) and not math.isinf(y):
        real, angle = x, x
    elif _is_far(x, y):
        half = math.hypot(x / 2, y / 2)
        real = 0.0 if math.isinf(half) else size / 4 / half / half
        angle = y if math.isnan(y) else math.copysign(math.pi / 2, y)
    elif size == 1 and abs(y) < 1 / _HUGE:
        real, angle = (_LOG_2 - math.log(abs(y))) / 2, y if y == 0 else math.copysign(math.pi / 4, y)
    else:
        real = math.log1p(4 * size / ((1 - size) ** 2 + y * y)) / 4
        angle = math.atan2(2 * y, (1 - size) * (1 + size) - y * y) / 2
    return _like(z, math.copysign(real, x), angle)


def asin(z: Any) -> Any:
    return _turned_back(asinh(_turned(z)))


@_with_slope(lambda z, w: -1 / sin(w))
def acos(z: Any) -> Any:
    if z.real == 0 and math.isnan(z.imag):
        return _like(z, math.pi / 2, math.nan)
    w = acosh(z)
    return _like(z, abs(w.imag), -math.copysign(w.real, z.imag))


def atan(z: Any) -> Any:
    return _turned_back(atanh(_turned(z)))
