"""heddle.profile and `heddle profile`."""

import ctypes
import math
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import heddle
import heddle.warp as wp
from heddle import core, cuda
from heddle._profile import report
from processes import LAUNCH, assert_fails, assert_quiet, heddle_command, on_this_backend, run
from support import held_back, line_of
from trials import magnified

N = 1024


@cuda.jit
def halve(x, out):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = 0.5 * x[i]


@cuda.jit
def first(a):
    a[0] = 1


@pytest.fixture
def x():
    return cuda.to_device(np.ones(N, np.float32))


def profile_of(work):
    with heddle.profile(show=False) as p:
        work()
    return p


def counts(p):
    return {kernel.name: kernel.launches for kernel in p.kernels}


def words(text):
    return " ".join(str(text).split())


def test_a_block_prints_its_report(x, capsys):
    first[1, 1](x)
    with heddle.profile() as p:
        for _ in range(200):
            halve[4, 256](x, x)
    first[1, 1](x)
    (kernel,) = p.kernels
    assert (kernel.name, kernel.kind, kernel.file, kernel.line) == (
        "halve",
        "kernel",
        __file__,
        line_of(halve, 0),
    )
    assert (kernel.device, kernel.launches, kernel.bytes) == (0, 200, 200 * 8 * N) and kernel.seconds > 0
    printed = capsys.readouterr().out
    assert printed == f"{p}\n" and "200 launches took" in printed
    assert f"test_profile.py:{line_of(halve, 4)}: float32 data becomes float64" in words(printed)
    assert "| out[i] = 0.5 * x[i]" in printed and "weak_floats=True" in printed


def test_there_are_no_results_until_the_end(x):
    p = heddle.profile(show=False)
    with p:
        first[1, 1](x)
        with pytest.raises(RuntimeError, match="only after its `with` block"):
            p.kernels  # noqa: B018
        with pytest.raises(RuntimeError, match="running already"):
            p.__enter__()
        assert "no results yet" in repr(p)
    assert counts(p) == {"first": 1}
    with p:
        pass
    assert "no kernel was launched" in str(p)


def test_profiles_nest_and_overlap(x):
    a, b = heddle.profile(show=False), heddle.profile(show=False)
    with heddle.profile(show=False) as whole:
        a.__enter__()
        first[1, 1](x)
        b.__enter__()
        halve[4, 256](x, x)
        a.__exit__(None, None, None)
        halve[4, 256](x, x)
        b.__exit__(None, None, None)
    assert [counts(p) for p in (a, b, whole)] == [
        {"first": 1, "halve": 1},
        {"halve": 2},
        {"first": 1, "halve": 2},
    ]


def test_an_exception_passes_and_a_refused_launch_does_not_count(x):
    with pytest.raises(ValueError, match="cannot launch"), heddle.profile(show=False) as p:
        first[1, 1](x)
        first[0, 1](x)
    assert counts(p) == {"first": 1}


def test_threads_and_streams(x):
    def work(stream):
        for _ in range(300):
            first[1, 1, stream](x)

    streams = [0, 0, cuda.stream(), cuda.stream()]
    threads = [threading.Thread(target=work, args=(stream,)) for stream in streams]
    with heddle.profile(show=False) as p:
        for thread in threads:
            thread.start()
        while any(thread.is_alive() for thread in threads):
            profile_of(lambda: halve[1, 1](x, x))
    assert counts(p)["first"] == 1200 and "leaves out" not in str(p)


def test_kernels_from_one_line_share_a_row_and_may_be_gone(x):
    def work():
        for _ in range(3):
            cuda.jit(first.py_func)[1, 1](x)

    assert [kernel.launches for kernel in profile_of(work).kernels] == [3]


@cuda.jit
def row_sums(m, out, unused):
    i = cuda.grid(1)
    for j in range(m.shape[1]):
        out[i] += m[i, j]


@cuda.jit
def gather(table, out):
    out[cuda.grid(1)] = table[cuda.grid(1) * 7]


@cuda.jit
def add(a, b, out):
    out[cuda.grid(1)] = a[cuda.grid(1)] + b[cuda.grid(1)]


@pytest.mark.parametrize(
    ("work", "items"),
    [
        (lambda x: row_sums[1, 32](x.reshape(32, 32), x[:32], x), N + 2 * 32),
        (lambda x: gather[1, 32](x, x[-64::2]), 2 * 32),
        (lambda x: add[4, 256](x, x, cuda.device_array_like(x)), 2 * N),
        (lambda x: halve[8, 256](x[::2], x[1::2]), N),
    ],
    ids=["a loop", "few threads", "one array twice", "too many threads"],
)
def test_bytes(x, work, items):
    assert [kernel.bytes for kernel in profile_of(lambda: work(x)).kernels] == [4 * items]


def test_a_large_launch_has_a_share_of_the_bandwidth():
    big = cuda.to_device(np.ones(1 << 18, np.float32))
    p = profile_of(lambda: halve[1 << 10, 256](big, big))
    assert p.kernels[0].bandwidth_share > 0 and "whose memory moves" in str(p)


