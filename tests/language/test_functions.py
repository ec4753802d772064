"""Device functions, and the globals and closure variables that a kernel names."""

import math
import types
from math import sqrt as root

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import NumbaInvalidConfigWarning
from support import apply, assert_same, blank, counting, returns_as_in_python, writes_as_in_python

SMALL = range(-4, 6)
SCALE = 3
WEIGHTS = (0.25, 0.5, 2.0)
NARROW = np.float32(0.1)


def affine(x, scale=2, *, shift=1):
    return x * scale + shift


def total_of(first, *rest):
    for x in rest:
        first = first * 10 + x
    return first


def twice(function, x):
    return function(function(x))


def fill(row, value):
    for i in range(len(row)):
        row[i] = value + i


def row_of(table, i):
    return table[i]


def first_factor(n):
    for i in range(2, n):
        if n % i == 0:
            return i
    return None


@returns_as_in_python(SMALL, SMALL)
def test_defaults_and_keywords(a, b):
    return affine(a) + 100 * affine(a, b) + 10_000 * affine(shift=a, x=b, scale=3)


@returns_as_in_python(SMALL, SMALL)
def test_star_arguments(a, b):
    pair = (a, b)
    return total_of(a, b, 3) + 1000 * affine(*pair) + 100_000 * total_of(1, *pair)


@returns_as_in_python(SMALL)
def test_a_function_as_an_argument(a):
    return twice(affine, a) + twice(abs, a)


@returns_as_in_python(SMALL)
def test_one_function_at_several_types(a):
    return affine(a) // 2 + affine(a / 8) + affine(a > 0)


@returns_as_in_python(range(2, 30))
def test_a_function_that_may_return_none(n):
    factor = first_factor(n)
    return n if factor is None else -factor


@writes_as_in_python(blank(3, 4))
def test_functions_take_and_return_views(table):
    fill(table[0], 10)
    fill(row_of(table, 2)[::-1], 20)
    fill(table[:, 1], 30)


@returns_as_in_python(SMALL)
def test_globals_and_module_attributes(a):
    return a * SCALE * WEIGHTS[a % 3] + root(16.0) + (math.pi > 3) + (np.inf > a)


@returns_as_in_python(SMALL)
def test_local_names_for_functions_and_modules(a):
    larger, library = max, math
    min = a - 1
    return larger(min, 0) + library.fabs(a)


def test_device_functions_call_each_other():
    @cuda.jit(device=True)
    def square(x):
        return x * x

    @cuda.jit(device=True)
    def norm(x, y):
        return square(x) + square(y), cuda.threadIdx.x

    @cuda.jit
    def kernel(out):
        value, thread = norm(cuda.threadIdx.x, 2)
        out[thread] = value

    out = blank(5)
    kernel[1, 5](out)
    assert_same(out, np.arange(5) ** 2 + 4)


def test_a_kernel_can_be_called_as_a_device_function():
    @cuda.jit
    def increment(a):
        a[cuda.grid(1)] += 1

    @cuda.jit
    def increment_twice(a):
        increment(a)
        increment(a)

    a = counting(4)
    increment_twice[2, 2](a)
    assert_same(a, counting(4) + 2)


def test_a_device_signature_converts_arguments_and_result():
    @cuda.jit("uint8(int32, float32)", device=True)
    def product(a, b):
        return a * b

    assert_same(apply(product, [2.9, 100.0], [1.75, 3.0], dtype=np.float64), [3, 44])


def test_njit_functions_are_callable():
    numba = pytest.importorskip("numba")
    assert_same(apply(numba.njit(lambda x: x * x + 1), [1, 2, 3], dtype=np.int64), [2, 5, 10])


def test_closures_over_one_code_object_keep_their_own_values():
    def make(value):
        @cuda.jit
        def store(out):
            out[0] = value

        return store

    out = blank(3, dtype=np.float64)
    for i, kernel in enumerate([make(4), make(8), make(0.5)]):
        kernel[1, 1](out[i:])
    assert_same(out, [4, 8, 0.5])


def test_names_are_resolved_at_the_first_launch_and_then_frozen():
    @cuda.jit
    def store(out):
        out[0] = late

    out = blank(1)
    late = 1
    store[1, 1](out)
    late = 2
    store[1, 1](out)
    assert out[0] == 1


def test_a_numpy_scalar_global_keeps_its_type():
    x = np.array([3, 7], np.float32)
    assert_same(apply(lambda a: a * NARROW, x, dtype=np.float64), x * NARROW)


def test_cuda_and_types_may_be_closure_variables():
    def make(gpu, real, index):
        @gpu.jit
        def thirds(out):
            out[index(1)] = real(gpu.threadIdx.x) / real(3)

        return thirds

    out = blank(4, dtype=np.float64)
    make(cuda, heddle.float32, cuda.grid)[1, 4](out)
    assert_same(out, np.arange(4, dtype=np.float32) / np.float32(3))


def test_constants_in_a_module_of_the_users():
    settings = types.ModuleType("settings")
    settings.offset, settings.affine = 5, affine
    assert_same(apply(lambda a: settings.affine(a) + settings.offset, [1, 2], dtype=np.int64), [8, 10])


def test_a_kernel_needs_no_source_file():
    namespace = {"cuda": cuda}
    exec("@cuda.jit\ndef double(a):\n    a[cuda.grid(1)] *= 2", namespace)
    a = counting(6)
    namespace["double"][2, 3](a)
    assert_same(a, 2 * counting(6))


def test_names_that_c_reserves_or_cannot_spell():
    @cuda.jit
    def double(register, threadIdx, größe):
        for int in range(größe):
            static = int * 2
            register[int] = static + threadIdx

    out = blank(3)
    double[1, 1](out, 10, 3)
    assert_same(out, [10, 12, 14])


@pytest.mark.filterwarnings("error::heddle.errors.NumbaInvalidConfigWarning")
@pytest.mark.parametrize("device", [True, False])
def test_options_meant_for_numbas_cpu_compiler_are_ignored(device):
    halve = cuda.jit(device=device, error_model="numpy", parallel=False, target="gpu")(lambda x: x / 2)
    assert apply(halve, [3], dtype=float) == 1.5


def test_an_unknown_option_of_a_device_function_only_warns():
    with pytest.warns(NumbaInvalidConfigWarning, match="'fastMath', which a device function ignores"):
        halve = cuda.jit(device=True, fastMath=True)(lambda x: x / 2)
    assert apply(halve, [3], dtype=float) == 1.5
