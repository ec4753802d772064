"""CUDA C by way of heddle.core. Compiling needs only NVRTC; launching needs a GPU."""

import ctypes
import functools
import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import cuda, errors
from heddle.core import Device, DeviceArray, LaunchConfig, ObjectCode, Program, ProgramOptions, launch
from heddle.core import LegacyPinnedMemoryResource as Pinned
from heddle.core.utils import StridedMemoryView
from producers import Interfaced, address_of
from support import blank, counting, has_nvrtc, held_back

SOURCE = """
template <typename T> __global__ void scale(T *a, T factor) { a[threadIdx.x] *= factor * FACTOR; }

struct pair { int first; double second; };
extern "C" __global__ void echo(double *out, signed char a, int b, unsigned long long c, float d, double e,
                                bool f, double2 g, pair h, const int *missing)
{
    const double all[] = {1.0 * a, 1.0 * b, 1.0 * c, d, e, 1.0 * f, g.y, h.first + h.second, 1.0 * !missing};
    for (int i = 0; i < 9; i++)
        out[i] = all[i];
}

extern "C" __global__ void shape(long long *out)
{
    extern __shared__ int last[];
    unsigned bytes, cluster = 1;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(bytes));
#if __CUDA_ARCH__ >= 900
    asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(cluster));
#endif
    out[0] = gridDim.x, out[1] = blockDim.y, out[2] = bytes, out[3] = cluster;
}
"""
ONE, FOUR = LaunchConfig(grid=1, block=1), LaunchConfig(grid=1, block=4)
PAIR = np.dtype([("first", "i4"), ("second", "f8")], align=True)


@pytest.fixture(autouse=True)
def nvrtc():
    if not has_nvrtc():
        pytest.skip("needs NVRTC")


@functools.cache
def compiled(target="cubin"):
    options = ProgramOptions(std="c++17", define_macro=("FACTOR", "2"), name="tests.cu")
    return Program(SOURCE, "c++", options).compile(target, ["scale<long long>"])


def scale():
    return compiled().get_kernel("scale<long long>")


def test_options_are_spelt_as_nvrtc_wants(tmp_path):
    (tmp_path / "mine.h").write_text("static_assert(A == 1 && B == 2);")
    options = ProgramOptions(
        arch="sm_80",
        fma=False,
        debug=False,
        lineinfo=True,
        define_macro=["A", ("B", "2")],
        include_path=tmp_path,
    )
    assert b" ".join(options.as_bytes("nvrtc")).decode() == (
        "-arch=sm_80 --generate-line-info --fmad=false --define-macro=A --define-macro=B=2 "
        f"--include-path={tmp_path}"
    )
    assert b".target sm_80" in Program('#include "mine.h"', "c++", options).compile("ptx").code


def test_what_a_compilation_gives():
    code = compiled()
    assert (code.code[:4], code.code_type, code.name) == (b"\x7fELF", "cubin", "tests.cu")
    assert code.symbol_mapping == {"scale<long long>": b"_Z5scaleIxEvPT_S0_"}
    again = pickle.loads(pickle.dumps(code))
    assert (again.code, again.symbol_mapping) == (code.code, code.symbol_mapping)
    with pytest.raises(ValueError, match="cut short"):
        ObjectCode.from_cubin(code.code[:-100])


def test_a_stored_pickle_opens():
    code = pickle.loads((Path(__file__).parents[1] / "data/object-code-format-1.pickle").read_bytes())
    assert (code.code, code.code_type, code.name, code.symbol_mapping) == (
        b"// PTX",
        "ptx",
        "n",
        {"k": b"_k"},
    )
    rebuild, (_, *state) = code.__reduce__()
    with pytest.raises(ValueError, match="newer heddle"):
        rebuild(2, *state)


