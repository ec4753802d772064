"""Graphs, for every front: work that is captured once, and then launched many times."""

import contextlib
import contextvars
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle import _core, cuda
from heddle.errors import CaptureError, HeddleWarning

# The stream of the innermost capture or body that this thread is in.
_captured: contextvars.ContextVar[Any] = contextvars.ContextVar("captured", default=0)


class _Upload:
    """A graph cannot read pageable memory, so it reads a pinned copy, which each launch renews first."""

    def __init__(self, source: NDArray[Any], pinned: NDArray[Any]) -> None:
        self.source, self.pinned = source, pinned
        self.last_use: _core.Event | None = None

    def renew(self) -> None:
        if self.last_use is not None:
            self.last_use.synchronize()
        self.pinned[...] = self.source


def _digest(array: NDArray[Any]) -> int:
    return hash(array.tobytes())


def stage(
    graph: "Graph | None", source: NDArray[Any], dtype: np.dtype[Any], is_constant: bool, is_pinned: bool
) -> NDArray[Any]:
    """Gives the pinned array that a captured upload reads: `source` itself, or a copy."""
    varies = not is_constant and source.size > 0
    if graph is not None and varies:
        graph._sources.append((source, _digest(source)))
    if is_pinned and source.dtype == dtype:
        return source
    if graph is None and varies:
        raise _pageable_error()
    if is_pinned and varies:  # the graph may write it, after the host has made its copy
        raise CaptureError(f"a graph cannot cast a pinned array from {source.dtype} to {dtype}")
    pinned = cuda.pinned_array(source.shape, dtype)
    pinned[...] = source
    if graph is not None and varies:
        graph._uploads.append(_Upload(source, pinned))
    return pinned


def _pageable_error() -> CaptureError:
    return CaptureError(
        "another library's graph can upload only from pinned memory that has the device array's dtype\n"
        "  hint: use cuda.pinned_array(), or upload before the capture"
    )


class Graph(_core.Graph):
    """The work that `capture` recorded. It keeps that work's arrays alive."""

    def __init__(self, stream: Any, kind: str, /) -> None:
        self._stream = stream
        self._uploads: list[_Upload] = []
        self._sources: list[tuple[NDArray[Any], int]] = []  # each uploaded array, and its digest at the time
        self._failure: str | None = None
        self._bypassed = False  # work outside the capture used its arrays meanwhile

    def launch(self, stream: Any = None) -> None:
        """Queues all the work on `stream`, or else on the one that it was captured on.

        Inside a capture, this is captured too.
        """
        stream = self._stream if stream is None else stream
        if self._failure:
            raise CaptureError(self._failure)
        if not self._uploads or _pass_on_uploads(stream, self):
            self._launch(stream)
            return
        for upload in self._uploads:
            upload.renew()
        self._launch(stream)
        done = _core.Event(False, device=self._device_id)
        done.record(stream)
        for upload in self._uploads:
            upload.last_use = done

    def _finish(self) -> None:
        self._bypassed = self._end()
        sources, self._sources = self._sources, []
        if any(_digest(source) != digest for source, digest in sources):
            self._failure = (
                "a NumPy array was changed during the capture, after its upload was captured. A graph reads "
                "it only when it is launched.\n  hint: upload each value from an array of its own"
            )
            raise CaptureError(self._failure)

    def _abandon(self) -> None:
        """Ends a capture that an exception has cut short."""
        self._failure = "the graph's capture failed"
        with contextlib.suppress(CaptureError):
            self._end()


def _pass_on_uploads(stream: Any, *graphs: Graph | None) -> bool:
    """Says whether the stream is in a capture, whose graph must then renew the uploads of these."""
    outer, uploads = _core.recording(stream), [each for graph in graphs if graph for each in graph._uploads]
    if isinstance(outer, Graph):
        outer._uploads += [upload for upload in uploads if upload not in outer._uploads]
    elif uploads and _core.is_deferred(stream):
        raise _pageable_error()
    return outer is not None


@contextlib.contextmanager
def recorded(stream: Any, kind: str) -> Iterator[Graph]:
    graph, outer = Graph(stream, kind), _captured.get()
    _captured.set(stream)
    try:
        yield graph
    except BaseException:
        graph._abandon()
        raise
    finally:
        _captured.set(outer)
    graph._finish()


@contextlib.contextmanager
def capture(stream: Any = 0) -> Iterator[Graph]:
    """Records the work that the block gives `stream`, in place of running it, as a graph to launch later."""
    with recorded(stream, "all") as graph:
        yield graph
    graph._prepare()
    if graph._bypassed:
        warnings.warn(
            "an array that this graph uses was also used, during the capture, on a stream outside it. "
            "That work ran at once, and is not in the graph.\n  hint: name the capture's stream there",
            HeddleWarning,
            stacklevel=3,
        )


Body = Callable[..., object] | Graph


def _check_body(body: object) -> None:
    if not isinstance(body, Graph) and not callable(body):
        raise TypeError(f"a body must be a function or a graph, not {body!r}")


def _as_graph(body: Body | None, stream: Any, keywords: dict[str, Any]) -> Graph | None:
    if isinstance(body, Graph) and body._failure:
        raise CaptureError(body._failure)
    if body is None or isinstance(body, Graph):
        return body
    with recorded(stream, "body") as graph:
        body(**keywords)
    return graph


def _run(body: Body | None, stream: Any, keywords: dict[str, Any]) -> None:
    if isinstance(body, Graph):
        body.launch(stream)
    elif body is not None:
        body(**keywords)


def branch(
    condition: Any, sides: tuple[Body | None, Body | None], stream: Any, keywords: dict[str, Any]
) -> None:
    for side in sides:
        if side is not None:
            _check_body(side)
    if _core.is_deferred(stream):
        yes, no = (_as_graph(side, stream, keywords) for side in sides)
        _pass_on_uploads(stream, yes, no)
        _core.add_conditional(stream, condition, False, yes, no)
    else:
        _run(sides[not _core.condition_holds(stream, condition)], stream, keywords)


def loop(condition: Any, body: Body, stream: Any, keywords: dict[str, Any]) -> None:
    _check_body(body)
    if _core.is_deferred(stream):
        graph = _as_graph(body, stream, keywords)
        if callable(body) and graph is not None and graph._is_empty:
            raise CaptureError(
                "the loop would never end, since its body gave the loop's stream no work\n"
                "  hint: name that stream in the body"
            )
        _pass_on_uploads(stream, graph)
        _core.add_conditional(stream, condition, True, graph, None)
        return
    while _core.condition_holds(stream, condition):
        _run(body, stream, keywords)


def capture_if(
    condition: Any,
    on_true: Body | None = None,
    on_false: Body | None = None,
    stream: Any = None,
    **keywords: Any,
) -> None:
    """Runs `on_true` if the first element of the device array `condition` is not 0, and else `on_false`.

    Each is a graph, or a function, which gets the `keywords`. In a capture both are captured, and the device
    chooses at each launch; `stream` is the capture's by default. Outside one, this waits for `stream` and
    chooses now.
    """
    branch(condition, (on_true, on_false), _captured.get() if stream is None else stream, keywords)


def capture_while(condition: Any, while_body: Body, stream: Any = None, **keywords: Any) -> None:
    """Runs `while_body` for as long as the first element of `condition` is not 0; see `capture_if`."""
    loop(condition, while_body, _captured.get() if stream is None else stream, keywords)
