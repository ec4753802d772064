"""The operators that the algorithms bring themselves."""

from typing import Any

import numpy as np


def algorithm() -> None:
    """The compiler calls each operand of an algorithm from here."""


def same(item: Any) -> Any:
    return item


def less_with_nan_last(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))


def real_bin(item: Any, lower: Any, upper: Any, scale: Any, step: Any, last: int) -> int:
    """Rounding may put the estimate in the next bin, so that is compared with the bin's edges."""
    near = np.floor((item - lower) * scale)
    found = int(near) + (item >= lower + (near + np.float32(1)) * step) - (item < lower + near * step)
    return max(min(found, last), 0) if lower <= item < upper else -1


def shifted_bin(item: Any, lower: Any, bits: Any) -> Any:
    """For bins whose width is a power of two. An integer below the range wraps around, to past its end."""
    return np.int64((np.uint64(item) - lower) >> bits)


def whole_bin(item: Any, lowest: Any, highest: Any, lower: Any, bins: Any, width: Any, scale: float) -> Any:
    """Gives `offset * bins // width` for an integer. Near a bin's edge, the remainder settles what the
    estimate cannot. That is small there, so it is right although the products wrap around."""
    offset = np.uint64(item) - lower
    estimate = offset * scale
    near = int(estimate + 0.25)
    is_before_edge = estimate - near < 0.25 and np.int64(offset * bins - np.uint64(near) * width) < 0
    return near - is_before_edge if lowest <= item <= highest else -1
