"""Streams and events, as cuda.core spells them. They are heddle.cuda's too, under other method names."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Self, SupportsInt

from heddle import _core

if TYPE_CHECKING:
    from heddle.core._device import Context, Device
    from heddle.core._ipc import IPCEventDescriptor
    from heddle.core._partitions import DeviceResources
    from heddle.core._stream_options import EventOptions
    from heddle.core.graph import GraphBuilder

LEGACY_HANDLE, PER_THREAD_HANDLE = 1, 2


class _OnDevice:
    """What streams and events share. The driver's object goes with the last reference, not with `close`."""

    __slots__ = ()
    _closed = False
    _green_context: Context | None = None

    if TYPE_CHECKING:

        @property
        def _device_id(self) -> int: ...

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError(f"a {cls.__name__} cannot be instantiated directly: a Device creates it")

    def close(self) -> None:
        """Forbid further use. Work that is pending goes on."""
        vars(self)["_closed"] = True

    @property
    def is_closed(self) -> bool:
        return self._closed

    @property
    def device(self) -> Device:
        from heddle.core._device import Device

        return Device(self._device_id)

    @property
    def context(self) -> Context:
        return self._green_context or self.device._own_context

    def _open(self) -> Self:
        if self._closed:
            raise RuntimeError(f"the {type(self).__name__} has been closed")
        return self


class Event(_OnDevice, _core.Event):
    """A point in a stream's work. `end - start` is the milliseconds between two, and waits for both."""

    _timing_enabled = _blocking_sync = False
    _payload = b""  # the handle of an IPC-enabled event

    @classmethod
    def _create(cls, device_id: int, options: EventOptions | dict[str, Any] | None) -> Self:
        if options is None:
            return _core.Event.__new__(cls, False, device=device_id)
        from heddle.core._stream_options import EventOptions
        from heddle.core._utils.cuda_utils import as_options

        options = as_options(EventOptions, options)
        if options.ipc_enabled and options.timing_enabled:
            raise TypeError("IPC-enabled events cannot use timing")
        if options.ipc_enabled:
            self, payload = cls._shareable(device_id)
            self._payload = payload
        else:
            self = _core.Event.__new__(cls, bool(options.timing_enabled), device=device_id)
        self._timing_enabled, self._blocking_sync = bool(options.timing_enabled), bool(options.blocking_sync)
        return self

    @classmethod
    def from_ipc_descriptor(cls, ipc_descriptor: IPCEventDescriptor) -> Self:
        """Another process's event, on the current device."""
        from heddle.core._device import Device
        from heddle.core._ipc import IPCEventDescriptor

        if not isinstance(ipc_descriptor, IPCEventDescriptor):
            raise TypeError(f"expected an Event's ipc_descriptor, not a {type(ipc_descriptor).__name__}")
        self = cls._opened(Device().id, ipc_descriptor.payload)
        self._payload, self._blocking_sync = ipc_descriptor
        return self

    @property
    def ipc_descriptor(self) -> IPCEventDescriptor:
        """What another process opens it by. Keep the event for as long as that process uses it."""
        from heddle.core._ipc import IPCEventDescriptor

        if not self._open()._payload:
            raise RuntimeError("Event is not IPC-enabled: give it the option ipc_enabled=True")
        return IPCEventDescriptor(self._payload, self._blocking_sync)

    def __reduce__(self) -> tuple[Any, ...]:
        from heddle.core._ipc import open_event, pickled

        if not self._payload:
            raise TypeError("only an IPC-enabled Event can be pickled")
        return pickled(open_event, self.ipc_descriptor)

    def sync(self) -> None:
        """Wait for the event, and report what the device's kernels raised."""
        self._open().synchronize()

    @property
    def is_done(self) -> bool:
        return self._open().query()

    @property
    def is_timing_enabled(self) -> bool:
        return self._timing_enabled

    @property
    def is_blocking_sync(self) -> bool:
        return self._blocking_sync

    @property
    def is_ipc_enabled(self) -> bool:
        return bool(self._payload)

    def __sub__(self, other: Event) -> float:
        if not isinstance(other, Event):
            return NotImplemented
        if not (self._open().is_timing_enabled and other._open().is_timing_enabled):
            raise RuntimeError("Both Events must be created with timing enabled: use timing_enabled=True")
        return other.elapsed_time(self)


class Stream(_OnDevice, _core.Stream):
    """A queue of work on a device. Get one from `Device.create_stream` or `Stream.from_handle`."""

    @classmethod
    def _create(cls, handle: int | None, **options: Any) -> Self:
        return _core.Stream.__new__(cls, handle, **options)

    @staticmethod
    def from_handle(handle: SupportsInt) -> Stream:
        """Another library's stream, on the current device. That library must keep it alive."""
        return Stream._create(int(handle))

    def close(self) -> None:
        """Forbid further use, unless it is a default stream. Work that is pending goes on."""
        if int(self) > PER_THREAD_HANDLE:
            super().close()

    def sync(self) -> None:
        """Wait for the stream's work, and report what the device's kernels raised."""
        self._open().synchronize()

    def record(
        self, event: Event | None = None, options: EventOptions | dict[str, Any] | None = None
    ) -> Event:
        """Mark the point that the stream has been given work up to, with `event` or with a new one."""
        if event is None:
            event = Event._create(self._device_id, options)
        _core.Event.record(event._open() if isinstance(event, Event) else event, self._open())
        return event

    def wait(self, event_or_stream: object) -> None:
        """Make later work wait for an event, or for the work so far on another stream. The host goes on."""
        if isinstance(event_or_stream, Event):
            event_or_stream._open()
        if isinstance(event_or_stream, _core.Event):
            event_or_stream.wait(self._open())
        else:
            self._open()._follow(as_stream(event_or_stream))

    def create_graph_builder(self) -> GraphBuilder:
        """A builder that records this stream's work."""
        from heddle.core.graph import GraphBuilder

        return GraphBuilder._create(self._open())

    @property
    def resources(self) -> DeviceResources:
        return self.context.resources

    @property
    def is_nonblocking(self) -> bool:
        return self._describe()[0]

    @property
    def priority(self) -> int:
        return self._describe()[1]


# Each is the stream of whichever device the work is on.
LEGACY_DEFAULT_STREAM = Stream._create(LEGACY_HANDLE)
PER_THREAD_DEFAULT_STREAM = Stream._create(PER_THREAD_HANDLE)


def default_stream() -> Stream:
    """The legacy default stream, unless cuda.core's variable asks for each thread's own."""
    setting = os.environ.get("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", "").strip()
    return PER_THREAD_DEFAULT_STREAM if setting.lstrip("+-0")[:1].isdigit() else LEGACY_DEFAULT_STREAM


def as_stream(stream: Any, device_id: int = -1) -> _core.Stream:
    """Any library's stream. One that has no device of its own is on that one, or on the current one."""
    if stream is None:
        stream = default_stream()
    if not isinstance(stream, _core.Stream):
        if hasattr(stream, "_as_stream"):  # a GraphBuilder
            return as_stream(stream._as_stream())
        return Stream._create(_core.stream_handle(stream), owner=stream, device=device_id)
    if isinstance(stream, Stream) and stream._closed:
        raise RuntimeError("the Stream has been closed")
    if device_id != -1 and (stream is LEGACY_DEFAULT_STREAM or stream is PER_THREAD_DEFAULT_STREAM):
        return Stream._create(int(stream), device=device_id)
    return stream
