"""Kernels on the CPU, beside their rewrites for numba, Warp's CPU device, and numba's simulator.

A figure is the best of many short runs, since whatever else the machine does only ever adds time. On a
busy machine, set HEDDLE_THREADS=1: every contender then has one thread, and is timed by the CPU's clock.
"""

import importlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from bench import peers
from bench.measure import Trial, empty_caches, race, seconds

ROUNDS, SECONDS_IN_A_ROUND = 6, 0.05
MAY_DIFFER = 0.001  # the share of results that may be off, where rounding decides a branch
SIMULATED_SIDE = 32

# The launch, and what fetches its result.
Prepared = tuple[Callable[[], object], Callable[[], Any]]


def copies(case: Any, copy: Callable[[Any], Any]) -> list[Any]:
    return [copy(x) if np.ndim(x) else x for x in case.arguments]


def in_heddle(case: Any) -> Prepared:
    cuda = peers.heddle()
    arguments = copies(case, cuda.to_device)
    return partial(cuda.jit(case.kernel)[case.grid, case.block], *arguments), arguments[-1].copy_to_host


def in_numba(case: Any) -> Prepared:
    loops = importlib.import_module("numba").njit(case.loops, parallel=True, error_model="numpy")
    arguments = copies(case, np.copy)
    return partial(loops, *arguments), arguments[-1].copy


def in_warp(case: Any) -> Prepared:
    warp = importlib.import_module("warp")
    kernel = getattr(importlib.import_module("bench.cpu_warp"), case.kernel.__name__)
    arguments = copies(case, partial(warp.array, device="cpu"))
    return partial(warp.launch, kernel, arguments[-1].shape, arguments, device="cpu"), arguments[-1].numpy


def best_time(launch: Callable[[], object]) -> float:
    clock = time.process_time if os.environ.get("HEDDLE_THREADS") == "1" else time.perf_counter
    times: list[float] = []
    end = clock() + SECONDS_IN_A_ROUND
    while not times or clock() < end:
        start = clock()
        launch()
        times.append(clock() - start)
    return min(times)


def checked_trial(case: Any, prepare: Callable[[Any], Prepared], expected: Any) -> Trial:
    launch, result = prepare(case)
    launch()
    if np.isclose(result(), expected, rtol=1e-4, atol=1e-5 * abs(expected).max()).mean() < 1 - MAY_DIFFER:
        raise ValueError(f"{case.kernel.__name__} gave a wrong result")
    return partial(best_time, launch)


def unoptimized_result(case: Any) -> Any:
    cuda, arguments = peers.heddle(), copies(case, np.copy)
    cuda.jit(case.kernel, opt=False)[case.grid, case.block](*arguments)
    return arguments[-1]


def start_warp() -> list[str]:
    """The names of its kernels."""
    try:
        warp = importlib.import_module("warp")
    except ImportError:
        print("  (Warp is left out, since it is not installed)")
        return []
    warp.config.log_level = warp.LOG_ERROR
    return dir(importlib.import_module("bench.cpu_warp"))


def compare(name: str, case: Any, with_warp: bool) -> None:
    ways = {"heddle": in_heddle, "numba": in_numba} | ({"Warp": in_warp} if with_warp else {})
    expected = unoptimized_result(case)
    times = race({way: partial(checked_trial, case, ways[way], expected) for way in ways}, ROUNDS)
    ours = min(times.pop("heddle"))
    theirs = [f"{way:>8}{min(t) * 1e3:8.2f} ms{min(t) / ours:6.2f} x" for way, t in times.items()]
    print(f"  {name:<20}{ours * 1e3:7.2f} ms{''.join(theirs)}")


def small_matmul(cuda: Any) -> Callable[[], object]:
    kernels = importlib.import_module("bench.cpu_kernels")
    kernel = cuda.jit(FunctionType(kernels.tiled_matmul.__code__, vars(kernels) | {"cuda": cuda}))
    a, b, c = (cuda.to_device(np.ones((SIMULATED_SIDE,) * 2, np.float32)) for _ in range(3))
    launch = partial(kernel[(SIMULATED_SIDE // kernels.TILE,) * 2, (kernels.TILE,) * 2], a, b, c)
    launch()
    if (c.copy_to_host() != SIMULATED_SIDE).any():
        raise ValueError("the tiled matmul gave a wrong result")
    return launch


def time_simulator() -> None:
    print(seconds(small_matmul(importlib.import_module("numba.cuda"))))


def time_first_compile(of_warp: bool) -> None:
    """From a running library to the end of saxpy's first launch."""
    case = importlib.import_module("bench.cpu_kernels").small_saxpy()
    if of_warp:
        start_warp()
        warp = importlib.import_module("warp")
        warp.init()
        saxpy = importlib.import_module("bench.cpu_warp").saxpy.func
        kernel = warp.kernel(saxpy, module="unique", enable_backward=False)  # not its neighbours too
        arguments = copies(case, partial(warp.array, device="cpu"))
        print(seconds(partial(warp.launch, kernel, case.threads, arguments, device="cpu")))
    else:
        print(seconds(in_heddle(case)[0]))


def apart(call: str, **variables: str) -> float | None:
    """What a function of this module prints last, in a new process with empty caches; None if it fails."""
    with empty_caches() as environment:
        command = [sys.executable, "-c", f"from bench import cpu; cpu.{call}"]
        done = subprocess.run(command, env=environment | variables, capture_output=True, text=True)
    return None if done.returncode else float(done.stdout.split()[-1])


def show(what: str, ours: float | None, peer: str, theirs: float | None) -> None:
    if ours is None:
        raise RuntimeError(f"heddle failed: {what}")
    other = f"{peer} {theirs * 1e3:.0f} ms, {theirs / ours:,.1f} x" if theirs else f"{peer} is left out"
    print(f"  {what}: {ours * 1e3:.3f} ms; {other}")


def run() -> None:
    os.environ["HEDDLE_BACKEND"] = "cpu"
    if "HEDDLE_THREADS" in os.environ:
        os.environ["NUMBA_NUM_THREADS"] = os.environ["HEDDLE_THREADS"]
    print("\nKernels on the CPU: heddle's best time, then each peer's, and how many times as long that is")
    in_warp_too = start_warp()
    for name, case in importlib.import_module("bench.cpu_kernels").cases().items():
        compare(name, case, case.kernel.__name__ in in_warp_too)
    launch = small_matmul(peers.heddle())
    show(
        f"tiled matmul of side {SIMULATED_SIDE}",
        best_time(launch),
        "numba's simulator",
        apart("time_simulator()", NUMBA_ENABLE_CUDASIM="1"),
    )
    show("first compile", apart("time_first_compile(False)"), "Warp", apart("time_first_compile(True)"))
