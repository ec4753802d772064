"""Outputs that are never stored to, and operands that share memory with one that is written."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import heddle
from heddle import cuda
from heddle.errors import NumbaWarning
from support import assert_same, counting, line_of

on_either_side = pytest.mark.parametrize("place", [np.array, cuda.to_device])


def litter(place, count):
    """Frees memory that is not zero, for the next allocation of that size to find."""
    place(np.full(count, 7.0))


@on_either_side
def test_an_output_that_is_only_rebound(place):
    def summarize(row, first, total):
        first[0] = row[0]
        total = row.sum()  # noqa: F841

    f, x = cuda.guvectorize(["(f8[:], f8[:], f8[:])"], "(n)->(),()")(summarize), place(np.ones((50, 3)))
    litter(place, 50)
    with pytest.warns(NumbaWarning, match=r"output 2 \(total\) is never stored to") as caught:
        first, total = f(x)
    assert f"line {line_of(summarize, 2)}," in str(caught[0].message)
    assert_same(first, np.ones(50))
    assert_same(total, np.zeros(50))


@on_either_side
@pytest.mark.parametrize("layout", ["(n)->(n)", "()->()"])
def test_an_unused_output_may_be_the_input_itself(place, layout):
    @cuda.guvectorize(["(f8[:], f8[:])"], layout)
    def double(a, unused):
        for i in range(len(a)):
            a[i] *= 2

    x, other = place(counting(2, 3, dtype="f8")), place(np.ones((2, 3)))
    with pytest.warns(NumbaWarning, match=r"\(unused\) is never stored to"):
        double(x, x)
    double(x, other)
    assert_same(x, 4 * counting(2, 3))
    assert_same(other, np.ones((2, 3)))


def store_if_negative(row, out):
    if row[0] < 0:
        out[0] = -1


def add_without_clearing(row, out):
    for x in row:
        out[0] += x


@on_either_side
@pytest.mark.parametrize(("function", "expected"), [(store_if_negative, 0), (add_without_clearing, 3)])
def test_a_new_number_starts_as_zero(place, function, expected):
    f, x = cuda.guvectorize(["(f8[:], f8[:])"], "(n)->()")(function), place(np.ones((50, 3)))
    f(x)
    litter(place, 50)
    assert_same(f(x), np.full(50, float(expected)))


@on_either_side
def test_a_new_output_is_zero_outside_the_mask(place):
    x, mask = place(np.ones(50)), place(np.arange(50) < 1)
    litter(place, 50)
    assert_same(cuda.vectorize(lambda a: -a)(x, where=mask), [-1] + [0] * 49)


@on_either_side
@pytest.mark.parametrize("signature", ["(f4[:], f4[:])", "(f8[:], f4[:])", "(f8[:], f8[:])"])
def test_a_written_input_is_stored_before_the_output_that_it_overlaps(place, signature):
    @cuda.guvectorize([signature], "(n)->(n)")
    def reverse_and_clear(a, out):
        for i in range(len(a)):
            out[-1 - i], a[i] = a[i], 0

    x = place(counting(3, 5, dtype="f4"))
    reverse_and_clear(x, x)
    assert_same(x, counting(3, 5)[:, ::-1])
    reverse_and_clear(x[:-1], x[1:])
    assert_same(x, np.vstack([np.zeros(5), counting(2, 5)]))


def test_a_written_array_that_is_captured_and_is_the_output_too():
    shared = cuda.to_device(counting(4))

    @cuda.guvectorize(["(i8[:], i8[:])"], "(n)->(n)")
    def reverse(a, out):
        shared[0] = a[0]
        for i in range(len(out)):
            out[i] = shared[-1 - i]

    reverse(np.full(4, 9), shared)
    assert_same(shared, [4, 3, 2, 9])


@cuda.guvectorize(["(i8[:], i8[:])"], "(n),(n)")
def swap(a, b):
    for i in range(len(a)):
        a[i], b[i] = b[i], a[i]


@on_either_side
def test_written_operands_may_interleave(place):
    x, expected = place(counting(3, 4)), counting(3, 4)
    swap(x[:, :2], x[:, 2:])
    swap(x[:, ::2], x[:, 1::2])
    assert_same(x, expected[:, ::-1])


def test_two_written_inputs_warn_whenever_they_share_an_element():
    random, x = np.random.default_rng(0), counting(6, 6)
    corners = [(row, column) for row in range(3) for column in range(3)]
    views = [
        x[row::rows, column::columns][:2, :2]
        for row, column in corners
        for rows in (1, 3)
        for columns in (1, 2)
    ]
    for first, second in random.integers(len(views), size=(200, 2)):
        a, b = views[first], views[second][::-1].T
        if np.shares_memory(a, b):
            with pytest.warns(
                NumbaWarning, match=r"argument 2 \(b\) may share elements with argument 1 \(a\)"
            ):
                swap(a, b)


def test_rows_that_write_to_one_array_warn_unless_they_take_turns():
    def add_to(row, totals):
        totals[0] += row[0]

    def add_atomically(row, totals):
        cuda.atomic.add(totals, 0, row[0])

    rows, totals = np.ones((9, 1)), np.zeros(1)
    heddle.guvectorize("(n),(m)", target="cpu")(add_to)(rows, totals)
    cuda.guvectorize("(n),(m)")(add_atomically)(rows, totals)
    assert totals == 18
    with pytest.warns(NumbaWarning, match=r"argument 2 \(totals\) is written, but several rows share"):
        cuda.guvectorize("(n),(m)")(add_to)(rows, totals)


def test_in_place_on_a_view_that_repeats_its_elements():
    x = np.zeros(40)
    windows = as_strided(x, (38, 3), (8, 8))
    heddle.vectorize(lambda a: a + 1)(windows, out=windows)
    assert_same(x, np.ones(40))


@on_either_side
def test_a_mask_that_overlaps_the_output(place):
    flags = place(np.array([True, False, True, True, False]))
    cuda.vectorize(lambda a: not a)(flags[1:], out=flags[1:], where=flags[:-1])
    assert_same(flags, [True, True, True, False, True])
