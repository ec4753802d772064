"""CopyOptions and copy_batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from heddle import _core
from heddle.core._device import Device
from heddle.core._managed import Host, as_place
from heddle.core._memory import Buffer


class MemcpySrcAccessOrder(StrEnum):
    """When a copy may read its source."""

    STREAM = "stream"
    DURING_API_CALL = "during_api_call"
    ANY = "any"


class MemcpyOverlapMode(StrEnum):
    """Whether a copy would rather run beside kernels."""

    DEFAULT = "default"
    PREFER_OVERLAP_WITH_COMPUTE = "prefer_overlap_with_compute"


@dataclass
class CopyOptions:
    """With the order "during_api_call", the host waits for the copy. The rest are hints that heddle skips."""

    src_access_order: MemcpySrcAccessOrder | str = "stream"
    src_location_hint: Device | Host | None = None
    dst_location_hint: Device | Host | None = None
    overlap_mode: MemcpyOverlapMode | str = "default"

    def __post_init__(self) -> None:
        self.src_access_order = MemcpySrcAccessOrder(self.src_access_order)
        self.overlap_mode = MemcpyOverlapMode(self.overlap_mode)
        for hint in self.src_location_hint, self.dst_location_hint:
            if hint is not None:
                as_place(hint)

    def _finish(self, queue: _core.Stream) -> None:
        if self.src_access_order == MemcpySrcAccessOrder.DURING_API_CALL:
            queue.synchronize()


def copy_batch(
    stream: object,
    srcs: Sequence[Buffer],
    dsts: Sequence[Buffer],
    *,
    options: CopyOptions | Sequence[CopyOptions] | None = None,
) -> None:
    """Copy each of `srcs` into its place in `dsts`. One CopyOptions serves them all, or each has its own."""
    if not all(
        isinstance(side, Sequence) and all(isinstance(b, Buffer) for b in side) for side in (srcs, dsts)
    ):
        raise TypeError("srcs and dsts must be sequences of Buffers: for one, use Buffer.copy_to")
    each = options if isinstance(options, Sequence) else [options] * len(srcs)
    if [buffer.size for buffer in srcs] != [buffer.size for buffer in dsts] or len(each) != len(srcs):
        raise ValueError("srcs, dsts and options mismatch in their lengths, or a pair of buffers in size")
    for source, to, chosen in zip(srcs, dsts, each, strict=True):
        to.copy_from(source, stream=stream, options=chosen)
