"""What a kernel can do with a whole array, against NumPy."""

import math
import sys

import numpy as np
import pytest

from heddle import cuda
from heddle.errors import HeddleWarning, TypingError, UnsupportedError
from support import assert_same, blank, counting, writes_as_in_python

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


@writes_as_in_python(counting(4), blank(2))
def test_a_stored_iterator_serves_one_loop_on_each_path(a, out):
    for turn in range(2):
        pairs = enumerate(reversed(a)) if a[0] else enumerate(a[::1])
        if turn:
            for i, x in pairs:
                out[0] += i * x
        else:
            for i, x in pairs:
                out[1] += x**i


@writes_as_in_python(counting(2), blank(7))
def test_bytes_are_a_table_of_numbers(a, out):
    letters, codes = b"abc", b"\x05\x00\xff"
    out[:5] = letters[a[0]], codes[a[1]], len(letters), len(codes), a[1] + 97 in letters
    out[5] = sum(letters[1:])
    for i, code in enumerate(codes):
        out[6] += i * code


def test_floats_are_truncated_where_numba_does_so():
    @cuda.jit
    def kernel(a, counts, x):
        row = math.floor(x)
        a[row : x + 2] = math.ldexp(1.0, row) + round(0.125, x)
        cuda.atomic.add(counts, (row, x - 1), 5)
        cuda.atomic.sub(counts[0], x, cuda.const.array_like(a)[0])

    a, counts = counting(4, dtype=float), np.zeros((2, 2))
    kernel[1, 1](a, counts, 1.75)
    assert_same(a, [1, 2.1, 2.1, 4])
    assert_same(counts, [[0, -1], [5, 0]])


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


@writes_as_in_python(np.array([2**60 + 1, 2**63 + 3, 5], np.uint64))
def test_uint64_keeps_its_low_bits_in_place(hashes):
    hashes += 2
    hashes ^= 5
    hashes[1:] //= 3
    hashes[:1] >>= 1


@writes_as_in_python(np.ones(5000, np.float16), blank(6, dtype=float))
def test_halves_are_summed_in_single_precision(a, out):
    out[0], out[1], out[2] = a.sum(), a.mean(), np.nansum(a)
    out[3], out[4], out[5] = np.nanmean(a), np.dot(a, a), a.var()


@writes_as_in_python(counting(1000, 1000))
def test_a_shift_of_rows_does_not_compare_every_pair_of_elements(a):
    a[1:] = a[:-1]
    a[:-2, :-1] += a[2:, 1:]


@writes_as_in_python(counting(4, dtype=np.float32), blank(6))
def test_a_dtype_by_its_code(a, out):
    out[0], out[1], out[2] = a.view("i4")[0], a.view("<u2")[1], a.view("B")[2]
    out[3], out[4], out[5] = a.view("f2")[1] * 8, a.view("c8")[1].imag, a.view("b1").size


def cross(a, b):
    return np.array([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


@writes_as_in_python(counting(4, 3), blank(9, 3, dtype=float))
def test_new_arrays_of_a_constant_shape(rows, out):
    total = np.zeros(3)
    for i, row in enumerate(rows):
        fresh = np.zeros(3, np.int32)
        fresh[i % 3] += 1
        kept = fresh.copy()
        fresh += 5
        total += cross(cross(row, kept), cross(fresh, row))
        out[i] = total
    square = np.array(((1, 2.5, rows[0, 0]), [True, 0, 7]))
    out[4:6] = square
    out[6] = square.astype(np.int8).T.copy()[:, 0]
    out[7] = np.full_like(square[0], 2.5, np.int32)[0], np.ones_like(square).sum(), np.full((2, 2), 0.5).sum()
    out[8] = np.empty_like(square).size, np.ones(2, dtype="f4").nbytes, np.array(3)[()]


@writes_as_in_python(blank(2))
def test_a_new_array_can_outlive_its_turn_of_a_loop(out):
    old = out
    for i in range(4):
        new = np.zeros(2, np.int64)
        new[0] = old[1] + i
        old = new[::-1]
    out[:] = old


def test_a_new_array_needs_a_constant_shape():
    with pytest.raises(UnsupportedError, match="shape is not a constant"):
        cuda.jit(lambda a: np.empty_like(a).fill(0))[1, 1](blank(2))


ODD = range(7, 0, -2)


@writes_as_in_python(blank(8, dtype=float))
def test_a_captured_range_and_the_limits_of_floats(out):
    for i in ODD:
        out[i] = sys.float_info.epsilon * len(ODD)
