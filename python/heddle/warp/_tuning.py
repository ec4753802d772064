"""Warp's switches for memory pools and peer access, which heddle settles by itself.

Its pool is always on. A copy takes the direct path between two devices if there is one, and a kernel takes
only its own device's arrays. So the questions have fixed answers, and the switches change nothing.
"""

from __future__ import annotations

import contextlib
from typing import Any

from heddle.warp._devices import DeviceLike, get_device


def is_mempool_enabled(device: DeviceLike) -> bool:
    """Whether a device's arrays come from a pool: always on a CUDA device, and never on "cpu"."""
    return get_device(device).is_cuda


def is_peer_access_enabled(target_device: DeviceLike, peer_device: DeviceLike) -> bool:
    """Whether kernels on `peer_device` take the arrays of `target_device`: only if it is that CUDA device."""
    return get_device(peer_device).is_cuda and get_device(peer_device).can_access(target_device)


def _switch(*args: Any, **kwargs: Any) -> None:
    """Changes nothing: heddle settles this by itself."""


def _scoped_switch(*args: Any, **kwargs: Any) -> contextlib.nullcontext[None]:
    """Changes nothing: heddle settles this by itself."""
    return contextlib.nullcontext()


names = {
    **dict.fromkeys(["is_mempool_enabled", "is_mempool_supported"], is_mempool_enabled),
    **{
        f"is_{what}_access_{state}": is_peer_access_enabled
        for what in ("peer", "mempool")
        for state in ("supported", "enabled")
    },
    **dict.fromkeys(["set_mempool_enabled", "set_mempool_release_threshold"], _switch),
    **dict.fromkeys(["set_peer_access_enabled", "set_mempool_access_enabled"], _switch),
    **dict.fromkeys(["ScopedMempool", "ScopedMempoolAccess", "ScopedPeerAccess"], _scoped_switch),
}
