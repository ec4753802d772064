"""Loops whose start or limit is a negation, which ptxas can unroll wrongly."""

import itertools

import numpy as np
import pytest

from heddle import cuda
from support import assert_same

DOWN = [
    "0, -k",
    "0, 0 - k",
    "0, k * -1",
    "0, -2 * k",
    "0, ~k",
    "3, 3 - k",
    "n, n - k",
    "k, -k",
    "k, 0",
    "-k, -9",
    "-n, -n - k",
]
UP = ["-k, 0", "-k, k + 1", "-9, -k", "-k, -1", "n - k, n", "0, 9 - k", "0, n - k", "-n, -k"]
RANGES = [(ends, -1) for ends in DOWN] + [(ends, 1) for ends in UP] + [("0, -k", -2), ("-9, -k", 2)]
LOOPS = {
    "for": "for c in range(first, last, {step}):\n        {body}",
    "while": "c = first\n    while c {order} last:\n        c += {step}\n        {body}",
    "inclusive": "c = first\n    while c {order}= last:\n        c += {step}\n        {body}",
}


@pytest.mark.gpu_only
@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("count", ["a[i] % 5", "a[i] & 7", "a[i]", "np.int64(a[i]) * n % 7"])
def test_each_turn_runs(loop, count):
    lines = ["def kernel(a, n, out, i):", f"    k = {count}"]
    for row, ((ends, step), body) in enumerate(itertools.product(RANGES, ["y *= n", "y = y * 3 + c"])):
        text = LOOPS[loop].format(step=step, body=body, order="<" if step > 0 else ">")
        lines += [f"    first, last = {ends}", "    y = i + 1", f"    {text}", f"    out[{row}, i] = y"]
    scope = {"np": np}
    exec("\n".join(lines), scope)
    function, a = scope["kernel"], np.arange(9, dtype=np.int32)
    expected = np.zeros((2 * len(RANGES), len(a)), np.int64)
    for i in range(len(a)):
        function(a.tolist(), 5, expected, i)
    for opt in True, False:
        out = np.zeros_like(expected)
        cuda.jit(lambda a, n, out: function(a, n, out, cuda.grid(1)), opt=opt)[1, len(a)](a, 5, out)
        wrong = [RANGES[row // 2] for row in np.flatnonzero((out != expected).any(axis=1))]
        assert_same(out, expected, f"with opt={opt}, in {wrong}")
