"""The operators of device arrays, and what must not change because they have them."""

import operator
import sys
import weakref

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from heddle import cuda
from heddle.errors import NumbaWarning
from support import held_back
from twins import DTYPES, SHAPES, agree, check, searching, twins

ARITHMETIC = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift".split()
BINARY = st.sampled_from([*ARITHMETIC, "eq", "ne", "lt", "le", "gt", "ge"])
NUMBERS = st.sampled_from([2, 0.5, -1, True, 300, 2**63, -(2**70), 1j])
weak_numbers = pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 types a scalar by its value")
HOST = np.array([3.0, 1, 2])


def is_exact(name, *operands):
    return name != "pow" and not any(map(np.iscomplexobj, operands))


@weak_numbers
@searching(10)
@given(BINARY, arrays.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, min_side=0), st.data())
def test_two_arrays(name, shapes, data):
    (a, d), (b, e) = (
        data.draw(twins(st.just(shape), extreme=name != "pow")) for shape in shapes.input_shapes
    )
    assume(is_exact(name, a, b) or (np.isfinite(a).all() and np.isfinite(b).all() and a.all() and b.all()))
    function = getattr(operator, name)
    agree(lambda: function(d, e), lambda: function(a, b), is_exact(name, a, b))


@weak_numbers
@searching(7)
@given(BINARY, twins(), NUMBERS, st.booleans())
def test_an_array_and_a_python_number(name, pair, number, reflected):
    a, d = pair
    assume(is_exact(name, a, number) or (abs(number) < 3 and a.all()))
    assume(name != "pow" or a.dtype != bool)  # NumPy's own type depends on its version

    def function(x):
        return getattr(operator, name)(*((number, x) if reflected else (x, number)))

    agree(lambda: function(d), lambda: function(a), is_exact(name, a, number))


@searching(4)
@given(st.sampled_from(["neg", "pos", "abs", "invert"]), twins(extreme=True))
def test_one_array(name, pair):
    function = getattr(operator, name)
    agree(lambda: function(pair[1]), lambda: function(pair[0]), pair[0].dtype.kind != "c")


@weak_numbers
@searching(5)
@given(st.sampled_from(ARITHMETIC), SHAPES, DTYPES.filter(lambda dtype: dtype.kind != "c"), st.data())
def test_in_place(name, shape, dtype, data):
    (a, d), (b, e) = data.draw(twins(st.just(shape))), data.draw(twins(st.just(shape[1:]), st.just(dtype)))
    assume(a.dtype.kind != "c")
    function = getattr(operator, f"i{name.rstrip('_')}")
    agree(lambda: (function(d, e), d)[1], lambda: function(a, b), name != "pow")


def test_an_update_reads_an_overlapping_operand_first():
    d = cuda.to_device(HOST)
    d[1:] += d[:-1]
    check(d, np.array([3.0, 4, 3]))


def test_times():
    days = np.array(["2020-03-01", "NaT"], "M8[D]")
    hours = np.array([5, 7], "m8[h]")
    check(cuda.to_device(days) + cuda.to_device(hours), days + hours)


def test_bad_operands_are_refused():
    d, counts = cuda.to_device(HOST), cuda.to_device([1, 2])
    with pytest.raises(ValueError, match=r"broadcast together with shapes \(3,\) \(2,\)"):
        d + counts
    with pytest.warns(NumbaWarning, match="tests identity.*broadcast"):
        assert (d == counts) is False
    with pytest.raises(TypeError, match="does not let the result, float64, into it"):
        counts += 0.5
    with pytest.raises(TypeError, match="takes numbers and times"):
        -cuda.to_device(np.array(["a"]))
    with pytest.raises(ValueError, match="negative integer powers"):
        counts**-1
    with pytest.raises(ValueError, match="negative integer powers"):
        (counts ** cuda.to_device([1, -1])).copy_to_host()


def test_a_warm_operator_runs_no_python():
    d, calls = cuda.to_device(HOST), []
    for watcher in (None, lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name)):
        sys.setprofile(watcher)
        d + d, d + 1.0
        sys.setprofile(None)
    assert calls == []


def test_numpy_still_gives_host_results():
    d = cuda.to_device(HOST)
    for (
        name
    ) in "sum prod mean std var min max argmin argmax any all cumsum cumprod sort argsort copy sin".split():
        result = getattr(np, name)(d)
        assert isinstance(result, (np.ndarray, np.generic)) and np.array_equal(
            result, getattr(np, name)(HOST)
        )
    others = (
        np.nonzero(d)[0],
        np.clip(d, 0, 1),
        d + HOST,
        HOST * d,
        d / np.float64(2),
        np.float32(2) < d,
        d == HOST,
    )
    assert {type(each) for each in others} == {np.ndarray}
    items = [0.0]
    items += d
    assert items == [0, 3, 1, 2]


def test_an_update_by_numpys_operand_still_only_rebinds_the_name():
    d = alias = cuda.to_device(HOST)
    d += HOST
    assert type(d) is np.ndarray
    check(alias, HOST)
    alias[...] += HOST
    check(alias, 2 * HOST)


