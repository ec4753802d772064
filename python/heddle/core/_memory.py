"""Buffers, and the base of the resources that allocate them. A Buffer is a one-dimensional array of bytes."""

from __future__ import annotations

import operator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from heddle import _core
from heddle.core import _copy
from heddle.core._stream import as_stream, default_stream

if TYPE_CHECKING:
    from heddle.core._copy_options import CopyOptions
    from heddle.core._ipc import IPCBufferDescriptor
    from heddle.core._resources import _ShareableResource
    from heddle.core.typing import DevicePointerType


class MemoryResource:
    """The base of allocators. A subclass's `allocate` returns `Buffer.from_handle(ptr, size, mr=self)`."""

    def allocate(self, size: int, *, stream: Any = None) -> Buffer:
        """A buffer that is ready for work on `stream`, or on the default stream."""
        raise TypeError(f"{type(self).__name__} must define allocate()")

    def deallocate(self, ptr: DevicePointerType, size: int, *, stream: Any = None) -> None:
        """Called once the buffer and its views are gone, and heddle's work on them is done."""
        raise TypeError(f"{type(self).__name__} must define deallocate()")

    @property
    def is_device_accessible(self) -> bool:
        raise TypeError(f"{type(self).__name__} must define is_device_accessible")

    @property
    def is_host_accessible(self) -> bool:
        raise TypeError(f"{type(self).__name__} must define is_host_accessible")

    @property
    def is_managed(self) -> bool:
        return False

    @property
    def device_id(self) -> int:
        """The number of its device, or -1."""
        raise TypeError(f"{type(self).__name__} must define device_id")


class _Allocation:
    """Gives memory back to a user's resource. Every array over the memory holds it."""

    def __init__(self, resource: MemoryResource, ptr: DevicePointerType, size: int, stream: object) -> None:
        self.resource, self.ptr, self.size, self.stream = resource, ptr, size, stream

    def __del__(self) -> None:
        self.resource.deallocate(self.ptr, self.size, stream=self.stream)


def _is_readonly(owner: Any) -> bool:
    if isinstance(owner, np.ndarray):
        return not owner.flags.writeable
    with suppress(TypeError, ValueError, BufferError), memoryview(owner) as view:
        return view.readonly
    return False


def _as_buffer(given: object) -> Buffer:
    if not isinstance(given, Buffer):
        raise TypeError(f"expected a Buffer, not a {type(given).__name__}")
    return given


def _as_shareable(resource: Any) -> _ShareableResource:
    if not getattr(resource, "is_ipc_enabled", False):
        raise RuntimeError("Memory resource is not IPC-enabled: give it the option ipc_enabled=True")
    shareable: _ShareableResource = resource
    return shareable


def _as_pattern(value: Any) -> bytes:
    wanted = "a pattern must be an int from 0 to 255, or bytes such as those of np.float32(x)"
    try:
        return value.to_bytes(1) if isinstance(value, int) else memoryview(value).tobytes()
    except (OverflowError, TypeError) as error:
        raise type(error)(f"{wanted}, not {value!r}") from None


