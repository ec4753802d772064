"""weak_floats: Python's numbers take the type of the floats that they meet, as in NumPy 2."""

import cmath
import io
import math
import os
import pickle

import numpy as np
import pytest

import heddle
import random_weak
from heddle import cuda, float32, float64, types
from heddle.cuda.extending import overload
from support import assert_same

needs_numpy_2 = pytest.mark.skipif(np.__version__ < "2", reason="the oracle is NumPy 2")
X = np.array([0.3, -1.7, 2.9], np.float32)
GLOBALS = {"math": math, "cmath": cmath, "cuda": cuda, "np": np, "float32": float32, "float64": float64}


def types_in(kernel, *args):
    """The type of what the kernel's last line evaluates."""
    kernel._add_program_for(*args)
    notes = kernel._expression_types(len(kernel.signatures) - 1, None)
    return notes[max(notes, key=lambda place: (place[0], place[2] - place[1]))]


def type_of(body, weak_floats=True, **names):
    """The type of the last of the lines in `body`."""
    *lines, last = body.split("\n")
    scope = GLOBALS | names
    head = "def kernel(x, half, wide, whole, pixels, z, h, n, double, pair):"
    exec("\n    ".join([head, "i = cuda.grid(1)", *lines, f"result = {last}", "[result][0]"]), scope)
    arrays = [np.ones(3, dtype) for dtype in ("f4", "f2", "f8", "i4", "u1", "c8")]
    kernel = cuda.jit(scope["kernel"], weak_floats=weak_floats)
    return types_in(kernel, *arrays, 0.5, 3, np.float64(2), (0.5, np.float64(1)))


TYPES = {
    "float32": [
        "x[i] * 0.5", "x[i] * math.pi / 180", "x[i] * h", "x[i] / n", "x[i] * i", "x[i] * (1 / 3)",
        "x[i] * (n / x.size)", "x[i] + cuda.threadIdx.x", "x[i] + cuda.laneid", "x[i] * len(x)",
        "x[i] / math.sqrt(2 * math.pi)", "x[i] ** 2", "x[i] ** 0.5", "2 ** x[i]", "x[i] ** n",
        "math.pow(x[i], 2)", "math.pow(2.0, x[i])", "pow(x[i], 1.5)", "math.atan2(x[i], 1)",
        "math.log(x[i], 2)", "math.ldexp(x[i], n)", "x[i] // 2.0", "x[i] % 2", "divmod(x[i], 2.0)[1]",
        "max(x[i], 0)", "min(0.5, 1, x[i])", "max((x[i], 0.0))", "abs(-h) * x[i]", "x[i] if i else 0.0",
        "0 if i else x[i]", "x[i] or 1.0", "(x[i], 0.5)[i]", "x[i] * (0.25, 0.5)[i]", "x[i] * pair[0]",
        "sum((x[0], x[1]))", "sum(x)", "x[i] * int(x[0])", "x[i] * round(x[0])", "x[i] * round(h, 1)",
        "x[i] * float(whole[i])", "x[i] * math.sqrt(whole[i])", "x[i] * math.floor(h)",
        "(x[i] > 0) * 0.5 * x[i]",
        "x[i] * float('inf')", "pixels[i] * x[i]", "half[i] * x[i] * 0.5", "cuda.fma(x[i], 2.0, 1)",
        "cuda.selp(whole[i], x[i], 0.0)", "cuda.shfl_sync(-1, h, 0) * x[i]", "np.maximum(x[i], 0.0)",
        "np.clip(x[i], 0.0, 1.0)", "np.where(wide[i], x[i], 0.5)", "np.power(x[i], 0.5)", "x[i] * np.pi",
        "(1j * h).imag * x[i]", "abs(1j) * x[i]", "cuda.atomic.add(x, 0, 0.5) * 2.0",
        "t = 0.0\nfor j in range(n):\n    t += x[j]\nt",
        "t = 0\nfor v in x:\n    t = max(t, v)\nt",
        "a, b = 0.0, 1.0\nwhile a < 9:\n    a, b = b, a + x[i]\na",
        "t = x[i]\nfor j in range(whole[0], whole[1]):\n    t *= j\nt",
        "t = x[i]\nfor j, v in enumerate(x):\n    t += j * v\nt",
        "t = None\nif i:\n    t = 0.5\nt * x[i]",
        "def inner(v, k=2.0):\n    return v * k * h\ninner(x[i])",
    ],
    "float64": [
        "x[i] * double", "x[i] * pair[1]", "x[i] * float64(0.5)", "x[i] * np.float64(h)", "x[i] * wide[i]",
        "x[i] * whole[i]", "whole[i] * 0.5", "whole[i] / 2", "pixels[i] / 255.0", "np.sqrt(2.0)",
        "float(wide[i])", "math.sqrt(wide[i])", "wide[i] if i else 0.5", "whole[i] if i else 0.5",
        "type(h)(1)", "x[i] * np.int64(n)",
    ],
    "weak_float64": [
        "n * h", "math.sqrt(2 * math.pi)", "1 / 3", "h ** 2", "2 ** h", "max(h, 1)", "h if i else 1", "-h",
        "t = 0.0\nfor j in range(n):\n    t += h\nt",
    ],
    "weak_int64": ["i + 1", "x.size // n", "int(x[i])"],
    "float16": ["half[i] * 0.5", "half[i] + n", "half[i] ** 2", "math.exp(half[i] * h)"],
    "complex64": [
        "z[i] * 0.5", "z[i] + 1j", "x[i] * 1j", "complex(x[i], 0)", "cmath.exp(1j * h) * z[i]", "z[i] ** 2",
    ],
    "complex128": ["wide[i] * 1j", "z[i] * double"],
}  # fmt: skip


