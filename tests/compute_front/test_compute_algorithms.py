"""Each algorithm of heddle.compute passes its arguments on rightly. The engine has tests of its own."""

import pickle

import numpy as np
import pytest

from heddle import compute, cuda
from heddle.compute import DoubleBuffer, OpKind, SortOrder
from heddle.compute.op import RawOp
from producers import Interfaced
from support import assert_same

N = 1000
ITEMS = np.random.default_rng(0).integers(-50, 50, N, dtype=np.int32)
OFFSETS = np.int32([0, 7, 7, 400, N])


def blank(length=N, dtype=np.int32):
    return cuda.to_device(np.full(length, 77, dtype))


def directly(name, **arguments):
    getattr(compute, name)(**arguments)


def prepared(name, **arguments):
    sizes = ("num_items", "num_segments", "num_values", "begin_bit", "end_bit", "stream")
    made = getattr(compute, f"make_{name}")(**{k: v for k, v in arguments.items() if k not in sizes})
    algorithm = compute.deserialize(compute.serialize(made))
    arguments.pop("order", None)
    if not name.endswith(("_transform", "_bound")):
        arguments["temp_storage"] = cuda.device_array(algorithm(temp_storage=None, **arguments), np.uint8)
    algorithm(**arguments)


@pytest.fixture(params=[directly, prepared])
def run(request):
    return request.param


@pytest.fixture
def items():
    return cuda.to_device(ITEMS)


def test_reduce_works_in_the_type_of_the_initial_value(run):
    pixels, out = cuda.to_device(ITEMS.astype(np.uint8)), blank(1, np.int64)
    run("reduce_into", d_in=pixels, d_out=out, num_items=N - 1, op=OpKind.PLUS, h_init=np.int64([5]))
    assert out[0] == 5 + ITEMS[:-1].astype(np.uint8).sum()


def test_segmented_reduce(run, items):
    offsets, out = cuda.to_device(OFFSETS), blank(4)
    ranges = dict(num_segments=4, start_offsets_in=offsets[:-1], end_offsets_in=offsets[1:])
    run("segmented_reduce", d_in=items, d_out=out, op=OpKind.MAXIMUM, h_init=np.int32(-99), **ranges)
    assert_same(out, [part.max(initial=-99) for part in np.split(ITEMS, OFFSETS[1:-1])])


def test_scans(run, items):
    out, start = blank(), cuda.to_device(np.int32([3]))
    run("exclusive_scan", d_in=items, d_out=out, num_items=N, op=OpKind.PLUS, init_value=start)
    assert_same(out, 3 + ITEMS.cumsum() - ITEMS)
    run("inclusive_scan", d_in=items, d_out=items, num_items=N, op=OpKind.PLUS)
    assert_same(items, ITEMS.cumsum())


def test_transforms(run, items):
    out = blank()
    run("unary_transform", d_in=items, d_out=out, num_items=N, op=lambda x: 2 * abs(x) + 1)
    run("binary_transform", d_in1=items, d_in2=out, d_out=out, num_items=N, op=OpKind.MINUS)
    assert_same(out, ITEMS - 2 * abs(ITEMS) - 1)


def test_select(run, items):
    out, count = blank(), blank(1)
    run("select", d_in=items, d_out=out, d_num_selected_out=count, num_items=N, cond=lambda x: x > 9)
    assert_same(out[: count[0]], ITEMS[ITEMS > 9])


def test_partition(run, items):
    first, second, rest, counts = blank(), blank(), blank(), blank(2)
    run(
        "three_way_partition",
        d_in=items,
        d_first_part_out=first,
        d_second_part_out=second,
        d_unselected_out=rest,
        d_num_selected_out=counts,
        select_first_part_op=lambda x: x < -9,
        select_second_part_op=lambda x: x < 9,
        num_items=N,
    )
    assert_same(first[: counts[0]], ITEMS[ITEMS < -9])
    assert_same(second[: counts[1]], ITEMS[(ITEMS >= -9) & (ITEMS < 9)])
    assert_same(rest[: N - counts[0] - counts[1]], ITEMS[ITEMS >= 9])


def test_unique_by_key(run):
    keys, places, count = blank(), blank(), blank(1)
    inputs = dict(d_in_keys=cuda.to_device(np.sort(ITEMS)), d_in_items=compute.CountingIterator(0))
    outputs = dict(d_out_keys=keys, d_out_items=places, d_out_num_selected=count)
    run("unique_by_key", op=OpKind.EQUAL_TO, num_items=N, **inputs, **outputs)
    assert_same([keys[: count[0]], places[: count[0]]], np.unique(np.sort(ITEMS), return_index=True))


