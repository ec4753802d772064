"""CPython compiles calls, tuples and dicts in other ways once they are long.

None may change a result, and the compiler's memory must grow no faster than they do.
"""

import collections
import subprocess
import sys

import numpy as np
import pytest

import heddle.warp as wp
from heddle import cuda
from heddle.errors import TypingError

LENGTHS = [15, 16, 17, 31, 35]


def each(pattern, count, between=", "):
    return between.join(pattern.replace("#", str(k)) for k in range(count))


def programs(n):
    """Bodies of a kernel `(out, x)`, with what they need before it."""
    weighed = each("p# * (# + 1)", n, " + ")
    callee = f"def f({each('p#', n)}): return {weighed}"
    backwards = ", ".join(f"p{k}=x + {k}" for k in reversed(range(n)))
    entries = each("'p#': x * #", n)
    return [
        (callee, f"out[0] = f({each('x + #', n)})"),
        (callee, f"out[0] = f({backwards})"),
        (callee, f"out[0] = f({each('p#=(# if x > # else -x)', n)})"),
        (callee, f"out[0] = f(**{{{entries}}})"),
        (f"def f(a, b, {each('p#', n)}): return a - b + {weighed}", f"out[0] = f(x, *(2,), {backwards})"),
        (f"def f(a, {each('p#=#', n)}): return a + {weighed}", "out[0] = f(x, p3=x)"),
        ("", f"def f({each('p#=x + #', n)}): return {weighed}\n    out[0] = f(1)"),
        ("", f"def f(*, {each('p#=x + #', n)}): return {weighed}\n    out[0] = f(p1=1)"),
        (f"P = namedtuple('P', '{each('p#', n)}')", f"out[0] = P({backwards})[x]"),
        ("", f"out[0] = ({each('x * #', n)})[x] + [{each('x - #', n)}][-x] + max({each('x ^ #', n)})"),
        ("", f"out[0] = ({each('(x, #)', n)})[x][1] + [{each('#', n)}][x]"),
        ("", f"d = {{{entries}, 'p1': 7}}\n    out[0] = d['p1'] + d['p{n - 1}'] + len(d)"),
        ("", f"{each('p#', n)} = {each('x + #', n)}\n    for i in range(x): out[0] += {weighed}"),
        (each("g# = # * 1000", n, "\n"), f"if x and x > 1: out[0] = {each('g# + #.5', n, ' + ')}"),
    ]


def function_of(before, body):
    exec(f"{before}\ndef kernel(out, x):\n    {body}", names := {"namedtuple": collections.namedtuple})
    return names["kernel"]


@pytest.mark.parametrize("n", LENGTHS)
def test_long_constructs_are_as_in_python(n):
    functions = [function_of(*program) for program in programs(n)]
    expected, actual = np.zeros((2, len(functions), 1))
    for function, row in zip(functions, expected, strict=True):
        function(row, 5)
    calls = each("f#(out[#], x)", len(functions), "; ")
    exec(f"def kernel(out, x): {calls}", names := {f"f{k}": f for k, f in enumerate(functions)})
    cuda.jit(names["kernel"])[1, 1](actual, 5)
    assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize("n", [16, 35])
def test_long_calls_in_warps_dialect(n):
    source = f"""
@wp.func
def f({each("p#: int", n)}): return {each("p# * (# + 1)", n, " + ")}
@wp.kernel
def kernel(out: wp.array[int], x: int):
    out[0] = f({", ".join(f"p{k}=x + {k}" for k in reversed(range(n)))})
    out[1] = f({each("x + #", n)})
"""
    exec(source, names := {"wp": wp})
    out = wp.zeros(2, dtype=int)
    wp.launch(names["kernel"], 1, [out, 5])
    assert out.numpy().tolist() == [sum((5 + k) * (k + 1) for k in range(n))] * 2


@pytest.mark.parametrize("n", [16, 35])
def test_long_calls_that_change_an_argument(n):
    source = f"""
@wp.func
def f(first: wp.ref[int], {each("p#: int", n)}, last: wp.ref[int]):
    first += p1
    last += p2
@wp.kernel
def kernel(out: wp.array[int], x: int):
    a = x
    f(a, {each("p#=x + #", n)}, last=out[1])
    f(out[2], {each("x * #", n)}, a)
    f(last=a, {each("p#=#", n)}, first=out[3])
    out[0] = a
"""
    exec(source, names := {"wp": wp})
    out = wp.zeros(4, dtype=int)
    wp.launch(names["kernel"], 1, [out, 5])
    assert out.numpy().tolist() == [23, 7, 5, 1]


def test_a_keyword_that_comes_twice_is_refused():
    kernel = function_of("def f(a): return a", "out[0] = f(a=1, **{'a': 2})")
    with pytest.raises(TypingError, match="two values for the keyword 'a'"):
        cuda.jit("(float64[:], int64)")(kernel)


def test_tuples_that_share_their_start_stay_apart():
    body = (
        "t = (x,) + (1,)\n    u, v = t + (2,), t + (3.5,)\n    w = u + u\n    out[0] = sum(t + u + v + w + t)"
    )
    kernel, expected, actual = function_of("", body), np.zeros(1), np.zeros(1)
    kernel(expected, 5)
    cuda.jit(kernel)[1, 1](actual, 5)
    assert actual == expected


PEAK = """
import re, sys
from heddle import cuda
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
for n in (1, 3000):
    exec("def kernel(a):\\n " + eval(sys.argv[1]))
    before = peak()
    cuda.jit("(float64[::1],)", device=True)(kernel)
print(peak() - before)
"""


@pytest.mark.parametrize(
    "body",
    [
        r"'for x, y in zip(a, a): a[0] += x * y\n ' * (n // 3 + 1)",
        r"'for x in a.flat: a[0] += x\n for x in reversed((1, 2)): a[0] += x\n ' * (n // 6 + 1)",
        r"f'a[0] = len((a[0],) * {n})'",
        r"'a[0] = len((' + 'a[0], ' * n + '))'",
        r"'t = ()\n ' + 't += (a[0],)\n ' * n",
    ],
)
def test_memory_is_modest(body):
    kibibytes = int(subprocess.check_output([sys.executable, "-c", PEAK, body]))
    assert kibibytes < 100 << 10
