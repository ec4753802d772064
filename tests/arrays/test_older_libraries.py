"""Libraries with no exchange table are asked for their current stream by name. These stand in for them."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from heddle import cuda
from producers import Interfaced, Packed

COUNT = 256


class Library:
    """It has the calls by which PyTorch, CuPy and Warp name their current stream, and counts them."""

    def __init__(self):
        self.stream, self.asked = cuda.stream(), 0
        if cuda.get_current_device().is_gpu:
            from heddle.core import Device

            self.stream = Device().create_stream()  # not ordered with the default stream
        self.cuda = SimpleNamespace(
            current_stream=self.get_stream, get_current_stream=self.get_stream, Device=cuda.gpus.__getitem__
        )

    def get_stream(self, device=None):
        self.asked += 1
        handle = self.stream.__cuda_stream__()[1]
        return SimpleNamespace(cuda_stream=handle, ptr=handle)


@pytest.fixture(params=["torch", "cupy", "warp"])
def library(request, monkeypatch):
    library = Library()
    monkeypatch.setitem(sys.modules, request.param, library)

    def subclass(base):
        """A program's own subclass of the library's class."""
        return type("Mine", (type("Array", (base,), {"__module__": f"{request.param}._inner"}),), {})

    library.packed = lambda array: subclass(Packed)(array, device_type=2)
    library.interfaced = lambda array: subclass(Interfaced)(array, version=2, stream=...)
    return library


@cuda.jit
def increment(a, delay):
    i, x = cuda.grid(1), 1.0
    for _ in range(delay):
        x = x * 0.5 + 0.5
    a[i] = a[i * int(x)] * 2 + int(x)


@pytest.mark.parametrize("protocol", ["packed", "interfaced"])
def test_the_current_stream_is_asked_for_at_each_use(library, protocol):
    array = cuda.to_device(np.zeros(COUNT, np.int64))
    theirs = getattr(library, protocol)(array)
    increment[1, COUNT](theirs, 1)
    assert library.asked == 1
    shared = cuda.as_cuda_array(theirs)
    library.asked = 0
    increment[1, COUNT](shared[:], 1)
    assert shared[0] == 3
    assert library.asked == 2


@pytest.mark.gpu_only
@pytest.mark.parametrize("protocol", ["packed", "interfaced"])
def test_their_later_work_waits_for_ours(library, protocol):
    array = cuda.to_device(np.zeros(COUNT, np.int64))
    theirs = getattr(library, protocol)(array)
    increment[1, COUNT](array, 1)  # loading a kernel may wait for the device, which would hide a race
    increment[1, COUNT](theirs, 3_000_000)
    assert array.copy_to_host(stream=library.stream).tolist() == [3] * COUNT
