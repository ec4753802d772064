"""The shapes of operands, which are numbers, arrays, or tuples of those, and how they broadcast."""

from typing import Any

import numpy as np


def rank_of(operand: Any) -> int:
    if isinstance(operand, np.ndarray):
        return operand.ndim
    if isinstance(operand, (tuple, list)):
        return 1 + (rank_of(operand[0]) if len(operand) else 0)
    return 0


def shape_of(operand: Any) -> Any:
    if isinstance(operand, np.ndarray):
        return operand.shape
    if not isinstance(operand, (tuple, list)):
        return ()
    if len(operand) == 0:
        return (0,)
    first = shape_of(operand[0])
    for item in operand:
        if shape_of(item) != first:
            raise ValueError("the rows of a tuple or a list differ in length")
    return (len(operand), *first)


def size_of(shape: Any) -> int:
    return shape[0] * size_of(shape[1:]) if len(shape) else 1


def _check_lengths(given: Any, shape: Any) -> None:
    if len(given) > len(shape):
        if given[0] != 1:
            raise ValueError("an operand has more axes than the array that takes the result")
        _check_lengths(given[1:], shape)
    elif len(given):
        if given[-1] != shape[-1] and given[-1] != 1:
            raise ValueError("cannot assign slice from input of different size")
        _check_lengths(given[:-1], shape[:-1])


def check_shape(operand: Any, shape: Any) -> None:
    """Raises unless `operand` broadcasts to `shape`."""
    _check_lengths((len(operand),) if rank_of(operand) == 1 else shape_of(operand), shape)


def element(operand: Any) -> Any:
    return operand[()] if isinstance(operand, np.ndarray) else operand


def fitted(operand: Any, rank: int) -> Any:
    """Without the leading axes of length 1 that NumPy drops. A lone element is read now, before any write."""
    if rank_of(operand) > rank:
        return fitted(operand[0], rank)
    return operand if rank_of(operand) else element(operand)


def row(operand: Any, rank: int, i: int) -> Any:
    """What broadcasts to row `i` of an array of that rank."""
    if rank_of(operand) == rank:
        return operand[min(i, len(operand) - 1)]
    return operand
