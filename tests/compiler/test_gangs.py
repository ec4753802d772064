"""Gangs on the CPU: phases between barriers, float32 that stays so, and remarks. Compared with opt=False."""

import math
import os
import re

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import KernelWarning
from random_barriers import BarrierWriter
from random_programs import edge_values
from support import assert_same, line_of
from trials import remarks, run

pytestmark = pytest.mark.cpu_only


def random(*shape, dtype=np.float32):
    return np.random.default_rng(0).uniform(-9, 9, shape).astype(dtype)


def checked_source(function, *trials, note=""):
    """Checks each trial, which is a launch and its arguments, and returns the kernel's C."""
    kernel, plain = cuda.jit(function), cuda.jit(function, opt=False)
    for launch, *args in trials:
        for got, wanted in zip(run(kernel, launch, args), run(plain, launch, args), strict=True):
            assert_same(got, wanted, f"on {launch}\n{note}")
    return kernel.inspect_source(kernel.signatures[-1])


def test_a_tree_visits_only_the_threads_that_have_work():
    def function(x, sums):
        partial = cuda.shared.array(256, np.float32)
        t = cuda.threadIdx.x
        partial[t] = x[cuda.grid(1)]
        half = cuda.blockDim.x // 2
        while half > 0:
            cuda.syncthreads()
            if t < half:
                partial[t] += partial[t + half]
            half //= 2
        if t == 0:
            sums[cuda.blockIdx.x] = partial[0]

    trials = [((3, threads), random(768), random(3)) for threads in (1, 7, 100, 256)]
    assert "span = hd_span_below" in checked_source(function, *trials)


def test_a_tree_that_is_written_out_has_phases():
    def function(a):
        t = cuda.threadIdx.x
        if cuda.blockDim.x >= 64:
            if t < 32:
                a[t] += a[t + 32]
            cuda.syncthreads()
        if t < 16:
            a[t] *= a[t + 16]

    assert "phase0" in checked_source(function, ((1, 64), random(64)), ((1, 32), random(64)))


def test_a_barrier_that_only_some_rows_reach_has_no_phases():
    def function(a):
        x, y = cuda.grid(2)
        for _ in range(y):
            a[y, x] += a[y, x] * a[y, x]
            cuda.syncthreads()
        a[y, x] += 1

    source = checked_source(function, ((1, (20, 3)), random(3, 20)))
    assert "LANES" in source
    assert "phase0" not in source


def test_a_warning_in_a_later_phase_names_its_thread():
    @cuda.jit
    def kernel(a):
        x, y = cuda.grid(2)
        value = a[y, x]
        cuda.syncthreads()
        if x > 18:
            a[y + 2 * (x == 21), x] = value * value

    with pytest.warns(KernelWarning, match=rf"(?s)(?=.*thread \(21, 1, 0\))(?=.*line {line_of(kernel, 6)})"):
        kernel[1, (40, 2)](random(3, 40))
    assert "phase1" in kernel.inspect_source(kernel.signatures[0])


def test_random_kernels_with_barriers():
    count, phased = int(os.environ.get("HEDDLE_TEST_PROGRAMS", "5")), 0
    for seed in range(count):
        writer = BarrierWriter(seed)
        function, a = writer.kernel(), random(5000, dtype=[np.float32, np.int32, np.float64][seed % 3])
        launches = [(17, 128), (60, 37), (3, 1), (3, (16, 4)), (3, (5, 7)), (110, (19, 2))]
        trials = [(launch, a, n, np.zeros((5000, 3))) for launch in launches for n in (0, 3, 20)]
        phased += "phase0" in checked_source(function, *trials, note=writer.source)
    assert phased >= count / 3


@pytest.mark.parametrize("in_loops", [False, True])
def test_a_stencil_has_an_interior_in_float32(in_loops):
    def function(u, v):
        i, j = cuda.grid(2)
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
            total = u[i, j]
            if in_loops:
                for side in range(-1, 2, 2):
                    for step in range(2):
                        total += u[i + side * step, j + side]
            v[i, j] = total / 6

    source = checked_source(function, (((2, 30), (4, 8)), random(7, 233), random(7, 233)))
    assert "interior = 1" in source
    assert "hd_vector_bytes / 4" in source


def test_cores_that_take_whole_rows_reach_each_point_once():
    @cuda.jit
    def kernel(a):
        i, j, k = cuda.grid(3)
        a[i, j, k] += np.float32(1)

    for grid in (1, 1, 1), (1, 1, 7), (1, 3, 53), (9, 8, 5), (2, 5, 401):
        a = np.zeros(np.multiply(grid, (2, 3, 5)), np.float32)
        kernel[grid, (2, 3, 5)](a)
        assert_same(a, np.ones_like(a))
    assert "kernel_row_axis = 2" in kernel.inspect_source(kernel.signatures[0])


def test_float32_is_kept_only_where_it_gives_the_same_bits():
    def function(left, right, out):
        i = cuda.grid(1)
        if i >= len(left):
            return
        a, b = np.float64(left[i]), np.float64(right[i])
        picked = 0.5
        for turn in range(i % 3):
            picked = max(-picked, a) if turn else abs(b)
        out[0, i], out[1, i], out[2, i], out[3, i] = a + b, a * b, a / b, math.sqrt(a)
        out[4, i], out[5, i], out[6, i] = a * 0.1, (a + b) - a, picked / 3
        out[7, i] = (a < 0.1) + 2 * (a <= picked) + 4 * (b == 16777217.0) + 8 * (a < 1e300)

    values = np.concatenate([edge_values(np.float32), random(20), np.float32([1e-45, 3e-39, 3e38])])
    left, right = values.repeat(len(values)), np.tile(values, len(values))
    assert "LANES" in checked_source(function, ((11, 128), left, right, random(8, len(left))))


def prints(a):
    if a[cuda.grid(1)] > 99:
        print("large")


def shuffles(a):
    i = cuda.grid(1)
    a[i] = cuda.shfl_down_sync(0xFFFFFFFF, a[i], 1)


def diverges(a):
    if a[cuda.grid(1)] < 99:
        cuda.syncthreads()
    a[cuda.grid(1)] += 1


def scatters(a):
    i = cuda.grid(1)
    a[i * i & 31] = 1


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (prints, "this line prints"),
        (shuffles, "a warp's threads meet here"),
        (diverges, "only some threads may reach this barrier"),
        (scatters, "do not reach neighbouring items"),
    ],
)
def test_a_remark_says_what_kept_a_kernel_from_vectors(function, reason):
    kernel = cuda.jit(function)
    kernel[1, 32](random(32))
    lines = [line for done, _, line, text in kernel._code(0, 0, "remarks") if not done and reason in text]
    assert lines == [function.__code__.co_firstlineno + 2]


def test_a_remark_gives_the_lanes():
    def square(a):
        a[cuda.grid(1)] *= a[cuda.grid(1)]

    lanes = []
    for dtype in np.float32, np.float64:
        kernel = cuda.jit(square)
        kernel[1, 32](random(32, dtype=dtype))
        lanes.append(int(re.search(r"done: threads run in vectors of (\d+) lanes", remarks(kernel))[1]))
    assert lanes[0] == 2 * lanes[1]
