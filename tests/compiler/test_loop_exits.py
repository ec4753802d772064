"""Code on a loop's way out, such as that before a `break`, whose block the compiler moves behind the loop."""

import os

import numpy as np
import pytest

import random_loops
from heddle import cuda
from heddle.types import int64
from listings import listings
from support import assert_same

PROGRAMS = int(os.environ.get("HEDDLE_TEST_PROGRAMS", "6"))


@pytest.mark.filterwarnings("ignore:.*ValueError")
@pytest.mark.parametrize("seed", range(PROGRAMS))
def test_random_programs_leave_their_loops_as_in_python(seed):
    source = random_loops.LoopWriter(seed).program()
    namespace = {"cuda": cuda, "int64": int64, "device": cuda.jit(device=True)}
    exec(source, namespace)
    kernel = cuda.jit(namespace["kernel"])
    for n in (1, 2, 6):
        expected, found = random_loops.arguments(n), random_loops.arguments(n)
        random_loops.run_in_python(source, expected)
        kernel[random_loops.BLOCKS, random_loops.THREADS](*found)
        assert np.array_equal(np.concatenate(found[2:]), np.concatenate(expected[2:])), source


@pytest.mark.cpu_only
def test_a_gang_keeps_no_copies_for_the_code_before_a_break():
    @cuda.jit
    def kernel(a, out):
        i = cuda.grid(1)
        factor = np.float32(1)
        for k in range(40):
            if a[i + k] > 0.9:
                out[i] = k * factor
                break
            factor *= a[i + k]

    a, out = np.random.default_rng(0).random(140, np.float32), np.zeros(100, np.float32)
    kernel[1, 100](a, out)
    first = [np.argmax(a[i : i + 40] > 0.9) for i in range(100)]
    np.testing.assert_allclose(out, [k * np.prod(a[i : i + k]) for i, k in enumerate(first)], rtol=1e-5)
    (source,) = kernel.inspect_source().values()
    assert "hd_gang_load" in source
    assert "= hd_blend" not in source[source.index("#line") :]


def counts_on_the_way_out(flag, out):
    while True:
        if flag[0]:
            cuda.atomic.add(out, 0, 1)
            break
        out[1] = 0


def branches_before_its_fence(flag, out):
    while True:
        if flag[0]:
            if out[1] == 0:
                out[0] = 1
            cuda.threadfence()
            break
        out[1] = 0


@pytest.mark.cpu_only
@pytest.mark.parametrize("function", [counts_on_the_way_out, branches_before_its_fence])
def test_a_loop_waits_if_it_synchronises_before_its_break(function, capfd):
    wait = cuda.jit(device=True)(function)

    def kernel(flag, out):
        if cuda.threadIdx.x == 0:
            wait(flag, out)
        else:
            cuda.atomic.exch(flag, 0, 1)

    # Without the poll, the launch below would never end.
    assert "poll\n" in listings("polls", lambda: cuda.jit("i8[:], i8[:]")(kernel), capfd)[0]
    out = np.zeros(2, np.int64)
    cuda.jit(kernel)[1, 2](np.zeros(1, np.int64), out)
    assert_same(out, [1, 0])


@pytest.mark.cpu_only
def test_a_store_between_a_fence_and_a_break_is_a_signal_to_the_checker():
    @cuda.jit(check=True)
    def kernel(last, out):
        data, ready = cuda.shared.array(3, int64), cuda.shared.array(1, int64)
        if cuda.threadIdx.x == 0:
            ready[0] = 0
        cuda.syncthreads()
        if cuda.threadIdx.x == 0:
            for j in range(3):
                data[j] = j + 5
                cuda.threadfence()
                if j == last:
                    ready[0] = 1
                    break
                out[1] = j
        else:
            while ready[0] == 0:
                cuda.threadfence()
            out[0] = data[1]

    out = np.zeros(2, np.int64)
    kernel[1, 2](2, out)
    assert_same(out, [6, 1])
