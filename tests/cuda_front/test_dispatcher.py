"""What `cuda.jit` makes: its options, its signatures, and what it tells of itself."""

import io
import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from heddle import cuda, errors, float32, float64, int32, int64, void
from processes import HELPERS
from support import assert_same, on_cpu

pytestmark = pytest.mark.filterwarnings("error::heddle.errors.NumbaWarning")


def store(a, x):
    a[0] = x


def through_arrays(a):
    shared, local = cuda.shared.array(100, a.dtype), cuda.local.array(500, a.dtype)
    shared[cuda.threadIdx.x] = a[0]
    for i in range(500):
        local[i] = a[i % a.size]
    cuda.syncthreads()
    a[0] = shared[0] + local[int(a[1])]


def test_compile_adds_a_signature_until_it_is_disabled():
    kernel = cuda.jit(store)
    compiled = kernel.compile("(float64[::1], int64)")
    assert compiled.signature == void(float64[::1], int64)
    assert kernel.signatures == [*kernel.overloads] == [(float64[::1], int64)]
    assert "void(f8[::1], i8)" in kernel.overloads and "(f4,)" not in kernel.overloads
    kernel.disable_compile()
    a = np.zeros(1)
    kernel[1, 1](a, 2.5)
    assert a[0] == 2 and kernel.specialized
    with pytest.raises(RuntimeError, match="Compilation disabled"):
        kernel.compile("(float32[::1], int64)")
    kernel.disable_compile(False)
    kernel.compile("(float32[::1], int64)")
    assert len(kernel.nopython_signatures) == 2


def test_overloads_are_found_by_numbas_types():
    numba = pytest.importorskip("numba")
    signature = (numba.float64[::1], numba.int64)
    assert cuda.jit(signature)(store).overloads[signature].argument_types == (float64[::1], int64)


def test_a_specialization_takes_only_its_types():
    kernel, a = cuda.jit(store), np.zeros(1)
    special = kernel.specialize(a, 1)
    assert special is kernel.specialize(cuda.to_device(a), 2) is kernel.specialize(float64[::1], int64)
    assert special.specialized and not kernel.specialized and not kernel.signatures
    special[1, 1](a, 7)
    assert a[0] == 7
    with pytest.raises(TypeError, match="No matching definition"):
        special[1, 1](a.astype(np.int8), 7)
    with pytest.raises(RuntimeError, match="already specialized"):
        special.specialize(a, 1)


@pytest.mark.parametrize("signature", [None, "(float64[:],)"])
def test_recompile_takes_new_constants(signature):
    a, value = np.zeros(1), 1
    kernel = cuda.jit(signature)(lambda a: store(a, value))
    kernel[1, 1](a)
    value = 2
    kernel.recompile()
    kernel[1, 1](a)
    assert a[0] == 2 and len(kernel.signatures) == 1


def test_one_signature_takes_integers_of_the_other_sign_with_a_warning():
    a = np.zeros(1, np.uint32)
    with pytest.warns(errors.NumbaTypeSafetyWarning, match=r"uint32.* as .*int32"):
        cuda.jit("(int32[:], int32)")(store)[1, 1](a, -1)
    assert a[0] == 2**32 - 1
    for signatures in (["(int32[:], int32)", "(int8[:], int32)"], "(float32[:], int32)", "(int64[:], int32)"):
        with pytest.raises(TypeError, match="No matching definition"):
            cuda.jit(signatures)(store)[1, 1](a, -1)


def test_a_device_function_tells_its_result_and_cannot_be_launched():
    add = cuda.jit(lambda a, b: a + b, device=True)
    assert add.compile((int32, float32)).signature == float64(int32, float32)
    assert add.signatures == [(int32, float32)]
    with pytest.raises(RuntimeError, match="device function as a kernel"):
        add[1, 1](1, 2)


