"""Warp's tape, adjoint launches, custom gradients and autograd, on "cpu" and on a CUDA device."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import heddle
import heddle.warp as wp
from heddle import cuda
from heddle.errors import GradientError, HeddleWarning
from heddle.warp import autograd


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    with wp.ScopedDevice(request.param) as chosen:
        yield chosen


def variable(*values, **options):
    return wp.array(values, float, requires_grad=True, **options)


@wp.kernel
def square(x: wp.array[float], y: wp.array[float]):
    i = wp.tid()
    y[i] = x[i] * x[i]


@wp.kernel
def add_up(x: wp.array[float], total: wp.array[float]):
    total[0] += x[wp.tid()]


def squared(x, **options):
    y = wp.zeros_like(x)
    wp.launch(square, len(x), [x], [y], **options)
    return y


def total_of(x):
    total = wp.zeros(1, requires_grad=True)
    wp.launch(add_up, len(x), [x], [total])
    return total


def gradient(function, *values):
    x = variable(*values)
    with wp.Tape() as tape:
        loss = total_of(function(x))
    tape.backward(loss)
    return x.grad.list()


def test_gradients_accumulate_until_they_are_zeroed(device):
    x = variable(1, 2)
    with wp.Tape() as tape:
        loss = total_of(squared(wp.clone(x)))
    tape.backward(loss)
    with wp.Tape() as second:  # the clone must not carry the gradient that x already has
        again = total_of(squared(wp.clone(x)))
    second.backward(again)
    assert x.grad.list() == [4, 8] and tape.gradients[x] is x.grad
    tape.reset()
    assert (x.grad.list(), tape.launches) == ([0, 0], [])


def test_an_output_may_get_its_gradient_late_and_retain_it(device):
    x, y, kept = variable(3), wp.zeros(1), variable(0, retain_grad=True)
    with wp.Tape() as tape:
        wp.launch(square, 1, [x], [kept])
        wp.launch(square, 1, [kept], [y])
    tape.backward(grads={y: wp.ones(1)})
    assert [each.grad.list() for each in (x, kept, y)] == [[108], [18], [0]]
    y.grad = None
    tape.zero()
    tape.backward(grads={y: np.full(1, 0.5)})
    assert x.grad.list() == [54]


def test_buffers_may_be_overwritten_by_launches_fills_and_copies(device):
    def swap(x):
        y = squared(x)
        wp.launch(square, 1, [y], [x])
        wp.launch(square, 1, [x], [y])
        return y

    def refill(x):
        y = squared(x)
        z = squared(y)
        y.zero_()
        wp.launch(add_up, 1, [z], [y])
        return y

    def shift(x):
        wp.copy(x, x, 1, 0, 2)
        return x

    def set_first(x):
        x.assign([5.0])
        return squared(x)

    assert [gradient(each, 2) for each in (swap, refill, set_first)] == [[1024], [32], [10]]
    assert gradient(shift, 1, 2, 3) == [2, 1, 0]


def test_a_copy_between_devices_and_views_carries_the_gradient(device):
    other = "cpu" if device.is_cuda else "cuda:0"
    assert gradient(lambda x: squared(x[::-2].to(other).to(device)), 1, 2, 3) == [2, 0, 6]


def test_a_gradient_may_have_other_strides_than_its_array(device):
    x, room = wp.array([1.0, 2.0], float), wp.ones(4)
    x.grad = room[::2]
    with wp.Tape() as tape:
        loss = total_of(squared(x))
    tape.backward(loss)
    assert room.list() == [3, 1, 5, 1]
    x.grad = wp.zeros(3)
    with pytest.raises(GradientError, match="must be like it"):
        tape.backward(loss)


def test_an_array_with_gaps_gets_a_gradient_with_the_same(device):
    x = wp.array(np.arange(6.0), float)[::-2]
    x.requires_grad = True
    with wp.Tape() as tape:
        loss = total_of(squared(x))
    tape.backward(loss)
    assert (x.grad.strides, x.grad.list()) == (x.strides, [10, 6, 2])


def test_a_change_after_recording_is_an_error(device):
    x = variable(2)
    with wp.Tape() as tape:
        loss = total_of(squared(x))
    loss.zero_()
    tape.backward(loss)
    wp.launch(square, 1, [x], [x])
    with pytest.raises(GradientError, match="changed"):
        tape.backward(loss)


def test_unrecorded_launches_and_callbacks(device):
    x = variable(3)
    with wp.Tape() as tape:
        y = squared(x)
        z = squared(y, record_tape=False)
        tape.record_func(lambda: wp.launch(add_up, 1, [z.grad], [y.grad]), [y, z])
        wp.launch(square, 1, [z], [x], record_tape=False)  # the first launch still needs the old x
    tape.backward(z)
    assert x.grad.list() == [6] and [callable(each) for each in tape.launches] == [False, True]


def test_a_kernel_with_no_backward_pass_warns_and_has_no_adjoint():
    forward_only = wp.kernel(square.func, enable_backward=False)
    x, y = variable(3), variable(0)
    with wp.Tape() as tape:
        wp.launch(forward_only, 1, [x], [y])
    with pytest.warns(HeddleWarning, match="enable_backward=False"):
        tape.backward(y)
    with pytest.raises(GradientError, match="enable_backward=False"):
        wp.launch(forward_only, 1, [x], [y], adjoint=True)


@wp.struct
class Pair:
    x: wp.array[float]
    scale: float


@wp.kernel
def scale(pair: Pair, y: wp.array[float]):
    y[0] += pair.scale * pair.x[0] * pair.x[0]


def test_a_struct_may_change_between_launches(device):
    first, second, y = variable(1), variable(2), variable(0)
    pair = Pair(first, 3.0)
    with wp.Tape() as tape:
        wp.launch(scale, 1, [pair, y])
        pair.x, pair.scale = second, 5.0
        wp.launch(scale, 1, [pair, y])
    tape.backward(y)
    assert (first.grad.list(), tape.gradients[pair].x.list()) == ([6], [20])


def test_an_adjoint_launch_changes_only_gradients(device):
    x, y, dx = wp.array([2.0], float), variable(7), wp.ones(1)
    y.grad.fill_(2)
    wp.launch(scale, 1, [Pair(x, 3.0)], [y], [Pair(dx)], [None], adjoint=True)
    assert (dx.list(), y.list()) == ([25], [7])
    command = wp.launch(square, 1, [x], [y], adjoint=True, record_cmd=True)
    command.set_param_by_name("x", dx, adjoint=True)
    command.launch()
    assert (dx.list(), y.list()) == ([33], [7])
    for adjoints, error in [
        ([dx], RuntimeError),
        ([1.0, None], TypeError),
        ([wp.ones(2), None], GradientError),
    ]:
        with pytest.raises(error):
            wp.launch(square, 1, [x, y], adj_inputs=adjoints, adjoint=True)


def test_the_adjoint_of_a_maximum_does_not_tie_with_its_own_result():
    @wp.kernel
    def greatest(x: wp.array[float], y: wp.array[float]):
        wp.atomic_max(y, wp.tid() // 2, x[wp.tid()])

    x, y = variable(1, 2, -1, -2), variable(0, 0)
    wp.launch(greatest, 4, [x, y])
    y.grad.fill_(1)
    wp.launch(greatest, 4, [x, y], adjoint=True)
    assert (x.grad.list(), y.grad.list()) == ([0, 1, 0, 0], [0, 1])


def test_a_graph_holds_both_passes(device):
    x, y, loss = variable(2), variable(0), variable(0)
    with wp.ScopedCapture() as capture:
        with wp.Tape() as tape:
            wp.launch(square, 1, [x], [y])
            z = wp.clone(y)
            wp.launch(square, 1, [z], [y])
            z.zero_()
            wp.launch(add_up, 1, [y], [loss])
        tape.backward(loss)
    for value in (2, 3):
        tape.zero()
        x.fill_(value)
        wp.capture_launch(capture.graph)
        assert x.grad.list() == [4 * value**3]


def test_either_tape_takes_either_fronts_kernels():
    @cuda.jit
    def cube(x, y):
        y[0] = x[0] * x[0] * x[0]

    def chain(x, middle):
        cube[1, 1](x, middle)
        return squared(wp.clone(middle))

    def by_way_of_a_device_array(x):
        middle, y = cuda.device_array(1, np.float32), wp.zeros_like(x)
        cube[1, 1](x, middle)
        wp.launch(square, 1, [middle], [y])
        return y

    with wp.ScopedDevice("cuda:0"):
        assert gradient(lambda x: chain(x, wp.zeros_like(x)), 2) == [192]
        x = wp.array([2.0], float)
        with heddle.Tape() as tape:
            y = chain(x, wp.zeros(1))
        assert tape.gradient(y, x).copy_to_host() == [192]
        with pytest.raises(GradientError, match="in no Warp array"):
            gradient(by_way_of_a_device_array, 2)
        assert gradient(lambda x: squared(x if x.numpy()[0] else None), 2) == [4]


def test_work_with_no_derivative_is_refused(device):
    def sort(x):
        wp.utils.radix_sort_pairs(wp.array([1, 0, 0, 0], int), x, 2)
        return x

    def reinterpret(x):
        wide = wp.zeros(1, wp.float64, requires_grad=True)
        wp.copy(wide, x.view(wp.vec2))
        return x

    with pytest.raises(GradientError, match="bits of one type"):
        gradient(reinterpret, 1, 2)
    with pytest.raises(GradientError, match="cannot differentiate"):
        gradient(sort, 1, 2, 3, 4)


def test_a_dropped_tape_frees_its_arrays_at_once(device):
    gc.disable()
    try:
        with wp.Tape() as tape:
            y = weakref.ref(squared(wp.clone(variable(1))))
        del tape
        assert y() is None
    finally:
        gc.enable()


def test_writes_after_reads_can_be_reported(monkeypatch):
    monkeypatch.setattr(wp.config, "verify_autograd_array_access", True)
    x = variable(1, 2)
    with wp.Tape() as tape:
        y = squared(x[:1])
        with pytest.warns(HeddleWarning, match="already been read"):
            wp.launch(square, 1, [y], [x])
    tape.reset()
    with tape:
        wp.launch(square, 1, [y], [x])


@wp.func
def look_up(pair: Pair, v: wp.vec2, i: int):
    return pair.scale * pair.x[i], v[0]


@wp.func_grad(look_up)
def look_up_slope(pair: Pair, v: wp.vec2, i: int, first: float, second: float):
    alias = pair.x
    wp.adjoint[alias][i] += 10.0 * first
    wp.adjoint[pair.x][i] += 100.0 * first
    if second == 0.0:
        return
    wp.adjoint[v][1] += 1000.0 * second


@wp.kernel
def uses_look_up(pair: Pair, y: wp.array[float]):
    first, second = look_up(pair, wp.vec2(0.0, pair.x[1]), 0)
    y[0] = first + 2.0 * second


def test_a_function_may_bring_its_own_derivative(device):
    def run(x):
        y = variable(0)
        wp.launch(uses_look_up, 1, [Pair(x, 1.0), y])
        return y

    assert gradient(run, 1, 1) == [110, 2000]


def test_a_derivative_goes_to_its_overload_even_after_a_launch():
    @wp.func
    def twice(x: float):
        return 2.0 * x

    @wp.func
    def twice(x: wp.vec2):  # noqa: F811
        return 2.0 * x

    @wp.kernel
    def doubles(x: wp.array[float]):
        x[0] = twice(x[0]) + twice(wp.vec2(x[0]))[0]

    def run(x):
        wp.launch(doubles, 1, [x])
        return x

    assert gradient(run, 1) == [4]

    @wp.func_grad(twice)
    def slope(x: float, adj: float):
        wp.adjoint[x] += 5.0 * adj

    assert gradient(run, 1) == [7]
    for decorator in (wp.func_grad, wp.func_replay):
        with pytest.raises(RuntimeError, match="must start with the parameters"):
            decorator(twice)(look_up_slope)


@wp.func
def triple(x: wp.ref[float], untouched: wp.ref[float]):
    x = 3.0 * x


@wp.func_grad(triple)
def triple_slope(x: wp.ref[float], untouched: wp.ref[float]):
    wp.adjoint[x] *= 5.0


slope_of_sin = wp.grad(wp.sin)


def test_derivatives_of_references_and_in_the_forward_pass():
    @wp.kernel
    def changes(x: wp.array[float]):
        a, b = x[0], x[1]
        triple(a, b)
        x[0], x[1] = a + slope_of_sin(0.0), b * wp.grad(wp.pow)(2.0, 3.0)[0]

    def run(x):
        wp.launch(changes, 1, [x])
        assert x.list() == [4, 12]
        return x

    assert gradient(run, 1, 1) == [5, 12]


def test_jacobians_have_warps_layout_and_leave_the_arguments_alone(device):
    @wp.kernel
    def mix(v: wp.array[wp.vec2d], out: wp.array[wp.float64]):
        out[0] += v[0][0] * v[1][1]
        v[0] = wp.vec2d()

    v, out = (
        wp.array([[1, 2], [3, 4]], wp.vec2d, requires_grad=True),
        wp.ones(1, wp.float64, requires_grad=True),
    )
    for jacobian in (autograd.jacobian, autograd.jacobian_fd):
        assert_allclose(jacobian(mix, 1, [v], [out])[0, 0].numpy(), [[[4, 0], [0, 1]]], atol=1e-9)
        assert (v.numpy().tolist(), out.list()) == ([[1, 2], [3, 4]], [1])


def test_gradcheck_names_the_wrong_derivative(capsys):
    with wp.Tape() as tape:
        squared(variable(1, 2))
    assert autograd.gradcheck_tape(tape) and "square passed" in capsys.readouterr().out

    def run(x):
        y = variable(0)
        wp.launch(uses_look_up, 1, [Pair(x, 1.0), y])
        return y

    with pytest.raises(ValueError, match=r"output_0 by x is 2000 at \(0, 1\)"):
        autograd.gradcheck(run, inputs=[variable(1, 1)])
    with pytest.raises(ValueError, match="'z', which is none of"):
        autograd.gradcheck(squared, inputs=[variable(1)], input_output_mask=[("z", 0)])


def test_the_diagram_folds_repeats_and_shows_scopes(tmp_path):
    x = variable(1)
    with wp.Tape() as tape, wp.ScopedTimer('a "step"', print=False):
        for _ in range(3):
            total_of(squared(x))
    text = tape.visualize(tmp_path / "tape.dot", array_labels={x: "start"})
    assert (tmp_path / "tape.dot").read_text() == text
    assert [text.count(word) for word in ("repeated 3x", "square", r"a \"step\"", "start")] == [1] * 4
    assert tape.visualize(simplify_graph=False).count("square") == 3


def test_a_tape_fills_pytorchs_gradients(device):
    torch = pytest.importorskip("torch")
    tensor = torch.tensor([[1.0, 2.0], [3.0, 4.0]], device=wp.device_to_torch(device)).T.requires_grad_()
    with wp.ScopedDevice(wp.device_from_torch(tensor.device)), wp.Tape() as tape:
        loss = total_of(squared(wp.from_torch(tensor)[1]))
    tape.backward(loss)
    assert tensor.grad.tolist() == [[0, 0], [4, 8]]


def test_pytorch_does_not_take_an_adjoint_launch_for_a_write():
    torch = pytest.importorskip("torch")
    x, y, dx = torch.full((1,), 3.0), torch.zeros(1), torch.zeros(1)
    wp.launch(square, 1, [x], [y], [dx], [torch.ones(1)], device="cpu", adjoint=True)
    assert (dx.item(), y._version) == (6, 0)
