"""A function's own derivative takes the place of the one that heddle would work out."""

import math

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import GradientError, TypingError
from heddle.library._warp.primitives import Primitive


def gradients(kernel, *hosts):
    arrays = [cuda.to_device(host) for host in hosts]
    with heddle.Tape() as tape:
        kernel[1, len(hosts[-1])](*arrays)
    return [gradient.copy_to_host() for gradient in tape.gradient(arrays[-1], arrays[:-1])]


def test_a_derivative_is_called_in_each_turn_of_a_loop():
    @heddle.custom_gradient(lambda x, scale, n, seed: (seed[0] * scale, seed[1] + n, None))
    @cuda.jit(device=True)
    def stepped(x, scale, n):
        return math.floor(x * scale), scale

    @cuda.jit
    def kernel(x, scale, out):
        i = cuda.grid(1)
        v = x[i]
        for n in range(i):
            v, same = stepped(v, scale[0], n)
            out[i] += same
        out[i] += v

    dx, dscale = gradients(kernel, np.full(4, 2.5), np.array([3.0]), np.zeros(4))
    assert dx.tolist() == [1, 3, 9, 27]
    assert dscale.tolist() == [6 + 0 + 1 + 3]


def test_a_derivative_reaches_the_gradients_of_arrays():
    def backward(x, out, i, seed):
        cuda.atomic.add(heddle.gradient_of(x), 0, heddle.gradient_of(out)[i] * out[i])
        return None, None, None

    @heddle.custom_gradient(backward)
    @cuda.jit(device=True)
    def store(x, out, i):
        out[i] = 2 * x[i]

    @cuda.jit
    def kernel(x, out):
        store(x, out, cuda.grid(1))

    assert gradients(kernel, np.arange(1.0, 4), np.zeros(3))[0].tolist() == [12, 0, 0]


def test_a_derivative_must_give_a_gradient_for_each_argument():
    @heddle.custom_gradient(lambda x, y, seed: seed)
    @cuda.jit(device=True)
    def product(x, y):
        return x * y

    @cuda.jit
    def kernel(x):
        x[0] = product(x[0], x[1])

    with pytest.raises(TypingError, match="a gradient for each of its 2 arguments"):
        kernel[1, 1](cuda.to_device(np.ones(2)))


def test_a_gradient_within_a_kernel_has_a_gradient_too():
    grad = Primitive("warp.grad")

    @cuda.jit(device=True)
    def power_of_sine(x, n):
        result = 1.0
        for _ in range(n):
            result *= math.sin(x)
        return result

    @cuda.jit
    def kernel(x, out):
        i = cuda.grid(1)
        out[i] = grad(power_of_sine)(x[i], len(x) - 1)[0]

    x, out = np.array([0.0, 0.5, 2.0]), np.zeros(3)
    kernel[1, 3](x, out)
    np.testing.assert_allclose(out, np.sin(2 * x))
    np.testing.assert_allclose(gradients(kernel, x, out)[0], 2 * np.cos(2 * x))


def test_a_derivative_that_could_not_be_used_is_refused():
    @heddle.custom_gradient(lambda x, seed: seed)
    @cuda.jit(device=True)
    def to_integer(x):
        return round(x)

    @heddle.custom_gradient(lambda x, out, dx, dout: None)
    @cuda.jit
    def double(x, out):
        out[0] = 2 * x[0]

    with pytest.raises(TypingError, match="gives int64, which has no gradient"):
        cuda.vectorize(lambda x: 2.0 * to_integer(x))(np.ones(1))
    with pytest.raises(TypingError, match="only for its launches"):
        gradients(cuda.jit(lambda x, out: double(x, out)), np.ones(1), np.zeros(1))
    x = cuda.ones(1)
    with heddle.Tape() as tape:
        double[1, 1](x, x)
    with pytest.raises(GradientError, match="overlaps another argument"):
        tape.gradient(x, x)