def test_remarks_are_merged_and_say_which_launches_had_them(x):
    def square(v):
        pair = cuda.local.array(2, np.float32)
        pair[0], pair[1] = v, v
        return pair[0] * pair[1]

    @cuda.jit
    def twice(a):
        a[0] = square(square(a[1]))

    with heddle.profile(show=False) as p:
        twice[1, 1](x)
        with magnified(1 << 13):
            halve[4, 256](x, x)
        halve[4, 256](x, x)
    (remarks,) = [kernel.remarks for kernel in p.kernels if kernel.name == "twice"]
    (done,) = [remark for remark in remarks if remark.kind == "done"]
    assert (done.file, done.launches) == (__file__, 1) and line_of(square, 0) < done.line < line_of(twice, 0)
    assert "of the kernel's threads (in 1 of 2 launches)" in words(p)


def test_what_the_user_did_to_slow_a_kernel():
    text = words(profile_of(lambda: cuda.jit(first.py_func, opt=False)[1, 1](np.zeros(1))))
    assert "not done optimisation is off" in text and "keep them on the device" in text


def scaled(v):
    return v * 3.0


@pytest.mark.parametrize(
    ("line", "weak", "cause"),
    [
        ("x[0] * np.float32(2)", False, None),
        ("math.sqrt(x[0]) * 2.0", True, None),
        ("x[0] * wide[0]", True, "an item of a float64 array"),
        ("x[0] * (whole[0] / 2)", True, "an array of integers"),
        ("x[0] * np.sqrt(2.0)", True, "a type of its own"),
        ("(x[0] if whole[0] else 0.0) * x[1] * x[1]", False, "on another path"),
        ("np.float64(x[0])", False, "it is converted"),
        ("scaled(x[0])", False, "a Python number"),
    ],
)
def test_the_line_that_makes_float64(x, line, weak, cause):
    scope = {"np": np, "math": math, "scaled": scaled}
    exec(f"def kernel(x, wide, whole):\n    unused = x[1] * 0.5\n    x[2] = {line}", scope)
    kernel = cuda.jit(scope["kernel"], weak_floats=weak)
    (result,) = profile_of(lambda: kernel[1, 1](x, cuda.to_device([1.0]), cuda.to_device([1]))).kernels
    found = [(each.line, cause in each.text) for each in result.remarks if each.kind == "float64"]
    assert found == ([(line_of(scaled, 1) if "scaled" in line else 3, True)] if cause else [])


def test_ufuncs_and_copies(x):
    @cuda.guvectorize("(f4[:], f4[:])", "(n)->()")
    def total(row, out):
        out[0] = row.sum()

    with heddle.profile(show=False) as p:
        cuda.vectorize("f4(f4)")(scaled)(x)
        total(x.reshape(-1, 4))
        x[::2] = 1
    kernels = {kernel.name: kernel for kernel in p.kernels}
    assert {
        name: (kernel.kind, kernel.bytes) for name, kernel in kernels.items() if kernel.kind != "copy"
    } == {
        "scaled": ("ufunc", 8 * N),
        "total": ("ufunc", 5 * N),
    }
    assert [remark.line for remark in kernels["scaled"].remarks] == [line_of(scaled, 1)]


def test_warps_launches_and_graphs():
    @wp.kernel
    def bump(a: wp.array(dtype=float)):
        a[wp.tid()] = a[wp.tid()] + 1.0

    a = wp.zeros(N, dtype=float)
    with wp.ScopedCapture() as capture:
        wp.launch(bump, N, [a])
        wp.launch(bump, N, [a])
    with heddle.profile(show=False) as p:
        wp.launch(bump, N, [a])
        wp.capture_launch(capture.graph)
        with wp.ScopedCapture():
            wp.launch(bump, N, [a])
    assert [(kernel.name, kernel.launches, kernel.bytes) for kernel in p.kernels] == [("bump", 3, 3 * 8 * N)]
    assert (a.numpy() == 3).all()


def test_a_long_report_is_cut_short(x, monkeypatch):
    monkeypatch.setattr(report, "_MOST_ROWS", 1)
    monkeypatch.setattr(report, "_MOST_EXPLAINED", 1)
    text = str(profile_of(lambda: (first[1, 1](np.ones(1, np.float32)), halve[1, 1](x, x))))
    assert "and 1 more" in text and "leaves out the remarks on 1 quicker kernel" in text


def test_a_notebooks_cells_are_named(x, monkeypatch):
    compiler = SimpleNamespace(format_code_name={__file__: ("Cell", "In[3]")}.get)
    shell = SimpleNamespace(compile=compiler)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    assert f"In[3]:{line_of(halve, 4)}: float32" in words(profile_of(lambda: halve[1, 1](x, x)))


def test_each_device_has_its_own_table():
    program = """
        import heddle
        idle = cuda.jit(lambda: None)
        with heddle.profile() as p:
            for launch in range(300):
                with cuda.gpus[launch % 3 // 2]:
                    idle[1, 1]()
        assert {(k.device, k.launches, k.seconds > 0) for k in p.kernels} == {(0, 200, True), (1, 100, True)}
    """
    result = on_this_backend(program, HEDDLE_DEVICES=2)
    assert_quiet(result)
    assert result.stdout.count("On device ") == 2 and "leaves out" not in result.stdout


