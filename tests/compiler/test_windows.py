"""A stencil's interior runs without the tests of the edges. Results are compared with opt=False."""

import numpy as np
import pytest

from heddle import cuda
from random_windows import WindowWriter
from trials import compare, naming, seeds

INTERIOR = "the tests of the edges are left out"


def random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def skipped(a, r, out):
    i = cuda.grid(1)
    if i < len(a):
        for k in range(-r, r + 1):
            if 0 <= i + k < len(a):
                out[i] += a[i + k]


def clipped(a, r, out):
    i = cuda.grid(1)
    if i < len(a):
        for k in range(max(0, i - r), min(len(a), i + r + 1)):
            out[i] += a[k]


def wrapped(a, r, out):
    i = cuda.grid(1)
    if i < len(a):
        for k in range(i + r, i - r - 1, -1):
            out[i] += a[k % len(a)]


@pytest.mark.parametrize("function", [skipped, clipped, wrapped])
def test_each_way_to_treat_an_edge(function):
    """The second array is shorter than its window, so it has no interior."""
    for length in (501, 5):
        found = compare(function, (16, 32), random(length), 4, random(length))
        assert INTERIOR in found or length == 5


@pytest.mark.parametrize("function", [skipped, clipped, wrapped])
def test_a_long_filter(function):
    assert INTERIOR in compare(function, (32, 32), random(1001), 50, random(1001))


@pytest.mark.parametrize("radius", [6, 9])
def test_only_the_rows_of_a_large_window_are_unrolled(radius):
    def skipping(a, w, out):
        y, x = cuda.grid(2)
        if y < a.shape[0] and x < a.shape[1]:
            for u in range(w.shape[0] - 1, -1, -1):
                for v in range(w.shape[1]):
                    row, column = y - u + len(w) // 2, x - v + len(w) // 2
                    if 0 <= row < a.shape[0] and 0 <= column < a.shape[1]:
                        out[y, x] += w[u, v] * a[row, column]

    def clamping(a, w, out):
        x, y = cuda.grid(2)
        r = len(w) // 2
        if y < a.shape[0] and x < a.shape[1]:
            for u in range(-r, r + 1):
                for v in range(-r, r + 1):
                    row, column = min(max(y + u, 0), len(a) - 1), (x + v) % a.shape[1]
                    out[y, x] += w[u + r, v + r] * a[row, column]

    args = random(77, 76), random(2 * radius + 1, 2 * radius + 1), random(77, 76)
    for function in (skipping, clamping):
        assert "`a` are loaded in wide words" in compare(function, ((10, 10), (8, 8)), *args)


def test_a_threads_points_lie_along_the_axis_on_which_the_window_slides():
    def function(a, out):
        t, channel = cuda.grid(2)
        for k in range(8):
            if t >= k:
                out[channel, t] += a[channel, t - k]

    found = compare(function, ((4, 64), (32, 1)), random(64, 128), random(64, 128))
    assert "`a` are loaded in wide words" in found


def test_a_stencil_in_place_reads_what_it_wrote():
    def function(a):
        i = cuda.grid(1)
        for k in range(-3, 4):
            a[8 * i + 3] += a[8 * i + 3 + k]

    compare(function, (16, 32), random(4096))


@pytest.mark.parametrize(("radii", "usual"), [((1, 2), 8), ((6, 8), 4)])
def test_random_kernels(radii, usual):
    found = 0
    for seed in seeds(usual):
        writer, width = WindowWriter(seed), 2 * radii[1] + 1
        writer.radii = [*map(str, radii)]
        kernel, shape = writer.kernel(), (writer.randint(66, 90), writer.randint(66, 140))
        a = (random(*shape) * 50).astype(writer.choice([np.float32, np.uint8]))
        blocks = [-(-length // 8) for length in (shape[::-1] if writer.x_first else shape)]
        args = a, random(width, width), writer.randint(*radii), random(*shape)
        times = writer.choice([128, 4096])
        found += INTERIOR in compare(kernel, (blocks, (8, 8)), *args, times=times, same=naming(writer.source))
    assert found >= len(seeds(usual)) / 4
