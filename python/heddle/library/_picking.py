"""Kernels that read and write the elements which arrays of integers pick.

The indexed array has `lead` axes that are kept, then an axis for each array in `picks`, and then more that
are kept. The picked elements have one axis in place of the indexed ones, with the positions in `picks`.
"""

from typing import Any

import numpy as np

from heddle import cuda

FREE = -1  # a slot of a table of owners that no element has
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


def unravel(flat: Any, shape: Any) -> Any:
    if len(shape) == 1:
        return (flat,)
    return (*unravel(flat // shape[-1], shape[:-1]), flat % shape[-1])


def _picked(picks: Any, position: int) -> Any:
    return (np.int64(picks[0][position]), *_picked(picks[1:], position)) if len(picks) else ()


def _is_inside(index: Any, lengths: Any) -> Any:
    return (-lengths[0] <= index[0] < lengths[0]) & _is_inside(index[1:], lengths[1:]) if len(index) else True


def _check(index: Any, lengths: Any) -> None:
    if not _is_inside(index, lengths):
        raise IndexError("an array of indices holds one that is out of bounds")


def _flatten(index: Any, lengths: Any) -> Any:
    last = index[-1] + lengths[-1] if index[-1] < 0 else index[-1]
    return last if len(index) == 1 else _flatten(index[:-1], lengths[:-1]) * lengths[-1] + last


def gather(out: Any, source: Any, picks: Any, lead: int, checks: bool) -> None:
    thread = cuda.grid(1)
    if thread < out.size:
        at = unravel(thread, out.shape)
        index = _picked(picks, at[lead])
        if checks:
            _check(index, source.shape[lead:])
        out[at] = source[(*at[:lead], *index, *at[lead + 1 :])]


def _first_slot(element: int, owners: Any, element_count: int) -> Any:
    """The table's length is a power of two, unless each element has a slot of its own."""
    if element_count <= len(owners):
        return element
    return np.int64(np.uint64(element) * _GOLDEN_RATIO >> np.uint64(24)) & len(owners) - 1


def _product(lengths: Any) -> Any:
    return lengths[0] * _product(lengths[1:]) if len(lengths) else 1


def claim(owners: Any, picks: Any, lengths: Any) -> None:
    """Checks the indices, and notes in `owners`, if given, the last position that picks each element."""
    position = len(picks[0]) - 1 - cuda.grid(1)  # later positions go first, which spares most atomics
    if position < 0:
        return
    index = _picked(picks, position)
    _check(index, lengths)
    if owners is not None:
        element = _flatten(index, lengths)
        slot = _first_slot(element, owners, _product(lengths))
        for _ in range(len(owners)):
            owner = owners[slot]
            if owner == FREE:
                owner = cuda.atomic.cas(owners, slot, FREE, position)
            if owner == FREE:
                return
            if _product(lengths) <= len(owners) or _flatten(_picked(picks, owner), lengths) == element:
                if owner < position:
                    cuda.atomic.max(owners, slot, position)
                return
            slot = slot + 1 & len(owners) - 1


def _is_owner(owners: Any, picks: Any, lengths: Any, position: int) -> bool:
    slot = _first_slot(_flatten(_picked(picks, position), lengths), owners, _product(lengths))
    if _product(lengths) <= len(owners):
        return bool(owners[slot] == position)
    for _ in range(len(owners)):
        if owners[slot] == position or owners[slot] == FREE:
            break
        slot = slot + 1 & len(owners) - 1
    return bool(owners[slot] == position)


def scatter(target: Any, values: Any, picks: Any, owners: Any, lead: int) -> None:
    """In a graph it runs even if `claim` has raised, so it tests the indices again."""
    thread = cuda.grid(1)
    if thread < values.size:
        at = unravel(thread, values.shape)
        index, lengths = _picked(picks, at[lead]), target.shape[lead : lead + len(picks)]
        if _is_inside(index, lengths) and (owners is None or _is_owner(owners, picks, lengths, at[lead])):
            target[(*at[:lead], *index, *at[lead + 1 :])] = values[at]
