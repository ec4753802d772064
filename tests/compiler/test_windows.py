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


def test_random_kernels():
    found = 0
    for seed in seeds(8):
        writer = WindowWriter(seed)
        kernel, shape = writer.kernel(), (writer.randint(66, 90), writer.randint(66, 140))
        a = (random(*shape) * 50).astype(writer.choice([np.float32, np.uint8]))
        blocks = [-(-length // 8) for length in (shape[::-1] if writer.x_first else shape)]
        args = a, random(5, 5), writer.randint(1, 2), random(*shape)
        times = writer.choice([128, 4096])
        found += INTERIOR in compare(kernel, (blocks, (8, 8)), *args, times=times, same=naming(writer.source))
    assert found >= len(seeds(8)) / 3
