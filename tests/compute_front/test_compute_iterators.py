"""Iterators, and the structs that they and operators pass around."""

import copy

import numpy as np
import pytest

from heddle import compute, cuda
from heddle.compute import (
    ConstantIterator,
    CountingIterator,
    DiscardIterator,
    OpKind,
    PermutationIterator,
    ReverseIterator,
    ShuffleIterator,
    TransformIterator,
    TransformOutputIterator,
    ZipIterator,
    gpu_struct,
)
from heddle.errors import TypingError
from producers import Interfaced
from support import assert_same


@gpu_struct
class Point:
    x: np.int16
    y: np.float32

    def shifted(self, step):
        return Point(y=self.y + step, x=self.x + step)


Marked = gpu_struct({"_mark": np.uint8, "point": Point, "lambda": np.dtype(("i4", 2))}, "Marked")


def tens(count=6):
    return cuda.to_device(np.arange(count) * 10)


def copy_items(source, target, count):
    compute.unary_transform(d_in=source, d_out=target, num_items=count, op=OpKind.IDENTITY)


def read(iterator, count, dtype=None):
    out = cuda.device_array(count, dtype or iterator.value_type.dtype)
    copy_items(iterator, out, count)
    return out.copy_to_host()


def test_each_input_iterator():
    def halved(x) -> "np.int8":
        return x / 4

    matrix = Interfaced(cuda.to_device(np.arange(12).reshape(3, 4))[:, 1:3])
    expected = [
        (CountingIterator(np.uint8(252)) + 2, [254, 255, 0, 1]),
        (ConstantIterator(2.5), [2.5] * 4),
        (ReverseIterator(tens()) + 1, [40, 30, 20, 10]),
        (ReverseIterator(CountingIterator(7) + 3) + 1 + 1, [8, 7, 6, 5]),
        (ReverseIterator(ReverseIterator(tens()) + 4), [10, 20, 30, 40]),
        (PermutationIterator(tens(), cuda.to_device(np.uint8([5, 0, 5, 2]))), [50, 0, 50, 20]),
        (2 + TransformIterator(tens(), halved), [5, 7, 10, 12]),
        (compute.CacheModifiedInputIterator(matrix, "global"), [1, 2, 5, 6]),
        (DiscardIterator(tens()), [0] * 4),
    ]
    items = read(ZipIterator([iterator for iterator, _ in expected]), 4)
    assert [items[name].tolist() for name in items.dtype.names] == [values for _, values in expected]
    assert (items.dtype[0], items.dtype[6]) == (np.uint8, np.int8)


def test_each_output_iterator():
    def area(point: Point):
        return point.x * point.y

    backwards, scattered, areas = tens(), tens(), tens()
    outputs = ZipIterator(
        ReverseIterator(backwards) + 1,
        PermutationIterator(scattered, cuda.to_device([4, 0, 2])),
        TransformOutputIterator(areas, area),
        DiscardIterator(),
    )
    compute.unary_transform(
        d_in=CountingIterator(1), d_out=outputs, num_items=3, op=lambda k: (k, k, (k + 0.5, 2), k)
    )
    assert_same(backwards, [0, 10, 3, 2, 1, 50])
    assert_same(scattered, [2, 10, 3, 30, 1, 50])
    assert_same(areas, [2, 4, 6, 30, 40, 50])


@pytest.mark.parametrize("count", [1, 10, 256, 257, 5000])
def test_a_shuffle_is_a_permutation(count):
    first, second = (read(ShuffleIterator(count, seed), count) for seed in (0, 2**64 - 1))
    assert sorted(first) == sorted(second) == list(range(count))
    assert count == 1 or first.tolist() != second.tolist()


def test_a_seed_gives_the_order_of_cuda_compute():
    assert_same(read(ShuffleIterator(1000, 42), 3), [619, 982, 111])
    assert_same(read(ShuffleIterator(2**40 + 5, 42), 2), [152726499015, 447510544068])


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (lambda: ReverseIterator(tens()) + 2, 4),
        (lambda: ReverseIterator(tens()) - 1, 0),
        (lambda: ReverseIterator(TransformIterator(tens(), abs) + 2), 3),
        (lambda: ShuffleIterator(5) + 1, 4),
        (lambda: PermutationIterator(CountingIterator(0), tens(3)), 3),
        (lambda: TransformIterator(ZipIterator(tens(), CountingIterator(0), tens(2)), sum), 2),
    ],
)
def test_an_iterator_ends_where_its_arrays_do(make, length):
    with pytest.raises(ValueError, match=rf"\b{length}\b"):
        read(make(), length + 1, np.int64)


