"""The kernels, as a user writes them. Each function takes a `cuda` module: heddle's, or numba's."""

from typing import Any

import numpy as np

TILE = 16

SMALL_IN_C = """
extern "C" __global__ void small(const float *a, const float *b, float *out, int n)
{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        out[i] = a[i] * %d.f + b[i];
}
"""


def small(cuda: Any, factor: int) -> Any:
    def small(a: Any, b: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i < out.size:
            out[i] = a[i] * np.float32(factor) + b[i]

    return cuda.jit(small)


def small_arguments(cuda: Any) -> list[Any]:
    return [cuda.to_device(np.ones(32, np.float32)) for _ in range(3)]


def saxpy(cuda: Any) -> Any:
    def saxpy(a: Any, x: Any, y: Any) -> None:
        i = cuda.grid(1)
        if i < y.size:
            y[i] += a * x[i]

    return cuda.jit(saxpy)


def stencil(cuda: Any) -> Any:
    def stencil(u: Any, v: Any) -> None:
        j, i = cuda.grid(2)
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
            v[i, j] = np.float32(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

    return cuda.jit(stencil)


def naive_matmul(cuda: Any) -> Any:
    def naive_matmul(a: Any, b: Any, c: Any) -> None:
        j, i = cuda.grid(2)
        if i < c.shape[0] and j < c.shape[1]:
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    return cuda.jit(naive_matmul)


def tiled_matmul(cuda: Any) -> Any:
    def tiled_matmul(a: Any, b: Any, c: Any) -> None:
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

    return cuda.jit(tiled_matmul)
