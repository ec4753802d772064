"""Array expressions, NumPy's products and sorting in a kernel, against the same function in Python."""

import copy
import operator
import re

import numpy as np
import pytest

import heddle
from differences import assert_gradients
from heddle import cuda
from heddle.errors import TypingError
from listings import listings
from random_expressions import LENGTH, random_expressions
from support import blank, counting, line_of, writes_as_in_python
from trials import seeds


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def assert_as_in_python(function, *args, message="", **options):
    expected, actual = copy.deepcopy(args), copy.deepcopy(args)
    function(*expected)
    cuda.jit(**options)(function)[1, 1](*actual)
    for got, wanted in zip(actual, expected, strict=True):
        np.testing.assert_allclose(got, wanted, 1e-9, 1e-9, err_msg=message)


@pytest.mark.parametrize("seed", seeds(1))
def test_random_programs(seed):
    program, source = random_expressions(seed)
    x, y, z = normal(3, LENGTH, LENGTH, seed=seed)
    assert_as_in_python(program, x, y, z, message=source)
    assert_as_in_python(program, x, y, x, message=source)
    assert_gradients(cuda.jit(program)[1, 1], x, y, z)


def test_long_rows_take_no_memory():
    def spread(out, a, b):
        d = a[0] - b[1]
        out[0] = d * np.sum(d**2)
        out[1] = np.where(d > 0, d, 0) / np.linalg.norm(d) + max(d)
        for k, item in enumerate(d):
            out[2, k] = item

    assert_as_in_python(spread, *normal(3, 3, 100))


def test_it_reaches_memory_as_the_loop_would(monkeypatch, capfd):
    monkeypatch.delenv("HEDDLE_CHECK_CUDA", raising=False)  # it would print each listing twice

    @cuda.jit
    def step(out, p, v):
        d = p[0] + 0.5 * v[0]
        out[0] = d
        p[1, 0] = 1

    arrays = [cuda.to_device(a) for a in normal(3, 2, 5)]
    (listing,) = listings("emit", lambda: step[1, 1](*arrays), capfd)
    assert [len(re.findall(rf"\b{op}!? ", listing)) for op in ("load", "store", "fma")] == [2, 2, 1]


@pytest.mark.parametrize("check", [False, True])
def test_an_operand_changes_afterwards(check):
    def relax(x, same):
        d = (x[0] - x[1]) / 4
        x[0] -= d
        x[1] += d
        e = x[2] * 2
        same[2, 0] = 7
        x[3] = e

    x = normal(4, 3)
    assert_as_in_python(relax, x, normal(4, 3) if check else x, check=check)


def test_another_thread_changes_an_operand():
    @cuda.jit
    def differences(x):
        i = cuda.threadIdx.x
        d = x[i] - x[i - 1]
        cuda.syncthreads()
        x[i] = d

    x = normal(64, 2)
    expected = x - np.roll(x, 1, 0)
    differences[1, 64](x)
    np.testing.assert_array_equal(x, expected)


@writes_as_in_python(counting(4, 3), blank(4, 3))
def test_an_expression_from_an_earlier_turn(x, out):
    for i in range(4):
        d = x[i] * 2
        if i:
            out[i] = earlier + d  # noqa: F821
        x[i] = 0
        earlier = d  # noqa: F841


@writes_as_in_python(counting(3), blank(2, 3))
def test_names_and_views_share_one_array(x, out):
    d = x + 1
    same, rest = d, d[1:]
    before = d * 2
    rest[0] = 50
    same += 100
    out[0], out[1] = d, before


@writes_as_in_python(counting(5), counting(80, 2))
def test_the_target_overlaps_an_operand(short, long):
    short[:] = short[::-1] * 2 + short
    long[:, 0] = long[:, 1] * 2
    long[1:] = long[:-1] + 1
    first = long[0].copy()
    long[0], long[1] = long[1], first


def test_random_views_of_one_array_give_numpys_result_or_an_error():
    def combine(m, cuts):
        (a, b, c, d), (e, f, g, h) = cuts
        m[a::b, c::d][:9, :8] = m[e::f, g::h][:9, :8] * 2 + m[a::b, c::d][:9, :8]

    kernel, rng, refused = cuda.jit(debug=True)(combine), np.random.default_rng(0), 0
    choices = np.array([(0, 1), (1, 1), (0, 2), (1, 2), (9, 1), (-1, -1), (-2, -2)])
    for _ in range(300):
        cuts = choices[rng.integers(len(choices), size=4)].reshape(2, 4)
        m, expected = counting(20, 20), counting(20, 20)
        try:
            kernel[1, 1](m, cuts)
            combine(expected, cuts)
        except ValueError:
            refused += 1
        np.testing.assert_array_equal(m, expected, str(cuts))
    assert 0 < refused < 250


def test_what_cannot_be_done_is_reported_with_its_line():
    @cuda.jit(debug=True)
    def fail(case, a, b):
        if case == 0:
            a[:] = a + b
        if case == 1:
            d = a * 2
            a[0] = 0
            a += d
        if case == 2:
            a[:] = a[::-1] + 1

    for case, (offset, message) in enumerate([(3, "broadcast"), (5, "at most 64"), (9, "overlap")]):
        a = counting(65)
        with pytest.raises(ValueError, match=message) as caught:
            fail[1, 1](case, a, counting(2))
        assert f"line {line_of(fail, offset)}" in str(caught.value)
        np.testing.assert_array_equal(a, counting(65))


