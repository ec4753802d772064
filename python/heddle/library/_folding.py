"""The rows that a ufunc's methods work on. `f` is the ufunc's function, and a total has its output's type."""

from typing import Any

import numpy as np


def _combine(f: Any, kind: Any, total: Any, x: Any) -> Any:
    return _like(kind, f(total, _like(kind, x)))


def _like(array: Any, value: Any) -> Any:
    is_time = isinstance(value, (np.datetime64, np.timedelta64))
    return value if is_time else array.dtype.type(value)


def accumulate_from(f: Any, row: Any, start: Any, out: Any) -> None:
    total = _like(out, start)
    for i in range(len(row)):
        total = _combine(f, out, total, row[i])
        out[i] = total


def accumulate(f: Any, row: Any, out: Any) -> None:
    total = _like(out, row[0])
    out[0] = total
    for i in range(1, len(row)):
        total = _combine(f, out, total, row[i])
        out[i] = total


def fold_masked(f: Any, row: Any, mask: Any, start: Any, out: Any) -> None:
    total = _like(out, start)
    for i in range(len(row)):
        if mask[i]:
            total = _combine(f, out, total, row[i])
    out[0] = total


def fold_piece(f: Any, row: Any, mask: Any, out: Any, found: Any) -> None:
    """`found` says whether the mask kept any element, and so whether the total counts."""
    total, started = _like(out, row[0]), mask[0]
    for i in range(1, len(row)):
        if mask[i]:
            total = _combine(f, out, total, row[i]) if started else _like(out, row[i])
            started = True
    out[0], found[0] = total, started


def find_stop(start: Any, following: Any, length: Any) -> Any:
    """Where a segment of `reduceat` ends. One that would be empty has its first element."""
    if not 0 <= start < length:
        raise IndexError("an index of reduceat is out of bounds")
    return max(min(following, length), start + 1)


def fold_segment(f: Any, row: Any, start: Any, stop: Any, out: Any) -> None:
    if 0 <= start < stop:
        total = _like(out, row[start])
        for i in range(start + 1, stop):
            total = _combine(f, out, total, row[i])
        out[0] = total


def find_run_start(keys: Any, position: Any, out: Any) -> None:
    """For the last of a run of equal keys, where the run starts. Any other is a run by itself."""
    start = position
    if position + 1 == len(keys) or keys[position + 1] != keys[position]:
        reach = 1
        while reach <= position and keys[position - reach] == keys[position]:
            reach *= 2
        low = max(position - reach, 0)
        start = low + np.searchsorted(keys[low:position], keys[position])
    out[0] = start


def _update(f: Any, takes_value: bool, kind: Any, element: Any, value: Any) -> Any:
    return _like(kind, f(element, value) if takes_value else f(element))


def update_by_run(f: Any, takes_value: bool, values: Any, start: Any, stop: Any, old: Any, out: Any) -> None:
    element = _like(out, old)
    for i in range(start, stop):
        element = _update(f, takes_value, out, element, values[i])
    out[0] = element


def update_in_turn(f: Any, takes_value: bool, row: Any, keys: Any, values: Any) -> None:
    for i in range(len(keys)):
        row[keys[i]] = _update(f, takes_value, row, row[keys[i]], values[i])
