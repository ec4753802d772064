"""Runs one case: every contender is checked, and then they take turns."""

import statistics
from collections.abc import Callable, Collection, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from bench import peers
from bench.measure import Trial, race, seconds
from bench.ordinary.case import Case, Rival, clear, to_host, zeros
from bench.ordinary.results import BEST, HEDDLE, NUMBA, RELAXED, Row

ROUNDS = 9
FLOOR = "a copy"
COMPILERS: dict[str, tuple[Callable[[], Any], dict[str, bool]]] = {
    NUMBA: (peers.numba_cuda, {}),
    HEDDLE: (peers.heddle, {}),
    RELAXED: (peers.heddle, {"weak_floats": True, "fastmath": True}),
}


def jit(cuda: Any, function: Any, **options: bool) -> Any:
    """The functions of its own module that a kernel calls become device functions."""
    names = function.__globals__ | {"cuda": cuda}
    for name in function.__code__.co_names:
        if isinstance(names.get(name), FunctionType):
            names[name] = jit(cuda, names[name], **options | {"device": True})
    return cuda.jit(**options)(FunctionType(function.__code__, names))


def compiled(case: Case, compiler: str) -> Callable[[], Any]:
    library, options = COMPILERS[compiler]
    cuda = library()

    def own(argument: Any) -> Any:
        return argument if compiler != NUMBA or np.isscalar(argument) else cuda.as_cuda_array(argument)

    kernels = {kernel: jit(cuda, kernel, **options) for kernel in {launch.kernel for launch in case.launches}}
    launches = [
        (kernels[kernel], blocks, threads, [own(argument) for argument in arguments])
        for kernel, blocks, threads, arguments in case.launches
    ]

    def run() -> Any:
        for kernel, blocks, threads, arguments in launches:
            kernel[blocks, threads](*arguments)
        return case.outputs

    return in_graph(cuda, run) if compiler == RELAXED and len(launches) > 1 else run


def in_graph(cuda: Any, run: Callable[[], Any]) -> Callable[[], Any]:
    with cuda.capture() as graph:
        outputs = run()

    def launch() -> Any:
        graph.launch()
        return outputs

    return launch


def check(case: Case, outputs: Any, expected: Sequence[Any]) -> None:
    if not isinstance(outputs, list):
        outputs = [peers.heddle().as_cuda_array(outputs.reshape(case.outputs[0].shape))]
    for output, wanted in zip(outputs, expected, strict=True):
        wanted = np.asarray(wanted, np.float64)
        error = np.abs(to_host(output, case.at) - wanted).max() / np.abs(wanted).max()
        if not error <= case.tolerance:
            raise ValueError(f"the result is wrong, by {error:.1e} of its largest value")


def timed(work: Callable[[], object], reset: Callable[[], object] = lambda: None) -> float:
    wait = peers.heddle().synchronize
    reset()
    wait()
    return seconds(lambda: (work(), wait()))


def timed_warm(work: Callable[[], object], reset: Callable[[], object] = lambda: None) -> float:
    """Another contender's turn leaves the host's caches cold, which slows a library's call most."""
    timed(work, reset)
    return timed(work, reset)


def copy_of(traffic: int) -> Trial:
    source, target = zeros(traffic // 8), zeros(traffic // 8)
    return partial(timed_warm, partial(target.copy_to_device, source))


def run(case: Case, contenders: Collection[str]) -> Row:
    expected, first_calls = case.expected(), {}

    def checked_trial(name: str, prepare: Rival) -> Trial:
        work, results = prepare(), []
        clear(*case.outputs)  # so that another contender's result cannot pass for this one's
        first_calls[name] = timed(lambda: results.append(work()), case.reset)
        check(case, results[0], expected)
        return partial(timed_warm, work, case.reset)

    ways: dict[str, Rival] = {name: partial(compiled, case, name) for name in COMPILERS if name in contenders}
    ways |= case.rivals if BEST in contenders else {}
    entries: dict[str, Callable[[], Trial]] = {
        name: partial(checked_trial, name, way) for name, way in ways.items()
    }
    if BEST in contenders and case.traffic:
        entries[FLOOR] = partial(copy_of, case.traffic)
    times = {name: statistics.median(samples) for name, samples in race(entries, ROUNDS).items()}
    row = Row({name: times.pop(name) for name in COMPILERS if name in times})
    row.first_call = {name: first_calls[name] - time for name, time in row.seconds.items()}
    if times:
        row.best = min(times, key=times.__getitem__)
        row.seconds[BEST] = times[row.best]
    return row
