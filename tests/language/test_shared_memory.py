"""Shared and local arrays, and the barriers that let a block's threads cooperate."""

import numpy as np
import pytest

import heddle
from heddle import cuda, float32, int32, int64
from support import assert_same, blank, counting

TILE = 8


def test_each_block_has_its_own_shared_array():
    @cuda.jit
    def reverse_blocks(a):
        staged = cuda.shared.array(64, int64)
        t, i = cuda.threadIdx.x, cuda.grid(1)
        staged[t] = a[i]
        cuda.syncthreads()
        a[i] = staged[63 - t]

    a = counting(50, 64)
    reverse_blocks[50, 64](a.reshape(-1))
    assert_same(a, counting(50, 64)[:, ::-1])


@pytest.mark.parametrize("threads", [1, 2, 32, 256, 1024])
def test_tree_reduction(threads):
    @cuda.jit
    def block_sums(a, out):
        partial = cuda.shared.array(1024, int64)
        t = cuda.threadIdx.x
        partial[t] = a[cuda.blockIdx.x, t]
        cuda.syncthreads()
        half = cuda.blockDim.x // 2
        while half > 0:
            if t < half:
                partial[t] += partial[t + half]
            cuda.syncthreads()
            half //= 2
        if t == 0:
            out[cuda.blockIdx.x] = partial[0]

    a, out = counting(5, threads), blank(5)
    block_sums[5, threads](a, out)
    assert_same(out, a.sum(axis=1))


@pytest.mark.parametrize("opt", [True, False])
def test_tiled_matmul_with_ragged_edges(opt):
    @cuda.jit(opt=opt)
    def matmul(a, b, c):
        left = cuda.shared.array((TILE, TILE), float32)
        right = cuda.shared.array(shape=(TILE, TILE), dtype=float32)
        j, i = cuda.grid(2)
        x, y = cuda.threadIdx.x, cuda.threadIdx.y
        total = float32(0)
        for start in range(0, a.shape[1], TILE):
            left[y, x] = a[i, start + x] if i < a.shape[0] and start + x < a.shape[1] else 0
            right[y, x] = b[start + y, j] if j < b.shape[1] and start + y < b.shape[0] else 0
            cuda.syncthreads()
            for k in range(TILE):
                total += left[y, k] * right[k, x]
            cuda.syncthreads()
        if i < c.shape[0] and j < c.shape[1]:
            c[i, j] = total

    random = np.random.default_rng(0)
    a, b = (random.integers(-9, 10, shape).astype(np.float32) for shape in [(19, 29), (29, 13)])
    c = blank(19, 13, dtype=np.float32)
    matmul[(2, 3), (TILE, TILE)](a, b, c)
    np.testing.assert_array_equal(c, a @ b)


def test_scan_swaps_two_shared_arrays():
    @cuda.jit
    def scan(a):
        old, new = cuda.shared.array(128, a.dtype), cuda.shared.array(128, a.dtype)
        t = cuda.threadIdx.x
        old[t] = a[t]
        for level in range(7):
            cuda.syncthreads()
            new[t] = old[t] + (old[t - (1 << level)] if t >= 1 << level else 0)
            old, new = new, old
        a[t] = old[t]

    a = counting(128, dtype=np.int32)
    scan[1, 128](a)
    assert_same(a, counting(128).cumsum())


def test_every_kind_of_value_survives_a_barrier():
    @cuda.jit
    def kernel(a, out):
        t = cuda.threadIdx.x + 4 * (cuda.threadIdx.y + 3 * cuda.threadIdx.z)
        own = cuda.local.array(2, heddle.int16)
        own[t % 2], own[1 - t % 2] = t, -t
        row, odd, pair = a[t, ::-1], a[t, 0] % 2 == 1, (heddle.int8(t), float32(t) / float32(4))
        cuda.syncthreads()
        out[t] = row[0] + 1000 * odd + pair[0] + pair[1] + own[t % 2]

    a, out, t = counting(24, 3), blank(24, dtype=np.float64), np.arange(24)
    kernel[1, (4, 3, 2)](a, out)
    assert_same(out, a[:, 2] + 1000 * (a[:, 0] % 2) + 2.25 * t)


