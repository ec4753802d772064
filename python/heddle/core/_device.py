"""Devices, as cuda.core spells them. The current one is heddle.cuda's too."""

from __future__ import annotations

import operator
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import heddle
from heddle import _core
from heddle.core._absent import absent
from heddle.core._memory import Buffer, MemoryResource
from heddle.core._resources import DeviceMemoryResource
from heddle.core._stream import Event, Stream, as_stream, default_stream

if TYPE_CHECKING:
    from heddle.core._partitions import ContextOptions, DeviceResources
    from heddle.core._stream_options import EventOptions, StreamOptions
    from heddle.core._utils.cuda_utils import ComputeCapability
    from heddle.core.graph import GraphBuilder

_INVALID_VALUE = 1


class _ThisThread(threading.local):
    green_context: Context | None = None


_this_thread = _ThisThread()


class DeviceProperties:
    """The driver's device attributes in lower case, such as `multiprocessor_count`. A flag is 0 or 1."""

    _numbers: ClassVar = {name.lower(): number for name, number in _core.attribute_numbers().items()}

    def __init__(self, device: _core.Device) -> None:
        self._device = device

    def __getattr__(self, name: str) -> int:
        if name not in self._numbers:
            raise AttributeError(f"heddle knows no device property {name!r}")
        try:
            return self._device._attribute(self._numbers[name])
        except heddle.errors.CudaAPIError as error:  # which is imported only now
            if error.code != _INVALID_VALUE:
                raise
            return -1 if name.endswith("numa_id") else 0  # the driver is older than the attribute

    def __dir__(self) -> list[str]:
        return list(self._numbers)


class Context:
    """A device's own context. On a GPU it is the primary context, which other libraries use too."""

    is_green = False

    def __init__(self, device: Device) -> None:
        self._device = device

    @property
    def handle(self) -> int:
        return self._device._context

    @property
    def is_closed(self) -> bool:
        return False

    @property
    def resources(self) -> DeviceResources:
        return self._device.resources

    def create_stream(self, options: StreamOptions | dict[str, Any] | None = None) -> Stream:
        """A new stream in the context."""
        if options is None:
            return Stream._create(None, device=self._device.id, nonblocking=True)
        from heddle.core._stream_options import StreamOptions
        from heddle.core._utils.cuda_utils import as_options

        chosen = as_options(StreamOptions, options)
        return Stream._create(
            None, device=self._device.id, nonblocking=chosen.nonblocking, priority=chosen.priority or 0
        )

    def close(self) -> None:
        """Only a green context can be closed."""

    def __repr__(self) -> str:
        return f"<Context of device {self._device.device_id}>"


