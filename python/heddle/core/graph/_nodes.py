"""The nodes of a GraphDefinition. Each records its work when it is made, so a mistake is reported there."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from heddle import _core
from heddle.core._absent import absent
from heddle.core._device import Device
from heddle.core._launcher import LaunchConfig, launch
from heddle.core._memory import Buffer, _as_pattern
from heddle.core._memoryview import StridedMemoryView
from heddle.core._resources import DeviceMemoryResource, ManagedMemoryResource, PinnedMemoryResource
from heddle.core._stream import Stream
from heddle.core._watched_set import WatchedSet
from heddle.core.graph._assembly import Piece, add_callback, as_whole, new_stream, record
from heddle.core.graph._conditions import Choice, GraphCondition
from heddle.core.typing import GraphConditionalType, GraphMemoryType

if TYPE_CHECKING:
    from heddle.core.graph._definition import GraphDefinition

_Node = TypeVar("_Node", bound="GraphNode")

_EVENTS = "events as nodes of a graph"
EventRecordNode, EventWaitNode = absent(_EVENTS, "EventRecordNode"), absent(_EVENTS, "EventWaitNode")


class Extensible:
    """Adds nodes: a definition adds those that wait for nothing, and a node those that wait for it."""

    record, wait = absent(_EVENTS, "record"), absent(_EVENTS, "wait")

    def _place(self) -> tuple[GraphDefinition, list[GraphNode]]:
        """The graph of a new node, and its predecessors."""
        raise NotImplementedError

    def _add(
        self, kind: type[_Node], *arguments: Any, also_after: Iterable[GraphNode] = (), **keywords: Any
    ) -> _Node:
        graph, after = self._place()
        graph._check_changeable()
        node = object.__new__(kind)
        node._graph, node._pred, node._succ = graph, set(), set()
        after += map(node._as_neighbour, also_after)
        node._set(*arguments, **keywords)
        graph._nodes[node] = None
        node.pred = after
        return node

    def launch(self, config: LaunchConfig, kernel: Any, *args: object) -> KernelNode:
        """A launch of CUDA C, or of a cuda.jit kernel."""
        return self._add(KernelNode, config=config, kernel=kernel, args=args)

    def join(self, *nodes: GraphNode) -> EmptyNode:
        """A node that only waits, for these too."""
        return self._add(EmptyNode, also_after=nodes)

    def allocate(
        self,
        size: int,
        *,
        device: Device | int | None = None,
        memory_type: str = "device",
        peer_access: Any = None,
    ) -> AllocNode:
        """Memory at the node's `dptr`, which lasts as long as the graph."""
        return self._add(AllocNode, size, device, GraphMemoryType(memory_type), peer_access or ())

    def deallocate(self, dptr: int) -> FreeNode:
        """Marks the end of an allocation's use. The graph still keeps the memory."""
        return self._add(FreeNode, dptr)

    def memset(
        self,
        dst: Buffer | int,
        value: Any,
        width: int,
        height: int = 1,
        pitch: int = 0,
        *,
        dst_owner: object = None,
    ) -> MemsetNode:
        """Fills `height` rows, `pitch` bytes apart, with `width` patterns such as `Buffer.fill` takes."""
        return self._add(
            MemsetNode, dst=dst, value=value, width=width, height=height, pitch=pitch, dst_owner=dst_owner
        )

    def memcpy(
        self,
        dst: Buffer | int,
        src: Buffer | int,
        size: int,
        *,
        dst_owner: object = None,
        src_owner: object = None,
    ) -> MemcpyNode:
        """Copies `size` bytes. The graph keeps a Buffer alive, or the owner of an address."""
        return self._add(MemcpyNode, dst=dst, src=src, size=size, dst_owner=dst_owner, src_owner=src_owner)

    def embed(self, child: GraphDefinition) -> ChildGraphNode:
        """All the work of another definition, as it is now."""
        return self._add(ChildGraphNode, child)

    def callback(self, fn: Any, *, user_data: Any = None) -> HostCallbackNode:
        """A call on the host, as `GraphBuilder.callback` adds."""
        return self._add(HostCallbackNode, fn, user_data=user_data)

    def if_then(self, condition: GraphCondition) -> IfNode:
        """Runs its `then` unless the condition is 0."""
        return self._add(IfNode, condition, GraphConditionalType.IF, 1)

    def if_else(self, condition: GraphCondition) -> IfElseNode:
        """Runs its `else_` if the condition is 0, and otherwise its `then`."""
        return self._add(IfElseNode, condition, GraphConditionalType.IF, 2)

    def while_loop(self, condition: GraphCondition) -> WhileNode:
        """Runs its `body` until the condition is 0."""
        return self._add(WhileNode, condition, GraphConditionalType.WHILE, 1)

    def switch(self, condition: GraphCondition, count: int) -> SwitchNode:
        """Runs that one of its `branches` whose index the condition holds, if there is one."""
        return self._add(SwitchNode, condition, GraphConditionalType.SWITCH, count)