# On a GPU


@pytest.mark.gpu_only
def test_a_launch_waits_for_nothing_and_waiting_is_not_its_time(x):
    stream = cuda.stream()
    first[1, 1, stream](x)
    with heddle.profile(show=False) as p, held_back(stream):
        for _ in range(100):
            first[1, 1, stream](x)
        assert not stream.query()
    assert counts(p) == {"first": 100} and "leaves out" not in str(p)


@pytest.mark.gpu_only
def test_cuda_c_is_timed():
    source = 'extern "C" __global__ void nap() { for (int i = 0; i < 20; i++) __nanosleep(1000000); }'
    kernel = core.Program(source, "c++").compile("cubin").get_kernel("nap")
    stream = core.Device().create_stream()
    (nap,) = profile_of(lambda: core.launch(stream, core.LaunchConfig(grid=1, block=1), kernel)).kernels
    assert (nap.name, nap.kind, nap.launches, nap.bytes) == ("nap", "CUDA C", 1, None) and nap.seconds > 1e-3


@pytest.mark.gpu_only
def test_another_librarys_capture_survives(x):
    driver, stream, graph = ctypes.CDLL("libcuda.so.1"), cuda.stream(), ctypes.c_void_p()
    first[1, 1, stream](x)
    stream.synchronize()
    handle = ctypes.c_void_p(stream.__cuda_stream__()[1])
    with heddle.profile(show=False) as p:
        assert driver.cuStreamBeginCapture_v2(handle, 0) == 0
        for _ in range(100):
            first[1, 1, stream](x)
        assert driver.cuStreamEndCapture(handle, ctypes.byref(graph)) == 0
    driver.cuGraphDestroy(graph)
    assert "leaves out 100 launches" in words(p)


ON_MOCK = """
import ctypes, heddle
driver = ctypes.CDLL("libcuda.so.1")
events, busy = (ctypes.c_int.in_dll(driver, name) for name in ("mock_events", "mock_busy"))
idle = cuda.jit(lambda: None)[1, 1]
def figures(p):
    return [(kernel.device, kernel.launches, round(kernel.seconds, 6)) for kernel in p.kernels]
"""


@pytest.mark.needs_nvrtc
def test_events_are_reused_and_then_freed(run_on_mock):
    program = """
with heddle.profile(show=False) as p:
    for _ in range(50_000):
        idle()
    with cuda.gpus[1]:
        idle()
    assert 0 < events.value < 200
assert figures(p) == [(0, 50_000, 50), (1, 1, 0.001)] and events.value == 0

try:
    with heddle.profile(show=False) as p:
        busy.value = 1
        for _ in range(500):
            idle()
        raise KeyboardInterrupt
except KeyboardInterrupt:
    assert figures(p) == [(0, 500, 0)] and events.value == 0 and "leaves out 500 launches" in str(p)

busy.value, os.environ["MOCK_WAIT"] = 0, "700"
with heddle.profile(show=False) as p:
    idle()
assert figures(p) == [(0, 1, 0)] and "leaves out 1 launch that failed" in str(p)
"""
    assert_quiet(run_on_mock(ON_MOCK + program, MOCK_GPUS=2, MOCK_ARCH=90))


# The command


def test_the_command_keeps_the_programs_arguments_output_and_status(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        "import os, subprocess, sys\nassert 'numpy' not in sys.modules\n"
        "import numpy as np\nfrom numba import cuda\n"
        f"{LAUNCH}\nif sys.argv[1:] == ['--parent']:\n"
        "    subprocess.run([sys.executable, __file__])\n"
        "    subprocess.run([sys.executable, '-c', 'import heddle'])\n"
        "    print('done', flush=True)\n    os.wait() if os.fork() else sys.exit()\n    sys.exit(3)"
    )
    result = on_this_backend(heddle_command("profile", "-W", "ignore", str(program), "--parent"))
    assert (result.returncode, result.stdout) == (3, "done\n"), result.stderr
    titles = [line for line in result.stderr.splitlines() if line.startswith("heddle")]
    assert (
        len(titles) == 2 and "of process" in titles[0] and titles[1].startswith("heddle profile: 1 launch ")
    )


@pytest.mark.parametrize(
    ("program", "said"), [("pass", "imported none of heddle"), ("import warp", "no kernel was launched")]
)
def test_the_command_says_why_it_has_no_report(program, said):
    result = on_this_backend(heddle_command("profile", "-c", program))
    assert result.returncode == 0 and result.stderr.count(said) == len(result.stderr.splitlines()) == 1


def test_the_variable():
    assert "1 launch took" in on_this_backend(LAUNCH + "1 / 0", HEDDLE_PROFILE=1).stderr
    assert_fails(run("", HEDDLE_PROFILE="yes"), "HEDDLE_PROFILE must be 0 or 1, not 'yes'")
