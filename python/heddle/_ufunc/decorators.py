"""`vectorize` and `guvectorize`, with the host as their default target."""

import warnings
from collections.abc import Callable
from numbers import Number
from types import FunctionType
from typing import Any, overload

import numpy as np

from heddle import types
from heddle._ufunc.ufunc import HOST_THREADS, Ufunc
from heddle.cuda import _options
from heddle.errors import UnsupportedError

_COMPILER_OPTIONS = {"debug", "opt", "lineinfo", "fastmath", "fma", "check", "boundscheck", "weak_floats"}
# numba's own compiler needs these. An input that the function writes to needs no declaring.
_WITHOUT_EFFECT = {
    "nopython",
    "nogil",
    "cache",
    "inline",
    "forceinline",
    "forceobj",
    "is_dynamic",
    "writable_args",
}


def _read_signatures(given: Any) -> tuple[types.Signature, ...]:
    is_one = isinstance(given, str) or not hasattr(given, "__iter__")
    signatures = [] if given is None else [given] if is_one else list(given)
    if signatures and all(map(types._is_type, signatures)):
        signatures = [tuple(signatures)]
    return tuple(types._as_signature(tuple(each) if isinstance(each, list) else each) for each in signatures)


def _check(target: str, identity: Any, options: dict[str, Any]) -> None:
    if target not in HOST_THREADS:
        raise ValueError(f"Unsupported target: {target!r}; it must be 'cuda', 'parallel' or 'cpu'")
    if not isinstance(identity, (Number, np.generic)) and identity not in (None, "reorderable"):
        raise ValueError(f"identity must be a number, None or 'reorderable', not {identity!r}")
    if options.get("forceobj"):
        raise UnsupportedError("heddle has no object mode, so it does not support forceobj=True")


def _decorator(
    signatures: tuple[types.Signature, ...],
    layout: str | None,
    target: str,
    identity: Any,
    options: dict[str, Any],
) -> Callable[[Any], Ufunc]:
    _check(target, identity, options)

    def decorate(given: Any) -> Ufunc:
        function = getattr(given, "py_func", None) or getattr(given, "__func__", given)
        if not isinstance(function, FunctionType):
            raise TypeError(f"a ufunc is made of a Python function, not of {given!r}")
        inherited = getattr(given, "targetoptions", {})
        chosen = {
            name: value for name, value in inherited.items() if name in ("fastmath", "fma", "weak_floats")
        }
        chosen |= {name: True for name in ("check", "boundscheck") if inherited.get(name)}
        if inherited.get("debug") and "debug" not in options:
            chosen |= {"debug": True, "opt": False}
        chosen |= {name: value for name, value in options.items() if name in _COMPILER_OPTIONS}
        link = getattr(given, "_link", None) or ()
        return Ufunc(
            function, signatures, layout, target, identity, _options.read(device=True, **chosen), link
        )

    return decorate


@overload
def vectorize(signatures: Callable[..., Any], **options: Any) -> Ufunc: ...
@overload
def vectorize(signatures: object = (), **options: Any) -> Callable[[Any], Ufunc]: ...


def vectorize(signatures: Any = (), *, target: str = "cpu", identity: Any = None, **options: Any) -> Any:
    """Makes a ufunc of a function of single elements.

    With no signatures, each call takes its types from its operands. A call with a device array runs on that
    array's device. Any other runs on `target`: "cuda", "parallel" for all the cores, or "cpu" for one.
    `identity` is what `reduce` gives for an empty array; any value but None lets it choose the order.
    The other options are those of `cuda.jit`.
    """
    if unknown := options.keys() - _COMPILER_OPTIONS - _WITHOUT_EFFECT:
        raise KeyError(f"Unrecognized options: {', '.join(sorted(unknown))}")
    if "nopython" in options and target == "cuda":
        warnings.warn("nopython kwarg for cuda target is redundant", RuntimeWarning, stacklevel=2)
    is_bare = callable(signatures) and not types._is_type(signatures)
    decorate = _decorator(() if is_bare else _read_signatures(signatures), None, target, identity, options)
    return decorate(signatures) if is_bare else decorate


def guvectorize(
    signatures: Any, layout: str | None = None, *, target: str = "cpu", identity: Any = None, **options: Any
) -> Callable[[Any], Ufunc]:
    """Makes a gufunc of a function that takes the core axes of each input, and fills those of each output.

    `layout` is NumPy's signature, as in "(m,n),(n)->(m)". Given only that, each call takes its types from its
    operands. The options are those of `vectorize`.
    """
    if unknown := options.keys() - _COMPILER_OPTIONS - _WITHOUT_EFFECT:
        raise TypeError(
            f"The following target options are not supported: {', '.join(map(repr, sorted(unknown)))}"
        )
    if not options.get("nopython", True):
        raise TypeError("nopython flag must be True")
    if layout is None:
        signatures, layout = (), signatures
    declared = _read_signatures(signatures)
    for signature in declared:
        if signature.return_type not in (None, types.void):
            raise TypeError(
                "guvectorized functions cannot return values: "
                f"the signature {signature} specifies {signature.return_type} return type"
            )
    return _decorator(declared, "" if layout is None else layout, target, identity, options)
