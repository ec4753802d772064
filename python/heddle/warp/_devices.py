"""Devices, streams and events.

The default device is Warp's own idea, and may be "cpu". The current CUDA device is that of every front.
"""

from __future__ import annotations

import functools
import os
import threading
from typing import Any, NamedTuple

from heddle import _core
from heddle.warp._options import review, warn


class Device:
    """Where arrays lie and kernels run, from `get_device`. It equals its name.

    "cpu" is the host. With no GPU, each "cuda:N" is emulated.
    """

    __slots__ = ("_warp_stream", "alias", "ordinal")
    _warp_stream: Stream
    is_uva = is_primary = is_mempool_supported = is_mempool_enabled = has_context = has_stream = property(
        lambda self: self.is_cuda
    )

    def __init__(self, ordinal: int) -> None:
        self.ordinal, self.alias = ordinal, "cpu" if ordinal < 0 else f"cuda:{ordinal}"

    def __str__(self) -> str:
        return self.alias

    def __repr__(self) -> str:
        return repr(self.alias)

    def __hash__(self) -> int:
        return hash(self.alias)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str):
            return self.is_cuda and self is get_cuda_device() if other == "cuda" else other == self.alias
        return self is other

    def __reduce__(self) -> tuple[Any, ...]:
        return get_device, (self.alias,)

    @property
    def is_cpu(self) -> bool:
        return self.ordinal < 0

    @property
    def is_cuda(self) -> bool:
        return self.ordinal >= 0

    @property
    def _native(self) -> _core.Device:
        if self.is_cpu:
            raise RuntimeError('this needs a CUDA device, not "cpu"')
        return _core.Device(self.ordinal)

    @property
    def name(self) -> str:
        return self._native.name if self.is_cuda else "CPU"

    @property
    def arch(self) -> int:
        major, minor = self._native.compute_capability if self.is_cuda else (0, 0)
        return 10 * major + minor

    @property
    def sm_count(self) -> int:
        return self._attribute("MULTIPROCESSOR_COUNT")

    @property
    def max_shared_memory_per_block(self) -> int:
        return self._attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")

    def _attribute(self, name: str) -> int:
        return self._native._attribute(_core.attribute_numbers()[name]) if self.is_cuda else 0

    @property
    def context(self) -> int | None:
        return self._native._context if self.is_cuda else None

    @property
    def total_memory(self) -> int:
        return self._native._total_memory if self.is_cuda else _host_bytes("SC_PHYS_PAGES")

    @property
    def free_memory(self) -> int:
        return self._native._memory_info()[0] if self.is_cuda else _host_bytes("SC_AVPHYS_PAGES")

    @property
    def is_capturing(self) -> bool:
        if any(stream.device is self for stream in capturing):
            return True
        return (self.is_cpu or self._native._is_open) and self.stream.is_capturing

    @property
    def null_stream(self) -> Stream:
        return _null_stream(self)

    @property
    def stream(self) -> Stream:
        if not hasattr(self, "_warp_stream"):
            self._warp_stream = self.null_stream  # only now, since it opens the device
        return self._warp_stream

    @stream.setter
    def stream(self, stream: Stream) -> None:
        self.set_stream(stream)

    def set_stream(self, stream: Stream, sync: bool = True) -> None:
        """Makes one of its streams the current one. With `sync`, that first waits for the one before."""
        if not isinstance(stream, Stream) or stream.device is not self:
            raise RuntimeError(f"{stream!r} is not a stream of device {self}")
        if sync:
            stream.wait_stream(self.stream)
        self._warp_stream = stream

    def can_access(self, other: DeviceLike) -> bool:
        """Whether its kernels take that device's arrays."""
        return get_device(other) is self

    def make_current(self) -> None:
        """Makes it the current CUDA device of every front, but not Warp's default. "cpu" does nothing."""
        if self.is_cuda:
            self._native._select()


class _OperatorsCpu(Device):
    """The CPU in an operator's function, on a machine with a GPU. Its arrays are heddle's, as a GPU's are."""

    __slots__ = ()

    @property
    def is_cpu(self) -> bool:
        return False

    @property
    def is_cuda(self) -> bool:
        return True

    @property
    def _native(self) -> _core.Device:
        return _core.get_current_device()


DeviceLike = Device | str | None


def _host_bytes(pages: str) -> int:
    return os.sysconf(pages) * os.sysconf("SC_PAGE_SIZE")


class _Current(threading.local):
    """The class has the main thread's choice, which other threads follow until they make their own."""

    device: Device | None = None


current = _Current()
cpu, _operators_cpu = Device(-1), _OperatorsCpu(-1)
_known = {"cpu": cpu}
capturing: dict[Stream, list[Any]] = {}  # the graphs that capture_begin has begun on each stream


