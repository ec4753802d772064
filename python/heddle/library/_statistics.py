"""What the reductions of device arrays need beyond a ufunc's `reduce`.

In a kernel, the reduced axis is the one after `lead` others. In the other operands it has the length 1.
"""

from typing import Any

import numpy as np

from heddle import cuda
from heddle.library._picking import unravel

_PIECE = 16  # the elements that one thread takes


def count_pieces(length: int) -> int:
    return (length + _PIECE - 1) // _PIECE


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
    thread, length = cuda.grid(1), a.shape[lead]
    pieces = count_pieces(length)
    if thread < positions.size * pieces:
        at = unravel(thread, _moved_to(a.shape, lead, pieces))
        result, first = _moved_to(at, lead, 0), length
        y = sought[result]
        for turn in range(_PIECE):
            position = min(at[lead] + turn * pieces, length - 1)
            x = a[_moved_to(at, lead, position)]
            first = min(first, position) if (x == y) | (x != x) else first
        if first < length and first < positions[result]:
            cuda.atomic.min(positions, result, first)


def sum_squares(sums: Any, a: Any, means: Any, mask: Any, lead: int) -> None:
    """Sums the squared distances from the means, of a few elements for each position in `sums`."""
    thread = cuda.grid(1)
    if thread < sums.size:
        at = unravel(thread, sums.shape)
        mean, total = means[_moved_to(at, lead, 0)], sums.dtype.type(0)
        for turn in range(_PIECE):
            position = at[lead] + turn * sums.shape[lead]
            if position < a.shape[lead] and (mask is None or mask[_moved_to(at, lead, position)]):
                distance = np.subtract(type(mean)(a[_moved_to(at, lead, position)]), mean)
                total += sums.dtype.type((distance * distance.conjugate()).real)
        sums[at] = total
