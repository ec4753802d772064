"""Shuffles, votes and matches: in full and partial warps, under masks, and from callees and loops."""

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import KernelWarning, TypingError
from support import assert_same, blank

FULL = 0xFFFFFFFF
LANES = np.arange(32)


def mask_of(truths):
    return sum(int(truth) << lane for lane, truth in enumerate(truths))


def test_lanes_are_counted_across_all_axes_of_a_block():
    @cuda.jit
    def kernel(out):
        row = out[cuda.threadIdx.z, cuda.threadIdx.y, cuda.threadIdx.x]
        row[0], row[1], row[2] = cuda.laneid, cuda.lanemask_lt(), cuda.warpsize
        row[3] = cuda.ballot_sync(FULL, True) & FULL

    out = blank(2, 7, 5, 4)
    kernel[1, (5, 7, 2)](out)
    lanes = np.arange(70) % 32
    assert_same(out.reshape(70, 4).T, [lanes, 2**lanes - 1, [32] * 70, [FULL] * 64 + [0x3F] * 6])


def test_every_shuffle_at_every_distance():
    @cuda.jit
    def kernel(out):
        t = cuda.grid(1)
        for n in range(out.shape[1]):
            out[0, n, t] = cuda.shfl_sync(FULL, t, n + t)
            out[1, n, t] = cuda.shfl_up_sync(FULL, t, n)
            out[2, n, t] = cuda.shfl_down_sync(FULL, t, n)
            out[3, n, t] = cuda.shfl_xor_sync(FULL, t, n)

    out = blank(4, 40, 192)
    kernel[2, 96](out)
    t, n = np.arange(192), np.arange(40)[:, None] % 32
    lane, first = t % 32, t - t % 32
    up, down = np.where(lane >= n, t - n, t), np.where(lane + n < 32, t + n, t)
    assert_same(out, [first + (n + t) % 32, up, down, t ^ n])


def test_values_of_every_type_keep_their_bits():
    @cuda.jit
    def reverse(a):
        a[cuda.laneid] = cuda.shfl_xor_sync(FULL, a[cuda.laneid], 31)

    @cuda.jit
    def kernel(a, b, c, d, e, f, g, h, i, j):
        reverse(a), reverse(b), reverse(c), reverse(d), reverse(e), reverse(f), reverse(g), reverse(h)
        reverse(i), reverse(j)

    noise = np.random.default_rng(0).integers(0, 256, 256, np.uint8)
    given = [noise.view(code)[:32].copy() for code in "i1 u2 i4 u8 f2 f4 f8 c8 m8[s]".split()] + [LANES < 5]
    arrays = [a.copy() for a in given]
    kernel[1, 32](*arrays)
    assert [a.tobytes() for a in arrays] == [a[::-1].tobytes() for a in given]


def test_votes_and_matches_count_only_the_lanes_that_are_left():
    @cuda.jit
    def kernel(values, out):
        row, t = cuda.blockIdx.x, cuda.threadIdx.x
        x = values[row, t]
        if x < 0:
            return
        lanes, alike = cuda.match_all_sync(FULL, x << 40)
        results = (
            cuda.ballot_sync(FULL, x) & FULL,
            cuda.match_any_sync(FULL, np.float32(x)) & FULL,
            lanes & FULL,
            int(alike),
            int(cuda.all_sync(FULL, x)),
            int(cuda.any_sync(FULL, x)),
            int(cuda.eq_sync(FULL, x)),
        )
        for i in range(7):
            out[row, t, i] = results[i]

    rng = np.random.default_rng(1)
    values = np.array([rng.choice(c, 27) for c in ([0], [-1, 0], [-1, 2], [1, 2], [-1, 0, 1, 2], [0, 1])])
    out = blank(*values.shape, 7)
    kernel[values.shape](values, out)
    for row, results in zip(values, out, strict=True):
        left = row[row >= 0]
        alike, votes = len(set(left)) == 1, left > 0
        for x, result in zip(left, results[row >= 0], strict=True):
            masks = [mask_of(row > 0), mask_of(row == x), mask_of(row >= 0) * alike]
            assert list(result) == [*masks, alike, votes.all(), votes.any(), len(set(votes)) == 1]


@cuda.jit
def sum_of_lanes(mask, x, width):
    while width > 1:
        width //= 2
        x += cuda.shfl_xor_sync(mask, x, width)
    return x


