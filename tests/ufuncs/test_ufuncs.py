"""`vectorize`: its spellings, its operands and keywords, and its errors."""

import array
import collections
import math
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import heddle
from heddle import cuda, float32, float64, int32
from heddle.errors import KernelWarning, NumbaWarning, TypingError, UnsupportedError
from producers import Interfaced, Packed
from support import assert_same, counting, line_of

SIGNATURES = ["i4(i4, i4)", "f4(f4, f4)", "f8(f8, f8)"]


@cuda.vectorize(SIGNATURES)
def minus(a, b):
    return a - b


@cuda.vectorize
def times(a, b):
    return a * b


def assert_result(actual, expected):
    assert actual.dtype == expected.dtype
    assert_same(actual, expected)


@pytest.mark.parametrize(
    "signatures",
    [
        "f4(f4, f4)",
        ["float32(float32, float32)"],
        ("(f4, f4)",),
        float32(float32, float32),
        [(float32, float32)],
        [[float32, float32]],
        (float32, float32),
        None,
        [],
    ],
)
def test_every_spelling_of_a_signature(signatures):
    f = cuda.vectorize(signatures)(minus.py_func)
    x = counting(5, dtype="f4")
    assert_result(f(x, x[::-1].copy()), x - x[::-1])
    assert (f.nin, f.nout, f.signature, f.__name__) == (2, 1, None, "minus")


@pytest.mark.parametrize("target", ["cuda", "parallel", "cpu"])
def test_the_result_is_where_the_operands_are(target):
    f = heddle.vectorize(SIGNATURES, target=target)(minus.py_func)
    x = counting(20000, dtype="f4")
    assert type(f(x, x)) is np.ndarray
    mixed = f(cuda.to_device(x), 2 * x)
    assert isinstance(mixed, cuda.DeviceNDArray)
    assert_result(mixed, -x)
    assert f.types == ["ii->i", "ff->f", "dd->d"]


@pytest.mark.parametrize("make", [cuda.mapped_array, cuda.managed_array])
def test_mapped_and_managed_arrays_are_used_in_place(make):
    x = make(5, "f4")
    x[:] = counting(5)
    assert minus(x, 1, out=x) is x
    assert x.tolist() == [0, 1, 2, 3, 4]
    assert_result(minus(x, 1).copy_to_host(), x - 1)
    assert type(minus(x.copy(), 1)) is np.ndarray


WITHOUT_A_DEVICE = """
import array, collections, heddle, numpy as np

class Tensor:
    def __init__(self, host):
        self.__dlpack__, self.__dlpack_device__ = host.__dlpack__, host.__dlpack_device__

add = heddle.vectorize(lambda a, b: a + b)
print(add(array.array("d", [1]), collections.deque([2.0])), add(Tensor(np.ones(1)), 1.0))
"""


def test_the_hosts_targets_open_no_device_for_host_operands():
    environment = os.environ | {"HEDDLE_BACKEND": "gpu", "CUDA_VISIBLE_DEVICES": ""}
    assert (
        subprocess.check_output([sys.executable, "-c", WITHOUT_A_DEVICE], env=environment) == b"[3.] [2.]\n"
    )


def test_operands_of_every_kind():
    x = np.array([1.0, 2.0, 3.0])
    point = collections.namedtuple("point", "x y z")
    on_host = [(1.0, 2.0, 3.0), [1, 2, 3], range(1, 4), point(*x), array.array("d", x), memoryview(x)]
    on_host += [x.astype(">f8"), np.frombuffer(b"." + x.tobytes(), offset=1), x.view(np.recarray)]
    for operand in on_host:
        assert_result(minus(operand, x[0]), x - 1)
    for foreign in (Interfaced, Packed):
        assert_result(minus(foreign(cuda.to_device(x.astype(int))), ((1.0,), (2.0,))), x - [[1], [2]])


