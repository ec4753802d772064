"""The types that signatures are written in, spelled as numba spells them.

`float32[:, ::1]` is a type of array, `void(float32[:], int64)` is a signature, and `float32(x)` converts.
"""

from __future__ import annotations

from types import SimpleNamespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any, TypeGuard

    import numpy as np
    from numpy.typing import DTypeLike

_MOST_ITEMS = 1 << 20  # a guard for memory; the compiler takes far fewer


def _is_from_numba(value: object, class_name: str) -> bool:
    return any(
        base.__name__ == class_name and base.__module__.startswith("numba.") for base in type(value).__mro__
    )


def _is_own(value: object) -> TypeGuard[Type]:
    return issubclass(type(value), Type)


class _ClassOfTypes(type):
    def __instancecheck__(cls, value: object) -> bool:
        return super().__instancecheck__(value) or (cls is Type and _is_from_numba(value, "Type"))


class Type(metaclass=_ClassOfTypes):
    """Two types are equal if their names are. numba's types count as instances too, as in numba-cuda."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name

    def __eq__(self, other: object) -> bool:
        return self.name == other.name if _is_own(other) else NotImplemented

    def __hash__(self) -> int:
        return hash(self.name)

    def __call__(self, *args: Any) -> Any:
        """The signature that takes `args` and returns this type."""
        return Signature(self, args)


class NoneType(Type):
    """The type of None, and so what a kernel returns."""

    __slots__ = ()


class _Element(Type):
    """What an array can hold."""

    __slots__ = ()
    __iter__ = None  # or Python would try to iterate by __getitem__

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy looks for this, so such a type can stand wherever a dtype can."""
        import numpy as np

        return np.dtype(self.name.removesuffix("[]"))

    def __getitem__(self, axes: slice | tuple[slice, ...]) -> Array:
        """The array with one axis for each `:`. A `::1` marks the first or the last as contiguous."""
        axes = axes if isinstance(axes, tuple) else (axes,)
        if not all(axis in (slice(None), slice(None, None, 1)) for axis in axes):
            raise TypeError(f"each axis of an array type is `:` or `::1`, as in {self}[:, ::1]")
        layout = "C" if axes and axes[-1].step else "F" if axes and axes[0].step else "A"
        return Array(self, len(axes), layout)


class Number(_Element):
    """A bool, an integer, a float or a complex number."""

    __slots__ = ()

    @property
    def bitwidth(self) -> int:
        return 8 * self.dtype.itemsize

    def __call__(self, *args: Any) -> Any:
        """Converts one value; given types, makes a signature."""
        if len(args) == 1 and not _is_type(args[0]):
            return self.dtype.type(args[0])
        return Signature(self, args)


class Boolean(Number):
    """True or False, in one byte."""

    __slots__ = ()


class Integer(Number):
    """A signed or unsigned integer of 8 to 64 bits."""

    __slots__ = ()

    @property
    def signed(self) -> bool:
        return not self.name.startswith("u")

    @property
    def minval(self) -> int:
        return -self.maxval - 1 if self.signed else 0

    @property
    def maxval(self) -> int:
        return (1 << self.bitwidth - self.signed) - 1


class Float(Number):
    """A binary floating-point number."""

    __slots__ = ()


class _BFloat(Float):
    """A float of 16 bits, with float32's range."""

    __slots__ = ()

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of ml_dtypes where it is installed, and otherwise a record that holds the bits."""
        from importlib import import_module, util

        import numpy as np

        return np.dtype(
            import_module("ml_dtypes").bfloat16 if util.find_spec("ml_dtypes") else [(self.name, "u2")]
        )


class Complex(Number):
    """A real and an imaginary part, both float32 or both float64."""

    __slots__ = ()

    @property
    def underlying_float(self) -> Type:
        return _BY_NAME[f"float{self.bitwidth // 2}"]


class Weak(Type):
    """One of Python's own numbers under `weak_floats`. It takes the type of the floats that it meets."""

    __slots__ = ("strong",)

    def __init__(self, strong: Number) -> None:
        self.strong = strong
        super().__init__(f"weak_{strong}")


class NPDatetime(_Element):
    """NumPy's datetime64, in a unit such as "D" or "ns"."""

    __slots__ = ("unit",)

    def __init__(self, unit: str) -> None:
        self.unit = unit
        super().__init__(f"datetime64[{unit}]")


