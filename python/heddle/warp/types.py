"""Makers of Warp's types, and questions about them."""

from collections.abc import Callable
from typing import Any, get_args

import numpy as np

from heddle.library._warp import quaternions, transforms, vectors
from heddle.library._warp.primitives import Primitive
from heddle.warp._annotations import described
from heddle.warp._arrays import array as array
from heddle.warp._structs import Struct
from heddle.warp._types import capsule_of, element_type, layout_of, shaped_type, type_name


def _in_kernels(value_maker: Callable[..., Any]) -> Callable[[Callable[..., Any]], Primitive]:
    """In a kernel, these four make a value in place of a type."""
    return lambda type_maker: Primitive(value_maker, type_maker)


@_in_kernels(vectors.vector)
def vector(length: Any, dtype: Any) -> Any:
    return shaped_type("vector", dtype, (length,))


@_in_kernels(vectors.matrix)
def matrix(shape: Any, dtype: Any) -> Any:
    rows, columns = shape
    return shaped_type("matrix", dtype, (rows, columns))


@_in_kernels(quaternions.quaternion)
def quaternion(dtype: Any = Any) -> Any:
    return shaped_type("quaternion", dtype, (4,))


@_in_kernels(transforms.transformation)
def transformation(dtype: Any = Any) -> Any:
    return shaped_type("transform", dtype, (7,))


class _Subscripted:
    """For annotations such as `Matrix[wp.float32, Literal[3], Literal[2]]`."""

    def __init__(self, form: str, *shape: int) -> None:
        self._form, self._shape = form, shape

    def __getitem__(self, parameters: Any) -> Any:
        dtype, *lengths = parameters if isinstance(parameters, tuple) else (parameters,)
        shape = self._shape or tuple((get_args(length) or [length])[0] for length in lengths)
        if len(shape) != 1 + (self._form == "matrix"):
            raise TypeError(f"a {self._form}'s type takes its scalar type, and then a length for each axis")
        return shaped_type(self._form, dtype, shape)


Vector, Matrix = _Subscripted("vector"), _Subscripted("matrix")
Quaternion, Transformation = _Subscripted("quaternion", 4), _Subscripted("transform", 7)


def type_size(dtype: Any) -> int:
    return int(np.prod(layout_of(element_type(dtype)).shape))


def type_size_in_bytes(dtype: Any) -> int:
    return layout_of(element_type(dtype)).itemsize


def type_repr(t: Any) -> str:
    return type_name(described(t))


def types_equal(a: Any, b: Any) -> bool:
    return capsule_of(described(a)) is capsule_of(described(b))


def type_is_int(t: Any) -> bool:
    return t is int or (isinstance(t, type) and issubclass(t, np.integer))


def type_is_float(t: Any) -> bool:
    return t is float or (isinstance(t, type) and issubclass(t, np.floating))


def type_is_scalar(t: Any) -> bool:
    return type_is_int(t) or type_is_float(t)


def type_is_vector(t: Any) -> bool:
    return getattr(t, "_form", None) == "vector"


def type_is_matrix(t: Any) -> bool:
    return getattr(t, "_form", None) == "matrix"


def type_is_quaternion(t: Any) -> bool:
    return getattr(t, "_form", None) == "quaternion"


def type_is_transformation(t: Any) -> bool:
    return getattr(t, "_form", None) == "transform"


def type_is_struct(t: Any) -> bool:
    return isinstance(t, type) and issubclass(t, Struct)


def is_array(a: object) -> bool:
    return isinstance(a, array)
