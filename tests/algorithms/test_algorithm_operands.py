"""What all algorithms share: the forms of operands, overlaps, errors, graphs, the cache and Ctrl-C."""

import gc
import operator
import os
import signal
import threading
import weakref
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import heddle
from heddle import _algorithms as algorithms
from heddle import cuda
from heddle.errors import GradientError, TypingError, UnsupportedError
from support import on_cpu

add = operator.add


def counting(n, dtype="i4"):
    return cuda.to_device(np.arange(n, dtype=dtype))


def zeros(n, dtype="i4"):
    return cuda.to_device(np.zeros(n, dtype))


def position(i):
    return i


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a.T, lambda a: a[::-1, 2]])
def test_an_array_is_taken_flat_in_c_order(view):
    host = np.arange(60, dtype="i4").reshape(6, 10)
    out = zeros(2 * view(host).size)
    algorithms.inclusive_scan(view(cuda.to_device(host)), out[::2], view(host).size, add)
    assert_array_equal(out.copy_to_host().reshape(-1, 2).T, [view(host).cumsum(), [0] * view(host).size])


def test_a_packed_record_with_subarrays_and_text_moves_whole_however_large():
    dtype = np.dtype([("tag", "S3"), ("inner", [("on", "?"), ("z", "c8")]), ("grid", "f8", (2, 8))])
    host = np.zeros(700, dtype)
    host["tag"], host["grid"] = np.arange(700), np.arange(700 * 16).reshape(-1, 2, 8)
    host["inner"]["on"], host["inner"]["z"] = np.arange(700) % 3, 1j * np.arange(700)
    out, count = zeros(700, dtype), zeros(1)
    algorithms.select(cuda.to_device(host), out, count, 700, lambda r: r.inner.on and r.grid[1][0] > 99)
    assert_array_equal(
        out[: count[0]].copy_to_host(), host[host["inner"]["on"] & (host["grid"][:, 1, 0] > 99)]
    )


class Best(NamedTuple):
    value: float
    at: int

    def beats(self, other):
        return self.value >= other.value


def test_totals_have_the_class_of_the_model():
    host = np.random.default_rng(0).integers(0, 999, 70_000).astype("f4")
    pairs, out = (lambda i, a: (a[i], i), len(host), cuda.to_device(host)), zeros(1, "f8, i4")
    like = Best(np.float32(0), 0)
    algorithms.reduce(pairs, out, len(host), lambda a, b: a if a.beats(b) else b, like=like)
    assert out.copy_to_host().tolist() == [(host.max(), host.argmax())]


def test_each_item_is_read_once_and_tested_once():
    def read(i, calls):
        cuda.atomic.add(calls, 0, 1)
        return i

    def is_odd(item):
        cuda.atomic.add(calls, 1, 1)
        return item % 2

    def write(i, item, out, factor):
        out[i] = item * factor

    calls, out, n = zeros(2), zeros(20_000), 40_001
    algorithms.select((read, None, calls), (write, len(out), out, 3), zeros(1), n, is_odd)
    assert_array_equal(out.copy_to_host(), 3 * np.arange(1, n, 2))
    assert calls.copy_to_host().tolist() == [n, n]


def test_functions_with_tables_of_their_own_share_a_kernel():
    first, second, out = np.arange(10, 20), np.arange(30, 50), zeros(10)
    algorithms.transform((lambda i: first[i], 10), out, 10, lambda i: second[i])
    assert_array_equal(out.copy_to_host(), second[first])


@pytest.mark.parametrize("shift", [-3, 0, 1, 20_000])
def test_an_output_may_overlap_the_input(shift):
    n, host = 50_000, np.random.default_rng(0).integers(-9, 9, 80_000, np.int32)
    items = cuda.to_device(host)
    algorithms.inclusive_scan(items[4:], items[4 + shift :], n, add)
    host[4 + shift :][:n] = host[4:][:n].cumsum()
    assert_array_equal(items.copy_to_host(), host)


def test_an_output_may_overlap_an_iterator():
    items = counting(50_000)
    algorithms.transform((lambda i, a: a[-1 - i], len(items), items), items, len(items))
    assert_array_equal(items.copy_to_host(), np.arange(50_000)[::-1])


