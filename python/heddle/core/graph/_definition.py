"""GraphDefinition: a graph that is given node by node, and can be changed until it is instantiated."""

from __future__ import annotations

import graphlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from heddle.core._device import Device
from heddle.core._stream import Stream
from heddle.core.graph._assembly import Piece, launch_in_order, record
from heddle.core.graph._conditions import GraphCondition
from heddle.core.graph._dot import GraphDebugPrintOptions, write_dot
from heddle.core.graph._nodes import CapturedNode, EmptyNode, Extensible, GraphNode

if TYPE_CHECKING:
    from heddle.core.graph._executable import Graph, GraphCompleteOptions


class Plan:
    """A definition as it was at one moment, with each node's work recorded."""

    def __init__(self, graph: GraphDefinition) -> None:
        if graph._is_building:
            raise RuntimeError(
                "Graph has not finished building. Call end_building() on each of its builders."
            )
        self.device, self.conditions = graph._device, tuple(graph._conditions)
        self.predecessors: dict[Any, tuple[Any, ...]] = {node: tuple(node._pred) for node in graph._nodes}
        try:
            order = list(graphlib.TopologicalSorter(self.predecessors).static_order())
        except graphlib.CycleError:
            raise ValueError("the graph's nodes wait for each other in a cycle") from None
        self.pieces = {node: node._work() for node in order}
        if graph._captured is not None:
            self.pieces[None], self.predecessors[None] = graph._captured(), ()

    def assembled(self) -> Piece:
        def work(stream: Stream) -> None:
            launch_in_order(stream, self.pieces, self.predecessors)

        recording = record(self.device, work)
        for condition in self.conditions:
            condition._declare_in(recording)
        return Piece(recording, tuple(each for piece in self.pieces.values() for each in piece.conditions))


class GraphDefinition(Extensible):
    """A graph for the current device. Its methods add a node that waits for nothing, and return that."""

    _is_building = _is_fixed = False
    # A builder's work. It becomes a node only on request, since a node and its graph make a cycle of
    # references, which would keep the work's arrays until the next collection.
    _captured: Callable[[], Piece] | None = None
    is_valid = True

    def __init__(self) -> None:
        self._device = Device()
        self._nodes: dict[GraphNode, None] = {}
        self._conditions: list[GraphCondition] = []

    @classmethod
    def _on(cls, device: Device) -> Self:
        self = cls()
        self._device = device
        return self

    def _place(self) -> tuple[GraphDefinition, list[GraphNode]]:
        return self, []

    def _check_changeable(self) -> None:
        if self._is_fixed:
            raise RuntimeError(
                "this is the body of a GraphBuilder's node, which has been completed or embedded"
            )

    def _show_captured(self) -> None:
        if self._captured is not None and not self._is_fixed:
            self._add(CapturedNode, self._captured)
            self._captured = None

    def _piece(self) -> Piece:
        return Plan(self).assembled()

    def empty(self) -> EmptyNode:
        """A node that does nothing."""
        return self.join()

    def create_condition(self, default_value: int | None = None) -> GraphCondition:
        """A condition for one conditional node. Each launch starts it at the default, or at 0."""
        self._check_changeable()
        self._conditions.append(GraphCondition._create(self._device, default_value))
        return self._conditions[-1]

    def nodes(self) -> set[GraphNode]:
        return set(self._nodes)

    def edges(self) -> set[tuple[GraphNode, GraphNode]]:
        """Each is a node, and one that waits for it."""
        return {(node, later) for node in self._nodes for later in node._succ}

    def instantiate(self, options: GraphCompleteOptions | dict[str, Any] | None = None) -> Graph:
        """A graph to launch, which later changes to the definition leave alone."""
        from heddle.core.graph._executable import Graph

        return Graph._create(Plan(self), options)

    def debug_dot_print(
        self,
        path: str | bytes | os.PathLike[str],
        options: GraphDebugPrintOptions | dict[str, Any] | None = None,
    ) -> None:
        """Write the graph to a file, for Graphviz to draw."""
        write_dot(path, self._piece().recording, options)

    def __repr__(self) -> str:
        return f"<GraphDefinition of {len(self._nodes)} nodes>"