def test_the_log_is_whole():
    log = io.StringIO()
    Program("__global__ void k() { int idle; }", "c++").compile("ptx", logs=log)
    assert "idle" in log.getvalue()
    with pytest.raises(errors.ToolchainError, match="missing_49"):
        Program("".join(f"__device__ int a{i} = missing_{i};\n" for i in range(50)), "c++").compile("cubin")


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (RuntimeError, "code_type", lambda: Program("", "fortran")),
        (TypeError, "str", lambda: Program(b"", "c++")),
        (ValueError, "target_type", lambda: Program("", "c++").compile("exe")),
        (ValueError, "null", lambda: Program("\0;", "c++").compile("ptx")),
        (ValueError, "arch", lambda: Program("", "c++", {"arch": "90"}).compile("ptx")),
        (errors.ToolchainError, "std", lambda: Program("", "c++", {"std": "c++1"}).compile("ptx")),
        (errors.ToolchainError, "absent", lambda: Program("", "c++").compile("ptx", ["absent"])),
        (ValueError, "cut short", lambda: ObjectCode.from_cubin(b"")),
        (FileNotFoundError, "absent", lambda: ObjectCode.from_ptx("absent.ptx")),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake()


@pytest.mark.cpu_only
def test_an_emulated_device_says_that_it_cannot_load():
    with pytest.raises(errors.CudaSupportError, match="need a GPU"):
        scale()


@pytest.mark.gpu_only
def test_code_loads_from_every_form(tmp_path):
    (tmp_path / "k.cubin").write_bytes(compiled().code)
    symbols = compiled().symbol_mapping
    forms = [
        compiled("ptx"),
        ObjectCode.from_cubin(tmp_path / "k.cubin", symbol_mapping=symbols),
        Program(compiled("ptx").code.decode(), "ptx").compile("cubin"),
    ]
    array = cuda.to_device(counting(4))
    for code in forms:
        launch(cuda.default_stream(), FOUR, code.get_kernel(symbols["scale<long long>"]), array, 1)
    assert_array_equal(array, counting(4) * 8)
    with pytest.raises(errors.CudaAPIError, match="no kernel named 'scale'"):
        compiled().get_kernel("scale")
    with pytest.raises(errors.HeddleError):
        ObjectCode.from_cubin(b"not a cubin").get_kernel("scale")


@pytest.mark.gpu_only
def test_every_kind_of_array_is_a_pointer():
    stream, array = Device().create_stream(), DeviceArray.from_numpy(counting(4))
    view = StridedMemoryView.from_dlpack(array, -1)
    faces = [array, view, cuda.as_cuda_array(array), Interfaced(array), view.ptr, ctypes.c_void_p(view.ptr)]
    for face in faces:
        launch(stream, FOUR, scale(), face, np.int64(1))
    assert_array_equal(array.copy_to_host(stream=stream), counting(4) * 2 ** len(faces))

    pinned = Pinned().allocate(32)
    host = np.ctypeslib.as_array((ctypes.c_int64 * 4).from_address(pinned.handle))
    host[:] = 1
    launch(stream, FOUR, scale(), pinned, 5)
    stream.sync()
    assert_array_equal(host, [10] * 4)


@pytest.mark.gpu_only
def test_a_tensor_is_ordered_with_its_own_stream():
    torch = pytest.importorskip("torch")
    stream, tensor, kernel = Device().create_stream(), torch.arange(4, device="cuda"), scale()
    launch(stream, FOUR, kernel, tensor, 1)
    assert (tensor + 1).tolist() == [1, 3, 5, 7]
    with held_back(cuda.external_stream(stream.handle)):
        launch(stream, FOUR, kernel, tensor, 1)
        later = tensor + 1
    assert later.tolist() == [1, 5, 9, 13]


