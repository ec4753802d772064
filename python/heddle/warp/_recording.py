"""How Warp's work reaches the core's recorder: launches, adjoint launches, copies and fills.

The recorder knows only the arrays that lie under Warp's. So each Warp array is introduced to it first,
with the slot that leads to its `.grad`.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from heddle import _core
from heddle._grad.arrays import Array, Layout, Stream, holds_floats, paused
from heddle._grad.copies import record_copy
from heddle._grad.memory import Span
from heddle._grad.recorder import Recorder
from heddle._grad.steps import Step
from heddle.errors import GradientError
from heddle.warp import _memory, config
from heddle.warp._arrays import _over, array, zeros_laid_out_as
from heddle.warp._devices import ScopedStream, get_cuda_device, get_device
from heddle.warp._structs import Struct, arrays_in
from heddle.warp._types import element_type

Window = Callable[[array], Array]  # gives an operand from a Warp array, or the same part of its gradient


def _whole(given: array) -> Array:
    return given._storage


def _part(layout: Layout, start: int, given: array) -> Array:
    return layout.within(given._storage, start)


class Slot:
    """Leads from an operand to the `.grad` of `owner`, which may be set at any time before the backward pass.

    An adjoint launch has `given` in place of that. An operand that is not Warp's has no owner.
    """

    __slots__ = ("_given", "_window", "owner", "stand_in")

    def __init__(self, owner: array | None, window: Window = _whole, given: array | None = None) -> None:
        self.owner, self._window, self._given = owner, window, given
        self.stand_in: array | None = None

    @property
    def retains(self) -> bool:
        return self.owner is not None and self.owner.retain_grad

    @property
    def grad(self) -> array | None:
        if self.owner is None or not holds_floats(self.owner._storage.dtype):
            return None
        return self.owner._grad if self._given is None else self._given

    def gradient(self) -> Array | None:
        grad = self.grad if self.stand_in is None else self.stand_in
        return None if grad is None else self._window(grad)


class _Stranger(Slot):
    def __init__(self, spans: list[Span]) -> None:
        super().__init__(None)
        self.spans = spans


def current_stream(step: Step) -> Stream:
    """That of the step's device."""
    return None if step.stream is None else get_cuda_device(step.stream._device_id).stream._native


def slots_of(step: Step) -> list[Any]:
    return [*step.reads, *step.writes, *step.clobbers]


def is_like(grad: Any, owner: array) -> bool:
    """Whether `grad` can be the gradient of `owner`. Their strides may differ."""
    if not isinstance(grad, array) or grad.device is not owner.device:
        return False
    return bool(grad._storage.shape == owner._storage.shape and grad._storage.dtype == owner._storage.dtype)


def _give_stand_ins(owned: list[tuple[Slot, array, array]]) -> dict[array, array]:
    """A gradient whose strides are not its array's gets a stand-in, unless it overlaps another."""
    stand_ins: dict[array, array] = {}
    for slot, owner, grad in owned:
        if not is_like(grad, owner):
            raise GradientError(f"the gradient of {owner!r} must be like it, but is {grad!r}")
        if grad._storage.strides == owner._storage.strides or Layout.of(owner._storage).repeats:
            continue
        own = Layout.of(grad._storage)
        if not any(other is not grad and own.overlaps(Layout.of(other._storage)) for _, _, other in owned):
            if grad not in stand_ins:
                stand_ins[grad] = zeros_laid_out_as(owner)
                stand_ins[grad].assign(grad)
            slot.stand_in = stand_ins[grad]
    return stand_ins


def run_backward(step: Step) -> None:
    """Runs one step's backward pass, on the current stream of its device."""
    owned = [(slot, slot.owner, grad) for slot in slots_of(step) if (grad := slot.grad) is not None]
    try:
        stand_ins = _give_stand_ins(owned)
        step.backward(current_stream(step))
    finally:
        for slot, _, _ in owned:
            slot.stand_in = None
    for grad, stand_in in stand_ins.items():
        grad.assign(stand_in)


def _refuse_stranger(step: Step) -> None:
    if any(slot.gradient() is not None for slot in step.writes):
        raise step.refuse(
            f"{step.name} under wp.Tape, since it reads a result that is in no Warp array, and has no .grad",
            "give the work before it a Warp array for its result, or use heddle.Tape",
        )


class Launched(list[Any]):
    """An item of a tape's `launches`, as Warp has them: the kernel, dim, max_blocks, inputs, outputs, device,
    block_dim and metadata. It has no `step` if it ran no thread, or if its kernel has no backward pass."""

    step: Step | None = None


