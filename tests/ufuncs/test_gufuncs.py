"""`guvectorize`: core dimensions, their keywords, and the rows that a GPU stages."""

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import KernelWarning, TypingError
from support import assert_same, counting


@cuda.guvectorize(["void(f8[:], f8[:], f8[:])"], "(n),(n)->()")
def dot(a, b, out):
    out[0] = 0
    for i in range(len(a)):
        out[0] += a[i] * b[i]


@cuda.guvectorize("(n)->(n)")
def running_sum(a, out):
    total = 0
    for i in range(len(a)):
        total += a[i]
        out[i] = total


def numbers(*shape, dtype="f8"):
    return np.random.default_rng(0).integers(0, 3, shape).astype(dtype)


@pytest.mark.parametrize("target", ["cuda", "parallel", "cpu"])
def test_loop_dimensions_broadcast(target):
    f = heddle.guvectorize("(f8[:], f8[:], f8[:])", " (n), (n) -> () ", target=target)(dot.py_func)
    a, b = counting(3, 1, 2), counting(1, 4, 2)
    assert_same(f(a, b), (a * b).sum(-1))
    assert_same(f(cuda.to_device(a), b).copy_to_host(), (a * b).sum(-1))
    assert f((1, 2), range(2)) == 2
    assert (f.nin, f.nout, f.signature) == (2, 1, "(n),(n)->()")


@pytest.mark.parametrize("scalar", ["i4", "i4[:]"])
def test_a_scalar_may_be_declared_either_way(scalar):
    def by_value(a, step, out):
        for i in range(len(a)):
            out[i] = a[i] + step

    def by_array(a, step, out):
        by_value(a, step[0], out)

    f = cuda.guvectorize(f"(i4[:], {scalar}, i4[:])", "(n),()->(n)")(by_value if scalar == "i4" else by_array)
    a = counting(2, 3, dtype="i4")
    assert_same(f(a, 5), a + 5)
    assert_same(f(a, np.array([1, 2], "i2")), a + np.array([[1], [2]]))
    assert_same(f(a.astype("i8"), np.int64(5)), a + 5)
    with pytest.raises(OverflowError, match=r"argument 1 \(a\) has a value that is out of bounds for int32"):
        f([2**40], 1)
    with pytest.raises(TypeError, match="no matching signature"):
        f(cuda.to_device(a.astype("i8")), 1)


def test_axis_axes_and_keepdims():
    a = numbers(3, 4, 5)
    assert_same(dot(a, a, axis=1), (a * a).sum(1))
    assert_same(dot(a, a, axis=-3, keepdims=True), (a * a).sum(0, keepdims=True))
    assert_same(dot(a, a[0].T, axes=[2, (0,)]), (a * a[0]).sum(2))
    assert_same(running_sum(a, axis=0), a.cumsum(0))
    assert_same(running_sum(a, axes=[0, 2]), np.moveaxis(a.cumsum(0), 0, 2))


def test_fixed_dimensions_and_several_outputs():
    @cuda.guvectorize(["(f8[:], f8[:], i8[:])"], "(n)->(2),()")
    def extremes(a, both, count):
        both[0], both[1], count[0] = a[0], a[-1], len(a)

    a = counting(4, 3, dtype="f8")
    both, count = extremes(a)
    assert_same(both, a[:, ::2])
    assert_same(count, [3] * 4)
    given = cuda.to_device(np.zeros(4, "f4"))
    both, count = extremes(a, out=(None, given))
    assert count is given
    assert_same(given, [3] * 4)
    with pytest.raises(
        ValueError, match="output 1 has a mismatch in its core dimension 0: the length is 3, not 2"
    ):
        extremes(a, a.copy())


def test_an_empty_core_runs_the_function_and_an_empty_loop_does_not():
    assert_same(dot(np.ones((2, 0)), np.ones(0), out=np.ones(2)), [0, 0])
    assert dot(cuda.to_device(np.ones((0, 2))), np.ones(2)).shape == (0,)


@pytest.mark.parametrize("place", [np.array, cuda.to_device])
def test_outputs_keep_what_is_not_written_and_may_overlap_inputs(place):
    @cuda.guvectorize(["(f4[:], f4[:])"], "(n)->(n)")
    def mirror_half(a, out):
        for i in range(0, len(a), 2):
            out[i] = a[-1 - i]

    for rows in (3, 12001):
        expected = counting(rows, 6, dtype="f4")
        a = place(expected)
        expected[:, ::2] = expected[:, ::-2].copy()
        assert mirror_half(a, a) is a
        assert_same(a, expected)


def test_a_function_of_scalars_may_add_to_its_output():
    @cuda.guvectorize("()->()")
    def accumulate(x, out):
        out[0] += x

    assert_same(accumulate(counting(50), counting(50, dtype="f4")), 2 * counting(50))


