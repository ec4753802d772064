"""Every builtin of numba's dialect, with wrong types and counts: each call compiles, or is refused clearly.

The builtins are found by looking through their modules, so a new one is covered. HEDDLE_TEST_PROGRAMS sets
the length of the search. Run it under .ci/sanitize too.
"""

import builtins
import cmath
import math
import operator
import os
import random
import re
import types

import numpy as np
import pytest

import heddle
import heddle.linalg
import random_mistakes
from heddle import cuda
from heddle.cuda import fp16, libdevice
from heddle.errors import TypingError
from heddle.library import _array, _numpy

SEEDS = range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", "1")))
pytestmark = pytest.mark.filterwarnings("ignore")

NUMBERS = "i u x h[i] w[i] a[i] c[i] d[i] (i>0) 0 1 -1 2.5".split()
ARRAYS = "a m c h w r d m.T a[::-1] m[0,0,...] TABLE".split()
ANYTHING = random_mistakes.OPERANDS + [f"({constant})" for constant in random_mistakes.CONSTANTS]


def members(path, holder):
    return [f"{path}.{name}" for name in dir(holder) if not name.startswith("_")]


def intrinsics(path, holder):
    for name in members(path, holder):
        member = getattr(holder, name.rpartition(".")[2], None)
        if hasattr(member, "_heddle_namespace"):
            yield from intrinsics(name, member)
        elif hasattr(member, "_heddle_builtin") or isinstance(member, heddle.types.Type):
            yield name


def families():
    supported = [
        f"np.{name}"
        for name, value in vars(np).items()
        if isinstance(value, np.ufunc | type) or isinstance(getattr(_numpy, name, 0), types.FunctionType)
    ]
    methods = {name for name in [*dir(np.ndarray), *dir(_array), *dir(int), "index"] if name[0] != "_"}
    return {
        "cuda": [
            *intrinsics("cuda", cuda),
            *members("cuda.cg", cuda.cg),
            *members("cuda.random", cuda.random),
            "cuda.cg.this_grid().sync",
        ],
        "fp16": members("fp16", fp16) + members("cuda.bf16", cuda.bf16),
        "libdevice": members("libdevice", libdevice),
        "math": members("math", math) + members("cmath", cmath) + members("operator", operator),
        "builtins": [name for name in dir(builtins) if name.islower() and name[0] != "_"],
        "heddle": members("heddle", heddle) + members("heddle.linalg", heddle.linalg),
        "numpy": sorted({*supported, *members("np", np)} - {"np.test"}),
        "methods": [f"{{}}.{name}" for name in sorted(methods)],
    }


def calls_of(callee, draw):
    """One call for each count. Most arguments are of the usual kinds, so that a mistake is met late too."""
    for count in (0, 1, 1, 2, 2, 3, 3, draw.choice([4, 5, 6])):
        first = draw.choice([NUMBERS, ARRAYS, ARRAYS if "atomic" in callee else ANYTHING])
        arguments = [
            draw.choice(draw.choice([NUMBERS, NUMBERS, ARRAYS, ANYTHING]) if at else first)
            for at in range(count)
        ]
        if count and draw.random() < 0.1:
            arguments[-1] = f"{draw.choice(random_mistakes.KEYWORDS)}={arguments[-1]}"
        owner = draw.choice(draw.choice([ARRAYS, ARRAYS, NUMBERS, ANYTHING]))
        yield f"{callee.format(f'({owner})')}({', '.join(arguments)})"


def refusal_of(call):
    """None if the call compiles, all the way to C for both devices."""
    names = dict(random_mistakes.GLOBALS)
    exec(f"{random_mistakes.HEAD}    {call}\n", names)
    kernel = cuda.jit(names["kernel"])
    try:
        kernel.compile(tuple(random_mistakes.PARAMETERS.values()))
        for arch in (0, 90):
            kernel._code(0, arch, "source")
    except TypingError as error:
        return str(error)
    except BaseException as error:
        error.add_note(call)
        raise
    return None


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("family", list(families()))
def test_wrong_arguments(family, seed):
    draw, accepted, refused = random.Random(f"{family} {seed}"), 0, 0
    for callee in families()[family]:
        for call in calls_of(callee, draw):
            message = refusal_of(call)
            if message is None:
                refusal_of(f"print({call})")  # so that no pass drops the work
            accepted += message is None
            refused += message is not None
            if message:
                assert '"<string>", line 3' in message, call
                assert not re.search(r'\(null\)|heddle\._core|File "[^"]*/heddle/', message), (call, message)
                if "{}" not in callee and message.startswith(
                    f"kernels do not support {callee.replace('np.', 'numpy.')}()"
                ):
                    break
    assert accepted and refused
