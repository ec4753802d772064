"""The kernels of kernels.py, rewritten as loops for numba.njit(parallel=True): the peer on the CPU."""

from typing import Any

import numpy as np
from numba import njit, prange


def saxpy(a: Any, x: Any, y: Any) -> None:
    for i in prange(y.size):
        y[i] += a * x[i]


def stencil(u: Any, v: Any) -> None:
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            v[i, j] = np.float32(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def matmul(a: Any, b: Any, c: Any) -> None:
    for i in prange(c.shape[0]):
        for j in range(c.shape[1]):
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def compiled(kernel_name: str) -> Any:
    loops = {"saxpy": saxpy, "stencil": stencil, "naive_matmul": matmul, "tiled_matmul": matmul}
    return njit(parallel=True)(loops[kernel_name])
