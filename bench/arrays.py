"""What the host pays to slice an array, to make one, and to pass another library's to a kernel."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import kernels, launch, peers
from bench.measure import Trial, race, report, seconds

CALLS = 2000


def repeated(work: Callable[[], object]) -> Trial:
    def work_all() -> None:
        for _ in range(CALLS):
            work()

    return lambda: seconds(work_all) / CALLS


def from_torch(host: Any) -> Any:
    return importlib.import_module("torch").as_tensor(host, device="cuda")


def from_cupy(host: Any) -> Any:
    return peers.cupy().asarray(host)


def slicing(place: Callable[[Any], Any], key: Any) -> Trial:
    array = place(np.ones((64, 64), np.float32))

    def slice_all() -> None:
        for _ in range(CALLS):
            array[key]

    return lambda: seconds(slice_all) / CALLS


def launching(library: Callable[[], Any], place: Callable[[Any], Any]) -> Trial:
    cuda = library()
    kernel = kernels.small(cuda, 2)
    a, b, out = (place(np.ones(32, np.float32)) for _ in range(3))

    def launch_all() -> None:
        for _ in range(launch.LAUNCHES):
            kernel[1, 32](a, b, out)

    launch_all()
    if out.tolist() != [3] * 32:
        raise ValueError("the small kernel gave a wrong result")
    return launch.trial_of(launch_all, cuda.synchronize)


def run() -> None:
    cuda, gpu = peers.heddle(), peers.has_gpu()
    places: dict[str, Callable[[Any], Any]] = {"NumPy": np.asarray, "heddle": cuda.to_device}
    makers: dict[str, Callable[[], Any]] = {"heddle": lambda: cuda.device_array}
    if gpu:
        places |= {"CuPy": from_cupy, "numba-cuda": lambda host: peers.numba_cuda().to_device(host)}
        makers = {"CuPy": lambda: peers.cupy().empty, **makers}
    for text, key in [("2:40", np.s_[2:40]), ("::2, 5", np.s_[::2, 5])]:
        print(f"\nSlice: a[{text}]")
        report(race({name: partial(slicing, place, key) for name, place in places.items()}, rounds=11), "us")

    def allocating(maker: Callable[[], Any]) -> Trial:
        return repeated(partial(maker(), 1 << 18, np.float32))

    print("\nAllocate and drop 1 MiB")
    report(race({name: partial(allocating, maker) for name, maker in makers.items()}, rounds=11), "us")
    if not gpu:
        return
    print("\nLaunch: kernel[1, 32](a, b, out), on another library's arrays")
    entries: dict[str, Callable[[], Trial]] = {"cuLaunchKernel": launch.in_c}
    for name, library in [("heddle", peers.heddle), ("numba-cuda", peers.numba_cuda)]:
        entries[f"{name}, PyTorch"] = partial(launching, library, from_torch)
        entries[f"{name}, CuPy"] = partial(launching, library, from_cupy)
    report(race(entries, rounds=15), "us")
