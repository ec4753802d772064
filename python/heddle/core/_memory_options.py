"""The options of memory resources. They stand apart because dataclasses are slow to import and to make."""

from dataclasses import dataclass


@dataclass
class DeviceMemoryResourceOptions:
    """`ipc_enabled` lets other processes open the pool's buffers. A `max_size` of 0 bytes is no limit."""

    ipc_enabled: bool = False
    max_size: int = 0


@dataclass
class PinnedMemoryResourceOptions:
    """As DeviceMemoryResourceOptions. `numa_id` is the host's NUMA node that the memory lies on."""

    ipc_enabled: bool = False
    max_size: int = 0
    numa_id: int | None = None


@dataclass
class ManagedMemoryResourceOptions:
    """Where the memory would rather be: on a "device", the "host", or a "host_numa" node of that number.

    With no type, the number is a device's, or -1 for the host.
    """

    preferred_location: int | None = None
    preferred_location_type: str | None = None
