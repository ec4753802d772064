"""Whole-array operations whose operands overlap their output, or do not fit it."""

import warnings

import numpy as np
import pytest

from heddle import cuda, linalg
from heddle.errors import HeddleWarning, TypingError
from support import assert_same, blank, counting, writes_as_in_python

SIDE, CASES = 6, 1500


def view(m, plan):
    """The plan holds a start, a stop and a step for each axis, and whether to transpose."""
    part = m[plan[0] : plan[1] : plan[2], plan[3] : plan[4] : plan[5]]
    return part.T if plan[6] else part


def random_slice(rng, length):
    step = rng.integers(1, (SIDE - 1) // max(length - 1, 1) + 1)
    first = rng.integers(SIDE - (length - 1) * step)
    last = first + (length - 1) * step
    return (first, last + 1, step) if rng.random() < 0.7 else (last, first - 1 - SIDE, -step)


def random_plan(rng, shape):
    transposed = rng.random() < 0.3
    rows, columns = shape[::-1] if transposed else shape
    return (*random_slice(rng, rows), *random_slice(rng, columns), transposed)


def random_plans(rng):
    """For an output, and two operands that broadcast to it."""
    shape = rng.integers(1, 5, 2)
    return [random_plan(rng, np.where(rng.random(2) < chance, 1, shape)) for chance in (0, 0.2, 0.2)]


def copy_of_view(out, a, b):
    out[...] = a


def copy_of_row(out, a, b):
    out[...] = a[0]


def in_place(out, a, b):
    out -= a


def ufunc_of_two(out, a, b):
    np.add(a, b, out)


def with_three_axes(out, a, b):
    np.subtract(a[:, None], b[0, 0, ...], out[:, None])


def tuple_of_rows(out, a, b):
    np.negative((a[0], a[-1]), out[:: len(out) - 1])


def is_safe_in_one_direction(operation, before, plans, expected):
    """Takes the elements one at a time, each from a memory in which the earlier ones have been written."""
    written = view(np.arange(before.size).reshape(before.shape), plans[0]).ravel()
    for order in written, written[::-1]:
        memory = before.copy()
        for at in order:
            trial = memory.copy()
            operation(*(view(trial, plan) for plan in plans))
            memory.flat[at] = trial.flat[at]
        if np.array_equal(memory, expected):
            return True
    return False


@pytest.mark.parametrize(
    "operation", [copy_of_view, copy_of_row, in_place, ufunc_of_two, with_three_axes, tuple_of_rows]
)
def test_random_views_of_one_buffer(operation):
    @cuda.jit
    def kernel(memories, plans, done):
        i = cuda.grid(1)
        m = memories[i]
        operation(view(m, plans[i, 0]), view(m, plans[i, 1]), view(m, plans[i, 2]))
        done[i] = True

    rng = np.random.default_rng(12)
    plans = np.array([random_plans(rng) for _ in range(CASES)])
    if operation is tuple_of_rows:
        plans = plans[[len(view(np.empty((SIDE, SIDE)), plan[0])) > 1 for plan in plans]]
    before = rng.integers(2**40, size=(len(plans), SIDE, SIDE))
    after, done = before.copy(), np.zeros(len(plans), bool)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        kernel[len(plans), 1](after, plans, done)
    assert all("no order is safe" in str(warning.message) for warning in seen)
    assert bool(seen) != done.all()
    assert done.mean() > 0.75, done.mean()
    for old, new, plan, finished in zip(before, after, plans, done, strict=True):
        expected = old.copy()
        operation(view(expected, plan[0]), view(old, plan[1]), view(old, plan[2]))
        assert_same(new, expected if finished else old, str(plan))
        assert finished or not is_safe_in_one_direction(operation, old, plan, expected), plan


@writes_as_in_python(counting(4, 3), counting(4, 3), counting(5, 5, dtype=float), counting(11))
def test_operands_that_interleave_or_lie_in_the_middle(a, b, m, v):
    np.add(a[:, 0], a[:, 2], a[:, 1])
    b[:, :] = b[1]
    m -= m[2]
    m[3:] /= m[3:, 1:2]
    v *= v[4, ...]
    v[3:8] += v[1:11:2]


@writes_as_in_python(counting(3, 3), counting(2, 4), counting(2, 2), counting(4))
def test_a_tuple_of_views_of_the_target(m, shifted, spread, a):
    m[1:] = (m[0], m[1])
    shifted[:, 1:] = (shifted[0, :-1], shifted[1, :-1])
    spread[:] = (spread[0, 1:], spread[0, :1])
    a[1:] = (a[0, ...], a[1, ...], a[2, ...])


@writes_as_in_python(counting(3, 1, 2, 1, 1, 3, 2))
def test_many_axes(a):
    a[::-1, ..., 1:, :] -= a[1, ..., :1, :]


@writes_as_in_python(np.array([2**60 + 1], np.uint64), blank(3, dtype=np.uint64), blank(2, 2))
def test_each_number_of_a_tuple_is_converted_by_itself(big, row, matrix):
    row[:] = big[0], 1, 2.5
    matrix[:] = (big[0], 0.5), (-1, big[0])


def test_fields_of_one_array_of_records():
    @cuda.jit
    def kernel(r):
        np.add(r["x"], r["z"], r["y"])

    r = np.array([(1, 0, 2), (3, 0, 4), (5, 0, 6)], "f8, f8, f8").view([(name, "f8") for name in "xyz"])
    kernel[1, 1](r)
    assert r["y"].tolist() == [3, 7, 11]


@writes_as_in_python(counting(8, dtype=np.uint32), counting(8, dtype=np.uint32))
def test_elements_of_different_sizes(a, b):
    np.positive(a.view(np.uint8)[:8], a)
    np.positive(b, b.view(np.uint16)[:8])


@writes_as_in_python(np.asfortranarray(counting(700, 700)), counting(700, 700))
def test_the_search_does_not_compare_every_pair_of_elements(a, b):
    a[1:] = a[:-1]
    b[:, 1:] = b[:, :1]


@writes_as_in_python(
    np.array([1, 2, -1, 0]), counting(3, 3) % 3, np.arange(64) % 5 == 0, np.arange(200) % 7 == 0
)
def test_indices_that_lie_in_the_target(a, m, short, long):
    a[a] = 0
    m[:, m[0, :2]] = 0
    short[..., short[::-1]] = True
    long[1:][..., long[:-1]] = True
    long[:-2][..., long[2:]] = True
    long[:100][long[:100]] = False


@writes_as_in_python(counting(2, 3, 4), np.array([2, -3], np.int8), np.array([True, False, False, True]))
def test_an_index_array_on_any_axis(a, positions, mask):
    a[0, positions] = -1
    a[..., mask] = -2
    a[None, 1:, positions, 1] = -3
    a[positions[:0]] = -4


def reversed_row(m, picks):
    m[:2] = (m[2, ::-1], m[1, ::-1])


def long_mask(m, picks):
    m[0, :2][picks.view(np.bool_)[:4]] = 0


def short_mask(m, picks):
    m[:, picks.view(np.bool_)[:3]] = 0


def position_past_the_end(m, picks):
    m[0][picks[:3]] = 0


def position_before_the_start(m, picks):
    m[1, picks[3:5]] = 0


def positions_that_erase_each_other(m, picks):
    picks[picks[5:]] = 0


def ragged_rows(m, picks):
    m[:2] = (picks[:4], picks[:3])


def ragged_mean(m, picks):
    m[0, 0] = np.mean((picks[:4], picks[:3]))


def product_in_place(m, picks):
    linalg.matmul(m[:, :3], m[:, :3], m[:, 1:])


def two_unknown_lengths(m, picks):
    m.reshape(-1, -1, 12)[0] = 0


def size_that_wraps(m, picks):
    m[0].reshape(2**62 + picks[1], 4)[1] = 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (reversed_row, "no order is safe"),
        (long_mask, "IndexError.*length of the mask"),
        (short_mask, "IndexError.*length of the mask"),
        (position_past_the_end, "IndexError.*out of bounds"),
        (position_before_the_start, "IndexError.*out of bounds"),
        (positions_that_erase_each_other, "no order is safe"),
        (ragged_rows, "differ in length"),
        (ragged_mean, "differ in length"),
        (product_in_place, "overlaps an operand"),
        (two_unknown_lengths, "one unknown length"),
        (size_that_wraps, "total size"),
    ],
)
def test_what_cannot_be_done_is_reported_and_writes_nothing(function, message):
    picks = np.array([0, 1, 4, 0, -5, *range(99, 4, -1)])
    m, given = counting(3, 4), picks.copy()
    with pytest.warns(HeddleWarning, match=message):
        cuda.jit(function)[1, 1](m, given)
    assert_same(m, counting(3, 4))
    assert_same(given, picks)


def test_a_product_beside_its_operands():
    m = counting(2, 6)
    cuda.jit(lambda m: linalg.matmul(m[:, :2], m[:, 4:], m[:, 2:4]))[1, 1](m)
    assert_same(m[:, 2:4], m[:, :2] @ m[:, 4:])


def test_an_index_array_of_floats_is_refused():
    def kernel(a, picks):
        a[picks] = 0

    with pytest.raises(TypingError, match="integers or bools"):
        cuda.jit(kernel)[1, 1](blank(2), np.zeros(1))


def test_a_checked_kernel_takes_empty_arrays():
    @cuda.jit(check=True)
    def kernel(a, picks, out):
        out[:] = a[:0].sum(), np.dot(a[:0], a[:0]), np.nanprod(a[:0])
        a[:0] = a[1:1]
        a[picks[:0]] = 0

    out = blank(3)
    kernel[1, 1](counting(2), counting(2), out)
    assert out.tolist() == [0, 0, 1]