def test_exact_types_then_safe_casts_with_weak_numbers():
    def dtype_of(*operands, **options):
        return minus(
            *(np.ones(2, each) if isinstance(each, str) else each for each in operands), **options
        ).dtype

    assert dtype_of("f4", 2.0) == dtype_of("f4", 2) == dtype_of("i2", "f4") == "f4"
    assert dtype_of("i2", "u1") == dtype_of("i4", 7) == dtype_of("?", "?") == "i4"
    assert dtype_of("i8", "i8") == dtype_of("i4", 0.5) == dtype_of("f4", np.float64(2)) == "f8"
    assert dtype_of("f8", "f8", dtype="f4") == "f4"
    assert type(minus(1.5, 1)) is np.float64
    with pytest.raises(TypeError, match=r"no matching signature takes \(float64, float64\) and gives int32"):
        dtype_of("f8", "f8", dtype="i4")
    with pytest.raises(TypeError, match="no matching signature"):
        dtype_of("i2", "i2", casting="no")
    assert dtype_of("f8", "f8", dtype="i4", casting="unsafe") == "i4"


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 wraps it, with a warning")
def test_a_python_integer_must_fit():
    with pytest.raises(OverflowError):
        minus(np.ones(2, "i4"), 2**40)


def test_types_from_the_call():
    x = counting(3, dtype="f4")
    assert_result(times(x, 0.1), x * np.float32(0.1))
    assert_result(times(x, 3), x * 3)
    assert_result(times(x.astype("i1"), 100), x.astype("i8") * 100)
    assert_result(times(x.astype("f2"), x.astype("f2")), (x * x).astype("f2"))
    assert_result(times(np.array([2**62], "u8"), 3), np.array([3 * 2**62], "u8"))
    assert_result(times(x, x, dtype="f8"), (x * x).astype("f8"))
    assert_result(cuda.vectorize(lambda x, count: x * (1 << count))(x, 2), (4 * x).astype("f8"))


def test_dtype_drops_a_fraction_only_if_that_is_allowed():
    x = np.array([1.5, 2.5])
    with pytest.raises(TypeError, match="does not let it become int32"):
        times(x, 3, dtype="i4")
    with pytest.raises(TypeError, match="does not let it become float64"):
        times(x, 1j, dtype="f8")
    assert_result(times(x, 3, dtype="i4", casting="unsafe"), np.multiply(x, 3, dtype="i4", casting="unsafe"))


def test_out_of_every_kind():
    x = counting(2, 3, dtype="f4")
    host, device = np.zeros((2, 6)), cuda.to_device(np.zeros((3, 2), "f4"))
    strided = host[:, ::-2]
    assert minus(cuda.to_device(x), 1, out=strided) is strided
    assert_same(host[:, ::-2], x - 1)
    assert not host[:, ::2].any()
    assert_same(minus(x, 2, out=(Interfaced(device.T),)).copy_to_host(), x - 2)
    assert_same(device.T, x - 2)
    swapped = np.zeros(2, ">f8")
    assert minus(1.0, 3.0, swapped) is swapped
    assert_same(swapped, [-2, -2])


@pytest.mark.parametrize("place", [np.array, cuda.to_device])
def test_out_may_overlap_an_input(place):
    expected = counting(5000, dtype="f4") ** 2
    x = place(expected)
    for f, a in [(minus, x), (np.subtract, expected)]:
        f(a[1:], a[:-1], out=a[1:])
        f(a, a[:1], out=a)
    assert_same(x, expected)


def test_where_and_outer():
    x, mask = counting(2, 4, dtype="f4"), np.array([True, False, False, True])
    for place in (np.array, cuda.to_device):
        out = place(np.full((2, 4), 9, "f4"))
        assert_same(minus(x, 1, out=out, where=place(mask)), np.where(mask, x - 1, 9))
    assert_same(minus(x, 1, out=x.copy(), where=False), x)
    assert_result(minus.outer(x, cuda.to_device(x[0])), np.subtract.outer(x, x[0]))
    assert_result(minus.outer(x.astype(">f4"), x[0]), np.subtract.outer(x, x[0]))


