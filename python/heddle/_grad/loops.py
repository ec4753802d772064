"""A call of a ufunc or a gufunc as a step.

The loop engine does the forward pass, as it would with no tape. The backward pass is that of a kernel with a
thread for each call of the function (src/compiler/lift.c), which is taken to have run.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from heddle import _core
from heddle._grad.arrays import Array, Layout, Stream, allocate, assign, holds_floats, is_beside, zero
from heddle._grad.launches import LaunchStep
from heddle._grad.memory import Saved
from heddle._grad.plans import LEAKED, LOADED, NEEDED, TIED, WRITTEN, find_plan
from heddle._grad.steps import Slot, Step
from heddle._grad.sums import accumulate

if TYPE_CHECKING:
    from heddle._grad.recorder import Recorder

Axes = tuple[int, ...]
# An array; the shape and the strides with which the engine takes it; and the number that it holds, or None.
Described = tuple[Array, Axes, Axes, Any]

_BLOCK_THREADS = 128
_LONGEST_PIECE = (65535, 65535, 1 << 29)  # along z, y and x
_MOST_BLOCK_DEPTH = 64


def _merge_axes(shape: Axes, strides: Sequence[Axes]) -> tuple[Axes, list[Axes]]:
    """As few loop axes as the operands allow, but at least one, in the first operand's order."""
    merged: list[tuple[int, Axes]] = []
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[0][axis])):
        length, steps = shape[axis], tuple(each[axis] for each in strides)
        if merged and merged[-1][1] == tuple(step * length for step in steps):
            merged[-1] = merged[-1][0] * length, steps
        elif length != 1:
            merged.append((length, steps))
    for outer in range(
        len(merged) - len(_LONGEST_PIECE)
    ):  # the host loops over these, so they are the shortest
        merged.insert(outer, merged.pop(min(range(outer, len(merged)), key=lambda axis: merged[axis][0])))
    lengths, columns = zip(*merged or [(1, (0,) * len(strides))], strict=True)
    return lengths, list(zip(*columns, strict=True))


def _pieces(shape: Axes) -> list[tuple[Any, ...]]:
    """The indices of parts that each fit in a grid. The first is the largest."""
    outer = max(len(shape) - len(_LONGEST_PIECE), 0)
    cuts = (
        [slice(start, start + most) for start in range(0, length, most)]
        for length, most in zip(shape[outer:], _LONGEST_PIECE[outer - len(shape) :], strict=True)
    )
    return list(itertools.product(*map(range, shape[:outer]), *cuts))


