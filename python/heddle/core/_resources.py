"""heddle's own memory resources. Without options they share its memory, and with them each has a pool."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, SupportsInt

from heddle import _core
from heddle.core import _pools
from heddle.core._memory import Buffer, MemoryResource
from heddle.core._stream import as_stream
from heddle.core._watched_set import WatchedSet

if TYPE_CHECKING:
    from uuid import UUID
    from weakref import WeakValueDictionary

    from heddle.core._copy import AnyArray
    from heddle.core._device import Device
    from heddle.core._file_pool import FilePool
    from heddle.core._ipc import IPCAllocationHandle, IPCBufferDescriptor
    from heddle.core._managed import ManagedBuffer
    from heddle.core._memory_options import (
        DeviceMemoryResourceOptions,
        ManagedMemoryResourceOptions,
        PinnedMemoryResourceOptions,
    )
    from heddle.core.typing import DevicePointerType, ManagedMemoryLocationType


def _device(device_id: Any = None) -> Device:
    from heddle.core._device import Device

    return Device(device_id)


def _read_options(name: str, given: object) -> Any:
    from heddle.core import _memory_options
    from heddle.core._utils.cuda_utils import as_options

    return as_options(getattr(_memory_options, name), given)


class PoolAttributes:
    """A pool's settings, and its bytes in use and in reserve: now (`_current`), and at the most (`_high`)."""

    def __init__(self, pool: _pools.Pool) -> None:
        self._pool = pool

    def __getattr__(self, name: str) -> int:
        if name not in (*_pools.FLAGS, *_pools.AMOUNTS):
            raise AttributeError(f"a pool has no attribute {name!r}")
        value = self._pool.attribute(name)
        return bool(value) if name in _pools.FLAGS else int(value)

    def __dir__(self) -> list[str]:
        return [*_pools.FLAGS, *_pools.AMOUNTS]

    def __repr__(self) -> str:
        return f"PoolAttributes({', '.join(f'{name}={getattr(self, name)}' for name in dir(self))})"


class OwnResource(MemoryResource):
    """What heddle's resources share. Their buffers give their memory back by themselves."""

    _kind: str
    _device_id = -1

    def _queue_for(self, stream: object) -> _core.Stream:
        queue = as_stream(stream, self._device_id)
        if self._device_id not in (-1, queue._device_id):
            raise ValueError(
                f"the stream belongs to device {queue._device_id}, but the memory to device {self._device_id}"
            )
        return queue

    def deallocate(self, ptr: DevicePointerType, size: int, stream: Any = None) -> None:
        raise ValueError(f"a {type(self).__name__} takes memory back only when its Buffer is closed")

    @property
    def is_device_accessible(self) -> bool:
        return True

    @property
    def is_host_accessible(self) -> bool:
        return self._kind != "device"

    @property
    def is_managed(self) -> bool:
        return self._kind == "managed"

    @property
    def device_id(self) -> int:
        return self._device_id


class _PoolResource(OwnResource):
    _open_pool: _pools.Pool | None
    _is_owned = _is_mapped = False
    _handle: IPCAllocationHandle | None = None

    @property
    def _pool(self) -> _pools.Pool:
        if self._open_pool is None:
            raise RuntimeError(f"the {type(self).__name__} has been closed")
        return self._open_pool

    def allocate(self, size: int, stream: Any = None) -> Buffer:
        if self._is_mapped:
            raise TypeError("Cannot allocate from a mapped IPC-enabled memory resource: only its owner can")
        return Buffer._over(self, *self._pool.allocate(size, self._queue_for(stream)))

    def close(self) -> None:
        """Let go of a pool of its own, which lasts until its buffers are gone too."""
        if self._is_owned:
            self._open_pool = None
        if self._handle is not None:
            self._handle.close()

    @property
    def is_closed(self) -> bool:
        return self._open_pool is None

    @property
    def attributes(self) -> PoolAttributes:
        return PoolAttributes(self._pool)

    @property
    def handle(self) -> int:
        """The CUmemoryPool. Without options, it is the device's current one, which heddle does not use."""
        return self._pool.handle(self._device_id)

    @property
    def is_handle_owned(self) -> bool:
        return self._is_owned

    @property
    def is_ipc_enabled(self) -> bool:
        return self._handle is not None

    @property
    def is_mapped(self) -> bool:
        """Whether it stands for another process's pool, and so cannot allocate."""
        return self._is_mapped

    @property
    def uuid(self) -> UUID | None:
        """What every process knows an IPC-enabled pool by."""
        return None if self._handle is None else self._handle.uuid


