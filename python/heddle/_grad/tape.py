"""heddle.Tape: from its steps to the gradients of some arrays."""

import contextlib
import threading
import weakref
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from heddle import _core
from heddle._grad.arrays import (
    Array,
    Stream,
    allocate,
    assign,
    duplicate,
    float_fields,
    holds_floats,
    native_stream,
    paused,
    storage_of,
)
from heddle._grad.flows import (
    Flows,
    Varied,
    check_conversions,
    check_dtypes,
    check_for_hidden_path,
    find_first_read,
    find_flows,
    find_varied,
    regions,
)
from heddle._grad.memory import Region
from heddle._grad.recorder import Recorder
from heddle._grad.shadows import Operand, Shadows
from heddle._grad.sums import accumulate
from heddle.errors import GradientError


def _listed(given: object) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


class Tape(Recorder):
    """Records the kernels, ufuncs and copies in a `with` block, so that they can be differentiated.

    >>> with heddle.Tape() as tape:
    ...     step[grid, block](u, k, v)
    ...     energy[grid, block](v, loss)
    >>> du, dk = tape.gradient(loss, [u, k])
    """

    is_strict = True

    def __init__(self) -> None:
        super().__init__()
        self._shadows = Shadows()
        self._in_use = threading.Lock()

    def _claim(self) -> None:
        if not self._in_use.acquire(blocking=False):
            raise GradientError(
                "this tape is recording or giving a gradient already\n  hint: give each thread its own"
            )

    def __enter__(self) -> Self:
        self.refuse_nesting()
        self._claim()
        return super().__enter__()

    def __exit__(self, *exception: object) -> None:
        self._in_use.release()
        super().__exit__(*exception)

    def slot_for(self, array: Array) -> Operand:
        span = self.memory.span_of(array)
        if not span.slot or span.slot[0]() is not array or not span.is_private:
            span.slot = weakref.ref(array), Operand(array, span, self._shadows)
        operand: Operand = span.slot[1]
        return operand

    def gradient(self, target: Any, sources: Any, output_gradients: Any = None, stream: Any = None) -> Any:
        """The gradient of `target` with respect to what `sources` held when the tape began.

        Each of the two is an array of floats, or a list of them, and the result has the form of `sources`.
        A source that heddle made under the tape counts as it was when a step first read it.
        `output_gradients` weighs the target's elements, and has its form; by default it is all ones. The
        work goes on `stream`, or else on that of the last step. No array changes, so this may be repeated.
        """
        if _core.get_recorder() is not None:
            raise GradientError(
                "a tape cannot give a gradient while it records, or while another does\n"
                "  hint: end the `with` block first; there are no gradients of gradients"
            )
        targets = _listed(target)
        if output_gradients is None:
            seeds = [None] * len(targets)
        else:
            seeds = _listed(output_gradients) if isinstance(target, list | tuple) else [output_gradients]
        if len(seeds) != len(targets):
            raise ValueError(f"there are {len(targets)} targets, but {len(seeds)} output gradients")
        with self.backward_pass(native_stream(stream) if stream else None):
            gradients = self._differentiate(targets, _listed(sources), seeds)
        if not isinstance(sources, list | tuple):
            return gradients[0]
        return tuple(gradients) if isinstance(sources, tuple) else gradients

    @contextlib.contextmanager
    def backward_pass(self, stream: Stream) -> Iterator[Shadows]:
        self._claim()
        try:
            with paused():
                self._shadows.streams = self.streams_for(stream)
                yield self._shadows
        finally:
            self._shadows.memory, self._shadows.flowing = {}, set()
            self._in_use.release()

    def _find_array(self, given: object) -> Array | None:
        """A mapped array is the device's to a kernel, but the host's to a copy."""
        given = storage_of(self.array_behind(given))
        if isinstance(given, np.ndarray) and (
            type(given) is np.ndarray or all(span.device is None for span in self.memory.spans_under(given))
        ):
            return np.asarray(given)
        if isinstance(given, np.generic | float | int | complex | str | None):
            return None
        return _core.as_operand(given, next(filter(None, reversed(self._shadows.streams.values())), None))

    def _operand(self, given: object, role: str) -> Operand:
        array = self._find_array(given)
        if array is None:
            hint = "\n  hint: keep the number in an array of one element" * isinstance(
                given, float | np.inexact
            )
            raise TypeError(f"a {role} must be an array, not {type(given).__name__}{hint}")
        if not holds_floats(array.dtype):
            raise GradientError(f"a {role} must hold floats, and this one holds {array.dtype}")
        if array.size and not any(span.last_use for span in self.memory.spans_under(array)):
            raise GradientError(
                f"no step on the tape has used this {role}, of shape {array.shape}\n"
                "  hint: pass the array that the kernels were given, and not a copy of it"
            )
        return self.slot_for(array)

    def _differentiate(self, targets: list[Any], sources: list[Any], seeds: list[Any]) -> list[Array]:
        ends = [self._operand(target, "target") for target in targets]
        starts = [self._operand(source, "source") for source in sources]
        first_reads = {
            start: find_first_read(self.steps, start)
            for start in starts
            if start.span.anchor.key in self.made
        }
        varied: Varied = {}
        for start in sorted(starts, key=lambda start: -first_reads.get(start, 0)):
            varied[start.span.region] = first_reads.get(start, 0) - 1
        varied, useful = find_varied(self.steps, varied), regions(ends)
        flows = find_flows(self.steps, varied, useful)
        flowing = [*ends, *(operand for each in flows.values() for operand in each)]
        check_dtypes([*flowing, *starts])
        check_conversions(self, varied, regions(ends))
        reached = regions(flowing)
        self._check_connections([start for start in starts if start.span.region not in reached])
        self.verify([self.steps[number] for number in flows], self._shadows.streams)
        for end, seed in zip(ends, seeds, strict=True):
            self._seed(end, seed)
        found = {}
        for start, first in sorted(first_reads.items(), key=lambda pair: -pair[1]):
            self.run_flows({number: flows.pop(number) for number in list(flows) if number >= first}, varied)
            found[start] = self._result(start, may_share=False)
        self.run_flows(flows, varied)
        shared: list[Region] = [start.span.region for start in starts]
        return [
            found[start] if start in found else self._result(start, shared.count(start.span.region) == 1)
            for start in starts
        ]

    def run_flows(self, flows: Flows, varied: Varied) -> None:
        shadows = self._shadows
        for number, shadows.flowing in flows.items():
            step = self.steps[number]
            step.backward(shadows.stream_on(step.device))
            for operand in step.writes:
                if varied.get(operand.span.region) == number:
                    shadows.memory.pop(operand.span.region, None)
        shadows.flowing = set()

    def _check_connections(self, unreached: list[Operand]) -> None:
        for region in regions(unreached):
            check_for_hidden_path(self.steps, region)

    def _seed(self, end: Operand, seed: Any) -> None:
        layout, stream = end.layout, self._shadows.stream_on(end.device)
        if layout.low == layout.high:
            return
        is_direct = end.span.region not in self._shadows.memory and not layout.repeats
        shadow = self._shadows.of(end)
        amount = shadow if is_direct else allocate(layout.shape, layout.dtype, stream)
        given = self._find_array(seed)
        shape = np.shape(seed) if given is None else given.shape
        if seed is None:
            for field in float_fields(amount):
                assign(field, 1, stream)
        elif not _broadcasts(shape, layout.shape):
            raise ValueError(f"a target has the shape {layout.shape}, but its output gradient has {shape}")
        else:
            assign(amount, seed if given is None else given, stream)
        if not is_direct:
            accumulate(shadow, amount, stream)

    def _result(self, start: Operand, may_share: bool) -> Array:
        """It is bound to the stream that is computing it."""
        layout, stream = start.layout, self._shadows.stream_on(start.device)
        if layout.low == layout.high:
            return allocate(layout.shape, layout.dtype, stream)
        result = self._shadows.of(start)
        if not (may_share and start.is_whole() and result.flags["C_CONTIGUOUS"]):
            result = duplicate(result, stream)
        return result.bind(stream) if stream is not None and stream.handle else result


def _broadcasts(shape: tuple[int, ...], onto: tuple[int, ...]) -> bool:
    padded = (1,) * len(shape) + onto
    return all(length in (1, wanted) for length, wanted in zip(shape[::-1], padded[::-1], strict=False))