def test_resources():
    kernel = cuda.jit(["(float32[::1],)", "(float64[::1],)"])(through_arrays)
    assert kernel.get_shared_mem_per_block() == {(float32[::1],): 400, (float64[::1],): 800}
    assert kernel.get_local_mem_per_thread("(float64[::1],)") >= 4000
    assert (kernel.get_regs_per_thread("(float64[::1],)") == 0) == on_cpu()
    assert cuda.jit("(float32[::1],)")(through_arrays).get_max_threads_per_block() == 1024


def test_inspect_types_shows_each_expression():
    kernel, shown = cuda.jit("(float32[::1],)")(through_arrays), io.StringIO()
    kernel.inspect_types(shown)
    lines = [line.strip() for line in shown.getvalue().splitlines()]
    at = lines.index("a[0] = shared[0] + local[int(a[1])]")
    assert {"#   int(a[1]) :: int64", "#   shared[0] + local[int(a[1])] :: float32"} <= set(lines[at:])


def test_a_kernel_that_takes_a_function_can_be_inspected(capsys):
    kernel = cuda.jit(lambda a, function: function(a, 1.5))
    kernel[1, 1](np.zeros(1), store)
    kernel.inspect_types()
    assert "1.5 :: float64" in capsys.readouterr().out
    assert kernel.get_shared_mem_per_block(kernel.signatures[0]) == 0


def test_launch_bounds_limit_the_block():
    kernel, a = cuda.jit(store, launch_bounds=(64, 2)), np.zeros(1)
    assert kernel.forall(1000).blockdim == (64, 1, 1)
    kernel[1, (8, 8)](a, 3)
    assert a[0] == 3
    with pytest.raises(errors.CudaAPIError, match="launch_bounds allow 64 threads"):
        kernel[1, (8, 9)](a, 3)


@pytest.mark.needs_nvrtc
@pytest.mark.parametrize(
    ("options", "directive"),
    [({"launch_bounds": (64, 3)}, ".minnctapersm 3"), ({"max_registers": 40}, ".maxnreg 40")],
)
def test_limits_reach_the_gpus_compiler(options, directive):
    assert directive in cuda.jit(store, **options).inspect_asm("(float64[:], int64)", target="gpu")


@pytest.mark.gpu_only
def test_max_registers_holds_and_the_machine_code_can_be_read():
    def hungry(a):
        x = cuda.local.array(48, float64)
        for i in range(48):
            x[i] = a[i]
        for _ in range(a.size):
            for i in range(48):
                x[i] = x[i] * x[(i + 7) % 48] + 1
        for i in range(48):
            a[i] = x[i]

    free = cuda.jit("(float64[::1],)")(hungry)
    tight = cuda.jit("(float64[::1],)", max_registers=32, shared_memory_carveout="MaxL1")(hungry)
    assert tight.get_regs_per_thread() <= 32 < free.get_regs_per_thread()
    try:
        assert "DFMA" in free.inspect_sass("(float64[::1],)")
    except RuntimeError as error:
        assert "nvdisasm has not been found" in str(error)


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"launch_bounds": 0}, ValueError, "a launch bound must be from 1"),
        ({"launch_bounds": (1, 2, 3, 4)}, ValueError, "Got 4 launch bounds"),
        ({"launch_bounds": 1.5}, TypeError, "must be an integer"),
        ({"max_registers": -1}, ValueError, "max_registers must be from 0"),
        ({"shared_memory_carveout": 101}, ValueError, "between -1 and 100"),
        ({"shared_memory_carveout": "all"}, ValueError, "Invalid carveout value"),
        ({"fastmath": {"quick"}}, ValueError, "quick"),
    ],
)
def test_a_bad_option_names_its_cause(options, error, text):
    with pytest.raises(error, match=text):
        cuda.jit(**options)


def test_the_settings_give_the_defaults(monkeypatch):
    monkeypatch.setattr(cuda.config, "CUDA_DEBUGINFO_DEFAULT", 1)
    with pytest.warns(errors.NumbaInvalidConfigWarning, match="opt=False"):
        assert cuda.jit(store).targetoptions["debug"]
    monkeypatch.setattr(cuda.config, "OPT", 0)
    assert not cuda.jit(store).targetoptions["opt"]


