"""Each construct of the kernel language has the gradient that central differences give."""

import math

import numpy as np
import pytest

import heddle
from differences import assert_gradients
from heddle import cuda, float64
from heddle._grad import logs
from heddle.errors import GradientError
from support import line_of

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


def test_a_loop_over_a_local_or_a_shared_array_logs_nothing():
    """Both are replayed from checkpoints, so their memory does not grow with the turns."""

    @cuda.jit
    def steps(x, out):
        s, t, y = cuda.shared.array(32, float64), cuda.threadIdx.x, cuda.local.array(8, float64)
        s[t] = y[0] = x[t]
        for k in range(50 * len(x)):
            cuda.syncthreads()
            y[(k + 1) % 8] = y[k % 8] + 1e-4 * math.sin(s[t - 1] * y[k % 8])
            cuda.syncthreads()
            s[t] = y[(k + 1) % 8]
        out[t] = s[t]

    assert_gradients(steps[1, 32], data(32), data(32))
    x = cuda.to_device(data(32))
    with heddle.Tape() as tape:
        steps[1, 32](x, cuda.device_array(32))
    assert not tape.steps[-1].plan.is_traced


def test_a_log_that_outgrows_its_room_is_taken_in_waves(monkeypatch):
    monkeypatch.setattr(logs, "_WAVE_BYTES", 100_000)

    @cuda.jit
    def relax(u):
        x, y = cuda.grid(2)
        row = u[y * cuda.gridsize(2)[0] + x]
        for _ in range(20 * cuda.blockIdx.y):
            for k in range(len(row)):
                row[k] += 0.01 * math.sin(row[k - 1] * row[k])

    assert_gradients(relax[(3, 4), (4, 2)], data(96, 5))


def test_a_local_array_that_a_function_makes_anew():
    @cuda.jit(device=True)
    def turned(v):
        made = cuda.local.array(2, float64)
        made[0], made[1] = v[0] * v[1], math.sin(v[0] + v[1])
        return made

    @cuda.jit
    def kernel(x, out):
        i = cuda.grid(1)
        v = turned(x[i:])
        for _ in range(i):
            v = turned(v)
        out[i] = v[0] + v[1]

    assert_gradients(kernel[1, 6], data(7), data(6))


def test_arguments_that_overlap():
    @cuda.jit
    def square(x, out):
        i = cuda.grid(1)
        out[i] = x[i] * x[i]

    def run(a):
        square[1, 4](a[:4], a[:4])
        square[1, 4](a[7::-2], a[::2])
        square[1, 2](a.reshape(2, 4).T[1], a[2:4])

    assert_gradients(run, data(8))


def test_a_barrier_across_the_grid():
    @cuda.jit
    def kernel(x, out):
        i = cuda.grid(1)
        x[i] *= out[i]
        cuda.cg.this_grid().sync()
        out[i] = x[-1 - i] * x[i]

    assert_gradients(kernel[2, 8], data(16), data(16, seed=2))


def test_threads_that_store_to_one_element_share_one_gradient():
    @cuda.jit
    def kernel(x, out):
        out[cuda.blockIdx.x] = x[cuda.blockIdx.x] ** 2

    assert gradient_of(kernel, (2, (8, 4)), np.array([1.0, 3]), np.zeros(2)).tolist() == [2, 6]


@pytest.mark.parametrize("align", [True, False])
def test_records_and_half_floats(align):
    dtype = np.dtype([("n", "i1"), ("mass", "f2"), ("place", "f8", 2), ("phase", "c8")], align=align)

    @cuda.jit
    def kernel(items, out):
        i = cuda.grid(1)
        item = items[i]
        item.place[1] *= item.mass
        out[i] = item.n * item.place[1] + item.phase.imag

    items = np.array([(2, 1.5, (1, 4), 1j), (3, 0.5, (2, 5), 2j)], dtype)
    wanted = np.array([(0, 8, (0, 3), 1j), (0, 15, (0, 1.5), 1j)], dtype)
    assert (gradient_of(kernel, (1, 2), items, np.zeros(2)) == wanted).all()


def test_floats_in_an_array_of_bytes():
    @cuda.jit
    def put(x, room):
        room.view(np.float64)[0] = x[0] ** 2

    @cuda.jit
    def take(room, out):
        out[0] = 3 * room.view(np.float64)[0]

    assert_gradients(
        lambda x, room, out: (put[1, 1](x, room), take[1, 1](room, out)),
        data(1),
        np.zeros(8, np.uint8),
        data(1),
    )


def test_half_floats_that_many_threads_reach():
    @cuda.jit
    def kernel(x, out):
        i = cuda.grid(1)
        out[i ^ 1] = x[i // 2] * x[0]

    x = np.array([2, 3], np.float16)
    assert gradient_of(kernel, (1, 4), x, np.zeros(4, np.float16)).tolist() == [14, 4]


@pytest.mark.parametrize("step", [1, -2])
def test_a_long_sum_of_half_floats_keeps_growing(step):
    @cuda.jit
    def kernel(k, out):
        out[cuda.grid(1)] = k[cuda.grid(1) % 2] * k[2]

    k, out = cuda.ones(3 * abs(step), np.float16)[::step], cuda.zeros(6000, np.float32)
    with heddle.Tape() as tape:
        kernel[60, 100](k, out)
    assert tape.gradient(out, k).copy_to_host().tolist() == [3000, 3000, 6000]


@cuda.jit(device=True)
def factorial(x, n):
    return x * factorial(x, n - 1) if n else x


def recursion(x, out):
    out[0] = factorial(x[0], len(x))


def through_bits(x, out):
    out[0] = np.int64(np.float64(x[0]).view(np.int64) + 1).view(np.float64)


def through_a_view(x, out):
    out.view(np.int64)[0] = x.view(np.int64)[0]


def returned_by_an_atomic(x, out):
    out[1] = cuda.atomic.add(out, 0, x[0])


def past_a_fence(x, out):
    out[0] = x[0]
    cuda.threadfence()
    out[1] = out[cuda.grid(1)]


def maximum_and_sum(x, out):
    cuda.atomic.add(out, 0, x[0])
    cuda.atomic.max(out, 0, x[1])


@pytest.mark.parametrize(
    "function, line, words",
    [
        (recursion, 1, "calls itself"),
        (through_bits, 1, "an integer's bits"),
        (through_a_view, 1, "a view of another dtype"),
        (returned_by_an_atomic, 1, "threads' order"),
        (past_a_fence, 2, "a lock, a fence or a counter"),
        (maximum_and_sum, 2, "minimum or maximum"),
    ],
)
def test_what_has_no_gradient_is_refused_with_its_line(function, line, words):
    with pytest.raises(GradientError, match=f"{words}.*\n.*line {line_of(function, line)},"):
        gradient_of(cuda.jit(function), (1, 1), data(2), data(2))
