"""What one launch of a compiled kernel costs the host."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import kernels, peers
from bench.floor import Floor
from bench.measure import Trial, race, report, seconds

# Few enough to fit in the driver's queue, so that the host never waits for the GPU.
LAUNCHES = 500


def trial_of(launch_all: Callable[[], object], wait: Callable[[], object]) -> Trial:
    def trial() -> float:
        elapsed = seconds(launch_all)
        wait()
        return elapsed / LAUNCHES

    return trial


def in_python(library: Callable[[], Any]) -> Trial:
    cuda = library()
    kernel, (a, b, out) = kernels.small(cuda, 2), kernels.small_arguments(cuda)

    def launch_all() -> None:
        for _ in range(LAUNCHES):
            kernel[1, 32](a, b, out)

    launch_all()
    if not (out.copy_to_host() == 3).all():
        raise ValueError("the small kernel gave a wrong result")
    return trial_of(launch_all, cuda.synchronize)


def in_cupy() -> Trial:
    cupy = peers.cupy()
    kernel = cupy.RawKernel(kernels.SMALL_IN_C % 2, "small")
    a, b, out = (cupy.asarray(np.ones(32, np.float32)) for _ in range(3))
    length = np.int32(32)

    def launch_all() -> None:
        for _ in range(LAUNCHES):
            kernel((1,), (32,), (a, b, out, length))

    return trial_of(launch_all, cupy.cuda.Device().synchronize)


def in_c() -> Trial:
    floor = Floor()
    return trial_of(partial(floor.launch, floor.load(2), LAUNCHES), floor.synchronize)


def run() -> None:
    print("\nLaunch: kernel[1, 32](a, b, out), on device arrays")
    ours = in_python(peers.heddle)
    entries: dict[str, Callable[[], Trial]] = {"heddle": lambda: ours}
    if peers.has_gpu():
        entries = {"cuLaunchKernel": in_c, **entries, "CuPy RawKernel": in_cupy}
        entries["numba-cuda"] = partial(in_python, peers.numba_cuda)
    report(race(entries, rounds=41), "us")
