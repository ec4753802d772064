"""Descriptions of the types of items. Each stands for a NumPy dtype, and a dtype is accepted in its place."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from typing import Any

import numpy as np

__all__ = [  # noqa: RUF022
    "TypeDescriptor", "StructTypeDescriptor", "PointerTypeDescriptor",
    "boolean", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "bfloat16", "float32", "float64",
    "from_numpy_dtype", "pointer", "struct", "to_ctypes_type",
]  # fmt: skip


class TypeDescriptor:
    """The type of an item. Make one with `from_numpy_dtype`, `struct` or `pointer`."""

    def __init__(self, dtype: Any) -> None:
        self._dtype = dtype

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._dtype == "bfloat16":
            import ml_dtypes  # noqa: F401  (it teaches NumPy the name)
        dtype: np.dtype[Any] = np.dtype(self._dtype)
        return dtype

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def alignment(self) -> int:
        return self.dtype.alignment

    def pointer(self) -> PointerTypeDescriptor:
        """The type of this type's addresses."""
        return PointerTypeDescriptor(self)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"TypeDescriptor({self._dtype})"


class StructTypeDescriptor(TypeDescriptor):
    """The type of an item with named fields, which are laid out as in C."""

    def __init__(self, fields: Mapping[str, Any], name: str = "AnonStruct") -> None:
        self.fields = {key: from_numpy_dtype(field) for key, field in fields.items()}
        self.name = name
        super().__init__(np.dtype([(key, field.dtype) for key, field in self.fields.items()], align=True))


class PointerTypeDescriptor(TypeDescriptor):
    """The type of an address, which an operator sees as a uint64."""

    def __init__(self, pointee: TypeDescriptor) -> None:
        super().__init__(np.dtype(np.uint64))
        self.pointee = pointee

    def __repr__(self) -> str:
        return f"PointerTypeDescriptor({self.pointee})"


def struct(fields: Mapping[str, Any], name: str = "AnonStruct") -> StructTypeDescriptor:
    """The type of a struct, from the names and the types of its fields."""
    return StructTypeDescriptor(fields, name)


def pointer(pointee: TypeDescriptor) -> PointerTypeDescriptor:
    """The type of the addresses of `pointee`."""
    return PointerTypeDescriptor(pointee)


def from_numpy_dtype(dtype: Any) -> TypeDescriptor:
    """The type for a dtype, or for anything that names one. A record's fields are laid out anew, as in C."""
    if isinstance(dtype, TypeDescriptor):
        return dtype
    found = np.dtype(dtype)
    return TypeDescriptor(found) if found.names is None else struct({key: found[key] for key in found.names})


def to_ctypes_type(td: TypeDescriptor) -> type[ctypes._CData]:
    """The same type in ctypes."""
    return np.ctypeslib.as_ctypes_type(td.dtype)  # type: ignore[no-any-return]


boolean = from_numpy_dtype(np.bool_)
int8, int16, int32, int64 = map(from_numpy_dtype, ("i1", "i2", "i4", "i8"))
uint8, uint16, uint32, uint64 = map(from_numpy_dtype, ("u1", "u2", "u4", "u8"))
float16, float32, float64 = map(from_numpy_dtype, ("f2", "f4", "f8"))
bfloat16 = TypeDescriptor("bfloat16")