class NPTimedelta(_Element):
    """NumPy's timedelta64, in a unit such as "D" or "ns"."""

    __slots__ = ("unit",)

    def __init__(self, unit: str) -> None:
        self.unit = unit
        super().__init__(f"timedelta64[{unit}]")


class _Described(_Element):
    __slots__ = ("_dtype",)

    def __init__(self, dtype: DTypeLike) -> None:
        import numpy as np

        self._dtype = np.dtype(dtype)
        super().__init__(f"{type(self).__name__}({self._dtype})")

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    def __eq__(self, other: object) -> bool:
        return self._dtype == other._dtype if isinstance(other, _Described) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._dtype)


class Record(_Described):
    """An element of a structured dtype."""

    __slots__ = ()

    @classmethod
    def make_c_struct(cls, name_types: Iterable[tuple[str, Any]]) -> Record:
        """The record that C makes of these fields, each a name and a type."""
        import numpy as np

        def dtype_of(kind: Any) -> Any:
            if _is_from_numba(kind, "NestedArray"):
                return dtype_of(kind.dtype), kind.shape
            if not isinstance(element := _as_type(kind), _Element):
                raise TypeError(f"a record cannot have a field of type {kind}")
            return element.dtype

        return cls(np.dtype([(name, dtype_of(kind)) for name, kind in name_types], align=True))

    @property
    def size(self) -> int:
        return self._dtype.itemsize

    @property
    def aligned(self) -> bool:
        """Whether the dtype was made with align=True."""
        return self._dtype.isalignedstruct

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Record):
            return NotImplemented
        return (self._dtype, self.aligned) == (other._dtype, other.aligned)

    __hash__ = _Described.__hash__


class CharSeq(_Described):
    """An element of the dtype "S`count`"."""

    __slots__ = ()

    def __init__(self, count: int) -> None:
        super().__init__(f"S{count}")


class UnicodeCharSeq(_Described):
    """An element of the dtype "U`count`"."""

    __slots__ = ()

    def __init__(self, count: int) -> None:
        super().__init__(f"U{count}")


class VectorType(Type):
    """One to four numbers, named x, y, z and w. Kernels make them, as in `cuda.float32x2(1, 2)`."""

    __slots__ = ("base_type", "num_elements")

    def __init__(self, base_type: Number, num_elements: int) -> None:
        self.base_type = base_type
        self.num_elements = num_elements
        super().__init__(f"{base_type}x{num_elements}")

    @property
    def aliases(self) -> list[str]:
        """Its names in CUDA C."""
        bases = [name for name, base in _VECTOR_BASES.items() if base == self.base_type and name[-1] != "x"]
        return [f"{name}{self.num_elements}" for name in bases]


class CPointer(Type):
    """The address of elements of `dtype`. A launch gives it as an integer."""

    __slots__ = ("dtype",)

    def __init__(self, dtype: Type) -> None:
        self.dtype = _as_type(dtype)
        super().__init__(f"{self.dtype}*")


class Optional(Type):
    """A value of `type`, or None."""

    __slots__ = ("type",)

    def __init__(self, type: Type) -> None:
        self.type = _as_type(type)
        super().__init__(f"OptionalType({self.type})")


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

    def __getitem__(self, index: int) -> Type:
        return self.types[index]

    @property
    def count(self) -> int:
        return len(self.types)


class UniTuple(Tuple):
    """A tuple whose items have one type."""

    __slots__ = ()

    def __init__(self, dtype: Type, count: int) -> None:
        if not 0 <= count <= _MOST_ITEMS:
            raise ValueError(f"a tuple cannot have {count} items")
        super().__init__([dtype] * count)

    @property
    def dtype(self) -> Type:
        return self.types[0]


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
boolean = bool_ = b1 = Boolean("bool")
int8 = i1 = char = Integer("int8")
int16 = i2 = short = Integer("int16")
int32 = i4 = intc = Integer("int32")
int64 = i8 = intp = int_ = long_ = longlong = ssize_t = Integer("int64")
uint8 = u1 = byte = uchar = Integer("uint8")
uint16 = u2 = ushort = Integer("uint16")
uint32 = u4 = uintc = Integer("uint32")
uint64 = u8 = uintp = uint = ulong = ulonglong = size_t = Integer("uint64")
float16 = f2 = Float("float16")
float32 = f4 = Float("float32")
float64 = f8 = double = Float("float64")
bfloat16 = _BFloat("bfloat16")
complex64 = c8 = Complex("complex64")
complex128 = c16 = Complex("complex128")
weak_int64, weak_float64, weak_complex128 = Weak(int64), Weak(float64), Weak(complex128)
optional = Optional

