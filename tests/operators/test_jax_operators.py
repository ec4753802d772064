"""heddle.jax.op, and Warp's functions over it, on the arrays of whichever backend the suite has."""

import gc
import os
import sys

import numpy as np
import pytest

import heddle
import heddle.warp as wp
import operator_kernels as kernels
from heddle import cuda
from heddle.errors import CaptureError, GradientError, TypingError
from support import on_cpu

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
jnp = jax.numpy


@pytest.fixture(autouse=True)
def float64_on_this_backend():
    with jax.enable_x64(True), jax.default_device(jax.devices("cpu" if on_cpu() else "gpu")[0]):
        yield


def numbers(*shape, seed=0):
    return jnp.asarray(np.random.default_rng(seed).normal(size=shape))


def assert_close(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-11, atol=1e-14, strict=True)


@heddle.jax.op
def wave(x, k=2.0):
    out = cuda.device_array_like(x)
    kernels.wave.forall(len(x))(x, k, out)
    return out


@heddle.jax.op
def product_and_sign(pair):
    x, y = pair
    product, sign = cuda.device_array_like(x), cuda.device_array(len(x), np.int32)
    kernels.product_and_sign[1, 32, cuda.stream()](x, y, product, sign)
    return {"product": product, "sign": sign}


@heddle.jax.op(vmap_method="broadcast_all")
def hypotenuse(a, b):
    return kernels.hypotenuse(a, b)


@heddle.jax.op
def steps(x):
    for _ in range(3):
        x, before = cuda.device_array_like(x), x
        kernels.wave.forall(len(x))(before, 1.5, x)
    cuda.synchronize()
    return x


@heddle.jax.op
def rearranged(x):
    """Its results are an input, one array twice, a part, a transpose, and one that reuses a larger block."""
    larger = kernels.hypotenuse(x, x)
    part = kernels.hypotenuse(larger, x)
    del larger
    smaller = kernels.hypotenuse(x[1:], x[1:])
    return x, smaller, smaller, part[1:3], part.T


@heddle.jax.op
def sum_of_squares(x):
    total = cuda.to_device(np.array([0.5]))
    kernels.add_up.forall(len(x))(x, total)
    return total


@heddle.jax.op
def maybe(x, condition):
    out = cuda.device_array_like(x)
    out.copy_to_device(x)
    cuda.capture_if(condition, lambda: kernels.wave.forall(len(x))(x, 2.0, out))
    return out


def twice_the_lengths(points: wp.array(dtype=wp.vec3d), out: wp.array(dtype=wp.float64)):
    scratch = wp.zeros(points.shape, wp.float64, device=points.device)
    wp.launch(kernels.lengths, points.shape, [points, 2.0, scratch])
    wp.copy(out, scratch)


def plain_wave(x, k=2.0):
    return jnp.sin(k * x) * x


def plain_rearranged(x):
    smaller, part = jnp.hypot(x[1:], x[1:]), jnp.hypot(jnp.hypot(x, x), x)
    return x, smaller, smaller, part[1:3], part.T


def plain_lengths(points):
    return [2 * jnp.linalg.norm(points, axis=1)]


# Each has an operator, the same in plain JAX, and the shapes of the arguments.
CASES = {
    "kernel": (wave, plain_wave, [(5,)]),
    "trees": (
        lambda x, y: product_and_sign((x, y)),
        lambda x, y: {"product": x * y, "sign": (x > 0).astype(np.int32)},
        [(5,), (5,)],
    ),
    "ufunc": (hypotenuse, jnp.hypot, [(5,), (5,)]),
    "temporaries": (steps, lambda x: plain_wave(plain_wave(plain_wave(x, 1.5), 1.5), 1.5), [(5,)]),
    "rearranged": (rearranged, plain_rearranged, [(40, 7)]),
    "arithmetic": (heddle.jax.op(lambda x: (x**2).cumsum()), lambda x: (x**2).cumsum(), [(5,)]),
    "upload": (sum_of_squares, lambda x: (x @ x + 0.5)[None], [(5,)]),
    "jax_kernel": (lambda p: wp.jax_kernel(kernels.lengths)(p, 2.0), plain_lengths, [(5, 3)]),
    "jax_callable": (lambda p: wp.jax_callable(twice_the_lengths)(p), plain_lengths, [(5, 3)]),
}
each_case = pytest.mark.parametrize(("ours", "plain", "shapes"), CASES.values(), ids=CASES)


def arguments(shapes, *batch):
    return [numbers(*batch, *shape, seed=seed) for seed, shape in enumerate(shapes)]


def gradients(function, count):
    def loss(*args):
        return sum(jnp.sin(x).sum() for x in jax.tree.leaves(function(*args)) if x.dtype == np.float64)

    return jax.jit(jax.grad(loss, range(count)))


@each_case
def test_values(ours, plain, shapes):
    args, plain = arguments(shapes), jax.jit(plain)
    assert_close(ours(*args), plain(*args))
    others = [x + 1 for x in args]
    assert_close(jax.jit(ours)(*others), plain(*others))


