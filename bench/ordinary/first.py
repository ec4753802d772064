"""Twelve kernels as people write them, one of each class. The optimiser was developed with these at hand."""

import math
from functools import partial
from typing import Any

import numpy as np

from bench.ordinary.case import Case, Data, Launch, clear, to_host, up, zeros
from bench.ordinary.rivals import in_c, in_cupy, in_graph, in_torch, sparse_matrix, tensor

cuda: Any = None  # each contender puts its own module here


def matvec(data: Data) -> Case:
    """A thread reduces a long row."""

    def kernel(a: Any, x: Any, y: Any) -> None:
        row = cuda.grid(1)
        if row < a.shape[0]:
            total = 0.0
            for col in range(a.shape[1]):
                total += a[row, col] * x[col]
            y[row] = total

    m, n = data.size((20000, 24000), (300, 500))
    a, x, y, at = data.uniform(m, n, low=-1), data.uniform(n), zeros(m), data.sample(m, count=64)
    return Case(
        [Launch(kernel, up(m, 256), 256, (a, x, y))],
        [y],
        lambda: [to_host(a, at) @ to_host(x)],
        at,
        rivals={"cuBLAS": in_torch(lambda torch, a, x: torch.mv(a, x), a, x)},
    )


def dot_by_atomics(data: Data) -> Case:
    """A whole array is reduced by one atomic for each thread."""

    def kernel(a: Any, b: Any, result: Any) -> None:
        i = cuda.grid(1)
        if i < a.size:
            cuda.atomic.add(result, 0, a[i] * b[i])

    n = data.size(8_000_000, 5000)
    a, b, result = data.uniform(n, dtype="f8"), data.uniform(n, dtype="f8"), zeros(1, dtype="f8")
    return Case(
        [Launch(kernel, up(n, 256), 256, (a, b, result))],
        [result],
        lambda: [to_host(a) @ to_host(b)],
        tolerance=1e-9,
        rivals={"cuBLAS": in_torch(lambda torch, a, b: torch.dot(a, b), a, b)},
        reset=partial(clear, result),
    )


def image_histogram(data: Data) -> Case:
    """Atomics go to a few hot bins."""

    def kernel(image: Any, counts: Any) -> None:
        x, y = cuda.grid(2)
        if y < image.shape[0] and x < image.shape[1]:
            cuda.atomic.add(counts, image[y, x], 1)

    def cub(module: Any, flat: Any, counts: Any) -> Any:
        return module.cub_histogram(flat, counts, 257)

    h, w = data.size((5000, 6000), (70, 90))
    pixels = np.add(*data.random.integers(0, 128, (2, h, w), np.uint8))  # most are mid-grey
    image, counts = data.given(pixels), zeros(256, dtype=np.int32)
    return Case(
        [Launch(kernel, (up(w, 16), up(h, 16)), (16, 16), (image, counts))],
        [counts],
        lambda: [np.bincount(pixels.ravel(), minlength=256)],
        tolerance=0,
        rivals={
            "PyTorch": in_torch(lambda torch, flat: torch.bincount(flat, minlength=256), image.ravel()),
            "CUB": in_cupy("cupy.cuda.cub", cub, image.ravel(), zeros(256, dtype=np.intp)),
        },
        reset=partial(clear, counts),
    )


def pairwise_distances(data: Data) -> Case:
    """A contraction with reuse accumulates in its output."""

    def kernel(x: Any, y: Any, dist: Any) -> None:
        i, j = cuda.grid(2)
        if i < x.shape[0] and j < y.shape[0]:
            dist[i, j] = 0.0
            for k in range(x.shape[1]):
                diff = x[i, k] - y[j, k]
                dist[i, j] += diff * diff
            dist[i, j] = math.sqrt(dist[i, j])

    m, n, d = data.size((5000, 4000, 100), (70, 50, 20))
    x, y, dist, at = data.uniform(m, d), data.uniform(n, d), zeros(m, n), data.sample(m, n)
    return Case(
        [Launch(kernel, (up(m, 16), up(n, 16)), (16, 16), (x, y, dist))],
        [dist],
        lambda: [np.linalg.norm(to_host(x)[at[0]] - to_host(y)[at[1]], axis=1)],
        at,
        rivals={"PyTorch": in_torch(lambda torch, x, y: torch.cdist(x, y), x, y)},
    )


