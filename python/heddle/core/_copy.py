"""The one copy behind Buffer, StridedMemoryView and DeviceArray."""

import functools
from typing import Any

import numpy as np

from heddle import _core

# The second is for memory that only the host can reach.
AnyArray = _core.DeviceNDArray | np.ndarray[Any, Any]


def is_on_host(array: AnyArray) -> bool:
    return _core._memory_kind(array) in ("pageable", "pinned")


def copy(to: AnyArray, source: AnyArray, stream: _core.Stream) -> None:
    """The two have one dtype and shape. The copy is ordered on `stream`, which may be another device's."""
    if _core.recording(stream) and "pageable" in map(_core._memory_kind, (to, source)):
        _record_with_the_host(to, source, worker := stream)
    elif isinstance(to, _core.DeviceNDArray):
        worker = stream_for(to, stream)
        to.copy_to_device(source, worker)
    elif isinstance(source, _core.DeviceNDArray):
        worker = stream_for(source, stream)
        source.copy_to_host(to, worker)
    else:
        (worker := stream).synchronize()
        _core._store_on_host(to, source)
    if worker is not stream:
        stream._follow(worker)


def copy_and_wait(to: AnyArray, source: AnyArray, stream: _core.Stream) -> None:
    if not _core.is_deferred(stream):  # in a capture the wait fails, and must leave nothing in the graph
        copy(to, source, stream)
    stream.synchronize()


def _record_with_the_host(to: AnyArray, source: AnyArray, stream: _core.Stream) -> None:
    """A graph cannot reach pageable memory. So a call on the host does, by way of pinned memory."""
    if isinstance(to, np.ndarray) and isinstance(source, np.ndarray):
        _core.add_call(stream, functools.partial(np.copyto, to, source))
        return
    from heddle.cuda import pinned_array

    pinned = pinned_array(to.shape, to.dtype)
    if isinstance(to, _core.DeviceNDArray):
        _record_with_the_host(pinned, source, stream)
        to.copy_to_device(pinned, stream)
    elif isinstance(source, _core.DeviceNDArray):
        source.copy_to_host(pinned, stream)
        _record_with_the_host(to, pinned, stream)


def stream_for(array: _core.DeviceNDArray, stream: _core.Stream) -> _core.Stream:
    """`stream`, if that is on the array's device; or else a stream there that has been made to follow it."""
    if array._device_id == stream._device_id:
        return stream
    worker = _core.Stream(0, device=array._device_id)
    worker._follow(stream)
    return worker
