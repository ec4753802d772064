"""The same twelve classes in other spellings and shapes, which show whether the passes handle the class."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench.ordinary.case import Case, Data, Launch, clear, to_host, up, zeros
from bench.ordinary.rivals import in_c, in_graph, in_torch, sparse_matrix, tensor

cuda: Any = None  # each contender puts its own module here

SOFTENING = 0.01
NEIGHBOURS = 8
TILE = 32


def layer_norm(data: Data) -> Case:
    """A thread passes over a long row three times."""

    def kernel(x: Any, gain: Any, bias: Any, out: Any) -> None:
        i = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
        if i >= len(x):
            return
        row = x[i]
        n = len(row)
        mean = 0.0
        for value in row:
            mean += value
        mean /= n
        variance = 0.0
        for j in range(n):
            variance += (row[j] - mean) ** 2
        scale = 1.0 / math.sqrt(variance / n + 1e-5)
        for j in range(n):
            out[i, j] = (row[j] - mean) * scale * gain[j] + bias[j]

    def expected() -> list[Any]:
        rows = to_host(x, at)
        normal = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)
        return [normal * to_host(gain) + to_host(bias)]

    def library(torch: Any, x: Any, gain: Any, bias: Any) -> Any:
        return torch.nn.functional.layer_norm(x, (n,), gain, bias)

    m, n = data.size((200_000, 768), (200, 96))
    x, gain, bias, out, at = data.uniform(m, n), data.uniform(n), data.uniform(n), zeros(m, n), data.sample(m)
    launch = Launch(kernel, up(m, 128), 128, (x, gain, bias, out))
    return Case([launch], [out], expected, at, rivals={"PyTorch": in_torch(library, x, gain, bias)})


def largest_change(data: Data) -> Case:
    """A test of convergence takes a maximum by one atomic for each thread."""

    def kernel(old: Any, new: Any, worst: Any) -> None:
        row, col = cuda.grid(2)
        if row < old.shape[0] and col < old.shape[1]:
            change = abs(new[row, col] - old[row, col])
            cuda.atomic.max(worst, 0, change)

    h, w = data.size((6000, 7000), (60, 70))
    old, new, worst = data.uniform(h, w), data.uniform(h, w), zeros(1)
    return Case(
        [Launch(kernel, (up(h, 32), up(w, 8)), (32, 8), (old, new, worst))],
        [worst],
        lambda: [np.abs(new.copy_to_host() - old.copy_to_host()).max()],
        tolerance=0,
        traffic=2 * old.nbytes,
        reset=partial(clear, worst),
    )


def cluster_sums(data: Data) -> Case:
    """The update of k-means adds to the rows of one small array, and counts in another."""

    def kernel(points: Any, labels: Any, sums: Any, counts: Any) -> None:
        i = cuda.grid(1)
        if i >= points.shape[0]:
            return
        cluster = labels[i]
        for d in range(points.shape[1]):
            cuda.atomic.add(sums, (cluster, d), points[i, d])
        cuda.atomic.add(counts, cluster, 1)

    def expected() -> list[Any]:
        owners = to_host(labels).astype(np.intp)
        totals = [np.bincount(owners, column, k) for column in points.copy_to_host().T]
        return [np.transpose(totals), np.bincount(owners, minlength=k)]

    n, k, d = data.size(5_000_000, 4000), 50, 6
    points, labels = data.uniform(n, d), data.uniform(n, high=k, dtype=np.int32)
    sums, counts = zeros(k, d), zeros(k, dtype=np.int32)
    return Case(
        [Launch(kernel, up(n, 512), 512, (points, labels, sums, counts))],
        [sums, counts],
        expected,
        traffic=points.nbytes + labels.nbytes,
        reset=partial(clear, sums, counts),
    )


def batched_matmul(data: Data) -> Case:
    """A contraction has a batch axis and ragged edges, and adds to what its output holds."""

    def kernel(a: Any, b: Any, c: Any) -> None:
        col, row, batch = cuda.grid(3)
        if batch < c.shape[0] and row < c.shape[1] and col < c.shape[2]:
            for k in range(a.shape[2]):
                c[batch, row, col] += a[batch, row, k] * b[batch, k, col]

    def expected() -> list[Any]:
        return [(to_host(a, at[:2]) * to_host(b, (at[0][:, None], np.arange(k), at[2][:, None]))).sum(1)]

    count, m, k, n = data.size((96, 500, 300, 420), (3, 20, 30, 25))
    a, b, c = data.uniform(count, m, k), data.uniform(count, k, n), zeros(count, m, n)
    at = data.sample(count, m, n)
    return Case(
        [Launch(kernel, (up(n, 16), up(m, 16), count), (16, 16, 1), (a, b, c))],
        [c],
        expected,
        at,
        rivals={"cuBLAS": in_torch(lambda torch, a, b, c: c.baddbmm_(a, b), a, b, c)},
        reset=partial(clear, c),
    )


def fir_filter(data: Data) -> Case:
    """An inner loop runs over the taps of a causal filter, for many channels."""

    def kernel(signal: Any, taps: Any, out: Any) -> None:
        t, channel = cuda.grid(2)
        if channel < signal.shape[0] and t < signal.shape[1]:
            acc = 0.0
            for k in range(len(taps)):
                if t - k >= 0:
                    acc += taps[k] * signal[channel, t - k]
            out[channel, t] = acc

    def expected() -> list[Any]:
        times = at[1][:, None] - np.arange(len(taps))
        return [(to_host(signal, (at[0][:, None], times % n)) * (times >= 0)) @ to_host(taps)]

    channels, n = data.size((64, 1_000_000), (3, 700))
    signal, taps, out = data.uniform(channels, n, low=-1), data.uniform(15), zeros(channels, n)
    at = data.sample(channels, n)
    launch = Launch(kernel, (up(n, 256), channels), (256, 1), (signal, taps, out))
    return Case([launch], [out], expected, at, traffic=2 * signal.nbytes)


def attraction(dx: Any, dy: Any, dz: Any, mass: Any) -> Any:
    distance = math.sqrt(dx**2 + dy**2 + dz**2 + SOFTENING)
    strength = mass / distance**3
    return strength * dx, strength * dy, strength * dz


def n_body(data: Data) -> Case:
    """Every body meets every other, in a device function."""

    def kernel(position: Any, mass: Any, acceleration: Any) -> None:
        i = cuda.grid(1)
        n = position.shape[0]
        if i < n:
            x, y, z = position[i, 0], position[i, 1], position[i, 2]
            ax, ay, az = 0.0, 0.0, 0.0
            for j in range(n):
                if j != i:
                    fx, fy, fz = attraction(
                        position[j, 0] - x, position[j, 1] - y, position[j, 2] - z, mass[j]
                    )
                    ax += fx
                    ay += fy
                    az += fz
            acceleration[i, 0] = ax
            acceleration[i, 1] = ay
            acceleration[i, 2] = az

    def expected() -> list[Any]:
        apart = to_host(position) - to_host(position, at)[:, None]
        strength = to_host(mass) * ((apart**2).sum(2) + SOFTENING) ** -1.5
        return [(strength[..., None] * apart).sum(1)]

    n = data.size(50_000, 300)
    position, mass, out, at = data.uniform(n, 3), data.uniform(n), zeros(n, 3), data.sample(n, count=14)
    rivals = {"CUDA C": in_c("gravity", (up(4 * n, 256),), (256,), position, mass, n, out)}
    return Case([Launch(kernel, up(n, 128), 128, (position, mass, out))], [out], expected, at, rivals=rivals)


def page_rank(data: Data) -> Case:
    """A `while` loop walks uneven rows, of which some are empty, and gathers from two arrays."""

    def kernel(offsets: Any, sources: Any, degree: Any, rank: Any, damping: Any, new_rank: Any) -> None:
        page = cuda.grid(1)
        n = rank.shape[0]
        if page >= n:
            return
        edge, end = offsets[page], offsets[page + 1]
        incoming = 0.0
        while edge < end:
            source = sources[edge]
            incoming += rank[source] / degree[source]
            edge += 1
        new_rank[page] = (1.0 - damping) / n + damping * incoming

    def expected() -> list[Any]:
        edges = (np.concatenate([np.arange(starts[i], starts[i + 1]) for i in at[0]]),)
        shares = (to_host(rank) / to_host(degree))[to_host(sources, edges)]
        pages = np.repeat(np.arange(len(at[0])), lengths[at])
        return [0.15 / n + 0.85 * np.bincount(pages, shares, len(at[0]))]

    def cusparse() -> Callable[[], Any]:
        ones, base = zeros(len(sources)), tensor(zeros(n)) + 0.15 / n
        ones[:] = 1
        links, ranks, degrees = sparse_matrix(offsets, sources, ones), tensor(rank), tensor(degree)
        return lambda: base.addmv(links, ranks / degrees, alpha=0.85)

    n, longest = data.size((3_000_000, 3000), (2000, 300))
    lengths = np.minimum(20 * data.random.pareto(2.0, n), longest).astype(np.int64)  # the mean is 19
    starts = np.r_[0, np.cumsum(lengths)]
    offsets, sources = data.given(starts), data.uniform(int(starts[-1]), high=n, dtype=np.int32)
    degree, rank = data.uniform(n, low=1, high=40, dtype=np.int32), data.uniform(n, high=2 / n)
    new_rank, at = zeros(n), data.sample(n)
    launch = Launch(kernel, up(n, 128), 128, (offsets, sources, degree, rank, 0.85, new_rank))
    return Case([launch], [new_rank], expected, at, rivals={"cuSPARSE": cusparse})


def tiled_transpose(data: Data) -> Case:
    """Threads share a tile, without padding, across a barrier."""

    def kernel(a: Any, out: Any) -> None:
        tile = cuda.shared.array((TILE, TILE), np.float32)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
        if top + ty < a.shape[0] and left + tx < a.shape[1]:
            tile[ty, tx] = a[top + ty, left + tx]
        cuda.syncthreads()
        if left + ty < out.shape[0] and top + tx < out.shape[1]:
            out[left + ty, top + tx] = tile[tx, ty]

    h, w = data.size((10_000, 14_000), (70, 90))
    a, out, at = data.uniform(h, w), zeros(w, h), data.sample(w, h, count=4096)
    launch = Launch(kernel, (up(w, TILE), up(h, TILE)), (TILE, TILE), (a, out))
    return Case([launch], [out], lambda: [to_host(a, at[::-1])], at, tolerance=0, traffic=2 * a.nbytes)


def stereo_to_mono(data: Data) -> Case:
    """A grid-stride `while` loop runs over pairs of 16-bit samples."""

    def kernel(pcm: Any, mono: Any) -> None:
        i = cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x
        stride = cuda.blockDim.x * cuda.gridDim.x
        while i < len(mono):
            left, right = pcm[2 * i], pcm[2 * i + 1]
            mono[i] = (left + right) // 2
            i += stride

    n, blocks = data.size((200_000_000, 2048), (5000, 4))
    pcm, mono = data.uniform(2 * n, low=-32768, high=32767, dtype=np.int16), zeros(n, dtype=np.int16)
    at = data.sample(n, count=4096)
    return Case(
        [Launch(kernel, blocks, 128, (pcm, mono))],
        [mono],
        lambda: [to_host(pcm.reshape(n, 2), at).sum(1) // 2],
        at,
        tolerance=0,
        traffic=6 * n,
    )


def normal_cdf(d: Any) -> Any:
    """Abramowitz and Stegun's polynomial."""
    k = 1.0 / (1.0 + 0.2316419 * abs(d))
    series = k * (0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429))))
    tail = 0.3989422804014327 * math.exp(-0.5 * d * d) * series
    if d > 0:
        return 1.0 - tail
    return tail


