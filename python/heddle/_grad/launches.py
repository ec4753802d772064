"""A kernel's launch as a step."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from heddle import _core
from heddle._grad import logs
from heddle._grad.arrays import BYTE, Array, Layout, Stream, allocate_bytes, assign, compute, holds_floats
from heddle._grad.memory import Saved
from heddle._grad.plans import (
    ACTIVE,
    CONTESTED,
    LEAKED,
    LOADED,
    MAY_WIDEN,
    NEEDED,
    RETAINED,
    SCRIBBLED,
    TIED,
    WIDE,
    WRITTEN,
    Plan,
    find_plan,
)
from heddle._grad.steps import Step
from heddle._grad.sums import accumulate
from heddle.errors import GradientError

if TYPE_CHECKING:
    from heddle._grad.recorder import Recorder


def bytes_under(array: Array, layouts: Sequence[Layout]) -> Array:
    """The bytes that a group lies among. `array` has the first layout, which is the lowest."""
    length = max(layout.high for layout in layouts) - layouts[0].low
    return _core.view_at(array, layouts[0].low - layouts[0].address, (length,), (1,), BYTE)


def _zeros_like(layout: Layout, stream: Stream) -> Array:
    """They have the layout's strides."""
    memory = allocate_bytes(layout.low, layout.high, stream)
    assign(memory, 0, stream)
    return layout.within(memory, layout.low)


def _split_among_ties(gradient: Any, ties: Any, before: Any, after: Any) -> Any:
    return gradient / max(ties + (before == after), 1)


def _keep_if_tied(share: Any, before: Any, after: Any) -> Any:
    return share if before == after else 0


def _start_if_unmoved(ties: Any, after: Any) -> Any:
    return after if ties == 0 else math.nan


class LaunchStep(Step):
    """Arrays go by their place among the program's. `before` and `after` have their saved values."""

    def __init__(
        self, launch: _core.TapedLaunch, plan: Plan, layouts: dict[int, Layout], stream: Stream
    ) -> None:
        super().__init__(stream)
        self.name, self.launch, self.plan, self.layouts = launch.name, launch, plan, layouts
        self.before: dict[int, Saved] = {}
        self.after: dict[int, Saved] = {}
        self.slots: dict[int, Any] = {}
        self.rewritten: list[list[int]] = []  # the groups that the tracer must be given copies of
        self.log: logs.Log = ()
        self.has_run = False  # the launch was over when it was recorded, so `before` holds its results

    def _listed(self, arrays: dict[int, Array]) -> tuple[Any, ...]:
        return tuple(map(arrays.get, range(len(self.plan.flags))))

    def _arrays_to_rehearse(self, stream: Stream) -> tuple[Any, ...]:
        arrays = {place: saved.array(self.layouts[place]) for place, saved in self.before.items()}
        for group in self.rewritten:
            copies = self.before[group[0]].copies([self.layouts[place] for place in group], stream)
            arrays.update(zip(group, copies, strict=True))
        return self._listed(arrays)

    def _values(self, stream: Stream) -> tuple[Any, ...]:
        arrays = {place: saved.array(self.layouts[place]) for place, saved in self.after.items()}
        for place in arrays:
            if self.plan.flags[place] & SCRIBBLED:
                (arrays[place],) = self.after[place].copies([self.layouts[place]], stream)
        return self._listed(arrays)

    def _run(self, twins: dict[int, Array], stream: Stream, counts_ties: bool = False) -> None:
        flags, sums = self._describe(twins), {}
        for place in twins:
            if self.plan.flags[place] & MAY_WIDEN and not self.layouts[place].repeats:
                flags[place] = ACTIVE | WIDE
                sums[place] = _zeros_like(self.layouts[place].as_float32(), stream)
        try:
            program = self.plan.backward(self.launch, bytes(flags), counts_ties)
        except GradientError as error:
            raise GradientError(f"{error}\n  launched at {self.where}") from None
        waves: Iterator[tuple[logs.Log, tuple[int, ...]]] = iter([(self.log, ())])
        if self.plan.rehearses:
            waves = logs.rehearse(self.launch, self.plan, lambda: self._arrays_to_rehearse(stream), stream)
        values = self._values(stream)
        for log, wave in waves:
            program.run(self.launch, stream, values, log, self._listed(twins | sums), wave)
            del log
        for place, amount in sums.items():
            accumulate(twins[place], amount, stream)

    def _describe(self, twins: dict[int, Array]) -> bytearray:
        flags = bytearray(len(self.plan.flags))
        layouts = {place: Layout.of(twin) for place, twin in twins.items()}
        for group in _core.overlapping_groups(layouts):
            for place in group:
                own, twin = self.layouts[place], layouts[place]
                if twin[3:6] != own[3:6] and not twin.is_like(own):
                    raise self.refuse(
                        self.name, "give each array a gradient with its own shape, dtype and strides"
                    )
                is_contested = len(group) > 1 or twin.repeats
                flags[place] = ACTIVE | CONTESTED * is_contested | RETAINED * self.slots[place].retains
        return flags

    def _around(self, place: int) -> tuple[Array, Array]:
        return self.before[place].array(self.layouts[place]), self.after[place].array(self.layouts[place])

    def _guess_start(self, place: int, ties: Array, stream: Stream) -> None:
        """An element's first value is lost. It takes the gradient only if no atomic gave the final one."""
        layout = self.layouts[place]
        self.before[place] = Saved(allocate_bytes(layout.low, layout.high, stream), layout.low)
        start, end = self._around(place)
        compute(_start_if_unmoved, start, ties, end, stream=stream)

    def _share_among_ties(self, twins: dict[int, Array], stream: Stream) -> None:
        ties = {place: _zeros_like(self.layouts[place], stream) for place in twins}
        self._run(ties, stream, counts_ties=True)
        for place, twin in twins.items():
            if self.has_run:
                self._guess_start(place, ties[place], stream)
            compute(_split_among_ties, twin, twin, ties[place], *self._around(place), stream=stream)

    def backward(self, stream: Stream) -> None:
        twins = {place: twin for place, slot in self.slots.items() if (twin := slot.gradient()) is not None}
        if not twins:
            return
        tied = {place: twin for place, twin in twins.items() if self.plan.flags[place] & TIED}
        if tied:
            self._share_among_ties(tied, stream)
        self._run(twins, stream)
        for place, twin in tied.items():
            compute(_keep_if_tied, twin, twin, *self._around(place), stream=stream)


