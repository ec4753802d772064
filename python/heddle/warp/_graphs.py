"""Launches that are kept for later: one, or a captured graph of them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from heddle import _core, _graphs
from heddle.warp._annotations import is_generic
from heddle.warp._arrays import array
from heddle.warp._devices import Device, DeviceLike, Stream, capturing, get_device, get_stream
from heddle.warp._functions import Kernel
from heddle.warp._options import CaptureMode, review
from heddle.warp._types import zero_of


class Graph:
    """The work that a capture recorded, for `capture_launch` to run. It keeps its arrays alive."""

    def __init__(self, stream: Stream, external: bool = False) -> None:
        self.device = stream.device
        self._recorded = None if external else _graphs.Graph(stream._queue, "stream")

    @property
    def _own(self) -> _graphs.Graph:
        if self._recorded is None:
            raise RuntimeError("this graph is another library's, so only that library can launch it")
        return self._recorded


def capture_begin(
    device: DeviceLike = None,
    stream: Stream | None = None,
    force_module_load: bool | None = None,
    external: bool = False,
    apic: bool = False,
    capture_mode: CaptureMode = CaptureMode.THREAD_LOCAL,
    **unknown: Any,
) -> None:
    """From now on the stream's work is recorded, and does not run.

    With `external`, another library has begun the capture, and the work goes into that library's graph.
    """
    review("wp.capture_begin", unknown)
    stream = stream or get_stream(device)
    if external and not stream.is_capturing:
        raise RuntimeError("external=True needs a stream that another library is capturing")
    graph = Graph(stream, external)
    capturing.setdefault(stream, []).append(graph)


def _begun_on(stream: Stream) -> Stream:
    """Any stream that has joined a capture may end it."""
    if stream in capturing:
        return stream
    recorded = _core.recording(stream._queue)
    for first, graphs in capturing.items():
        if recorded is not None and graphs[-1]._recorded is recorded:
            return first
    raise RuntimeError("the stream is in no capture")


def capture_end(device: DeviceLike = None, stream: Stream | None = None) -> Graph:
    """Ends the capture on a stream, or on a device's current one, and returns its graph."""
    stream = _begun_on(stream or get_stream(device))
    graph: Graph = capturing[stream].pop()
    if not capturing[stream]:
        del capturing[stream]
    if graph._recorded is not None:
        graph._recorded._finish()
        graph._recorded._prepare()
    return graph


def capture_launch(graph: Graph, stream: Stream | None = None) -> None:
    """Runs a graph on a stream of its device, or else on the current one. In a capture, that is recorded."""
    stream = stream or graph.device.stream
    if stream.device is not graph.device:
        raise RuntimeError(f"the graph is on device {graph.device}, but the stream is on {stream.device}")
    graph._own.launch(stream._queue)


_Body = Callable[..., object] | Graph


def _stream_for(condition: array, stream: Stream | None) -> Any:
    if not isinstance(condition, array) or condition.dtype is not np.int32:
        raise TypeError("the condition must be a Warp array of int32")
    return (stream if stream is not None and condition.device.is_cuda else condition.device.stream)._queue


def _plain(body: Any) -> Any:
    return body._own if isinstance(body, Graph) else body


def capture_if(
    condition: array,
    on_true: _Body | None = None,
    on_false: _Body | None = None,
    stream: Stream | None = None,
    **kwargs: Any,
) -> None:
    """Runs `on_true` if the first element of `condition` is not 0, and else `on_false`.

    Each is a graph, or a function, which gets the `kwargs`. In a capture, the choice is made at each launch.
    """
    if on_true is not None or on_false is not None:
        queue = _stream_for(condition, stream)
        _graphs.branch(condition._storage, (_plain(on_true), _plain(on_false)), queue, kwargs)


def capture_while(condition: array, while_body: _Body, stream: Stream | None = None, **kwargs: Any) -> None:
    """Runs `while_body` for as long as the first element of `condition` is not 0; see `capture_if`."""
    queue = _stream_for(condition, stream)
    _graphs.loop(condition._storage, _plain(while_body), queue, kwargs)


