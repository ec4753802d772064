"""The API of cuda.core, and CCCL's DeviceArray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from heddle.core._absent import GraphicsResource
from heddle.core._device import Context, Device
from heddle.core._memory import Buffer, MemoryResource
from heddle.core._memoryview import StridedMemoryView
from heddle.core._resources import (
    DeviceMemoryResource,
    GraphMemoryResource,
    LegacyPinnedMemoryResource,
    ManagedMemoryResource,
    PinnedMemoryResource,
)
from heddle.core._stream import (
    LEGACY_DEFAULT_STREAM,
    PER_THREAD_DEFAULT_STREAM,
    Event,
    Stream,
)

if TYPE_CHECKING:
    from heddle.core import graph, system, utils
    from heddle.core._device_array import DeviceArray
    from heddle.core._launcher import LaunchConfig, launch
    from heddle.core._linker import Linker
    from heddle.core._managed import Host, ManagedBuffer
    from heddle.core._memory_options import (
        DeviceMemoryResourceOptions,
        ManagedMemoryResourceOptions,
        PinnedMemoryResourceOptions,
    )
    from heddle.core._module import Kernel, ObjectCode
    from heddle.core._options import LinkerOptions, ProgramOptions
    from heddle.core._partitions import (
        ContextOptions,
        DeviceResources,
        SMResource,
        SMResourceOptions,
        WorkqueueResource,
        WorkqueueResourceOptions,
    )
    from heddle.core._program import Program
    from heddle.core._stream_options import EventOptions, StreamOptions
    from heddle.core._tensor_map import TensorMapDescriptor, TensorMapDescriptorOptions
    from heddle.core._virtual import VirtualMemoryResource, VirtualMemoryResourceOptions

__version__ = "1.2.0"  # of the API that it speaks

__all__ = [
    "LEGACY_DEFAULT_STREAM",
    "PER_THREAD_DEFAULT_STREAM",
    "Buffer",
    "Context",
    "ContextOptions",
    "Device",
    "DeviceArray",
    "DeviceMemoryResource",
    "DeviceMemoryResourceOptions",
    "DeviceResources",
    "Event",
    "EventOptions",
    "GraphMemoryResource",
    "GraphicsResource",
    "Host",
    "Kernel",
    "LaunchConfig",
    "LegacyPinnedMemoryResource",
    "Linker",
    "LinkerOptions",
    "ManagedBuffer",
    "ManagedMemoryResource",
    "ManagedMemoryResourceOptions",
    "MemoryResource",
    "ObjectCode",
    "PinnedMemoryResource",
    "PinnedMemoryResourceOptions",
    "Program",
    "ProgramOptions",
    "SMResource",
    "SMResourceOptions",
    "Stream",
    "StreamOptions",
    "StridedMemoryView",
    "TensorMapDescriptor",
    "TensorMapDescriptorOptions",
    "VirtualMemoryResource",
    "VirtualMemoryResourceOptions",
    "WorkqueueResource",
    "WorkqueueResourceOptions",
    "graph",
    "launch",
    "system",
    "utils",
]

# What many programs do without is imported on first use.
_LAZY = {
    "ContextOptions": "_partitions",
    "DeviceArray": "_device_array",
    "DeviceMemoryResourceOptions": "_memory_options",
    "DeviceResources": "_partitions",
    "EventOptions": "_stream_options",
    "Host": "_managed",
    "Kernel": "_module",
    "LaunchConfig": "_launcher",
    "Linker": "_linker",
    "LinkerOptions": "_options",
    "ManagedBuffer": "_managed",
    "ManagedMemoryResourceOptions": "_memory_options",
    "ObjectCode": "_module",
    "PinnedMemoryResourceOptions": "_memory_options",
    "Program": "_program",
    "ProgramOptions": "_options",
    "SMResource": "_partitions",
    "SMResourceOptions": "_partitions",
    "StreamOptions": "_stream_options",
    "TensorMapDescriptor": "_tensor_map",
    "TensorMapDescriptorOptions": "_tensor_map",
    "VirtualMemoryResource": "_virtual",
    "VirtualMemoryResourceOptions": "_virtual",
    "WorkqueueResource": "_partitions",
    "WorkqueueResourceOptions": "_partitions",
    "launch": "_launcher",
}
_SUBMODULES = ("checkpoint", "graph", "system", "texture", "typing", "utils", "_utils")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_LAZY, *_SUBMODULES})


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"{__name__}.{_LAZY[name]}"), name))
