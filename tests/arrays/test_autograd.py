"""A write to a PyTorch tensor advances its version, so autograd refuses a gradient that it has spoilt."""

import contextlib
import gc
import weakref

import numpy as np
import pytest

import heddle
from heddle import _libraries, cuda
from heddle import warp as wp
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


@cuda.jit
def assign(to, source):
    to[cuda.grid(1)] = source[cuda.grid(1)]


def test_a_launch_advances_only_what_it_writes(place):
    with saved(place, written=True) as to, saved(place, written=False) as source:
        assign[1, 4](to, source)


def test_a_launch_on_a_leaf_that_needs_a_gradient(place):
    leaf = torch.ones(4, device=place, requires_grad=True)
    loss = (leaf * leaf).sum()
    assign[1, 2](leaf[2:], ONES)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("share", [*SHARERS.values(), view_of], ids=[*SHARERS, "StridedMemoryView"])
def test_a_launch_on_an_array_over_a_tensor(on_device, share):
    with saved(on_device, written=True) as to, saved(on_device, written=False) as source:
        assign[1, 4](share(to), share(source))


def test_a_launch_on_numpys_view_of_a_tensor():
    with saved("cpu", written=True) as to, saved("cpu", written=False) as source:
        assign[1, 2](to.numpy()[::2], source.numpy())
    with saved("cpu", written=False) as discarded:
        assign[1, 4](cuda.In(discarded.numpy()), ONES)


def test_a_launch_on_tensors_in_a_tuple_or_captured(on_device):
    with saved(on_device, written=True) as first, saved(on_device, written=True) as second:
        captured = cuda.as_cuda_array(second)

        @cuda.jit
        def write_both(pair):
            pair[1][0] = captured[0] = pair[0][0]

        with saved(on_device, written=False) as source:
            write_both[1, 1]((source, first))


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_ufunc(place, target):
    add = heddle.vectorize(["f4(f4, f4)"], target=target)(lambda a, b: a + b)
    with saved(place, written=True) as out, saved(place, written=False) as source:
        add(source, source, out=out)
    with saved(place, written=True) as out:
        add.reduce(torch.ones(3, 4, device=place), out=out)


@wp.struct
class Pair:
    source: wp.array(dtype=float)
    to: wp.array(dtype=float)


@wp.kernel
def assign_in_warp(absent: wp.array(dtype=float), source: wp.array(dtype=float), to: wp.array(dtype=float)):
    to[wp.tid()] = source[wp.tid()]


@wp.kernel
def assign_in_struct(pair: Pair):
    pair.to[wp.tid()] = pair.source[wp.tid()]


@pytest.mark.parametrize("share", [wp.from_torch, wp.from_dlpack, lambda tensor: tensor])
def test_a_warp_launch(place, share):
    with saved(place, written=True) as to, saved(place, written=False) as source:
        wp.launch(assign_in_warp, 4, [None, share(source), share(to)], device=place)


def test_a_warp_struct(place):
    with saved(place, written=True) as to, saved(place, written=False) as source:
        pair = Pair()
        pair.source, pair.to = wp.from_torch(source), wp.from_torch(to)
        wp.launch(assign_in_struct, 4, [pair], device=place)


def test_warps_fills_and_copies(place):
    with saved(place, written=True) as to:
        wp.from_torch(to)[1:].zero_()
    with saved(place, written=True) as to, saved(place, written=False) as source:
        wp.copy(wp.from_torch(to), wp.from_torch(source))


def test_each_replay_of_a_graph(place):
    source, to = torch.ones(4, device=place), torch.zeros(4, device=place)
    with wp.ScopedCapture(device=place) as capture:
        wp.launch(assign_in_warp, 4, [None, source, to], device=place)
    for replays in range(3):
        assert (source._version, to._version) == (0, replays)
        wp.capture_launch(capture.graph)


def test_bfloat16_goes_to_warp_and_back_with_its_gradient(place):
    tensor = torch.ones(2, 3, dtype=torch.bfloat16, device=place, requires_grad=True)
    back = wp.to_torch(wp.from_torch(tensor, wp.types.vector(3, wp.bfloat16)))
    assert (back.dtype, back.shape, back.data_ptr()) == (torch.bfloat16, (2, 3), tensor.data_ptr())
    (back * 1.5).sum().backward()
    assert tensor.grad.tolist() == [[1.5] * 3] * 2


def test_a_gradient_that_warp_makes_in_inference_mode_serves_later_training(place):
    leaf = torch.ones(4, device=place, requires_grad=True)
    with torch.inference_mode():
        array = wp.from_torch(leaf)
    (3 * leaf).sum().backward()
    assert array.grad.list() == [3] * 4


def test_warp_takes_a_tensor_whose_gradient_is_sparse(place):
    table = torch.nn.Embedding(4, 2, sparse=True, device=place)
    table(torch.tensor([1], device=place)).sum().backward()
    assert wp.from_torch(table.weight).ptr == table.weight.data_ptr()
    assert table.weight.grad.is_sparse
