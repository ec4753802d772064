"""What the compiler offers to the library alone."""

from collections.abc import Callable
from typing import Any


class _Builtin:
    def __init__(self, name: str) -> None:
        self._heddle_builtin = f"heddle.{name}"


address: Any = _Builtin("address")
"""address(array): where its first element is, in bytes."""

arrays_in: Any = _Builtin("arrays_in")
"""arrays_in(expression): the arrays that it reads, as a tuple."""

broadcast: Any = _Builtin("broadcast")
"""broadcast(operand, shape): a view of an array or an expression, with no check. A scalar stays one."""

codes: Any = _Builtin("codes")
"""codes(text, like): the characters, as an array. It refuses a str beside bytes."""

convert_like: Any = _Builtin("convert_like")
"""convert_like(value, like): in the type of `like`. Tuples and records go item by item, by position."""

expression: Any = _Builtin("expression")
"""expression(rank, function, *operands): an array expression, of operands that are broadcast already."""

first_element: Any = _Builtin("first_element")
"""first_element(array): with no check of the index, so that an empty array can be asked for its type too."""

hide: Any = _Builtin("hide")
"""hide(n): the same int64, unknown to the C compiler, which then cannot unroll a loop by it."""

is_constant: Any = _Builtin("is_constant")
"""is_constant(n): whether the number is known while the kernel is typed, as a literal or a global is."""

is_differentiated: Any = _Builtin("is_differentiated")
"""is_differentiated(): true only under a tape, for code that gives the same value by a smooth formula."""

is_expression: Any = _Builtin("is_expression")
"""is_expression(value): whether it is an array expression, which also counts as an np.ndarray."""

is_literal: Any = _Builtin("is_literal")
"""is_literal(value): whether it is a constant int, float or complex of Python's own."""

load_item: Any = _Builtin("load_item")
"""load_item(array, i): `array.flat[i]`, but a record becomes a named tuple."""

may_overlap: Any = _Builtin("may_overlap")
"""may_overlap(written, other): false where the compiler knows that they do not, which spares it much code."""

move_to_end: Any = _Builtin("move_to_end")
"""move_to_end(array, axis): a view in which that axis is the last."""

packed: Any = _Builtin("packed")
"""packed(room, shape): the start of a new local array, in that shape, with no check."""

refuse: Any = _Builtin("refuse")
"""refuse(hint, *pieces): a typing error. A piece that is not a string stands for its type."""

result_type: Any = _Builtin("result_type")
"""result_type(x, y): NumPy's dtype for two numbers or arrays of them, and otherwise None."""

select: Any = _Builtin("select")
"""select(condition, m, n): one of two int64, with no branch, so that it folds with its condition."""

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
