"""A division by a loop's invariant goes through its reciprocal, and gives the same bits."""

import numpy as np
import pytest

from heddle import cuda
from support import assert_same
from trials import magnified, remarks, run


def near_ties(divisors, count):
    """For each divisor, dividends whose quotients lie as near as any can to where the rounding changes."""
    bits = np.finfo(divisors.dtype).nmant + 1
    rows = []
    for divisor in divisors:
        whole = int(np.ldexp(divisor, bits - 1))
        inverse, row = pow(whole, -1, 2 ** (bits + 1)), []
        for gap in range(1 - count, count, 2):
            tie = gap * inverse % 2 ** (bits + 1)
            row.append((tie * whole - gap) >> (bits + 1))
        rows.append(row)
    return np.array(rows, divisors.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_quotient_is_rounded_correctly(dtype):
    @cuda.jit
    def kernel(dividends, divisors, out):
        i = cuda.grid(1)
        divisor = divisors[i]
        for k in range(out.shape[1]):
            out[i, k] = dividends[i, k] / divisor

    rng, info = np.random.default_rng(0), np.finfo(dtype)
    below_two = 2 - np.arange(1, 9, dtype=dtype) * info.eps
    special = np.array([0, -0.0, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, -1], dtype)
    odd = (1 + (2 * rng.integers(0, 2 ** (info.nmant - 1), 2032) + 1) * float(info.eps)).astype(dtype)
    divisors = np.concatenate([odd, below_two, special])
    dividends = np.tile(np.concatenate([below_two, special, 1 + rng.random(32).astype(dtype)]), (2048, 1))
    dividends[: len(odd), -16:] = near_ties(odd, 16)
    with np.errstate(all="ignore"):
        scaled = slice(1024, 2000)
        dividends[scaled] = np.ldexp(
            dividends[scaled], rng.integers(info.minexp - 60, info.maxexp, (976, 48))
        )
        divisors[scaled] = np.ldexp(-divisors[scaled], rng.integers(info.minexp // 3, info.maxexp // 3, 976))
        wanted = dividends / divisors[:, None]
    with magnified(4096):
        got = run(kernel, (16, 128), (dividends, divisors, np.zeros_like(dividends)))[-1]
        assert "reciprocal" in remarks(kernel)
    assert_same(got, wanted)
    assert_same(np.signbit(got[wanted == 0]), np.signbit(wanted[wanted == 0]))
