"""The operators of vector types and of string elements, and atomics on numbers that are not one word."""

import numpy as np
import pytest

from differences import assert_gradients, taped_gradients
from heddle import cuda
from heddle.errors import TypingError
from support import blank, writes_as_in_python


def test_vector_arithmetic_and_arrays():
    @cuda.jit
    def blend(out, a):
        i = cuda.grid(1)
        tile = cuda.shared.array(4, cuda.float64x2)
        tile[i] = a.view(cuda.float64x2)[i]
        cuda.syncthreads()
        v = -tile[i] * 2 + 1 / tile[3 - i] ** 2
        v -= cuda.float64x2(1, 2)
        out.view(cuda.float64x2)[i] = v

    a, out = np.arange(1.0, 9.0), np.zeros(8)
    blend[1, 4](out, a)
    pairs = a.reshape(4, 2)
    np.testing.assert_allclose(out.reshape(4, 2), -pairs * 2 + 1 / pairs[::-1] ** 2 - (1, 2))
    assert_gradients(blend[1, 4], out, a)


def test_types_of_vector_results():
    @cuda.jit
    def types(out):
        n, x = cuda.uint8x3(200, 2, 3), cuda.float32x3(1, 2, 3)
        out[0], out[1], out[2] = (n + n).x, (n / 8).y, (n * 0.5).z
        out[3], out[4] = isinstance(x * 0.1, cuda.float32x3), (~n & 15).y

    out = np.zeros(5)
    types[1, 1](out)
    assert out.tolist() == [144, 0.25, 1.5, 1, 13]
    with pytest.raises(TypingError, match="same length"):
        cuda.jit(lambda: cuda.float32x2(1, 2) + cuda.float32x3(1, 2, 3))[1, 1]()


def test_atomics_on_halves_complex_numbers_and_vectors():
    @cuda.jit
    def add(halves, z, pairs):
        i = cuda.grid(1)
        cuda.atomic.add(halves, i % 3, 2)
        cuda.atomic.sub(halves, 0, 0.5)
        cuda.atomic.add(z, (0, i % 2), complex(1, i))
        cuda.atomic.sub(z, (0, 1), 2)
        cuda.atomic.add(pairs.view(cuda.float32x2), 1, cuda.float32x2(1, 2))

    halves, z, pairs = np.zeros(3, np.float16), np.zeros((1, 2), np.complex64), np.zeros(4, np.float32)
    add[3, 32](halves, z, pairs)
    assert halves.tolist() == [16, 64, 64]
    assert z.tolist() == [[48 + 2256j, -144 + 2304j]]
    assert pairs.tolist() == [0, 0, 96, 192]


def test_other_atomics_on_halves():
    @cuda.jit
    def update(a, winners):
        i = cuda.grid(1)
        cuda.atomic.min(a, 0, 3 - i)
        cuda.atomic.max(a, 1, i - 100)
        cuda.atomic.nanmin(a, 2, -i)
        cuda.atomic.nanmax(a, 3, i)
        cuda.atomic.add(winners, 0, cuda.atomic.exch(a, 4, 1) == 0)
        cuda.atomic.add(winners, 1, cuda.atomic.cas(a, 5, 0, 1) == 0)

    a, winners = np.array([0, -200, np.nan, np.nan, 0, 0], np.float16), np.zeros(2, int)
    update[3, 32](a, winners)
    assert a.tolist() == [-92, -5, -95, 95, 1, 1]
    assert winners.tolist() == [1, 1]


def test_gradients_of_atomics_on_halves():
    @cuda.jit
    def gather(total, best, x):
        i = cuda.grid(1)
        cuda.atomic.sub(total, 0, x[i])
        cuda.atomic.max(best, 0, x[i])

    arrays = np.zeros(1, np.float16), np.zeros(1, np.float16), np.array([1, 3, 2, 3], np.float16)
    weights = np.ones(1, np.float16), np.full(1, 8, np.float16), np.zeros(4, np.float16)
    assert taped_gradients(gather[1, 4], arrays, weights)[0][2].tolist() == [-1, 3, -1, 3]


def test_gradient_of_a_complex_atomic():
    @cuda.jit
    def total(out, z):
        cuda.atomic.sub(out, 0, z[cuda.grid(1)] ** 2)

    assert_gradients(total[1, 3], np.ones(1, complex), np.array([1 + 2j, -1j, 0.5]))


WORDS = ["", "a", "ab", "aba", "ababa", "b", "a\0b", "é"]


@writes_as_in_python(np.array(WORDS), np.array(WORDS, "U3"), blank(8, 8, 11))
def test_strings_with_each_other(words, parts, out):
    for i, w in enumerate(words):
        for j, p in enumerate(parts):
            out[i, j, :5] = w == p, w < p, w >= p, p in w, len(w)
            out[i, j, 5:] = (
                w.find(p),
                w.rfind(p, 1),
                w.count(p),
                w.startswith(p),
                w.endswith(p, 0, -1),
                w > "é",
            )


@writes_as_in_python(np.array([b"", b"G", b"GA", b"T", b"\xff"]), blank(6, 6))
def test_bytes_with_constants(bases, out):
    for i, b in enumerate(bases):
        out[i] = b == b"G", b"GA" != b, b in (b"T", b""), b in b"GATC", b.startswith((b"T", b"GA")), bool(b)
    out[5, :3] = b"T" in bases, np.sum(bases > b"G"), np.searchsorted(bases, b"H")


def test_str_beside_bytes_is_refused():
    def compare(a):
        a[0] == "G"  # noqa: B015

    with pytest.raises(TypingError, match="an 'S' dtype takes bytes"):
        cuda.jit(compare)[1, 1](np.array([b"G"]))