@pytest.mark.parametrize(("name", "side"), [("lower_bound", "left"), ("upper_bound", "right")])
def test_searches(run, items, name, side):
    table, out = np.sort(ITEMS[:90]), blank(dtype=np.uintp)
    run(name, d_data=cuda.to_device(table), num_items=90, d_values=items, num_values=N, d_out=out)
    assert_same(out, table.searchsorted(ITEMS, side))


def test_histogram(items):
    out, expected = blank(4), np.histogram(ITEMS[ITEMS != 30], 4, (-10, 30))[0]
    common = dict(d_samples=items, d_histogram=out, num_samples=N)
    compute.histogram_even(num_output_levels=5, lower_level=-10, upper_level=30, **common)
    assert_same(out, expected)
    out[:] = 0
    levels = dict(
        h_num_output_levels=np.int32([5]), h_lower_level=np.int32([-10]), h_upper_level=np.int32([30])
    )
    compute.make_histogram_even(**levels, **common)(temp_storage=blank(1), **levels, **common)
    assert_same(out, expected)


@pytest.mark.parametrize(("real", "step"), [(np.float32, 41), (np.float64, 49)])
def test_a_sample_on_an_edge_is_in_the_bin_above_it(real, step):
    out, edges = blank(10), np.arange(10, dtype=real) * step
    samples = cuda.to_device(np.concatenate([edges, np.nextafter(edges[1:], real(0))]))
    levels = dict(num_output_levels=11, lower_level=real(0), upper_level=real(10 * step))
    compute.histogram_even(d_samples=samples, d_histogram=out, num_samples=19, **levels)
    assert_same(out, np.int32([2] * 9 + [1]))


def test_a_count_that_its_output_cannot_hold_is_reported(items):
    narrow = blank(1, np.uint8)
    compute.select(d_in=items, d_out=blank(), d_num_selected_out=narrow, num_items=N, cond=lambda x: x < 99)
    with pytest.raises(
        OverflowError, match="the count 1000 does not fit its output, whose type holds at most 255"
    ):
        cuda.synchronize()
    levels = dict(num_output_levels=2, lower_level=-99, upper_level=99)
    compute.histogram_even(d_samples=items, d_histogram=narrow, num_samples=N, **levels)
    with pytest.raises(OverflowError, match="the count 1000"):
        cuda.synchronize()


@pytest.mark.parametrize(("search", "side"), [(compute.lower_bound, "left"), (compute.upper_bound, "right")])
def test_a_search_finds_nan_where_a_sort_puts_it(search, side):
    data, values, out = np.array([1, 2, 3, np.nan, np.nan]), np.array([3, 5, np.nan]), blank(3, np.int64)
    search(d_data=cuda.to_device(data), num_items=5, d_values=cuda.to_device(values), num_values=3, d_out=out)
    assert_same(out, np.searchsorted(data, values, side))


def test_radix_sort_of_some_bits(run, items):
    keys, places = blank(), blank()
    arrays = dict(d_in_keys=items, d_out_keys=keys, d_in_values=cuda.to_device(np.arange(N, dtype=np.int32)))
    run(
        "radix_sort",
        **arrays,
        d_out_values=places,
        num_items=N,
        order=SortOrder.DESCENDING,
        begin_bit=1,
        end_bit=4,
    )
    order = np.argsort(-(ITEMS & 14), kind="stable")
    assert_same([keys, places, items], [ITEMS[order], order, ITEMS])


@pytest.mark.parametrize("end_bit", [8, 16])
def test_a_double_buffer_keeps_track_of_its_result(run, items, end_bit):
    keys, values = DoubleBuffer(items, blank()), DoubleBuffer(cuda.to_device(-ITEMS), blank())
    for order, sign in [(SortOrder.ASCENDING, 1), (SortOrder.DESCENDING, -1)]:
        buffers = dict(d_in_keys=keys, d_out_keys=None, d_in_values=values, d_out_values=None)
        run("radix_sort", **buffers, num_items=N, order=order, end_bit=end_bit)
        expected = ITEMS[np.argsort(sign * (ITEMS % 2**end_bit))]
        assert_same([keys.current(), values.current()], [expected, -expected])


def test_segmented_sort(run, items):
    offsets, keys = cuda.to_device(OFFSETS), DoubleBuffer(items, blank())
    ranges = dict(num_segments=3, start_offsets_in=offsets[1:-1], end_offsets_in=offsets[2:])
    run("segmented_sort", d_in_keys=keys, num_items=N, order=SortOrder.DESCENDING, **ranges)
    assert_same(keys.current(), [*ITEMS[:7], *-np.sort(-ITEMS[7:400]), *-np.sort(-ITEMS[400:])])


