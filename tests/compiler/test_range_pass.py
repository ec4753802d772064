"""Kernels that an unsound 32-bit value, dropped wraparound or `restrict` would break."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from heddle import cuda
from support import assert_same, blank, counting, on_cpu

EDGES = [0, 1, 2**15, 46_341, 2**16, 2**31 - 1, 2**31, 2**32 - 1, 2**32, 2**40, -1, -(2**31), -(2**31) - 1]


@pytest.fixture(params=[True, False], ids=["optimized", "generic"])
def jit(request):
    return cuda.jit(opt=request.param)


def test_a_hashed_index_overflows_32_bits(jit):
    @jit
    def gather(a, out):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = a[i * 48271 % a.size] + a[(i * 2654435761 >> 7) % a.size]

    a, out, i = counting(100_003), blank(100_003), np.arange(100_003)
    gather[391, 256](a, out)
    assert_same(out, a[i * 48271 % a.size] + a[(i * 2654435761 >> 7) % a.size])


def test_products_of_indices_and_lengths_overflow_32_bits(jit):
    @jit
    def kernel(out):
        i = cuda.grid(1)
        if i < len(out):
            out[i, 0] = i * i
            out[i, 1] = len(out) * cuda.gridsize(1) - i
            out[i, 2] = (cuda.threadIdx.x << 24) + (cuda.blockIdx.x << 30)

    out, i = blank(70_000, 3), np.arange(70_000)
    kernel[274, 256](out)
    assert_same(out.T, [i * i, 70_000 * 274 * 256 - i, (i % 256 << 24) + (i // 256 << 30)])


def test_one_kernel_sees_integer_arguments_of_every_size(jit):
    @jit
    def kernel(n, out):
        t = cuda.threadIdx.x
        out[0, t], out[1, t], out[2, t], out[3, t] = n + t, n * (t + 1), (n - t) // 3, (t - n) % 7
        out[4, t] = 0
        for i in range(n - 2, n + t):
            out[4, t] += i

    t = np.arange(4)
    for n in EDGES + EDGES[::-1]:
        out = blank(5, 4)
        kernel[1, 4](n, out)
        sums = [sum(range(n - 2, n + k)) for k in range(4)]
        assert_same(out, [n + t, n * (t + 1), (n - t) // 3, (t - n) % 7, sums], f"n = {n}")


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_counter_steps_past_the_largest_int32(jit, dtype):
    @jit
    def count_trips(start, stop, step, out):
        by_range = by_while = 0
        for _ in range(start, stop, step):
            by_range += 1
            if by_range > 100:
                break
        i = start + 0
        while i < stop and by_while <= 100:
            i += step
            by_while += 1
        out[0], out[1], out[2] = by_range, by_while, i

    for start, step in [(2**31 - 10, 4), (0, 2**30), (5, 2**31 - 1)]:
        out, trips = blank(3), len(range(start, 2**31 - 1, step))
        count_trips[1, 1](dtype(start), dtype(2**31 - 1), dtype(step), out)
        assert_same(out, [trips, trips, start + trips * step])


def test_a_grid_stride_counter_near_the_largest_int32(jit):
    @jit
    def visit(first, n, out):
        for i in range(first + cuda.grid(1), n, cuda.gridsize(1)):
            out[i - first] += 1

    out = np.zeros(1000, np.int32)
    visit[3, 128](2**31 - 1001, 2**31 - 1, out)
    assert (out == 1).all()


def test_an_accumulator_outgrows_its_small_terms(jit):
    @jit
    def kernel(out):
        total, power = 0, 1
        for i in range(100_000):
            total += i
        for _ in range(39):
            power *= 3
        out[0], out[1] = total, power

    out = blank(2)
    kernel[1, 1](out)
    assert_same(out, [sum(range(100_000)), 3**39])


def test_a_condition_bounds_a_value_only_where_it_holds(jit):
    @jit
    def kernel(values, out):
        i = cuda.grid(1)
        x = values[i]
        if 0 <= x < 100:
            out[i, 0] = x * x
        elif x < 100 or x == 2**31:
            out[i, 0] = x - 1
        else:
            out[i, 0] = x + 1
        out[i, 1] = x * 2

    out = blank(len(EDGES), 2)
    kernel[1, len(EDGES)](np.array(EDGES), out)
    assert_same(
        out, [[x * x if 0 <= x < 100 else x - 1 if x < 100 or x == 2**31 else x + 1, 2 * x] for x in EDGES]
    )


def test_a_condition_on_a_cast_says_nothing_of_its_operand(jit):
    @jit
    def kernel(values, out):
        i = cuda.grid(1)
        x = values[i]
        if 0 <= np.int32(x) < 10:
            out[i] = x + 1

    out = blank(3)
    kernel[1, 3](np.array([3, 2**32 + 3, 3 - 2**32]), out)
    assert_same(out, [4, 2**32 + 4, 4 - 2**32])


def test_indices_that_only_look_non_negative_still_wrap(jit):
    @jit
    def kernel(a, shift, out):
        i = cuda.grid(1)
        if i < a.size:
            out[0, i], out[1, i], out[2, i] = a[i - 1], a[i + shift], a[i % -3]
            out[3, i], out[4, i], out[5, i] = a[-i], a[~i], a[np.int8(i + 250)]
            out[6, i] = a[(i + 1) * 2**62 >> 62]

    a, i = counting(8), np.arange(8)
    for shift in (0, -5):
        out = blank(7, 8)
        kernel[1, 32](a, shift, out)
        assert_same(out, a[[i - 1, i + shift, i % -3, -i, ~i, i - 6, (i + 1) * 2**62 >> 62]])


def test_one_kernel_sees_every_layout_in_turn(jit):
    @jit
    def copy(source, target):
        i, j = cuda.grid(2)
        if i < source.shape[0] and j < source.shape[1]:
            target[i, j] = source[i, j]

    steps = [slice(None), slice(None, None, 2), slice(None, None, -1), slice(2, 3)]
    host = counting(6, 6)
    device = cuda.to_device(host)
    for rows in steps:
        for columns in steps:
            expected = host[rows, columns]
            for order in "CF":
                target = np.zeros(expected.shape, np.int64, order)
                copy[1, (6, 6)](device[rows, columns], target)
                assert_same(target, expected)


@pytest.mark.parametrize("place", [cuda.to_device, np.array], ids=["device", "host"])
def test_one_array_passed_twice(jit, place):
    @jit
    def kernel(a, b, out):
        i = cuda.grid(1)
        before = b[i]
        a[i] = before + 100
        out[i] = b[i] - before

    a, b, out = place(counting(64)), place(counting(64)), blank(64)
    for second, change in [(b, 0), (a, 100), (b, 0)]:
        kernel[2, 32](a, second, out)
        assert (out == change).all()


@pytest.mark.parametrize("place", [cuda.to_device, np.array], ids=["device", "host"])
def test_views_that_overlap(jit, place):
    @jit
    def carry(source, target, last):
        for i in range(len(source)):
            target[i] = source[i] + 1
        last[0] = target[-1]

    for source, target in [np.s_[:-1, 1:], np.s_[:0:-1, -2::-1], np.s_[:17, 16::-1], np.s_[16:, :17]]:
        a, expected, last = place(counting(33)), counting(33), blank(1)
        carry[1, 1](a[source], a[target], last)
        carry.py_func(expected[source], expected[target], blank(1))
        assert_same(a if isinstance(a, np.ndarray) else a.copy_to_host(), expected)
        assert last[0] == expected[target][-1]


def test_one_memory_passed_as_two_dtypes(jit):
    @jit
    def kernel(words, reals, out):
        words[0] = 0
        reals[0] = 1.5
        out[0] = words[0]

    reals, out = np.zeros(1, np.float32), blank(1)
    kernel[1, 1](reals.view(np.int32), reals, out)
    assert out[0] == np.float32(1.5).view(np.int32)


def test_an_array_aliased_inside_a_tuple(jit):
    @jit
    def kernel(pair, a, out):
        before = a[0]
        pair[1][0] += 1
        out[0] = a[0] - before

    a, out = cuda.to_device(counting(2)), blank(1)
    kernel[1, 1]((counting(2), a), a, out)
    assert out[0] == 1


def test_threads_talk_through_global_memory_across_a_barrier(jit):
    @jit
    def kernel(mailbox, out):
        t = cuda.threadIdx.x
        before = mailbox[255 - t]
        cuda.syncthreads()
        mailbox[t] = t
        cuda.syncthreads()
        first = mailbox[255 - t]
        cuda.syncthreads()
        mailbox[t] = 1000 * t
        cuda.syncthreads()
        out[t] = before + first + mailbox[255 - t]

    out = blank(256)
    kernel[1, 256](blank(256), out)
    assert_same(out, 99 + 1001 * np.arange(256)[::-1])


def test_a_value_broadcast_through_global_memory_is_read_again_each_round(jit):
    @jit
    def kernel(cell, out):
        t, total = cuda.threadIdx.x, 0
        for turn in range(20):
            if t == 6 * turn:
                cell[0] = turn
            cuda.syncthreads()
            total += cell[0]
            cuda.syncthreads()
        out[t] = total

    out = blank(128)
    kernel[1, 128](blank(1), out)
    assert (out == sum(range(20))).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_variants_round_alike(dtype):
    def smooth(a, weight, out):
        i = cuda.grid(1)
        if i < out.size:
            total = a[i, 0] * a[i, 1] + a[i, 2] * a[i, 3]
            for k in range(a.shape[1]):
                total = total * weight - a[i, k] * a[i - 1, k]
            out[i] = total

    a = np.random.default_rng(0).random((200, 18)).astype(dtype)
    strided, results = cuda.to_device(a)[:, ::2], np.zeros((3, 200), dtype)
    cuda.jit(smooth)[4, 64](a[:, ::2].copy(), dtype(0.7), results[0])
    cuda.jit(smooth)[4, 64](strided, dtype(0.7), results[1])
    cuda.jit(smooth, opt=False)[4, 64](strided, dtype(0.7), results[2])
    assert results.all()
    assert results[0].tobytes() == results[1].tobytes() == results[2].tobytes()


def test_one_array_twice_beside_an_output_of_its_own():
    @cuda.jit
    def square_and_copy(a, same, out):
        i = cuda.threadIdx.x
        same[i] = a[i] * a[i]
        out[i] = a[i]

    x, out = cuda.full(32, 3.0), cuda.zeros(32)
    square_and_copy[1, 32](x, x, out)
    assert out.tolist() == [9] * 32


def choose_an_element(read, written, turns):
    i = cuda.threadIdx.x
    for _ in range(3):
        written[i, i % turns] = (written[i, 0] if i % 2 else read[i, 0]) * 2 + read[i, 1]


def choose_an_array(read, written, turns):
    i = cuda.threadIdx.x
    for _ in range(3):
        written[i, i % turns] = (written if i % 2 else read)[i, 0] * 2 + read[i, 1]


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16, np.uint8])
@pytest.mark.parametrize("function", [choose_an_element, choose_an_array])
def test_a_choice_between_a_written_array_and_a_read_only_one(function, dtype):
    read, written = np.ones((32, 2), dtype), np.ones((32, 2), dtype)
    cuda.jit(function)[1, 32](read, written, 1)
    assert written[:, 0].tolist() == [3, 15] * 16


def test_a_wide_load_of_a_written_array():
    @cuda.jit
    def add(x, y):
        y[cuda.grid(1)] += x[cuda.grid(1)]

    y = cuda.ones(1 << 22, np.uint8)
    add[1 << 14, 256](y.copy(), y)
    assert (y == 2).all()


SHOW_SOURCE = """
import sys, numpy as np
from heddle import cuda

