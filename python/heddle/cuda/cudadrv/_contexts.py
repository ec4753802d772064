"""Devices and their contexts, as numba.cuda spells them."""

import contextlib
import functools
import math
import operator
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from heddle import _core
from heddle.cuda._library import compiled_kernel
from heddle.cuda.cudadrv import _ipc, _memory
from heddle.cuda.cudadrv._memory import SharedMemory
from heddle.cuda.cudadrv._pointer import Address, MemoryPointer
from heddle.cuda.cudadrv._streams import Event, Stream

_attribute_numbers = functools.cache(_core.attribute_numbers)


class _Outer(threading.local):
    """What each `with device:` of this thread will go back to."""

    def __init__(self) -> None:
        self.devices: list[int | None] = []


_outer = _Outer()


class Device(_core.Device):
    """A GPU, or the CPU in its place. `with device:` makes it the thread's current one for a while.

    The driver's attributes are here by their names without CU_DEVICE_ATTRIBUTE_, such as WARP_SIZE.
    """

    def __getattr__(self, name: str) -> int:
        if name not in _attribute_numbers():
            raise AttributeError(f"a device has no attribute {name!r}")
        return self._attribute(_attribute_numbers()[name])

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *_attribute_numbers()]

    def __enter__(self) -> Self:
        before = _core.selected_device()
        self._select()
        _outer.devices.append(before)
        return self

    def __exit__(self, *exception: object) -> None:
        if not _outer.devices:
            raise RuntimeError("this thread has no context to pop")
        before = _outer.devices.pop()
        if before is None and not device_at(0)._is_open:
            _core.deselect_device()
        else:
            device_at(before or 0)._select()

    @property
    def uuid(self) -> str:
        digits = self._uuid.hex()
        return f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"

    @property
    def supports_float16(self) -> bool:
        return self.compute_capability >= (5, 3)

    @property
    def supports_bfloat16(self) -> bool:
        return self.compute_capability >= (8, 0)

    @property
    def supports_fp8(self) -> bool:
        return self.compute_capability >= (8, 9)

    def get_device_identity(self) -> dict[str, int]:
        """Its place on the PCI bus, which is the same in every process."""
        return {
            name.lower(): getattr(self, name) for name in ("PCI_DOMAIN_ID", "PCI_BUS_ID", "PCI_DEVICE_ID")
        }

    @staticmethod
    def from_identity(identity: dict[str, int]) -> "Device":
        """The device whose get_device_identity() that is."""
        for device in map(device_at, range(_core.device_count())):
            if device.get_device_identity() == identity:
                return device
        raise RuntimeError(f"no device of this process is at {identity}")

    @property
    def _device(self) -> Self:
        """An entry of numba's `cuda.gpus` is a wrapper, and programs reach the device through this."""
        return self

    def get_primary_context(self) -> "Context":
        """The device's only context in heddle."""
        return _context_of(self)

    def reset(self) -> None:
        """Wait for the device, and give spare memory back to the driver. Arrays and streams stay valid."""
        if self._is_open:
            self._synchronize()
            self._flush()


_device_at = functools.cache(Device)


def device_at(number: Any) -> Device:
    return _device_at(operator.index(number))


class MemoryInfo(NamedTuple):
    free: int
    total: int


