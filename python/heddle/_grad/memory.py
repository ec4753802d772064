"""The memory that a tape's steps have used, by address.

A *span* is the bytes that one operand lies among. Spans that overlap form a *region*, which has one
gradient. So any view of an array, from any library, finds the same gradient.
"""

import bisect
import operator
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from heddle import _core
from heddle._grad.arrays import BYTE, Array, Layout, Stream, copy_bytes, device_of, holds_floats
from heddle._grad.stamps import Stamp
from heddle.errors import GradientError

# Blocks that the program has dropped are looked for each time that the tape has met this many more bytes.
_BYTES_BETWEEN_SWEEPS = 16 << 20
Bounds = tuple[int, int, int | None]  # and the device, since both the host and a device may reach one memory
_LOW, _HIGH = operator.attrgetter("low"), operator.attrgetter("high")


def block_of(array: Array) -> tuple[int, Array]:
    """A key for the array's block of memory, or 0 unless heddle or NumPy owns it; and an array in that."""
    if not isinstance(array, np.ndarray):
        return _core.footprint(array)[4], array
    while isinstance(array.base, np.ndarray):
        array = array.base
    return id(array) if array.flags.owndata else 0, array


class Anchor:
    """What keeps some memory alive. A block that has a `key` has a single anchor."""

    __slots__ = ("address", "array", "key", "spans")

    def __init__(self, array: Array, key: int) -> None:
        self.array = _core.view_at(array, 0, (0,), (1,), BYTE)
        self.address, self.key = _core.footprint(array)[0], key
        self.spans: list[Span] = []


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


class Span:
    __slots__ = (
        "anchor",
        "copies",
        "device",
        "high",
        "is_private",
        "last_use",
        "low",
        "region",
        "saved",
        "slot",
        "stamp",
        "writer",
    )

    def __init__(self, low: int, high: int, anchor: Anchor, is_private: bool, region: "Region") -> None:
        self.low, self.high, self.anchor, self.region = low, high, anchor, region
        self.device = device_of(anchor.array)
        self.is_private = is_private  # every write to it is one that the tape hears of
        self.saved: Saved | None = None
        self.stamp: Stamp | None = None
        self.slot: tuple[weakref.ref[Array], Any] | None = None  # the last array's, for the recorder to reuse
        self.last_use = ""
        self.writer = ""  # the line of a write that no step recorded
        self.copies = 0  # how often it has had to be saved

    def bytes(self) -> Array:
        return _core.view_at(
            self.anchor.array, self.low - self.anchor.address, (self.high - self.low,), (1,), BYTE
        )


class Region:
    """A simulation may have a span for each of its steps, so they are sorted within each class of size."""

    __slots__ = ("_by_size", "floats", "high", "low", "spans")

    def __init__(self, low: int, high: int) -> None:
        self.low, self.high = low, high
        self.spans: dict[Bounds, Span] = {}
        self._by_size: dict[int, list[Span]] = {}  # by a power of two that their sizes are below
        self.floats: set[np.dtype[Any]] = set()  # the dtypes with floats that operands have taken it as

    def absorb(self, other: "Region") -> None:
        self.low, self.high = min(self.low, other.low), max(self.high, other.high)
        self.floats |= other.floats
        for bounds, span in other.spans.items():
            self.add(bounds, span)

    def add(self, bounds: Bounds, span: Span) -> None:
        self.spans[bounds], span.region = span, self
        bisect.insort(self._by_size.setdefault(1 << (span.high - span.low).bit_length(), []), span, key=_LOW)

    def spans_between(self, low: int, high: int) -> list[Span]:
        return [
            span
            for size, spans in self._by_size.items()
            for span in spans[
                bisect.bisect(spans, low - size, key=_LOW) : bisect.bisect_left(spans, high, key=_LOW)
            ]
            if low < span.high
        ]


def _unwatch(anchors: dict[int, Anchor], watcher: Callable[[Any, Any], None]) -> None:
    for key, anchor in anchors.items():
        if not isinstance(anchor.array, np.ndarray):
            _core.set_watch(key, watcher, False)


