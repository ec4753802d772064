"""A gufunc over long rows runs as a kernel whose threads load them together."""

import math

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import KernelWarning
from support import assert_same
from trials import magnified


def random(*shape, dtype="f4"):
    return np.random.default_rng(0).random(shape).astype(dtype)


@pytest.fixture
def in_teams(capfd, monkeypatch):
    """Compares a large call with one under opt=False, and says whether it was compiled for teams."""

    def compare(function, layout, types, *args, views=()):
        passed = [cuda.to_device(arg)[views] if isinstance(arg, np.ndarray) else arg for arg in args]
        wanted = cuda.guvectorize([types], layout, opt=False)(function)(*passed)
        monkeypatch.setenv("HEDDLE_PRINT_AFTER", "rows")
        with magnified(4096):
            got = cuda.guvectorize([types], layout)(function)(*passed)
        assert_same(got.copy_to_host(), wanted.copy_to_host())
        return "; mapping" in capfd.readouterr().err

    return compare


def dot(a, b, out):
    out[0] = 0
    for i in range(len(a)):
        out[0] += a[i] * b[i]


@pytest.mark.parametrize("shapes", [[(70, 200), (200,)], [(3, 1, 131), (1, 40, 131)]])
def test_a_single_output_and_broadcast_rows(in_teams, shapes):
    assert in_teams(dot, "(n),(n)->()", "void(f4[:], f4[:], f4[:])", *(random(*shape) for shape in shapes))


def test_views_that_run_backwards(in_teams):
    a, views = random(90, 130), np.s_[::-2, 1:]
    assert in_teams(dot, "(n),(n)->()", "void(f4[:], f4[:], f4[:])", a, a, views=views)


def test_an_output_row_and_numbers_from_the_host(in_teams):
    def softmax(row, heat, step, out):
        top, total = row.max(), 0.0
        for i in range(len(row)):
            out[i] = math.exp((row[i] - top) / heat)
            total += out[i]
        for i in range(len(row)):
            out[i] = out[i] / total + step

    assert in_teams(
        softmax, "(n),(),()->(n)", "void(f4[:], f4, i2, f4[:])", random(50, 128), 0.5, np.int16(-3)
    )


def test_a_function_that_reads_little_of_its_row_is_left_alone(in_teams):
    def first_few(row, out):
        for i in range(len(row)):
            out[0] = i
            if row[i] > 0.5:
                break

    assert not in_teams(first_few, "(n)->()", "void(f4[:], i4[:])", random(50, 128))


def test_a_raise_still_warns():
    @cuda.guvectorize(["void(f4[:], f4[:])"], "(n)->()")
    def checked_sum(row, out):
        out[0] = row.sum()
        if out[0] > 1:
            raise ValueError("too much")

    with magnified(4096), pytest.warns(KernelWarning, match="too much"):
        checked_sum(random(50, 128))