def test_the_offsets_of_a_segmented_sort_may_be_computed(items):
    starts, out = compute.TransformIterator(compute.CountingIterator(0), lambda k: 100 * k), blank()
    ranges = dict(num_segments=N // 100, start_offsets_in=starts, end_offsets_in=starts + 1)
    compute.segmented_sort(d_in_keys=items, d_out_keys=out, num_items=N, order=SortOrder.ASCENDING, **ranges)
    assert_same(out, np.sort(ITEMS.reshape(-1, 100)).ravel())


def test_merge_sort(run, items):
    places, counting = blank(), compute.CountingIterator(np.int32(0))
    arrays = dict(
        d_in_keys=items, d_out_keys=items, d_in_values=counting, d_out_values=compute.ReverseIterator(places)
    )
    run("merge_sort", **arrays, num_items=N, op=lambda a, b: abs(a) < abs(b))
    order = np.argsort(abs(ITEMS), kind="stable")
    assert_same([items, places], [ITEMS[order], order[::-1]])


def running_sum(source, out, count=N, **options):
    compute.inclusive_scan(d_in=source, d_out=out, num_items=count, op=OpKind.PLUS, **options)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("wrap", [Interfaced, lambda array: array], ids=["foreign", "own"])
def test_an_array_is_taken_as_it_lies_in_memory(order, wrap):
    matrix, out = cuda.to_device(ITEMS.reshape(8, -1, order=order)), blank()
    running_sum(wrap(matrix), wrap(out))
    assert_same(out, ITEMS.cumsum())


def test_work_goes_to_the_stream_and_into_its_graph(items):
    out, stream = blank(), cuda.stream()
    with cuda.capture(stream) as graph:
        running_sum(items, out, stream=stream)
    assert out[0] == 77
    graph.launch(stream)
    stream.synchronize()
    assert_same(out, ITEMS.cumsum())


def test_asking_for_the_size_of_the_storage_runs_nothing(items):
    like = compute.ProxyArray(np.int32)
    scan = compute.make_inclusive_scan(d_in=like, d_out=like, op=OpKind.PLUS, compute_capability=[80, 90])
    assert scan is compute.make_inclusive_scan(d_in=items, d_out=items, op=OpKind.PLUS)
    assert (
        pickle.loads(pickle.dumps(scan))(temp_storage=None, d_in=items, d_out=items, num_items=N, op=max) > 0
    )
    assert_same(items, ITEMS)


def search_into(out, count):
    compute.lower_bound(d_data=blank(), num_items=count, d_values=blank(), num_values=1, d_out=out)


def sort(**arguments):
    compute.radix_sort(**{"d_out_keys": blank(), "num_items": N, "order": SortOrder.ASCENDING, **arguments})


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: running_sum(ITEMS, blank()), TypeError, "not a ndarray: copy it with cuda.to_device"),
        (lambda: running_sum(3, blank()), TypeError, "expected a device array or an iterator"),
        (lambda: running_sum(compute.ProxyArray("i4"), blank()), RuntimeError, "has no data"),
        (lambda: running_sum(blank(), blank(N - 1)), ValueError, "999"),
        (lambda: running_sum(blank(), blank(), init_value=0), TypeError, "init_value must have a dtype"),
        (lambda: running_sum(blank(), blank(), init_value=ITEMS), ValueError, "one item, not 1000"),
        (lambda: search_into(blank(1, np.uint8), 256), ValueError, "cannot hold positions up to 256"),
        (lambda: search_into(blank(1, np.float32), 5), TypeError, "integer, not float32"),
        (lambda: sort(d_in_keys=blank(), d_in_values=blank()), ValueError, "an input and an output"),
        (lambda: sort(d_in_keys=blank(), d_out_keys=None), TypeError, "d_out_keys is needed"),
        (lambda: sort(d_in_keys=blank(), order="up"), ValueError, "not a valid SortOrder"),
        (lambda: sort(d_in_keys=DoubleBuffer(blank(), blank()), d_in_values=blank()), TypeError, "both"),
        (lambda: sort(d_in_keys=compute.CountingIterator(0)), TypeError, "use merge_sort"),
        (lambda: RawOp(ltoir=b"", name="f"), NotImplementedError, "write the operator in Python"),
        (lambda: compute.deserialize(b"heddle.compute 1\n[1"), ValueError, "damaged"),
        (lambda: compute.serialize(running_sum), TypeError, "make_ function"),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
