"""A device's resources, and the green contexts that get a part of them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from heddle import _core
from heddle.core._absent import absent, refuse
from heddle.core._device import Context, Device
from heddle.core._stream import Stream
from heddle.core._stream_options import StreamOptions
from heddle.core._utils.cuda_utils import as_options

WorkqueueResource = absent("work queues", "WorkqueueResource")
WorkqueueResourceOptions = absent("work queues", "WorkqueueResourceOptions")


@dataclass
class SMResourceOptions:
    """`count` is the least size of one group, or a list of equal sizes. `backfill` allows finer groups."""

    count: int | Sequence[int | None] | None = None
    coscheduled_sm_count: int | Sequence[int] | None = None
    preferred_coscheduled_sm_count: int | Sequence[int] | None = None
    backfill: bool | Sequence[bool] = False


@dataclass
class ContextOptions:
    """The `resources` of a green context: groups from one `SMResource.split`."""

    resources: Sequence[SMResource]


def _the_one(values: Any, name: str) -> Any:
    distinct = set(values) if isinstance(values, Sequence) else {values}
    if len(distinct) != 1:
        raise NotImplementedError(f"heddle splits only into equal groups, so {name} cannot be {values!r}")
    return distinct.pop()


class SMResource:
    """Some of a device's multiprocessors: `sm_count` of them, in parts of `min_partition_size` or more."""

    sm_count: int
    min_partition_size: int
    coscheduled_alignment: int
    flags: int
    _device: Device
    _bytes: bytes  # empty if no context can be made of it

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError("an SMResource cannot be instantiated directly: use Device.resources.sm")

    @classmethod
    def _create(cls, device: Device, described: tuple[bytes, int, int, int, int]) -> Self:
        self = object.__new__(cls)
        self._bytes, self.sm_count, self.min_partition_size, self.coscheduled_alignment, self.flags = (
            described
        )
        self._device = device
        return self

    def split(
        self, options: SMResourceOptions | dict[str, Any], *, dry_run: bool = False
    ) -> tuple[list[SMResource], SMResource]:
        """Disjoint groups, and what is left. Those of a `dry_run` only tell their sizes."""
        chosen, device = as_options(SMResourceOptions, options), self._device
        if chosen.coscheduled_sm_count is not None or chosen.preferred_coscheduled_sm_count is not None:
            refuse("co-scheduled groups", "coscheduled_sm_count")
        groups = len(chosen.count) if isinstance(chosen.count, Sequence) else 1
        size = _the_one(chosen.count, "count") or 0  # the driver then makes them as small as it can
        if not 0 <= operator.index(size) * groups <= self.sm_count:
            raise ValueError(f"cannot split {groups} groups of {size} from {self.sm_count} multiprocessors")
        sets = _core.Partition.split(
            device.id, self._usable(), groups, size, bool(_the_one(chosen.backfill, "backfill"))
        )
        *parts, rest = (self._create(device, (b"", *each[1:]) if dry_run else each) for each in sets)
        if len(parts) < groups:
            raise ValueError(f"the driver can make only {len(parts)} groups of {size} multiprocessors")
        return parts, rest

    def _usable(self) -> bytes:
        if not self._bytes:
            _core.Partition.all_processors(self._device.id)  # says so if there is no GPU
            raise RuntimeError("this SMResource is of a dry run or a green context, and only tells its size")
        return self._bytes

    def __repr__(self) -> str:
        return f"<SMResource of {self.sm_count} multiprocessors>"


class DeviceResources:
    """What a device or a green context has to work with."""

    def __init__(self, device: Device, sm: SMResource | None = None) -> None:
        self._device, self._sm = device, sm

    @property
    def sm(self) -> SMResource:
        device = self._device
        if self._sm is not None:
            return self._sm
        if device.is_gpu:
            return SMResource._create(device, _core.Partition.all_processors(device.id))
        return SMResource._create(device, (b"", device.properties.multiprocessor_count, 1, 1, 0))

    @property
    def workqueue(self) -> Any:
        refuse("work queues", "DeviceResources.workqueue")


class _Lease:
    """Gives a stream back to its green context, for the next that is asked for."""

    def __init__(self, partition: _core.Partition, spare: list[int], priority: int) -> None:
        self.handle = spare.pop() if spare else partition.new_stream(priority)
        self.partition, self.spare = partition, spare

    def __del__(self) -> None:
        if hasattr(self, "spare"):
            self.spare.append(self.handle)


class GreenContext(Context):
    """A part of a device. Kernels on its streams use only its multiprocessors."""

    is_green = True

    def __init__(self, device: Device, options: ContextOptions | dict[str, Any] | None) -> None:
        super().__init__(device)
        parts = [] if options is None else list(as_options(ContextOptions, options).resources)
        if not parts:
            raise ValueError(
                "a context needs ContextOptions with resources, from Device.resources.sm.split()"
            )
        if not all(isinstance(part, SMResource) and part._device is device for part in parts):
            raise TypeError(f"each resource must be an SMResource of device {device.id}, not {parts!r}")
        self._partition: _core.Partition | None = _core.Partition(
            device.id, b"".join(p._usable() for p in parts)
        )
        first, total = parts[0], sum(part.sm_count for part in parts)
        self._sm = SMResource._create(
            device, (b"", total, first.min_partition_size, first.coscheduled_alignment, 0)
        )
        self._spare: dict[int, list[int]] = {}

    def _open(self) -> _core.Partition:
        if self._partition is None:
            raise RuntimeError("the Context has been closed")
        return self._partition

    @property
    def handle(self) -> int:
        return self._open().handle

    @property
    def is_closed(self) -> bool:
        return self._partition is None

    @property
    def resources(self) -> DeviceResources:
        return DeviceResources(self._device, self._sm)

    def create_stream(self, options: StreamOptions | dict[str, Any] | None = None) -> Stream:
        chosen = as_options(StreamOptions, options)
        if not chosen.nonblocking:
            raise ValueError("a green context has only non-blocking streams")
        priority = chosen.priority or 0
        lease = _Lease(self._open(), self._spare.setdefault(priority, []), priority)
        stream = Stream._create(lease.handle, owner=lease, device=self._device.id)
        stream._green_context = self
        return stream

    def close(self) -> None:
        """Forbid further use. The driver's context lasts until its streams are gone too."""
        if self._device.context is self:
            raise RuntimeError("cannot close a green context while it is current")
        self._partition = None

    def __repr__(self) -> str:
        return f"<Context of {self._sm.sm_count} multiprocessors of device {self._device.id}>"
