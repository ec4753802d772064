"""Copies, casts and fills as steps; and the copies that a launch makes of the host's arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from heddle import _core
from heddle._grad.arrays import (
    Array,
    Layout,
    Stream,
    allocate,
    allocate_bytes,
    assign,
    clear,
    duplicate,
    holds_floats,
    paused,
)
from heddle._grad.launches import bytes_under
from heddle._grad.steps import Step
from heddle._grad.sums import accumulate, stretched

if TYPE_CHECKING:
    from heddle._grad.recorder import Recorder


class CopyStep(Step):
    """`to[...] = source`, which may cast and broadcast. With no source, it is a fill.

    A copy of integers may move the bytes of floats, as cuda.core's buffers do. It then moves their gradients.
    """

    name = "a copy"

    def __init__(self, recorder: Recorder, stream: Stream, to: Array, source: Array | None) -> None:
        super().__init__(stream)
        if source is not None and source.dtype != to.dtype:
            source = source if holds_floats(source.dtype) and holds_floats(to.dtype) else None
        arrays = [to] if source is None else [to, source]
        recorder.prepare(stream, arrays[1:], [to])
        slots = [recorder.slot_for(array) for array in arrays]
        self.writes, self.reads, self.replaces = slots[:1], slots[1:], slots[:1]
        self._spans = [] if holds_floats(to.dtype) else [recorder.memory.span_of(array) for array in arrays]

    def _as_floats(self, twin: Array) -> Array:
        dtypes = {dtype for span in self._spans for dtype in span.region.floats}
        dtype = dtypes.pop()
        if (
            dtypes
            or not twin.flags["C_CONTIGUOUS"]
            or twin.nbytes % dtype.itemsize
            or Layout.of(twin).address % dtype.alignment
        ):
            raise self.refuse("a copy of floats through a view of another dtype", "copy them as floats")
        return _core.view_at(twin, 0, (twin.nbytes // dtype.itemsize,), (dtype.itemsize,), dtype)

    def backward(self, stream: Stream) -> None:
        if self._spans and not any(span.region.floats for span in self._spans):
            return
        given = self.writes[0].gradient()
        if given is None:
            return
        total = self.reads[0].gradient() if self.reads else None
        if total is not None and self._spans:
            given, total = self._as_floats(given), self._as_floats(stretched(total, given.shape))
        amount, layout = given, Layout.of(given)
        if total is not None and layout.repeats:
            raise self.refuse("a copy into an array that repeats its elements", "copy into one that does not")
        if total is not None and layout.overlaps(Layout.of(total)):
            amount = duplicate(given, stream)
        elif total is not None:
            accumulate(total, given, stream)
        if not self.writes[0].retains:
            clear(given, stream)
        if amount is not given:
            accumulate(total, amount, stream)


def record_copy(
    recorder: Recorder, to: Array, source: Array | None, stream: Stream, work: Callable[[], object]
) -> None:
    """Does `work`, which is that copy, and adds its step."""
    recorder.note_work(CopyStep.name, [source], [to])
    recorder.record_work(lambda: CopyStep(recorder, stream, to, source), work)


class Staging:
    """Device copies of one launch's host arrays. Those that share memory share it on the device too."""

    def __init__(self, recorder: Recorder, arrays: tuple[Any, ...], stream: _core.Stream) -> None:
        self._recorder, self._arrays, self._stream = recorder, arrays, stream
        layouts = {place: Layout.of(array) for place, array in enumerate(arrays) if array is not None}
        copies: dict[int, Array] = {}
        for group in _core.overlapping_groups(layouts):
            with paused():
                made = self._allocate([layouts[place] for place in group], arrays[group[0]])
            for place, copy in zip(group, made, strict=True):
                copies[place] = copy
                recorder.note_new(_core.footprint(copy)[4])
                self._copy(copy, arrays[place])
        self.copies = tuple(map(copies.get, range(len(arrays))))

    def _allocate(self, layouts: list[Layout], lowest: Array) -> list[Array]:
        if len(layouts) == 1 and not layouts[0].repeats:
            return [allocate(lowest.shape, lowest.dtype.newbyteorder("="), self._stream)]
        if not all(layout.dtype.isnative for layout in layouts):
            raise ValueError("under a tape, arrays that share memory must be in the native byte order")
        low = layouts[0].low
        mirror = allocate_bytes(low, low + len(bytes_under(lowest, layouts)), self._stream)
        return [layout.within(mirror, low) for layout in layouts]

    def _copy(self, to: Array, source: Array) -> None:
        record_copy(self._recorder, to, source, self._stream, lambda: assign(to, source, self._stream))

    def fetch(self, place: int) -> None:
        if self._arrays[place] is not None:
            self._copy(self._arrays[place], self.copies[place])
