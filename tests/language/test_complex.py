"""Complex numbers and cmath, against Python and NumPy."""

import cmath
import itertools
import math

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import TypingError
from support import apply, blank, writes_as_in_python

ORDINARY = [
    complex(x, y) for x in (-2.5, -1, -0.3, 0.0, 1e-9, 1, 7) for y in (-3, -1, -0.0, 0.0, 0.25, 1, 40)
]
EDGES = [0.0, -0.0, 0.5, -2.0, 1e-310, 1e300, -1e308, math.inf, -math.inf, math.nan]
FUNCTIONS = "exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split()


def test_cmath_agrees_with_python_wherever_that_does_not_raise():
    functions = tuple(getattr(cmath, name) for name in FUNCTIONS)
    source = "def every(z, out):\n    i = cuda.grid(1)\n"
    source += "".join(f"    out[i, {k}] = functions[{k}](z[i])\n" for k in range(len(functions)))
    scope = {"cuda": cuda, "functions": functions}
    exec(source, scope)
    z = np.array(ORDINARY + [complex(x, y) for x, y in itertools.product(EDGES, EDGES)])
    out = np.zeros((len(z), len(functions)), complex)
    cuda.jit(scope["every"])[len(z), 1](z, out)
    for (i, value), (k, function) in itertools.product(enumerate(z), enumerate(functions)):
        try:
            expected = function(value)
        except (ValueError, OverflowError):
            continue
        for got, wanted in ((out[i, k].real, expected.real), (out[i, k].imag, expected.imag)):
            if cmath.isnan(value) and (math.isinf(wanted) or got == 0):  # Annex G leaves these open
                got, wanted = abs(got), 0.0 if got == 0 and math.isnan(wanted) else abs(wanted)
            assert got == pytest.approx(wanted, 1e-14, 1e-300, nan_ok=True), (function, value)


def test_operators():
    @cuda.jit
    def kernel(a, b, out):
        i = cuda.grid(1)
        x, y = a[i], b[i]
        out[i] = x + y, x - y, x * y, x / y, -x, x.conjugate(), abs(x), x == y, x != y, x**3, x + 2, 1.5 / y

    x, y = np.array(ORDINARY), np.array(ORDINARY[::-1]) + 0.125
    y[0] = x[0]
    out = np.zeros((len(x), 12), complex)
    kernel[len(x), 1](x, y, out)
    expected = [x + y, x - y, x * y, x / y, -x, x.conj(), abs(x), x == y, x != y, x**3, x + 2, 1.5 / y]
    np.testing.assert_allclose(out, np.array(expected).T, 1e-14)


def test_powers():
    rows = [(a, b) for a in (2 + 1j, -1 + 0j, 0j) for b in (0j, 2 + 0j, 5 + 0j, 0.5 + 0j, 1 + 1j)]
    rows += [(2 + 1j, -3 + 0j)]
    got = apply(lambda a, b: a**b, *zip(*rows, strict=True), dtype=complex)
    np.testing.assert_allclose(got, [np.power(a, b) for a, b in rows], 1e-14, 1e-16)


def test_types_are_numbas():
    @cuda.jit
    def kernel(z, single, out):
        out[0] = (z * single).dtype.itemsize
        out[1] = (z * 2.0).dtype.itemsize
        out[2] = (single * 1j).dtype.itemsize
        out[3] = complex(single, single).dtype.itemsize
        out[4] = abs(z).dtype.itemsize
        out[5] = cmath.sqrt(z).dtype.itemsize
        total = 0
        for _ in range(2):
            total += z
        out[6] = total.dtype.itemsize
        out[7] = (z / z).dtype.itemsize
        out[8] = cmath.phase(z).dtype.itemsize

    out = blank(9)
    kernel[1, 1](np.complex64(1j), np.float32(2), out)
    assert out.tolist() == [8, 16, 16, 8, 4, 8, 16, 8, 4]


@writes_as_in_python(np.array([[1 + 2j, 3j], [4, 5 - 1j]], np.complex64)[:, ::-1], blank(4, dtype=float))
def test_parts_of_an_array_are_views(z, out):
    z.real[0, 1] = 9
    z.imag[1] = z.real[0]
    out[0], out[1] = z.imag[1, 1], z.T.real[0, 1]
    out[2], out[3] = cmath.polar(np.complex128(z[0, 0]).real + 0j)


def test_a_signature_converts_real_arguments():
    @cuda.jit("void(complex64, complex128, c16[:], int32)")
    def kernel(a, b, out, at):
        out[at] = a * b

    out = np.zeros(3, complex)
    kernel[1, 1](2, np.complex64(1j), out, 1)
    kernel[1, 1](1j, 2.5, out, 2)
    assert out.tolist() == [0, 2j, 2.5j]
    assert kernel.signatures[0][:2] == (heddle.complex64, heddle.complex128)


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda z: z, "must be a number, not complex128"), (lambda z: z < z, "cannot apply `<`")],
)
def test_what_has_no_meaning_is_refused(function, message):
    with pytest.raises(TypingError, match=message):
        apply(function, [1j], dtype=float)


def test_complex_of_a_complex64_computes_in_double_precision():
    z = np.array([1 + 2**-20], np.complex64)
    assert apply(lambda z: (complex(z) * z).real, z, dtype=float) == (1 + 2**-20) ** 2
