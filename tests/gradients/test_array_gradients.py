"""The gradients of what device arrays compute, against differences of the same lines in NumPy."""

import numpy as np
import pytest

import heddle
from heddle import cuda

add = cuda.vectorize(identity=0)(lambda a, b: a + b)
PICKS = [4, 0, 4, -1]


def update(a):
    b = a.copy()
    b *= a
    b[b > 4] = a[0, ...]
    b[PICKS] = 2 * a[:4]
    return b


def ordered(a):
    b = a.reshape(2, 3).copy()
    b.sort(0)
    return b


def add_at(a):
    b = a.copy()
    (np.add if isinstance(a, np.ndarray) else add).at(b, PICKS, a[:4])
    return b


FUNCTIONS = {
    "arithmetic": lambda a: (1 - a) ** 2 / a.astype("f4"),
    "reductions": lambda a: a.sum() * a.max() + a.std() + a.sum(where=a > 2),
    "gathers": lambda a: a[a.argsort()][PICKS] * a[a > 2].mean() + a[a.argmax()],
    "updates": update,
    "sort": ordered,
    "at": add_at,
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_a_gradient_agrees_with_differences(function):
    a, step = np.array([1.5, 3, 0.5, 2.5, 4, 1]), 2.0**-12
    weights = np.cos(np.arange(np.size(function(a)))).reshape(np.shape(function(a)))
    expected = [np.sum(weights * (function(a + h) - function(a - h))) / (2 * step) for h in step * np.eye(6)]
    d = cuda.to_device(a)
    with heddle.Tape() as tape:
        result = function(d)
    np.testing.assert_allclose(result, function(a))
    np.testing.assert_allclose(tape.gradient(result, d, weights), expected, 1e-5, 1e-7)


def test_a_long_running_sum():
    a = np.arange(2100.0) % 7
    d = cuda.to_device(a)
    with heddle.Tape() as tape:
        result = d.cumsum()
    assert np.array_equal(result, a.cumsum())
    assert np.array_equal(tape.gradient(result, d, a), a[::-1].cumsum()[::-1])
