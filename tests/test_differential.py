"""heddle against numba.njit, bit for bit. HEDDLE_TEST_PROGRAMS sets how many random programs of each kind."""

import math
import os

import numpy as np
import pytest

from heddle import cuda
from random_programs import OUTPUTS, ROWS, Writer, edge_values, random_columns
from support import FLOATS, NUMBERS, assert_same, counting

os.environ.setdefault("NUMBA_OPT", "0")  # LLVM's optimiser would take most of the time
numba = pytest.importorskip("numba")

SEEDS = range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", "12")))
ARITHMETIC = ["a + b", "a - b", "a * b", "a / b", "a // b", "a % b", "a < b", "a >= b", "a == b", "a or b"]
BITWISE = ["a & b", "a | b", "a ^ b", "a << (b & 63)", "a >> (b & 63)", "min(a, b)", "max(a, b)"]


def define(source, device):
    namespace = {"device": device, "math": math} | {dtype.__name__: dtype for dtype in NUMBERS[1:]}
    exec(source, namespace)
    return namespace["program"]


def compare(source, rows, width, *argument_lists):
    """Runs `program(i, *arguments, integers, reals)` for each row, in numba and in heddle."""
    reference = define(source, numba.njit(error_model="numpy"))
    program = define(source, cuda.jit(device=True))

    def kernel(arguments, integers, reals):
        i = cuda.grid(1)
        if i < len(integers):
            program(i, *arguments, integers, reals)

    kernels = {opt: cuda.jit(kernel, fma=False, opt=opt) for opt in (True, False)}
    for arguments in argument_lists:
        expected = np.ones((rows, width), np.int64), np.ones((rows, width))
        for i in range(rows):
            reference(i, *arguments, *expected)
        for opt, compiled in kernels.items():
            actual = np.ones((rows, width), np.int64), np.ones((rows, width))
            compiled[-(-rows // 32), 32](arguments, *actual)
            for got, wanted in zip(actual, expected, strict=True):
                assert_same(got, wanted, f"with opt={opt}, in\n{source}")


@pytest.mark.parametrize("left", NUMBERS)
def test_every_operator_on_every_pair_of_types(left):
    """An integer result goes to both outputs: one shows its low bits, and the other its sign."""
    lines = []
    for column, right in enumerate(NUMBERS):
        integers = left not in FLOATS and right not in FLOATS
        for expression in ARITHMETIC + (BITWISE if integers else []):
            targets = f"reals[i, {len(lines)}]"
            if integers and expression not in ("a / b", "a or b", "min(a, b)", "max(a, b)"):
                targets += f" = integers[i, {len(lines)}]"
            lines.append(f"    b = rights[{column}][i]; {targets} = {expression}\n")
    source = "@device\ndef program(i, lefts, rights, integers, reals):\n    a = lefts[i]\n" + "".join(lines)
    longest = max(len(edge_values(dtype)) for dtype in NUMBERS)
    lefts = edge_values(left).repeat(longest)
    rights = tuple(np.resize(np.resize(edge_values(dtype), longest), len(lefts)) for dtype in NUMBERS)
    compare(source, len(lefts), len(lines), (lefts, rights))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["numbers", "indices"])
def test_random_programs(kind, seed):
    source = Writer(seed, indices_only=kind == "indices").program()
    columns, table = random_columns(seed), counting(5, 7, dtype=np.int16)
    sizes = [9, 2**31 - 2, -3] if kind == "indices" else [9]
    compare(source, ROWS, OUTPUTS, *[(n, columns, table) for n in sizes])
