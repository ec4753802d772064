"""What the compiler offers to the library alone."""

from collections.abc import Callable
from typing import Any


class _Builtin:
    def __init__(self, name: str) -> None:
        self._heddle_builtin = f"heddle.{name}"


address: Any = _Builtin("address")
"""address(array): where its first element is, in bytes."""

convert_like: Any = _Builtin("convert_like")
"""convert_like(value, like): in the type of `like`. Tuples and records go item by item, by position."""

first_element: Any = _Builtin("first_element")
"""first_element(array): with no check of the index, so that an empty array can be asked for its type too."""

hide: Any = _Builtin("hide")
"""hide(n): the same int64, unknown to the C compiler, which then cannot unroll a loop by it."""

is_constant: Any = _Builtin("is_constant")
"""is_constant(n): whether the number is known while the kernel is typed, as a literal or a global is."""

load_item: Any = _Builtin("load_item")
"""load_item(array, i): `array.flat[i]`, but a record becomes a named tuple."""

is_differentiated: Any = _Builtin("is_differentiated")
"""is_differentiated(): true only under a tape, for code that gives the same value by a smooth formula."""

may_overlap: Any = _Builtin("may_overlap")
"""may_overlap(written, other): false where the compiler knows that they do not, which spares it much code."""

refuse: Any = _Builtin("refuse")
"""refuse(hint, *pieces): a typing error. A piece that is not a string stands for its type."""

store_item: Any = _Builtin("store_item")
"""store_item(array, i, value): `array.flat[i] = value`, which is converted as by convert_like."""


def passed(index: int) -> Any:
    """What a function names, in place of a captured value, to get `values[index]` of `call_passing`."""
    return _Builtin(f"passed.{index}")


def call_passing(values: Any, function: Any, args: Any) -> Any:
    return function(*args)


def with_derivative(derivative: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """A tape calls `derivative(*arguments, seed)`, and does not differentiate the function's own code."""

    def attach(function: Any) -> Any:
        function._heddle_derivative = derivative
        return function

    return attach
