"""numba's settings. Each starts from the variable NUMBA_<name>, and a program may assign to it."""

import os
import warnings


def _integer(name: str, default: int) -> int:
    text = os.environ.get(f"NUMBA_{name}", "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"NUMBA_{name} must be a whole number, not {text!r}")
    return int(text) if text else default


def _switch(name: str) -> int:
    return int(os.environ.get(f"NUMBA_{name}", "").strip().lower() not in ("", "0", "false", "no", "off"))


def _capability(name: str) -> tuple[int, int] | None:
    text = os.environ.get(f"NUMBA_{name}", "").strip()
    major, _, minor = text.rstrip("af").partition(".")
    if major.isdecimal() and minor.isdecimal():
        return int(major), int(minor)
    if text:
        warnings.warn(
            f"NUMBA_{name} is ignored: it must be like 9.0, not {text!r}", RuntimeWarning, stacklevel=2
        )
    return None


class _OptLevel(int):
    """A level of optimisation: 0 to 3, or "max"."""

    def __new__(cls, level: int | str) -> "_OptLevel":
        return super().__new__(cls, 3 if level == "max" else level)


# The defaults of cuda.jit's `debug` and `opt`.
CUDA_DEBUGINFO_DEFAULT = _integer("CUDA_DEBUGINFO", 0)
OPT = _OptLevel(3 if os.environ.get("NUMBA_OPT") == "max" else _integer("OPT", 3))

# It makes cuda.is_available() false, which sends a library down its CPU path.
DISABLE_CUDA = _switch("DISABLE_CUDA")

# The target of compile_ptx when it is given none, which is never older than NVRTC 13 allows; and a target
# that replaces even a given one.
CUDA_DEFAULT_PTX_CC = max(_capability("CUDA_DEFAULT_PTX_CC") or (7, 5), (7, 5))
FORCE_CUDA_CC = _capability("FORCE_CUDA_CC")

# Folders, parted by colons, with headers for linked CUDA source.
CUDA_NVRTC_EXTRA_SEARCH_PATHS = os.environ.get("NUMBA_CUDA_NVRTC_EXTRA_SEARCH_PATHS", "")

# numba has these two on by default.
CUDA_LOW_OCCUPANCY_WARNINGS = _integer("CUDA_LOW_OCCUPANCY_WARNINGS", 0)
CUDA_WARN_ON_IMPLICIT_COPY = _integer("CUDA_WARN_ON_IMPLICIT_COPY", 0)
DISABLE_PERFORMANCE_WARNINGS = _integer("DISABLE_PERFORMANCE_WARNINGS", 0)

# Whether to wait for the stream that another library's array names.
CUDA_ARRAY_INTERFACE_SYNC = _integer("CUDA_ARRAY_INTERFACE_SYNC", 1)

# heddle cannot honour these, so cuda.jit warns if one is set.
CUDA_PER_THREAD_DEFAULT_STREAM = _switch("CUDA_PER_THREAD_DEFAULT_STREAM")
CUDA_MEMORY_MANAGER = os.environ.get("NUMBA_CUDA_MEMORY_MANAGER") or "default"
CUDA_DRIVER = os.environ.get("NUMBA_CUDA_DRIVER", "")

# The same goes for the simulator. Programs test this name to learn whether they run in it, so it stays 0.
ENABLE_CUDASIM = 0
_SIMULATE = _switch("ENABLE_CUDASIM")

# Programs read or assign to these. None of them can change a kernel's result, in numba-cuda or here.
CUDA_ENABLE_NRT = CUDA_NRT_STATS = CUDA_ENABLE_PYNVJITLINK = ALWAYS_WARN_UNINIT_VAR = 0
CUDA_USE_NVIDIA_BINDING = DISABLE_JIT = 0
BOUNDSCHECK = None