class ScopedCapture:
    """Captures the block's work as its `graph`."""

    def __init__(
        self, device: DeviceLike = None, stream: Stream | None = None, *args: Any, **options: Any
    ) -> None:
        self.device, self.stream, self._rest = device, stream, (args, options)
        self.graph: Any = None

    def __enter__(self) -> Self:
        self._stream = self.stream or get_stream(self.device)
        capture_begin(None, self._stream, *self._rest[0], **self._rest[1])
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        graph = capture_end(stream=self._stream)
        self.graph = None if failure else graph


def _zero(kind: Any) -> Any:
    """None for an array, and for what is generic."""
    return None if is_generic(kind) or isinstance(kind, array) else zero_of(kind)


class Launch:
    """What wp.launch gives with record_cmd=True; or `Launch(kernel, device)`, whose `dim` is set later.

    A parameter that has had no value is its default, or else zero.
    """

    def __init__(
        self,
        kernel: Any,
        dim: Any = 0,
        inputs: Sequence[Any] | None = None,
        outputs: Sequence[Any] | None = None,
        adj_inputs: Sequence[Any] | None = None,
        adj_outputs: Sequence[Any] | None = None,
        device: DeviceLike = None,
        stream: Stream | None = None,
        adjoint: bool = False,
        record_tape: bool = True,
        record_cmd: bool = True,
        max_blocks: int = 0,
        block_dim: int | None = None,
        **unknown: Any,
    ) -> None:
        review("wp.Launch", {name: value for name, value in unknown.items() if value is not None})
        if not isinstance(kernel, Kernel):
            raise RuntimeError(f"a launch needs a function under @wp.kernel, not {kernel!r}")
        dim, device = (0, dim) if isinstance(dim, (Device, str)) else (dim, device)
        self.kernel, self.dim, self.block_dim = kernel, dim, 256 if block_dim is None else block_dim
        defaults = kernel.func.__defaults__ or ()
        self.params = [_zero(kind) for kind in kernel._kinds.values()]
        self.params[len(self.params) - len(defaults) :] = defaults
        self.adjoint, self.record_tape = adjoint, record_tape
        self.adj_params: list[Any] = [None] * len(self.params)
        self.set_params([*(inputs or ()), *(outputs or ())])
        given = [*(adj_inputs or ()), *(adj_outputs or ())]
        self.adj_params[: len(given)] = given
        self.device = stream.device if stream else get_device(device)

    def set_dim(self, dim: Any) -> None:
        """Sets how many threads later launches have: a number, or one for each axis."""
        self.dim = dim

    def set_param_at_index(self, index: int, value: Any, adjoint: bool = False) -> None:
        """Sets one argument for later launches, counting from 0 through the inputs and then the outputs.

        With `adjoint`, it sets that argument's gradient instead.
        """
        (self.adj_params if adjoint else self.params)[index] = value

    def set_param_by_name(self, name: str, value: Any, adjoint: bool = False) -> None:
        """Sets the argument for the kernel's parameter of this name, for later launches."""
        names = list(self.kernel._kinds)
        if name not in names:
            raise ValueError(f"{self.kernel.key} has no parameter {name!r}")
        self.set_param_at_index(names.index(name), value, adjoint)

    def set_params(self, values: Sequence[Any]) -> None:
        """Sets the first arguments for later launches, and keeps any others."""
        self.params[: len(values)] = values

    def launch(self, stream: Stream | None = None) -> None:
        """Runs the kernel with the arguments as they are now, on this stream or the device's current one."""
        _core.launch(
            self.kernel,
            self.dim,
            self.params,
            adj_inputs=self.adj_params,
            device=self.device,
            stream=stream,
            adjoint=self.adjoint,
            record_tape=self.record_tape,
            block_dim=self.block_dim,
        )