def test_dtypes_are_numpys():
    texts = """u8+1 u8+i8 u8*0.5 u8/300 u8<300 -i8 i32+f32 i32//2 i32**3 i32&u8 f32*2.0 f32**-1 f32*1j
        f32*i32[0] f32*np.float64(2) c64*2.0 abs(c64) (u8>0)+(u8>1) (u8>0)*2 np.where(u8>0,f32,0)
        np.maximum(i8,0) np.outer(i32,u8)@u8 np.sqrt(f32) np.cross(i8,i8)
        (u8+u8).astype(np.float32)""".split()
    dtypes = {"u8": np.uint8, "i8": np.int8, "i32": np.int32, "f32": np.float32, "c64": np.complex64}
    arrays, scope = {name: counting(3, dtype=dtype) for name, dtype in dtypes.items()}, {"np": np}
    tests = [f"({text}).dtype == np.dtype('{eval(text, scope, arrays).dtype}')" for text in texts]
    exec(f"def compare(out, {', '.join(arrays)}): out[:] = {', '.join(tests)}", scope)
    out = np.zeros(len(texts), bool)
    cuda.jit(scope["compare"])[1, 1](out, *arrays.values())
    assert np.array(texts)[~out].tolist() == []


def test_literals_give_way_under_weak_floats():
    @cuda.jit(weak_floats=True)
    def sizes(out, x, u8, dt):
        out[:] = ((x + x) * dt).itemsize, np.clip(x, 0, 1).itemsize, np.maximum(u8 + 1, 1).itemsize

    out = blank(3)
    sizes[1, 1](out, counting(2, dtype=np.float32), counting(2, dtype=np.uint8), 0.1)
    assert out.tolist() == [4, 4, 1]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: (a + 300)[0], "out of bounds for uint8"),
        (lambda a: np.add(a * 0.5, 1, a)[0], "cannot cast"),
        (lambda a: operator.iadd(a, 1)[0], "cannot update"),
        (lambda a: 1 if a > 0 else 0, "neither true nor false"),
        (lambda a: (a @ 2)[0], "cannot apply `@`"),
        (lambda a: (a * 2).sum(axis=1), "has no axis 1"),
    ],
)
def test_refusals(function, message):
    @cuda.jit
    def call(a):
        a[0] = function(a)

    with pytest.raises(TypingError, match=message):
        call[1, 1](counting(3, dtype=np.uint8))


def test_products_and_norms():
    def products(out, stack, m, v):
        out[0], out[1] = (stack @ m)[1], np.dot(m, m.T)
        out[2] = v @ m + m.dot(v) * np.cross(v, m[0] + 1) + np.linalg.norm(m - v, axis=0)
        out[3, 0] = np.linalg.norm(v, 1), np.linalg.norm(v, np.inf), np.linalg.norm(v, 3)
        out[3, 1] = np.linalg.norm(m), np.linalg.norm(v * 1j + 1), v @ v
        v[:] = m @ v

    assert_as_in_python(products, normal(4, 3, 3), normal(2, 3, 3, seed=1), normal(3, 3, seed=2), normal(3))


def test_interp():
    def interpolate(out, x, xp, fp):
        out[0] = np.interp(x, xp, fp)
        for i in range(len(x)):
            out[1, i] = np.interp(x[i], xp, fp, left=-1, right=np.nan)

    x = np.array([-np.inf, -1, 0, 0.5, 1, 2, 3, 3.5, 4, 9, np.nan])
    assert_as_in_python(
        interpolate, normal(2, 11), x, np.array([0, 1, 1, 3, 4]), np.array([1, 2, 5, 3, np.inf])
    )


def test_sort():
    @cuda.jit
    def sort_prefixes(rows):
        i = cuda.grid(1)
        rows[i, :i].sort()

    rows = normal(40, 40).round(1)
    rows[::3, 1] = np.nan
    expected = rows.copy()
    for i, row in enumerate(expected):
        row[:i].sort()
    sort_prefixes[1, 40](rows)
    np.testing.assert_array_equal(rows, expected)


def test_gradients_of_sort_and_interp():
    @cuda.jit
    def look_up(x, table):
        points = np.sort((table[0], table[1], table[2]))
        x[0] = np.interp(x[0], points, points**2)

    assert_gradients(look_up[1, 1], np.array([0.3]), np.array([1.0, -2.0, 0.0]))


def test_in_a_gufunc():
    @heddle.guvectorize(["void(f8[:, :], f8[:], f8[:])"], "(m,n),(n)->(m)", target="cuda")
    def layer(weights, x, out):
        out[:] = np.tanh(weights @ (x - x.mean()))

    weights, x = normal(4, 5), normal(7, 5)
    np.testing.assert_allclose(layer(weights, x), np.tanh((x - x.mean(1, keepdims=True)) @ weights.T))