class WarpRecorder(Recorder):
    """`launches` has a Launched for each wp.launch, and a function for each other step."""

    def __init__(self) -> None:
        super().__init__()
        self.launches: list[Any] = []
        self.scopes: list[tuple[int, str | None, Any]] = []
        self._launched: Launched | None = None
        self._is_skipping = False  # the present launch is not to be differentiated
        self._operands: list[tuple[Array, Slot]] = []  # of the present work, if that is Warp's own
        self._lent: dict[Layout, array] = {}  # the arrays that other work has been given, the latest last
        self._lost: set[Span] = set()  # where other work has left results that depend on a Warp array

    @contextlib.contextmanager
    def working_on(self, operands: list[tuple[Array, Slot]]) -> Iterator[None]:
        self._operands = operands
        try:
            yield
        finally:
            self._operands = []

    def lend(self, owner: array) -> None:
        layout = Layout.of(owner._storage)
        self._lent.pop(layout, None)
        self._lent[layout] = owner

    def slot_for(self, array: Array) -> Slot:
        for operand, slot in self._operands:
            if operand is array:
                return slot
        layout = Layout.of(array)
        for operand, slot in self._operands:  # a launch makes its own object for another library's memory
            if Layout.of(operand) == layout:
                return slot
        for whole, owner in () if self._launched is not None else reversed(self._lent.items()):
            if whole.low <= layout.low < layout.high <= whole.high:
                return Slot(owner, functools.partial(_part, layout, whole.address))
        return _Stranger(self.memory.spans_under(array))

    def wants(self, launch: _core.TapedLaunch) -> bool:
        return not self._is_skipping

    def wants_copy(self, to: Array, source: Array | None) -> bool:
        """Warp's own copies come by `record_write`. Of other fronts', a read by the host leads nowhere."""
        if self.slot_for(to).owner is not None:
            return bool(self.memory.spans_under(to))
        is_watched = source is not None and self.slot_for(source).grad is not None
        return is_watched and isinstance(to, _core.DeviceNDArray)

    def note_graph(self) -> None:
        """As in Warp, a graph's work has no gradient. The checksums find what it changes."""

    def add(self, step: Step | None, stream: Stream = None) -> None:
        super().add(step, stream)
        if step is None:
            return
        if self._lost or not self._operands:
            self._follow_strangers(step)
        if self._launched is None:
            self.launches.append(functools.partial(run_backward, step))
        else:
            self._launched.step = step
        if config.verify_autograd_array_access:
            _note_accesses(step)

    def _follow_strangers(self, step: Step) -> None:
        """Work that is not Warp's must not lose a gradient in silence, by way of an array that is not."""
        reads: Sequence[Any] = step.reads
        reads_lost = any(
            isinstance(slot, _Stranger) and self._lost.intersection(slot.spans) for slot in reads
        )
        if reads_lost:
            self.launches.append(functools.partial(_refuse_stranger, step))
        if reads_lost or (not self._operands and any(slot.grad is not None for slot in reads)):
            self._lost.update(*(slot.spans for slot in step.writes if isinstance(slot, _Stranger)))

    def launch(self, launched: Launched, slots: list[Slot], stream: Any, is_wanted: bool = True) -> None:
        kernel, dim, _, inputs, outputs, device, block_dim, _ = launched
        self._operands = [(slot.owner._storage, slot) for slot in slots if slot.owner is not None]
        self._launched = launched
        self._is_skipping = not (is_wanted and getattr(kernel, "_enables_backward", False))
        try:
            _core._launch_now(kernel, dim, inputs, outputs, device=device, stream=stream, block_dim=block_dim)
        finally:
            self._operands, self._launched, self._is_skipping = [], None, False
        device = stream.device if stream else get_device(device)
        launched[3:6] = list(inputs or ()), list(outputs or ()), device
        if is_wanted:
            self.launches.append(launched)

    def begin_scope(self, name: str, metadata: dict[str, Any]) -> None:
        self.scopes.append((len(self.launches), name, metadata))

    def end_scope(self, drop_if_empty: bool) -> None:
        if not sum(-1 if name is None else 1 for _, name, _ in self.scopes):
            raise RuntimeError("ended tape scope, but scope not present")
        place, name, _ = self.scopes[-1]
        if drop_if_empty and name is not None and place == len(self.launches):
            self.scopes.pop()
        else:
            self.scopes.append((len(self.launches), None, None))

    def forget(self) -> None:
        super().forget()
        self.launches, self.scopes, self._lent, self._lost = [], [], {}, set()


def _note_accesses(step: Step) -> None:
    """A kernel may read what it writes, so the writes come first."""
    reads, writes = slots_of(step)[: len(step.reads)], slots_of(step)[len(step.reads) :]
    for slot in writes:
        if slot.owner is not None:
            slot.owner.mark_write(operation=step.name)
    for slot in reads:
        if slot.owner is not None:
            slot.owner.mark_read()


