"""The operators, methods and indices of device arrays, beside a copy, PyTorch and CuPy."""

import importlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench import launch, peers
from bench.copies import timed
from bench.measure import Trial, race, report

REPEATS = 5


class Operands(NamedTuple):
    a: Any
    b: Any
    square: Any
    half: Any  # a mask that is true for half of `a`
    picks: Any  # random positions, a sixteenth as many as `a` has


class Case(NamedTuple):
    title: str
    work: Callable[[Operands], Any]
    least_bytes: float  # that it must read and write, for each element of `a`


def scatter(x: Operands) -> Any:
    x.b[x.picks] = x.a[: len(x.picks)]
    return x.b


def clear_half(x: Operands) -> Any:
    x.b[x.half] = 0
    return x.b


CASES = [
    Case("a + b", lambda x: x.a + x.b, 12),
    Case("2 * a", lambda x: 2 * x.a, 8),
    Case("a < b", lambda x: x.a < x.b, 9),
    Case("a.sum()", lambda x: x.a.sum(), 4),
    Case("a.max()", lambda x: x.a.max(), 4),
    Case("a.argmax()", lambda x: x.a.argmax(), 4),
    Case("a.std()", lambda x: x.a.std(), 4),
    Case("square.mean(0)", lambda x: x.square.mean(0), 4),
    Case("square.argmin(1)", lambda x: x.square.argmin(1), 4),
    Case("a.cumsum(0)", lambda x: x.a.cumsum(0), 8),
    Case("square.cumsum(0)", lambda x: x.square.cumsum(0), 8),
    Case("a[mask]", lambda x: x.a[x.half], 7),
    Case("a[picks]", lambda x: x.a[x.picks], 1),
    Case("picks[picks.argsort()]", lambda x: x.picks[x.picks.argsort()], 2.5),
    Case("b[mask] = 0", clear_half, 3),
    Case("b[picks] = values", scatter, 1),
]


def make_operands(count: int) -> Operands:
    cuda = peers.heddle()
    scrambled = cuda.arange(count) * 2654435761 % count
    a = (scrambled / count).astype(np.float32)
    return Operands(a, a[::-1].copy(), a.reshape(math.isqrt(count), -1), a < 0.5, scrambled[::16].copy())


def check(case: Case) -> None:
    small = make_operands(1 << 16)
    expected = case.work(Operands(*map(np.asarray, small)))
    np.testing.assert_allclose(case.work(small).copy_to_host(), expected, rtol=1e-4)


def wait_for_all() -> None:
    peers.heddle().synchronize()


def in_library(name: str, case: Case, operands: Operands) -> Trial:
    library = importlib.import_module(name)
    share = np.asarray if name == "numpy" else library.from_dlpack
    return timed(partial(case.work, Operands(*map(share, operands))), wait_for_all, REPEATS)


def small_sum() -> None:
    def trial(share: Callable[[Any], Any]) -> Trial:
        a = share(peers.heddle().ones(32, np.float32))

        def add_all() -> None:
            for _ in range(launch.LAUNCHES):
                a + a

        return launch.trial_of(add_all, wait_for_all)

    print("\na + b, on 32 elements")
    ours = trial(lambda a: a)
    ours()  # the floor uses the NVRTC that this loads
    entries: dict[str, Callable[[], Trial]] = {
        "cuLaunchKernel": launch.in_c,
        "heddle": lambda: ours,
        "PyTorch": lambda: trial(importlib.import_module("torch").from_dlpack),
        "CuPy": lambda: trial(peers.cupy().from_dlpack),
    }
    report(race(entries, rounds=21), "us")


def compare(case: Case, operands: Operands, libraries: dict[str, str]) -> None:
    check(case)
    copy = timed(operands.a.copy, wait_for_all, REPEATS)
    entries: dict[str, Callable[[], Trial]] = {
        "copy": lambda: lambda: copy() * case.least_bytes / 8,
        "heddle": lambda: timed(partial(case.work, operands), wait_for_all, REPEATS),
    }
    entries |= {title: partial(in_library, name, case, operands) for title, name in libraries.items()}
    print(f"\n{case.title}, {operands.a.size:,} float32")
    report(race(entries, rounds=3), "ms", (1e-9 * case.least_bytes * operands.a.size, "GB/s"))


def run() -> None:
    gpu = peers.has_gpu()
    if gpu:
        small_sum()
    operands = make_operands(1 << (28 if gpu else 22))
    for case in CASES:
        compare(case, operands, {"PyTorch": "torch", "CuPy": "cupy"} if gpu else {"NumPy": "numpy"})