@each_case
def test_vmap(ours, plain, shapes):
    args = arguments(shapes, 3)[:1] + arguments(shapes)[1:]
    axes = (0, None)[: len(args)]
    assert_close(jax.vmap(ours, axes)(*args), jax.jit(jax.vmap(plain, axes))(*args))


@each_case
def test_gradients(ours, plain, shapes):
    args = arguments(shapes)
    assert_close(gradients(ours, len(args))(*args), gradients(plain, len(args))(*args))


@pytest.mark.gpu_only
@each_case
def test_gradients_on_the_cpu_beside_a_gpu(ours, plain, shapes):
    args = jax.device_put(arguments(shapes), jax.devices("cpu")[0])
    assert_close(gradients(ours, len(args))(*args), gradients(plain, len(args))(*args))


@pytest.mark.parametrize("case", ["trees", "ufunc"])
def test_gradients_with_vmap(case):
    ours, plain, shapes = CASES[case]
    args = [arguments(shapes, 3)[0], arguments(shapes)[1]]
    inside = [gradients(jax.vmap(each, (0, None)), 2)(*args) for each in (ours, plain)]
    outside = [jax.vmap(gradients(each, 2), (0, None))(*args) for each in (ours, plain)]
    assert_close(*inside)
    assert_close(*outside)


def test_gradients_of_one_array_passed_twice_in_a_scan():
    def loop(function):
        return lambda x: jax.lax.scan(lambda x, _: (function(x, x), None), x, length=3)[0]

    assert_close(*(gradients(loop(each), 1)(numbers(5)) for each in (hypotenuse, jnp.hypot)))


def test_gradients_of_complex_numbers():
    z = numbers(3) + 1j * numbers(3, seed=1)
    found = [jax.vjp(each, z)[1](z + 2) for each in (heddle.jax.op(lambda z: kernels.square(z)), jnp.square)]
    assert_close(*found)


def test_other_gradients_are_refused():
    with pytest.raises(GradientError, match="wave has no second derivative"):
        jax.grad(lambda x: jax.grad(lambda x: wave(x).sum())(x).sum())(numbers(5))


def test_gradients_through_a_branch_are_refused():
    with pytest.raises(GradientError, match="a branch or a loop"):
        jax.grad(lambda x: maybe(x, jnp.array([0])).sum())(numbers(5))


def test_gradients_through_lasting_state_are_refused():
    state = cuda.to_device(np.zeros(1))

    @heddle.jax.op
    def with_state(x):
        kernels.add_up.forall(5)(x, state)
        return kernels.hypotenuse(x, state)

    with pytest.raises(GradientError, match="writes to an array that it did not make"):
        gradients(with_state, 1)(numbers(5))


def test_a_call_runs_no_python():
    compiled, x, calls = jax.jit(steps), numbers(5), []
    compiled(x).block_until_ready()
    threading = sys.modules["threading"]
    threading.setprofile(lambda frame, *_: calls.append(frame.f_code.co_filename))
    sys.setprofile(lambda frame, *_: calls.append(frame.f_code.co_filename))
    try:
        compiled(x).block_until_ready()
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    assert not [name for name in calls if os.path.dirname(heddle.__file__) in name]


def test_it_is_traced_once_for_each_shape_and_static_value():
    traces = []

    @heddle.jax.op
    def counted(x, k):
        traces.append((len(x), k))
        return wave.__wrapped__(x, k)

    for length, k in [(5, 0.0), (5, 0.0), (5, -0.0), (0, 0.0), (5, 0.0)]:
        assert_close(counted(np.ones(length), k), plain_wave(jnp.ones(length), k))
    assert repr(traces) == "[(5, 0.0), (5, -0.0), (0, 0.0)]"


def test_a_traced_number_is_an_array_with_no_axes():
    assert_close(jax.jit(hypotenuse)(numbers(5), 2.0), jnp.hypot(numbers(5), 2.0))
    x = numbers(5)
    assert_close(jax.jit(wave)(x, 3.0), plain_wave(x, 3.0))
    found, expected = (jax.grad(lambda k, f=f: f(x, k).sum())(3.0) for f in (jax.jit(wave), plain_wave))
    assert_close(found, expected)

    @cuda.jit
    def count(n, out):
        out[0] = len(range(n))

    @heddle.jax.op
    def counted(n):
        out = cuda.device_array(1)
        count[1, 1](n, out)
        return out

    with pytest.raises(TypingError, match=r"read it as k\[\(\)\], or make it static"):
        jax.jit(counted)(2)


def test_a_captured_array_is_kept():
    def make():
        table = cuda.to_device(np.arange(5.0))
        return (
            jax.jit(heddle.jax.op(lambda x: (kernels.hypotenuse(x, table), table)))
            .lower(numbers(5))
            .compile()
        )

    compiled = make()
    gc.collect()
    cuda.to_device(np.full(5, -1.0))
    assert_close(compiled(numbers(5)), (jnp.hypot(numbers(5), jnp.arange(5.0)), jnp.arange(5.0)))


