"""A ufunc's `at`.

On a device, a stable sort brings together the updates of each element, and one thread applies them in their
order. So any function works, and every run gives the same bits.
"""

import math
from typing import Any

import numpy as np

from heddle._arrays import indexing, keys, work
from heddle._arrays.keys import Selection
from heddle._arrays.makers import arange
from heddle._ufunc import folds, resolution
from heddle._ufunc.ufunc import Ufunc
from heddle.errors import TypingError
from heddle.library import _folding

_find_run_start = folds.Rows(_folding.find_run_start, (), "(n),()->()", "parallel", None, work.OPTIONS)


def _select(a: Any, items: list[Any]) -> Selection:
    key = keys.read_key(a, items)
    if not key.arrays:  # a true mask with no axes picks the whole view
        key = keys.Key(key.view[None], 0, (np.ones(1, bool),), (0,))
    return keys.select(key)


def _flat_positions(selection: Selection) -> Any:
    """An index that is out of bounds gives the position after the last, and is refused later."""
    flat: Any = None
    is_outside: Any = False
    for picks, length in zip(selection.picks, selection.lengths, strict=True):
        position = picks.astype(np.int64, copy=False) % max(length, 1)
        flat = position if flat is None else flat * length + position
        if not selection.is_checked:
            is_outside = (picks < -length) | (picks >= length) | is_outside
    if not selection.is_checked:
        flat[is_outside] = math.prod(selection.lengths)
    return flat


def _update_on_host(ufunc: Ufunc, selection: Selection, values: Any) -> None:
    view, lead = selection.view, selection.lead
    rows = work.moved_last(view, *range(lead, lead + len(selection.picks)))
    flat = work.reshaped(rows, (*selection.around(()), math.prod(selection.lengths)))
    update = folds.gufunc(ufunc, "update_in_turn", (work.native(view.dtype), values.dtype)[: ufunc.nin])
    update(flat, _flat_positions(selection), work.moved_last(values, lead))
    if not np.may_share_memory(flat, rows):
        work.store(rows, flat.reshape(rows.shape))


def _may_sum_first(ufunc: Ufunc, dtype: Any, rows: Any) -> bool:
    """Whether an element's updates may be combined with each other first, and whether that pays."""
    if ufunc.nin == 1 or rows.dtype != dtype:
        return False
    try:
        total = folds.find_total(ufunc, dtype, dtype, None)
    except (TypeError, TypingError):
        return False
    return total.dtype == dtype and folds.suits_engine(total, rows, rows.shape[-1])


def _update_on_device(ufunc: Ufunc, selection: Selection, values: Any) -> None:
    lead, stream, dtype = selection.lead, values.stream, work.native(selection.view.dtype)
    flat = _flat_positions(selection)
    flat = flat.astype(np.uint32) if math.prod(selection.lengths) < 1 << 32 else flat  # which sorts faster
    order = Selection(flat, 0, (flat.argsort(),), flat.shape, (0,), is_checked=True)

    def in_order(array: Any, lead: int = 0) -> Any:
        return indexing.read(order._replace(view=array, lead=lead))

    selection = selection._replace(picks=tuple(map(in_order, selection.picks)))
    old, positions = indexing.read(selection).astype(dtype, copy=False), arange(len(flat), stream=stream)
    starts, stops = work.new(flat.shape, np.int64, flat), positions + 1
    _find_run_start(in_order(flat), positions, starts, stream=stream)
    rows, new = work.moved_last(in_order(values, lead), lead), work.new(old.shape, dtype, old)
    if _may_sum_first(ufunc, dtype, rows):
        totals = work.new(rows.shape, dtype, rows)
        folds.fold_segments(ufunc, folds.Total(dtype, True), rows, starts, stops, totals)
        rows, starts = totals, positions
    update = folds.gufunc(ufunc, "update_by_run", (dtype, rows.dtype)[: ufunc.nin])
    update(
        rows[..., None, :],
        starts,
        stops,
        work.moved_last(old, lead),
        work.moved_last(new, lead),
        stream=stream,
    )
    indexing.write(selection._replace(is_checked=True), new.astype(selection.view.dtype, copy=False))


def _check(ufunc: Ufunc, a: Any, target: Any, b: Any) -> None:
    if ufunc.signature is not None or ufunc.nin > 2:
        raise ValueError(ufunc._complaint(-1, "at needs a function of one or two elements"))
    if (b is None) != (ufunc.nin == 1):
        raise ValueError(ufunc._complaint(-1, f"at takes {'a' if b is None else 'no'} second operand"))
    if not hasattr(a, "shape") or isinstance(a, np.generic):
        raise TypeError(ufunc._complaint(-1, f"at updates an array, not a {type(a).__name__}"))
    if not target.flags["WRITEABLE"]:
        raise ValueError(ufunc._complaint(-1, "at cannot update a read-only array"))
    ufunc._read_operand(ufunc.nout, target.dtype, resolution.DEVICE_ARRAY)


def at(ufunc: Ufunc, a: Any, indices: Any, b: Any, stream: Any) -> None:
    target, items = work.as_array(a), keys.read_items(indices)
    _check(ufunc, a, target, b)
    if type(b) in (int, float, complex) and target.dtype.kind in "biufc":
        b = np.array(b, np.result_type(target.dtype, b))

    def work_on(placed: Any, values: Any, *arrays: Any) -> None:
        remaining = iter(arrays)
        selection = _select(placed, [next(remaining) if hasattr(item, "shape") else item for item in items])
        values = work.placed(values, placed, work.native(values.dtype))
        is_whole = not arrays
        values = work.broadcast(values, selection.around(() if is_whole else selection.picked_shape))
        values = work.reshaped(values, selection.around(selection.picks[0].shape))
        if values.size:
            (_update_on_host if isinstance(placed, np.ndarray) else _update_on_device)(
                ufunc, selection, values
            )
        if isinstance(target, np.ndarray) and placed is not target:
            work.store(target, placed)

    arrays = (item for item in items if hasattr(item, "shape"))
    folds.run(ufunc, work_on, stream, target, False if b is None else b, *arrays)
