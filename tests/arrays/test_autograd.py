"""A write to a PyTorch tensor advances its version, so autograd refuses a gradient that it has spoilt."""

import contextlib
import gc
import weakref

import numpy as np
import pytest

from heddle import _libraries, cuda
from heddle.core import Device, StridedMemoryView

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu_only)])
def place(request):
    return request.param


@pytest.fixture
def on_device():
    """Where PyTorch must put a tensor for heddle's device to share it."""
    return "cuda" if cuda.get_current_device().is_gpu else "cpu"


@contextlib.contextmanager
def saved(place, *, written):
    """Gives a tensor that autograd has saved, though it needs no gradient itself."""
    weights, tensor = torch.ones(4, device=place, requires_grad=True), torch.full((4,), 2.0, device=place)
    loss = (weights * tensor).sum()
    yield tensor
    if written:
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
    else:
        loss.backward()
        assert weights.grad.tolist() == [2] * 4


def view_of(array):
    return StridedMemoryView.from_any_interface(array, -1)


def over_gpu_data(tensor):
    array = cuda.as_cuda_array(tensor)
    return cuda.DeviceNDArray(array.shape, array.strides, array.dtype, gpu_data=array.gpu_data)


SHARERS = {
    "as_cuda_array": cuda.as_cuda_array,
    "a slice": lambda tensor: cuda.as_cuda_array(tensor)[::-1].reshape(2, 2).T.T.reshape(4),
    "gpu_data": over_gpu_data,
    "a view": lambda tensor: cuda.as_cuda_array(cuda.as_cuda_array(tensor)[:]),
}
ONES = np.ones(4, np.float32)


@pytest.mark.parametrize("share", SHARERS.values(), ids=SHARERS)
def test_an_assignment_or_a_copy(on_device, share):
    with saved(on_device, written=True) as tensor:
        share(tensor)[1] = 5
    with saved(on_device, written=True) as tensor:
        share(tensor).copy_to_device(ONES)
    with saved(on_device, written=False) as tensor:
        cuda.to_device(ONES)[:] = share(tensor)
        share(tensor).copy_to_host()
        with pytest.raises(ValueError, match="shape"):
            share(tensor).copy_to_device(np.ones(3, np.float32))


def test_a_copy_to_the_host():
    with saved("cpu", written=True) as tensor:
        cuda.to_device(ONES).copy_to_host(tensor.numpy()[::-1])


@pytest.mark.parametrize("other", [np.copy, cuda.to_device])
def test_a_copy_between_strided_views(place, other):
    stream = Device().default_stream
    with saved(place, written=True) as tensor:
        view_of(tensor).copy_from(view_of(other(ONES)), stream)
    with saved(place, written=False) as tensor:
        view_of(tensor).copy_to(view_of(other(ONES)), stream)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_an_inference_tensor_has_no_version_to_advance(on_device, mode):
    with torch.inference_mode():
        tensor = torch.zeros(4, device=on_device)
    with mode():
        cuda.as_cuda_array(tensor)[:] = 3
        _libraries._write_no_elements([tensor])
    assert tensor.tolist() == [3] * 4


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_the_way_for_older_releases(place, mode):
    with saved(place, written=True) as tensor, mode():
        _libraries._write_no_elements([tensor, torch.tensor(1.0), torch.empty(0)])
    assert tensor.tolist() == [2] * 4


def test_the_tensor_dies_with_its_last_array(on_device):
    tensor = torch.ones(4, device=on_device)
    array, watch = cuda.as_cuda_array(tensor)[1:], weakref.ref(tensor)
    del tensor
    array[:] = 2
    del array
    cuda.synchronize()
    gc.collect()
    assert watch() is None