def test_barriers_inside_a_function_called_twice():
    def from_neighbour(value):
        mailbox = cuda.shared.array(48, int64)
        mailbox[cuda.threadIdx.x] = value
        cuda.syncthreads()
        value = mailbox[(cuda.threadIdx.x + 1) % 48]
        cuda.syncthreads()
        return value

    @cuda.jit
    def rotate_twice(a):
        a[cuda.grid(1)] = from_neighbour(from_neighbour(a[cuda.grid(1)]))

    a = counting(48)
    rotate_twice[1, 48](a)
    assert_same(a, np.roll(counting(48), -2))


def test_blocks_may_pass_different_numbers_of_barriers():
    @cuda.jit
    def rotate_by_block_index(a):
        row, t = a[cuda.blockIdx.x], cuda.threadIdx.x
        for _ in range(cuda.blockIdx.x):
            value = row[t - 1]
            cuda.syncthreads()
            row[t] = value
            cuda.syncthreads()

    a = counting(6, 40)
    rotate_by_block_index[6, 40](a)
    assert_same(a, [np.roll(row, i) for i, row in enumerate(counting(6, 40))])


def test_threads_that_have_returned_do_not_hold_up_a_barrier():
    @cuda.jit
    def reverse(a):
        t = cuda.threadIdx.x
        if t >= a.size:
            return
        value = a[a.size - 1 - t]
        cuda.syncthreads()
        a[t] = value

    a = counting(45)
    reverse[1, 128](a)
    assert_same(a, counting(45)[::-1])


def test_a_barrier_that_bytecode_copies_into_a_loops_two_tests():
    """Before Python 3.14, `continue` reaches one copy of a `while` test, and the loop's end another."""

    def wait_for_all(rounds):
        cuda.syncthreads()
        return rounds < 4

    @cuda.jit
    def kernel(a):
        t, rounds = cuda.threadIdx.x, 0
        a[0, t] = t
        while wait_for_all(rounds):
            rounds += 1
            a[rounds, t] = a[rounds - 1, t - 1]
            if t % 3 == 0:
                continue
            a[5, t] += 1

    a = np.zeros((6, 64), np.int64)
    kernel[1, 64](a)
    assert_same(a[4], np.roll(np.arange(64), 4))
    assert_same(a[5], 4 * (np.arange(64) % 3 != 0))


def test_a_barrier_that_bytecode_copies_into_both_branches():
    """Python 3.12 copies a function's last call into each branch before it."""
    barrier = cuda.syncthreads

    def publish(a, t):
        if t % 2:
            a[t] = t
        else:
            a[t] = -t
        barrier()

    @cuda.jit
    def kernel(a, out):
        t = cuda.threadIdx.x
        publish(a, t)
        out[t] = a[63 - t]

    out = blank(64)
    kernel[1, 64](blank(64), out)
    assert_same(out, [t if t % 2 else -t for t in reversed(range(64))])


def test_shared_arrays_of_mixed_widths_are_aligned_and_apart():
    @cuda.jit
    def kernel(out):
        small = cuda.shared.array(3, np.int8)
        wide = cuda.shared.array((3, 2), np.float64)
        flags = cuda.shared.array(3, heddle.boolean)
        t = cuda.threadIdx.x
        small[t], wide[t, 0], wide[t, 1], flags[t] = -t, t / 2, 100, t
        cuda.syncthreads()
        out[t] = small[2 - t] + wide[:, 0][2 - t] + wide.T[1, t - 1] + 10 * flags[2 - t] + wide.size

    out = blank(3, dtype=np.float64)
    kernel[1, 3](out)
    assert_same(out, [115, 115.5, 106])


