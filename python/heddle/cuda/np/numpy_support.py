"""Between NumPy's dtypes and the types of signatures."""

from typing import Any

import numpy

from heddle import types
from heddle.types import from_dtype as from_dtype

numpy_version = tuple(int(part) for part in numpy.__version__.split(".")[:2])


def as_dtype(nbtype: Any) -> numpy.dtype[Any]:
    element = types._as_type(nbtype)
    if not isinstance(element, types._Element):
        raise NotImplementedError(f"there is no dtype for the type {nbtype}")
    return element.dtype


def carray(ptr: Any, shape: Any, dtype: Any = None) -> Any:
    """In a kernel: the array in C order that starts at a CPointer."""
    raise NotImplementedError("carray cannot be called from host code: use it in a function under @cuda.jit")


def farray(ptr: Any, shape: Any, dtype: Any = None) -> Any:
    """In a kernel: the array in Fortran order that starts at a CPointer."""
    raise NotImplementedError("farray cannot be called from host code: use it in a function under @cuda.jit")
