"""The radix, merge and segmented sorts, against NumPy's stable sort.

Each type compiles a kernel, so the searches vary what is free: lengths, contents and segments.
"""

import os

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import heddle
from heddle import cuda
from heddle._sorting import merge_sort, radix_sort, segmented_sort, sort_rows
from heddle.errors import TypingError
from processes import assert_quiet
from support import on_cpu

search = settings(
    max_examples=int(os.environ.get("HEDDLE_TEST_PROGRAMS", "20")),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

# These lie on both sides of what a thread, a warp and a tile hold, on either device.
EDGES = [0, 1, 2, 16, 17, 18, 34, 35, 544, 545, 2304, 4352, 4353, 8704, 10240, 16384, 16385, 49153, 70001]
LENGTHS = st.sampled_from(EDGES) | st.integers(0, 40000)
SEEDS = st.integers(0, 2**32 - 1)
LONG = 40000


def random_keys(seed, count, dtype):
    """Any bits, or a few values with the awkward ones among them, and sometimes in order already."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    keys = random.integers(0, 256, count * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind == "b":
        return keys.view(np.uint8) > 99
    if seed % 2:
        bits, top = np.dtype(f"u{dtype.itemsize}"), 2 ** (8 * dtype.itemsize - 1)
        few = np.array([0, 1, top - 1, top, top + 1, 2 * top - 1], bits).view(dtype)
        infinities = np.array([np.inf, -np.inf] * (dtype.kind == "f"), dtype)
        keys = random.choice(np.concatenate([few, infinities, keys[:3]]), count)
    return {0: np.sort(keys), 1: np.sort(keys)[::-1].copy()}.get(seed % 7, keys)


def order_of(keys, descending=False, nan_last=False):
    if not descending:
        return np.argsort(keys, kind="stable")
    order = len(keys) - 1 - np.argsort(keys[::-1], kind="stable")[::-1]
    return np.roll(order, -np.isnan(keys).sum()) if nan_last else order


def assert_same_bits(actual, expected):
    assert_array_equal(actual.copy_to_host().view(np.uint8), np.ascontiguousarray(expected).view(np.uint8))


def before(a, b):
    return a < b


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("i4", {}),
        ("f4", {"descending": True}),
        ("f8", {"descending": True, "nan_last": True}),
        ("u2", {"descending": True}),
        ("f2", {}),
        ("?", {}),
        ("m8[s]", {"descending": True}),
    ],
)
@search
@given(LENGTHS, SEEDS, st.booleans())
def test_pairs_are_sorted_stably(dtype, options, count, seed, in_place):
    keys, values = random_keys(seed, count, dtype), random_keys(2, count, "i4")
    ins = cuda.to_device(keys), cuda.to_device(values)
    outs = ins if in_place else [cuda.device_array_like(array) for array in ins]
    radix_sort(ins[0], outs[0], ins[1], outs[1], **options)
    order = order_of(keys, **options)
    assert_same_bits(outs[0], keys[order])
    assert_same_bits(outs[1], values[order])
    if not in_place:
        assert_same_bits(ins[0], keys)


@search
@given(LENGTHS, SEEDS, st.integers(0, 32), st.integers(0, 32), st.sampled_from(["apart", "same", "double"]))
def test_a_range_of_bits(count, seed, low, high, buffers):
    low, high = sorted([low, high])
    keys, values = random_keys(seed, count + 3, "i4"), np.arange(count + 3, dtype="i4")
    ins = cuda.to_device(keys), cuda.to_device(values)
    outs = ins if buffers == "same" else (cuda.to_device(keys), cuda.to_device(values))
    in_outs = radix_sort(
        ins[0],
        outs[0],
        ins[1],
        outs[1],
        count=count,
        begin_bit=low,
        end_bit=high,
        overwrite=buffers == "double",
    )
    assert in_outs or buffers == "double"
    digits = (keys[:count].astype("i8") + 2**31) % 2**high >> low
    order = [*order_of(digits), *range(count, count + 3)]
    assert_same_bits((outs if in_outs else ins)[0], keys[order])
    assert_same_bits((outs if in_outs else ins)[1], values[order])


@pytest.mark.parametrize("dtype", ["i1", "M8[D]"])
@search
@given(LENGTHS, SEEDS)
def test_keys_alone(dtype, count, seed):
    keys = random_keys(seed, count, dtype)
    array = cuda.to_device(keys)
    radix_sort(array, array)
    assert_same_bits(array, np.sort(keys))


@pytest.mark.parametrize(("dtype", "count"), [("V3", 100), ("V12", LONG), ("c16", LONG), ("V40", LONG)])
def test_values_of_any_size(dtype, count):
    keys, values = random_keys(3, count, "i4"), random_keys(2, count, dtype)
    moved = cuda.to_device(values)
    radix_sort(cuda.to_device(keys), None, moved, moved)
    assert_same_bits(moved, values[order_of(keys)])


@pytest.mark.parametrize("count", [100, LONG])
def test_arrays_may_overlap_and_have_strides(count):
    keys = random_keys(2, 2 * count, "i4")
    whole, indices = cuda.to_device(keys), cuda.to_device(np.full(2 * count, -1, "i4"))
    radix_sort(whole[:count], whole[1 : count + 1], None, indices[::-2])
    assert_same_bits(whole[1 : count + 1], np.sort(keys[:count]))
    assert_array_equal(indices.copy_to_host()[::-2], order_of(keys[:count]))
    assert (indices.copy_to_host()[::2] == -1).all()

    whole = cuda.to_device(keys)
    radix_sort(whole[:count], whole[count:], whole[count:], whole[:count])
    assert_same_bits(whole, np.concatenate([keys[count:][order_of(keys[:count])], np.sort(keys[:count])]))


@st.composite
def segments(draw):
    """Many short ones and a few long ones, maybe with gaps, in any order."""
    random = np.random.default_rng(draw(SEEDS))
    short = random.integers(0, draw(st.sampled_from([1, 4, 40, 700])), draw(st.sampled_from([0, 3, 300])))
    lengths = random.permutation(np.concatenate([short, draw(st.lists(LENGTHS, max_size=3))]).astype(int))
    ends = np.cumsum(lengths + random.integers(0, draw(st.sampled_from([1, 3])), len(lengths)))
    order = random.permutation(len(ends)) if draw(st.booleans()) else np.arange(len(ends))
    return (ends - lengths)[order], ends[order], int(ends.max(initial=0)) + 2


@pytest.mark.parametrize(("dtype", "descending", "payload"), [("f4", True, "i4"), ("i4", False, "V40")])
@search
@given(segments(), SEEDS, st.booleans(), st.sampled_from(["i4", "i8", "u4"]))
def test_segments(dtype, descending, payload, bounds, seed, in_place, offset_type):
    starts, ends, count = bounds
    given = random_keys(seed, count, dtype), random_keys(2, count, payload)
    expected = [array.copy() if in_place else np.zeros_like(array) for array in given]
    ins = [cuda.to_device(array) for array in given]
    outs = ins if in_place else [cuda.to_device(array) for array in expected]
    offsets = {"starts": cuda.to_device(starts.astype(offset_type)), "ends": cuda.to_device(ends)}
    segmented_sort(ins[0], outs[0], ins[1], outs[1], **offsets, descending=descending)
    for start, end in zip(starts, ends, strict=True):
        order = start + order_of(given[0][start:end], descending)
        expected[0][start:end], expected[1][start:end] = given[0][order], given[1][order]
    assert_same_bits(outs[0], expected[0])
    assert_same_bits(outs[1], expected[1])


@search
@given(st.sampled_from([0, 1, 3, 300]), LENGTHS, SEEDS, st.booleans())
def test_rows(rows, length, seed, across):
    rows = min(rows, 200000 // (length + 1))
    keys = random_keys(seed, rows * length, "f4").reshape((length, rows) if across else (rows, length))
    array, indices = cuda.to_device(keys), cuda.device_array((rows, length), "i4")
    view = array.T if across else array
    sort_rows(view, view, None, indices)
    assert_array_equal(indices.copy_to_host(), np.argsort(keys.T if across else keys, kind="stable"))
    assert_array_equal(array.copy_to_host(), np.sort(keys, axis=0 if across else 1))


def test_very_many_tiny_rows():
    keys = random_keys(3, 3 * 2**16, "f4").reshape(-1, 3)
    indices = cuda.device_array(keys.shape, "i4")
    sort_rows(cuda.to_device(keys), None, None, indices)
    assert_array_equal(indices.copy_to_host(), np.argsort(keys, kind="stable"))


def test_long_rows_with_large_values():
    length = 2**16 if on_cpu() else 2**21
    keys = random_keys(2, 2 * length, "i4").reshape(2, -1)
    values = random_keys(4, 2 * length, "V20").reshape(2, -1)
    moved = cuda.device_array_like(values)
    sort_rows(cuda.to_device(keys), None, cuda.to_device(values), moved)
    assert_same_bits(moved, np.take_along_axis(values, np.argsort(keys, kind="stable"), 1))


def test_rows_of_complex_numbers_have_numpys_order():
    keys = np.random.default_rng(0).choice([0, 1, -1, np.inf, np.nan], (2, 3, 400)).astype("f4").view("c8")
    indices = cuda.device_array(keys.shape, "i8")
    sort_rows(cuda.to_device(keys), None, None, indices)
    assert_array_equal(indices.copy_to_host(), np.argsort(keys, kind="stable"))


@search
@given(LENGTHS, SEEDS)
def test_a_merge_sort_of_keys(count, seed):
    keys = random_keys(seed, count, "i4")
    array, out = cuda.to_device(keys), cuda.device_array_like(keys)
    merge_sort(array, out, less=before)
    assert_same_bits(out, np.sort(keys))
    assert_same_bits(array, keys)


def test_a_merge_sort_of_iterators():
    keys, values = cuda.device_array(LONG, "f8"), cuda.device_array(LONG, "i4")
    merge_sort(
        (lambda i, n: i * 7 % n, None, 100), keys, (lambda i: -i, None), values, less=before, count=LONG
    )
    given = np.arange(LONG) * 7 % 100
    assert_array_equal(keys.copy_to_host(), np.sort(given))
    assert_array_equal(values.copy_to_host(), -order_of(given))


def test_a_merge_sort_of_large_keys():
    keys = np.zeros(5000, [("weight", "i8"), ("rest", "i8", 30)])
    keys["weight"], keys["rest"] = random_keys(3, 5000, "i8"), np.arange(5000)[:, None]
    array = cuda.to_device(keys)
    merge_sort(array, array, less=heavier)
    assert_same_bits(array, keys[order_of(keys["weight"], descending=True)])


def heavier(a, b):
    return a.weight > b.weight


@search
@given(LENGTHS, SEEDS)
def test_a_merge_sort_of_records_is_stable(count, seed):
    keys = np.zeros(count, np.dtype([("name", "i4"), ("weight", "i4"), ("size", "f4")], align=True))
    keys["name"], keys["weight"] = np.arange(count), random_keys(seed, count, "i4")
    values = random_keys(2, count, "f8")
    arrays = cuda.to_device(keys), cuda.to_device(values)
    merge_sort(arrays[0], arrays[0], arrays[1], arrays[1], less=heavier)
    order = order_of(keys["weight"], descending=True)
    assert_same_bits(arrays[0], keys[order])
    assert_same_bits(arrays[1], values[order])


@pytest.mark.parametrize(
    "less",
    [lambda a, b: a <= b, lambda a, b: a < b, lambda a, b: (a * 7 + b * 3) % 5 < 2 and a != b],
    ids=["reflexive", "nan", "arbitrary"],
)
def test_an_order_that_is_not_strict_is_an_error_and_harms_nothing(less):
    keys = np.random.default_rng(0).integers(1, 1000, LONG + 200).astype("f4")
    keys[150:-150:50] = np.nan
    array = cuda.to_device(keys)
    with pytest.raises(ValueError, match="not a strict weak order"):
        merge_sort(array[100:-100], array[100:-100], less=less)
        cuda.synchronize()
    after = array.copy_to_host()
    assert_array_equal([after[:100], after[-100:]], [keys[:100], keys[-100:]])
    assert np.isin(after[~np.isnan(after)], keys).all()


@pytest.mark.parametrize(
    ("starts", "ends", "message"),
    [
        ([0, 9], [5, 7], "segment 1, from 9 to 7"),
        ([-1], [5], "segment 0, from -1 to 5"),
        ([0], [LONG + 1], f"within the {LONG} items"),
        ([0, 4], [5, 9], "overlap"),
        ([0] * 9, [LONG] * 9, "overlap"),
        ([0] * 900, [2000] * 900, "overlap"),
    ],
)
def test_bad_segments_are_an_error_and_harm_nothing(starts, ends, message):
    keys = random_keys(2, LONG + 200, "i4")
    array, indices = cuda.to_device(keys), cuda.device_array(LONG, "i4")
    offsets = {"starts": cuda.to_device(starts), "ends": cuda.to_device(ends)}
    with pytest.raises(ValueError, match=message):
        segmented_sort(array[100:-100], array[100:-100], None, indices, **offsets)
        cuda.synchronize()
    after = array.copy_to_host()
    assert_array_equal([after[:100], after[-100:]], [keys[:100], keys[-100:]])


def test_arguments_that_do_not_fit_are_refused():
    a, b, floats = cuda.device_array(300, "i4"), cuda.device_array(300, "i4"), cuda.device_array(300, "f4")
    for kind, message, call in [
        (ValueError, "output for the keys has 299 items", lambda: radix_sort(a, b[1:])),
        (ValueError, "keys has 300 items", lambda: radix_sort(a, b, count=301)),
        (ValueError, "negative", lambda: radix_sort(a, b, count=-1)),
        (ValueError, "bits 8 to 33", lambda: radix_sort(a, b, begin_bit=8, end_bit=33)),
        (ValueError, "share memory", lambda: radix_sort(a, b, a[::-1], b)),
        (ValueError, "no output", lambda: radix_sort(a, b, floats)),
        (ValueError, "one shape", lambda: sort_rows(a.reshape(3, 100), b.reshape(100, 3))),
        (ValueError, "ends has 2 items", lambda: segmented_sort(a, a, starts=b[:3], ends=b[:2])),
        (TypeError, "int32.*float32", lambda: radix_sort(a, floats)),
        (TypingError, "must be integers, floats", lambda: radix_sort(a.view("c8"), b.view("c8"))),
        (TypingError, "indices", lambda: radix_sort(a, b, None, floats)),
        (TypingError, "integers", lambda: segmented_sort(a, a, starts=floats, ends=b)),
    ]:
        with pytest.raises(kind, match=message):
            call()


def count_launches(sort, *arrays, **options):
    with heddle.profile(show=False) as profile:
        sort(*arrays, **options)
    return sum(kernel.launches for kernel in profile.kernels if "sort" in kernel.name)


def test_a_sort_takes_only_the_passes_that_it_needs():
    keys, out = cuda.to_device(random_keys(2, LONG, "i4")), cuda.device_array(LONG, "i4")
    indices = cuda.device_array_like(out)
    counts = [count_launches(radix_sort, keys, out, None, indices, end_bit=bits) for bits in (8, 9, 32)]
    assert counts == ([3, 6, 12] if on_cpu() else [2, 3, 5])
    assert count_launches(radix_sort, keys, out, None, indices, count=2000) == 1
    assert count_launches(sort_rows, keys.reshape(-1, 100), None, None, indices.reshape(-1, 100)) == 1


def test_sorts_are_captured():
    keys, offsets = cuda.device_array(LONG, "i4"), cuda.device_array(3, "i4")
    by_radix, by_merging, by_segment, indices = (cuda.device_array(LONG, "i4") for _ in range(4))
    with cuda.capture() as graph:
        radix_sort(keys, by_radix, None, indices)
        merge_sort(keys, by_merging, less=before)
        segmented_sort(keys, by_segment, None, indices, starts=offsets[:-1], ends=offsets[1:])
    for seed, cut in [(2, 10), (4, LONG // 2)]:
        given = random_keys(seed, LONG, "i4")
        keys.copy_to_device(given)
        offsets.copy_to_device(np.array([0, cut, LONG], "i4"))
        graph.launch()
        assert_same_bits(by_radix, np.sort(given))
        assert_same_bits(by_merging, np.sort(given))
        assert_same_bits(by_segment, np.concatenate([np.sort(given[:cut]), np.sort(given[cut:])]))


ON_A_GPU = """
from heddle import cuda
from heddle._sorting import merge_sort, radix_sort, segmented_sort
keys, values, offsets = (cuda.device_array(10**5, dtype) for dtype in ("f4", "V40", "i8"))
radix_sort(keys, keys, values, values)
segmented_sort(keys, keys, starts=offsets, ends=offsets)
merge_sort(keys, keys, None, offsets, less=lambda a, b: a < b)
"""


@pytest.mark.needs_nvrtc
def test_the_kernels_compile_for_an_older_gpu(run_on_mock):
    settings = {"MOCK_GPUS": 1, "MOCK_ARCH": 75, "MOCK_MEMORY": 1, "MOCK_PINNED": 1, "MOCK_SHARED": 65536}
    assert_quiet(run_on_mock(ON_A_GPU, **settings))


@cuda.jit
def scramble(keys):
    for i in range(cuda.grid(1), len(keys), cuda.gridsize(1)):
        keys[i] = i * 77


@cuda.jit
def count_misplaced(keys, wrong):
    for i in range(cuda.grid(1), len(keys), cuda.gridsize(1)):
        if keys[i] != i // (len(keys) // 256):
            cuda.atomic.add(wrong, 0, 1)


@pytest.mark.gpu_only
@pytest.mark.large
@pytest.mark.parametrize("sort", [radix_sort, lambda *arrays: merge_sort(*arrays, less=before)])
def test_more_than_32_bits_of_items(sort):
    count = 2**32 + 2**20
    if cuda.current_context().get_memory_info().free < 4 * count:
        pytest.skip("needs more memory")
    keys, wrong = cuda.device_array(count, "u1"), cuda.to_device([0])
    scramble[4096, 256](keys)
    sort(keys, keys)
    count_misplaced[4096, 256](keys, wrong)
    assert wrong[0] == 0
