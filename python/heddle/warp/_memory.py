"""What lies under a Warp array: NumPy's array on "cpu", and elsewhere heddle's.

The numbers of a vector or a matrix are its last axes, which is also how every other library sees them.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle import _core, cuda
from heddle.warp import _bfloat
from heddle.warp._devices import Device, Stream, cpu, get_cuda_device
from heddle.warp._types import is_bfloat16, layout_of, type_name

_DLPACK_HOST, _DLPACK_PINNED = 1, 3


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], device: Device, pinned: bool) -> Any:
    if device.is_cpu:
        return (cuda.mapped_array if pinned else np.empty)(shape + dtype.shape, dtype.base)
    storage = _core.device_array(shape, dtype, stream=device.stream._native)
    storage.stream = 0
    return storage


def allocate_with_strides(model: Any, device: Device, pinned: bool) -> Any:
    """New memory in the shape, the dtype and the strides of `model`."""
    if is_contiguous(model) or not model.size:
        return allocate(model.shape, model.dtype, device, pinned)
    reaches = [(length - 1) * stride for length, stride in zip(model.shape, model.strides, strict=True)]
    block = allocate((sum(map(abs, reaches)) + model.itemsize,), np.dtype(np.uint8), device, pinned)
    first = address_of(block) - sum(reach for reach in reaches if reach < 0)
    return at_address(first, model.shape, model.strides, model.dtype, device, block)


def address_of(storage: Any) -> int:
    return int(storage.ctypes.data if isinstance(storage, np.ndarray) else storage._address())


def upload_at_once(source: NDArray[Any], device: Device) -> Any:
    """During a capture, on a stream that is not in it."""
    aside = _core.Stream(device=device.ordinal, nonblocking=True)
    storage = _core.device_array(source.shape, source.dtype, stream=aside)
    storage.copy_to_device(source.view(np.ndarray))
    aside.synchronize()
    storage.stream = 0
    return storage


def adopt(source: Any) -> Any:
    """Any library's array, with no copy; or None for what is no array."""
    if isinstance(source, (np.ndarray, _core.DeviceNDArray)):
        return source
    if hasattr(type(source), "_storage") and hasattr(source, "device"):
        return source._storage
    if hasattr(type(source), "_heddle_array"):
        return source._heddle_array
    if _core.scope_device() is not None and hasattr(source, "__dlpack__"):
        storage = _core.as_operand(source, 0)  # which an operator's tape follows as the same memory
        if isinstance(storage, _core.DeviceNDArray):
            return storage
    source = source.detach() if getattr(source, "requires_grad", False) else source
    if hasattr(source, "__dlpack_device__"):
        on_host = source.__dlpack_device__()[0] in (_DLPACK_HOST, _DLPACK_PINNED)
        return _core._host_array(source) if on_host else _core.as_cuda_array(source)
    return _core.as_cuda_array(source) if hasattr(source, "__cuda_array_interface__") else None


def exporter(storage: Any, dtype: Any) -> Any:
    """What gives the memory to a DLPack consumer. NumPy itself cannot export bfloat16."""
    if not isinstance(storage, np.ndarray) or not is_bfloat16(dtype):
        return storage
    from heddle.core import StridedMemoryView

    return StridedMemoryView.from_dlpack(storage.view(np.uint16), -1).view(dtype=storage.dtype)


def grouped(storage: Any, dtype: Any) -> Any:
    """With the element's own axes last. They may have come as one axis, or all of the array as one."""
    inner, shape = layout_of(dtype).shape, storage.shape
    count = math.prod(inner)
    if len(shape) > len(inner) and shape[len(shape) - len(inner) :] == inner:
        return storage
    if len(shape) > 1 and shape[-1] == count:
        return storage.reshape(shape[:-1] + inner)
    if len(shape) > 2 and shape[-2:] == (count, 1):
        return storage.reshape(shape[:-2] + inner)
    if shape == inner or (len(shape) <= 1 and storage.size % count == 0):
        return storage.reshape((storage.size // count, *inner))
    if len(shape) > 1 and shape[-1] % count == 0:
        return storage.reshape((*shape[:-1], shape[-1] // count, *inner))
    raise RuntimeError(f"the last axes of the shape {shape} do not make up a {type_name(dtype)}")


def as_bits(data: Any, dtype: Any) -> Any:
    """NumPy has no bfloat16 of its own, so Warp takes NumPy's uint16 as the bits of one."""
    if isinstance(data, np.ndarray) and data.dtype == np.uint16 and is_bfloat16(dtype):
        return data.view(layout_of(dtype).base)
    return data


def host_data(data: Any, dtype: Any) -> NDArray[Any]:
    if hasattr(dtype, "numpy_value") and not isinstance(data, np.ndarray):

        def records(item: Any) -> Any:
            return item.numpy_value() if isinstance(item, dtype) else [records(part) for part in item]

        data = records(data)
    base = None if dtype is Any else layout_of(dtype).base
    if is_bfloat16(dtype) and base == _bfloat.RECORD:
        return _bfloat.encoded(data)
    if getattr(data, "dtype", None) == _bfloat.RECORD and base is not None and not base.names:
        data = _bfloat.decoded(data)
    return np.asarray(data, base)


def device_of(storage: Any) -> Device:
    return cpu if isinstance(storage, np.ndarray) else get_cuda_device(storage._device_id)


class _Address:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__array_interface__, self.owner = interface, owner


def at_address(
    address: int, shape: tuple[int, ...], strides: Any, dtype: np.dtype[Any], device: Device, owner: object
) -> Any:
    inner = np.empty(dtype.shape, dtype.base)
    interface = inner.__array_interface__ | {
        "shape": shape + dtype.shape,
        "strides": strides and tuple(strides) + inner.strides,
        "data": (address, False),
    }
    if device.is_cuda:
        with cuda.gpus[device.ordinal]:
            return _core.from_cuda_array_interface(interface, owner)
    if not address and all(shape):
        raise ValueError("an array that is not empty cannot lie at the address 0")
    return np.asarray(_Address(interface, owner)).view(dtype.base) if address else np.empty(shape, dtype)


def as_emulated(storage: Any) -> Any:
    """An emulated device reaches the host's memory, so other fronts' kernels need no copy of it."""
    if not isinstance(storage, np.ndarray) or _core.Device(0).is_gpu:
        return storage
    return _core.from_cuda_array_interface(storage.__array_interface__, storage)


def is_contiguous(storage: Any) -> bool:
    return bool(storage.flags["C_CONTIGUOUS"])


def transfer(to: Any, source: Any, stream: Stream) -> None:
    """Copies between any two of one shape and dtype, in the order of `stream`, which may be any device's."""
    home = device_of(source if isinstance(to, np.ndarray) else to)
    if home.is_cpu:
        to[...] = source
        _core._note_write(to)
        return
    worker = stream if stream.device is home else home.stream
    others = {stream} - {worker}
    if device_of(source) not in (stream.device, home, cpu):
        others.add(device_of(source).stream)
    for other in others:
        worker.wait_stream(other)
    if isinstance(to, np.ndarray):
        source.copy_to_host(to.view(np.ndarray), worker._native)
    else:
        to.copy_to_device(
            source.view(np.ndarray) if isinstance(source, np.ndarray) else source, worker._native
        )
    for other in others:
        other.wait_stream(worker)
