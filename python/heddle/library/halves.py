"""The functions of `cuda.fp16` and `cuda.bf16`, written once for both types.

They compute in float32, which has so many more digits that rounding twice changes no basic operation.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.cuda import libdevice

Function = Callable[..., Any]

MODES = ("rn", "rz", "ru", "rd")
# By the names that CUDA has for them.
INTEGERS: dict[str, Any] = {
    "short": np.int16,
    "ushort": np.uint16,
    "int": np.int32,
    "uint": np.uint32,
    "ll": np.int64,
    "ull": np.uint64,
}
BYTES: dict[str, Any] = {"char": np.int8, "uchar": np.uint8}
NUMPY_NAMES = {"float": "float32", "double": "float64"} | {
    name: integer.__name__ for name, integer in (INTEGERS | BYTES).items()
}


def _odd(below: Any, above: Any) -> Any:
    """Of the two float32 around an exact value, the one that a second rounding cannot take for a tie."""
    return below if libdevice.float_as_int(below) & 1 else above


def _fma(a: Any, b: Any, c: Any) -> Any:
    return _odd(libdevice.fmaf_rd(a, b, c), libdevice.fmaf_ru(a, b, c))


def _not_negative(x: Any) -> Any:
    return np.float32(0) if x <= 0 else x


_ARITHMETIC: dict[str, Function] = {
    "hadd": lambda a, b: a + b,
    "hsub": lambda a, b: a - b,
    "hmul": lambda a, b: a * b,
    "hadd_rn": lambda a, b: a + b,
    "hsub_rn": lambda a, b: a - b,
    "hmul_rn": lambda a, b: a * b,
    "hdiv": lambda a, b: a / b,
    "hfma": _fma,
    "hadd_sat": lambda a, b: libdevice.saturatef(a + b),
    "hsub_sat": lambda a, b: libdevice.saturatef(a - b),
    "hmul_sat": lambda a, b: libdevice.saturatef(a * b),
    "hfma_sat": lambda a, b, c: libdevice.saturatef(_fma(a, b, c)),
    "hfma_relu": lambda a, b, c: _not_negative(_fma(a, b, c)),
    "hneg": lambda a: -a,
    "habs": lambda a: abs(a),
    "hmax": lambda a, b: max(a, b),
    "hmin": lambda a, b: min(a, b),
    "hmax_nan": lambda a, b: a + b if a != a or b != b else max(a, b),
    "hmin_nan": lambda a, b: a + b if a != a or b != b else min(a, b),
}
_TESTS: dict[str, Function] = {
    "heq": lambda a, b: a == b,
    "hne": lambda a, b: a < b or a > b,
    "hlt": lambda a, b: a < b,
    "hle": lambda a, b: a <= b,
    "hgt": lambda a, b: a > b,
    "hge": lambda a, b: a >= b,
    # These are true of a NaN.
    "hequ": lambda a, b: not (a < b or a > b),
    "hneu": lambda a, b: a != b,
    "hltu": lambda a, b: not a >= b,
    "hleu": lambda a, b: not a > b,
    "hgtu": lambda a, b: not a <= b,
    "hgeu": lambda a, b: not a < b,
    "hisnan": lambda a: a != a,
    "hisinf": lambda a: np.int32(int(a == math.inf) - int(a == -math.inf)),
}
_MATH = "ceil cos exp exp10 exp2 floor log log10 log2 rint rsqrt sin sqrt tanh trunc"


def _on_halves(half: Any, function: Function, count: int, rounds: bool) -> Function:
    def given(x: Any) -> Any:
        return np.float32(half(x))

    def finish(x: Any) -> Any:
        return half(x) if rounds else x

    forms: list[Function] = [
        lambda a: finish(function(given(a))),
        lambda a, b: finish(function(given(a), given(b))),
        lambda a, b, c: finish(function(given(a), given(b), given(c))),
    ]
    return forms[count - 1]


def operations(half: Any) -> dict[str, Function]:
    """Arithmetic and comparisons."""
    return {
        name: _on_halves(half, function, function.__code__.co_argcount, name in _ARITHMETIC)
        for name, function in (_ARITHMETIC | _TESTS).items()
    }


def math_functions(half: Any) -> dict[str, Function]:
    functions = {f"h{name}": getattr(libdevice, f"{name}f") for name in _MATH.split()}
    functions |= {"htanh_approx": libdevice.tanhf, "hrcp": lambda a: np.float32(1) / a}
    return {name: _on_halves(half, function, 1, True) for name, function in functions.items()}


def _from_float32(half: Any, mode: str) -> Function:
    if mode == "rn":
        return lambda x: half(np.float32(x))
    up, down = mode == "ru", mode == "rd"

    def convert(x: Any) -> Any:
        x = np.float32(x)
        nearest = half(x)
        if (x > 0 and up) or (x < 0 and down):
            step = int(abs(np.float32(nearest)) < abs(x))
        else:
            step = -int(abs(np.float32(nearest)) > abs(x))
        return np.int16(nearest.view(np.int16) + step).view(half)

    return convert


def _from_integer(half: Any, name: str, mode: str) -> Function:
    integer, narrow = INTEGERS[name], _from_float32(half, mode)
    stem = name.replace("short", "int")
    if mode != "rn":
        widen = getattr(libdevice, f"{stem}2float_{mode}")
        return lambda x: narrow(widen(integer(x)))
    below, above = getattr(libdevice, f"{stem}2float_rd"), getattr(libdevice, f"{stem}2float_ru")
    return lambda x: half(_odd(below(integer(x)), above(integer(x))))


def _to_integer(half: Any, integer: Any, mode: str) -> Function:
    whole = getattr(libdevice, {"rn": "rintf", "rz": "truncf", "ru": "ceilf", "rd": "floorf"}[mode])
    limits = np.iinfo(integer)
    if limits.bits >= 32:  # these saturate by themselves
        return lambda x: integer(whole(half(x)))
    low, high = limits.min, limits.max
    return lambda x: integer(min(max(np.int32(whole(half(x))), low), high))


def _reinterpret(source: Any, target: Any) -> Function:
    return lambda x: source(x).view(target)


def conversions(half: Any, name: str) -> dict[str, Function]:
    """Under CUDA's names, in which the type is called `name`."""
    functions: dict[str, Function] = {
        f"float2{name}": _from_float32(half, "rn"),
        f"double2{name}": lambda x: half(np.float64(x)),
        f"{name}2float": lambda x: np.float32(half(x)),
    }
    for mode in MODES:
        functions[f"float2{name}_{mode}"] = _from_float32(half, mode)
        for other, integer in INTEGERS.items():
            functions[f"{other}2{name}_{mode}"] = _from_integer(half, other, mode)
            functions[f"{name}2{other}_{mode}"] = _to_integer(half, integer, mode)
    for other, integer in BYTES.items():
        functions[f"{name}2{other}_rz"] = _to_integer(half, integer, "rz")
    for other in ("short", "ushort"):
        functions[f"{name}_as_{other}"] = _reinterpret(half, INTEGERS[other])
        functions[f"{other}_as_{name}"] = _reinterpret(INTEGERS[other], half)
    return functions


def publish(namespace: dict[str, Any], functions: dict[str, Function]) -> None:
    """Puts them in a module, and names them for error messages."""
    for name, function in functions.items():
        function.__name__ = function.__qualname__ = name
        function.__module__ = namespace["__name__"]
    namespace.update(functions)
    namespace.setdefault("__all__", []).extend(functions)
