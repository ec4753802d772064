"""What a tape is made of."""

from collections.abc import Sequence
from typing import Any, Protocol

from heddle._grad.arrays import Array, Stream, caller
from heddle._grad.memory import Check, Saved, Span
from heddle.errors import GradientError


class Slot(Protocol):
    """Where one operand's gradient is."""

    @property
    def retains(self) -> bool:
        """Whether a store leaves the gradient in place, for the user to look at."""

    def gradient(self) -> Array | None:
        """An array with the operand's shape, dtype and strides; or None if the operand has no gradient."""


class Step:
    """One piece of recorded work. Its operands are the recorder's own kind of Slot."""

    name = "a step"
    reads: Sequence[Any] = ()
    writes: Sequence[Any] = ()  # those that can take on a gradient from the reads
    clobbers: Sequence[Any] = ()  # the other arrays that it writes, which hold no floats
    replaces: Sequence[Any] = ()  # those of either kind that keep none of their old values
    saved: Sequence[Saved] = ()  # the values that `backward` may read

    def __init__(self, stream: Stream) -> None:
        self.stream = stream
        self.device = None if stream is None else stream._device_id
        self.where = caller()

    def complete(self, recorder: Any) -> None:
        """Saves what the backward pass needs of the results, once the work has been given to its stream."""

    def backward(self, stream: Stream) -> None:
        """Moves the gradients of the writes to the reads, on a stream of the step's own device."""
        raise NotImplementedError

    def refuse(self, what: str, hint: str) -> GradientError:
        return GradientError(f"cannot differentiate {what}\n  {self.where}\n  hint: {hint}")


class SummaryStep(Step):
    """Work whose insides are not known. Each array that it writes comes with its span."""

    def __init__(
        self, stream: Stream, name: str, reads: Sequence[Any], writes: Sequence[tuple[Any, Span]]
    ) -> None:
        super().__init__(stream)
        self.name, self.reads, self._writes = name, reads, writes

    @property
    def writes(self) -> list[Any]:  # type: ignore[override]
        """Bytes count if any step has taken them as floats, which may be a later one."""
        return [slot for slot, span in self._writes if span.region.floats]


class OpaqueStep(SummaryStep):
    """Work that has no gradient. It may keep old values, so it counts as reading what it writes."""

    hint = "do it before the tape begins, or in a function with heddle.custom_gradient"

    def backward(self, stream: Stream) -> None:
        if any(slot.gradient() is not None for slot in self.writes):
            raise self.refuse(self.name, self.hint)


class NumberStep(Step):
    """Stands for a kernel's argument that is a number which was read from an array under the tape."""

    def __init__(self, number: Slot, launch: Step) -> None:
        super().__init__(launch.stream)
        self.name, self.reads, self.writes = launch.name, [number], launch.writes

    def backward(self, stream: Stream) -> None:
        if self.reads[0].gradient() is not None:
            raise self.refuse(
                f"{self.name} by a number that it is given, which depends on a source",
                "pass an array of one element; or, to make the number a constant, pass float() of it",
            )


class CheckStep(Step):
    """Stands for whatever may have written an array between two steps."""

    name = "a check"

    def __init__(self, checked: Slot, stream: Stream, check: Check) -> None:
        super().__init__(stream)
        self.writes, self.check = [checked], check

    def backward(self, stream: Stream) -> None:
        pass
