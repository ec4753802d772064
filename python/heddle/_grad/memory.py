"""What a tape has saved of the memory that its steps have used, and its letting go of that memory.

src/python/tape/spans.h describes spans, regions and anchors.
"""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from heddle import _core
from heddle._core import Region as Region
from heddle._core import Span as Span
from heddle._core import block_of as block_of
from heddle._grad.arrays import BYTE, Array, Layout, Stream, copy_bytes, holds_floats
from heddle._grad.stamps import Stamp
from heddle.errors import GradientError

# Blocks that the program has dropped are looked for each time that the tape has met this many more bytes.
_BYTES_BETWEEN_SWEEPS = 16 << 20


class Check:
    """Whether a span has changed since `step` used it. With no stamps, it is known to have."""

    __slots__ = ("after", "before", "cause", "step")

    def __init__(
        self, step: str, cause: str, before: Stamp | None = None, after: Stamp | None = None
    ) -> None:
        self.step, self.cause, self.before, self.after = step, cause, before, after

    def verify(self) -> None:
        if not self.before or not self.after or self.before.value != self.after.value:
            cause = self.cause and f"  It was written at\n  {self.cause}\n"
            raise GradientError(
                "cannot differentiate a step, since one of its arrays was changed where no tape recorded it\n"
                f"  {self.step}\n{cause}"
                "  hint: make the change with heddle while the tape records, or make it to a copy"
            )


class Saved:
    """A span's bytes as they were at one step. They are copied only when a write would destroy them."""

    __slots__ = ("__weakref__", "_checks", "_low", "bytes", "is_copy")

    def __init__(self, data: Array, low: int) -> None:
        self.bytes, self._low, self.is_copy = data, low, False
        self._checks: list[Check] = []

    @classmethod
    def over(cls, array: Array) -> "Saved":
        """For an array that nothing will write."""
        address, low, high, _, _, _ = _core.footprint(array)
        return cls(_core.view_at(array, low - address, (high - low,), (1,), BYTE), low)

    def depend_on(self, check: Check) -> None:
        self._checks.append(check)

    def move_to_copy(self, stream: Stream) -> None:
        self.bytes, self.is_copy = copy_bytes(self.bytes, self._low, stream), True

    def verify(self) -> None:
        for check in self._checks:
            check.verify()

    def array(self, layout: Layout) -> Array:
        return layout.within(self.bytes, self._low)

    def copies(self, layouts: Sequence[Layout], stream: Stream) -> list[Array]:
        """Arrays that may be written, and that share memory with each other as the originals did."""
        copy = copy_bytes(self.bytes, self._low, stream)
        return [layout.within(copy, self._low) for layout in layouts]


def _unwatch(anchors: dict[int, _core.Anchor], watcher: Callable[[Any, Any], None]) -> None:
    for key, anchor in anchors.items():
        if not isinstance(anchor.array, np.ndarray):
            _core.unwatch(key, watcher)


class Memory(_core.Spans):
    """`watcher` is called before one of heddle's blocks is written, or is shown to another library."""

    def __new__(cls, watcher: Callable[[Any, Any], None]) -> Self:
        memory = super().__new__(cls, watcher, holds_floats)
        weakref.finalize(memory, _unwatch, memory.anchors, watcher).atexit = False
        return memory

    def spans(self) -> Iterator[Span]:
        for region in self.regions:
            yield from region.spans

    def spans_in_block(self, array: Array) -> list[Span]:
        anchor = self.anchors.get(_core.footprint(array)[4])
        return anchor.spans if anchor else []

    def sweep(self, at_once: bool = False) -> None:
        """Lets go of the blocks that only the tape still has. Whatever is saved holds its own."""
        if self.new_bytes < (1 if at_once else _BYTES_BETWEEN_SWEEPS):
            return
        self.new_bytes = 0
        dropped = [anchor for anchor in self.anchors.values() if _core.is_last_view(anchor.array)]
        _unwatch({anchor.key: anchor for anchor in dropped}, self.watcher)
        for anchor in dropped:
            del self.anchors[anchor.key]
            anchor.array = None
        regions = {span.region for anchor in dropped for span in anchor.spans}
        self.regions[:] = [region for region in self.regions if region not in regions]

    def release(self) -> None:
        """Drops every array at once, without waiting for the collector of cycles."""
        _unwatch(self.anchors, self.watcher)
        for span in self.spans():
            span.anchor.array = span.saved = span.stamp = span.slot = None
        self.anchors.clear()
        self.regions.clear()
