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


_ALGORITHMS = (
    "array_cast",
    "array_inner",
    "array_scan",
    "array_sum",
    "radix_sort_pairs",
    "runlength_encode",
    "segmented_sort_pairs",
)


def __dir__() -> list[str]:
    return [*globals(), *_ALGORITHMS]


def __getattr__(name: str) -> Any:
    if name in _ALGORITHMS:
        from heddle.warp import _algorithms  # only now, so that importing Warp stays quick

        return getattr(_algorithms, name)
    if name.startswith("graph_coloring_"):
        return absent(f"utils.{name}", "colourings of graphs")
    raise AttributeError(f"heddle.warp.utils has no attribute {name!r}")