def test_performance_warnings_come_only_when_asked_for(monkeypatch):
    kernel, a = cuda.jit(store), np.zeros(1)
    kernel[1, 1](a, 1)
    monkeypatch.setattr(cuda.config, "CUDA_LOW_OCCUPANCY_WARNINGS", 1)
    monkeypatch.setattr(cuda.config, "CUDA_WARN_ON_IMPLICIT_COPY", True)
    kernel[128, 1](cuda.to_device(a), 1)
    with pytest.warns(errors.NumbaPerformanceWarning) as caught:
        kernel[(3, 2), 1](a, 1)
    assert [str(each.message)[:11] for each in caught] == ["Grid size 6", "Host array "]
    assert {each.filename for each in caught} == {__file__}


def test_numbas_own_classes_catch_and_filter(monkeypatch):
    theirs = pytest.importorskip("numba.core.errors")
    with pytest.raises(theirs.TypingError, match=r"^cannot") as caught:
        cuda.jit(store)[1, 1](1, 1)
    assert type(caught.value) is errors.TypingError and isinstance(caught.value, theirs.NumbaError)
    with pytest.raises(theirs.UnsupportedError):
        cuda.jit(lambda: {1} and None)[1, 1]()
    monkeypatch.setattr(cuda.config, "CUDA_LOW_OCCUPANCY_WARNINGS", 1)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        warnings.simplefilter("ignore", theirs.NumbaPerformanceWarning)
        cuda.jit(store)[1, 1]
    assert not shown


def test_hints_say_what_comes_back():
    @cuda.jit
    def kernel(kept, pair, partly):
        kept[0] += 1
        pair[0][0] += 1
        partly[0] = kept[0] + pair[0][0]

    kept, inner, partly = np.frombuffer(np.array([1.0]).tobytes()), np.array([2.0]), np.array([0.0, 9.0])
    kernel[1, 1](cuda.In(kept), cuda.In((inner, 0)), cuda.Out(partly))
    assert_same([*kept, *inner, *partly], [1, 2, 5, 9])
    on_device = cuda.to_device(kept.copy())
    kernel[1, 1](cuda.In(on_device), (cuda.InOut(inner), 0), partly)
    assert_same([*on_device.copy_to_host(), *inner], [2, 3])


def test_extensions_convert_arguments_and_act_afterwards():
    class Box:
        array = np.zeros(1)

    class Unboxing:
        def prepare_args(self, ty, val, stream, retr):
            retr.append(lambda: seen.append((str(ty), Box.array[0])))
            return ty, val.array if isinstance(val, Box) else val

    seen = []
    cuda.jit(store, extensions=[Unboxing()]).forall(1)(Box(), 4)
    assert seen == [("Box", 4), ("int64", 4)]


@pytest.mark.cpu_only
def test_racing_first_launches_compile_once(tmp_path):
    compiler = tmp_path / "cc"
    compiler.write_text(f'#!/bin/sh\necho run >> {tmp_path}/log\nexec {os.environ.get("CC") or "cc"} "$@"\n')
    compiler.chmod(0o755)
    variables = {**os.environ, "CC": str(compiler), "HEDDLE_CACHE_DIR": str(tmp_path)}
    program = f"import runpy, sys; sys.path.append({str(HELPERS)!r})\n"
    program += f"runpy.run_path({__file__!r}, run_name='__main__')"
    subprocess.run([sys.executable, "-c", program], env=variables, check=True)
    assert (tmp_path / "log").read_text() == "run\n"


if __name__ == "__main__":
    racer, start = cuda.jit(store), threading.Barrier(8)

    def race(number):
        a = np.zeros(1)
        start.wait()
        racer[1, 1](a, number)
        return a[0]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(race, range(8))) == list(range(8))
