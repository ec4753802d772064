"""Which backend a process gets, and what it is told when there is none. Each case needs its own process."""

import pytest

from heddle import cuda
from processes import (
    LAUNCH,
    ROUND_TRIP,
    assert_fails,
    assert_quiet,
    heddle_command,
    in_child,
    on_this_backend,
    run,
    unsanitized,
)

STUB_LIBRARY, NO_DEVICE, DRIVER_MISMATCH = 34, 100, 803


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


def test_arrays_work_without_the_pool():
    assert_quiet(on_this_backend(ROUND_TRIP * 2, HEDDLE_POOL=0))


def test_a_second_process_finds_its_kernel_on_disk(tmp_path):
    def entries_after_a_run():
        assert_quiet(on_this_backend(LAUNCH, HEDDLE_CACHE_DIR=tmp_path / "cache", HEDDLE_CHECK_CUDA=0))
        return {path: path.stat().st_ino for path in tmp_path.glob("cache/*/*")}  # a rewrite is a new file

    assert entries_after_a_run() == entries_after_a_run() != {}


def test_a_fork_before_the_first_use_works():
    assert_quiet(on_this_backend(in_child(LAUNCH)))


@unsanitized  # its allocator, unlike glibc's, stays locked in the child if a thread held it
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


def test_info_shows_a_machine_that_works():
    result = on_this_backend(heddle_command("info"))
    assert_quiet(result)
    assert f"0: {cuda.get_current_device().name}" in result.stdout and "compile and run" in result.stdout


@pytest.mark.parametrize(
    ("variables", "advice"),
    [
        ({"MOCK_INIT": NO_DEVICE, "CC": "", "PATH": "/dev/null"}, "Install one, or set CC"),
        ({"MOCK_VERSION": 11080}, "needs 12.0 (driver 525)"),
        ({"HEDDLE_THREADS": "many"}, "HEDDLE_THREADS must be"),
    ],
)
def test_info_says_what_is_missing(run_on_mock, variables, advice):
    result = run_on_mock(heddle_command("info"), **variables)
    assert (result.returncode, result.stderr) == (1, "")
    assert advice in " ".join(result.stdout.split())
