"""Ctrl-C during a kernel or its compilation."""

import asyncio
import math
import os
import signal
import textwrap
import threading

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import heddle
from heddle import _core, core, cuda
from processes import LAUNCH, assert_quiet, run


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


def branching(depth):
    return branching(depth - 1) + branching(depth - 1) if depth else 1


def recursion(a, n):
    a[0] = branching(100 * n)


def nest_of_tiny_loops(a, n):
    for _ in range(60 * n):
        for _i in range(60):
            for _j in range(60):
                for _k in range(60):
                    for _l in range(60):
                        for _m in range(60):
                            for _n in range(60):
                                a[0] = math.cos(a[0])


class Stop(Exception):
    pass


def raise_stop(*_):
    raise Stop


@pytest.fixture(
    params=[(signal.default_int_handler, KeyboardInterrupt), (raise_stop, Stop)], ids=["usual", "own"]
)
def raised(request, interrupt_soon):
    """Sets a handler, and gives the exception that it raises."""
    handler, exception = request.param
    signal.signal(signal.SIGINT, handler)
    return exception


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "function",
    [endless_loop, long_count, many_threads_that_count, deadlock, many_blocks, recursion, nest_of_tiny_loops],
)
def test_a_kernel_on_the_cpu_stops(function, interrupt_soon, raised):
    kernel, a = cuda.jit(function), cuda.to_device(np.zeros(2))
    kernel[2**20 + 1, 1](a, 0)
    interrupt_soon()
    with pytest.raises(raised):
        kernel[2**30, 1024](a, 1)
    kernel[1, 1](a, 0)


def count_up(turns, n):
    for j in range(n):
        turns[cuda.grid(1)] = j + math.cos(turns[cuda.grid(1)])


def count_from_own_start(turns, n):
    for j in range(cuda.grid(1), n):
        turns[cuda.grid(1)] = j + math.cos(turns[cuda.grid(1)])


def count_alone(turns, n):
    for j in range(n):
        turns[0] = j + math.cos(turns[0])


def count_and_print(turns, n):
    for j in range(n):
        turns[0] = j + math.cos(turns[0])
    if n < 0:
        print("negative")


def count_before_the_grid_meets(turns, n):
    for j in range(n):
        turns[cuda.grid(1)] = j + math.cos(turns[cuda.grid(1)])
    cuda.cg.this_grid().sync()


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    "function", [count_up, count_from_own_start, count_alone, count_and_print, count_before_the_grid_meets]
)
def test_one_long_counted_loop_stops_part_of_the_way(function, interrupt_soon, raised):
    kernel, turns = cuda.jit(function), cuda.to_device(np.zeros(128))
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
    kernel[4, 32](turns, 2)
    interrupt_soon()
    with pytest.raises(raised):
        kernel[4, 32](turns, 10**9)
    assert turns.copy_to_host().max() < 10**8
    assert signal.pthread_sigmask(signal.SIG_BLOCK, []) == blocked


@pytest.mark.cpu_only
def test_under_asyncio_the_second_press_stops_a_kernel(interrupt_soon):
    kernel, a = cuda.jit(endless_loop), cuda.to_device(np.zeros(2))
    kernel[1, 1](a, 0)

    async def main():
        interrupt_soon()
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        kernel[1, 1](a, 1)

    with pytest.raises(KeyboardInterrupt):
        asyncio.run(main())


@pytest.mark.cpu_only
def test_a_handler_runs_during_the_kernel_and_may_launch_another(interrupt_soon):
    @cuda.jit
    def release(flag):
        flag[0] = 1

    flag, out = cuda.to_device(np.ones(1)), cuda.to_device(np.zeros(1))
    wait_for[1, 1](flag, out)
    flag[0] = out[0] = 0
    signal.signal(signal.SIGINT, lambda *_: release[1, 1](flag))
    interrupt_soon()
    wait_for[1, 1](flag, out)
    assert out[0] == 1


def test_typing_a_long_kernel_stops():
    """Each level doubles the inlined code. Typing holds the GIL, so no thread could send the signal."""
    levels = "".join(f"def f{i + 1}(x): return f{i}(f{i}(x))\n" for i in range(20))
    exec("def f0(x): return x * x + 1\n" + levels + "def kernel(a): a[0] = f20(a[0])", names := {})
    kernel = cuda.jit(names["kernel"])
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.03)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            kernel.compile("void(float64[:])")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert caught.value.__context__ is None and "linecache" not in str(caught.traceback)


