"""Closures, lambdas, recursion, `**`, and loops over tuples of mixed types."""

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import HeddleWarning, TypingError, UnsupportedError
from support import apply, blank, counting, returns_as_in_python, writes_as_in_python


def twice(function, x):
    return function(function(x))


@returns_as_in_python([0, 1, 5], [-2, 3])
def test_an_inner_function_sees_variables_as_they_are_when_it_is_called(n, step):
    def advance(x: int, by=step + 1, *, scale=2) -> int:
        return x * scale + by + i + later(x)

    def later(x):
        return twice(lambda y: y + n, x)

    total = 0
    for i in range(n):  # noqa: B007
        total += advance(total) - advance(1, scale=3)
        step = 100
    return total


def make_scaler(factor):
    def scale(x):
        return x * factor

    factor += 1
    return scale


@returns_as_in_python([0, 4], [1.5, -2.0])
def test_a_returned_function_keeps_its_own_variables(a, x):
    first, second = make_scaler(a), make_scaler(10)
    chosen = first if x > 0 else second
    return first(x) + 100 * chosen(1)


def blend(a, b=1, *, c=2):
    return 100 * a + 10 * b + c


@returns_as_in_python([3], [4])
def test_dicts_unpack_into_keywords(x, y):
    options = {"c": x, "b": y}
    return blend(1, **options) + blend(*(x,), c=y) + blend(**{**options, "a": 2, "c": 0})


@returns_as_in_python(range(-2, 6), [0, 3])
def test_an_inner_function_changes_nonlocals(n, limit):
    total, calls = 0, 0

    def doubled():
        return 2 * total

    def add(x):
        nonlocal total, calls, last
        calls += 1
        if x == limit:
            return -1
        for _ in range(x):
            total += 0.5
            total += doubled()
        last = x
        return None

    for i in range(n):
        if add(*(i,)) is None and total > 1000:
            break
    before = total + (add(1) or 0) + total
    if n == 99:
        last = 0
    return before + 7 * calls + doubled() + last


def recursing(x):
    def bump(n):
        nonlocal x
        x += 1
        if n:
            bump(n - 1)

    bump(x)
    return x


def passed_on(x):
    def bump():
        nonlocal x
        x += 1

    (lambda: bump())()
    return x


def counter(count):
    def bump(x):
        nonlocal count
        count += x
        return count

    return bump


@pytest.mark.parametrize("function", [recursing, passed_on, counter(0), lambda x: counter(x)(1)])
def test_a_nonlocal_changes_only_in_a_call_by_its_owner(function):
    with pytest.raises(UnsupportedError, match=r"nonlocal variable .* direct call"):
        apply(function, [1], dtype=int)


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def ackermann(m, n):
    if m == 0:
        return n + 1
    return ackermann(m - 1, 1 if n == 0 else ackermann(m, n - 1))


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1) and fibonacci(3) == 2


def halves(n):
    """Its result widens from an integer to a float, and it recurses from within a loop."""
    total = 0
    for k in range(n):
        total += halves(k) / 2 + k
    return total


def outer(n):
    return 1 if n <= 0 else inner(n, 2) + n


def inner(n, turns):
    return outer(n - 1) * 2 if turns == 0 else inner(n, turns - 1) + turns


@returns_as_in_python([0, 1, 2, 7, 10])
def test_recursion(n):
    def factorial(k):
        return 1 if k < 2 else k * factorial(k - 1) + n

    return fibonacci(n) + ackermann(2, n) + 1000 * is_even(n) + halves(n) + outer(n) + factorial(n)


def merge_sort(items, spare):
    """Leaves them sorted in `spare`. The two arrays change places at each level."""
    if len(items) < 2:
        return
    middle = len(items) // 2
    merge_sort(spare[:middle], items[:middle])
    merge_sort(spare[middle:], items[middle:])
    i, j = 0, middle
    for k in range(len(items)):
        first = j == len(items) or (i < middle and items[i] <= items[j])
        spare[k] = items[i if first else j]
        i, j = i + first, j + (not first)


@writes_as_in_python(counting(21) * 8 % 23, counting(21) * 8 % 23)
def test_recursion_on_views(items, spare):
    merge_sort(items, spare)


def test_recursion_across_barriers():
    @cuda.jit("int64(int64[:], int64)", device=True)
    def fold(common, width):
        i = cuda.threadIdx.x
        own = common[i]
        if width == 0:
            return 0
        if i < width:
            common[i] += common[i + width]
        cuda.syncthreads()
        return fold(common, width // 2) + own

    @cuda.jit
    def kernel(common, out):
        out[cuda.threadIdx.x] = fold(common, 4)

    common, out = counting(8), blank(8)
    kernel[1, 8](common, out)
    assert (common[0], out.tolist()) == (
        36,
        [1 + 6 + 16, 2 + 8 + 20, 3 + 10 + 10, 4 + 12 + 12, 15, 18, 21, 24],
    )


def depth_of(n):
    return 0 if n == 0 else 1 + depth_of(n - 1)


def test_recursion_that_goes_too_deep_ends_only_its_thread():
    with pytest.warns(HeddleWarning, match="RecursionError"):
        assert apply(depth_of, [128, 129, -1, 3], dtype=int).tolist() == [128, 99, 99, 3]


def endless(n):
    return endless(n + 1)


def nest(n):
    return None if n == 0 else (n, nest(n - 1))


def with_scratch(n):
    scratch = cuda.local.array(1, np.int64)
    scratch[0] = n
    return 0 if n == 0 else with_scratch(n - 1) + scratch[0]


@pytest.mark.parametrize(
    ("function", "message"),
    [(endless, "runaway"), (nest, "does not converge"), (with_scratch, "local array")],
)
def test_recursion_that_cannot_be_compiled(function, message):
    with pytest.raises((TypingError, UnsupportedError), match=message):
        apply(function, [1], dtype=int)


@writes_as_in_python((counting(3), 2**60 + 1, counting(2, 2, dtype=float), None, 7, 8), blank(6))
def test_a_loop_over_mixed_items_keeps_the_type_of_each(items, out):
    for i, item in enumerate(items):
        if item is None:
            continue
        for part in (item, 1):
            out[i] += int(np.sum(part))
        if out[i] == 107:
            break
    else:
        out[0] = 0