class Device(_core.Device):
    """The one object for the device with that number, or by default for this thread's current device."""

    _known: ClassVar[dict[int, Any]] = {}

    def __new__(cls, device_id: _core.Device | int | None = None) -> Self:
        if device_id is None:
            _core.device_count()  # only a driver that has started can say where another library is working
            device_id = _core.selected_device() or 0
        number = operator.index(device_id)
        if number not in cls._known:
            if not 0 <= number < _core.device_count():
                raise ValueError(f"device_id must be within [0, {_core.device_count()}), got {number}")
            cls._known.setdefault(number, super().__new__(cls, number))
        self: Self = cls._known[number]
        return self

    create_opaque_array = absent("textures", "create_opaque_array")
    create_mipmapped_array = absent("textures", "create_mipmapped_array")
    create_texture_object = absent("textures", "create_texture_object")
    create_surface_object = absent("textures", "create_surface_object")
    to_system_device = absent("NVML", "to_system_device")

    @classmethod
    def get_all_devices(cls) -> tuple[Self, ...]:
        return tuple(map(cls, range(_core.device_count())))

    def set_current(self, ctx: Context | None = None) -> Context | None:
        """Make it this thread's device. Given a context on it, it returns the one that was current."""
        if ctx is not None and (not isinstance(ctx, Context) or ctx._device is not self or ctx.is_closed):
            raise RuntimeError(f"{ctx!r} is not the context of device {self.id}, nor an open green one there")
        earlier = None if ctx is None or _core.selected_device() is None else Device().context
        self._select()
        _this_thread.green_context = ctx if ctx is not None and ctx.is_green else None
        return earlier

    def create_context(self, options: ContextOptions | dict[str, Any] | None = None) -> Context:
        """A green context, whose streams use only the multiprocessors in `options`."""
        from heddle.core._partitions import GreenContext

        return GreenContext(self, options)

    def create_stream(
        self, obj: object = None, options: StreamOptions | dict[str, Any] | None = None
    ) -> Stream:
        """A new stream, non-blocking by default; or the stream of `obj`, which has `__cuda_stream__`."""
        if obj is None:
            return self.context.create_stream(options)
        if options is not None:
            raise ValueError("obj and options cannot be both specified")
        theirs = as_stream(obj, self.id)
        return Stream._create(int(theirs), owner=theirs, device=theirs._device_id)

    def create_event(self, options: EventOptions | dict[str, Any] | None = None) -> Event:
        """A new event, which is not yet recorded."""
        return Event._create(self.id, options)

    def create_graph_builder(self) -> GraphBuilder:
        """A builder with a new stream of its own."""
        return self.create_stream().create_graph_builder()

    def allocate(self, size: int, stream: object = None) -> Buffer:
        """A buffer from `memory_resource`, for work on `stream` or on the default stream."""
        return self.memory_resource.allocate(size, stream=self.default_stream if stream is None else stream)

    def can_access_peer(self, peer: _core.Device | int) -> bool:
        """True, since copies reach every device. A kernel still takes only its own device's memory."""
        Device(peer)  # refuses a number that no device has
        return True

    def sync(self) -> None:
        """Wait for all work on the device, and report what its kernels raised."""
        self._synchronize()

    @property
    def memory_resource(self) -> MemoryResource:
        """What `allocate` and DeviceArray use. heddle.cuda's arrays always come from the pool."""
        return self._resource

    @memory_resource.setter
    def memory_resource(self, resource: MemoryResource) -> None:
        if not isinstance(resource, MemoryResource):
            raise TypeError(f"expected a MemoryResource, not a {type(resource).__name__}")
        self._resource = resource

    @cached_property
    def _resource(self) -> MemoryResource:
        return DeviceMemoryResource(self)

    @property
    def default_stream(self) -> Stream:
        return Stream._create(int(default_stream()), device=self.id)

    @property
    def context(self) -> Context:
        """Its own context, unless this thread has made a green one of its current."""
        green = _this_thread.green_context
        return green if green is not None and green._device is self else self._own_context

    @cached_property
    def _own_context(self) -> Context:
        return Context(self)

    @property
    def resources(self) -> DeviceResources:
        from heddle.core._partitions import DeviceResources

        return DeviceResources(self)

    @cached_property
    def properties(self) -> DeviceProperties:
        return DeviceProperties(self)

    @property
    def device_id(self) -> int:
        return self.id

    @property
    def compute_capability(self) -> ComputeCapability:
        from heddle.core._utils.cuda_utils import ComputeCapability

        return ComputeCapability(*super().compute_capability)

    @property
    def arch(self) -> str:
        """Such as "90", for compute capability 9.0."""
        return "{}{}".format(*self.compute_capability)

    @property
    def uuid(self) -> str:
        text = self._uuid.hex()
        return "-".join((text[:8], text[8:12], text[12:16], text[16:20], text[20:]))

    @property
    def pci_bus_id(self) -> str:
        place = self.properties
        return f"{place.pci_domain_id:04X}:{place.pci_bus_id:02X}:{place.pci_device_id:02X}.0"

    def __reduce__(self) -> tuple[Any, ...]:
        return Device, (self.id,)

    def __repr__(self) -> str:
        return f"<Device {self.id} ({self.name})>"
