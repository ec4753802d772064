"""Short loops are unrolled, and local arrays live in registers. Results are compared with opt=False."""

import numpy as np
import pytest

from heddle import cuda
from random_locals import LocalArrayWriter
from trials import compare, magnified, naming, remarks, seeds

IN_REGISTERS = "items lives in registers"


def random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def bubble(w):
    for p in range(len(w)):
        for q in range(len(w) - 1 - p):
            if w[q] > w[q + 1]:
                w[q], w[q + 1] = w[q + 1], w[q]


def insertion(w):
    for p in range(1, len(w)):
        key, q = w[p], p - 1
        while q >= 0 and w[q] > key:
            w[q + 1] = w[q]
            q -= 1
        w[q + 1] = key


def selection(w):
    for p in range(len(w)):
        least = p
        for q in range(p + 1, len(w)):
            if w[q] < w[least]:
                least = q
        w[p], w[least] = w[least], w[p]


@pytest.mark.parametrize("sort", [bubble, insertion, selection])
def test_a_sort_needs_no_memory(sort):
    sort = cuda.jit(device=True)(sort)

    def function(a, out):
        i = cuda.grid(1)
        w = cuda.local.array(9, np.float32)
        for k in range(i, i + 9):
            w[k - i] = a[k]
        sort(w)
        out[i] = w[4]

    a = random(72)
    a[::7] = np.nan
    assert IN_REGISTERS in compare(function, (2, 32), a, random(64))


def test_a_row_that_the_data_chooses_costs_a_select_for_each_row():
    def function(a, out):
        i = cuda.grid(1)
        m = cuda.local.array((3, 8), np.float32)
        for p in range(3):
            for q in range(8):
                m[p, q] = a[i, p] + q
        for turn in range(i % 3):
            pivot = 1 if m[1, 0] > m[2, 0] else 2
            for q in range(8):
                m[0, q], m[pivot, q] = m[pivot, q] + turn, m[0, q]
        out[i] = m[0, 7] - m[2, 1]

    assert IN_REGISTERS in compare(function, (2, 32), random(64, 3), random(64))


def test_a_table_that_the_data_indexes_stays_in_memory():
    def function(a, out):
        i = cuda.grid(1)
        counts = cuda.local.array(64, np.int32)
        counts[:] = 0
        for k in range(a.shape[1]):
            counts[int(a[i, k] * 64) & 63] += 1
        out[i] = counts[i]

    assert "missed: a local array stays in memory" in compare(function, (2, 32), random(64, 99), random(64))


def test_a_row_that_an_outer_loop_reads_again_is_unrolled():
    def function(points, centres, labels):
        i, least = cuda.grid(1), np.inf
        for k in range(len(centres)):
            square = 0.0
            for j in range(points.shape[1]):
                square += (points[i, j] - centres[k, j]) ** 2
            if square < least:
                least, labels[i] = square, k

    assert "row stays in registers" in compare(function, (2, 32), random(64, 12), random(40, 12), random(64))


def test_short_lengths_are_compiled_in_until_there_are_too_many():
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        w = cuda.local.array(16, np.float32)
        for k in range(a.shape[1]):
            w[k] = a[i, k]
        out[i] = w[0] + w[a.shape[1] - 1]

    unrolled = []
    with magnified(4096):
        for length in [*range(5, 15), 5]:
            a, out = random(64, length), random(64)
            kernel[2, 32](a, out)
            assert np.array_equal(out, a[:, 0] + a[:, -1])
            unrolled.append("unrolled" in remarks(kernel))
    assert unrolled == [True] * 6 + [False] * 4 + [True]


def test_random_kernels():
    promoted = 0
    for seed in seeds(12):
        writer = LocalArrayWriter(seed)
        kernel, a = writer.kernel(), (random(50, writer.length) * 20).astype(writer.dtype)
        times = 4096 if seed % 3 else 0
        found = compare(kernel, (2, 32), a, np.zeros_like(a), times=times, same=naming(writer.source))
        promoted += IN_REGISTERS in found
    assert promoted >= len(seeds(12)) / 3