def test_containers_find_an_array_by_identity():
    d, twin, total, same_total = (cuda.to_device(each) for each in (HOST, HOST, 1.0, 1.0))
    items = [None, 3.0, "d", cuda.device_array(5), cuda.device_array(3, "S2"), twin, d, total, same_total]
    assert [items.index(each) for each in (twin, d, same_total)] == [5, 6, 8]
    assert items.count(d) == 1 and d in items
    items.remove(d)
    assert d not in items and twin in items
    assert {d: 1, twin: 2}[d] == weakref.WeakKeyDictionary({d: 1, twin: 2})[d] == 1


def test_the_truth_of_a_mask():
    d, total = cuda.to_device(HOST), cuda.to_device(3.0)
    assert d[:1] == 3.0 and not d[1:2] == 3.0 and total in [1.0, 3.0]
    assert operator.eq(total, cuda.to_device(3.0))
    with pytest.raises(ValueError, match=r"use .any\(\) or .all\(\)"):
        bool(d > 1.0)
    with pytest.warns(NumbaWarning, match="tests identity"):
        assert [bool(mask) for mask in (d == d, d == d.copy(), d == 3.0, d != 3.0)] == [
            True,
            False,
            False,
            True,
        ]
    with pytest.raises(ValueError, match="ambiguous"):
        bool((d > 1.0)[::-1])
    with pytest.warns(NumbaWarning, match="goes by its length"):
        assert cuda.to_device([False, False])  # as in numba


def test_an_array_with_no_axes_stands_for_a_number():
    count = cuda.to_device(2)
    assert (str(count), f"{count:03}", count.item(), [5, 6, 7][count]) == ("2", "002", 2, 7)
    assert ([7] * count, count * (7,)) == ([7, 7], (7, 7))
    assert (round(count / 3), round(count / 3, 2)) == (1, 0.67)
    table = cuda.zeros((3, 2))
    table[count][1] = 5
    assert table.copy_to_host()[2].tolist() == [0, 5]
    assert cuda.device_array(count).shape == cuda.device_array(5)[:count].shape == (2,)
    with pytest.raises(TypeError, match="integers with no axes"):
        range(cuda.to_device(2.0))


def test_work_goes_to_the_bound_stream_after_that_of_the_other_operand():
    first, second = cuda.stream(), cuda.stream()
    a, b = cuda.to_device(HOST, first), cuda.to_device(HOST, second)
    a + a
    with held_back(second):
        b += b
        total = a + b
    assert total.stream is first and total.sum().stream is first
    check(total, 3 * HOST)


@searching(4)
@given(twins(), DTYPES, st.sampled_from("KCFA"))
def test_astype_and_copy(pair, dtype, order):
    a, d = pair
    assume((a.dtype.kind != "c" or dtype.kind == "c") and (a.dtype.kind != "f" or dtype.kind != "u"))
    for got, expected in [(d.astype(dtype, order), a.astype(dtype, order)), (d.copy(order), a.copy(order))]:
        check(got, expected)
        assert not got._overlaps(d) and (a.size < 2 or got.is_c_contiguous() == expected.flags.c_contiguous)


def test_the_options_of_astype_and_fill():
    d = cuda.to_device(HOST)
    assert d.astype("f8", copy=False) is d
    check(d.astype(str), HOST.astype(str))
    with pytest.raises(TypeError, match="cannot cast float64 to int32"):
        d.astype("i4", casting="safe")
    with pytest.raises(TypeError, match="refer to the host's memory"):
        d.astype(object)
    with pytest.raises(ValueError, match="one element"):
        d.fill(HOST)
    d[::2].fill(7)
    check(d, np.array([7.0, 1, 7]))


def test_makers():
    for name, args in [
        ("zeros", ((2, 3), "i2", "F")),
        ("zeros", (2, "S3")),
        ("ones", (3,)),
        ("full", ((2, 2), [1.5, 2])),
        ("zeros_like", (HOST, "i1")),
        ("ones_like", ([[1, 2]],)),
        ("full_like", (HOST, 4)),
    ]:
        check(getattr(cuda, name)(*args), getattr(np, name)(*args))
    assert cuda.zeros_like(cuda.device_array((2, 3, 4)).transpose(1, 2, 0)).strides == (32, 8, 96)
    assert "zeros" not in cuda.__all__
    for bad in (lambda: cuda.arange(0, 1, 0), lambda: cuda.arange(np.inf), lambda: cuda.linspace(0, 1, -1)):
        with pytest.raises(ValueError, match=r"cannot count|negative"):
            bad()


@weak_numbers
@searching(4)
@given(
    st.tuples(*[st.sampled_from([0, 7, -3, 0.1, 2.5])] * 3),
    st.sampled_from([None, None, "f4", "i4"]),
    st.booleans(),
)
def test_ranges(ends, dtype, endpoint):
    start, stop, step = ends
    check(cuda.arange(start, stop, step or 1, dtype), np.arange(start, stop, step or 1, dtype))
    args = start, stop, abs(int(step)), endpoint, False, dtype
    check(cuda.linspace(*args), np.linspace(*args))
