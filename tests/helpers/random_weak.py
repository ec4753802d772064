"""Writes random expressions that mix Python's numbers with NumPy's, for weak_floats."""

import math
import random
from types import SimpleNamespace

import numpy as np

STRONG = ["x[0]", "x[1]", "x[0]", "x[1]", "half[0]", "wide[0]", "whole[0]", "single", "double", "SINGLE"]
WEAK = [
    "0.1",
    "2.7",
    "3",
    "h",
    "n",
    "i",
    "PI",
    "len(x)",
    "x.shape[0]",
    "cuda.blockDim.x",
    "PAIR[1]",
    "math.e",
]
PARAMETERS = "x, half, wide, whole, single, double, h, n"
ARGUMENTS = (
    np.array([0.3, -1.7], np.float32),
    np.array([1.3], np.float16),
    np.array([0.7]),
    np.array([5], np.int32),
    np.float32(2.3),
    np.float64(1.1),
    0.37,
    7,
)
GLOBALS = {"PI": math.pi, "SINGLE": np.float32(0.9), "PAIR": (1, 0.6), "float32": np.float32, "np": np}


def expression(rng, depth):
    """Every operation is one that both devices round correctly."""
    if depth == 0:
        return rng.choice(rng.choice([STRONG, WEAK, WEAK]))
    a, b, c = (expression(rng, rng.randrange(depth)) for _ in range(3))
    return rng.choice(
        [
            *(f"({a} {op} {b})" for op in "+-*+-*"),
            f"({a} / (abs({b}) + 1))",
            f"(-{a})",
            f"{rng.choice(['min', 'max'])}({a}, {b})",
            f"choose({a} < {b}, {b}, {c})",
            f"math.sqrt(abs({a}))",
            f"math.copysign({a}, 1.0)",
            f"float32({a})",
            f"np.float64({a})",
        ]
    )


def expressions(seed, count):
    rng = random.Random(seed)
    return [expression(rng, rng.randrange(1, 5)) for _ in range(count)]


def _promoted(chosen, *choices):
    """In a kernel a choice has one type, whichever way it goes: the one that adding the choices gives."""
    return type(sum(choices[1:], choices[0]))(chosen)


def _keeping_floats(function):
    """Python's math gives a Python float for anything, where a kernel's keeps the type of NumPy's floats."""

    def call(x, *rest):
        return function(x, *rest) if isinstance(x, np.floating) else float(function(float(x), *rest))

    return call


def _copysign(x, y):
    """A kernel has no such function for float16, and so uses float32's."""
    return np.copysign(np.float32(x) if isinstance(x, np.float16) else x, y)


def evaluate(text):
    """What NumPy 2 makes of the expression, in a launch of one thread."""
    scope = {
        **GLOBALS,
        **dict(zip(PARAMETERS.split(", "), ARGUMENTS, strict=True)),
        "i": 0,
        "cuda": SimpleNamespace(blockDim=SimpleNamespace(x=1)),
        "math": SimpleNamespace(e=math.e, sqrt=_keeping_floats(np.sqrt), copysign=_keeping_floats(_copysign)),
        "min": lambda a, b: _promoted(min(a, b), a, b),
        "max": lambda a, b: _promoted(max(a, b), a, b),
        "choose": lambda test, a, b: _promoted(a if test else b, a, b),
    }
    with np.errstate(all="ignore"):
        return eval(text, scope)
