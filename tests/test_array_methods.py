"""What a kernel can do with a whole array, against NumPy."""

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import HeddleWarning, TypingError
from support import blank, counting, writes_as_in_python

TABLE = np.asfortranarray(counting(3, 4, dtype=np.int16))


@writes_as_in_python(counting(4, 5), counting(5, dtype=np.float32))
def test_slices_take_numbers_tuples_and_arrays(a, row):
    a[:, 0] = a[:, 1]
    a[1] = -1
    a[2:] = row
    a[0, 1:4] = 7, 8, 9
    a[2:, 3:] = a[:1, :2]
    row[...] = a[None, 0]


@writes_as_in_python(counting(8), counting(8), counting(3, 3))
def test_overlapping_slices_copy_as_if_by_a_temporary(a, b, square):
    a[1:] = a[:-1]
    a[::-1][2:] = a[::-1][:-2]
    b[:4] = b[::2]
    square[1:, 1:] = square[:-1, :-1]


def test_only_arguments_that_overlap_are_checked_for_it():
    @cuda.jit
    def kernel(to, source):
        to[:] = source

    a, b = cuda.to_device(counting(6)), cuda.to_device(counting(6))
    kernel[1, 1](a[1:], b[:-1])
    assert "no order is safe" not in kernel.inspect_source(kernel.signatures[0])
    kernel[1, 1](b[1:], b[:-1])
    assert a.copy_to_host().tolist() == b.copy_to_host().tolist() == [1, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(("step", "message"), [(-1, "no order is safe"), (2, "different size")])
def test_a_copy_that_cannot_be_made_changes_nothing(step, message):
    @cuda.jit
    def kernel(a, step):
        a[:] = a[::step]

    a = counting(6)
    with pytest.warns(HeddleWarning, match=message):
        kernel[1, 1](a, step)
    assert a.tolist() == [1, 2, 3, 4, 5, 6]


@writes_as_in_python(counting(2, 6, dtype=np.int32), blank(9))
def test_reshapes_and_transposes_are_views(a, out):
    b = a.reshape(3, -1)
    b[2, 1] = 0
    c = a.reshape((2, 3, 2)).transpose(2, 0, -2)
    out[:3] = c.shape
    out[3], out[4], out[5] = c[1, 1, 2], a.ravel()[7], a[1].reshape(2, 3)[1, 0]
    a.T.flat[3] = a.flat[-1]


@writes_as_in_python(counting(2, 8, dtype=np.uint8), counting(4, dtype=np.float32), blank(5))
def test_view_changes_the_dtype(small, floats, out):
    wide = small.view(np.uint32)
    wide[1, 0] += wide[0, 1]
    floats.view(np.uint16)[3] += 128
    out[0], out[1], out[2] = wide.shape[1], floats.view(np.int32)[1], floats.view(np.complex64)[1].imag
    out[3] = floats[0].view(np.int32)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: a[::2].reshape(2, 2), "contiguous"),
        (lambda a: a.reshape(3, 3), "total size"),
        (lambda a: a[1:5].view(np.int32), "not aligned"),
    ],
)
def test_a_view_that_cannot_be_made_raises(function, message):
    @cuda.jit
    def kernel(a):
        function(a)[0] = 0

    with pytest.warns(HeddleWarning, match=message):
        kernel[1, 1](counting(8, dtype=np.uint8))


@writes_as_in_python(
    counting(2, 3, dtype=np.int8) * 20, np.array([2, np.nan, -1, np.nan]), blank(14, dtype=float)
)
def test_reductions(a, gaps, out):
    out[:5] = a.sum(), a[0].prod(), a.T.min(), a.max(), a.mean()
    out[5:10] = a.T.argmax(), a.argmin(), a.any(), a.all(), a[0, ::2].std()
    out[10:] = gaps.max(), gaps.argmin(), max(a[1]), sum(gaps[::2])


@writes_as_in_python(counting(2, 3), counting(4, dtype=float), blank(5))
def test_iterators(a, b, out):
    out[:] = 0
    for i, (x, y) in enumerate(zip(a.flat, b), 1):  # noqa: B905
        out[0] += i * x * y
    for index in np.ndindex(a.shape):
        out[1] = 3 * out[1] + a[index]
    for i in reversed(range(1, 9, 3)):
        out[2] = 10 * out[2] + i
    out[3] = (5 in a) + 2 * (9 in b) + 4 * (4 in range(0, 9, 2))
    out[4] = all(a[0]) + 2 * any(a[0, :0])


@writes_as_in_python(blank(3))
def test_a_global_array_can_be_read(out):
    out[:] = TABLE[1, 2], TABLE.T[3].sum(), len(TABLE)


def test_constant_memory_keeps_each_array_aligned():
    odd, wide = np.arange(3, dtype=np.uint8), np.arange(3, dtype=">f8")

    @cuda.jit
    def kernel(out):
        i = cuda.grid(1)
        out[i] = cuda.const.array_like(odd)[i] + cuda.const.array_like(wide)[i]

    out = blank(3)
    kernel[1, 3](out)
    assert out.tolist() == [0, 2, 4]


def test_a_global_array_cannot_be_written():
    @cuda.jit
    def kernel():
        TABLE[0][:] = 0

    with pytest.raises(TypingError, match="readonly"):
        kernel[1, 1]()
