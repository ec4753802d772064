"""What goes wrong while a kernel runs: exceptions and, on the CPU, accesses outside an array.

PYTEST_DONT_REWRITE: the `assert` in a kernel must stay Python's own.
"""

import contextlib
import re

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import KernelWarning
from support import assert_same, blank, counting, line_of


def place(function, offset):
    return f'File "{__file__}", line {line_of(function, offset)},'


@contextlib.contextmanager
def warns_at(function, offset, text):
    with pytest.warns(KernelWarning, match=text) as caught:
        yield
        cuda.synchronize()
    (warning,) = caught
    assert place(function, offset) in str(warning.message), warning.message


def test_a_variable_with_no_value_raises_only_where_it_is_reached():
    @cuda.jit
    def kernel(a, mode):
        if mode == 0:
            scale = 2
            a[0] *= scale
        elif mode == 1:
            a[0] += scale
        a[1] = mode

    a = counting(2)
    kernel[1, 1](a, 0)
    with warns_at(kernel, 6, "UnboundLocalError in a kernel: .* 'scale' is used before it has a value"):
        kernel[1, 1](a, 1)
    assert_same(a, [2, 0])


def refuse_negatives(a):
    i = cuda.grid(1)
    if a[i] < 0:
        raise ValueError("negative input")
    a[i] *= 2


def test_raise_warns_and_ends_only_its_own_thread():
    a = np.array([1, -2, 3, -4])
    with warns_at(refuse_negatives, 3, "(?s)ValueError.*negative input"):
        cuda.jit(refuse_negatives)[2, 2](a)
    assert_same(a, [2, -2, 6, -4])


def test_raise_raises_under_debug_and_the_device_survives():
    kernel = cuda.jit(debug=True)(refuse_negatives)
    with pytest.raises(ValueError, match="negative input") as caught:
        kernel[1, 2](cuda.to_device(np.array([1, -2])))
        cuda.synchronize()
    assert place(refuse_negatives, 3) in str(caught.value)
    a = counting(2)
    kernel[1, 2](a)
    assert_same(a, [2, 4])


def test_a_kernel_that_only_raises():
    @cuda.jit
    def kernel():
        raise RuntimeError

    with warns_at(kernel, 2, "RuntimeError"):
        kernel[3, 64]()


def test_a_fault_is_reported_once():
    with warns_at(refuse_negatives, 3, "negative input"):
        cuda.jit(refuse_negatives)[8, 32](cuda.to_device(-counting(256)))
        cuda.synchronize()
        cuda.synchronize()


def test_assert():
    @cuda.jit(debug=True)
    def kernel(a):
        assert a[0] > 0
        assert a[1] > 0, 'a "quoted" \\ 100%s méssage'

    kernel[1, 1](counting(2))
    for values, text in [([0, 1], place(kernel, 2)), ([1, 0], 'a "quoted" \\ 100%s méssage')]:
        with pytest.raises(AssertionError, match=re.escape(text)):
            kernel[1, 1](np.array(values))
            cuda.synchronize()


def test_raise_in_a_callee_ends_the_thread():
    def checked(x):
        if x > 1:
            raise IndexError
        return x

    @cuda.jit
    def kernel(out):
        out[cuda.threadIdx.x] = checked(cuda.threadIdx.x)

    out = blank(3)
    with warns_at(checked, 2, "IndexError"):
        kernel[1, 3](out)
    assert_same(out, [0, 1, 99])


def test_a_thread_that_raises_does_not_hold_up_a_barrier():
    @cuda.jit
    def kernel(out):
        if cuda.threadIdx.x == 5:
            raise RuntimeError("early")
        cuda.syncthreads()
        out[cuda.threadIdx.x] = 1

    out = np.zeros(64, np.int64)
    with warns_at(kernel, 3, "early"):
        kernel[1, 64](out)
    assert_same(out, np.arange(64) != 5)


