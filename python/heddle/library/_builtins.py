"""Python's builtins that loop."""

from typing import Any

import numpy as np

from heddle.library._compiler import refuse
from heddle.library._integers import comparable


def _first(items: Any) -> Any:
    if len(items) == 0:
        raise ValueError("the sequence is empty")
    if isinstance(items, range):
        return items.start
    return items[0]


def _min(items: Any) -> Any:
    best = _first(items)
    for item in items:
        best = min(best, item)
    return best


def _max(items: Any) -> Any:
    best = _first(items)
    for item in items:
        best = max(best, item)
    return best


def _contains(items: Any, wanted: Any) -> bool:
    if isinstance(items, range):
        inside = items.start <= wanted < items.stop if items.step > 0 else items.stop < wanted <= items.start
        return bool(inside and (wanted - items.start) % items.step == 0)
    for item in items.flat:
        x, y = comparable(item, wanted)
        if x == y:
            return True
    return False


def sum(iterable: Any, start: Any = 0) -> Any:
    for item in iterable:
        start += item
    return start


def any(iterable: Any) -> bool:
    for item in iterable:
        if item:
            return True
    return False


def all(iterable: Any) -> bool:
    for item in iterable:
        if not item:
            return False
    return True


def reversed(sequence: Any) -> Any:
    if isinstance(sequence, range):
        last = sequence.start + (len(sequence) - 1) * sequence.step
        return range(last, sequence.start - sequence.step, -sequence.step)
    if not isinstance(sequence, (tuple, list, np.ndarray)):
        refuse("give it a range, a tuple or an array", "cannot reverse ", sequence)
    return sequence[::-1]
