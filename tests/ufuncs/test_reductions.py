"""`ufunc.reduce` and `cuda.reduce`."""

import contextlib
import functools
import math

import numpy as np
import pytest

import heddle
from heddle import cuda
from producers import Interfaced
from support import assert_same, counting

add = cuda.vectorize(lambda a, b: a + b, identity=0)
subtract = cuda.vectorize(["i8(i8, i8)"])(lambda a, b: a - b)


@cuda.vectorize(["i8(i8, i8)"], identity="reorderable")
def compose(first, second):
    """Of maps x -> ax + b, packed in 16 bits each. It is associative, and not commutative."""
    a, b, c, d = first >> 16, first & 0xFFFF, second >> 16, second & 0xFFFF
    return (a * c & 0xFFFF) << 16 | (b * c + d & 0xFFFF)


def random_integers(*shape):
    return np.random.default_rng(0).integers(0, 2**32, shape) | 1 << 16


def fold(ufunc, x, axis):
    """In pairs of neighbours, with NumPy's own arithmetic."""
    x = np.moveaxis(x, axis, 0)
    while len(x) > 1:
        even = len(x) // 2 * 2
        x = np.concatenate([ufunc.py_func(x[:even:2], x[1:even:2]), x[even:]])
    return x[0]


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1,), 0),
        ((257,), 0),
        ((1_200_003,), 0),
        ((70, 33), 1),
        ((5001, 70), 0),
        ((40000, 3), 0),
        ((9, 1100, 9), 1),
    ],
)
def test_neighbours_are_combined_in_their_order(shape, axis):
    x = random_integers(*shape)
    assert_same(compose.reduce(cuda.to_device(x), axis), fold(compose, x, axis))


@pytest.mark.parametrize("axis", [None, (0, 2), (), -1])
def test_axes_and_keepdims(axis):
    x = counting(6, 50, 8)[::-1, :, 1:]
    assert_same(add.reduce(x, axis), x.sum(axis))
    assert_same(add.reduce(cuda.to_device(x), axis, keepdims=True, initial=5), x.sum(axis, keepdims=True) + 5)