def convolve_9x9(data: Data) -> Case:
    """Inner loops run over a filter."""

    def kernel(image: Any, mask: Any, out: Any) -> None:
        i, j = cuda.grid(2)
        rows, cols = image.shape
        if i >= rows or j >= cols:
            return
        total = 0.0
        for k in range(mask.shape[0]):
            for m in range(mask.shape[1]):
                r = i + k - mask.shape[0] // 2
                c = j + m - mask.shape[1] // 2
                if r >= 0 and r < rows and c >= 0 and c < cols:
                    total += mask[k, m] * image[r, c]
        out[i, j] = total

    def expected() -> list[Any]:
        r, c = at[0][:, None, None] + np.arange(-4, 5)[:, None], at[1][:, None, None] + np.arange(-4, 5)
        inside = (r >= 0) & (r < h) & (c >= 0) & (c < w)
        return [(to_host(image, (r % h, c % w)) * inside * to_host(mask)).sum((1, 2))]

    def cudnn(torch: Any, image: Any, mask: Any) -> Any:
        return torch.nn.functional.conv2d(image[None, None], mask[None, None], padding=4)[0, 0]

    def correlate(ndimage: Any, image: Any, mask: Any, out: Any) -> Any:
        return ndimage.correlate(image, mask, output=out, mode="constant")

    h, w = data.size((4000, 6000), (50, 70))
    image, mask, out, at = data.uniform(h, w), data.uniform(9, 9), zeros(h, w), data.sample(h, w)
    return Case(
        [Launch(kernel, (up(h, 16), up(w, 16)), (16, 16), (image, mask, out))],
        [out],
        expected,
        at,
        rivals={
            "cuDNN": in_torch(cudnn, image, mask),
            "CuPy": in_cupy("cupyx.scipy.ndimage", correlate, image, mask, out),
        },
    )


def kernel_density(data: Data) -> Case:
    """Every point meets every sample."""

    def kernel(points: Any, samples: Any, bandwidth: Any, density: Any) -> None:
        i = cuda.grid(1)
        if i < points.size:
            total = 0.0
            for j in range(samples.size):
                u = (points[i] - samples[j]) / bandwidth
                total += math.exp(-0.5 * u * u)
            density[i] = total / (samples.size * bandwidth * math.sqrt(2 * math.pi))

    def expected() -> list[Any]:
        u = (to_host(points, at)[:, None] - to_host(samples)) / width
        return [np.exp(-u * u / 2).mean(1) / (width * np.sqrt(2 * np.pi))]

    (n, m), width = data.size((100_000, 20_000), (300, 400)), 0.1
    points, samples, density = data.uniform(n, low=-1), data.uniform(m, low=-1), zeros(n)
    at = data.sample(n, count=64)
    return Case(
        [Launch(kernel, up(n, 128), 128, (points, samples, width, density))],
        [density],
        expected,
        at,
        rivals={"CUDA C": in_c("density", (up(n, 128),), (128,), points, samples, n, m, width, density)},
    )


