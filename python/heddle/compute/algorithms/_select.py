"""The algorithms that keep some of their items."""

from __future__ import annotations

from heddle import _algorithms
from heddle.compute.algorithms._prepared import Algorithm, preparable, prepare
from heddle.compute.iterators._base import as_input, as_output, as_payload
from heddle.compute.op import bind_operator
from heddle.compute.typing import Operator, _Capabilities, _Sequence, _Stream


@preparable("select")
def select(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    d_num_selected_out: _Sequence,
    cond: Operator,
    num_items: int,
    stream: _Stream = None,
) -> None:
    """Copy the items for which `cond` is true, in their order, and count them in `d_num_selected_out[0]`."""
    count = as_output(d_num_selected_out)
    _algorithms.select(as_input(d_in), as_output(d_out), count, num_items, bind_operator(cond), stream=stream)


def make_select(
    *,
    d_in: _Sequence,
    d_out: _Sequence,
    d_num_selected_out: _Sequence,
    cond: Operator,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `select` for arguments like these."""
    return prepare("select", d_in, d_out, d_num_selected_out, cond)


@preparable("three_way_partition")
def three_way_partition(
    *,
    d_in: _Sequence,
    d_first_part_out: _Sequence,
    d_second_part_out: _Sequence,
    d_unselected_out: _Sequence,
    d_num_selected_out: _Sequence,
    select_first_part_op: Operator,
    select_second_part_op: Operator,
    num_items: int,
    stream: _Stream = None,
) -> None:
    """Split the items, in order, into those that the first test takes, the second's, and the rest.

    The sizes of the first two parts go to `d_num_selected_out[0]` and `d_num_selected_out[1]`.
    """
    first, second, rest = map(as_output, (d_first_part_out, d_second_part_out, d_unselected_out))
    is_first, is_second = bind_operator(select_first_part_op), bind_operator(select_second_part_op)
    counts = as_output(d_num_selected_out)
    _algorithms.partition(as_input(d_in), first, second, rest, counts, num_items, is_first, is_second, stream)


def make_three_way_partition(
    *,
    d_in: _Sequence,
    d_first_part_out: _Sequence,
    d_second_part_out: _Sequence,
    d_unselected_out: _Sequence,
    d_num_selected_out: _Sequence,
    select_first_part_op: Operator,
    select_second_part_op: Operator,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `three_way_partition` for arguments like these."""
    return prepare(
        "three_way_partition",
        d_in,
        d_first_part_out,
        d_second_part_out,
        d_unselected_out,
        d_num_selected_out,
        select_first_part_op,
        select_second_part_op,
    )


@preparable("unique_by_key")
def unique_by_key(
    *,
    d_in_keys: _Sequence,
    d_in_items: _Sequence | None,
    d_out_keys: _Sequence,
    d_out_items: _Sequence | None,
    d_out_num_selected: _Sequence,
    op: Operator,
    num_items: int,
    stream: _Stream = None,
) -> None:
    """Copy the first key of each run of neighbours that `op` finds equal, and its item.

    The number of runs goes to `d_out_num_selected[0]`. Both arguments for the items may be None.
    """
    keys, keys_out, count = as_input(d_in_keys), as_output(d_out_keys), as_output(d_out_num_selected)
    items, items_out = as_payload(d_in_items, d_out_items, "items")
    _algorithms.unique_by_key(keys, items, keys_out, items_out, count, num_items, bind_operator(op), stream)


def make_unique_by_key(
    *,
    d_in_keys: _Sequence,
    d_in_items: _Sequence | None,
    d_out_keys: _Sequence,
    d_out_items: _Sequence | None,
    d_out_num_selected: _Sequence,
    op: Operator,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `unique_by_key` for arguments like these."""
    return prepare("unique_by_key", d_in_keys, d_in_items, d_out_keys, d_out_items, d_out_num_selected, op)
