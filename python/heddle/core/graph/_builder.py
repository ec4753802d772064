"""GraphBuilder: a graph of the work that a stream is given."""

from __future__ import annotations

import operator
import os
from typing import Any, Self

from heddle import _core
from heddle.core._stream import Stream
from heddle.core.graph._assembly import Piece, Recording, add_callback, as_whole, new_stream
from heddle.core.graph._conditions import Choice, GraphCondition
from heddle.core.graph._definition import GraphDefinition
from heddle.core.graph._dot import GraphDebugPrintOptions
from heddle.core.graph._executable import Graph, GraphCompleteOptions
from heddle.core.typing import GraphConditionalType


class _Capture:
    """A builder's recording. It has a slot for each conditional node, whose bodies are built only later."""

    def __init__(self, stream: Stream) -> None:
        self.recording = Recording(stream, "stream")
        self.choices: dict[int, Choice] = {}
        self.conditions: tuple[GraphCondition, ...] = ()

    def __call__(self) -> Piece:
        for slot, choice in list(self.choices.items()):
            piece = choice()
            assert piece.recording is not None
            _core.fill_slot(self.recording, slot, piece.recording)
            self.recording._uploads += piece.recording._uploads
            self.conditions += piece.conditions
            del self.choices[slot]
            for body in choice.bodies:
                body._is_fixed = True
        return Piece(self.recording, self.conditions)


