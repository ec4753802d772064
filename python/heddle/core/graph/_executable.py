"""Graph: what is launched."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

from heddle import _core
from heddle.core._absent import refuse
from heddle.core._stream import as_stream
from heddle.core._utils.cuda_utils import as_options
from heddle.core.graph import _nodes
from heddle.core.graph._assembly import Piece, Recording, as_whole
from heddle.core.graph._definition import GraphDefinition, Plan

ExecutableEventRecordNode, ExecutableEventWaitNode = _nodes.EventRecordNode, _nodes.EventWaitNode


@dataclass
class GraphCompleteOptions:
    """`device_launch` is refused. The rest change nothing: a graph keeps its memory, and is built at once."""

    auto_free_on_launch: bool = False
    upload_stream: Any = None
    device_launch: bool = False
    use_node_priority: bool = False


class Graph:
    """Work to launch many times, whose arrays it keeps alive. `complete` and `instantiate` make one."""

    _plan: Plan | None
    _recording: Recording | None  # None from a change until the next launch
    _disabled: dict[_nodes.GraphNode, Piece]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError("a Graph cannot be instantiated directly: use a GraphBuilder or a GraphDefinition")

    @classmethod
    def _create(cls, plan: Plan, options: GraphCompleteOptions | dict[str, Any] | None) -> Self:
        if as_options(GraphCompleteOptions, options).device_launch:
            refuse("launches of graphs from kernels", "device_launch")
        self = object.__new__(cls)
        self._follow(plan)
        return self

    def _follow(self, plan: Plan) -> None:
        self._recording, self._plan, self._disabled = _built(plan), plan, {}

    def _open_plan(self) -> Plan:
        if self._plan is None:
            raise RuntimeError("the Graph has been closed")
        return self._plan

    def _ready(self) -> Recording:
        if self._recording is None:
            self._recording = _built(self._open_plan())
        return self._recording

    def launch(self, stream: object) -> None:
        """Queue all the work on `stream`. If that is in a capture, this is captured too."""
        recording = self._ready()
        recording.launch(as_stream(stream, recording._device_id))

    def upload(self, stream: object) -> None:
        """Do now what the next launch would have to."""
        as_stream(stream)
        self._ready()

    def update(self, source: Any) -> None:
        """Do the work of another GraphBuilder or GraphDefinition from now on. Its shape may differ."""
        from heddle.core.graph._builder import GraphBuilder

        self._open_plan()
        if not isinstance(source, GraphBuilder | GraphDefinition):
            raise TypeError(f"expected GraphBuilder or GraphDefinition, got {type(source).__name__}")
        if isinstance(source, GraphBuilder) and (source.is_closed or not source._has_ended):
            state = "has been closed" if source.is_closed else "has not finished building"
            raise ValueError(f"Source graph builder {state}.")
        self._follow(Plan(source._ended() if isinstance(source, GraphBuilder) else source))

    def __getitem__(self, node: _nodes.GraphNode) -> ExecutableGraphNode:
        """One of its definition's nodes, to change in this graph alone."""
        if type(node) not in _VIEWS:
            raise TypeError(f"a {type(node).__name__} cannot be changed in a Graph")
        if node not in self._open_plan().pieces:
            raise ValueError(f"{node!r} is not of the definition that the Graph was last made from")
        return _VIEWS[type(node)](self, node)

    def close(self) -> None:
        """Let go of the work and its arrays. Launches that are pending go on."""
        self._plan, self._recording, self._disabled = None, None, {}

    @property
    def is_closed(self) -> bool:
        return self._plan is None

    @property
    def handle(self) -> int:
        """The CUgraphExec, until the next change. It is 0 if the graph is closed, or its device emulated."""
        return 0 if self.is_closed else _core.executable_of(self._ready())


def _built(plan: Plan) -> Recording:
    recording = as_whole(plan.device, plan.assembled())
    recording._prepare()
    return recording


class ExecutableGraphNode:
    """A node as one Graph has it. After any change, the next launch or `upload` builds that graph again."""

    def __init__(self, graph: Graph, node: _nodes.GraphNode) -> None:
        self._graph, self._node = graph, node

    def _replace(self, piece: Piece) -> None:
        self._graph._open_plan().pieces[self._node] = piece
        self._graph._recording = None

    def update(self, *arguments: Any, **changes: Any) -> None:
        """Give the node other work, as its own `update` does."""
        twin = object.__new__(type(self._node))
        vars(twin).update(vars(self._node))
        twin._set(*arguments, **self._defaults() | changes)
        if self._node in self._graph._disabled:
            self._graph._disabled[self._node] = twin._work()
        else:
            self._replace(twin._work())

    def _defaults(self) -> dict[str, Any]:
        return {}


class _Switchable(ExecutableGraphNode):
    @property
    def is_enabled(self) -> bool:
        return self._node not in self._graph._disabled

    def enable(self) -> None:
        if not self.is_enabled:
            self._replace(self._graph._disabled.pop(self._node))

    def disable(self) -> None:
        """Have the node only wait, until it is enabled again."""
        if self.is_enabled:
            self._graph._disabled[self._node] = self._graph._open_plan().pieces[self._node]
            self._replace(Piece())


class ExecutableKernelNode(_Switchable):
    """A KernelNode, as one Graph has it."""


class ExecutableMemcpyNode(_Switchable):
    """A MemcpyNode, as one Graph has it."""


class ExecutableMemsetNode(_Switchable):
    """A MemsetNode, as one Graph has it."""

    def _defaults(self) -> dict[str, Any]:
        return {"height": 1, "pitch": 0}


class ExecutableChildGraphNode(ExecutableGraphNode):
    """A ChildGraphNode, as one Graph has it."""


class ExecutableHostCallbackNode(ExecutableGraphNode):
    """A HostCallbackNode, as one Graph has it."""


_VIEWS: dict[type, type[ExecutableGraphNode]] = {
    _nodes.KernelNode: ExecutableKernelNode,
    _nodes.MemcpyNode: ExecutableMemcpyNode,
    _nodes.MemsetNode: ExecutableMemsetNode,
    _nodes.ChildGraphNode: ExecutableChildGraphNode,
    _nodes.HostCallbackNode: ExecutableHostCallbackNode,
}
