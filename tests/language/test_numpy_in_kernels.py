"""NumPy's ufuncs and functions inside a kernel, against NumPy."""

import itertools

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import HeddleWarning
from heddle.library import _numpy
from support import blank, counting, writes_as_in_python

UFUNCS = {f for name in vars(_numpy) if isinstance(f := getattr(np, name, None), np.ufunc)} - {np.matmul}
VALUES = {
    "f": [-2.5, -1, -0.0, 0.5, 1, 3.5, np.inf, np.nan],
    "i": [-100, -3, 0, 1, 2, 6, 127],
    "D": [-1.5 + 2j, 0.25 - 0.5j, 0.25 + 3j, 3],
}
REAL_ONLY = {np.expm1, np.log1p, np.rint, np.sign}


@pytest.mark.parametrize("code", ["f", "i", "D"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_ufunc_on_scalars(code):
    x, y = np.array(list(itertools.product(VALUES[code], repeat=2)), code).T.copy()
    takes = code.replace("i", "id")
    ufuncs = [f for f in UFUNCS if any(loop.startswith(c * f.nin) for loop in f.types for c in takes)]
    ufuncs = sorted(set(ufuncs) - (REAL_ONLY if code == "D" else set()), key=lambda f: f.__name__)
    calls = [f"np.{f.__name__}(x[i]{', y[i]' * (f.nin - 1)})" for f in ufuncs]
    if code == "i":  # NumPy refuses negative powers, and leaves 1 / 0 open
        calls = [call.replace("power(x[i], y[i])", "power(x[i], abs(y[i]))") for call in calls]
        calls = [call.replace("reciprocal(x[i])", "reciprocal(x[i] | 1)") for call in calls]
        calls = [call.replace("shift(x[i], y[i])", "shift(x[i], y[i] & 15)") for call in calls]
    scope = {"np": np, "cuda": cuda}
    body = "".join(f"    out[{k}, i] = {call}\n" for k, call in enumerate(calls))
    exec(f"def kernel(x, y, out):\n    i = cuda.grid(1)\n{body}", scope)
    out = np.zeros((len(calls), len(x)), np.result_type(code, float))
    cuda.jit(scope["kernel"])[1, len(x)](x, y, out)
    assert len(calls) > 30
    for call, got in zip(calls, out, strict=True):
        expected = eval(call, {"np": np, "x": x, "y": y, "i": slice(None)})
        np.testing.assert_allclose(got, expected, 2e-6 if code == "f" else 1e-13, 1e-15, err_msg=call)


@writes_as_in_python(counting(2, 3, dtype=float), counting(3, dtype=np.int32), blank(3, 2, 3, dtype=float))
def test_ufuncs_broadcast_into_an_output(a, row, out):
    np.sqrt(a, out[0])
    np.maximum(row, a[:, :1], out=out[1])[0, 0] = -1
    out[2] -= row
    a[:, 1:] *= 2
    np.add(row[:-1], 10, row[1:])


@writes_as_in_python(np.array([[4, np.nan], [-1, 2]]), blank(14, dtype=float))
def test_functions(a, out):
    out[:5] = np.nansum(a), np.nanprod(a), np.nanmean(a), np.nanmin(a), np.nanmax(a)
    out[5:9] = np.dot(a[1], a[:, 0]), np.count_nonzero(a), np.clip(a[0, 0], 0, 3), np.round(2.345, 1)
    out[9:13] = np.finfo(a.dtype).eps, np.iinfo(np.int16).min, np.sum((1, 2.5)), np.isclose(a[1, 1], 2 + 1e-7)
    for (i, j), x in np.ndenumerate(a[1:]):
        out[13] += (i + 2 * j) * x


def test_a_fault_is_told_at_the_users_line():
    @cuda.jit
    def kernel(a):
        a[0] = a[:0].min()

    with pytest.warns(HeddleWarning, match=r"zero-size array[^^]*test_numpy_in_kernels"):
        kernel[1, 1](np.zeros(2))


@writes_as_in_python(np.array([1, 2, 2, 5, np.nan]), np.array([0, 2, 3, 5, 9, np.nan]), blank(6, 9))
def test_searching_a_sorted_vector(edges, values, out):
    for i, x in enumerate(values):
        out[i, :3] = (
            np.searchsorted(edges, x),
            np.searchsorted(edges, x, side="right"),
            np.searchsorted(edges[:0], x),
        )
        out[i, 3:5] = np.digitize(x, edges[:4]), np.digitize(x, edges[:4], right=True)
        out[i, 5:7] = np.digitize(x, edges[3::-1]), np.digitize(x, edges[3::-1], True)
        out[i, 7:] = np.searchsorted((1, 4), x), np.digitize(x, edges[:1])


def test_statistics_and_signals():
    def kernel(a, gappy, out):
        out[:4] = np.nanvar(gappy), np.nanstd(gappy), np.average(a), np.average(a, weights=a[::-1])
        out[4:8] = np.trace(a), np.trace(a, 1), np.trace(a, -1), np.trace(a, 7)
        out[8:] = np.sinc(a[0, 0] - 1), np.sinc(gappy[0]), np.sinc(0.5 + 1j).imag, np.angle(1j - 1, deg=True)

    arrays = counting(2, 3), np.array([0.25, np.nan, 4, -1])
    got, expected = np.zeros((2, 12))
    cuda.jit(kernel)[1, 1](*arrays, got)
    kernel(*arrays, expected)
    np.testing.assert_allclose(got, expected, 1e-14)


@writes_as_in_python(counting(3, dtype=np.float32), np.int16(4), blank(13, dtype=float))
def test_questions_about_types(a, n, out):
    out[:4] = np.isscalar(n), np.isscalar(a), np.iscomplexobj(n * 1j), np.isrealobj(a)
    out[4:8] = np.finfo(a[0]).eps, np.iinfo(n).max, a.dtype.kind == "f", n.dtype.kind in "uf"
    out[8:11] = hasattr(a, "shape"), hasattr(a, "fields"), hasattr(None, "size")
    np.asarray(a)[0] = np.asarray(a, np.float32)[1] = 7.5
    out[11:] = np.asarray((1.5, n))[1], np.asarray((1.5, 2.5), np.int32)[1]
