"""The recording of steps, and their running in reverse. heddle.Tape and Warp's are both a Recorder.

Nothing is copied until a write is about to destroy values that some step's backward pass reads. Memory that
another library or the host can write is checksummed instead, so that a change there is an error.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, Self

import numpy as np

from heddle import _core
from heddle._grad.arrays import Array, Stream, caller, device_of, holds_floats, leaves, paused
from heddle._grad.copies import CopyStep, Staging
from heddle._grad.elements import as_element
from heddle._grad.launches import run_launch
from heddle._grad.loops import Described, LoopStep
from heddle._grad.memory import Check, Memory, Saved, Span
from heddle._grad.reductions import ReductionStep
from heddle._grad.stamps import Stamper
from heddle._grad.steps import CheckStep, NumberStep, OpaqueStep, Slot, Step
from heddle.errors import GradientError


def split_by_use(arrays: Sequence[Any], is_written: Callable[[int], object]) -> tuple[list[Any], list[Any]]:
    """The inputs and the outputs. `is_written` takes an array's place."""
    inputs = [array for place, array in enumerate(arrays) if not is_written(place)]
    return inputs, [array for place, array in enumerate(arrays) if is_written(place)]


class Recorder:
    verifies = True
    """Whether to look for changes that no step recorded."""

    is_strict = False
    """Whether such a change matters wherever a gradient passes, and not only in saved values."""

    launches_have_run = False
    """Whether a launch is only to be recorded, with its arrays taken to hold what it started from."""

    outer: "Recorder | None" = None
    """The recorder on whose behalf this one works."""

    arguments: tuple[Any, Sequence[Any]] = None, ()
    """A kernel that is about to be launched, and its arguments."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.made: set[int] = set()  # the keys of the blocks that were allocated under the tape
        self.conversions: set[int] = set()  # the numbers of the steps that note_conversion was about
        self._streams: dict[int | None, Stream] = {None: None}  # the latest on each device
        self._stamper = Stamper()
        self._touched: dict[Span, None] = {}  # by the step that is being recorded
        self._numbers: dict[int, tuple[Any, Array]] = {}  # by its id: a NumPy scalar, and where it was read
        self._writes_host = False
        self.weak_reference = this = weakref.ref(self)

        def watcher(array: Array, writer: Stream | Literal[False]) -> None:
            if recorder := this():
                recorder._hear_of(array, writer)

        self.memory = Memory(watcher)
        weakref.finalize(self, self.memory.release).atexit = False

    def slot_for(self, array: Array) -> Slot:
        raise NotImplementedError

    def wants(self, launch: _core.TapedLaunch) -> bool:
        """Whether a launch becomes a step. If not, it only saves what it overwrites."""
        return True

    def wants_copy(self, to: Array, source: Array | None) -> bool:
        """The same for a copy, or with no source for a fill."""
        return True

    def refuse_nesting(self) -> None:
        if _core.get_recorder() is not None:
            raise GradientError(
                "a tape cannot begin while another is recording\n  hint: use one tape for both"
            )

    def __enter__(self) -> Self:
        self.refuse_nesting()
        self._previous = _core.set_recorder(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _core.set_recorder(self._previous)
        self.arguments = None, ()
        self.memory.sweep(at_once=True)
        if self.is_strict and exception[:1] == (None,):
            with paused():
                for span in self.memory.spans():
                    self._check(span, None)

    def forget(self) -> None:
        self.steps, self._numbers = [], {}
        self.memory.release()

    # Recording. A step is made between `prepare` and `add`, and all three are called while paused.

    def prepare(
        self, stream: Stream, reads: Iterable[Array], writes: Iterable[Array], keeps: Iterable[Array] = ()
    ) -> list[Saved]:
        """Readies the tape for work that is about to be done, and saves each of `keeps` as it is now."""
        self.verifies = self.verifies and not _core.goes_into_graph(stream)
        if stream is not None:
            self._streams[stream._device_id] = stream
        self._touch(reads, stream)
        saved = [self.keep(array, stream) for array in keeps]
        written = self._touch(writes, stream)
        self._writes_host = False
        for span in written:
            self._writes_host |= span.device is None
            if span.saved:
                span.saved.move_to_copy(self._stream_for(span, stream))
                span.copies += 1
            span.saved = span.stamp = None
        return saved

    def keep(self, array: Array, stream: Stream) -> Saved:
        span = self.memory.span_of(array)
        if span not in self._touched:
            self._touch([array], stream)
        saved: Saved = span.saved or Saved(span.bytes(), span.low)
        span.saved = saved
        return saved

    def add(self, step: Step | None, stream: Stream = None) -> None:
        """Call this once the work has been given to its stream; with None if it is no step."""
        where = step.where if step else caller()
        for span in self._touched:
            span.last_use = where
            if not span.is_private and not span.stamp:
                self._stamp(span, step.stream if step else stream)
        self._touched.clear()
        if step:
            self.steps.append(step)
        self.memory.sweep()

    def finish(self, step: Step | None) -> None:
        """Does `add` for a step whose work may still be writing the host's memory."""
        if step is None:
            return self.add(None)
        try:
            if self._writes_host and step.stream is not None and not _core.goes_into_graph(step.stream):
                step.stream.synchronize()
            step.complete(self)
            return self.add(step)
        finally:
            self._touched.clear()

    def abandon(self) -> None:
        """Call this in place of `add` if the work has failed."""
        self._touched.clear()

    def record_work(self, begin: Callable[[], Step], work: Callable[[], object]) -> None:
        """Makes a step by `begin`, does its work, and adds it."""
        with paused():
            try:
                step = begin()
                work()
                self.finish(step)
            finally:
                self._touched.clear()

    def use(self, arrays: Iterable[Array]) -> None:
        """Lets the arrays be sources even if no step uses them."""
        for array in arrays:
            self.memory.span_of(array).last_use = caller()

    def _touch(self, arrays: Iterable[Array], stream: Stream) -> list[Span]:
        spans, touched = self.memory.spans_touched_by(arrays), self._touched
        for span in spans:
            if span not in touched:
                touched[span] = None
                if span.stamp or span.writer:
                    self._check(span, stream)
        return spans

    # Changes that no step records.

    def _stream_for(self, span: Span, stream: Stream) -> Stream:
        device = span.device
        if device is None or (stream is not None and stream._device_id == device):
            return None if device is None else stream
        return self.latest_stream(device)

    def latest_stream(self, device: int | None) -> Stream:
        """That of the last work on the device; but not another library's, which may be gone by now."""
        stream = self._streams.get(device)
        if device is not None and (stream is None or _core.is_borrowed(stream)):
            return _core.Stream(0, device=device)
        return stream

    def _stamp(self, span: Span, stream: Stream) -> None:
        stream = self._stream_for(span, stream)
        wanted = self.verifies and (self.is_strict or span.saved) and not _core.goes_into_graph(stream)
        span.stamp = self._stamper.stamp(span.bytes(), stream) if wanted else None

    def _check(self, span: Span, stream: Stream, is_recording: bool = True) -> None:
        before, writer = span.stamp, span.writer
        if not self.verifies or not (before or writer):
            return
        if before:
            self._stamp(span, stream)
        if before and not span.stamp:  # a graph is being captured
            span.stamp = before
            return
        check = Check(span.last_use, writer, before, span.stamp)
        if span.saved and before:
            span.saved.depend_on(check)
        if self.is_strict and is_recording:
            self.steps.append(CheckStep(self.slot_for(span.bytes()), stream, check))
            span.writer = ""

    def _hear_of(self, array: Array, writer: Stream | Literal[False]) -> None:
        recorder = _core.get_recorder()
        while recorder is not None and recorder is not self:
            recorder = recorder.outer
        if writer is not False and recorder is self:
            return
        with paused():
            for span in (
                self.memory.spans_in_block(array) if writer is False else self.memory.spans_under(array)
            ):
                if not span.stamp and (span.saved or (writer is False and span.is_private)):
                    self._stamp(span, writer or None)
                span.is_private &= writer is not False and not _core.goes_into_graph(writer)
                span.writer = span.writer if writer is False else span.writer or caller()
                if span.saved and span.writer and self.verifies and not span.stamp:  # the write is in a graph
                    span.saved.depend_on(Check(span.last_use, span.writer))

    # What src/python/tape calls.

    def record_launch_of(self, launch: _core.TapedLaunch, arrays: tuple[Any, ...], stream: Stream) -> None:
        with paused():
            try:
                self.note_launch(launch, arrays)
                self._record_launch(launch, arrays, stream)
            finally:
                self.arguments = None, ()
                self._touched.clear()

    def _record_launch(self, launch: _core.TapedLaunch, arrays: tuple[Any, ...], stream: Stream) -> None:
        kernel, arguments = self.arguments
        step: Step | None
        if "_heddle_backward" in vars(launch.owner.py_func):
            from heddle._grad.derivatives import KernelStep

            step = KernelStep(self, launch, arrays, arguments if kernel is launch.owner else None, stream)
        else:
            step = run_launch(self, launch, arrays, stream)
        if step:
            self.finish(step)
        else:
            self.add(None, stream)
        for number in leaves(arguments) if self._numbers and kernel is launch.owner else ():
            if step and id(number) in self._numbers:
                self.add(NumberStep(self.slot_for(self.array_behind(number)), step))

    def note_new(self, key: int) -> None:
        self.made.add(key)

    def note_work(
        self, work: object, inputs: Sequence[Array | None], outputs: Sequence[Array | None]
    ) -> None:
        """Hears of each piece of work. `work` is hashable, and stands for all but its arrays."""

    def note_launch(self, launch: _core.TapedLaunch, arrays: tuple[Any, ...]) -> None:
        """The same for a launch."""

    def note_conversion(self) -> None:
        """The last step, if there is one, has given NumPy a copy of a device array to compute with."""
        if self.steps:
            self.conversions.add(len(self.steps) - 1)

    def note_graph(self) -> None:
        raise GradientError(
            "a tape cannot record a graph, since it does not see the work in that\n"
            "  hint: launch the work itself, or the graph before the `with` block, or capture the whole block"
        )

    def begin_opaque(
        self, stream: Stream, what: str, reads: list[Array], writes: list[Array], hint: str = ""
    ) -> Step:
        self.note_work(what, reads, writes)
        self.prepare(stream, [*reads, *writes], writes)
        written = [(self.slot_for(array), self.memory.span_of(array)) for array in writes]
        step = OpaqueStep(stream, what, [*map(self.slot_for, reads), *(slot for slot, _ in written)], written)
        step.hint = hint or step.hint
        return step

    def begin_copy(self, stream: Stream, to: Array, source: Any) -> Step | None:
        value = self.array_behind(source)
        source = value if isinstance(value, np.ndarray | _core.DeviceNDArray) else None
        self.note_work(repr(value) if source is None else CopyStep.name, [source], [to])
        if not to.size:
            return None
        if source is None and (elements := self._elements_among(value)):
            return self._begin_arithmetic(stream, elements, to)
        if self.wants_copy(to, source):
            return CopyStep(self, stream, to, source)
        if self.memory.spans_under(to):
            self.prepare(stream, (), [to])
        return None

    def begin_loop(
        self, stream: Stream, ufunc: Any, loop: _core.Loop, operands: Sequence[Described]
    ) -> Step | None:
        shape = operands[0][1]
        if 0 in shape and 0 in shape[: len(shape) - loop.operands[0][0]]:
            return None
        described = []
        for array, shape, strides, number in operands:
            is_known = id(number) in self._numbers
            if is_known:
                self.finish(self.begin_copy(None, array, number))
            described.append((array, shape, strides, None if is_known else number))
        numbers = [repr(each[3]) for each in described if each[3] is not None]
        arrays = [each[0] if each[3] is None else None for each in described]
        self.note_work(
            (ufunc.py_func.__code__, *numbers), *split_by_use(arrays, lambda at: loop.written >> at & 1)
        )
        return LoopStep(self, stream, ufunc, loop, described)

    def begin_reduction(
        self, stream: Stream, ufunc: Any, array: Array, result: Array, reduced: int, start: Any, *how: Any
    ) -> Step:
        axes = tuple(axis for axis in range(array.ndim) if reduced >> axis & 1)
        self.note_work((ufunc.py_func.__code__, axes), [array], [result])
        return ReductionStep(self, stream, ufunc, array, result, axes, self.array_behind(start), *how)

    def name_number(self, number: Any, array: Array) -> Any:
        """Gives the scalar for the program to have, which stands for `array` from now on."""
        if holds_floats(array.dtype):
            number = as_element(number) if self.is_strict else number
            self._numbers[id(number)] = number, array
        return number

    def _elements_among(self, values: Any) -> list[Array]:
        if not self.is_strict:
            return []
        found = (self.array_behind(leaf) for leaf in leaves(values) if not isinstance(leaf, np.ndarray))
        return [each for each in found if isinstance(each, np.ndarray | _core.DeviceNDArray)]

    def _begin_arithmetic(self, stream: Stream, elements: list[Array], result: Array) -> Step:
        hint = "compute with an array, such as x[1:2] for x[1]; or make the number a constant with float()"
        return self.begin_opaque(
            stream, "what the host computes from an array's element", elements, [result], hint
        )

    def note_values(self, result: Any, values: Any) -> Any:
        """The host has made `result` of `values`, which may hold elements. Gives what stands for it."""
        is_number = isinstance(result, np.inexact)
        elements = self._elements_among(values)
        if not elements or not (is_number or isinstance(result, np.ndarray | _core.DeviceNDArray)):
            return result
        array = np.array(result) if is_number else result
        stream = self.latest_stream(device_of(array))
        self.record_work(lambda: self._begin_arithmetic(stream, elements, array), lambda: None)
        return self.name_number(result, array) if is_number else result

    def array_behind(self, given: Any) -> Any:
        """For a number that was read from an array under this tape, an array that holds it; else `given`."""
        return self._numbers[id(given)][1] if id(given) in self._numbers else given

    def stage(self, arrays: tuple[Any, ...], stream: _core.Stream) -> Staging:
        return Staging(self, arrays, stream)

    # The backward pass.

    def streams_for(self, stream: Stream) -> dict[int | None, Stream]:
        """By device: `stream`, or else that of the last step there. Each waits for the values it needs."""
        streams = {device: self.latest_stream(device) for device in self._streams}
        if stream is not None:
            streams[stream._device_id] = stream
        for step in self.steps:
            chosen = streams.setdefault(step.device, step.stream)
            if chosen is not None and step.stream is not None and chosen.handle != step.stream.handle:
                for saved in step.saved:
                    _core.as_operand(saved.bytes, chosen)
        return streams

    def verify(self, steps: Sequence[Step], streams: dict[int | None, Stream]) -> None:
        """Raises if what the steps need has changed. It waits for a device only if it has checksums there."""
        if not self.verifies or any(map(_core.goes_into_graph, streams.values())):
            return
        needed = {saved for step in steps for saved in step.saved}
        for span in self.memory.spans():
            if span.saved in needed:
                self._check(span, streams.get(span.device), is_recording=False)
        for saved in needed:
            saved.verify()
        for step in steps:
            if isinstance(step, CheckStep):
                step.check.verify()

    def run_backward(self, stream: Stream = None) -> None:
        """Runs every step, each on its own device."""
        with paused():
            streams = self.streams_for(stream)
            self.verify(self.steps, streams)
            for step in reversed(self.steps):
                step.backward(streams[step.device])
