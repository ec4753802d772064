"""Ufuncs, gufuncs and reductions, beside the speed of a copy and of a launch."""

import importlib
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench import launch, peers
from bench.copies import REPEATS, in_heddle, timed
from bench.measure import Trial, race, report

Array = NDArray[Any]


def add(a: Any, b: Any) -> Any:
    return a + b


def damped_wave(t: Any, rate: Any) -> Any:
    return math.exp(-rate * t) * math.cos(t)


def row_sum(row: Any, out: Any) -> None:
    total = 0.0
    for i in range(len(row)):
        total += row[i]
    out[0] = total


def running_sum(row: Any, out: Any) -> None:
    total = np.float32(0)
    for i in range(len(row)):
        total += row[i]
        out[i] = total


def softmax(row: Any, out: Any) -> None:
    top, total = row.max(), np.float32(0)
    for i in range(len(row)):
        out[i] = math.exp(row[i] - top)
        total += out[i]
    for i in range(len(row)):
        out[i] /= total


def plain_softmax(a: Any) -> Any:
    if not isinstance(a, np.ndarray):
        return a.softmax(1)
    powers = np.exp(a - a.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def adder(library: Any, **options: Any) -> Any:
    return library.vectorize(["i1(i1, i1)", "f4(f4, f4)"], **options)(add)


def row_summer(library: Any, **options: Any) -> Any:
    return library.guvectorize(["(f4[:], f4[:])"], "(n)->()", **options)(row_sum)


def running_summer(library: Any) -> Any:
    return library.guvectorize(["(f4[:], f4[:])"], "(n)->(n)")(running_sum)


def softmaxer(library: Any) -> Any:
    return library.guvectorize(["(f4[:], f4[:])"], "(n)->(n)")(softmax)


def summer(axis: int) -> Callable[[Any], Any]:
    return lambda library: partial(adder(library).reduce, axis=axis)


class Case(NamedTuple):
    """`make` takes heddle.cuda or numba.cuda, and `plain` does the same with NumPy or PyTorch."""

    title: str
    make: Callable[[Any], Any]
    plain: Callable[..., Any]
    inputs: tuple[Array, ...]
    in_numba: bool = True


def check(actual: Any, case: Case) -> int:
    """Returns the bytes that the case reads and writes."""
    actual = np.asarray(actual.copy_to_host() if hasattr(actual, "copy_to_host") else actual)
    if actual.shape[:1] == case.inputs[0].shape[:1] and "columns" not in case.title:
        sample = slice(None, None, 257)
        expected = case.plain(*(each[sample] if each.ndim >= actual.ndim else each for each in case.inputs))
        np.testing.assert_allclose(actual[sample], expected, rtol=1e-3, atol=1e-5)
    else:
        np.testing.assert_allclose(actual, case.plain(*case.inputs), rtol=1e-3)
    return int(actual.nbytes + sum(each.nbytes for each in case.inputs))


def on_device(cuda: Any, case: Case) -> Callable[[], Any]:
    return partial(case.make(cuda), *map(cuda.to_device, case.inputs))


def in_numba(case: Case) -> Trial:
    cuda = peers.numba_cuda()
    return timed(on_device(cuda, case), cuda.synchronize)


def in_torch(case: Case) -> Trial:
    torch = importlib.import_module("torch")
    tensors = [
        torch.as_tensor(cuda_array, device="cuda")
        for cuda_array in map(peers.heddle().to_device, case.inputs)
    ]
    return timed(partial(case.plain, *tensors), torch.cuda.synchronize, REPEATS)


def bandwidth(case: Case, copy: Trial, copied_bytes: int) -> None:
    cuda = peers.heddle()
    work = on_device(cuda, case)
    moved = check(work(), case)
    print(f"\n{case.title}")
    entries: dict[str, Callable[[], Trial]] = {
        "copy": lambda: lambda: copy() * moved / copied_bytes,
        "heddle": lambda: timed(work, cuda.synchronize, REPEATS),
        "PyTorch": partial(in_torch, case),
    }
    if case.in_numba:
        entries["numba-cuda"] = partial(in_numba, case)
    report(race(entries, rounds=5), "ms", (1e-9 * moved, "GB/s"))


def bandwidth_cases(x: Array) -> list[Case]:
    square, bytes_ = x.reshape(math.isqrt(x.size), -1), x.view(np.int8)
    cases = [
        Case("Add, float32", adder, add, (x, x)),
        Case("Add, int8", adder, add, (bytes_, bytes_)),
        Case("Add a row to a matrix", adder, add, (square, square[0]), in_numba=False),
    ]
    for width in (32, 256, 1024, 16384):
        rows = x.reshape(-1, width)
        cases.append(
            Case(f"Gufunc row sum, width {width}", row_summer, lambda a: a.sum(1), (rows,), width == 32)
        )
    for width in (16, 1024, 16384):
        title, rows = f"Gufunc running sum, width {width}", x.reshape(-1, width)
        cases.append(Case(title, running_summer, lambda a: a.cumsum(1), (rows,), width == 16))
    for width in (64, 1024, 16384):
        title, rows = f"Gufunc softmax, width {width}", x.reshape(-1, width)
        cases.append(Case(title, softmaxer, plain_softmax, (rows,), in_numba=False))
    return [
        *cases,
        Case("cuda.reduce sum", lambda cuda: cuda.reduce(add), lambda a: a.sum(), (x,)),
        Case("ufunc.reduce of rows", summer(1), lambda a: a.sum(1), (square,), in_numba=False),
        Case("ufunc.reduce of columns", summer(0), lambda a: a.sum(0), (square,), in_numba=False),
    ]


def small_calls(function: Callable[..., Any], a: Any, wait: Callable[[], object]) -> Trial:
    def call_all() -> None:
        for _ in range(launch.LAUNCHES):
            function(a, a)

    return launch.trial_of(call_all, wait)


def small_call() -> None:
    def in_cuda(library: Callable[[], Any]) -> Trial:
        cuda = library()
        return small_calls(adder(cuda), cuda.to_device(np.ones(32, np.float32)), cuda.synchronize)

    def in_pytorch() -> Trial:
        torch = importlib.import_module("torch")
        return small_calls(torch.add, torch.ones(32, device="cuda"), torch.cuda.synchronize)

    print("\nA call on 32 elements, with a new output")
    ours = in_cuda(peers.heddle)
    entries = {"cuLaunchKernel": launch.in_c, "heddle": lambda: ours, "PyTorch": in_pytorch}
    report(race(entries | {"numba-cuda": partial(in_cuda, peers.numba_cuda)}, rounds=11), "us")


def host_arrays(x: Array) -> None:
    y = x[::-1].copy()
    ours = adder(peers.heddle())
    check(ours(x, y), Case("", adder, add, (x, y)))
    print("\nAdd, host arrays in and out")
    entries = {
        "NumPy": lambda: timed(partial(add, x, y), lambda: None),
        "heddle": lambda: timed(partial(ours, x, y), lambda: None),
    }
    report(race(entries, rounds=3), "ms", (3e-9 * x.nbytes, "GB/s"))


def inverses(x: Array) -> None:
    stack = x[: 9 << 20].reshape(-1, 3, 3) + 3 * np.eye(3, dtype=x.dtype)
    cuda, inv = peers.heddle(), importlib.import_module("heddle.linalg").inv
    device = cuda.to_device(stack)
    moved = check(inv(device), Case("", inv, np.linalg.inv, (stack,)))

    def in_library(name: str) -> Trial:
        library = importlib.import_module(name)
        return timed(partial(library.linalg.inv, library.from_dlpack(device)), cuda.synchronize, 2)

    print(f"\n{len(stack):,} inverses of 3 x 3, float32")
    entries: dict[str, Callable[[], Trial]] = {
        "heddle": lambda: timed(partial(inv, device), cuda.synchronize, REPEATS),
        "PyTorch": partial(in_library, "torch"),
        "CuPy": partial(in_library, "cupy"),
    }
    report(race(entries, rounds=5), "ms", (1e-9 * moved, "GB/s"))


def on_the_cores(x: Array) -> None:
    def trial(name: str, case: Case) -> Trial:
        work = partial(case.make(importlib.import_module(name)), *case.inputs)
        check(work(), case)
        return timed(work, lambda: None, REPEATS)

    def waves(library: Any) -> Any:
        return library.vectorize(["f4(f4, f4)"], target="parallel")(damped_wave)

    y = x[::-1].copy()
    for case in [
        Case("add", partial(adder, target="parallel"), add, (x, y)),
        Case("exp and cos", waves, lambda t, rate: np.exp(-rate * t) * np.cos(t), (x, y)),
        Case("row sum", partial(row_summer, target="parallel"), lambda a: a.sum(1), (x.reshape(-1, 32),)),
    ]:
        print(f"\ntarget='parallel': {case.title}, {x.size:,} float32")
        report(race({name: partial(trial, name, case) for name in ("numba", "heddle")}, rounds=5), "ms")


def run() -> None:
    x = np.random.default_rng(0).random(1 << (28 if peers.has_gpu() else 24), np.float32)
    if peers.has_gpu():
        small_call()
        copy = in_heddle(x, lambda a: a, REPEATS)
        for case in bandwidth_cases(x):
            bandwidth(case, copy, 2 * x.nbytes)
        inverses(x)
        host_arrays(x)
    on_the_cores(x[: 1 << 24])
