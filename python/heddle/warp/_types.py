"""Warp's types, and its vectors and their kin on the host. Its scalars are NumPy's."""

from __future__ import annotations

import functools
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray

from heddle import _core
from heddle.library import _warp as library
from heddle.library._warp import primitives
from heddle.library._warp.transforms import _matrix_of, _transform_of
from heddle.library._warp.vectors import _vector_of
from heddle.warp import _bfloat, config

Int, Float, Scalar = TypeVar("Int"), TypeVar("Float"), TypeVar("Scalar")
_WILDCARDS: dict[object, str] = {Any: "", Int: "iu", Float: "f", Scalar: "iuf"}
_PYTHONS: dict[object, type] = {int: np.int32, float: np.float32, bool: np.bool_}
SUFFIXES = dict(
    zip("b s i l ub us ui ul h f d".split(), [np.dtype(code).type for code in "bhilBHILefd"], strict=True)
)
_MOST_NUMBERS = 2000
_CONTENTS = {
    "vector": "A vector of length {}",
    "matrix": "A matrix of {} by {}, row by row",
    "quaternion": "A quaternion (x, y, z, w)",
    "transform": "A position `p` and then a quaternion `q`",
}


@functools.cache
def _bfloat16() -> type:
    from heddle.types import bfloat16

    return _bfloat.bfloat16 if bfloat16.dtype == _bfloat.RECORD else bfloat16.dtype.type


def element_type(given: Any) -> Any:
    """The one spelling of what an array can hold, or of a wildcard."""
    if isinstance(given, TypeVar):
        return given if given in _WILDCARDS else Any
    if given is Any or (isinstance(given, type) and hasattr(given, "_layout")):
        return given
    if isinstance(given, type) and given in _PYTHONS:
        return _PYTHONS[given]
    if isinstance(given, (np.dtype, str)) or (isinstance(given, type) and issubclass(given, np.generic)):
        if isinstance(given, str) and given == "bfloat16":
            return _bfloat16()
        dtype = np.dtype(given)
        if dtype == _bfloat.RECORD and _bfloat16() is _bfloat.bfloat16:
            return _bfloat.bfloat16
        if (dtype.kind in "biuf" and dtype.itemsize <= 8) or dtype.name == "bfloat16":
            return np.dtype(dtype.name).type
    raise TypeError(f"{given!r} is not one of Warp's types: use a scalar, a vector or its kin, or a struct")


@functools.cache
def _plain_capsule(dtype: Any) -> object:
    if dtype in _WILDCARDS:
        return _core._warp_type("wildcard", (_WILDCARDS[dtype],))
    return _core._warp_type("scalar", (np.dtype(dtype).name,))


def capsule_of(described: Any) -> object:
    """The compiler's type for an element type, or for an array."""
    return getattr(described, "_heddle_type", None) or _plain_capsule(described)


def layout_of(dtype: Any) -> np.dtype[Any]:
    """NumPy's dtype for one element. That of a vector or a matrix has axes of its own."""
    if dtype in _WILDCARDS or getattr(dtype, "_layout", ()) is None:
        raise TypeError(
            f"an array cannot hold {type_name(dtype)}, which is generic, is empty or holds an array"
        )
    layout: np.dtype[Any] = dtype._layout if hasattr(dtype, "_layout") else np.dtype(dtype)
    return layout


def type_name(dtype: Any) -> str:
    """What messages call a type."""
    return getattr(dtype, "__name__", None) or repr(dtype)


def is_bfloat16(dtype: Any) -> bool:
    """Of a scalar type, or of the numbers in a vector or its kin."""
    return type_name(getattr(dtype, "_wp_scalar_type_", dtype)) == "bfloat16"


def zero_of(dtype: Any) -> Any:
    """The value whose bits are all zero. For a transform, `dtype()` would be the identity."""
    return dtype() if hasattr(dtype, "numpy_value") else dtype(0)


def type_of(value: Any) -> Any:
    """Python's own numbers have 32 bits."""
    return element_type(int if isinstance(value, int) and not isinstance(value, bool) else type(value))


def as_element(dtype: Any, value: Any) -> Any:
    """An integer may have the other sign, as -1 does for `uint32`, but no more bits."""
    if type(value) is int and issubclass(dtype, np.integer):
        bits = np.iinfo(dtype).bits
        if -(2 ** (bits - 1)) <= value < 2**bits:
            return np.uint64(value % 2**64).astype(dtype)
    return value if type(value) is dtype else dtype(value)


class _InLibrary(threading.local):
    """The library computes on NumPy's scalars, which round as a kernel does. Programs get Python's."""

    active = False


_in_library = _InLibrary()


def to_python(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(to_python, value))
    plain = np.generic if config.legacy_scalar_return_types else (np.float32, np.int32, np.bool_)
    return value.item() if isinstance(value, plain) else value


def _to_library(value: Any, real: type) -> Any:
    if type(value) is int:
        return np.int32((value + 2**31) % 2**32 - 2**31)
    return real(value) if type(value) is float else _PYTHONS.get(type(value), lambda same: same)(value)


