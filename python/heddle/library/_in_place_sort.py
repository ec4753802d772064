"""Sorts an array in place, by one thread and with no memory."""

from typing import Any

import numpy as np

from heddle.library._compiler import first_element, move_to_end, refuse
from heddle.library._sorting import complex_before

# Up to this length the exchanges do not depend on the data, so that a local array can stay in registers.
_LONGEST_NETWORK = 12


def _is_before(x: Any, y: Any) -> Any:
    """NaN and NaT come last."""
    return complex_before(x, y) if isinstance(x, complex) else (x < y) | ((y != y) & (x == x))


def _sort_by_exchanges(a: Any) -> None:
    for end in range(1, len(a)):
        for i in range(end, 0, -1):
            x, y = a[i - 1], a[i]
            a[i - 1], a[i] = (y, x) if _is_before(y, x) else (x, y)


def _sift_down(a: Any, at: int, end: int) -> None:
    x = a[at]
    for _ in range(end):
        child = 2 * at + 1
        if child >= end:
            break
        child += _is_before(a[child], a[min(child + 1, end - 1)])
        if not _is_before(x, a[child]):
            break
        a[at] = a[child]
        at = child
    a[at] = x


def _heapsort(a: Any) -> None:
    for root in range(len(a) // 2 - 1, -1, -1):
        _sift_down(a, root, len(a))
    for end in range(len(a) - 1, 0, -1):
        a[0], a[end] = a[end], a[0]
        _sift_down(a, 0, end)


def _sort_rows(a: Any) -> None:
    if a.ndim > 1:
        for part in a:
            _sort_rows(part)
    elif len(a) <= _LONGEST_NETWORK:
        _sort_by_exchanges(a)
    else:
        _heapsort(a)


def sort(a: Any, axis: int = -1) -> None:
    if not isinstance(first_element(a), (int, float, complex, np.datetime64, np.timedelta64)):
        refuse("sort an array of numbers or times", "kernels cannot sort ", a)
    _sort_rows(move_to_end(a, axis))