@pytest.mark.parametrize(("wanted", "body"), [(name, body) for name in TYPES for body in TYPES[name]])
def test_types(wanted, body):
    assert type_of(body) == wanted


def test_it_is_off_unless_asked_for():
    assert type_of("x[i] * 0.5", weak_floats=None) == type_of("x[i] * h", weak_floats=False) == "float64"


def choose(test, a, b):
    return a if test else b


@needs_numpy_2
@pytest.mark.parametrize("seed", range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", "6"))))
def test_random_expressions_against_numpy(seed):
    """Multiplying by a float16 shows whether the result is weak, as well as its size."""
    texts = random_weak.expressions(seed, 40)
    lines = [f"def kernel(values, sizes, {random_weak.PARAMETERS}):", "i = cuda.grid(1)"]
    for at, text in enumerate(texts):
        lines += [f"r = {text}", f"values[{at}], sizes[{at}] = r, (r * half[0]).dtype.itemsize"]
    scope = GLOBALS | random_weak.GLOBALS | {"choose": choose}
    exec("\n    ".join(lines), scope)
    values, sizes = np.zeros(len(texts)), np.zeros(len(texts), int)
    cuda.jit(scope["kernel"], weak_floats=True, fma=False)[1, 1](values, sizes, *random_weak.ARGUMENTS)
    for text, value, size in zip(texts, values, sizes, strict=True):
        wanted = random_weak.evaluate(text)
        assert (value, size) == (float(wanted), (wanted * np.float16(1)).itemsize), text


def density(x, h, out):
    total = 0.0
    for j in range(x.size):
        total += (x[j] - 0.1) / h * j
    out[0] = total / (x.size * h * math.sqrt(2 * math.pi))
    out[1] = x[0] == 0.3
    out[2] = x[1] ** 2.0
    out[3] = 0.3 in x


def result_of(kernel, h=0.7):
    out = np.zeros(4)
    kernel[1, 1](X, h, out)
    return out


def in_numpy(h=0.7):
    out = np.zeros(4)
    density(X, h, out)
    return out


@needs_numpy_2
def test_a_python_float_and_a_float64_get_programs_of_their_own():
    kernel = cuda.jit(density, weak_floats=True, fma=False)
    for h in (0.7, np.float64(0.7), 7, 0.7):
        assert_same(result_of(kernel, h), in_numpy(h))
    assert [args[1] for args in kernel.overloads] == [types.weak_float64, float64, types.weak_int64]
    kernel.disable_compile()
    kernel.recompile()
    for h in (0.7, np.float64(0.7), 7):
        assert_same(result_of(kernel, h), in_numpy(h))


def test_without_the_option_they_share_one():
    kernel = cuda.jit(density)
    assert_same(result_of(kernel), result_of(kernel, np.float64(0.7)))
    assert [args[1] for args in kernel.signatures] == [float64]


@needs_numpy_2
@pytest.mark.parametrize(
    ("declared", "h"), [("f8", np.float64(0.7)), ("f4", np.float32(0.7)), ("weak_float64", 0.7)]
)
def test_a_declared_type_is_what_it_says(declared, h):
    kernel = cuda.jit(f"void(f4[:], {declared}, f8[:])", weak_floats=True, fma=False)(density)
    assert_same(result_of(kernel), in_numpy(h))


def halve(v):
    return v * 0.5


@pytest.mark.parametrize("caller", [False, True])
@pytest.mark.parametrize("own", [None, False, True])
def test_a_device_function_follows_its_caller_unless_it_chooses(caller, own):
    function = cuda.jit(halve, device=True, weak_floats=own)
    weak = caller if own is None else own
    assert type_of("f(x[i])", caller, f=function) == ("float32" if weak else "float64")
    assert type_of("f(1.0) * x[i]", caller, f=function) == ("float32" if weak and caller else "float64")


def test_other_arguments_choose_a_device_functions_signature():
    add = cuda.jit(["f4(f4, f4)", "f8(f8, f8)"], device=True)(lambda a, b: a + b)
    calls = ["x[i], 0.5", "x[i], 2", "wide[i], 0.5", "h, 0.5"]
    assert [type_of(f"add({args})", add=add) for args in calls] == [
        "float32",
        "float32",
        "float64",
        "float64",
    ]


def test_recursion():
    @cuda.jit(device=True)
    def power(v, n):
        return 1.0 if n == 0 else v * power(v, n - 1)

    assert type_of("power(x[i], n)", power=power) == "float32"


def test_an_overload_sees_numbas_types():
    def twice(v): ...

    @overload(twice)
    def _(v):
        return (lambda v: v * 2) if v == float64 else None

    assert type_of("twice(h) * x[i]", twice=twice) == "float32"


def test_the_environment_variable(monkeypatch):
    monkeypatch.setenv("HEDDLE_WEAK_FLOATS", "1")
    assert type_of("x[i] * h", None) == "float32"
    assert type_of("f(x[i])", False, f=cuda.jit(halve, device=True)) == "float64"
    monkeypatch.setenv("HEDDLE_WEAK_FLOATS", "yes")
    with pytest.raises(ValueError, match="HEDDLE_WEAK_FLOATS must be 0 or 1, not 'yes'"):
        cuda.jit(halve)


def test_the_option_must_be_a_bool():
    with pytest.raises(TypeError, match="weak_floats must be True, False or None, got 'no'"):
        cuda.jit(halve, weak_floats="no")


def test_pickles_keep_the_option_and_are_as_before_without_it():
    kernel = cuda.jit("void(f4[:], weak_float64, f8[:])", weak_floats=True)(density)
    assert_same(result_of(pickle.loads(pickle.dumps(kernel))), result_of(kernel))
    assert b"weak_floats" not in pickle.dumps(cuda.jit(density).__reduce__()[1][2])


def test_an_exported_kernel_keeps_its_weak_arguments(tmp_path):
    kernel = cuda.jit(density, weak_floats=True)
    result_of(kernel)
    kernel.export(tmp_path / "launched")
    kernel.export(tmp_path / "weak", "(f4[::1], weak_float64, f8[::1])")
    kernel.export(tmp_path / "strong", "(f4[::1], f8, f8[::1])")
    launched, weak, strong = ((tmp_path / name).read_bytes() for name in ("launched", "weak", "strong"))
    assert launched == weak != strong


@pytest.mark.needs_nvrtc
def test_compile_ptx():
    assert cuda.compile_ptx(halve, (float32,), device=True, weak_floats=True)[1] == float32
    assert cuda.compile_ptx(lambda: 0.5, (), device=True, weak_floats=True)[1] == float64


def test_inspect_types_shows_what_is_weak():
    kernel, text = cuda.jit(density, weak_floats=True), io.StringIO()
    result_of(kernel)
    kernel.inspect_types(text)
    assert "weak_float64" in text.getvalue()


@needs_numpy_2
def test_ufuncs():
    assert heddle.vectorize(halve, weak_floats=True)(X).dtype == np.float32
    assert heddle.vectorize(lambda v: 0.5, weak_floats=True)(X).dtype == np.float64

    @heddle.guvectorize("(f4[:], f8[:])", "(n)->()", weak_floats=True)
    def total(row, out):
        t = 0.1
        for v in row:
            t += v
        out[0] = t

    assert total(X) == 0.1 + X[0] + X[1] + X[2]


def test_warp_keeps_its_own_rules(monkeypatch):
    import heddle.warp as wp

    monkeypatch.setenv("HEDDLE_WEAK_FLOATS", "1")

    @wp.kernel
    def third(out: wp.array(dtype=wp.float64), k: wp.float64):
        out[0] = wp.float64(1.0 / 3.0) * k + wp.float64(7 / 2)

    out = wp.zeros(1, dtype=wp.float64)
    wp.launch(third, 1, [out, 1.0])
    monkeypatch.delenv("HEDDLE_WEAK_FLOATS")
    plain = wp.zeros(1, dtype=wp.float64)
    wp.launch(wp.kernel(third.func, module="unique"), 1, [plain, 1.0])
    assert_same(out.numpy(), plain.numpy())