def black_scholes(data: Data) -> Case:
    """The data is float32, but literals and Python's floats as arguments make the arithmetic float64."""

    def kernel(price: Any, strike: Any, years: Any, rate: Any, sigma: Any, call: Any, put: Any) -> None:
        i = cuda.grid(1)
        if i >= price.shape[0]:
            return
        root = math.sqrt(years[i])
        d1 = (math.log(price[i] / strike[i]) + (rate + 0.5 * sigma**2) * years[i]) / (sigma * root)
        n1, n2 = normal_cdf(d1), normal_cdf(d1 - sigma * root)
        discounted = strike[i] * math.exp(-rate * years[i])
        call[i] = price[i] * n1 - discounted * n2
        put[i] = discounted * (1.0 - n2) - price[i] * (1.0 - n1)

    def expected() -> list[Any]:
        s, k, t = (to_host(array, at) for array in options)
        cdf = np.vectorize(lambda d: math.erfc(-d / math.sqrt(2)) / 2)
        spread, discounted = 0.3 * np.sqrt(t), k * np.exp(-0.02 * t)
        d = np.log(s / discounted) / spread + spread / 2
        calls = s * cdf(d) - discounted * cdf(d - spread)
        return [calls, calls - s + discounted]

    n = data.size(60_000_000, 3000)
    options = [data.uniform(n, low=low, high=high) for low, high in [(5, 30), (1, 100), (0.25, 10)]]
    call, put, at = zeros(n), zeros(n), data.sample(n, count=4096)
    launch = Launch(kernel, up(n, 512), 512, (*options, 0.02, 0.3, call, put))
    return Case([launch], [call, put], expected, at, tolerance=1e-5, traffic=20 * n)


