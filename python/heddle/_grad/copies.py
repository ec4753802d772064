"""Copies, casts and fills as steps; and the copies that a launch makes of the host's arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from heddle import _core
from heddle._grad.arrays import (
    Array,
    Layout,
    Stream,
    allocate,
    allocate_bytes,
    assign,
    clear,
    compute,
    device_of,
    float_fields,
    holds_floats,
    on_host,
    paused,
)
from heddle._grad.launches import bytes_under, overlapping_groups
from heddle._grad.steps import Slot, Step

if TYPE_CHECKING:
    from heddle._grad.recorder import Recorder


def _add(total: Any, amount: Any) -> Any:
    return total + amount


def _add_into(total: Array, amount: Array) -> None:
    total[...] = total + amount


def accumulate(total: Array, amount: Array, stream: Stream) -> None:
    """Does `total += amount`, field by field, from wherever `amount` is."""
    for to, part in zip(float_fields(total), float_fields(amount), strict=True):
        if isinstance(to, np.ndarray):
            fetched = np.empty(part.shape, part.dtype)
            assign(fetched, part, stream)
            on_host(functools.partial(_add_into, to, fetched if to.dtype.kind == "c" else fetched.real))
            continue
        if device_of(part) != to._device_id:
            moved = allocate(part.shape, part.dtype.newbyteorder("="), stream)
            assign(moved, part, stream)
            part = moved
        compute(_add, to, to, part, stream=stream)


class CopyStep(Step):
    """`to[...] = source`, for arrays of one shape. With no source, it is a fill."""

    name = "a copy"

    def __init__(self, to: Slot, source: Slot | None, stream: Stream) -> None:
        super().__init__(stream)
        self.writes, self.reads = [to], [source] if source else []

    def backward(self, stream: Stream) -> None:
        given = self.writes[0].gradient()
        total = self.reads[0].gradient() if self.reads else None
        if given is None:
            return
        amount = given
        if total is not None and Layout.of(total).overlaps(Layout.of(given)):
            amount = allocate(given.shape, given.dtype, None if isinstance(given, np.ndarray) else stream)
            assign(amount, given, stream)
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
    with paused():
        carries = source is not None and holds_floats(source.dtype)
        recorder.prepare(stream, [source] if carries else [], [to])
        work()
        step = CopyStep(recorder.slot_for(to), recorder.slot_for(source) if carries else None, stream)
        if not holds_floats(to.dtype):
            step.reads, step.writes, step.clobbers = (), (), step.writes
        recorder.add(step)


class Staging:
    """Device copies of one launch's host arrays. Those that share memory share it on the device too."""

    def __init__(self, recorder: Recorder, arrays: tuple[Any, ...], stream: _core.Stream) -> None:
        self._recorder, self._arrays, self._stream = recorder, arrays, stream
        layouts = {place: Layout.of(array) for place, array in enumerate(arrays) if array is not None}
        copies: dict[int, Array] = {}
        for group in overlapping_groups(layouts):
            with paused():
                made = self._allocate([layouts[place] for place in group], arrays[group[0]])
            for place, copy in zip(group, made, strict=True):
                copies[place] = copy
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
