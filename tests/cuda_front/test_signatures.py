"""The type objects, and kernels and device functions that are declared with them."""

import re

import numpy as np
import pytest

from heddle import boolean, cuda, float32, float64, int8, int32, int64, types, void
from heddle.errors import TypingError, UnsupportedError
from support import assert_same, blank, counting


def store(out, value):
    out[0] = value


def test_types_are_named_as_in_numba():
    assert str(float32[:]) == "array(float32, 1d, A)"
    assert float32[::1] == types.Array(float32, 1, "C")
    assert [float32[:, ::1].layout, float32[::1, :].layout, float32[:, :].layout] == ["C", "F", "A"]
    assert types.Tuple([int64, int64]) == types.UniTuple(int64, 2) != types.Tuple([int64, float32])
    assert void(boolean, int8[:]) == types.Signature(void, (types.b1, types.i1[:]))
    assert len({float64, types.f8, types.double}) == 1


def test_a_number_type_converts_and_serves_as_a_dtype():
    assert type(float32(0.1)) is np.float32
    assert int32(2.9) == 2
    assert np.zeros(1, int8).dtype == np.int8
    assert cuda.device_array(1, float32).dtype == np.float32


@pytest.mark.parametrize(
    "signature",
    [
        "void(float64[:], float32)",
        " (f8[:], f4)",
        "float64[:], float32",
        "types.void(types.float64[:], float32)",
        "none(Array(double, 1, 'A'), float32)",
        void(float64[:], float32),
        (float64[:], float32),
        ["void(f8[:], f4)"],
    ],
    ids=repr,
)
def test_ways_to_write_a_signature(signature):
    kernel = cuda.jit(signature)(store)
    assert kernel.signatures == [(float64[:], float32)]
    out = np.zeros(1)
    kernel[1, 1](out, 0.1)
    assert out[0] == np.float32(0.1)
    assert len(kernel.signatures) == 1


def test_numbas_types_count_as_types():
    numba = pytest.importorskip("numba")
    assert isinstance(numba.float32, types.Type) and not isinstance(numba.float32, types.Float)
    assert not isinstance(np.float32, types.Type)
    fields = [("flag", numba.int8), ("place", numba.types.NestedArray(numba.float64, (3,)))]
    assert types.Record.make_c_struct(fields).dtype == np.dtype([("flag", "i1"), ("place", "f8", 3)], True)


def test_a_record_is_laid_out_as_in_c():
    record = types.Record.make_c_struct([("flag", int8), ("count", int32), ("last", int8)])
    assert (record.size, record.dtype.fields["count"][1]) == (12, 4)
    with pytest.raises(TypeError, match="cannot have a field of type"):
        types.Record.make_c_struct([("items", int8[:])])


def test_numbas_own_types():
    numba = pytest.importorskip("numba")

    @cuda.jit(numba.void(numba.float64[::1], numba.types.UniTuple(numba.int8, 2), numba.boolean))
    def kernel(out, pair, flag):
        out[0] = numba.float32(0.1) if flag else pair[1]

    assert kernel.signatures == [(float64[::1], types.UniTuple(int8, 2), boolean)]
    out = np.zeros(1)
    kernel[1, 1](out, (1, 2), True)
    assert out[0] == np.float32(0.1)
    with pytest.raises(UnsupportedError, match="the type unicode_type"):
        cuda.jit((numba.float64[:], numba.types.unicode_type))(store)


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [("i1", 300, 44), ("i4", -2.9, -2), ("u2", -1, 65535), ("b1", 0.5, 1), ("f8", np.int8(-3), -3)],
)
def test_numbers_are_converted(declared, value, expected):
    @cuda.jit(f"void(f8[:], Tuple((i8[:, :], {declared})))")
    def kernel(out, pair):
        out[0] = pair[1]

    out = np.zeros(1)
    kernel[1, 1](out, (blank(1, 1), value))
    assert out[0] == expected


def test_the_gentlest_conversion_wins():
    kernel = cuda.jit(["(f8[:], i1)", "(f8[:], f4)", "(f8[:], f8)", "(i8[:], i2)"])(store)
    out, integers = np.zeros(1), blank(1)
    kernel[1, 1](out, 0.1)
    assert out[0] == 0.1
    kernel[1, 1](out, np.int16(300))
    assert out[0] == 300
    kernel[1, 1](integers, 65537)
    assert integers[0] == 1


@pytest.mark.parametrize(
    ("cut", "fitting"),
    [
        (lambda a: a, "AC"),
        (lambda a: a.T, "AF"),
        (lambda a: a[:, ::2], "A"),
        (lambda a: a[:1], "ACF"),
        (lambda a: a[:0, ::2], "ACF"),
    ],
)
@pytest.mark.parametrize("layout", "ACF")
def test_an_array_goes_wherever_its_layout_fits(layout, cut, fitting):
    @cuda.jit((int64[:], types.Array(int64, 2, layout)))
    def kernel(out, a):
        out[0] = a[-1, 1] if a.size else 0

    host, out = counting(3, 4), blank(1)
    array = cut(cuda.to_device(host))
    if layout in fitting:
        kernel[1, 1](out, array)
        assert out[0] == (cut(host)[-1, 1] if array.size else 0)
    else:
        with pytest.raises(TypeError, match="No matching definition"):
            kernel[1, 1](out, array)


