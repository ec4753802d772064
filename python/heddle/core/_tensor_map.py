"""Tensor maps, by which a Hopper GPU's CUDA C copies tiles of an array with one instruction."""

from __future__ import annotations

import ctypes
import operator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Self

import numpy as np

from heddle import _core
from heddle.core._device import Device
from heddle.core._memoryview import StridedMemoryView
from heddle.errors import CudaSupportError

TensorMapDataType = IntEnum(
    "TensorMapDataType",
    "UINT8 UINT16 UINT32 INT32 UINT64 INT64 FLOAT16 FLOAT32 FLOAT64 BFLOAT16 "
    "FLOAT32_FTZ TFLOAT32 TFLOAT32_FTZ",
    start=0,
)
TensorMapInterleave = IntEnum("TensorMapInterleave", "NONE INTERLEAVE_16B INTERLEAVE_32B", start=0)
TensorMapSwizzle = IntEnum("TensorMapSwizzle", "NONE SWIZZLE_32B SWIZZLE_64B SWIZZLE_128B", start=0)
TensorMapL2Promotion = IntEnum("TensorMapL2Promotion", "NONE L2_64B L2_128B L2_256B", start=0)
TensorMapOOBFill = IntEnum("TensorMapOOBFill", "NONE NAN_REQUEST_ZERO_FMA", start=0)

_MOST_AXES, _ALIGNMENT = 5, 16


@dataclass
class TensorMapDescriptorOptions:
    """`box_dim` is a tile's shape, and `element_strides` its steps. `data_type` is the view's by default."""

    box_dim: tuple[int, ...]
    element_strides: tuple[int, ...] | None = None
    data_type: Any = None
    interleave: int = 0
    swizzle: int = 0
    l2_promotion: int = 0
    oob_fill: int = 0


def _data_type(given: Any) -> TensorMapDataType:
    name = given.name if isinstance(given, TensorMapDataType) else np.dtype(given).name.upper()
    if name not in TensorMapDataType.__members__:
        raise ValueError(f"a tensor map cannot hold {name.lower()}: give a data_type of the same size")
    return TensorMapDataType[name]


class TensorMapDescriptor(ctypes.Structure):
    """A CUtensorMap, which a kernel takes by value. Get one from `StridedMemoryView.as_tensor_map`."""

    _fields_ = (("_opaque", ctypes.c_ubyte * 128),)

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError(
            "a TensorMapDescriptor cannot be instantiated directly: use a view's as_tensor_map()"
        )

    @classmethod
    def _create(cls, view: StridedMemoryView, options: TensorMapDescriptorOptions) -> Self:
        item, rank = view._item_dtype, len(view.shape)
        data_type = _data_type(item if options.data_type is None else options.data_type)
        if int("".join(filter(str.isdigit, data_type.name))) != 8 * item.itemsize:
            raise ValueError(f"the data_type {data_type.name} has another size than the view's {item}")
        if not 1 <= rank <= _MOST_AXES:
            raise ValueError(f"a tensor map's rank must be between 1 and {_MOST_AXES}, not {rank}")
        box, steps = options.box_dim, options.element_strides or (1,) * rank
        if not len(box) == len(steps) == rank:
            raise ValueError(f"box_dim and element_strides must have {rank} elements, as the view has axes")
        if not all(1 <= operator.index(size) <= 256 for size in box):
            raise ValueError(f"each of box_dim must be in [1, 256], not {tuple(box)}")
        *outer, inner = strides = view._heddle_array.strides
        if inner != item.itemsize or any(stride < 0 or stride % _ALIGNMENT for stride in outer):
            raise ValueError(
                f"a tensor map needs a dense last axis, and other strides that are multiples of {_ALIGNMENT} "
                f"bytes, not {strides}"
            )
        self = ctypes.Structure.__new__(cls)
        self._axes = tuple(zip(view.shape, strides, box, steps, strict=True))[::-1]
        self._modes = (
            data_type,
            TensorMapInterleave(options.interleave),
            TensorMapSwizzle(options.swizzle),
            TensorMapL2Promotion(options.l2_promotion),
            TensorMapOOBFill(options.oob_fill),
        )
        self._point_at(view)
        return self

    def _point_at(self, view: StridedMemoryView) -> None:
        if not view.is_device_accessible or view.ptr % _ALIGNMENT:
            raise ValueError(f"a tensor map needs device-accessible memory that is {_ALIGNMENT}-byte aligned")
        device = Device(view.device_id if view.device_id >= 0 else None)
        if device.is_gpu and not device.properties.tensor_map_access_supported:
            raise CudaSupportError(f"a tensor map needs compute capability 9.0, which {device.name} lacks")
        self._opaque[:] = _core._encode_tensor_map(device.id, view.ptr, self._axes, self._modes)
        self._view, self.device = view, device

    def replace_address(self, tensor: object) -> None:
        """Describe another array of the same layout in its place. No stream is ordered."""
        view = (
            tensor
            if isinstance(tensor, StridedMemoryView)
            else StridedMemoryView.from_any_interface(tensor, -1)
        )
        self._point_at(view)

    def __repr__(self) -> str:
        return f"<TensorMapDescriptor of an array of {self._view.shape}>"
