"""One signature gives one answer, however many kinds of call make heddle type the function again."""

import types

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import TypingError

OFFSET = 1


def add_offset(x):
    return x + OFFSET


@pytest.mark.parametrize("signatures", [["f8(f8, f8)"], None])
def test_all_that_the_function_reads_stays_as_it_first_was(signatures, monkeypatch):
    table, weights, record, scale = np.ones(2), [1.0], np.ones(1, "f8,f8")[0], 1
    nested, settings = (np.ones(1),), types.ModuleType("settings")
    settings.gain = 1

    def scaled(x, extra=1):
        return x * scale + extra

    @heddle.vectorize(signatures)
    def f(a, b):
        captured = table[0] + weights[0] + record["f0"] + nested[0][0] + settings.gain
        return scaled(add_offset(a + b)) + captured

    x = np.zeros(1)
    if not signatures:
        assert f(x, x) == 7
    table[0] = weights[0] = record["f0"] = nested[0][0] = settings.gain = scale = 100
    scaled.__defaults__ = (100,)
    monkeypatch.setitem(globals(), "OFFSET", 100)
    assert f(x, x) == f(x, x, where=[True]) == f(x, x, out=np.zeros(1, "f4")) == f.reduce(np.zeros(2)) == 7
    assert f(cuda.to_device(x), 0.0).copy_to_host() == f(x.astype("f4"), x, dtype="f8") == 7


def test_a_gufunc_that_is_typed_for_each_length():
    table = np.ones(1)

    @cuda.guvectorize(["(f8[:], f8[:])"], "(n)->()")
    def f(row, out):
        scratch = cuda.local.array(len(row), np.float64)
        scratch[0] = table[0]
        out[0] = scratch[0]

    table[0] = 2
    assert f(np.zeros(3)) == f(np.zeros(4)) == 1


def test_a_new_signature_sees_the_present_values():
    table = np.ones(1)
    f = cuda.vectorize(lambda x: x + table[0])
    assert f(np.float64(0)) == 1
    table[0] = 2
    assert (f(np.int8(0)), f(np.float64(0), where=np.True_)) == (2, 1)


def test_a_failed_typing_freezes_nothing():
    step = "one"
    f = cuda.vectorize(lambda x: x + step)
    with pytest.raises(TypingError):
        f(1.0)
    step = 1
    assert f(1.0) == 2
