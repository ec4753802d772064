"""A ufunc's `reduce` as a step."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from heddle import _core
from heddle._arrays import work
from heddle._grad.arrays import (
    Array,
    Layout,
    Stream,
    allocate,
    assign,
    clear,
    compute,
    holds_floats,
    native_stream,
    paused,
    placed,
)
from heddle._grad.steps import Step
from heddle._grad.sums import accumulate, stretched, sum_along

if TYPE_CHECKING:
    from heddle._grad.recorder import Recorder

COMBINES, ADDS, FINDS_EXTREMUM = range(3)  # as in src/compiler/routine.h


def _count_if_tied(x: Any, best: Any, is_kept: Any) -> Any:
    return is_kept and (x == best or (x != x and best != best))


def _split(seed: Any, ties: Any, start: Any, best: Any, has_start: Any) -> Any:
    return seed / (ties + (has_start and (start == best or (start != start and best != best))))


def _share_if_tied(is_tied: Any, share: Any) -> Any:
    return share if is_tied else 0


class ReductionStep(Step):
    """`result` is new, and has the dtype of the arithmetic. `start` is None, a number, or an array."""

    def __init__(
        self,
        recorder: Recorder,
        stream: Stream,
        ufunc: Any,
        array: Array,
        result: Array,
        axes: tuple[int, ...],
        start: Any,
        role: int,
        regroups: bool,
        mask: Array | None = None,
    ) -> None:
        super().__init__(stream)
        self.name = f"{ufunc.__name__}.reduce"
        self._ufunc, self._axes, self._role, self._regroups = ufunc, axes, role, regroups
        self._shape, self._dtype = array.shape, result.dtype
        self._kept_shape = tuple(1 if axis in axes else length for axis, length in enumerate(array.shape))
        held: Any = start if start is None or np.isscalar(start) else work.as_array(start)
        self._start = start if np.isscalar(start) else None
        operands = {"array": array} | ({} if held is self._start else {"start": held})
        self.reads = [recorder.slot_for(each) for each in operands.values()]
        self.replaces = [recorder.slot_for(result)]
        self.writes, self.clobbers = (
            (self.replaces, ()) if holds_floats(result.dtype) else ((), self.replaces)
        )
        recorder.prepare(stream, operands.values(), [result])
        operands |= {"result": result} if role == FINDS_EXTREMUM else {}
        operands |= {} if mask is None else {"mask": mask}
        self._values = {
            name: (recorder.keep(each, stream), Layout.of(each))
            for name, each in operands.items()
            if role != ADDS and self.writes and each.size
        }
        self.saved = [saved for saved, _ in self._values.values()]

    def _value(self, name: str, stream: Stream) -> Array | None:
        if name == "start" and self._start is not None:
            start = allocate((), self._dtype, stream)
            assign(start, self._start, stream)
            return start
        if name not in self._values:
            return None
        saved, layout = self._values[name]
        return placed(saved.array(layout), stream)

    def _share_among_ties(self, seed: Array, stream: Stream) -> list[Array]:
        """The start counts as one of the elements."""
        array, result, start, mask = (
            self._value(name, stream) for name in ("array", "result", "start", "mask")
        )
        assert array is not None and result is not None
        best = stretched(result, self._kept_shape)
        tied, share = allocate(self._shape, np.dtype(bool), stream), allocate(seed.shape, seed.dtype, stream)
        array = array.astype(self._dtype, copy=False)
        compute(_count_if_tied, tied, array, best, True if mask is None else mask, stream=stream)
        ties = sum_along(tied, self._axes, stream, np.dtype(np.int64))
        compute(
            _split,
            share,
            seed,
            ties,
            best if start is None else start,
            best,
            start is not None,
            stream=stream,
        )
        amounts = [allocate(self._shape, seed.dtype, stream)]
        compute(_share_if_tied, amounts[0], tied, share, stream=stream)
        if len(self.reads) > 1:
            tied = allocate(seed.shape, tied.dtype, stream)
            compute(_count_if_tied, tied, start, best, True, stream=stream)
            compute(_share_if_tied, share, tied, share, stream=stream)
            amounts.append(share)
        return amounts

    def _fold_again(self, seed: Array, stream: Stream) -> list[Array]:
        """Differentiates gufuncs that fold in the same order, or in any if the function allows that."""
        from heddle._grad.replays import pull_back
        from heddle._ufunc.methods import fold_rows

        array, start = self._value("array", stream), self._value("start", stream)
        assert array is not None
        moved = work.moved_last(array if stream is None else array.bind(stream), *self._axes)
        outer = moved.shape[: moved.ndim - len(self._axes)]
        rows = moved.astype(self._dtype, "C", copy=False).reshape(*outer, -1)
        sources = [rows] if start is None else [rows, start]

        def fold(rows: Array) -> list[Array]:
            return pull_back(
                lambda: [fold_rows(self._ufunc, self._dtype, self._regroups, rows, None, start)],
                sources,
                [stretched(seed, outer)],
                stream,
            )

        by_rows, *by_start = fold(rows) if stream is None else _core._call_beside(fold, rows)
        order = [axis for axis in range(array.ndim) if axis not in self._axes] + list(self._axes)
        return [by_rows.reshape(moved.shape).transpose(*np.argsort(order).tolist()), *by_start]

    def backward(self, stream: Stream) -> None:
        given = self.writes[0].gradient() if self.writes else None
        if given is None:
            return
        totals = [slot.gradient() for slot in self.reads]
        if given.size and any(total is not None for total in totals):
            seed = stretched(placed(given, stream), self._kept_shape)
            if self._role == ADDS or not math.prod(self._shape):
                amounts = [stretched(seed, self._shape), seed]
            else:
                find = self._share_among_ties if self._role == FINDS_EXTREMUM else self._fold_again
                amounts = find(seed, stream)
            for total, amount in zip(totals, amounts, strict=False):
                if total is not None:
                    accumulate(total, amount, stream)
        clear(given, stream)


def record_masked_extremum(
    recorder: Recorder, ufunc: Any, rows: Array, mask: Array, start: Any, fold: Callable[[], Array]
) -> Array:
    """Gives what `fold` does. Its own steps would not share the gradient evenly among ties."""
    with paused():
        result = fold()
        stream = None if isinstance(rows, np.ndarray) else native_stream(rows.stream, rows._device_id)
        axes = (rows.ndim - 1,)
        recorder.finish(
            ReductionStep(recorder, stream, ufunc, rows, result, axes, start, FINDS_EXTREMUM, True, mask)
        )
    return result
