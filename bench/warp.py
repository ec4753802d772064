"""What `wp.launch` and one more small kernel cost: beside the driver, and on the CPU beside Warp."""

import importlib
import itertools
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from bench import launch, peers
from bench.measure import Trial, empty_caches, race, report, seconds

# Warp reads a kernel's source, and compiles a module at a time. So each kernel gets a file of its own.
SOURCE = """import {package} as wp
wp.set_module_options({{"enable_backward": False}})

@wp.kernel
def small(a: wp.array[float], b: wp.array[float], out: wp.array[float]):
    i = wp.tid()
    out[i] = {factor}.0 * a[i] + b[i]
"""
factors = itertools.count(2)


def library(package: str) -> Any:
    wp = importlib.import_module(package)
    wp.config.log_level, wp.config.kernel_cache_dir = wp.LOG_ERROR, os.environ.get("CUDA_CACHE_PATH")
    return wp


def run_new_kernel(wp: Any, device: str) -> tuple[Any, list[Any]]:
    factor = next(factors)
    path = Path(os.environ.get("NUMBA_CACHE_DIR", "build"), f"small{factor}.py")
    path.parent.mkdir(exist_ok=True)
    path.write_text(SOURCE.format(package=wp.__name__, factor=factor))
    scope: dict[str, Any] = {"__name__": path.stem}
    exec(compile(path.read_text(), path, "exec"), scope)
    arrays = [wp.ones(32, dtype=float, device=device) for _ in range(3)]
    wp.launch(scope["small"], dim=32, inputs=arrays, device=device)
    if not (arrays[2].numpy() == factor + 1).all():
        raise ValueError("the small kernel gave a wrong result")
    return scope["small"], arrays


def launching(package: str, device: str) -> Trial:
    wp = library(package)
    kernel, (a, b, out) = run_new_kernel(wp, device)

    def launch_all() -> None:
        for _ in range(launch.LAUNCHES):
            wp.launch(kernel, dim=32, inputs=[a, b], outputs=[out], device=device)

    return launch.trial_of(launch_all, wp.synchronize)


def replaying(device: str) -> Trial:
    wp = library("heddle.warp")
    kernel, arrays = run_new_kernel(wp, device)
    with wp.ScopedCapture(device) as capture:
        for _ in range(launch.LAUNCHES):
            wp.launch(kernel, dim=32, inputs=arrays, device=device)

    def replay() -> None:
        wp.capture_launch(capture.graph)
        wp.synchronize()

    return launch.trial_of(replay, wp.synchronize)


def compiling(package: str) -> Trial:
    return partial(seconds, partial(run_new_kernel, library(package), "cpu"))


def print_first_time(package: str) -> None:
    library(package).init()
    print(compiling(package)())


def compiling_first(package: str) -> Trial:
    def trial() -> float:
        script = f"from bench import warp; warp.print_first_time({package!r})"
        with empty_caches() as environment:
            done = subprocess.run(
                [sys.executable, "-c", script], env=environment, capture_output=True, check=True
            )
        return float(done.stdout)

    return trial


def run() -> None:
    entries: dict[str, Callable[[], Trial]]
    if peers.has_gpu():
        print("\nwp.launch on three arrays, on the GPU")
        ours = launching("heddle.warp", "cuda:0")
        entries = {"cuLaunchKernel": launch.in_c, "heddle": lambda: ours}
        entries["Warp"] = partial(launching, "warp", "cuda:0")
        entries["in a graph, to its end"] = partial(replaying, "cuda:0")
        report(race(entries, rounds=41), "us")
    print('\nwp.launch on three arrays, on "cpu"')
    entries = {"heddle": partial(launching, "heddle.warp", "cpu"), "Warp": partial(launching, "warp", "cpu")}
    report(race(entries, rounds=21), "us")
    print('\nCompile, load and run the first Warp kernel of a process, on "cpu"')
    report(
        race(
            {"heddle": partial(compiling_first, "heddle.warp"), "Warp": partial(compiling_first, "warp")}, 3
        ),
        "ms",
    )
    print('\nCompile, load and run one more small Warp kernel, on "cpu"')
    report(race({"heddle": partial(compiling, "heddle.warp"), "Warp": partial(compiling, "warp")}, 7), "ms")
