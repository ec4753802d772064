"""The types that signatures are written in, spelled as numba spells them.

`float32[:, ::1]` is a type of array, `void(float32[:], int64)` is a signature, and `float32(x)` converts.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    import numpy as np


class Type:
    """Two types are equal if their names are."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self.name == other.name if isinstance(other, Type) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    def __call__(self, *args: Any) -> Any:
        """The signature that takes `args` and returns this type."""
        return Signature(self, args)


class NoneType(Type):
    """The type of None, and so what a kernel returns."""

    __slots__ = ()


class Number(Type):
    """A bool, an integer or a float."""

    __slots__ = ()
    __iter__ = None  # or Python would try to iterate by __getitem__

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy looks for this, so a number type can stand wherever a dtype can."""
        import numpy as np

        return np.dtype(self.name)

    @property
    def bitwidth(self) -> int:
        return 8 * self.dtype.itemsize

    def __call__(self, *args: Any) -> Any:
        """Converts one value; given types, makes a signature."""
        if len(args) == 1 and not _is_type(args[0]):
            return self.dtype.type(args[0])
        return Signature(self, args)

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> Array:
        """The array with one axis for each `:`. A `::1` marks the first or the last as contiguous."""
        axes = axes if isinstance(axes, tuple) else (axes,)
        if not all(axis in (slice(None), slice(None, None, 1)) for axis in axes):
            raise TypeError(f"each axis of an array type is `:` or `::1`, as in {self}[:, ::1]")
        layout = "C" if axes and axes[-1].step else "F" if axes and axes[0].step else "A"
        return Array(self, len(axes), layout)


class Array(Type):
    """`layout` is "C" or "F" for a contiguous array, and "A" for any strides."""

    __slots__ = ("aligned", "dtype", "layout", "mutable", "ndim")

    def __init__(
        self, dtype: Type, ndim: int, layout: str, readonly: bool = False, aligned: bool = True
    ) -> None:
        if layout not in ("C", "F", "A"):
            raise ValueError(f"an array's layout is 'C', 'F' or 'A', not {layout!r}")
        self.dtype = _as_type(dtype)
        self.ndim = ndim
        self.layout = layout
        self.mutable = not readonly
        self.aligned = bool(aligned)
        qualifiers = ("" if aligned else "unaligned ") + ("readonly " if readonly else "")
        super().__init__(f"{qualifiers}array({self.dtype}, {ndim}d, {layout})")


class Tuple(Type):
    """A tuple with one type for each item."""

    __slots__ = ("types",)

    def __init__(self, types: Iterable[Type]) -> None:
        self.types = tuple(_as_type(item) for item in types)
        if len(set(self.types)) == 1:
            super().__init__(f"UniTuple({self.types[0]} x {len(self.types)})")
        else:
            super().__init__(f"Tuple({', '.join(item.name for item in self.types)})")

    def __len__(self) -> int:
        return len(self.types)

    def __iter__(self) -> Iterator[Type]:
        return iter(self.types)


class UniTuple(Tuple):
    """A tuple whose items have one type."""

    __slots__ = ()

    def __init__(self, dtype: Type, count: int) -> None:
        super().__init__([dtype] * count)


class Signature:
    """The types of a function's arguments and of its result. A result of None is left to inference."""

    __slots__ = ("args", "return_type")

    def __init__(self, return_type: Type | None, args: Iterable[Type]) -> None:
        self.return_type = None if return_type is None else _as_type(return_type)
        self.args = tuple(_as_type(arg) for arg in args)

    def __repr__(self) -> str:
        return f"{self.args} -> {self.return_type}"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Signature):
            return NotImplemented
        return (self.return_type, self.args) == (other.return_type, other.args)

    def __hash__(self) -> int:
        return hash((self.return_type, self.args))


void = none = NoneType("none")
boolean = bool_ = b1 = Number("bool")
int8 = i1 = char = Number("int8")
int16 = i2 = short = Number("int16")
int32 = i4 = intc = Number("int32")
int64 = i8 = intp = int_ = long_ = longlong = ssize_t = Number("int64")
uint8 = u1 = byte = uchar = Number("uint8")
uint16 = u2 = ushort = Number("uint16")
uint32 = u4 = uintc = Number("uint32")
uint64 = u8 = uintp = uint = ulong = ulonglong = size_t = Number("uint64")
float16 = f2 = Number("float16")
float32 = f4 = Number("float32")
float64 = f8 = double = Number("float64")

_BY_NAME = {name: value for name, value in list(globals().items()) if isinstance(value, Type)}
_BY_NAME["bool"] = boolean


def _is_from_numba(value: object, class_name: str) -> bool:
    return any(
        base.__name__ == class_name and base.__module__.startswith("numba.") for base in type(value).__mro__
    )


def _is_type(value: object) -> bool:
    return isinstance(value, Type) or _is_from_numba(value, "Type")


def _as_type(value: Any) -> Type:
    """Takes numba's types too, without importing it. One that kernels lack keeps only its name."""
    if isinstance(value, Type):
        return value
    if _is_from_numba(value, "Array"):
        return Array(value.dtype, value.ndim, value.layout, not value.mutable, value.aligned)
    if _is_from_numba(value, "BaseTuple"):
        return Tuple(value.types)
    if _is_type(value):
        return _BY_NAME.get(value.name) or Type(value.name)
    raise TypeError(f"expected a type such as heddle.float32 or heddle.int64[:], got {value!r}")


def _evaluate(text: str) -> Any:
    """A signature in a string is a Python expression over this module's names."""
    names = {**_BY_NAME, "Array": Array, "Tuple": Tuple, "UniTuple": UniTuple, "__builtins__": {}}
    try:
        return eval(text.strip(), names)
    except (NameError, SyntaxError, TypeError) as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise TypeError(f"cannot read the signature {text!r}: {reason}") from None


def _as_signature(given: Any) -> Signature:
    """Takes a signature, heddle's or numba's, a tuple of the arguments' types, or either in a string."""
    value = _evaluate(given) if isinstance(given, str) else given
    if isinstance(value, Signature) or _is_from_numba(value, "Signature"):
        return Signature(value.return_type, value.args)
    if isinstance(value, tuple):
        return Signature(None, value)
    if isinstance(given, str) and isinstance(value, Type):  # "(float32[:])", which lacks a comma
        return Signature(None, [value])
    raise TypeError(
        f"expected a signature such as 'void(float32[:], int64)' or a tuple of types, got {given!r}"
    )
