"""Atomics whose results are unused are combined. Exact sums are compared with opt=False."""

import os

import numpy as np
import pytest

import heddle.warp as wp
from heddle import cuda
from random_atomics import AtomicsWriter
from support import assert_same, on_cpu
from trials import compare, magnified, remarks

TOTAL = "and handed in at the end"
TABLE = "in shared memory"
WARP = "a warp's atomics"
HELD = "combined in a register"
CORES = "each core updates its own copy"
ITEMS = 1000
LAUNCH = 8, 128


def whole(high, *shape, low=0, dtype=np.int32):
    return np.random.default_rng(0).integers(low, high, shape or ITEMS).astype(dtype)


def scatter(keys, x, bins):
    i = cuda.grid(1)
    if i < len(keys):
        cuda.atomic.add(bins, keys[i], x[i])


def test_totals_of_several_kinds():
    def function(x, ends, count):
        i = cuda.grid(1)
        if i >= len(x):
            return
        cuda.atomic.min(ends, 0, x[i])
        cuda.atomic.max(ends, 1, x[i])
        if x[i] > 50:
            cuda.atomic.add(count, -1, 1)

    args = whole(100, dtype="f4"), np.array([99, -1], "f4"), np.ones(3, "i8")
    assert TOTAL in compare(function, LAUNCH, *args)
    if on_cpu():
        assert CORES in compare(function, LAUNCH, *args, times=0)


@pytest.mark.parametrize("times", [0, 256])
def test_nans_and_negative_zeros(times):
    def function(x, sums, highest, lowest):
        i = cuda.grid(1)
        cuda.atomic.add(sums, 0, -0.0)
        cuda.atomic.max(highest, i % 4, x[i])
        cuda.atomic.nanmin(lowest, i % 4, x[i])

    x = whole(100, 1024, low=1, dtype="f4")
    x[::4], x[::3] = np.nan, np.nan
    start = np.array([5, np.nan, -np.inf, np.inf], "f4")
    compare(function, LAUNCH, x, np.array([-0.0], "f4"), start, start, times=times)


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_lanes_that_update_one_element_on_the_cpu(dtype):
    def function(x, total, lowest, highest):
        i = cuda.grid(1)
        if i < len(x) and x[i] % 3:
            cuda.atomic.add(total, 0, x[i])
            cuda.atomic.add(total, 0, 3)
            cuda.atomic.min(lowest, 0, x[i])
            cuda.atomic.max(highest, -1, x[i])

    outputs = np.ones(1, dtype), np.full(1, 99, dtype), np.ones(100_000, dtype)
    compare(function, LAUNCH, whole(99, dtype=dtype), *outputs, times=0)


def test_bins_that_are_worked_out_from_floats():
    def function(x, bins):
        i = cuda.grid(1)
        if i < len(x):
            cuda.atomic.add(bins, max(min(int(x[i] * 64), 63), -64), 1)

    x = np.array([*np.linspace(-1.1, 1.1, ITEMS), np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45, 2**31], "f4")
    compare(function, LAUNCH, x, np.zeros(128, "i4"), times=0)


def test_threads_with_long_work_combine_only_within_warps():
    def function(x, n, total):
        i = cuda.grid(1)
        value = x[i % len(x)]
        for _ in range(n):
            if value == 1:
                return
            value = value * 3 + 1 if value % 2 else value // 2
        cuda.atomic.add(total, 0, value)

    assert WARP in compare(function, (4, 64), whole(9, low=-3), 600, np.ones(1))


def test_a_narrow_cell_hands_on_what_it_loses():
    def function(keys, n, bins):
        for k in range(n):
            cuda.atomic.add(bins, (keys[cuda.grid(1)] + k) % 2 * 300, 1_000_000)
            cuda.atomic.sub(bins, keys[cuda.grid(1)] * k % 2 + 1, 999_999)

    assert TABLE in compare(function, (2, 64), whole(2), 200, np.zeros(500, "i8"), shared_bytes=4096)


@pytest.mark.parametrize(("bins", "shared_bytes"), [(1000, 3000), (20_000, 100_000)])
def test_tables_that_fit_or_not(bins, shared_bytes):
    args = whole(bins, low=-bins), whole(9, dtype="f4"), np.ones(bins, "f4")
    assert TABLE in compare(scatter, (*LAUNCH, 0, 256), *args, shared_bytes=shared_bytes)


