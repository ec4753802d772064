"""heddle.checkpoint; custom_gradient above a kernel or a host function; and heddle.gradcheck."""

import itertools
import math
import weakref

import numpy as np
import pytest

import heddle
import heddle.warp as wp
from heddle import cuda
from heddle._grad import memory
from heddle.errors import GradientError

pytestmark = pytest.mark.filterwarnings("ignore::heddle.errors.NumbaPerformanceWarning")
OUTSIDE = []


@cuda.jit
def advance(u, k, t, v):
    i = cuda.grid(1)
    if i < len(u):
        v[i] = u[i] + k[0] * math.sin(u[i - 1] + t)


def data(n, place=cuda.to_device):
    return place(np.random.default_rng(n).uniform(0.1, 0.5, n))


def listed(array):
    return np.asarray(array).tolist()


def swapping(t, u, v, k):
    advance[1, 32](u, k, float(t), v)
    return v, u, k


def allocating(t, u, v, k):
    return swapping(t, u * u + v, cuda.zeros(3), k)[0] * 0.5, v, k


def overwriting(t, u, v, k):
    swapping(t, u[:2], v[1:], k)
    u[...] = v[::-1]


def gradients(loop, place=cuda.to_device):
    state = data(3, place), data(3, place), data(1, place)
    with heddle.Tape() as tape:
        last = loop(*state)
    values = [listed(each) for each in state]
    found = tape.gradient(list(last[:2]), state)
    assert [listed(each) for each in state] == values
    return np.concatenate([np.asarray(each) for each in found])


def plainly(step, count):
    def loop(*state):
        for t in range(count):
            state = step(t, *state) or state
        return state

    return loop


@pytest.mark.parametrize(
    ("step", "place"),
    [*((step, cuda.to_device) for step in (swapping, allocating, overwriting)), (swapping, np.array)],
)
def test_checkpoints_do_not_change_a_gradient(step, place, monkeypatch):
    monkeypatch.setattr("heddle._grad.checkpoints._MOST_PARTS", 3)
    expected = gradients(plainly(step, 11), place)
    for loop in (plainly(heddle.checkpoint(step), 11), heddle.checkpoint(step, 11)):
        np.testing.assert_allclose(gradients(loop, place), expected, 1e-12)


def test_a_long_loop_saves_few_states(monkeypatch):
    live, most = weakref.WeakSet(), 0

    def move_to_copy(saved, stream, move=memory.Saved.move_to_copy):
        nonlocal most
        move(saved, stream)
        live.add(saved)
        most = max(most, len(live))

    monkeypatch.setattr(memory.Saved, "move_to_copy", move_to_copy)
    found = gradients(heddle.checkpoint(swapping, steps=400))
    assert most <= 3 * 20 + 2
    np.testing.assert_allclose(found, gradients(plainly(swapping, 400)), 1e-12)
    assert most >= 399


def test_a_checkpoint_may_capture_arrays_and_return_any_form():
    k, u = data(1), data(3)

    def step(u, *, times):
        v = cuda.device_array(3)
        advance[1, 32](u, k, times[0], v)
        return {"whole": v, "parts": [v[1:], 7]}

    found = []
    for function in (step, heddle.checkpoint(step)):
        with heddle.Tape() as tape:
            result = function(u, times=(times := [1.0]))
            times[0] = 2.0
            loss = result["whole"].sum() + result["parts"][0].sum()
            del result
        found.append(listed(tape.gradient(loss, k)))
    assert found[0] == found[1] != [0]


def test_a_checkpoint_that_does_not_repeat_itself_is_refused():
    u, v, k = data(3), data(3), data(1)
    times, buffers, random = itertools.count(), [u, v], np.random.default_rng(0)
    ufuncs = map(cuda.vectorize, [lambda a, b: a * b, lambda a, b: a / b])

    def swap():
        swapping(0, *buffers, k)
        buffers.reverse()

    for function in (
        lambda: swapping(next(times), u, v, k),
        swap,
        lambda: swapping(0, cuda.to_device(random.random(3)), v, k),
        lambda: swapping(0, random.random(3), v, k),
        lambda: next(ufuncs)(u, k, out=v),
        lambda: v.copy_to_device((u[:, None] * u * k)[next(times) % 3]),
        lambda: v.copy_to_device((u[:, None] * k * (u + 1)).cumsum(next(times) % 2)[1]),
    ):
        with heddle.Tape() as tape:
            heddle.checkpoint(function)()
        before = listed(u), listed(v)
        with pytest.raises(GradientError, match=r"second run did other work.*\n.*test_checkpoints"):
            tape.gradient(v, k)
        assert (listed(u), listed(v)) == before


def test_a_checkpoint_must_return_what_it_makes():
    u, kept = data(3), []
    with heddle.Tape() as tape:
        heddle.checkpoint(lambda: kept.append(u * u))()
    with pytest.raises(GradientError, match="does not return"):
        tape.gradient(kept[0], u)


def test_a_loop_needs_no_tape():
    assert heddle.checkpoint(lambda t, total: total + t, range(2, 100))(0) == 4949
    assert heddle.checkpoint(swapping, 0)(1, 2, 3) == (1, 2, 3)
    with pytest.raises(ValueError, match="negative"):
        heddle.checkpoint(swapping, -1)
    with pytest.raises(TypeError, match="launches kernels"):
        heddle.checkpoint(advance)


