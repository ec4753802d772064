"""Small things that the front shares. Programs import them from cuda.core by this private path."""

import operator
from typing import Any, NamedTuple, TypeVar

from heddle import errors

_Options = TypeVar("_Options")

# What cuda.core raises for a failed driver call, and for a failed compilation too.
CUDAError = errors.HeddleError
NVRTCError = errors.ToolchainError


class ComputeCapability(NamedTuple):
    major: int
    minor: int


def cast_to_3_tuple(label: str, cfg: Any) -> tuple[int, int, int]:
    """The size of a grid, a cluster or a block, with 1 along the axes that are left out."""
    wanted = f"{label} must be an int, or a tuple with up to 3 ints"
    given = cfg if isinstance(cfg, tuple) or (isinstance(cfg, list) and cfg) else (cfg,)
    if len(given) > 3:
        raise ValueError(f"{wanted} (got tuple with length {len(given)})")
    try:
        x, y, z, *_ = *map(operator.index, given), 1, 1, 1
    except TypeError:
        raise ValueError(f"{wanted} (got {cfg!r})") from None
    if min(x, y, z) < 1:
        raise ValueError(f"{label} value must be >= 1 (got {cfg})")
    return x, y, z


def as_options(kind: type[_Options], given: _Options | dict[str, Any] | None) -> _Options:
    if given is None or isinstance(given, dict):
        return kind(**(given or {}))
    if not isinstance(given, kind):
        raise TypeError(f"options must be a {kind.__name__}, a dict or None, not {given!r}")
    return given