def test_floats_give_the_same_bits_on_every_run_and_stay_accurate():
    host = np.random.default_rng(0).random(300_000 if on_cpu() else 30_000_000, np.float32)
    items, n, runs = cuda.to_device(host), len(host), set()
    scanned, total, sums = zeros(n, "f4"), zeros(1, "f4"), zeros(500, "f4")
    starts, ends = counting(500), cuda.to_device(np.full(500, n // 2, "i4"))  # too many parts to list
    for _ in range(4):
        algorithms.inclusive_scan(items, scanned, n, add)
        algorithms.reduce(items, total, n, add)
        algorithms.segmented_reduce(items, sums, 500, starts, ends, add)
        runs.add(tuple(each.copy_to_host().tobytes() for each in (scanned, total, sums)))
    exact = host.cumsum(dtype="f8")
    assert len(runs) == 1
    assert_allclose(scanned.copy_to_host(), exact, rtol=1e-5)
    assert_allclose(total[0], exact[-1], rtol=1e-6)
    assert_allclose(sums.copy_to_host(), exact[n // 2 - 1] - np.r_[0, exact[:499]], rtol=1e-5)


def test_a_float_sum_is_pairwise():
    out = zeros(1, "f4")
    algorithms.reduce(counting(100_000, "f4"), out, 100_000, add)
    assert_allclose(out[0], sum(range(100_000)), rtol=3e-7)


def write_sample(i, value, out):
    if i % 2**28 == 5:
        out[i // 2**28] = value


def test_a_reduction_of_more_items_than_32_bits_count():
    n, out = 2**32 + 77, zeros(1, "i8")
    if on_cpu():  # it takes seconds, so only the last items are folded
        algorithms.segmented_reduce((position, None), out, 1, n - 10**6, n, add)
    else:
        algorithms.reduce((position, None), out, n, add)
    first = n - 10**6 if on_cpu() else 0
    assert int(out[0]) % 2**64 == (first + n - 1) * (n - first) // 2 % 2**64


@pytest.mark.gpu_only
def test_scans_and_compactions_of_more_items_than_32_bits_count():
    n, out, count, places = 2**32 + 77, zeros(17, "i8"), zeros(1, "i8"), np.arange(17) * 2**28 + 5
    algorithms.exclusive_scan(1, (write_sample, None, out), n, add, 0)
    assert_array_equal(out.copy_to_host(), places)
    algorithms.select((position, None), (write_sample, None, out), count, n, lambda i: i != 0)
    assert_array_equal(out.copy_to_host(), places + 1)
    assert count[0] == n - 1
    algorithms.histogram(np.int32(3), out, n, 4)
    assert out[:4].copy_to_host().tolist() == [0, 0, 0, n]


def test_a_graph_replays_them_on_new_items():
    n, stream = 200_000, cuda.stream()
    items, sums, kept, count, bins, total = zeros(n), zeros(n), zeros(n), zeros(1), zeros(3), zeros(1)
    edges = cuda.to_device(np.int32([0, n]))
    with cuda.capture(stream) as graph:
        algorithms.inclusive_scan(items, sums, n, add, stream=stream)
        algorithms.select(sums, kept, count, n, flags=items, stream=stream)
        algorithms.histogram(items, bins, n, 3, stream=stream)
        algorithms.segmented_reduce(items, total, 1, edges, edges[1:], add, stream=stream)
    for seed in range(2):
        host = np.random.default_rng(seed).integers(0, 3, n, np.int32)
        items.copy_to_device(host)
        graph.launch()
        assert_array_equal(kept[: count[0]].copy_to_host(), host.cumsum()[host > 0])
        assert_array_equal(bins.copy_to_host(), np.bincount(host))
        assert total[0] == host.sum()


def test_numpys_arrays_are_taken_only_on_the_host():
    items = np.arange(40_000, dtype="i4")
    algorithms.inclusive_scan(items, items, len(items), add, stream=algorithms.HOST)
    assert_array_equal(items, np.arange(40_000).cumsum())
    with pytest.raises(TypeError, match="the input is in the host's memory"):
        algorithms.inclusive_scan(items, zeros(9), 9, add)
    items.flags.writeable = False
    with pytest.raises(ValueError, match="the output is read-only"):
        algorithms.inclusive_scan(items, items, 9, add, stream=algorithms.HOST)


def test_a_tape_refuses_a_gradient_through_an_algorithm():
    items, sums = counting(9, "f4"), zeros(9, "f4")
    with heddle.Tape() as tape:
        algorithms.inclusive_scan(items, sums, 9, add)
    with pytest.raises(GradientError, match="inclusive_scan"):
        tape.gradient(sums, items)


def test_a_profile_names_the_algorithm():
    items = counting(99)
    with heddle.profile() as profile:
        algorithms.inclusive_scan(items, items, 99, add)
    assert "inclusive_scan" in str(profile)


def test_the_cache_does_not_keep_what_a_dead_closure_captured():
    def look_up_in(table):
        return lambda i: table[i]

    table, out = counting(9), zeros(9)
    reference = weakref.ref(table)
    algorithms.transform((look_up_in(table), 9), out, 9)
    assert_array_equal(out.copy_to_host(), np.arange(9))
    del table
    gc.collect()
    assert reference() is None


def with_grid(a, b):
    return a + cuda.grid(1)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"n": 10}, ValueError, "the input has 9 items, but needs 10"),
        ({"n": -1}, ValueError, "a count cannot be negative"),
        ({"n": 2.0}, TypeError, "integer"),
        ({"input": (position, 8)}, ValueError, "the input has 8 items, but needs 9"),
        ({"input": position}, TypingError, "the input must be an array or an iterator"),
        ({"input": 1j, "like": 0}, TypingError, "the input must give int64, but gives complex128"),
        ({"input": (1, 2), "op": lambda a, b: b}, TypingError, "an array of int32, which cannot hold"),
        ({"output": (lambda i, value: None, 1)}, ValueError, "the output has 1 item, but needs 9"),
        ({"output": 5}, TypingError, "the output must be an array or an iterator, not int64"),
        ({"op": None}, TypingError, "the operator cannot be None"),
        ({"op": 3}, TypingError, "the operator must be a function"),
        ({"op": lambda a: a}, TypingError, "takes 1 argument, but got 2\n  in the operator\n"),
        ({"op": lambda a, b: None}, TypingError, "the operator must give int32, but gives"),
        ({"op": lambda a, b: a.x}, TypingError, r"(?s)operands.py.*\^.*called as the operator$"),
        ({"op": with_grid}, UnsupportedError, "an algorithm has no grid"),
    ],
)
def test_bad_operands_are_refused_before_any_work(change, error, message):
    out = zeros(9)
    with pytest.raises(error, match=message):
        algorithms.inclusive_scan(**{"input": counting(9), "output": out, "n": 9, "op": add} | change)
    assert not out.copy_to_host().any()


def test_no_items_cannot_be_reduced_without_an_initial_value():
    with pytest.raises(ValueError, match="cannot reduce no items"):
        algorithms.reduce(counting(0), zeros(1), 0, add)


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        (5, 4, "the offsets of segment 1 run backwards, from 5 to 4"),
        (-(2**31), 4, "segment 1 starts at -2147483648"),
        (0, 2**31 - 1, "segment 1 ends at 2147483647, but the input has 9 items"),
        (3, 3, "segment 1 is empty"),
    ],
)
def test_bad_offsets_are_reported(start, end, message):
    offsets = cuda.to_device(np.int32([0, start, 9, end]))
    algorithms.segmented_reduce(counting(9), zeros(2), 2, offsets, offsets[2:], add)
    with pytest.raises(ValueError, match=message):
        cuda.synchronize()


