"""NumPy's order of complex numbers, as comparisons for the merge sort."""

from typing import Any


def complex_before(a: Any, b: Any) -> Any:
    """By the real part, then the imaginary. Numbers with a NaN come last, and by where they have it."""
    a_gaps = 2 * (a.real != a.real) + (a.imag != a.imag)
    b_gaps = 2 * (b.real != b.real) + (b.imag != b.imag)
    if a_gaps != b_gaps:
        return a_gaps < b_gaps
    return a.real < b.real or (not a.real > b.real and a.imag < b.imag)


def complex_after(a: Any, b: Any) -> Any:
    return complex_before(b, a)


def complex_after_with_nan_last(a: Any, b: Any) -> Any:
    return complex_before(-a, -b)