@pytest.mark.needs_nvrtc
def test_nvrtc_stops_and_works_again(interrupt_soon, raised):
    """Left alone, the source would end in an error."""
    if _core._find_nvrtc(90)[1] < 12080:
        pytest.skip("this NVRTC cannot be cancelled")

    def compiled(count, ending=""):
        kernels = (f"__global__ void k{i}(double *a) {{ *a = tgamma(*a); }}" for i in range(count))
        options = core.ProgramOptions(arch="sm_90")
        return core.Program("\n".join([*kernels, ending]), "c++", options).compile("cubin")

    compiled(1)
    interrupt_soon()
    with pytest.raises(raised) as caught:
        compiled(500, '__global__ void last() { asm("nonsense;"); }')
    assert caught.value.__context__ is None
    assert compiled(1).code


def compiler_that_first(tmp_path, commands):
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\nif mkdir "$0.ran" 2>/dev/null; then {commands}; fi\nexec cc "$@"\n')
    compiler.chmod(0o700)
    return {"HEDDLE_BACKEND": "cpu", "CC": compiler, "TMPDIR": tmp_path}


def test_the_c_compiler_is_stopped_and_leaves_nothing(tmp_path):
    program = f"""
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
{textwrap.indent(LAUNCH, "    ")}
    raise SystemExit("the compiler went on")
except KeyboardInterrupt:
{textwrap.indent(LAUNCH, "    ")}
"""
    assert_quiet(run(program, **compiler_that_first(tmp_path, "sleep 0.1; kill -INT $PPID; sleep 1000")))
    assert not list(tmp_path.glob("heddle-*"))


def test_the_c_compiler_outlives_a_terminals_ctrl_c_that_the_program_does_not_mind(tmp_path):
    program = "import signal\nos.setpgid(0, 0)\ncalls = []\n"
    program += "signal.signal(signal.SIGINT, lambda *_: calls.append(1))\n" + LAUNCH + "assert calls == [1]"
    assert_quiet(run(program, **compiler_that_first(tmp_path, "kill -INT -$PPID")))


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


def square(length, dtype="f8"):
    """It has `length` squared elements in little memory, since its rows overlap."""
    size = np.dtype(dtype).itemsize
    return as_strided(np.zeros(2 * length, dtype), (length, length), (size, size))


def borrowed(host):
    """On the CPU, any memory can be a device array's."""
    return cuda.from_cuda_array_interface(host.__array_interface__, owner=host)


subtract = heddle.vectorize(lambda a, b: a - b)
add = heddle.vectorize(lambda a, b: a + b, target="parallel")
LONG_LOOPS = {
    "fold": lambda n: subtract.reduce(np.broadcast_to(1.0, n * n)),
    "tree": lambda n: add.reduce(square(n), axis=1),
    "slabs": lambda n: add.reduce(np.broadcast_to(np.frombuffer(bytes(9), offset=1), n * n)),
    "ufunc": lambda n: add(1.0, 2.0, out=square(n)),
    "copy": lambda n: borrowed(square(n)).copy_to_device(borrowed(square(n))),
    "cast": lambda n: borrowed(square(n)).__setitem__(..., borrowed(square(n, "f4"))),
}


@pytest.mark.cpu_only
@pytest.mark.parametrize("name", LONG_LOOPS)
def test_a_long_loop_over_arrays_stops(name, interrupt_soon, raised):
    LONG_LOOPS[name](100)
    interrupt_soon()
    with pytest.raises(raised):
        LONG_LOOPS[name](10**6)


def test_the_program_keeps_the_signal_that_ends_kernels():
    program = """
        import faulthandler, os, signal, threading

        @cuda.jit
        def count(a, n):
            for i in range(n):
                a[0] += i % 7

        def interrupt_a_kernel():
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                count[1, 1](a, 10**15)
            except KeyboardInterrupt:
                pass

        heard, a = [], cuda.to_device(np.zeros(1))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGURG, lambda *_: heard.append(1))
        count[1, 1](a, 1)
        interrupt_a_kernel()
        assert not heard
        signal.raise_signal(signal.SIGURG)
        assert len(heard) == 1

        # Now each of two handlers passes the signal to the other.
        with open(os.devnull, "w") as nowhere:
            faulthandler.register(signal.SIGURG, nowhere, chain=True)
            interrupt_a_kernel()
            signal.raise_signal(signal.SIGURG)
    """
    assert_quiet(run(program, HEDDLE_BACKEND="cpu"))
