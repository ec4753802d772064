"""What all iterators share, and the one that stands for an array."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Hashable
from typing import Any, Self, SupportsIndex

import numpy as np

from heddle import _core
from heddle.compute import _arrays, types
from heddle.library import _compute

Bound = tuple[Any, ...]
"""A function of heddle.library._compute, and then its state."""

# The positions of an iterator that has no end. They leave room to add an offset in 64 bits.
ENDLESS = range(-(2**62), 2**62 - 1)


class IteratorBase:
    """A sequence that an algorithm takes in place of an array. `iterator + k` starts `k` items later."""

    def __init__(
        self,
        kind: Hashable,
        reader: Bound | None,
        writer: Bound | None = None,
        positions: range = ENDLESS,
        children: tuple[IteratorBase, ...] = (),
    ) -> None:
        self._kind, self._children = (type(self).__name__, kind), children
        self._reader, self._writer = reader, writer
        self._positions = positions  # those that may be touched
        self._origin = reader, writer, positions
        self._start, self._step = 0, 1

    def _move(self, start: int, step: int) -> None:
        """Makes position `i` mean `start + step * i` of the origin, so that moves do not nest."""
        reader, writer, positions = self._origin
        if step > 0:
            read, write = _compute.read_forwards, _compute.write_forwards
            moved = range(positions.start - start, positions.stop - start)
        else:
            read, write = _compute.read_backwards, _compute.write_backwards
            moved = range(start - positions.stop + 1, start - positions.start + 1)
        self._start, self._step = start, step
        self._reader, self._writer = reader and (read, reader, start), writer and (write, writer, start)
        self._positions = ENDLESS if positions is ENDLESS else moved

    def __add__(self, offset: SupportsIndex) -> Self:
        moved = copy.copy(self)
        moved._move(self._start + self._step * operator.index(offset), self._step)
        return moved

    __radd__ = advance = __add__

    def __sub__(self, offset: SupportsIndex) -> Self:
        return self + -operator.index(offset)

    @property
    def kind(self) -> Hashable:
        """It is equal for iterators that differ only in their numbers and in their arrays' memory."""
        return self._kind

    @property
    def children(self) -> tuple[IteratorBase, ...]:
        """The iterators that this one is made of."""
        return self._children

    @property
    def is_input_iterator(self) -> bool:
        return self._reader is not None

    @property
    def is_output_iterator(self) -> bool:
        return self._writer is not None

    @functools.cached_property
    def value_type(self) -> types.TypeDescriptor:
        """The type of its items."""
        return self._find_value_type()

    def _find_value_type(self) -> types.TypeDescriptor:
        return self._children[0].value_type

    def _as_input(self) -> Bound:
        if self._reader is None:
            raise ValueError(f"this {type(self).__name__} cannot be read, so it cannot be an input")
        return self._reader[0], self._length(), *self._reader[1:]

    def _as_output(self) -> Bound:
        if self._writer is None:
            raise ValueError(f"this {type(self).__name__} cannot be written, so it cannot be an output")
        return self._writer[0], self._length(), *self._writer[1:]

    def _length(self) -> int | None:
        positions = self._positions
        return None if positions is ENDLESS else positions.stop if 0 in positions else 0


class ArrayIterator(IteratorBase):
    """An array's items, in the order in which an algorithm takes them."""

    def __init__(self, array: Any) -> None:
        array = _arrays.in_memory_order(array)
        view = _core.as_cuda_array(array, sync=False)
        if view.ndim != 1 and view.is_c_contiguous():
            array = _core.as_cuda_array(array).reshape(view.size)
        self._dtype = view.dtype
        reader, writer = (_compute.read_array, array), (_compute.write_array, array)
        super().__init__(view.dtype, reader, writer, range(view.size))

    def _find_value_type(self) -> types.TypeDescriptor:
        return types.from_numpy_dtype(self._dtype)


def as_iterator(sequence: Any) -> IteratorBase:
    return sequence if isinstance(sequence, IteratorBase) else ArrayIterator(sequence)


def as_input(sequence: Any) -> Any:
    """An array or an iterator, as the algorithms take it."""
    return sequence._as_input() if isinstance(sequence, IteratorBase) else _arrays.in_memory_order(sequence)


def as_output(sequence: Any) -> Any:
    return sequence._as_output() if isinstance(sequence, IteratorBase) else _arrays.in_memory_order(sequence)


def item_dtype(sequence: Any) -> np.dtype[Any]:
    return sequence.value_type.dtype if isinstance(sequence, IteratorBase) else _arrays.dtype_of(sequence)


def as_payload(source: Any, target: Any, name: str) -> tuple[Any, Any]:
    """The input and the output for what goes along with keys, of which there may be none."""
    if (source is None) != (target is None):
        raise ValueError(f"give both an input and an output for the {name}, or neither")
    return (None, None) if source is None else (as_input(source), as_output(target))