class Deallocations:
    """The blocks of device memory that wait in the pool to be reused."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def __len__(self) -> int:
        return self._device._count_spare()

    @property
    def is_disabled(self) -> bool:
        return self._device._defer(0) > 0

    def clear(self) -> None:
        """Give them back to the driver, unless cleanup is deferred."""
        if not self.is_disabled:
            self._device._flush()

    @contextlib.contextmanager
    def disable(self) -> Iterator[None]:
        self._device._defer(1)
        try:
            yield
        finally:
            self._device._defer(-1)


class Context:
    """A device's memory and streams. Each device has one."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.deallocations = Deallocations(device)
        self.memory_manager = self  # numba has these methods on both
        self.handle = Address(device._context)

    def __repr__(self) -> str:
        return f"<CUDA context {self.handle} of device {self.device.id}>"

    def push(self) -> None:
        self.device.__enter__()

    def pop(self) -> None:
        self.device.__exit__()

    def synchronize(self) -> None:
        self.device._synchronize()

    def reset(self) -> None:
        self.device.reset()

    def get_memory_info(self) -> MemoryInfo:
        """In bytes. Spare blocks in the pool count as free."""
        return MemoryInfo(*self.device._memory_info())

    def get_active_blocks_per_multiprocessor(
        self, func: Any, blocksize: int, memsize: int, flags: int | None = None
    ) -> int:
        """How many blocks of `blocksize` threads and `memsize` dynamic shared bytes a multiprocessor holds.

        `func` is a kernel with one signature, one of its `overloads`, or its `library.get_cufunc()`.
        """
        with self.device:
            blocks = compiled_kernel(func).max_cooperative_grid_blocks(blocksize, memsize)
        return -(-blocks // self.device.MULTIPROCESSOR_COUNT)

    def get_max_potential_block_size(
        self, func: Any, b2d_func: Any, memsize: int, blocksizelimit: int, flags: int | None = None
    ) -> tuple[int, int]:
        """The number of blocks that fills the device, and the largest block size that fills it best.

        `b2d_func`, unless it is 0 or None, gives a block size's dynamic shared bytes in place of `memsize`.
        A `blocksizelimit` of 0 is no limit.
        """
        if b2d_func and not callable(b2d_func):
            raise TypeError(f"b2d_func must be a function of the block's size, or 0, not {b2d_func!r}")
        kernel, warp = compiled_kernel(func), self.device.WARP_SIZE
        with self.device:
            limit = min(kernel.max_threads_per_block, blocksizelimit or kernel.max_threads_per_block)
            choices = [
                (kernel.max_cooperative_grid_blocks(size, b2d_func(size) if b2d_func else memsize), size)
                for size in (limit, *reversed(range(warp, limit, warp)))
            ]
        blocks, size = max(choices, key=math.prod)
        return (blocks, size) if blocks else (0, 0)

    def defer_cleanup(self) -> contextlib.AbstractContextManager[None]:
        return self.deallocations.disable()

    def memalloc(self, bytesize: int) -> MemoryPointer:
        with self.device:
            array = _core.device_array(operator.index(bytesize), np.uint8)
        return MemoryPointer(self, array._address(), array.size, array)

    def memallocmanaged(self, bytesize: int, attach_global: bool = True) -> SharedMemory:
        return SharedMemory._managed(self.device.id, bytesize, not attach_global)._describe(self)

    def memhostalloc(
        self, bytesize: int, mapped: bool = False, portable: bool = False, wc: bool = False
    ) -> SharedMemory:
        return SharedMemory._pinned(self.device.id, bytesize, wc)._describe(self)

    def mempin(self, owner: object, pointer: Any, size: int, mapped: bool = False) -> SharedMemory:
        return _memory.pin(self.device, owner, getattr(pointer, "value", pointer), size)

    def get_ipc_handle(self, memory: Any) -> _ipc.IpcHandle:
        return _ipc.export(memory)

    def can_access_peer(self, peer_device: Any) -> bool:
        """Whether it is another device, all of which copies reach. Kernels reach none of them."""
        return device_at(peer_device).id != self.device.id

    def create_stream(self) -> Stream:
        return Stream(device=self.device.id)

    def create_external_stream(self, ptr: int) -> Stream:
        return Stream(ptr, device=self.device.id)

    def get_default_stream(self) -> Stream:
        return self.create_external_stream(0)

    def get_legacy_default_stream(self) -> Stream:
        return self.create_external_stream(1)

    def get_per_thread_default_stream(self) -> Stream:
        return self.create_external_stream(2)

    def create_event(self, timing: bool = True) -> Event:
        return Event(timing, device=self.device.id)


_context_of = functools.cache(Context)
