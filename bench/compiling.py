"""What one more small kernel costs, from its definition to the end of its first launch."""

import itertools
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from bench import kernels, peers
from bench.floor import Floor
from bench.measure import Trial, race, report, seconds

ROUNDS = 21


def trial_of(run_new_kernel: Callable[[int], object]) -> Trial:
    """Each kernel has a constant of its own, so that no cache knows it."""
    factors = itertools.count(100)
    run_new_kernel(next(factors))
    return lambda: seconds(partial(run_new_kernel, next(factors)))


def in_python(library: Callable[[], Any]) -> Trial:
    cuda = library()
    arguments, alive = kernels.small_arguments(cuda), []

    def run_new_kernel(factor: int) -> None:
        alive.append(kernels.small(cuda, factor))  # no contender pays for unloading
        alive[-1][1, 32](*arguments)
        cuda.synchronize()

    return trial_of(run_new_kernel)


def in_c() -> Trial:
    floor = Floor()

    def run_new_kernel(factor: int) -> None:
        floor.launch(floor.load(factor), 1)
        floor.synchronize()

    return trial_of(run_new_kernel)


def print_heddles_times() -> None:
    print(*race({"heddle": partial(in_python, peers.heddle)}, ROUNDS)["heddle"])


def run() -> None:
    print("\nCompile, load and run one more small kernel")
    ours = in_python(peers.heddle)
    entries: dict[str, Callable[[], Trial]] = {"heddle": lambda: ours}
    if peers.has_gpu():
        entries = {"NVRTC alone": in_c, **entries, "numba-cuda": partial(in_python, peers.numba_cuda)}
    times = race(entries, ROUNDS)
    # A new process meets the same kernels, with only the disk to remember them.
    script = "from bench import compiling; compiling.print_heddles_times()"
    times["heddle, from disk"] = list(
        map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    )
    report(times, "ms")