def test_parts_of_a_warp_work_apart_and_a_barrier_waits_for_all():
    @cuda.jit
    def kernel(out):
        sums = cuda.shared.array(128, np.int64)
        t = cuda.threadIdx.x
        x = t
        if cuda.laneid < 8:
            for _ in range(t // 32):  # each warp takes another number of turns
                x = sum_of_lanes(0xFF, x, 8)
        elif cuda.laneid >= 16:
            x = sum_of_lanes(0xF << (cuda.laneid & ~3), x, 4)
        sums[t] = x
        cuda.syncthreads()
        out[t] = sums[127 - t]

    out, expected = blank(128), np.arange(128).reshape(4, 32)
    kernel[1, 128](out)
    for warp in (1, 2, 3):
        expected[warp, :8] = expected[warp, :8].sum() * 8 ** (warp - 1)
    expected[:, 16:] = expected[:, 16:].reshape(4, 4, 4).sum(2).repeat(4, 1)
    assert_same(out, expected.ravel()[::-1])


def test_lanes_meet_though_they_reach_different_copies_of_a_call():
    """CPython copies the test of a `while`, and a call that ends a function after a branch."""

    @cuda.jit
    def ballot(x):
        return cuda.ballot_sync(FULL, 1 if x else 0)

    @cuda.jit
    def kernel(out):
        t, turns = cuda.threadIdx.x, 0
        while cuda.any_sync(FULL, turns < t):
            turns += 1
            if t % 3 == 0:
                continue
            out[0, t] += 1
        out[1, t] = turns
        if t % 2:
            out[2, t] = cuda.shfl_xor_sync(FULL, t * 10, 1)
        else:
            out[2, t] = cuda.shfl_xor_sync(FULL, t * 100, 1)
        out[3, t] = ballot(t < 3)

    out = np.zeros((4, 32), np.int64)
    kernel[1, 32](out)
    assert_same(out, [(LANES % 3 > 0) * 31, [31] * 32, (LANES ^ 1) * np.where(LANES % 2, 100, 10), [7] * 32])


def test_syncwarp_orders_a_warps_accesses():
    @cuda.jit
    def scan(a):
        t = cuda.grid(1)
        for shift in (1, 2, 4, 8, 16):
            below = a[t - shift] if cuda.laneid >= shift else 0
            cuda.syncwarp()
            a[t] += below
            cuda.syncwarp(FULL)

    a = np.arange(256)
    scan[2, 128](a)
    assert_same(a, np.arange(256).reshape(8, 32).cumsum(1).ravel())


def test_active_lanes_share_one_atomic():
    @cuda.jit
    def keep_odd(values, count, kept):
        x = values[cuda.grid(1)]
        if x % 2:
            active = cuda.activemask()
            leader, start = cuda.ffs(active) - 1, 0
            if cuda.laneid == leader:
                start = cuda.atomic.add(count, 0, cuda.popc(active))
                cuda.atomic.add(count, 1, 1)
            kept[cuda.shfl_sync(active, start, leader) + cuda.popc(active & cuda.lanemask_lt())] = x

    values = np.random.default_rng(2).integers(0, 1000, 800)
    odd = values[values % 2 == 1]
    count, kept = np.zeros(2, np.int64), blank(odd.size)
    keep_odd[10, 80](values, count, kept)
    assert_same(count, [odd.size, 30])
    assert_same(np.sort(kept), np.sort(odd))


def test_lanes_are_active_together_again_after_a_branch():
    @cuda.jit
    def kernel(out):
        t = cuda.threadIdx.x
        if t < 4:
            out[0, t] = cuda.activemask()
        out[1, t] = cuda.activemask()

    out = blank(2, 20)
    kernel[1, 20](out)
    assert_same(out, [[15] * 4 + [99] * 16, [2**20 - 1] * 20])


def test_a_lane_that_does_not_exist_gives_zero():
    """CUDA leaves it open, and reductions over a last, partial warp count on it."""

    @cuda.jit
    def kernel(out):
        x = cuda.threadIdx.x
        for shift in (16, 8, 4, 2, 1):
            x += cuda.shfl_down_sync(FULL, x, shift)
        if cuda.laneid == 0:
            out[cuda.threadIdx.x // 32] = x

    out = blank(2)
    kernel[1, 48](out)
    assert_same(out, [sum(range(32)), sum(range(32, 48))])


@pytest.mark.cpu_only
def test_a_mask_that_would_hang_a_gpu_warns():
    @cuda.jit
    def kernel(out):
        if cuda.laneid < 2:
            out[cuda.laneid] = cuda.ballot_sync(FULL, True)
        cuda.syncthreads()

    out = blank(2)
    with pytest.warns(KernelWarning, match="names lanes that wait elsewhere"):
        kernel[1, 32](out)
    assert_same(out, [3, 3])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: cuda.all_sync(1.0, 1), "Mask type must be an integer"),
        (lambda a: cuda.ballot_sync(1, 0.5), "Predicate must be an integer or boolean"),
        (lambda a: cuda.shfl_sync(1, a, 0), r"value given to cuda.shfl_sync\(\) must be a number"),
        (lambda a: cuda.shfl_up_sync(1, 1, 0.5), "must be an integer"),
    ],
)
def test_wrong_arguments(function, message):
    with pytest.raises(TypingError, match=message):
        cuda.jit("(int32[:],)", device=True)(function)
