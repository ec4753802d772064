"""Ufuncs, gufuncs and reductions on a tape."""

import math

import numpy as np
import pytest

import heddle
from differences import assert_gradients
from heddle import cuda, guvectorize, vectorize
from heddle._grad import loops
from heddle.errors import GradientError


def data(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape)


@vectorize(target="cuda")
def blend(a, b):
    return a * math.sin(b)


@guvectorize("(m,n),(n)->(m)", target="cuda")
def apply(matrix, x, out):
    for i in range(len(out)):
        out[i] = 1
        for j in range(len(x)):
            out[i] *= matrix[i, j] + x[j]


def put(to, value):
    to[...] = value


@pytest.mark.parametrize(
    ("run", "shapes"),
    [
        (blend, [(5, 3)] * 3),
        (blend, [(5, 1), (3,), (5, 3)]),
        (blend, [(1,), (7,), (7,)]),
        (lambda a, b: blend(a, b, a), [(6,), (6,)]),
        (lambda a: blend(a[1:], a[:-1], a[:0:-1]), [(6,)]),
        (lambda a: blend(a, a[2:3], a), [(6,)]),
        (lambda a, b: blend(2, a, b), [(6,), (6,)]),
        (lambda a, b, out: put(out, blend.outer(a, b)), [(4,), (3,), (4, 3)]),
        (lambda a, b, out: blend(a, b, out, where=np.arange(6) % 3 > 0), [(6,)] * 3),
        (lambda a, b, out: blend(a.T, b, out), [(3, 2, 3, 2, 4), (4, 2, 3, 2, 3), (4, 2, 3, 2, 3)]),
        (lambda a, b, out: put(out, blend(a.copy_to_host(), b)), [(6,)] * 3),
        (apply, [(4, 2, 3), (4, 3), (4, 2)]),
        (apply, [(2, 3), (4, 3), (4, 2)]),
        (apply, [(4, 2, 3), (3,), (4, 2)]),
        (lambda m, x: apply(m, x, x), [(4, 3, 3), (4, 3)]),
    ],
)
def test_a_call_has_its_gradient(run, shapes):
    assert_gradients(run, *(data(*shape, seed=seed) for seed, shape in enumerate(shapes)))


