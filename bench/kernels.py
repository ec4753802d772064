"""The kernels, as a user writes them. Each function takes a `cuda` module: heddle's, or numba's."""

import math
from typing import Any

import numpy as np

TILE = 16
BLOCK = 256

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


def stencil_3d(cuda: Any) -> Any:
    def stencil_3d(u: Any, v: Any) -> None:
        k, j, i = cuda.grid(3)
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1 and 0 < k < u.shape[2] - 1:
            around = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k] + u[i, j, k - 1]
            v[i, j, k] = np.float32(0.125) * (around + u[i, j, k + 1]) + np.float32(0.25) * u[i, j, k]

    return cuda.jit(stencil_3d)


def transpose(cuda: Any) -> Any:
    def transpose(a: Any, b: Any) -> None:
        j, i = cuda.grid(2)
        if i < a.shape[0] and j < a.shape[1]:
            b[j, i] = a[i, j]

    return cuda.jit(transpose)


def histogram(cuda: Any) -> Any:
    def histogram(x: Any, counts: Any) -> None:
        i = cuda.grid(1)
        if i < x.size:
            at = int(x[i] * np.float32(counts.size))
            if 0 <= at < counts.size:
                cuda.atomic.add(counts, at, 1)

    return cuda.jit(histogram)


def tree_reduction(cuda: Any) -> Any:
    def tree_reduction(x: Any, sums: Any) -> None:
        partial = cuda.shared.array(BLOCK, np.float32)
        i, t = cuda.grid(1), cuda.threadIdx.x
        partial[t] = x[i] if i < x.size else np.float32(0)
        cuda.syncthreads()
        step = cuda.blockDim.x // 2
        while step > 0:
            if t < step:
                partial[t] += partial[t + step]
            cuda.syncthreads()
            step //= 2
        if t == 0:
            sums[cuda.blockIdx.x] = partial[0]

    return cuda.jit(tree_reduction)


def softmax(cuda: Any) -> Any:
    def softmax(x: Any, y: Any) -> None:
        i = cuda.grid(1)
        if i < x.shape[0]:
            largest = x[i, 0]
            for j in range(1, x.shape[1]):
                largest = max(largest, x[i, j])
            total = np.float32(0)
            for j in range(x.shape[1]):
                total += math.exp(x[i, j] - largest)
            for j in range(x.shape[1]):
                y[i, j] = math.exp(x[i, j] - largest) / total

    return cuda.jit(softmax)


def black_scholes(cuda: Any) -> Any:
    half, rate, volatility, scale = (np.float32(x) for x in (0.5, 0.02, 0.3, -(0.5**0.5)))

    def black_scholes(price: Any, strike: Any, years: Any, call: Any) -> None:
        i = cuda.grid(1)
        if i < call.size:
            spread = volatility * math.sqrt(years[i])
            d = (math.log(price[i] / strike[i]) + rate * years[i]) / spread + half * spread
            paid = strike[i] * math.exp(-rate * years[i]) * math.erfc(scale * (d - spread))
            call[i] = half * (price[i] * math.erfc(scale * d) - paid)

    return cuda.jit(black_scholes)


def n_body(cuda: Any) -> Any:
    def n_body(bodies: Any, pull: Any) -> None:
        """A body is x, y, z and a mass."""
        i = cuda.grid(1)
        if i < bodies.shape[0]:
            ax = ay = az = np.float32(0)
            for j in range(bodies.shape[0]):
                dx, dy, dz = (
                    bodies[j, 0] - bodies[i, 0],
                    bodies[j, 1] - bodies[i, 1],
                    bodies[j, 2] - bodies[i, 2],
                )
                square = dx * dx + dy * dy + dz * dz + np.float32(0.01)
                force = bodies[j, 3] / (square * math.sqrt(square))
                ax += force * dx
                ay += force * dy
                az += force * dz
            pull[i, 0], pull[i, 1], pull[i, 2] = ax, ay, az

    return cuda.jit(n_body)


def mandelbrot(cuda: Any) -> Any:
    def mandelbrot(step: Any, image: Any) -> None:
        j, i = cuda.grid(2)
        if i < image.shape[0] and j < image.shape[1]:
            a, b = np.float32(j) * step - np.float32(2), np.float32(i) * step - np.float32(1.5)
            x = y = np.float32(0)
            count = 0
            while count < 256 and x * x + y * y <= np.float32(4):
                x, y = x * x - y * y + a, np.float32(2) * x * y + b
                count += 1
            image[i, j] = count

    return cuda.jit(mandelbrot)


def stencil_by_rows(cuda: Any) -> Any:
    """With x along the slow axis, as many tutorials have it."""

    def stencil_by_rows(u: Any, v: Any) -> None:
        i, j = cuda.grid(2)
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
            v[i, j] = np.float32(0.25) * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

    return cuda.jit(stencil_by_rows)


def matmul_by_rows(cuda: Any) -> Any:
    def matmul_by_rows(a: Any, b: Any, c: Any) -> None:
        i, j = cuda.grid(2)
        if i < c.shape[0] and j < c.shape[1]:
            total = np.float32(0)
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    return cuda.jit(matmul_by_rows)
