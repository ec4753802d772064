"""An element that a loop accumulates into stays in a register. Results are compared with opt=False."""

import os
import warnings

import numpy as np
import pytest

from heddle import cuda, guvectorize
from random_accumulations import AccumulationWriter
from support import assert_same, on_cpu
from trials import compare, remarks

PROMOTED = "stays in a register"


def random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


@pytest.mark.parametrize("turns", [0, 7])
def test_several_elements_of_one_array(turns):
    def function(a, n, force):
        i = cuda.grid(1)
        if i < len(a):
            force[i, 1] = 0
            for k in range(n):
                force[i, 0] += a[i, k]
                force[i, 1] -= a[i, k] * force[i, 0]
                if a[i, k] > force[i, 2]:
                    force[i, 2] = a[i, k]

    assert f"`force` {PROMOTED}" in compare(function, (2, 32), random(50, 7), turns, random(50, 3))


def test_complex_elements():
    def function(a, n, out):
        i = cuda.grid(1)
        for k in range(n):
            if i < len(a):
                out[i, 0] += a[i, k]
                out[i, 1] *= out[i, 0]

    assert PROMOTED in compare(function, (2, 32), random(50, 7), 7, random(50, 4).view(np.complex64))


def test_a_loop_that_never_reaches_the_element_touches_nothing():
    def function(a, n, out):
        i = cuda.grid(1)
        for k in range(n):
            if i == 3:
                out[i - 3] += a[k]

    assert PROMOTED in compare(function, (2, 32), random(9), 9, random(1))
    assert PROMOTED in compare(function, (2, 32), random(9), 0, random(0))


def test_threads_that_only_read_a_flag_do_not_write_it_back():
    def function(a, found):
        i = cuda.grid(1)
        for k in range(a.shape[1]):
            if found[0] == 0 and a[i, k] == 1:
                found[0] = 1

    a = np.zeros((64, 9), np.int32)
    a[5, 4] = 1
    compare(function, (2, 32), a, np.zeros(1, np.int32))


def test_a_raise_leaves_what_the_loop_has_added():
    @cuda.jit(debug=True, opt=True)
    def kernel(a, out):
        out[0] = 0
        for k in range(len(a)):
            if a[k] < 0:
                raise ValueError("negative")
            out[0] += a[k]

    out = cuda.to_device(np.zeros(1))
    with pytest.raises(ValueError, match="negative"):
        kernel[1, 1](np.array([1.0, 2, -1, 4]), out)
    assert out.copy_to_host()[0] == 3


def test_overlapping_arrays_are_left_in_memory():
    @cuda.jit
    def kernel(a, out):
        for k in range(len(a)):
            out[0] += a[k]

    a = cuda.to_device(np.ones(4))
    kernel[1, 1](a, a[2:])
    assert a.copy_to_host()[2] == 7
    assert "missed: `out` is written in each turn" in remarks(kernel)


def another_index(a, out):
    for k in range(len(a)):
        out[2] += out[k] + a[k]


def an_unknown_distance(a, out):
    for k in range(len(a)):
        out[0] += a[k]
        out[len(a) - len(out)] *= 2


def a_barrier(a, out):
    for k in range(len(a)):
        if cuda.threadIdx.x == k % 2:
            out[0] += a[k]
        cuda.syncthreads()


def an_atomic(a, out):
    for k in range(len(a)):
        out[0] *= a[k]
        cuda.atomic.add(out, 0, 1)


@pytest.mark.parametrize("function", [another_index, an_unknown_distance, a_barrier, an_atomic])
def test_refusals(function):
    threads = 2 if function is a_barrier else 1
    assert PROMOTED not in compare(function, (1, threads), random(6), random(6), times=1 << 16)


@pytest.mark.skipif(not on_cpu(), reason="only the CPU guards its accesses")
def test_a_stray_element_still_reads_zero_and_warns():
    @cuda.jit
    def kernel(a, at, out, seen):
        out[at] = 1
        for k in range(len(a)):
            out[at] += a[k]
            seen[k] = out[at]

    out, seen = np.ones(2), np.ones(3)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel[1, 1](np.ones(3), 5, out, seen)
    assert any("outside its array" in str(each.message) for each in caught)
    assert_same(seen, np.zeros(3))
    assert_same(out, np.ones(2))


def test_a_small_launch_on_either_backend():
    def function(a, out):
        i, j = cuda.grid(2)
        out[i, j] = 0
        for k in range(a.shape[1]):
            out[i, j] += a[i, k] * a[j, k]

    assert PROMOTED in compare(function, ((1, 1), (8, 8)), random(8, 5), random(8, 8), times=0)


def test_neighbouring_values_keep_their_rounding():
    @cuda.jit
    def kernel(a, out):
        cuda.threadfence()  # so the CPU runs no gang, and leaves the vectors to its C compiler
        out[0] = np.float32(a[0]) + 1.0
        out[1] = np.float32(a[1]) + 1.0

    out = np.zeros(2)
    kernel[1, 1](np.full(2, 0.1), out)
    assert out.tolist() == [float(np.float32(0.1)) + 1] * 2


def test_a_gufunc_accumulates_into_its_output():
    @guvectorize(["void(int64[:], int64[:])"], "(n)->()", target="cuda")
    def total(row, out):
        out[0] = 0
        for item in row:
            out[0] += item

    rows = np.arange(35).reshape(5, 7)
    assert_same(total(rows), rows.sum(1))


def test_random_kernels():
    count, promoted = int(os.environ.get("HEDDLE_TEST_PROGRAMS", "10")), 0
    for seed in range(count):
        writer = AccumulationWriter(seed)
        args = random(40, 6), seed % 7, random(40, 3), random(40)

        def same(got, wanted, writer=writer):
            assert_same(got, wanted, writer.source)

        promoted += PROMOTED in compare(
            writer.kernel(), (2, 32), *args, times=4096 if seed % 4 else 0, same=same
        )
    assert promoted >= count / 3
