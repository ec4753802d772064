"""The device array's classes, and the helpers that numba keeps beside them."""

import ctypes
from typing import Any

import numpy as np

from heddle import _core, types
from heddle._core import DeviceNDArray as DeviceNDArray
from heddle._core import DeviceNDArrayBase as DeviceNDArrayBase
from heddle._core import DeviceRecord as DeviceRecord
from heddle.cuda.cudadrv._host_arrays import ManagedNDArray as ManagedNDArray
from heddle.cuda.cudadrv._host_arrays import MappedNDArray as MappedNDArray
from heddle.cuda.cudadrv._ipc import IpcArrayHandle as IpcArrayHandle
from heddle.cuda.cudadrv._ipc import export_array
from heddle.cuda.cudadrv._memory import _bounds
from heddle.cuda.cudadrv._pointer import MemoryPointer
from heddle.cuda.np.numpy_support import from_dtype


def is_cuda_ndarray(obj: object) -> bool:
    return bool(getattr(obj, "__cuda_ndarray__", False))


def require_cuda_ndarray(obj: object) -> None:
    if not is_cuda_ndarray(obj):
        raise ValueError(f"expected a device array, not a {type(obj).__name__}")


def verify_cuda_ndarray_interface(obj: object) -> None:
    require_cuda_ndarray(obj)
    for name, kind in [("shape", tuple), ("strides", tuple), ("dtype", np.dtype), ("size", int)]:
        if not isinstance(getattr(obj, name), kind):
            raise AttributeError(f"a device array's {name} must be a {kind.__name__}")


def from_array_like(ary: Any, stream: Any = 0, gpu_data: object = None) -> DeviceNDArray:
    """An array with the very strides of `ary`, in new memory or over `gpu_data`."""
    return DeviceNDArray(ary.shape, ary.strides, ary.dtype, stream, gpu_data)


def from_record_like(rec: Any, stream: Any = 0, gpu_data: object = None) -> DeviceRecord:
    return DeviceRecord(rec.dtype, stream, gpu_data)


def auto_device(
    obj: object, stream: Any = 0, copy: bool = True, user_explicit: bool = False
) -> tuple[DeviceNDArray, bool]:
    """The result of to_device(), and whether that allocated."""
    return _core.to_device(obj, stream, copy), not _core.is_cuda_array(obj)


def array_core(ary: Any) -> Any:
    """`ary` without the axes that it is broadcast along."""
    return ary[(*(slice(None) if stride else 0 for stride in ary.strides), ...)] if ary.size else ary


def is_contiguous(ary: Any) -> bool:
    """Whether array_core(ary) is C-contiguous."""
    return bool(array_core(ary).flags["C_CONTIGUOUS"])


def sentry_contiguous(ary: Any) -> None:
    if not is_contiguous(ary) and not is_contiguous(ary.T):
        raise ValueError("the array is not contiguous")


# The array's attributes of nearly the same names call these.

_get_ipc_handle = export_array


def _ctypes_pointer(array: DeviceNDArrayBase) -> ctypes.c_void_p:
    return ctypes.c_void_p(array._address())


def _gpu_data(array: DeviceNDArrayBase) -> MemoryPointer:
    size = _bounds(0, array.shape, array.strides, array.itemsize)[1]
    return MemoryPointer(None, array._address(), size, owner=array)


def _numba_type(array: DeviceNDArrayBase) -> types.Type:
    if isinstance(array, DeviceRecord):
        return from_dtype(array.dtype)
    flags = array.flags
    layout = "C" if flags["C_CONTIGUOUS"] else "F" if flags["F_CONTIGUOUS"] else "A"
    return types.Array(from_dtype(array.dtype), array.ndim, layout, readonly=not flags["WRITEABLE"])