def csr_spmv(data: Data) -> Case:
    """Rows are uneven, and gather."""

    def kernel(indptr: Any, indices: Any, values: Any, x: Any, y: Any) -> None:
        row = cuda.grid(1)
        if row < y.size:
            total = 0.0
            for k in range(indptr[row], indptr[row + 1]):
                total += values[k] * x[indices[k]]
            y[row] = total

    def expected() -> list[Any]:
        entries = (np.concatenate([np.arange(starts[i], starts[i + 1]) for i in at[0]]),)
        terms = to_host(values, entries) * to_host(x)[to_host(indices, entries)]
        return [np.add.reduceat(terms, np.r_[0, np.cumsum(lengths[at])[:-1]])]

    n, longest = data.size((2_000_000, 5000), (3000, 500))
    lengths = np.clip(data.random.lognormal(3.2, 1.0, n), 1, longest).astype(np.int64)  # the mean is 40
    starts = np.r_[0, np.cumsum(lengths)]
    indptr, count = data.given(starts.astype(np.int32)), int(starts[-1])
    indices, values = data.uniform(count, high=n, dtype=np.int32), data.uniform(count)
    x, y, at = data.uniform(n), zeros(n), data.sample(n)
    return Case(
        [Launch(kernel, up(n, 256), 256, (indptr, indices, values, x, y))],
        [y],
        expected,
        at,
        rivals={"cuSPARSE": lambda: partial(sparse_matrix(indptr, indices, values).mv, tensor(x))},
    )


def block_scan(data: Data) -> Case:
    """Threads share memory across barriers, in the first pass of a prefix sum."""

    def kernel(x: Any, out: Any, totals: Any) -> None:
        buffer = cuda.shared.array(256, np.float32)
        i, t = cuda.grid(1), cuda.threadIdx.x
        buffer[t] = x[i] if i < x.size else 0
        cuda.syncthreads()
        offset = 1
        while offset < cuda.blockDim.x:
            value = buffer[t]
            if t >= offset:
                value += buffer[t - offset]
            cuda.syncthreads()
            buffer[t] = value
            cuda.syncthreads()
            offset *= 2
        if i < x.size:
            out[i] = buffer[t]
        if t == cuda.blockDim.x - 1:
            totals[cuda.blockIdx.x] = buffer[t]

    blocks = data.size(1_000_000, 20)
    x, out, totals, at = data.uniform(blocks, 256), zeros(blocks, 256), zeros(blocks), data.sample(blocks)
    return Case(
        [Launch(kernel, blocks, 256, (x.ravel(), out.ravel(), totals))],
        [out, totals],
        lambda: [to_host(x, at).cumsum(1), to_host(x, at).sum(1)],
        at,
        tolerance=1e-5,
        traffic=2 * x.nbytes,
    )


def rgb_to_grey(data: Data) -> Case:
    """A grid-stride loop runs over small, interleaved items."""

    def kernel(rgb: Any, grey: Any) -> None:
        for i in range(cuda.grid(1), grey.size, cuda.gridsize(1)):
            grey[i] = (77 * rgb[i, 0] + 150 * rgb[i, 1] + 29 * rgb[i, 2]) >> 8

    n, blocks = data.size((160 * 1920 * 1080, 1024), (5000, 4))
    rgb, grey = data.uniform(n, 3, high=256, dtype=np.uint8), zeros(n, dtype=np.uint8)
    at = data.sample(n, count=4096)
    return Case(
        [Launch(kernel, blocks, 256, (rgb, grey))],
        [grey],
        lambda: [to_host(rgb, at).astype(int) @ [77, 150, 29] // 256],
        at,
        tolerance=0,
        traffic=4 * n,
    )


def haversine(data: Data) -> Case:
    """The data is float32, but Python's literals make the arithmetic float64."""

    def kernel(lat1: Any, lon1: Any, lat2: Any, lon2: Any, km: Any) -> None:
        i = cuda.grid(1)
        if i < km.size:
            p1, p2 = lat1[i] * math.pi / 180.0, lat2[i] * math.pi / 180.0
            dlon = (lon2[i] - lon1[i]) * math.pi / 180.0
            a = math.sin((p2 - p1) / 2) ** 2 + math.cos(p1) * math.cos(p2) * math.sin(dlon / 2) ** 2
            km[i] = 2 * 6371.0 * math.asin(math.sqrt(a))

    def by_the_law_of_cosines() -> list[Any]:
        p1, l1, p2, l2 = (np.radians(to_host(angles, at)) for angles in places)
        return [6371 * np.arccos(np.sin(p1) * np.sin(p2) + np.cos(p1) * np.cos(p2) * np.cos(l2 - l1))]

    n = data.size(100_000_000, 3000)
    places, km = [data.uniform(n, low=-60, high=60) for _ in range(4)], zeros(n)
    at = data.sample(n, count=4096)
    launch = Launch(kernel, up(n, 256), 256, (*places, km))
    return Case([launch], [km], by_the_law_of_cosines, at, tolerance=1e-5, traffic=20 * n)


def median_5x5(data: Data) -> Case:
    """Loops index a local array."""

    def kernel(image: Any, out: Any) -> None:
        x, y = cuda.grid(2)
        h, w = image.shape
        if x < w and y < h:
            window = cuda.local.array(25, np.float32)
            n = 0
            for dy in range(-2, 3):
                for dx in range(-2, 3):
                    window[n] = image[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)]
                    n += 1
            for i in range(25):
                for j in range(24 - i):
                    if window[j] > window[j + 1]:
                        window[j], window[j + 1] = window[j + 1], window[j]
            out[y, x] = window[12]

    def expected() -> list[Any]:
        r, c = at[0][:, None, None] + np.arange(-2, 3)[:, None], at[1][:, None, None] + np.arange(-2, 3)
        return [np.median(to_host(image, (r.clip(0, h - 1), c.clip(0, w - 1))), axis=(1, 2))]

    h, w = data.size((4000, 6000), (50, 70))
    image, out, at = data.uniform(h, w), zeros(h, w), data.sample(h, w, count=4096)
    return Case(
        [Launch(kernel, (up(w, 16), up(h, 16)), (16, 16), (image, out))],
        [out],
        expected,
        at,
        tolerance=0,
        rivals={"CUDA C": in_c("median", (up(w, 32), up(h, 8)), (32, 8), image, h, w, out)},
    )


