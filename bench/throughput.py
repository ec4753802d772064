"""How long kernels run, beside their twins in CUDA C and numba-cuda, or beside numba's loops on the CPU."""

import importlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench import kernels, peers
from bench.measure import Trial, race, report, seconds

BATCH_SECONDS = 0.03
TOLERANCE = 1e-4  # above float32's rounding of a sum of 4096 terms, and below the loss of a typical one


@dataclass
class Problem:
    name: str
    grid: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Any, ...]  # the last is the output
    expected: NDArray[Any]
    rate: tuple[float, str]

    def placed(self, copy: Callable[[Any], Any]) -> list[Any]:
        return [copy(x) if isinstance(x, np.ndarray) else x for x in self.arguments]

    def check(self, output: NDArray[Any]) -> None:
        # In pieces, since temporaries of 1 GiB would take longer than the benchmark.
        pieces = (np.array_split(array.reshape(-1), 1024) for array in (output, self.expected))
        for actual, expected in zip(*pieces, strict=True):
            if not (np.abs(actual - expected) <= TOLERANCE * expected).all():
                raise ValueError(f"{self.name} gave a wrong result")


def problems(side: int, order: int) -> Iterator[Problem]:
    """Elementwise work on `side` squared elements, and products of matrices of that `order`."""
    n = side * side
    u, v = np.random.default_rng(0).random((2, side, side), np.float32)
    x, y, a = u.reshape(n), v.reshape(n), np.float32(1.5)
    yield Problem("saxpy", (n // 256,), (256,), (a, x, y), a * x + y, (12e-9 * n, "GB/s"))

    smoothed = v.copy()
    smoothed[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    yield Problem("stencil", (side // 32, side // 8), (32, 8), (u, v), smoothed, (8e-9 * n, "GB/s"))

    left, right = u[:order, :order].copy(), v[:order, :order].copy()
    matrices = (left, right, np.full_like(left, np.nan))
    product = left.astype(np.float64) @ right.astype(np.float64)
    for name, block in [("naive_matmul", (32, 8)), ("tiled_matmul", (kernels.TILE, kernels.TILE))]:
        grid = (order // block[0], order // block[1])
        yield Problem(name, grid, block, matrices, product, (2e-9 * order**3, "GFLOP/s"))


def checked_trial(
    problem: Problem, launch: Callable[[], object], wait: Callable[[], object], output: Callable[[], Any]
) -> Trial:
    def batch(count: int) -> None:
        for _ in range(count):
            launch()
        wait()

    batch(1)
    problem.check(output())
    count = math.ceil(BATCH_SECONDS / seconds(partial(batch, 1)))
    return lambda: seconds(partial(batch, count)) / count


def in_python(problem: Problem, library: Callable[[], Any]) -> Trial:
    cuda = library()
    arguments = problem.placed(cuda.to_device)
    launch = partial(getattr(kernels, problem.name)(cuda)[problem.grid, problem.block], *arguments)
    return checked_trial(problem, launch, cuda.synchronize, arguments[-1].copy_to_host)


def in_cuda_c(problem: Problem) -> Trial:
    cupy = peers.cupy()
    kernel = cupy.RawKernel(Path(__file__).with_name("twins.cu").read_text(), problem.name)
    arguments = problem.placed(cupy.asarray)
    launch = partial(kernel, problem.grid, problem.block, (*arguments, np.int32(len(problem.expected))))
    return checked_trial(problem, launch, cupy.cuda.Device().synchronize, arguments[-1].get)


def in_loops(problem: Problem) -> Trial:
    arguments = problem.placed(np.copy)
    launch = partial(importlib.import_module("bench.loops").compiled(problem.name), *arguments)
    return checked_trial(problem, launch, lambda: None, lambda: arguments[-1])


def run() -> None:
    gpu = peers.has_gpu()
    for problem in problems(16384, 4096) if gpu else problems(4096, 640):
        print(f"\n{problem.name}, float32 {problem.expected.shape}, blocks of {problem.block}")
        entries = {
            "CUDA C" if gpu else "njit(parallel=True)": partial(in_cuda_c if gpu else in_loops, problem),
            "heddle": partial(in_python, problem, peers.heddle),
        }
        if gpu:
            entries["numba-cuda"] = partial(in_python, problem, peers.numba_cuda)
        report(race(entries, rounds=7), "ms", problem.rate)