_BY_NAME = {name: value for name, value in list(globals().items()) if _is_own(value)}
_BY_NAME["bool"] = boolean

# CUDA C's names for the vectors' numbers: `short2` is `int16x2`.
_VECTOR_BASES = {
    "char": int8,
    "short": int16,
    "int": int32,
    "long": int64,
    "longlong": int64,
    "float": float32,
}
_VECTOR_BASES |= {"uchar": uint8, "ushort": uint16, "uint": uint32, "ulong": uint64, "ulonglong": uint64}
_VECTOR_BASES["double"] = float64
_VECTOR_BASES |= {f"{base}x": base for base in _VECTOR_BASES.values()}
_vectors: dict[tuple[Number, int], VectorType] = {}


def _vector_names() -> list[str]:
    return [f"{base}{count}" for base in _VECTOR_BASES for count in range(1, 5)]


def __dir__() -> list[str]:
    from heddle import _static_types

    return sorted({*globals(), *_vector_names(), *_static_types.__all__})


def __getattr__(name: str) -> Any:
    if name[:-1] not in _VECTOR_BASES or name[-1] not in "1234":
        from importlib import import_module

        if not name.startswith("_") and name in (static := import_module("heddle._static_types")).__all__:
            return getattr(static, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    key = _VECTOR_BASES[name[:-1]], int(name[-1])
    return _vectors.setdefault(key, VectorType(*key))


def from_dtype(dtype: DTypeLike) -> Type:
    """The type of the elements of an array of that dtype."""
    import numpy as np

    dtype = np.dtype(dtype)
    if dtype.kind in "Mm" and np.datetime_data(dtype.str)[1] == 1:
        unit = np.datetime_data(dtype.str)[0].replace("generic", "")
        return NPDatetime(unit) if dtype.kind == "M" else NPTimedelta(unit)
    if dtype.kind in "SU":
        return CharSeq(dtype.itemsize) if dtype.kind == "S" else UnicodeCharSeq(dtype.itemsize // 4)
    if dtype.names is not None:
        return bfloat16 if dtype == [("bfloat16", "u2")] else Record(dtype)
    if dtype.name in _BY_NAME and dtype.name != "void":
        return _BY_NAME[dtype.name]
    raise NotImplementedError(f"there is no type for the dtype {dtype}")


def _is_type(value: object) -> bool:
    return isinstance(value, Type)


def _as_type(value: Any) -> Type:
    """Takes numba's types too, without importing it. One that kernels lack keeps only its name."""
    if _is_own(value):
        return value
    if _is_from_numba(value, "Array"):
        return Array(value.dtype, value.ndim, value.layout, not value.mutable, value.aligned)
    if _is_from_numba(value, "BaseTuple"):
        return Tuple(value.types)
    if _is_from_numba(value, "Record"):
        return Record(value.dtype)
    if _is_from_numba(value, "CPointer"):
        return CPointer(value.dtype)
    if _is_from_numba(value, "RawPointer"):
        return voidptr
    if _is_from_numba(value, "Optional"):
        return Optional(value.type)
    for kind in (NPDatetime, NPTimedelta, CharSeq, UnicodeCharSeq):
        if _is_from_numba(value, kind.__name__):
            return kind(value.unit if hasattr(value, "unit") else value.count)
    if _is_type(value):
        return _BY_NAME.get(value.name) or Type(value.name)
    raise TypeError(f"expected a type such as heddle.float32 or heddle.int64[:], got {value!r}")


voidptr = _BY_NAME["voidptr"] = CPointer(uint8)


def _evaluate(text: str) -> Any:
    """A signature in a string is a Python expression over this module's names."""
    makers = Array, Tuple, UniTuple, Optional, CPointer, NPDatetime, NPTimedelta, CharSeq, UnicodeCharSeq
    names: dict[str, Any] = {**_BY_NAME, **{kind.__name__: kind for kind in makers}, "optional": Optional}
    names |= {"types": SimpleNamespace(**names), "__builtins__": {}}
    try:
        return eval(text.strip(), names)
    except Exception as error:
        reason = error.msg if isinstance(error, SyntaxError) else error
        raise TypeError(f"cannot read the signature {text[:500]!r}: {reason}") from None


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
