"""Assignment between device arrays of different dtypes, against NumPy's astype."""

import itertools
import os
import warnings

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import cuda
from support import NUMBERS, counting, on_cpu

TYPES = [np.dtype(t) for t in [*NUMBERS, np.float16, ml_dtypes.bfloat16, np.complex64, np.complex128]]

# Each pair costs a compilation, so by default the CPU takes each type twice as a source and as a target.
PAIRS = [(a, b) for a, b in itertools.product(TYPES, TYPES) if a != b]
if on_cpu() and not os.environ.get("HEDDLE_TEST_ALL_CASTS"):
    PAIRS = [(a, TYPES[(i + step) % len(TYPES)]) for i, a in enumerate(TYPES) for step in (4, 9)]


def values_of(dtype):
    """Limits, halfway cases of every narrower float, and random bits."""
    random = np.random.default_rng(0).integers(0, 256, 2048 * dtype.itemsize, "u1")
    if dtype.kind == "b":
        return (random % 2).astype(dtype)
    ties = [
        2**k + 2 ** (k - p) * m + d for k in (30, 62) for p in (8, 11, 24) for m in (1, 3) for d in (-1, 0, 1)
    ]
    if dtype.kind in "iu":
        edges = [sign * (2**k + d) for k in range(65) for d in (-1, 0, 1) for sign in (1, -1)]
        limits = np.iinfo(dtype)
        chosen = [n for n in [*edges, *ties, 2049, 2051, 65519, 65520] if limits.min <= n <= limits.max]
    else:
        near_one = [1 + 2.0**-p + d for p in (8, 11, 24) for d in (-(2.0**-40), 0, 2.0**-40)]
        small = [2.0**-k * m for k in (14, 24, 25, 126, 133, 134, 149, 150) for m in (1, 1.5)]
        sizes = [0.0, 0.5, 2.5, 127.9, 255.9, 65519.9, 65520, 2.0**31 - 1, 2.0**63, 3.4e38, np.inf, np.nan]
        chosen = [sign * float(x) for x in [*sizes, *near_one, *small, *ties] for sign in (1, -1)]
        chosen += [1j, complex(0, np.nan), 2.5 - 1e300j] if dtype.kind == "c" else []
    return np.concatenate(
        [np.array(chosen).astype(dtype) if dtype.kind == "V" else np.array(chosen, dtype), random.view(dtype)]
    )


def rounded_once(values, target):
    """Older ml_dtypes go by way of float32. An inexact one that is made odd is never taken for a tie."""
    if target != ml_dtypes.bfloat16:
        return values.astype(target)
    exact = values.real.astype(np.longdouble)
    near = exact.astype(np.float32)
    other = np.nextafter(near, np.where(exact > near, np.inf, -np.inf).astype(np.float32))
    return np.where((near != exact) & (near.view("u4") % 2 == 0), other, near).astype(target)


@pytest.mark.parametrize(("source", "target"), PAIRS, ids=str)
def test_every_cast_is_numpys(source, target):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        values = values_of(source)
        if target.kind in "iu" and source.kind not in "biu":  # NumPy leaves the others undefined
            whole = np.trunc(values.real.astype(np.float64))
            values = values[(whole >= np.iinfo(target).min) & (whole < np.iinfo(target).max + 1.0)]
        expected = rounded_once(values, target)
        device = cuda.device_array(len(values), target)
        device[:] = cuda.to_device(values)
        actual = device.copy_to_host()
        if target.kind not in "biu":
            actual, expected = (a.astype(np.complex128).view(np.float64) for a in (actual, expected))
            assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))
    assert_array_equal(actual, expected)


def test_a_cast_takes_any_layout_and_may_overlap():
    host = counting(6, 8, dtype=np.int32)
    device = cuda.to_device(host)
    device.view("f4")[1:, ::-2] = device[:4, :5].T
    host.view("f4")[1:, ::-2] = host[:4, :5].T.copy()
    assert_array_equal(device, host)


def test_a_float_out_of_range_is_converted_as_in_a_kernel():
    device = cuda.device_array(3, np.int32)
    device[:] = cuda.to_device(np.array([1e30, -1e30, np.nan], np.float32))
    assert list(device) == [2**31 - 1, -(2**31), 0]


def test_dropping_an_imaginary_part_warns():
    device = cuda.device_array(1, np.float32)
    with pytest.warns(np.exceptions.ComplexWarning):
        device[:] = cuda.to_device([2 + 3j])
    assert device[0] == 2


@pytest.mark.parametrize(
    ("source", "target"), [(">i4", "f8"), ("f4", ">i2"), ("M8[s]", "M8[ms]"), ("i4", "S2"), ("i2", "i1,f4")]
)
def test_casts_that_only_numpy_knows(source, target):
    values = counting(2, 3).astype(source)
    device = cuda.device_array((2, 3), target)
    device[...] = cuda.to_device(values)
    assert_array_equal(device, values.astype(target), strict=True)


def test_a_large_host_array_is_cast_alike():
    values = np.random.default_rng(0).random((2048, 1100))[::-1]
    device = cuda.device_array(values.shape, np.float32, order="F")
    device[...] = values
    assert_array_equal(device, values.astype(np.float32))
