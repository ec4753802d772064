"""VirtualMemoryResource: buffers that can grow where they lie."""

from __future__ import annotations

import mmap
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from heddle import _core
from heddle.core import _pools
from heddle.core._copy import AnyArray
from heddle.core._device import Device
from heddle.core._memory import Buffer
from heddle.core._resources import OwnResource
from heddle.core._stream import as_stream
from heddle.core._utils.cuda_utils import as_options
from heddle.errors import CudaSupportError

_Backing = tuple[int, int, tuple[int, int], bool]

# The driver's number for each value of an option.
_TYPES = {"pinned": 1, "managed": 2}
_HANDLE_TYPES = {None: 0, "posix_fd": 1, "win32_kmt": 4, "fabric": 8}
_GRANULARITIES = {"minimum": 0, "recommended": 1}
_ACCESSES = {None: _pools.NO_ACCESS, "r": _pools.READ_ACCESS, "rw": _pools.FULL_ACCESS}
_PLACES = {
    "device": _pools.ON_GPU,
    "host": _pools.ON_HOST,
    "host_numa": _pools.ON_NUMA_NODE,
    "host_numa_current": _pools.ON_THREADS_NUMA_NODE,
}

# Addresses cost nothing, so a buffer reserves enough of them to grow this many times without moving.
_ROOM_TO_GROW = 16


@dataclass
class VirtualMemoryResourceOptions:
    """What backs a buffer, where its addresses start, and who may read ("r") or also write ("rw") it."""

    allocation_type: str = "pinned"
    location_type: str = "device"
    handle_type: str | None = "posix_fd"
    granularity: str = "recommended"
    gpu_direct_rdma: bool = False
    addr_hint: int | None = 0
    addr_align: int | None = None
    peers: Iterable[int] = ()
    self_access: str | None = "rw"
    peer_access: str | None = "rw"


def _number_of(value: str | None, numbers: Mapping[Any, int]) -> int:
    if value not in numbers:
        raise ValueError(f"expected one of {', '.join(map(repr, numbers))}, not {value!r}")
    return numbers[value]


def _round_up(size: int, unit: int) -> int:
    return size + -size % unit


class _Range:
    """Reserved addresses, of which the first `mapped` have memory. Arrays over them keep what they need."""

    def __init__(self, device: Device, size: int, unit: int, config: VirtualMemoryResourceOptions) -> None:
        self.device, self.mapped, self.capacity = device, 0, size * _ROOM_TO_GROW
        self.capacity = min(self.capacity, max(size, _round_up(device._total_memory, unit)))
        alignment = config.addr_align or unit
        if alignment < 0 or alignment & (alignment - 1):
            raise ValueError(f"addr_align must be a power of two, not {alignment}")
        self._reserve(alignment, config.addr_hint or 0)

    def _reserve(self, alignment: int, hint: int) -> None:
        self.native = _core.AddressRange(self.device.id, self.capacity, alignment, hint)

    def take_over(self, smaller: Any) -> None:
        self.native.mirror(smaller.native)
        self.mapped = smaller.mapped

    def map_up_to(self, size: int, backing: _Backing, accesses: dict[tuple[int, int], int]) -> None:
        if size > self.mapped:
            self.native.extend(backing, size - self.mapped)
            self.mapped = size
        for place, access in accesses.items():
            self.native.allow(place, access)

    def first_bytes(self, size: int, on_host: bool, readonly: bool) -> AnyArray:
        return self.native.first_bytes(size, on_host, readonly)


class _EmulatedRange(_Range):
    """The system maps each page when it is first touched."""

    def _reserve(self, alignment: int, hint: int) -> None:
        try:
            pages = np.frombuffer(mmap.mmap(-1, self.capacity + alignment, mmap.MAP_PRIVATE), np.uint8)
        except (OSError, OverflowError):
            raise MemoryError(f"out of memory: cannot reserve {self.capacity} bytes") from None
        self.pages = pages[-pages.ctypes.data % alignment :]

    def take_over(self, smaller: Any) -> None:
        self.pages[: smaller.mapped], self.mapped = smaller.pages[: smaller.mapped], smaller.mapped

    def map_up_to(self, size: int, backing: _Backing, accesses: dict[tuple[int, int], int]) -> None:
        self.mapped = max(self.mapped, size)

    def first_bytes(self, size: int, on_host: bool, readonly: bool) -> AnyArray:
        return _core._bytes_at(self.pages.ctypes.data, size, self.pages, readonly, self.device.id)


