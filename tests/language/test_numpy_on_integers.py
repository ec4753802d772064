"""Every NumPy function that kernels have, on the extreme values of bools and integers, against NumPy."""

import itertools
import os
import warnings

import numpy as np
import pytest

from heddle import cuda
from heddle.library import _numpy
from support import SIGNED, UNSIGNED, blank, writes_as_in_python

pytestmark = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.1.0", reason="older versions have other rules for integers"
)

WHOLE = [np.bool_, *SIGNED, *UNSIGNED]
UFUNCS = sorted({f for name in vars(_numpy) if isinstance(f := getattr(np, name, None), np.ufunc)}, key=repr)
# Each type with itself, and one pair for each way in which two types meet.
PAIRS = [
    *zip(WHOLE, WHOLE, strict=True),
    (np.bool_, np.uint64),
    (np.int8, np.uint8),
    (np.uint32, np.int16),
    (np.int64, np.uint64),
    (np.uint64, np.int8),
]
if os.environ.get("HEDDLE_TEST_ALL_CASTS"):
    PAIRS = list(itertools.product(WHOLE, WHOLE))

# In the calls, x and y are numbers, a and b are vectors, and m is a matrix.
OF_ONE_TYPE = [
    *(f"np.{f.__name__}(x)" for f in UFUNCS if f.nin == 1),
    *(f"np.{name}(x)" for name in ("round", "real", "imag", "angle", "sinc", "isscalar", "isrealobj")),
    *(f"a.{name}()" for name in ("sum", "prod", "min", "max", "argmin", "argmax", "mean", "var", "std")),
    *(f"np.nan{name}(a)" for name in ("sum", "prod", "min", "max", "mean", "var", "std")),
    *(f"np.{name}(m)" for name in ("any", "all", "count_nonzero", "average", "trace", "sum", "argmax")),
    "np.round(x, 2)",
    "np.round(np.right_shift(x, 4 * a.itemsize), -1)",
    "np.maximum(x, 1)",
    "np.remainder(x, 10)",
    "np.right_shift(x, 1)",
    "np.clip(x, 1, None)",
    "np.where(a[1], x, 1)",
    "np.trace(np.ones((3, 3)), a.dtype.type(1))",
    "np.full(2, x)[1]",
    "np.array((x, x))[1]",
]
OF_TWO_TYPES = [
    *(f"np.{f.__name__}(x, y)" for f in UFUNCS if f.nin == 2),
    "np.isclose(x, y)",
    "np.clip(x, y, None)",
    "np.clip(x, None, y)",
    "np.where(a[1], x, y)",
    "np.average(a[:2], weights=b[:2])",
    "np.dot(a, b)",
    "np.searchsorted(a[:1], y)",
    "np.searchsorted(a[:1], y, side='right')",
    "np.digitize(y, a[:1])",
    "np.array((x, y))[0]",
    "np.array((x, x)).astype(b.dtype)[0]",
    "y in a",
]


def extremes(dtype):
    if dtype is np.bool_:
        return np.array([False, True])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = {low, low + 1, -7, -1, 0, 1, 2, 6, high // 2 + 2, high - 1, high}
    return np.array(sorted(value for value in values if low <= value), dtype)


def numpy_result(call, a, b):
    """None where NumPy refuses, or leaves the result to the machine."""
    x, y = a[0], b[0]
    if call == "np.reciprocal(x)" and x == 0:
        return None
    if call == "np.dot(a, b)" and np.result_type(a, b).kind in "iu":  # a kernel sums in 64 bits
        a = a.astype(np.result_type(a, b).kind + "8")
    if call == "np.ldexp(x, y)":
        x = np.float64(x)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            result = eval(call, {"np": np, "x": x, "y": y, "a": a, "b": b, "m": np.array([a, a[::-1]])})
            if (
                np.asarray(result).dtype == np.float16
                and call.endswith(("(x)", "(x, y)"))
                and "round" not in call
            ):
                return eval(call, {"np": np, "x": np.float32(x), "y": y})  # a kernel is more precise
        except (TypeError, ValueError, ZeroDivisionError):
            return None
    return np.asarray(result)[()]


def store(result, is_float, floats, bits):
    is_float[()], floats[()] = isinstance(result, float), result
    bits[()] = result


def check_calls(calls, first, second):
    rows = list(itertools.product(extremes(first), extremes(second)))
    a = np.array([(x, x, extremes(first)[i % 2 - 2]) for i, (x, _) in enumerate(rows)])
    b = np.array([(y, y, extremes(second)[1]) for _, y in rows])
    expected = {call: [numpy_result(call, *row) for row in zip(a, b, strict=True)] for call in calls}
    calls = [call for call in calls if any(result is not None for result in expected[call])]
    lines = ["i = cuda.grid(1)", "a, b, m = all_a[i], all_b[i], all_m[i]", "x, y = a[0], b[0]"]
    lines += [
        f"store({call}, is_float[{k}, i, ...], floats[{k}, i, ...], bits[{k}, i, ...])"
        for k, call in enumerate(calls)
    ]
    scope = {"np": np, "cuda": cuda, "store": store}
    exec("\n    ".join(["def kernel(all_a, all_b, all_m, is_float, floats, bits):", *lines]), scope)
    results = [np.zeros((len(calls), len(rows)), dtype) for dtype in (bool, float, np.uint64)]
    cuda.jit(scope["kernel"])[1, len(rows)](a, b, np.stack([a, a[:, ::-1]], 1), *results)

    wrong = {}
    for call, *columns in zip(calls, *results, strict=True):
        for row, wanted, is_float, number, bits in zip(rows, expected[call], *columns, strict=True):
            if isinstance(wanted, np.floating):
                right = np.isclose(number, wanted, 8 * np.finfo(wanted).eps, 1e-15, equal_nan=True)
            else:
                right = wanted is None or (
                    not is_float and int(bits) == int(wanted) % 2**64 and (number < 0) == (wanted < 0)
                )
            if not right:
                wrong[call] = f"{row}: {number if is_float else bits}, not {wanted}"
    assert len(calls) > 30
    assert not wrong, "\n".join(f"{call} of {text}" for call, text in wrong.items())


@pytest.mark.parametrize("dtype", WHOLE)
def test_functions_of_one_type(dtype):
    check_calls(OF_ONE_TYPE, dtype, np.bool_)


@pytest.mark.filterwarnings("ignore:.*rounds integers")
@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_functions_of_two_types(first, second):
    check_calls(OF_TWO_TYPES, first, second)


@writes_as_in_python(np.array([2**60 + 1, 2**64 - 1, 0], np.uint64), blank(4, 3, dtype=np.uint64))
def test_an_output_gets_every_bit(a, out):
    np.floor(a, out[0])
    np.maximum(a, 5, out=out[1])
    np.trunc(a, out[2])
    np.greater(a, -1, out[3])


@writes_as_in_python(np.array([3, 0]), blank(3))
def test_a_number_that_may_be_none(a, out):
    x = a[0] if a[0] else None
    out[:] = np.add(x, 1), np.less(x, 4), np.floor(x)
