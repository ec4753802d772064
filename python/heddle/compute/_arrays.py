"""Arrays and single values as arguments."""

from typing import Any

import numpy as np

from heddle import _core
from heddle.compute import struct
from heddle.compute._captures import is_array
from heddle.compute._proxy import refuse_proxy


def in_memory_order(array: Any) -> Any:
    """The algorithms take an array in C order, but cuda.compute takes one in Fortran order as it lies."""
    if type(array) is not _core.DeviceNDArray and not is_array(array):
        refuse_proxy(array)
        hint = ": copy it with cuda.to_device()" if isinstance(array, (np.ndarray, list, tuple)) else ""
        raise TypeError(f"expected a device array or an iterator, not a {type(array).__name__}{hint}")
    if getattr(array, "ndim", None) == 1:
        return array
    view = _core.as_cuda_array(array, sync=False)
    return _core.as_cuda_array(array).T if view.is_f_contiguous() and not view.is_c_contiguous() else array


def host_item(value: Any, name: str) -> Any:
    """A NumPy scalar or a struct, from one of those or from a NumPy array that holds one."""
    if isinstance(value, np.ndarray):
        if value.size != 1:
            raise ValueError(f"{name} must hold one item, not {value.size}")
        value = value.flat[0]
    if not isinstance(value, np.generic) and not struct.is_struct_class(type(value)):
        refuse_proxy(value)
        raise TypeError(
            f"{name} must have a dtype, as np.float32(0), np.zeros(1, 'i4') and a gpu_struct do, "
            f"but it is {value!r}"
        )
    return value


def dtype_of(array: Any) -> np.dtype[Any]:
    dtype = getattr(array, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) else _core.as_cuda_array(array, sync=False).dtype
