"""Tuples as values and as arguments, nested and holding arrays."""

import operator

import numpy as np
import pytest

from heddle import cuda
from support import assert_same, blank, counting, returns_as_in_python, writes_as_in_python

SMALL = range(-3, 4)
TABLE = ((1, 2.5), (3, 4.5), (5, 6.5))


def ordered(a, b):
    if a <= b:
        return (a, b), False
    return (b, a), True


@returns_as_in_python(SMALL, SMALL)
def test_nested_results_unpack(a, b):
    (low, high), swapped = ordered(a, b)
    return 100 * low + 10 * high + swapped


@returns_as_in_python(SMALL, SMALL)
def test_items_keep_their_own_types(a, b):
    mixed = (a + 2**60, b / 2, (a > b, ()))
    return mixed[0] - 2**60 + int(mixed[-2] * 2) + mixed[2][0] + len(mixed[2][1]) + len(mixed)


@returns_as_in_python(range(-3, 3), SMALL)
def test_index_known_only_at_run_time(i, a):
    return (a, 2 * a, 7)[i] + TABLE[i][1]


@returns_as_in_python(SMALL)
def test_slices_and_concatenation(a):
    digits = (a, 1, 2) + (3, a * a)  # noqa: RUF005
    digest = 0
    for x in (*digits[1:], *digits[::-2], *digits[:-3]):
        digest = digest * 10 + x
    return digest


@returns_as_in_python(SMALL, SMALL)
def test_equality_and_extremes(a, b):
    point = (a, b)
    return (point == (1, 2)) + 2 * (point != (b, a)) + 4 * (point in ((0, 0), (1, 1))) + 8 * max(point)


@returns_as_in_python(range(8))
def test_a_tuple_carried_round_a_loop(n):
    state = (0, (1, 0))
    for _ in range(n):
        a, (b, weight) = state
        state = (b, (a + b, weight + 0.5))
    return state[0] + state[1][1]


@writes_as_in_python((2, (0.5, True), (), (np.int32(-7),)), blank(4, dtype=np.float64))
def test_nested_numbers_as_an_argument(given, out):
    out[0] = given[0]
    out[1], out[2] = given[1]
    out[3] = given[3][0] + len(given[2])


@writes_as_in_python((counting(4), (counting(2, 3, dtype=np.float32), 10)), (blank(2), blank(1)))
def test_arrays_inside_an_argument(inputs, outputs):
    line, (table, scale) = inputs
    outputs[0][1] = line[-1] * scale
    outputs[1][0] = table[1, 2]
    table[0, 0] = 0.5


@writes_as_in_python((counting(2), counting(3), counting(4)), 1)
def test_an_array_chosen_from_a_tuple_at_run_time(arrays, which):
    arrays[which][0] = -1
    for a in arrays:
        a[-1] *= 10


@writes_as_in_python(counting(2, 3, 4), (1, 2), blank(2))
def test_a_tuple_as_an_index(a, where, out):
    out[0] = a[where][3]
    out[1] = a[(*where, -2)]
    a[(0, *where)] = 0


def test_device_arrays_inside_an_argument():
    @cuda.jit
    def add(arrays):
        i = cuda.grid(1)
        (a, b), out = arrays
        out[i] = a[i] + b[i]

    out = cuda.device_array(6, np.float64)
    add[2, 3](((cuda.to_device(counting(6)), counting(6, dtype=np.float32)), out))
    assert_same(out.copy_to_host(), 2 * counting(6))


@returns_as_in_python(SMALL, SMALL)
def test_index_finds_the_first_equal_item(a, b):
    return (1, b, 2.0, a, a).index(a)


@writes_as_in_python(counting(2), blank(8))
def test_ranges_and_iterators_unpack(a, out):
    out[0], out[1], out[2] = range(a[1], 8, 2)
    (out[3], _), (_, out[4]) = enumerate(a, 5)
    (out[5], _), (out[6], out[7]) = zip(a[::-1], (3, 4.0, 5))  # noqa: B905


@writes_as_in_python(counting(3))
def test_the_operator_module_reaches_items(a):
    operator.setitem(a, 0, operator.getitem((7, 8), a[0]))
    operator.setitem(a, slice(1, None), operator.contains(a, 8))


@pytest.mark.parametrize("stop", [1, 3])
def test_unpacking_a_range_of_another_length_raises(stop):
    @cuda.jit(debug=True, opt=False)
    def kernel(out, stop):
        out[0], out[1] = range(stop)

    with pytest.raises(ValueError, match="expected 2 values"):
        kernel[1, 1](blank(2), stop)


def test_index_of_a_missing_item_raises():
    @cuda.jit(debug=True, opt=False)
    def kernel(out):
        out[0] = (1, 2).index(out[0])

    with pytest.raises(ValueError, match="not in tuple"):
        kernel[1, 1](blank(1))
