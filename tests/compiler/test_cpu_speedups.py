"""What makes kernels fast on the CPU, each at its edges. test_differential.py mixes them at random."""

import math
import re

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import KernelWarning
from random_programs import edge_values
from support import FLOATS, assert_same, blank, counting, line_of

pytestmark = pytest.mark.cpu_only


def source_of(kernel):
    return kernel.inspect_source(kernel.signatures[-1])


def lanes_axis(kernel):
    found = re.search(r"threadIdx\.(.) \+= LANES", source_of(kernel))
    return found and found[1]


@pytest.mark.parametrize("x_is_slow", [False, True])
def test_the_lanes_lie_along_memory(x_is_slow):
    @cuda.jit
    def stencil(u, v):
        i, j = cuda.grid(2) if x_is_slow else cuda.grid(2)[::-1]
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
            v[i, j] = u[i - 1, j] + u[i + 1, j] - u[i, j - 1] * u[i, j + 1]

    for shape, block in [
        ((70, 301), (16, 16)),
        ((301, 301), (5, 3)),
        ((3, 3), (300, 2)),
        ((40, 200), (1, 250)),
    ]:
        u = np.random.default_rng(0).integers(-99, 99, shape).astype(np.float32)
        v, expected = blank(*shape, dtype=u.dtype), blank(*shape)
        stencil[tuple(math.ceil(301 / size) for size in block), block](u, v)
        expected[1:-1, 1:-1] = u[:-2, 1:-1] + u[2:, 1:-1] - u[1:-1, :-2] * u[1:-1, 2:]
        assert_same(v + 0, expected)
    assert lanes_axis(stencil) == "xy"[x_is_slow]
    assert re.search(r"vaddps|addps|fadd\s+v|\.4s", stencil.inspect_asm(stencil.signatures[0]))


def test_a_row_is_guarded_at_both_ends():
    @cuda.jit
    def shift(a, b, by):
        i = cuda.grid(1)
        b[i] = a[i + by]

    a = counting(500, dtype=np.int32)
    for by in [0, 1, 15, 16, 17, 499, 500, -1, -17, -500, -501, -900, 2**31 - 300, 2**63 - 300]:
        for length in (0, 7, 600, 1024):
            around = cuda.to_device(blank(length + 64, dtype=np.int32))
            with pytest.warns(KernelWarning, match=f"outside its array(?s:.*)line {line_of(shift, 3)}"):
                shift[1, 1024](a, around[32 : 32 + length], by)
                cuda.synchronize()
            read = [a[i + by] if -500 <= i + by < 500 else 0 for i in range(length)]
            assert_same(around.copy_to_host(), [99] * 32 + read + [99] * 32, f"{by}, {length}")
    assert lanes_axis(shift) == "x"


def test_an_offset_that_wraps_stays_out_of_a_short_array():
    @cuda.jit
    def double(a, by):
        a[np.uint64(cuda.grid(1)) + by] *= np.float32(2)

    for by in (2**63 - 2, 2**63, 2**64 - 4):
        around = cuda.to_device(blank(64, dtype=np.float32))
        with pytest.warns(KernelWarning, match="outside its array"):
            double[1, 2](around[32:33], np.uint64(by))
            cuda.synchronize()
        assert_same(around.copy_to_host(), blank(64))
    assert lanes_axis(double) == "x"


def test_a_warning_names_the_users_thread():
    @cuda.jit
    def by_position(a, where):
        i = cuda.grid(1)
        a[i + 10**6 * (i == where)] = i * i

    @cuda.jit
    def by_strides(a, where):
        for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
            a[i + 10**6 * (i == where)] = i * i

    for kernel, blocks, block in [(by_position, 200, 123), (by_strides, 50, 23)]:
        with pytest.warns(KernelWarning, match=rf"(?s)(?=.*block \({block}, 0, 0\))(?=.*thread \(4, 0, 0\))"):
            kernel[blocks, 10](blank(2000), 1234)


@pytest.mark.filterwarnings("ignore")
def test_a_neighbours_warning_hides_no_exception():
    @cuda.jit(debug=True, opt=True)
    def refuse(a, b):
        i = cuda.grid(1)
        x = a[i + 1000 * (i == 0)]
        if i == 1:
            raise ValueError("refused")
        b[i] = x * x + x * 3 + x * x * x

    with pytest.raises(ValueError, match=r"(?s)refused.*thread \(1, 0, 0\)"):
        refuse[1, 64](np.ones(64), np.ones(64))
    assert lanes_axis(refuse) == "x"