@pytest.mark.parametrize(
    "args", [(np.zeros(1, np.float32), 1), (np.zeros((1, 1)), 1), (np.zeros(1), None), (np.zeros(1),)]
)
def test_other_arguments_are_refused(args):
    with pytest.raises(TypeError, match="No matching definition for argument type") as caught:
        cuda.jit("void(float64[:], int64)")(store)[1, 1](*args)
    assert "store takes (array(float64, 1d, A), int64)" in str(caught.value)


@pytest.mark.parametrize(
    ("signature", "error", "message"),
    [
        ("void(float33[:], int64)", TypeError, "name 'float33' is not defined"),
        ("void(float32[:]", TypeError, "cannot read the signature"),
        ("void(float32[2], int64)", TypeError, "`:` or `::1`"),
        ("int32(float32[:], int64)", TypeError, "CUDA kernel must have void return type"),
        ((np.float32, int64), TypeError, "expected a type"),
        (7, TypeError, "expected a signature"),
        (float32, TypeError, "expected a signature"),
        ("void(float32[:])", TypingError, "missing its argument 'value'"),
        ("void(float32, int64)", TypingError, "cannot assign to an item of float32"),
        ((types.Array(int8, 99, "C"), int64), UnsupportedError, "array(int8, 99d, C)"),
        ((int8[:], types.UniTuple(int8, 5000)), UnsupportedError, "4000 items in all"),
    ],
    ids=repr,
)
def test_a_bad_signature_fails_at_decoration(signature, error, message):
    with pytest.raises(error, match=re.escape(message)):
        cuda.jit(signature)(store)


def test_a_device_functions_signature_converts_both_ways():
    @cuda.jit("int8(int32, float64)", device=True)
    def scale(a, b):
        return a * b

    @cuda.jit
    def kernel(out):
        out[0] = scale(100.9, 3)

    out = blank(1)
    kernel[1, 1](out)
    assert out[0] == 44
    assert scale.signatures == [(int32, float64)]


def test_a_device_function_is_checked_at_decoration():
    with pytest.raises(TypingError, match="cannot index float32"):
        cuda.jit(float32(float32), device=True)(lambda x: x[0])


def test_names_are_frozen_at_decoration():
    value = 1

    @cuda.jit("void(int64[:])")
    def kernel(out):
        out[0] = value

    value = 2
    out = blank(1)
    kernel[1, 1](out)
    assert_same(out, [1])


def test_a_declared_kernel_can_be_inspected_before_any_launch():
    kernel = cuda.jit("void(float32[::1], int64)")(store)
    assert "store" in kernel.inspect_asm((float32[::1], int64))
    with pytest.raises(TypeError, match="not declared for"):
        kernel.inspect_source((float64[::1], int64))


def test_a_kernel_takes_none_or_a_value_for_an_optional():
    pair, captured = np.dtype([("x", "i4"), ("y", "f8")]), cuda.to_device(counting(2))
    optionals = float32, float64[:], types.Tuple([int32, int64[:]]), types.from_dtype(pair)

    @cuda.jit(void(*map(types.Optional, optionals), float64[:]))
    def kernel(scale, weights, both, record, out):
        out[0] = -1 if scale is None else scale * captured[1]
        out[1] = -1 if weights is None else weights[-1]
        out[2] = -1 if both is None else both[0] + both[1][0]
        out[3] = -1 if record is None else record["y"]

    weights = np.frombuffer(np.array([1.0, 2.5]).tobytes())
    values = 3, weights, (4, cuda.to_device(counting(1))), np.array([(1, 7.5)], pair)[0]
    for mask in range(16):
        out = blank(4, dtype=float)
        kernel[1, 1](*(value if mask >> at & 1 else None for at, value in enumerate(values)), out)
        assert_same(out, [value if mask >> at & 1 else -1 for at, value in enumerate([6, 2.5, 5, 7.5])])
    assert len(kernel.signatures) == 1
    with pytest.raises(ValueError, match=r"argument 5 .* read-only"):
        kernel[1, 1](None, None, None, None, weights)
    with pytest.raises(TypeError, match="No matching definition"):
        kernel[1, 1](None, 1.0, None, None, out)


@pytest.mark.parametrize("aligned", [True, False])
def test_a_signature_takes_arrays_however_they_are_aligned(aligned):
    inner = np.dtype([("x", "f8")], align=True)
    packed = np.zeros(3, [("tag", "i1"), ("value", "f8"), ("inner", inner)])
    column = types.Array(float64, 1, "A", aligned=aligned)

    @cuda.jit(float64(column), device=True)
    def last(a):
        return a[-1]

    @cuda.jit([void(column, types.from_dtype(inner), kind) for kind in (float32, float64)])
    def kernel(a, record, step):
        a[2] += step
        record["x"] = last(a)

    on_device, plain = cuda.to_device(packed), np.zeros(3)
    kernel[1, 1](on_device["value"], on_device["inner"][1], np.float32(2))
    kernel[1, 1](on_device["value"], on_device["inner"][1], 0.1)
    assert on_device.copy_to_host().tolist() == [(0, 0, (0,)), (0, 0, (2.1,)), (0, 2.1, (0,))]
    kernel[1, 1](plain, packed["inner"][0], 0.1)
    assert plain[2] == packed["inner"]["x"][0] == 0.1
