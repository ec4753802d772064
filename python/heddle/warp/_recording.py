"""How Warp's work reaches the core's recorder: launches, adjoint launches, copies and fills.

The recorder knows only the arrays that lie under Warp's. So each Warp array is introduced to it first,
with the slot that leads to its `.grad`.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from heddle import _core
from heddle._grad.arrays import Array, Layout, Stream, holds_floats, paused
from heddle._grad.copies import record_copy
from heddle._grad.recorder import Recorder
from heddle._grad.steps import Step
from heddle.errors import GradientError
from heddle.warp import _memory, config
from heddle.warp._arrays import _over, array, zeros_laid_out_as
from heddle.warp._devices import ScopedStream, get_cuda_device, get_device
from heddle.warp._structs import Struct, arrays_in
from heddle.warp._types import element_type

Window = Callable[[array], array]


class Slot:
    """Leads from an operand to the `.grad` of `owner`, which may be set at any time before the backward pass.

    `window` makes the operand from its owner, if it is not the whole of that.
    """

    def __init__(self, owner: array | None, window: Window | None = None, given: array | None = None) -> None:
        self.owner, self._window, self._given = owner, window, given
        self.stand_in: array | None = None

    @property
    def retains(self) -> bool:
        return self.owner is not None and self.owner.retain_grad

    @property
    def grad(self) -> array | None:
        if self.owner is None or not holds_floats(self.owner._storage.dtype):
            return None
        grad = self.owner.grad if self._given is None else self._given
        if grad is not None and _description(grad) != _description(self.owner):
            raise GradientError(f"the gradient of {self.owner!r} must be like it, but is {grad!r}")
        return grad

    def gradient(self) -> Array | None:
        grad = self.grad if self.stand_in is None else self.stand_in
        return None if grad is None else (self._window(grad) if self._window else grad)._storage


def _description(given: Any) -> object:
    return isinstance(given, array) and (given._storage.shape, given._storage.dtype, given.device)


def current_stream(step: Step) -> Stream:
    """That of the step's device."""
    return None if step.stream is None else get_cuda_device(step.stream._device_id).stream._native


def slots_of(step: Step) -> list[Any]:
    return [*step.reads, *step.writes, *step.clobbers]


def _steps_of(given: array) -> list[int]:
    return [stride for stride, length in zip(given.strides, given.shape, strict=True) if length > 1]


@contextlib.contextmanager
def _with_matching_strides(slots: Sequence[Slot]) -> Iterator[None]:
    """A gradient whose strides are not its array's has a stand-in meanwhile, unless it overlaps another."""
    owned = [
        (slot, slot.owner, grad)
        for slot in slots
        if (grad := slot.grad) is not None and slot.owner is not None
    ]
    stand_ins: dict[array, array] = {}
    for slot, owner, grad in owned:
        if _steps_of(grad) == _steps_of(owner) or Layout.of(owner._storage).repeats:
            continue
        own = Layout.of(grad._storage)
        if not any(other is not grad and own.overlaps(Layout.of(other._storage)) for _, _, other in owned):
            if grad not in stand_ins:
                stand_ins[grad] = zeros_laid_out_as(owner)
                stand_ins[grad].assign(grad)
            slot.stand_in = stand_ins[grad]
    try:
        yield
    finally:
        for slot in slots:
            slot.stand_in = None
    for grad, stand_in in stand_ins.items():
        grad.assign(stand_in)


def run_backward(step: Step) -> None:
    """Runs one step's backward pass, on the current stream of its device."""
    with _with_matching_strides(slots_of(step)):
        step.backward(current_stream(step))


