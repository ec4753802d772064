"""`wp.bfloat16` where ml_dtypes is not installed. Its arrays hold a record of the bits, as in every front."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from heddle import _core

RECORD = np.dtype([("bfloat16", "u2")])


def encoded(values: Any) -> NDArray[Any]:
    """Records of the nearest bfloat16 values. A tie goes to the even one."""
    if getattr(values, "dtype", None) == RECORD and isinstance(values, (np.ndarray, np.void)):
        return np.asarray(values)
    with np.errstate(over="ignore"):
        wide = np.asarray(values, np.float32)
    bits = wide.view(np.uint32).astype(np.uint64)
    nearest = np.where(np.isnan(wide), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return nearest.astype(np.uint16).view(RECORD)


def decoded(records: NDArray[Any]) -> NDArray[np.float32]:
    return np.asarray(records["bfloat16"].astype(np.uint32) * np.uint32(2**16)).view(np.float32)


class bfloat16(float):
    """A float with the range of float32, rounded to 8 significant bits. Arithmetic on it gives a float."""

    __slots__ = ()
    _heddle_type = _core._warp_type("scalar", ("bfloat16",))
    _layout = RECORD

    def __new__(cls, value: Any = 0) -> Self:
        return super().__new__(cls, decoded(encoded(value)))