@pytest.mark.parametrize("divide", [lambda a, b: a / b, lambda a, b: a // b, lambda a, b: a % b])
def test_division_by_zero_raises_only_under_debug(divide):
    def kernel(out, zero):
        out[0] = divide(1, zero)
        out[1] = 1

    out = blank(2, dtype=np.float64)
    cuda.jit(kernel)[1, 1](out, 0)
    assert out[1] == 1
    with pytest.raises(ZeroDivisionError):
        cuda.jit(kernel, debug=True)[1, 1](out, 0)
        cuda.synchronize()


def one_or_none(wanted):
    return 1 if wanted else None


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda a, zero: len(range(0, 4, zero)), "must not be zero"),
        (lambda a, zero: len(a[::zero]), "slice step cannot be zero"),
        (lambda a, zero: (1, 2)[zero + 2], "tuple index out of range"),
        (lambda a, zero: one_or_none(zero) + 1, "got None"),
    ],
    ids=["range", "slice", "tuple", "none"],
)
def test_pythons_own_exceptions(function, text):
    @cuda.jit
    def kernel(a, zero):
        a[0] = function(a, zero)

    a = blank(4)
    with warns_at(function, 0, text):
        kernel[1, 1](a, 0)
    assert a[0] == 99


@pytest.mark.cpu_only
@pytest.mark.parametrize("opt", [True, False])
class TestOutsideAnArray:
    FAR = (4, -5, 2**20, 2**31, 2**32 + 1, 2**61, -(2**32), -(2**63))

    def test_a_read_gives_zero_and_the_thread_goes_on(self, opt):
        @cuda.jit(opt=opt)
        def read(a, where, out):
            out[0] = a[where[0]] + 10

        for index in self.FAR:
            out = blank(1)
            with warns_at(read, 2, "outside its array"):
                read[1, 1](counting(4), np.array([index]), out)
            assert out[0] == 10, index

    def test_a_write_is_dropped(self, opt):
        @cuda.jit(opt=opt)
        def write(a, index):
            a[index] = 0

        whole = cuda.to_device(counting(12))
        for index in self.FAR:
            with warns_at(write, 2, "outside its array"):
                write[1, 1](whole[4:8], index)
        assert_same(whole.copy_to_host(), counting(12))

    def test_a_kernel_with_no_guard_does_the_rest_of_its_work(self, opt):
        @cuda.jit(opt=opt)
        def double(a):
            a[cuda.grid(1)] *= 2

        a = counting(1000)
        with warns_at(double, 2, "outside its array"):
            double[40, 256](a)
        assert_same(a, 2 * counting(1000))

    def test_an_empty_array_has_no_first_element(self, opt):
        @cuda.jit(opt=opt)
        def first(a, out):
            out[0] = a[0]

        out = blank(1)
        with warns_at(first, 2, "outside its array"):
            first[1, 1](counting(0), out)
        assert out[0] == 0

    def test_an_atomic_is_dropped(self, opt):
        @cuda.jit(opt=opt)
        def add(a, index, out):
            out[0] = cuda.atomic.add(a, index, 1)

        a, out = counting(4), blank(1)
        with warns_at(add, 2, "outside its array"):
            add[1, 1](a, 2**30, out)
        assert_same([*a, *out], [1, 2, 3, 4, 0])

    @pytest.mark.parametrize("allocate", ["shared", "local"])
    def test_shared_and_local_arrays_are_guarded_too(self, opt, allocate):
        array = getattr(cuda, allocate).array

        @cuda.jit(opt=opt)
        def overrun(n, out):
            a = array(4, np.int64)
            for i in range(n):
                a[i] = i
            out[0] = a[3]

        out = blank(1)
        with warns_at(overrun, 4, "outside its array"):
            overrun[1, 1](100_000, out)
        assert out[0] == 3

    def test_a_column_past_the_end_of_a_row_is_in_the_next_row(self, opt):
        @cuda.jit(opt=opt)
        def read(a, j, out):
            out[0] = a[0, j]

        out = blank(1)
        read[1, 1](counting(2, 3), 4, out)
        assert out[0] == 5
