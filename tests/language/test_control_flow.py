"""Branches, loops and boolean expressions, with the interpreter as the reference."""

import numpy as np
import pytest

from heddle import cuda
from support import apply, assert_same, blank, counting, returns_as_in_python, writes_as_in_python

SMALL = range(-6, 9)
STEPS = [-5, -2, -1, 1, 2, 3, 7]
REALS = [-2.5, -0.0, 0.0, 1.0, 3.25, float("inf"), float("nan")]


@returns_as_in_python(SMALL, SMALL)
def test_if_elif_else(a, b):
    if a < b:
        result = 1
    elif a == b:
        result = 2
    elif a > 2 * b:
        result = a - b
    else:
        result = 4
    return result * 10


@returns_as_in_python(SMALL, SMALL)
def test_early_returns(a, b):
    if a > 0:
        if b > 0:
            return a * b
        a += 1
    if not b:
        return -1
    return a + b


@returns_as_in_python(SMALL, SMALL, [-1, 0, 4])
def test_conditional_expressions(a, b, c):
    return (a if c else b) + (100 if a > b else 200 if a == b else 300)


@returns_as_in_python([-1, 0, 2], [0, 3], [0, 5])
def test_and_or_give_an_operand(a, b, c):
    return (a and b) + 10 * (a or b) + 100 * ((a and b) or c) + 1000 * (a or (b and c))


@returns_as_in_python(SMALL, SMALL, [-2, 0, 3])
def test_chained_comparisons(a, b, c):
    inside = a < b <= c
    if a != b == c or not (0 <= a < b < 7):
        return inside + 2
    return inside + 4


@returns_as_in_python(REALS, REALS)
def test_comparisons_with_nan_are_not_inverted(a, b):
    result = 0
    if not a < b:
        result += 1
    if not a >= b:
        result += 2
    if a != b:
        result += 4
    if a:
        result += 8
    return result


@writes_as_in_python(np.zeros(4, np.int64), 0, 1)
def test_short_circuits_skip_side_effects(calls, no, yes):
    calls[3] = (no and mark(calls, 0)) + (yes or mark(calls, 1)) + (yes and mark(calls, 2))


def mark(calls, index):
    calls[index] += 1
    return 7


@returns_as_in_python(range(1, 60))
def test_while(n):
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@returns_as_in_python(SMALL, SMALL)
def test_while_true_with_break_and_continue(a, b):
    total = 0
    while True:
        a += 1
        if a > 10:
            break
        if a == b:
            continue
        total += a
    return total


@returns_as_in_python(SMALL, SMALL)
def test_while_with_compound_test_and_else(a, b):
    while a < 5 and (b > 0 or a < 0):
        a += 1
        b -= 1
        if a == b:
            break
    else:
        return -100 + a
    return b


@returns_as_in_python(SMALL, SMALL, STEPS)
def test_range_with_any_step(start, stop, step):
    digest = len(range(start, stop, step))
    for i in range(start, stop, step):
        digest = digest * 3 + i
    return digest


@returns_as_in_python(SMALL, SMALL)
def test_range_with_constant_steps(a, b):
    digest = 0
    for i in range(a):
        digest += i
    for i in range(a, b):
        digest = digest * 2 + i
    for i in range(a, b, -3):
        digest = digest * 5 + i
    return digest


@returns_as_in_python([2**63 - 10, 2**63 - 2], [1, 3, 2**62])
def test_range_ends_at_the_largest_integer(start, step):
    trips = 0
    for _ in range(start, 2**63 - 1, step):
        trips += 1
    for _ in range(-start, -(2**63), -step):
        trips += 100
    return trips


@returns_as_in_python(SMALL, SMALL)
def test_range_is_fixed_when_the_loop_starts(n, step):
    total = 0
    for i in range(n):
        n += 1
        total += i
        i += step
        total += i
    return total + n


@returns_as_in_python(SMALL)
def test_loop_variable_outlives_the_loop(n):
    i = -50
    for i in range(n):
        if i == 5:
            break
    return i


@returns_as_in_python(range(2, 40))
def test_for_else(n):
    for divisor in range(2, n):
        if n % divisor == 0:
            break
    else:
        return 0
    return divisor


@returns_as_in_python(SMALL, SMALL)
def test_nested_loops_leave_only_the_inner_one(a, b):
    total = 0
    for i in range(a):
        if i == 2:
            continue
        for j in range(b):
            if j > i:
                break
            if (i + j) % 3 == 0:
                continue
            if i * j == 20:
                return -total
            total += 10 * i + j
        total += 1000
    return total


