"""NumPy arrays in memory that a device reaches too."""

import contextlib
import operator
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from heddle import _core
from heddle.cuda.cudadrv import _memory
from heddle.cuda.cudadrv._memory import SharedMemory

_Array = TypeVar("_Array", bound=np.ndarray[Any, Any])


class _SharedNDArray(np.ndarray[Any, Any]):
    """Its views are of its kind. A copy may keep the class, but is ordinary host memory."""

    _block: SharedMemory | None = None
    stream: Any = 0

    def __array_finalize__(self, parent: Any) -> None:
        block = getattr(parent, "_block", None)
        if block is not None and 0 <= self.ctypes.data - block.host_pointer <= block.size - (self.size > 0):
            self._block, self.stream = block, parent.stream

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        if array is self:
            return self
        plain = array.view(np.ndarray)
        return plain[()] if plain.ndim == 0 else plain

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.view(np.ndarray).__reduce_ex__(protocol)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._block is None:
            raise AttributeError("this array is a copy, in memory that a device cannot reach")
        interface = dict(self.__array_interface__)
        address, readonly = interface["data"]
        address += self._block.device_pointer_value - self._block.host_pointer
        interface.update(
            data=(address if self.size else 0, readonly), stream=_core.stream_handle(self.stream) or None
        )
        return interface

    def __getattr__(self, name: str) -> Any:
        if name not in _FROM_THE_DEVICE_ARRAY or self._block is None:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        array = _core.as_cuda_array(self, sync=False)
        array.stream = self.stream
        return getattr(array, name)


_FROM_THE_DEVICE_ARRAY = frozenset(
    """__cuda_memory__ __cuda_ndarray__ alloc_size as_cuda_arg bind copy_to_device copy_to_host
    device_ctypes_pointer get_ipc_handle gpu_data
    is_c_contiguous is_f_contiguous""".split()
)


class MappedNDArray(_SharedNDArray):
    """A NumPy array in pinned memory, which kernels read and write in place."""


class ManagedNDArray(_SharedNDArray):
    """A NumPy array in managed memory, whose pages move to whichever processor uses them."""


def _integers(given: Any, name: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, given if np.iterable(given) else [given]))
    except TypeError:
        raise TypeError(f"the {name} must be an integer or a tuple of integers, not {given!r}") from None


def _make(
    cls: type[_Array],
    allocate: Callable[[int, int, bool], SharedMemory],
    flag: bool,
    shape: Any,
    dtype: DTypeLike,
    strides: Any,
    order: Any,
    stream: Any = 0,
) -> _Array:
    shape, dtype = _integers(shape, "shape"), np.dtype(dtype)
    if dtype.kind in "SU" and not dtype.itemsize:  # as in NumPy, it has one character
        dtype = np.dtype((dtype, 1))
    if min(shape, default=0) < 0:
        raise ValueError(f"a shape cannot have a negative length: {shape}")
    if order not in ("C", "F", "c", "f", None):
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    if dtype.hasobject:
        raise TypeError(f"a device cannot use {dtype}, which holds Python objects")
    if strides is not None:
        strides = _integers(strides, "strides")
        if len(strides) != len(shape):
            raise ValueError(f"the strides {strides} do not suit the shape {shape}")
    low, high = _memory._bounds(0, shape, strides, dtype.itemsize)
    if high - low > np.iinfo(np.intp).max:
        raise ValueError("the array is too big: its size in bytes overflows 64 bits")
    _core.stream_handle(stream)  # refuses what is no stream
    block: Any = allocate(_core.get_current_device().id, high - low, flag)._describe(None)
    array = cls(shape, dtype, block, -low, strides, order)
    if isinstance(array, _SharedNDArray):
        array._block, array.stream = block, stream or 0
    return array


def _layout_of(ary: Any) -> tuple[tuple[int, ...], np.dtype[Any], tuple[int, ...]]:
    """The shape, the dtype, and strides without gaps that keep the axes' order in memory."""
    model: Any = _core.as_cuda_array(ary, sync=False) if _core.is_cuda_array(ary) else np.asarray(ary)
    strides, step, axes = [0] * model.ndim, model.dtype.itemsize, list(reversed(range(model.ndim)))
    if all(model.strides[axis] or model.shape[axis] == 1 for axis in axes):  # a broadcast has no order
        axes.sort(key=lambda axis: abs(model.strides[axis]))
    for axis in axes:
        strides[axis] = step
        step *= max(model.shape[axis], 1)
    return model.shape, model.dtype, tuple(strides)


