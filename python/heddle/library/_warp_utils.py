"""The iterators and operators that `wp.utils` gives to the algorithms."""

import functools
from typing import Any


def multiple(i: int, step: int) -> int:
    return i * step


def next_multiple(i: int, step: int) -> int:
    return (i + 1) * step


def product(i: int, a: Any, b: Any) -> Any:
    return a.flat[i] * b.flat[i]


@functools.cache
def adder(length: int) -> Any:
    """Gives a function that adds two tuples of that length, item by item."""
    add_earlier, last = adder(length - 1) if length > 1 else None, length - 1

    def add(a: Any, b: Any) -> Any:
        total = (a[last] + b[last],)
        return total if add_earlier is None else add_earlier(a, b) + total

    return add
