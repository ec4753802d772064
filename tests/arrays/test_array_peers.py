"""Arrays shared with the real PyTorch, CuPy and JAX. A slow kernel makes any missing order show."""

import contextlib
import os
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import cuda
from producers import Interfaced, address_of
from support import counting

pytestmark = pytest.mark.gpu_only

N = 256
DTYPES = ["bool", "int8", "uint16", "int64", "float16", "bfloat16", "float32", "complex64"]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def jax():
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    return pytest.importorskip("jax")


@cuda.jit
def increment(out, source, delay):
    i, x = cuda.grid(1), 1.0
    for _ in range(delay):
        x = x * 0.5 + 0.5
    out[i * int(x)] = source[i * int(x)] + 1


def slowly(out, source, stream=0):
    increment[1, N, stream](out, source, 3_000_000)


@pytest.fixture(autouse=True)
def compiled():
    """Loading a kernel may wait for the device, which would hide a race."""
    a, b = cuda.to_device(np.zeros(N, "f4")), cuda.device_array(N, "f4")
    for out, source in [(a, a), (b, a)]:
        increment[1, N](out, source, 1)
    b[:] = 0


@pytest.mark.parametrize("dtype", DTYPES)
def test_pytorch_both_ways(torch, dtype):
    tensor = torch.arange(12, device="cuda").reshape(3, 4).to(getattr(torch, dtype)).T[1:]
    device = cuda.as_cuda_array(tensor)
    assert (device.dtype.name, address_of(device)) == (dtype, tensor.data_ptr())
    assert_array_equal(device, np.arange(12).reshape(3, 4).astype(device.dtype).T[1:])
    shared = [torch.from_dlpack(device)] + (
        [] if dtype == "bfloat16" else [torch.as_tensor(device, device="cuda")]
    )
    for back in shared:
        assert (back.data_ptr(), back.stride(), back.dtype) == (
            tensor.data_ptr(),
            tensor.stride(),
            tensor.dtype,
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_cupy_both_ways(cupy, dtype):
    host = counting(3, 4).astype(getattr(pytest.importorskip("ml_dtypes"), dtype, dtype))
    array = cupy.asarray(host)[::-1, ::2]
    device = cuda.as_cuda_array(array)
    assert_array_equal(device, host[::-1, ::2], strict=True)
    for back in [cupy.from_dlpack(device)] + ([] if dtype == "bfloat16" else [cupy.asarray(device)]):
        assert (back.data.ptr, back.strides, back.dtype) == (array.data.ptr, array.strides, array.dtype)


def test_jax_both_ways(jax):
    array = jax.numpy.arange(N, dtype="float32") * 2
    out = cuda.device_array(N, "f4")
    slowly(out, array, cuda.stream())
    assert_array_equal(jax.numpy.from_dlpack(out) + 1, np.arange(N) * 2 + 2)
    assert_array_equal(
        cuda.as_cuda_array(array.astype("bfloat16"))[:4].copy_to_host().astype("f4"), [0, 2, 4, 6]
    )
    with pytest.raises(ValueError, match="read-only"):
        slowly(array, out)


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, cuda.as_cuda_array], ids=["tensor", "as_cuda_array"])
@pytest.mark.parametrize("side", [False, True])
@pytest.mark.parametrize("own", [False, True])
def test_a_kernel_is_ordered_with_pytorchs_current_stream(torch, wrap, side, own):
    stream = cuda.stream() if own else 0
    with torch.cuda.stream(torch.cuda.Stream()) if side else contextlib.nullcontext():
        for _ in range(2):  # the second time, PyTorch has nothing to load or allocate
            tensor = torch.zeros(N, device="cuda")
            argument = wrap(tensor)
            torch.cuda._sleep(30_000_000)
            tensor += 5
            slowly(argument, argument, stream)
            assert (tensor * 2).tolist() == [12] * N