def nearest_eight(data: Data) -> Case:
    """A local array is kept sorted by insertion, at indices that depend on the data."""

    def kernel(queries: Any, sites: Any, distances: Any) -> None:
        q = cuda.grid(1)
        if q < queries.shape[0]:
            best = cuda.local.array(NEIGHBOURS, np.float32)
            for k in range(NEIGHBOURS):
                best[k] = np.inf
            for s in range(sites.shape[0]):
                dx = queries[q, 0] - sites[s, 0]
                dy = queries[q, 1] - sites[s, 1]
                square = dx * dx + dy * dy
                if square < best[NEIGHBOURS - 1]:
                    k = NEIGHBOURS - 1
                    while k > 0 and best[k - 1] > square:
                        best[k] = best[k - 1]
                        k -= 1
                    best[k] = square
            for k in range(NEIGHBOURS):
                distances[q, k] = math.sqrt(best[k])

    def expected() -> list[Any]:
        return [
            np.sort(np.linalg.norm(to_host(queries, at)[:, None] - to_host(sites), axis=2))[:, :NEIGHBOURS]
        ]

    n, m = data.size((1_000_000, 1000), (300, 50))
    queries, sites, out, at = data.uniform(n, 2), data.uniform(m, 2), zeros(n, NEIGHBOURS), data.sample(n)
    rivals = {"CUDA C": in_c("nearest", (up(n, 128),), (128,), queries, sites, n, m, out)}
    return Case([Launch(kernel, up(n, 128), 128, (queries, sites, out))], [out], expected, at, rivals=rivals)