def run_on_host(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Calls a function of the library. A Python float has 32 bits, unless another argument has 64."""
    if _in_library.active:
        return function(*args, **kwargs)
    wide = any(getattr(arg, "dtype", None) == np.float64 for arg in args)
    real = np.float64 if wide else np.float32
    _in_library.active = True
    try:
        with np.errstate(all="ignore"):
            named = {
                name: element_type(value) if name == "dtype" else _to_library(value, real)
                for name, value in kwargs.items()
            }
            given = (element_type(arg) if isinstance(arg, type) else _to_library(arg, real) for arg in args)
            return to_python(function(*given, **named))
    finally:
        _in_library.active = False


def _operator(name: str, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if isinstance(operands[-1], np.ndarray):  # NumPy would take `m * v` number by number
            raise TypeError(f"cannot combine a {type(operands[0]).__name__} with a NumPy array: convert one")
        if not isinstance(operands[-1], (Shaped, int, float, np.generic)):
            return NotImplemented
        return run_on_host(getattr(library, name), *(operands[::-1] if reflected else operands))

    return method


def _component(index: int) -> Any:
    def check(self: Shaped) -> int:
        if self._form not in ("vector", "quaternion") or index >= len(self):
            raise AttributeError(f"{type(self).__name__} has no attribute {'xyzw'[index]!r}")
        return index

    return property(lambda self: self[check(self)], lambda self, value: self.__setitem__(check(self), value))


def _numbers_in(value: Any) -> Iterator[Any]:
    if isinstance(value, (Shaped, np.ndarray)):
        yield from np.asarray(value).flat
    elif isinstance(value, (str, bytes)) or value is None:
        raise TypeError(f"{value!r} is not a number")
    elif hasattr(value, "__len__"):
        for item in value:
            yield from _numbers_in(item)
    else:
        yield value


def _instruction() -> tuple[int, int] | None:
    """The one that the nearest caller outside this file is running."""
    frame: Any = sys._getframe()
    while frame and frame.f_globals is globals():
        frame = frame.f_back
    return frame and (id(frame), frame.f_lasti)


class _Origin:
    """Where a row of a matrix, or a part of a transform, was copied from.

    Such a part is a value of its own, as in Warp and in a kernel. But `m[i][j] = x` must not be lost with its
    row. So a part that dies in the instruction that changes it is written back.
    """

    __slots__ = ("changed_at", "numbers", "place")

    def __init__(self, place: NDArray[Any], numbers: NDArray[Any]) -> None:
        self.place, self.numbers = place, numbers
        self.changed_at: object = None

    def __del__(self) -> None:
        if self.changed_at and self.changed_at == _instruction():
            self.place[...] = self.numbers


class Shaped:
    """The base of vectors, matrices, quaternions and transforms."""

    __slots__ = ("_origin", "_storage")
    __array_priority__ = -1  # between NumPy's scalars, which then leave `2 * v` to us, and its arrays
    _heddle_type: ClassVar[object]
    _form: ClassVar[str]
    _layout: ClassVar[np.dtype[Any] | None]
    dtype: ClassVar[Any]
    shape: ClassVar[tuple[int, ...]]

    def __init__(self, *args: Any, **named: Any) -> None:
        if self._layout is None:
            raise TypeError(f"{type(self).__name__} is generic, and only for annotations")
        if self._form == "matrix" and len(args) == 3 and getattr(args[1], "_form", "") == "quaternion":
            args = (run_on_host(_matrix_of, type(self), *args),)
        elif self._form == "transform" and (named or sum(1 for _ in _numbers_in(args)) in (0, 3)):
            args = (_transform_of(type(self), *args, **named),)
        elif named:
            args = (_vector_of(type(self), *args, **named),)
        numbers = list(_numbers_in(args)) or [0]
        self._storage: NDArray[Any] = np.empty(
            self.shape, np.float32 if self.dtype is _bfloat.bfloat16 else self.dtype
        )
        self._origin: _Origin | None = None
        if len(numbers) not in (1, self._storage.size):
            raise ValueError(
                f"a {type(self).__name__} has {self._storage.size} numbers, but got {len(numbers)}"
            )
        self._storage.reshape(-1)[:] = [self._wrapped(number) for number in numbers]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        found = self._storage[key]
        if isinstance(found, np.ndarray):
            return self._part("vector" if found.ndim == 1 else "matrix", found)
        return found if _in_library.active else to_python(found)

    def _part(self, form: str, place: NDArray[Any]) -> Shaped:
        made = object.__new__(shaped_type(form, self.dtype, place.shape))
        made._storage = place.copy()
        made._origin = None if _in_library.active else _Origin(place, made._storage)
        return made

    def __setitem__(self, key: Any, value: Any) -> None:
        self._storage[key] = self._wrapped(value)
        if self._origin:
            self._origin.changed_at = _instruction()

    def _wrapped(self, value: Any) -> Any:
        """An integer that does not fit wraps, as in a kernel."""
        if self.dtype is _bfloat.bfloat16:
            return _bfloat.decoded(_bfloat.encoded(value))
        wraps = type(value) is int and self._storage.dtype.kind in "iu"
        return np.uint64(value % 2**64).astype(self.dtype) if wraps else value

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self._storage.astype(dtype or self._storage.dtype, copy=bool(copy))

    def __eq__(self, other: Any) -> bool:
        try:
            theirs = np.asarray(other)
            if theirs.dtype.kind != "f" or self._storage.dtype.kind not in "biu":  # 1.5 must not become 1
                theirs = np.asarray(other, self._storage.dtype)
            return bool(np.array_equal(self._storage, theirs))
        except (TypeError, ValueError, OverflowError):
            return NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (1, self._form, self.dtype.__name__, self._storage.tolist())

    def __str__(self) -> str:
        return str(self._storage.tolist()).replace("], ", "],\n ")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._storage.tolist()})"

    x, y, z, w = map(_component, range(4))
    __add__, __sub__, __mod__ = _operator("add"), _operator("sub"), _operator("mod")
    __mul__, __rmul__, __matmul__ = _operator("mul"), _operator("mul", True), _operator("mul")
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __and__, __or__, __xor__ = _operator("bit_and"), _operator("bit_or"), _operator("bit_xor")
    __lshift__, __rshift__ = _operator("lshift"), _operator("rshift")
    __neg__, __pos__, __invert__ = _operator("neg"), _operator("pos"), _operator("invert")


class _Matrix(Shaped):
    __slots__ = ()

    def get_row(self, r: int) -> Any:
        """A copy of row r, as a vector."""
        return self[r]

    def get_col(self, c: int) -> Any:
        """A copy of column c, as a vector."""
        return self[:, c]

    def set_row(self, r: int, v: Any) -> None:
        """Puts a vector's numbers in row r."""
        self[r] = v

    def set_col(self, c: int, v: Any) -> None:
        """Puts a vector's numbers in column c."""
        self[:, c] = v


class _Transform(Shaped):
    __slots__ = ()

    @property
    def p(self) -> Any:
        return self._part("vector", self._storage[:3])

    @p.setter
    def p(self, value: Any) -> None:
        self._storage[:3] = value

    @property
    def q(self) -> Any:
        return self._part("quaternion", self._storage[3:])

    @q.setter
    def q(self, value: Any) -> None:
        self._storage[3:] = value


def _unpickle(version: int, form: str, dtype: str, numbers: list[Any]) -> Shaped:
    if version != 1:
        raise ValueError(f"this {form} was pickled by a newer heddle, in format {version}")
    return shaped_type(form, dtype, np.shape(numbers))(numbers)


_shaped_types: dict[tuple[Any, ...], type[Shaped]] = {}


def shaped_type(form: str, dtype: Any, shape: tuple[Any, ...]) -> type[Shaped]:
    """The class of vectors or their kin with these numbers. A length of Any or 0 stands for any shape."""
    if known := _shaped_types.get((form, dtype, shape)):
        return known
    dtype = element_type(dtype)
    shape = tuple(0 if length is Any else operator.index(length) for length in shape)
    shape = shape if all(shape) else (0,) * len(shape)
    is_scalar = not hasattr(dtype, "_layout") or dtype is _bfloat.bfloat16
    if not is_scalar or min(shape) < 0 or math.prod(shape) > _MOST_NUMBERS:
        raise ValueError(f"a {form} holds up to {_MOST_NUMBERS} scalars, not {shape} of {type_name(dtype)}")
    if (form, dtype, shape) not in _shaped_types:
        stem = {"vector": "vec", "matrix": "mat", "quaternion": "quat"}.get(form, form)
        lengths = "".join(map(str, shape)) if stem in ("vec", "mat") and shape[0] else ""
        suffix = next((key for key in SUFFIXES if SUFFIXES[key] is dtype), f"_{type_name(dtype)}")
        contents = _CONTENTS[form].format(*(length or "any" for length in shape))
        members = {
            "__slots__": (),
            "__module__": "heddle.warp",
            "__doc__": f"{contents}, of {type_name(dtype)}.\n\nGive all its numbers, or one to fill it.",
            "_heddle_type": _core._warp_type(form, (capsule_of(dtype), *shape)),
            "_form": form,
            "_layout": None if dtype in _WILDCARDS or not shape[0] else np.dtype((layout_of(dtype), shape)),
            "dtype": dtype,
            "shape": shape,
            "_shape_": shape,
            "_length_": math.prod(shape),
            "_wp_scalar_type_": dtype,
        }
        base = {"matrix": _Matrix, "transform": _Transform}.get(form, Shaped)
        made = type(stem + lengths + suffix, (base,), members)
        _shaped_types.setdefault((form, dtype, shape), made)
    return _shaped_types[form, dtype, shape]


primitives.shaped_type._on_host = lambda form, dtype, *shape: shaped_type(form, dtype, shape)