class _ShareableResource(_PoolResource):
    _shared: WeakValueDictionary[IPCBufferDescriptor, AnyArray]  # so that no buffer is opened twice

    def _make_pool(
        self, device: Device, place: tuple[int, int] | None, shareable: bool, max_size: int
    ) -> None:
        """With no `place`, the driver has no such pool."""
        if operator.index(max_size) < 0:
            raise ValueError(f"max_size cannot be negative, got {max_size}")
        self._is_owned = True
        if device.is_gpu and place:
            self._open_pool = _pools.DriverPool(
                self._kind, _core.DriverPool(device.id, place, shareable, max_size)
            )
        elif shareable:
            from heddle.core._file_pool import FilePool

            self._open_pool = FilePool(self._kind, device.id, max_size)
        else:
            self._open_pool = _pools.Pool(self._kind, max_size)
        self._admit_all_to_the_host()
        if shareable:
            from uuid import uuid4

            self._enable_ipc(self._shareable_pool.export(), uuid4())

    @classmethod
    def _import(cls, device: Device, handle: SupportsInt) -> Self:
        import os

        from heddle.core import _file_pool, _ipc

        name = getattr(handle, "uuid", None)
        known = _ipc.registry.get(name) if name else None
        if isinstance(known, cls) and not known.is_closed:
            return known
        self, file, on_host = cls.__new__(cls), int(handle), cls._kind == "pinned"
        self._is_owned = self._is_mapped = True
        self._device_id = -1 if on_host else device.id
        if device.is_gpu:
            self._open_pool = _pools.DriverPool(
                cls._kind, _core.DriverPool.imported(device.id, on_host, file)
            )
        else:
            self._open_pool = _file_pool.FilePool(cls._kind, device.id, file=file)
        self._admit_all_to_the_host()
        self._enable_ipc(os.dup(file), name)
        return self

    def _admit_all_to_the_host(self) -> None:
        """Every device's kernels can use any other pinned memory."""
        if self._kind == "pinned" and isinstance(self._pool, _pools.DriverPool):
            for visitor in range(_core.device_count()):
                self._pool.admit(-1, visitor, True)

    def _enable_ipc(self, file: int, name: UUID | None) -> None:
        from weakref import WeakValueDictionary

        from heddle.core import _ipc

        self._handle, self._shared = _ipc.IPCAllocationHandle(file, name), WeakValueDictionary()
        _ipc.let_multiprocessing_send(self)
        if name is not None:
            _ipc.registry[name] = self

    @property
    def _shareable_pool(self) -> _pools.DriverPool | FilePool:
        return self._pool  # type: ignore[return-value]

    @property
    def allocation_handle(self) -> IPCAllocationHandle:
        """What `from_allocation_handle` takes in another process. It is closed with the resource."""
        if self._handle is None:
            raise RuntimeError("Memory resource is not IPC-enabled: give it the option ipc_enabled=True")
        if self.is_closed:
            raise RuntimeError(f"the {type(self).__name__} has been closed")
        return self._handle

    @staticmethod
    def from_registry(uuid: UUID) -> _ShareableResource:
        """The resource in this process that has that name."""
        from heddle.core._ipc import find_resource

        return find_resource(uuid)

    def register(self, uuid: UUID) -> _ShareableResource:
        """Name a mapped resource as its owner does, and return the first that has the name."""
        from heddle.core._ipc import registry

        handle, known = self.allocation_handle, registry.get(uuid)
        if known is not None and not known.is_closed:
            return known
        if handle.uuid not in (None, uuid):
            raise ValueError(f"the memory resource is registered already, as {handle.uuid}")
        handle.uuid, registry[uuid] = uuid, self
        return self

    def _describe(self, buffer: Buffer) -> IPCBufferDescriptor:
        from heddle.core._ipc import IPCBufferDescriptor

        if buffer.size == 0:
            return IPCBufferDescriptor(b"", 0)
        descriptor = IPCBufferDescriptor(self._shareable_pool.describe(buffer.handle), buffer.size)
        self._shared[descriptor] = buffer._heddle_array
        return descriptor

    def _open(self, descriptor: IPCBufferDescriptor) -> Buffer:
        from heddle.core._ipc import IPCBufferDescriptor

        if not isinstance(descriptor, IPCBufferDescriptor):
            raise TypeError(f"expected a Buffer's ipc_descriptor, not a {type(descriptor).__name__}")
        if descriptor.size == 0:
            array: AnyArray | None = _core._allocate_bytes(0, self._kind, self._queue_for(None))
        else:
            array = self._shared.get(descriptor)
        if array is None:
            if not self._is_mapped:
                raise ValueError("the descriptor is not of an open buffer in this memory resource")
            array = self._shared[descriptor] = self._shareable_pool.open(*descriptor)
        buffer = Buffer._over(self, array, None)
        buffer._descriptor, buffer._is_mapped = descriptor, self._is_mapped
        return buffer

    def __reduce__(self) -> tuple[Any, ...]:
        from heddle.core._ipc import find_resource, pickled

        if self.uuid is None:
            raise TypeError("only a registered, IPC-enabled memory resource can be pickled")
        return pickled(find_resource, self.uuid)


