"""Bit operations, `selp`, `fma` and `cbrt`; loads and stores with cache hints; `print`."""

import ctypes

import numpy as np
import pytest

from heddle import cuda, types
from heddle.errors import TypingError
from support import SIGNED, UNSIGNED, assert_same, blank


@cuda.jit
def count_bits(a, out):
    x, row = a[cuda.threadIdx.x], out[cuda.threadIdx.x]
    row[0], row[1], row[2], row[3] = cuda.popc(x), cuda.clz(x), cuda.ffs(x), cuda.brev(x)
    row[4] = x.bit_count()


def test_bits_of_every_integer_type():
    @cuda.jit
    def kernel(a, out):
        count_bits(a[0], out[0]), count_bits(a[1], out[1]), count_bits(a[2], out[2]), count_bits(a[3], out[3])
        count_bits(a[4], out[4]), count_bits(a[5], out[5]), count_bits(a[6], out[6]), count_bits(a[7], out[7])

    numbers = np.array([0, 1, -1, 6, -128, 2**15, 2**31, -(2**63), 0x123456789ABCDEF0, 0x70 << 32])
    arrays = tuple(numbers.astype(dtype) for dtype in SIGNED + UNSIGNED)
    out = blank(8, numbers.size, 5, dtype=np.uint64)
    kernel[1, numbers.size](arrays, out)
    for array, results in zip(arrays, out.tolist(), strict=True):
        width, wide = 8 * array.itemsize, 64 if array.dtype == np.uint64 else 32
        for number, result in zip(array.tolist(), results, strict=True):
            x, mirrored = number % 2**width, int(f"{number % 2**wide:0{wide}b}"[::-1], 2)
            ones = x.bit_count()
            assert result == [ones, width - x.bit_length(), (x & -x).bit_length(), mirrored, ones]


def test_counts_keep_the_width_of_a_number_that_is_known_to_be_small():
    @cuda.jit
    def kernel(out):
        small = cuda.grid(1) + 1
        out[small - 1] = cuda.clz(small) + (cuda.brev(np.uint64(small)) >> np.uint64(54))

    out = blank(2)
    kernel[1, 2](out)
    assert_same(out, [63 + 512, 62 + 256])


def test_fma_cbrt_and_selp():
    @cuda.jit(fma=False)
    def kernel(x, y, out):
        out[0], out[1] = cuda.fma(x, x, -(x * x)), cuda.fma(y, y, -(y * y))
        out[2], out[3] = cuda.cbrt(x - x - 8), cuda.cbrt(y - y + np.float32(2))
        out[4], out[5] = cuda.selp(x > 1, y, 7), cuda.selp(0, y, 7)

    out = blank(6, dtype=np.float64)
    kernel[1, 1](1 + 2.0**-30, np.float32(1 + 2.0**-15), out)
    assert_same(out, [2.0**-60, 2.0**-30, -2, np.cbrt(np.float32(2)), 1 + 2.0**-15, 7])


@cuda.jit
def pass_along(a):
    a[0, 1] = a[0, 0]
    cuda.stcg(a, (0, 2), cuda.ldca(a, (0, 1)))
    cuda.stcs(a[1], 0, cuda.ldcg(a[0], -1))
    cuda.stwb(a[:, 1], 1, cuda.ldcs(a, (1, 0)))
    cuda.stwt(a, (-1, -1), cuda.ldcv(a.T, (1, 1)))
    a[0, 0] = a[1, 2] + cuda.ldlu(a, (1, 1))


def test_cache_hints_keep_their_order_among_plain_accesses():
    @cuda.jit
    def kernel(a, b, c, d, e, f, g, out):
        (
            pass_along(a),
            pass_along(b),
            pass_along(c),
            pass_along(d),
            pass_along(e),
            pass_along(f),
            pass_along(g),
        )
        shared, local = cuda.shared.array((2, 3), np.int32), cuda.local.array((2, 3), np.int32)
        shared[0, 0], local[0, 0] = 4, 5
        pass_along(shared), pass_along(local)
        out[0], out[1] = shared[0, 0], local[0, 0]

    arrays = [np.array([[-3, 0, 0], [0, 0, 0]]).astype(code) for code in "i1 u2 i4 u8 f2 f4 f8".split()]
    out = blank(2)
    kernel[1, 1](*arrays, out)
    for array in arrays:
        assert_same(array, np.array([[-6, -3, -3], [-3, -3, -3]]).astype(array.dtype))
    assert_same(out, [8, 10])


@pytest.fixture
def printed(capfd):
    def read():
        cuda.synchronize()
        ctypes.CDLL(None).fflush(None)
        return capfd.readouterr().out.splitlines()

    return read


def test_print(printed):
    @cuda.jit
    def kernel(a, zero):
        print(np.int8(-3), np.uint64(2**64 - 1), a[0], np.float16(0.5), a.size == 1, False, None)
        print()
        print('100% "$0" @x hd_y \\ é', "%s", zero / zero, -1 / zero)
        print((1,), (), (a.shape, (2.0, "b")), cuda.blockDim, cuda.threadIdx)
        print(1 - 2.5j, np.complex64(a[0]), [1, 2], types.bfloat16(0.9375))
        print(*many)

    many = tuple(range(70))
    kernel[1, 1](np.float32([2.25]), 0.0)
    assert printed() == [
        "-3 18446744073709551615 2.250000 0.500000 True False None",
        "",
        '100% "$0" @x hd_y \\ é %s nan -inf',
        "(1,) () ((1,), (2.000000, b)) (1, 1, 1) (0, 0, 0)",
        "(1.000000-2.500000j) (2.250000+0.000000j) [1, 2] 0.937500",
        " ".join(map(str, many)),
    ]


def test_the_lines_of_threads_do_not_mix(printed):
    cuda.jit(lambda: print("thread", cuda.grid(1), "of", cuda.gridsize(1)))[8, 50]()
    assert sorted(printed()) == sorted(f"thread {i} of 400" for i in range(400))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: print(a), r"cannot print array\(float32"),
        (lambda a: cuda.popc(a[0, 0]), "must be an integer, not float32"),
        (lambda a: cuda.ldcg(a[0, 0], 0), "ldcg operates on arrays"),
        (lambda a: cuda.ldcg(a, 0), "Expected 2 indices, got a scalar"),
        (lambda a: cuda.stcg(a, (0, 0.5), 1), "is not a valid index"),
        (lambda a: cuda.atomic.add(a, (0, 0, 0), 1), "Expected 2 indices, got 3"),
        (lambda a: cuda.atomic.xor(a, (0, 0), 1), "atomic.xor requires array of 32-bit or 64-bit integers,"),
        (lambda a: cuda.atomic.inc(cuda.shared.array(1, np.int32), 0, 1), "uint32 or uint64"),
        (lambda a: cuda.atomic.add(cuda.local.array(1, np.int32), 0, 1), "cannot work on a local array"),
        (lambda a: cuda.libdevice.sinf(a), r"an argument of cuda.libdevice.sinf\(\) must be a number"),
        (lambda a: cuda.libdevice.powf(1), "takes 2 arguments, but got 1"),
    ],
)
def test_wrong_arguments(function, message):
    with pytest.raises(TypingError, match=message):
        cuda.jit("(float32[:, :],)", device=True)(function)
