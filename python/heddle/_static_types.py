"""The types that only an overload is shown: of constants, of dtypes, and of named tuples.

They are reached through heddle.types, which imports them on first use.
"""

import sys
from collections.abc import Iterable
from typing import Any

from heddle import types

__all__ = ["BaseNamedTuple", "BaseTuple", "BooleanLiteral", "DType", "DTypeSpec", "IntegerLiteral", "Literal"]
__all__ += ["NamedTuple", "NamedUniTuple", "NumberClass", "Omitted", "StringLiteral", "UnicodeType", "string"]
__all__ += ["complex_domain", "integer_domain", "number_domain", "real_domain", "signed_domain"]
__all__ += ["unicode_type", "unliteral", "unsigned_domain"]


class UnicodeType(types.Type):
    """A string, which a kernel always knows when it is compiled."""


unicode_type = string = UnicodeType("unicode_type")


class Literal(types.Type):
    """One constant, of the type `literal_type`."""

    literal_type: types.Type

    def __init__(self, value: Any) -> None:
        self.literal_value = value
        super().__init__(f"Literal[{type(value).__name__}]({value})")


class IntegerLiteral(Literal, types.Integer):
    literal_type = types.int64
    dtype, signed = property(lambda self: types.int64.dtype), property(lambda self: True)


class BooleanLiteral(Literal, types.Boolean):
    literal_type = types.boolean
    dtype = property(lambda self: types.boolean.dtype)


class StringLiteral(Literal, UnicodeType):
    literal_type = unicode_type


class NumberClass(types.Type):
    """A dtype, or a type such as `float32`, as a value."""

    def __init__(self, instance_type: types.Type) -> None:
        self.instance_type = self.dtype = instance_type
        super().__init__(f"class({instance_type})")


class NamedTuple(types.Tuple):
    def __init__(self, items: Iterable[types.Type], cls: Any) -> None:
        super().__init__(items)
        self.instance_class, self.fields = cls, tuple(cls._fields)
        self.name = f"{cls.__name__}({', '.join(item.name for item in self.types)})"


class NamedUniTuple(NamedTuple):
    @property
    def dtype(self) -> types.Type:
        return self.types[0]


BaseTuple, BaseNamedTuple, DType, DTypeSpec = types.Tuple, NamedTuple, NumberClass, NumberClass

signed_domain = frozenset([types.int8, types.int16, types.int32, types.int64])
unsigned_domain = frozenset([types.uint8, types.uint16, types.uint32, types.uint64])
integer_domain = signed_domain | unsigned_domain
real_domain = frozenset([types.float32, types.float64])
complex_domain = frozenset([types.complex64, types.complex128])
number_domain = integer_domain | real_domain | complex_domain


class Omitted(types.Type):
    """Never shown: an overload sees an omitted argument's default itself, as it does with numba."""


def tuple_of(items: list[types.Type], cls: Any = None) -> types.Tuple:
    uniform = len(set(items)) == 1
    if cls:
        return (NamedUniTuple if uniform else NamedTuple)(items, cls)
    return types.UniTuple(items[0], len(items)) if uniform else types.Tuple(items)


def unliteral(type_: types.Type) -> types.Type:
    if isinstance(type_, types.Tuple):
        return tuple_of([unliteral(item) for item in type_], getattr(type_, "instance_class", None))
    return type_.literal_type if isinstance(type_, Literal) else type_


def to_numba(type_: Any) -> Any:
    """The real numba's type for ours. One that numba lacks keeps only its name."""
    numba = sys.modules["numba"]
    theirs = numba.types
    if isinstance(type_, Literal):
        return theirs.literal(type_.literal_value)
    if isinstance(type_, types.Tuple):
        return theirs.BaseTuple.from_types([*map(to_numba, type_)], getattr(type_, "instance_class", None))
    if isinstance(type_, types.Array):
        return theirs.Array(
            to_numba(type_.dtype), type_.ndim, type_.layout, not type_.mutable, aligned=type_.aligned
        )
    if isinstance(type_, types.Optional):
        return theirs.Optional(to_numba(type_.type))
    if isinstance(type_, NumberClass):
        return theirs.NumberClass(to_numba(type_.dtype))
    if isinstance(type_, (types.Number, types.NoneType, UnicodeType)):
        return getattr(theirs, "boolean" if type_ == types.boolean else type_.name, theirs.Opaque(type_.name))
    return numba.from_dtype(type_.dtype) if isinstance(type_, types._Element) else theirs.Opaque(type_.name)
