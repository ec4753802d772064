"""What makes backward passes fast: stages, loops without checkpoints, and tiles that are taken out."""

import math

import numpy as np
import pytest

import heddle
import random_nests
import random_tiles
from differences import assert_gradients
from heddle import cuda
from random_nests import watching_stages
from trials import magnified, seeds

rng = np.random.default_rng(0)


def count_stages(run, *arguments, times=1):
    with watching_stages() as schedules, magnified(times):
        assert_gradients(run, *arguments, directions=1)
    (schedule,) = schedules
    return len(schedule.stages), len(schedule.scratch)


@cuda.jit
def blur(u, v):
    i, j = cuda.grid(2)
    rows, columns = u.shape
    if i < rows and j < columns:
        v[i, j] = (
            u[i - 1, j] + 2 * u[min(i + 1, rows - 1), j] + u[i, (j + 1) % columns] * u[i, j] + u[i, j - 2]
        )


def test_a_stencil_becomes_a_gather_and_keeps_its_wrapped_edges():
    assert count_stages(blur[(8, 8), (8, 8)], *rng.random((2, 47, 59))) == (2, 0)


def test_a_small_launch_is_not_staged():
    assert count_stages(blur[(1, 1), (8, 8)], *rng.random((2, 7, 8)), times=0) == (0, 0)


def test_other_sizes_share_the_code_of_a_stage():
    with watching_stages() as schedules, magnified(1):
        for shape in (47, 59), (63, 52):
            assert_gradients(blur[(8, 8), (8, 8)], *rng.random((2, *shape)), directions=1)
    first, second = (schedule.stages[0] for schedule in schedules)
    assert first.program is second.program
    assert first.numbers != second.numbers


def test_a_layer_saves_its_sums_for_two_contractions():
    @cuda.jit
    def layer(x, w, y):
        i, j = cuda.grid(2)
        if i < y.shape[0] and j < y.shape[1]:
            total = 0.0
            for k in range(x.shape[1]):
                total += x[i, k] * w[k, j]
            y[i, j] = math.tanh(0.1 * total)

    arrays = rng.random((45, 19)), rng.random((19, 22)), rng.random((45, 22))
    assert count_stages(layer[(6, 3), (8, 8)], *arrays) == (4, 1)


def test_a_tiled_product_loses_its_tiles():
    @cuda.jit
    def product(a, b, c):
        left, right = cuda.shared.array((4, 4), np.float64), cuda.shared.array((4, 4), np.float64)
        x, y = cuda.grid(2)
        tx, ty = cuda.threadIdx.x, cuda.threadIdx.y
        total = 0.0
        for start in range(0, a.shape[1], 4):
            left[ty, tx] = 0
            if y < a.shape[0] and start + tx < a.shape[1]:
                left[ty, tx] = a[y, start + tx]
            right[tx, ty] = b[start + ty, x] if x < b.shape[1] and start + ty < b.shape[0] else 0
            cuda.syncthreads()
            for k in range(4):
                total += left[ty, k] * right[tx, k]
            cuda.syncthreads()
        if y < c.shape[0] and x < c.shape[1]:
            c[y, x] = total

    arrays = rng.random((18, 21)), rng.random((21, 19)), rng.random((18, 19))
    assert count_stages(product[(5, 5), (4, 4)], *arrays) == (3, 0)


def test_a_tile_that_keeps_items_of_an_earlier_turn_stays():
    @cuda.jit
    def stale(x, out):
        tile, t = cuda.shared.array(4, np.float64), cuda.threadIdx.x
        total = 0.0
        for start in range(0, len(x), 4):
            if start + t < len(x):
                tile[t] = x[start + t]
            cuda.syncthreads()
            for k in range(4):
                total += tile[k] * (t + k)
            cuda.syncthreads()
        out[t] = total

    assert count_stages(stale[1, 4], rng.random(10), rng.random(4)) == (0, 0)


def walk(x, following, out):
    j, total = cuda.grid(1), 0.0
    while j >= 0:
        total += math.sin(x[j])
        j = following[j]
    out[cuda.grid(1)] = total


def largest(x, following, out):
    best = x[0]
    for k in range(1, len(x)):
        best = max(best, x[k] * following[k])
    out[cuda.grid(1)] = best


def pooled(x, following, out):
    best = -math.inf
    for a in range(2):
        for b in range(3):
            best = max(best, x[3 * a + b])
    out[cuda.grid(1)] = best


