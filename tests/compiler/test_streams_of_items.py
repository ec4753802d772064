"""Grid-stride loops run as grids, and small items move in wide words. Results are compared with opt=False."""

import re

import numpy as np
import pytest

from heddle import cuda
from random_streams import StreamWriter
from trials import compare, magnified, naming, remarks, seeds

AS_A_GRID, WIDE = "runs as a grid", "in wide words"
TIMES = 1 << 15


def random(*shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, 100, shape).astype(dtype)


def grey(rgb, out):
    for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):
        out[i] = (rgb[i, 0] + 2 * rgb[i, 1] + rgb[i, 2]) >> 2


def grey_by_while(rgb, out):
    i = cuda.threadIdx.x + cuda.blockIdx.x * cuda.blockDim.x
    while i < len(out):
        out[i] = (rgb[i, 0] + 2 * rgb[i, 1] + rgb[i, 2]) >> 2
        i += cuda.blockDim.x * cuda.gridDim.x


@pytest.mark.parametrize("function", [grey, grey_by_while])
def test_pixels_move_in_wide_words(function):
    found = compare(function, (2, 32), random(5003, 3), random(5003), times=TIMES)
    assert AS_A_GRID in found and f"`rgb` are loaded {WIDE}" in found and f"`out` are stored {WIDE}" in found


@pytest.mark.needs_nvrtc
def test_nvrtc_sees_that_an_aligned_array_is_read_only():
    kernel = cuda.jit(grey)
    with magnified(TIMES):
        kernel[2, 32](random(5003, 3), random(5003))
        (ptx,) = kernel.inspect_asm(target="gpu").values()
    assert set(re.findall(r"ld\.global\.\w+", ptx)) == {"ld.global.nc"}


@pytest.mark.parametrize(("start", "step"), [(1, 1), (16, 1), (0, 2), (4999, -1)])
def test_views_that_are_not_aligned_or_not_dense(start, step):
    kernel, rgb, wanted = cuda.jit(grey), random(5000, 3), random(5000)
    out = cuda.to_device(wanted)
    with magnified(TIMES):
        kernel[2, 32](cuda.to_device(rgb)[start::step], out[start::step])
        assert (WIDE in remarks(kernel)) == (start == 16)
    wanted[start::step] = rgb[start::step].astype(int) @ [1, 2, 1] >> 2
    assert np.array_equal(out.copy_to_host(), wanted)


@pytest.mark.parametrize("shape", [(70, 90), (3, 2000), (0, 100)])
def test_a_nest_of_grid_stride_loops(shape):
    def function(a):
        x, y = cuda.grid(2)
        for i in range(x, a.shape[0], cuda.gridsize(2)[0]):
            for j in range(y, a.shape[1], cuda.gridsize(2)[1]):
                a[i, j] += i + 2 * j

    assert AS_A_GRID in compare(function, ((2, 3), (4, 8)), random(*shape), times=TIMES) or not shape[0]


def test_an_item_is_loaded_again_after_a_store_to_it():
    def function(a):
        i = cuda.grid(1)
        for c in range(4):
            a[i, c] += a[i, 1]

    assert WIDE in compare(function, (16, 256), random(4096, 4), times=TIMES)


def carries_a_sum(a):
    total = 0
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        total += a[i]
        a[i] = total


def reads_an_earlier_turn(a):
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        if i >= 64:
            a[i] += a[i - 64]


def sees_its_block(a):
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        a[i] = cuda.blockIdx.x


def stops_early(a):
    for i in range(cuda.grid(1), len(a), cuda.gridsize(1)):
        if a[i] > 90:
            return
        a[i] = 0


@pytest.mark.parametrize("function", [carries_a_sum, reads_an_earlier_turn, sees_its_block, stops_early])
def test_turns_that_are_not_independent_stay_a_loop(function):
    assert AS_A_GRID not in compare(function, (2, 32), random(5000, dtype=np.int32), times=TIMES)


def test_random_kernels():
    grids = wide = 0
    for seed in seeds(12):
        writer = StreamWriter(seed)
        kernel, n = writer.kernel(), writer.randint(3000, 5000)
        shapes = (n, writer.channels), (4 * n,), (n, writer.out_channels)
        a, flat, out = (
            random(*shape, dtype=dtype) for shape, dtype in zip(shapes, writer.types, strict=True)
        )
        launch = (
            (-(-n // 96), 96)
            if "gridDim" not in writer.source and "gridsize" not in writer.source
            else (3, 32)
        )
        found = compare(kernel, launch, a, flat, n - seed % 3, out, times=TIMES, same=naming(writer.source))
        grids, wide = grids + (AS_A_GRID in found), wide + (WIDE in found)
    assert min(grids, wide) >= len(seeds(12)) / 4
