"""A tape's launches as a diagram, in GraphViz's language."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from heddle.warp._arrays import array
from heddle.warp._structs import named_arrays
from heddle.warp._types import type_name

# Looking for longer repeats would take quadratic time on a long tape.
_LONGEST_REPEAT = 64

_Memory = tuple[object, ...]


def _quoted(text: object) -> str:
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'


def _memory_of(given: array) -> _Memory:
    return given.device.alias, given.ptr, given.shape


@dataclass
class _Box:
    """A scope, or the first of several equal runs of launches. Its parts are boxes and launches' places."""

    label: str
    parts: list[_Box | int] = field(default_factory=list)


def _in_scopes(launches: Sequence[Any], scopes: Sequence[tuple[int, str | None, Any]]) -> _Box:
    stack, waiting = [_Box("")], list(scopes)[::-1]
    for at, launch in enumerate(launches):
        while waiting and waiting[-1][0] <= at:
            if (name := waiting.pop()[1]) is None:
                stack.pop()
            else:
                stack.append(_Box(name))
                stack[-2].parts.append(stack[-1])
        if not callable(launch):
            stack[-1].parts.append(at)
    return stack[0]


def _places(parts: Sequence[_Box | int]) -> list[int]:
    return [at for part in parts for at in (_places(part.parts) if isinstance(part, _Box) else [part])]


def _best_repeat(kinds: list[object], start: int) -> tuple[int, int]:
    """The length and the count of the runs from `start` that together cover the most."""
    best = 1, 1
    for length in range(1, min(_LONGEST_REPEAT, (len(kinds) - start) // 2) + 1):
        count, run = 1, kinds[start : start + length]
        while kinds[start + count * length : start + (count + 1) * length] == run:
            count += 1
        if count > 1 and count * length > best[0] * best[1]:
            best = length, count
    return best


class Diagram:
    """Arrays are ellipses, with an arrow to each launch that takes them as inputs, and from each that
    has them as outputs."""

    def __init__(self, launches: Sequence[Any], scopes: Sequence[tuple[int, str | None, Any]]) -> None:
        self._launches, self._whole = launches, _in_scopes(launches, scopes)
        self._drawn_as = {at: at for at in _places(self._whole.parts)}

    def fold_repeats(self, box: _Box | None = None) -> None:
        box = box or self._whole
        kinds = list(map(self._kind_of, box.parts))
        folded: list[_Box | int] = []
        start = 0
        while start < len(kinds):
            length, count = _best_repeat(kinds, start)
            run, end = box.parts[start : start + length], start + length * count
            self._drawn_as.update(zip(_places(box.parts[start:end]), _places(run) * count, strict=True))
            folded += [_Box(f"repeated {count}x", run)] if count > 1 else run
            for part in run:
                if isinstance(part, _Box):
                    self.fold_repeats(part)
            start = end
        box.parts = folded

    def _kind_of(self, part: _Box | int) -> object:
        if isinstance(part, _Box):
            return part.label, list(map(self._kind_of, part.parts))
        return self._launches[part][0]

    def _node_of(self, at: int) -> int:
        while self._drawn_as[at] != at:
            at = self._drawn_as[at]
        return at

    def _uses(self) -> Iterator[tuple[int, str, array, bool]]:
        """Each launch's place, with the name of an array, the array, and whether it is written."""
        for at in self._drawn_as:
            kernel, _, _, inputs, outputs = self._launches[at][:5]
            step = getattr(self._launches[at], "step", None)
            written = step and [slot.owner for slot in (*step.writes, *step.clobbers)]
            for place, (name, value) in enumerate(zip(kernel._kinds, [*inputs, *outputs], strict=False)):
                for path, each in named_arrays(name, value):
                    yield at, path, each, place >= len(inputs) if written is None else each in written

    def _boxes(self, box: _Box, depth: int) -> Iterator[str]:
        indent = "\t" * depth
        for part in box.parts:
            if isinstance(part, int):
                kernel, dim = self._launches[part][:2]
                tip = _quoted(f"dim={dim}")
                yield f"{indent}launch{part} [shape=box, label={_quoted(kernel.key)}, tooltip={tip}];"
            elif places := _places(part.parts):
                yield f"{indent}subgraph cluster{places[0]}_{depth} {{"
                yield f"{indent}\tlabel={_quoted(part.label)};"
                yield from self._boxes(part, depth + 1)
                yield f"{indent}}}"

    def text(
        self,
        labels: Mapping[array, str],
        kept: Sequence[array],
        hide_readonly: bool,
        longest: bool,
        direction: str,
    ) -> str:
        """An array that only folded repeats of one launch or run use is left out, unless it is `kept`."""
        uses = list(self._uses())
        shown = {_memory_of(each) for at, _, each, _ in uses if self._node_of(at) == at}
        if hide_readonly:
            shown &= {_memory_of(each) for _, _, each, written in uses if written}
        shown |= set(map(_memory_of, kept))
        nodes: dict[_Memory, tuple[array, list[str]]] = {}
        edges: dict[str, None] = {}
        numbers = {memory: n for n, memory in enumerate(dict.fromkeys(_memory_of(use[2]) for use in uses))}
        for at, name, each, written in uses:
            if (memory := _memory_of(each)) in shown:
                nodes.setdefault(memory, (each, []))[1].append(name)
                ends = f"array{numbers[memory]}", f"launch{self._node_of(at)}"
                edges["\t{} -> {};".format(*(ends[::-1] if written else ends))] = None
        chosen = {_memory_of(each): label for each, label in labels.items()}
        lines = ["digraph tape {", f"\trankdir={_quoted(direction)};", *self._boxes(self._whole, 1)]
        for memory, (each, names) in nodes.items():
            label = chosen.get(memory) or (max(names, key=len) if longest else names[0])
            lines.append(_array_node(numbers[memory], each, label))
        return "\n".join([*lines, *edges, "}\n"])


def _array_node(number: int, shown: array, label: str) -> str:
    tip = f"array: dtype={type_name(shown.dtype)}, shape={shown.shape}, requires_grad={shown.requires_grad}"
    colour = "palegreen" if shown.requires_grad else "lightgray"
    return (
        f"\tarray{number} [label={_quoted(label)}, tooltip={_quoted(tip)}, style=filled, fillcolor={colour}];"
    )