def _save_inputs(
    recorder: Recorder, step: LaunchStep, arrays: tuple[Any, ...], written: list[list[int]]
) -> None:
    plan, flags = step.plan, step.plan.flags
    groups = [[place] for place in step.layouts if flags[place] & TIED]
    if plan.rehearses:
        step.rewritten = [
            group
            for group in written
            if len(group) > 1 or flags[group[0]] & LOADED or step.layouts[group[0]].repeats
        ]
        steady = set(step.layouts).difference(*written)
        groups += step.rewritten + [[place] for place in steady if flags[place] & LOADED]
    elif plan.word_bytes:  # the tracer may have to be run again
        groups = written
    keeps = [bytes_under(arrays[group[0]], [step.layouts[place] for place in group]) for group in groups]
    reads = [arrays[place] for place in step.layouts if flags[place] & (LOADED | NEEDED)]
    writes = (
        []
        if recorder.launches_have_run
        else [arrays[place] for place in step.layouts if flags[place] & WRITTEN]
    )
    for group, saved in zip(groups, recorder.prepare(step.stream, reads, writes, keeps), strict=True):
        step.before.update(dict.fromkeys(group, saved))


def _run_forward(step: LaunchStep, arrays: tuple[Any, ...]) -> None:
    if not step.plan.is_traced or step.plan.rehearses:
        step.launch.run(None, step.stream, arrays, (), ())
        return

    def restore() -> tuple[Any, ...]:
        for place, saved in step.before.items():
            if step.plan.flags[place] & WRITTEN:
                assign(arrays[place], saved.array(step.layouts[place]), step.stream)
        return arrays

    step.log = logs.trace(step.launch, step.plan, arrays, restore, step.stream)
    step.before = {place: saved for place, saved in step.before.items() if step.plan.flags[place] & TIED}


def run_launch(
    recorder: Recorder, launch: _core.TapedLaunch, arrays: tuple[Any, ...], stream: Stream
) -> LaunchStep | None:
    """Runs the launch, and gives its step if the recorder wants one."""
    layouts = {place: Layout.of(array) for place, array in enumerate(arrays) if array is not None}
    layouts = {place: layout for place, layout in layouts.items() if layout.low < layout.high}
    if not recorder.wants(launch):
        recorder.prepare(stream, (), [arrays[place] for place in layouts if launch.uses[place][1]])
        launch.run(None, stream, arrays, (), ())
        return None
    aliased, written = launch.find_aliases(arrays, recorder.memory)
    plan = find_plan(launch, aliased, recorder.launches_have_run)
    step, flags = LaunchStep(launch, plan, layouts, stream), plan.flags
    step.has_run = recorder.launches_have_run
    _save_inputs(recorder, step, arrays, written)
    if not recorder.launches_have_run:
        _run_forward(step, arrays)
    step.after = {
        place: recorder.keep(arrays[place], stream) for place in layouts if flags[place] & (NEEDED | TIED)
    }
    step.saved = [*step.before.values(), *step.after.values()]

    slots = {
        place: recorder.slot_for(arrays[place]) for place in layouts if flags[place] & (LOADED | WRITTEN)
    }
    carries = {place for place in slots if flags[place] & LEAKED or holds_floats(layouts[place].dtype)}
    step.slots = slots
    step.reads = [slot for place, slot in slots.items() if flags[place] & LOADED]
    step.writes = [slot for place, slot in slots.items() if flags[place] & WRITTEN and place in carries]
    step.clobbers = [slot for place, slot in slots.items() if flags[place] & WRITTEN and place not in carries]
    for place in layouts.keys() - slots.keys():  # the gradient by an unused argument is 0, and no mistake
        span = recorder.memory.span_of(arrays[place])
        span.last_use = span.last_use or step.where
    return step
