"""heddle.core beside cuda.core: the host's time to view an array, and to launch CUDA C."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import arrays, kernels, launch, peers
from bench.measure import Trial, race, report, seconds

FRONTS = {"cuda.core": "cuda.core", "heddle": "heddle.core"}


def viewing(front: str, place: Callable[[Any], Any], reads: bool) -> Trial:
    make = importlib.import_module(f"{front}.utils").StridedMemoryView.from_any_interface
    array = place(np.ones((4, 8), np.float32))
    if (view := make(array, -1)).shape != (4, 8) or view.dtype != np.float32:
        raise ValueError("the view is wrong")

    def make_all() -> None:
        for _ in range(arrays.CALLS):
            make(array, -1)

    def read_all() -> None:
        for _ in range(arrays.CALLS):
            view = make(array, -1)
            _ = view.ptr, view.shape, view.strides, view.dtype

    return lambda: seconds(read_all if reads else make_all) / arrays.CALLS


def launching(front: str) -> Trial:
    core = importlib.import_module(front)
    device = core.Device()
    device.set_current()
    stream, config = device.create_stream(), core.LaunchConfig(grid=1, block=32)
    options = core.ProgramOptions(arch=f"sm_{device.arch}")
    kernel = core.Program(kernels.SMALL_IN_C % 2, "c++", options).compile("cubin").get_kernel("small")
    a, b, out = (device.allocate(128, stream=stream) for _ in range(3))
    length = np.int32(32)

    def launch_all() -> None:
        for _ in range(launch.LAUNCHES):
            core.launch(stream, config, kernel, a, b, out, length)

    return launch.trial_of(launch_all, stream.sync)


def run() -> None:
    places: dict[str, Callable[[Any], Any]] = {"numpy": np.asarray}
    if peers.has_gpu():
        places |= {"cupy": arrays.from_cupy, "torch": arrays.from_torch}
    for library, place in places.items():
        if not importlib.util.find_spec(library):
            continue
        for reads in (False, True):
            print(f"\nStridedMemoryView of {library}{', and its ptr, shape, strides and dtype' * reads}")
            entries = {name: partial(viewing, front, place, reads) for name, front in FRONTS.items()}
            report(race(entries, rounds=21), "us")
    if peers.has_gpu():
        print("\nLaunch: CUDA C, on three Buffers")
        launches = {name: partial(launching, front) for name, front in FRONTS.items()}
        report(race({"cuLaunchKernel": launch.in_c, **launches}, rounds=21), "us")
