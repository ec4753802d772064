"""The names that programs import from numba's module for the driver."""

import contextlib
from collections.abc import Iterator

from heddle import _core
from heddle.cuda._library import Function as Function
from heddle.cuda._settings import is_available
from heddle.cuda.cudadrv._contexts import Context as Context
from heddle.cuda.cudadrv._contexts import Device as Device
from heddle.cuda.cudadrv._contexts import MemoryInfo as MemoryInfo
from heddle.cuda.cudadrv._contexts import device_at
from heddle.cuda.cudadrv._ipc import IpcHandle as IpcHandle
from heddle.cuda.cudadrv._memory import *  # noqa: F403
from heddle.cuda.cudadrv._pointer import MemoryPointer as MemoryPointer
from heddle.cuda.cudadrv._streams import Event as Event
from heddle.cuda.cudadrv._streams import Stream as Stream
from heddle.cuda.cudadrv._streams import event_elapsed_time as event_elapsed_time
from heddle.cuda.cudadrv.devices import gpus, reset
from heddle.errors import CudaAPIError as CudaAPIError
from heddle.errors import CudaDriverError as CudaDriverError
from heddle.errors import CudaSupportError as CudaSupportError
from heddle.errors import ToolchainError

LinkerError = ToolchainError

_EMULATED_VERSION = 12000


def get_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports. An emulated device says 12.0."""
    version = _core.driver_version() or _EMULATED_VERSION
    return version // 1000, version % 1000 // 10


def profile_start() -> None:
    """Start the capture of a profiler that waits for it, as under `nsys --capture-range=cudaProfilerApi`."""
    _core.get_current_device()._profile(True)


def profile_stop() -> None:
    """Ends the capture that `profile_start` began."""
    _core.get_current_device()._profile(False)


@contextlib.contextmanager
def profiling() -> Iterator[None]:
    """Have a profiler capture a `with` block."""
    profile_start()
    try:
        yield
    finally:
        profile_stop()


def set_memory_manager(mm_plugin: object) -> None:
    """Always a NotImplementedError: heddle has its own pool."""
    raise NotImplementedError(
        "heddle has its own memory pool, and takes no memory manager\n"
        "  hint: allocate with the other library, and pass its arrays to kernels as they are"
    )


class _ActiveContext(contextlib.AbstractContextManager["_ActiveContext"]):
    """It is false, and its attributes are None, before the thread's first use of a device."""

    def __init__(self, device: Device | None) -> None:
        self.devnum = None if device is None else device.id
        self.context_handle = None if device is None else device.get_primary_context().handle

    def __bool__(self) -> bool:
        return self.devnum is not None

    def __exit__(self, *exception: object) -> None:
        return None


class Driver:
    """numba's also passes any call on to the driver. For that, use cuda.bindings."""

    get_version = staticmethod(get_version)
    reset = staticmethod(reset)

    @property
    def is_available(self) -> bool:
        return is_available()

    def get_active_context(self) -> "_ActiveContext":
        """What this thread has selected, without opening a device."""
        return _ActiveContext(gpus.current)

    def get_device_count(self) -> int:
        return len(gpus)

    def get_device(self, devnum: int = 0) -> Device:
        return device_at(devnum)

    def list_devices(self) -> list[Device]:
        return list(gpus)


driver = Driver()
