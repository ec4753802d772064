"""A local array is a new one each time that it is made, as far as a program can tell."""

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import TypingError
from support import assert_same, blank

POINT = np.dtype([("x", "i8"), ("y", "i8")])


def new_pair(make, x, y):
    p = make(2, np.int64)
    p[0] = x
    p[1] = y
    return p


def turned(make, v):
    r = make(2, np.int64)
    r[0] = -v[1]
    r[1] = v[0] + 1
    return r


def fed_back(make, out, n):
    v = new_pair(make, 1, 2)
    for _ in range(n):
        v = turned(make, v)
    out[:2] = v


def three_generations(make, out, n):
    history = (new_pair(make, 1, 2), new_pair(make, 3, 4), new_pair(make, 5, 6))
    while n > 0:
        new = make(2, np.int64)
        for i in range(2):
            new[i] = history[0][1 - i] + 2 * history[1][i] - history[2][1 - i]
        history = (history[1], history[2], new)
        n -= 1
    out[:2], out[2:4], out[4:] = history


def best_so_far(make, out, n):
    best = None
    for i in range(n):
        trial = new_pair(make, i, i * 5 % 7)
        if best is None or trial[1] > best[1]:
            best = trial
    if best is not None:
        out[:2] = best


def kept_as_views(make, out, n):
    reverse, halves = out[:2], out.view(np.int32)[:1]
    for i in range(n):
        new = new_pair(make, reverse[0] + 1, i)
        new[1] += halves[0] + reverse[1]
        if i % 3:
            halves = new.view(np.int32)[2:]
        else:
            reverse = new[::-1]
    out[2:5] = reverse[0], reverse[1], halves[0]


def kept_as_a_record(make, out, n):
    first = make(1, POINT)
    point = first[0]
    point["x"], point["y"] = 1, 2
    for _ in range(n):
        points = make(3, POINT)
        points[2]["x"] = point["y"] + 1
        points[2]["y"] = point["x"] * 2
        point = points[2]
    out[:2] = point["x"], point["y"]


def nested_loops(make, out, n):
    outer = inner = new_pair(make, 1, 2)
    for i in range(n):
        for _ in range(i):
            inner = turned(make, inner)
            inner[0] += outer[0]
        outer, inner = inner, outer
    out[:2], out[2:4] = outer, inner


def two_names_for_one_array(make, out, n):
    a = b = new_pair(make, 1, 2)
    for _ in range(n):
        new = turned(make, a)
        a[0] += 10
        new[1] += b[0]
        a = b = new
    out[:2] = b


def pass_on(a, b, n):
    return a if n == 0 else pass_on(b, a, n - 1)


def through_a_recursion(make, out, n):
    v = new_pair(make, 1, 2)
    for i in range(n):
        v = pass_on(turned(make, v), v, i * i // 3)
    out[:2] = v


def through_an_inner_function(make, out, n):
    v = new_pair(make, 1, 2)

    def step():
        nonlocal v
        v = turned(make, v)

    for _ in range(n):
        step()
    out[:2] = v


PROGRAMS = [
    fed_back,
    three_generations,
    best_so_far,
    kept_as_views,
    kept_as_a_record,
    nested_loops,
    two_names_for_one_array,
    through_a_recursion,
    through_an_inner_function,
]


@pytest.mark.parametrize(
    ("program", "check"), [*((program, False) for program in PROGRAMS), (three_generations, True)]
)
def test_an_array_from_an_earlier_turn_keeps_its_values(program, check):
    @cuda.jit(check=check)
    def kernel(out):
        n = cuda.grid(1)
        program(cuda.local.array, out[n], n)

    out, expected = blank(9, 6), blank(9, 6)
    kernel[1, len(out)](out)
    for n, row in enumerate(expected):
        program(np.empty, row, n)
    assert_same(out, expected)


def test_across_a_barrier():
    @cuda.jit
    def kernel(out):
        v = new_pair(cuda.local.array, cuda.threadIdx.x, 2)
        for _ in range(3):
            v = turned(cuda.local.array, v)
            cuda.syncthreads()
        out[cuda.threadIdx.x] = v

    out = blank(4, 2)
    kernel[1, 4](out)
    assert out.tolist() == [[1, -i] for i in range(4)]


def test_in_a_ufunc():
    @cuda.vectorize(["int64(int64)"])
    def first_after(turns):
        v = new_pair(cuda.local.array, 1, 2)
        for _ in range(turns):
            v = turned(cuda.local.array, v)
        return v[0]

    assert first_after(np.arange(5)).tolist() == [1, -2, -2, 1, 1]


@pytest.mark.cpu_only  # a GPU sets that much aside for every thread that it can hold
def test_an_array_that_no_later_turn_uses_takes_its_memory_once():
    @cuda.jit
    def kernel(out):
        for i in range(len(out)):
            most_of_the_limit = cuda.local.array(50_000, np.int64)
            most_of_the_limit[i] = i
        out[0] = most_of_the_limit[len(out) - 1]

    out = blank(3)
    kernel[1, 1](out)
    assert out[0] == 2


@pytest.mark.parametrize("make", [cuda.shared.array, cuda.local.array])
def test_a_size_that_is_not_a_constant_points_to_dynamic_shared_memory(make):
    def kernel(out):
        out[0] = make((2, len(out)), np.float32).size

    with pytest.raises(TypingError, match=r"(?s)must be a constant.*hint:.*cuda\.shared\.array\(0, dtype\)"):
        cuda.jit(kernel)[1, 1](blank(2))
