"""Large launches, which a GPU runs in blocks of heddle's choosing. Here the CPU does so too.

Each kernel is compared, bit for bit, with itself under opt=False.
"""

import math
import os
import re

import numpy as np
import pytest

import heddle.warp as wp
import trials
from heddle import _core, cuda
from random_kernels import LargeKernelWriter
from support import assert_same


@pytest.fixture(autouse=True)
def mappings():
    _core._try_mappings(True)
    yield
    _core._try_mappings(False)


def check(function, threads, block, *args, stores=None):
    """The generated code has `stores` stores: one for each merged point, and one for a point alone."""
    grid = tuple(-(-count // size) for count, size in zip(threads, block, strict=True))
    results = []
    for kernel in (cuda.jit(opt=False)(function), cuda.jit(function)):
        arrays = [cuda.to_device(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
        kernel[grid, block](*arrays)
        results.append(arrays[-1].copy_to_host())
    assert_same(results[1], results[0])
    (source,) = kernel.inspect_source(target="gpu").values()
    found = len(re.findall(r"\[v\w+\] = ", source))
    assert stores in (None, found)
    return found


def random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


@pytest.mark.parametrize(("threads", "block"), [((2**22 + 5,), (96,)), ((2**22 + 1,), (1,))])
def test_each_thread_runs_once_and_sees_the_users_launch(threads, block):
    def function(out):
        own = cuda.threadIdx.x + 1000 * (cuda.blockIdx.x % 1000) + cuda.gridDim.x % 7 + cuda.blockDim.x
        out[cuda.grid(1)] += own + cuda.gridsize(1) + cuda.blockIdx.y + cuda.gridDim.z

    check(function, threads, block, np.zeros(2**22 + 2000, np.int32), stores=5)


@pytest.mark.parametrize("block", [(8, 8, 8), (3, 1, 5)])
def test_three_axes_with_x_on_the_slow_one(block):
    def function(out):
        i, j, k = cuda.grid(3)
        if i < out.shape[0] - 2 and j < out.shape[1] and k < out.shape[2]:
            out[i, j, k] += (
                cuda.threadIdx.x + 8 * cuda.threadIdx.z + 64 * cuda.blockIdx.y + cuda.gridDim.x * k
            )

    check(function, (70, 251, 259), block, np.zeros((70, 251, 259), np.int32), stores=9)


def test_points_that_disagree_at_an_edge_start_again_one_by_one():
    def function(u, v):
        j, i = cuda.grid(2)
        if i < v.shape[0] and j < v.shape[1]:
            if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1 and i % 97 != 5:
                change = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] * u[i, j + 1]
            else:
                change = np.float32(-1)
            v[i, j] += change

    check(function, (2055, 2047), (32, 8), random(2047, 2055), random(2047, 2055), stores=5)


def test_points_that_part_by_their_data_or_after_a_write_finish_apart():
    def function(x, out):
        i = cuda.grid(1)
        if i >= x.size:
            return
        value = x[i]
        if x.size > 5:
            out[i] += 1
        if i % 3 == 0:
            value = -value
        out[i] += value if value > 0.5 else value * value

    assert check(function, (2**22 + 77,), (256,), random(2**22 + 77), random(2**22 + 77)) > 8


def test_atomics_count_every_point():
    def function(x, counts):
        i = cuda.grid(1)
        if i < x.size:
            cuda.atomic.add(counts, 0, 1)
            cuda.atomic.add(counts, 1 + int(x[i] * 50), 1)

    check(function, (2**22 + 3,), (128,), random(2**22 + 3), np.zeros(51, np.int32))


@pytest.mark.parametrize(("side", "stores"), [(771, 5), (2051, 33)])
def test_points_share_a_loop_whose_bounds_they_agree_on(side, stores):
    def function(a, b, c):
        i, j = cuda.grid(2)
        if i < c.shape[0] and j < c.shape[1]:
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] += total

    check(
        function,
        (side, side + 9),
        (16, 16),
        random(side, 3),
        random(3, side + 9),
        random(side, side + 9),
        stores=stores,
    )


def test_uneven_loops_are_not_merged():
    def function(x, out):
        i, j = cuda.grid(2)
        if i < out.shape[0] and j < out.shape[1]:
            total = x[0]
            for k in range((i + j) % 4):
                total += math.sqrt(x[k])
            out[i, j] = total

    check(function, (2049, 2049), (16, 16), random(4), random(2049, 2049), stores=1)


@pytest.mark.parametrize("start", [0, 1])
def test_short_rows_aligned_or_not_and_conditions_joined_in_a_loop(start):
    def function(points, out):
        i = cuda.grid(1)
        rows = points[start:]
        if i < out.size:
            x, turns = rows[i, 0], 0
            while turns < 9 and not x > rows[i, 1] and (x * x < 0.9 or turns == 2):
                x, turns = x + np.float32(0.125), turns + 1
                for k in range(points.shape[1]):
                    if k != turns and x < 0.5:
                        x += points[i, k] / 8
            out[i] = x + turns

    flat = cuda.to_device(random(4 * 70001 + 1))[start:][: 4 * 70001]
    check(function, (70000,), (256,), flat.reshape(-1, 4), random(70000))


def test_a_product_that_the_test_and_the_body_share():
    def function(start, out):
        i = cuda.grid(1)
        x, y, turns = start[i], start[i] / np.float32(2), 0
        while turns < 20 and x * x + y * y < np.float32(3):
            x, y, turns = y * y - x * x + np.float32(0.5), x + y, turns + 1
        out[i] = x + turns

    check(function, (2**16,), (256,), random(2**16), random(2**16))


@pytest.mark.parametrize("seed", range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", "6"))))
def test_random_kernels(seed):
    writer = LargeKernelWriter(seed)
    source, namespace = writer.program(), {"cuda": cuda, "float32": np.float32}
    exec(source, namespace)
    grid, block, shape = writer.launch()
    results = []
    for opt in (False, True):
        results.append([np.zeros(64, np.int64), np.ones(shape, np.float32)])
        kernel = cuda.jit(namespace["kernel"], opt=opt)
        kernel[grid, block](3, random(64, 64), random(64, 2 + seed % 4), *results[-1])
    for wanted, got in zip(*results, strict=True):
        assert_same(got, wanted, f"on {grid} blocks of {block}, in\n{source}")


def test_threads_that_meet_keep_their_blocks():
    def function(out):
        common = cuda.shared.array(32, np.int32)
        common[cuda.threadIdx.x] = cuda.grid(1)
        cuda.syncthreads()
        out[cuda.grid(1)] = common[cuda.blockDim.x - 1 - cuda.threadIdx.x]

    check(function, (2**17,), (32,), np.zeros(2**17, np.int32))


def test_a_hundred_sizes_compile_few_variants():
    @cuda.jit
    def kernel(out):
        i = cuda.grid(1)
        if i < out.size:
            out[i] = 1

    out, sources = cuda.device_array(2**23, np.int8), set()
    for size in np.geomspace(1, out.size, 100).astype(int):
        kernel[-(-size // 256), 256](out[:size])
        sources |= set(kernel.inspect_source().values())
    assert 1 < len(sources) <= 4


@wp.kernel
def count_up(a: wp.array[wp.int32]):
    a[wp.tid()] = a[wp.tid()] + 1


def test_a_graph_replays_a_large_launch_in_the_blocks_that_it_was_compiled_for():
    with wp.ScopedDevice("cuda:0"):
        a = wp.zeros(2**19 + 77, dtype=wp.int32)
        with wp.ScopedCapture() as capture:
            wp.launch(count_up, len(a), [a])
        for _ in range(2):
            wp.capture_launch(capture.graph)
        assert (a.numpy() == 2).all()


def test_a_launch_that_is_not_allowed_is_still_refused():
    @cuda.jit
    def kernel(out):
        out[0] = 1

    with pytest.raises(ValueError, match="from 1 to 65535"):
        kernel[(1, 70000), (64, 1)](cuda.device_array(1))


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_a_store_waits_for_the_load_of_its_element(dtype, monkeypatch, capfd):
    def exchange(a, b, out):
        i = cuda.grid(1)
        old = a[i]
        a[i] = b[i]
        out[i] = old

    values = np.array([0.0, -0.0, 1, 2] * 64, dtype)
    monkeypatch.setenv("HEDDLE_PRINT_AFTER", "overwrites")
    trials.compare(exchange, (2, 128), values, np.repeat(values[:4], 64), np.ones_like(values))
    assert "hide_limit" in capfd.readouterr().err
