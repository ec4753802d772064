"""heddle against numba.njit and itself, bit for bit.

HEDDLE_TEST_PROGRAMS sets how many random programs of each kind.
"""

import math
import os
import platform
import subprocess
import sys
import warnings

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import KernelWarning
from random_kernels import KernelWriter, arguments
from random_programs import OUTPUTS, ROWS, Writer, edge_values, random_columns
from support import FLOATS, NUMBERS, assert_same, counting

numba = pytest.importorskip("numba")
pytestmark = pytest.mark.filterwarnings("ignore:.*rounds integers")  # they mix every pair of types

SEEDS = range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", "10")))
ON_NUMBERS = ["a + b", "a - b", "a * b", "a / b", "a // b", "a % b", "a < b", "a >= b", "a == b", "a or b"]
ON_INTEGERS = ["a & b", "a | b", "a ^ b", "a << (b & 63)", "a >> (b & 63)", "min(a, b)", "max(a, b)"]

# Constant indices into local arrays need no guards, which spares the CPU's compiler hundreds of branches.
TABLE = """
@device
def program(left, rights, reals, bits):
    i = cuda.grid(1)
    as_real, as_bits = cuda.local.array({count}, float64), cuda.local.array({count}, uint64)
{statements}
    for row in range(len(reals)):
        reals[row, i], bits[row, i] = as_real[row], as_bits[row]
"""

njit = numba.njit(error_model="numpy")


def define(source, device, name="program"):
    namespace = {"device": device, "cuda": cuda, "math": math} | {kind.__name__: kind for kind in NUMBERS[1:]}
    exec(source, namespace)
    return namespace[name]


def numbas_results(expression_list, left, right):
    """For each expression, its value on each row, as the Python number of the kind that numba gives."""
    compiled = define(f"@device\ndef program(a, b): return {', '.join(expression_list)}", njit)
    return zip(*map(compiled, left, right), strict=True)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_operator_on_every_pair_of_types(dtype):
    """A result is stored as a float, which shows its sign, and as an integer, which shows its low bits."""
    longest = max(len(edge_values(other)) for other in NUMBERS)
    left = edge_values(dtype).repeat(longest)
    rights = tuple(np.resize(np.resize(edge_values(other), longest), len(left)) for other in NUMBERS)
    statements, expected = "", {}
    for column, right in enumerate(rights):
        expressions = ON_NUMBERS + ([] if dtype in FLOATS or right.dtype in FLOATS else ON_INTEGERS)
        statements += f"    a, b = left[i], rights[{column}][i]\n"
        for expression, values in zip(expressions, numbas_results(expressions, left, right), strict=True):
            statements += f"    as_real[{len(expected)}] = as_bits[{len(expected)}] = {expression}\n"
            expected[f"{expression} on {left.dtype} and {right.dtype}"] = values

    reals, bits = np.ones((len(expected), len(left))), np.ones((len(expected), len(left)), np.uint64)
    define(TABLE.format(statements=statements, count=len(expected)), cuda.jit)[1, len(left)](
        left, rights, reals, bits
    )
    for row, (case, values) in enumerate(expected.items()):
        assert_same(reals[row], [float(value) for value in values], case)
        if not isinstance(values[0], float):
            assert_same(bits[row], [value % 2**64 for value in values], case)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["numbers", "indices"])
def test_random_programs(kind, seed, monkeypatch):
    source = Writer(seed, indices_only=kind == "indices").program()
    reference, program = define(source, njit), define(source, cuda.jit(device=True))

    def kernel(n, columns, table, integers, reals):
        i = cuda.grid(1)
        if i < len(integers):
            program(i, n, columns, table, integers, reals)

    kernels = {opt: cuda.jit(kernel, fma=False, opt=opt) for opt in (True, False)}
    columns, table = random_columns(seed), counting(5, 7, dtype=np.int16)
    # The second is just within what a launch takes for a small integer.
    for n in [9, 2**30 - 1, 2**31 - 2, -3]:
        expected = np.ones((ROWS, OUTPUTS), np.int64), np.ones((ROWS, OUTPUTS))
        with monkeypatch.context() as patch:
            patch.setenv("NUMBA_OPT", "0")  # numba's optimiser assumes that signed integers never wrap
            for i in range(ROWS):
                reference(i, n, columns, table, *expected)
        for opt, compiled in kernels.items():
            actual = np.ones((ROWS, OUTPUTS), np.int64), np.ones((ROWS, OUTPUTS))
            compiled[ROWS // 32 + 1, 32](n, columns, table, *actual)
            for got, wanted in zip(actual, expected, strict=True):
                assert_same(got, wanted, f"with n={n} and opt={opt}, in\n{source}")


def outcome(kernel, launch, given):
    """What it leaves in its arrays, and whether it warns."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kernel[launch](*given)
        cuda.synchronize()
    return *given[-1], given[-2], [any(warning.category is KernelWarning for warning in caught)]


@pytest.mark.cpu_only
@pytest.mark.parametrize("seed", SEEDS)
def test_random_kernels_with_and_without_optimisations(seed, monkeypatch):
    writer = KernelWriter(seed)
    source = writer.program()
    function = define(source, cuda.jit(device=True), "kernel")
    optimised = cuda.jit(function)
    monkeypatch.setenv("HEDDLE_OPTIMIZE", "0")
    plain = cuda.jit(function, opt=False)
    for launch, wide in [*((launch, False) for launch in writer.launches()), (writer.wide_launch(), True)]:
        for n in (0, 8, 37, 2**30 - 1):
            results = (outcome(kernel, launch, arguments(seed, n, wide)) for kernel in (optimised, plain))
            for got, wanted in zip(*results, strict=True):
                assert_same(got, wanted, f"with n={n} on {launch}, in\n{source}")


@pytest.mark.cpu_only
def test_some_random_kernels_have_gangs_that_pause():
    def pauses(seed):
        writer = KernelWriter(seed)
        kernel = cuda.jit(define(writer.program(), cuda.jit(device=True), "kernel"))
        outcome(kernel, writer.wide_launch(), arguments(seed, 8, wide=True))
        return any("if (far_apart)" in source for source in kernel.inspect_source().values())

    assert any(map(pauses, range(1, 10, 3)))


@pytest.mark.cpu_only
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the options are for x86")
@pytest.mark.parametrize(("option", "seed"), [("-mno-avx512f", 0), ("-mno-avx", 1)])
def test_random_kernels_with_narrower_vectors(option, seed):
    """A process keeps the compiler that it has found, so each needs its own."""
    test = f"{__file__}::test_random_kernels_with_and_without_optimisations[{seed}]"
    compiler = {"CC": f"{os.environ.get('CC', 'cc')} {option}", "HEDDLE_TEST_PROGRAMS": "2"}
    subprocess.run([sys.executable, "-m", "pytest", "-q", test], env=os.environ | compiler, check=True)
