"""heddle.Tape. Each region of memory between a source and a target gets a shadow, for its gradient."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from heddle import _core
from heddle._grad.arrays import (
    Array,
    Layout,
    Stream,
    allocate,
    allocate_bytes,
    assign,
    device_of,
    float_fields,
    holds_floats,
    is_record,
    paused,
)
from heddle._grad.memory import Region, Span
from heddle._grad.recorder import Recorder
from heddle._grad.steps import CheckStep, Step
from heddle._grad.sums import accumulate
from heddle.errors import GradientError


class _Shadows:
    """The gradients of one backward pass. Each is made when a step first asks for it."""

    def __init__(self) -> None:
        self.streams: dict[int | None, Stream] = {}
        self.memory: dict[Region, Array] = {}
        self.flowing: set[_Operand] = set()  # the operands of the present step that have a gradient

    def stream_on(self, device: int | None) -> Stream:
        if device is not None and device not in self.streams:
            self.streams[device] = _core.Stream(0, device=device)
        return self.streams[device]

    def of(self, operand: "_Operand") -> Array:
        region = operand.span.region
        if region.device != operand.device:
            raise GradientError(
                "a tape cannot follow one array as both the host's and a device's\n  hint: copy it"
            )
        if region not in self.memory:
            stream = self.stream_on(region.device)
            self.memory[region] = allocate_bytes(region.low, region.high, stream)
            assign(self.memory[region], 0, stream)
        return operand.layout.within(self.memory[region], region.low)


class _Operand:
    __slots__ = ("device", "layout", "shadows", "span")
    retains = False

    def __init__(self, array: Array, span: Span, shadows: _Shadows) -> None:
        self.layout, self.device, self.span, self.shadows = Layout.of(array), device_of(array), span, shadows
        if holds_floats(array.dtype):
            span.region.floats.add(array.dtype)

    def gradient(self) -> Array | None:
        return self.shadows.of(self) if self in self.shadows.flowing else None

    def is_whole(self) -> bool:
        """Whether it has every byte of its region."""
        layout, region = self.layout, self.span.region
        size = layout.dtype.itemsize * math.prod(layout.shape)
        return size == region.high - region.low and not layout.repeats and not is_record(layout.dtype)

    def may_carry(self) -> bool:
        """Integers with gaps between them are a record's field, and not the bits of its floats."""
        layout = self.layout
        is_dense = layout.high - layout.low <= layout.dtype.itemsize * math.prod(layout.shape)
        return layout.low < layout.high and (is_dense or holds_floats(layout.dtype))


def _regions(operands: Sequence[Any]) -> set[Region]:
    return {operand.span.region for operand in operands if operand.may_carry()}


def _find_varied(steps: Sequence[Step], sources: set[Region]) -> dict[Region, int]:
    """For each region that depends on a source: the first step after which it does, or -1."""
    varied = dict.fromkeys(sources, -1)
    for number, step in enumerate(steps):
        if step.reads_anything or not varied.keys().isdisjoint(_regions(step.reads)):
            for region in _regions(step.writes):
                varied.setdefault(region, number)
    return varied


def _find_flows(steps: Sequence[Step], varied: dict[Region, int], useful: set[Region]) -> dict[int, set[Any]]:
    """For each step that a gradient passes through, last first: the operands with one. Adds to `useful`."""
    flows = {}
    for number in reversed(range(len(steps))):
        step = steps[number]
        reads, writes, clobbers = (
            [
                operand
                for operand in operands
                if operand.may_carry() and varied.get(operand.span.region, len(steps)) <= number
            ]
            for operands in (step.reads, step.writes, step.clobbers)
        )
        if any(
            operand.span.region in useful and not all(map(is_record, operand.span.region.floats))
            for operand in clobbers
        ):
            raise step.refuse("a write to floats through a view of another dtype", "write them as floats")
        if useful.isdisjoint(_regions(writes)):
            continue
        useful.update(_regions(reads))
        flows[number] = {operand for operand in (*reads, *writes) if operand.span.region in useful}
        useful -= {operand.span.region for operand in step.replaces if operand.is_whole()} - _regions(reads)
    return flows


def _listed(given: object) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


