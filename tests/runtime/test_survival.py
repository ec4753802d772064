"""A process that runs out of memory, loses its GPU, races to a first call or exits while it works."""

import os
import subprocess

import numpy as np
import pytest

from heddle import cuda
from processes import HELPERS, LAUNCH, ROUND_TRIP, TESTS, assert_quiet, on_this_backend, run, unsanitized

RAISES = """
def raises(kind, words, function, *args):
    try:
        function(*args)
    except kind as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"{function} raised nothing")
"""


@pytest.mark.parametrize(
    "allocate", [cuda.device_array, pytest.param(cuda.pinned_array, marks=pytest.mark.cpu_only)]
)
def test_a_vast_array_is_refused_and_nothing_is_lost(allocate):
    kept = cuda.to_device([1, 2])
    with pytest.raises(MemoryError, match=f"cannot allocate {2**60} bytes"):
        allocate(2**60, np.uint8)
    assert cuda.to_device(kept.copy_to_host()).copy_to_host().tolist() == [1, 2]


def test_the_drivers_lack_of_memory_names_its_kind(run_on_mock):
    program = """
raises(MemoryError, "out of device memory: cannot allocate 80 bytes", cuda.device_array, 10)
raises(MemoryError, "80 bytes of pinned memory", cuda.pinned_array, 10)
raises(MemoryError, "80 bytes of pinned memory", cuda.mapped_array, 10)
raises(MemoryError, "80 bytes of managed memory", cuda.managed_array, 10)
"""
    assert_quiet(run_on_mock(RAISES + program, MOCK_GPUS=1))


@unsanitized
def test_the_pool_gives_way_when_the_hosts_memory_runs_out():
    program = """
import resource
size, pages = 2**26, int(open("/proc/self/statm").read().split()[0])
limit = pages * resource.getpagesize() + size * 7 // 4
resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
for allocate in cuda.device_array, cuda.pinned_array, cuda.managed_array:
    held = cuda.device_array(size, np.uint8)
    raises(MemoryError, "cannot allocate", allocate, size * 3 // 2, np.uint8)
    raises(MemoryError, "", held.copy_to_host)
    del held
    allocate(size * 3 // 2, np.uint8)
"""
    assert_quiet(run(ROUND_TRIP + RAISES + program + ROUND_TRIP, HEDDLE_BACKEND="cpu"))


@unsanitized
def test_each_allocation_may_fail(tmp_path):
    subprocess.run(
        ["cc", "-shared", "-fPIC", TESTS / "c/failing_malloc.c", "-o", tmp_path / "malloc.so"], check=True
    )
    program = (
        f"import runpy; runpy.run_path({str(HELPERS / 'failing_allocations.py')!r}, run_name='__main__')"
    )
    result = run(program, LD_PRELOAD=tmp_path / "malloc.so", HEDDLE_BACKEND="cpu", HEDDLE_CHECK_CUDA=0)
    assert_quiet(result)
    assert int(result.stdout) > 30


STICKY = "cannot be used again until the process restarts"


def test_the_drivers_sticky_error_is_reported_as_such(run_on_mock):
    program = f"from heddle.errors import CudaAPIError\nraises(CudaAPIError, {STICKY!r}, cuda.synchronize)"
    assert_quiet(run_on_mock(RAISES + program, MOCK_GPUS=1, MOCK_WAIT=700))


@pytest.mark.gpu_only
def test_a_kernel_that_ruins_the_context_is_reported_at_every_later_wait():
    program = f"""
from heddle.errors import CudaAPIError

@cuda.jit
def stray(a, i):
    a[i] = 1

a, stream = cuda.device_array(4), cuda.stream()
stray[1, 1](a, 2**44 + 2**28)  # far away even if the index is cut to 32 bits
for function in cuda.synchronize, a.copy_to_host, cuda.synchronize:
    raises(CudaAPIError, {STICKY!r}, function)
"""
    assert_quiet(on_this_backend(RAISES + program, HEDDLE_CHECK=0))


def test_sixteen_threads_make_the_first_call_together(tmp_path):
    program = """
        import threading
        from concurrent.futures import ThreadPoolExecutor

        @cuda.jit
        def scale(a, factor):
            a[cuda.grid(1)] *= factor

        def work(factor, together=threading.Barrier(16)):
            together.wait()
            stream = cuda.stream()
            a = cuda.to_device(np.arange(64), stream)
            scale[2, 32, stream](a, factor)
            return a.copy_to_host().tolist() == [factor * i for i in range(64)]

        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(work, range(16)))
        assert len(scale.signatures) == 1
    """
    assert_quiet(on_this_backend(program, HEDDLE_CACHE_DIR=tmp_path))


def test_a_wait_releases_the_gil(run_on_mock):
    program = """
        import ctypes, threading
        cuda.synchronize()
        gate = ctypes.c_int.in_dll(ctypes.CDLL("libcuda.so.1"), "mock_gate")
        gate.value = 1
        threading.Thread(target=cuda.synchronize).start()
        while gate.value != 2:
            pass
        gate.value = 0
    """
    assert_quiet(run_on_mock(program, MOCK_GPUS=1))


def test_a_compile_releases_the_gil_and_a_fork_in_the_middle_of_it_works(tmp_path):
    """The first run of the compiler goes on only once the main thread has written to the pipe."""
    compiler = tmp_path / "cc"
    compiler.write_text('#!/bin/sh\nmkdir "$0.ran" 2>/dev/null && read word <"$0.pipe"\nexec cc "$@"\n')
    compiler.chmod(0o700)
    os.mkfifo(f"{compiler}.pipe")
    program = """
        import threading

        @cuda.jit
        def one(a):
            a[0] = 1

        a = np.zeros(1)
        thread = threading.Thread(target=one[1, 1], args=[a])
        thread.start()
        with open(os.environ["CC"] + ".pipe", "w") as pipe:
            if not os.fork():
                one[1, 1](a)
                os._exit(int(a[0]))
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 1 and a[0] == 0
            print(file=pipe)
        thread.join()
        assert a[0] == 1
    """
    assert_quiet(run(program, HEDDLE_BACKEND="cpu", CC=compiler))


def test_exit_with_capsules_pending_work_and_a_busy_thread_is_clean():
    program = """
import threading

def churn(started):
    while True:
        number[16, 4, stream](cuda.device_array(64))
        stream.synchronize()
        started.set()

stream, started = cuda.stream(), threading.Event()
a = cuda.to_device(cuda.pinned_array(64), stream)
number[16, 4, stream](a)
stream.add_callback(lambda *_: None)
cycle = [a.__dlpack__(), a.__dlpack__(max_version=(1, 0)), cuda.as_cuda_array(a), cuda.managed_array(4)]
cycle.append(cycle)
np.kept_until_the_very_end = cycle
threading.Thread(target=churn, args=[started], daemon=True).start()
started.wait()
"""
    assert_quiet(on_this_backend(LAUNCH + program))
