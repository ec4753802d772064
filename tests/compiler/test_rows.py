"""A team of threads loads the rows that threads walk. Results are compared with opt=False."""

import math

import numpy as np
import pytest

from heddle import cuda
from random_row_walks import RowWriter
from support import assert_same
from trials import compare, magnified, naming, remarks, seeds

SHARED, IN_ORDER, JOINED = "threads go through", "its own items in order", "join their partial results"


def random(*shape, dtype=np.float32):
    return np.random.default_rng(0).random(shape).astype(dtype)


def matvec(a, x, y):
    row = cuda.grid(1)
    if row < a.shape[0]:
        total = 0.0
        for col in range(a.shape[1]):
            total += a[row, col] * x[col]
        y[row] = total


@pytest.mark.parametrize(("rows", "length"), [(70, 400), (3, 2501), (300, 36)])
def test_rows_are_added_in_order(rows, length):
    args = random(rows, length), random(length), random(rows, dtype="f8")
    assert IN_ORDER in compare(matvec, (rows // 4 + 1, 4), *args)


def test_a_small_gpu_gets_smaller_pieces():
    args = random(70, 400), random(400), random(70)
    assert IN_ORDER in compare(matvec, (3, 32), *args, shared_bytes=16 << 10)


def test_fastmath_spreads_a_sum():
    def close(got, wanted):
        np.testing.assert_allclose(got, wanted, rtol=1e-6)

    args = random(70, 403), random(403), random(70)
    assert JOINED in compare(matvec, (3, 32), *args, same=close, fastmath=True)


def test_short_rows_are_left_alone():
    assert SHARED not in compare(matvec, (3, 32), random(70, 6), random(6), random(70))


def test_a_row_of_which_few_items_are_read_is_left_alone():
    def function(a, out):
        i = cuda.grid(1)
        for k in range(a.shape[1]):
            if k % 64 == 0:
                out[i] += a[i, k]

    assert SHARED not in compare(function, (2, 32), random(64, 400), random(64))


def test_a_maximum_keeps_its_ties_zeros_and_nans():
    def function(a, out):
        i = cuda.grid(1)
        if i < len(a):
            first, last, best, least = 0, 0, a[i, 0], a[i, 0]
            for k in range(a.shape[1]):
                if a[i, k] > best:
                    best, first = a[i, k], k
                if a[i, k] <= least:
                    least, last = a[i, k], k
            out[i, 0], out[i, 1], out[i, 2], out[i, 3] = first, last, best, least
            out[i, 4] = a[i].max()

    a = np.random.default_rng(0).choice(
        [0.0, -0.0, np.nan, 1, -1], (60, 300), p=[0.4, 0.4, 0.196, 2e-3, 2e-3]
    )
    a[::2] = np.nan_to_num(a[::2])
    assert compare(function, (2, 32), a, np.zeros((60, 5))).count(JOINED) == 2


def test_several_passes_with_stores_along_the_row():
    def softmax(a, out):
        i = cuda.grid(1)
        if i >= len(a):
            return
        top, total = max(a[i]), 0.0
        for k, value in enumerate(a[i]):
            out[i, k] = math.exp(value - top)
            total += out[i, k]
        for k in range(a.shape[1]):
            out[i, k] /= total

    assert compare(softmax, (2, 32), random(50, 260), random(50, 260)).count(SHARED) == 3


def test_a_recurrence_through_the_output():
    def smooth(a, out):
        i = cuda.grid(1)
        for k in range(1, a.shape[1]):
            out[i, k] = 0.9 * out[i, k - 1] + 0.1 * a[i, k]

    def in_place(a):
        i = cuda.grid(1)
        for k in range(1, a.shape[1]):
            a[i, k] += a[i, k - 1]

    assert IN_ORDER in compare(smooth, (2, 20), random(40, 200), random(40, 200))
    assert IN_ORDER in compare(in_place, (2, 20), random(40, 200))


def test_rows_of_complex_numbers():
    a = random(40, 400).view(np.complex64)
    assert IN_ORDER in compare(matvec, (2, 32), a, a[0], a[:, 0].copy())


def test_uneven_rows_may_be_empty_reversed_or_counted_from_the_end():
    def function(starts, ends, indices, x, y):
        row = cuda.grid(1)
        if row < y.size:
            total = 0.0
            for k in range(starts[row], ends[row]):
                total += x[indices[k]]
            y[row] = total

    rng = np.random.default_rng(0)
    bounds = np.r_[0, np.cumsum(rng.integers(0, 40, 150))]
    starts, ends = bounds[:-1].copy(), bounds[1:].copy()
    starts[[40, 70, 71]], ends[[40, 70, 71]] = (-9, 50, 0), (9, 20, 1500)
    args = starts, ends, rng.integers(-99, 99, bounds[-1]), random(99), random(150, dtype="f8")
    assert "uneven rows of `indices`" in compare(function, (5, 32), *args)


@pytest.mark.parametrize("length", [30, 200])
def test_uneven_rows_with_a_slow_sum_are_shared_only_if_long(length):
    def function(starts, x, y):
        row = cuda.grid(1)
        total = 0.0
        for k in range(starts[row], starts[row + 1]):
            if x[k] > 0.2:
                total += x[k]
        y[row] = total

    said = compare(function, (5, 32), np.arange(161) * length, random(160 * length), random(160))
    assert (SHARED in said) == (length > 64)
    assert "uneven rows" not in said


def test_a_large_array_that_is_only_gathered_from_does_not_make_rows_long():
    def function(starts, indices, x, y):
        row = cuda.grid(1)
        for k in range(starts[row], starts[row + 1]):
            y[row] += x[indices[k]]

    args = np.arange(65) * 2, np.arange(128), random(50_000), random(64)
    assert SHARED not in compare(function, (2, 32), *args)


def test_a_grid_of_rows_with_strides():
    def function(a, out):
        x, y = cuda.grid(2)
        for i in range(x, a.shape[0], cuda.gridsize(2)[0]):
            if y < a.shape[1]:
                out[i, y] = a[i, y].sum() + cuda.threadIdx.y

    a = np.random.default_rng(0).integers(0, 256, (5, 70, 272), np.uint8)
    assert SHARED in compare(function, ((1, 9), (2, 8)), a, np.zeros((5, 70), np.int64))


def test_only_a_few_columns_are_shared():
    def function(a, out):
        j = cuda.grid(1)
        out[j] = 0
        for k in range(len(a)):
            out[j] += a[k, j]

    assert "columns of `a`" in compare(function, (2, 20), random(300, 40), random(40))
    assert SHARED not in compare(function, (64, 32), random(130, 2048), random(2048))


def test_an_output_that_overlaps_the_input_keeps_its_order():
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        for k in range(out.shape[1]):
            out[i, k] = a[i, k] + 1

    a = cuda.to_device(np.zeros((32, 201)))
    with magnified(4096):
        kernel[1, 32](a, a[:, 1:])
        assert "that array may overlap another" in remarks(kernel)
    assert_same(a.copy_to_host(), np.tile(np.arange(201), (32, 1)))


def test_a_search_is_left_alone():
    def function(a, out):
        i = cuda.grid(1)
        for k in range(a.shape[1]):
            if a[i, k] > 0.99:
                out[i] = k
                break

    assert "the loop may end at any item" in compare(function, (1, 32), random(32, 200), random(32))


def test_random_kernels():
    shared = []
    for seed in seeds(7):
        writer = RowWriter(seed)
        function, (launch, args) = writer.kernel(), writer.launch_and_arguments()
        times = 4096 if seed % 2 else 200
        shared.append(SHARED in compare(function, launch, *args, times=times, same=naming(writer.source)))
    assert np.mean(shared) >= 0.4
