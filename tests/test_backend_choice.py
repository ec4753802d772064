"""Which backend a process gets, and what it is told when there is none. Each case needs its own process."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from heddle import cuda

TESTS = Path(__file__).parent
PRELUDE = "import os, warnings\nimport numpy as np\nfrom heddle import cuda\n"
ROUND_TRIP = "assert cuda.to_device([1, 2]).copy_to_host().tolist() == [1, 2]\n"
LAUNCH = """
@cuda.jit
def number(a):
    a[cuda.grid(1)] = cuda.grid(1)

a = np.zeros(64)
number[16, 4](a)
assert a.tolist() == list(range(64))
"""
STUB_LIBRARY, NO_DEVICE, DRIVER_MISMATCH = 34, 100, 803


def run(program, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "HEDDLE_BACKEND"}
    return subprocess.run(
        [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + textwrap.dedent(program)],
        env=inherited | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )


def assert_quiet(result):
    assert (result.returncode, result.stderr) == (0, "")


def assert_fails(result, pattern):
    assert result.returncode == 1
    assert re.search(pattern, result.stderr.strip().splitlines()[-1]), result.stderr


@pytest.fixture(scope="module")
def run_on_mock(tmp_path_factory):
    """As `run`, with c/mock_driver.c in place of NVIDIA's driver."""
    folder = tmp_path_factory.mktemp("driver")
    source = TESTS / "c/mock_driver.c"
    declarations = (TESTS.parent / "src/backends/cuda/api.h").read_text()
    symbols = {name + suffix for name, suffix in re.findall(r"X\((cu\w+), *(\w*),", declarations)}
    aliases = [f"-Wl,--defsym={name}=succeed" for name in symbols if f" {name}(" not in source.read_text()]
    subprocess.run(["cc", "-shared", "-fPIC", source, *aliases, "-o", folder / "libcuda.so.1"], check=True)
    return lambda program, **variables: run(program, LD_LIBRARY_PATH=folder, **variables)


@pytest.mark.parametrize(("code", "reason"), [(NO_DEVICE, "sees no device"), (STUB_LIBRARY, "stub")])
def test_falling_back_to_the_cpu_warns_once(run_on_mock, code, reason):
    program = "warnings.simplefilter('always')\nassert cuda.is_available()\n" + ROUND_TRIP
    result = run_on_mock(program + "assert not cuda.get_current_device().is_gpu", MOCK_INIT=code)
    assert result.returncode == 0
    assert result.stderr.count("NoGpuWarning") == 1
    assert reason in result.stderr


def test_the_warning_points_at_the_users_line(run_on_mock):
    assert run_on_mock("cuda.stream()", MOCK_INIT=NO_DEVICE).stderr.startswith("<string>:4: NoGpuWarning")


def test_choosing_the_cpu_is_silent_and_ignores_the_driver(run_on_mock):
    assert_quiet(run_on_mock(ROUND_TRIP, MOCK_INIT=DRIVER_MISMATCH, HEDDLE_BACKEND="cpu"))


def test_choosing_the_gpu_forbids_the_fallback(run_on_mock):
    result = run_on_mock(ROUND_TRIP, MOCK_INIT=NO_DEVICE, HEDDLE_BACKEND="gpu")
    assert_fails(result, "CudaSupportError: HEDDLE_BACKEND=gpu, but there is no GPU")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"MOCK_INIT": DRIVER_MISMATCH}, "cuInit gave CUDA_ERROR_MOCK"),
        ({"MOCK_VERSION": 11080}, "too old: it supports CUDA 11.8"),
        ({}, "cannot be used: cuDevicePrimaryCtxRetain gave CUDA_ERROR_MOCK"),
    ],
)
def test_a_gpu_that_cannot_be_used_is_an_error(run_on_mock, variables, cause):
    assert_fails(run_on_mock(ROUND_TRIP, **variables), f"CudaSupportError: .*{cause}")


def test_is_available_says_why_not(run_on_mock):
    result = run_on_mock("assert not cuda.is_available()", MOCK_INIT=DRIVER_MISMATCH)
    assert result.returncode == 0
    assert "cuInit gave CUDA_ERROR_MOCK" in result.stderr


