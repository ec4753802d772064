"""The API of cuda.core, and CCCL's DeviceArray."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from heddle.core._device import Context, Device
from heddle.core._memory import (
    Buffer,
    DeviceMemoryResource,
    LegacyPinnedMemoryResource,
    ManagedMemoryResource,
    MemoryResource,
    PinnedMemoryResource,
)
from heddle.core._memoryview import StridedMemoryView
from heddle.core._stream import (
    LEGACY_DEFAULT_STREAM,
    PER_THREAD_DEFAULT_STREAM,
    Event,
    Stream,
)

if TYPE_CHECKING:
    from heddle.core import system, utils
    from heddle.core._device_array import DeviceArray
    from heddle.core._launcher import LaunchConfig, launch
    from heddle.core._linker import Linker
    from heddle.core._memory_options import (
        DeviceMemoryResourceOptions,
        ManagedMemoryResourceOptions,
        PinnedMemoryResourceOptions,
    )
    from heddle.core._module import Kernel, ObjectCode
    from heddle.core._options import LinkerOptions, ProgramOptions
    from heddle.core._program import Program
    from heddle.core._stream_options import EventOptions, StreamOptions

__version__ = "1.2.0"  # of the API that it speaks

__all__ = [
    "LEGACY_DEFAULT_STREAM",
    "PER_THREAD_DEFAULT_STREAM",
    "Buffer",
    "Context",
    "Device",
    "DeviceArray",
    "DeviceMemoryResource",
    "DeviceMemoryResourceOptions",
    "Event",
    "EventOptions",
    "Kernel",
    "LaunchConfig",
    "LegacyPinnedMemoryResource",
    "Linker",
    "LinkerOptions",
    "ManagedMemoryResource",
    "ManagedMemoryResourceOptions",
    "MemoryResource",
    "ObjectCode",
    "PinnedMemoryResource",
    "PinnedMemoryResourceOptions",
    "Program",
    "ProgramOptions",
    "Stream",
    "StreamOptions",
    "StridedMemoryView",
    "launch",
    "system",
    "utils",
]

# What many programs do without is imported on first use.
_LAZY = {
    "DeviceArray": "_device_array",
    "EventOptions": "_stream_options",
    "Kernel": "_module",
    "LaunchConfig": "_launcher",
    "ObjectCode": "_module",
    "Program": "_program",
    "ProgramOptions": "_options",
    "StreamOptions": "_stream_options",
    "Linker": "_linker",
    "LinkerOptions": "_options",
    "DeviceMemoryResourceOptions": "_memory_options",
    "ManagedMemoryResourceOptions": "_memory_options",
    "PinnedMemoryResourceOptions": "_memory_options",
    "launch": "_launcher",
}
_SUBMODULES = ("system", "typing", "utils", "_utils")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, *_LAZY, *_SUBMODULES})


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"{__name__}.{_LAZY[name]}"), name))
