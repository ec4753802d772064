"""What a function without signatures sees of a Python number that is passed beside narrower arrays."""

import math

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import NumbaWarning
from support import assert_same

NOON = 1_712_000_000  # a float32 holds it, and none of the next 127 seconds
ONES = np.ones(2, "f4")


def count_turns(x, n):
    turns = 0
    for _ in range(n):
        turns += 1
    return turns


def difference_at_depth(x, a, b, depth=2):
    return difference_at_depth(x, a, b, depth - 1) if depth else x * (a - b)


@pytest.mark.parametrize(
    ("function", "dtype", "numbers", "expected"),
    [
        (lambda x, a, b: x * (a - b), "f4", (NOON + 7, NOON), np.float32(7)),
        (lambda x, a, b: x * (a - b), "f4", (NOON + 0.5, float(NOON)), np.float32(0.5)),
        (lambda x, a, b: x * (a - b), "c8", (NOON + 3j, NOON - 1 + 0j), np.complex64(1 + 3j)),
        (lambda x, a, b: x * (a - b), "f2", (1.0001, 1.0), np.float16(1e-4)),
        (lambda x, a, b, m: x * (a * b % m), "f4", (40_001, 50_003, 10), np.float32(3)),
        (lambda x, n: x + n % 1000, "f4", (2**62 + 1,), np.float64(906)),
        (lambda x, n: n, "f2", (5,), np.int64(5)),
        (lambda x, a, b: difference_at_depth(x, a, b), "f4", (NOON + 0.5, float(NOON)), np.float32(0.5)),
        (count_turns, "f2", (2049,), np.int64(2049)),
        (lambda x, t: x * 0.5 + t, "f4", (0.1,), np.float64(0.6)),
        (lambda x, t: x if t == 0.1 else -x, "f4", (0.1,), np.float32(1)),
        (lambda x, t: x * math.floor(t), "f2", (2.9999,), np.float16(2)),
        (lambda x, k: x * 10**-k, "f4", (2,), np.float64(0.01)),
        (lambda x, a, b: x * (a * a - b * b), "f4", (2**30 + 1, 2**30), np.float32(2**31)),
        (lambda x, a, b: x * (a * 10**9 + 1 - b * 10**9), "f4", (1_700_000_000,) * 2, np.float64(1)),
        (lambda x, k: x * (3**k % 1000), "f4", (39,), np.float64(267)),
        (lambda x, a, b: x * 1.0 + (a - b), "u8", (1, 4), np.float64(-2)),
        (lambda x, k: x + k, "i1", (1000,), np.int64(1001)),
        (lambda x, k: x + k, "u1", (-3,), np.int64(-2)),
        (lambda x, yes: x if yes else -x, "f2", (False,), np.float16(-1)),
    ],
)
def test_a_number_is_exact_until_it_meets_an_element(function, dtype, numbers, expected):
    result = cuda.vectorize(function)(np.ones(2, dtype), *numbers)
    assert result.dtype == expected.dtype
    assert_same(result, [expected] * 2)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_number_that_meets_an_element_takes_its_precision(dtype):
    x, tenth = np.random.default_rng(0).random(300).astype(dtype), np.dtype(dtype).type(0.1)
    result = cuda.vectorize(fma=False)(lambda x, k, t: max(x * -t + k, t) * x)(x, 3, 0.1)
    assert result.dtype == dtype
    assert_same(result, (x * -tenth + x.dtype.type(3)) * x)


def test_a_long_int_is_never_rounded_and_the_result_keeps_its_type():
    since = cuda.vectorize(lambda x, start: x - start)
    results = [since(np.float32([NOON]), start) for start in (NOON - 5, 0, NOON + 1)]
    assert [each.dtype for each in results] == ["f4"] * 3
    assert_same(np.concatenate(results), [5, NOON, -1])
    assert cuda.vectorize(lambda x, k: x * k)(np.float16([2**-10]), 2**17) == 128


def test_every_form_of_call():
    digit = cuda.vectorize(lambda x, n: x * (n % 10))
    assert_same(digit(ONES, NOON + 3, dtype="f4"), [3, 3])
    assert_same(digit(ONES, 2**60 + 1, dtype="f8"), [7, 7])
    assert_same(digit(ONES, NOON + 3, out=np.zeros(2, "f2"), where=[True, False]), [3, 0])
    assert_same(digit.outer(cuda.to_device(ONES), NOON + 3), [3, 3])

    @cuda.guvectorize("(n),(),()->()")
    def elapsed(row, start, end, out):
        out[0] = row[0] * (end - start)

    result = elapsed(ONES, NOON, NOON + 9)
    assert (result, result.dtype) == (9, "f4")


def test_an_int_past_64_bits_is_a_float():
    assert cuda.vectorize(lambda x, k: x * k)(ONES, 10**30)[0] == np.float32(1e30)
    assert cuda.vectorize(lambda x, k: x * k)(np.ones(1), 10**30) == 1e30
    with pytest.warns(NumbaWarning, match=r"argument 2 \(n\) is an int that no int64 holds"):
        cuda.vectorize(lambda x, n: x + n % 10)(ONES, 10**30)


def test_a_uint64_array_still_takes_any_int_that_fits():
    x = np.uint64([2**63 + 5])
    assert cuda.vectorize(lambda x, k: x - k)(x, 2**63) == 5
    assert int(cuda.vectorize(lambda x, a, b: x + (a - b))(x, 1, 3)[0]) == 2**63 + 3


@pytest.mark.parametrize(("dtype", "initial"), [("f4", NOON + 1), ("i8", 0.5)])
def test_a_reduction_warns_if_its_type_cannot_hold_the_start(dtype, initial):
    subtract, x = cuda.vectorize(lambda a, b: a - b), np.ones(1, dtype)
    with pytest.warns(NumbaWarning, match=f"in place of {initial}"):
        subtract.reduce(x, initial=initial)
    assert subtract.reduce(x, initial=initial, dtype="f8") == initial - 1


@pytest.mark.parametrize(
    ("function", "k"),
    [
        (lambda x, k: x / k**3, 10**7),
        (lambda x, k: x * (k * k), 2**40),
        (lambda x, k: x * (k * 10**12), 10**9),
    ],
)
def test_a_product_of_python_ints_does_not_wrap(function, k):
    result = cuda.vectorize(function)(np.float32([2]), k)
    assert result[0] == result.dtype.type(function(2.0, k))
