"""What `heddle info` and `heddle cache` print. Each returns the command's exit status."""

import os
import platform
import sys
import textwrap
import warnings
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import numpy as np

from heddle import _core, cuda
from heddle.errors import CudaAPIError, CudaSupportError, NoGpuWarning, ToolchainError

_PROBLEMS = (CudaAPIError, CudaSupportError, MemoryError, ToolchainError, ValueError)


def _row(label: str, text: str) -> None:
    printable = os.fsencode(text).decode(sys.stdout.encoding, "backslashreplace")
    for paragraph in printable.splitlines():
        for line in textwrap.wrap(paragraph, 98, break_long_words=False, break_on_hyphens=False):
            print(f"{label:<11} {line}")
            label = ""


def _ask(label: str, question: Callable[[], str]) -> bool:
    try:
        _row(label, question())
    except _PROBLEMS as problem:
        _row(label, str(problem))
        return False
    return True


def _cuda_version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def _versions() -> str:
    try:
        own = metadata.version("heddle")
    except metadata.PackageNotFoundError:
        own = "(not installed)"
    return f"{own} in {os.path.dirname(__file__)}\nPython {platform.python_version()}, NumPy {np.__version__}"


def _backend() -> str:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", NoGpuWarning)
        name = "GPU" if cuda.get_current_device().is_gpu else "CPU"
    return "\n".join([name, *(str(warning.message) for warning in caught)])


def _devices() -> str:
    return "\n".join(
        f"{device.id}: {device.name}"
        + (", compute capability {}.{}".format(*device.compute_capability) if device.is_gpu else "")
        for device in cuda.list_devices()
    )


def _nvrtc(arch: int) -> str:
    path, version = _core._find_nvrtc(arch)
    return f"{_cuda_version(version)} in {path}"


def _can_make(folder: str) -> bool:
    parent = next(path for path in Path(folder).parents if os.path.lexists(path))
    return os.path.isdir(parent) and os.access(parent, os.W_OK)


def _cache(clear: bool = False) -> str:
    folder, private, count, size, limit = _core._survey_cache(clear)
    folder = folder and os.path.normpath(folder)
    text = f"{folder}\n{count} {'entry' if count == 1 else 'entries'}, {size / 2**20:.1f} of {limit} MiB"
    untouched = False
    if not folder:
        text = "off\n" + ("set HEDDLE_CACHE_DIR or HOME to turn it on" if limit else "HEDDLE_CACHE_SIZE is 0")
        untouched = True
    elif not os.path.exists(folder):
        text = text if _can_make(folder) else f"{folder}\nnot used: it cannot be made; set HEDDLE_CACHE_DIR"
    elif not private:
        text = f"{folder}\nnot used: it must be a folder of your own that nobody else can write (chmod 700)"
        untouched = True
    elif not os.access(folder, os.W_OK):
        text, untouched = text + "\nread-only, so nothing is added", count > 0
    if clear and untouched:
        raise ValueError(text + "\nnot cleared")
    return text


def _try_a_kernel() -> str:
    """With a loop, branches and conversions, the kernel needs as much of the compiler as a user's does."""

    @cuda.jit
    def doublings(out, limit):  # type: ignore[no-untyped-def]
        i = cuda.grid(1)
        if i < out.size:
            x, turns = i + 0.5, 0
            while x < limit:
                x, turns = 2 * x, turns + 1
            out[i] = turns + int(x)

    out = cuda.device_array(4, np.uint8)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        doublings[2, 32](out, 9.0)
    if (result := out.copy_to_host().tolist()) != [21, 15, 12, 16]:
        raise ValueError(f"a test kernel gave {result}, which is wrong")
    if _core._cc_lacks_vectors():
        return "compile and run, but without SIMD: for faster kernels, set CC to GCC 9 or later, or to clang"
    return "compile and run"


def info() -> int:
    _row("heddle", _versions())
    started = _ask("Backend", _backend)
    major, minor = cuda.get_current_device().compute_capability if started else (9, 0)
    if started:
        _ask("Devices", _devices)
        gpu = cuda.get_current_device().is_gpu
        _row("Driver", f"CUDA {_cuda_version(_core.driver_version())}" if gpu else "not in use")
    _ask("NVRTC", lambda: _nvrtc(10 * major + minor))
    _ask("C compiler", _core._find_cc)
    _ask("Cache", _cache)
    return 0 if started and _ask("Kernels", _try_a_kernel) else 1


def cache(clear: bool) -> int:
    return 0 if _ask("Cache", lambda: _cache(clear)) else 1