def test_it_may_capture_one_of_jaxs_arrays():
    x, table = numbers(5), numbers(5, seed=1)
    operator = heddle.jax.op(lambda x: kernels.hypotenuse(x, table))
    assert_close(gradients(operator, 1)(x), gradients(lambda x: jnp.hypot(x, table), 1)(x))


def test_a_branch_is_taken_at_each_call():
    x = numbers(5)
    assert_close([maybe(x, jnp.array([flag])) for flag in (1, 0)], [plain_wave(x), x])


def test_it_works_on_each_shard():
    mesh, spec = jax.make_mesh((1,), ("rows",)), jax.P("rows")
    x = jax.device_put(numbers(4), jax.NamedSharding(mesh, spec))
    assert_close(jax.shard_map(wave, mesh=mesh, in_specs=spec, out_specs=spec)(x), plain_wave(numbers(4)))


@pytest.mark.cpu_only
def test_a_kernels_exception_is_raised():
    @heddle.jax.op
    def checked(x):
        out = cuda.device_array_like(x)
        kernels.check_positive[1, 1](x, out)
        return out

    with pytest.raises(Exception, match="ValueError in a kernel: it is negative"):
        checked(-jnp.ones(1)).block_until_ready()


kept = []


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: kernels.wave[1, 32](x, 1.0, x), ValueError, "read-only"),
        (lambda x: x.copy_to_host(), CaptureError, "cannot read a device array on the host"),
        (lambda x: None, TypeError, "must allocate its results"),
        (lambda x: np.zeros(3), TypeError, "must return device arrays"),
        (lambda x: kept.append(cuda.device_array(3)) or x, CaptureError, "keeps an array that it made"),
    ],
)
def test_what_cannot_work_is_refused(function, error, message):
    with pytest.raises(error, match=message):
        heddle.jax.op(function)(numbers(5))


def test_dtypes_that_one_side_lacks_are_refused():
    with pytest.raises(TypeError, match="which kernels do not have"):
        wave(jax.random.key(0))
    with jax.enable_x64(False), pytest.raises(TypeError, match="jax_enable_x64"):
        heddle.jax.op(lambda: cuda.device_array(3))()


def test_batches_may_nest_along_any_axes():
    x = numbers(3, 5, 2)
    assert_close(jax.vmap(jax.vmap(wave, 1, 1))(x), plain_wave(x))


def test_a_batch_must_keep_its_axis():
    with pytest.raises(ValueError, match=r"must return the shapes \[\(3, 1\)\]"):
        jax.vmap(heddle.jax.op(lambda x: x[:1], vmap_method="broadcast_all"))(numbers(3, 5))


@wp.kernel
def shift(x: wp.array(dtype=wp.float64), total: wp.array(dtype=wp.float64), out: wp.array(dtype=wp.vec2d)):
    i = wp.tid()
    total[i] = total[i] + x[(i + 1) % x.shape[0]]
    out[i] = wp.vec2d(x[i], total[i])


def test_warps_options():
    from heddle.warp.jax_experimental.ffi import jax_kernel

    call = jax_kernel(shift, num_outputs=2, in_out_argnames=["total"], launch_dims=2, has_side_effect=True)
    x, total = jnp.array([[1.0, 2.0], [3.0, 4.0]]), jnp.array([10.0, 20.0])
    totals, outs = jax.vmap(lambda x: call(x, total, output_dims={"out": 2}))(x)
    assert totals.tolist() == [[12, 21], [14, 23]] and outs[1].tolist() == [[3, 14], [4, 23]]
    assert total.tolist() == [10, 20]
    assert "heddle" in jax.jit(lambda x: call(x, total) and x).lower(x[0]).compile().as_text()
    with pytest.raises(TypeError, match="Invalid data type for array argument 'x'"):
        call(jnp.zeros(2, np.float32), total)
    with pytest.raises(ValueError, match="Invalid output dimensions for argument 'out'"):
        call(x[0], total, output_dims=(2, 3))
    with pytest.raises(ValueError, match="'scale' must be a static value"):
        jax.jit(wp.jax_kernel(kernels.lengths))(numbers(5, 3), 2.0)


def test_without_graphs_warps_function_runs_at_each_call():
    seen = []

    def peek(points: wp.array(dtype=wp.vec3d), scale: wp.float64, out: wp.array(dtype=wp.float64)):
        wp.launch(kernels.lengths, points.shape, [points, scale, out])
        seen.append(out.numpy()[0])

    call = jax.jit(lambda p: wp.jax_callable(peek, graph_mode=wp.JaxCallableGraphMode.NONE)(p, 2.0))
    for seed in (0, 1):
        expected = plain_lengths(numbers(5, 3, seed=seed))
        assert_close(call(numbers(5, 3, seed=seed)), expected)
        assert seen[seed] == pytest.approx(float(expected[0][0]))


def test_warps_dtypes_and_devices():
    assert wp.dtype_to_jax(wp.vec3) == jnp.float32 and wp.dtype_from_jax(jnp.int16) is wp.int16
    assert wp.device_from_jax(wp.device_to_jax("cpu")) == "cpu"
