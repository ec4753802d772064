"""Devices, as cuda.core spells them. The current one is heddle.cuda's too."""

from __future__ import annotations

import operator
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from heddle import _core
from heddle.core._absent import absent
from heddle.core._memory import Buffer, MemoryResource
from heddle.core._resources import DeviceMemoryResource
from heddle.core._stream import Event, Stream, as_stream, default_stream
from heddle.errors import CudaAPIError

if TYPE_CHECKING:
    from heddle.core._stream_options import EventOptions, StreamOptions
    from heddle.core._utils.cuda_utils import ComputeCapability

_INVALID_VALUE = 1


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
        except CudaAPIError as error:
            if error.code != _INVALID_VALUE:
                raise
            return -1 if name.endswith("numa_id") else 0  # the driver is older than the attribute

    def __dir__(self) -> list[str]:
        return list(self._numbers)


class Context:
    """A device's one context. On a GPU it is the primary context, which other libraries use too."""

    is_green = is_closed = False

    def __init__(self, device: Device) -> None:
        self._device = device

    @property
    def handle(self) -> int:
        return self._device._context

    def create_stream(self, options: StreamOptions | dict[str, Any] | None = None) -> Stream:
        """A new stream on the context's device."""
        return self._device.create_stream(options=options)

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
        """Make it this thread's device. Given its context, it returns the one that was current before."""
        if ctx is not None and ctx is not self.context:
            raise RuntimeError(f"{ctx!r} is not the context of device {self.id}")
        earlier = None if ctx is None or _core.selected_device() is None else Device().context
        self._select()
        return earlier

    def create_stream(
        self, obj: object = None, options: StreamOptions | dict[str, Any] | None = None
    ) -> Stream:
        """A new stream, non-blocking by default; or the stream of `obj`, which has `__cuda_stream__`."""
        if obj is None and options is None:
            return Stream._create(None, device=self.id, nonblocking=True)
        if obj is None:
            from heddle.core._stream_options import StreamOptions
            from heddle.core._utils.cuda_utils import as_options

            chosen = as_options(StreamOptions, options)
            priority = chosen.priority or 0
            return Stream._create(None, device=self.id, nonblocking=chosen.nonblocking, priority=priority)
        if options is not None:
            raise ValueError("obj and options cannot be both specified")
        theirs = as_stream(obj, self.id)
        return Stream._create(int(theirs), owner=theirs, device=theirs._device_id)

    def create_event(self, options: EventOptions | dict[str, Any] | None = None) -> Event:
        """A new event, which is not yet recorded."""
        return Event._create(self.id, options)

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

    @cached_property
    def context(self) -> Context:
        return Context(self)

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
