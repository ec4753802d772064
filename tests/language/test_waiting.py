"""Threads that wait for others: at counting barriers, at the grid's barrier, and by spinning on memory."""

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import CudaAPIError, KernelWarning
from support import assert_same, blank


def test_barriers_count_the_threads_that_are_left():
    @cuda.jit
    def kernel(votes, out):
        row, t = cuda.blockIdx.x, cuda.threadIdx.x
        vote = votes[row, t]
        if vote >= 0:
            out[row, t, 0] = cuda.syncthreads_count(vote)
            cuda.syncthreads()
            out[row, t, 1] = cuda.syncthreads_and(vote << 40)
            out[row, t, 2] = cuda.syncthreads_or(vote > 0)

    rng = np.random.default_rng(0)
    votes = np.array([rng.choice(choices, 75) for choices in ([0], [3], [0, 1, 2], [-1, 1], [-1, 0, 1])])
    out = blank(*votes.shape, 3)
    kernel[votes.shape](votes, out)
    for row, results in zip(votes, out, strict=True):
        left = row[row >= 0] > 0
        assert_same(results[row >= 0], [[left.sum(), left.all(), left.any()]] * left.size)


def test_continue_in_a_loop_that_a_barrier_ends():
    """CPython copies the loop's test, so the threads wait at two different calls."""

    @cuda.jit
    def kernel(out):
        t, left = cuda.threadIdx.x, cuda.threadIdx.x % 7
        while cuda.syncthreads_or(left > 0):
            left -= 1
            if t == 0:
                continue
            out[t] += 1

    out = np.zeros(96, np.int32)
    kernel[1, 96](out)
    assert_same(out, [0] + [6] * 95)


def test_a_thread_that_raises_or_returns_holds_nobody_up():
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        if t == 0:
            raise ValueError("the first gives up")
        if t % 2 == 0:
            return
        cuda.syncwarp()
        cuda.syncthreads()
        cuda.cg.this_grid().sync()
        out[cuda.grid(1)] = cuda.syncthreads_count(True)

    out = blank(3 * 64)
    with pytest.warns(KernelWarning, match="the first gives up"):
        kernel[3, 64](out)
    assert_same(out, [99, 32] * 96)


@cuda.jit
def rotate(group, a, shift):
    i = cuda.grid(1) + cuda.gridsize(1) * cuda.blockIdx.y
    kept = cuda.shared.array(1024, np.int64)
    kept[cuda.threadIdx.x] = a[(i + shift) % a.size]
    group.sync()
    a[i] = kept[cuda.threadIdx.x]
    group.sync()


@cuda.jit
def rotate_often(a, shift, times):
    group = cuda.cg.this_grid()
    for _ in range(times):
        rotate(group, a, shift)


def test_the_grid_waits_with_more_blocks_than_cores():
    a = np.arange(50 * 3 * 40)
    rotate_often[(50, 3), 40](a, 1001, 20)
    assert_same(a, np.roll(np.arange(a.size), -1001 * 20))


@pytest.mark.parametrize(("block", "shared_bytes"), [(1024, 0), ((8, 4), 50_000)])
def test_the_largest_cooperative_launch_and_one_block_more(block, shared_bytes):
    @cuda.jit("(int64[::1], int64[::1])")
    def count_blocks(count, seen):
        if cuda.threadIdx.x == cuda.threadIdx.y == 0:
            cuda.atomic.add(count, 0, 1)
        cuda.cg.this_grid().sync()
        seen[cuda.blockIdx.x] = count[0]

    (compiled,) = count_blocks.overloads.values()
    most = compiled.max_cooperative_grid_blocks(block, shared_bytes)
    count, seen = np.zeros(1, np.int64), blank(most)
    with pytest.raises(CudaAPIError, match="COOPERATIVE_LAUNCH_TOO_LARGE") as caught:
        count_blocks[most + 1, block, 0, shared_bytes](count, seen)
    assert compiled.cooperative and caught.value.code == 720
    count_blocks[most, block, 0, shared_bytes](count, seen)
    assert_same(seen, [most] * most)


def test_a_spin_lock_guards_plain_accesses():
    @cuda.jit
    def kernel(lock, total):
        while cuda.atomic.compare_and_swap(lock, 0, 1) != 0:
            cuda.nanosleep(20)
        cuda.threadfence()
        total[0] += cuda.grid(1)
        cuda.threadfence()
        cuda.atomic.exch(lock, 0, 0)

    total = np.zeros(1, np.int64)
    kernel[30, 40](np.zeros(1, np.int32), total)
    assert total[0] == sum(range(1200))


@pytest.mark.parametrize(
    "look",
    [
        lambda a: cuda.atomic.max(a, 0, 0),
        lambda a: cuda.ldcv(a, 0),
        lambda a: cuda.ldcg(a, 0),
        lambda a: (cuda.threadfence(), a[0])[1],
        lambda a: (cuda.nanosleep(10), a[0])[1],
    ],
)
def test_a_block_may_wait_for_later_blocks(look):
    @cuda.jit
    def last_goes_first(turn, order):
        if cuda.threadIdx.x == 0:
            while look(turn) != cuda.gridDim.x - 1 - cuda.blockIdx.x:
                pass
        cuda.syncthreads()
        if cuda.threadIdx.x == 40:
            order[cuda.blockIdx.x] = cuda.atomic.add(turn, 0, 1)

    order = blank(40)
    last_goes_first[40, 64](np.zeros(1, np.int32), order)
    assert_same(order, np.arange(40)[::-1])


def test_a_chain_through_more_blocks_than_are_ever_resident():
    @cuda.jit
    def running_sum(tickets, sums):
        mine = cuda.atomic.add(tickets, 0, 1) + 1
        before = 0
        while not before:
            before = cuda.atomic.or_(sums, mine - 1, 0)
        cuda.atomic.exch(sums, mine, before + mine)

    sums = np.zeros(6001, np.int64)
    sums[0] = 1
    running_sum[6000, 1](np.zeros(1, np.int32), sums)
    assert_same(sums, np.arange(6001).cumsum() + 1)


def test_the_last_block_to_finish_sees_what_the_others_wrote():
    @cuda.jit
    def kernel(parts, finished, total):
        parts[cuda.blockIdx.x] = cuda.blockIdx.x
        cuda.threadfence_block()
        cuda.threadfence_system()
        if cuda.atomic.inc(finished, 0, parts.size - 1) == parts.size - 1:
            cuda.threadfence()
            for part in parts:
                total[0] += part

    finished, total = np.zeros(1, np.uint32), np.zeros(1, np.int64)
    kernel[3000, 1](blank(3000), finished, total)
    assert (finished[0], total[0]) == (0, sum(range(3000)))


@pytest.mark.cpu_only
def test_a_loop_waits_even_if_its_only_fence_is_on_the_way_out():
    @cuda.jit
    def kernel(flag):
        if cuda.threadIdx.x == 1:
            flag[0] = 1
            return
        while True:
            if flag[0]:
                cuda.threadfence()
                break
        flag[1] = 2

    flag = np.zeros(2, np.int64)
    kernel[1, 2](flag)
    assert_same(flag, [1, 2])
