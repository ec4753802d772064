"""rows[picks] = value, where `picks` is a mask or holds positions."""

from typing import Any

import numpy as np

from heddle.library import _overlap
from heddle.library._compiler import refuse
from heddle.library._operands import element, rank_of

_BITS_IN_A_WORD = 64


def _is_mask(picks: Any) -> Any:
    return picks.dtype.kind == "b"


def _pick(picks: Any, i: int) -> tuple[Any, Any]:
    """Whether item `i` picks a row, and which."""
    return (picks[i], i) if _is_mask(picks) else (True, np.int64(picks[i]))


def _check_types(picks: Any, value: Any) -> None:
    if picks.dtype.kind not in "biu":
        refuse("give it integers or bools", "an array's index cannot be ", picks)
    if rank_of(value):
        refuse("write a loop", "with an array as an index, the value must be one element, not ", value)


def _check_bounds(picks: Any, length: int) -> None:
    if _is_mask(picks):
        if len(picks) != length and len(picks) != 0:  # NumPy lets an empty mask pass
            raise IndexError("the length of the mask differs from that of the axis which it indexes")
    else:
        for position in picks:
            if not -length <= np.int64(position) < length:
                raise IndexError("an array of indices holds one that is out of bounds")


def _store(rows: Any, picks: Any, value: Any, order: int) -> None:
    for step in range(len(picks)):
        picked, i = _pick(picks, _overlap.index_at(step, len(picks), order))
        if picked:
            rows[i] = value


def _store_after_reading(rows: Any, picks: Any, value: Any) -> None:
    """Notes the rows in the bits of one word first, so it does not matter what becomes of `picks`."""
    chosen = 0
    for step in range(len(picks)):
        picked, i = _pick(picks, step)
        chosen |= picked << i % len(rows)
    for i in range(len(rows)):
        if chosen >> i & 1:
            rows[i] = value


def _safe_order(rows: Any, picks: Any) -> int:
    hazards = 0
    for step in range(len(picks)):
        picked, i = _pick(picks, step)
        if picked and _overlap.share_memory(rows[i, ...], picks[step + 1 :]):
            hazards |= _overlap.NOT_FORWARDS
        if picked and _overlap.share_memory(rows[i, ...], picks[:step]):
            hazards |= _overlap.NOT_BACKWARDS
    if hazards == _overlap.NEITHER:
        _overlap.refuse_overlap()
    return len(picks) if hazards == _overlap.NOT_FORWARDS else 0


def assign(rows: Any, picks: Any, value: Any) -> None:
    _check_types(picks, value)
    _check_bounds(picks, len(rows))
    may_change_picks = _overlap.spans_meet(rows, picks)
    if may_change_picks and len(rows) <= _BITS_IN_A_WORD:
        _store_after_reading(rows, picks, element(value))
    else:
        _store(rows, picks, element(value), _safe_order(rows, picks) if may_change_picks else 0)


def assign_unchecked(pointer: Any, picks: Any, value: Any) -> None:
    """A pointer has no length to check against."""
    _check_types(picks, value)
    _store(pointer, picks, element(value), 0)