def heat_steps(data: Data) -> Case:
    """A time loop swaps two small arrays between 1,000 launches."""

    def kernel(u: Any, u_next: Any, alpha: Any, dt: Any, dx: Any) -> None:
        x, y = cuda.grid(2)
        ny, nx = u.shape
        if x >= nx or y >= ny:
            return
        if x == 0 or y == 0 or x == nx - 1 or y == ny - 1:
            u_next[y, x] = u[y, x]
        else:
            laplacian = (u[y, x - 1] + u[y, x + 1] + u[y - 1, x] + u[y + 1, x] - 4 * u[y, x]) / dx**2
            u_next[y, x] = u[y, x] + alpha * dt * laplacian

    def expected() -> list[Any]:
        t = to_host(start)
        for _ in range(2 * pairs):
            t[1:-1, 1:-1] = 0.2 * (t[1:-1, 1:-1] + t[:-2, 1:-1] + t[2:, 1:-1] + t[1:-1, :-2] + t[1:-1, 2:])
        return [t]

    h, w, pairs = data.size((200, 300, 500), (20, 30, 5))
    start, u, v = data.uniform(h, w), zeros(h, w), zeros(h, w)
    swaps = [(u, v), (v, u)]
    launches = [Launch(kernel, (up(w, 32), up(h, 8)), (32, 8), (*pair, 0.5, 0.004, 0.1)) for pair in swaps]
    rivals = {
        "CUDA graph": in_graph([in_c("diffuse", (h,), (w,), h, w, 0.2, *pair) for pair in swaps] * pairs)
    }
    return Case(launches * pairs, [u], expected, rivals=rivals, reset=partial(u.copy_to_device, start))


CASES = [
    layer_norm,
    largest_change,
    cluster_sums,
    batched_matmul,
    fir_filter,
    n_body,
    page_rank,
    tiled_transpose,
    stereo_to_mono,
    black_scholes,
    nearest_eight,
    heat_steps,
]
