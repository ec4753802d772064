"""The host does the float64 arithmetic that depends only on a launch's arguments."""

import math
import random
import re

import numpy as np
import pytest

from heddle import cuda
from support import assert_same
from trials import compare, magnified, naming, seeds

DONE = "done: float64 arithmetic on the arguments is done once"
X = np.linspace(-2, 2, 256, dtype=np.float32)
LEAVES = ["h", "k", "n", "small", "single", "unsigned", "x.size", "0.1", "3"]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(LEAVES)
    a, b = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    forms = [f"({a} {op} {b})" for op in "+-*"] + [f"({a} / (abs({b} * h) + 1))", f"({a} * k + {b})"]
    return rng.choice([*forms, f"(-{a})", f"math.sqrt(abs({a}))", f"np.float32({a})", f"({a}) ** 2"])


@pytest.mark.parametrize("seed", seeds(4))
def test_random_expressions(seed):
    """There are more than a recipe has room for."""
    rng, count = random.Random(seed), 20
    lines = ["def kernel(x, out, h, k, n, small, single, unsigned):", "i = cuda.grid(1)"]
    lines += [f"out[{at}, i] = x[i] * {expression(rng, rng.randrange(1, 5))}" for at in range(count)]
    source, scope = "\n    ".join(lines), {"cuda": cuda, "math": math, "np": np}
    exec(source, scope)
    scalars = (
        rng.uniform(-3, 3),
        rng.random(),
        rng.choice([-9, 2**40]),
        np.int8(-7),
        np.float32(0.3),
        np.uint32(2**31),
    )
    out = np.zeros((count, X.size))
    assert DONE in compare(
        scope["kernel"], (2, 128), X, out, *scalars, same=naming(source), weak_floats=seed % 2
    )


def diffuse(x, out, dt, dx):
    i = cuda.grid(1)
    if i < x.size:
        out[i] = x[i] * (dt / dx**2) + x[i] * dt


def test_each_launch_has_its_own_values():
    kernel, plain = (cuda.jit(diffuse, weak_floats=True, opt=opt) for opt in (True, False))
    for dt, dx in [(0.1, 0.3), (0.2, 0.0), (1e300, 1e-3), (math.nan, 1.0)]:
        got, wanted = np.zeros_like(X), np.zeros_like(X)
        with magnified(4096):
            kernel[2, 128](X, got, dt, dx)
        plain[2, 128](X, wanted, dt, dx)
        assert_same(got, wanted)


@pytest.mark.parametrize("fastmath", [False, True])
def test_subnormal_numbers(fastmath):
    def convert(out, wide, single, h):
        out[0], out[1], wide[0] = h, -h * (1 - 2**-24), single

    tiny = float(np.finfo(np.float32).tiny)
    for h in (1e-40, tiny, tiny * (1 - 2**-25)):
        arrays = np.zeros(2, np.float32), np.zeros(1)
        assert DONE in compare(
            convert, (1, 1), *arrays, np.float32(1e-40), h, times=1 << 16, fastmath=fastmath
        )


@pytest.mark.needs_nvrtc
def test_weak_floats_leave_no_float64_instruction():
    kernel = cuda.jit(diffuse, weak_floats=True)
    with magnified(4096):
        kernel[2, 128](X, np.zeros_like(X), 0.1, 0.3)
        assert not re.search(r"\.f64", kernel._code(0, 90, "assembly"))
