"""Which of a tape's steps lie between the sources and the targets.

A region is *varied* once it depends on a source, and *useful* while a target depends on it.
"""

import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from heddle._grad.arrays import Layout, holds_floats, is_record
from heddle._grad.memory import Region
from heddle._grad.recorder import Recorder
from heddle._grad.shadows import Operand
from heddle._grad.steps import CheckStep, Step
from heddle.errors import GradientError

Varied = dict[Region, int]  # the first step after which each is, or -1
Flows = dict[int, set[Operand]]  # by step, last first: the operands that have a gradient
_NEVER = sys.maxsize


def regions(operands: Sequence[Operand]) -> set[Region]:
    return {operand.span.region for operand in operands if operand.may_carry}


def _varied_by(operands: Sequence[Operand], varied: Varied, number: int) -> list[Operand]:
    return [each for each in operands if each.may_carry and varied.get(each.span.region, _NEVER) <= number]


def find_varied(steps: Sequence[Step], sources: Varied) -> Varied:
    varied = dict(sources)
    for number, step in enumerate(steps):
        if _varied_by(step.reads, varied, number - 1):
            for region in regions(step.writes):
                varied[region] = min(varied.get(region, number), number)
    return varied


def find_flows(steps: Sequence[Step], varied: Varied, useful: set[Region]) -> Flows:
    """`useful` starts with the targets' regions, and ends with those that are useful before any step."""
    flows = {}
    for number in reversed(range(len(steps))):
        step = steps[number]
        for operand in _varied_by(step.clobbers, varied, number):
            if operand.span.region in useful and not all(map(is_record, operand.span.region.floats)):
                raise step.refuse("a write to floats through a view of another dtype", "write them as floats")
        writes = _varied_by(step.writes, varied, number)
        if useful.isdisjoint(regions(writes)):
            continue
        reads = _varied_by(step.reads, varied, number)
        useful |= (read := regions(reads))
        flows[number] = {operand for operand in (*reads, *writes) if operand.span.region in useful}
        if step.replaces:
            useful -= {operand.span.region for operand in step.replaces if operand.is_whole()} - read
    return flows


def find_first_read(steps: Sequence[Step], source: Operand) -> int:
    """The number of that step, or else of all steps."""
    for number, step in enumerate(steps):
        if any(
            source.layout.overlaps(read.layout) and read.span.region is source.span.region
            for read in step.reads
        ):
            return number
    return len(steps)


def check_for_hidden_path(steps: Sequence[Step], source: Region) -> None:
    """For a source with no path to the target: raises if other code may hold one, and 0 be wrong."""
    varied, known, has_escaped = find_varied(steps, {source: -1}), {source}, False
    for number, step in enumerate(steps):
        if has_escaped and any(
            not read.span.is_private and read.span.region not in known for read in step.reads
        ):
            raise step.refuse(
                "by a source that only other code may connect to the target",
                "this step reads an array that the tape did not see made; compute that with heddle",
            )
        operands = [] if isinstance(step, CheckStep) else [*step.reads, *step.writes]
        known |= regions(operands)
        has_escaped |= any(
            not operand.span.is_private and 0 <= varied.get(operand.span.region, -1) <= number
            for operand in operands
        )


def check_conversions(recorder: Recorder, varied: Varied, targets: set[Region]) -> None:
    """NumPy converts a device array to compute with it, as in `np.sin(x)`, and the tape loses the result.

    So once it has taken a varied one, no target may depend on a host array that is first met afterwards.
    """
    steps = recorder.steps
    first = next((at for at in sorted(recorder.conversions) if _varied_by(steps[at].reads, varied, at)), None)
    if first is None:
        return
    known = {region for step in steps[: first + 1] for region in regions([*step.reads, *step.writes])}
    known.update(region for region, since in varied.items() if since < 0)
    strangers: Varied = {}
    for number in range(first + 1, len(steps)):
        for read in steps[number].reads:
            is_host_array = read.device is None and read.layout.shape and holds_floats(read.layout.dtype)
            if is_host_array and read.span.region not in known:
                strangers.setdefault(read.span.region, number - 1)
        known |= regions([*steps[number].reads, *steps[number].writes])
    if strangers and find_flows(steps, find_varied(steps, strangers), set(targets)):
        raise steps[first].refuse(
            "what NumPy computes from a device array",
            "compute with device arrays alone; or, if NumPy's result is a constant, give it copy_to_host()",
        )


def _real_dtype(operand: Operand) -> Any:
    dtype = operand.layout.dtype
    return np.dtype(f"f{dtype.itemsize // 2}").newbyteorder(dtype.byteorder) if dtype.kind == "c" else dtype


def check_dtypes(operands: Iterable[Operand]) -> None:
    """Refuses bytes that are taken as two kinds of float. Operands that both have gaps may be two fields."""
    mixed: dict[Region, dict[Layout, Operand]] = {}
    for operand in operands:
        dtype = operand.layout.dtype
        if len(operand.span.region.floats) > 1 and holds_floats(dtype) and not is_record(dtype):
            mixed.setdefault(operand.span.region, {})[operand.layout] = operand
    for group in mixed.values():
        kinds = {_real_dtype(operand) for operand in group.values()}
        for first, second in itertools.combinations(group.values() if len(kinds) > 1 else (), 2):
            differ = _real_dtype(first) != _real_dtype(second)
            if differ and first.layout.overlaps(second.layout) and (first.is_dense() or second.is_dense()):
                raise GradientError(
                    f"cannot differentiate {first.layout.dtype} through a view of another dtype, "
                    f"{second.layout.dtype}\n  {second.span.last_use or first.span.last_use}\n"
                    "  hint: use astype()"
                )
