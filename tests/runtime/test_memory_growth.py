"""A short form of the benchmark's `memory` section. It counts bytes exactly, so few turns show a leak."""

import contextlib
import ctypes
import functools
import gc
import sys
import threading
import time

import numpy as np
import pytest

from heddle import cuda
from heddle import warp as wp
from heddle.errors import TypingError

TURNS = 300
LIBC = ctypes.CDLL(None)


class Heap(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (("_", ctypes.c_size_t * 4), ("mapped", ctypes.c_size_t), ("__", ctypes.c_size_t * 2))
    _fields_ += (("used", ctypes.c_size_t), ("___", ctypes.c_size_t * 2))


def holdings():
    """The bytes from malloc, and Python's small objects."""
    cuda.synchronize()
    gc.collect()
    # This cache keeps thousands of attributes' names alive, and fills slowly.
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
    LIBC.mallinfo2.restype = Heap
    heap = LIBC.mallinfo2()
    return np.array([heap.used + heap.mapped, sys.getallocatedblocks()])


def new_kernel(table):
    @cuda.jit(check=True)
    def kernel(out, a, i):
        tile = cuda.shared.array(4, np.int64)
        tile[cuda.threadIdx.x] = a[i]
        cuda.syncthreads()
        out[0] = tile[0] + table[i & 1]

    return kernel


def launch(kernel, out):
    kernel[2, 4](out, out[1:], 0)
    kernel[2, 4, cuda.stream()](np.zeros(1), cuda.device_array_like(out), 0)
    with contextlib.suppress(IndexError):
        kernel[2, 4](out, out, 9)


def compile_another(kernel, out):
    new_kernel(np.arange(2))[1, 4](out, out, 0)
    with contextlib.suppress(TypingError):
        new_kernel(None)[1, 4](out, out, 0)


def recompile(kernel, out):
    kernel.recompile()
    kernel[1, 4](out, out, 0)


captured = None


def read_captured(out):
    out[0] = captured[0]


@functools.cache
def capturing_kernel():
    """It is defined only once the test has turned NVRTC off, which leaks a little on each compilation."""
    return cuda.jit(read_captured)


def recompile_with_another_captured_array(kernel, out):
    global captured
    captured = cuda.device_array(1)
    capturing_kernel().recompile()
    capturing_kernel()[1, 1](out)


def make_a_ufunc(kernel, out):
    add = cuda.vectorize(lambda a, b: a + b)
    add.reduce(add(out, 1))


def make_a_gufunc(kernel, out):
    @cuda.guvectorize("(n)->(n)")
    def copy_first(a, result):
        result[:] = a[0]

    copy_first(out)


def make_a_warp_kernel(kernel, out):
    @wp.func
    def twice(x: wp.float64):
        return x + x

    @wp.kernel
    def double(a: wp.array(dtype=wp.float64)):
        a[wp.tid()] = twice(a[wp.tid()])

    wp.launch(double, 4, [wp.zeros(4, dtype=wp.float64)])


@pytest.mark.skipif(not hasattr(LIBC, "mallinfo2"), reason="needs glibc 2.33")
@pytest.mark.parametrize(
    "work",
    [
        launch,
        compile_another,
        recompile,
        recompile_with_another_captured_array,
        make_a_ufunc,
        make_a_gufunc,
        make_a_warp_kernel,
    ],
)
def test_nothing_is_left_behind(work, monkeypatch):
    monkeypatch.delenv("HEDDLE_CHECK_CUDA", raising=False)
    kernel, out = new_kernel(np.arange(2)), cuda.to_device(np.zeros(4))
    growths = []
    for _ in range(3):  # a cache or a table may grow once, but a leak grows every time
        before = holdings()
        for _ in range(TURNS):
            work(kernel, out)
        growths.append(holdings() - before)
        if (growths[-1] < [8 * TURNS, TURNS // 4]).all():
            return
    pytest.fail(f"bytes and objects grew by {growths}")


def count_one(out):
    out[0] += 1


def test_a_launch_outlives_another_threads_recompile(monkeypatch):
    monkeypatch.delenv("HEDDLE_CHECK_CUDA", raising=False)
    kernel, stopping = cuda.jit(count_one), threading.Event()

    def forget():
        while not stopping.is_set():
            kernel.recompile()
            time.sleep(0)

    out = cuda.to_device(np.zeros(1))
    thread = threading.Thread(target=forget)
    thread.start()
    try:
        for _ in range(TURNS):
            kernel[1, 1](out)
    finally:
        stopping.set()
        thread.join()
    assert out[0] == TURNS
