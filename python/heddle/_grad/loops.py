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
from heddle._grad.plans import LEAKED, LOADED, NEEDED, TIED, WRITTEN, Plan, find_plan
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
_MOST_FORMS = 256  # for each ufunc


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


class _Value(Saved):
    """An operand's values, which have the layout that the kernel takes."""

    __slots__ = ()

    def __init__(self, array: Array) -> None:
        self.bytes = array

    def array(self, layout: Layout) -> Array:
        return self.bytes

    def copies(self, layouts: Sequence[Layout], stream: Stream) -> list[Array]:
        return Saved.over(self.bytes).copies([Layout.of(self.bytes)], stream)


class _Form:
    """What all calls of a loop with the same shapes and strides have in common.

    `layouts` has each operand's shape and strides, with the merged loop axes and then its core axes.
    """

    def __init__(self, loop: _core.Loop, given: tuple[tuple[Axes, Axes], ...]) -> None:
        self._loop, uses = loop, loop.operands
        ndim = len(given[0][0]) - uses[0][0]
        self.shape, outer = _merge_axes(given[0][0][:ndim], [strides for _, strides in given])
        self.layouts = [
            (self.shape + shape[ndim:], steps + strides[ndim:])
            for (shape, strides), steps in zip(given, outer, strict=True)
        ]
        self.core_sizes = [math.prod(shape[ndim:]) for shape, _ in given]
        self.has_atomics, self.is_overwritten = [use[1] for use in uses], [use[2] for use in uses]
        self.pieces = _pieces(self.shape)
        self._launches: dict[tuple[int, tuple[Axes, ...]], _core.TapedLaunch | None] = {}
        launch = self.launch(0, tuple(strides for _, strides in self.layouts))
        self.plan = launch and find_plan(launch, bytes(len(uses)), True)
        unplanned = (LOADED | WRITTEN * (loop.written >> place & 1) for place in range(len(uses)))
        self.flags = self.plan.flags if self.plan else bytes(unplanned)

    def launch(self, piece: int, strides: tuple[Axes, ...]) -> _core.TapedLaunch | None:
        if (piece, strides) not in self._launches:
            ndim = len(self.shape)
            cuts = [
                pair
                for pair in zip(self.shape, self.pieces[piece], strict=True)
                if isinstance(pair[1], slice)
            ]
            shape = tuple(min(cut.stop, length) - cut.start for length, cut in cuts)
            layouts = tuple(
                (shape + whole[ndim:], steps[ndim - len(shape) :])
                for (whole, _), steps in zip(self.layouts, strides, strict=True)
            )
            self._launches[piece, strides] = self._loop.as_launch(len(shape), layouts, *_grid_for(shape))
        return self._launches[piece, strides]


def _form_of(ufunc: Any, loop: _core.Loop, described: Sequence[Described]) -> _Form:
    forms: dict[Any, _Form] = vars(ufunc).setdefault("_taped_forms", {})
    key = loop, tuple(each[1:3] for each in described)
    form = forms.get(key)
    if form is None:
        if len(forms) == _MOST_FORMS:
            forms.clear()
        form = forms[key] = _Form(*key)
    return form


class _Operand:
    __slots__ = ("after", "before", "flags", "is_aligned", "layout", "number", "own_strides", "slot")

    def __init__(self, array: Array, shape: Axes, strides: Axes, flags: int, is_number: bool) -> None:
        self.layout = layout = Layout.of(_core.view_at(array, 0, shape, strides, array.dtype))
        size = layout.dtype.itemsize or 1
        self.is_aligned = not layout.address % math.gcd(size, 8) and not math.gcd(*strides) % size
        self.own_strides, self.flags = array.strides, flags
        self.number = array[()] if is_number else None
        self.slot: Slot | None = None
        self.before: Saved | None = None
        self.after: Saved | None = None


class _Passed:
    """An operand's values and its twin as the kernel gets them, all with the same `strides`."""

    def __init__(self, operand: _Operand, twin: Array | None, stream: Stream) -> None:
        self.operand, self.stream, self.strides = operand, stream, operand.layout.strides
        self.before = None if operand.before is None else operand.before.array(operand.layout)
        self.after = (
            self.before
            if operand.after is operand.before
            else operand.after and operand.after.array(operand.layout)
        )
        self.twin = self.own_twin = twin
        if operand.number is not None and operand.flags & LOADED:
            self.before = self.after = self._copy_of(operand.number, (1,) * len(self.strides))

    def can_stay(self) -> bool:
        for array in (self.before, self.after, self.twin):
            if array is not None and not is_beside(array, self.stream):
                return False
        return self.operand.is_aligned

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

        aligned, is_steady = self.operand.is_aligned, self.after is self.before
        self.before = moved(self.before)
        self.after = self.before if is_steady else moved(self.after)
        if self.twin is not None:
            is_written = self.operand.flags & WRITTEN
            self.twin = self._copy_of(_distinct(self.twin) if is_written else zero(layout.dtype), shape)

    def return_gradient(self) -> None:
        assert self.twin is not None and self.own_twin is not None
        part = tuple(slice(None if stride else 1) for stride in self.strides)
        if self.operand.flags & WRITTEN:
            assign(self.own_twin[part], self.twin[part], self.stream)
        else:
            accumulate(self.own_twin[part], self.twin[part], self.stream)


