"""The values of every function in `cuda.libdevice`. Each family runs as one kernel."""

import functools
import itertools
import math
import re
from fractions import Fraction
from statistics import NormalDist

import numpy as np
import pytest

from heddle import _core, cuda
from heddle.cuda import libdevice
from support import assert_same, exact_rounding

INF, NAN = math.inf, math.nan
SIGNATURES = {
    name: (types[:1], types[1:]) for name, types in _core.libdevice_signatures().items() if name[0] != "_"
}
for _real, _suffix in (("float64", ""), ("float32", "f")):
    SIGNATURES |= {name + _suffix: ((_real, _real), (_real,)) for name in ("sincos", "sincospi", "modf")}
    SIGNATURES["frexp" + _suffix] = ((_real, "int32"), (_real,))
    SIGNATURES["remquo" + _suffix] = ((_real, "int32"), (_real, _real))
SIGNATURES["fast_sincosf"] = SIGNATURES["sincosf"]

ROWS = 400
REALS = [0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3.5, 0.1, -0.3, 0.75, 0.999, 1.7, 3, -7.3, 30.25, INF, -INF, NAN]
EXTREMES = [1e-40, -3e38, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, 2.0**64, 1e308, 5e-324, 2**24 + 1.0]
INTEGERS = [0, 1, -1, 7, -300, 0x3210, 0x7531, 2**23, 2**24 + 1, 2**31 - 1, -(2**31), 0x5A3C96E1, -0x1234567]
LONGS = [2**53 + 1, -(2**53) - 3, 2**63 - 1, -(2**63), 0x123456789ABCDEF1]


@functools.cache
def operands(types, extreme):
    """A column for each argument: combinations of notable values, and random ones."""
    rng = np.random.default_rng(0)
    choices = []
    for name in types:
        if name.startswith("float"):
            with np.errstate(over="ignore"):
                choices.append(np.array(REALS + EXTREMES * extreme).astype(name))
        else:
            small = [-2, 0, 1, 2, 5]
            choices.append(np.array(INTEGERS + LONGS if extreme else small).astype(name))
    notable = list(itertools.product(*choices))
    rows = [notable[i] for i in rng.permutation(len(notable))[: ROWS - 60]]
    columns = []
    for name, column in zip(types, zip(*rows, strict=True), strict=True):
        count = ROWS - len(rows)
        if name.startswith("float"):
            more = rng.normal(size=count) * 10.0 ** rng.integers(-2, 10 if extreme else 2, count)
        else:
            more = rng.integers(-(2**63), 2**63, count) if extreme else rng.integers(0, 6, count)
        columns.append(np.concatenate([np.array(column, name), more.astype(name)]))
    return columns