def test_the_current_gpu_is_shared_with_other_libraries(run_on_mock):
    program = """
        import ctypes, threading
        driver, value = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(0)

        def set_theirs(gpu):
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(value), gpu)
            driver.cuCtxSetCurrent(value)

        def get_theirs():
            gpu = ctypes.c_int()
            driver.cuCtxGetDevice(ctypes.byref(gpu))
            return gpu.value

        set_theirs(2)
        assert cuda.get_current_device().id == 2 and not cuda.gpus[0]._is_open
        set_theirs(1)
        with cuda.gpus[0]:
            assert get_theirs() == 0
        assert cuda.get_current_device().id == get_theirs() == 1

        def work(stream):
            stream.synchronize()
            assert cuda.get_current_device().id == 0

        threading.Thread(target=work, args=[cuda.stream()]).start()
    """
    assert_quiet(run_on_mock(program, MOCK_GPUS=3))


def test_a_damaged_driver_is_an_error(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    assert_fails(run(ROUND_TRIP, LD_LIBRARY_PATH=tmp_path), "CudaSupportError: .*cannot be loaded")


def test_importing_loads_no_driver(run_on_mock):
    assert_quiet(run_on_mock("assert 'libcuda' not in open('/proc/self/maps').read()"))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("HEDDLE_BACKEND", "tpu"),
        ("HEDDLE_POOL", "no"),
        ("HEDDLE_DEVICES", "65"),
        ("HEDDLE_CACHE_SIZE", "1G"),
        ("HEDDLE_THREADS", "0"),
        ("HEDDLE_THREADS", "2x"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    assert_fails(run(ROUND_TRIP, **{name: value}), f"ValueError: {name} must be .*'{value}'")


def test_the_cpu_has_the_threads_that_it_is_given():
    program = "assert cuda.get_current_device().name == 'CPU (3 threads)'"
    assert_quiet(run(program, HEDDLE_BACKEND="cpu", HEDDLE_THREADS=3))


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"CC": "", "PATH": "/dev/null"}, "needs a C compiler"),
        ({"CC": "no-such-cc"}, "CC names the C compiler 'no-such-cc'"),
        ({"CC": "false"}, "ended with status 1"),
    ],
)
def test_a_missing_or_broken_compiler_is_named(variables, cause):
    assert_fails(run(LAUNCH, HEDDLE_BACKEND="cpu", **variables), f"ToolchainError: .*{cause}")


def in_child(statement):
    """A program that runs `statement` in a forked child, and exits as the child did."""
    return f"if os.fork():\n    os._exit(os.waitstatus_to_exitcode(os.wait()[1]))\n{statement}"


def on_this_backend(program, **variables):
    return run(program, HEDDLE_BACKEND="gpu" if cuda.get_current_device().is_gpu else "cpu", **variables)


def test_arrays_work_without_the_pool():
    assert_quiet(on_this_backend(ROUND_TRIP * 2, HEDDLE_POOL=0))


def test_a_second_process_finds_its_kernel_on_disk(tmp_path):
    def entries_after_a_run():
        assert_quiet(on_this_backend(LAUNCH, HEDDLE_CACHE_DIR=tmp_path / "cache", HEDDLE_CHECK_CUDA=0))
        return {path: path.stat().st_ino for path in tmp_path.glob("cache/*/*")}  # a rewrite is a new file

    assert entries_after_a_run() == entries_after_a_run() != {}


def test_a_fork_before_the_first_use_works():
    assert_quiet(on_this_backend(in_child(LAUNCH)))


def test_the_cpu_works_after_a_fork():
    program = LAUNCH + "before = cuda.to_device([3])\n" + in_child(LAUNCH + "assert before[0] == 3")
    assert_quiet(run(program, HEDDLE_BACKEND="cpu", HEDDLE_THREADS=4))


def test_a_fork_after_the_driver_has_started_is_explained(run_on_mock):
    assert_fails(run_on_mock("cuda.is_available()\n" + in_child(ROUND_TRIP)), "CudaSupportError: .*'spawn'")


@pytest.mark.gpu_only
def test_the_parents_arrays_are_refused_after_a_fork():
    program = "before = cuda.to_device([3]), cuda.stream(), cuda.event()\n" + in_child("before[0][0]")
    assert_fails(on_this_backend(program), "CudaSupportError: .*'spawn'")


@pytest.mark.parametrize("pool", [0, 1])
def test_exit_with_live_objects_is_clean(pool):
    program = """
        stream, event = cuda.stream(), cuda.event()
        cycle = [cuda.to_device(np.ones(1000), stream)[::2], event]
        cycle.append(cycle)
        event.record(stream)
    """
    assert_quiet(on_this_backend(program, HEDDLE_POOL=pool))
