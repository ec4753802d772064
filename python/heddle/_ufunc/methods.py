"""A ufunc's `accumulate` and `reduceat`, and its `reduce` with a mask."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle import _algorithms, _core
from heddle._arrays import work
from heddle._ufunc import folds, resolution
from heddle._ufunc.resolution import DType
from heddle._ufunc.ufunc import Ufunc
from heddle.library import _folding

_ROWS_TO_FILL_A_GPU = 8192
_PIECE = 32  # the elements that a thread folds at one level of a masked reduction, or of a scan by pieces

_find_stop = Ufunc(_folding.find_stop, (), None, "parallel", None, work.OPTIONS | {"debug": True})


def _check_binary(ufunc: Ufunc, method: str) -> None:
    if ufunc.signature is not None or ufunc.nin != 2:
        raise ValueError(ufunc._complaint(-1, f"{method} needs a function of two elements"))


def _readable(array: Any, total: DType) -> Any:
    """A kernel converts numbers as it loads them, except complex ones to real."""
    own = work.native(array.dtype)
    return work.placed(array, array, own if resolution.converts_in_kernel(own, total) else total)


def _read_out(out: Any) -> Any:
    out = out[0] if isinstance(out, tuple) and len(out) == 1 else out
    if out is not None and not hasattr(out, "shape"):
        raise TypeError(f"`out` must be an array, not {type(out).__name__}")
    return out


def _returned(result: Any, out: Any) -> Any:
    """As from a call, another library's device array comes back as one of ours."""
    if out is None:
        return result[()] if not result.ndim else result
    target = work.as_array(out)
    return out if isinstance(target, np.ndarray) else target


def accumulate(ufunc: Ufunc, array: Any, axis: Any, dtype: Any, out: Any, stream: Any) -> Any:
    _check_binary(ufunc, "accumulate")
    out = _read_out(out)

    def work_on(array: Any, out: Any) -> Any:
        along, total = work.read_axis(axis, array.ndim), folds.find_total(ufunc, array.dtype, dtype, out)
        result = work.new(array.shape, total.dtype, array)
        rows, totals = work.moved_last(_readable(array, total.dtype), along), work.moved_last(result, along)
        if result.size:
            _choose_scan(total, rows)(ufunc, rows, totals)
        work.delivered(result, out)
        return result if out is None else None

    return _returned(folds.run(ufunc, work_on, stream, array, out), out)


def _choose_scan(total: folds.Total, rows: Any) -> Callable[[Ufunc, Any, Any], None]:
    """The engine takes one row at a time, which wastes most of each load if the rows interleave."""
    row_count, length = math.prod(rows.shape[:-1]), rows.shape[-1]
    if not folds.may_divide(total, rows) or row_count >= _ROWS_TO_FILL_A_GPU:
        return _scan_in_turn
    interleaves = row_count > 1 and abs(rows.strides[-1]) > rows.itemsize
    is_slower = interleaves or length < folds.STEPS_WORTH_A_LAUNCH * row_count
    return _scan_by_pieces if is_slower or work.is_taped() else _scan_by_engine


def _scan_in_turn(ufunc: Ufunc, rows: Any, totals: Any) -> None:
    folds.gufunc(ufunc, "accumulate", (totals.dtype,) * 2)(rows, totals, stream=folds.stream_of(rows))


def _scan_by_engine(ufunc: Ufunc, rows: Any, totals: Any) -> None:
    for at in np.ndindex(rows.shape[:-1]):
        _algorithms.inclusive_scan(
            rows[at], totals[at], rows.shape[-1], ufunc._heddle_function, like=totals, stream=rows.stream
        )


def _scan_by_pieces(ufunc: Ufunc, rows: Any, totals: Any) -> None:
    """Scans in parallel with gufuncs alone. Each piece starts from the total of those before it."""
    *outer, length = rows.shape
    family, stream, whole = (totals.dtype,) * 2, rows.stream, length // _PIECE
    _scan_in_turn(ufunc, rows[..., :_PIECE], totals[..., :_PIECE])
    if length <= _PIECE:
        return
    pieces, piece_totals = (
        each[..., : whole * _PIECE].reshape(*outer, whole, _PIECE) for each in (rows, totals)
    )
    sums, starts = (work.new_like(totals[..., :whole], totals.dtype, rows) for _ in range(2))
    folds.gufunc(ufunc, "fold_segment", family)(pieces, 0, _PIECE, sums, stream=stream)
    _scan_by_pieces(ufunc, sums, starts)
    go_on, rest = folds.gufunc(ufunc, "accumulate_from", family), np.s_[..., whole * _PIECE :]
    go_on(pieces[..., 1:, :], starts[..., :-1], piece_totals[..., 1:, :], stream=stream)
    go_on(rows[rest], starts[..., -1], totals[rest], stream=stream)


