"""Kernels that call CUDA C, and functions that are compiled for CUDA C to call."""

import io
import math
import pickle
import re

import numpy as np
import pytest

from heddle import complex64, core, cuda, errors, float32, float64, int32, int64, types, void
from support import assert_same

SOURCE = cuda.CUSource("""
    #include <cuda_fp16.h>
    extern "C" __device__ float through_half(float x) { return __half2float(__float2half(x)); }
    extern "C" __device__ int checked_half(int *out, int x) { *out = x / 2; return x % 2; }
    struct pair { char small; double large; };
    extern "C" __device__ pair split(float re, float im, bool swap)
    { return {char(swap ? im : re), re * im}; }
    extern "C" __device__ int fill(void *, void *, void *, long size, long item_size, char *data, long shape,
                                   long stride, short first, short step)
    {
        for (long i = 0; i < shape; i++)
            *(double *)(data + i * stride) = first + i * step + size * 100 + item_size * 1000;
        return 0;
    }
""")
through_half = cuda.declare_device("through_half", "float32(float32)", SOURCE, abi="c")
checked_half = cuda.declare_device("checked_half", int32(int32), [SOURCE])
split = cuda.declare_device("split", types.Tuple([types.int8, float64])(complex64, types.b1), SOURCE, abi="c")
fill = cuda.declare_device("fill", "void(float64[:], UniTuple(int16, 2))", SOURCE)


def calls_everything(out, filled):
    out[0], out[1] = through_half(0.1), checked_half(14)
    out[2], out[3] = split(complex(out[1], 3), True)
    before = filled[3]
    fill(filled[::-2], (1, 2))
    out[4] = filled[3] - before


@pytest.mark.gpu_only
def test_arguments_and_results_in_both_abis():
    out, filled = np.zeros(5), np.ones(4)
    pickle.loads(pickle.dumps(cuda.jit(calls_everything)))[1, 1](out, filled)
    assert_same(out, [np.float16(0.1), 7, 3, 21, 8200])
    assert_same(filled, [1, 8203, 1, 8201])


@pytest.mark.gpu_only
def test_a_status_other_than_0_raises():
    with pytest.raises(RuntimeError, match="checked_half did not return 0"):
        cuda.jit(lambda x: (checked_half(x), None)[1], debug=True, opt=False)[1, 1](3)


@pytest.mark.gpu_only
def test_each_kind_of_link_and_a_changed_source(tmp_path):
    def value_with(link):
        answer, out = cuda.declare_device("answer", "int64()", abi="c"), np.zeros(1)

        @cuda.jit(link=[link, link], max_registers=32)
        def kernel(out):
            out[0] = answer()

        kernel[1, 1](out)
        return out[0]

    text = 'extern "C" __device__ long answer() {{ return {}; }}'
    (tmp_path / "a.h").write_text("#define N 1")
    (tmp_path / "a.cu").write_text('#include "a.h"\n' + text.format("N"))
    (tmp_path / "a.ptx").write_text(cuda.compile(lambda: 2, (), abi_info={"abi_name": "answer"})[0])
    links = [tmp_path / "a.cu", str(tmp_path / "a.ptx"), cuda.CUSource(io.StringIO(text.format(3)))]
    assert [*map(value_with, links)] == [1, 2, 3]
    with pytest.raises(errors.ToolchainError, match="answer"):
        value_with(cuda.CUSource("// nothing"))
    with pytest.raises(errors.ToolchainError, match=r"broken\.cu"):
        value_with(cuda.CUSource("int int", "broken.cu"))
    with pytest.raises(FileNotFoundError):
        value_with(tmp_path / "missing.cubin")


@pytest.mark.gpu_only
@pytest.mark.parametrize("abi", ["c", "numba"])
def test_what_we_compile_can_be_called_as_we_declare(abi):
    def weigh(a, pair, z):
        a[0, 0] = 0
        return a[-1, 1] * pair[0] + pair[1], z * z

    signature = types.Tuple([float64, complex64])(float32[:, :], types.Tuple([int32, float64]), complex64)
    linked = cuda.declare_device(
        "weigh", signature, cuda.PTXSource(cuda.compile(weigh, signature, abi=abi)[0]), abi=abi
    )

    @cuda.jit
    def kernel(out, a):
        out[0], out[1] = linked(a.T, (2, 0.5), 1 + 2j)

    out, a = np.zeros(2, complex), np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    kernel[1, 1](out, a)
    assert [*out, a[0, 0]] == [12.5, -3 + 4j, 0]


def test_from_buffer_points_at_the_first_element():
    ffi = pytest.importorskip("cffi").FFI()

    @cuda.jit
    def kernel(a):
        pointer = ffi.from_buffer(a[1, 1:])
        pointer[1] = pointer[-1] + 10

    a = np.arange(8).reshape(2, 4)
    kernel[1, 1](a)
    assert_same(a[1], [4, 5, 14, 7])


