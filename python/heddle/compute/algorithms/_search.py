"""Binary searches."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from heddle import _algorithms
from heddle.compute import _arrays
from heddle.compute.algorithms._prepared import Algorithm, preparable, prepare
from heddle.compute.iterators._base import IteratorBase, as_input, as_output, item_dtype
from heddle.compute.op import OpKind, bind_operator
from heddle.compute.typing import Operator, _Capabilities, _Sequence, _Stream
from heddle.library._algorithms import less_with_nan_last


def _as_positions(output: _Sequence, count: int) -> Any:
    """Refuses an array in which a position would wrap around or be rounded."""
    found = as_output(output)
    if not isinstance(output, IteratorBase):
        dtype = _arrays.dtype_of(output)
        if dtype.kind not in "iu":
            raise TypeError(
                f"d_out holds positions, so its type must be a signed or unsigned integer, not {dtype}"
            )
        if operator.index(count) > np.iinfo(dtype).max:
            raise ValueError(f"d_out has the type {dtype}, which cannot hold positions up to {count}")
    return found


def _order(comp: Operator | None, data: _Sequence) -> Any:
    if comp is None and item_dtype(data).kind in "fmM":
        return less_with_nan_last
    return bind_operator(OpKind.LESS if comp is None else comp)


@preparable("lower_bound", takes_storage=False)
def lower_bound(
    *,
    d_data: _Sequence,
    num_items: int,
    d_values: _Sequence,
    num_values: int,
    d_out: _Sequence,
    comp: Operator | None = None,
    stream: _Stream = None,
) -> None:
    """Store in `d_out[i]` the first position at which `d_values[i]` could go into the sorted `d_data`.

    `comp` is the order of `d_data`, and by default is `<`, with NaN last as after a sort.
    """
    output, less = _as_positions(d_out, num_items), _order(comp, d_data)
    _algorithms.lower_bound(as_input(d_data), num_items, as_input(d_values), num_values, output, less, stream)


def make_lower_bound(
    *,
    d_data: _Sequence,
    d_values: _Sequence,
    d_out: _Sequence,
    comp: Operator | None = None,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `lower_bound` for arguments like these."""
    return prepare("lower_bound", d_data, d_values, d_out, comp)


@preparable("upper_bound", takes_storage=False)
def upper_bound(
    *,
    d_data: _Sequence,
    num_items: int,
    d_values: _Sequence,
    num_values: int,
    d_out: _Sequence,
    comp: Operator | None = None,
    stream: _Stream = None,
) -> None:
    """Store in `d_out[i]` the last position at which `d_values[i]` could go into the sorted `d_data`.

    `comp` is the order of `d_data`, and by default is `<`, with NaN last as after a sort.
    """
    output, less = _as_positions(d_out, num_items), _order(comp, d_data)
    _algorithms.upper_bound(as_input(d_data), num_items, as_input(d_values), num_values, output, less, stream)


def make_upper_bound(
    *,
    d_data: _Sequence,
    d_values: _Sequence,
    d_out: _Sequence,
    comp: Operator | None = None,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `upper_bound` for arguments like these."""
    return prepare("upper_bound", d_data, d_values, d_out, comp)