def test_a_shape_may_be_computed_from_constants():
    halo = 1

    @cuda.jit
    def kernel(out):
        out[0], out[1] = cuda.shared.array((TILE + 2 * halo, TILE // 2), int32).shape

    out = blank(2)
    kernel[1, 1](out)
    assert_same(out, [10, 4])


def test_the_largest_static_shared_array():
    @cuda.jit
    def kernel(out):
        big = cuda.shared.array(48 * 256, int32)
        for i in range(cuda.threadIdx.x, big.size, cuda.blockDim.x):
            big[i] = i
        cuda.syncthreads()
        out[cuda.threadIdx.x] = big[-1 - cuda.threadIdx.x]

    out = blank(64)
    kernel[1, 64](out)
    assert_same(out, 48 * 256 - counting(64))


@pytest.mark.cpu_only
def test_the_cpu_warns_of_more_shared_memory_than_most_gpus_have():
    @cuda.jit
    def kernel(out):
        out[0] = cuda.shared.array(0, int32).size

    out = blank(1)
    kernel[1, 1, 0, 99 << 10](out)
    with pytest.warns(UserWarning, match="102400 bytes of shared memory.* most GPUs"):
        kernel[1, 1, 0, 100 << 10](out)
    assert out[0] == 25_600


@pytest.mark.filterwarnings("ignore:this launch has .* shared memory")
@pytest.mark.parametrize("size", [256, 48 << 10, 60 << 10, "all"])
def test_dynamic_shared_memory_beside_a_static_array(size):
    most = cuda.get_current_device().MAX_SHARED_MEMORY_PER_BLOCK_OPTIN - 32 * 4
    size = most if size == "all" else size

    @cuda.jit
    def kernel(out):
        fixed, dynamic = cuda.shared.array(32, int32), cuda.shared.array(0, int32)
        t = cuda.threadIdx.x
        head, tail = dynamic[:32], dynamic[-32:]
        fixed[t], head[t], tail[t] = t, 100 * t, 10_000 * t
        cuda.syncthreads()
        out[0, t] = fixed[31 - t] + dynamic[31 - t] + dynamic[dynamic.size - 1 - t]
        out[1, t] = dynamic.size

    out = blank(2, 32)
    kernel[1, 32, 0, size](out)
    assert_same(out, [10_101 * np.arange(32)[::-1], [size // 4] * 32])
    with pytest.raises(ValueError, match="shared memory"):
        kernel[1, 32, 0, most + 1](out)


def test_dynamic_shared_arrays_are_one_memory_whatever_their_types():
    @cuda.jit
    def bits_of(x, out):
        reals, words = cuda.shared.array(0, float32), cuda.shared.array(0, int32)
        words[0] = 0
        reals[0] = x
        out[0] = words[0]

    out = blank(1)
    bits_of[1, 1, 0, 4](1.5, out)
    assert out[0] == np.float32(1.5).view(np.int32)


def test_each_thread_has_its_own_local_array():
    @cuda.jit
    def sort_rows(a):
        row, own = a[cuda.grid(1)], cuda.local.array(9, a.dtype)
        for i in range(9):
            j = i
            while j > 0 and own[j - 1] > row[i]:
                own[j] = own[j - 1]
                j -= 1
            own[j] = row[i]
        for i in range(9):
            row[i] = own[i]

    a = np.random.default_rng(1).random((96, 9), np.float32)
    expected = np.sort(a)
    sort_rows[3, 32](a)
    assert_same(a, expected)


def test_each_call_has_its_own_local_array():
    def filled(value):
        own = cuda.local.array((2, 2), int64)
        own[1, 1] = value
        return own

    @cuda.jit
    def kernel(out):
        first, second = filled(1), filled(2)
        out[0], out[1] = first[1, 1], second[-1][-1]

    out = blank(2)
    kernel[1, 1](out)
    assert_same(out, [1, 2])


def test_the_shape_of_a_local_array_may_be_zero():
    @cuda.jit
    def kernel(out):
        out[0] = cuda.local.array((2, 0), float32).size

    out = blank(1)
    kernel[1, 1](out)
    assert out[0] == 0


@pytest.mark.cpu_only  # a GPU would set this much aside for every thread that it can hold
def test_a_local_array_does_not_count_as_shared_memory():
    @cuda.jit
    def kernel(out):
        own = cuda.local.array(60_000, int32)
        for i in range(own.size):
            own[i] = i * 2
        out[0] = own[out[0]]

    out = np.array([77])
    kernel[1, 1](out)
    assert out[0] == 154