@pytest.mark.gpu_only
def test_pointers_go_both_ways_and_a_kernel_with_them_can_be_loaded():
    pointer = types.CPointer(int32)
    source = cuda.CUSource('extern "C" __device__ int *bump(int *p) { ++*p; return p + 1; }')
    bump = cuda.declare_device("bump", pointer(pointer), source, abi="c")

    def kernel(p, x):
        bump(p)[0] = x

    a = cuda.to_device(np.int32([1, 0]))
    address = a.__cuda_array_interface__["data"][0]
    cuda.jit(void(pointer, int32))(kernel)[1, 1](address, 7)
    assert_same(a.copy_to_host(), [2, 7])

    def plain(unused, p, x):
        p[1] += x

    ptx, _ = cuda.compile_ptx_for_current_device(plain, (int64, pointer, int32))
    loaded = core.ObjectCode.from_ptx(ptx.encode()).get_kernel("plain")
    stream = core.Device().default_stream
    core.launch(
        stream, core.LaunchConfig(grid=1, block=1), loaded, np.int64(0), np.uint64(address), np.int32(5)
    )
    assert_same(a.copy_to_host(), [2, 12])


@pytest.mark.cpu_only
def test_the_cpu_refuses_only_a_kernel_that_calls_linked_code():
    with pytest.raises(errors.UnsupportedError, match=r"through_half .* needs a GPU(.|\n)*line \d+"):
        cuda.jit(calls_everything)[1, 1](np.zeros(5), np.zeros(4))
    cuda.jit(lambda: None, link=[SOURCE])[1, 1]()


@pytest.mark.needs_nvrtc
def test_an_array_that_linked_code_can_reach_counts_as_written():
    kernel, signature = cuda.jit(calls_everything), "(float64[::1], float64[::1])"
    assert len(re.findall(r"^\.extern \.func", kernel.inspect_asm(signature, target="gpu"), re.M)) == 4
    with pytest.raises(ValueError, match=r"argument 2 .* read-only"):
        kernel[1, 1](np.zeros(5), np.frombuffer(bytes(32)))


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        (("f", "(int32,)"), TypeError, "Return type must be provided"),
        (("f()", "void()"), ValueError, "C identifier"),
        (("f", "void()", "f.cpp"), RuntimeError, "how to link 'f.cpp'"),
        (("f", "void()", [b"code"]), TypeError, "not bytes"),
        (("f", "void()", None, False, "fortran"), NotImplementedError, "Unsupported ABI"),
    ],
)
def test_a_bad_declaration(arguments, error, text):
    with pytest.raises(error, match=text):
        cuda.declare_device(*arguments)


def test_a_bad_call():
    with pytest.raises(errors.TypingError, match=r"cannot call through_half(.|\n)*declared to take"):
        cuda.jit("(float32[:],)")(lambda a: through_half(a))
    makes_array = cuda.declare_device("makes_array", "float32[:]()")
    with pytest.raises(errors.UnsupportedError, match="linked code cannot return array"):
        cuda.jit("()")(lambda: makes_array())


def parameters_of(ptx):
    return [int(bits) for bits in re.findall(r"\.param \.[a-z](\d+)[ .a-z0-9]* \w+_param_", ptx)]


@pytest.mark.needs_nvrtc
def test_a_kernels_ptx_has_all_of_numbas_parameters():
    def scale(unused, a, x):
        a[cuda.grid(1)] *= x

    ptx, result = cuda.compile_ptx(scale, (int32, float32[:], float32), cc=(8, 0), launch_bounds=64)
    assert (
        result == void and ".target sm_80" in ptx and ".visible .entry scale(" in ptx and ".maxntid 64" in ptx
    )
    assert parameters_of(ptx) == [32, *[64] * 7, 32]
    with pytest.raises(TypeError, match="must have void return type"):
        cuda.compile_ptx(lambda x: x, (int32,))


@pytest.mark.needs_nvrtc
def test_a_name_that_c_reserves_is_a_symbol_like_any_other():
    def double(x):
        return 2 * x

    assert ") double(" in cuda.compile(double, (int32,))[0]
    with pytest.raises(TypeError, match="cc must be"):
        cuda.compile(double, (int32,), cc=90)


@pytest.mark.needs_nvrtc
def test_a_function_in_each_abi_and_form():
    def wave(x, n):
        return math.sin(x) * n

    ptx, result = cuda.compile(wave, (float32, types.int8), fastmath=True, lineinfo=True)
    assert result == float32 and re.search(r"\.visible \.func +\(\.param \.b32 func_retval0\) wave\(", ptx)
    assert "sin.approx" in ptx and "test_linking.py" in ptx
    ptx, result = cuda.compile_ptx(wave, int64(float32, int32), device=True)
    assert result == int64 and parameters_of(ptx.partition("wave(")[2])[:3] == [64, 32, 32]
    codes, result = cuda.compile_all(lambda x: through_half(x), (float32,))
    assert [code[:4] for code in codes] == [b"\xed\x43\x4e\x7f"] * 2
    assert ".visible .func" in cuda.jit(wave, device=True).inspect_asm((float32, int32))
