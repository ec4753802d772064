"""Putting graphs together. Each piece of work is a small recording, and a larger one launches those."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from heddle import _core, _graphs
from heddle.core._stream import Event, Stream

if TYPE_CHECKING:
    from heddle.core._device import Device
    from heddle.core.graph._conditions import GraphCondition

Recording = _graphs.Graph

# Independent nodes are recorded on different streams. A wider graph shares them, and so overlaps less.
_MOST_STREAMS = 32


class Piece(NamedTuple):
    """Some recorded work, and the conditions within it, which each launch of the whole graph resets."""

    recording: Recording | None = None
    conditions: tuple[GraphCondition, ...] = ()


def new_stream(device: Device) -> Stream:
    return Stream._create(None, device=device.id, nonblocking=True)


def record(device: Device, work: Callable[[Stream], object]) -> Recording:
    """What `work` gives to the stream that it is called with."""
    with _graphs.recorded(stream := new_stream(device), "stream") as recording:
        work(stream)
    return recording


def launch_in_order(
    stream: Stream, pieces: Mapping[Any, Piece], predecessors: Mapping[Any, Iterable[Hashable]]
) -> None:
    """Gives a recording stream the pieces, each of which comes after its predecessors in `pieces` too."""
    start = stream.record()
    done: dict[Hashable, Event] = {}
    tails: dict[Stream, Hashable] = {}
    for number, (node, piece) in enumerate(pieces.items()):
        awaited = set(predecessors[node])
        lane = next((lane for lane, tail in tails.items() if tail in awaited), None)
        if lane is None and len(tails) == _MOST_STREAMS:
            lane = list(tails)[number % _MOST_STREAMS]
        elif lane is None:
            (lane := new_stream(stream.device) if tails else stream).wait(start)
        for other in awaited - {tails.get(lane)}:
            lane.wait(done[other])
        if piece.recording is not None:
            piece.recording.launch(lane)
        tails[lane], done[node] = node, lane.record()


def as_whole(device: Device, piece: Piece) -> Recording:
    """A graph that can be launched or embedded: it resets the conditions, and then does the work."""

    def work(stream: Stream) -> None:
        for condition in dict.fromkeys(piece.conditions):
            condition._reset(stream)
        if piece.recording is not None:
            piece.recording.launch(stream)

    return record(device, work)


def _as_callback(fn: Any, user_data: Any) -> Callable[[], object]:
    """A function of no arguments, from one such or from a ctypes function and its `void *`."""
    if not isinstance(fn, ctypes._CFuncPtr):  # type: ignore[attr-defined]
        if not callable(fn):
            raise TypeError(f"a callback must be callable, not {fn!r}")
        if user_data is not None:
            raise ValueError("user_data is only supported with ctypes function pointers")
        function: Callable[[], object] = fn
        return function
    if fn.restype is not None or tuple(fn.argtypes or ()) != (ctypes.c_void_p,):
        raise TypeError("a ctypes callback must be a CUhostFn: ctypes.CFUNCTYPE(None, ctypes.c_void_p)")
    if user_data is not None and not isinstance(user_data, int):
        user_data = ctypes.create_string_buffer(bytes(memoryview(user_data)))
    return lambda: fn(user_data)


def add_callback(stream: _core.Stream, fn: Any, user_data: Any) -> None:
    _core.add_call(stream, _as_callback(fn, user_data))
