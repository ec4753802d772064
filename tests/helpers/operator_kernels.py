"""The kernels that the tests of operators share, since each costs the C compiler its time."""

import math

import heddle
import heddle.warp as wp
from heddle import cuda


@cuda.jit
def wave(x, k, out):
    i = cuda.grid(1)
    if i < len(x):
        out[i] = math.sin(k * x[i]) * x[i]


@cuda.jit
def product_and_sign(x, y, product, sign):
    i = cuda.grid(1)
    if i < len(x):
        product[i] = x[i] * y[i]
        sign[i] = x[i] > 0


@cuda.jit
def add_up(x, total):
    i = cuda.grid(1)
    if i < len(x):
        cuda.atomic.add(total, 0, x[i] * x[i])


@cuda.jit(debug=True, opt=False)
def check_positive(x, out):
    if x[0] < 0:
        raise ValueError("it is negative")
    out[0] = x[0]


@cuda.jit
def take_turns(x, counter, out):
    i = cuda.grid(1)
    if i < len(x):
        out[cuda.atomic.add(counter, 0, 1)] = x[i] * x[i]


@heddle.vectorize
def hypotenuse(a, b):
    return math.sqrt(a * a + b * b)


@heddle.vectorize
def square(z):
    return z * z


@wp.kernel
def lengths(points: wp.array(dtype=wp.vec3d), scale: wp.float64, out: wp.array(dtype=wp.float64)):
    i = wp.tid()
    out[i] = scale * wp.length(points[i])
