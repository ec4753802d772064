"""Reads numba's settings where a program may have put them, and warns of those that heddle cannot honour."""

import sys

from heddle import _core
from heddle.cuda.core import config

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# For each setting: its default, and what heddle does whatever its value.
_NOT_HONOURED = {
    "ENABLE_CUDASIM": (0, "kernels are always compiled\n  hint: HEDDLE_BACKEND=cpu runs them with no GPU"),
    "CUDA_PER_THREAD_DEFAULT_STREAM": (
        0,
        "all threads share the default stream\n  hint: pass cuda.per_thread_default_stream() as the stream",
    ),
    "CUDA_MEMORY_MANAGER": ("default", "arrays come from heddle's own pool"),
    "CUDA_DRIVER": ("", "heddle loads the system's libcuda.so.1\n  hint: set LD_LIBRARY_PATH"),
}
_warned: set[str] = set()


def read(name: str, default: "Any" = 0) -> "Any":
    """Programs also assign to `numba.config`, which is another module where the real numba is installed."""
    ours = getattr(config, name)
    return getattr(sys.modules.get("numba.core.config"), name, default) if ours == default else ours


def warn_of_unhonoured() -> None:
    """Warns once of each."""
    for name, (default, instead) in _NOT_HONOURED.items():
        is_set = read(name, default) not in (default, None) or (name == "ENABLE_CUDASIM" and config._SIMULATE)
        if is_set and name not in _warned:
            _warned.add(name)
            _core._warn("NumbaInvalidConfigWarning", f"NUMBA_{name} has no effect: {instead}")


def is_available() -> bool:
    """Whether kernels can run, on a GPU or the CPU. NUMBA_DISABLE_CUDA=1 makes it false."""
    return not read("DISABLE_CUDA") and _core.is_available()