@pytest.mark.cpu_only
def test_a_scalar_output_has_one_element():
    @cuda.guvectorize("(n)->()")
    def overrun(a, out):
        out[0], out[1] = a[0], a[1]

    with pytest.warns(KernelWarning, match="a write outside its array"):
        assert_same(overrun(counting(2, 2, dtype="f8")), [1, 3])


def test_a_function_may_write_to_an_input():
    @cuda.guvectorize(["(i8[:], i8)"], "(n),()")
    def set_first(a, value):
        a[0] = value

    a = counting(2, 2)
    assert set_first(a, [7, 8]) is None
    assert_same(a, [[7, 2], [8, 4]])
    with pytest.raises(ValueError, match=r"argument 1 \(a\) is read-only"):
        set_first(np.broadcast_to(a, a.shape), 0)


def test_a_local_array_may_have_a_core_shape():
    @cuda.guvectorize(["(f8[:], f8[:])"], "(n)->(n)")
    def reverse(a, out):
        copy = cuda.local.array(len(a), a.dtype)
        for i in range(len(a)):
            copy[i] = a[i]
        for i in range(len(a)):
            out[i] = copy[-1 - i]

    for length in (3, 3000):
        assert_same(reverse(counting(2, length)), counting(2, length)[:, ::-1])


LARGE = {
    "16-byte units": lambda place: place(numbers(2051, 32, dtype="f4")),
    "odd bytes": lambda place: place(numbers(9400, 7, dtype="u1")),
    "two loop axes": lambda place: place(numbers(150, 101, 6))[::-1, 1:, 1:],
    "few rows to a block": lambda place: place(numbers(70, 1000, dtype="f4")),
    "too long to stage": lambda place: place(numbers(5, 14000, dtype="f4")),
    "across rows": lambda place: place(numbers(9, 8000, dtype="f4")).T,
    "backwards": lambda place: place(numbers(5000, 30, dtype="i2"))[:, ::-2],
}


@pytest.mark.parametrize("name", LARGE)
def test_calls_large_enough_for_a_kernel_of_their_own(name):
    expected = LARGE[name](np.array)
    assert_same(running_sum(LARGE[name](cuda.to_device), dtype=expected.dtype), expected.cumsum(-1))


@pytest.mark.gpu_only
def test_many_shapes_and_large_host_operands():
    for length in range(2, 18):
        a = numbers(40000, length)
        assert_same(dot(a, a[0]), a @ a[0])
    a = numbers(3_000_001, 9)
    assert np.array_equal(running_sum(a), a.cumsum(-1))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: dot(a, a.T), ValueError, r"argument 2 \(b\) has a mismatch in its core dimension 0"),
        (lambda a: dot(a, 1.0), ValueError, r"has the shape \(\), which is too few axes"),
        (lambda a: dot(a, a, axis=2), np.exceptions.AxisError, "out of bounds"),
        (lambda a: dot(a, a, axis=0, axes=[0, 0]), TypeError, "both `axis` and `axes`"),
        (lambda a: dot(a, a, axes=[0]), ValueError, "an entry for each"),
        (lambda a: dot(a, a, axes=[(0, 1), 0]), ValueError, "has 1 core axes"),
        (lambda a: dot(a, a, out=a, keepdims=True), ValueError, "keepdims leaves a length of 1"),
        (lambda a: dot(a, a, out=np.ones(1)), ValueError, "does not have the shape"),
        (lambda a: dot(a, a, where=True), TypeError, "unexpected keyword"),
        (lambda a: dot.reduce(a), ValueError, "a function of two elements"),
        (lambda a: dot.outer(a, a), ValueError, "a function of two elements"),
        (lambda a: running_sum(a, keepdims=True), TypeError, "`keepdims` needs"),
        (lambda a: running_sum(a.astype(int)), TypeError, "the output has no known dtype"),
        (lambda a: cuda.guvectorize("(n)->(m)")(running_sum)(a), ValueError, "the output must be passed"),
        (lambda a: cuda.guvectorize("(n)=>(n)")(running_sum), ValueError, "cannot read the layout"),
        (lambda a: cuda.guvectorize(["(f8[:], f8[:])"])(running_sum), TypeError, "needs a layout"),
        (lambda a: cuda.guvectorize("(f8[:],)", "(n)->(n)")(running_sum), TypeError, "has 1 arguments"),
        (
            lambda a: cuda.guvectorize("(f8[:], f8)", "(n)->()")(running_sum),
            TypeError,
            "an array with 1 axis",
        ),
        (lambda a: cuda.guvectorize("(n)->()")(lambda x, out: x[0])(a), TypingError, "cannot return a value"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call(np.ones((2, 3)))


def test_operands_and_captured_arrays_broadcast_against_32_axes():
    offsets, steps = cuda.to_device(np.ones((1, 1))), numbers(2, *[1] * 30, 3)

    @cuda.guvectorize("(m,n),()->()")
    def f(matrix, step, out):
        out[0] = matrix[1, 1] + step + offsets[0, 0]

    assert_same(f(np.eye(2), steps), steps + 2)
