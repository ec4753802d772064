"""How long kernels run on a GPU, beside their twins in plain CUDA C."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import kernels, peers
from bench.measure import Trial, race, report, seconds

BATCH_SECONDS = 0.015
TOLERANCE = 1e-4  # of the largest result: above float32's rounding of long sums, and far below a lost term


@dataclass
class Problem:
    name: str
    threads: tuple[int, ...]
    block: tuple[int, ...]
    arguments: tuple[Any, ...]  # CuPy's arrays; the last is the output
    lengths: tuple[int, ...]  # for the twin
    rate: tuple[float, str] | None = None
    may_differ: float = 0  # the share of results that may be further off, where rounding decides a branch

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(-(-threads // size) for threads, size in zip(self.threads, self.block, strict=True))


def random(*shape: int) -> Any:
    return peers.cupy().random.random(shape, np.float32)


def square(name: str, block: tuple[int, int], side: int = 16384) -> Problem:
    return Problem(
        name, (side, side), block, (random(side, side), random(side, side)), (side,), (8e-9 * side**2, "GB/s")
    )


def product(name: str, block: tuple[int, int], side: int = 4096) -> Problem:
    matrices = tuple(random(side, side) for _ in range(3))
    return Problem(name, (side, side), block, matrices, (side,), (2e-9 * side**3, "GFLOP/s"))


def saxpy(block: int, n: int = 2**28) -> Problem:
    return Problem(
        "saxpy", (n,), (block,), (np.float32(1.5), random(n), random(n)), (n,), (12e-9 * n, "GB/s")
    )


def twelve() -> Iterator[Problem]:
    cupy, line, n = peers.cupy(), (kernels.BLOCK,), 2**26
    yield saxpy(kernels.BLOCK)
    yield square("stencil", (32, 8))
    cube = (512, 512, 512)
    yield Problem(
        "stencil_3d", cube, (32, 4, 2), (random(*cube), random(*cube)), (512,), (8e-9 * 2**27, "GB/s")
    )
    yield product("naive_matmul", (32, 8))
    yield product("tiled_matmul", (kernels.TILE, kernels.TILE))
    yield square("transpose", (32, 8))
    yield Problem("histogram", (n,), line, (random(n), cupy.zeros(4096, np.int32)), (n, 4096))
    yield Problem(
        "tree_reduction", (n,), line, (random(n), random(n // kernels.BLOCK)), (n,), (4e-9 * n, "GB/s")
    )
    rows = (n // 64, 64)
    yield Problem("softmax", rows[:1], line, (random(*rows), random(*rows)), rows, (8e-9 * n, "GB/s"))
    options = (5 + 25 * random(n), 1 + 99 * random(n), 0.25 + 10 * random(n), random(n))
    yield Problem("black_scholes", (n,), line, options, (n,), (16e-9 * n, "GB/s"))
    yield Problem("n_body", (2**16,), line, (random(2**16, 4), random(2**16, 3)), (2**16,))
    image = cupy.zeros((8192, 8192), np.int32)
    yield Problem("mandelbrot", image.shape, (32, 8), (np.float32(3 / 8192), image), (8192,), may_differ=0.01)


def clumsy() -> Iterator[Problem]:
    """The same work, in launches that suit a GPU badly."""
    yield saxpy(32)
    yield square("stencil_by_rows", (16, 16))
    yield product("matmul_by_rows", (16, 16))


def in_cuda_c(problem: Problem, arguments: list[Any]) -> Callable[[], object]:
    kernel = peers.cupy().RawKernel(Path(__file__).with_name("twins.cu").read_text(), problem.name)
    return partial(kernel, problem.grid, problem.block, (*arguments, *map(np.int32, problem.lengths)))


def in_heddle(problem: Problem, arguments: list[Any]) -> Callable[[], object]:
    cuda = peers.heddle()
    shared = [x if isinstance(x, np.generic) else cuda.as_cuda_array(x) for x in arguments]
    return partial(getattr(kernels, problem.name)(cuda)[problem.grid, problem.block], *shared)


def checked_trial(problem: Problem, expected: Any, prepare: Callable[..., Callable[[], object]]) -> Trial:
    output = problem.arguments[-1].copy()
    launch = prepare(problem, [*problem.arguments[:-1], output])

    def batch(count: int) -> None:
        for _ in range(count):
            launch()
        peers.cupy().cuda.Device().synchronize()

    batch(1)
    if (~(abs(output - expected) <= TOLERANCE * abs(expected).max())).mean() > problem.may_differ:
        raise ValueError(f"{problem.name} gave a wrong result")
    count = math.ceil(BATCH_SECONDS / seconds(partial(batch, 1)))
    return lambda: seconds(partial(batch, count)) / count


def compare(problem: Problem) -> dict[str, float]:
    print(f"\n{problem.name}, {problem.threads} threads in blocks of {problem.block}")
    expected = problem.arguments[-1].copy()
    in_cuda_c(problem, [*problem.arguments[:-1], expected])()
    ways: dict[str, Callable[..., Callable[[], object]]] = {
        "CUDA C": in_cuda_c,
        "heddle": in_heddle,
    }
    times = race(
        {name: partial(checked_trial, problem, expected, way) for name, way in ways.items()}, rounds=5
    )
    report(times, "ms", problem.rate)
    return {name: statistics.median(samples) for name, samples in times.items()}


def copy_bandwidth() -> None:
    source, target = random(2**28), random(2**28)
    problem = Problem("copy", (), (), (source, target), ())

    def prepare(_: Problem, arrays: list[Any]) -> Callable[[], object]:
        return partial(arrays[1].data.copy_from_device_async, source.data, source.nbytes)

    print("\nThe driver's copy of 1 GiB")
    report(
        race({"copy": partial(checked_trial, problem, source, prepare)}, rounds=5),
        "ms",
        (8e-9 * 2**28, "GB/s"),
    )


def run() -> None:
    if not peers.has_gpu():
        print("\nkernels: left out, since there is no GPU")
        return
    copy_bandwidth()
    ratios = [times["CUDA C"] / times["heddle"] for times in map(compare, twelve())]
    print("\nheddle's speed over CUDA C's, on the twelve")
    median, mean = statistics.median(ratios), statistics.geometric_mean(ratios)
    print(f"  {median:.3f} x as a median, {mean:.3f} x as a geometric mean, {min(ratios):.3f} x at worst")
    for problem in clumsy():
        compare(problem)
