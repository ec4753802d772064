"""Ctrl-C during a kernel."""

import os
import signal
import threading

import numpy as np
import pytest

from heddle import cuda


@pytest.fixture
def interrupt_soon():
    """Under a test runner that started in the background SIGINT is ignored, so this sets the handler too."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    yield timer.start
    timer.cancel()
    signal.signal(signal.SIGINT, before)


def endless_loop(a, n):
    while n > 0:
        a[0] += 1


def long_count(a, n):
    for i in range(n * 10**15):
        a[0] += i % 7


def many_threads_that_count(a, n):
    for i in range(n * 2**20):
        a[cuda.threadIdx.x % 2] += np.float32(i) ** 0.3


def deadlock(a, n):
    while cuda.atomic.add(a, 1, 0) < n:
        cuda.syncthreads()


def many_blocks(a, n):
    a[cuda.threadIdx.x % 2] += n


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "function", [endless_loop, long_count, many_threads_that_count, deadlock, many_blocks]
)
def test_a_kernel_on_the_cpu_stops(function, interrupt_soon):
    kernel, a = cuda.jit(function), cuda.to_device(np.zeros(2))
    kernel[2**20 + 1, 1](a, 0)
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        kernel[2**30, 1024](a, 1)
    kernel[1, 1](a, 0)


@cuda.jit
def wait_for(flag, out):
    while cuda.ldcv(flag, 0) == 0:
        cuda.nanosleep(1000)
    out[0] = 1


@pytest.mark.cpu_only
def test_a_programs_own_handler_lets_the_kernel_finish(interrupt_soon):
    flag, out, calls = cuda.to_device(np.ones(1)), cuda.to_device(np.zeros(1)), []
    wait_for[1, 1](flag, out)
    flag[0] = out[0] = 0
    signal.signal(signal.SIGINT, lambda *_: calls.append(1))
    interrupt_soon()
    threading.Timer(0.2, flag.__setitem__, (0, 1)).start()
    wait_for[1, 1](flag, out)
    assert (out[0], calls) == (1, [1])


def wait_by_event(array):
    event = cuda.event()
    event.record()
    event.synchronize()


@pytest.mark.gpu_only
@pytest.mark.parametrize(
    "wait",
    [
        lambda a: cuda.synchronize(),
        lambda a: a.copy_to_host(),
        lambda a: cuda.device_array(1 << 20).copy_to_host(),
        lambda a: cuda.default_stream().synchronize(),
        wait_by_event,
    ],
)
def test_a_wait_for_the_gpu_stops_and_the_kernel_goes_on(wait, interrupt_soon):
    @cuda.jit
    def slow(out, turns):
        for _ in range(turns):
            cuda.nanosleep(1_000_000)
        out[0] = turns

    out = cuda.to_device(np.zeros(1))
    slow[1, 1](out, 1000)
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        wait(out)
    assert not cuda.default_stream().query()
    assert out[0] == 1000
