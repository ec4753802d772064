"""Each row of docs/limits.md: what is at the limit works, and one more is refused in the way that it says."""

import builtins
import collections
import pathlib
import re

import numpy as np
import pytest

import heddle
from heddle import cuda, errors

PAGE = (pathlib.Path(__file__).parents[2] / "docs" / "limits.md").read_text()
ROWS = re.findall(r"^\| ([^|]+) \| ([\d,]+) \| (.+) \|$", PAGE, re.MULTILINE)
SIZES = ("Python operations", "Machine instructions")  # which no program meets exactly


def function_of(source, **names):
    exec(source, names := {"cuda": cuda, "np": np, **names})
    return names["kernel"]


def typed(body, before=""):
    cuda.jit("(int64[:], int64)")(function_of(f"{before}\ndef kernel(a, i):\n    {body}"))


@cuda.jit
def anything(*args):
    pass


def nested(depth):
    return "(" * depth + "i" + ",)" * depth


def nested_descr(depth):
    descr = "<f4"
    for _ in range(depth):
        descr = [("x", descr)]
    cuda.from_cuda_array_interface({"shape": (0,), "typestr": "|V4", "descr": descr, "data": (0, False)})


def calls(depth):
    chain = "\n".join(f"def f{k}(i): return f{k + 1}(i)" for k in range(1, depth))
    typed("a[0] = f1(i)", f"{chain}\ndef f{depth}(i): return i")


def descend(n):
    return descend(n - 1) + 1 if n else 0


@cuda.jit(debug=True, opt=False)
def recursing(out, n):
    out[0] = descend(n)


@cuda.jit(debug=True)
def storing(a):
    doubled = a * 2
    a[0] = 0
    a += doubled


def ufunc_of(layout, count):
    kernel = function_of(f"def kernel({', '.join(f'x{k}' for k in range(count))}): return")
    return heddle.guvectorize(layout)(kernel) if layout else heddle.vectorize(kernel)


def in_two_arrays(space, size):
    typed(f"s = cuda.{space}.array(8, np.uint8); t = cuda.{space}.array({size - 8}, np.uint8); s[i] = t[i]")


def in_grid(grid):
    """On the CPU, so many blocks would take long."""
    (anything[grid, 1] if np.prod(grid) != 2**31 - 1 or cuda.get_current_device().is_gpu else tuple)()


# By the start of a row: each way to use n of it.
USES = {
    "Axes": [
        lambda n: cuda.device_array((1,) * n),
        lambda n: typed(f"cuda.local.array({(1,) * n}, int)"),
        lambda n: typed(f"a[{'None, ' * (n - 1)}]"),
    ],
    "Values": [lambda n: anything.specialize(np.zeros((1, 1)), *[1] * (n - 7))],
    "Nesting of tuples": [
        lambda n: cuda.jit(lambda t: None).specialize(eval(nested(n - 1), {"i": 1})),
        lambda n: typed(f"t = {nested(n)}"),
        lambda n: typed("t = T[0]", f"i = 1; T = {nested(n)}"),
    ],
    "Items": [
        lambda n: typed(f"t = ({'i, ' * 20}) + T", f"T = (1,) * {n - 21}"),
        lambda n: typed("a[0] = T[i]", f"T = (1,) * {n - 1}"),
    ],
    "Nesting of records": [nested_descr],
    "Nesting of calls": [calls],
    "Depth": [lambda n: recursing[1, 1](np.zeros(1), n)],
    "Bytes of static": [lambda n: in_two_arrays("shared", n)],
    "Bytes of a thread": [lambda n: in_two_arrays("local", n)],
    "Elements": [lambda n: storing[1, 1](np.zeros(n))],
    "Operands": [lambda n: ufunc_of(None, n - 1), lambda n: ufunc_of("()," * (n - 2) + "()->()", n)],
    "Core axes": [lambda n: ufunc_of(f"({'n,' * (n - 2)}n)->(n)", 2)],
    "Threads": [lambda n: anything[1, n]()],
    "Blocks along x": [in_grid],
    "Blocks along y": [lambda n: in_grid((1, n)), lambda n: in_grid((1, 1, n))],
}


@pytest.mark.parametrize(("what", "limit", "past"), [row for row in ROWS if not row[0].startswith(SIZES)])
def test_each_limit_is_exact(what, limit, past):
    limit = int(limit.replace(",", ""))
    classes = tuple(
        getattr(errors, name, None) or getattr(builtins, name) for name in re.findall(r"`(\w+)`", past)
    )
    (uses,) = (uses for start, uses in USES.items() if what.startswith(start))
    for use in uses:
        use(limit)
        with pytest.raises(classes, match=rf"\b{limit}\b"):
            use(limit + 1)


def test_every_limit_is_in_the_table():
    assert len(ROWS) == len(USES) + len(SIZES)


def test_calls_that_double_are_refused_even_if_they_leave_no_code():
    steps, instructions = (limit.replace(",", "") for what, limit, _ in ROWS if what.startswith(SIZES))
    doubling = "\n".join(f"def f{k}(): return f{k + 1}() + f{k + 1}()" for k in range(60))
    with pytest.raises(
        errors.UnsupportedError, match=f"may have {steps} Python .* {instructions} instructions"
    ):
        typed("a[0] = f0()", f"{doubling}\ndef f60(): return 1")


def test_a_kernel_of_ten_thousand_lines_is_within_the_limits():
    lines = [
        "for item in (i, 0.5):",
        "    if a[i] > item: return",
        "    cuda.syncthreads()",
        "a[i] += 1",
    ] * 2500
    kernel = cuda.jit("(int64[:], int64)")(function_of("\n    ".join(["def kernel(a, i):", *lines])))
    assert "#line 10001" in kernel.inspect_source(kernel.signatures[0])


def test_objects_that_contain_themselves_are_refused():
    looped, Node = [], collections.namedtuple("Node", "next", defaults=[None])
    looped.append(looped)
    Node._field_defaults["next"] = Node()
    with pytest.raises(errors.TypingError, match="ragged"):
        anything[1, 1](looped)
    for value in (looped, Node):
        with pytest.raises(errors.TypingError, match="32 deep"):
            cuda.jit("(int64[:],)")(function_of("def kernel(a): a[0] = value[0]", value=value))
