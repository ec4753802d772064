"""The memory for a launch's log (src/compiler/grad/log.c). How much its loops need shows only as they run."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from heddle import _core
from heddle._grad.arrays import Array, Stream, allocate, assign
from heddle._grad.plans import Plan

_CHUNK_WORDS = 16
_WAVE_BYTES = 256 << 20
# A graph cannot try again with more, so each thread gets this many words, as far as a wave allows.
_WORDS_IN_A_GRAPH = 4096

Log = tuple[Array, ...]
Arrays = tuple[Any, ...]


def _words_to_try(plan: Plan, threads: int, stream: Stream) -> int:
    words = math.ceil(plan.words_per_thread * threads * 1.25)
    if _core.goes_into_graph(stream):
        return max(2 * words, min(threads * _WORDS_IN_A_GRAPH, _WAVE_BYTES // plan.word_bytes))
    return words


def _allocate(plan: Plan, threads: int, stream: Stream) -> Log:
    words = _words_to_try(plan, threads, stream) if plan.word_bytes else 0
    log = (
        allocate((plan.narrow_columns * threads,), np.dtype(np.uint32), stream),
        allocate((plan.wide_columns * threads,), np.dtype(np.uint64), stream),
        allocate((words,), np.dtype(f"u{plan.word_bytes or 4}"), stream),
        allocate((int(words > 0),), np.dtype(np.int64), stream),
    )
    if words:
        assign(log[-1], 0, stream)
    return log


def _try_tracing(
    launch: _core.TapedLaunch, plan: Plan, arrays: Arrays, stream: Stream, *wave: int
) -> Log | None:
    """Gives None if the log was too small, and has then learnt how large it must be."""
    grid, block = launch.shape
    threads = math.prod(block) * (wave[1] if wave else math.prod(grid))
    log = _allocate(plan, threads, stream)
    launch.run(plan.tracer, stream, arrays, log, (), *wave)
    if not plan.word_bytes or _core.goes_into_graph(stream):
        return log
    more_chunks = np.empty(1, np.int64)
    assign(more_chunks, log[-1], stream)
    words = (threads + int(more_chunks[0])) * _CHUNK_WORDS
    plan.words_per_thread = max(words / threads, plan.words_per_thread / 2)
    return log if words <= len(log[-2]) else None


def trace(
    launch: _core.TapedLaunch, plan: Plan, arrays: Arrays, again: Callable[[], Arrays], stream: Stream
) -> Log:
    """Runs the tracer on the whole grid. `again` gives the arrays for another try."""
    while (log := _try_tracing(launch, plan, arrays, stream)) is None:
        arrays = again()
    return log


def rehearse(
    launch: _core.TapedLaunch, plan: Plan, make_arrays: Callable[[], Arrays], stream: Stream
) -> Iterator[tuple[Log, tuple[int, ...]]]:
    """Gives the log of each wave, with its first block and its number of blocks."""
    arrays = make_arrays()
    if not plan.has_waves:
        yield trace(launch, plan, arrays, make_arrays, stream), ()
        return
    grid, block = launch.shape
    first, total = 0, math.prod(grid)
    while first < total:
        block_bytes = plan.words_per_thread * plan.word_bytes * math.prod(block)
        blocks = min(max(int(_WAVE_BYTES / block_bytes), 1), total - first)
        log = _try_tracing(launch, plan, arrays, stream, first, blocks)
        if log is None:
            arrays = make_arrays()
            continue
        yield log, (first, blocks)
        first += blocks
        del log
