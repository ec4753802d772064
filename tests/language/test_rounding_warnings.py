"""A uint64 that meets a signed integer becomes float64, as in numba. heddle warns, once, at the line."""

import warnings

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import NumbaTypeSafetyWarning

HELPERS = """
def either(u, c):
    if c:
        return u
    return 0  # in a callee
def count_up(n, u):
    if n == 0:
        return u
    return count_up(n - 1, u) + 1  # in a recursion
"""


def warnings_of(body):
    """The source's lines that are warned of, when a kernel is compiled for two signatures."""
    lines = [
        *HELPERS.splitlines(),
        "def kernel(out, u, s, n):",
        *(f"    {line}" for line in body.split("\n")),
    ]
    exec("\n".join(lines), names := {"cuda": cuda, "np": np})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        cuda.jit([f"({out}[:], uint64[:], int64[:], int32)" for out in ("uint64", "float64")])(
            names["kernel"]
        )
    for each in caught:
        assert each.category is NumbaTypeSafetyWarning
        assert f"line {each.lineno}," in str(each.message)
        assert "np.uint64" in str(each.message)
    return [lines[each.lineno - 1] for each in caught]


@pytest.mark.parametrize(
    "body",
    [
        "z = u[0]\nif z > 7:\n    z -= 7  # here\n    out[1] = 1\nout[0] = z",
        "z = 0\nif n:\n    z = u[0]  # here\nout[0] = z",
        "v = u[0]\nz = n\nif n:\n    z = v  # here\nout[0] = z",
        "h = u[0]\nfor i in range(n):\n    h = h * 31 + i  # here\n    out[1] = 1\nout[0] = h",
        "h = u[0]\nwhile h > 1:\n    h //= 3  # here\nout[0] = h",
        "best = 0\nfor x in u:\n    best = max(best, x)  # here\nout[0] = best",
        "out[0] = (u[0] if n else -1) + out[1] * out[2]  # here",
        "out[0] = u[0] or s[0]  # here",
        "out[0] = s[0] and u[0]  # here",
        "out[0] = min(u[0], 5)  # here",
        "out[0] = np.maximum(u[0], s[0])  # here",
        "out[0] = np.add(n, u[0])  # here",
        "out[0] = max(np.uint8(u[0]) - np.uint8(u[1]), 0)  # here",
        "out[0] = max(np.uint8(u[0]) + np.uint8(u[1]), 0, s[0])  # here",
        "h = 1\nfor x in u:\n    h = max(h * 31, np.uint8(x) + np.uint8(x))  # here\nout[0] = h",
        "out[0] = max((s[0], u[0], u[1]))  # here",
        "out[0] = cuda.selp(n, u[0], 1)  # here",
        "out[0] = (u[0], s[0])[n]  # here",
        "t = 1.5, u[0]\nif n:\n    t = 2.5, s[0]  # here\nout[0] = t[1]",
        "z = u[0] if n else None\nif s[0]:\n    z = s[1]  # here\nout[0] = z",
        "out[0] = u[0] == s[0]  # here",
        "out[0] = u[0] >= 2**61 - 1  # here",
        "out[0] = u[0] < s[0] * n  # here",
        "out[0] = (u[0], 1) < (s[0], 2)  # here",
        "out[0] = u[0] in (s[0], s[1])  # here",
        "h = 1\nfor i in range(n):\n    h = h * 31\nout[0] = u[0] == h  # here",
        "for item in (1, 1.5, 2):\n    out[0] += u[0] == s[0]  # here",
    ],
)
def test_rounding_is_told_once_at_its_line(body):
    (line,) = warnings_of(body)
    assert line.endswith("# here")


@pytest.mark.parametrize(
    ("call", "where"), [("either(u[0], n)", "callee"), ("count_up(n, u[0])", "recursion")]
)
def test_results_that_round(call, where):
    (line,) = warnings_of(f"out[0] = {call}\nout[1] = {call}")
    assert line.endswith(where)


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = u[0] + 1",
        "out[0] = np.divide(u[0], s[0]) + np.clip(u[0], s[0], 0.5)",
        "out[0] = min(np.uint8(u[0]) + np.uint8(u[1]), 255)",
        "out[0] = (np.uint8(u[0]) * np.uint8(u[1]) if n else 0) * out[1] + out[2]",
        "best = 0\nfor x in u:\n    best = max(best, np.uint8(x) * np.uint8(x))\nout[0] = best",
        "total = 0\nfor x in u:\n    total += x\nout[0] = total",
        "z = u[0]\nif z > 7:\n    z -= np.uint64(7)\nout[0] = z",
        "z = u[0]\nout[0] = z\nif n:\n    z = 1\n    out[1] = z",
        "out[0] = u[0] if n else 0.5",
        "out[0] = u[0] if n > 1 else 1 if n else 0.5",
        "for item in (u[0], s[0]):\n    out[0] += item",
        "out[0] = u[0] == 0 or u[0] < 2**53 - 1 or u[0] > -1",
        "out[0] = u[0] < n",
        "out[0] = u[0] < s.size or u[0] == len(u) * s.shape[0] - 1",
        "for i in range(cuda.grid(1), s[0], cuda.gridsize(1)):\n    out[0] += u[0] == i",
        "i = 0\nwhile i < u[0]:\n    i += 1\nout[0] = i",
        "for i in range(u[0]):\n    out[0] += i < s[0]",
        "out[0] = u[0] == s[0] & 0xFFFF or u[0] >> 32 == s[0] or u[0] == s[0] % 1000",
        "out[0] = np.uint32(u[0]) + np.uint32(u[1]) == s[0]",
        "out[0] = u.sum() + u.max() + max(u) + sum(u) + np.maximum(u[0], 1) + u.argmin() + (3 in u)",
    ],
)
def test_harmless_meetings_are_quiet(body):
    assert warnings_of(body) == []


def test_the_result_stays_numbas():
    @cuda.jit
    def kernel(out, u):
        # Some Pythons copy a short last statement into both branches, where nothing then meets.
        out[0] = (u[0] if out[0] else 0) * np.uint64(u.size)

    out = np.ones(1, np.uint64)
    with pytest.warns(NumbaTypeSafetyWarning, match="this value mixes uint64 and int64"):
        kernel[1, 1](out, np.array([2**60 + 1], np.uint64))
    assert out[0] == 2**60


@pytest.mark.parametrize("signatures", [(), (["uint64(uint64)"],)])
def test_a_ufunc_warns_once(signatures):
    with pytest.warns(NumbaTypeSafetyWarning, match=r"max\(\) mixes") as caught:
        ufunc = heddle.vectorize(*signatures)(lambda x: max(x, 3))
        for shape in (4, (2, 3)):
            assert (ufunc(np.ones(shape, np.uint64)) == 3).all()
    assert len(caught) == 1


def test_a_warning_that_is_an_error_comes_at_every_launch():
    @cuda.jit
    def kernel(u):
        u[0] = min(u[0], 1)

    for _ in range(2):
        with pytest.raises(NumbaTypeSafetyWarning):
            kernel[1, 1](np.ones(1, np.uint64))