def _grid_for(shape: Axes) -> tuple[Axes, Axes]:
    lengths = (*shape[::-1], 1, 1)[:3]
    x = min(1 << (lengths[0] - 1).bit_length(), _BLOCK_THREADS) if len(shape) > 1 else _BLOCK_THREADS
    y = min(1 << (lengths[1] - 1).bit_length(), _BLOCK_THREADS // x)
    block = x, y, min(_BLOCK_THREADS // (x * y), _MOST_BLOCK_DEPTH) if len(shape) > 2 else 1
    return tuple(-(-length // size) for length, size in zip(lengths, block, strict=True)), block


def _packed_strides(shape: Axes, item_size: int) -> Axes:
    return tuple(item_size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _distinct(array: Array) -> Array:
    return array[tuple(slice(None if stride else 1) for stride in array.strides)]


class _Twin(NamedTuple):
    array: Array
    retains: bool

    def gradient(self) -> Array:
        return self.array


class _Operand:
    """`layout` has the merged loop axes, and then the core axes."""

    __slots__ = ("after", "before", "core_size", "flags", "layout", "number", "own_strides", "slot")

    def __init__(self, array: Array, shape: Axes, strides: Axes, core_axes: int, is_number: bool) -> None:
        self.layout = Layout.of(_core.view_at(array, 0, shape, strides, array.dtype))
        self.own_strides = _steps_of(array)
        self.core_size = math.prod(shape[len(shape) - core_axes :])
        self.number = array[()] if is_number else None
        self.flags = 0
        self.slot: Slot | None = None
        self.before: Saved | None = None
        self.after: Saved | None = None

    def is_aligned(self) -> bool:
        size = self.layout.dtype.itemsize or 1
        return not self.layout.address % math.gcd(size, 8) and not any(s % size for s in self.layout.strides)

    def value(self, saved: Saved | None) -> Array | None:
        return saved and saved.array(self.layout)


def _steps_of(array: Array) -> list[int]:
    return [stride for stride, length in zip(array.strides, array.shape, strict=True) if length > 1]


class _Passed:
    """An operand's values and its twin as the kernel gets them, all with the same `strides`."""

    def __init__(self, operand: _Operand, twin: Array | None, stream: Stream) -> None:
        self.operand, self.stream, self.strides = operand, stream, operand.layout.strides
        self.before, self.after = operand.value(operand.before), operand.value(operand.after)
        self.twin = self._own_twin = twin
        if operand.number is not None and operand.flags & LOADED:
            self.before = self.after = self._copy_of(operand.number, (1,) * len(self.strides))

    def can_stay(self) -> bool:
        arrays = (self.before, self.after, self.twin)
        return self.operand.is_aligned() and all(
            each is None or is_beside(each, self.stream) for each in arrays
        )

    def _copy_of(self, value: Any, shape: Axes) -> Array:
        layout = self.operand.layout
        copy = allocate(shape, layout.dtype, self.stream)
        assign(copy, value, self.stream)
        return _core.view_at(copy, 0, layout.shape, self.strides, layout.dtype)

    def use_stand_ins(self, unfolds: bool) -> None:
        """With `unfolds`, each thread gets elements of its own where the operand is broadcast."""
        layout = self.operand.layout
        shape = tuple(n if s or unfolds else 1 for n, s in zip(layout.shape, layout.strides, strict=True))
        packed = _packed_strides(shape, layout.dtype.itemsize)
        self.strides = tuple(s if a == b else 0 for s, a, b in zip(packed, shape, layout.shape, strict=True))

        def moved(array: Array | None) -> Array | None:
            if array is None or (array.strides == self.strides and is_beside(array, self.stream) and aligned):
                return array
            return self._copy_of(array if unfolds else _distinct(array), shape)

        aligned = self.operand.is_aligned()
        self.before, self.after = moved(self.before), moved(self.after)
        if self.twin is not None:
            is_written = self.operand.flags & WRITTEN
            self.twin = self._copy_of(_distinct(self.twin) if is_written else zero(layout.dtype), shape)

    def return_gradient(self) -> None:
        if self.twin is None or self._own_twin is None or self.twin is self._own_twin:
            return
        part = tuple(slice(None if stride else 1) for stride in self.strides)
        if self.operand.flags & WRITTEN:
            assign(self._own_twin[part], self.twin[part], self.stream)
        else:
            accumulate(self._own_twin[part], self.twin[part], self.stream)


class LoopStep(Step):
    def __init__(
        self, recorder: Recorder, stream: Stream, ufunc: Any, loop: _core.Loop, described: Sequence[Described]
    ) -> None:
        super().__init__(stream)
        self.name, self._loop = ufunc.__name__, loop
        uses = loop.operands
        ndim = len(described[0][1]) - uses[0][0]
        self._shape, strides = _merge_axes(described[0][1][:ndim], [each[2] for each in described])
        self._operands = [
            _Operand(array, self._shape + shape[ndim:], outer + inner[ndim:], use[0], number is not None)
            for (array, shape, inner, number), outer, use in zip(described, strides, uses, strict=True)
        ]
        self._arrays = [each[0] for each in described]
        self._plan_flags(uses)
        self._prepare(recorder, uses)

    def _launch(self, piece: tuple[Any, ...], strides: Sequence[Axes]) -> _core.TapedLaunch | None:
        ndim = len(self._shape)
        kept = [(n, cut) for n, cut in zip(self._shape, piece, strict=True) if isinstance(cut, slice)]
        shape = tuple(min(cut.stop, length) - cut.start for length, cut in kept)
        layouts = tuple(
            (shape + operand.layout.shape[ndim:], steps[ndim - len(shape) :])
            for operand, steps in zip(self._operands, strides, strict=True)
        )
        return self._loop.as_launch(len(shape), layouts, *_grid_for(shape))

    def _plan_flags(self, uses: Sequence[tuple[int, bool, bool]]) -> None:
        written, self._obstacle = self._loop.written, ""
        launch = self._launch(_pieces(self._shape)[0], [each.layout.strides for each in self._operands])
        self._plan = launch and find_plan(launch, bytes(len(uses)), True)
        for place, operand in enumerate(self._operands):
            operand.flags = (
                self._plan.flags[place] if self._plan else LOADED | WRITTEN * (written >> place & 1)
            )
            if operand.flags & WRITTEN and operand.layout.repeats:
                if operand.flags & LOADED or not uses[place][1]:
                    self._obstacle = "whose rows write the same elements"
        if not self._plan:
            self._obstacle = "which captures an unaligned array, or has too many axes"

    def _prepare(self, recorder: Recorder, uses: Sequence[tuple[int, bool, bool]]) -> None:
        rehearses = bool(self._plan and self._plan.rehearses)
        arrays = {
            operand: array
            for operand, array in zip(self._operands, self._arrays, strict=True)
            if operand.number is None and array.size
        }
        kept = [
            operand
            for operand in arrays
            if operand.flags & TIED
            or (rehearses and operand.flags & LOADED)
            or operand.flags & (NEEDED | WRITTEN) == NEEDED
        ]
        reads = [operand for operand in arrays if operand.flags & LOADED]
        writes = [operand for operand in arrays if operand.flags & WRITTEN]
        saved = recorder.prepare(
            self.stream, *([arrays[each] for each in side] for side in (reads, writes, kept))
        )
        for operand, before in zip(kept, saved, strict=True):
            operand.before = before
            operand.after = before if operand.flags & (NEEDED | WRITTEN) == NEEDED else None
        for operand in arrays:
            operand.slot = recorder.slot_for(arrays[operand])
        carries = {each for each in writes if each.flags & LEAKED or holds_floats(each.layout.dtype)}
        self.saved, self.reads = saved, [operand.slot for operand in reads]
        self.writes = [operand.slot for operand in writes if operand in carries]
        self.clobbers = [operand.slot for operand in writes if operand not in carries]
        self.replaces = [
            each.slot for each, use in zip(self._operands, uses, strict=True) if use[2] and each.slot
        ]

    def complete(self, recorder: Recorder) -> None:
        for operand, array in zip(self._operands, self._arrays, strict=True):
            if operand.slot and operand.flags & WRITTEN and operand.flags & (NEEDED | TIED):
                operand.after = recorder.keep(array, self.stream)
                self.saved = [*self.saved, operand.after]
        del self._arrays

    def _twin_of(self, operand: _Operand) -> Array | None:
        twin = operand.slot.gradient() if operand.slot and operand.flags & (LOADED | WRITTEN) else None
        if twin is None:
            return None
        if _steps_of(twin) != operand.own_strides:
            raise self.refuse(self.name, "give each array a gradient with its own shape, dtype and strides")
        return _core.view_at(twin, 0, operand.layout.shape, operand.layout.strides, twin.dtype)

    def _pass_operands(self, stream: Stream) -> list[_Passed]:
        """An input's twin must be apart from the outputs', since the engine reads every input first.

        A broadcast input's is unfolded and summed afterwards, unless that would dwarf the other operands.
        """
        passed = [_Passed(operand, self._twin_of(operand), stream) for operand in self._operands]
        written = [Layout.of(p.twin) for p in passed if p.twin is not None and p.operand.flags & WRITTEN]
        room = max((each.core_size for each in self._operands if not each.layout.repeats), default=1)
        for each in passed:
            operand = each.operand
            is_source = each.twin is not None and not operand.flags & WRITTEN
            unfolds = is_source and operand.layout.repeats and operand.core_size <= room
            if (
                unfolds
                or not each.can_stay()
                or (is_source and any(map(Layout.of(each.twin).overlaps, written)))
            ):
                each.use_stand_ins(unfolds)
        return passed

    def _run_piece(self, passed: list[_Passed], piece: tuple[Any, ...], stream: Stream) -> None:
        launch = self._launch(piece, [each.strides for each in passed])
        assert launch and self._plan
        step = LaunchStep(launch, self._plan, {}, stream)
        step.where = self.where
        for place, each in enumerate(passed):
            for saved, array in ((step.before, each.before), (step.after, each.after)):
                if array is not None:
                    step.layouts[place], saved[place] = Layout.of(array[piece]), Saved.over(array[piece])
            if each.twin is not None and each.operand.slot:
                retains = each.operand.slot.retains
                step.slots[place] = twin = _Twin(each.twin[piece], retains)
                step.layouts.setdefault(place, Layout.of(twin.array))
            if place in step.before and each.operand.flags & WRITTEN:
                step.rewritten.append([place])
        step.backward(stream)

    def backward(self, stream: Stream) -> None:
        if all(slot.gradient() is None for slot in self.writes):
            return
        if self._obstacle:
            raise self.refuse(f"{self.name}, {self._obstacle}", "write it as a kernel")
        passed = self._pass_operands(stream)
        for piece in _pieces(self._shape):
            self._run_piece(passed, piece, stream)
        for each in sorted(passed, key=lambda each: not each.operand.flags & WRITTEN):
            each.return_gradient()