@cuda.jit(opt=sys.argv[1] == "opt")
def scale(x, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] = 2 * x[i]

scale[1, 32](np.ones(8), np.ones(8))
print(scale.inspect_source(scale.signatures[0]))
"""


def test_the_variable_turns_the_pass_off_as_the_option_does():
    def source(option, variable):
        environment = os.environ | {"HEDDLE_OPTIMIZE": variable}
        return subprocess.check_output(
            [sys.executable, "-c", SHOW_SOURCE, option], env=environment, text=True
        )

    optimized, generic = source("opt", "1"), source("generic", "1")
    assert "restrict" in optimized
    assert optimized != generic == source("opt", "0")


def large_array(shape, dtype):
    size = np.prod(shape) * np.dtype(dtype).itemsize
    # Linux grants more than it has, so on the CPU a shortage would not show as an error.
    available = re.search(r"MemAvailable: *(\d+) kB", Path("/proc/meminfo").read_text())
    with contextlib.suppress(MemoryError):
        if not on_cpu() or 1024 * int(available[1]) > 2 * size:
            return cuda.device_array(shape, dtype)
    pytest.skip(f"no room for an array of {size >> 20} MiB")


@pytest.mark.large
def test_a_grid_of_more_than_2_to_the_31_threads():
    @cuda.jit
    def last_thread(out):
        i = cuda.grid(1)
        if i < 0 or i == cuda.gridsize(1) - 1:
            out[0], out[1] = i, cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x

    for blocks in (4, 2**23 + 1):
        out = blank(2)
        last_thread[blocks, 256](out)
        assert_same(out, [blocks * 256 - 1] * 2)


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 2**31 + 5), np.uint8), ((46_400, 46_400), np.uint8), ((2**15 + 1, 2**14), np.int64)],
    ids=["long_axis", "short_axes", "many_bytes"],
)
def test_the_far_end_of_a_large_array(shape, dtype):
    """Only the last few elements are touched, so on the CPU the rest are never even mapped."""

    @cuda.jit
    def mark(a, sizes):
        t = cuda.threadIdx.x
        a[a.shape[0] - 1, a.shape[1] - 1 - t] = t + 1
        cuda.syncthreads()
        a[::-1, ::-1][0, t + 8] = a[-1, -1 - t] + 8
        sizes[t] = a.size + t

    for size in ((2, 16), shape):
        a, sizes = large_array(size, dtype), blank(8)
        mark[1, 8](a, sizes)
        assert_same(a[-1, -16:].copy_to_host(), counting(16)[::-1])
        assert_same(sizes, np.prod(size) + np.arange(8))


@pytest.mark.large
def test_a_short_view_whose_elements_lie_far_apart():
    @cuda.jit
    def number(a):
        a[cuda.threadIdx.x] = cuda.threadIdx.x + 1

    a = large_array(2**32 + 1, np.uint8)
    for step in (2**30, -(2**30)):
        number[1, 5](a[::step])
        assert [a[i : i + 1].copy_to_host()[0] for i in range(a.size)[::step]] == [1, 2, 3, 4, 5]


@pytest.mark.large
def test_a_thread_for_each_element_of_a_large_array():
    @cuda.jit
    def number(a):
        i = cuda.grid(1)
        if i < a.size:
            a[i] = i >> 24

    size = 2**31 + 300
    a = large_array(size, np.uint8)
    number[-(-size // 256), 256](a)
    assert_same(a[2**31 - 300 :].copy_to_host(), [127] * 300 + [128] * 300)
    assert_same(a[2**24 - 1 : 2**24 + 1].copy_to_host(), [0, 1])
