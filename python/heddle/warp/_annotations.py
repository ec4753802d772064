"""From the annotations of a function or a struct to Warp's types."""

from __future__ import annotations

import typing
from types import FrameType
from typing import Any, Generic, TypeVar

from heddle.warp._absent import Absent
from heddle.warp._arrays import array
from heddle.warp._types import Shaped, element_type

T = TypeVar("T")


class ref(Generic[T]):
    """As in `x: wp.ref[float]`: what a function assigns to that parameter reaches its caller."""


def is_reference(annotation: Any) -> bool:
    return typing.get_origin(annotation) is ref


def described(annotation: Any) -> Any:
    """An element type, a wildcard, or an array that stands for its own type."""
    if is_reference(annotation):
        return described(typing.get_args(annotation)[0])
    if isinstance(annotation, Absent):
        return Any
    if annotation is array:
        return array(ndim=Any)
    return annotation if isinstance(annotation, array) else element_type(annotation)


def is_generic(kind: Any) -> bool:
    if isinstance(kind, array):
        return not kind.ndim or is_generic(kind.dtype)
    return kind is Any or not isinstance(kind, type) or (issubclass(kind, Shaped) and kind._layout is None)


def evaluated(owner: Any, frame: FrameType) -> dict[str, Any]:
    """The annotations as objects, where `from __future__ import annotations` has left them as text."""
    scope = getattr(owner, "__globals__", frame.f_globals)
    return {
        name: eval(given, scope, dict(frame.f_locals)) if isinstance(given, str) else given
        for name, given in owner.__annotations__.items()
        if name != "return"
    }


def read_annotations(owner: Any, frame: FrameType, strict: bool) -> dict[str, Any]:
    """Unless `strict`, whatever is no type of Warp's, such as a tuple's, stands for anything."""
    kinds = {}
    for name, annotation in evaluated(owner, frame).items():
        try:
            kinds[name] = described(annotation)
        except TypeError as error:
            if strict:
                raise TypeError(f"in the annotation of {name!r} in {owner.__name__}: {error}") from None
            kinds[name] = Any
    return kinds