def grow_backward(x, indices, power, y, dx, dy):
    i = cuda.grid(1)
    if i < len(indices):
        dx[indices[i]] += 10 * power * y[indices[i]] / x[indices[i]] * dy[indices[i]]


@heddle.custom_gradient(grow_backward)
@cuda.jit
def grow(x, indices, power, y):
    i = cuda.grid(1)
    if i < len(indices):
        y[indices[i]] = x[indices[i]] ** power


@pytest.mark.parametrize("place", [cuda.to_device, np.array])
def test_a_kernels_own_derivative_is_ten_times_the_true_one(place):
    x, y, indices = place(np.array([1.0, 2, 3])), place(np.ones(3)), place(np.array([2, 0]))
    with heddle.Tape() as tape:
        grow[1, 32](x, indices, 2, y)
        grow[1, 32](y, indices, 2, x)
    assert list(map(listed, tape.gradient(x, [x, y]))) == [[400, 1, 10800], [0, 0, 0]]


def solve_backward(a, b, shift, seed, *, result):
    by_b = np.linalg.solve(np.asarray(a).T + shift * np.eye(2), np.asarray(seed))
    return -np.outer(by_b, np.asarray(result)), by_b, None


@heddle.custom_gradient(solve_backward)
def solve(a, b, shift=3.0):
    return cuda.to_device(np.linalg.solve(np.asarray(a) + shift * np.eye(2), np.asarray(b)))


def test_a_host_function_may_have_a_derivative():
    def run(a, b):
        x = solve(a, b=b * b)
        a[...] = x
        x *= x
        return x

    assert heddle.gradcheck(run, data(4).reshape(2, 2), data(2))
    assert heddle.gradcheck(heddle.checkpoint(run), data(4).reshape(2, 2), data(2))


def test_a_host_function_may_return_an_argument():
    @heddle.custom_gradient(lambda x, out, seed: (2 * x * seed, None))
    def square_into(x, out):
        out[...] = x * x
        return out

    assert heddle.gradcheck(lambda x, out: square_into(square_into(x, out), x), data(3), data(3))


def test_warps_tape_calls_a_host_functions_derivative():
    @heddle.custom_gradient(lambda x, y, seed: (10 * seed, None))
    def copy_into(x, y):
        wp.copy(y, x)
        return y

    x, y = (wp.ones(2, requires_grad=True) for _ in range(2))
    with wp.Tape() as tape:
        copy_into(x, y)
    tape.backward(grads={y: wp.ones(2)})
    assert listed(x.grad.numpy()) == [10, 10]


@pytest.mark.parametrize(
    ("function", "derivative", "message"),
    [
        (
            lambda x, y: x.fill(0) or y,
            lambda x, y, seed: (None, seed),
            "writes an array that it does not return",
        ),
        (lambda x, y: x + y, lambda x, y, seed: seed, "gave 1 gradients for 2 arguments"),
        (lambda x, y: x + y, lambda x, y, seed: (seed[1:], seed), r"gave the shape \(2,\)"),
        (lambda x, y: x + OUTSIDE[0], lambda x, y, seed: (seed, None), "not given by position"),
    ],
)
def test_a_host_derivative_that_cannot_be_right_is_refused(function, derivative, message):
    x, y = data(3), data(3)
    OUTSIDE[:] = [data(3)]
    with heddle.Tape() as tape:
        z = heddle.custom_gradient(derivative)(function)(x, y) + x + OUTSIDE[0]
    with pytest.raises(GradientError, match=message):
        tape.gradient(z, [x, y, OUTSIDE[0]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_gradcheck_passes_what_is_right_and_changes_nothing(dtype):
    x = data(70, np.array).astype(dtype)
    given = cuda.to_device(x)
    assert heddle.gradcheck(lambda x, same: x.__imul__(same), given, given)
    assert listed(given) == listed(x)


def test_gradcheck_takes_a_launch():
    assert heddle.gradcheck(advance[1, 32], data(3, np.array), data(1), 2.0, data(3))
    with pytest.raises(GradientError, match=r"of y\[0\] by x\[0\] is 20 on the tape, but 2 by finite"):
        heddle.gradcheck(grow[1, 32], np.ones(3), np.array([2, 0]), 2, np.ones(3))


@pytest.mark.parametrize("wrong", [1e-3, np.nan])
def test_gradcheck_finds_one_wrong_element_among_many(wrong):
    def backward(x, seed):
        gradient = 2 * np.asarray(x) * np.asarray(seed)
        gradient[31, 7] += wrong * np.asarray(seed)[4, 5] if np.asarray(seed)[4, 5] else 0
        return gradient

    with pytest.raises(GradientError, match=r"of result\[1\]\[4, 5\] by x\[31, 7\] is .* but 0 by"):
        heddle.gradcheck(
            lambda x: (1, heddle.custom_gradient(backward)(lambda x: x * x)(x)), data(2000).reshape(50, 40)
        )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((advance,), TypeError, r"kernel\[grid, block\]"),
        ((abs, 2.0), ValueError, "an array of floats"),
        ((len, np.ones(2)), ValueError, "returns an array"),
    ],
)
def test_gradcheck_refuses_what_it_cannot_check(arguments, error, message):
    with pytest.raises(error, match=message):
        heddle.gradcheck(*arguments)
