"""What the rest is made of. The compiler knows each of these, and each has a twin for the interpreter."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np


class Dialect(NamedTuple):
    """What the compiler reads from a function's `_heddle_warp`."""

    annotations: tuple[object, ...] = ()
    references: int = 0
    earlier_overload: Callable[..., Any] | None = None
    takes_dim: bool = False
    verifies_floats: bool = False


class Primitive:
    """A function that is one thing in a kernel, and another or nothing on the host.

    `in_kernels` is a function, or the name of one of the compiler's builtins. help() shows the parameters and
    the docstring of `on_host`, or if there is no such twin, of `in_kernels`.
    """

    def __init__(
        self,
        in_kernels: str | Callable[..., Any],
        on_host: Callable[..., Any] | None = None,
        doc: str | None = None,
    ) -> None:
        if isinstance(in_kernels, str):
            self._heddle_builtin = in_kernels
        else:
            self.py_func = in_kernels
        self.__name__ = (in_kernels if isinstance(in_kernels, str) else in_kernels.__name__).split(".")[-1]
        self.__module__ = "heddle.warp"
        self._on_host = on_host
        self._shown = on_host or getattr(self, "py_func", None)
        self.__doc__ = doc or (self._shown and self._shown.__doc__)

    def __repr__(self) -> str:
        return f"<wp.{self.__name__}>"

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Binds nothing. It is what makes help() lay this out as a function, with its parameters."""
        return self

    @property
    def __signature__(self) -> Any:
        import inspect

        try:
            return inspect.signature(self._shown) if self._shown else None
        except ValueError:  # some of Python's builtins have none
            return None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._on_host is None:
            raise RuntimeError(f"wp.{self.__name__}() works only in a kernel")
        return self._on_host(*args, **kwargs)


def on_host(twin: Callable[..., Any] | None) -> Callable[[Callable[..., Any]], Primitive]:
    """The interpreter calls `twin` in the function's place; or with None, refuses."""
    return lambda function: Primitive(function, twin, function.__doc__)


def changes(*parameters: str) -> Callable[[Callable[..., Any]], Any]:
    """In a kernel, the caller's variable gets the last value of each of these parameters."""

    def mark(function: Any) -> Any:
        names = function.__code__.co_varnames
        function._heddle_warp = Dialect(references=sum(1 << names.index(name) for name in parameters))
        return function

    return mark


def _refuse(hint: str, *pieces: object) -> None:
    message = "".join(piece if isinstance(piece, str) else type(piece).__name__ for piece in pieces)
    raise TypeError(f"{message}\n  hint: {hint}")


def _form(value: object) -> str:
    return "scalar" if isinstance(value, (np.generic, int, float)) else getattr(value, "_form", "other")


def _numbers(value: Any) -> tuple[Any, ...]:
    if _form(value) in ("scalar", "array", "other"):
        raise TypeError(f"{type(value).__name__} is not a vector or its kin")
    return tuple(value._storage.flat)


def _fold(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *values: functools.reduce(function, values if len(values) > 1 else values[0])


form = Primitive("warp.form", _form)
"""form(x): "scalar", "vector", "matrix", "quaternion", "transform", "array" or "other"."""
numbers = Primitive("warp.numbers", _numbers)
"""numbers(x): a tuple of all that a vector or its kin holds, row by row."""
shaped_type = Primitive("warp.shaped_type")
"""shaped_type(form, dtype, rows[, columns]). The front has the host's classes, so it supplies the twin."""
tabulate = Primitive("warp.tabulate", lambda count, function: tuple(map(function, range(count))))
"""tabulate(n, f): (f(0), ..., f(n - 1)), which leaves no loop in a kernel."""
total = Primitive("warp.total", _fold(operator.add))
least = Primitive("warp.least", _fold(np.fmin))
greatest = Primitive("warp.greatest", _fold(np.fmax))
where = Primitive(
    "warp.where",
    lambda cond, value_if_true, value_if_false: value_if_true if cond else value_if_false,
    "The second argument if `cond` is true, and otherwise the third. Both are evaluated.",
)
is_differentiated = Primitive("heddle.is_differentiated", lambda: False)
refuse = Primitive("heddle.refuse", _refuse)


@on_host(lambda x: isinstance(x, (float, np.floating)) or type(x).__name__ == "bfloat16")
def is_real(x: Any) -> Any:
    """NumPy does not count bfloat16 among its floats, though the compiler does."""
    return isinstance(x, np.floating)


def _truncated_quotient(a: Any, b: Any) -> Any:
    return a / b if is_real(a + b) else (a - np.fmod(a, b)) // b


@on_host(_truncated_quotient)
def quotient(a: Any, b: Any) -> Any:
    return a / b


@on_host(np.fmod)
def rest(a: Any, b: Any) -> Any:
    return a % b
