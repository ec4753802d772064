"""What only a kernel can do: find its thread, share memory, print, and check a value."""

import builtins
from typing import Any

import numpy as np

from heddle import cuda
from heddle.library._warp.arithmetic import abs, max
from heddle.library._warp.primitives import Primitive, form, numbers, on_host

tid = Primitive(
    "warp.tid",
    doc="This thread's index on the first axis of the launch; or as `i, j = wp.tid()`, on up to four.\n\n"
    "Only for kernels.",
)
printf = Primitive(
    "warp.printf",
    doc="printf(format, *values) prints by a constant format of C's, and adds no newline. Only for kernels.",
)
print = Primitive(
    "warp.print", builtins.print, "Prints values, vectors and their kin too, and then a newline."
)
len = Primitive(
    "warp.len", builtins.len, "The length of the first axis, so for a matrix, its number of rows."
)


def _atomic(name: str, effect: str, operands: str = "value") -> Primitive:
    doc = (
        f"atomic_{name}(arr, i, {operands}) {effect}, and returns what arr[i] was before.\n\n"
        "No other thread comes between the read and the write of one number. Give an index for each axis.\n"
        "Only for kernels."
    )
    return Primitive(f"warp.atomic_{name}", doc=doc)


atomic_add = _atomic("add", "adds `value` to arr[i]")
atomic_sub = _atomic("sub", "takes `value` from arr[i]")
atomic_min = _atomic("min", "stores `value` if it is less")
atomic_max = _atomic("max", "stores `value` if it is greater")
atomic_and = _atomic("and", "does arr[i] &= value")
atomic_or = _atomic("or", "does arr[i] |= value")
atomic_xor = _atomic("xor", "does arr[i] ^= value")
atomic_exch = _atomic("exch", "stores `value`")
atomic_cas = _atomic("cas", "stores `value` if arr[i] is `compare`", "compare, value")


@on_host(None)
def block_dim() -> Any:
    """How many threads the calling thread's block has. Only for kernels."""
    return cuda.blockDim.x * cuda.blockDim.y * cuda.blockDim.z


def _zeros(shape: Any, dtype: Any = np.float32) -> Any:
    made = cuda.local.array(shape, dtype)
    flat = made.ravel()
    for i in range(flat.size):
        flat[i] = dtype()
    return made


@on_host(None)
def lower_bound(arr: Any, *args: Any) -> Any:
    """In a sorted array, the first index whose item is not below the value; or if none is, the last index.

    Call it as `lower_bound(arr, value)`, or `lower_bound(arr, begin, end, value)` to search arr[begin:end].
    Only for kernels.
    """
    low, high = (args[0], args[1] - 1) if len(args) == 3 else (0, len(arr) - 1)
    while low < high:
        middle = low + (high - low) // 2
        low, high = (middle + 1, high) if arr[middle] < args[-1] else (low, middle)
    return low


def _report(headline: str, actual: Any, expected: Any) -> None:
    print(headline)
    print("\t Expected:", expected)
    print("\t Actual:", actual)


def expect_eq(a: Any, b: Any) -> None:
    """Prints both values if they differ, and goes on."""
    if a != b:
        _report("Error, expect_eq() failed:", a, b)


def expect_neq(a: Any, b: Any) -> None:
    """Prints both values if they are equal, and goes on."""
    if a == b:
        _report("Error, expect_neq() failed:", a, b)


def expect_near(a: Any, b: Any, tolerance: Any = 1e-6) -> None:
    """Prints both values if any number differs by more than `tolerance`, and goes on."""
    if (abs(a - b) if form(a) == "scalar" else max(numbers(abs(a - b)))) > tolerance:
        _report("Error, expect_near() failed:", a, b)