def test_empty_operands_and_those_without_axes():
    assert minus(np.ones((0, 3)), cuda.to_device(np.ones(3))).shape == (0, 3)
    assert minus([], []).shape == (0,)
    result = minus(cuda.to_device(np.array(3.0)), 1.0)
    assert isinstance(result, cuda.DeviceNDArray)
    assert_result(result, np.array(2.0))


def test_a_new_output_keeps_the_order_of_its_inputs():
    x = np.asfortranarray(counting(3, 4, dtype="f4"))
    assert minus(x, 1).strides == x.strides
    assert minus(x, x.copy("C")).flags.c_contiguous


@pytest.mark.parametrize(
    ("dtype", "shape"), [("u1", (260, 132)), ("u1", (3, 5000)), ("i2", (70, 134)), ("u1", (4, 12))]
)
def test_small_items_in_opposite_orders(dtype, shape):
    a, b = np.random.default_rng(0).integers(0, 99, (2, *shape)).astype(dtype)
    across = cuda.to_device(b.T.copy()).T
    assert_same(across.reshape(shape, copy=True), b)
    assert_same(
        minus(a, across, out=cuda.to_device(a.astype("i4")), where=a > 9),
        np.where(a > 9, a - b.astype(int), a),
    )


def test_streams():
    stream, x = cuda.stream(), counting(100, dtype="f4")
    result = minus(cuda.to_device(x, stream), x[::-1].copy(), stream=stream)
    assert result.stream == stream
    assert_same(result.copy_to_host(), x - x[::-1])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: minus(x, (1.0, (2.0, 3.0))), ValueError, r"minus\(\): argument 2 \(b\) is ragged"),
        (lambda x: minus([None], x), TypeError, r"argument 1 \(a\) must hold numbers"),
        (lambda x: minus(x, x.astype(object)), TypeError, r"argument 2 \(b\) must hold numbers"),
        (lambda x: minus(x, "text"), TypeError, r"U4"),
        (lambda x: minus(x, np.ma.array(x)), TypeError, "is a masked array"),
        (lambda x: minus(x, x[:2]), ValueError, r"broadcast together with shapes \(3,\) \(2,\)"),
        (lambda x: minus(x, x, out=x[:1]), ValueError, r"the output does not have the shape \(3,\)"),
        (lambda x: minus(x, x, out=[0, 0, 0]), TypeError, "must be an array, not list"),
        (lambda x: minus(x, x, out=0.0), TypeError, "must be an array, not float"),
        (lambda x: minus(x, x, out=x.astype(int)), TypeError, "casting='same_kind'"),
        (lambda x: minus(x, x, out=np.broadcast_to(x, 3)), ValueError, "read-only"),
        (lambda x: minus(x, x, out=(x, x)), ValueError, "one entry for each"),
        (lambda x: minus(x, x, x, out=x), ValueError, "both positional and keyword"),
        (lambda x: minus(x, x, where=x), TypeError, "`where` must hold bools"),
        (lambda x: minus(x, x, axis=0), TypeError, "unexpected keyword argument 'axis'"),
        (lambda x: minus(x, x, casting="any"), ValueError, "casting must be"),
        (lambda x: minus(x, x, stream="fast"), TypeError, "stream"),
        (lambda x: minus(x), TypeError, "accepts 2 positional arguments"),
        (lambda x: minus.outer(*[np.broadcast_to(1.0, 2**40)] * 2), ValueError, "too big"),
        (lambda x: minus.outer(*[np.ones((1,) * 20)] * 2), ValueError, "more than 32 axes"),
        (lambda x: cuda.vectorize(target="gpu"), ValueError, "Unsupported target"),
        (lambda x: cuda.vectorize(fast=True), KeyError, "Unrecognized options"),
        (lambda x: cuda.vectorize(math.sin), TypeError, "made of a Python function"),
        (lambda x: cuda.vectorize("f8(f8[:])")(lambda a: a[0]), TypeError, "use guvectorize"),
        (lambda x: cuda.vectorize("f8(f8)")(lambda a, b: a), TypingError, "missing its argument 'b'"),
        (lambda x: cuda.vectorize(lambda a: (a, a))(x), TypingError, "must return one number"),
        (lambda x: cuda.vectorize(lambda a: a + cuda.grid(1))(x), UnsupportedError, "a ufunc has no grid"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones(3))


