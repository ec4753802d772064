"""Histograms."""

from __future__ import annotations

import operator
from typing import Any

from heddle import _algorithms
from heddle.compute import _arrays
from heddle.compute.algorithms._prepared import Algorithm, preparable, prepare
from heddle.compute.iterators._base import as_input, as_output, item_dtype
from heddle.compute.typing import _Capabilities, _Sequence, _Stream


def histogram_even(
    *,
    d_samples: _Sequence,
    d_histogram: _Sequence,
    num_output_levels: int,
    lower_level: Any,
    upper_level: Any,
    num_samples: int,
    stream: _Stream = None,
) -> None:
    """Count the samples in `num_output_levels - 1` equal bins, which cover `lower_level <= x < upper_level`.

    A sample outside them is not counted.
    """
    bins, samples = operator.index(num_output_levels) - 1, as_input(d_samples)
    if bins < 1:
        raise ValueError(
            f"num_output_levels counts the bins' edges, so it must be at least 2, not {bins + 1}"
        )
    bin_of = _algorithms.even_bins(item_dtype(d_samples), bins, lower_level, upper_level)
    _algorithms.histogram(samples, as_output(d_histogram), num_samples, bins, bin_of, stream)


@preparable("histogram_even")
def _with_levels_in_arrays(
    *, h_num_output_levels: Any, h_lower_level: Any, h_upper_level: Any, **arguments: Any
) -> None:
    histogram_even(
        num_output_levels=_arrays.host_item(h_num_output_levels, "h_num_output_levels"),
        lower_level=_arrays.host_item(h_lower_level, "h_lower_level"),
        upper_level=_arrays.host_item(h_upper_level, "h_upper_level"),
        **arguments,
    )


def make_histogram_even(
    *,
    d_samples: _Sequence,
    d_histogram: _Sequence,
    h_num_output_levels: Any,
    h_lower_level: Any,
    h_upper_level: Any,
    num_samples: int,
    compute_capability: _Capabilities = None,
) -> Algorithm:
    """Prepare `histogram_even` for arguments like these. Its calls take the same `h_` arrays of one item."""
    return prepare(
        "histogram_even", d_samples, d_histogram, h_num_output_levels, h_lower_level, h_upper_level
    )
