"""What check=True costs when a kernel runs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bench import kernels, peers
from bench.measure import Trial, race, report, seconds
from heddle import cuda

ROUNDS = 5


def trial_of(kernel: Any, check: bool, shape: tuple[Any, Any], arguments: list[Any]) -> Trial:
    launch = cuda.jit(check=check)(kernel.py_func)[shape]

    def work() -> None:
        launch(*arguments)
        cuda.synchronize()

    return partial(seconds, work)


def run() -> None:
    side = 2048 if peers.has_gpu() else 256
    a, b, c = (cuda.to_device(np.ones((side, side), np.float32)) for _ in range(3))
    square = (side // kernels.TILE,) * 2, (kernels.TILE,) * 2
    for kernel in (kernels.naive_matmul, kernels.tiled_matmul):
        print(f"\nChecking {kernel.__name__}, {side} x {side}")
        entries: dict[str, Callable[[], Trial]] = {
            name: partial(trial_of, kernel(cuda), check, square, [a, b, c])
            for name, check in [("heddle", False), ("checked", True)]
        }
        report(race(entries, ROUNDS), "ms")
