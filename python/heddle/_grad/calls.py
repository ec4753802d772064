"""Calls of Python functions that a tape takes as one step each."""

from __future__ import annotations

import contextlib
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from heddle import _core
from heddle._grad.arrays import Array, Layout, Stream, paused, storage_of
from heddle._grad.memory import Saved, Span, block_of
from heddle._grad.plans import LOADED, WRITTEN, find_plan
from heddle._grad.recorder import Recorder, split_by_use
from heddle._grad.steps import Step


def rebuilt(value: Any, new_leaves: Iterator[Any]) -> Any:
    if isinstance(value, dict):
        return {key: rebuilt(item, new_leaves) for key, item in value.items()}
    if not isinstance(value, list | tuple):
        return next(new_leaves)
    items = [rebuilt(item, new_leaves) for item in value]
    return items if isinstance(value, list) else getattr(value, "_make", tuple)(items)


def is_lent(given: Any) -> bool:
    return any(
        hasattr(type(given), name) for name in ("_heddle_array", "__dlpack__", "__cuda_array_interface__")
    )


def as_array(recorder: Recorder, given: Any) -> Array | None:
    """Any library's array as the tape knows it, or else None."""
    given = recorder.array_behind(given)
    if type(given) in (np.ndarray, _core.DeviceNDArray):
        return given
    if hasattr(type(given), "_heddle_array"):
        return storage_of(given)
    return _core.as_operand(given, None) if is_lent(given) else None


@contextlib.contextmanager
def in_order_with(streams: Iterable[Stream], stream: Stream) -> Iterator[None]:
    """Puts the block's work on any of `streams` between the earlier and the later work on `stream`."""
    others = [
        other
        for other in streams
        if other is not None
        and stream is not None
        and (other._device_id, other.handle) != (stream._device_id, stream.handle)
        and _core.goes_into_graph(other) == _core.goes_into_graph(stream)
    ]
    for other in others:
        other._follow(stream)
    try:
        yield
    finally:
        for other in others:
            stream._follow(other)  # type: ignore[union-attr]


class Trace:
    """A checksum of the work in a call, by which a second run is known to repeat the first.

    Each run may make arrays of its own, so of those only the place in the block counts. Values count only
    for a host array, as of random numbers, that no earlier work may have written.
    """

    def __init__(self) -> None:
        self.checksum = 0
        self.starts: dict[int, int] = {}  # by a new block's key: the address at which it was first used
        self._results: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()

    def _describe(self, array: Array | None, made: set[int]) -> object:
        if array is None:
            return None
        if isinstance(array, np.ndarray):
            return array.shape, id(block_of(array)[1]) in self._results or zlib.crc32(array.tobytes())
        address, _, _, _, key, _ = _core.footprint(array)
        start = self.starts.setdefault(key, address) if key in made else 0
        return array.shape, array.strides, address - start if key else 0

    def add(
        self, work: object, inputs: Sequence[Array | None], outputs: Sequence[Array | None], made: set[int]
    ) -> None:
        described = [self._describe(array, made) for array in inputs]
        for array in outputs:
            if isinstance(array, np.ndarray):
                self._results[id(block_of(array)[1])] = block_of(array)[1]
        self.checksum = hash(
            (self.checksum, work, *described, *(self._describe(array, made) for array in outputs))
        )


class Tracing(Recorder):
    """A recorder that keeps a trace."""

    trace: Trace

    def note_new(self, key: int) -> None:
        self.made.add(key)
        self.trace.starts.pop(key, None)

    def note_work(
        self, work: object, inputs: Sequence[Array | None], outputs: Sequence[Array | None]
    ) -> None:
        self.trace.add(work, inputs, outputs, self.made)

    def note_launch(self, launch: _core.TapedLaunch, arrays: tuple[Any, ...]) -> None:
        uses = launch.uses
        work = launch.owner.py_func.__code__, launch.shape, launch.numbers
        self.note_work(work, *split_by_use(arrays, lambda place: uses[place][1]))


