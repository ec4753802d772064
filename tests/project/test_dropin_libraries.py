"""NVIDIA's own libraries under the drop-in. Each case runs where its library is installed."""

import importlib.metadata
import subprocess
import sys
import textwrap

import pytest


def needs(*distributions):
    def is_installed(name):
        return next(iter(importlib.metadata.distributions(name=name)), None) is not None

    return pytest.mark.skipif(not all(map(is_installed, distributions)), reason=f"needs {distributions}")


def run(fronts, program):
    command = [sys.executable, "-m", "heddle", "run", f"--drop-in={fronts}", "-c", textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200)


def check(fronts, program):
    result = run(fronts, program)
    assert result.returncode == 0, result.stderr


@needs("nvmath-python")
@pytest.mark.parametrize("fronts", ["numba", "1"])
def test_nvmath_imports(fronts):
    check(fronts, "import nvmath.fft, nvmath.linalg, nvmath.memory, nvmath.sparse, nvmath.tensor")


@needs("nvmath-python", "numba-cuda", "nvidia-libmathdx-cu13")
@pytest.mark.parametrize("fronts", ["numba", "1"])
def test_the_device_functions_of_nvmath_import_with_a_warning(fronts):
    result = run(fronts, "import nvmath.device.random")
    assert result.returncode == 0 and "kernels cannot call nvmath.device" in result.stderr, result.stderr


@needs("nvmath-python", "numba-cuda")
@pytest.mark.needs_nvrtc
@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_heddle_compiles_the_callbacks_of_nvmath(dtype):
    program = f"""
        import sys, nvmath.fft

        def load(data, offset, info, unused):
            return data[offset] * info[offset]

        def store(data, offset, element, info, unused):
            data[offset] = element / info[0]

        assert nvmath.fft.compile_prolog(load, "{dtype}", "{dtype}", name="load", compute_capability="90")
        assert nvmath.fft.compile_epilog(store, "{dtype}", "float32", name="store", compute_capability="80")
        assert sys.modules["numba.cuda"].__name__ == "heddle.cuda"
    """
    check("numba", program)


@needs("nvmath-python", "numba-cuda")
@pytest.mark.needs_nvrtc
def test_a_callback_takes_a_record_that_numba_describes():
    program = """
        import numba, nvmath.fft

        def load(data, offset, info, unused):
            return data[offset] * info[0].scale + info[0].shift

        info = numba.types.Record.make_c_struct([("scale", numba.float32), ("shift", numba.float64)])
        assert nvmath.fft.compile_prolog(load, "complex64", info, name="load", compute_capability="90")
    """
    check("numba", program)


@needs("nvmath-python", "numba-cuda")
@pytest.mark.gpu_only
@pytest.mark.parametrize("fronts", ["numba", "1"])
def test_nvmath_transforms_with_callbacks(fronts):
    program = """
        import numpy as np, nvmath
        from numba import cuda

        def weigh(data, offset, weights, unused):
            return data[offset] * weights[offset]

        def halve(data, offset, element, info, unused):
            data[offset] = element / 2

        rng = np.random.default_rng(0)
        signal, weights = rng.random((4, 256)) + 1j * rng.random((4, 256)), rng.random((4, 256))
        on_device = cuda.to_device(weights)
        prolog = {
            "ltoir": nvmath.fft.compile_prolog(weigh, "complex128", "float64"),
            "data": on_device.__cuda_array_interface__["data"][0],
        }
        epilog = {"ltoir": nvmath.fft.compile_epilog(halve, "complex128", "complex128")}
        result = nvmath.fft.fft(signal, axes=[1], execution="cuda", prolog=prolog, epilog=epilog)
        np.testing.assert_allclose(result, np.fft.fft(signal * weights) / 2)
        np.testing.assert_allclose(nvmath.linalg.advanced.matmul(weights, weights.T), weights @ weights.T)
    """
    check(fronts, program)


@needs("cuda-cccl")
@pytest.mark.gpu_only
def test_cuda_compute_reduces_what_a_kernel_wrote():
    program = """
        import numpy as np
        from cuda.compute import OpKind, reduce_into
        from numba import cuda

        @cuda.jit
        def number(a):
            a[cuda.grid(1)] = cuda.grid(1)

        a, total, stream = cuda.device_array(1024, "i8"), cuda.device_array(1, "i8"), cuda.stream()
        number[4, 256, stream](a)
        zero = np.zeros(1, "i8")
        reduce_into(d_in=a, d_out=total, num_items=1024, op=OpKind.PLUS, h_init=zero, stream=stream)
        stream.synchronize()
        assert total[0] == sum(range(1024))
    """
    check("numba", program)


@needs("cuda-core")
@pytest.mark.gpu_only
def test_kernels_take_the_streams_and_views_of_the_real_cuda_core():
    program = """
        from cuda.core import Device
        from cuda.core.utils import StridedMemoryView
        from numba import cuda

        @cuda.jit
        def number(a):
            a[cuda.grid(1)] = cuda.grid(1)

        assert not Device.__module__.startswith("heddle")
        device = Device()
        device.set_current()
        stream, a = device.create_stream(), cuda.device_array(64, "i8")
        number[1, 64, stream](StridedMemoryView.from_any_interface(a, int(stream.handle)))
        stream.sync()
        assert a.copy_to_host().tolist() == list(range(64))

        buffer = device.allocate(64, stream=stream)
        number[1, 64, stream](buffer)
        stream.sync()
        assert cuda.as_cuda_array(buffer).copy_to_host().tolist() == list(range(64))
    """
    check("numba", program)


@needs("cuda-cccl", "numba-cuda-mlir")
@pytest.mark.gpu_only
def test_cuda_compute_takes_an_operator_in_python():
    program = """
        import numpy as np
        from cuda.compute import unary_transform
        from numba import cuda

        a, out = cuda.to_device(np.arange(5)), cuda.device_array(5, "i8")
        unary_transform(d_in=a, d_out=out, num_items=5, op=lambda x: x * x)
        assert out.copy_to_host().tolist() == [0, 1, 4, 9, 16]
    """
    check("numba", program)
