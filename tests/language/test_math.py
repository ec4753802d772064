"""The `math` module in kernels."""

import math
import sys

import numpy as np
import pytest

from heddle import cuda
from support import FLOATS, apply, assert_same, blank, returns_as_in_python

INF, NAN = math.inf, math.nan

# Functions that share a domain share a kernel, since compiling is most of a test's time.
ONE_ARGUMENT = {
    "anywhere": (-6, 6, "sin cos tan atan sinh cosh tanh asinh exp exp2 expm1 erf erfc cbrt degrees radians"),
    "exact": (-6, 6, "fabs floor ceil trunc"),
    "positive": (0.01, 20, "sqrt log log2 log10 log1p gamma"),
    "within_one": (-0.99, 0.99, "asin acos atanh"),
    "above_three": (3, 30, "acosh lgamma"),
}
TWO_ARGUMENTS = ["atan2", "copysign", "fmod", "hypot", "nextafter", "pow", "remainder"]
# The CUDA math library's worst bound among these functions is 10 units in the last place.
ULPS = 12


def tabulate(names, *columns, dtype=np.float64, **options):
    """Row `k` of the result is the function `names[k]` of the columns."""
    arguments = ", ".join(f"columns[{k}][i]" for k in range(len(columns)))
    source = "def kernel(columns, out):\n    i = cuda.grid(1)\n"
    source += "".join(f"    out[{k}, i] = math.{name}({arguments})\n" for k, name in enumerate(names))
    namespace = {"cuda": cuda, "math": math}
    exec(source, namespace)
    out = blank(len(names), len(columns[0]), dtype=dtype)
    cuda.jit(**options)(namespace["kernel"])[1, out.shape[1]](columns, out)
    return out


def check_accuracy(names, dtype, *columns):
    for name, row in zip(names, tabulate(names, *columns), strict=True):
        expected = [getattr(math, name)(*map(float, values)) for values in zip(*columns, strict=True)]
        np.testing.assert_allclose(row, expected, rtol=ULPS * np.finfo(dtype).eps, err_msg=name)
        assert_same(row, row.astype(dtype), f"{name} must give {dtype.__name__}")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("domain", ONE_ARGUMENT)
def test_functions_of_one_argument(domain, dtype):
    low, high, names = ONE_ARGUMENT[domain]
    check_accuracy(names.split(), dtype, np.random.default_rng(0).uniform(low, high, 128).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_arguments(dtype):
    random = np.random.default_rng(1)
    x, y = random.uniform(0.1, 9, 128).astype(dtype), random.uniform(-4, 4, 128).astype(dtype)
    check_accuracy(TWO_ARGUMENTS, dtype, x, y)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint64])
def test_integers_are_taken_as_float64(dtype):
    check_accuracy(["sqrt", "log", "sin", "floor"], np.float64, np.arange(2, 40).astype(dtype))


def test_float32_with_float64_gives_float64():
    x = np.linspace(1, 2, 16)
    check_accuracy(["atan2", "hypot", "pow"], np.float64, x.astype(np.float32), x)


def test_float16_gives_float16():
    x = np.linspace(0.25, 4, 64).astype(np.float16)
    names = ["sqrt", "exp", "log2", "cos", "floor"]
    for name, row in zip(names, tabulate(names, x), strict=True):
        np.testing.assert_allclose(row, getattr(np, name)(x.astype(np.float64)), rtol=1e-3, err_msg=name)
        assert_same(row, row.astype(np.float16), name)


@pytest.mark.parametrize("dtype", FLOATS)
def test_sqrt_and_division_are_correctly_rounded(dtype):
    x, y = np.random.default_rng(2).uniform(0.001, 1000, (2, 2000)).astype(dtype)
    assert_same(apply(lambda a, b: math.sqrt(a) / b, x, y, dtype=dtype), np.sqrt(x) / y)


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_values_give_values_and_never_raise(dtype):
    x = np.array([-INF, -1, -0.0, 0, INF, NAN], dtype)
    names = ["sqrt", "log", "floor", "ceil", "trunc", "fabs", "isnan", "isinf", "isfinite"]
    with np.errstate(all="ignore"):
        assert_same(tabulate(names, x), [getattr(np, name)(x) for name in names])


def test_floor_gives_a_float():
    x = np.array([1e300, -1e300, 2.5, -2.5])
    assert_same(apply(lambda a: math.floor(a), x, dtype=np.float64), np.floor(x))


@returns_as_in_python([-10.75, -0.0, 0.0, 5e-324, 0.1, 8.0, 1e300, INF], range(4))
def test_frexp_and_modf(x, which):
    mantissa, exponent = math.frexp(x)
    fraction, whole = math.modf(x)
    return (mantissa, float(exponent), fraction, whole)[which]


@returns_as_in_python([-1.5, 0.0, 0.75], [-(2**40), -1074, -3, 0, 1000])
def test_ldexp(x, exponent):
    return math.ldexp(x, exponent)


@returns_as_in_python([-18, 0, 7, 12, 2**40], [-4, 0, 1, 30, 2**35])
def test_gcd(a, b):
    return math.gcd(a, b)


@returns_as_in_python([-1, 0, 2**62])
def test_integers_are_finite(n):
    return math.isfinite(n) + 2 * math.isnan(n) + 4 * math.isinf(n)


@returns_as_in_python(range(8))
def test_constants(which):
    return (math.pi, math.e, math.tau, math.inf, math.nan, float("inf"), float("-inf"), float("nan"))[which]


def test_log_to_a_base():
    result = apply(lambda x, base: math.log(x, base), [8.0, 1000.0], [2, 10], dtype=np.float64)
    np.testing.assert_allclose(result, [3, 3], rtol=1e-14)


def test_pow_of_float32_and_int32_is_float32():
    x = np.array([0.1, 1.7], np.float32)
    assert_same(apply(lambda a, n: math.pow(a, n), x, np.array([2, 2], np.int32), dtype=np.float64), x * x)


@pytest.mark.skipif(sys.version_info < (3, 13), reason="math.fma is new in Python 3.13")
def test_fma_is_fused_even_when_fusing_is_off():
    result = apply(lambda a: math.fma(a, 10.0, -1.0), [0.1], dtype=np.float64, fma=False)
    assert result[0] == math.fma(0.1, 10.0, -1.0) != 0


def test_fastmath_stays_close():
    x = np.linspace(0.5, 3, 64, dtype=np.float32)
    names = ["sin", "cos", "exp", "log", "sqrt", "tanh"]
    expected = [getattr(np, name)(x.astype(np.float64)) for name in names]
    np.testing.assert_allclose(tabulate(names, x, fastmath=True), expected, rtol=1e-3, atol=1e-5)
