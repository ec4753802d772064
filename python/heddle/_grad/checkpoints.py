"""heddle.checkpoint: a call whose inner steps a tape does not keep, but makes again for the backward pass.

The second run works on the program's own arrays, so the function may reach them in any way. They get their
old values back for that while. A second tape records the run, and shares the first one's shadows.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

from heddle import _core
from heddle._grad.arrays import (
    BYTE,
    Array,
    Layout,
    Stream,
    assign,
    clear,
    device_of,
    duplicate,
    holds_floats,
    leaves,
    paused,
)
from heddle._grad.calls import Observer, Trace, Tracing, as_array, in_order_with, rebuilt
from heddle._grad.flows import check_conversions, find_flows, find_varied, regions
from heddle._grad.memory import Region, Saved, block_of
from heddle._grad.shadows import Operand, Shadows
from heddle._grad.steps import SummaryStep
from heddle._grad.sums import accumulate
from heddle._grad.tape import Tape

_MOST_PARTS = 32  # of a loop, at each level


class _Replay(Tape, Tracing):
    """`backups` has what each array from before held, in the order in which they were first written."""

    def __init__(self, outer: Tape) -> None:
        super().__init__()
        self.outer, self.trace = outer, Trace()
        self.verifies, self.is_strict = outer.verifies, outer.is_strict
        self.backups: dict[tuple[int, int], tuple[Array, Array]] = {}

    def back_up(self, array: Array, stream: Stream) -> None:
        bounds = _core.footprint(array)[1:3]
        if array.size and bounds not in self.backups and block_of(array)[0] not in self.made:
            memory = Saved.over(array).bytes
            self.backups[bounds] = memory, duplicate(memory, stream)

    def prepare(
        self, stream: Stream, reads: Iterable[Array], writes: Iterable[Array], keeps: Iterable[Array] = ()
    ) -> list[Saved]:
        writes = list(writes)
        for array in writes:
            self.back_up(array, stream)
        return super().prepare(stream, reads, writes, keeps)


def _copied(value: Any) -> Any:
    """The program may go on to change a list or a dict."""
    return rebuilt(value, iter(leaves(value)))


class _CheckpointStep(SummaryStep):
    def __init__(self, tape: Tape, seen: Observer, call: Callable[[], Any], name: str, result: Any) -> None:
        results = [as_array(tape, leaf) for leaf in leaves(result)]
        self._results = {
            place: tape.slot_for(array)
            for place, array in enumerate(results)
            if array is not None and holds_floats(array.dtype) and tape.memory.spans_under(array)
        }
        returned = [(slot, slot.span) for slot in self._results.values()]
        super().__init__(
            seen.last_stream,
            name,
            [slot for slot, _ in seen.reads.values()],
            [*seen.writes.values(), *returned],
        )
        self._call, self._checksum, self._streams = call, seen.trace.checksum, list(seen.streams.values())
        self._tape = tape.weak_reference
        read = {span.region for _, span in seen.reads.values()}
        self._before = {span: saved for span, saved in seen.before.items() if span.region in read}
        self._held = seen.held
        self.saved = list(self._before.values())

    def _bring_back_inputs(self, inner: _Replay, own: Shadows) -> None:
        """Where spans overlap, the one that was saved first has the right values."""
        for span, saved in reversed(self._before.items()):
            if saved.is_copy:
                stream = own.stream_on(span.device)
                inner.back_up(self._held[span], stream)
                assign(self._held[span], saved.bytes, stream)

    def _share_shadows(self, inner: _Replay, own: Shadows, theirs: Shadows) -> dict[Region, Region]:
        """Gives the outer region for each inner one that has a gradient there."""
        flowing, shared = regions(list(own.flowing)), {}
        for span, memory in self._held.items():
            for region in {
                each.region for each in inner.memory.spans_under(memory) if span.region in flowing
            }:
                start, size = region.low - span.region.low, region.high - region.low
                theirs.memory[region] = _core.view_at(
                    own.of_region(span.region, span.device), start, (size,), (1,), BYTE
                )
                theirs.borrowed.add(region)
                shared[region] = span.region
        return shared

    def _seed(self, inner: _Replay, results: list[Any], own: Shadows, theirs: Shadows) -> list[Operand]:
        """Moves each result's gradient to the array that the second run made in its place."""
        ends = []
        for place, first in self._results.items():
            given, array = first.gradient(), as_array(inner, results[place]) if place < len(results) else None
            if given is None:
                continue
            if array is None or Layout.of(array)[3:] != first.layout[3:]:
                raise self._refuse_difference()
            if first.span.anchor.array is not None and Layout.of(array) == first.layout:
                continue  # both runs have returned the same memory
            ends.append(inner.slot_for(array))
            part = (*(slice(None if stride else 1) for stride in first.layout.strides), ...)
            accumulate(theirs.of(ends[-1])[part], given[part], own.stream_on(first.device))
            clear(given, own.stream_on(first.device))
        return ends

    def _refuse_difference(self) -> Exception:
        return self.refuse(
            f"{self.name}, since its second run did other work than its first",
            "pass it all that changes, such as the time or which buffer is current, as arguments",
        )

    def _check_results(self, own: Shadows, shared: dict[Region, Region]) -> None:
        known = {*shared.values(), *regions(list(self._results.values()))}
        if not known.issuperset(regions([slot for slot in self.writes if slot in own.flowing])):
            raise self.refuse(
                f"{self.name}, which leaves a result in an array that it made and does not return",
                "return that array, or make it before the call",
            )

    def _differentiate(self, inner: _Replay, result: Any, own: Shadows, stream: Stream) -> None:
        with inner.backward_pass(stream) as theirs:
            theirs.streams.update(own.streams)
            shared = self._share_shadows(inner, own, theirs)
            self._check_results(own, shared)
            ends = self._seed(inner, leaves(result), own, theirs)
            varied = find_varied(inner.steps, dict.fromkeys(shared, -1))
            flows = find_flows(inner.steps, varied, {*shared, *regions(ends)})
            check_conversions(inner, varied, {*shared, *regions(ends)})
            inner.verify([inner.steps[number] for number in flows], theirs.streams)
            inner.run_flows(flows, varied)

    def backward(self, stream: Stream) -> None:
        tape = self._tape()
        assert isinstance(tape, Tape)
        inner, own = _Replay(tape), self.writes[0].shadows
        try:
            self._bring_back_inputs(inner, own)
            with in_order_with(self._streams, stream), inner:
                result = self._call()
            if inner.trace.checksum != self._checksum:
                raise self._refuse_difference()
            self._differentiate(inner, result, own, stream)
        finally:
            for memory, copy in reversed(inner.backups.values()):
                assign(memory, copy, own.stream_on(device_of(memory)))
            inner.forget()


