"""`cuda.atomic`."""

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import TypingError
from support import assert_same, blank

ATOMIC_TYPES = [np.int32, np.uint32, np.int64, np.uint64, np.float32, np.float64]


@pytest.mark.parametrize("dtype", ATOMIC_TYPES)
def test_each_thread_draws_a_different_old_value(dtype):
    @cuda.jit
    def draw(counter, tickets):
        tickets[cuda.grid(1)] = cuda.atomic.add(counter, 0, 1)

    counter, tickets = np.zeros(1, dtype), blank(400 * 256)
    draw[400, 256](counter, tickets)
    assert counter[0] == tickets.size
    assert_same(np.sort(tickets), np.arange(tickets.size))


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_histogram_through_shared_memory(dtype):
    @cuda.jit
    def histogram(data, bins):
        own = cuda.shared.array(32, bins.dtype)
        t = cuda.threadIdx.x
        if t < 32:
            own[t] = 0
        cuda.syncthreads()
        for i in range(cuda.grid(1), data.size, cuda.gridsize(1)):
            cuda.atomic.add(own, data[i], 1)
        cuda.syncthreads()
        if t < 32:
            cuda.atomic.add(bins, t, own[t])

    data, bins = np.random.default_rng(0).integers(0, 32, 50_000, np.uint8), np.zeros(32, dtype)
    histogram[20, 128](data, bins)
    assert_same(bins, np.bincount(data))


def test_tuples_views_and_negative_indices():
    @cuda.jit
    def kernel(a):
        t = cuda.threadIdx.x
        cuda.atomic.add(a, (t % 2, -1), 1)
        cuda.atomic.add(a[2], t % 3, 10)
        cuda.atomic.add(a[::-1, 1], -1, -100)

    a = np.zeros((3, 4), np.int64)
    kernel[2, 6](a)
    assert_same(a, [[0, -1200, 0, 6], [0, 0, 0, 6], [40, 40, 40, 0]])


def test_the_value_takes_the_arrays_type_and_integers_wrap():
    @cuda.jit
    def kernel(signed, unsigned):
        cuda.atomic.add(signed, 0, 2.9)
        cuda.atomic.add(unsigned, 0, -1)

    signed, unsigned = np.array([2**31 - 1], np.int32), np.zeros(1, np.uint32)
    kernel[1, 1](signed, unsigned)
    assert (signed[0], unsigned[0]) == (-(2**31) + 1, 2**32 - 1)


def test_plain_accesses_keep_their_order_around_an_atomic():
    @cuda.jit
    def kernel(a, out):
        a[0] = 5
        out[0] = cuda.atomic.add(a, 0, 2)
        out[1] = a[0]

    out = blank(2)
    kernel[1, 1](blank(1), out)
    assert_same(out, [5, 7])


def test_adding_to_nan_ends():
    @cuda.jit
    def kernel(a):
        cuda.atomic.add(a, 0, 1.0)

    a = np.array([np.nan])
    kernel[4, 32](a)
    assert np.isnan(a[0])


def test_a_thread_may_wait_for_a_later_thread_of_its_block():
    @cuda.jit
    def take_turns(turn, order):
        warp = cuda.threadIdx.x // 32
        if cuda.threadIdx.x % 32 == 0:
            while cuda.atomic.add(turn, 0, 0) != 3 - warp:
                pass
            order[warp] = cuda.atomic.add(turn, 0, 1)

    order = blank(4)
    take_turns[1, 128](np.zeros(1, np.int32), order)
    assert_same(order, [3, 2, 1, 0])


def wrapping(function):
    return lambda old, value: function(np.array([old]), np.array([value]))[0]


