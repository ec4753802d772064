"""Ways to run a function as a kernel and to compare it with the same function in Python."""

import contextlib
import copy
import functools
import itertools
import math
import threading
from fractions import Fraction

import numpy as np

from heddle import cuda
from heddle.errors import ToolchainError

SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float32, np.float64]
NUMBERS = [np.bool_, *SIGNED, *UNSIGNED, *FLOATS]


@functools.cache
def on_cpu():
    return not cuda.get_current_device().is_gpu


@functools.cache
def has_nvrtc():
    try:
        return bool(cuda.compile_ptx(lambda: None, ()))
    except ToolchainError:
        return False


def assert_same(actual, expected, message=""):
    """Equal in every bit, except that one NaN is as good as another."""
    actual = np.asarray(actual)
    expected = np.asarray(expected, actual.dtype)
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(actual, expected, message)
    if actual.dtype.kind == "f":
        zeros = actual == 0
        np.testing.assert_array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros]), message)


def apply(function, *columns, dtype, **options):
    """Calls `function` on each row of `columns`, one thread to a row, and stores its results as `dtype`."""

    def unary(out, a):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = function(a[i])

    def binary(out, a, b):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = function(a[i], b[i])

    def ternary(out, a, b, c):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = function(a[i], b[i], c[i])

    out = np.full(len(columns[0]), 99, dtype)
    kernel = cuda.jit(**options)((unary, binary, ternary)[len(columns) - 1])
    kernel[-(-out.size // 64), 64](out, *map(np.ascontiguousarray, columns))
    return out


def check_against_python(function, *domains):
    """Compares the compiled `function` with the interpreted one on every combination of arguments."""
    rows = list(itertools.product(*domains))
    expected = np.array([function(*row) for row in rows])
    assert_same(apply(function, *zip(*rows, strict=True), dtype=expected.dtype), expected)


def _as_test(function, check):
    # Not functools.wraps: pytest would take the function's parameters for fixtures.
    def test():
        check()

    test.__name__, test.__doc__, test.__module__ = function.__name__, function.__doc__, function.__module__
    test.place_as = function
    return test


def returns_as_in_python(*domains):
    """Turns a function of numbers into a test that it returns the same when compiled."""
    return lambda function: _as_test(function, lambda: check_against_python(function, *domains))


def _arrays_in(value):
    if isinstance(value, tuple):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if isinstance(value, np.ndarray) else []


def writes_as_in_python(*args):
    """Turns a function into a test that, as a kernel of one thread, it leaves the same in its arrays."""

    def check(function):
        expected, actual = copy.deepcopy(args), copy.deepcopy(args)
        function(*expected)
        cuda.jit(function)[1, 1](*actual)
        for got, wanted in zip(_arrays_in(actual), _arrays_in(expected), strict=True):
            assert_same(got, wanted)

    return lambda function: _as_test(function, lambda: check(function))


def counting(*shape, dtype=np.int64):
    """An array whose elements all differ, and are not zero."""
    return np.arange(1, np.prod(shape, dtype=int) + 1).astype(dtype).reshape(shape)


def blank(*shape, dtype=np.int64):
    """An output, filled so that an element left unwritten shows."""
    return np.full(shape, 99, dtype)


def line_of(function, offset):
    """The number of the line `offset` lines below the function's first, which is its first decorator's."""
    return getattr(function, "py_func", function).__code__.co_firstlineno + offset


def exact_rounding(exact, mode, dtype):
    """A Fraction, not zero, as a float of `dtype`: to nearest (rn), to zero (rz), up (ru) or down (rd)."""
    digits, lowest, highest = {"bfloat16": (8, -126, 128), "float16": (11, -14, 16)}.get(str(dtype)) or (
        (24, -126, 128) if dtype == np.float32 else (53, -1022, 1024)
    )
    size, away = abs(exact), mode == ("ru" if exact > 0 else "rd")
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, lowest) - digits + 1)
    size = (round if mode == "rn" else math.ceil if away else math.floor)(size / step) * step
    if size >= 2**highest:
        size = math.inf if away or mode == "rn" else 2**highest - 2 ** (highest - digits)
    return float(size) if exact > 0 else -float(size)


@contextlib.contextmanager
def held_back(stream, seconds=10):
    """On a GPU, work given to `stream` in the block starts only after it, or after `seconds`.

    Launch each kernel once beforehand, since the driver may wait for the device to load one.
    """
    gate = threading.Event()
    if not on_cpu():
        stream.add_callback(lambda *_: gate.wait(seconds))
    try:
        yield
    finally:
        gate.set()