@pytest.mark.parametrize("index", [-1, 6])
def test_an_index_outside_the_values_is_an_error_and_writes_nothing(index):
    memory = tens(8)
    with pytest.raises(IndexError, match="outside its values"):
        copy_items(tens(), PermutationIterator(memory[1:7], cuda.to_device([index])), 1)
        cuda.synchronize()
    assert_same(memory, tens(8))


def test_a_struct_in_python():
    marked = Marked({"_mark": 3, "point": {"x": 1, "y": 2}, "lambda": [4, 5]})
    assert marked == Marked(3, (1, 2), **{"lambda": (4, 5)}) == copy.deepcopy(marked)
    assert (type(marked._mark), type(marked.point.y)) == (np.uint8, np.float32)
    assert [offset for _, offset in Marked.dtype.fields.values()] == [0, 4, 12]
    assert np.asarray(marked)["point"]["y"] == 2 and repr(marked.point.shifted(1)) == "Point(x=2, y=3.0)"
    assert gpu_struct(np.dtype([("x", "i2"), ("y", ">f4")])).dtype == Point.dtype


def test_an_operator_makes_structs_and_converts_their_fields():
    def grown(item):
        if item._mark == 0:
            return item
        made = Marked(item._mark + 255, (item.point.x + 0.75, 1), item[2])
        return Marked(made._mark == 0, made.point.shifted(0.5), made[2][::-1])

    host = np.array([(0, (1, 2), (3, 4)), (1, (5, 6), (7, 8))], Marked.dtype)
    out = cuda.to_device(host)
    copy_items(TransformIterator(cuda.to_device(host), grown), ReverseIterator(out), 2)
    assert (out.copy_to_host() == np.array([(1, (5, 1.5), (8, 7)), host[0]], Marked.dtype)).all()


@pytest.mark.parametrize(
    "initial", [Point(0, -1), np.array([(0, -1)], Point.dtype)], ids=["struct", "record"]
)
def test_a_reduction_may_return_a_tuple_for_a_struct(initial):
    def join(a, b):
        return (a.x + b.x, max(a.y, b.y)) if b.x else a

    out, pairs = cuda.device_array(1, Point.dtype), ZipIterator(ConstantIterator(2), tens())
    compute.reduce_into(d_in=pairs, d_out=out, num_items=6, op=join, h_init=initial)
    assert out.copy_to_host().tolist() == [(12, 50)]


def reduce_points(points):
    compute.reduce_into(d_in=points, d_out=DiscardIterator(), num_items=2, op=max, h_init=Point(0, 0))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: Point(1), TypeError, "one value for each of x, y"),
        (lambda: Point(1, (2, 3)), TypeError, "takes one number"),
        (lambda: gpu_struct({"a b": int}), ValueError, "not a valid Python identifier"),
        (lambda: gpu_struct({"a": str}), TypeError, "holds only numbers"),
        (lambda: gpu_struct({}), ValueError, "has no fields"),
        (lambda: reduce_points(cuda.device_array(2, "i8,f8")), TypeError, "dtype mismatch: input"),
        (lambda: ShuffleIterator(0), ValueError, "must be > 0"),
        (lambda: ZipIterator(tens(), [1]), TypeError, "not a list"),
        (lambda: copy_items(tens(), CountingIterator(0), 1), ValueError, "cannot be written"),
        (lambda: read(TransformOutputIterator(tens(), abs), 1, int), ValueError, "cannot be read"),
        (lambda: read(PermutationIterator(tens(), CountingIterator(0.0)), 1), TypingError, "be integers"),
        (lambda: copy_items(tens(), ZipIterator(tens(), tens()), 1), TypingError, "cannot store int64"),
        (
            lambda: read(TransformIterator(tens(), lambda k: (k, k, k), Point), 1),
            TypingError,
            "cannot convert",
        ),
    ],
)
def test_mistakes(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