def _run_foreign(step: Step) -> None:
    """For work that is not Warp's, whose results may go where no `.grad` can follow them."""
    is_lost = any(slot.owner is None for slot in step.writes)
    if is_lost and any(slot.gradient() is not None for slot in step.reads):
        raise step.refuse(
            f"{step.name} under wp.Tape, since it writes an array that is not Warp's and so has no .grad",
            "give it a Warp array for its result, or use heddle.Tape",
        )
    run_backward(step)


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
        self.is_skipping = False  # the present launch is not to be differentiated
        self._launched: Launched | None = None
        self._slots: dict[object, tuple[Array, Slot]] = {}

    def introduce(self, operand: Array, slot: Slot) -> None:
        """A launch may be given another object for the same elements, so the layout is a key too."""
        self._slots[id(operand)] = self._slots[Layout.of(operand)] = operand, slot

    def slot_for(self, array: Array) -> Slot:
        known = self._slots.get(id(array)) or self._slots.get(Layout.of(array))
        return known[1] if known else Slot(None)

    def wants(self, launch: _core.TapedLaunch) -> bool:
        return not self.is_skipping

    def add(self, step: Step | None, stream: Stream = None) -> None:
        super().add(step, stream)
        if step and self._launched is not None:
            self._launched.step = step
        elif step:
            self.launches.append(functools.partial(_run_foreign, step))
        if step and config.verify_autograd_array_access:
            _note_accesses(step)

    def record_opaque(self, array: Array, stream: Stream, what: str) -> None:
        super().record_opaque(array, stream, what)
        self.launches.append(functools.partial(run_backward, self.steps[-1]))

    def launch(self, launched: Launched, stream: Any, is_wanted: bool) -> None:
        kernel, dim, _, inputs, outputs, device, block_dim, metadata = launched
        self._launched, self.is_skipping = (
            launched,
            not (is_wanted and getattr(kernel, "_enables_backward", False)),
        )
        try:
            _core._launch_now(kernel, dim, inputs, outputs, device=device, stream=stream, block_dim=block_dim)
        finally:
            self._launched, self.is_skipping = None, False
        launched[3:6] = (
            list(inputs or ()),
            list(outputs or ()),
            stream.device if stream else get_device(device),
        )
        if step := launched.step:
            metadata["written"] = [slot.owner for slot in (*step.writes, *step.clobbers)]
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
        self.launches, self.scopes, self._slots = [], [], {}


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
    storage = None if given is None or isinstance(given, array) else _memory.adopt(given)
    return (
        given
        if isinstance(given, array)
        else None
        if storage is None
        else _over(storage, element_type(storage.dtype))
    )


def _introduce_adjoint(recorder: WarpRecorder, value: Any, adjoint: Any) -> None:
    if isinstance(value, Struct):
        if adjoint is not None and type(adjoint) is not type(value):
            raise TypeError(
                f"the adjoint of a {type(value).__name__} must be one too, or None, not {adjoint!r}"
            )
        for at, field in enumerate(value._storage):
            _introduce_adjoint(recorder, field, None if adjoint is None else adjoint._storage[at])
    elif isinstance(value, array) or (adjoint is not None and _memory.adopt(value) is not None):
        owner, grad = _as_warps(value), _as_warps(adjoint)
        if owner is None or (grad is None and adjoint is not None):
            raise TypeError(f"the adjoint of an array must be an array, or None, not {adjoint!r}")
        recorder.introduce(owner._storage, Slot(owner, given=grad))


def _launch_adjoint(launched: Launched, adjoints: Sequence[Any], stream: Any) -> None:
    kernel, arguments = launched[0], [*_listed(launched[3]), *_listed(launched[4])]
    if not getattr(kernel, "_enables_backward", True):
        raise GradientError(f"cannot launch the adjoint of {kernel.key}, which has enable_backward=False")
    if len(adjoints) not in (0, len(arguments)):
        raise RuntimeError(
            f"a launch with {len(arguments)} arguments needs as many adjoints, not {len(adjoints)}"
        )
    recorder = WarpRecorder()
    recorder.launches_have_run, recorder.verifies = True, False
    with paused():
        for value, adjoint in zip(arguments, adjoints or [None] * len(arguments), strict=True):
            _introduce_adjoint(recorder, value, adjoint)
        with recorder:
            recorder.launch(launched, stream, is_wanted=True)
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
        for each in arrays_in([*_listed(inputs), *_listed(outputs)]):
            if each._storage is not None:
                recorder.introduce(each._storage, Slot(each))
        recorder.launch(launched, stream, is_wanted=bool(record_tape))
    else:
        _core._launch_now(kernel, dim, inputs, outputs, device=device, stream=stream, block_dim=block_dim)


def lend(recorder: Recorder, owner: array, operand: Array) -> None:
    """Call this when another front takes a Warp array as `operand`."""
    if isinstance(recorder, WarpRecorder):
        recorder.introduce(operand, Slot(owner))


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
    with paused():
        if isinstance(recorder, WarpRecorder):
            source = source if source and source[0].requires_grad else None
        target, origin = (side and side[1](side[0])._storage for side in (to, source))
        if isinstance(recorder, WarpRecorder):
            if source is None and not recorder.memory.spans_under(target):
                return work()
            for operand, side in ((origin, source), (target, to)):
                if side:
                    recorder.introduce(operand, Slot(*side))
    record_copy(recorder, target, origin, stream, work)
