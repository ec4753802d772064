"""What the reductions of device arrays need beyond a ufunc's `reduce`.

In a kernel, the reduced axis is the one after `lead` others. In the other operands it has the length 1.
"""

from typing import Any

import numpy as np

from heddle import cuda
from heddle.library._picking import unravel

SQUARES_IN_A_THREAD = 16


def _moved_to(at: Any, lead: int, position: int) -> Any:
    return (*at[:lead], position, *at[lead + 1 :])


def with_position(i: int, a: Any) -> Any:
    return a[i], i


def store_position(i: int, pair: Any, out: Any) -> None:
    out[i] = pair[1]


def _first_best(is_better: Any, earlier: Any, later: Any) -> Any:
    """As in NumPy, the first NaN or NaT wins."""
    x, y = earlier[0], later[0]
    return later if (x == x) & ((y != y) | is_better(y, x)) else earlier


def first_least(earlier: Any, later: Any) -> Any:
    return _first_best(np.less, earlier, later)


def first_greatest(earlier: Any, later: Any) -> Any:
    return _first_best(np.greater, earlier, later)


def find_first(positions: Any, a: Any, sought: Any, lead: int) -> None:
    """Lowers each of `positions` to the first at which `a` has the sought element, which may be NaN."""
    thread = cuda.grid(1)
    if thread < a.size:
        at = unravel(thread, a.shape)
        result = _moved_to(at, lead, 0)
        x, y = a[at], sought[result]
        if (x == y) | (x != x) and at[lead] < positions[result]:
            cuda.atomic.min(positions, result, at[lead])


def sum_squares(sums: Any, a: Any, means: Any, mask: Any, lead: int) -> None:
    """Sums the squared distances from the means, of a few elements for each position in `sums`."""
    thread = cuda.grid(1)
    if thread < sums.size:
        at = unravel(thread, sums.shape)
        mean, total = means[_moved_to(at, lead, 0)], sums.dtype.type(0)
        for turn in range(SQUARES_IN_A_THREAD):
            position = at[lead] + turn * sums.shape[lead]
            if position < a.shape[lead] and (mask is None or mask[_moved_to(at, lead, position)]):
                distance = np.subtract(type(mean)(a[_moved_to(at, lead, position)]), mean)
                total += sums.dtype.type((distance * distance.conjugate()).real)
        sums[at] = total