def test_a_grid_stride_loop_takes_each_index_once():
    @cuda.jit
    def mark(seen, n):
        for i in range(cuda.grid(1), n, cuda.gridsize(1)):
            if i % 7:
                seen[cuda.blockIdx.y, i] += 1 + cuda.threadIdx.x

    @cuda.jit
    def stop_early(seen, n):
        for i in range(cuda.grid(1), n, cuda.gridsize(1)):
            if i % 7 == 0:
                break
            seen[cuda.blockIdx.y, i] += 1 + cuda.threadIdx.x

    index = np.arange(9000)
    for blocks, threads in [(1, 1), (3, 50), (40, 100), (100, 100)]:
        stride = blocks * threads
        unbroken = np.array([all(j % 7 for j in range(i, max(-1, i - 7 * stride), -stride)) for i in index])
        for n in (0, -5, 1, 4000, 8999):
            for kernel, done in [(mark, index % 7 != 0), (stop_early, unbroken)]:
                seen = np.zeros((2, 9000), np.int32)
                kernel[(blocks, 2), threads](seen, n)
                assert_same(seen, [(done & (index < n)) * (1 + index % threads)] * 2)
    assert "turns" in source_of(mark)


def running_sum(a, b, i):
    a[i] += a[max(i - 1, 0)]


def total(a, b, i):
    a[0] += b[i]


def add_other(a, b, i):
    a[i] += b[i] * b[i]


@pytest.mark.parametrize(
    ("turn", "views"),
    [
        (running_sum, lambda x: (x, x.copy())),
        (total, lambda x: (x, x.copy())),
        (add_other, lambda x: (x[1:], x[:-1])),
        (add_other, lambda x: (np.lib.stride_tricks.as_strided(x, strides=(0,)), x.copy())),
    ],
)
def test_a_threads_turns_keep_their_order(turn, views):
    def loop(a, b):
        for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
            turn(a, b, i)

    wanted, got = np.random.default_rng(2).uniform(-0.2, 0.2, (1, 300)).repeat(2, 0)
    cuda.jit(loop, opt=False)[1, 1](*views(wanted))
    cuda.jit(loop)[1, 1](*views(got))
    assert_same(got, wanted)


def test_a_barrier_waits_for_the_longest_grid_stride_loop():
    @cuda.jit
    def block_sums(a, sums, lasts):
        partial = cuda.shared.array(128, np.int64)
        t, total, last = cuda.threadIdx.x, 0, -1
        for i in range(cuda.grid(1), a.size, cuda.gridsize(1)):
            total += a[i]
            last = i
        partial[t] = total
        lasts[cuda.grid(1)] = last
        half = 64
        while half:
            cuda.syncthreads()
            if t < half:
                partial[t] += partial[t + half]
            half //= 2
        if t == 0:
            sums[cuda.blockIdx.x] = partial[0]

    for n in (5, 4096 + 70, 3 * 4096 + 1001):
        sums, lasts = blank(32), blank(4096)
        block_sums[32, 128](counting(n), sums, lasts)
        padded = np.pad(counting(n), (0, -n % 4096)).reshape(-1, 32, 128)
        assert_same(sums, padded.sum((0, 2)))
        assert_same(lasts, padded.max(0).ravel() - 1)
    assert lanes_axis(block_sums) == "x"
    assert "phase0" in source_of(block_sums)


def test_sums_that_take_no_lock():
    @cuda.jit
    def count(keys, few, many, total, seen):
        own = cuda.shared.array(1, np.int32)
        i = cuda.grid(1)
        if cuda.threadIdx.x == 0:
            own[0] = 0
        cuda.syncthreads()
        seen[i] = cuda.atomic.add(own, 0, 1)
        cuda.atomic.add(few, keys[i] % few.size, -1)
        cuda.atomic.add(many, keys[i], 2**40)
        cuda.atomic.add(total, 0, keys[i] % 4)

    keys = np.random.default_rng(1).integers(0, 5000, 300 * 100)
    few, many, total, seen = (
        blank(13, dtype=np.int32),
        blank(5000),
        blank(1, dtype=np.float32),
        blank(len(keys)),
    )
    count[300, 100](keys, few, many, total, seen)
    assert_same(few, 99 - np.bincount(keys % 13))
    assert_same(many, 99 + 2**40 * np.bincount(keys, minlength=5000))
    assert_same(total, [99 + (keys % 4).sum()])
    assert_same(np.sort(seen.reshape(300, 100)), np.tile(np.arange(100), (300, 1)))