def pinned_array(
    shape: Any, dtype: DTypeLike = np.float64, strides: Any = None, order: str = "C"
) -> NDArray[Any]:
    """Like numpy.empty, in pinned memory: copies are faster, and on a stream they do not wait."""
    return _make(np.ndarray, SharedMemory._pinned, False, shape, dtype, strides, order)


def mapped_array(
    shape: Any,
    dtype: DTypeLike = np.float64,
    strides: Any = None,
    order: str = "C",
    stream: Any = 0,
    portable: bool = False,
    wc: bool = False,
) -> MappedNDArray:
    """Like pinned_array, but kernels use it in place. `wc` makes it write-combined; it is always portable."""
    return _make(MappedNDArray, SharedMemory._pinned, wc, shape, dtype, strides, order, stream)


def managed_array(
    shape: Any,
    dtype: DTypeLike = np.float64,
    strides: Any = None,
    order: str = "C",
    stream: Any = 0,
    attach_global: bool = True,
) -> ManagedNDArray:
    """Like numpy.empty, in managed memory, which kernels use in place."""
    return _make(
        ManagedNDArray, SharedMemory._managed, not attach_global, shape, dtype, strides, order, stream
    )


def pinned_array_like(ary: Any) -> NDArray[Any]:
    """A pinned_array with the shape, dtype and order of `ary`."""
    return pinned_array(*_layout_of(ary))


def mapped_array_like(ary: Any, stream: Any = 0, portable: bool = False, wc: bool = False) -> MappedNDArray:
    """A mapped_array with the shape, dtype and order of `ary`."""
    return mapped_array(*_layout_of(ary), stream=stream, wc=wc)


def managed_array_like(ary: Any, stream: Any = 0, attach_global: bool = True) -> ManagedNDArray:
    """A managed_array with the shape, dtype and order of `ary`."""
    return managed_array(*_layout_of(ary), stream=stream, attach_global=attach_global)


def _pin_all(arrays: tuple[Any, ...]) -> list[SharedMemory]:
    """One block for each array. Arrays that overlap are pinned together."""
    device = _core.get_current_device()
    extents = [_memory.host_memory_extents(array) for array in arrays]
    merged: list[list[int]] = []
    for low, high in sorted(extents):
        if merged and low < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], high)
        else:
            merged.append([low, high])
    wholes = [_memory.pin(device, arrays, low, high - low) for low, high in merged]
    return [_memory.pin(device, wholes, low, high - low) for low, high in extents]


@contextlib.contextmanager
def pinned(*arylist: Any) -> Iterator[None]:
    """Pin the memory of some host arrays for a `with` block. Its end waits for the device."""
    blocks = _pin_all(arylist)
    try:
        yield
        _core.synchronize()
    finally:
        blocks.clear()


def _map(array: Any, block: SharedMemory, stream: Any) -> _core.DeviceNDArray:
    array = _memory._as_host_array(array)
    if array.dtype.hasobject:
        raise TypeError(f"a device cannot use {array.dtype}, which holds Python objects")
    address = block.device_pointer_value + array.ctypes.data - _memory.host_memory_extents(array)[0]
    interface = {
        "shape": array.shape,
        "strides": array.strides,
        "typestr": f"|V{array.itemsize}",  # not every dtype has a typestr
        "data": (address, not array.flags.writeable),
    }
    mapped = _core.from_cuda_array_interface(interface, owner=block).view(array.dtype)
    mapped.stream = stream
    return mapped


@contextlib.contextmanager
def mapped(*arylist: Any, stream: Any = 0) -> Iterator[Any]:
    """Give a device array over the memory of each host array: a list of them, unless there is just one.

    The end of the `with` block waits for the device. The memory stays pinned while those arrays last.
    """
    arrays = [_map(*pair, stream) for pair in zip(arylist, _pin_all(arylist), strict=True)]
    yield arrays[0] if len(arrays) == 1 else arrays
    _core.synchronize()
