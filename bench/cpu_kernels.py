"""Kernels as a newcomer writes them, each with its rewrite for `njit(parallel=True)`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from heddle import cuda

try:
    from numba import prange
except ImportError:
    prange = range

TILE = 16
BLOCK = 256
f32 = np.float32


def saxpy(a: Any, x: Any, y: Any) -> None:
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i]


def saxpy_strided(a: Any, x: Any, y: Any) -> None:
    for i in range(cuda.grid(1), y.size, cuda.gridsize(1)):
        y[i] += a * x[i]


def saxpy_loops(a: Any, x: Any, y: Any) -> None:
    for i in prange(y.size):
        y[i] += a * x[i]


def stencil(u: Any, v: Any) -> None:
    j, i = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        v[i, j] = f32(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def stencil_slow_x(u: Any, v: Any) -> None:
    i, j = cuda.grid(2)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
        v[i, j] = f32(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def stencil_loops(u: Any, v: Any) -> None:
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            v[i, j] = f32(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


def stencil_3d(u: Any, v: Any) -> None:
    i, j, k = cuda.grid(3)
    if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1 and 0 < k < u.shape[2] - 1:
        across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
        v[i, j, k] = (across + u[i, j, k - 1] + u[i, j, k + 1]) / 6


def stencil_3d_loops(u: Any, v: Any) -> None:
    for i in prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            for k in range(1, u.shape[2] - 1):
                across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
                v[i, j, k] = (across + u[i, j, k - 1] + u[i, j, k + 1]) / 6


def life(old: Any, new: Any) -> None:
    i, j = cuda.grid(2)
    rows, columns = old.shape
    if i < rows and j < columns:
        near = -old[i, j]
        for di in range(-1, 2):
            for dj in range(-1, 2):
                near += old[(i + di) % rows, (j + dj) % columns]
        new[i, j] = near == 3 or (near == 2 and old[i, j] == 1)


def life_loops(old: Any, new: Any) -> None:
    rows, columns = old.shape
    for i in prange(rows):
        for j in range(columns):
            near = -old[i, j]
            for di in range(-1, 2):
                for dj in range(-1, 2):
                    near += old[(i + di) % rows, (j + dj) % columns]
            new[i, j] = near == 3 or (near == 2 and old[i, j] == 1)


def mandelbrot(step: Any, counts: Any) -> None:
    j, i = cuda.grid(2)
    if i < counts.shape[0] and j < counts.shape[1]:
        cx, cy = j * step - 2, i * step - 1.25
        x = y = 0.0
        count = 0
        while count < 100 and x * x + y * y <= 4:
            x, y = x * x - y * y + cx, 2 * x * y + cy
            count += 1
        counts[i, j] = count


def mandelbrot_loops(step: Any, counts: Any) -> None:
    for i in prange(counts.shape[0]):
        for j in range(counts.shape[1]):
            cx, cy = j * step - 2, i * step - 1.25
            x = y = 0.0
            count = 0
            while count < 100 and x * x + y * y <= 4:
                x, y = x * x - y * y + cx, 2 * x * y + cy
                count += 1
            counts[i, j] = count


def naive_matmul(a: Any, b: Any, c: Any) -> None:
    i, j = cuda.grid(2)
    if i < c.shape[0] and j < c.shape[1]:
        total = f32(0)
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] = total


def tiled_matmul(a: Any, b: Any, c: Any) -> None:
    """Every length is a multiple of TILE."""
    left = cuda.shared.array((TILE, TILE), f32)
    right = cuda.shared.array((TILE, TILE), f32)
    j, i = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = f32(0)
    for start in range(0, a.shape[1], TILE):
        left[y, x] = a[i, start + x]
        right[y, x] = b[start + y, j]
        cuda.syncthreads()
        for k in range(TILE):
            total += left[y, k] * right[k, x]
        cuda.syncthreads()
    c[i, j] = total


def matmul_loops(a: Any, b: Any, c: Any) -> None:
    for i in prange(c.shape[0]):
        for j in range(c.shape[1]):
            total = f32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total


def transpose(a: Any, b: Any) -> None:
    j, i = cuda.grid(2)
    if i < a.shape[0] and j < a.shape[1]:
        b[j, i] = a[i, j]


def transpose_loops(a: Any, b: Any) -> None:
    for i in prange(a.shape[0]):
        for j in range(a.shape[1]):
            b[j, i] = a[i, j]


def histogram(x: Any, bins: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        cuda.atomic.add(bins, int(x[i] * bins.size), 1)


def histogram_shared(x: Any, bins: Any) -> None:
    own = cuda.shared.array(BLOCK, np.int32)
    own[cuda.threadIdx.x] = 0
    cuda.syncthreads()
    for i in range(cuda.grid(1), x.size, cuda.gridsize(1)):
        cuda.atomic.add(own, int(x[i] * BLOCK), 1)
    cuda.syncthreads()
    cuda.atomic.add(bins, cuda.threadIdx.x, own[cuda.threadIdx.x])


def histogram_loops(x: Any, bins: Any) -> None:
    """numba has no atomics on the CPU, so each part counts apart."""
    parts = np.zeros((16, bins.size), np.int32)
    for part in prange(16):
        for i in range(part * x.size // 16, (part + 1) * x.size // 16):
            parts[part, int(x[i] * bins.size)] += 1
    for part in range(16):
        for i in range(bins.size):
            bins[i] += parts[part, i]


def tree_sum(x: Any, sums: Any) -> None:
    partial = cuda.shared.array(BLOCK, f32)
    t, i = cuda.threadIdx.x, cuda.grid(1)
    partial[t] = x[i] if i < x.size else f32(0)
    cuda.syncthreads()
    half = BLOCK // 2
    while half > 0:
        if t < half:
            partial[t] += partial[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        sums[cuda.blockIdx.x] = partial[0]


def tree_sum_loops(x: Any, sums: Any) -> None:
    for block in prange(sums.size):
        total = f32(0)
        for i in range(block * BLOCK, (block + 1) * BLOCK):
            total += x[i]
        sums[block] = total


def n_body(at: Any, pull: Any) -> None:
    i = cuda.grid(1)
    if i < len(at):
        ax = ay = az = 0.0
        for j in range(len(at)):
            dx, dy, dz = at[j, 0] - at[i, 0], at[j, 1] - at[i, 1], at[j, 2] - at[i, 2]
            square = dx * dx + dy * dy + dz * dz + 0.01
            scale = 1 / (square * math.sqrt(square))
            ax, ay, az = ax + dx * scale, ay + dy * scale, az + dz * scale
        pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az


def n_body_loops(at: Any, pull: Any) -> None:
    for i in prange(len(at)):
        ax = ay = az = 0.0
        for j in range(len(at)):
            dx, dy, dz = at[j, 0] - at[i, 0], at[j, 1] - at[i, 1], at[j, 2] - at[i, 2]
            square = dx * dx + dy * dy + dz * dz + 0.01
            scale = 1 / (square * math.sqrt(square))
            ax, ay, az = ax + dx * scale, ay + dy * scale, az + dz * scale
        pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az


def softmax(x: Any, y: Any) -> None:
    i = cuda.grid(1)
    if i < len(x):
        top, total = x[i, 0], f32(0)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            y[i, j] = math.exp(x[i, j] - top)
            total += y[i, j]
        for j in range(x.shape[1]):
            y[i, j] /= total


def softmax_loops(x: Any, y: Any) -> None:
    for i in prange(len(x)):
        top, total = x[i, 0], f32(0)
        for j in range(x.shape[1]):
            top = max(top, x[i, j])
        for j in range(x.shape[1]):
            y[i, j] = math.exp(x[i, j] - top)
            total += y[i, j]
        for j in range(x.shape[1]):
            y[i, j] /= total


@dataclass
class Case:
    """The last argument is the result."""

    kernel: Callable[..., None]
    loops: Callable[..., None]
    arguments: list[Any]
    threads: tuple[int, ...]
    block: tuple[int, ...]

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(-(-count // size) for count, size in zip(self.threads, self.block, strict=True))


def cases() -> dict[str, Case]:
    def noise(*shape: int) -> Any:
        return np.random.default_rng(shape).random(shape, f32)

    def zeros(*shape: int, dtype: Any = f32) -> Any:
        return np.zeros(shape, dtype)

    n, side, line, square = 1 << 22, 2000, (BLOCK,), (TILE, TILE)
    vectors, planes = [f32(2), noise(n), noise(n)], [noise(side, side), zeros(side, side)]
    matrices, counted = (
        [noise(400, 400), noise(400, 400), zeros(400, 400)],
        [noise(n), zeros(BLOCK, dtype="i4")],
    )
    cubes, picture = [noise(160, 160, 160), zeros(160, 160, 160)], [2.5 / 500, zeros(500, 500, dtype="i4")]
    cells = [(noise(1000, 1000) < 0.3).astype("i4"), zeros(1000, 1000, dtype="i4")]
    return {
        "saxpy": Case(saxpy, saxpy_loops, vectors, (n,), line),
        "saxpy, grid-stride": Case(saxpy_strided, saxpy_loops, vectors, (128 * BLOCK,), line),
        "stencil": Case(stencil, stencil_loops, planes, (side, side), square),
        "stencil, x slow": Case(stencil_slow_x, stencil_loops, planes, (side, side), square),
        "3-D stencil": Case(stencil_3d, stencil_3d_loops, cubes, (160, 160, 160), (8, 8, 4)),
        "life on a torus": Case(life, life_loops, cells, (1000, 1000), square),
        "Mandelbrot": Case(mandelbrot, mandelbrot_loops, picture, (500, 500), square),
        "naive matmul": Case(naive_matmul, matmul_loops, matrices, (400, 400), square),
        "tiled matmul": Case(tiled_matmul, matmul_loops, matrices, (400, 400), square),
        "transpose": Case(transpose, transpose_loops, planes, (side, side), square),
        "histogram": Case(histogram, histogram_loops, counted, (n,), line),
        "histogram, shared": Case(histogram_shared, histogram_loops, counted, (128 * BLOCK,), line),
        "tree sum": Case(tree_sum, tree_sum_loops, [noise(n), zeros(n // BLOCK)], (n,), line),
        "n-body": Case(n_body, n_body_loops, [noise(2048, 3), zeros(2048, 3)], (2048,), line),
        "softmax": Case(softmax, softmax_loops, [noise(4096, 256), zeros(4096, 256)], (4096,), line),
    }


def small_saxpy() -> Case:
    return Case(saxpy, saxpy_loops, [f32(2), np.ones(BLOCK, f32), np.ones(BLOCK, f32)], (BLOCK,), (BLOCK,))
