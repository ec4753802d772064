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
    """The type of vectors of a length and dtype. In a kernel it is `wp.vector`, and makes a value."""
    return shaped_type("vector", dtype, (length,))


@_in_kernels(vectors.matrix)
def matrix(shape: Any, dtype: Any) -> Any:
    """The type of matrices of shape (rows, columns). In a kernel it is `wp.matrix`, and makes a value."""
    rows, columns = shape
    return shaped_type("matrix", dtype, (rows, columns))


@_in_kernels(quaternions.quaternion)
def quaternion(dtype: Any = Any) -> Any:
    """The type of quaternions of a scalar type. In a kernel it is `wp.quaternion`, and makes a value."""
    return shaped_type("quaternion", dtype, (4,))


@_in_kernels(transforms.transformation)
def transformation(dtype: Any = Any) -> Any:
    """The type of transforms of a scalar type. In a kernel it is `wp.transformation`, and makes a value."""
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
    """How many numbers a type holds, such as 9 for wp.mat33. A scalar or a struct counts as 1."""
    return int(np.prod(layout_of(element_type(dtype)).shape))


def type_size_in_bytes(dtype: Any) -> int:
    """How many bytes one element of this type takes in an array, with a struct's padding."""
    return layout_of(element_type(dtype)).itemsize


def type_repr(t: Any) -> str:
    """The name of a type or of an array annotation, such as "vec3f"."""
    return type_name(described(t))


def types_equal(a: Any, b: Any) -> bool:
    """Whether two types or array annotations are the same to a kernel, as float and wp.float32 are."""
    return capsule_of(described(a)) is capsule_of(described(b))


def type_is_int(t: Any) -> bool:
    """Whether this is the type of a signed or unsigned integer. That of a bool is not."""
    return t is int or (isinstance(t, type) and issubclass(t, np.integer))


def type_is_float(t: Any) -> bool:
    """Whether this is the type float, wp.float16, wp.bfloat16, wp.float32 or wp.float64."""
    return t is float or (isinstance(t, type) and (issubclass(t, np.floating) or t.__name__ == "bfloat16"))


def type_is_scalar(t: Any) -> bool:
    """Whether this is the type of an integer or of a float. That of a bool is not."""
    return type_is_int(t) or type_is_float(t)


def type_is_vector(t: Any) -> bool:
    """Whether this is a vector's type. A spatial vector's is, but not a quaternion's or a transform's."""
    return getattr(t, "_form", None) == "vector"


def type_is_matrix(t: Any) -> bool:
    """Whether this is a matrix's type, of any shape."""
    return getattr(t, "_form", None) == "matrix"


def type_is_quaternion(t: Any) -> bool:
    """Whether this is a quaternion's type, of any scalar type."""
    return getattr(t, "_form", None) == "quaternion"


def type_is_transformation(t: Any) -> bool:
    """Whether this is a transform's type, of any scalar type."""
    return getattr(t, "_form", None) == "transform"


def type_is_struct(t: Any) -> bool:
    """Whether this is a class that `wp.struct` made, rather than an instance of one."""
    return isinstance(t, type) and issubclass(t, Struct)


def is_array(a: object) -> bool:
    """Whether this is a `wp.array`, or an annotation for one. Another library's array is not."""
    return isinstance(a, array)