def _choose(device: Device | None) -> Device | None:
    """Returns this thread's own earlier choice. None stands for no choice."""
    earlier: Device | None
    if threading.current_thread() is threading.main_thread():
        earlier, _Current.device = _Current.device, device
    else:
        earlier = vars(current).pop("device", None)
        if device is not None:
            current.device = device
    return earlier


def get_cuda_device_count() -> int:
    """How many CUDA devices there are, emulated ones included."""
    return _core.device_count()


def get_cuda_device(ordinal: int | None = None) -> Device:
    """The device "cuda:N" of this number, or else the current CUDA device."""
    ordinal = _core.get_current_device().id if ordinal is None else ordinal
    return _operators_cpu if ordinal == -1 else get_device(f"cuda:{ordinal}")


def get_cuda_devices() -> list[Device]:
    """The CUDA devices, in the order of their numbers."""
    return [get_cuda_device(ordinal) for ordinal in range(get_cuda_device_count())]


def get_devices() -> list[Device]:
    """A list of "cpu" and then each CUDA device."""
    return [cpu, *get_cuda_devices()]


def get_preferred_device() -> Device:
    """The first GPU, or else "cpu"."""
    return get_cuda_device(0) if _core.Device(0).is_gpu else cpu


def get_device(ident: DeviceLike = None) -> Device:
    """The device named "cpu", "cuda:N" or "cuda", which is the current one; or for None, the default."""
    in_operator = _core.scope_device()
    if in_operator is not None and (
        ident is None or (ident == "cpu" and not _core.get_current_device().is_gpu)
    ):
        return get_cuda_device(in_operator)
    if isinstance(ident, Device):
        return ident
    if ident is None:
        if current.device is None:
            _Current.device = get_preferred_device()
        return current.device or get_device()
    if isinstance(ident, str) and ident in _known:
        return _known[ident]
    if ident == "cuda":
        return get_cuda_device()
    names = [f"cuda:{ordinal}" for ordinal in range(get_cuda_device_count())]
    if not isinstance(ident, str) or ident not in names:
        raise ValueError(f"Invalid device identifier: {ident!r}. There are {', '.join(['cpu', *names])}.")
    return _known.setdefault(ident, Device(names.index(ident)))


def set_device(ident: DeviceLike) -> None:
    """Sets this thread's default device. Threads that have set none follow the main thread's."""
    device = get_device(ident)
    device.make_current()
    # With no GPU "cpu" is the first default, and going back to it must still undo a choice of "cuda:1".
    if _core.selected_device() and device is get_preferred_device():
        get_cuda_device(0).make_current()
    _choose(device)


def is_device_available(device: Device | str) -> bool:
    """Whether this device, or one of this name, exists."""
    return device in get_devices()


class _Outer(NamedTuple):
    device: Device | None
    selected: int | None


class ScopedDevice:
    """Sets the default device, and afterwards restores both that and the current CUDA device."""

    def __init__(self, device: DeviceLike) -> None:
        self.device = get_device(device)
        self._outer: list[_Outer] = []

    def __enter__(self) -> Device:
        selected = _core.selected_device()
        self.device.make_current()
        self._outer.append(_Outer(_choose(self.device), selected))
        return self.device

    def __exit__(self, *exception: object) -> None:
        outer = self._outer.pop()
        if (_core.selected_device() or 0) != (outer.selected or 0):
            get_cuda_device(outer.selected or 0).make_current()
        _choose(outer.device)


class Event:
    """A mark in a CUDA stream's work, to wait for, or with `enable_timing` to measure time from."""

    def __init__(
        self,
        device: DeviceLike = None,
        enable_timing: bool = False,
        *,
        cuda_event: int | None = None,
        interprocess: bool = False,
        **unknown: Any,
    ) -> None:
        review("wp.Event", unknown, ("device", "enable_timing"))
        if cuda_event is not None or interprocess:
            raise NotImplementedError("heddle cannot share an event with another library or process")
        self.device, self.enable_timing = get_device(device), enable_timing
        self._native = _core.Event(enable_timing, device=self.device._native.id)

    @property
    def cuda_event(self) -> int:
        return self._native.handle

    @property
    def is_complete(self) -> bool:
        return self._native.query()


