"""`cuda.fp16` and `cuda.bf16`: every function, against exact arithmetic."""

import math
import operator
import re
from fractions import Fraction

import numpy as np
import pytest

from heddle import cuda, types
from heddle.cuda import bf16, fp16
from support import assert_same, exact_rounding

INF, NAN = math.inf, math.nan
HALVES = pytest.mark.parametrize(("module", "half"), [(fp16, "float16"), (bf16, "bfloat16")])
INTEGERS = {"char": "i1", "short": "i2", "int": "i4", "ll": "i8"}
INTEGERS |= {f"u{name}": code.replace("i", "u") for name, code in INTEGERS.items()}
ROWS = 256


def rounded(x, half, mode="rn"):
    return exact_rounding(Fraction(x), mode, half) if x and abs(x) < INF else float(x)


def samples(half, seed):
    rng = np.random.default_rng(seed)
    notable = [0.0, -0.0, 1, -1, 0.5, 1.5, 2.5, -2.5, 200, -40000, 6e-8, 3e38, INF, -INF, NAN]
    reals = np.concatenate([rng.choice(notable, ROWS // 2), rng.normal(size=ROWS // 2) * 3])
    return np.array([rounded(x, half) for x in reals])


def run(module, calls, **columns):
    """The results of each call, a name and its arguments: as reals, and as integers."""
    lines = [f"def kernel(reals, integers, {', '.join(columns)}):", "i = cuda.grid(1)"]
    for row, (name, arguments) in enumerate(calls):
        lines.append(f"y = module.{name}({', '.join(f'{argument}[i]' for argument in arguments)})")
        lines.append(f"reals[{row}, i] = integers[{row}, i] = y")
    scope = {"cuda": cuda, "module": module}
    exec("\n    ".join(lines), scope)
    reals, integers = np.zeros((len(calls), ROWS)), np.zeros((len(calls), ROWS), np.int64)
    cuda.jit(scope["kernel"])[1, ROWS](reals, integers, *columns.values())
    return reals, integers


def fma(a, b, c):
    finite = math.isfinite(a * b + c)
    return (finite and Fraction(a) * Fraction(b) + Fraction(c)) or a * b + c


def saturated(function):
    return lambda *arguments: min(x, 1) if (x := function(*arguments)) > 0 else 0.0


def extreme(choose, keeps_nan):
    def function(a, b):
        numbers = [x for x in (a, b) if x == x]
        if len(numbers) < 1 + keeps_nan:
            return NAN
        return choose(numbers, key=lambda x: (x, math.copysign(1, x)))

    return function


def comparison(name, of_nan):
    return lambda a, b: of_nan if a != a or b != b else getattr(operator, name)(a, b)


BASIC = {"hadd": operator.add, "hsub": operator.sub, "hmul": operator.mul}
EXACT = {
    "a": {
        "hneg": operator.neg,
        "habs": abs,
        "hisnan": math.isnan,
        "hisinf": lambda a: math.isinf(a) and np.sign(a),
    }
    | {f"h{name}": getattr(np, name) for name in ("ceil", "floor", "trunc", "rint", "sqrt")}
    | {"hrcp": np.reciprocal},
    "ab": BASIC
    | {f"{name}_rn": function for name, function in BASIC.items()}
    | {f"{name}_sat": saturated(function) for name, function in BASIC.items()}
    | {f"h{f.__name__}{'_nan' * keeps}": extreme(f, keeps) for f in (min, max) for keeps in (0, 1)}
    | {f"h{name}{'u' * u}": comparison(name, u) for name in "eq ne lt le gt ge".split() for u in (0, 1)}
    | {"hdiv": np.divide},
    "abc": {
        "hfma": fma,
        "hfma_sat": saturated(fma),
        "hfma_relu": lambda *x: 0.0 if fma(*x) <= 0 else fma(*x),
    },
}
APPROXIMATE = {f"h{name}": getattr(np, name) for name in "sin cos tanh exp exp2 log log2 log10".split()} | {
    "hexp10": lambda a: 10**a,
    "hrsqrt": lambda a: 1 / np.sqrt(a),
    "htanh_approx": np.tanh,
}


@HALVES
def test_arithmetic_comparisons_and_functions(module, half):
    columns = {name: samples(half, seed) for seed, name in enumerate("abc")}
    # A product that is a tie, and a term too small for float32 to keep beside it.
    tie = 2.0 ** -(10 if half == "float16" else 7)
    columns["a"][-1], columns["b"][-1], columns["c"][-1] = 96, 1 + tie, -(2.0**-24)
    calls = [(name, arguments) for arguments, table in EXACT.items() for name in table]
    calls += [(name, "a") for name in APPROXIMATE]
    results, _ = run(module, calls, **columns)
    for (name, arguments), result in zip(calls, results, strict=True):
        with np.errstate(all="ignore"):
            rows = zip(*(columns[argument] for argument in arguments), strict=True)
            function = APPROXIMATE.get(name) or EXACT[arguments][name]
            values = [function(*row) for row in rows]
        expected = [rounded(x if isinstance(x, Fraction) else float(x), half) for x in values]
        if name in APPROXIMATE:
            np.testing.assert_allclose(result, expected, 1.01 * tie, 1e-7, err_msg=name)
        else:
            assert_same(result, expected, name)


def to_integer(x, mode, code):
    limits = np.iinfo(code)
    if x != x:
        return 2**63 * (limits.bits == 64)
    whole = {"rn": round, "rz": math.trunc, "ru": math.ceil, "rd": math.floor}[mode]
    return min(max(whole(x) if abs(x) < INF else x, limits.min), limits.max)


@HALVES
def test_conversions(module, half):
    rng = np.random.default_rng(3)
    name, prefix = ("half", "__") if module is fp16 else (half, "")
    wide = rng.integers(-(2**63), 2**63, ROWS) >> rng.integers(0, 64, ROWS)
    wide[:3] = 2**62 + 2**54 + 1, 2**30 + 2**22 + 1, 0  # just past a tie
    reals = np.concatenate(
        [samples(half, 4)[:60], rng.normal(size=ROWS - 60) * 10.0 ** rng.integers(-9, 6, 196)]
    )
    columns = {"x": samples(half, 5), "real": reals, "wide": wide}
    pattern = re.compile(rf"{prefix}(?:([a-z]+)2{name}|{name}2([a-z]+))(?:_(r.))?")
    found = [match for function in module.__all__ if (match := pattern.fullmatch(function))]
    calls = [(m[0], ["x" if m[2] else "wide" if m[1] in INTEGERS else "real"]) for m in found]
    assert len(calls) == 57
    for match, real, integer in zip(found, *run(module, calls, **columns), strict=True):
        source, target, mode = match.groups("rn")
        if target in INTEGERS:
            expected = [to_integer(x, mode, INTEGERS[target]) % 2**64 for x in columns["x"].tolist()]
            assert_same(integer.view(np.uint64), expected, match[0])
            continue
        given = {"float": reals.astype("f4"), "double": reals, "rn": columns["x"]}.get(source)
        given = wide.astype(INTEGERS[source]) if given is None else given
        assert_same(real, [rounded(x, half, mode) for x in given.tolist()], match[0])


def test_bit_patterns_and_other_spellings():
    @cuda.jit
    def kernel(out):
        out[0], out[1] = fp16.__half_as_short(-1.5), fp16.__half_as_ushort(fp16.__hadd(fp16.__half(-1), -0.5))
        out[2], out[3] = fp16.__short_as_half(-0x4200), fp16.__ushort_as_half(0xBE00)
        out[4], out[5] = bf16.bfloat16_as_int16(-1.5), bf16.bfloat16_as_uint16(bf16.bfloat16(-1.5))
        out[6], out[7] = bf16.int16_as_bfloat16(-0x4040), bf16.uint16_as_bfloat16(0xBFC0)
        out[8] = bf16.bfloat16_to_uint8_rz(bf16.int64_to_bfloat16_ru(100))
        out[9] = isinstance(bf16.hexp(1), types.bfloat16) and isinstance(fp16.hfma(1, 2, 3), np.float16)

    out = np.zeros(10)
    kernel[1, 1](out)
    assert_same(out, [-0x4200, 0xBE00, -1.5, -1.5, -0x4040, 0xBFC0, -1.5, -1.5, 100, 1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_half_is_stored_byte_by_byte_in_a_packed_record(dtype):
    @cuda.jit
    def store(values, records):
        records[0].half = values[0]

    records = np.zeros(1, [("byte", "u1"), ("half", "f2")])
    store[1, 1](np.array([8.1], dtype), records)
    assert records["half"][0] == np.float16(8.1)
