"""datetime64 and timedelta64 in kernels, against NumPy."""

import numpy as np
import pytest

from heddle import cuda, types
from heddle.errors import TypingError
from support import apply

NAT = np.iinfo(np.int64).min
COUNTS = np.array([0, 1, -1, 7, -7, 59, 365, -800, 11016, 123456, NAT])
FIRST, SECOND = (column.ravel() for column in np.meshgrid(COUNTS, COUNTS))

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def results(function, *columns):
    """What `function` returns in a kernel for each row, beside what NumPy makes of the whole columns."""
    expected = function(*columns)
    outs = tuple(np.zeros_like(column) for column in expected)
    source = "def kernel(outs, a, b):\n    i = cuda.grid(1)\n"
    source += f"    {', '.join(f'outs[{k}][i]' for k in range(len(outs)))}, = function(a[i], b[i])\n"
    scope = {"cuda": cuda, "function": function}
    exec(source, scope)
    cuda.jit(scope["kernel"])[len(columns[0]), 1](outs, *columns)
    for got, wanted in zip(outs, expected, strict=True):
        np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("units", [("D", "D"), ("Y", "h"), ("W", "M")])
def test_two_dates(units):
    def function(a, b):
        return a - b, a == b, a != b, a < b, a >= b

    results(function, FIRST.view(f"M8[{units[0]}]"), SECOND.view(f"M8[{units[1]}]"))


@pytest.mark.parametrize("units", [("D", "s"), ("M", "D"), ("Y", "M")])
def test_a_date_and_a_duration(units):
    results(lambda a, b: (a + b, b + a, a - b), FIRST.view(f"M8[{units[0]}]"), SECOND.view(f"m8[{units[1]}]"))


def test_two_durations():
    def function(a, b):
        return a + b, a - b, a / b, a // b, a % b, -a, abs(a), a > b, a + 1

    results(function, FIRST.view("m8[m]"), SECOND.view("m8[s]"))


@pytest.mark.parametrize("numbers", [SECOND.clip(-9), SECOND.clip(-9) / 4])
def test_a_duration_and_a_number(numbers):
    results(lambda a, b: (a * b, b * a, a / b, a // b), FIRST.view("m8[D]"), numbers)


@pytest.mark.parametrize("units", [("D", "M"), ("M", "D"), ("s", "Y"), ("h", "D")])
def test_a_store_converts_the_unit(units):
    dates = np.concatenate([COUNTS, np.arange(-150_000, 150_000, 97)]).view(f"M8[{units[0]}]")
    got = apply(lambda date: date, dates, dtype=f"M8[{units[1]}]")
    np.testing.assert_array_equal(got, dates.astype(got.dtype))


def test_scalars_constants_and_signatures():
    start = np.datetime64("2020-02-28")

    @cuda.jit((types.NPDatetime("h")[:], types.NPTimedelta("D")))
    def kernel(out, step):
        out[0] = start + step
        out[1] = start + np.timedelta64(3, "h")
        out[2] = max(out[0], out[1])
        out[3] = np.datetime64("NaT")

    out = np.zeros(4, "M8[h]")
    kernel[1, 1](out, np.timedelta64(2, "D"))
    assert out.astype(str).tolist() == ["2020-03-01T00", "2020-02-28T03", "2020-03-01T00", "NaT"]
    with pytest.raises(TypeError, match="No matching definition"):
        kernel[1, 1](out, np.timedelta64(2, "W"))


@pytest.mark.parametrize("dtypes", [("M8[D]", "m8[M]"), ("M8[D]", "M8[D]"), ("m8[Y]", "m8[s]")])
def test_sums_with_no_meaning_are_refused(dtypes):
    with pytest.raises(TypingError, match=r"cannot apply `\+`"):
        apply(lambda a, b: a + b, *(np.zeros(1, dtype) for dtype in dtypes), dtype=dtypes[0])


def test_a_unit_with_a_multiple_is_refused():
    with pytest.raises(TypingError, match=r"datetime64\[10s\]"):
        apply(lambda a: a, np.zeros(1, "M8[10s]"), dtype="M8[s]")


@pytest.mark.parametrize("dtype", ["M8[0s]", [("at", "m8[0D]", 2)]])
def test_a_unit_of_no_length_is_refused(dtype):
    apply(lambda a: a, np.zeros(1, "M8[s]"), dtype="M8[s]")
    with pytest.raises(TypingError, match="an array of"):
        apply(lambda a: a, np.zeros(1, dtype), dtype="M8[s]")
    with pytest.raises(TypeError, match="length 0"):
        cuda.device_array(1, dtype)