@returns_as_in_python(range(7))
def test_loop_variables_change_at_once(n):
    a, b, c = 1, 2, 3
    before = 0
    for _ in range(n):
        before = a
        a, b, c = b, c, a
    return 1000 * before + 100 * a + 10 * b + c


@returns_as_in_python(SMALL)
def test_range_as_a_value(n):
    steps = range(1, n, 2)
    total = steps.start + steps.stop + steps.step
    for i in steps:
        for j in steps:
            total += i * j
    return total


@returns_as_in_python(SMALL)
def test_assignment_expression(n):
    total = 0
    while (n := n - 2) > 0:
        total += n
    return total + n


@returns_as_in_python(SMALL, [1, 2, 3])
def test_augmented_and_chained_assignment(a, b):
    x = y = a
    x += b
    x *= 7
    x -= y
    x <<= b
    x //= 3
    x %= 101
    x **= 2
    x >>= 1
    x ^= 0x55
    x |= b
    x &= ~4
    del y
    return x / 2


@returns_as_in_python(SMALL)
def test_membership(n):
    return (n in (1, 2, 7)) + 2 * (n not in [0, -3]) + 4 * (n in (n + 1, 4))


@returns_as_in_python(range(-2, 3))
def test_identity_of_small_integers(n):
    zero = 0
    return (n is zero) + 2 * (n is True) + 4 * ((n > 0) is not False)


@returns_as_in_python(REALS)
def test_floats_from_words(x):
    return (
        (x < float("Infinity"))
        + 2 * (x == float("3.25"))
        + 4 * (x != float("NaN"))
        + np.float32(x > 0).item()
    )


@returns_as_in_python(SMALL)
def test_match_on_literals(n):
    match n:
        case 0:
            return 10
        case 1 | 2:
            return 20
        case _ if n < 0:
            return 30
    return 40


@returns_as_in_python(SMALL)
def test_a_variable_may_change_type(n):
    x = n > 0
    x = x + n
    x = x / 4
    x = (x, n)
    return x[0] + x[1]


@returns_as_in_python(SMALL)
def test_a_loop_widens_its_accumulator(n):
    total = previous = 0
    for _ in range(n):
        previous = total
        total += 0.25
    return total + previous


@returns_as_in_python(SMALL)
def test_a_while_widens_a_variable_after_a_continue(n):
    total = 0
    while n > 0:
        n -= 1
        if n == 3:
            total = 0
            continue
        total += 0.5
    return total


@returns_as_in_python(SMALL)
def test_an_unrolled_loop_that_ends_in_a_break(n):
    for bound in (1, 2.5, 4):
        if n > bound:
            continue
        break
    n += bound
    return n * n + bound


@returns_as_in_python(SMALL)
def test_a_value_that_may_be_none(n):
    found = None
    for i in range(n):
        if i * i > n:
            found = i
            break
    return -1 if found is None else found + 100


@writes_as_in_python(counting(3, 4), blank(2))
def test_loops_over_arrays_and_tuples(table, out):
    out[0] = out[1] = 0
    for row in table:
        for x in row:
            out[0] = out[0] * 2 + x
    for dy, dx in ((0, 1), (2, 3), (-1, -2)):
        out[1] = out[1] * 20 + table[dy, dx]


def test_long_function_needs_extended_jumps():
    body = "".join(f"        if (x + i) % {k + 2} == 0: total += {k * 1000}\n" for k in range(300))
    namespace = {}
    exec(f"def f(x):\n    total = 0\n    for i in range(3):\n{body}    return total", namespace)
    inputs = range(40)
    assert_same(apply(namespace["f"], inputs, dtype=np.int64), [namespace["f"](x) for x in inputs])


def test_a_variable_that_was_never_assigned_reads_zero():
    def last(n):
        for i in range(5, n):  # noqa: B007
            pass
        return i

    assert_same(apply(last, [0, 8], dtype=np.int64), [0, 7])


@pytest.mark.parametrize("shape", [(4,), (2, 2)])
def test_branches_on_constants_are_pruned_before_typing(shape):
    @cuda.jit
    def first(a, scale, out):
        x = a[0] if a.ndim == 1 else a[0, 0]
        if scale is not None:
            x *= scale[0]
        out[0] = x

    out = blank(1)
    first[1, 1](counting(*shape) + 4, None, out)
    assert out[0] == 5
    first[1, 1](counting(*shape) + 4, np.array([3]), out)
    assert out[0] == 15


def test_threads_return_independently():
    @cuda.jit
    def odd_squares(out):
        i = cuda.grid(1)
        if i >= out.size or i % 2 == 0:
            return
        out[i] = i * i

    out = blank(70)
    odd_squares[3, 32](out)
    assert_same(out, [i * i if i % 2 else 99 for i in range(70)])