def test_len_of_an_element_points_at_the_line():
    def measure(a, b):
        return a + len(b)

    with pytest.raises(TypingError) as raised:
        cuda.vectorize(["int64(int64, int64)"])(measure)
    lines = str(raised.value).splitlines()
    assert len(lines) == 5
    assert f"line {line_of(measure, 1)}" in lines[1]
    assert "guvectorize" in lines[-1]


def checked_root(x):
    if x < 0:
        raise ValueError("negative")
    return math.sqrt(x)


def test_raise_warns_on_the_gpu_target_and_raises_on_the_others():
    with pytest.warns(KernelWarning, match="negative"):
        assert_same(cuda.vectorize(checked_root)([4.0, -1.0, 9.0]), [2, 0, 3])
    for options in ({"target": "cpu"}, {"target": "parallel"}, {"debug": True, "opt": False}):
        with pytest.raises(ValueError, match="negative"):
            cuda.vectorize(**options)(checked_root)([4.0, -1.0, 9.0])


def test_a_signature_freezes_what_the_function_names():
    made = []
    for step in (1, 2):
        made.append(cuda.vectorize([float64(float64)])(lambda x: x + step))  # noqa: B023
    assert [f(np.float32(1)) for f in made] == [2, 3]


def test_a_kernel_calls_a_ufunc_by_its_signatures():
    halve = cuda.vectorize([int32(int32)])(lambda x: x / 2)

    @cuda.jit
    def kernel(out):
        out[0] = halve(int32(7)) + times(2, 0.25)

    kernel[1, 1](out := np.zeros(1))
    assert out[0] == 3.5


@pytest.mark.parametrize("target", ["cuda", "cpu"])
def test_captured_device_arrays_are_read_and_written_at_each_call(target):
    table, counts = cuda.to_device(counting(2, 3)), cuda.to_device(np.zeros(3, "i4"))

    @heddle.vectorize(["i8(i8)"], target=target)
    def look_up(i):
        cuda.atomic.add(counts, i, 1)
        return table[1, i]

    assert_result(look_up([[2, 0, 2]]), np.array([[6, 4, 6]]))
    table[1, 0] = 9
    assert_same(look_up(cuda.to_device([0, 1]), out=table[0, :2], where=[True, False]), [9, 2])
    assert_same(counts, [2, 0, 2])


def test_a_ufunc_calls_one_of_numbas():
    triple = pytest.importorskip("numba").vectorize(lambda x: 3 * x)
    assert cuda.vectorize(lambda x: triple(x) + 1)(2.0) == 7


def test_threads_may_make_the_first_call_together():
    f, gate, results = cuda.vectorize(lambda a, b: a - b), threading.Barrier(4), {}

    def work(n):
        gate.wait()
        results[n] = f(counting(9, dtype="f4"), n)

    threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same([results[n] + n for n in range(4)], [counting(9)] * 4)


@pytest.mark.gpu_only
def test_large_host_operands_go_by_chunks():
    rng = np.random.default_rng(0)
    x, row = rng.random((3, 5001, 4099), "f4"), rng.random(4099, "f4")
    assert np.array_equal(minus(x, row), x - row)
    assert np.array_equal(minus(x.T[::-1], cuda.to_device(x).T).copy_to_host(), x.T[::-1] - x.T)
    expected = np.where(x > 0.5, x - row, x)
    assert np.array_equal(minus(x, row, out=x, where=x > 0.5), expected)
    flat, expected = x.reshape(-1), expected.reshape(-1)
    minus(flat[1:], flat[:-1], out=flat[1:])
    assert np.array_equal(flat[1:], np.diff(expected))


