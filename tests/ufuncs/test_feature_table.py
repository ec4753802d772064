"""Keeps the table of features in docs/ufuncs.md true. Each probe takes 4.0, and gives it back by its feature.

PYTEST_DONT_REWRITE, since one of them asserts.
"""

import ctypes
import math
from pathlib import Path

import numpy as np
import pytest

from heddle import cuda, linalg
from heddle.errors import UnsupportedError
from support import on_cpu

SQUARES = np.arange(5) ** 2
LEAP_DAY = np.datetime64("2024-02-29")
DAY = np.timedelta64(1, "D")
halve = cuda.jit(device=True)(lambda x: x / 2)
SOURCE = 'extern "C" __device__ int negate(double *result, double x) { *result = -x; return 0; }'
negate = cuda.declare_device("negate", "f8(f8)", link=cuda.CUSource(SOURCE))
twice = cuda.vectorize(lambda x: 2 * x)


def loops(x):
    total = 0.0
    for i in range(int(x)):
        if i % 2:
            total += math.sqrt(x)
    return total


def count_down(n):
    return 1 + count_down(n - 1) if n else 0


def functions(x):
    def half():
        return halve(x)

    return half() + count_down(int(x)) / 2


def captures_device_array():
    values = cuda.to_device(np.arange(5.0))
    return lambda x: values[int(x)]


def tuples(x):
    first, second = divmod(x, 3)
    return (first, 3 * second)[1] + first


def local_arrays(x):
    values = cuda.local.array(5, np.float64)
    for i in range(5):
        values[i] = i
    return values[int(x)]


def checks(x):
    assert x > 0
    if x > 9:
        raise ValueError("too large")
    return x


def prints(x):
    print("the probe got", x)
    return x


def matrices(x):
    a = cuda.local.array((2, 2), np.float64)
    a[0, 0], a[0, 1], a[1, 0], a[1, 1] = 0, x, -1, 0
    return linalg.det(a)


def shared_arrays(x):
    values = cuda.shared.array(1, np.float64)
    values[0] = x
    return values[0]


def barriers(x):
    cuda.syncthreads()
    return x


PROBES = {
    "Branches, loops and `math`": loops,
    "Device functions, inner functions and recursion": functions,
    "Tuples": tuples,
    "Local arrays": local_arrays,
    "Captured NumPy arrays": lambda x: SQUARES[int(x)] / 4,
    "Complex numbers": lambda x: (x * 1j * -1j).real,
    "float16": lambda x: np.float64(np.float16(x + 0.0001)),
    "datetime64 and timedelta64": lambda x: (LEAP_DAY + int(x) * DAY - LEAP_DAY) / DAY,
    "`raise` and `assert`": checks,
    "`print`": prints,
    "NumPy's ufuncs, and heddle's": lambda x: twice(np.sqrt(x)),
    "`heddle.linalg`": matrices,
    "libdevice and bit intrinsics": lambda x: cuda.libdevice.fabs(-x) * cuda.popc(int(x)),
    "Captured device arrays": captures_device_array(),
    "Linked CUDA C": lambda x: negate(-x),
    "Thread indices": lambda x: x + cuda.grid(1),
    "Shared arrays": shared_arrays,
    "Barriers": barriers,
    "Warp operations": lambda x: cuda.shfl_sync(1, x, 0),
}


def under_jit(probe):
    @cuda.jit
    def kernel(a):
        a[0] = probe(a[0])

    kernel[1, 1](a := np.full(1, 4.0))
    return a[0]


def under_guvectorize(probe):
    @cuda.guvectorize("(n)->()")
    def gufunc(a, out):
        out[0] = probe(a[0])

    return gufunc([4.0])


DECORATORS = {
    "`cuda.jit`": under_jit,
    "`vectorize`": lambda probe: cuda.vectorize(probe)(4.0),
    "`guvectorize`": under_guvectorize,
    "`cuda.reduce`": lambda probe: cuda.reduce(lambda a, b: a + probe(b))([4.0]),
}


def read_table():
    section = (Path(__file__).parents[2] / "docs" / "ufuncs.md").read_text().split("## What works where")[1]
    head, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in section.splitlines()
        if line.startswith("|")
    )
    return {decorator: {row[0]: row[at] for row in rows} for at, decorator in enumerate(head) if at}


def chained(first, *rest):
    """One function, so that a column costs one compilation."""
    if not rest:
        return first
    others = chained(*rest)
    return lambda x: others(first(x))


@pytest.mark.parametrize(("decorator", "column"), read_table().items(), ids=DECORATORS)
def test_each_cell(decorator, column, capfd):
    assert column.keys() == PROBES.keys()
    assert set(column.values()) <= {"both", "GPU", "CPU", "no"}
    working = [name for name, cell in column.items() if cell in ("both", "CPU" if on_cpu() else "GPU")]
    assert DECORATORS[decorator](chained(*map(PROBES.get, working))) == 4
    cuda.synchronize()
    ctypes.CDLL(None).fflush(None)
    assert capfd.readouterr().out == "the probe got 4.000000\n"
    for name in column.keys() - working:
        with pytest.raises(UnsupportedError):
            DECORATORS[decorator](PROBES[name])
