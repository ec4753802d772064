"""What becomes of an option that heddle does not act on.

One that only tunes Warp's own speed, caches or logs is harmless, and is accepted in silence. One that asks
for a result or a check that heddle will not give is unmet, and warns. So does a name that Warp lacks.
"""

from __future__ import annotations

import enum
import sys
import warnings
from collections.abc import Collection, Mapping
from typing import Any

from heddle.errors import HeddleWarning


class DeterministicMode(enum.IntEnum):
    """Whether atomic operations keep one order. Both modes that ask for it give the threads' order."""

    NOT_GUARANTEED, RUN_TO_RUN, GPU_TO_GPU = range(3)


class CaptureMode(enum.IntEnum):
    """Which threads' calls CUDA's stream capture forbids. heddle's captures forbid the same in each mode."""

    GLOBAL, THREAD_LOCAL, RELAXED = range(3)


# By name, wherever it is set: what happens instead of what a true value asks for.
UNMET = {
    "cpu_compiler_flags": "heddle chooses the C compiler's flags",
    "extra_build_options": "kernels are compiled with no other sources or definitions",
    "compile_time_trace": "no trace is written",
    "print_launches": "launches are not printed",
    "track_memory": "allocations are not tracked",
    "verify_cuda": "a GPU's error is raised at the next synchronisation, not at the launch",
    "cuda_filter": "the work on the GPU is not listed",
    "detailed": "no profile is printed",
}


def warn(message: str) -> None:
    """Warns at the program's own line, however deep in heddle the cause was found."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("heddle."):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, HeddleWarning, stacklevel=level)


def review(owner: str, given: Mapping[str, Any], known: Collection[str] = ()) -> None:
    """Warns of each option that is not among the `known` ones, or whose value asks for what is unmet."""
    for name, value in given.items():
        if name not in known:
            from difflib import get_close_matches

            hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(str(name), known, 1))
            warn(f"{owner} has no option {name!r}, so it is ignored{hint}")
        elif name in UNMET and value:
            warn(f"{owner} ignores {name}={value!r}: {UNMET[name]}")
        elif name == "mode" and value not in (None, "release", "debug"):
            warn(f'{owner} takes mode={value!r} as "release": the other mode is "debug"')
