"""An operator's backward pass, which runs its function again under a tape."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from heddle import _core
from heddle._grad.arrays import Array, Stream, caller, holds_floats, paused
from heddle._grad.launches import LaunchStep
from heddle._grad.memory import Saved
from heddle._grad.steps import Step
from heddle._grad.tape import Tape
from heddle.errors import GradientError


class OperatorTape(Tape):
    """Refuses whatever would make the function's second run differ from its first."""

    verifies = is_strict = False  # nothing else runs between the function and its backward pass

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self._graph = _core.recording(0)
        self._seeds_all = True

    def outlasts_call(self, array: Array) -> bool:
        return not _core.is_temporary(array)

    def refuse(self, reason: str, hint: str) -> GradientError:
        return GradientError(
            f"cannot differentiate {self.name}, since {reason}\n  {caller()}\n  hint: {hint}"
        )

    def prepare(
        self, stream: Stream, reads: Iterable[Array], writes: Iterable[Array], keeps: Iterable[Array] = ()
    ) -> list[Saved]:
        if _core.recording(0) is not self._graph:
            raise self.refuse(
                "its graph has a branch or a loop", "branch in a kernel, or outside the operator"
            )
        writes = list(writes)
        if any(array.size and self.outlasts_call(array) for array in writes):
            raise self.refuse(
                "it writes to an array that it did not make",
                "pass that array as an argument, and write to a copy",
            )
        return super().prepare(stream, reads, writes, keeps)

    def add(self, step: Step | None, stream: Stream = None) -> None:
        if isinstance(step, LaunchStep) and not step.plan.is_repeatable:
            raise self.refuse(
                f"what {step.name} does depends on the order of its threads, which a second run may change",
                "launch that kernel outside the operator, or in one whose results are integers",
            )
        super().add(step, stream)

    def _check_connections(self, *operands: Any) -> None:
        """A source may well lead only to a result that has no seed."""
        if self._seeds_all:
            super()._check_connections(*operands)

    def pull_back(
        self, run: Callable[[], Sequence[Any]], sources: list[Any], seeds: Sequence[Any]
    ) -> list[Any]:
        """The sources' gradients. Each of run's results has a seed: its gradient, or None for zeros."""
        stream = _core.Stream(0, device=_core.get_current_device().id)
        try:
            with paused():
                self.begin([_core.as_operand(source, stream) for source in sources], stream)
                with self:
                    results = run()
                results = [_core.as_operand(result, stream) for result in results]
                seeded = [pair for pair in zip(results, seeds, strict=True) if pair[1] is not None]
                self._seeds_all = len(seeded) == sum(holds_floats(each.dtype) for each in results)
                return list(
                    self.gradient([pair[0] for pair in seeded], sources, [pair[1] for pair in seeded])
                )
        finally:
            self.forget()

    def begin(self, sources: list[Array], stream: Stream) -> None:
        """Marks the sources as used, since the tape takes one that no step uses for a mistake."""
        super().prepare(stream, sources, ())
        self.add(None, stream)
