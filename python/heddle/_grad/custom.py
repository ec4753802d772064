"""heddle.custom_gradient, by which a program gives a derivative of its own."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from heddle import _core

_Function = TypeVar("_Function")


class _GradientOf:
    """gradient_of(array): in a device function's derivative, the array that holds `array`'s gradient."""

    _heddle_builtin = "heddle.gradient_of"

    def __call__(self, array: Any) -> Any:
        raise TypeError("gradient_of() is for a device function's derivative, which only a kernel can call")


gradient_of = _GradientOf()


def custom_gradient(derivative: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Has a tape call `derivative`, and not differentiate the function below this decorator.

    For a device function, `derivative(*arguments, seed)` is a device function too. `seed` is the gradient of
    the result, and it returns that of each argument, with None for one that has none.
    """

    def decorate(function: Any) -> Any:
        if not isinstance(function, _core.Kernel) or not function._is_device:  # type: ignore[attr-defined]
            raise TypeError(f"custom_gradient goes above cuda.jit(device=True), and not on {function!r}")
        if not isinstance(derivative, FunctionType | _core.Kernel):
            raise TypeError(f"a device function's derivative must be a function, not {derivative!r}")
        vars(function.py_func)["_heddle_derivative"] = derivative
        return function

    return decorate
