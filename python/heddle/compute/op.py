"""Operators: the functions that algorithms apply to items."""

from __future__ import annotations

import operator
from collections.abc import Callable
from enum import IntEnum
from types import FunctionType
from typing import Any, NoReturn

from heddle.compute import _captures
from heddle.library import _compute
from heddle.library._algorithms import same

__all__ = ["OpAdapter", "OpKind", "RawOp", "make_op_adapter"]


class OpKind(IntEnum):
    """The well-known operators, with their meanings in C++. STATELESS and STATEFUL are not operators."""

    STATELESS = 0
    STATEFUL = 1
    PLUS = 2
    MINUS = 3
    MULTIPLIES = 4
    DIVIDES = 5
    MODULUS = 6
    EQUAL_TO = 7
    NOT_EQUAL_TO = 8
    GREATER = 9
    LESS = 10
    GREATER_EQUAL = 11
    LESS_EQUAL = 12
    LOGICAL_AND = 13
    LOGICAL_OR = 14
    LOGICAL_NOT = 15
    BIT_AND = 16
    BIT_OR = 17
    BIT_XOR = 18
    BIT_NOT = 19
    IDENTITY = 20
    NEGATE = 21
    MINIMUM = 22
    MAXIMUM = 23


_WELL_KNOWN: dict[OpKind, Callable[..., Any]] = {
    OpKind.PLUS: _compute.plus,
    OpKind.MINUS: _compute.minus,
    OpKind.MULTIPLIES: _compute.multiplies,
    OpKind.DIVIDES: _compute.divides,
    OpKind.MODULUS: _compute.modulus,
    OpKind.EQUAL_TO: operator.eq,
    OpKind.NOT_EQUAL_TO: operator.ne,
    OpKind.GREATER: operator.gt,
    OpKind.LESS: operator.lt,
    OpKind.GREATER_EQUAL: operator.ge,
    OpKind.LESS_EQUAL: operator.le,
    OpKind.LOGICAL_AND: _compute.logical_and,
    OpKind.LOGICAL_OR: _compute.logical_or,
    OpKind.LOGICAL_NOT: operator.not_,
    OpKind.BIT_AND: operator.and_,
    OpKind.BIT_OR: operator.or_,
    OpKind.BIT_XOR: operator.xor,
    OpKind.BIT_NOT: operator.invert,
    OpKind.IDENTITY: same,
    OpKind.NEGATE: _compute.negate,
    OpKind.MINIMUM: min,
    OpKind.MAXIMUM: max,
}


class OpAdapter:
    """An operator with what it captured when `make_op_adapter` was called, which no call need read again."""

    __slots__ = ("_bound",)

    def __init__(self, op: Any) -> None:
        self._bound = bind_operator(op)


def make_op_adapter(op: Any) -> OpAdapter:
    """Read what an operator captures now, and not at each call of an algorithm."""
    return op if isinstance(op, OpAdapter) else OpAdapter(op)


class RawOp:
    """An operator in LTO IR, which heddle cannot use."""

    def __new__(cls, **code: object) -> NoReturn:
        raise NotImplementedError(
            "heddle cannot use a RawOp, which is in LTO IR: write the operator in Python. To keep NVIDIA's "
            "cuda.compute beside heddle's other fronts, set HEDDLE_DROP_IN=numba,warp."
        )


def bind_operator(op: Any) -> tuple[Any, ...]:
    """The operator as the algorithms take it: a function, and then its state."""
    if type(op) is FunctionType:
        return _captures.bind(op)
    if type(op) is OpKind:
        if op not in _WELL_KNOWN:
            raise ValueError(f"OpKind.{op.name} is not a well-known operation, such as OpKind.PLUS")
        return (_WELL_KNOWN[op],)
    if isinstance(op, OpAdapter):
        return op._bound
    if not callable(op):
        raise TypeError(f"an operator must be a function or an OpKind, not {op!r}")
    return (op,)


def kind_of_operator(bound: tuple[Any, ...]) -> object:
    """It is equal for operators that differ only in their state."""
    return bound[:2]
