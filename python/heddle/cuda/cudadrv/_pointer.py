"""A run of device memory by its address, as a device array's `gpu_data`."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any


class MemoryPointer:
    """`size` bytes from `pointer`, an integer or a ctypes value. It holds `owner`.

    `finalizer` is called once it has died, and no array or kernel uses it.
    """

    __cuda_memory__ = True

    def __init__(
        self,
        context: object,
        pointer: Any,
        size: int,
        owner: object = None,
        finalizer: Callable[[], object] | None = None,
    ) -> None:
        self.context = context
        self.device_pointer_value = int(getattr(pointer, "value", pointer) or 0)
        self.size = size
        self.owner = owner
        if finalizer is not None:
            weakref.finalize(self, finalizer)

    def __eq__(self, other: object) -> bool:
        """Arrays make theirs on demand, and those of one array must be equal."""
        if not isinstance(other, MemoryPointer):
            return NotImplemented
        return (self.device_pointer_value, self.size) == (other.device_pointer_value, other.size)

    def __hash__(self) -> int:
        return hash((self.device_pointer_value, self.size))

    def __copy__(self) -> "MemoryPointer":
        return self.view(0)

    def __reduce__(self) -> Any:
        """A copy of the owner would not keep this address alive."""
        raise TypeError("a MemoryPointer cannot be pickled or deep-copied: copy the array instead")

    @property
    def device_ctypes_pointer(self) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.device_pointer_value)

    @property
    def device_pointer(self) -> "Address":
        return Address(self.device_pointer_value)

    handle = device_pointer

    def own(self) -> "MemoryPointer":
        """numba's counted reference to the memory. Here every reference to the pointer keeps it alive."""
        return self

    def memset(self, byte: int, count: int | None = None, stream: Any = 0) -> None:
        """Sets the first `count` bytes, or all of them."""
        from heddle.cuda.cudadrv._memory import device_memset

        device_memset(self, byte, self.size if count is None else count, stream)

    def view(self, start: int, stop: int | None = None) -> "MemoryPointer":
        """The bytes from `start` to `stop`, with no copy."""
        stop = self.size if stop is None else stop
        if not 0 <= start <= stop <= self.size:
            raise ValueError(f"the bytes {start} to {stop} are not within {self.size}")
        return MemoryPointer(self.context, self.device_pointer_value + start, stop - start, owner=self)


class Address(int):
    """Programs read an address both with int() and as `.value`."""

    @property
    def value(self) -> int:
        return int(self)
