"""The two matrix products of every tutorial, beside cuBLAS."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bench.ordinary.case import Case, Data, Launch, to_host, up, zeros
from bench.ordinary.rivals import in_torch

cuda: Any = None  # each contender puts its own module here

TILE = 16


def product(data: Data, kernel: Callable[..., None]) -> Case:
    n = data.size(4096, 48)
    a, b, c, at = data.uniform(n, n), data.uniform(n, n), zeros(n, n), data.sample(n, n)
    return Case(
        [Launch(kernel, (up(n, TILE), up(n, TILE)), (TILE, TILE), (a, b, c))],
        [c],
        lambda: [(to_host(a, at[:1]) * to_host(b, (np.arange(n), at[1][:, None]))).sum(1)],
        at,
        rivals={"cuBLAS": in_torch(lambda torch, a, b, c: torch.mm(a, b, out=c), a, b, c)},
    )


def naive_matmul(data: Data) -> Case:
    def kernel(a: Any, b: Any, c: Any) -> None:
        j, i = cuda.grid(2)
        if i < c.shape[0] and j < c.shape[1]:
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    return product(data, kernel)


def tiled_matmul(data: Data) -> Case:
    def kernel(a: Any, b: Any, c: Any) -> None:
        """Every length is a multiple of TILE."""
        left = cuda.shared.array((TILE, TILE), np.float32)
        right = cuda.shared.array((TILE, TILE), np.float32)
        j, i = cuda.grid(2)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        total = np.float32(0)
        for start in range(0, a.shape[1], TILE):
            left[y, x] = a[i, start + x]
            right[y, x] = b[start + y, j]
            cuda.syncthreads()
            for k in range(TILE):
                total += left[y, k] * right[k, x]
            cuda.syncthreads()
        c[i, j] = total

    return product(data, kernel)


CASES = [naive_matmul, tiled_matmul]
