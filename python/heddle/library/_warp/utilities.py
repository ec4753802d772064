"""What only a kernel can do: find its thread, share memory, print, and check a value."""

import builtins
from typing import Any

import numpy as np

from heddle import cuda
from heddle.library._warp.arithmetic import abs, max
from heddle.library._warp.primitives import Primitive, form, numbers, on_host

tid, printf = Primitive("warp.tid"), Primitive("warp.printf")
print, len = Primitive("warp.print", builtins.print), Primitive("warp.len", builtins.len)
atomic_add, atomic_sub = Primitive("warp.atomic_add"), Primitive("warp.atomic_sub")
atomic_min, atomic_max = Primitive("warp.atomic_min"), Primitive("warp.atomic_max")
atomic_and, atomic_or = Primitive("warp.atomic_and"), Primitive("warp.atomic_or")
atomic_xor, atomic_exch = Primitive("warp.atomic_xor"), Primitive("warp.atomic_exch")
atomic_cas = Primitive("warp.atomic_cas")


@on_host(None)
def block_dim() -> Any:
    return cuda.blockDim.x * cuda.blockDim.y * cuda.blockDim.z


def _zeros(shape: Any, dtype: Any = np.float32) -> Any:
    made = cuda.local.array(shape, dtype)
    flat = made.ravel()
    for i in range(flat.size):
        flat[i] = dtype()
    return made


@on_host(None)
def lower_bound(arr: Any, *args: Any) -> Any:
    """The first index whose item is not below the value, or else the last. A range may precede the value."""
    low, high = (args[0], args[1] - 1) if len(args) == 3 else (0, len(arr) - 1)
    while low < high:
        middle = low + (high - low) // 2
        low, high = (middle + 1, high) if arr[middle] < args[-1] else (low, middle)
    return low


def _report(name: str, actual: Any, expected: Any) -> None:
    printf("Error, %s() failed:\n", name)
    print("\t Expected:", expected)
    print("\t Actual:", actual)


@on_host(None)
def expect_eq(a: Any, b: Any) -> None:
    if a != b:
        _report("expect_eq", a, b)


@on_host(None)
def expect_neq(a: Any, b: Any) -> None:
    if a == b:
        _report("expect_neq", a, b)


@on_host(None)
def expect_near(a: Any, b: Any, tolerance: Any = 1e-6) -> None:
    if (abs(a - b) if form(a) == "scalar" else max(numbers(abs(a - b)))) > tolerance:
        _report("expect_near", a, b)