@pytest.mark.parametrize("function", [walk, largest, pooled])
def test_sums_and_selections_need_no_checkpoints(function, monkeypatch, capfd):
    monkeypatch.setenv("HEDDLE_PRINT_AFTER", "emit")
    assert_gradients(cuda.jit(function)[1, 6], rng.random(6), np.array([3, -1, 1, 4, 5, 2]), rng.random(6))
    listing = capfd.readouterr().err
    assert f"{function.__name__}_backward" in listing
    assert "checkpoint_gap" not in listing


@pytest.mark.parametrize("start", ["cuda.blockDim.x // 2", "half"])
def test_a_tree_needs_no_checkpoints_and_one_atomic(start, monkeypatch, capfd):
    monkeypatch.delenv("HEDDLE_CHECK_CUDA", raising=False)  # it would print each listing twice
    source = f"""def tree(x, out, half):
    s, t, h = cuda.shared.array(8, np.float64), cuda.threadIdx.x, {start}
    s[t] = x[cuda.grid(1)] ** 2
    cuda.syncthreads()
    while h > 0:
        if t < h:
            s[t] {"+" if start == "half" else "*"}= s[t + h]
        cuda.syncthreads()
        h //= 2
    out[cuda.grid(1)] = s[0]"""
    scope = {"cuda": cuda, "np": np}
    exec(source, scope)
    monkeypatch.setenv("HEDDLE_PRINT_AFTER", "restrict")
    assert_gradients(cuda.jit(scope["tree"])[2, 8], 1 + rng.random(16), rng.random(16), 4, directions=1)
    listing = capfd.readouterr().err
    assert "checkpoint_gap" not in listing
    assert listing.count("atomic_") == 1


def test_a_gather_follows_views_and_steps_within_one_array():
    @cuda.jit
    def advance(u, t):
        i = cuda.grid(1)
        if 0 < i < u.shape[1] - 1:
            u[t + 1, i] = u[t, i - 1] * u[t, i] + u[t, i + 1]

    assert count_stages(lambda u: advance[2, 32](u[::-1, 1::2].T, 1), rng.random((50, 8))) == (2, 0)


def test_the_weights_of_a_filter_are_summed_over_a_warp():
    @cuda.jit
    def convolve(x, w, y):
        for p in range(cuda.grid(1), y.size, cuda.gridsize(1)):
            i, j, total = p // y.shape[1], p % y.shape[1], 0.0
            for a in range(w.shape[0]):
                for b in range(w.shape[1]):
                    if 0 <= j + b - 1 < x.shape[1]:
                        total += x[i + a, j + b - 1] * w[a, b]
            y[i, j] = total

    arrays = rng.random((9, 70)), rng.random((4, 9)), rng.random((6, 70))
    assert count_stages(convolve[2, 16], *arrays, times=4096) == (3, 0)


def test_neighbours_in_a_shared_array_keep_their_atomics(monkeypatch, capfd):
    monkeypatch.delenv("HEDDLE_CHECK_CUDA", raising=False)  # it would print each listing twice

    @cuda.jit
    def smooth(x, out):
        s, t = cuda.shared.array(8, np.float64), cuda.threadIdx.x
        s[t] = x[t]
        cuda.syncthreads()
        out[t] = s[t - 1] if t % 2 else 2 * s[t]

    monkeypatch.setenv("HEDDLE_PRINT_AFTER", "restrict")
    assert_gradients(smooth[1, 8], rng.random(8), rng.random(8), directions=1)
    assert capfd.readouterr().err.count("atomic_add shared") == 2


def test_the_turns_that_tie_for_a_maximum_share_its_gradient():
    x, out = cuda.to_device(np.array([1.0, 5, 2, 5, 5, 3])), cuda.to_device(np.zeros(6))
    with heddle.Tape() as tape:
        cuda.jit(largest)[1, 1](x, cuda.to_device(np.ones(6, np.int64)), out)
    assert tape.gradient(out, x).copy_to_host().tolist() == [0, 0.25, 0, 0.25, 0.5, 0]


def test_the_last_turn_to_store_an_element_gets_its_gradient():
    @cuda.jit
    def wrapping(x, out):
        for k in range(-2, len(out)):
            out[k] = x[k + 2] ** 2

    assert_gradients(wrapping[1, 1], rng.random(7), rng.random(5))


@pytest.mark.parametrize(("kind", "count"), [(random_nests, 3), (random_tiles, 2)])
def test_random_kernels_agree_with_central_differences(kind, count):
    stages = [kind.check(seed) for seed in seeds(count)]
    assert np.count_nonzero(stages) >= len(stages) / 6
