"""Structs: items with named fields, which operators take and make by value."""

from __future__ import annotations

import keyword
import operator
import sys
from collections.abc import Mapping
from typing import Any, ClassVar, get_type_hints

import numpy as np
from numpy.typing import DTypeLike, NDArray

from heddle import _algorithms
from heddle.compute import types
from heddle.library import _compiler

__all__ = ["gpu_struct"]


class _StructClass(type):
    """Python makes a struct here. The compiler calls `__new__` instead, which is in the kernel language."""

    _fields: tuple[str, ...]
    _field_types: tuple[Any, ...]

    def __call__(cls, /, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and isinstance(args[0], Mapping) and not kwargs:
            return cls(**args[0])
        if len(args) > len(cls._fields) or kwargs.keys() != set(cls._fields[len(args) :]):
            raise TypeError(f"{cls.__name__}() takes one value for each of {', '.join(cls._fields)}")
        values = (*args, *(kwargs[name] for name in cls._fields[len(args) :]))
        return tuple.__new__(cls, map(_as_field, cls._field_types, values))  # type: ignore[arg-type]


def _as_field(field_type: Any, value: Any) -> Any:
    if isinstance(field_type, _StructClass):
        return field_type(value) if isinstance(value, Mapping) else field_type(*value)
    if field_type.shape:
        return _as_tuples(np.broadcast_to(np.asarray(value, field_type.base), field_type.shape))
    if np.ndim(value):
        raise TypeError(f"a field of the type {field_type} takes one number, not {value!r}")
    return np.asarray(value, field_type)[()]


def _as_tuples(array: NDArray[Any]) -> Any:
    return tuple(map(_as_tuples, array)) if array.ndim else array


class _Struct(tuple[Any, ...], metaclass=_StructClass):
    """The base of the classes that gpu_struct makes. The compiler takes them for named tuples."""

    __slots__ = ()
    dtype: ClassVar[np.dtype[Any]]
    _fields: ClassVar[tuple[str, ...]]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(tuple(self), self.dtype if dtype is None else dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map('{}={}'.format, self._fields, self))})"


def gpu_struct(field_dict: Mapping[str, Any] | np.dtype[Any] | type, name: str = "AnonymousStruct") -> Any:
    """Make a struct's class, from a class with annotations, a dict of fields or a record dtype.

    A field's type is a NumPy type, another struct, or a dict of fields. The class's `dtype` is for arrays of
    the struct. Calling the class converts each value to its field's type, in Python and in an operator.
    """
    namespace = {"__module__": sys._getframe(1).f_globals.get("__name__", "__main__")}
    if isinstance(field_dict, type):
        own = {
            key: value for key, value in vars(field_dict).items() if key not in ("__dict__", "__weakref__")
        }
        namespace = {**own, "__qualname__": field_dict.__qualname__}
        scope = sys._getframe(1).f_locals  # postponed annotations may name a function's own structs
        name, field_dict = field_dict.__name__, get_type_hints(field_dict, localns=dict(scope))
    elif isinstance(field_dict, np.dtype):
        field_dict = _fields_of(field_dict)
    elif not isinstance(field_dict, Mapping):
        raise TypeError(f"gpu_struct takes a class, a dict or a record dtype, not {field_dict!r}")
    for key in field_dict:
        if not isinstance(key, str) or not key.isidentifier():
            raise ValueError(f"gpu_struct field name {key!r} is not a valid Python identifier")
        if key in ("dtype", "_fields", "_field_types") or key.startswith("__"):
            raise ValueError(
                f"a gpu_struct cannot have a field named {key!r}, since the class uses that name"
            )
    if not field_dict:
        raise ValueError(f"the gpu_struct {name} has no fields")
    return _make_class(name, {key: _field_type(key, given) for key, given in field_dict.items()}, namespace)


def is_struct_class(value: object) -> bool:
    return isinstance(value, _StructClass)


def _is_record(dtype: np.dtype[Any]) -> bool:
    """Without ml_dtypes, a bfloat16 has a dtype with one field, but is a number."""
    return dtype.names not in (None, ("bfloat16",))


def _fields_of(dtype: np.dtype[Any]) -> dict[str, Any]:
    return {key: dtype[key] for key in dtype.names or ()}


def _field_type(name: str, given: Any) -> Any:
    """A struct's class, or a dtype that has no fields."""
    if isinstance(given, Mapping):
        return gpu_struct(given, name)
    if isinstance(given, _StructClass):
        return given
    dtype = np.dtype(given)
    if dtype.base.kind in "OSU":
        raise TypeError(f"the field {name!r} has the type {dtype}, but a gpu_struct holds only numbers")
    return gpu_struct(dtype, name) if _is_record(dtype) else dtype.newbyteorder("=")


def _make_class(name: str, fields: dict[str, Any], namespace: dict[str, Any]) -> Any:
    # The compiler looks for a `__new__` only in classes and functions whose module is not one of heddle's.
    home = namespace.get("__module__", "heddle")
    home = "__main__" if home.partition(".")[0] == "heddle" else home
    members = {
        **namespace,
        **{key: property(operator.itemgetter(at)) for at, key in enumerate(fields)},
        "__module__": home,
        "__slots__": (),
        "_fields": tuple(fields),
        "_field_types": tuple(fields.values()),
        "dtype": types.struct(fields).dtype,
    }
    made: Any = _StructClass(name, (_Struct,), members)
    constructor = _constructor(name, tuple(fields), zero_of(made))
    constructor.__module__ = home
    made.__new__ = staticmethod(constructor)
    return made


def _constructor(name: str, fields: tuple[str, ...], zero: _Struct) -> Any:
    """Its parameters have the fields' names, so that an operator can pass values by keyword."""
    usable = all(key.isidentifier() and not keyword.iskeyword(key) for key in fields)
    parameters = ", ".join(fields if usable else (f"field_{at}" for at in range(len(fields))))
    scope = {"__name__": _compiler.__name__, "__convert": _compiler.convert_like, "__zero": zero}
    constructor = eval(f"lambda __class, {parameters}: __convert(({parameters},), __zero)", scope)
    constructor.__name__ = name
    return constructor


def zero_of(item_type: Any) -> Any:
    """A value of a struct's class or of a dtype, to stand for that type in compiled code."""
    zero: Any = np.zeros((), np.dtype(item_type))[()]
    return item_type(*zero) if is_struct_class(item_type) else _algorithms.constant(zero)
