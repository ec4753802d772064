"""The shape and strides of a StridedMemoryView, as a value that can be sliced and reshaped by itself.

A view makes its layout only when asked for it, so nothing here is on the way to a kernel.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex

_MAX_DIMS = 32
_LIMIT = 2**63

_Order = str | Sequence[int]
_Key = SupportsIndex | slice


def _integers(values: Iterable[SupportsIndex]) -> tuple[int, ...]:
    return tuple(map(operator.index, values))


def _axis(axis: int, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise ValueError(f"Invalid axis: {axis} is out of range for {ndim} dimensions")
    return axis % ndim


def _permutation(order: Sequence[int], ndim: int) -> list[int]:
    axes = [_axis(axis, ndim) for axis in order]
    if sorted(axes) != list(range(ndim)):
        raise ValueError(f"{tuple(order)} is not a permutation of {ndim} axes")
    return axes


def _dense_strides(shape: Sequence[int], slowest_first: Iterable[int]) -> tuple[int, ...]:
    strides, step = [0] * len(shape), 0 if 0 in shape else 1
    for axis in reversed(list(slowest_first)):
        strides[axis] = step
        step *= shape[axis]
    return tuple(strides)


class _StridedLayout:
    """Strides and offsets count items, not bytes. Strides of None mean C order."""

    __slots__ = ("_itemsize", "_offset", "_shape", "_steps", "_strides")

    def __init__(
        self, shape: Iterable[int], strides: Iterable[int] | None, itemsize: int, divide_strides: bool = False
    ) -> None:
        self._shape, self._itemsize, self._offset = _integers(shape), operator.index(itemsize), 0
        self._strides = None if strides is None else _integers(strides)
        if self._itemsize <= 0:
            raise ValueError(f"itemsize must be positive, got {itemsize}")
        if self.ndim > _MAX_DIMS:
            raise ValueError(f"a layout has at most {_MAX_DIMS} dimensions, got {self.ndim}")
        if any(length < 0 for length in self._shape):
            raise ValueError(f"Extents must be non-negative, got {self._shape}")
        if self._strides is not None and len(self._strides) != self.ndim:
            raise ValueError(f"Strides, if provided, must have the same length as shape, got {self._strides}")
        if self._strides is not None and divide_strides:
            if any(stride % self._itemsize for stride in self._strides):
                raise ValueError("strides must be divisible by itemsize")
            self._strides = tuple(stride // self._itemsize for stride in self._strides)
        self._steps = (
            _dense_strides(self._shape, range(self.ndim)) if strides is None else self._strides or ()
        )
        reach = sum(abs(step) * length for length, step in self._axes())
        if max(reach, self.volume, *self._shape, 1) * self._itemsize >= _LIMIT:
            raise OverflowError(f"a layout of shape {self._shape} is too large to address")

    @classmethod
    def dense(cls, shape: Iterable[int], itemsize: int, stride_order: _Order = "C") -> _StridedLayout:
        """A layout with no gaps. `stride_order` is "C", "F", or the axes from slowest to fastest."""
        shape = _integers(shape)
        if not isinstance(stride_order, str):
            order = _permutation(stride_order, len(shape))
        elif stride_order in ("C", "F"):
            order = sorted(range(len(shape)), reverse=stride_order == "F")
        else:
            raise ValueError(f"The stride_order must be 'C', 'F' or a permutation, got {stride_order!r}")
        return cls(shape, _dense_strides(shape, order), itemsize)

    @classmethod
    def dense_like(cls, other: _StridedLayout, stride_order: _Order = "K") -> _StridedLayout:
        """As `dense`, with the shape of `other`. "K" keeps the order of its strides."""
        return cls.dense(
            other.shape, other.itemsize, other.stride_order if stride_order == "K" else stride_order
        )

    def to_dense(self, stride_order: _Order = "K") -> _StridedLayout:
        return self.dense_like(self, stride_order)

    def _axes(self) -> list[tuple[int, int]]:
        return list(zip(self._shape, self._steps, strict=True))

    def _with(self, axes: Sequence[tuple[int, int]], offset: int = 0, itemsize: int = 0) -> _StridedLayout:
        """A layout with those lengths and strides, which starts `offset` items further on."""
        result = _StridedLayout([n for n, _ in axes], [step for _, step in axes], itemsize or self._itemsize)
        result._offset = (self._offset + offset) * self._itemsize // result._itemsize
        return result

    def _identity(self) -> tuple[object, ...]:
        return self._shape, self._steps, self._itemsize, self._offset

    def __eq__(self, other: object) -> bool:
        return self._identity() == other._identity() if isinstance(other, _StridedLayout) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        offset = f", _slice_offset={self._offset}" if self._offset else ""
        return (
            f"_StridedLayout(shape={self._shape}, strides={self._strides}, itemsize={self._itemsize}{offset})"
        )

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def strides(self) -> tuple[int, ...] | None:
        return self._strides

    @property
    def strides_in_bytes(self) -> tuple[int, ...] | None:
        return None if self._strides is None else tuple(step * self._itemsize for step in self._strides)

    @property
    def itemsize(self) -> int:
        return self._itemsize

    @property
    def volume(self) -> int:
        return math.prod(self._shape)

    @property
    def slice_offset(self) -> int:
        """Where element [0, ..., 0] lies, counted from where it lay before any slicing."""
        return self._offset

    @property
    def slice_offset_in_bytes(self) -> int:
        return self._offset * self._itemsize

    @property
    def stride_order(self) -> tuple[int, ...]:
        """The axes, from the largest stride to the smallest."""
        return tuple(sorted(range(self.ndim), key=lambda axis: (-abs(self._steps[axis]), -self._shape[axis])))

    def _is_packed(self, order: Iterable[int]) -> bool:
        packed = zip(self._axes(), _dense_strides(self._shape, order), strict=True)
        return self.volume == 0 or all(length == 1 or step == wanted for (length, step), wanted in packed)

    @property
    def is_contiguous_c(self) -> bool:
        return self._is_packed(range(self.ndim))

    @property
    def is_contiguous_f(self) -> bool:
        return self._is_packed(reversed(range(self.ndim)))

    @property
    def is_contiguous_any(self) -> bool:
        return self._is_packed(self.stride_order)

    @property
    def is_dense(self) -> bool:
        return self._offset == 0 and self.is_contiguous_any

    @property
    def is_unique(self) -> bool:
        """True if no two elements share memory. Axes that interleave give False, even if none do."""
        reach = 0
        for axis in reversed(self.stride_order):
            length, step = self._shape[axis], abs(self._steps[axis])
            if length > 1 and step <= reach:
                return self.volume == 0
            reach += (length - 1) * step
        return True

    @property
    def offset_bounds(self) -> tuple[int, int]:
        """The offsets of the lowest and the highest element; (0, -1) if there are none."""
        if self.volume == 0:
            return 0, -1
        ends = [(length - 1) * step for length, step in self._axes()]
        return self._offset + sum(min(end, 0) for end in ends), self._offset + sum(
            max(end, 0) for end in ends
        )

    @property
    def min_offset(self) -> int:
        return self.offset_bounds[0]

    @property
    def max_offset(self) -> int:
        return self.offset_bounds[1]

    def required_size_in_bytes(self) -> int:
        """The size of the smallest buffer that holds every element."""
        low, high = self.offset_bounds
        if low < 0:
            raise ValueError(f"no buffer can hold {self}, which reaches the negative offset {low}")
        return (high + 1) * self._itemsize

    def sliced(self, slices: _Key | tuple[_Key, ...]) -> _StridedLayout:
        keys = slices if isinstance(slices, tuple) else (slices,)
        if len(keys) > self.ndim:
            raise ValueError(f"The number of slices ({len(keys)}) is greater than the number of dimensions")
        axes, offset = [], 0
        for key, (length, step) in zip(keys, self._axes(), strict=False):
            if isinstance(key, slice):
                taken = range(length)[key]
                axes.append((len(taken), step * taken.step if taken else step))
                offset += step * taken.start if taken else 0
            elif -length <= operator.index(key) < length:
                offset += step * (operator.index(key) % length)
            else:
                raise ValueError(f"Invalid index: {key} is out of range for an axis of length {length}")
        return self._with(axes + self._axes()[len(keys) :], offset)

    __getitem__ = sliced
    __iter__ = None  # or Python would try to iterate by __getitem__

    def permuted(self, axis_order: Sequence[int]) -> _StridedLayout:
        axes = self._axes()
        return self._with([axes[axis] for axis in _permutation(axis_order, self.ndim)])

    def squeezed(self) -> _StridedLayout:
        """Drops the axes of length 1. An empty layout keeps one axis."""
        return self._with([axis for axis in self._axes() if axis[0] != 1] if self.volume else [(0, 0)])

    def unsqueezed(self, axis: int | Sequence[int]) -> _StridedLayout:
        """Adds axes of length 1, at those places in the result."""
        given = axis if isinstance(axis, Sequence) else (axis,)
        places = {_axis(place, self.ndim + len(given)) for place in given}
        if len(places) != len(given):
            raise ValueError(f"the axes {axis} are not unique")
        axes = self._axes()
        for place in sorted(places):
            axes.insert(place, (1, math.prod(axes[place]) if place < len(axes) else 1))
        return self._with(axes)

    def broadcast_to(self, shape: Iterable[int]) -> _StridedLayout:
        shape = _integers(shape)
        axes = [(1, 0)] * (len(shape) - self.ndim) + self._axes()
        if len(axes) > len(shape) or any(
            old not in (1, new) for (old, _), new in zip(axes, shape, strict=True)
        ):
            raise ValueError(f"the shape {self._shape} cannot be broadcast to {shape}")
        return self._with(
            [(new, step if old == new else 0) for (old, step), new in zip(axes, shape, strict=True)]
        )

    def _merged(self, mask: int) -> tuple[list[tuple[int, int]], int]:
        """Joins each axis in `mask` to the one before it, where one stride serves both, and says which."""
        axes, joined = self._axes()[:1], 0
        for axis, (length, step) in enumerate(self._axes()[1:], 1):
            outer_length, outer_step = axes[-1]
            fits = 1 in (length, outer_length) or outer_step == length * step or self.volume == 0
            if fits and mask >> axis & 1:
                axes[-1] = outer_length * length, outer_step if length == 1 else step
                joined |= 1 << axis
            else:
                axes.append((length, step))
        return axes, joined

    def flattened_axis_mask(self) -> int:
        """Bit i is set if `flattened` can join axis i to the one before it."""
        return self._merged(-1)[1]

    def flattened(self, start_axis: int = 0, end_axis: int = -1, mask: int | None = None) -> _StridedLayout:
        """Joins what axes it can: those from `start_axis` to `end_axis` inclusive, or those in `mask`."""
        if self.ndim == 0:
            return self._with([(1, 1)])
        if mask is None:
            first, last = _axis(start_axis, self.ndim), _axis(end_axis, self.ndim)
            mask = sum(1 << axis for axis in range(first + 1, last + 1))
        return self._with(self._merged(mask)[0])

    def reshaped(self, shape: Iterable[int]) -> _StridedLayout:
        """The same elements in C order, if strides can express that. One length may be -1."""
        lengths = list(_integers(shape))
        refusal = ValueError(f"cannot reshape {self} to {tuple(lengths)}")
        if lengths.count(-1) == 1 and (known := -math.prod(lengths)) > 0:
            lengths[lengths.index(-1)] = self.volume // known
        if math.prod(lengths) != self.volume or min(lengths, default=0) < 0:
            raise refusal
        if self.volume == 0:
            return self._with([(length, 0) for length in lengths])
        runs, axes, left, step = self._merged(-1)[0], [], 1, 1
        for length in reversed(lengths):
            if left == 1 and length != 1:
                left, step = runs.pop()
            if left % length:
                raise refusal
            axes.append((length, step))
            left, step = left // length, step * length
        return self._with(axes[::-1])

    def _why_not_repacked(self, itemsize: int, data_ptr: int, axis: int) -> str | None:
        axes = self._axes()
        length, step = axes.pop(axis)
        if itemsize <= 0 or max(itemsize, self._itemsize) % min(itemsize, self._itemsize):
            return "one item size must be a multiple of the other"
        if length == 0 or step != 1:
            return f"axis {axis} must have a stride of 1, and not be empty"
        counts = [length, self._offset, *(other for _, other in axes)]
        if any(count * self._itemsize % itemsize for count in counts):
            return f"the length of axis {axis}, the other strides and the offset must hold whole items"
        if itemsize > self._itemsize and data_ptr % itemsize:
            return "the data must be aligned to it"
        return None

    def repacked(
        self, itemsize: int, data_ptr: int = 0, axis: int = -1, keep_dim: bool = True
    ) -> _StridedLayout:
        """The same bytes as items of another size, split or joined along `axis`."""
        if itemsize == self._itemsize:
            return self
        axis = _axis(axis, self.ndim)
        if reason := self._why_not_repacked(itemsize, data_ptr, axis):
            raise ValueError(f"cannot repack {self} to an itemsize of {itemsize}: {reason}")
        axes = [(length, step * self._itemsize // itemsize) for length, step in self._axes()]
        axes[axis] = self._shape[axis] * self._itemsize // itemsize, 1
        if not keep_dim and axes[axis][0] == 1:
            del axes[axis]
        return self._with(axes, itemsize=itemsize)

    def max_compatible_itemsize(self, max_itemsize: int = 16, data_ptr: int = 0, axis: int = -1) -> int:
        """The largest size up to `max_itemsize` that `repacked` takes, among this one's doubles."""
        if max_itemsize < self._itemsize:
            raise ValueError(f"max_itemsize {max_itemsize} is less than the itemsize {self._itemsize}")
        size, axis = self._itemsize, _axis(axis, self.ndim)
        while 2 * size <= max_itemsize and not self._why_not_repacked(2 * size, data_ptr, axis):
            size *= 2
        return size
