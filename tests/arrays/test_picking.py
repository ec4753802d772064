"""Masks and arrays of integers as the indices of device arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from heddle import cuda
from twins import FULL_SHAPES, agree, check, numbers, searching, twins

PAIRS = twins(FULL_SHAPES, st.just("f4"))


@st.composite
def keys_for(draw, shape):
    """A key with at least one array, which is now and then out of bounds."""
    random, key, axis = np.random.default_rng(draw(st.integers(0, 999))), [], 0
    picked = draw(st.sampled_from([(4,), (2, 3), (1,), (0,)]))
    while axis < len(shape) and (not key or draw(st.integers(0, 3))):
        kind, length = (
            draw(st.sampled_from(["array", "mask", "slice", "int", "new", "array", "skip"])),
            shape[axis],
        )
        width = {
            "mask": draw(st.integers(0, len(shape) - axis)),
            "new": 0,
            "skip": draw(st.integers(0, 1)),
        }.get(kind, 1)
        if kind == "array":
            key.append(
                random.integers(
                    -length, length + (random.random() < 0.1), picked[random.integers(2) :] or picked
                )
            )
        elif kind == "mask":
            key.append(np.array(random.random(shape[axis : axis + width]) < 0.5))
        else:
            key.append({"slice": np.s_[::-2], "int": length - 1, "new": None, "skip": ...}[kind])
        axis += width
    return tuple(key) if any(isinstance(item, np.ndarray) for item in key) else (*key, True)


def moved(key, to_device):
    return tuple(cuda.to_device(item) if to_device and isinstance(item, np.ndarray) else item for item in key)


@searching(6)
@given(PAIRS, st.booleans(), st.data())
def test_reading(pair, from_device, data):
    (a, d), key = pair, data.draw(keys_for(pair[0].shape))
    agree(lambda: d[moved(key, from_device)], lambda: a[key])


@searching(6)
@given(PAIRS, st.booleans(), st.integers(0, 3), st.data())
def test_assigning(pair, from_device, axes, data):
    (a, d), key = pair, data.draw(keys_for(pair[0].shape))
    try:
        shape = a[key].shape
    except IndexError:
        shape = ()
    value = 10 + np.arange(np.prod(shape[::-1][:axes], dtype=int), dtype="f4").reshape(
        shape[::-1][:axes][::-1]
    )

    def assigned(array, key, value):
        array[key] = value
        return array

    agree(
        lambda: assigned(d, moved(key, from_device), *moved([value], from_device)),
        lambda: assigned(a, key, value),
    )
    check(d, a)


@searching(2)
@given(twins(FULL_SHAPES, extreme=True))
def test_nonzero(pair):
    for got, expected in zip(pair[1].nonzero(), pair[0].nonzero(), strict=True):
        check(got, expected)


@pytest.mark.parametrize("length", [50, 1_000_000])
def test_the_last_of_several_values_for_an_element_stays(length):
    picks = np.random.default_rng(0).integers(0, 2000, 30_000) * 397 % length
    a, values = np.zeros(length, "f4"), np.arange(30_000, dtype="f4")
    d = cuda.to_device(a)
    a[picks], d[cuda.to_device(picks)] = values, cuda.to_device(values)
    check(d, a)


def test_the_value_and_the_indices_may_overlap_the_array():
    a = np.array([2, 0, 3, 1])
    d = cuda.to_device(a)
    a[a.copy()], d[d] = a[::-1].copy(), d[::-1]
    check(d, a)


def test_records_keep_the_fields_that_a_view_leaves_out():
    a = numbers(0, (4, 3), "u1").view([("x", "S1"), ("y", "u1"), ("z", "S1")])[:, 0]
    d = cuda.to_device(a)
    for each in (a, d):
        each[["x", "z"]][[3, 0]] = (b"p", b"q")
    check(d[[0, 1, 3]], a[[0, 1, 3]])


def test_bad_indices_write_nothing():
    d, outside = cuda.zeros(3, "f4"), cuda.to_device([0, -4, 1])
    for key in (outside, [0, -4]):
        with pytest.raises(IndexError, match="index -4 is out of bounds for axis 0 with size 3"):
            d[key]
        with pytest.raises(IndexError, match="index -4 is out of bounds for axis 0 with size 3"):
            d[key] = 1
    for key, message in [(d, "not an array of float32"), (1.0, "not a float"), ([True] * 2, "the length 2")]:
        with pytest.raises(IndexError, match=message):
            d[key] = 1
    with pytest.raises(ValueError, match=r"from the shape \(3,\) to \(2,\)"):
        d[[True, False, True]] = [1, 2, 3]
    check(d, np.zeros(3, "f4"))


def test_a_graph_reports_a_bad_index_after_its_launch():
    whole, picks = cuda.zeros(5, "f4"), cuda.to_device([0, 3])
    with cuda.capture() as graph:
        whole[:3][picks] = 1
    with pytest.raises(IndexError, match="out of bounds"):
        graph.launch()
        cuda.synchronize()
    assert whole[3] == 0
