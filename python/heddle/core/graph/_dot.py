"""A graph in the language of Graphviz."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from heddle import _core
from heddle.core._utils.cuda_utils import as_options
from heddle.core.graph._assembly import Recording


@dataclass
class GraphDebugPrintOptions:
    """`kernel_node_params`, `memcpy_node_params` or `verbose` adds nodes' sizes. The rest add nothing."""

    verbose: bool = False
    runtime_types: bool = False
    kernel_node_params: bool = False
    memcpy_node_params: bool = False
    memset_node_params: bool = False
    host_node_params: bool = False
    event_node_params: bool = False
    ext_semas_signal_node_params: bool = False
    ext_semas_wait_node_params: bool = False
    kernel_node_attributes: bool = False
    handles: bool = False
    mem_alloc_node_params: bool = False
    mem_free_node_params: bool = False
    batch_mem_op_node_params: bool = False
    extra_topo_info: bool = False
    conditional_node_params: bool = False


class _Drawing:
    def __init__(self, options: GraphDebugPrintOptions) -> None:
        self.detailed = {"kernel": options.kernel_node_params, "copy": options.memcpy_node_params}
        self.verbose, self.lines = options.verbose, ["digraph dot {"]
        self.names: Iterator[str] = (f"node_{number}" for number in itertools.count())

    def draw(self, nodes: list[Any], start: set[str]) -> set[str]:
        """Draws the nodes after those of `start`, and gives the last. Joins and children leave no trace."""
        ends: list[set[str]] = []
        for kind, name, detail, after, bodies in nodes:
            before = set().union(*(ends[number] for number in after)) if after else start
            if kind in ("join", "child"):
                ends.append(self.draw(bodies[0], before) if bodies else before)
                continue
            label = f"{kind} {name}".strip() + f"\\n{detail}" * bool(
                detail and (self.verbose or self.detailed[kind])
            )
            this, label = next(self.names), label.replace('"', "'")
            self.lines.append(f'  {this} [shape={"diamond" if bodies else "box"}, label="{label}"];')
            self.lines += [f"  {other} -> {this};" for other in sorted(before)]
            ends.append({this})
            for index, body in enumerate(bodies):
                self.lines.append(f'  subgraph cluster_{this}_{index} {{ label="body {index}";')
                ends[-1] |= self.draw(body, {this})
                self.lines.append("  }")
        awaited = {number for node in nodes for number in node[3]}
        return set().union(*(end for number, end in enumerate(ends) if number not in awaited)) or start


def write_dot(
    path: str | bytes | os.PathLike[str],
    recording: Recording | None,
    options: GraphDebugPrintOptions | dict[str, Any] | None,
) -> None:
    drawing = _Drawing(as_options(GraphDebugPrintOptions, options))
    drawing.draw(_core.describe_graph(recording) if recording else [], set())
    with open(path, "w", encoding="utf-8") as file:
        file.write("\n".join(drawing.lines) + "\n}\n")
