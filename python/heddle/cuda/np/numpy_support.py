"""Between NumPy's dtypes and the types of signatures."""

from typing import Any

import numpy
from numpy.typing import DTypeLike

from heddle import types


def from_dtype(dtype: DTypeLike) -> types.Type:
    found = types._BY_NAME.get(numpy.dtype(dtype).name)
    if found is None:
        raise NotImplementedError(f"there is no type for the dtype {dtype}")
    return found


def as_dtype(nbtype: types.Number) -> numpy.dtype[Any]:
    return nbtype.dtype