class Buffer:
    """A run of bytes, from a memory resource or at an address. DLPack and kernels see an array of int8."""

    _address: int | None  # None for memory of our own, whose address must not get out unnoticed
    _closed: bool
    _keeper: object
    _owner: object
    _resource: MemoryResource | None
    _size: int
    _descriptor: IPCBufferDescriptor | None = None
    _is_mapped = False

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError("a Buffer cannot be instantiated directly: use allocate() or Buffer.from_handle()")

    @classmethod
    def _create(cls, address: int | None, size: int, resource: MemoryResource | None, owner: object) -> Self:
        self = object.__new__(cls)
        self._address, self._size, self._resource, self._closed = address, size, resource, False
        self._owner = self._keeper = owner
        return self

    @classmethod
    def _over(cls, resource: MemoryResource | None, array: _copy.AnyArray, keeper: object) -> Self:
        """Memory of heddle's own. `keeper` is let go of when the buffer is closed."""
        self = cls._create(None, array.size, resource, None)
        self._heddle_array, self._keeper = array, keeper
        return self

    @classmethod
    def from_handle(
        cls,
        ptr: DevicePointerType,
        size: int,
        mr: MemoryResource | None = None,
        owner: object = None,
        *,
        stream: object = None,
    ) -> Self:
        """The bytes at an address of any kind: a device's, managed, pinned or pageable.

        The buffer keeps `owner` alive, or else in the end calls `mr.deallocate` on `stream`.
        """
        if mr is not None and owner is not None:
            raise ValueError("owner and memory resource cannot be both specified together")
        address, size = int(getattr(ptr, "value", ptr) or 0), operator.index(size)
        if address < 0 or size < 0:
            raise ValueError(f"an address and a size cannot be negative, but these are {address} and {size}")
        self = cls._create(address, size, mr, owner)
        if mr is not None:
            self._keeper = _Allocation(mr, ptr, size, default_stream() if stream is None else stream)
        return self

    @staticmethod
    def from_ipc_descriptor(
        mr: MemoryResource, ipc_descriptor: IPCBufferDescriptor, *, stream: object = None
    ) -> Buffer:
        """Another process's buffer, from the resource that maps its pool. It is ready for every stream."""
        as_stream(stream)
        return _as_shareable(mr)._open(ipc_descriptor)

    @property
    def ipc_descriptor(self) -> IPCBufferDescriptor:
        """What another process opens it by. Keep the buffer until that process has closed its own."""
        if self._closed:
            raise RuntimeError("the Buffer has been closed")
        if self._descriptor is None:
            self._descriptor = _as_shareable(self._resource)._describe(self)
        return self._descriptor

    @property
    def is_mapped(self) -> bool:
        """Whether it is another process's."""
        return self._is_mapped

    @cached_property
    def _heddle_array(self) -> _copy.AnyArray:
        """An address is checked only when it is used, since programs wrap some that they never use."""
        if self._closed:
            raise RuntimeError("the Buffer has been closed")
        return _core._bytes_at(self._address or 0, self._size, self._keeper, _is_readonly(self._owner))

    def set_deallocation_stream(self, stream: object) -> None:
        """Choose the stream for a user's resource to deallocate on. heddle's own need none."""
        queue = as_stream(stream)
        if isinstance(self._keeper, _Allocation):
            self._keeper.stream = queue

    def close(self, stream: object = None) -> None:
        """Let go of the memory. It is reused once no view is left, and the work on it is done."""
        if stream is not None:
            self.set_deallocation_stream(stream)
        self._closed, self._address, self._size = True, 0, 0
        self._keeper = self._owner = self._resource = None
        vars(self).pop("_heddle_array", None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def copy_to(
        self, dst: Buffer | None = None, *, stream: object, options: CopyOptions | None = None
    ) -> Buffer:
        """Copy into `dst`, or into a new buffer from the same resource, and return that.

        The host waits only if either side is pageable.
        """
        source = self._heddle_array
        if dst is None:
            if self._resource is None:
                raise ValueError("a destination buffer must be provided: this one has no memory_resource")
            dst = self._resource.allocate(source.size, stream=stream)
        _as_buffer(dst).copy_from(self, stream=stream, options=options)
        return dst

    def copy_from(self, src: Buffer, *, stream: object, options: CopyOptions | None = None) -> None:
        """Copy `src`, which has the same size, into this one. The host waits only if either is pageable."""
        to, source = self._heddle_array, _as_buffer(src)._heddle_array
        if to.size != source.size:
            raise ValueError(f"buffer sizes mismatch: cannot copy {source.size} bytes into {to.size}")
        if options is not None and not hasattr(options, "_finish"):
            raise TypeError(f"options must be a CopyOptions, not a {type(options).__name__}")
        _copy.copy(to, source, queue := as_stream(stream))
        if options is not None:
            options._finish(queue)

    def fill(self, value: Any, *, stream: object) -> None:
        """Repeat a pattern: an int from 0 to 255, or 1, 2, 4 or 8 bytes such as a NumPy scalar's."""
        pattern, array = _as_pattern(value), self._heddle_array
        if len(pattern) not in (1, 2, 4, 8) or array.size % len(pattern):
            raise ValueError(
                f"a pattern must be 1, 2, 4 or 8 bytes that divide the size {array.size}, not {len(pattern)}"
            )
        item = np.frombuffer(pattern, f"u{len(pattern)}")[0]
        queue = as_stream(stream)
        if isinstance(array, np.ndarray):
            queue.synchronize()
            _core._store_on_host(array.view(item.dtype), item)
        else:
            worker = _copy.stream_for(array, queue)
            array.view(item.dtype).setitem(..., item, worker)
            if worker is not queue:
                queue._follow(worker)

    def __dlpack__(self, **request: Any) -> object:
        return _core.StridedView.from_dlpack(self, -1).__dlpack__(**request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._heddle_array.__dlpack_device__()

    @property
    def handle(self) -> int:
        """The address, or 0 if it is empty or closed."""
        if self._address is None and isinstance(array := self._heddle_array, _core.DeviceNDArray):
            return array._address()
        return self._address or 0

    @property
    def size(self) -> int:
        return self._size

    @property
    def memory_resource(self) -> MemoryResource | None:
        return self._resource

    @property
    def owner(self) -> object:
        return self._owner

    @property
    def is_closed(self) -> bool:
        return self._closed

    @property
    def device_id(self) -> int:
        """The number of its device, or -1 for the host's memory."""
        if self._resource is not None:
            return self._resource.device_id
        array = self._heddle_array
        return -1 if isinstance(array, np.ndarray) or _copy.is_on_host(array) else array._device_id

    @property
    def is_device_accessible(self) -> bool:
        return self._kind() != "pageable" if self._resource is None else self._resource.is_device_accessible

    @property
    def is_host_accessible(self) -> bool:
        return self._kind() != "device" if self._resource is None else self._resource.is_host_accessible

    @property
    def is_managed(self) -> bool:
        return self._kind() == "managed" if self._resource is None else self._resource.is_managed

    def _kind(self) -> str:
        return _core._memory_kind(self._heddle_array)

    def __reduce__(self) -> Any:
        if not getattr(self._resource, "is_ipc_enabled", False):
            raise TypeError("only an IPC-enabled Buffer can be pickled or copied in this way: use copy_to()")
        from heddle.core._ipc import open_buffer, pickled

        return pickled(open_buffer, self._resource, self.ipc_descriptor)

    def __repr__(self) -> str:
        return "<Buffer, closed>" if self._closed else f"<Buffer of {self._size} bytes>"