class Stream:
    """A queue of work on a CUDA device. With `cuda_stream` it is that handle's."""

    __slots__ = ("__weakref__", "_native", "device")

    def __init__(self, device: DeviceLike = None, priority: int = 0, **given: Any) -> None:
        review("wp.Stream", given, ("device", "priority", "cuda_stream", "owner"))
        self.device = get_device(device)
        handle = (given["cuda_stream"] or 0) if "cuda_stream" in given else None
        self._native: Any = _core.Stream(
            handle, owner=given.get("owner"), device=self.device._native.id, priority=-(priority < 0)
        )

    def __repr__(self) -> str:
        return f"<Warp stream on {self.device}>"

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.cuda_stream

    @property
    def _queue(self) -> Any:
        """The runtime's stream, which "cpu" has too."""
        return self._native or _core.host_stream()

    @property
    def cuda_stream(self) -> int:
        return self._native.handle if self._native else 0

    @property
    def priority(self) -> int:
        return self._native._describe()[1] if self._native else 0

    @property
    def is_blocking(self) -> bool:
        return not self._native or not self._native._describe()[0]

    @property
    def is_capturing(self) -> bool:
        return _core.is_deferred(self._native) if self._native else self in capturing

    @property
    def is_complete(self) -> bool:
        return not self._native or self._native.query()

    def record_event(self, event: Event | None = None, external: bool = False) -> Event:
        """Marks the end of the work queued so far with this event, or a new one, and returns the event."""
        self._review_external(external)
        event = event or Event(self.device)
        event._native.record(self._native)
        return event

    def wait_event(self, event: Event, external: bool = False) -> None:
        """Holds this stream's later work until the event is reached. On CUDA, the host does not wait."""
        self._review_external(external)
        if self._native:
            event._native.wait(self._native)
        else:
            event._native.synchronize()

    def wait_stream(self, other_stream: Stream, event: Event | None = None, external: bool = False) -> None:
        """Holds this stream's later work until what the other has queued so far is done."""
        self._review_external(external)
        if event:
            self.wait_event(other_stream.record_event(event))
        elif self._native and other_stream._native:
            self._native._follow(other_stream._native)
        elif other_stream._native:
            other_stream._native.synchronize()

    def _review_external(self, external: bool) -> None:
        if external and self.is_capturing:
            warn("external=True is ignored: a graph neither records events nor waits for them when it runs")


@functools.cache
def _null_stream(device: Device) -> Stream:
    if device.is_cuda:
        return Stream(device, cuda_stream=0)
    stream = Stream.__new__(Stream)
    stream.device, stream._native = device, None
    return stream


class ScopedStream:
    """Makes a stream its device's current one, and that device the default. None does nothing."""

    def __init__(self, stream: Stream | None, sync_enter: bool = True, sync_exit: bool = False) -> None:
        self.stream, self.sync_enter, self.sync_exit = stream, sync_enter, sync_exit

    def __enter__(self) -> Stream | None:
        if self.stream is not None:
            self._scope, self._outer = ScopedDevice(self.stream.device), self.stream.device.stream
            self.stream.device.set_stream(self.stream, self.sync_enter)
            self._scope.__enter__()
        return self.stream

    def __exit__(self, *exception: object) -> None:
        if self.stream is not None:
            self._scope.__exit__()
            self.stream.device.set_stream(self._outer, self.sync_exit)


def get_stream(device: DeviceLike = None) -> Stream:
    """The stream that a device's launches and copies go to when they name none."""
    return get_device(device).stream


def set_stream(stream: Stream, device: DeviceLike = None, sync: bool = False) -> None:
    """Makes a stream its device's current one. With `sync`, it first waits for the one before.

    `device` must be the stream's own, unless that is the default device.
    """
    get_device(device).set_stream(stream, sync)


def record_event(event: Event | None = None, external: bool = False) -> Event:
    """Records this event, or a new one, on the default device's current stream, and returns it."""
    return get_stream().record_event(event, external)


def wait_event(event: Event, external: bool = False) -> None:
    """Holds later work on the default device's current stream until the event is reached."""
    get_stream().wait_event(event, external)


def wait_stream(other_stream: Stream, event: Event | None = None, external: bool = False) -> None:
    """Holds later work on the default device's current stream until the other's work so far is done."""
    get_stream().wait_stream(other_stream, event, external)


def get_event_elapsed_time(start_event: Event, end_event: Event, synchronize: bool = True) -> float:
    """The milliseconds between two events that were made with `enable_timing`. It always waits for both."""
    return start_event._native.elapsed_time(end_event._native)


def refuse_in_capture(device: Device, what: str) -> None:
    if any(stream.device is device for stream in capturing):
        raise RuntimeError(f"cannot {what} while a graph is being captured on {device}: its work has not run")


def synchronize_device(device: DeviceLike = None) -> None:
    """Waits for the work on every stream of a device, or else of the default one."""
    device = get_device(device)
    if device.is_cuda:
        refuse_in_capture(device, "synchronize")
        device._native._synchronize()


def synchronize_stream(stream_or_device: Stream | Device | str | None = None) -> None:
    """Waits for the work on a stream, or on a device's current stream."""
    stream = stream_or_device if isinstance(stream_or_device, Stream) else get_stream(stream_or_device)
    if stream._native:
        stream._native.synchronize()


def synchronize_event(event: Event) -> None:
    """Waits for the work that was queued before the event was recorded."""
    event._native.synchronize()


def synchronize() -> None:
    """Waits for every device that Warp's front has used."""
    for device in list(_known.values()):
        if device.is_cuda and device._native._is_open:
            synchronize_device(device)
