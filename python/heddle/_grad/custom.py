"""heddle.custom_gradient, by which a program gives a derivative of its own."""

import functools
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


def _refuse_call(*arguments: Any) -> None:
    """A kernel's derivative is for the whole grid, and so is of no use where a thread calls that kernel."""
    raise NotImplementedError


def _give_to_kernel(kernel: Any, derivative: Any) -> Any:
    if not isinstance(derivative, FunctionType | _core.Kernel):
        raise TypeError(f"the derivative of {kernel.__name__} must be a function, not {derivative!r}")
    if kernel._is_device:
        vars(kernel.py_func)["_heddle_derivative"] = derivative
    else:
        from heddle import cuda

        is_plain = isinstance(derivative, FunctionType)
        vars(kernel.py_func)["_heddle_backward"] = cuda.jit(derivative) if is_plain else derivative
        vars(kernel.py_func)["_heddle_derivative"] = _refuse_call
    return kernel


def _give_to_host_function(function: Any, derivative: Any) -> Any:
    if isinstance(derivative, _core.Kernel):
        raise TypeError("a kernel can be the derivative only of a kernel\n  hint: put this above cuda.jit")

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        recorder = _core.get_recorder()
        if recorder is None:
            return function(*args, **kwargs)
        from heddle._grad.derivatives import record_call

        return record_call(recorder, function, derivative, args, kwargs)

    return call


def custom_gradient(derivative: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Has a tape call `derivative`, and not differentiate the function below this decorator.

    For a device function or a host function, that is `derivative(*arguments, seed)`, of the same kind. `seed`
    is the gradient of the result, and it returns that of each argument, with None for one that has none. A
    host function's may also take the keyword `result`.

    For a kernel, it is a kernel on the same grid. After the arguments it takes a gradient for each array of
    floats among them, and it adds to those of the inputs.
    """
    if not callable(derivative) and not isinstance(derivative, _core.Kernel):
        raise TypeError(f"a derivative must be a function, not {derivative!r}")

    def decorate(function: Any) -> Any:
        if isinstance(function, _core.Kernel) and hasattr(function, "_is_device"):
            return _give_to_kernel(function, derivative)
        if not callable(function) or isinstance(function, _core.Kernel):
            raise TypeError(
                f"custom_gradient goes above a host function or cuda.jit, and not on {function!r}"
            )
        return _give_to_host_function(function, derivative)

    return decorate
