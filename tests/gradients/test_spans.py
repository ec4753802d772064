"""A tape's spans and regions, against a search of every pair."""

import gc
import itertools

import numpy as np
import pytest

from heddle import _core, cuda
from heddle._grad.arrays import Layout
from heddle._grad.memory import Memory


def overlaps(a, b):
    return max(a.low, b.low) < min(a.high, b.high)


@pytest.mark.parametrize("allocate", [np.zeros, cuda.device_array])
def test_views_find_each_other_and_share_a_region(allocate):
    random, whole, memory = np.random.default_rng(0), allocate(400), Memory(print)
    spans = set()
    for start, length, step in zip(*random.integers((0, 0, 1), (390, 6, 4), (120, 3)).T, strict=True):
        view = whole[start : start + length * step : step][:: random.choice([1, -1])]
        assert set(memory.spans_under(view)) == {span for span in spans if overlaps(span, Layout.of(view))}
        span = memory.span_of(view)
        assert span is memory.span_of(view[::-1]) and len(span.bytes()) == span.high - span.low
        spans |= {span} if length else set()
    assert set(memory.spans()) == spans and len(memory.anchors) == 1
    assert all(a.region is b.region for a, b in itertools.combinations(spans, 2) if overlaps(a, b))
    assert all(a.high <= b.low for a, b in itertools.pairwise(memory.regions)) and len(memory.regions) > 5
    layouts = dict(enumerate(Layout.of(span.bytes()) for span in spans))
    assert list(map(len, _core.overlapping_groups(layouts))) == [len(each.spans) for each in memory.regions]
    assert memory.span_of(whole).region.floats == {whole.dtype} and len(memory.regions) == 1


def test_a_dropped_memory_lets_go_of_its_arrays():
    array, memory = cuda.device_array(4), Memory(print)
    memory.span_of(array)
    assert not _core.is_last_view(array)
    del memory
    gc.collect()
    assert _core.is_last_view(array)
