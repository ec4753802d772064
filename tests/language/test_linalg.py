"""heddle.linalg, as gufuncs and inside kernels, against NumPy."""

import pickle

import numpy as np
import pytest

from heddle import cuda, linalg
from heddle.errors import KernelWarning, TypingError


def random(*shape, dtype="f8"):
    real, imaginary = np.random.default_rng(shape).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_close(actual, expected):
    actual = np.asarray(actual)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = 1000 * np.finfo(expected.dtype).eps
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("count", "n", "dtype"), [(8001, 3, "f4"), (5, 20, "f8"), (7, 2, "c16")])
def test_stacks(count, n, dtype):
    # The large elements are off the diagonal, so only pivoting gets this right.
    a = random(count, n, n, dtype=dtype) + np.roll(4 * n * np.eye(n, dtype=dtype), 1, 0)
    a[:, 0, 0] = 0
    b, device = random(n, 2, dtype=dtype), cuda.to_device(a)
    assert_close(linalg.inv(device), np.linalg.inv(a))
    assert_close(linalg.det(device), np.linalg.det(a))
    assert_close(linalg.solve(device, b), np.linalg.solve(a, b[None]))
    assert_close(linalg.matmul(device, b), a @ b)


def test_vectors_integers_and_empty_matrices():
    a, v = [[0, 2], [3, 1]], [4, 5]
    assert_close(linalg.solve(a, v), np.array([1.0, 2.0]))
    assert linalg.matmul(a, v).tolist() == [10, 17]
    assert linalg.matmul(v, v) == 41
    assert linalg.det(a) == -6
    assert linalg.det(np.ones((2, 0, 0))).tolist() == [1, 1]
    assert pickle.loads(pickle.dumps(linalg.inv)) is linalg.inv


def test_a_singular_matrix_spoils_only_its_own_slot():
    a = np.array([[[1, 2], [2, 4]], [[2, 0], [0, 4]], [[0, 0], [0, 0]], [[0, 1], [np.nan, 1]]])
    assert_close(linalg.det(a), np.array([0, 8, 0, np.nan]))
    solved = linalg.solve(a, [2.0, 2.0])
    assert solved[1].tolist() == [1, 0.5]
    assert np.isnan(solved[[0, 2, 3]]).all()


def test_large_and_oblong_matrices_are_refused():
    with pytest.raises(ValueError, match=r"inv\(\): takes matrices up to 32 x 32, not 33 x 33"):
        linalg.inv(np.eye(33))
    with pytest.raises(ValueError, match="mismatch in its core dimension 1"):
        linalg.det(np.ones((2, 3)))


@cuda.jit
def everything(a, b, inverses, solutions, products, determinants):
    i = cuda.grid(1)
    linalg.inv(a[i], inverses[i])
    linalg.solve(a[i], b, solutions[i])
    linalg.matmul(a[i], solutions[i], products[i])
    determinants[i] = linalg.det(a[i])


def test_in_a_kernel():
    a, b = (9 * random(6, 4, 4)).astype(int), random(4)
    outputs = np.zeros(a.shape), np.zeros((6, 4)), np.zeros((6, 4)), np.zeros(6)
    everything[1, 6](a, b, *outputs)
    expected = np.linalg.inv(a), np.linalg.inv(a) @ b, np.tile(b, (6, 1)), np.linalg.det(a)
    for actual, wanted in zip(outputs, expected, strict=True):
        assert_close(actual, wanted)
    with pytest.warns(KernelWarning, match="do not fit together"):
        everything[1, 6](a, b[:3].copy(), *outputs)
    with pytest.raises(TypingError, match="the output cannot be"):
        everything[1, 6](a, b, a, *outputs[1:])
