"""What a ufunc's `accumulate`, `reduceat`, `at` and masked `reduce` share.

Each is a gufunc that calls the ufunc's function along a row, and so runs wherever the ufunc does. A thread
takes a whole row, so a few long rows of an associative function go to the algorithms' engine instead.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from heddle import _algorithms, _core
from heddle._arrays import work
from heddle._core import DeviceNDArray
from heddle._ufunc import resolution
from heddle._ufunc.resolution import DType
from heddle._ufunc.ufunc import Ufunc
from heddle.library import _folding

_SHARING_A_ROW = ("fold_segment", "update_by_run", "update_in_turn")
_FINDS_EXTREMUM = 2  # as in src/compiler/routine.h
_FEW_ROWS = 4
STEPS_WORTH_A_LAUNCH = 1024  # one thread takes about as long for these as the engine does to start


class Rows(Ufunc):
    """A gufunc that with `takes_any_length` is never compiled for one length of its rows.

    That suits one whose threads all index the same row, which has a new length at each call.
    """

    takes_any_length = True

    def _loop(self, *args: Any) -> tuple[_core.Loop, bool]:
        loop, shaped = super()._loop(*args)
        if self.takes_any_length:
            loop.take_any_length()
        return loop, shaped


class _Fold(Rows):
    """A gufunc that calls `parent`'s function, and sees the same globals as that does."""

    parent: Ufunc
    family: tuple[DType, ...]

    def _frozen_values(self, family: tuple[DType, ...]) -> Any:
        return self.parent._frozen_values(() if self.parent._declared else self.family)


def _row_functions(f: Any, takes_value: bool) -> dict[str, tuple[Any, str]]:
    def accumulate(row: Any, out: Any) -> None:
        _folding.accumulate(f, row, out)

    def accumulate_from(row: Any, start: Any, out: Any) -> None:
        _folding.accumulate_from(f, row, start, out)

    def fold_masked(row: Any, mask: Any, start: Any, out: Any) -> None:
        _folding.fold_masked(f, row, mask, start, out)

    def fold_piece(row: Any, mask: Any, out: Any, found: Any) -> None:
        _folding.fold_piece(f, row, mask, out, found)

    def fold_segment(row: Any, start: Any, stop: Any, out: Any) -> None:
        _folding.fold_segment(f, row, start, stop, out)

    def update_by_run(values: Any, start: Any, stop: Any, old: Any, out: Any) -> None:
        _folding.update_by_run(f, takes_value, values, start, stop, old, out)

    def update_in_turn(row: Any, keys: Any, values: Any) -> None:
        _folding.update_in_turn(f, takes_value, row, keys, values)

    return {
        "accumulate": (accumulate, "(n)->(n)"),
        "accumulate_from": (accumulate_from, "(n),()->(n)"),
        "fold_masked": (fold_masked, "(n),(n),()->()"),
        "fold_piece": (fold_piece, "(n),(n)->(),()"),
        "fold_segment": (fold_segment, "(n),(),()->()"),
        "update_by_run": (update_by_run, "(n),(),(),()->()"),
        "update_in_turn": (update_in_turn, "(m),(n),(n)->"),
    }


def gufunc(ufunc: Ufunc, name: str, family: tuple[DType, ...]) -> Ufunc:
    if (name, family) not in ufunc._row_ufuncs:
        function, layout = _row_functions(ufunc._heddle_function, ufunc.nin == 2)[name]
        where = "cpu" if ufunc.target == "cpu" else "parallel"  # "cuda" would advise of few rows
        made = _Fold(
            function, (), layout, where, None, ufunc._function.targetoptions, ufunc._function._link or ()
        )
        made.parent, made.family, made.target, made.__name__ = ufunc, family, ufunc.target, ufunc.__name__
        made.takes_any_length = name in _SHARING_A_ROW
        ufunc._row_ufuncs[name, family] = made
    return ufunc._row_ufuncs[name, family]


def stream_of(array: Any) -> Any:
    return getattr(array, "stream", 0)


def _unbound(operand: Any, anchor: Any) -> Any:
    """As in a call, an operand's own stream has no say."""
    is_beside = isinstance(operand, DeviceNDArray) and operand._device_id == anchor._device_id
    return operand.bind(anchor.stream) if is_beside else operand


def run(ufunc: Ufunc, work_on: Callable[..., Any], stream: Any, *operands: Any) -> Any:
    """Calls `work_on` with the operands where the ufunc would compute with them, the first at least."""
    arrays = [each if each is None else work.as_array(each) for each in operands]
    leader = next((each for each in arrays if isinstance(each, DeviceNDArray)), None)
    if leader is None and ufunc.target != "cuda":
        if stream:  # its work may yet write to the operands
            _core.Stream(_core.stream_handle(stream)).synchronize()
        return work_on(*arrays)
    anchor = _core.device_array(0, stream=stream) if leader is None else leader.bind(stream)
    arrays = [_unbound(each, anchor) for each in arrays]
    result = _core._call_beside(lambda anchor: work_on(work.placed(arrays[0], anchor), *arrays[1:]), anchor)
    return result if leader is not None or result is None else result.copy_to_host()


class Total(NamedTuple):
    dtype: DType
    is_associative: bool
    finds_extremum: bool = False


def find_total(ufunc: Ufunc, own: DType, dtype: Any, out: Any) -> Total:
    """The type of a total is the one that `reduce` would choose."""
    key = own, None if dtype is None else np.dtype(dtype), None if out is None else out.dtype
    if key not in ufunc._totals:
        array = ufunc._read_operand(1, own, resolution.DEVICE_ARRAY)
        wanted, given = (None if each is None else work.native(each) for each in key[1:])
        loop, dtypes, _, *finish = ufunc._bind_reduction(array, given, wanted)
        is_associative = ufunc._reorderable or (loop.associative and not finish)
        ufunc._totals[key] = dtypes[0], is_associative, bool(finish) or loop.role == _FINDS_EXTREMUM
    return Total(*ufunc._totals[key])


def may_divide(total: Total, rows: Any) -> bool:
    """Whether several threads can share a row, and it is long enough for that to pay."""
    return isinstance(rows, DeviceNDArray) and total.is_associative and rows.shape[-1] > STEPS_WORTH_A_LAUNCH


def suits_engine(total: Total, rows: Any, segment_count: int) -> bool:
    """Only the engine evens out segments of different lengths, but it takes one row at a time."""
    row_count = math.prod(rows.shape[:-1])
    is_worth_it = row_count <= _FEW_ROWS or rows.shape[-1] > STEPS_WORTH_A_LAUNCH * row_count * segment_count
    return may_divide(total, rows) and is_worth_it and not work.is_taped()


def fold_segments(ufunc: Ufunc, total: Total, rows: Any, starts: Any, stops: Any, totals: Any) -> None:
    if not suits_engine(total, rows, len(starts)):
        fold = gufunc(ufunc, "fold_segment", (total.dtype,) * 2)
        fold(rows[..., None, :], starts, stops, totals, stream=stream_of(rows))
        return
    for at in np.ndindex(rows.shape[:-1]):
        _algorithms.segmented_reduce(
            rows[at],
            totals[at],
            len(starts),
            starts,
            stops,
            ufunc._heddle_function,
            like=totals,
            stream=rows.stream,
        )
