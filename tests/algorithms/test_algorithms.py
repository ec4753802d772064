"""Each algorithm against NumPy, at sizes on both sides of a warp's, a tile's and a part's."""

import operator
import os

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from heddle import _algorithms as algorithms
from heddle import cuda

EXAMPLES = int(os.environ.get("HEDDLE_TEST_PROGRAMS", 30))
quick = settings(max_examples=EXAMPLES, deadline=None, derandomize=True, database=None)

EDGES = [1, 16, 32, 128, 256, 1024, 2048, 4096, 8192, 16384, 65536, 32 * 4096, 32 * 8192, 33 * 8192]
sizes = st.builds(lambda edge, change: max(0, edge + change), st.sampled_from(EDGES), st.integers(-2, 2))
sizes |= st.integers(0, 300_000)
generators = st.integers(0, 2**32).map(np.random.default_rng)

# The map x -> scale * x + shift. Composing them is associative and exact, but does not commute.
AFFINE = np.dtype([("scale", "u4"), ("shift", "u4")])


def compose(first, second):
    return first.scale * second.scale, first["shift"] * second["scale"] + second.shift


def random_maps(rng, n):
    maps = rng.integers(0, 2**32, 2 * n, np.uint32).view(AFFINE)
    maps["scale"] |= 1
    return maps


def running_composition(maps):
    scale, shift = maps["scale"].copy(), maps["shift"].copy()
    for distance in 2 ** np.arange(len(maps).bit_length()):
        shift[distance:] = shift[:-distance] * scale[distance:] + shift[distance:]
        scale[distance:] = scale[:-distance] * scale[distance:]
    return np.rec.fromarrays([scale, shift], AFFINE).view(np.ndarray).view(AFFINE)


def blank(n, dtype):
    """Every byte is set, so that an item that was not written shows."""
    return cuda.to_device(np.full(n * np.dtype(dtype).itemsize, 0x55, np.uint8).view(dtype))


def assert_starts_with(output, expected):
    found = output.copy_to_host()
    assert_array_equal(found[: len(expected)], expected)
    assert (found[len(expected) :].view(np.uint8) == 0x55).all()


@quick
@given(generators, sizes)
def test_reduce_keeps_the_order(rng, n):
    maps, out = random_maps(rng, n + 1), blank(2, AFFINE)
    algorithms.reduce(cuda.to_device(maps[1:]), out, n, compose, algorithms.constant(maps[0]))
    assert_starts_with(out, running_composition(maps)[-1:])


@quick
@given(generators, sizes, st.integers(0, 1))
def test_reduce_in_a_wider_type(rng, n, skipped):
    items, out = rng.integers(-128, 128, n + 2, np.int8), blank(1, "i8")
    algorithms.reduce(cuda.to_device(items)[skipped:], out, n + 1, operator.add, like=np.int64(0))
    assert out[0] == items[skipped : skipped + n + 1].sum()


@quick
@given(generators, sizes)
def test_inclusive_scan_keeps_the_order(rng, n):
    maps, out = random_maps(rng, n), blank(n + 3, AFFINE)
    algorithms.inclusive_scan(cuda.to_device(maps), out, n, compose)
    assert_starts_with(out, running_composition(maps))


@quick
@given(generators, sizes)
def test_exclusive_scan_in_place_from_a_value_on_the_device(rng, n):
    maps = random_maps(rng, n + 1)
    items = cuda.to_device(maps[1:])
    algorithms.exclusive_scan(items, items, n, compose, cuda.to_device(maps[:1]))
    assert_array_equal(items.copy_to_host(), running_composition(maps)[:-1])


@quick
@given(generators, sizes, st.integers(0, 1))
def test_inclusive_scan_from_an_initial_value(rng, n, skipped):
    items, out = rng.integers(-99, 99, n + 1, np.int32), blank(n + 5, "i4")
    algorithms.inclusive_scan(cuda.to_device(items)[skipped:], out[skipped:], n, operator.add, 7)
    assert_starts_with(out[skipped:], 7 + items[skipped : skipped + n].cumsum())