class GraphBuilder:
    """Stands for a stream, whose work goes into a graph between `begin_building` and `end_building`."""

    _stream: Stream
    _graph: GraphDefinition
    _trunk: GraphBuilder | None  # the builder that it was split from, however indirectly
    _capture: _Capture | None = None
    _is_body = _is_closed = _has_ended = False

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError("a GraphBuilder cannot be instantiated directly: use create_graph_builder()")

    @classmethod
    def _create(
        cls, stream: Stream, graph: GraphDefinition | None = None, trunk: GraphBuilder | None = None
    ) -> Self:
        self = object.__new__(cls)
        self._stream, self._trunk = stream, trunk
        self._graph, self._is_body = graph or GraphDefinition._on(stream.device), graph is not None
        return self

    def _check_open(self) -> None:
        if self._is_closed:
            raise RuntimeError("Graph builder has been closed.")

    def _building(self, action: str) -> _Capture:
        self._check_open()
        capture = (self._trunk or self)._capture
        if capture is None:
            raise RuntimeError(f"Graph builder must be building before it can {action}.")
        return capture

    def _ended(self) -> GraphDefinition:
        self._check_open()
        if not self._has_ended:
            raise RuntimeError("Graph has not finished building.")
        return self._graph

    @property
    def stream(self) -> Stream:
        self._check_open()
        return self._stream

    def _as_stream(self) -> Stream:
        """Work for a branch or a body that is not building would run at once, which nobody means."""
        if self._is_body:
            self._building("be given work")
        return self.stream

    def __cuda_stream__(self) -> tuple[int, int]:
        """An array that was made on the builder goes on using its stream, so it serves after the end too."""
        is_over = self._has_ended or self._is_closed or self._trunk is not None
        return (self._stream if is_over else self._as_stream()).__cuda_stream__()

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    @property
    def is_building(self) -> bool:
        return not self._is_closed and (self._trunk or self)._capture is not None

    @property
    def is_join_required(self) -> bool:
        """Whether it was split off, and has yet to be joined."""
        return self._trunk is not None

    @property
    def graph_definition(self) -> GraphDefinition:
        """The graph, to add nodes to. All that the builder was given is one node of it."""
        self._check_open()
        if self._trunk is not None or self.is_building or not (self._has_ended or self._is_body):
            raise RuntimeError(
                "graph_definition is unavailable on a forked builder, and until end_building()"
            )
        self._graph._show_captured()
        return self._graph

    def begin_building(self, mode: str | None = "relaxed") -> Self:
        """Start recording. In every `mode`, only what needs the recorded work to have run is refused."""
        self._check_open()
        if mode not in ("global", "thread_local", "relaxed"):
            raise ValueError(f"Unsupported build mode: {mode}")
        if self.is_building:
            raise RuntimeError("Graph builder is already building.")
        if self._has_ended or self._trunk is not None:
            raise RuntimeError("Cannot resume building after building has ended.")
        self._graph._check_changeable()
        self._capture, self._graph._is_building = _Capture(self._stream), True
        return self

    def end_building(self) -> Self:
        """Stop recording, here and in the builders that were split off."""
        capture = self._building("end")
        if self._trunk is not None:
            raise RuntimeError("a builder that was split off cannot end the building: join it")
        self._capture = None
        capture.recording._finish()
        self._graph._captured, self._graph._is_building, self._has_ended = capture, False, True
        return self

    def complete(self, options: GraphCompleteOptions | dict[str, Any] | None = None) -> Graph:
        """A graph to launch. The bodies of all its conditional nodes must have ended too."""
        return self._ended().instantiate(options)

    def debug_dot_print(
        self,
        path: str | bytes | os.PathLike[str],
        options: GraphDebugPrintOptions | dict[str, Any] | None = None,
    ) -> None:
        """Write the graph to a file, for Graphviz to draw."""
        self._ended().debug_dot_print(path, options)

    def split(self, count: int) -> tuple[GraphBuilder, ...]:
        """This builder and `count - 1` more, whose work may run side by side, after all the work so far."""
        if operator.index(count) < 2:
            raise ValueError(f"Invalid split count: expecting >= 2, got {count}")
        self._building("be split")
        streams = [new_stream(self._stream.device) for _ in range(count - 1)]
        for stream in streams:
            stream.wait(self._stream)
        return self, *(self._create(stream, self._graph, self._trunk or self) for stream in streams)

    @staticmethod
    def join(*graph_builders: GraphBuilder) -> GraphBuilder:
        """One of them, whose later work waits for all of theirs. The others are closed."""
        if not all(isinstance(builder, GraphBuilder) for builder in graph_builders):
            raise TypeError("All arguments must be GraphBuilder instances")
        if len(graph_builders) < 2:
            raise ValueError("Must join with at least two graph builders")
        if len({builder._building("be joined") for builder in graph_builders}) > 1:
            raise ValueError("only builders that were split from one can be joined")
        kept = min(graph_builders, key=lambda builder: builder.is_join_required)
        for builder in graph_builders:
            if builder is not kept:
                kept._stream.wait(builder._stream)
                builder.close()
        return kept

    def embed(self, child: GraphBuilder) -> None:
        """Add all the work of a builder that has ended."""
        if not isinstance(child, GraphBuilder):
            raise TypeError(f"child must be a GraphBuilder, not a {type(child).__name__}")
        self._building("embed another")
        if not child._has_ended:
            raise ValueError("Child graph has not finished building.")
        as_whole(child._graph._device, child._ended()._piece()).launch(self._stream)

    def callback(self, fn: Any, *, user_data: Any = None) -> None:
        """Add a call on the host, which must not use a device: `fn()`, or a ctypes `fn(user_data)`.

        `user_data` is an address, or bytes, which are copied.
        """
        self._building("add a callback")
        add_callback(self._stream, fn, user_data)

    def create_condition(self, default_value: int | None = None) -> GraphCondition:
        """A condition for one conditional node. Each launch starts it at the default, or at 0."""
        self._building("create a condition")
        return self._graph.create_condition(default_value)

    def _choose(
        self, condition: GraphCondition, kind: GraphConditionalType, count: int
    ) -> tuple[GraphBuilder, ...]:
        capture, device = self._building("add a conditional node"), self._stream.device
        choice = Choice(device, condition, kind, count)
        capture.choices[_core.add_slot(self._stream)] = choice
        return tuple(self._create(new_stream(device), body) for body in choice.bodies)

    def if_then(self, condition: GraphCondition) -> GraphBuilder:
        """The builder of work that runs here, unless the condition is 0."""
        return self._choose(condition, GraphConditionalType.IF, 1)[0]

    def if_else(self, condition: GraphCondition) -> tuple[GraphBuilder, ...]:
        """Two builders: the second's work runs here if the condition is 0, and otherwise the first's."""
        return self._choose(condition, GraphConditionalType.IF, 2)

    def switch(self, condition: GraphCondition, count: int) -> tuple[GraphBuilder, ...]:
        """`count` builders. The work of the one whose index the condition holds runs here."""
        return self._choose(condition, GraphConditionalType.SWITCH, count)

    def while_loop(self, condition: GraphCondition) -> GraphBuilder:
        """The builder of work that runs here again and again, until the condition is 0."""
        return self._choose(condition, GraphConditionalType.WHILE, 1)[0]

    def close(self) -> None:
        """Forbid further use, and abandon any building. Graphs that it has completed live on."""
        capture, self._capture, self._is_closed = self._capture, None, True
        vars(self).pop("_graph", None)
        if capture is not None:
            capture.recording._abandon()

    __del__ = close

    def __repr__(self) -> str:
        return f"<GraphBuilder{', building' * self.is_building}{', closed' * self._is_closed}>"
