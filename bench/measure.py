"""Timing contenders against each other, and printing the result."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping

# Does the work once more, and returns the seconds that one unit of it took.
Trial = Callable[[], float]

UNITS = {"MB": 1e-6, "ms": 1e3, "us": 1e6}


@contextlib.contextmanager
def empty_caches() -> Iterator[dict[str, str]]:
    """An environment in which no compiler finds anything on disk."""
    with tempfile.TemporaryDirectory(prefix="heddle-bench-") as folder:
        names = (
            "HEDDLE_CACHE_DIR",
            "CUDA_CACHE_PATH",
            "CUPY_CACHE_DIR",
            "NUMBA_CACHE_DIR",
            "WARP_CACHE_PATH",
        )
        yield os.environ | {name: os.path.join(folder, name) for name in names}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def resident_bytes(field: str = "VmRSS") -> int:
    """The memory of this process; with "VmHWM", the most that it has had."""
    with open("/proc/self/status") as file:
        return next(int(line.split()[1]) << 10 for line in file if line.startswith(field))


def race(entries: Mapping[str, Callable[[], Trial]], rounds: int) -> dict[str, list[float]]:
    """Sets up each entry and warms it up, then has them take turns, so that a drift in speed hits all alike.

    A peer that is absent or fails is left out. A failure of heddle's ends the section.
    """
    trials = {}
    for name, set_up in entries.items():
        try:
            trial = set_up()
            trial()
            trials[name] = trial
        except Exception as error:
            if name == "heddle":
                raise
            print(f"  ({name} is left out: {type(error).__name__}: {str(error).strip()[:300]})")
    times: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(rounds):
        for name, trial in trials.items():
            times[name].append(trial())
    return times


def report(times: Mapping[str, list[float]], unit: str, rate: tuple[float, str] | None = None) -> None:
    """Prints medians, with ratios to the first entry's. `rate` is an amount of work and its unit a second."""
    reference = next(iter(times))
    for name, samples in times.items():
        median = statistics.median(samples)
        low, _, high = statistics.quantiles(samples, method="inclusive")
        line = f"  {name:<24}{median * UNITS[unit]:9.3f} {unit}  +-{50 * (high - low) / median:4.1f}%"
        if rate:
            line += f"{rate[0] / median:9.1f} {rate[1]}"
        if name != reference:
            line += f"{median / statistics.median(times[reference]):9.3f} x {reference}"
        print(line)
