"""Whether the process grows over a million launches, and over ten thousand kernels that come and go."""

import contextlib
import gc
import os
from collections.abc import Callable

import numpy as np

from bench import kernels
from bench.measure import resident_bytes
from heddle import cuda
from heddle.errors import TypingError

# More than stay loaded, so each is unloaded, and later comes from the disk cache.
BINARIES = 400


def holdings() -> tuple[int, int]:
    cuda.synchronize()
    gc.collect()
    return resident_bytes(), len(os.listdir("/proc/self/fd"))


def print_growth(name: str, count: int, work: Callable[[int], object]) -> None:
    """After a tenth as many to warm up, which fills the pools and caches."""
    for turn in range(count // 10):
        work(turn)
    memory, files = holdings()
    for turn in range(count):
        work(turn)
    now, now_files = holdings()
    print(f"  {count:>9,} {name:<36}{(now - memory) / 1e6:7.2f} MB{now_files - files:4} files")


def mistaken(turn: int) -> None:
    with contextlib.suppress(TypingError):
        cuda.jit("(float32[:],)")(lambda a: a[turn, 0] and None)


def run() -> None:
    print("\nGrowth of the process")
    kernel, arguments, host = kernels.small(cuda, 2), kernels.small_arguments(cuda), np.ones(32, "f4")
    print_growth("launches", 10**6, lambda _: kernel[1, 32](*arguments))
    print_growth(
        "launches on new and host arrays",
        10**5,
        lambda _: kernel[1, 32, cuda.stream()](host, arguments[1][:], cuda.device_array_like(host)),
    )
    print_growth(
        f"kernels, of {BINARIES} binaries",
        10**4,
        lambda turn: kernels.small(cuda, turn % BINARIES)[1, 32](*arguments),
    )
    print_growth("kernels that are refused", 10**4, mistaken)
