"""Device memory that other processes open."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from heddle import _core
from heddle.cuda.cudadrv import _memory
from heddle.cuda.cudadrv._pointer import MemoryPointer

_PICKLE_VERSION = 1

# The driver does not let a process open its own handles. By handle, offset and size.
_exported: weakref.WeakValueDictionary[tuple[bytes, int, int], Any] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_exported.clear)


class IpcHandle:
    """Names `size` bytes of device memory, `offset` bytes into an allocation. It can be pickled.

    The process that made it must keep the memory, or this object, until the others have closed theirs.
    """

    def __init__(
        self, base: Any, handle: Any, size: int, source_info: bytes | None = None, offset: int = 0
    ) -> None:
        self.base = base
        self.handle = SimpleNamespace(reserved=bytes(getattr(handle, "reserved", handle)))
        self.size = int(size)
        self.source_info = source_info  # the GPU's UUID
        self.offset = int(offset)
        self._opened: MemoryPointer | None = None

    def _device(self, context: Any) -> _core.Device:
        """A device on the GPU that has the memory."""
        devices = [
            context.device if context else _core.get_current_device(),
            *map(_core.Device, range(_core.device_count())),
        ]
        for device in devices:
            if not device.is_gpu or self.source_info in (None, device._uuid):
                return device
        raise RuntimeError("the memory is on a GPU that this process cannot see")

    def open(self, context: Any = None) -> MemoryPointer:
        """Map the memory into this process. It stays on its own GPU."""
        if self._opened is not None:
            raise ValueError("IpcHandle is already opened")
        own: MemoryPointer | None = _exported.get((self.handle.reserved, self.offset, self.size))
        if own is None:
            block = _core.Block._opened(self._device(context).id, self.handle.reserved)
            own = MemoryPointer(context, block._address, block._size, block).view(
                self.offset, self.offset + self.size
            )
        self._opened = own
        return own

    open_direct = open

    def open_staged(self, context: Any) -> MemoryPointer:
        """A copy of the memory, on the context's device."""
        copy: MemoryPointer = context.memalloc(self.size)
        _memory.device_to_device(copy, self.open(context), self.size)
        return copy

    def open_array(
        self, context: Any, shape: Any, dtype: DTypeLike, strides: Any = None
    ) -> _core.DeviceNDArray:
        """As open(), but gives an array whose lowest byte is the handle's first."""
        shape = tuple(map(int, np.ravel(shape)))
        low, high = _memory._bounds(0, shape, strides, np.dtype(dtype).itemsize)
        if high - low > self.size:
            raise ValueError(f"the array needs {high - low} bytes, but the IPC handle has {self.size}")
        return _core.DeviceNDArray(shape, strides, dtype, gpu_data=self.open(context).view(-low))

    def close(self) -> None:
        """Wait for the device, so that other processes see the writes. Arrays keep the memory mapped."""
        if self._opened is None:
            raise ValueError("IpcHandle not opened")
        self._opened = None
        for device in map(_core.Device, range(_core.device_count())):
            if device._is_open:
                device._synchronize()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (_PICKLE_VERSION, self.handle.reserved, self.size, self.source_info, self.offset)


class IpcArrayHandle:
    """Names a device array for another process, which opens it with `with`. It can be pickled."""

    def __init__(self, ipc_handle: IpcHandle, array_desc: dict[str, Any]) -> None:
        self._ipc_handle = ipc_handle
        self._array_desc = array_desc

    def open(self) -> _core.DeviceNDArray:
        return self._ipc_handle.open_array(None, **self._array_desc)

    def close(self) -> None:
        self._ipc_handle.close()

    __enter__ = open

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild_for_array, (_PICKLE_VERSION, self._ipc_handle, self._array_desc)


def _check_version(version: int) -> None:
    if version != _PICKLE_VERSION:
        raise ValueError(
            f"this IPC handle was pickled in format {version}, and heddle reads format {_PICKLE_VERSION}"
        )


def _rebuild(version: int, *fields: Any) -> IpcHandle:
    _check_version(version)
    return IpcHandle(None, *fields)


def _rebuild_for_array(version: int, *fields: Any) -> IpcArrayHandle:
    _check_version(version)
    return IpcArrayHandle(*fields)


def export(memory: Any) -> IpcHandle:
    """It waits for the device, since the other process cannot."""
    whole = MemoryPointer(None, _memory.device_pointer(memory), _memory.device_memory_size(memory), memory)
    if not whole.size:
        raise ValueError("an empty array has no memory to share")
    device = _core.Device(_memory._device_bytes(whole, whole.size, False)._device_id)
    handle, offset = device._ipc_export(whole.device_pointer_value)
    device._synchronize()
    key = handle, offset, whole.size
    return IpcHandle(_exported.setdefault(key, whole), handle, whole.size, device._uuid, offset)


def export_array(array: _core.DeviceNDArrayBase) -> IpcArrayHandle:
    low, high = _memory._bounds(array._address(), array.shape, array.strides, array.itemsize)
    layout = {"shape": array.shape, "strides": array.strides, "dtype": array.dtype}
    return IpcArrayHandle(export(MemoryPointer(None, low, high - low, array)), layout)


@contextlib.contextmanager
def open_ipc_array(
    handle: Any, shape: Any, dtype: DTypeLike, strides: Any = None, offset: int = 0
) -> Iterator[_core.DeviceNDArray]:
    """Open the 64 bytes of a CUipcMemHandle as an array, for a `with` block."""
    shape = tuple(map(int, np.ravel(shape)))
    size = _memory.memory_size_from_info(shape, strides, np.dtype(dtype).itemsize)
    layout = {"shape": shape, "strides": strides, "dtype": dtype}
    with IpcArrayHandle(IpcHandle(None, handle, size, offset=offset), layout) as array:
        yield array
