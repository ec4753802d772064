"""Warp's deterministic modes: atomics keep the order of their threads."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle
import heddle.warp as wp
from heddle import cuda
from heddle.errors import UnsupportedError

deterministic = wp.kernel(module="unique", module_options={"deterministic": wp.DeterministicMode.RUN_TO_RUN})


@deterministic
def add_up(x: wp.array2d[float], total: wp.array[float], count: wp.array[int], order: wp.array[float]):
    i, j = wp.tid()
    total[0] += x[i, j]
    order[wp.atomic_add(count, 0, 1)] = x[i, j]


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_sums_and_counters_follow_the_threads(device):
    x = np.random.default_rng(0).random((301, 333), np.float32)
    with wp.ScopedDevice(device):
        total, order = wp.zeros(1), wp.zeros(x.size)
        wp.launch(add_up, x.shape, [wp.array(x), total, wp.zeros(1, int), order])
    assert total.numpy()[0] == np.cumsum(x.ravel())[-1]
    assert_array_equal(order.numpy(), x.ravel())


def test_only_atomics_whose_order_matters_cost_the_parallelism():
    @deterministic
    def count(x: wp.array2d[float], counts: wp.array[int]):
        i, j = wp.tid()
        x[i, j] += 1.0
        counts[0] += 1

    with wp.ScopedDevice("cuda:0"):
        x, counts = wp.zeros((9, 9)), wp.zeros(1, int)
        with heddle.profile() as parallel:
            wp.launch(count, x.shape, [x, counts])
        with heddle.profile() as serial:
            wp.launch(add_up, x.shape, [x, wp.zeros(1), wp.zeros(1, int), wp.zeros(81)])
    assert ["one thread runs" in " ".join(str(each).split()) for each in (parallel, serial)] == [False, True]
    assert counts.list() == [81]


def test_threads_that_wait_for_each_other_are_refused():
    @cuda.jit(device=True)
    def wait():
        cuda.syncthreads()

    @deterministic
    def waits(total: wp.array[float]):
        wait()
        total[0] += 1.0

    with pytest.raises(UnsupportedError, match="cannot be deterministic"):
        wp.launch(waits, 256, [wp.zeros(1)])