class Tape(Recorder):
    """Records the kernels, ufuncs and copies in a `with` block, so that they can be differentiated.

    >>> with heddle.Tape() as tape:
    ...     step[grid, block](u, k, v)
    ...     energy[grid, block](v, loss)
    >>> du, dk = tape.gradient(loss, [u, k])
    """

    is_strict = True

    def __init__(self) -> None:
        super().__init__()
        self._shadows = _Shadows()

    def slot_for(self, array: Array) -> _Operand:
        return _Operand(array, self.memory.span_of(array), self._shadows)

    def gradient(self, target: Any, sources: Any, output_gradients: Any = None, stream: Any = None) -> Any:
        """The gradient of `target` with respect to what `sources` held when the tape began.

        Each of the two is an array of floats, or a list of them, and the result has the form of `sources`.
        `output_gradients` weighs the target's elements, and has its form; by default it is all ones. The
        work goes on `stream`, or else on that of the last step. No array changes, so this may be repeated.
        """
        if _core.get_recorder() is self:
            raise GradientError(
                "a tape cannot give a gradient while it records\n  hint: end the `with` block first"
            )
        targets, given = _listed(target), _listed(sources)
        if output_gradients is None:
            seeds = [None] * len(targets)
        else:
            seeds = _listed(output_gradients) if isinstance(target, list | tuple) else [output_gradients]
        if len(seeds) != len(targets):
            raise ValueError(f"there are {len(targets)} targets, but {len(seeds)} output gradients")
        with paused():
            self._shadows.streams = self.streams_for(
                stream and _core.Stream(_core.stream_handle(stream), owner=stream)
            )
            try:
                gradients = self._differentiate(targets, given, seeds)
            finally:
                self._shadows.memory, self._shadows.flowing = {}, set()
        return (
            type(sources)(gradients)
            if type(sources) in (list, tuple)
            else gradients
            if isinstance(sources, list | tuple)
            else gradients[0]
        )

    def _operand(self, given: object, role: str) -> _Operand:
        stream = next(filter(None, reversed(self._shadows.streams.values())), None)
        given = self.array_behind(given)
        array = given if type(given) is np.ndarray else _core.as_operand(given, stream)
        if array is None:
            raise TypeError(f"a {role} must be an array, not {type(given).__name__}")
        if not holds_floats(array.dtype):
            raise GradientError(f"a {role} must hold floats, and this one holds {array.dtype}")
        is_used = any(span.last_use for span in self.memory.spans_under(array))
        if array.size and not is_used and not any(step.reads_anything for step in self.steps):
            raise GradientError(
                f"no step on the tape has used this {role}, of shape {array.shape}\n"
                "  hint: pass the array that the kernels were given, and not a copy of it"
            )
        return self.slot_for(array)

    def _differentiate(self, targets: list[Any], sources: list[Any], seeds: list[Any]) -> list[Array]:
        ends = [self._operand(target, "target") for target in targets]
        starts = [self._operand(source, "source") for source in sources]
        varied, useful = _find_varied(self.steps, _regions(starts)), _regions(ends)
        flows = _find_flows(self.steps, varied, useful)
        self._check_connections(starts, ends, useful)
        shadows = self._shadows
        self.verify([self.steps[number] for number in flows], shadows.streams)
        for end, seed in zip(ends, seeds, strict=True):
            self._seed(end, seed)
        for number, shadows.flowing in flows.items():
            step = self.steps[number]
            step.backward(shadows.stream_on(step.device))
            for region in _regions(step.writes):
                if varied.get(region) == number:
                    shadows.memory.pop(region, None)
        return [self._result(start, starts) for start in starts]

    def _check_connections(self, starts: list[_Operand], ends: list[_Operand], useful: set[Region]) -> None:
        """A source with no path to the target has the gradient 0, unless the path may lie in other code."""
        for start in starts:
            if start.layout.low == start.layout.high or start.span.region in useful:
                continue
            varied, known = _find_varied(self.steps, {start.span.region}), {start.span.region}
            has_escaped = False
            for number, step in enumerate(self.steps):
                if has_escaped and any(
                    not read.span.is_private and read.span.region not in known for read in step.reads
                ):
                    raise step.refuse(
                        "by a source that only other code may connect to the target",
                        "this step reads an array that the tape did not see made; compute that with heddle",
                    )
                operands = [] if isinstance(step, CheckStep) else [*step.reads, *step.writes]
                known |= _regions(operands)
                has_escaped |= any(
                    not operand.span.is_private and 0 <= varied.get(operand.span.region, -1) <= number
                    for operand in operands
                )

    def _seed(self, end: _Operand, seed: object) -> None:
        layout, stream = end.layout, self._shadows.stream_on(end.device)
        if layout.low == layout.high:
            return
        is_first = end.span.region not in self._shadows.memory
        shadow = self._shadows.of(end)
        if layout.repeats:
            raise GradientError("a target must not repeat its elements, as a broadcast array does")
        amount = shadow if is_first else allocate(layout.shape, layout.dtype, stream)
        if seed is None:
            for field in float_fields(amount):
                assign(field, 1, stream)
        else:
            given = seed if type(seed) is np.ndarray else _core.as_operand(seed, stream)
            assign(amount, seed if given is None else given, stream)
        if not is_first:
            accumulate(shadow, amount, stream)

    def _result(self, start: _Operand, starts: list[_Operand]) -> Array:
        layout, region, stream = start.layout, start.span.region, self._shadows.stream_on(start.device)
        if layout.low == layout.high:
            return allocate(layout.shape, layout.dtype, stream)
        shadow = self._shadows.of(start)
        is_alone = sum(other.span.region is region for other in starts) == 1
        if (
            is_alone
            and shadow.flags["C_CONTIGUOUS"]
            and (layout.low, layout.high) == (region.low, region.high)
        ):
            return shadow
        result = allocate(layout.shape, layout.dtype, stream)
        assign(result, shadow, stream)
        return result