def run(names, extreme):
    """Yields each name, with its arguments and its results as columns."""
    arguments = {name: operands(SIGNATURES[name][1], extreme) for name in names}
    inputs = {id(column): column for columns in arguments.values() for column in columns}
    outputs = {t: np.zeros((len(names), 2, ROWS), t) for name in names for t in SIGNATURES[name][0]}
    lines = [f"def kernel({', '.join([*outputs, *(f'a{key}' for key in inputs)])}):", "i = cuda.grid(1)"]
    for row, name in enumerate(names):
        targets = ", ".join(f"{t}[{row}, {part}, i]" for part, t in enumerate(SIGNATURES[name][0]))
        lines.append(f"{targets} = libdevice.{name}({', '.join(f'a{id(c)}[i]' for c in arguments[name])})")
    scope = {"cuda": cuda, "libdevice": libdevice}
    exec("\n    ".join(lines), scope)
    cuda.jit(scope["kernel"])[ROWS // 50, 50](*outputs.values(), *inputs.values())
    for row, name in enumerate(names):
        yield name, arguments[name], [outputs[t][row, part] for part, t in enumerate(SIGNATURES[name][0])]


def by_row(function, columns):
    return [function(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def with_both_precisions(table):
    return table | {name + "f": value for name, value in table.items()}


# Functions of reals, in float64 or better.


def of_numpy(name):
    return lambda *arguments: getattr(np, name)(*map(np.float64, arguments))


def sinpi(x):
    if not math.isfinite(x):
        return NAN
    whole = round(x)
    return math.copysign(0, x) if x == whole else (-1) ** whole * math.sin(math.pi * (x - whole))


def cospi(x):
    return abs(sinpi(x + 0.5)) if x % 1 == 0.5 else sinpi(Fraction(x) + Fraction(1, 2)) if x - x == 0 else NAN


def quantile(p):
    return NormalDist().inv_cdf(p) if 0 < p < 1 else {0: -INF, 1: INF}.get(p, NAN)


def erfinv(y):
    if abs(y) < 0.5:  # here 1 - y would lose digits, so Newton's method mends them
        x = quantile(0.5 + y / 2) / math.sqrt(2)
        return x - (math.erf(x) - y) * math.exp(x * x) * math.sqrt(math.pi) / 2 if y else y
    return math.copysign(quantile((1 - abs(y)) / 2), y) / math.sqrt(2)


NODES, WEIGHTS = np.polynomial.legendre.leggauss(300)


def integral(function, end):
    return function((NODES + 1) * end / 2) @ WEIGHTS * end / 2


def erfcx(x):
    if not 5 < x < INF:
        return 0.0 if x == INF else np.exp(np.longdouble(x) ** 2) * math.erfc(x)
    return 2 / math.sqrt(math.pi) * integral(lambda t: np.exp(-t * t - 2 * x * t), 20 / x)


def bessel_j(n, x):
    if n < 0 or not math.isfinite(x):
        return NAN if n < 0 or x != x else 0.0
    return integral(lambda t: np.cos(n * t - x * np.sin(t)), math.pi) / math.pi


def bessel_y(n, x):
    if n < 0 or not 0 < x < INF:
        return NAN if n < 0 else {0: -INF, INF: 0.0}.get(x, NAN)
    wave = integral(lambda t: np.sin(x * np.sin(t) - n * t), math.pi)
    tail = integral(
        lambda t: (np.exp(n * t) + (-1) ** n * np.exp(-n * t)) * np.exp(-x * np.sinh(t)), math.asinh(80 / x)
    )
    return (wave - tail) / math.pi


def at_poles(function, value):
    return lambda x: value(x) if x == -INF or (x <= 0 and x % 1 == 0) else function(x)


APPROXIMATE = with_both_precisions(
    {name: of_numpy(name) for name in "cbrt cos cosh exp exp2 expm1 hypot log log10 log1p log2".split()}
    | {name: of_numpy(name) for name in "sin sinh tan tanh".split()}
    | {name: of_numpy("arc" + name[1:]) for name in "acos acosh asin asinh atan atan2 atanh".split()}
    | {
        "pow": lambda x, y: np.power(np.longdouble(x), y),
        "powi": of_numpy("power"),
        "exp10": lambda x: np.power(10.0, x),
        "rcbrt": lambda x: 1 / np.cbrt(x),
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "sinpi": sinpi,
        "cospi": cospi,
        "sincos": lambda x: (np.sin(x), np.cos(x)),
        "sincospi": lambda x: (sinpi(x), cospi(x)),
        "erf": math.erf,
        "erfc": math.erfc,
        "erfcx": erfcx,
        "erfinv": erfinv,
        "erfcinv": lambda y: erfinv(1 - y) if 0.5 < y < 1.5 else -quantile(y / 2) / math.sqrt(2),
        "normcdf": lambda x: math.erfc(-x / math.sqrt(2)) / 2,
        "normcdfinv": quantile,
        "lgamma": at_poles(math.lgamma, lambda x: INF),
        "tgamma": at_poles(math.gamma, lambda x: NAN if x else math.copysign(INF, x)),
    }
)
BESSEL = with_both_precisions(
    {"jn": bessel_j, "yn": bessel_y}
    | {f"j{n}": functools.partial(bessel_j, n) for n in (0, 1)}
    | {f"y{n}": functools.partial(bessel_y, n) for n in (0, 1)}
)
FAST = {
    f"fast_{name}f": APPROXIMATE[name] for name in "cos sin sincos tan exp exp10 log log2 log10".split()
} | {"fast_fdividef": of_numpy("divide"), "fast_powf": lambda x, y: np.exp2(y * np.log2(x))}


@pytest.mark.parametrize(
    ("family", "errors"),  # relative and absolute, for each size of real
    [
        pytest.param(APPROXIMATE, {4: (2e-6, 1e-44), 8: (2e-13, 1e-320)}, id="transcendental"),
        pytest.param(BESSEL, {4: (1e-5, 3e-6), 8: (1e-11, 1e-11)}, id="Bessel"),
        pytest.param(FAST, {4: (5e-4, 1e-5)}, id="fast"),
    ],
)
def test_functions_that_are_approximated(family, errors):
    for name, arguments, results in run(list(family), extreme=False):
        with np.errstate(all="ignore"):
            expected = np.array(by_row(family[name], arguments)).astype(results[0].dtype)
        # libdevice's own jn and yn are wrong at 0.
        rows = arguments[-1] != 0 if name[:2] in ("jn", "yn") else slice(None)
        actual = np.squeeze(results).T
        np.testing.assert_allclose(actual[rows], expected[rows], *errors[expected.itemsize], err_msg=name)


def test_the_far_tails_of_the_normal_distribution():
    @cuda.jit
    def kernel(p, out):
        i = cuda.grid(1)
        out[0, i] = x = libdevice.normcdfinv(p[i])
        out[1, i] = libdevice.normcdf(x)

    p, out = 10.0 ** -np.arange(1, 301), np.zeros((2, 300))
    kernel[1, 300](p, out)
    np.testing.assert_allclose(out[0], [quantile(x) for x in p], 4e-15)
    np.testing.assert_allclose(out[1], p, 2e-12)


# Functions with one right answer. A reference gives None where that is left open.


def unsigned(function, width=32):
    return lambda *arguments: function(*(x % 2**width for x in arguments))


def low_24(x):
    return (x + 2**23) % 2**24 - 2**23


def view(value, source, target):
    return np.array(value).astype(source).view(target).item()


def to_integer(x, rounding, dtype, from_float32):
    limits = np.iinfo(dtype)
    if x != x:
        return 0 if from_float32 and limits.bits == 32 else 2 ** (limits.bits - 1)
    return min(max(rounding(x) if math.isfinite(x) else x, limits.min), limits.max)


def round_away(x):
    return math.floor(abs(Fraction(x)) + Fraction(1, 2)) * (1 if x > 0 else -1)


def remquo(x, y):
    if not math.isfinite(x) or y == 0 or y != y:
        return NAN, None
    quotient = round(Fraction(x) / Fraction(y)) if math.isfinite(y) else 0
    return math.remainder(x, y), abs(quotient) % 8 * (1 if quotient > 0 else -1)


def extreme_of(choose):
    return lambda x, y: choose(
        (v for v in (x, y) if v == v), key=lambda v: (v, math.copysign(1, v)), default=NAN
    )


EXACT = with_both_precisions(
    {name: of_numpy(name) for name in "ceil copysign fabs floor fmod rint sqrt trunc".split()}
    | {
        "nearbyint": of_numpy("rint"),
        "round": lambda x: math.copysign(round_away(x), x) if math.isfinite(x) else x,
        "fmax": extreme_of(max),
        "fmin": extreme_of(min),
        "fdim": lambda x, y: 0.0 if x <= y else x - y,
        "remainder": lambda x, y: remquo(x, y)[0],
        "remquo": remquo,
        "frexp": math.frexp,
        "modf": math.modf,
        "ldexp": lambda x, n: np.ldexp(x, n),
        "scalbn": lambda x, n: np.ldexp(x, n),
        "logb": lambda x: -INF if x == 0 else math.frexp(x)[1] - 1 if math.isfinite(x) else abs(x),
        "ilogb": lambda x: 2**31 - 1 if math.isinf(x) else math.frexp(x)[1] - 1 if abs(x) > 0 else -(2**31),
        "llrint": lambda x: to_integer(x, round, np.int64, False),
        "llround": lambda x: to_integer(x, round_away, np.int64, False),
    }
) | {
    "nextafter": math.nextafter,
    "nextafterf": lambda x, y: np.nextafter(np.float32(x), np.float32(y)),
    "saturatef": lambda x: min(x, 1) if x > 0 else 0,
    "frsqrt_rn": lambda x: 1 / np.sqrt(x),
    **dict.fromkeys(["isfinited", "finitef"], math.isfinite),
    **dict.fromkeys(["isinfd", "isinff"], math.isinf),
    **dict.fromkeys(["isnand", "isnanf"], math.isnan),
    **dict.fromkeys(["signbitd", "signbitf"], np.signbit),
    "float2half_rn": lambda x: view(x, "f2", "i2") if x == x else 0x7FFF,
    "half2float": lambda n: view(n, "i2", "f2"),
    "float_as_int": lambda x: view(x, "f4", "i4"),
    "int_as_float": lambda n: view(n, "i4", "f4"),
    "double_as_longlong": lambda x: view(x, "f8", "i8"),
    "longlong_as_double": lambda n: view(n, "i8", "f8"),
    "double2hiint": lambda x: view(x, "f8", "i8") >> 32,
    "double2loint": lambda x: view(x, "f8", "i8"),
    "hiloint2double": lambda high, low: view(high << 32 | low % 2**32, "i8", "f8"),
    **dict.fromkeys(["abs", "llabs"], abs),
    **dict.fromkeys(["max", "llmax"], max),
    **dict.fromkeys(["min", "llmin"], min),
    **dict.fromkeys(["ffs", "ffsll"], lambda n: (n & -n).bit_length()),
    "umax": unsigned(max),
    "umin": unsigned(min),
    "ullmax": unsigned(max, 64),
    "ullmin": unsigned(min, 64),
    "popc": unsigned(int.bit_count),
    "popcll": unsigned(int.bit_count, 64),
    "clz": unsigned(lambda n: 32 - n.bit_length()),
    "clzll": unsigned(lambda n: 64 - n.bit_length(), 64),
    "brev": unsigned(lambda n: int(f"{n:032b}"[::-1], 2)),
    "brevll": unsigned(lambda n: int(f"{n:064b}"[::-1], 2), 64),
    "hadd": lambda a, b: (a + b) >> 1,
    "rhadd": lambda a, b: (a + b + 1) >> 1,
    "uhadd": unsigned(lambda a, b: (a + b) >> 1),
    "urhadd": unsigned(lambda a, b: (a + b + 1) >> 1),
    "mul24": lambda a, b: low_24(a) * low_24(b),
    "umul24": unsigned(lambda a, b: a * b, 24),
    "mulhi": lambda a, b: a * b >> 32,
    "umulhi": unsigned(lambda a, b: a * b >> 32),
    "mul64hi": lambda a, b: a * b >> 64,
    "umul64hi": unsigned(lambda a, b: a * b >> 64, 64),
    "sad": lambda a, b, c: abs(a - b) + c,
    "usad": unsigned(lambda a, b, c: abs(a - b) + c),
    "byte_perm": unsigned(
        lambda a, b, picks: sum(((b << 32 | a) >> 8 * (picks >> 4 * i & 7) & 255) << 8 * i for i in range(4))
    ),
}


def assert_exact(name, function, arguments, results):
    with np.errstate(all="ignore"):
        rows = [row if isinstance(row, tuple) else (row,) for row in by_row(function, arguments)]
        for result, column in zip(results, zip(*rows, strict=True), strict=True):
            known = np.array([value is not None for value in column])
            expected = [value for value in column if value is not None]
            if result.dtype.kind == "i":
                expected = np.array([int(value) % 2**64 for value in expected], np.uint64)
            assert_same(result[known], np.array(expected).astype(result.dtype), name)


def test_functions_that_are_exact():
    for name, arguments, results in run(list(EXACT), extreme=True):
        assert_exact(name, EXACT[name], arguments, results)


# Directed rounding, against exact fractions.

ARITHMETIC = {
    "add": lambda x, y: x + y,
    "sub": lambda x, y: x - y,
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "rcp": lambda x: 1 / x,
    "fma": lambda x, y, z: x * y + z,
    "sqrt": lambda x: square_root(x) if isinstance(x, Fraction) and x > 0 else np.sqrt(float(x)),
}
DIRECTED = [name for name in SIGNATURES if re.search("_r[nzud]$", name) and name not in EXACT] + [
    "fma",
    "fmaf",
]


def square_root(x):
    """Exact, or else so close that no float lies between."""
    scale = 2**700
    root = math.isqrt(int(x * scale**2))
    return Fraction(root, scale) if root**2 == x * scale**2 else Fraction(2 * root + 1, 2 * scale)


def arithmetic(operation, mode, dtype, *arguments):
    function = ARITHMETIC[operation]
    if operation == "fma" and math.isinf(arguments[2]) and all(map(math.isfinite, arguments[:2])):
        return arguments[2]
    special = function(*map(np.float64, arguments))
    if not all(map(math.isfinite, arguments)) or (operation in ("div", "rcp", "sqrt") and not arguments[-1]):
        return special
    exact = function(*map(Fraction, arguments))
    if exact != 0:
        return exact_rounding(exact, mode, dtype) if exact == exact else NAN
    if mode == "rd" and operation in ("add", "sub", "fma"):  # terms that cancel then give -0
        flipped = [x if operation == "fma" and i == 0 else -x for i, x in enumerate(arguments)]
        return -function(*flipped)
    return special


def conversion(source, target, mode, dtype, x):
    if source.startswith("u"):
        x %= 2 ** (32 if source == "uint" else 64)
    if dtype.kind == "f":
        return exact_rounding(Fraction(x), mode, dtype) if x and math.isfinite(x) else x
    rounding = {"rn": round, "rz": math.trunc, "ru": math.ceil, "rd": math.floor}[mode]
    return to_integer(x, rounding, f"{'u' if target[0] == 'u' else 'i'}{dtype.itemsize}", source == "float")


def test_directed_rounding():
    for name, arguments, results in run(DIRECTED, extreme=True):
        stem, mode = name.split("_") if "_" in name else (name, "rn")
        if "2" in stem:
            function = functools.partial(conversion, *stem.split("2"), mode, results[0].dtype)
        else:
            operation = "fma" if stem.startswith("fma") else stem[1:]
            function = functools.partial(arithmetic, operation, mode, results[0].dtype)
        assert_exact(name, function, arguments, results)


def test_every_function_is_checked():
    checked = [*APPROXIMATE, *BESSEL, *FAST, *EXACT, *DIRECTED]
    assert sorted(checked) == sorted(libdevice.__all__)
    assert len(checked) == 317
