"""Warp's helpers."""

from typing import Any

from heddle.warp._absent import absent
from heddle.warp._devices import ScopedDevice as ScopedDevice
from heddle.warp._devices import ScopedStream as ScopedStream
from heddle.warp._graphs import ScopedCapture as ScopedCapture
from heddle.warp._timing import ScopedTimer as ScopedTimer


def check_iommu() -> bool:
    """Whether copies between devices can be relied on. They can: with no direct path, they are staged."""
    return True


def __getattr__(name: str) -> Any:
    if name.startswith(("array_", "radix_sort_", "segmented_sort_", "runlength_", "graph_coloring_")):
        return absent(f"utils.{name}", "sorts, scans and sums of arrays")
    raise AttributeError(f"heddle.warp.utils has no attribute {name!r}")
