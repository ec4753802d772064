"""wp.map, and the operators of Warp's arrays."""

import numpy as np
import pytest

import heddle.warp as wp
from support import assert_same


@wp.struct
class Pair:
    low: float
    count: int


@wp.func
def pair_of(x: float):
    return Pair(x, 7)


def test_operators_keep_the_arrays_type():
    a = alias = wp.array([1.0, -7.0], wp.float64)
    assert_same((wp.float64(3) - a).numpy(), [2, 10])
    a *= 0.1
    assert a is alias and a.numpy().tolist() == [0.1, -7 * 0.1]
    halves = wp.array([-7, 7], int) / 2
    assert halves.dtype is wp.int32 and halves.list() == [-3, 3]
    assert type(np.ones(2) + a) is np.ndarray


def test_inputs_broadcast_and_results_may_be_several():
    column, row = wp.array([[1.0], [2.0]], float, device="cpu"), wp.array([1.0, 2, 3], float, device="cpu")
    vectors, pairs = wp.map(lambda x, y, v: (v * x * y, pair_of(x)), column, row, wp.vec2(1, -1))
    assert (vectors.dtype, vectors.device, pairs.dtype, pairs.shape) == (wp.vec2, "cpu", Pair, (2, 3))
    assert_same(vectors.numpy(), np.multiply.outer([[1, 2, 3], [2, 4, 6]], [1, -1]))
    assert (pairs.list()[5].low, pairs.list()[5].count) == (2, 7)


def test_a_lambda_is_compiled_again_only_if_what_it_sees_changes():
    a = wp.ones(2)
    kernels = [wp.map(lambda x: x * k, a, return_kernel=True) for k in (2.0, 2.0, 3.0)]  # noqa: B023
    assert kernels[0] is kernels[1] is not kernels[2]
    wp.launch(kernels[2], 1, [a], [a])
    assert a.list() == [3, 1]


def test_a_python_float_keeps_its_digits_beside_float64():
    assert wp.map(wp.mul, wp.ones(1, wp.float64), 0.1).list() == [0.1]


def test_an_input_may_overlap_the_output():
    a = wp.array(np.arange(600), float)
    wp.map(wp.neg, a[:-1], out=a[1:])
    assert_same(a.numpy()[2:], -np.arange(1, 599))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: wp.map(lambda x: None, a), "must return a value"),
        (lambda a: wp.map(lambda x: "a", a), "an array cannot hold"),
        (lambda a: wp.map(lambda x: x, a, a), r"Number of input arguments \(2\)"),
        (
            lambda a: wp.map(wp.dot, a, wp.vec3()),
            "does not support the provided argument types float32, vec3f",
        ),
        (lambda a: wp.map(wp.sin, 1.0), "at least one warp.array"),
        (lambda a: a + a[:2], "not broadcastable"),
        (lambda a: wp.map(wp.sin, a, out=a[:2]), r"Output array shape \(2,\)"),
        (lambda a: wp.map(wp.isnan, a, out=a), "dtype float32 does not match expected dtype bool"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(wp.zeros(3))