def test_types_out_and_empty_arrays():
    x = np.full(70000, 100, "i1")
    total = add.reduce(cuda.to_device(x))
    assert type(total) is np.int64
    assert total == 7_000_000
    assert add.reduce(x > 0) == 70000
    assert add.reduce(x, dtype="f4").dtype == "f4"
    assert (
        add.reduce(x.astype(">i8")[:9])
        == add.reduce(np.frombuffer(b"." + x[:9].astype("i8").tobytes(), "i8", offset=1))
        == 900
    )
    out = np.zeros(2)
    assert add.reduce(cuda.to_device(counting(3, 2)), out=out) is out
    assert_same(out, [9, 12])
    assert_same(add.reduce(np.ones((0, 2))), [0, 0])
    assert subtract.reduce(np.ones(0, int), initial=3) == 3
    assert add.reduce(5) == 5


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: subtract.reduce(x[:0]), ValueError, "zero-size array with no identity"),
        (lambda x: subtract.reduce(x, None), ValueError, "not reorderable"),
        (lambda x: add.reduce(x, 2), np.exceptions.AxisError, "out of bounds"),
        (lambda x: add.reduce(x, (0, -2)), ValueError, "duplicate"),
        (lambda x: add.reduce(x, out=x), ValueError, r"`out` has the shape \(2, 3\)"),
        (lambda x: add.reduce(x, initial=np.float64("inf")), OverflowError, "infinity"),
        (lambda x: add.reduce(x, initial=[1, 2]), ValueError, "one value"),
        (lambda x: cuda.vectorize(lambda a: a).reduce(x), ValueError, "two elements"),
        (lambda x: cuda.vectorize(lambda a, b: a < b).reduce(x), TypeError, "two of them give bool"),
        (lambda x: cuda.reduce(lambda a, b: a)(np.zeros(3, "i1,f8")), TypeError, "takes numbers and times"),
        (lambda x: cuda.reduce(add)(x), TypeError, "1D array"),
        (lambda x: cuda.reduce(add)(x[0], res=[0]), TypeError, "`res` must be an array"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(counting(2, 3))


def test_any_other_function_is_folded_from_the_left():
    x = counting(600, 20)
    for axis in (0, 1):
        assert_same(subtract.reduce(x, axis, initial=7), np.subtract.reduce(x, axis, initial=7))


@pytest.mark.parametrize(
    ("function", "associative"),
    [
        (lambda a, b: a + b, True),
        (lambda a, b: b * a, True),
        (lambda a, b: max(a, b), True),
        (lambda a, b: a if a > b else b, True),
        (lambda a, b: np.maximum(a, b), True),
        (lambda a, b: b, True),
        (lambda a, b: a + a, False),
        (lambda a, b: 1, False),
        (lambda a, b: a + b if a < b else a, False),
        (lambda a, b: a if a + b else b, False),
        (lambda a, b: a + b + 1, False),
        (lambda a, b: (a + b) / 2, False),
        (lambda a, b: a < b, False),
        (lambda a, b: a if a < b else 0, False),
        (lambda a, b: np.int8(a) + b, False),
        (lambda a, b: bool(a + b), False),
    ],
)
def test_plainly_associative_functions_need_no_declaring(function, associative):
    with contextlib.nullcontext() if associative else pytest.raises(ValueError, match="not reorderable"):
        assert cuda.vectorize(["i4(i4, i4)"])(function).reduce(np.ones((0, 0), "i4"), None, initial=1) == 1


def test_any_and_all():
    x = counting(3, 3) != 5
    functions = [lambda a, b: a or b, lambda a, b: a | b, lambda a, b: a and b]
    assert [cuda.vectorize(each).reduce(x[:0], None, initial=True) for each in functions] == [True] * 3
    assert not cuda.vectorize(functions[-1]).reduce(x, None)
    with pytest.raises(ValueError, match="not reorderable"):
        cuda.vectorize(lambda a, b: a and not b).reduce(x, None)


def test_every_run_gives_the_same_accurate_sum():
    x = np.random.default_rng(1).random(3_000_001, "f4")
    total, device = cuda.Reduce(lambda a, b: a + b), cuda.to_device(x)
    results = {total(device), total(device), total(x), total(Interfaced(device))}
    assert len(results) == 1
    assert results.pop() == pytest.approx(x.sum(dtype="f8"), rel=1e-6)
    on_host = {heddle.vectorize(target=target)(add.py_func).reduce(x) for target in ("cpu", "parallel")}
    assert len(on_host) == 1


def test_small_items_are_not_lost_in_a_large_total():
    x = np.ones(256 + 200, "f4")
    x[0] = 2**24
    assert abs(float(add.reduce(x)) - x.sum(dtype="f8")) <= 32


@pytest.mark.parametrize("signatures", [None, ["f4(f4, f4)", "f8(f8, f8)"]])
def test_a_wider_out_widens_the_total(signatures):
    f = cuda.vectorize(signatures)(add.py_func)
    assert f.reduce(np.array([2**24, 1], "f4"), out=np.zeros(())) == 2**24 + 1


def test_a_wider_out_that_the_function_cannot_take_only_receives_the_total():
    assert cuda.vectorize(lambda a, b: a | b).reduce([1, 2], out=np.zeros(())) == 3
    assert subtract.reduce([5, 2], out=np.zeros(())) == 3


def test_size_init_and_res():
    greatest, x = cuda.reduce(lambda a, b: max(a, b)), counting(100, dtype="i2")
    assert type(greatest(x, size=10)) is np.int16
    assert (greatest(x, size=10), greatest(-x), greatest(-x, init=-50), greatest(x[:0], init=4)) == (
        10,
        0,
        -1,
        4,
    )
    res, stream = cuda.to_device(np.zeros(2, "i2")), cuda.stream()
    assert greatest(cuda.to_device(x), res=res, stream=stream) is None
    assert_same(res.copy_to_host(stream=stream), [100, 0])


@pytest.mark.gpu_only
def test_a_large_host_array_goes_by_slabs():
    x = random_integers(3001, 3001)
    for axis in (0, 1):
        assert_same(compose.reduce(x, axis), fold(compose, x, axis))
    assert add.reduce(x, None, initial=1) == x.sum() + 1


def floats_with_gaps(*shape, dtype="f8"):
    """The extremes are zeros of both signs, or rare values that a NaN may hide."""
    random = np.random.default_rng(math.prod(shape))
    rare = 1.5 / max(*shape, 10)
    values, chances = [0.0, -0.0, np.nan, 3, -3], [0.5 - 1.5 * rare] * 2 + [rare] * 3
    return random.choice(values, shape, p=chances).astype(dtype)


def assert_folded_from_the_left(ufunc, x, axis, **start):
    rows = x.reshape(1, -1) if axis is None else np.moveaxis(x, axis, -1)
    expected = [functools.reduce(ufunc.py_func, row, *start.values()) for row in rows.tolist()]
    found = np.asarray(ufunc.reduce(x, axis, **start)).ravel()
    assert found.dtype == x.dtype
    assert list(map(repr, found.tolist())) == list(map(repr, expected))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a if a > b else b,
        lambda a, b: a if a <= b else b,
        lambda a, b: b if a > b else a,
        lambda a, b: b if b >= a else a,
        lambda a, b: a if a > b or math.isnan(a) else b,
        lambda a, b: a if a != b else b,
    ],
)
def test_a_choice_between_floats_gives_what_a_fold_from_the_left_does(function):
    ufunc = cuda.vectorize(function)
    assert_folded_from_the_left(ufunc, floats_with_gaps(12, 20_000), 1)
    assert_folded_from_the_left(ufunc, floats_with_gaps(400, 5), 1, initial=1.0)
    assert_folded_from_the_left(ufunc, floats_with_gaps(3, 5), 1, initial=math.nan)
    assert_folded_from_the_left(ufunc, floats_with_gaps(1100, 40), 0)
    for length in range(20, 40):
        assert_folded_from_the_left(ufunc, floats_with_gaps(length, 4).T, None)


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_a_choice_that_is_declared_associative_minds_nan_too(dtype):
    x = np.zeros(3000, dtype)
    x[5], x[700], x[701] = 9, np.nan, 2
    total = cuda.reduce(lambda a, b: a if a > b else b)(cuda.to_device(x))
    assert (total, total.dtype) == (2, dtype)
    assert cuda.reduce(lambda a, b: a if a > b else b)(x[:0], init=4) == 4


