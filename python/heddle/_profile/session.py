"""When a profile starts and stops: around a block, or around the whole process."""

import atexit
import contextlib
import os
import sys
from types import TracebackType
from typing import Self

import _heddle_dropin
from heddle import _core
from heddle._profile import report, totals


class profile:
    """Counts and times the launches of every thread, from the start of a `with` block to its end.

    At the end it waits for those launches, and prints a report unless `show` is False. After that, `str()`
    gives the report, and `kernels` gives its figures.
    """

    def __init__(self, *, show: bool = True) -> None:
        self._show, self._title = show, "heddle profile"
        self._profiler: _core.Profiler | None = None
        self._kernels: list[totals.KernelProfile] | None = None

    def __enter__(self) -> Self:
        if self._profiler:
            raise RuntimeError("this profile is running already; to nest profiles, make another")
        self._kernels, self._process = None, os.getpid()
        self._profiler = _core.Profiler()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        profiler, self._profiler = self._profiler, None
        if (
            not profiler or os.getpid() != self._process
        ):  # the child of a fork would repeat its parent's report
            return
        # Ctrl-C may have been meant to end the wait for a kernel that never stops.
        rows, self._compiling_seconds, self._seconds = profiler.stop(not isinstance(error, KeyboardInterrupt))
        self._kernels = totals.merge(rows)
        if self._show:
            print(self)

    @property
    def kernels(self) -> list[totals.KernelProfile]:
        """The totals for each kernel on each device, with the slowest first."""
        if self._kernels is None:
            raise RuntimeError("a profile has results only after its `with` block")
        return self._kernels

    def __repr__(self) -> str:
        if self._kernels is None:
            return "<heddle.profile that has no results yet>"
        return report.write(self._title, self._kernels, self._seconds, self._compiling_seconds)


def _report_at_exit(whole: profile) -> None:
    whole.__exit__(None, getattr(sys, "last_value", None), None)
    commanded = os.environ.get(_heddle_dropin.PROFILED_PROCESS) == str(os.getpid())
    if not commanded:
        whole._title += f" of process {os.getpid()}"
    if whole._kernels or (commanded and whole._kernels is not None):
        if sys.stdout and not sys.stdout.closed:
            with contextlib.suppress(OSError):  # so that the report follows what the program printed
                sys.stdout.flush()
        print(whole, file=sys.stderr)


def profile_the_process() -> None:
    """For HEDDLE_PROFILE."""
    if (value := os.environ["HEDDLE_PROFILE"]) != "1":
        raise ValueError(f"HEDDLE_PROFILE must be 0 or 1, not {value!r}")
    atexit.register(_report_at_exit, profile(show=False).__enter__())
