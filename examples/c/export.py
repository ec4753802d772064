"""Saves a kernel for saxpy.c: python export.py [FILE]"""

import sys
from typing import Any

from heddle import cuda


@cuda.jit
def saxpy(a: float, x: Any, y: Any) -> None:
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i]


if __name__ == "__main__":
    saxpy.export(
        sys.argv[1] if len(sys.argv) > 1 else "saxpy.heddle", "(float32, float32[::1], float32[::1])"
    )
