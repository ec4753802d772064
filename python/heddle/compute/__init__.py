"""The API of cuda.compute: reductions, scans, selections, searches and sorts, with operators in Python."""

from heddle.compute import types as types
from heddle.compute import typing as typing
from heddle.compute._proxy import ProxyArray, ProxyValue
from heddle.compute.algorithms import (
    DoubleBuffer,
    SortOrder,
    binary_transform,
    deserialize,
    exclusive_scan,
    histogram_even,
    inclusive_scan,
    lower_bound,
    make_binary_transform,
    make_exclusive_scan,
    make_histogram_even,
    make_inclusive_scan,
    make_lower_bound,
    make_merge_sort,
    make_radix_sort,
    make_reduce_into,
    make_segmented_reduce,
    make_segmented_sort,
    make_select,
    make_three_way_partition,
    make_unary_transform,
    make_unique_by_key,
    make_upper_bound,
    merge_sort,
    radix_sort,
    reduce_into,
    segmented_reduce,
    segmented_sort,
    select,
    serialize,
    three_way_partition,
    unary_transform,
    unique_by_key,
    upper_bound,
)
from heddle.compute.algorithms._prepared import clear_all_caches
from heddle.compute.determinism import Determinism
from heddle.compute.iterators import (
    CacheModifiedInputIterator,
    ConstantIterator,
    CountingIterator,
    DiscardIterator,
    PermutationIterator,
    ReverseIterator,
    ShuffleIterator,
    TransformIterator,
    TransformOutputIterator,
    ZipIterator,
)
from heddle.compute.op import OpKind
from heddle.compute.struct import gpu_struct

__all__ = [
    "CacheModifiedInputIterator",
    "ConstantIterator",
    "CountingIterator",
    "Determinism",
    "DiscardIterator",
    "DoubleBuffer",
    "OpKind",
    "PermutationIterator",
    "ProxyArray",
    "ProxyValue",
    "ReverseIterator",
    "ShuffleIterator",
    "SortOrder",
    "TransformIterator",
    "TransformOutputIterator",
    "ZipIterator",
    "binary_transform",
    "clear_all_caches",
    "clear_pch_cache",
    "deserialize",
    "exclusive_scan",
    "gpu_struct",
    "histogram_even",
    "inclusive_scan",
    "lower_bound",
    "make_binary_transform",
    "make_exclusive_scan",
    "make_histogram_even",
    "make_inclusive_scan",
    "make_lower_bound",
    "make_merge_sort",
    "make_radix_sort",
    "make_reduce_into",
    "make_segmented_reduce",
    "make_segmented_sort",
    "make_select",
    "make_three_way_partition",
    "make_unary_transform",
    "make_unique_by_key",
    "make_upper_bound",
    "merge_sort",
    "pch_cache_dir",
    "radix_sort",
    "reduce_into",
    "segmented_reduce",
    "segmented_sort",
    "select",
    "serialize",
    "three_way_partition",
    "unary_transform",
    "unique_by_key",
    "upper_bound",
]


def pch_cache_dir() -> None:
    """None, since heddle has no precompiled headers."""


def clear_pch_cache() -> int:
    """The number of precompiled headers that were removed, which is always 0."""
    return 0