# What each leaves in memory, and the kinds of number that it takes.
RULES = {
    "add": (wrapping(np.add), "iuf"),
    "sub": (wrapping(np.subtract), "iuf"),
    "and_": (lambda old, value: old & value, "iu"),
    "or_": (lambda old, value: old | value, "iu"),
    "xor": (lambda old, value: old ^ value, "iu"),
    "min": (lambda old, value: value if value < old else old, "iuf"),
    "max": (lambda old, value: value if value > old else old, "iuf"),
    "nanmin": (lambda old, value: value if value < old or old != old else old, "iuf"),
    "nanmax": (lambda old, value: value if value > old or old != old else old, "iuf"),
    "inc": (lambda old, value: 0 if old >= value else int(old) + 1, "u"),
    "dec": (lambda old, value: value if old == 0 or old > value else int(old) - 1, "u"),
    "exch": (lambda old, value: value, "iuf"),
    "cas": (lambda old, value: value if old == 5 else old, "iuf"),
}


@pytest.mark.parametrize("dtype", ATOMIC_TYPES)
def test_every_operation_on_global_and_shared_memory(dtype):
    kind = np.dtype(dtype).kind
    names = [name for name in RULES if kind in RULES[name][1]]
    calls = "".join(
        f"    seen[{row}, t] = cuda.atomic.{name}(a, ({row}, t), {'5, ' * (name == 'cas')}value)\n"
        for row, name in enumerate(names)
    )
    scope = {"cuda": cuda}
    exec(f"def apply_all(a, seen, t, value):\n{calls}", scope)
    apply_all = scope["apply_all"]

    @cuda.jit
    def kernel(a, seen, values):
        t, shared = cuda.threadIdx.x, cuda.shared.array((13, 64), a.dtype)
        apply_all(a[0], seen[0], t, values[t])
        for row in range(a.shape[1]):
            shared[row, t] = a[1, row, t]
        apply_all(shared, seen[1], t, values[t])
        for row in range(a.shape[1]):
            a[1, row, t] = shared[row, t]

    edges = [np.nan, np.inf, -0.0, 0.5] if kind == "f" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 1, 6]
    numbers = np.concatenate([np.array([0, 5, 12, -7]).astype(dtype), np.array(edges, dtype)])
    olds, values = numbers.repeat(8), np.tile(numbers, 8)
    a = np.tile(olds, (2, len(names), 1))
    seen = np.zeros_like(a)
    kernel[1, 64](a, seen, values)
    for row, name in enumerate(names):
        with np.errstate(invalid="ignore"):
            expected = np.array(list(map(RULES[name][0], olds, values)), dtype)
        assert_same(a[:, row], [expected] * 2, name)
        assert_same(seen[:, row], [olds] * 2, name)


def test_operations_that_retry_lose_nothing_in_a_crowd():
    @cuda.jit
    def kernel(reals, counters, raised):
        i = cuda.grid(1)
        old = cuda.atomic.max(reals, 0, i)
        if old < i:
            cuda.atomic.add(raised, 0, i - old)
        cuda.atomic.nanmin(reals, 1, -i)
        cuda.atomic.inc(counters, 0, 999)
        cuda.atomic.dec(counters, 1, 999)

    reals, counters, raised = np.array([0, np.nan]), np.zeros(2, np.uint64), np.zeros(1)
    kernel[100, 128](reals, counters, raised)
    assert [*reals, *counters, *raised] == [12799, -12799, 800, 200, 12799]


def test_fields_of_records_and_parts_of_complex_numbers():
    @cuda.jit
    def kernel(records, z):
        i = cuda.grid(1) % 2
        cuda.atomic.add(records["count"], i, 1)
        cuda.atomic.max(records[i].highest, -1, cuda.grid(1))
        cuda.atomic.sub(z.imag, i, 0.5)

    records = np.zeros(2, np.dtype([("flag", "i1"), ("count", "i4"), ("highest", "f8", 2)], align=True))
    z = np.ones(2, np.complex64)
    kernel[2, 50](records, z)
    assert_same(records["count"], [50, 50])
    assert_same(records["highest"], [[0, 98], [0, 99]])
    assert_same(z, [1 - 25j] * 2)
    with pytest.raises(TypingError, match="aligned in memory"):
        kernel[1, 1](np.zeros(2, [("flag", "i1"), ("count", "i4"), ("highest", "f8", 2)]), z)
