"""Each construct of the kernel language has the gradient that central differences give."""

import math

import numpy as np
import pytest

import heddle
from differences import assert_gradients
from heddle import cuda, float64

N = 40
FULL = 0xFFFFFFFF


def data(*shape, seed=1):
    return np.random.default_rng([seed, *shape]).uniform(0.5, 1.5, shape)


def branches(x, out):
    i = cuda.grid(1)
    if i >= N:
        return
    v = x[i] * x[(i + 1) % N]
    if v > 1.2:
        v = math.sin(v)
    elif v < 0.6 and i % 2:
        return
    out[i] = v / x[0] + (v if x[i] > 1 else v * v)


def product_in_a_loop(x, out):
    i = cuda.grid(1)
    if i < N:
        p = 1.0
        for k in range(i % 7):
            p *= x[k + i // 2]
        out[i] = p


def loops_that_leave_early(x, out):
    i = cuda.grid(1)
    if i >= N:
        return
    a, b, k = x[i], x[-i], 0
    while a < 9:
        k += 1
        for j in range(k, -2, -2):
            if (i + j) % 3 == 0:
                continue
            a, b = a + 0.3 * math.cos(b) ** 2, b * 0.9 + 0.1 * a
            if b > 4:
                out[i] = a * b
                return
            if j == 3:
                break
        a += 0.2
    out[i] = a - b


def overwritten(x, out):
    i = cuda.grid(1)
    if i < N:
        x[i] = x[i] * x[i]
        out[i] *= x[i]
        for k in range(i % 5):
            if k != 2:
                x[i] = math.sin(x[i]) * out[i]


def rows_in_place(x, out):
    i = cuda.grid(1)
    if i < 2:
        row = x[20 * i : 20 * i + 20]
        for _ in range(3):
            for k in range(1, len(row)):
                row[k] = math.tanh(row[k] * row[k - 1]) + out[k]


def swapped_views(x, out):
    if cuda.grid(1) == 0:
        a, b = x, out
        for _ in range(len(x) // 13):
            for k in range(N):
                b[k] = a[k] * a[k - 1]
            a, b = b, a


def local_arrays(x, out):
    i = cuda.grid(1)
    if i < N:
        n = 3 + i % 4
        y, big = cuda.local.array(6, float64), cuda.local.array(200, float64)
        for k in range(n):
            y[k] = x[(i + k) % N]
        for t in range(i):
            for k in range(n):
                y[k] = math.sin(y[k] * y[(k + t) % n]) + 0.5
            big[t] = y[0] * (big[t - 1] if t else 1)
        out[i] = y[n - 1] * y[0] + (big[i - 1] ** 2 if i else 0)


def shared_tree(x, out):
    s, t = cuda.shared.array(32, float64), cuda.threadIdx.x
    s[t] = x[cuda.grid(1) % N]
    cuda.syncthreads()
    half = cuda.blockDim.x // 2
    while half:
        if t < half:
            s[t] *= s[t + half]
        cuda.syncthreads()
        half //= 2
    if t == 0:
        out[cuda.blockIdx.x] = s[0]


def shared_time_steps(x, out):
    s, t = cuda.shared.array(32, float64), cuda.threadIdx.x
    s[t] = x[t + cuda.blockIdx.x]
    for _ in range(2 * len(x)):
        cuda.syncthreads()
        total = 0.0
        for k in range(t % 3):
            total += s[t - k] * s[k]
        cuda.syncthreads()
        s[t] += 0.01 * math.sin(total)
    cuda.atomic.add(out, t, s[t])


def threads_that_return_between_barriers(x, out):
    s, t = cuda.shared.array(0, float64), cuda.threadIdx.x
    s[t] = x[t] * out[N - 1]
    half = 16
    while half:
        if t >= half:
            return
        cuda.syncthreads()
        s[t] *= s[t + half]
        half //= 2
    out[cuda.blockIdx.x] = s[0]


def shuffles(x, out):
    i = cuda.grid(1)
    v = x[i % N]
    v *= cuda.shfl_sync(FULL, v, i * i % 5) + cuda.shfl_up_sync(FULL, v, 3)
    v += cuda.shfl_xor_sync(FULL, v * v, 5) + cuda.shfl_down_sync(FULL, v, 1 + i % 2)
    if i >= 48:
        return
    distance = 8
    while distance:
        w = cuda.shfl_down_sync(FULL, v, distance)
        v = math.sin(v + w) if i % 16 + distance < 16 else v
        distance //= 2
    if i < N:
        out[i] = v


def atomics(x, out):
    i = cuda.grid(1)
    s = cuda.shared.array(1, float64)
    if cuda.threadIdx.x == 0:
        s[0] = -1
    cuda.syncthreads()
    cuda.atomic.max(s, 0, x[i % N])
    cuda.syncthreads()
    cuda.atomic.add(out, i % 3, s[0] * x[i % 7])
    cuda.atomic.sub(out, 5, x[i % N] ** 2)


def extremum(x, out):
    i = cuda.grid(1)
    if i < N:
        cuda.atomic.min(out, i % 9, x[i] * x[i - 1])


KERNELS = [
    branches,
    product_in_a_loop,
    loops_that_leave_early,
    overwritten,
    rows_in_place,
    swapped_views,
    local_arrays,
    shared_tree,
    shared_time_steps,
    threads_that_return_between_barriers,
    shuffles,
    atomics,
    extremum,
]


@pytest.mark.parametrize("function", KERNELS, ids=lambda function: function.__name__)
def test_a_kernel_agrees_with_central_differences(function):
    assert_gradients(cuda.jit(function)[2, 32, 0, 32 * 8], data(N), data(N, seed=2))


def gradient_of(kernel, launch, *hosts):
    """By the first array, of the sum of the last."""
    arrays = [cuda.to_device(host) for host in hosts]
    with heddle.Tape() as tape:
        kernel[launch](*arrays)
    return tape.gradient(arrays[-1], arrays[0]).copy_to_host()


def test_ties_share_the_gradient_of_a_maximum():
    @cuda.jit
    def greatest(x, out):
        cuda.atomic.max(out, 0, x[cuda.grid(1)])

    x = np.array([3.0, 1, 3, 3])
    np.testing.assert_allclose(gradient_of(greatest, (1, 4), x, np.zeros(1)), [1 / 3, 0, 1 / 3, 1 / 3])
    np.testing.assert_allclose(gradient_of(greatest, (1, 4), x, np.full(1, 3.0)), [1 / 4, 0, 1 / 4, 1 / 4])
    np.testing.assert_allclose(gradient_of(greatest, (1, 4), x, np.full(1, 4.0)), 0)


def test_a_counter_gives_each_thread_the_place_that_it_had():
    @cuda.jit
    def compact(x, count, out):
        i = cuda.grid(1)
        for k in range(i % 40):
            out[cuda.atomic.add(count, 0, 1)] = x[i] ** 2 * k

    x = data(256)
    turns = np.arange(256) % 40
    found = gradient_of(compact, (4, 64), x, np.zeros(1, np.int32), np.zeros(turns.sum()))
    np.testing.assert_allclose(found, x * turns * (turns - 1))


def test_a_long_loop_takes_no_more_memory():
    @cuda.jit
    def decay(x, out):
        for _ in range(1_000_000):
            out[0] *= x[0]

    x = np.array([1 - 1e-6])
    np.testing.assert_allclose(gradient_of(decay, (1, 1), x, np.ones(1)), 1e6 * x**999_999, rtol=1e-8)
