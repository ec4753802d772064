"""An operator sees what it captures as that is at each call."""

import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest

from heddle import compute, cuda
from heddle.compute import CountingIterator, OpKind, TransformIterator, ZipIterator
from heddle.compute.op import make_op_adapter
from heddle.cuda.extending import overload
from heddle.errors import TypingError
from producers import Interfaced
from support import assert_same

STEP = 1
TABLE = None


def apply(op, count=3):
    out = cuda.device_array(count, np.float64)
    compute.unary_transform(d_in=CountingIterator(0), d_out=out, num_items=count, op=op)
    return out.copy_to_host()


def kind_of(op):
    return TransformIterator(CountingIterator(0), op).kind


def look_up(k):
    return TABLE[k]


def test_new_arrays_and_floats_need_no_new_code(monkeypatch):
    def make(scale, calls, settings, pair):
        whole = np.int8(2 * scale)

        def op(k, offset=whole):
            cuda.atomic.add(calls, 0, 1)
            return look_up(k) * scale + offset + settings.shifts["up"] + pair[1][k]

        return op

    kinds = set()
    for scale in (0.5, 2.0):
        host, calls = np.arange(3) + scale, cuda.to_device([0])
        monkeypatch.setitem(globals(), "TABLE", Interfaced(cuda.to_device(host)))
        op = make(scale, calls, SimpleNamespace(shifts={"up": -scale}), [0, cuda.to_device(host)])
        assert_same(apply(op), host * scale + scale + host)
        assert calls[0] == 3
        kinds.add(kind_of(op))
    assert len(kinds) == 1


def test_a_change_to_a_constant_is_seen(monkeypatch):
    host, numbers = np.zeros(3), [1, 2]

    def op(k):
        return k * STEP + host[k] + numbers[1]

    kept, iterator = make_op_adapter(op), TransformIterator(CountingIterator(0), op)
    assert_same(apply(op), [2, 3, 4])
    monkeypatch.setitem(globals(), "STEP", 10)
    host[1] = numbers[1] = 100
    assert_same(apply(op), [100, 210, 120])
    assert_same(apply(kept), [2, 3, 4])
    assert iterator.kind == kind_of(kept)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (1, True),
        ((np.int32(1),), (np.int64(1),)),
        ((0.0,), (-0.0,)),
        ([1], [2]),
        ({"a": 1}, {"a": 2}),
        (min, max),
    ],
)
def test_values_that_differ_give_different_code(before, after):
    first, again, second = (kind_of(lambda k, value=value: value) for value in (before, before, after))
    assert first == again != second


def test_an_attribute_that_only_a_helper_names_is_seen():
    class Settings:
        step = 1

    def step_of(settings):
        return settings.step

    settings = Settings()
    settings.itself = settings

    def op(k):
        return step_of(settings.itself)

    before = kind_of(op)
    assert kind_of(op) == before
    Settings.step = 2
    assert kind_of(op) != before


def test_recursive_and_overloaded_helpers():
    weights = cuda.to_device([1.0, 10.0, 100.0])

    def doubled(x):
        raise NotImplementedError

    overload(doubled)(lambda x: lambda x: 2 * x)

    def total(k):
        return weights[k] + (total(k - 1) if k else 0.0)

    assert_same(apply(lambda k: doubled(total(k))), [2, 22, 222])


def test_a_captured_array_is_not_kept():
    table = Interfaced(cuda.to_device([5.0, 6.0, 7.0]))
    assert_same(apply(lambda k, table=table: table[k]), [5, 6, 7])
    alive = weakref.ref(table)
    del table
    cuda.synchronize()
    gc.collect()
    assert alive() is None


def test_the_well_known_operators_have_their_meanings_in_c():
    binary = {
        "PLUS": -5, "MINUS": -9, "MULTIPLIES": -14, "DIVIDES": -3, "MODULUS": -1, "MINIMUM": -7, "MAXIMUM": 2,
        "EQUAL_TO": 0, "NOT_EQUAL_TO": 1, "GREATER": 0, "LESS": 1, "GREATER_EQUAL": 0, "LESS_EQUAL": 1,
        "LOGICAL_AND": 1, "LOGICAL_OR": 1, "BIT_AND": 0, "BIT_OR": -5, "BIT_XOR": -5,
    }  # fmt: skip
    functions = tuple(make_op_adapter(OpKind[name])._bound[0] for name in binary)

    @cuda.jit
    def apply_each(out, a, b):
        at = 0
        for function in functions:
            out[at] = function(a, b)
            at += 1

    results = np.zeros(len(binary))
    apply_each[1, 1](results, np.int32(-7), np.int32(2))
    assert dict(zip(binary, results, strict=True)) == binary

    unary = [OpKind.NEGATE, OpKind.BIT_NOT, OpKind.LOGICAL_NOT]
    out = cuda.device_array(1, "f8,u1,f8")
    parts = ZipIterator([TransformIterator(CountingIterator(np.uint8(3)), op) for op in unary])
    compute.unary_transform(d_in=parts, d_out=out, num_items=1, op=OpKind.IDENTITY)
    assert out.copy_to_host().tolist() == [(-3, 252, 0)]


def test_an_error_shows_the_operators_own_line():
    scale = 2.0
    with pytest.raises(TypingError, match=r"(?s)test_compute_operators.py.*k\.size \* scale"):
        apply(lambda k: k.size * scale)


def test_what_is_no_operator():
    with pytest.raises(TypeError, match="a function or an OpKind, not '\\+'"):
        apply("+")
    with pytest.raises(ValueError, match="not a well-known operation"):
        apply(OpKind.STATEFUL)
    pairs = ZipIterator(CountingIterator(0), CountingIterator(0))
    with pytest.raises(TypingError, match="not supported for the struct"):
        compute.reduce_into(d_in=pairs, d_out=compute.DiscardIterator(), num_items=1, op=OpKind.PLUS)
