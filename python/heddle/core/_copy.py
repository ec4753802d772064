"""The one copy behind Buffer, StridedMemoryView and DeviceArray."""

from typing import Any

import numpy as np

from heddle import _core

# The second is for memory that only the host can reach.
AnyArray = _core.DeviceNDArray | np.ndarray[Any, Any]


def is_on_host(array: AnyArray) -> bool:
    return _core._memory_kind(array) in ("pageable", "pinned")


def copy(to: AnyArray, source: AnyArray, stream: _core.Stream) -> None:
    """The two have one dtype and shape. The copy is ordered on `stream`, which may be another device's."""
    if isinstance(to, _core.DeviceNDArray):
        worker = stream_for(to, stream)
        to.copy_to_device(source, worker)
    elif isinstance(source, _core.DeviceNDArray):
        worker = stream_for(source, stream)
        source.copy_to_host(to, worker)
    else:
        (worker := stream).synchronize()
        np.copyto(to, source)
        _core._note_write(to)
    if worker is not stream:
        stream._follow(worker)


def stream_for(array: _core.DeviceNDArray, stream: _core.Stream) -> _core.Stream:
    """`stream`, if that is on the array's device; or else a stream there that has been made to follow it."""
    if array._device_id == stream._device_id:
        return stream
    worker = _core.Stream(0, device=array._device_id)
    worker._follow(stream)
    return worker