def test_a_gufunc_may_read_what_it_has_written():
    @guvectorize("(n)->(n)", target="cuda")
    def branch_out(x, out):
        out[0] = x[0]
        for i in range(1, len(x)):
            out[i] = math.sin(out[i // 2]) * x[i]

    assert_gradients(branch_out, data(3, 5), data(3, 5, seed=1))


def test_a_call_too_large_for_one_grid_goes_in_pieces(monkeypatch):
    monkeypatch.setattr(loops, "_LONGEST_PIECE", (2, 2, 4))
    assert_gradients(blend, data(5, 1), data(9), data(5, 9))


@pytest.mark.parametrize("target", ["cuda", "cpu", "parallel"])
def test_numpys_arrays_in_any_form_get_gradients_on_the_host(target):
    product = vectorize(["f8(f8, f8)"], target=target)(lambda a, b: a * b)
    a, b = data(4, 3).astype(">f4"), np.zeros(3, "u1,f8")["f1"]
    b[:] = 1, 2, 3
    with heddle.Tape() as tape:
        y = product(product(a, b), b, out=np.zeros((4, 3), ">f8"))
    by_a, by_b = tape.gradient(y, [a, b])
    assert type(by_a) is type(by_b) is np.ndarray
    np.testing.assert_allclose(by_a, np.tile(b * b, (4, 1)))
    np.testing.assert_allclose(by_b, 2 * b * a.sum(0), 1e-6)


def test_a_captured_array_and_a_written_input_have_gradients():
    table = cuda.to_device(data(3))

    @guvectorize("(n),()->()", target="cuda")
    def advance(row, k, out):
        row[0] *= table[k]
        out[0] = row[0] * row[1]

    def run(rows, weights, out):
        table[...] = weights
        advance(rows, np.array([0, 2, 2, 1]), out)

    assert_gradients(run, data(4, 2), data(3), data(4))


def test_records_have_gradients():
    body = np.dtype([("mass", "f8"), ("id", "i4"), ("speed", "f4")], align=True)
    bodies = cuda.to_device(np.array([(2, 7, 3), (4, 8, 5)], body))
    with heddle.Tape() as tape:
        momenta = vectorize(lambda body: body.mass * body.speed)(bodies)
    assert tape.gradient(momenta, bodies).copy_to_host().tolist() == [(3, 0, 2), (5, 0, 4)]


def test_rows_may_share_an_output_only_by_atomics():
    @guvectorize("(),(n)->", target="cuda")
    def add_square(x, total):
        cuda.atomic.add(total, 0, x * x)

    assert_gradients(add_square, data(5), data(1))

    @guvectorize("(),(n)->")
    def multiply_in_turn(x, total):
        total[0] *= x

    x, total = data(5), data(1)
    with heddle.Tape() as tape:
        multiply_in_turn(x, total)
    with pytest.raises(GradientError, match=r"rows write the same elements\n.*test_ufunc_gradients"):
        tape.gradient(total, x)


def test_a_function_keeps_the_derivative_of_a_device_function_that_it_calls():
    @heddle.custom_gradient(lambda x, seed: seed)
    @cuda.jit(device=True)
    def rounded(x):
        return np.rint(x)

    x = cuda.to_device(np.array([1.2, 2.7]))
    with heddle.Tape() as tape:
        y = vectorize(lambda x: rounded(x) ** 2)(x)
    assert tape.gradient(y, x).copy_to_host().tolist() == [2, 6]


add, multiply = vectorize(target="cuda")(lambda a, b: a + b), vectorize(target="cuda")(lambda a, b: a * b)


@pytest.mark.parametrize(
    ("ufunc", "shape", "axis", "options"),
    [
        (add, (3, 4, 2), (0, 2), {}),
        (add, (3, 4), 1, {"initial": 2.0}),
        (add, (3, 0), 1, {"initial": 2.0}),
        (multiply, (4, 3, 10), (0, 2), {}),
        (multiply, (5, 3), 0, {"initial": 2.0, "where": np.array([True, False, True])}),
        (blend, (4, 3), 0, {"initial": 2.0}),
    ],
)
def test_a_reduction_has_its_gradient(ufunc, shape, axis, options):
    def run(x, out):
        ufunc.reduce(x, axis, out=out, **options)

    x = data(*shape)
    assert_gradients(run, x, x.sum(axis))


def test_a_product_of_many_long_rows():
    x = cuda.ones((512, 512), np.float32)
    with heddle.Tape() as tape:
        products = multiply.reduce(x, 1)
    assert (tape.gradient(products, x).copy_to_host() == 1).all()


def test_a_product_with_zeros():
    x = cuda.to_device(np.array([[2.0, 0, 3], [0, 0, 3]]))
    with heddle.Tape() as tape:
        products = multiply.reduce(x, 1)
    assert tape.gradient(products, x).copy_to_host().tolist() == [[0, 6, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "function", [lambda a, b: max(a, b), lambda a, b: np.maximum(a, b), lambda a, b: a if a > b else b]
)
def test_ties_share_an_extremum_evenly(function):
    x, greatest = cuda.to_device(np.array([[4.0, 1, 4, 4], [2, 2, 0, 2], [0, 1, 1, 0]])), vectorize(function)
    start = cuda.to_device(np.array(2.0))
    with heddle.Tape() as tape:
        y = greatest.reduce(x, 1, initial=start)
        z = greatest.reduce(x, 1, initial=2, where=[True, True, True, False])
    by_x, by_start = tape.gradient(y, [x, start], [3, 8, 5])
    assert by_x.copy_to_host().tolist() == [[1, 0, 1, 1], [2, 2, 0, 2], [0, 0, 0, 0]]
    assert by_start.copy_to_host() == 7
    assert tape.gradient(z, x, 6).copy_to_host().tolist() == [[3, 0, 3, 0], [2, 2, 0, 0], [0, 0, 0, 0]]


def test_a_choice_that_is_no_extremum_is_not_shared():
    x = cuda.to_device(np.ones(3))
    with heddle.Tape() as tape:
        last = vectorize(lambda a, b: b).reduce(x)
    assert tape.gradient(last, x).copy_to_host().tolist() == [0, 0, 1]


@pytest.mark.parametrize("place", [cuda.to_device, np.array])
def test_a_total_that_came_to_the_host_keeps_its_gradient(place):
    x = place(np.float32([1, 2, 3]))
    with heddle.Tape() as tape:
        loss = add.reduce(multiply(x, add.reduce(x, dtype=np.float64)))
    assert np.asarray(tape.gradient(loss, x)).tolist() == [12, 12, 12]
