"""The table of derivatives, and the library's functions, at ordinary points and at their special cases."""

import cmath
import math

import numpy as np
import pytest

import heddle
import heddle.warp as wp
from differences import assert_gradients
from heddle import _core, cuda, linalg
from heddle.cuda import libdevice


def kernel_of(lines, **names):
    """One kernel has many cases, since each kernel takes the C compiler a while."""
    body = "".join(f"    out[{k}, i] = {line}\n" for k, line in enumerate(lines))
    scope = {"cuda": cuda, "math": math, "cmath": cmath, "np": np, "libdevice": libdevice, **names}
    exec(f"def kernel(xs, ys, out):\n    i = cuda.grid(1)\n    x, y = xs[i], ys[i]\n{body}", scope)
    return cuda.jit(scope["kernel"])


def check_each(lines, x, y, step=1e-6, tolerance=1e-7):
    kernel = kernel_of(lines)[1, len(x)]

    def run(x, y):
        out = np.zeros((len(lines), len(x)), x.dtype)
        kernel(x, y, out)
        return out

    given, out = [cuda.to_device(x), cuda.to_device(y)], cuda.to_device(run(x, y))
    with heddle.Tape() as tape:
        kernel(*given, out)
    units = [1, 1j] if x.dtype.kind == "c" else [1]
    weight = 0.6 - 0.8j if x.dtype.kind == "c" else 1
    by_x = sum(u * ((run(x + u * step, y) - run(x - u * step, y)) * np.conj(weight)).real for u in units)
    by_y = sum(u * ((run(x, y + u * step) - run(x, y - u * step)) * np.conj(weight)).real for u in units)
    for k, line in enumerate(lines):
        seed = np.zeros(out.shape, x.dtype)
        seed[k] = weight
        for found, wanted in zip(tape.gradient(out, given, seed), (by_x[k], by_y[k]), strict=True):
            np.testing.assert_allclose(
                found.copy_to_host(), wanted / (2 * step), tolerance, tolerance, err_msg=line
            )


def test_math_and_operators():
    unary = """acos asin asinh atan atanh cbrt ceil cos cosh degrees erf erfc exp exp2 expm1 fabs floor
        gamma lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh trunc"""
    lines = [f"math.{name}(x)" for name in unary.split()]
    lines += [f"math.{name}(x, y)" for name in "atan2 copysign fmod hypot nextafter pow remainder".split()]
    lines += [
        "x / y",
        "x % y",
        "x // y",
        "-x - y",
        "x**y",
        "y**3",
        "y**-2",
        "abs(y)",
        "max(x, y)",
        "min(x, y)",
    ]
    lines += ["math.acosh(1 + x)", "math.gamma(y)", "math.ldexp(x, 3)", "math.frexp(x)[0]", "math.modf(y)[0]"]
    lines += ["round(x, 1)", "np.logaddexp(x, x * y)", "np.sinc(x)", "np.clip(y, -1, x)", "np.reciprocal(y)"]
    check_each(lines, np.array([0.23, 0.61, 0.87, 0.41]), np.array([0.7, -1.3, 2.4, 1.0]) + 1e-3)


@pytest.mark.parametrize("letter, step, tolerance", [("float64", 1e-6, 1e-7), ("float32", 4e-3, 3e-3)])
def test_each_smooth_function_of_libdevice(letter, step, tolerance):
    lines = []
    for name, (result, *arguments) in _core.libdevice_signatures().items():
        if result == letter and any(argument.startswith("float") for argument in arguments):
            floats = iter(["x + 1.2" if name.startswith("acosh") else "x", "y", "x * y"])
            given = [next(floats) if argument.startswith("float") else "2" for argument in arguments]
            lines.append(f"libdevice.{name}({', '.join(given)})")
    assert len(lines) > 70
    check_each(lines, np.array([0.63, 0.71], letter), np.array([0.93, 1.6], letter), step, tolerance)


def test_complex_functions_on_and_off_the_axes():
    names = "exp sin cos tan sinh cosh tanh asin acos atan asinh atanh log log10 sqrt phase".split()
    lines = [f"cmath.{name}(x)" for name in names]
    lines += [
        "cmath.acosh(x + 1.5)",
        "cmath.rect(x.real, y.imag)",
        "cmath.exp(x.real)",
        "abs(x)",
        "x / y",
        "x**y",
    ]
    check_each(lines, np.array([0.3 + 0.4j, 0.5, 0.6j, -0.2 - 0.7j]), np.array([2, 1.5j, 1, 3]))


def test_a_kink_has_the_mean_of_its_slopes_and_an_unused_infinity_does_no_harm():
    lines = [
        "abs(x)",
        "max(x, y)",
        "math.sqrt(x * x + y * y)",
        "math.hypot(x, y)",
        "np.logaddexp(x, y)",
        "x**2.0",
    ]
    lines += ["np.where(x > 1, math.log(x) * y, y)", "np.where(x > 1, y / x, x)"]
    check_each(lines, np.zeros(1), np.zeros(1), tolerance=1e-5)


@pytest.mark.parametrize(
    "matrix", [[[2, 1, 0], [0, 0, 3], [4, 1, 1]], [[0, 1, 2], [0, 3, 1], [0, 5, 7]], np.ones((3, 3))]
)
def test_a_determinant_has_its_cofactors_even_where_it_is_0(matrix):
    assert_gradients(determinant[1, 1], np.array(matrix, float), np.zeros(1))


@cuda.jit
def determinant(a, out):
    out[0] = linalg.det(a)


def test_solving_and_inverting():
    @cuda.jit
    def kernel(a, b, inverse):
        linalg.inv(a, inverse)
        linalg.solve(inverse, b, b)

    assert_gradients(kernel[1, 1], np.array([[0.1, 2], [3, 1]]), np.array([1.0, 2]), np.zeros((2, 2)))


def test_factors_and_rotations_where_they_are_degenerate():
    @cuda.jit
    def kernel(given, out):
        i = cuda.grid(1)
        a = given[i]
        m = wp.mat33d(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8])
        u, values, v = wp.svd3(m)
        nearest = wp.mul(u, wp.transpose(v))
        q, squares = wp.eig3(wp.mul(m, wp.transpose(m)))
        turn = wp.quat_slerp(wp.quatd(0, 0, 0, 1), wp.quatd(a[1], a[2], a[3], a[0]), 0.3)
        for k in range(3):
            out[i, k] = (
                nearest[k, 1] + values[k] ** 3 + squares[k] ** 2 + turn[k] if i else nearest[k, 1] + turn[k]
            )
        out[i, 3] = q[0, 0] * q[1, 0] + u[0, 1] * v[2, 1] if i else values[0] * values[1] * values[2]

    given = np.array([np.eye(3).ravel(), np.random.default_rng(0).uniform(-1, 1, 9)])
    assert_gradients(kernel[1, 2], given, np.zeros((2, 4)))