def test_a_lock_with_a_limited_number_of_tries():
    @cuda.jit
    def add_under_lock(lock, total):
        for _ in range(1000):
            if cuda.atomic.cas(lock, 0, 0, 1) == 0:
                break
        x = np.float32(cuda.grid(1))
        for _ in range(50):  # work that vectors would do well
            x = min(x * x + x * x + x, np.float32(1)) * max(x * x - x, np.float32(1)) * np.float32(0)
        total[0] += 1 + x
        cuda.atomic.exch(lock, 0, 0)

    total = np.zeros(1)
    add_under_lock[1, 64](np.zeros(1, np.int32), total)
    assert total[0] == 64


@pytest.mark.parametrize("dtype", FLOATS)
def test_vectors_give_the_bits_of_lone_threads(dtype):
    def operate(left, right, divisors, reals, integers):
        i = cuda.grid(1)
        if i >= left.size:
            return
        a, b, d = left[i], right[i], divisors[i]
        reals[0, i], reals[1, i], reals[2, i], reals[3, i] = min(a, b), max(a, b), math.copysign(a, b), -a
        reals[4, i], reals[5, i], reals[6, i], reals[7, i] = math.floor(a), math.ceil(a), abs(a), a * b + a
        reals[8, i], reals[9, i], reals[10, i] = math.sqrt(a), math.trunc(a), dtype(d)
        integers[0, i], integers[1, i], integers[2, i] = np.int32(a), np.int64(a), round(a)
        integers[3, i] = (
            math.isnan(a) + 2 * math.isinf(a) + 4 * math.isfinite(a) + 8 * (a <= b) + 16 * (a != b)
        )
        whole = np.uint32(i * 2654435761)
        integers[4, i], integers[5, i], integers[6, i] = whole // d, whole % d, np.int64(b) // 8
        integers[7, i], integers[8, i], integers[9, i] = np.int64(b) % 8, whole << d, np.int64(b) >> d

    values = np.append(edge_values(dtype), dtype([2**31, -(2**31), 2**31 - 200, 2**63, -(2**63), -0.5, -3e9]))
    left, right = values.repeat(len(values)), np.tile(values, len(values))
    divisors = np.resize(np.uint32([0, 1, 3, 31, 32, 63, 64, 2**31, 2**32 - 1]), len(left))
    results = []
    for kernel in cuda.jit(operate, opt=False), cuda.jit(operate):
        results.append((blank(11, len(left), dtype=dtype), blank(10, len(left))))
        kernel[4, 128](left, right, divisors, *results[-1])
    assert lanes_axis(kernel) == "x"
    for wanted, got in zip(*results, strict=True):
        assert_same(got, wanted)


def test_a_launch_that_was_short_may_be_long_next_time():
    @cuda.jit
    def spin(out, turns):
        x = cuda.grid(1)
        for _ in range(turns):
            x = (x * 3 + 1) & 0xFFFF
        out[cuda.grid(1)] += x

    for turns in (0, 0, 0, 0, 20000, 0, 0, 0, 3):
        out, expected = np.zeros(64 * 8, np.int64), np.arange(64 * 8)
        spin[64, 8](out, turns)
        scale = pow(3, turns, 2**17)
        assert_same(out, (expected * scale + (scale - 1) // 2) & 0xFFFF)


def test_optimize_0_turns_them_off(monkeypatch):
    def count(bins):
        for i in range(cuda.grid(1), 1000, cuda.gridsize(1)):
            cuda.atomic.add(bins, i, i * i)

    for setting, marks in [("1", 2), ("0", 0)]:
        monkeypatch.setenv("HEDDLE_OPTIMIZE", setting)
        kernel, bins = cuda.jit(count), np.zeros(1000, np.int64)
        kernel[2, 64](bins)
        assert_same(bins, np.arange(1000) ** 2)
        assert sum(mark in source_of(kernel) for mark in ("turns", "tally0")) == marks
        assert marks or not lanes_axis(kernel)


def test_lanes_that_raise_in_a_loop_do_not_keep_a_gang_from_its_barrier():
    @cuda.jit
    def kernel(a, turns):
        for _ in range(turns):
            if a[cuda.grid(1)] > 40:
                raise ValueError
            cuda.syncthreads()
            a[cuda.grid(1)] += 1

    a = np.arange(64.0)
    with pytest.warns(KernelWarning, match="ValueError"):
        kernel[1, 64](a, 3)
    assert_same(a, np.maximum(np.arange(64), np.minimum(np.arange(64) + 3, 41)))
    assert lanes_axis(kernel) == "x"