@quick
@given(generators, st.sampled_from([0, 1, 3, 40, 300, 1025, 5000, 40_000]), st.integers(0, 19))
@example(np.random.default_rng(0), 3, 19)
@example(np.random.default_rng(0), 40, 19)
@example(np.random.default_rng(0), 5000, 19)
def test_segments_of_mixed_lengths_that_overlap(rng, segments, longest_bits):
    maps = random_maps(rng, 2**longest_bits + 999)
    longest = min(2**longest_bits, 20_000_000 // (segments + 1))
    lengths = rng.integers(0, longest + 1, segments) >> rng.integers(0, 4, segments) ** 2
    lengths[segments // 2 :][:1] = 2**longest_bits
    starts = rng.integers(0, len(maps) - lengths + 1)
    out, offsets = blank(segments + 1, AFFINE), map(cuda.to_device, (starts, np.uint32(starts + lengths)))
    algorithms.segmented_reduce(cuda.to_device(maps), out, segments, *offsets, compose, (1, 0))

    # A segment's map is the one that takes the composition before it to the one at its end.
    running = running_composition(np.concatenate([np.array([(1, 0)], AFFINE), maps]))
    found, before, after = out.copy_to_host(), running[starts], running[starts + lengths]
    assert_array_equal(before["scale"] * found["scale"][:-1], after["scale"])
    assert_array_equal(before["shift"] * found["scale"][:-1] + found["shift"][:-1], after["shift"])
    assert found[-1]["scale"] == 0x55555555


@quick
@given(generators, sizes, st.integers(1, 3000) | st.just(10**6))
def test_segments_without_an_initial_value(rng, n, longest):
    items = rng.integers(-99, 99, n + 1, np.int32)
    offsets = np.unique(np.r_[0, rng.integers(0, n + 1, n // longest), n + 1])
    out, edges = blank(len(offsets), "i4"), cuda.to_device(offsets)
    algorithms.segmented_reduce(cuda.to_device(items), out, len(offsets) - 1, edges, edges[1:], operator.add)
    assert_starts_with(out, np.add.reduceat(items, offsets[:-1]))


def is_below(item, limit):
    return item < limit


shares = st.sampled_from([0, 0.001, 0.5, 0.999, 1]).map(np.float32)


@quick
@given(generators, sizes, shares)
def test_select(rng, n, share):
    items, out, count = rng.random(n, np.float32), blank(n + 1, "f4"), blank(2, "i4")
    algorithms.select(cuda.to_device(items), out, count, n, (is_below, share))
    assert_starts_with(out, items[items < share])
    assert_starts_with(count, [(items < share).sum()])


def position(i):
    return i


@quick
@given(generators, sizes, shares)
def test_select_positions_by_flags_into_an_output_that_just_fits(rng, n, share):
    flags = rng.random(n) < share
    out, count = blank(flags.sum(), "i8"), blank(1, "i8")
    algorithms.select((position, None), out, count, n, flags=cuda.to_device(flags))
    assert_starts_with(out, np.flatnonzero(flags))


@quick
@given(generators, sizes, shares, shares)
def test_partition(rng, n, low, high):
    items, counts = rng.random(n, np.float32), blank(3, "u8")
    outputs = [blank(n + 1, "f4") for _ in range(3)]
    algorithms.partition(cuda.to_device(items), *outputs, counts, n, (is_below, low), (is_below, high))
    first = items < low
    second = ~first & (items < high)
    for output, chosen in zip(outputs, (first, second, ~first & ~second), strict=True):
        assert_starts_with(output, items[chosen])
    assert_starts_with(counts, [first.sum(), second.sum()])


def random_runs(rng, n, share):
    """The keys, and the position of each run's head."""
    keys = (rng.random(n) < share).cumsum().astype(np.int16) % 5
    return keys, np.flatnonzero(np.diff(keys, prepend=-1))


@quick
@given(generators, sizes, shares)
def test_unique_by_key(rng, n, share):
    (keys, heads), values = random_runs(rng, n, share), rng.random(n)
    outputs = blank(n + 1, "i2"), blank(n + 1, "f8"), blank(1, "i4")
    algorithms.unique_by_key(cuda.to_device(keys), cuda.to_device(values), *outputs, n, operator.eq)
    for output, expected in zip(outputs, (keys[heads], values[heads], [len(heads)]), strict=True):
        assert_starts_with(output, expected)


@quick
@given(generators, sizes, shares | st.just(1e-5))
def test_run_lengths(rng, n, share):
    keys, heads = random_runs(rng, n, share)
    outputs = blank(n + 1, "i2"), blank(n + 1, "i4"), blank(1, "i4")
    algorithms.run_lengths(cuda.to_device(keys), *outputs, n, operator.eq)
    for output, expected in zip(outputs, (keys[heads], np.diff(heads, append=n), [len(heads)]), strict=True):
        assert_starts_with(output, expected)


@quick
@given(generators, sizes, st.sampled_from([0, 1, 256, 2048, 2049, 12288, 300_000]))
@example(np.random.default_rng(0), 999, 2**24 + 1)
def test_histogram(rng, n, bins):
    items, out = rng.integers(-2, bins + 2, n, np.int32), blank(bins + 1, "i4")
    algorithms.histogram(cuda.to_device(items), out, n, bins)
    assert_starts_with(out, np.bincount(items[(items >= 0) & (items < bins)], minlength=bins))


@quick
@given(st.integers(-(2**63), 2**63 - 1), st.integers(0, 64), st.integers(-3, 3), st.integers(1, 64))
@example(-(2**63), 64, 0, 4)
@example(2**63 - 8, 4, 0, 2)
@example(-8, 4, 0, 16)
def test_even_bins_of_integers_are_exact_at_each_edge(lower, bits, change, bins):
    width = min(max(2**bits + change, 1), 2**64)
    near_edges = [lower + width * k // bins + step for k in range(bins + 1) for step in (-1, 0, 1)]
    items = [item for item in (*near_edges, -(2**63), 2**63 - 1) if -(2**63) <= item < 2**63]
    out, bin_of = blank(bins, "i8"), algorithms.even_bins("i8", bins, lower, lower + width)
    algorithms.histogram(cuda.to_device(np.int64(items)), out, len(items), bins, bin_of)
    found = [(item - lower) * bins // width for item in items]
    assert_starts_with(out, [found.count(k) for k in range(bins)])


def test_even_bins_of_floats_are_half_open():
    items = np.float32([-1, -0.0, 0.24, 0.25, np.nextafter(np.float32(1), 0), 1, np.nan, np.inf, -np.inf])
    out = blank(4, "u4")
    algorithms.histogram(cuda.to_device(items), out, len(items), 4, algorithms.even_bins("f4", 4, 0, 1))
    assert_starts_with(out, [2, 1, 0, 1])


@pytest.mark.parametrize("side", ["left", "right"])
@quick
@given(generators, sizes | st.just(0), st.integers(0, 3000))
def test_binary_search(side, rng, n, count):
    items, needles = np.sort(rng.integers(0, 500, n, np.int32)), rng.integers(-4, 1004, count) / 2
    out, search = blank(count + 1, "u8"), algorithms.lower_bound if side == "left" else algorithms.upper_bound
    search(cuda.to_device(items), n, cuda.to_device(needles), count, out, operator.lt)
    assert_starts_with(out, np.searchsorted(items, needles, side))


@quick
@given(generators, sizes, st.integers(0, 1))
def test_transform(rng, n, skipped):
    a, b, out = rng.integers(0, 99, n, np.int16), rng.random(n, np.float32), blank(n + 2, "f4")[skipped:]
    algorithms.transform(cuda.to_device(a), out, n, operator.sub, cuda.to_device(b))
    assert_starts_with(out, a - b)
