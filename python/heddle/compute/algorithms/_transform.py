"""A function applied to each item."""

from __future__ import annotations

from heddle import _algorithms
from heddle.compute.algorithms._prepared import Algorithm, preparable, prepare
from heddle.compute.iterators._base import as_input, as_output
from heddle.compute.op import bind_operator
from heddle.compute.typing import Operator, _Capabilities, _Sequence, _Stream


@preparable("unary_transform", takes_storage=False)
def unary_transform(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    op: Operator,
    num_items: int,
    stream: _Stream = None,
) -> None:
    """Store `op(d_in[i])` in `d_out[i]`."""
    _algorithms.transform(as_input(d_in), as_output(d_out), num_items, bind_operator(op), stream=stream)


def make_unary_transform(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    op: Operator,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `unary_transform` for arguments like these."""
    return prepare("unary_transform", d_in, d_out, op)


@preparable("binary_transform", takes_storage=False)
def binary_transform(
    *,
    d_in1: _Sequence,
    d_in2: _Sequence,
    d_out: _Sequence,
    op: Operator,
    num_items: int,
    stream: _Stream = None,
) -> None:
    """Store `op(d_in1[i], d_in2[i])` in `d_out[i]`."""
    _algorithms.transform(
        as_input(d_in1), as_output(d_out), num_items, bind_operator(op), as_input(d_in2), stream
    )


def make_binary_transform(
    *,
    d_in1: _Sequence,
    d_in2: _Sequence,
    d_out: _Sequence,
    op: Operator,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `binary_transform` for arguments like these."""
    return prepare("binary_transform", d_in1, d_in2, d_out, op)