@pytest.mark.large
@pytest.mark.gpu_only
def test_more_than_two_to_the_31_elements():
    x = cuda.device_array(2**31 + 5, "u1")
    x[:] = 1
    x[-1] = 7
    doubled = cuda.vectorize(["u1(u1)"])(lambda a: 2 * a)(x)
    assert_same(doubled[-3:], [2, 2, 14])
    assert cuda.vectorize(lambda a, b: a + b).reduce(doubled) == 2 * (2**31 + 11)


def test_times_with_units_and_nat():
    days = np.array(["2024-02-28", "NaT", "2024-03-01"], "M8[D]")
    noon = np.datetime64("2024-02-27T12", "h")
    elapsed = cuda.vectorize(lambda a, b: a - b)
    assert_result(elapsed(cuda.to_device(days), noon), days - noon)
    in_seconds = cuda.vectorize([(heddle.types.NPDatetime("s"),) * 2])(elapsed)
    assert_result(in_seconds(cuda.to_device(days), noon), (days - noon).astype("m8[s]"))
    assert_result(elapsed(days, noon, out=np.zeros(3, "m8[m]")), (days - noon).astype("m8[m]"))
    assert elapsed.reduce(np.array([9, 2, 3], "m8[ms]")) == np.timedelta64(4, "ms")
    with pytest.raises(TypeError, match=r"no matching signature takes \(datetime64\[ms\]"):
        in_seconds(days.astype("M8[ms]"), noon)


def test_complex_numbers():
    z = (counting(40) + 1j * counting(40)[::-1]).astype("c8")
    assert_result(times(cuda.to_device(z), 2j), z * np.complex64(2j))
    assert_result(times(z.reshape(2, 20).T, z.astype("c16")[:2]), z.reshape(2, 20).T * z.astype("c16")[:2])
    total = cuda.vectorize(lambda a, b: a + b)
    assert total.reduce(z.reshape(4, 10), None, "c16", initial=1 + 2j) == z.sum() + 1 + 2j


def test_bfloat16():
    x = counting(9).astype(pytest.importorskip("ml_dtypes").bfloat16)
    result = times(x, 0.5)
    assert result.dtype == x.dtype
    assert_same(result.astype("f4"), counting(9) / 2)


def test_records():
    points = np.array([(1, 2.5), (2, 0.25), (3, 8)], [("count", "i1"), ("weight", "f8")])
    assert_result(cuda.vectorize(lambda p: p.count * p.weight)(points[::-1]), np.array([24, 0.5, 2.5]))
    heavier = cuda.vectorize(lambda p, q: p if p.weight > q.weight else q)
    assert heavier(cuda.to_device(points), points[0]).copy_to_host().tolist() == [(1, 2.5), (1, 2.5), (3, 8)]


def test_a_cast_that_casting_forbids_warns():
    with pytest.warns(NumbaWarning, match="become float32 in spite of casting='safe'"):
        cuda.vectorize(lambda a: a)(np.ones(2), dtype="f4", casting="safe")
    with pytest.warns(NumbaWarning, match="become float32 in spite of casting='no'"):
        cuda.vectorize("f4(f4)")(lambda a: a)(np.float64(0.1), casting="no")


@pytest.mark.parametrize("option", [{"boundscheck": True}, {"debug": True, "opt": False}])
def test_a_device_function_brings_its_options(option):
    table = np.ones(2)

    @cuda.jit(device=True, **option)
    def look_up(i):
        return table[i] + 1 // (i - 2)

    with pytest.raises((IndexError, ZeroDivisionError)):
        cuda.vectorize(look_up)(2)


@pytest.mark.gpu_only
def test_a_call_on_the_host_waits_for_its_stream():
    stream, x = cuda.stream(), cuda.pinned_array(1 << 24)
    x[:] = 0
    cuda.to_device(np.ones(x.size)).copy_to_host(x, stream=stream)
    assert heddle.vectorize(lambda a: a)(x[-1:], stream=stream) == 1
