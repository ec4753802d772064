"""A ufunc's `accumulate`, `reduceat` and `at`, and its `reduce` with a mask."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import heddle
from heddle import cuda
from support import assert_same
from twins import FULL_SHAPES, check, numbers, searching, twins

add = cuda.vectorize(identity=0)(lambda a, b: a + b)
subtract = heddle.vectorize(["i8(i8, i8)"])(lambda a, b: a - b)
MODELS = st.sampled_from([(add, np.add), (subtract, np.subtract)])
PAIRS = twins(FULL_SHAPES, st.just("i8"))


def same(got, expected, on_device):
    assert isinstance(got, cuda.DeviceNDArray) == (on_device and expected.ndim > 0)
    assert got.dtype == expected.dtype
    assert_same(got, expected)


@searching(3)
@given(MODELS, PAIRS, st.booleans(), st.data())
def test_accumulate(models, pair, on_device, data):
    axis = data.draw(st.integers(-1, pair[0].ndim - 1))
    same(models[0].accumulate(pair[on_device], axis), models[1].accumulate(pair[0], axis), on_device)


@searching(3)
@given(MODELS, PAIRS, st.booleans(), st.data())
def test_reduceat(models, pair, on_device, data):
    axis = data.draw(st.integers(-1, pair[0].ndim - 1))
    indices = data.draw(st.lists(st.integers(0, pair[0].shape[axis] - 1), min_size=1, max_size=6))
    got = models[0].reduceat(pair[on_device], cuda.to_device(indices) if on_device else indices, axis)
    same(got, models[1].reduceat(pair[0], indices, axis), on_device)


@searching(3)
@given(MODELS, PAIRS, st.booleans(), st.data())
def test_reduce_with_a_mask(models, pair, on_device, data):
    options = {"axis": data.draw(st.integers(-1, pair[0].ndim - 1)), "initial": 5}
    options["where"] = numbers(2, pair[0].shape[data.draw(st.integers(0, 1)) :], bool)
    same(models[0].reduce(pair[on_device], **options), models[1].reduce(pair[0], **options), on_device)


@searching(3)
@given(MODELS, PAIRS, st.booleans(), st.data())
def test_at(models, pair, on_device, data):
    expected, target = pair[0].copy(), pair[on_device]
    picks = [np.random.default_rng(n).integers(-n, n, 7) for n in expected.shape]
    key = tuple(data.draw(st.sampled_from([each, slice(None), 0])) for each in picks)
    values = numbers(3, expected[key].shape[data.draw(st.integers(0, 1)) :], "i8")
    models[1].at(expected, key, values)
    models[0].at(target, key, values)
    assert_same(target, expected)


def test_long_rows_of_an_associative_function():
    a, mask, starts = numbers(0, 40_001, "i8"), numbers(1, 40_001, bool), [0, 9, 3, 30_000]
    mask[100:5000] = False
    d, totals, expected = cuda.to_device(a), cuda.zeros(4, "i8"), np.zeros(4, "i8")
    check(add.accumulate(d), a.cumsum())
    check(add.reduceat(d, starts), np.add.reduceat(a, starts))
    assert add.reduce(d, where=cuda.to_device(mask)) == a[mask].sum()
    add.at(totals, d, d + 1)
    np.add.at(expected, a, a + 1)
    check(totals, expected)


def test_at_with_a_function_of_one_element():
    a = np.ones(3)
    heddle.vectorize(lambda x: 3 * x).at(a, [0, 2, 0])
    assert a.tolist() == [9, 1, 3]


def test_bad_arguments():
    d, outside = cuda.zeros(3, "i8"), cuda.to_device([0, 3])
    for indices in (outside, [-1]):
        with pytest.raises(IndexError, match="out of bounds"):
            add.reduceat(d, indices)
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        add.at(d, outside, 1)
    with pytest.raises(ValueError, match="takes a second operand"):
        add.at(d, [0])
    with pytest.raises(TypeError, match="updates an array, not a list"):
        add.at([1], [0], 1)
    with pytest.raises(ValueError, match=r"`out` has the shape \(2,\)"):
        add.accumulate(d, out=d[:2])
    with pytest.raises(ValueError, match="needs initial="):
        subtract.reduce(d, where=[True] * 3)
    with pytest.raises(TypeError, match="must hold bools"):
        add.reduce(d, where=d)
    check(d, np.zeros(3, "i8"))


@pytest.mark.filterwarnings("ignore::heddle.errors.HeddleWarning")
def test_a_graph_skips_an_update_that_is_out_of_bounds():
    add, picks, totals = cuda.vectorize(lambda a, b: a + b), cuda.arange(5), cuda.zeros(4, np.int64)
    with cuda.capture() as graph:
        add.at(totals, picks, 1)
    picks[:] = [3, -5, 100, 0, -1]
    graph.launch()
    with pytest.raises(IndexError):
        cuda.synchronize()
    assert totals.tolist() == [1, 0, 0, 2]