class DeviceMemoryResource(_ShareableResource):
    """A device's memory: from the pool of heddle.cuda's arrays, or with options from a new pool."""

    _kind = "device"

    def __init__(
        self, device_id: Device | int, options: DeviceMemoryResourceOptions | dict[str, Any] | None = None
    ) -> None:
        device = _device(device_id)
        self._device_id = device.id
        if options is None:
            self._open_pool = _pools.common_pool(self._kind, device.id)
        else:
            chosen = _read_options("DeviceMemoryResourceOptions", options)
            self._make_pool(device, (_pools.ON_GPU, device.id), chosen.ipc_enabled, chosen.max_size)

    @classmethod
    def from_allocation_handle(cls, device_id: Device | int, alloc_handle: SupportsInt) -> Self:
        """Map another process's pool, by its `allocation_handle` or a file descriptor of that."""
        return cls._import(_device(device_id), alloc_handle)

    @property
    def peer_accessible_by(self) -> WatchedSet[Device]:
        """The other devices whose CUDA C may follow addresses in the pool. Copies need no such leave."""
        pool = self._pool

        def admit(peer: Device, allowed: bool) -> None:
            if peer.id == self._device_id:
                raise ValueError(f"device {peer.id} owns the memory, and is no peer of its own")
            pool.admit(self._device_id, peer.id, allowed)

        return WatchedSet(pool.peers, lambda peer: _device(operator.index(peer)), admit)

    @peer_accessible_by.setter
    def peer_accessible_by(self, devices: Iterable[Device | int]) -> None:
        self.peer_accessible_by.replace(peer for peer in devices if int(peer) != self._device_id)


class PinnedMemoryResource(_ShareableResource):
    """Host memory that kernels reach too, and that copies need not wait for. Only options give it a pool."""

    _kind = "pinned"
    _numa_id = -1

    def __init__(self, options: PinnedMemoryResourceOptions | dict[str, Any] | None = None) -> None:
        if options is None:
            self._open_pool = _pools.common_pool(self._kind, -1)
            return
        chosen, device = _read_options("PinnedMemoryResourceOptions", options), _device()
        if chosen.numa_id is not None and operator.index(chosen.numa_id) < 0:
            raise ValueError(f"numa_id must be >= 0, got {chosen.numa_id}")
        place = (_pools.ON_HOST, 0) if device.properties.host_memory_pools_supported else None
        if chosen.numa_id is not None or chosen.ipc_enabled:  # the driver shares only a NUMA node's pool
            self._numa_id = (
                max(device.properties.host_numa_id, 0) if chosen.numa_id is None else chosen.numa_id
            )
            place = _pools.ON_NUMA_NODE, self._numa_id
        self._make_pool(device, place, chosen.ipc_enabled, chosen.max_size)

    @classmethod
    def from_allocation_handle(cls, alloc_handle: SupportsInt) -> Self:
        """Map another process's pool, by its `allocation_handle` or a file descriptor of that."""
        return cls._import(_device(), alloc_handle)

    @property
    def numa_id(self) -> int:
        """The host's NUMA node that the memory lies on, or -1 if the system chooses."""
        return self._numa_id


class LegacyPinnedMemoryResource(PinnedMemoryResource):
    """The same as PinnedMemoryResource."""


class ManagedMemoryResource(_PoolResource):
    """Memory that moves to whichever of the host and the devices uses it. It is not pooled."""

    _kind = "managed"
    _preferred: tuple[ManagedMemoryLocationType, int | None] | None = None

    def __init__(self, options: ManagedMemoryResourceOptions | dict[str, Any] | None = None) -> None:
        self._is_owned = options is not None
        self._open_pool = _pools.Pool(self._kind) if self._is_owned else _pools.common_pool(self._kind, -1)
        if options is not None:
            from heddle.core._managed import preference_of

            self._preferred = preference_of(_read_options("ManagedMemoryResourceOptions", options))

    def allocate(self, size: int, stream: Any = None) -> ManagedBuffer:
        from heddle.core._managed import Host, ManagedBuffer

        buffer = ManagedBuffer._over(self, *self._pool.allocate(size, as_stream(stream)))
        if self._preferred:
            kind, number = self._preferred
            buffer.preferred_location = _device(number) if kind == "device" else Host(number)
        return buffer

    @property
    def preferred_location(self) -> tuple[ManagedMemoryLocationType, int | None] | None:
        """The type and the number of the place where the memory would rather be, if there is one."""
        return self._preferred

    @property
    def device_id(self) -> int:
        kind, number = self._preferred or (None, None)
        return number if kind == "device" and number is not None else -1


class GraphMemoryResource(OwnResource):
    """A device's memory for the graph that a stream is building. That graph keeps it for every launch."""

    _kind = "device"

    def __init__(self, device_id: Device | int) -> None:
        self._device_id = _device(device_id).id
        self._pool = _pools.common_pool("graph", self._device_id)

    def allocate(self, size: int, *, stream: Any = None) -> Buffer:
        queue = self._queue_for(stream)
        if not _core.is_deferred(queue):
            raise RuntimeError(
                "GraphMemoryResource cannot perform memory operations on a non-capturing stream"
            )
        return Buffer._over(self, *self._pool.allocate(size, queue))

    @property
    def attributes(self) -> PoolAttributes:
        return PoolAttributes(self._pool)

    def trim(self) -> None:
        """Give the driver the memory that nothing uses, after a wait for the device."""
        _device(self._device_id)._flush()

    def close(self) -> None:
        """There is nothing to close."""
