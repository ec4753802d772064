"""Where heddle.Tape keeps gradients: each region of memory that one passes through gets a shadow."""

import math

from heddle import _core
from heddle._grad.arrays import (
    Array,
    Layout,
    Stream,
    allocate_bytes,
    assign,
    device_of,
    holds_floats,
    is_record,
)
from heddle._grad.memory import Region, Span
from heddle.errors import GradientError


class Shadows:
    """The gradients of one backward pass. Each is made when a step first asks for it."""

    def __init__(self) -> None:
        self.streams: dict[int | None, Stream] = {}
        self.memory: dict[Region, Array] = {}
        self.borrowed: set[Region] = set()  # those whose memory is part of another pass's
        self.flowing: set[Operand] = set()  # the operands of the present step that have a gradient

    def stream_on(self, device: int | None) -> Stream:
        if device is not None and device not in self.streams:
            self.streams[device] = _core.Stream(0, device=device)
        return self.streams[device]

    def of_region(self, region: Region, device: int | None) -> Array:
        memory = self.memory.get(region)
        if memory is None or device_of(memory) != device:
            self.memory[region] = allocate_bytes(region.low, region.high, self.stream_on(device))
            self._fill(region, memory, device)
        return self.memory[region]

    def _fill(self, region: Region, old: Array | None, device: int | None) -> None:
        """Mapped memory is the host's to one step and a device's to another, so its shadow follows it."""
        if old is None:
            assign(self.memory[region], 0, self.stream_on(device))
            return
        if (
            region in self.borrowed
            or len({each.device for each in self.flowing if each.span.region is region}) > 1
        ):
            raise GradientError(
                "one step cannot take an array as both the host's and a device's\n  hint: copy it"
            )
        assign(self.memory[region], old, self.stream_on(device_of(old) if device is None else device))

    def of(self, operand: "Operand") -> Array:
        region = operand.span.region
        return operand.layout.within(self.of_region(region, operand.device), region.low)


class Operand:
    """heddle.Tape's kind of Slot."""

    __slots__ = ("device", "layout", "may_carry", "shadows", "span")
    retains = False

    def __init__(self, array: Array, span: Span, shadows: Shadows) -> None:
        self.layout = layout = Layout.of(array)
        self.device, self.span, self.shadows = device_of(array), span, shadows
        # Integers with gaps between them are a record's field, and not the bits of its floats.
        self.may_carry = 0 < layout.high - layout.low <= array.nbytes or (
            layout.low < layout.high and holds_floats(layout.dtype)
        )

    def gradient(self) -> Array | None:
        return self.shadows.of(self) if self in self.shadows.flowing else None

    def is_dense(self) -> bool:
        layout = self.layout
        size = layout.dtype.itemsize * math.prod(layout.shape)
        return size == layout.high - layout.low and not layout.repeats and not is_record(layout.dtype)

    def is_whole(self) -> bool:
        """Whether it has every byte of its region."""
        region = self.span.region
        return self.layout[1:3] == (region.low, region.high) and self.is_dense()