class Observer(Tracing):
    """Stands in for `outer` during a call. It adds no steps, and only learns which arrays the call uses.

    `before` has what each span from before the call held at its first use, in that order, if that is wanted.
    """

    outer: Recorder

    def __init__(self, outer: Recorder, keeps_inputs: bool) -> None:
        self.outer, self.memory, self._keeps_inputs = outer, outer.memory, keeps_inputs
        self.made, self.trace, self.is_strict = set(), Trace(), outer.is_strict
        self.reads: dict[Layout, tuple[Any, Span]] = {}
        self.writes: dict[Layout, tuple[Any, Span]] = {}
        self.before: dict[Span, Saved] = {}
        self.held: dict[Span, Array] = {}  # the bytes of the same spans, which this keeps alive
        self.streams: dict[object, Stream] = {}
        self._numbers, self._touched, self._writes_host = outer._numbers, outer._touched, False

    def run(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        _core.set_recorder(self)
        try:
            result = function(*args, **kwargs)
        finally:
            _core.set_recorder(self.outer)
        with paused():
            self.memory.sweep(at_once=True)
        self.writes = {
            layout: pair for layout, pair in self.writes.items() if pair[1].anchor.array is not None
        }
        return result

    def lend(self, owner: Any) -> None:
        """Lets a wp.Tape know of a Warp array."""
        if hasattr(self.outer, "lend"):
            self.outer.lend(owner)

    def note_new(self, key: int) -> None:
        super().note_new(key)
        self.outer.note_new(key)

    def note_work(
        self, work: object, inputs: Sequence[Array | None], outputs: Sequence[Array | None]
    ) -> None:
        super().note_work(work, inputs, outputs)
        self.outer.note_work(work, inputs, outputs)

    def latest_stream(self, device: int | None) -> Stream:
        return self.outer.latest_stream(device)

    def note_conversion(self) -> None:
        """Only a second run can tell whether that matters."""

    def note_graph(self) -> None:
        """A derivative of the program's own may stand for a graph."""
        if self._keeps_inputs:
            self.outer.note_graph()

    def slot_for(self, array: Array) -> Any:
        return None

    def keep(self, array: Array, stream: Stream) -> Any:
        return None

    def prepare(
        self, stream: Stream, reads: Iterable[Array], writes: Iterable[Array], keeps: Iterable[Array] = ()
    ) -> list[Any]:
        reads, writes = ([array for array in side if array.size] for side in (reads, writes))
        self.streams[stream and (stream._device_id, stream.handle)] = stream
        firsts = {}
        for noted, arrays in ((self.reads, reads), (self.writes, writes)):
            for array in arrays:
                span, layout = self.memory.span_of(array), Layout.of(array)
                is_old = span.anchor.key not in self.made
                if is_old or noted is self.writes:
                    noted[layout] = self.outer.slot_for(array), span
                if is_old and self._keeps_inputs and span not in self.before:
                    firsts[span], self.held[span] = array, span.bytes()
        self.before.update(
            zip(firsts, self.outer.prepare(stream, reads, writes, firsts.values()), strict=True)
        )
        self._writes_host = self.outer._writes_host
        return [None for _ in keeps]

    def add(self, step: Step | None, stream: Stream = None) -> None:
        self.outer.add(None, step.stream if step else stream)

    def _record_launch(self, launch: _core.TapedLaunch, arrays: tuple[Any, ...], stream: Stream) -> None:
        flags = find_plan(launch, bytes(len(arrays)), True).flags
        reads, writes = (
            [array for array, flag in zip(arrays, flags, strict=True) if array is not None and flag & wanted]
            for wanted in (LOADED, WRITTEN)
        )
        self.prepare(stream, reads, writes)
        launch.run(None, stream, arrays, (), ())
        self.add(None, stream)

    @property
    def last_stream(self) -> Stream:
        return next(filter(None, reversed(self.streams.values())), None)
