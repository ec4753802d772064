"""Memory by the byte: blocks that the host reaches too, and copies between any two runs of bytes."""

import math
import operator
import threading
import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from heddle import _core
from heddle.cuda.cudadrv._pointer import MemoryPointer

__all__ = [
    "ManagedMemory",
    "MappedMemory",
    "PinnedMemory",
    "device_ctypes_pointer",
    "device_memory_size",
    "device_memset",
    "device_pointer",
    "device_to_device",
    "device_to_host",
    "host_memory_extents",
    "host_memory_size",
    "host_pointer",
    "host_to_device",
    "is_device_memory",
    "memory_size_from_info",
    "require_device_memory",
]


class SharedMemory(_core.Block, MemoryPointer):
    """Memory that both the host and kernels reach. It offers the buffer protocol."""

    def _describe(self, context: object) -> Self:
        MemoryPointer.__init__(self, context, self._address, self._size)
        self.host_pointer = self._host_address
        return self


# All pinned memory is mapped, so numba's three kinds differ only in how they are made.
PinnedMemory = MappedMemory = ManagedMemory = SharedMemory

# The driver pins no byte twice, so whoever asks for part of a pinned range shares that pinning.
_pinnings: weakref.WeakValueDictionary[tuple[int, int], _core.Block] = weakref.WeakValueDictionary()
_pinning = threading.RLock()


def pin(device: _core.Device, owner: object, start: int, size: int) -> SharedMemory:
    """Pin and map host memory, and hold its `owner`, for as long as the result lasts."""
    with _pinning:
        around = [block for (low, high), block in _pinnings.items() if low <= start and start + size <= high]
        if not around:
            around.append(_core.Block._registered(device.id, start, size, owner))
            _pinnings[start, start + size] = around[0]
        return SharedMemory._registered(device.id, start, size, (owner, around[0]))._describe(None)


def pinnings_under(array: NDArray[Any]) -> list[_core.Block]:
    """What must last for the array to stay pinned, if `pin` has made it so."""
    start, end = host_memory_extents(array)
    with _pinning:
        return [block for (low, high), block in _pinnings.items() if low < end and start < high]


def _as_host_array(obj: Any) -> NDArray[Any]:
    if isinstance(obj, np.ndarray | np.void):
        return np.asarray(obj)
    try:
        return np.asarray(memoryview(obj))
    except TypeError:
        raise TypeError(
            f"expected a NumPy array or a buffer on the host, not a {type(obj).__name__}"
        ) from None


def host_pointer(obj: Any, readonly: bool = False) -> int:
    return obj if isinstance(obj, int) else int(_as_host_array(obj).ctypes.data)


def _bounds(
    first: int, shape: Sequence[int], strides: Sequence[int] | None, itemsize: int
) -> tuple[int, int]:
    """The lowest byte, and the one after the highest. With no strides there are no gaps."""
    if 0 in shape or strides is None:
        return first, first + math.prod(shape) * itemsize
    reaches = [stride * (length - 1) for length, stride in zip(shape, strides, strict=True)]
    return first + sum(min(r, 0) for r in reaches), first + sum(max(r, 0) for r in reaches) + itemsize


def memory_size_from_info(shape: Sequence[int], strides: Sequence[int] | None, itemsize: int) -> int:
    low, high = _bounds(0, shape, strides, itemsize)
    return high - low


def host_memory_extents(obj: Any) -> tuple[int, int]:
    """The address of the lowest byte, and the one after the highest."""
    array = _as_host_array(obj)
    return _bounds(array.ctypes.data, array.shape, array.strides, array.itemsize)


def host_memory_size(obj: Any) -> int:
    low, high = host_memory_extents(obj)
    return high - low


def is_device_memory(obj: object) -> bool:
    return bool(getattr(obj, "__cuda_memory__", False))


def require_device_memory(obj: object) -> None:
    if not is_device_memory(obj):
        raise TypeError(f"expected a device array or its gpu_data, not a {type(obj).__name__}")


def device_ctypes_pointer(obj: Any) -> Any:
    require_device_memory(obj)
    return obj.device_ctypes_pointer


def device_pointer(obj: Any) -> int:
    return 0 if obj is None else device_ctypes_pointer(obj).value or 0


def device_memory_size(devmem: Any) -> int:
    """The bytes from the first element to the end of the last."""
    require_device_memory(devmem)
    return int(getattr(devmem, "gpu_data", devmem).size)


def _check_size(size: int, available: int, side: str) -> None:
    if not 0 <= operator.index(size) <= available:
        raise ValueError(f"cannot use {size} bytes of {side} memory that has {available}")


def _device_bytes(obj: Any, size: int, writing: bool) -> _core.DeviceNDArray:
    _check_size(size, device_memory_size(obj), "device")
    if writing and not getattr(obj, "flags", {"WRITEABLE": True})["WRITEABLE"]:
        raise ValueError("the destination is read-only")
    return _core.DeviceNDArray(size, None, np.uint8, gpu_data=obj)


def _host_bytes(obj: Any, size: int) -> NDArray[np.uint8]:
    array = _as_host_array(obj)
    if not array.flags.forc:
        raise ValueError("a copy by the byte needs contiguous host memory")
    _check_size(size, array.nbytes, "host")
    return np.asarray(array).reshape(-1, order="A").view(np.uint8)[:size]


def host_to_device(dst: Any, src: Any, size: int, stream: Any = 0) -> None:
    _device_bytes(dst, size, True).copy_to_device(_host_bytes(src, size), stream)


def device_to_host(dst: Any, src: Any, size: int, stream: Any = 0) -> None:
    _device_bytes(src, size, False).copy_to_host(_host_bytes(dst, size), stream)


def device_to_device(dst: Any, src: Any, size: int, stream: Any = 0) -> None:
    _device_bytes(dst, size, True).copy_to_device(_device_bytes(src, size, False), stream)


def device_memset(dst: Any, val: int, size: int, stream: Any = 0) -> None:
    """With no stream, memory that the host reaches is set on return."""
    _device_bytes(dst, size, True).setitem(..., np.uint8(val & 0xFF), stream)
    if not stream and isinstance(dst, SharedMemory | np.ndarray):
        _core.Stream(0).synchronize()
