"""Transfers, and copies within the device, beside the bus's and the memory's own speed."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import peers
from bench.measure import Trial, race, report, seconds

REPEATS = 10  # of a copy on a GPU, which is too quick to time alone


def timed(work: Callable[[], object], wait: Callable[[], object], repeats: int = 1) -> Trial:
    def batch() -> None:
        for _ in range(repeats):
            work()
        wait()

    return lambda: seconds(batch) / repeats


def check(actual: NDArray[Any], expected: NDArray[Any]) -> None:
    if actual[::61].tobytes() != expected[::61].tobytes():
        raise ValueError("a copy gave a wrong result")


def pinned_transfer(host: NDArray[Any], upload: bool) -> Trial:
    cupy = peers.cupy()
    pinned, device = importlib.import_module("cupyx").empty_like_pinned(host), cupy.asarray(host)
    work = partial(device.set, pinned) if upload else partial(device.get, out=pinned)
    return timed(work, cupy.cuda.Device().synchronize)


def transfer(library: Callable[[], Any], host: NDArray[Any], upload: bool) -> Trial:
    cuda = library()
    device = cuda.to_device(host)
    check(device.copy_to_host(), host)
    return timed(partial(device.copy_to_device, host) if upload else device.copy_to_host, cuda.synchronize)


def cupy_transfer(host: NDArray[Any], upload: bool) -> Trial:
    cupy = peers.cupy()
    device = cupy.asarray(host)
    return timed(partial(device.set, host) if upload else device.get, cupy.cuda.Device().synchronize)


def transfers(host: NDArray[Any]) -> None:
    for upload, title in [(True, "Pageable memory to the device"), (False, "The device to a new host array")]:
        print(f"\n{title}, {host.nbytes >> 20} MiB")
        entries = {
            "pinned": partial(pinned_transfer, host, upload),
            "heddle": partial(transfer, peers.heddle, host, upload),
            "numba-cuda": partial(transfer, peers.numba_cuda, host, upload),
            "CuPy": partial(cupy_transfer, host, upload),
        }
        report(race(entries, rounds=3), "ms", (1e-9 * host.nbytes, "GB/s"))


# Each takes an array of any library, and gives the view to copy from.
SOURCES: dict[str, Callable[[Any], Any]] = {
    "Transposing copy": lambda a: a.T,
    "Copy with the rows reversed": lambda a: a[::-1],
    "Copy with the columns reversed": lambda a: a[:, ::-1],
}


def in_heddle(host: NDArray[Any], source: Callable[[Any], Any], repeats: int) -> Trial:
    cuda = peers.heddle()
    view = source(cuda.to_device(host))
    out = cuda.device_array(view.shape, host.dtype)
    out.copy_to_device(view)
    check(out.copy_to_host(), source(host))
    return timed(partial(out.copy_to_device, view), cuda.synchronize, repeats)


def in_cupy(host: NDArray[Any], source: Callable[[Any], Any]) -> Trial:
    cupy = peers.cupy()
    view = source(cupy.asarray(host))
    out = cupy.empty(view.shape, host.dtype)
    return timed(partial(cupy.copyto, out, view), cupy.cuda.Device().synchronize, REPEATS)


def in_numpy(host: NDArray[Any], source: Callable[[Any], Any]) -> Trial:
    return timed(partial(np.copyto, np.empty(source(host).shape, host.dtype), source(host)), lambda: None)


def device_copies(host: NDArray[Any], titles: list[str]) -> None:
    gpu = peers.has_gpu()
    repeats = REPEATS if gpu else 1
    for title in titles:
        print(f"\n{title}, {host.dtype} {host.shape}")
        entries = {
            "plain copy": partial(in_heddle, host, lambda a: a, repeats),
            "heddle": partial(in_heddle, host, SOURCES[title], repeats),
            "CuPy" if gpu else "NumPy": partial(in_cupy if gpu else in_numpy, host, SOURCES[title]),
        }
        report(race(entries, rounds=5), "ms", (2e-9 * host.nbytes, "GB/s"))


def run() -> None:
    side = 16384 if peers.has_gpu() else 2048
    host = np.random.default_rng(0).random((side, side), np.float32)
    if peers.has_gpu():
        transfers(host)
    device_copies(host, list(SOURCES))
    for dtype, rows, columns in [
        ("f4", side - 1, side - 3),
        ("f8", side - 1, side // 2 - 1),
        ("f4", side * side // 4, 4),
        ("u1", 2 * side, 2 * side),
        ("u1", 2 * side - 1, 2 * side - 3),
        ("u1", side * side, 3),
        ("u1", 3, side * side),
    ]:
        items = host.reshape(-1).view(dtype)[: rows * columns]
        device_copies(items.reshape(rows, columns), ["Transposing copy"])
