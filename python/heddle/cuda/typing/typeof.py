"""The type of a Python value, as a kernel's argument."""

from typing import Any

import numpy as np

from heddle import _core, _static_types, types


def _array_type(array: Any, readonly: bool) -> types.Array:
    layout = "C" if array.flags["C_CONTIGUOUS"] else "F" if array.flags["F_CONTIGUOUS"] else "A"
    return types.Array(types.from_dtype(array.dtype), array.ndim, layout, readonly)


def typeof(val: Any, purpose: object = None) -> types.Type:
    """The type that `val` has as a kernel's argument."""
    if val is None:
        return types.none
    if isinstance(val, _core.ArgHint):
        return typeof(val.value)
    if isinstance(val, str):
        return _static_types.unicode_type
    if isinstance(val, tuple):
        return _static_types.tuple_of([*map(typeof, val)], type(val) if hasattr(val, "_fields") else None)
    if isinstance(val, (int, float, complex, np.generic)) and np.asarray(val).dtype != object:
        return types.from_dtype(np.asarray(val).dtype)
    if isinstance(val, np.ndarray):
        return _array_type(val, not val.flags.writeable)
    if _core.is_cuda_array(val):
        return _array_type(_core.as_cuda_array(val, False), False)
    raise ValueError(f"Cannot determine the type of a {type(val).__name__} in a kernel")