def _read_segments(ufunc: Ufunc, indices: Any, rows: Any) -> tuple[Any, Any]:
    length = rows.shape[-1]
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        given = f"{indices.dtype} with ndim {indices.ndim}"
        raise TypeError(ufunc._complaint(-1, f"reduceat takes a vector of integers as indices, not {given}"))
    if isinstance(indices, np.ndarray):
        indices = indices.astype(np.int64)
        if (outside := indices[(indices < 0) | (indices >= length)]).size:
            raise IndexError(
                ufunc._complaint(-1, f"index {outside[0]} is out of bounds for the length {length}")
            )
    starts, following = work.placed(indices, rows, np.int64), work.new(indices.shape, np.int64, rows)
    work.store(following[:-1], starts[1:])
    work.store(following[-1:], length)
    return starts, _find_stop(starts, following, length, stream=folds.stream_of(rows))


def reduceat(ufunc: Ufunc, array: Any, indices: Any, axis: Any, dtype: Any, out: Any, stream: Any) -> Any:
    _check_binary(ufunc, "reduceat")
    out = _read_out(out)

    def work_on(array: Any, indices: Any, out: Any) -> Any:
        along, total = work.read_axis(axis, array.ndim), folds.find_total(ufunc, array.dtype, dtype, out)
        rows = work.moved_last(_readable(array, total.dtype), along)
        starts, stops = _read_segments(ufunc, indices, rows)
        result = work.new((*array.shape[:along], len(starts), *array.shape[along + 1 :]), total.dtype, array)
        if result.size:
            folds.fold_segments(ufunc, total, rows, starts, stops, work.moved_last(result, along))
        work.delivered(result, out)
        return result if out is None else None

    return _returned(folds.run(ufunc, work_on, stream, array, indices, out), out)


def _fold_pieces(ufunc: Ufunc, dtype: DType, rows: Any, mask: Any) -> tuple[Any, Any]:
    """One level of a masked reduction: the total of each piece of a row, and whether it has one."""
    *outer, length = rows.shape
    whole, fold = length // _PIECE, folds.gufunc(ufunc, "fold_piece", (dtype,) * 2)
    totals, found = (work.new_like(rows[..., ::_PIECE], each, rows) for each in (dtype, bool))
    pieces = (each[..., : whole * _PIECE].reshape(*outer, whole, _PIECE) for each in (rows, mask))
    fold(*pieces, totals[..., :whole], found[..., :whole], stream=folds.stream_of(rows))
    if length % _PIECE:
        rests = (each[..., None, whole * _PIECE :] for each in (rows, mask))
        fold(*rests, totals[..., whole:], found[..., whole:], stream=folds.stream_of(rows))
    return totals, found


def fold_rows(ufunc: Ufunc, dtype: DType, regroups: bool, rows: Any, mask: Any, start: Any) -> Any:
    """The total of each row. With no `mask` every element counts, and then `start` may be None too."""
    if mask is None:
        mask = work.new((), bool, rows)
        work.store(mask, True)
        mask = work.broadcast(mask, rows.shape)
    while regroups and rows.shape[-1] > _PIECE:
        rows, mask = _fold_pieces(ufunc, dtype, rows, mask)
    result, stream = work.new(rows.shape[:-1], dtype, rows), folds.stream_of(rows)
    if start is None:
        found = work.new(result.shape, bool, rows)
        folds.gufunc(ufunc, "fold_piece", (dtype,) * 2)(rows, mask, result, found, stream=stream)
    else:
        folds.gufunc(ufunc, "fold_masked", (dtype,) * 2)(rows, mask, start, result, stream=stream)
    return result


def _read_start(ufunc: Ufunc, initial: Any, dtype: DType) -> Any:
    start = ufunc.identity if initial is None else initial
    if start is None:
        raise ValueError(ufunc._complaint(-1, "a reduction with `where` and no identity needs initial="))
    if np.ndim(start):
        raise ValueError(ufunc._complaint(-1, f"a reduction starts from one value, not {start!r}"))
    return np.array(start, dtype)


def reduce_masked(
    ufunc: Ufunc,
    array: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
    stream: Any,
) -> Any:
    out = _read_out(out)

    def work_on(array: Any, where: Any, out: Any) -> Any:
        axes = work.read_axes(axis, array.ndim)
        total = folds.find_total(ufunc, array.dtype, dtype, out)
        if where.dtype != bool:
            raise TypeError(ufunc._complaint(-1, f"`where` must hold bools, not {where.dtype}"))
        outer, length = work.reduced_shape(array.shape, axes, False), math.prod(array.shape[k] for k in axes)
        start, mask = (
            _read_start(ufunc, initial, total.dtype),
            work.broadcast(work.placed(where, array), array.shape),
        )
        rows, mask = (
            work.reshaped(work.moved_last(each, *axes), (*outer, length))
            for each in (_readable(array, total.dtype), mask)
        )
        fold = functools.partial(fold_rows, ufunc, total.dtype, total.is_associative, rows, mask, start)
        if total.finds_extremum and (recorder := _core.get_recorder()):
            from heddle._grad.reductions import record_masked_extremum

            fold = functools.partial(record_masked_extremum, recorder, ufunc, rows, mask, start[()], fold)
        result = fold()
        result = result.reshape(work.reduced_shape(array.shape, axes, keepdims))
        work.delivered(result, out)
        return result if out is None else None

    return _returned(
        folds.run(ufunc, work_on, stream, array, np.asarray(where) if where is None else where, out), out
    )