def test_skewed_keys_among_many_bins():
    keys = (np.random.default_rng(0).random(4000) ** 6 * 10**6).astype("i8") - 1
    found = compare(scatter, (32, 128), keys, whole(9, 4000), np.ones(10**6, "i4"))
    assert WARP in found
    assert "the busiest elements of `bins`" in found


def test_runs_of_equal_keys_with_gaps():
    def function(keys, x, bins):
        i = cuda.grid(1)
        if i < len(keys) and x[i] != 2:
            cuda.atomic.add(bins, keys[i], x[i])
            cuda.atomic.add(bins, keys[i] // 2, x[-i])

    keys = np.append(np.repeat(whole(10**6), whole(6) ** 2)[:800], whole(10**6, 200))
    assert WARP in compare(function, LAUNCH, keys, whole(5), np.zeros(2**21, "f4"), times=256)


@pytest.mark.parametrize("times", [0, 4096])
def test_a_strided_target_keeps_its_gaps(times):
    kernel, keys, memory = cuda.jit(scatter), whole(10), cuda.to_device(np.full(30, -0.0))
    with magnified(times):
        kernel[LAUNCH](cuda.to_device(keys), cuda.to_device(np.ones(ITEMS)), memory[::-3])
    wanted = np.full(30, -0.0)
    wanted[::-3] = np.bincount(keys)
    assert_same(memory.copy_to_host(), wanted)


@pytest.mark.parametrize("times", [0, 4096])
def test_the_parts_of_complex_numbers(times):
    def function(keys, n, bins):
        key = keys[cuda.grid(1)]
        cuda.atomic.add(bins.real, key, 1)
        for k in range(n):
            cuda.atomic.add(bins.imag, key, k)

    assert "missed: the atomics" not in compare(
        function, (4, 64), whole(9), 40, np.ones(9, complex), times=times
    )


def test_a_loop_that_never_reaches_its_atomic_touches_nothing():
    def function(x, out):
        i = cuda.grid(1)
        for k in range(len(x)):
            if i < len(out):
                cuda.atomic.add(out, i, x[k])
            if x[k] == i:
                break

    assert HELD in compare(function, (2, 32), whole(99, 50), np.ones(9), times=0)


def test_a_raise_leaves_what_was_added_before_it():
    @cuda.jit(debug=True, opt=True)
    def kernel(a, out):
        for k in range(len(a)):
            if a[k] < 0:
                raise ValueError("negative")
            cuda.atomic.add(out, 0, a[k])

    out = cuda.to_device(np.zeros(1))
    with pytest.raises(ValueError, match="negative"):
        kernel[1, 1](np.array([1.0, 2, -1, 4]), out)
    assert out.copy_to_host()[0] == 3


def by_shuffles(x, total):
    partial = cuda.shared.array(32, np.int32)
    i, t = cuda.grid(1), cuda.threadIdx.x
    value = x[i] if i < len(x) else 0
    for step in (16, 8, 4, 2, 1):
        value += cuda.shfl_xor_sync(0xFFFFFFFF, value, step)
    if t % 32 == 0:
        partial[t // 32] = value
    cuda.syncthreads()
    if t < 32:
        value = partial[t] if t < 4 else 0
        for step in (2, 1):
            value += cuda.shfl_xor_sync(0xFFFFFFFF, value, step)
        if t == 0:
            cuda.atomic.add(total, 0, value)


def by_a_shared_total(x, total):
    partial = cuda.shared.array(0, np.float32)
    partial[0] = 0
    cuda.syncthreads()
    cuda.atomic.add(partial, 0, x[cuda.grid(1) % len(x)])
    cuda.syncthreads()
    if cuda.threadIdx.x == 0:
        cuda.atomic.add(total, 0, partial[0])


@pytest.mark.parametrize("function", [by_shuffles, by_a_shared_total])
def test_kernels_whose_threads_meet(function):
    assert TOTAL in compare(function, (40, 128, 0, 4), whole(9, 5000), np.zeros(1))


def leaves_before_a_barrier(x, total):
    if cuda.grid(1) >= len(x):
        return
    cuda.syncthreads()
    cuda.atomic.add(total, 0, 1)


def leaves_a_loop_with_a_barrier(x, total):
    turns = 0
    while turns < x[cuda.threadIdx.x]:
        turns += 1
    for _ in range(turns):
        cuda.syncwarp()
    cuda.atomic.add(total, 0, 1)


@pytest.mark.parametrize("function", [leaves_before_a_barrier, leaves_a_loop_with_a_barrier])
def test_threads_that_may_miss_a_meeting_still_end(function):
    assert TOTAL not in compare(function, LAUNCH, np.full(ITEMS, 2), np.zeros(1))


def loads_it(x, total):
    cuda.atomic.add(total, 0, x[cuda.grid(1) % len(x)] * total[1])


def uses_a_result(x, total):
    cuda.atomic.add(total, 0, 1)
    x[0] = cuda.atomic.add(total, 1, 0)


def has_a_fence(x, total):
    cuda.atomic.add(total, 0, 1)
    cuda.threadfence()


def mixes_operations(x, total):
    cuda.atomic.add(total, x[0] % 2, 0)
    cuda.atomic.max(total, 0, 7)


@pytest.mark.parametrize("function", [loads_it, uses_a_result, has_a_fence, mixes_operations])
def test_refusals(function):
    assert "missed: the atomics on `total` are not combined" in compare(
        function, LAUNCH, whole(9), np.ones(2, "i4")
    )


def test_an_overlapping_argument_sees_each_update():
    @cuda.jit
    def kernel(seen, total):
        for _ in range(len(total)):
            cuda.atomic.add(total, 0, 1)
            total_so_far = cuda.atomic.add(seen, 0, 0)
            cuda.atomic.add(seen, 1, total_so_far)

    memory = cuda.to_device(np.zeros(4, "i4"))
    kernel[1, 1](memory, memory)
    assert_same(memory.copy_to_host(), [4, 10, 0, 0])
    assert "may overlap another argument" in remarks(kernel)


def test_a_warp_kernel():
    @wp.kernel
    def kernel(keys: wp.array[int], sums: wp.array[wp.vec3], count: wp.array[float], lowest: wp.array[int]):
        i = wp.tid()
        sums[keys[i]] += wp.vec3(1.0, 2.0, float(i))
        count[0] -= 1.0
        wp.atomic_min(lowest, keys[i], i)

    keys = whole(9)
    outputs = [wp.zeros(9, dtype=wp.vec3), wp.zeros(1, dtype=float), wp.full(9, ITEMS, dtype=int)]
    with magnified(4096):
        wp.launch(kernel, ITEMS, [wp.array(keys), *outputs])
    counts = np.bincount(keys)
    assert_same(outputs[0].numpy().T, [counts, 2 * counts, np.bincount(keys, np.arange(ITEMS))])
    assert_same(outputs[1].numpy(), [-ITEMS])
    assert_same(outputs[2].numpy(), np.unique(keys, return_index=True)[1])


def test_random_kernels():
    count, found = int(os.environ.get("HEDDLE_TEST_PROGRAMS", "4")), ""
    for seed in range(count):
        writer = AtomicsWriter(seed)
        function, launch, args = writer.case()

        def same(got, wanted, writer=writer):
            assert_same(got, wanted, writer.source)

        times, shared_bytes = [4096, 4096, 256, 0][seed % 4], [0, 0, 8192][seed % 3]
        found += compare(function, launch, *args, times=times, shared_bytes=shared_bytes, same=same)
    assert all(route in found for route in (TOTAL, TABLE, WARP))


@pytest.mark.skipif(not on_cpu(), reason="only a core has such a cache")
def test_a_core_caches_its_sums_for_a_large_array():
    keys, x = whole(50_000, 400_000), whole(9, 400_000, low=-8, dtype=np.float32)
    kernel, bins = cuda.jit(scatter), np.zeros(50_000, np.float32)
    kernel[1563, 256](keys, x, bins)
    assert_same(bins, np.bincount(keys, x, len(bins)).astype(np.float32))
    assert "hd_cached_add" in kernel._code(0, 0, "source")


@pytest.mark.parametrize(("parts", "dtype"), [(3, np.float32), (5, np.int64)])
def test_the_parts_of_a_vector_are_traded_between_lanes(parts, dtype):
    unrolled = "\n".join(f"        cuda.atomic.add(rows, (keys[i], {k}), x[i] + {k})" for k in range(parts))
    scope = {"cuda": cuda}
    exec(f"def function(keys, x, rows):\n    i = cuda.grid(1)\n    if i < len(keys):\n{unrolled}", scope)
    keys = np.r_[np.arange(ITEMS // 2) // 3, whole(1 << 20, ITEMS // 2, low=-5)]
    rows = np.zeros((1 << 20, parts), dtype)
    assert "side by side" in compare(scope["function"], LAUNCH, keys, whole(99, dtype=dtype), rows)