def jacobi_steps(data: Data) -> Case:
    """A time loop makes 999 tiny launches."""

    def sweep(u: Any, f: Any, new: Any) -> None:
        i, j = cuda.grid(2)
        if 0 < i < u.shape[0] - 1 and 0 < j < u.shape[1] - 1:
            new[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] + f[i, j])

    def insulate(new: Any) -> None:
        i = cuda.grid(1)
        if i < new.shape[0]:
            new[i, 0] = new[i, 1]
            new[i, -1] = new[i, -2]

    def copy(new: Any, u: Any) -> None:
        i, j = cuda.grid(2)
        if i < u.shape[0] and j < u.shape[1]:
            u[i, j] = new[i, j]

    def expected() -> list[Any]:
        v, load = np.zeros((n, n)), to_host(f)[1:-1, 1:-1]
        for _ in range(steps):
            v[1:-1, 1:-1] = (v[:-2, 1:-1] + v[2:, 1:-1] + v[1:-1, :-2] + v[1:-1, 2:] + load) / 4
            v[:, 0], v[:, -1] = v[:, 1], v[:, -2]
        return [v]

    n, steps = data.size((256, 333), (32, 10))
    u, new, f, blocks = zeros(n, n), zeros(n, n), data.uniform(n, n), (n // 16, n // 16)
    step = [
        Launch(sweep, blocks, (16, 16), (u, f, new)),
        Launch(insulate, up(n, 64), 64, (new,)),
        Launch(copy, blocks, (16, 16), (new, u)),
    ]
    step_in_c = [
        in_c("sweep", (n,), (n,), n, u, f, new),
        in_c("insulate", (1,), (n,), n, new),
        in_c("copy", (n,), (n,), n, new, u),
    ]
    rivals = {"CUDA graph": in_graph(step_in_c * steps)}
    return Case(step * steps, [u], expected, rivals=rivals, reset=partial(clear, u, new))


CASES = [
    matvec,
    dot_by_atomics,
    image_histogram,
    pairwise_distances,
    convolve_9x9,
    kernel_density,
    csr_spmv,
    block_scan,
    rgb_to_grey,
    haversine,
    median_5x5,
    jacobi_steps,
]
