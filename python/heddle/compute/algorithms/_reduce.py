"""Reductions and scans."""

from __future__ import annotations

from typing import Any

import numpy as np

from heddle import _algorithms
from heddle.compute import _arrays, _captures, struct
from heddle.compute.algorithms._prepared import Algorithm, preparable, prepare
from heddle.compute.determinism import Determinism
from heddle.compute.iterators._base import IteratorBase, as_input, as_output
from heddle.compute.op import bind_operator
from heddle.compute.typing import Operator, _Capabilities, _Sequence, _Stream


def _as_initial(value: Any, name: str) -> Any:
    if value is None:
        return None
    if isinstance(value, IteratorBase) or _captures.is_array(value):
        return as_input(value)
    item = _arrays.host_item(value, name)
    return _algorithms.constant(item) if type(item) is np.void else item


def _check_records(total: Any, **sequences: Any) -> None:
    """cuda.compute refuses these, since an array of other records is more often a slip than a conversion."""
    for name, sequence in sequences.items():
        if _captures.is_array(sequence) and (dtype := _arrays.dtype_of(sequence)) != total:
            raise TypeError(f"reduce_into dtype mismatch: {name} dtype {dtype}, but h_init has {total}")


@preparable("reduce_into")
def reduce_into(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    num_items: int,
    op: Operator,
    h_init: Any = None,
    stream: _Stream = None,
    determinism: Determinism = Determinism.RUN_TO_RUN,
) -> None:
    """Join `h_init` and the first `num_items` items with `op`, in their order, into `d_out[0]`.

    `op` must be associative. The items are first converted to the type of `h_init`.
    """
    if type(determinism) is not Determinism:
        Determinism(determinism)  # each of them gets the same sum, whose order depends only on `num_items`
    initial = _as_initial(h_init, "h_init")
    if struct.is_struct_class(type(h_init)):
        _check_records(h_init.dtype, input=d_in, output=d_out)
    _algorithms.reduce(
        as_input(d_in), as_output(d_out), num_items, bind_operator(op), initial, initial, stream
    )


def make_reduce_into(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    op: Operator,
    h_init: Any = None,
    determinism: Determinism = Determinism.RUN_TO_RUN,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `reduce_into` for arguments like these."""
    return prepare("reduce_into", d_in, d_out, op, h_init, determinism=Determinism(determinism))


@preparable("segmented_reduce")
def segmented_reduce(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    num_segments: int,
    start_offsets_in: _Sequence,
    end_offsets_in: _Sequence,
    op: Operator,
    h_init: Any,
    max_segment_size: int | None = None,
    stream: _Stream = None,
) -> None:
    """Reduce `d_in[start_offsets_in[k] : end_offsets_in[k]]` into `d_out[k]`, for each segment `k`.

    An empty segment gives `h_init`. `max_segment_size` is a hint that heddle does not need.
    """
    initial = _as_initial(h_init, "h_init")
    starts, ends = as_input(start_offsets_in), as_input(end_offsets_in)
    _algorithms.segmented_reduce(
        as_input(d_in),
        as_output(d_out),
        num_segments,
        starts,
        ends,
        bind_operator(op),
        initial,
        initial,
        stream,
    )


def make_segmented_reduce(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    start_offsets_in: _Sequence,
    end_offsets_in: _Sequence,
    op: Operator,
    h_init: Any,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `segmented_reduce` for arguments like these."""
    return prepare("segmented_reduce", d_in, d_out, start_offsets_in, end_offsets_in, op, h_init)


@preparable("inclusive_scan")
def inclusive_scan(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    op: Operator,
    init_value: Any = None,
    num_items: int,
    stream: _Stream = None,
) -> None:
    """Store in `d_out[i]` the reduction of `init_value` and of the items up to and including `d_in[i]`.

    `init_value` may be a device array, which is read when the scan runs.
    """
    initial = _as_initial(init_value, "init_value")
    _algorithms.inclusive_scan(
        as_input(d_in), as_output(d_out), num_items, bind_operator(op), initial, initial, stream
    )


def make_inclusive_scan(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    op: Operator,
    init_value: Any = None,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `inclusive_scan` for arguments like these."""
    return prepare("inclusive_scan", d_in, d_out, op, init_value)


@preparable("exclusive_scan")
def exclusive_scan(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    op: Operator,
    init_value: Any,
    num_items: int,
    stream: _Stream = None,
) -> None:
    """Store in `d_out[i]` the reduction of `init_value` and of the items before `d_in[i]`.

    `init_value` may be a device array, which is read when the scan runs.
    """
    if init_value is None:
        raise ValueError("an exclusive scan needs an init_value, which is its first result")
    initial = _as_initial(init_value, "init_value")
    _algorithms.exclusive_scan(
        as_input(d_in), as_output(d_out), num_items, bind_operator(op), initial, initial, stream
    )


def make_exclusive_scan(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    op: Operator,
    init_value: Any,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `exclusive_scan` for arguments like these."""
    return prepare("exclusive_scan", d_in, d_out, op, init_value)