class VirtualMemoryResource(OwnResource):
    """Memory that is mapped piece by piece to reserved addresses, so `modify_allocation` can add more."""

    device: Device | None

    def __init__(
        self, device_id: Device | int, config: VirtualMemoryResourceOptions | dict[str, Any] | None = None
    ) -> None:
        self._user, self.config = Device(device_id), as_options(VirtualMemoryResourceOptions, config)
        on_host = self._backing()[2][0] != _pools.ON_GPU
        self._kind, self.device = ("pinned", None) if on_host else ("device", self._user)
        self._device_id = -1 if on_host else self._user.id
        if not self._user.properties.virtual_memory_management_supported:
            raise CudaSupportError(f"device {self._user.id} does not support virtual memory management")

    def _backing(self) -> _Backing:
        config, properties = self.config, self._user.properties
        if config.gpu_direct_rdma and not properties.gpu_direct_rdma_supported:
            raise RuntimeError("GPU Direct RDMA is not supported on this device")
        place = _number_of(config.location_type, _PLACES)
        number = self._user.id if place == _pools.ON_GPU else max(properties.host_numa_id, 0)
        types = _number_of(config.allocation_type, _TYPES), _number_of(config.handle_type, _HANDLE_TYPES)
        return *types, (place, number), bool(config.gpu_direct_rdma)

    def _mapped(self, size: int, so_far: _Range | None) -> Buffer:
        config, device, backing = self.config, self._user, self._backing()
        if operator.index(size) <= 0:
            raise ValueError(f"virtual memory needs a positive size, not {size}")
        recommended = bool(_number_of(config.granularity, _GRANULARITIES))
        own, theirs = (_number_of(access, _ACCESSES) for access in (config.self_access, config.peer_access))
        accesses = {(_pools.ON_GPU, Device(peer).id): theirs for peer in config.peers}
        accesses |= {backing[2]: own, (_pools.ON_GPU, device.id): own}
        unit = _core.AddressRange.unit(device.id, backing, recommended) if device.is_gpu else mmap.PAGESIZE
        needed, addresses = _round_up(size, unit), so_far
        if addresses is None or needed > addresses.capacity:
            addresses = (_Range if device.is_gpu else _EmulatedRange)(device, needed, unit, config)
            if so_far is not None:
                addresses.take_over(so_far)
        addresses.map_up_to(needed, backing, accesses)
        array = addresses.first_bytes(size, self._kind == "pinned", own != _pools.FULL_ACCESS)
        return Buffer._over(self, array, addresses)

    def allocate(self, size: int, *, stream: Any = None) -> Buffer:
        """A buffer that is ready for every stream."""
        as_stream(stream)
        return self._mapped(size, None)

    def modify_allocation(
        self, buf: Buffer, new_size: int, config: VirtualMemoryResourceOptions | dict[str, Any] | None = None
    ) -> Buffer:
        """Grow `buf`, after a wait for the device, and return it. It moves only if it grows many times over.

        A `config` replaces the resource's own, and its accesses hold for the whole buffer.
        """
        if not isinstance(buf, Buffer):
            raise TypeError(f"buf must be a Buffer, not a {type(buf).__name__}")
        size = max(buf._heddle_array.size, new_size)
        if not isinstance(buf._keeper, _Range):
            raise ValueError("the Buffer does not come from a VirtualMemoryResource")
        if config is not None:
            self.config = as_options(VirtualMemoryResourceOptions, config)
        self._user.sync()
        vars(buf).update(vars(self._mapped(size, buf._keeper)))
        return buf
