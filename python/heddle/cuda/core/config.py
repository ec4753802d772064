"""numba's settings. Each starts from the variable NUMBA_<name>, and a program may assign to it."""

import os


def _integer(name: str, default: int) -> int:
    text = os.environ.get(f"NUMBA_{name}", "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"NUMBA_{name} must be a whole number, not {text!r}")
    return int(text) if text else default


class _OptLevel(int):
    """A level of optimisation: 0 to 3, or "max"."""

    def __new__(cls, level: int | str) -> "_OptLevel":
        return super().__new__(cls, 3 if level == "max" else level)


# The defaults of cuda.jit's `debug` and `opt`.
CUDA_DEBUGINFO_DEFAULT = _integer("CUDA_DEBUGINFO", 0)
OPT = _OptLevel(3 if os.environ.get("NUMBA_OPT") == "max" else _integer("OPT", 3))

# The target of compile_ptx, when it is given none.
CUDA_DEFAULT_PTX_CC = (7, 5)

# Folders, parted by colons, with headers for linked CUDA source.
CUDA_NVRTC_EXTRA_SEARCH_PATHS = os.environ.get("NUMBA_CUDA_NVRTC_EXTRA_SEARCH_PATHS", "")

# numba has these two on by default.
CUDA_LOW_OCCUPANCY_WARNINGS = _integer("CUDA_LOW_OCCUPANCY_WARNINGS", 0)
CUDA_WARN_ON_IMPLICIT_COPY = _integer("CUDA_WARN_ON_IMPLICIT_COPY", 0)
DISABLE_PERFORMANCE_WARNINGS = _integer("DISABLE_PERFORMANCE_WARNINGS", 0)

# Whether to wait for the stream that another library's array names.
CUDA_ARRAY_INTERFACE_SYNC = _integer("CUDA_ARRAY_INTERFACE_SYNC", 1)

# Programs assign to these, and they change nothing.
CUDA_ENABLE_NRT = CUDA_NRT_STATS = CUDA_ENABLE_PYNVJITLINK = ALWAYS_WARN_UNINIT_VAR = 0

# Programs test these. heddle has neither a simulator nor an interpreted mode.
ENABLE_CUDASIM = 0
DISABLE_JIT = 0
