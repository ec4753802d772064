# mypy: ignore-errors
"""Some kernels of cpu_kernels.py for Warp itself, whose annotations are calls."""

import warp as wp

wp.set_module_options({"enable_backward": False})


@wp.kernel
def saxpy(a: float, x: wp.array(dtype=float), y: wp.array(dtype=float)):
    i = wp.tid()
    y[i] = y[i] + a * x[i]


@wp.kernel
def stencil(u: wp.array2d(dtype=float), v: wp.array2d(dtype=float)):
    i, j = wp.tid()
    if i > 0 and i < u.shape[0] - 1 and j > 0 and j < u.shape[1] - 1:
        v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])


@wp.kernel
def stencil_3d(u: wp.array3d(dtype=float), v: wp.array3d(dtype=float)):
    i, j, k = wp.tid()
    if i > 0 and i < u.shape[0] - 1 and j > 0 and j < u.shape[1] - 1 and k > 0 and k < u.shape[2] - 1:
        across = u[i - 1, j, k] + u[i + 1, j, k] + u[i, j - 1, k] + u[i, j + 1, k]
        v[i, j, k] = (across + u[i, j, k - 1] + u[i, j, k + 1]) / 6.0


@wp.kernel
def mandelbrot(step: wp.float64, counts: wp.array2d(dtype=int)):
    i, j = wp.tid()
    cx, cy = wp.float64(j) * step - wp.float64(2), wp.float64(i) * step - wp.float64(1.25)
    x, y, count = wp.float64(0), wp.float64(0), wp.int32(0)
    while count < 100 and x * x + y * y <= wp.float64(4):
        real = x * x - y * y + cx
        y = wp.float64(2) * x * y + cy
        x = real
        count += 1
    counts[i, j] = count


@wp.kernel
def naive_matmul(a: wp.array2d(dtype=float), b: wp.array2d(dtype=float), c: wp.array2d(dtype=float)):
    i, j = wp.tid()
    total = wp.float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    c[i, j] = total