@pytest.mark.gpu_only
def test_a_choice_with_nan_is_not_left_to_one_thread():
    """That would warn."""
    x = np.zeros(1 << 22, "f4")
    x[0], x[1 << 20], x[-9] = 9, np.nan, 1
    assert cuda.vectorize(lambda a, b: a if a > b else b).reduce(cuda.to_device(x)) == 1
    assert cuda.vectorize(lambda a, b: b if b > a else a).reduce(cuda.to_device(x)) == 9


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (lambda a, b: complex(a.imag + b.imag, a.real + b.real), "c16"),
        (lambda a, b: a if np.uint32(a) > b else b, "i4"),
        (lambda a, b: max(np.uint32(a), b), "i4"),
    ],
)
def test_functions_that_only_look_associative(function, dtype):
    name = np.dtype(dtype).name
    ufunc = cuda.vectorize([f"{name}({name}, {name})"])(function)
    x = np.random.default_rng(0).integers(-999, 999, (600, 9)).astype(dtype)
    assert_same(ufunc.reduce(x.T.copy(), 1), functools.reduce(ufunc, x))


@pytest.mark.parametrize("axis", [None, 0, 31, (), (1, 30)])
def test_as_many_axes_as_an_array_may_have(axis):
    x = counting(2, 3, *[1] * 28, 4, 5)[:, ::-1]
    assert_same(add.reduce(cuda.to_device(x), axis), x.sum(axis))