class LoopStep(Step):
    def __init__(
        self, recorder: Recorder, stream: Stream, ufunc: Any, loop: _core.Loop, described: Sequence[Described]
    ) -> None:
        super().__init__(stream)
        self.name, self._form = ufunc.__name__, _form_of(ufunc, loop, described)
        self._operands = [
            _Operand(array, shape, strides, flags, number is not None)
            for (array, _, _, number), (shape, strides), flags in zip(
                described, self._form.layouts, self._form.flags, strict=True
            )
        ]
        self._arrays = {
            operand: each[0]
            for operand, each in zip(self._operands, described, strict=True)
            if operand.number is None and operand.layout.low < operand.layout.high
        }
        self._save_inputs(recorder)
        self._find_slots(recorder)

    def _save_inputs(self, recorder: Recorder) -> None:
        plan, reads, writes, kept = self._form.plan, [], [], {}
        for_rehearsal = LOADED if plan and plan.rehearses else 0
        for operand, array in self._arrays.items():
            if operand.flags & LOADED:
                reads.append(array)
            if operand.flags & WRITTEN:
                writes.append(array)
            if operand.flags & (TIED | for_rehearsal) or operand.flags & (NEEDED | WRITTEN) == NEEDED:
                kept[operand] = array
        self.saved = recorder.prepare(self.stream, reads, writes, kept.values())
        for operand, before in zip(kept, self.saved, strict=True):
            operand.before = before
            operand.after = before if operand.flags & (NEEDED | WRITTEN) == NEEDED else None

    def _find_slots(self, recorder: Recorder) -> None:
        reads, writes, clobbers, replaces = (list[Slot]() for _ in range(4))
        for operand, is_overwritten in zip(self._operands, self._form.is_overwritten, strict=True):
            if operand not in self._arrays or not operand.flags & (LOADED | WRITTEN):
                continue
            operand.slot = slot = recorder.slot_for(self._arrays[operand])
            if operand.flags & LOADED:
                reads.append(slot)
            if operand.flags & WRITTEN:
                (writes if operand.flags & LEAKED or holds_floats(operand.layout.dtype) else clobbers).append(
                    slot
                )
            if is_overwritten:
                replaces.append(slot)
        self.reads, self.writes, self.clobbers, self.replaces = reads, writes, clobbers, replaces

    def complete(self, recorder: Recorder) -> None:
        for operand, array in self._arrays.items():
            if operand.flags & WRITTEN and operand.flags & (NEEDED | TIED):
                operand.after = recorder.keep(array, self.stream)
                self.saved = [*self.saved, operand.after]
        del self._arrays

    def _twin_of(self, operand: _Operand) -> Array | None:
        twin = operand.slot.gradient() if operand.slot else None
        if twin is None:
            return None
        if twin.strides != operand.own_strides and any(
            length > 1 and a != b
            for length, a, b in zip(twin.shape, twin.strides, operand.own_strides, strict=True)
        ):
            raise self.refuse(self.name, "give each array a gradient with its own shape, dtype and strides")
        return _core.view_at(twin, 0, operand.layout.shape, operand.layout.strides, twin.dtype)

    def _check(self) -> Plan:
        for operand, has_atomics in zip(self._operands, self._form.has_atomics, strict=True):
            if (
                operand.flags & WRITTEN
                and operand.layout.repeats
                and (operand.flags & LOADED or not has_atomics)
            ):
                raise self.refuse(f"{self.name}, whose rows write the same elements", "use cuda.atomic.add")
        if not self._form.plan:
            raise self.refuse(f"{self.name}, which captures an unaligned array", "capture a copy")
        return self._form.plan

    def _pass_operands(self, twins: list[Array | None], stream: Stream) -> list[_Passed]:
        """An input's twin must be apart from the outputs', since the engine reads every input first.

        A broadcast input's is unfolded and summed afterwards, unless that would dwarf the other operands.
        """
        passed = [_Passed(operand, twin, stream) for operand, twin in zip(self._operands, twins, strict=True)]
        written = [Layout.of(p.twin) for p in passed if p.twin is not None and p.operand.flags & WRITTEN]
        for each, size in zip(passed, self._form.core_sizes, strict=True):
            is_source = each.twin is not None and not each.operand.flags & WRITTEN
            if is_source and each.operand.layout.repeats and size <= self._largest_row():
                each.use_stand_ins(unfolds=True)
            elif not each.can_stay() or (is_source and any(map(Layout.of(each.twin).overlaps, written))):
                each.use_stand_ins(unfolds=False)
        return passed

    def _largest_row(self) -> int:
        sizes = zip(self._form.core_sizes, self._operands, strict=True)
        return max((size for size, operand in sizes if not operand.layout.repeats), default=1)

    def _run_piece(self, plan: Plan, passed: list[_Passed], piece: int, stream: Stream) -> None:
        launch, pieces = self._form.launch(piece, tuple(each.strides for each in passed)), self._form.pieces
        assert launch
        step = LaunchStep(launch, plan, {}, stream)
        step.where = self.where
        for place, each in enumerate(passed):
            arrays: tuple[Any, ...] = each.before, each.after, each.twin
            before, after, twin = (
                arrays if len(pieces) == 1 else (None if a is None else a[pieces[piece]] for a in arrays)
            )
            if twin is not None and each.operand.slot:
                step.slots[place], step.layouts[place] = (
                    _Twin(twin, each.operand.slot.retains),
                    Layout.of(twin),
                )
            for saved, array in ((step.before, before), (step.after, after)):
                if array is not None:
                    saved[place] = _Value(array)
            if before is not None and each.operand.flags & WRITTEN:
                step.rewritten.append([place])
            step.layouts.setdefault(place, each.operand.layout)
        step.backward(stream)

    def backward(self, stream: Stream) -> None:
        if all(slot.gradient() is None for slot in self.writes):
            return
        plan, passed = self._check(), self._pass_operands(list(map(self._twin_of, self._operands)), stream)
        for piece in range(len(self._form.pieces)):
            self._run_piece(plan, passed, piece, stream)
        for is_written in (True, False):
            for each in passed:
                if each.twin is not each.own_twin and bool(each.operand.flags & WRITTEN) is is_written:
                    each.return_gradient()
