"""Where a memory resource gets its bytes: from heddle, or from a pool of the driver's."""

from __future__ import annotations

import operator
from functools import cache
from typing import TYPE_CHECKING

from heddle import _core

if TYPE_CHECKING:
    from heddle.core._copy import AnyArray
    from heddle.core._device import Device

# The types of an hd_location, and the kinds of access to memory.
ON_GPU, ON_HOST, ON_NUMA_NODE, ON_THREADS_NUMA_NODE = 1, 2, 3, 4
NO_ACCESS, READ_ACCESS, FULL_ACCESS = 0, 1, 3

# In the order of the driver's numbers, which start at 1.
FLAGS = ("reuse_follow_event_dependencies", "reuse_allow_opportunistic", "reuse_allow_internal_dependencies")
AMOUNTS = (
    "release_threshold",
    "reserved_mem_current",
    "reserved_mem_high",
    "used_mem_current",
    "used_mem_high",
)


class _Loan:
    """Counts as used memory for as long as a Buffer holds it."""

    __slots__ = ("pool", "size")

    def __init__(self, pool: Pool, size: int) -> None:
        self.pool, self.size = pool, size
        pool.used += size
        if pool.used > pool.most_used:
            pool.most_used = pool.used

    def __del__(self) -> None:
        self.pool.used -= self.size


class Pool:
    """heddle's own memory of one kind. It counts the bytes that it has given out, and may limit them."""

    def __init__(self, kind: str, max_size: int = 0) -> None:
        self.kind, self.max_size, self.used, self.most_used = kind, max_size, 0, 0
        self.peers: set[Device] = set()

    def allocate(self, size: int, queue: _core.Stream) -> tuple[AnyArray, object]:
        """The bytes, and what their Buffer must hold."""
        if self.max_size and self.used + operator.index(size) > self.max_size:
            raise MemoryError(
                f"out of memory: the pool cannot give {size} more bytes, of its {self.max_size}"
            )
        array = self._take(size, queue)
        return array, _Loan(self, array.size)

    def _take(self, size: int, queue: _core.Stream) -> AnyArray:
        return _core._allocate_bytes(size, "device" if self.kind == "graph" else self.kind, queue)

    def attribute(self, name: str) -> int:
        if name.startswith(("reserved", "used")):
            return self.used if name.endswith("current") else self.most_used
        return name in FLAGS

    def handle(self, device_id: int) -> int:
        if self.kind != "device" and _core.Device(0).is_gpu:
            raise NotImplementedError(f"this {self.kind} memory does not come from a pool of the driver's")
        return _core._current_driver_pool(max(device_id, 0))

    def admit(self, owner: int, visitor: int, allowed: bool) -> None:
        """Other libraries may rely on the access that a context has, so it is never taken away."""
        if allowed:
            _core._admit(owner, visitor)


@cache
def common_pool(kind: str, device_id: int) -> Pool:
    """What all resources without options share."""
    return Pool(kind)


class DriverPool(Pool):
    """A pool of the driver's, which counts and limits its memory itself."""

    def __init__(self, kind: str, native: _core.DriverPool) -> None:
        super().__init__(kind)
        self.native = native
        self.export, self.describe, self.open = native.export, native.describe, native.open

    def allocate(self, size: int, queue: _core.Stream) -> tuple[AnyArray, object]:
        return self.native.allocate(size), None

    def attribute(self, name: str) -> int:
        return self.native.attribute((*FLAGS, *AMOUNTS).index(name) + 1)

    def handle(self, device_id: int) -> int:
        return self.native.handle

    def admit(self, owner: int, visitor: int, allowed: bool) -> None:
        self.native.allow((ON_GPU, visitor), FULL_ACCESS if allowed else NO_ACCESS)