def _listed(arguments: Any) -> Sequence[Any]:
    """What is no list is left for the launch to refuse."""
    return arguments if isinstance(arguments, (list, tuple)) else ()


def _as_warps(given: Any) -> array | None:
    if given is None or isinstance(given, array):
        return given
    storage = _memory.adopt(given)
    return None if storage is None else _over(storage, element_type(storage.dtype))


def _adjoint_slots(value: Any, adjoint: Any) -> Iterator[Slot]:
    """An adjoint of None stands for the array's own `.grad`. That of a number or a vector is not used."""
    if isinstance(value, Struct):
        if adjoint is not None and type(adjoint) is not type(value):
            raise TypeError(f"the adjoint of a {type(value).__name__} must be one too, not {adjoint!r}")
        for at, field in enumerate(value._storage):
            yield from _adjoint_slots(field, None if adjoint is None else adjoint._storage[at])
    elif isinstance(value, array) or (adjoint is not None and _memory.adopt(value) is not None):
        grad = _as_warps(adjoint)
        if grad is None and adjoint is not None:
            raise TypeError(f"the adjoint of an array must be an array, or None, not {adjoint!r}")
        yield Slot(_as_warps(value), given=grad)


def _launch_adjoint(launched: Launched, adjoints: Sequence[Any], stream: Any) -> None:
    kernel, arguments = launched[0], [*_listed(launched[3]), *_listed(launched[4])]
    if not getattr(kernel, "_enables_backward", True):
        raise GradientError(f"cannot launch the adjoint of {kernel.key}, which has enable_backward=False")
    if any(adjoint is not None for adjoint in adjoints) and len(adjoints) != len(arguments):
        raise RuntimeError(
            f"a launch with {len(arguments)} arguments needs as many adjoints, not {len(adjoints)}"
        )
    recorder = WarpRecorder()
    recorder.launches_have_run, recorder.verifies = True, False
    with paused():
        slots = [
            slot for pair in itertools.zip_longest(arguments, adjoints) for slot in _adjoint_slots(*pair)
        ]
        with recorder:
            recorder.launch(launched, slots, stream)
        if launched.step:
            with ScopedStream(stream, sync_enter=False):
                run_backward(launched.step)
    recorder.forget()


def launch(
    kernel: Any,
    dim: Any,
    inputs: Any = (),
    outputs: Any = (),
    adj_inputs: Any = (),
    adj_outputs: Any = (),
    device: Any = None,
    stream: Any = None,
    adjoint: bool = False,
    record_tape: bool | None = True,
    record_cmd: bool = False,
    max_blocks: int = 0,
    block_dim: int | None = None,
) -> None:
    """What wp.launch calls for an adjoint, and for any launch while a tape records."""
    launched = Launched([kernel, dim, max_blocks, inputs, outputs, device, block_dim, {}])
    recorder = _core.get_recorder()
    if adjoint:
        _launch_adjoint(launched, [*(adj_inputs or ()), *(adj_outputs or ())], stream)
    elif isinstance(recorder, WarpRecorder):
        slots = list(map(Slot, arrays_in([*_listed(inputs), *_listed(outputs)])))
        recorder.launch(launched, slots, stream, is_wanted=bool(record_tape))
    else:
        _core._launch_now(kernel, dim, inputs, outputs, device=device, stream=stream, block_dim=block_dim)


def record_write(
    recorder: Recorder,
    to: tuple[array, Window],
    source: tuple[array, Window] | None,
    stream: Stream,
    work: Callable[[], None],
) -> None:
    """Does `work`, which copies one window into another, or with no source fills it.

    A gradient is by an array's first values on the tape. So a write of constants before any use of the array
    only sets those values, and leaves the gradient alone.
    """
    is_warps = isinstance(recorder, WarpRecorder)
    if source and not (source[0].requires_grad if is_warps else holds_floats(source[0]._storage.dtype)):
        source = None
    operands = [(window(owner), Slot(owner, window)) for owner, window in filter(None, (to, source))]
    target, origin = operands[0][0], operands[1][0] if source else None
    with recorder.working_on(operands) if isinstance(recorder, WarpRecorder) else contextlib.nullcontext():
        if source and source[0]._storage.dtype != target.dtype:
            what = "a copy that takes the bits of one type as another"
            return recorder.record_work(lambda: recorder.begin_opaque(stream, what, [origin], [target]), work)
        if source or not is_warps or recorder.memory.spans_under(target):
            return record_copy(recorder, target, origin, stream, work)
    with paused():
        work()
