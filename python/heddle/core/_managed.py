"""Hints about managed memory. They change where pages lie, and never what they hold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from heddle import _core
from heddle.core import _pools
from heddle.core._device import Device
from heddle.core._memory import Buffer
from heddle.core._stream import as_stream
from heddle.core._watched_set import WatchedSet
from heddle.core.typing import ManagedMemoryLocationType

if TYPE_CHECKING:
    from heddle.core._copy import AnyArray
    from heddle.core._memory_options import ManagedMemoryResourceOptions

# The driver's number for each piece of advice. The next number takes it back.
_READ_MOSTLY, _PREFERRED_LOCATION, _ACCESSED_BY = 1, 3, 5


class Host:
    """The CPU's memory, as a place for managed memory: all of it, or one NUMA node's."""

    _known: ClassVar[dict[tuple[int | None, bool], Any]] = {}
    _key: tuple[int | None, bool]

    def __new__(cls, numa_id: int | None = None, *, is_numa_current: bool = False) -> Self:
        if numa_id is not None and is_numa_current:
            raise ValueError("numa_id and is_numa_current are mutually exclusive")
        if numa_id is not None and (type(numa_id) is not int or numa_id < 0):
            raise ValueError(f"numa_id must be a non-negative int, got {numa_id!r}")
        self = super().__new__(cls)
        self._key = numa_id, bool(is_numa_current)
        first: Self = cls._known.setdefault(self._key, self)
        return first

    @classmethod
    def numa_current(cls) -> Self:
        """The NUMA node of whichever thread uses it."""
        return cls(is_numa_current=True)

    @property
    def numa_id(self) -> int | None:
        return self._key[0]

    @property
    def is_numa_current(self) -> bool:
        return self._key[1]

    def __reduce__(self) -> tuple[Any, ...]:
        return (Host.numa_current, ()) if self.is_numa_current else (Host, (self.numa_id,))

    def __repr__(self) -> str:
        if self.is_numa_current:
            return "Host.numa_current()"
        return "Host()" if self.numa_id is None else f"Host(numa_id={self.numa_id})"


def as_place(place: object) -> Device | Host:
    if not isinstance(place, Device | Host):
        raise TypeError(f"a location must be a Device or a Host, not {place!r}")
    return place


def _location_of(place: object) -> tuple[int, int]:
    known = as_place(place)
    return (_pools.ON_GPU, known.id) if isinstance(known, Device) else (_pools.ON_HOST, 0)


def preference_of(
    options: ManagedMemoryResourceOptions,
) -> tuple[ManagedMemoryLocationType, int | None] | None:
    number, name = options.preferred_location, options.preferred_location_type
    if name is None and number is None:
        return None
    if name is None:
        name, number = ("host", None) if number == -1 else ("device", number)
    if name not in list(ManagedMemoryLocationType):
        raise ValueError(f"preferred_location_type must be 'device', 'host' or 'host_numa', not {name!r}")
    if name == "host_numa" and number is None:
        number = max(Device().properties.host_numa_id, 0)
    if (number is None) != (name == "host") or (number is not None and number < 0):
        wanted = "None" if name == "host" else "a number from 0"
        raise ValueError(f"preferred_location must be {wanted} for the type {str(name)!r}, not {number!r}")
    return ManagedMemoryLocationType(name), Device(number).id if name == "device" else number


def _managed_array(buffer: Buffer) -> AnyArray:
    if not isinstance(buffer, Buffer):
        raise TypeError(f"expected a Buffer, not a {type(buffer).__name__}")
    array = buffer._heddle_array
    # On an emulated device, an address does not tell what kind of memory it is.
    if not buffer.is_managed and (buffer.memory_resource is not None or Device().is_gpu):
        raise ValueError("this requires a managed-memory allocation")
    return array


class ManagedBuffer(Buffer):
    """A Buffer of managed memory, which takes advice. Its properties tell the advice that it was given."""

    _read_mostly = False
    _preferred: Device | Host | None = None

    def _advise(self, advice: int, holds: bool, place: object) -> None:
        _core._advise(_managed_array(self), advice + (not holds), _location_of(place))

    @property
    def read_mostly(self) -> bool:
        """Whether each processor that reads a page may keep a copy of it."""
        return self._read_mostly

    @read_mostly.setter
    def read_mostly(self, value: bool) -> None:
        self._advise(_READ_MOSTLY, value, Host())
        self._read_mostly = bool(value)

    @property
    def preferred_location(self) -> Device | Host | None:
        """Where the pages stay if they can."""
        return self._preferred

    @preferred_location.setter
    def preferred_location(self, place: Device | Host | None) -> None:
        self._advise(_PREFERRED_LOCATION, place is not None, Host() if place is None else place)
        self._preferred = place

    @cached_property
    def _users(self) -> set[Device | Host]:
        return set()

    @property
    def accessed_by(self) -> WatchedSet[Device | Host]:
        """The processors that keep the pages mapped, wherever those lie."""
        return WatchedSet(
            self._users, as_place, lambda place, holds: self._advise(_ACCESSED_BY, holds, place)
        )

    @accessed_by.setter
    def accessed_by(self, places: Iterable[Device | Host]) -> None:
        self.accessed_by.replace(places)

    def prefetch(self, location: Device | Host, *, stream: object) -> None:
        """Move the pages there, in the stream's order."""
        prefetch_batch(stream, [self], location)

    def discard(self, *, stream: object) -> None:
        """Permit the contents to be lost. heddle keeps them."""
        discard_batch(stream, [self])

    def discard_prefetch(self, location: Device | Host, *, stream: object) -> None:
        """The same as `discard` and then `prefetch`."""
        prefetch_batch(stream, [self], location)


def _arrays_of(buffers: Sequence[Buffer]) -> list[AnyArray]:
    if not isinstance(buffers, Sequence):
        raise TypeError(f"buffers must be a sequence of Buffers, not a {type(buffers).__name__}")
    return list(map(_managed_array, buffers))


def prefetch_batch(
    stream: object, buffers: Sequence[Buffer], locations: Device | Host | Sequence[Device | Host]
) -> None:
    """Move each buffer's pages to its location, or all to one."""
    queue, arrays = as_stream(stream), _arrays_of(buffers)
    places = list(
        map(_location_of, locations if isinstance(locations, Sequence) else [locations] * len(arrays))
    )
    if len(places) != len(arrays):
        raise ValueError(f"there are {len(arrays)} buffers, but {len(places)} locations")
    for array, place in zip(arrays, places, strict=True):
        _core._prefetch(array, place, queue)


def discard_batch(stream: object, buffers: Sequence[Buffer]) -> None:
    """Permit the buffers' contents to be lost. heddle keeps them."""
    as_stream(stream)
    _arrays_of(buffers)


discard_prefetch_batch = prefetch_batch
