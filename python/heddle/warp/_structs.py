"""`wp.struct`."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterable, Iterator
from types import FrameType
from typing import Any, ClassVar

import numpy as np

from heddle import _core
from heddle.library._warp.primitives import is_real
from heddle.warp._absent import Absent
from heddle.warp._annotations import evaluated, is_generic, read_annotations
from heddle.warp._arrays import array
from heddle.warp._memory import host_data
from heddle.warp._types import (
    Shaped,
    as_element,
    capsule_of,
    is_bfloat16,
    layout_of,
    to_python,
    type_name,
    zero_of,
)


class Struct:
    """The base of each `wp.struct`. It takes its fields in order or by name; the rest are zeros, or None."""

    __slots__ = ("_storage",)
    _heddle_type: ClassVar[object]
    _layout: ClassVar[np.dtype[Any] | None]
    _kinds: ClassVar[dict[str, Any]]

    def __init__(self, *args: Any, **named: Any) -> None:
        self._storage = [None if isinstance(kind, array) else zero_of(kind) for kind in self._kinds.values()]
        if len(args) > len(self._kinds):
            raise TypeError(f"{type(self).__name__} has {len(self._kinds)} fields, but got {len(args)}")
        for name, value in [*zip(self._kinds, args, strict=False), *named.items()]:
            setattr(self, name, value)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)!r}' for name in self._kinds)})"
        )

    def __copy__(self) -> Struct:
        return type(self)(*self._storage)

    def to(self, device: Any) -> Struct:
        """A copy whose arrays are on that device."""
        return type(self)(*(v.to(device) if isinstance(v, (array, Struct)) else v for v in self._storage))

    @classmethod
    def numpy_dtype(cls) -> np.dtype[Any]:
        """The NumPy record that has the layout of this struct in an array."""
        return layout_of(cls)

    def numpy_value(self) -> tuple[Any, ...]:
        """The fields as a tuple, which NumPy takes for one such record."""
        return tuple(map(_numpy_field, self._storage))

    @classmethod
    def _from_record(cls, record: Any) -> Struct:
        kinds = cls._kinds.items()
        return cls(*(getattr(kind, "_from_record", kind)(record[name]) for name, kind in kinds))


def _numpy_field(value: Any) -> Any:
    if isinstance(value, Struct):
        return value.numpy_value()
    return host_data(value, type(value)) if is_bfloat16(type(value)) else value


def _converted(name: str, kind: Any, value: Any) -> Any:
    if isinstance(kind, array):
        fits = not isinstance(value, array) or _core._warp_type_matches(kind._heddle_type, value._heddle_type)
        if fits and not isinstance(value, (list, tuple, int, float, str)):
            return value
    elif issubclass(kind, Struct):
        if type(value) is kind:
            return copy.copy(value)
    elif value is None:
        return zero_of(kind)
    elif issubclass(kind, Shaped) or isinstance(value, (int, np.integer, np.bool_)):
        return kind(value) if issubclass(kind, Shaped) else as_element(kind, value)
    elif is_real(value) and not issubclass(kind, np.integer):
        return kind(value)
    raise TypeError(f"the field {name!r} is {type_name(kind)}, and cannot take {value!r}")


def _field(index: int, name: str, kind: Any) -> property:
    def set_field(self: Struct, value: Any) -> None:
        self._storage[index] = _converted(name, kind, value)

    return property(lambda self: to_python(self._storage[index]), set_field)


def struct(cls: type | None = None, *, module: Any = None) -> Any:
    """Makes a type of a class's annotated fields. Kernels pass it by value, and an array can hold it."""
    if cls is None:
        return lambda decorated: _struct_of(decorated, sys._getframe(1))
    return _struct_of(cls, sys._getframe(1))


def _struct_of(cls: type, frame: FrameType) -> Any:
    if issubclass(cls, Struct):
        raise TypeError(f"the struct {cls.__name__} cannot inherit from another: make that one a field")
    for given in evaluated(cls, frame).values():
        if isinstance(given, Absent):
            return given
    kinds = read_annotations(cls, frame, strict=True)
    if any(map(is_generic, kinds.values())):
        raise TypeError(f"the struct {cls.__name__} needs a definite type for each field")
    holds_arrays = not kinds or any(
        isinstance(k, array) or getattr(k, "_layout", ()) is None for k in kinds.values()
    )
    layout = None if holds_arrays else np.dtype([(n, layout_of(k)) for n, k in kinds.items()], align=True)
    fields = tuple(
        (name, capsule_of(kind), layout.fields[name][1] if layout and layout.fields else 0)
        for name, kind in kinds.items()
    )
    left_out = ("__dict__", "__weakref__", "__init__")  # Warp never calls the last
    members = {name: value for name, value in vars(cls).items() if name not in left_out}
    members |= {name: _field(index, name, kind) for index, (name, kind) in enumerate(kinds.items())}
    members |= {
        "__slots__": (),
        "__qualname__": cls.__qualname__,
        "_heddle_type": _core._warp_type("struct", (cls.__name__, layout.itemsize if layout else 0, fields)),
        "_layout": layout,
        "_kinds": kinds,
    }
    return type(cls.__name__, (Struct,), members)


def named_arrays(name: str, value: Any) -> Iterator[tuple[str, array]]:
    """The Warp arrays in a kernel's argument, in the order of its fields, with names such as `body.mass`."""
    if isinstance(value, array):
        yield name, value
    elif isinstance(value, Struct):
        for field, part in zip(value._kinds, value._storage, strict=True):
            yield from named_arrays(f"{name}.{field}", part)


def arrays_in(arguments: Iterable[Any]) -> list[array]:
    found = []
    for value in arguments:
        if isinstance(value, array):
            found.append(value)
        elif isinstance(value, Struct):
            found += arrays_in(value._storage)
    return found
