"""The types and values of operators and casts. Where Python and numba differ, numba decides."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy import float16, float32, float64, int8, int16, int32, int64, uint8, uint16, uint32, uint64

from heddle import cuda
from support import NUMBERS, apply, assert_same, blank, counting, returns_as_in_python

INF, NAN = math.inf, math.nan
LOWEST = -(2**63)
TENTH = float(float32(0.1))

# An expression, its operands, and its value. An int is compared exactly, and a float with its sign.
RULES = {
    "integers_widen_to_64_bits": [
        ("a + b", int32(2**31 - 1), int32(1), 2**31),
        ("a * b", int8(100), int8(100), 10_000),
        ("a + b", True, True, 2),
        ("a + b", uint8(200), uint8(100), 300),
        ("a - b", uint8(1), uint8(2), 2**64 - 1),
        ("a - b", uint32(1), int8(2), -1),
        ("a + b", int64(-1), uint64(2**53 + 2), 2**53 + 1),
        ("(a * 3) >> b", uint64(2**62), 33, -(2**29)),
    ],
    "integers_wrap_at_64_bits": [
        ("a + b", 2**63 - 1, 1, LOWEST),
        ("a + b > a", 2**63 - 1, 1, 0),
        ("a * b", 2**62, 6, LOWEST),
        ("a * b // b", 2**62, 4, 0),
        ("a ** b", 3, 41, 3**41 - 2**65),
    ],
    "float32_meets_other_types": [
        ("a * b", float32(0.1), 3.0, TENTH * 3),
        ("a * b", float32(0.1), 3, TENTH * 3),
        ("a * b", float32(0.1), int32(3), TENTH * 3),
        ("a * b", float32(0.1), uint16(3), TENTH * 3),
        ("a * b", float32(0.1), int16(3), float(float32(TENTH * 3))),
        ("a * b", float32(0.1), uint8(3), float(float32(TENTH * 3))),
        ("a ** b", float32(0.1), 2, float(float32(TENTH * TENTH))),
        ("float(a) * b", float32(0.1), float32(3), float(float32(TENTH * 3))),
        ("a == b", float32(0.1), 0.1, 0),
        ("a / b", int8(1), int8(3), 1 / 3),
    ],
    "division_by_zero_gives_a_value": [
        ("a // b", 7, 0, 0),
        ("a % b", 7, 0, 0),
        ("a // b", uint32(7), uint32(0), 0),
        ("a / b", 1, 0, INF),
        ("a / b", 0, 0, NAN),
        ("a / b", 1.0, -0.0, -INF),
        ("a // b", 7.0, 0.0, INF),
        ("a % b", 7.0, 0.0, NAN),
    ],
    "division_at_the_edges": [
        ("a // b", LOWEST, -1, 0),
        ("a % b", LOWEST, -1, 0),
        ("a // b", int32(-(2**31)), int32(-1), 2**31),
        ("a // b", uint64(2**64 - 1), uint64(2), 2**63 - 1),
        ("a // b", INF, 1.0, NAN),
        ("a // b", -1.0, INF, -1.0),
    ],
    "negative_powers": [
        ("a ** b", 2, -1, 0),
        ("a ** b", 1, -1, 1),
        ("a ** b", -1, -1, -1),
        ("a ** b", 0, -1, LOWEST),
        ("a ** b", 2.0, -2, 0.25),
        ("a ** b", -1.0, 0.5, NAN),
    ],
    "bit_operations": [
        ("a << b", int32(1), 40, 2**40),
        ("a << b", uint8(255), 56, 255 << 56),
        ("a >> b", int8(-128), uint8(3), -16),
        ("a >> b", uint64(2**63), 63, 1),
        ("a & b", int8(-1), uint32(2**32 - 1), 2**32 - 1),
        ("~(a & b)", True, True, 0),
        ("~a + b", True, 0, 0),
    ],
    "unary_operators_work_at_the_operands_width": [
        ("~a", uint8(1), 0, 254),
        ("-a", uint32(1), 0, 2**32 - 1),
        ("-a", int32(-(2**31)), 0, -(2**31)),
        ("abs(a)", int8(-128), 0, -128),
        ("-a", 0.0, 0, -0.0),
        ("abs(a)", -0.0, 0, 0.0),
    ],
    "comparisons_and_joins_use_the_smallest_common_type": [
        ("a < b", int32(-1), uint32(1), 1),
        ("a < b", int64(-1), uint64(1), 1),
        ("a == b", 2**53 + 1, uint64(2**53), 1),
        ("a if a else b", 2**53 + 1, uint64(0), float(2**53)),
        ("a or b", int8(0), uint8(200), 200),
        ("max(a, b)", int32(2**24 + 1), float32(0), float(2**24 + 1)),
        ("min(a, b)", int8(-1), uint64(1), -1.0),
    ],
    "min_and_max_drop_nan": [
        ("min(a, b)", NAN, 1.0, 1.0),
        ("min(a, b)", 1.0, NAN, 1.0),
        ("max(a, b)", float32(NAN), float32(1), 1.0),
        ("max(a, b)", float32(1), float32(NAN), 1.0),
        ("max(a, b, 7)", 3, 9, 9),
    ],
    "casts": [
        ("int(a)", -2.9, 0, -2),
        ("int(a) - b", uint8(1), uint8(2), 2**64 - 1),
        ("uint8(a)", 300, 0, 44),
        ("int32(a)", 2**31, 0, -(2**31)),
        ("uint64(a)", int8(-1), 0, 2**64 - 1),
        ("float32(a)", 2**24 + 1, 0, float(2**24)),
        ("float32(a)", 2**60 + 2**36 + 1, 0, float(2**60 + 2**37)),
        ("bool(a)", 0.5, 0, 1),
        ("bool(a)", NAN, 0, 1),
        ("bool(a)", 256, 0, 1),
    ],
    "floats_saturate_when_cast_to_integers": [
        ("int(a)", 1e30, 0, 2**63 - 1),
        ("int(a)", -INF, 0, LOWEST),
        ("int(a)", NAN, 0, LOWEST),
        ("int32(a)", 3e9, 0, 2**31 - 1),
        ("int32(a)", float32(NAN), 0, 0),
        ("uint32(a)", -1.0, 0, 0),
        ("uint64(a)", 1e19, 0, 10**19),
        ("uint8(a)", 300.0, 0, 44),
    ],
    "round": [
        ("round(a)", 2.5, 0, 2),
        ("round(a)", -3.5, 0, -4),
        ("round(a)", float32(0.5), 0, 0),
        ("round(a, b)", 2.675, 2, 2.68),
        ("round(a, b)", 1250.0, -2, 1200.0),
        ("round(a, b)", INF, 2, INF),
    ],
}


@pytest.mark.parametrize("operands", ["arguments", "constants"])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.filterwarnings("ignore:.*rounds integers")
def test_numbas_rules(rule, operands):
    """Constants take the compiler's own arithmetic, and arguments the device's."""
    cases = RULES[rule]
    pairs = tuple((a, b) for _, a, b, _ in cases)
    source = "def kernel(arguments, bits, values):\n"
    for i, (expression, _, _, expected) in enumerate(cases):
        targets = f"values[{i}]" if isinstance(expected, float) else f"values[{i}] = bits[{i}]"
        source += f"    a, b = {operands}[{i}]\n    {targets} = {expression}\n"
    namespace = {"constants": pairs} | {dtype.__name__: dtype for dtype in NUMBERS[1:]}
    exec(source, namespace)
    bits, values = blank(len(cases), dtype=uint64), blank(len(cases), dtype=float64)
    cuda.jit(namespace["kernel"])[1, 1](pairs, bits, values)
    for i, (expression, a, b, expected) in enumerate(cases):
        message = f"{expression} with a = {a!r}, b = {b!r}"
        assert_same(values[i], float(expected), message)
        assert isinstance(expected, float) or int(bits[i]) == expected % 2**64, message


@returns_as_in_python([-(2**40), *range(-9, 10), 2**40], [-(2**33), -4, -3, -1, 1, 2, 7])
def test_integer_division_floors(a, b):
    quotient, remainder = divmod(a, b)
    return (a // b + quotient) * 1000 + a % b + remainder


@returns_as_in_python(range(-20, 21))
def test_integer_division_by_constants_floors(a):
    return a // 4 + 100 * (a % 4) + 10_000 * (a // -3) + 1_000_000 * (a % -8)


REALS = [-7.5, -4.0, -0.0, 0.0, 0.3, 1.0, 4.0, 1e18]
DIVISORS = [-2.0, -0.1, 0.1, 2.0, 3.0]


@returns_as_in_python(REALS, DIVISORS)
def test_float_floor_division(a, b):
    return a // b


@returns_as_in_python(REALS, DIVISORS)
def test_float_modulo_has_the_divisors_sign(a, b):
    return a % b


@returns_as_in_python([-3, 0, 2, 7], range(6))
def test_integer_powers(a, b):
    return a**b + pow(a, 3) + a**0


@returns_as_in_python([-0.0, 0.0, 1.5, INF, NAN], range(4))
def test_float_identities_are_not_assumed(x, which):
    return (x + 0.0, x * 0.0, x - x, 0.0 - x)[which]


def test_an_accumulator_has_the_type_that_it_starts_with():
    @cuda.jit
    def sums(x, out):
        wide, narrow = 0, float32(0)
        for value in x:
            wide += value
            narrow += value
        out[0], out[1] = wide, narrow

    out = blank(2, dtype=float64)
    sums[1, 1](np.array([2**24, 1, 1], float32), out)
    assert_same(out, [2**24 + 2, 2**24])


def test_stores_cast_silently():
    @cuda.jit
    def store(real, whole, a, b, c, d):
        a[0], b[0], c[0], d[0] = real, whole, real - 2.5, real

    outputs = [np.zeros(1, dtype) for dtype in (int32, uint8, np.bool_, float32)]
    store[1, 1](2.9, 300, *outputs)
    assert [out[0] for out in outputs] == [2, 44, True, float32(2.9)]


@pytest.mark.parametrize("dtype", [*NUMBERS, float16])
def test_every_type_converts_to_every_other(dtype):
    dtypes = [*NUMBERS, float16]
    targets = " = ".join(f"outputs[{k}][i]" for k in range(len(dtypes)))
    namespace = {"cuda": cuda}
    exec(f"def convert(x, outputs):\n    i = cuda.grid(1)\n    {targets} = x[i]", namespace)
    x = np.array([0, 1, 0.5, 2.75, 100, 127]).astype(dtype)
    outputs = tuple(blank(6, dtype=other) for other in dtypes)
    cuda.jit(namespace["convert"])[1, 6](x, outputs)
    for out in outputs:
        assert_same(out, x.astype(out.dtype))


def test_any_nonzero_byte_is_true():
    flags = np.array([0, 1, 2, 255], uint8).view(np.bool_)
    assert_same(apply(lambda flag: flag + 10 * (not flag), flags, dtype=int64), [10, 1, 1, 1])


def test_every_float16_widens_exactly():
    halves = np.arange(2**16, dtype=uint16).view(float16)
    assert_same(apply(lambda x: x, halves, dtype=float32), halves.astype(float32))


@pytest.mark.parametrize("dtype", [float32, float64])
def test_narrowing_to_float16_rounds_once_to_even(dtype):
    finite = np.arange(0x7C00, dtype=uint16).view(float16).astype(dtype)
    ties = (finite[:-1] + finite[1:]) / 2
    x = np.concatenate([ties, np.nextafter(ties, INF), -np.nextafter(ties, 0), [65519, 65520, INF, NAN]])
    x = x.astype(dtype)
    with np.errstate(over="ignore"):
        assert_same(apply(lambda value: value, x, dtype=float16), x.astype(float16))


def test_float16_arithmetic_rounds_at_each_step():
    a, b = np.random.default_rng(0).uniform(0.5, 8, (2, 500)).astype(float16)
    assert_same(apply(lambda x, y: (x + y) / y - x * y, a, b, dtype=float64, fma=False), (a + b) / b - a * b)


@pytest.mark.parametrize("dtype", [float32, float64])
def test_multiply_add_rounds_once_unless_told_not_to(dtype):
    a, b = np.random.default_rng(1).uniform(1, 2, (2, 100)).astype(dtype)
    c = -(a * b)
    lost = [
        float(Fraction(float(x)) * Fraction(float(y)) - Fraction(float(x * y)))
        for x, y in zip(a, b, strict=True)
    ]
    assert any(lost)
    assert_same(apply(lambda x, y, z: x * y + z, a, b, c, dtype=dtype), lost)
    assert_same(apply(lambda x, y, z: x * y + z, a, b, c, dtype=dtype, fma=False), np.zeros(100))


def test_subnormals_are_kept():
    x = counting(4, dtype=float32) * np.finfo(float32).smallest_normal
    assert_same(apply(lambda value: value / float32(8), x, dtype=float32), x / float32(8))


def test_range_takes_its_type_from_its_arguments():
    @cuda.jit
    def kernel(unsigned, narrow, out):
        out[0] = out[1] = 0
        for _ in range(unsigned, -1, -1):
            out[0] += 1
        for _ in range(unsigned, uint8(1)):
            out[1] += 1
        for i in range(unsigned):
            out[2] = i - unsigned
        for i in range(narrow, int32(narrow + 1)):
            out[3] = -i

    out = blank(4, dtype=float64)
    kernel[1, 1](uint64(3), int32(-(2**31)), out)
    assert_same(out, [4, 0, 2.0**64, -(2**31)])


def negate_and_widen(a, out):
    a[1] = -a[1]
    out[0], out[1], out[2] = np.int16(0 - a[0]), a[1], np.int16(a[2] * -1)


def test_a_negated_int16_wraps_before_it_is_widened():
    out = np.zeros(3, np.int64)
    cuda.jit(negate_and_widen)[1, 1](np.full(3, -32768, np.int16), out)
    assert_same(out, [-32768] * 3)


@pytest.mark.needs_nvrtc
def test_ptxas_is_given_no_16_bit_negation():
    ptx, _ = cuda.compile_ptx(negate_and_widen, "void(i2[::1], i8[::1])", cc=(9, 0))
    assert "neg.s32" in ptx and "neg.s16" not in ptx