def test_offsets_must_be_integers():
    with pytest.raises(TypingError, match="start offsets must give an integer, but gives float64"):
        algorithms.segmented_reduce(counting(9), zeros(1), 1, zeros(1, "f8"), zeros(1), add)


def test_a_selection_stops_at_the_end_of_a_short_output():
    items, out = counting(50_000), zeros(50_000)
    algorithms.select(items, out[:20_000], zeros(1), len(items), flags=items)
    with pytest.raises(ValueError, match="the output has room for 20000 items, but there are 49999"):
        cuda.synchronize()
    assert not out[20_000:].copy_to_host().any()


def test_an_operator_that_raises_is_reported_and_sees_only_real_items():
    def add_positive(a, b):
        if a <= 0 or b <= 0:
            raise OverflowError("not positive")
        return a + b

    items, out = counting(10_004), zeros(10_004)
    algorithms.inclusive_scan(items[1:], out, 10_003, add_positive)
    algorithms.reduce(items[1:], out, 10_003, add_positive)
    assert out[0] == sum(range(10_004))
    items[5_000] = 0
    algorithms.inclusive_scan(items[1:], out, 10_003, add_positive)
    with pytest.raises(OverflowError, match="not positive"):
        cuda.synchronize()


def slowly(a, b, forever):
    while forever and b == 20_000:
        a += 1
    return a + b


@pytest.mark.cpu_only
def test_ctrl_c_stops_a_scan_whose_tiles_wait_for_an_endless_one():
    items, out = counting(10**6), zeros(10**6)
    algorithms.inclusive_scan(items, out, len(items), (slowly, False))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            algorithms.inclusive_scan(items, out, len(items), (slowly, True))
    finally:
        signal.signal(signal.SIGINT, before)