@pytest.mark.gpu_only
def test_memory_is_not_reused_under_a_launch():
    stream, kernel, doomed = Device().create_stream(), scale(), cuda.to_device(counting(4))
    launch(stream, FOUR, kernel, doomed, 1)
    stream.sync()
    with held_back(cuda.external_stream(stream.handle), seconds=0.3):
        launch(stream, FOUR, kernel, doomed, 0)
        del doomed
        fresh = cuda.to_device(counting(4))
    stream.sync()
    assert_array_equal(fresh, counting(4))


@pytest.mark.gpu_only
def test_values_arrive_or_are_refused():
    class Pair(ctypes.Structure):
        _fields_ = (("first", ctypes.c_int), ("second", ctypes.c_double))

    out, echo, stream = cuda.to_device(np.zeros(9)), compiled().get_kernel("echo"), cuda.stream()
    plain = [out, -3, -4, 2**63, np.float32(1.5), 2.5, True, 1 + 7j, np.array((1, 0.5), PAIR)[()], None]
    typed = [
        address_of(out),
        np.int8(-3),
        np.int64(-4),
        np.uint64(2**63),
        ctypes.c_float(1.5),
        np.float64(2.5),
    ]
    for arguments in plain, [*typed, np.True_, np.complex128(7j), Pair(1, 0.5), 0]:
        out[:] = 0
        launch(stream, ONE, echo, *arguments)
        assert_array_equal(out, [-3, -4, 2.0**63, 1.5, 2.5, 1, 7, 1.5, 1])
    for position, value, error, message in [
        (0, np.zeros(9), TypeError, "host's memory"),
        (0, "text", TypeError, "CUDA C takes"),
        (1, 256, OverflowError, "too narrow"),
        (2, -(2**31) - 1, OverflowError, "too narrow"),
        (2, out, TypeError, "8 bytes, and the parameter has 4"),
        (3, 2**64, OverflowError, "too narrow"),
        (3, np.int32(1), TypeError, "4 bytes, and the parameter has 8"),
        (4, 1.5, TypeError, "np.float32"),
        (8, 1, TypeError, "the parameter has 16"),
    ]:
        with pytest.raises(error, match=f"(?s)argument {position + 1},.*{message}"):
            launch(stream, ONE, echo, *plain[:position], value, *plain[position + 1 :])
    with pytest.raises(TypeError, match="takes 10 arguments, not 1"):
        launch(stream, ONE, echo, out)


@pytest.mark.gpu_only
def test_the_shape_of_a_launch():
    out, kernel, stream = cuda.to_device(blank(4)), compiled().get_kernel("shape"), cuda.stream()
    config = LaunchConfig(grid=1, block=(1, 2), shmem_size=60_000, is_cooperative=True)
    launch(stream, config, kernel, out)
    config.grid = 3
    launch(stream, config, kernel, out)
    assert_array_equal(out, [3, 2, 60_000, 1])
    if Device().properties.cluster_launch:
        launch(stream, LaunchConfig(grid=3, cluster=2, block=1), kernel, out)
        assert_array_equal(out, [6, 1, 0, 2])
    for config in LaunchConfig(grid=1, block=2048), LaunchConfig(grid=2**32 + 1, block=1):
        with pytest.raises(ValueError, match="cannot launch"):
            launch(stream, config, kernel, out)
    with pytest.raises(errors.CudaAPIError):
        launch(stream, LaunchConfig(grid=2**20, block=32, is_cooperative=True), kernel, out)


@pytest.mark.gpu_only
def test_what_a_kernel_says_about_itself():
    kernel, properties = scale(), Device().properties
    assert kernel.num_arguments == 2 and kernel.arguments_info == [(0, 8), (8, 8)] and kernel.handle
    assert kernel.attributes.num_regs == kernel.attributes[0].num_regs > 0
    assert kernel.attributes.binary_version == int(Device().arch)
    grid, block = kernel.occupancy.max_potential_block_size(0, 128)
    assert block == 128
    assert (
        grid
        == kernel.occupancy.max_active_blocks_per_multiprocessor(128, 0) * properties.multiprocessor_count
    )
