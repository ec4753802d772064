"""How one class of a kernel's launches is differentiated. src/compiler/grad/grad.h explains the terms."""

from heddle import _core
from heddle._grad.stages import Backward

LOADED, WRITTEN, NEEDED, TIED, SCRIBBLED, LEAKED, MAY_WIDEN = (1 << bit for bit in range(7))
ACTIVE, CONTESTED, RETAINED, WIDE = (1 << bit for bit in range(4))

_SMALL_GRID = 1 << 30


class Plan:
    def __init__(self, tracer: _core.DerivedProgram) -> None:
        self.tracer = tracer
        described = tracer.describe()
        self.flags, self.is_traced, self.narrow_columns, self.wide_columns = described[:4]
        self.word_bytes, self.rehearses, self.has_waves, self.is_repeatable = described[4:]
        self.words_per_thread = 32.0  # in the log's chunks, going by the latest launch
        self._programs: dict[tuple[bytes, bool], Backward] = {}

    def backward(self, launch: _core.TapedLaunch, gradients: bytes, counts_ties: bool = False) -> Backward:
        key = gradients, counts_ties
        if key not in self._programs:
            program = launch.differentiate(self.tracer, gradients, counts_ties)
            self._programs[key] = Backward(program, not any(flags & CONTESTED for flags in gradients))
        return self._programs[key]


def find_plan(launch: _core.TapedLaunch, aliased: bytes, has_run: bool) -> Plan:
    grid, block = launch.shape
    spans = grid[0] * block[0], grid[1] * block[1], grid[2] * block[2]
    axes = (spans[0] > 1) | (spans[1] > 1) << 1 | (spans[2] > 1) << 2
    key = aliased, axes, spans[0] <= _SMALL_GRID, has_run
    plans = launch.cache
    full_key = key, block[0] * block[1] * block[2]
    if full_key not in plans:
        plans[full_key] = Plan(launch.plan(*key))
    plan: Plan = plans[full_key]
    return plan
