"""`sort` and `argsort` of a device array. Both are stable, whichever `kind` is asked for."""

from typing import Any

import numpy as np

from heddle import _sorting
from heddle._arrays import work
from heddle._arrays.makers import arange

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")


def _check(a: Any, kind: Any, order: Any) -> None:
    if kind not in _KINDS:
        raise ValueError(f"kind must be one of {_KINDS}, not {kind!r}")
    if order is not None or (a.dtype.kind not in "biufcmM" and a.dtype.name != "bfloat16"):
        hint = "\n  hint: order records by a field, as in a[a['key'].argsort()]" if a.dtype.names else ""
        raise TypeError(f"a device array sorts numbers and times, with no `order`, not {a.dtype}{hint}")


def _sort_by_gathering(rows: Any) -> None:
    table = rows.reshape(-1, rows.shape[-1])
    rows._store(table[arange(len(table), stream=rows.stream)[:, None], argsort(table)].reshape(rows.shape))


def sort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> None:
    """Sorts the array in place along an axis, with NaN last."""
    _check(a, kind, order)
    if not a.flags["WRITEABLE"]:
        raise ValueError("cannot sort a read-only array in place\n  hint: sort a.copy()")
    rows = work.moved_last(a, work.read_axis(axis, a.ndim))
    if work.is_taped() and a.size:
        _sort_by_gathering(rows)
        return
    keys = rows.astype(work.native(a.dtype), copy=False)
    _sorting.sort_rows(keys, keys, stream=a.stream)
    if keys is not rows:
        rows._store(keys)


def argsort(a: Any, axis: Any = -1, kind: Any = None, order: Any = None, *, stable: Any = None) -> Any:
    """The positions that would sort the array along an axis, or with `axis=None` the flat array."""
    _check(a, kind, order)
    a = a.reshape(-1) if axis is None or not a.ndim else a
    axis = work.read_axis(-1 if axis is None else axis, a.ndim)
    keys, positions = a.astype(work.native(a.dtype), copy=False), work.new(a.shape, np.int64, a)
    work.find_positions(
        _sorting.sort_rows,
        work.moved_last(keys, axis),
        None,
        None,
        work.moved_last(positions, axis),
        stream=a.stream,
    )
    return positions
