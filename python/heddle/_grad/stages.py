"""A backward program as several launches. src/compiler/grad/stages/stages.h explains the terms."""

from typing import Any, NamedTuple

import numpy as np

from heddle import _core
from heddle._grad.arrays import Stream, allocate

Operands = tuple[Any, ...]

# A program may be launched with ever new integers, such as the number of a time step.
_MOST_SCHEDULES = 4096


class Stage(NamedTuple):
    program: _core.DerivedProgram
    shape: tuple[int, ...]
    numbers: bytes


class Schedule(NamedTuple):
    stages: list[Stage]
    scratch: list[tuple[tuple[int], np.dtype[Any]]]


class Backward:
    """A backward program, with a schedule for each size at which it has run."""

    def __init__(self, program: _core.DerivedProgram, may_stage: bool) -> None:
        self.program, self._may_stage = program, may_stage
        self._schedules: dict[bytes, Schedule] = {}
        self._programs: dict[bytes, _core.DerivedProgram] = {}  # the stages', by their listings

    def _schedule(self, launch: _core.TapedLaunch, stream: Stream, *operands: Operands) -> Schedule:
        key = launch.schedule_key(stream)
        if (known := self._schedules.get(key)) is not None:
            return known
        if len(self._schedules) >= _MOST_SCHEDULES:
            self._schedules.clear()
        stages, scratch = launch.schedule(self.program, stream, *operands)
        made = self._schedules[key] = Schedule(
            [
                Stage(self._programs.setdefault(listing, program), shape, numbers)
                for program, listing, shape, numbers in stages
            ],
            [((count,), np.dtype(f"u{size}")) for count, size in scratch],
        )
        return made

    def run(
        self,
        launch: _core.TapedLaunch,
        stream: Stream,
        values: Operands,
        log: Operands,
        twins: Operands,
        wave: tuple[int, ...],
    ) -> None:
        schedule = (
            self._schedule(launch, stream, values, log, twins) if self._may_stage and not wave else None
        )
        if not schedule or not schedule.stages:
            launch.run(self.program, stream, values, log, twins, *wave)
            return
        scratch = tuple(allocate(shape, dtype, stream) for shape, dtype in schedule.scratch)
        for program, shape, numbers in schedule.stages:
            launch.run_stage(program, stream, values, log, twins, shape, scratch, numbers)