class GraphNode(Extensible):
    """A piece of work in a GraphDefinition, which runs after all of its `pred`."""

    _graph: GraphDefinition
    _pred: set[GraphNode]
    _succ: set[GraphNode]
    _work: Callable[[], Piece] = staticmethod(Piece)
    _set: Callable[..., None]

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        raise RuntimeError("a GraphNode cannot be instantiated directly: a GraphDefinition adds it")

    def _place(self) -> tuple[GraphDefinition, list[GraphNode]]:
        return self._graph, [self._as_neighbour(self)]

    def _record(self, work: Callable[[Stream], object]) -> None:
        piece = Piece(record(self._graph._device, work))
        self._work = lambda: piece

    def _as_neighbour(self, node: object) -> GraphNode:
        if not isinstance(node, GraphNode):
            raise TypeError(f"expected a GraphNode, not a {type(node).__name__}")
        if node._graph is not self._graph or not node.is_valid:
            raise ValueError(f"{node!r} has been destroyed, or belongs to another graph")
        return node

    def _neighbours(self, ours: set[GraphNode], theirs: str) -> WatchedSet[GraphNode]:
        def link(other: GraphNode, linked: bool) -> None:
            self._graph._check_changeable()
            (set.add if linked else set.discard)(getattr(other, theirs), self._as_neighbour(self))

        return WatchedSet(ours, self._as_neighbour, link)

    @property
    def pred(self) -> Any:
        """The set of nodes that it waits for, which may be changed."""
        return self._neighbours(self._pred, "_succ")

    @pred.setter
    def pred(self, nodes: Iterable[GraphNode]) -> None:
        self.pred.replace(nodes)

    @property
    def succ(self) -> Any:
        """The set of nodes that wait for it, which may be changed."""
        return self._neighbours(self._succ, "_pred")

    @succ.setter
    def succ(self, nodes: Iterable[GraphNode]) -> None:
        self.succ.replace(nodes)

    @property
    def graph(self) -> GraphDefinition:
        return self._graph

    @property
    def is_valid(self) -> bool:
        return self in self._graph._nodes

    def destroy(self) -> None:
        """Take it and its edges out of the graph."""
        self._graph._check_changeable()
        self.pred = self.succ = ()
        self._graph._nodes.pop(self, None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} at {id(self):#x}>"


class UpdatableNode(GraphNode):
    def update(self, *arguments: Any, **changes: Any) -> None:
        """Change what it was given, for the graphs that are instantiated from now on."""
        self._graph._check_changeable()
        self._as_neighbour(self)._set(*arguments, **changes)


class _NodeWithFields(UpdatableNode):
    """`_apply` records the work of the `_fields`, of which an update names only those that change."""

    _fields: dict[str, Any] | None = None
    _apply: Callable[..., None]

    def _set(self, **changes: Any) -> None:
        given = {name: value for name, value in changes.items() if value is not None}
        renewed = {f"{name}_owner": None for name in ("dst", "src") if name in given}
        fields = changes if self._fields is None else self._fields | renewed | given
        self._apply(**fields)
        self._fields = fields


class EmptyNode(GraphNode):
    """It only waits."""

    def _set(self) -> None:
        pass


class CapturedNode(GraphNode):
    """All the work that a GraphBuilder was given."""

    def _set(self, work: Callable[[], Piece]) -> None:
        self._work = work


class KernelNode(_NodeWithFields):
    """A launch of `kernel`, with a `config` that gives its `grid`, `block` and `shmem_size`."""

    def _apply(self, config: LaunchConfig, kernel: Any, args: Iterable[object]) -> None:
        self._record(lambda stream: launch(stream, config, kernel, *args))
        self.config, self.kernel = dataclasses.replace(config), kernel
        self.grid, self.block, self.shmem_size = config._sizes[:3], config.block, config.shmem_size


def _first_bytes(place: Buffer | int, size: int, owner: object) -> Buffer:
    if operator.index(size) < 0:
        raise ValueError(f"a size cannot be negative, got {size}")
    if not isinstance(place, Buffer):
        return Buffer.from_handle(place, size, owner=owner)
    if owner is not None:
        raise ValueError("only an address can be given an owner, not a Buffer")
    if size > place._heddle_array.size:
        raise ValueError(f"cannot use {size} bytes of a Buffer that has {place.size}")
    return Buffer._over(place.memory_resource, place._heddle_array[:size], None)


class MemsetNode(_NodeWithFields):
    """Fills `height` rows at `dptr`, `pitch` bytes apart, with `width` items that hold `value`."""

    def _apply(
        self, dst: Buffer | int, value: Any, width: int, height: int, pitch: int, dst_owner: object
    ) -> None:
        pattern = _as_pattern(value)
        size = len(pattern)
        if size not in (1, 2, 4) or min(width, height) < 1:
            raise ValueError("a memset needs a pattern of 1, 2 or 4 bytes, and a positive width and height")
        if height > 1 and (pitch % size or pitch < width * size):
            raise ValueError(
                f"the pitch {pitch} must be a multiple of {size}, and no less than a row's bytes"
            )
        span, number = (
            _first_bytes(dst, (height - 1) * pitch + width * size, dst_owner),
            np.frombuffer(pattern, f"u{size}")[0],
        )
        rows = StridedMemoryView.from_buffer(span, (height, width), (pitch // size, 1), dtype=number.dtype)
        if isinstance(array := rows._heddle_array, np.ndarray):
            raise ValueError("a memset cannot fill pageable memory")
        self._record(lambda stream: array.setitem(..., number, stream))
        self.dptr, self.value, self.element_size = rows.ptr, int(number), size
        self.width, self.height, self.pitch = width, height, pitch


class MemcpyNode(_NodeWithFields):
    """Copies `size` bytes from the address `src` to `dst`."""

    def _apply(
        self, dst: Buffer | int, src: Buffer | int, size: int, dst_owner: object, src_owner: object
    ) -> None:
        to, source = _first_bytes(dst, size, dst_owner), _first_bytes(src, size, src_owner)
        self._record(lambda stream: to.copy_from(source, stream=stream))
        self.dst, self.src = (side.handle if isinstance(side, Buffer) else int(side) for side in (dst, src))
        self.size = size


class AllocNode(GraphNode):
    """Has `bytesize` bytes of `memory_type` at `dptr`, on the device `device_id`."""

    def _set(self, size: int, device: Any, memory_type: GraphMemoryType, peers: Iterable[Any]) -> None:
        owner = self._graph._device if device is None else Device(device)
        self.bytesize, self.device_id, self.memory_type = size, owner.id, memory_type
        self.peer_access = tuple(Device(peer).id for peer in peers)
        resource: Any = ManagedMemoryResource() if memory_type == "managed" else PinnedMemoryResource()
        if memory_type == "device":
            (resource := DeviceMemoryResource(owner)).peer_accessible_by.update(
                set(self.peer_access) - {owner.id}
            )
        buffer = resource.allocate(size, stream=new_stream(owner))
        self.dptr: int = buffer.handle
        self._record(lambda stream: _core.keep_in_graph(stream, buffer._heddle_array))


class FreeNode(GraphNode):
    """Marks the end of the use of the memory at `dptr`."""

    def _set(self, dptr: int) -> None:
        self.dptr = int(dptr)


class ChildGraphNode(UpdatableNode):
    """Does the work that `child_graph` had when it was embedded."""

    def _set(self, child: GraphDefinition) -> None:
        if not isinstance(child, type(self._graph)):
            raise TypeError(f"child must be a GraphDefinition, not a {type(child).__name__}")
        self._record(as_whole(child._device, child._piece()).launch)
        self.child_graph = child


class HostCallbackNode(UpdatableNode):
    """Calls `callback` on the host."""

    def _set(self, fn: Any, *, user_data: Any = None) -> None:
        self._record(lambda stream: add_callback(stream, fn, user_data))
        self.callback = fn  # type: ignore[method-assign]


class ConditionalNode(GraphNode):
    """Has `branches`, each a GraphDefinition to fill, and a `condition` that chooses as `cond_type` says."""

    def _set(self, condition: GraphCondition, kind: GraphConditionalType, count: int) -> None:
        self._work = choice = Choice(self._graph._device, condition, kind, count)
        self.condition, self.cond_type, self.branches = condition, kind, choice.bodies


class IfNode(ConditionalNode):
    """Runs `then` unless the condition is 0."""

    @property
    def then(self) -> GraphDefinition:
        return self.branches[0]


class IfElseNode(ConditionalNode):
    """Runs `else_` if the condition is 0, and otherwise `then`."""

    @property
    def then(self) -> GraphDefinition:
        return self.branches[0]

    @property
    def else_(self) -> GraphDefinition:
        return self.branches[1]


class WhileNode(ConditionalNode):
    """Runs `body` until the condition is 0."""

    @property
    def body(self) -> GraphDefinition:
        return self.branches[0]


class SwitchNode(ConditionalNode):
    """Runs the branch whose index the condition holds, if there is one."""
