"""The host's side of numba.cuda: devices, streams, events and special kinds of memory."""

# ruff: noqa: F401
# mypy: implicit-reexport

from contextlib import AbstractContextManager
from typing import Any

from heddle import _core
from heddle._core import (
    as_cuda_array,
    device_array,
    device_array_like,
    from_cuda_array_interface,
    is_cuda_array,
    synchronize,
    to_device,
)
from heddle.cuda import _settings
from heddle.cuda.cudadrv import devicearray, devices, driver
from heddle.cuda.cudadrv._contexts import Device, MemoryInfo, device_at
from heddle.cuda.cudadrv._host_arrays import (
    managed_array,
    managed_array_like,
    mapped,
    mapped_array,
    mapped_array_like,
    pinned,
    pinned_array,
    pinned_array_like,
)
from heddle.cuda.cudadrv._ipc import IpcHandle, open_ipc_array
from heddle.cuda.cudadrv._memory import MappedMemory, PinnedMemory
from heddle.cuda.cudadrv._pointer import MemoryPointer
from heddle.cuda.cudadrv._streams import (
    Event,
    Stream,
    default_stream,
    event,
    event_elapsed_time,
    external_stream,
    legacy_default_stream,
    per_thread_default_stream,
    stream,
)
from heddle.cuda.cudadrv.devices import get_context as current_context
from heddle.cuda.cudadrv.devices import gpus, require_context
from heddle.cuda.cudadrv.devices import reset as close
from heddle.cuda.cudadrv.driver import profile_start, profile_stop, profiling, set_memory_manager
from heddle.cuda.cudadrv.runtime import runtime
from heddle.errors import CudaSupportError


def get_current_device() -> Device:
    """The device on which this thread allocates and launches."""
    return device_at(_core.get_current_device().id)


def select_device(device_id: Any) -> Device:
    """Make that device this thread's current one. PyTorch and CuPy follow."""
    return current_context(device_id).device


def list_devices() -> "devices._DeviceList":
    """All the devices: the same as `cuda.gpus`."""
    return gpus


def defer_cleanup() -> AbstractContextManager[None]:
    """In a `with` block, dropping an array never waits for the current device."""
    return current_context().defer_cleanup()


def is_supported_version() -> bool:
    """True, since a driver that is too old is a CudaSupportError."""
    return runtime.is_supported_version()


def is_float16_supported() -> bool:
    """Whether kernels on the current device can use float16."""
    return get_current_device().supports_float16


def is_bfloat16_supported() -> bool:
    """Whether kernels on the current device can use bfloat16."""
    return get_current_device().supports_bfloat16


def is_fp8_supported() -> bool:
    """False even where the device has it, since kernels have no 8-bit float types."""
    return False


def cuda_error() -> str | None:
    """Why no device can be used, or None if one can."""
    if _settings.read("DISABLE_CUDA"):
        return "CUDA is disabled by NUMBA_DISABLE_CUDA"
    try:
        _core.device_count()
    except CudaSupportError as error:
        return str(error)
    return None


def detect() -> bool:
    """Print a summary of each device, and return whether there is one."""
    print(f"Found {len(gpus)} CUDA devices")
    for device in gpus:
        facts = {
            "Compute Capability": "{}.{}".format(*device.compute_capability),
            "Multiprocessors": device.MULTIPROCESSOR_COUNT,
            "Memory": f"{device._total_memory / 2**30:.1f} GiB",
            "UUID": device.uuid,
        }
        print(f"id {device.id}  {device.name}  [{'SUPPORTED' if device.is_gpu else 'SUPPORTED, EMULATED'}]")
        for name, value in facts.items():
            print(f"    {name}: {value}")
    return len(gpus) > 0
