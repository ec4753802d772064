"""A real thread runs several threads across barriers, and shared arrays are padded. Results are compared with
opt=False."""

import os

import numpy as np
import pytest

from heddle import cuda
from random_blocks import BlockWriter
from support import assert_same
from trials import compare, magnified, remarks, run

THREADS, BLOCKS, PADDED = "of a block's threads", "neighbouring blocks run as one", "is padded"
TIMES = 1 << 14


def random(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


def remarks_on(function, launch, *args):
    kernel = cuda.jit(function)
    with magnified(TIMES):
        run(kernel, launch, args)
        return remarks(kernel)


def test_a_scan_with_a_ragged_end_and_a_partial_real_block():
    def function(x, out):
        sums = cuda.shared.array(128, np.float32)
        i, t = cuda.grid(1), cuda.threadIdx.x
        sums[t] = x[i] if i < x.size else 0
        offset = 1
        while offset < cuda.blockDim.x:
            cuda.syncthreads()
            value = sums[t] + sums[t - offset] if t >= offset else sums[t]
            cuda.syncthreads()
            sums[t] = value
            offset *= 2
        if i < x.size:
            out[i] = sums[t]

    found = compare(function, (67, 128), random(8500), random(8500), times=TIMES)
    assert "one warp runs a whole block" in found


def test_a_tree_in_dynamic_memory_after_some_threads_have_returned():
    def function(x, total):
        sums = cuda.shared.array(0, np.int32)
        i, t = cuda.grid(1), cuda.threadIdx.x
        sums[t] = 0
        if i >= len(x):
            return
        sums[t] = x[i]
        half = cuda.blockDim.x // 2
        while half:
            cuda.syncthreads()
            if t < half:
                sums[t] += sums[t + half]
            half //= 2
        if t == 0:
            cuda.atomic.add(total, 0, sums[0])

    args = np.arange(9100, dtype=np.int32), np.zeros(1, np.int32)
    assert THREADS in compare(function, (37, 256, 0, 1024), *args, times=TIMES)


def tiled_product(a, b, c):
    left, right = cuda.shared.array((16, 16), np.float32), cuda.shared.array((16, 16), np.float32)
    i, j = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    total = 0.0
    for start in range(0, a.shape[1], 16):
        left[x, y] = right[x, y] = 0
        if i < a.shape[0] and start + y < a.shape[1]:
            left[x, y] = a[i, start + y]
        if j < b.shape[1] and start + x < b.shape[0]:
            right[x, y] = b[start + x, j]
        cuda.syncthreads()
        for k in range(16):
            total += left[x, k] * right[k, y]
        cuda.syncthreads()
    if i < c.shape[0] and j < c.shape[1]:
        c[i, j] += total


@pytest.mark.parametrize("shared_bytes", [0, 5000])
def test_blocks_share_the_tiles_of_a_product(shared_bytes):
    """The grid is odd, so the last real blocks are not full. No element may be added to twice."""
    args = random(70, 37), random(37, 41), random(70, 41)
    found = compare(tiled_product, ((5, 3), (16, 16)), *args, times=TIMES, shared_bytes=shared_bytes)
    assert BLOCKS in found
    assert "a warp runs along threadIdx.y" in found


def test_a_transposed_tile_is_padded():
    def function(a, out):
        tile = cuda.shared.array((32, 32), np.float32)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        left, top = cuda.blockIdx.x * 32, cuda.blockIdx.y * 32
        if top + y < a.shape[0] and left + x < a.shape[1]:
            tile[y, x] = a[top + y, left + x]
        cuda.syncthreads()
        if left + y < out.shape[0] and top + x < out.shape[1]:
            out[left + y, top + x] = tile.T[y, x]

    found = compare(function, ((3, 2), (32, 32)), random(50, 70), random(70, 50), times=TIMES)
    assert "padded by 1 after every 32 items" in found
    assert THREADS in found


def test_an_array_whose_bytes_are_read_as_another_type_is_not_padded():
    def function(out):
        tile = cuda.shared.array(1024, np.float32)
        t = cuda.threadIdx.x
        for k in range(32):
            tile[32 * t + k] = t + k
        cuda.syncthreads()
        out[t] = tile.view(np.float64)[16 * t]

    assert PADDED not in compare(function, (1, 32), np.zeros(32), times=TIMES)


def test_an_array_that_fills_shared_memory_is_not_padded():
    def function(out):
        tile = cuda.shared.array((384, 32), np.float32)
        tile[cuda.threadIdx.x, 0] = 1
        cuda.syncthreads()
        out[cuda.threadIdx.x] = tile[31 - cuda.threadIdx.x, 0]

    assert PADDED not in compare(function, (1, 32), np.zeros(32), times=TIMES)


def test_a_race_within_a_warp_is_left_as_it_is():
    def function(x, out):
        sums = cuda.shared.array(128, np.float32)
        t = cuda.threadIdx.x
        sums[t] = x[cuda.grid(1)]
        cuda.syncthreads()
        if t < 16:
            sums[t] += sums[t + 16]
            sums[t] += sums[t + 8]
        out[cuda.blockIdx.x] = sums[0]

    found = remarks_on(function, (4, 128), random(512), random(4))
    assert "missed: threads are not merged across barriers, since this races" in found


def test_threads_whose_data_sets_their_turns_are_not_merged():
    def function(x, out):
        turns = cuda.shared.array(128, np.int32)
        t, value = cuda.threadIdx.x, x[cuda.grid(1)]
        turns[t] = 0
        while value < 1:
            value += value + 0.001
            turns[t] += 1
        cuda.syncthreads()
        out[cuda.grid(1)] = turns[127 - t]

    assert THREADS not in remarks_on(function, (4, 128), random(512), random(512))


def test_random_kernels():
    count, merged = int(os.environ.get("HEDDLE_TEST_PROGRAMS", "6")), 0
    for seed in range(count):
        writer = BlockWriter(seed)

        def same(got, wanted, writer=writer):
            assert_same(got, wanted, writer.source)

        function = writer.kernel()
        found = compare(function, writer.launch, *writer.arguments(), times=TIMES, same=same)
        merged += THREADS in found or BLOCKS in found
    assert merged >= count / 3
