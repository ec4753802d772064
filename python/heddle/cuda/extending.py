"""Gives functions, methods and attributes an implementation for kernels, chosen by the arguments' types."""

from collections.abc import Callable
from typing import Any, TypeVar

from heddle import _overloads
from heddle.cuda._options import warn_of_ignored

_Function = TypeVar("_Function", bound=Callable[..., Any])

_DATA_MODELS = {"models", "core_models", "register_model", "make_attribute_wrapper", "typeof_impl"}
_DATA_MODELS |= {"as_numba_type", "box", "unbox", "NativeValue", "lower_cast", "lower_getattr"}


def _numba_also(decorator: str, target: str, *args: Any, **options: Any) -> Callable[[Any], Any] | None:
    """What is not only for CUDA goes to numba's registry, which kernels read too."""
    if target in ("generic", "cpu") and (numba := _overloads.real_numba()):
        return getattr(numba.extending, decorator)(*args, target=target, **options)  # type: ignore[no-any-return]
    return None


def overload(
    func: Any,
    jit_options: Any = None,
    strict: bool = True,
    inline: Any = None,
    prefer_literal: bool = False,
    target: str = "cuda",
    **options: Any,
) -> Callable[[_Function], _Function]:
    """The decorated function is called with the types of `func`'s arguments, when a kernel is compiled.

    It returns the function to call in `func`'s place, or None if it has none for those types.
    """

    def register(choose: _Function) -> _Function:
        _overloads.entry_for(func).templates.append(
            _overloads.Template(choose, target, prefer_literal, False)
        )
        return choose

    if target not in ("generic", "cpu"):  # for those, numba honours them on the host
        warn_of_ignored(jit_options or {})
    passed_on = {"strict": strict, "inline": inline or "never", "prefer_literal": prefer_literal}
    return _numba_also("overload", target, func, jit_options or {}, **passed_on) or register


def _overload_member(
    typ: Any, attr: str, is_method: bool, **options: Any
) -> Callable[[_Function], _Function]:
    def register(choose: _Function) -> _Function:
        _overloads.add_member(typ, attr, choose, is_method)
        return overload(choose, **options)(choose)

    if _overloads._home(typ).startswith("numba."):
        decorator = "overload_method" if is_method else "overload_attribute"
        return _numba_also(decorator, options["target"], typ, attr) or register
    return register


def overload_method(
    typ: Any, attr: str, target: str = "cuda", **options: Any
) -> Callable[[_Function], _Function]:
    """As `overload`, for a method of a type or of a class of types. The object is the first argument."""
    return _overload_member(typ, attr, True, target=target, **options)


def overload_attribute(
    typ: Any, attr: str, target: str = "cuda", **options: Any
) -> Callable[[_Function], _Function]:
    """As `overload_method`, for an attribute that can only be read."""
    return _overload_member(typ, attr, False, target=target, **options)


def register_jitable(function: Any = None, **options: Any) -> Any:
    """A kernel can call any Python function, so there is nothing to register."""
    return register_jitable if function is None else function


def is_jitted(function: Any) -> bool:
    """Whether `cuda.jit`, or one of numba's decorators, made it."""
    return hasattr(function, "py_func")


def intrinsic(function: Any = None, **options: Any) -> Any:
    """heddle has no LLVM. A module with intrinsics loads, and a kernel that calls one is refused."""
    if function is None:
        return intrinsic
    _overloads.entry_for(function).needs_llvm = True
    return function


def lower_builtin(func: Any, *argtys: Any) -> Callable[[_Function], _Function]:
    """As `intrinsic`."""
    intrinsic(func)
    return lambda lowering: lowering


type_callable = lower_builtin


def __getattr__(name: str) -> Any:
    if name in _DATA_MODELS:
        raise ImportError(f"heddle has no {name}: new data models are written in LLVM IR, which it lacks")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