@pytest.mark.parametrize("own", [False, True])
def test_a_kernel_is_ordered_with_cupys_current_stream(cupy, own):
    stream = cuda.stream() if own else 0
    with cupy.cuda.Stream(non_blocking=True) as side:
        for _ in range(2):
            array = cupy.zeros(N, "f4")
            slowly(array, array, cuda.external_stream(side.ptr))
            slowly(array, array, stream)
            assert (array * 2).tolist() == [4] * N
            shared = cuda.as_cuda_array(array)
            slowly(shared, shared, stream)
            assert_array_equal(shared, [3] * N)


@pytest.mark.parametrize("own", [False, True])
def test_a_consumer_waits_for_our_work(torch, cupy, own):
    stream = cuda.stream() if own else 0
    for _ in range(2):
        device = cuda.to_device(np.zeros(N, "f4"))
        with torch.cuda.stream(torch.cuda.Stream()):
            slowly(device, device, stream)
            assert torch.from_dlpack(device).tolist() == [1] * N
        with cupy.cuda.Stream(non_blocking=True):
            slowly(device, device, stream)
            assert cupy.asarray(device).tolist() == [2] * N


def test_an_argument_is_held_until_the_kernel_is_done(cupy):
    out = cuda.device_array(N, "f4")
    foreign = Interfaced(cupy.ones(N, "f4"), stream=None)
    alive = weakref.ref(foreign)
    slowly(out, foreign, cuda.stream())
    del foreign
    assert alive() is not None
    cuda.synchronize()
    assert alive() is None
    assert_array_equal(out, [2] * N)


def test_held_arguments_do_not_pile_up(torch, cupy):
    out, pool = cuda.device_array(N, "f4"), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    torch.cuda.reset_peak_memory_stats()
    for _ in range(200):
        increment[1, N](out, torch.empty(1 << 27, device="cuda"), 100_000)
        increment[1, N](out, cupy.empty(1 << 27, "f4"), 100_000)
    # A launch waits once an eighth of the GPU's memory is held. A few arrays of 512 MiB may come on top.
    limit = cuda.current_context().get_memory_info().total // 8 + (3 << 30)
    assert torch.cuda.max_memory_allocated() + pool.total_bytes() < limit
    cuda.synchronize()
    assert torch.cuda.memory_allocated() + pool.used_bytes() < 1 << 27


def test_pytorchs_other_tensors(torch):
    for tensor in [
        torch.ones(N),
        torch.ones(N).pin_memory(),
        torch.ones(N, device="cuda", requires_grad=True),
    ]:
        increment[1, N](tensor, tensor, 0)
        cuda.synchronize()
        assert tensor.tolist() == [2] * N
        assert cuda.is_cuda_array(tensor) == tensor.is_cuda
    lazy = torch.ones(4, dtype=torch.complex64, device="cuda").conj()
    for tensor in [lazy, lazy.imag]:
        with pytest.raises(BufferError, match="resolve_"):
            cuda.as_cuda_array(tensor)
    with pytest.raises((BufferError, RuntimeError)):
        cuda.as_cuda_array(torch.eye(2, device="cuda").to_sparse())
    assert cuda.as_cuda_array(torch.empty(0, 3, device="cuda")).copy_to_host().shape == (0, 3)


def test_a_pinned_copy_on_a_stream_does_not_wait():
    stream, done = cuda.stream(), cuda.event()
    device, host = cuda.to_device(np.zeros(N, "f4")), cuda.pinned_array(N, "f4")
    source = cuda.pinned_array(N, "f4")
    source[:], alive = 5, weakref.ref(source)
    slowly(device, device, stream)
    device.copy_to_device(source, stream)
    del source
    increment[1, N, stream](device, device, 1)
    device.copy_to_host(host, stream)
    done.record(stream)
    assert not done.query()
    assert alive() is not None
    stream.synchronize()
    assert alive() is None
    assert_array_equal(host, [6] * N)
