"""Sorts, which are all stable."""

from __future__ import annotations

from enum import Enum
from typing import Any

from heddle import _algorithms, _core, _sorting
from heddle.compute.algorithms._buffers import DoubleBuffer
from heddle.compute.algorithms._prepared import Algorithm, preparable, prepare
from heddle.compute.iterators._base import IteratorBase, as_input, as_output, as_payload, item_dtype
from heddle.compute.op import bind_operator
from heddle.compute.typing import DeviceArrayLike, Operator, _Capabilities, _Sequence, _Stream


class SortOrder(Enum):
    """The direction of a radix sort or a segmented sort."""

    ASCENDING = 0
    DESCENDING = 1


def _plain_arrays(keys: Any, keys_out: Any, values: Any, values_out: Any) -> tuple[Any, ...]:
    """The same four, with each DoubleBuffer taken apart into an input and an output."""
    if values is not None and isinstance(values, DoubleBuffer) != isinstance(keys, DoubleBuffer):
        raise TypeError("the keys and the values must both be DoubleBuffers, or neither")
    if isinstance(keys, DoubleBuffer):
        keys, keys_out = keys.current(), keys.alternate()
        values, values_out = (None, None) if values is None else (values.current(), values.alternate())
    elif keys_out is None:
        raise TypeError("d_out_keys is needed, unless d_in_keys is a DoubleBuffer")
    for sequence in (keys, keys_out, values, values_out):
        if isinstance(sequence, IteratorBase):
            raise TypeError("this sort takes its keys and values in arrays: for an iterator, use merge_sort")
    return as_input(keys), as_output(keys_out), *as_payload(values, values_out, "values")


def _array_for(items: Any, count: int, stream: Any) -> Any:
    return _core.device_array(count, item_dtype(items), stream=stream)


def _stored_offsets(offsets: _Sequence, count: int, stream: Any) -> Any:
    """The sort reads offsets only from memory."""
    if not isinstance(offsets, IteratorBase):
        return as_input(offsets)
    stored = _array_for(offsets, count, stream)
    _algorithms.transform(as_input(offsets), stored, count, stream=stream)
    return stored


def _swap(*buffers: Any) -> None:
    for buffer in buffers:
        if isinstance(buffer, DoubleBuffer):
            buffer.selector = 1 - buffer.selector


@preparable("radix_sort")
def radix_sort(
    *,
    d_in_keys: DeviceArrayLike | DoubleBuffer,
    d_out_keys: DeviceArrayLike | None = None,
    d_in_values: DeviceArrayLike | DoubleBuffer | None = None,
    d_out_values: DeviceArrayLike | None = None,
    num_items: int,
    order: SortOrder,
    begin_bit: int | None = None,
    end_bit: int | None = None,
    stream: _Stream = None,
) -> None:
    """Sort numbers, and move each value with its key. Only the bits from `begin_bit` up to `end_bit` count.

    The inputs stay as they are, unless they are DoubleBuffers or are the outputs too.
    """
    is_in_outputs = _sorting.radix_sort(
        *_plain_arrays(d_in_keys, d_out_keys, d_in_values, d_out_values),
        count=num_items,
        descending=SortOrder(order) is SortOrder.DESCENDING,
        begin_bit=begin_bit or 0,
        end_bit=end_bit,
        overwrite=isinstance(d_in_keys, DoubleBuffer),
        stream=stream,
    )
    if is_in_outputs:
        _swap(d_in_keys, d_in_values)


def make_radix_sort(
    *,
    d_in_keys: DeviceArrayLike | DoubleBuffer,
    d_out_keys: DeviceArrayLike | None = None,
    d_in_values: DeviceArrayLike | DoubleBuffer | None = None,
    d_out_values: DeviceArrayLike | None = None,
    order: SortOrder,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `radix_sort` for arguments like these."""
    return prepare(
        "radix_sort", d_in_keys, d_out_keys, d_in_values, d_out_values, order=SortOrder(order).value
    )


@preparable("segmented_sort")
def segmented_sort(
    *,
    d_in_keys: DeviceArrayLike | DoubleBuffer,
    d_out_keys: DeviceArrayLike | None = None,
    d_in_values: DeviceArrayLike | DoubleBuffer | None = None,
    d_out_values: DeviceArrayLike | None = None,
    num_items: int,
    num_segments: int,
    start_offsets_in: _Sequence,
    end_offsets_in: _Sequence,
    order: SortOrder,
    stream: _Stream = None,
) -> None:
    """Sort the numbers from `start_offsets_in[k]` up to `end_offsets_in[k]`, for each segment `k`.

    Each value moves with its key. An item that is in no segment is not written.
    """
    keys, keys_out, values, values_out = _plain_arrays(d_in_keys, d_out_keys, d_in_values, d_out_values)
    if isinstance(d_in_keys, DoubleBuffer):
        keys_out, values_out = keys, values
    _sorting.segmented_sort(
        keys,
        keys_out,
        values,
        values_out,
        starts=_stored_offsets(start_offsets_in, num_segments, stream),
        ends=_stored_offsets(end_offsets_in, num_segments, stream),
        segments=num_segments,
        count=num_items,
        descending=SortOrder(order) is SortOrder.DESCENDING,
        stream=stream,
    )


def make_segmented_sort(
    *,
    d_in_keys: DeviceArrayLike | DoubleBuffer,
    d_out_keys: DeviceArrayLike | None = None,
    d_in_values: DeviceArrayLike | DoubleBuffer | None = None,
    d_out_values: DeviceArrayLike | None = None,
    start_offsets_in: _Sequence,
    end_offsets_in: _Sequence,
    order: SortOrder,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `segmented_sort` for arguments like these."""
    return prepare(
        "segmented_sort",
        d_in_keys,
        d_out_keys,
        d_in_values,
        d_out_values,
        start_offsets_in,
        end_offsets_in,
        order=SortOrder(order).value,
    )


@preparable("merge_sort")
def merge_sort(
    *,
    d_in_keys: _Sequence,
    d_in_values: _Sequence | None = None,
    d_out_keys: _Sequence,
    d_out_values: _Sequence | None = None,
    num_items: int,
    op: Operator,
    stream: _Stream = None,
) -> None:
    """Sort keys of any type, and move each value with its key. `op(a, b)` says whether `a` is before `b`."""
    keys, keys_out = as_input(d_in_keys), as_output(d_out_keys)
    values, values_out = as_payload(d_in_values, d_out_values, "values")
    moved = values_out
    if isinstance(d_out_values, IteratorBase):  # the sort moves values only in memory
        moved = _array_for(d_in_values, num_items, stream)
    _sorting.merge_sort(keys, keys_out, values, moved, less=bind_operator(op), count=num_items, stream=stream)
    if moved is not values_out:
        _algorithms.transform(moved, values_out, num_items, stream=stream)


def make_merge_sort(
    *,
    d_in_keys: _Sequence,
    d_in_values: _Sequence | None = None,
    d_out_keys: _Sequence,
    d_out_values: _Sequence | None = None,
    op: Operator,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `merge_sort` for arguments like these."""
    return prepare("merge_sort", d_in_keys, d_in_values, d_out_keys, d_out_values, op)
