"""What travels between processes to share pools, buffers and events. Each pickle starts with its format."""

from __future__ import annotations

import os
import uuid
import weakref
from multiprocessing import reduction
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from collections.abc import Callable

    from heddle.core._memory import Buffer
    from heddle.core._resources import _ShareableResource
    from heddle.core._stream import Event

_FORMAT = 1

registry: weakref.WeakValueDictionary[uuid.UUID, _ShareableResource] = weakref.WeakValueDictionary()


def pickled(make: Callable[..., object], *state: object) -> tuple[Any, ...]:
    """The result of a `__reduce__`."""
    return _unpickle, (_FORMAT, make, *state)


def _unpickle(version: int, make: Callable[..., object], *state: object) -> object:
    if version != _FORMAT:
        raise ValueError(f"this IPC handle was pickled in format {version}, which needs a newer heddle")
    return make(*state)


class IPCBufferDescriptor(NamedTuple):
    """Says which of a pool's buffers is meant. Give it to `Buffer.from_ipc_descriptor`."""

    payload: bytes
    size: int

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled(IPCBufferDescriptor, *self)


class IPCEventDescriptor(NamedTuple):
    """Stands for an event. Give it to `Event.from_ipc_descriptor`."""

    payload: bytes
    is_blocking_sync: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return pickled(IPCEventDescriptor, *self)


class IPCAllocationHandle:
    """A pool's file descriptor. multiprocessing can send it, but a plain pickle cannot."""

    def __init__(self, file: int, name: uuid.UUID | None) -> None:
        self._file, self.uuid = file, name
        self.close = weakref.finalize(self, os.close, file)

    @property
    def is_closed(self) -> bool:
        return not self.close.alive

    @property
    def handle(self) -> int:
        return -1 if self.is_closed else self._file

    def __int__(self) -> int:
        if self.is_closed:
            raise ValueError("the IPCAllocationHandle has been closed")
        return self._file

    def __reduce__(self) -> Any:
        raise TypeError("an IPCAllocationHandle is a file descriptor: send it with multiprocessing")


def find_resource(name: uuid.UUID) -> _ShareableResource:
    resource = registry.get(name)
    if resource is None or resource.is_closed:
        raise RuntimeError(
            f"Memory resource {name} was not found: send it to this process with multiprocessing, or map it "
            "with from_allocation_handle() and register() it"
        )
    return resource


def open_buffer(resource: _ShareableResource, descriptor: IPCBufferDescriptor) -> Buffer:
    return resource._open(descriptor)


def open_event(descriptor: IPCEventDescriptor) -> Event:
    from heddle.core._stream import Event

    return Event.from_ipc_descriptor(descriptor)


def _receive_handle(duplicate: Any, name: uuid.UUID | None) -> IPCAllocationHandle:
    return IPCAllocationHandle(duplicate.detach(), name)


def _receive_resource(kind: str, device_id: int, handle: IPCAllocationHandle) -> _ShareableResource:
    from heddle.core._resources import DeviceMemoryResource, PinnedMemoryResource

    if kind == "pinned":
        return PinnedMemoryResource.from_allocation_handle(handle)
    return DeviceMemoryResource.from_allocation_handle(device_id, handle)


def _send_handle(handle: IPCAllocationHandle) -> tuple[Any, ...]:
    return pickled(_receive_handle, reduction.DupFd(int(handle)), handle.uuid)


def _send_resource(resource: _ShareableResource) -> tuple[Any, ...]:
    return pickled(_receive_resource, resource._kind, resource.device_id, resource.allocation_handle)


def let_multiprocessing_send(resource: _ShareableResource) -> None:
    """multiprocessing then sends the pool's file descriptor, where a plain pickle has only its name."""
    reduction.ForkingPickler.register(type(resource), _send_resource)
    reduction.ForkingPickler.register(IPCAllocationHandle, _send_handle)
