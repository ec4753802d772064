"""The names that are many of a kind: the library's functions, and the types of vectors and their kin."""

import functools
import math
import re
from types import FunctionType
from typing import Any

import numpy as np

from heddle.library import _compiler
from heddle.library._warp import (
    arithmetic,
    decompositions,
    noise,
    primitives,
    quaternions,
    sampling,
    transforms,
    utilities,
    vectors,
)
from heddle.library._warp.primitives import Primitive
from heddle.warp._types import SUFFIXES, run_on_host, shaped_type

_CONSTANTS = {
    "e": math.e,
    "pi": math.pi,
    "half_pi": math.pi / 2,
    "tau": math.tau,
    "phi": (1 + math.sqrt(5)) / 2,
    "ln2": math.log(2),
    "ln10": math.log(10),
    "log2e": math.log2(math.e),
    "log10e": math.log10(math.e),
    "inf": math.inf,
    "nan": math.nan,
}
_SHAPES = {
    **{f"vec{n}": ("vector", (n,)) for n in (2, 3, 4)},
    **{f"mat{n}{n}": ("matrix", (n, n)) for n in (2, 3, 4)},
    "quat": ("quaternion", (4,)),
    "transform": ("transform", (7,)),
    "spatial_vector": ("vector", (6,)),
    "spatial_matrix": ("matrix", (6, 6)),
}


def _for_programs(name: str, function: Any) -> Primitive:
    if isinstance(function, Primitive) and (function._on_host is None or name in ("print", "len")):
        return function
    in_kernels = getattr(function, "_heddle_builtin", None) or getattr(function, "py_func", function)
    made = Primitive(in_kernels, functools.partial(run_on_host, function))
    made.__name__, made.__doc__, made._shown = name, function.__doc__, function
    return made


def _is_builtin(name: str, value: object) -> bool:
    """The library's modules also hold the tools that they import."""
    is_tool = name in vars(primitives) or value is vars(_compiler).get(name)
    return isinstance(value, (FunctionType, Primitive)) and name[0] != "_" and not is_tool


def _functions() -> dict[str, Any]:
    modules = (arithmetic, vectors, decompositions, quaternions, transforms, sampling, noise, utilities)
    found = {
        name: value for module in modules for name, value in vars(module).items() if _is_builtin(name, value)
    }
    return {name: _for_programs(name, value) for name, value in (found | {"where": primitives.where}).items()}


functions = _functions()
constants = _CONSTANTS | {name.upper(): value for name, value in _CONSTANTS.items()}
scalars = {dtype.__name__: dtype for dtype in SUFFIXES.values()}
scalars |= {"bool": np.bool_, "int": np.int32, "float": np.float32, "handle": np.uint64}


def type_names() -> list[str]:
    """All that `find_type` knows."""
    return [shape + suffix for shape in _SHAPES for suffix in ("", *SUFFIXES)]


def find_type(name: str) -> Any:
    """`vec3`, `mat33d` and so on, each made when it is first named; or None."""
    found = re.fullmatch(f"({'|'.join(_SHAPES)})({'|'.join(SUFFIXES)})?", name)
    if not found:
        return None
    form, shape = _SHAPES[found[1]]
    return shaped_type(form, SUFFIXES[found[2] or "f"], shape)