def _call(function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    tape = _core.get_recorder()
    if not isinstance(tape, Tape):
        return function(*args, **kwargs)
    kept = _copied((args, kwargs))

    def call_again() -> Any:
        args, kwargs = _copied(kept)
        return function(*args, **kwargs)

    seen = Observer(tape, keeps_inputs=True)
    result = seen.run(function, args, kwargs)
    with paused():
        tape.add(_CheckpointStep(tape, seen, call_again, name, result))
    return result


def _loop(step: Callable[..., Any], name: str, times: range, *state: Any) -> tuple[Any, ...]:
    """Splits the loop evenly at each level, so that few states are saved at once."""
    levels = math.ceil(math.log(len(times), _MOST_PARTS)) if len(times) > _MOST_PARTS else 1
    if levels > 1 and isinstance(_core.get_recorder(), Tape):
        length = math.ceil(len(times) ** (1 - 1 / levels))
        for start in range(0, len(times), length):
            state = _call(_loop, name, (step, name, times[start : start + length], *state), {})
        return state
    for time in times:
        result = step(time, *state)
        state = state if result is None else result if isinstance(result, tuple) else (result,)
    return state


def checkpoint(function: Callable[..., Any], steps: int | range | None = None) -> Callable[..., Any]:
    """Gives a function for which a tape saves only the inputs, and which it runs again for the backward pass.

    It may write its arguments and any other arrays, and must return the new ones that matter later. Given the
    same arguments and values it must do the same work.

    With `steps`, the result is a loop. It does `state = function(t, *state)` for each `t`, starting from its
    own arguments, and returns the last state; a step that returns None keeps its arguments. The memory that a
    tape needs for this grows only with the logarithm of `steps`.
    """
    if not callable(function) or isinstance(function, _core.Kernel):
        raise TypeError(f"checkpoint takes a function that launches kernels, not {function!r}")
    name = getattr(function, "__name__", "a checkpoint")
    if steps is None:
        return functools.wraps(function)(lambda *args, **kwargs: _call(function, name, args, kwargs))
    if not isinstance(steps, range) and operator.index(steps) < 0:
        raise ValueError(f"the number of steps cannot be negative, got {steps}")
    times = steps if isinstance(steps, range) else range(steps)

    @functools.wraps(function)
    def loop(*state: Any) -> Any:
        last = _loop(function, name, times, *state)
        return last[0] if len(state) == len(last) == 1 else last

    return loop