class Memory:
    """`watcher` is called before one of heddle's blocks is written, or is shown to another library."""

    def __init__(self, watcher: Callable[[Any, Any], None]) -> None:
        self._regions: list[Region] = []  # by address
        self._spans: dict[Bounds, Span] = {}
        self._known: dict[int, tuple[weakref.ref[Array], Span]] = {}  # by the id of a device array
        self._anchors: dict[int, Anchor] = {}
        self._watcher = watcher
        self._unswept_bytes = 0
        self._empty = Span(0, 0, Anchor(np.empty(0), 0), True, Region(0, 0))
        weakref.finalize(self, _unwatch, self._anchors, watcher).atexit = False

    def spans(self) -> Iterator[Span]:
        for region in self._regions:
            yield from region.spans.values()

    def _places(self, low: int, high: int) -> slice:
        return slice(
            bisect.bisect_right(self._regions, low, key=_HIGH),
            bisect.bisect_left(self._regions, high, key=_LOW),
        )

    def spans_under(self, array: Array) -> list[Span]:
        """The known spans that overlap the array."""
        _, low, high, _, _, _ = _core.footprint(array)
        regions = self._regions[self._places(low, high)] if low < high else []
        return [span for region in regions for span in region.spans_between(low, high)]

    def spans_in_block(self, array: Array) -> list[Span]:
        anchor = self._anchors.get(_core.footprint(array)[4])
        return anchor.spans if anchor else []

    def span_of(self, array: Array) -> Span:
        known = self._known.get(id(array))
        if known and known[0]() is array:
            return known[1]
        _, low, high, _, _, is_private = _core.footprint(array)
        if low == high:
            return self._empty
        bounds = low, high, device_of(array)
        span = self._spans.get(bounds) or self._add_span(array, bounds)
        span.is_private &= is_private
        if holds_floats(array.dtype):
            span.region.floats.add(array.dtype)
        if is_private:
            self._known[id(array)] = weakref.ref(array), span
        return span

    def _add_span(self, array: Array, bounds: Bounds) -> Span:
        low, high, _ = bounds
        places, region = self._places(low, high), Region(low, high)
        if overlapping := self._regions[places]:
            for other in (*overlapping[1:], region):
                overlapping[0].absorb(other)
            region = overlapping[0]
        self._regions[places] = [region]
        anchor = self._anchor_for(array)
        span = self._spans[bounds] = Span(low, high, anchor, True, region)
        region.add(bounds, span)
        anchor.spans.append(span)
        self._unswept_bytes += high - low
        return span

    def _anchor_for(self, array: Array) -> Anchor:
        key, owner = block_of(array)
        if not key:
            return Anchor(array, key)
        if key not in self._anchors:
            self._anchors[key] = Anchor(owner, key)
            if not isinstance(array, np.ndarray):
                _core.set_watch(key, self._watcher, True)
        return self._anchors[key]

    def sweep(self, at_once: bool = False) -> None:
        """Lets go of the blocks that only the tape still has. Whatever is saved holds its own."""
        if self._unswept_bytes < (1 if at_once else _BYTES_BETWEEN_SWEEPS):
            return
        self._unswept_bytes = 0
        self._known.clear()
        dropped = [anchor for anchor in self._anchors.values() if _core.is_last_view(anchor.array)]
        _unwatch({anchor.key: anchor for anchor in dropped}, self._watcher)
        for anchor in dropped:
            del self._anchors[anchor.key]
            anchor.array = None
        regions = {span.region for anchor in dropped for span in anchor.spans}
        for region in regions:
            for bounds in region.spans:
                del self._spans[bounds]
        self._regions = [region for region in self._regions if region not in regions]

    def release(self) -> None:
        """Drops every array at once, without waiting for the collector of cycles."""
        _unwatch(self._anchors, self._watcher)
        for span in self.spans():
            span.anchor.array = span.saved = span.stamp = span.slot = None
        self._anchors.clear()
        self._spans.clear()
        self._known.clear()
        self._regions.clear()
