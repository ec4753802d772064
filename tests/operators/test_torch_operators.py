"""heddle.torch.op, on the tensors of whichever backend the suite has."""

import math

import numpy as np
import pytest

import heddle
import heddle.warp as wp
import operator_kernels as kernels
from heddle import cuda
from heddle.errors import CaptureError, GradientError
from support import held_back, on_cpu

torch = pytest.importorskip("torch")
Tensor = torch.Tensor
DEVICE = "cpu" if on_cpu() else "cuda"


def numbers(*shape, grad=True, seed=0, device=DEVICE):
    values = np.random.default_rng(seed).normal(size=shape)
    return torch.tensor(values, device=device, requires_grad=grad)


@heddle.torch.op
def wave(x: Tensor, k: float = 2.0) -> Tensor:
    out = x.new_empty(len(x))
    kernels.wave.forall(len(x))(x, k, out)
    return out


@heddle.torch.op
def product_and_sign(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    product, sign = x.new_empty(x.shape), x.new_empty(x.shape, dtype=torch.int32)
    kernels.product_and_sign[math.ceil(x.shape[0] / 32), 32](x, y, product, sign)
    return product, sign


@heddle.torch.op
def hypotenuse(a: Tensor, b: Tensor) -> Tensor:
    return kernels.hypotenuse(a, b)


@heddle.torch.op
def lengths(points: Tensor, *, scale: float) -> Tensor:
    array = wp.from_torch(points, wp.vec3d)
    device = "cpu" if points.is_meta else wp.device_from_torch(points.device)
    out = wp.zeros(array.shape, wp.float64, device=device)
    wp.launch(kernels.lengths, array.shape, [array, scale, out], device=device)
    wp.synchronize()
    return wp.to_torch(out)


@heddle.torch.op
def lengths_in_a_tensor(points: Tensor) -> Tensor:
    array, out = wp.from_torch(points, wp.vec3d), wp.from_torch(points.new_empty(len(points)))
    wp.launch(kernels.lengths, array.shape, [array, 1.0, out], device=array.device)
    return wp.to_torch(out)


@heddle.torch.op
def steps(x: Tensor, count: int) -> Tensor:
    now, later = cuda.device_array_like(x), cuda.device_array_like(x)
    now.copy_to_device(x)
    for _ in range(count):
        kernels.wave.forall(len(x))(now, 1.5, later)
        now, later = later, now
    cuda.synchronize()
    return now


@heddle.torch.op
def sums_of_squares(xs: list[Tensor], start: Tensor | None = None) -> list[Tensor]:
    totals = [x.new_zeros(1) if start is None else start.clone() for x in xs]
    for x, total in zip(xs, totals, strict=True):
        kernels.add_up.forall(len(x))(x, total)
    return totals


@heddle.torch.op
def mixed(x: Tensor) -> Tensor:
    out = torch.empty_like(x)
    kernels.wave.forall(len(x))(x.exp(), 2.0, out)
    out[1:] *= x[:1].expand(len(x) - 1)
    return out.sum()


@heddle.torch.op
def running_squares(x: Tensor) -> Tensor:
    return (cuda.as_cuda_array(x) ** 2).cumsum()


def plain_wave(x, k=2.0):
    return torch.sin(k * x) * x


def plain_mixed(x):
    out = plain_wave(x.exp())
    return out[0] + (out[1:] * x[0]).sum()


# Each has an operator, the same in plain PyTorch, and the shapes of the arguments for a length.
CASES = {
    "kernel": (wave, plain_wave, lambda n: [(n,)]),
    "two results": (product_and_sign, lambda x, y: (x * y, (x > 0).int()), lambda n: [(n,), (n,)]),
    "ufunc": (hypotenuse, torch.hypot, lambda n: [(n, 1), (3,)]),
    "warp": (lambda p: lengths(p, scale=3.0), lambda p: 3 * p.norm(dim=1), lambda n: [(n, 3)]),
    "warp on tensors": (lengths_in_a_tensor, lambda p: p.norm(dim=1), lambda n: [(n, 3)]),
    "swapping": (lambda x: steps(x, 2), lambda x: plain_wave(plain_wave(x, 1.5), 1.5), lambda n: [(n,)]),
    "lists": (
        lambda x, y, start: sums_of_squares([x, y], start),
        lambda x, y, start: [start + x @ x, start + y @ y],
        lambda n: [(n,), (n,), (1,)],
    ),
    "arithmetic": (running_squares, lambda x: (x**2).cumsum(0), lambda n: [(n,)]),
    "with pytorch": (mixed, plain_mixed, lambda n: [(n,)]),
}
each_case = pytest.mark.parametrize(("ours", "plain", "shapes"), CASES.values(), ids=CASES)


def arguments(shapes, length=5, **options):
    return [numbers(*shape, seed=seed, **options) for seed, shape in enumerate(shapes(length))]


def gradients(function, args):
    results = function(*args)
    results = results if isinstance(results, (list, tuple)) else [results]
    loss = sum(result.sin().sum() for result in results if result.is_floating_point())
    return torch.autograd.grad(loss, [x for x in args if x.requires_grad])


def assert_agree(ours, plain, args):
    torch.testing.assert_close(ours(*args), plain(*args))
    torch.testing.assert_close(gradients(ours, args), gradients(plain, args))


@each_case
def test_values(ours, plain, shapes):
    args = arguments(shapes)
    torch.testing.assert_close(ours(*args), plain(*args))
    assert all(x.grad is None for x in args)
    with torch.inference_mode():
        torch.testing.assert_close(ours(*[x + 0 for x in args]), plain(*args))


@each_case
def test_shapes_need_no_memory(ours, plain, shapes):
    args = [x.to("meta") for x in arguments(shapes, grad=False)]
    torch.testing.assert_close(ours(*args), plain(*args))


@each_case
def test_gradients(ours, plain, shapes):
    assert_agree(ours, plain, arguments(shapes))
    assert torch.autograd.gradcheck(ours, arguments(shapes), nondet_tol=1e-12)


@pytest.mark.gpu_only
@each_case
def test_gradients_on_the_cpu_beside_a_gpu(ours, plain, shapes):
    assert_agree(ours, plain, arguments(shapes, device="cpu"))


@pytest.mark.parametrize(
    ("operator", "make", "keywords"),
    [
        (wave, lambda: (numbers(5),), {}),
        (product_and_sign, lambda: (numbers(10, grad=False)[::2], numbers(5)), {}),
        (hypotenuse, lambda: (numbers(3, 4, grad=False).T.requires_grad_(), numbers(3)), {}),
        (lengths, lambda: (numbers(5, 3),), {"scale": 2.0}),
        (sums_of_squares, lambda: ([numbers(5), numbers(4, grad=False)],), {}),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_opcheck(operator, make, keywords):
    torch.library.opcheck(operator, make(), keywords)


@pytest.mark.parametrize(
    "case", ["kernel", "two results", "ufunc", "warp on tensors", "lists", "with pytorch"]
)
def test_one_compilation_serves_every_length(case):
    ours, plain, shapes = CASES[case]
    torch.compiler.reset()
    compiled = torch.compile(lambda *args: ours(*args), fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for length in (5, 70):
            assert_agree(compiled, plain, arguments(shapes, length))


@pytest.mark.parametrize("case", ["warp", "swapping"])
def test_a_length_that_the_function_reads_compiles_again(case):
    ours, plain, shapes = CASES[case]
    torch.compiler.reset()
    compiled = torch.compile(lambda *args: ours(*args), fullgraph=True, dynamic=True, backend="aot_eager")
    for length in (5, 7):
        assert_agree(compiled, plain, arguments(shapes, length))


@pytest.mark.parametrize(
    "pair",
    [
        lambda x: (x, x),
        lambda x: (x, x.detach()),
        lambda x: (x[1:], x[:-1]),
        lambda x: (x[::2], x[:1].expand(3)),
        lambda x: (x[:0], x[:0]),
    ],
    ids=["same", "detached", "overlapping", "strided and broadcast", "empty"],
)
def test_gradients_of_views_and_aliases(pair):
    assert_agree(lambda x: hypotenuse(*pair(x)), lambda x: torch.hypot(*pair(x)), [numbers(6)])


def test_gradients_of_results_that_are_changed_afterwards():
    assert_agree(lambda x: hypotenuse(x, x + 1).mul_(2), lambda x: torch.hypot(x, x + 1) * 2, [numbers(5)])


def test_gradients_of_complex_numbers():
    @heddle.torch.op
    def square(z: Tensor) -> Tensor:
        return kernels.square(z)

    z = torch.complex(numbers(3), numbers(3, seed=1)).detach().requires_grad_()
    assert torch.autograd.gradcheck(lambda z: square(z.conj()).conj(), z)


def test_gradients_under_vmap():
    assert_agree(torch.vmap(wave), plain_wave, [numbers(3, 5)])


def test_functions_of_one_name_stay_apart():
    def make(k):
        @heddle.torch.op
        def twin(x: Tensor) -> Tensor:
            return wave(x, k)

        return twin

    x, first, second = numbers(5, grad=False), make(1.0), make(3.0)
    torch.testing.assert_close((first(x), second(x)), (plain_wave(x, 1.0), plain_wave(x, 3.0)))


def test_it_may_be_named():
    @heddle.torch.op(name="heddle_tests::doubled")
    def doubled(x: Tensor) -> Tensor:
        """Twice as much."""
        return x * 2

    assert torch.ops.heddle_tests.doubled(torch.ones(1)).item() == 2 and doubled.__doc__ == "Twice as much."


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_changed_argument_is_refused(mode):
    @heddle.torch.op
    def in_place(x: Tensor) -> Tensor:
        kernels.wave.forall(2)(x[:2], 1.0, x[2:4])
        return x.clone()

    with mode(), pytest.raises(RuntimeError, match="in_place changes one of its arguments"):
        in_place(numbers(5, grad=False))


def test_what_is_no_operator_is_refused():
    def returns_nothing(x: Tensor, out: Tensor) -> None: ...

    def forgets_to_return(x: Tensor) -> Tensor: ...

    with pytest.raises(TypeError, match="returns_nothing must return a tensor"):
        heddle.torch.op(returns_nothing)
    with pytest.raises(TypeError, match="a Python function that launches kernels"):
        heddle.torch.op(kernels.wave)
    with pytest.raises(TypeError, match="must return tensors or arrays, not None"):
        heddle.torch.op(forgets_to_return)(numbers(1))


def test_other_gradients_are_refused():
    x = numbers(5)
    (first,) = torch.autograd.grad(wave(x).sum(), x, create_graph=True)
    with pytest.raises(GradientError, match="wave has no second derivative"):
        first.sum().backward()
    with pytest.raises(GradientError, match="wave has no forward-mode derivative"):
        torch.func.jvp(wave, (x.detach(),), (x.detach(),))


STATE, WEIGHT = numbers(1, grad=False), numbers(5)


def with_state(x):
    kernels.add_up.forall(5)(x, STATE)
    return x * STATE


def in_turns(x):
    out = torch.empty_like(x)
    kernels.take_turns.forall(5)(x, x.new_zeros(1, dtype=torch.int32), out)
    return out


class Rounding(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.round())
    backward = staticmethod(lambda context, seed: seed)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (with_state, "writes to an array that it did not make"),
        (in_turns, "depends on the order of its threads"),
        (lambda x: x * torch.rand_like(x), "draws random numbers"),
        (lambda x: x * x[0].item(), "takes values that need a gradient to Python"),
        (lambda x: x * x.tolist()[0], "takes values that need a gradient to Python"),
        (lambda x: x * float(kernels.hypotenuse(x, x)[0]), "takes values that need a gradient to Python"),
        (
            lambda x: np.sin(cuda.as_cuda_array(x).copy_to_host()),
            "takes values that need a gradient to Python",
        ),
        (lambda x: x * x.detach(), "by detach"),
        (lambda x: kernels.hypotenuse(x, x.data), "by detach"),
        (torch.no_grad()(lambda x: kernels.hypotenuse(x, x)), "no_grad"),
        (Rounding.apply, "autograd.Function"),
        (lambda x: x * WEIGHT[:1], "captures a tensor that needs a gradient"),
        (lambda x: kernels.hypotenuse(x, WEIGHT), "captures a tensor that needs a gradient"),
        (lambda x: x * WEIGHT, "captures a tensor that needs a gradient"),
        (lambda x: x.unfold(0, 2, 1) * 2, "a view whose elements overlap"),
    ],
)
def test_gradients_that_a_second_run_would_get_wrong_are_refused(body, message):
    @heddle.torch.op
    def operator(x: Tensor) -> Tensor:
        return body(x)

    result = operator(numbers(5))
    with pytest.raises(GradientError, match=f"(?s){message}.*test_torch_operators.py"):
        result.sum().backward()


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y: x.new_zeros(5),
        lambda x, y: x * int(y.argmax()),
        lambda x, y: x * WEIGHT.detach() + y.expand(2, 5).contiguous(),
        lambda x, y: torch.cat([x, y]).sort().values.float().double(),
        lambda x, y: torch.add(x, y, out=torch.empty_like(x)).relu_(),
        lambda x, y: torch.view_as_real(torch.complex(x, y).exp()).clone(),
        lambda x, y: x.clone().index_add_(0, y.argsort(), y).reshape(5, 1).T.softmax(1),
        lambda x, y: wave(hypotenuse(x, y)),
    ],
)
def test_gradients_of_pytorchs_own_operations(body):
    @heddle.torch.op
    def operator(x: Tensor, y: Tensor) -> Tensor:
        return body(x, y)

    assert torch.autograd.gradcheck(
        operator, [numbers(5), numbers(5, seed=1)], eps=1e-3, atol=1e-3, nondet_tol=1e-12
    )


def test_a_shape_cannot_depend_on_values():
    @heddle.torch.op
    def as_long_as_its_value(x: Tensor) -> Tensor:
        return x.new_zeros(int(kernels.hypotenuse(x, x).copy_to_host()[0]))

    assert as_long_as_its_value(torch.full((1,), 3.0, dtype=torch.float64, device=DEVICE)).shape == (4,)
    with pytest.raises(CaptureError, match="cannot read a device array on the host"):
        as_long_as_its_value(numbers(1).to("meta"))


def test_an_array_from_a_dry_run_is_never_kept():
    kept = []

    @heddle.torch.op
    def keeps(x: Tensor) -> Tensor:
        kept.append(kernels.hypotenuse(x, x))
        return x.clone()

    with pytest.raises(CaptureError, match="keeps an array that it made"):
        keeps(numbers(1).to("meta"))


@pytest.mark.gpu_only
@each_case
def test_gradients_in_a_cuda_graph(ours, plain, shapes):
    args, stream, graph = arguments(shapes), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        gradients(ours, args)
    with torch.cuda.graph(graph, stream=stream):
        found = gradients(ours, args)
    for _ in range(2):
        for x in args:
            x.detach().add_(0.25)
        graph.replay()
        torch.testing.assert_close(found, gradients(plain, [x.detach().requires_grad_() for x in args]))


@pytest.mark.gpu_only
@each_case
def test_it_runs_on_the_current_stream(ours, plain, shapes):
    args, stream, other = arguments(shapes, grad=False), torch.cuda.Stream(), cuda.stream()
    expected = plain(*[x.cpu() for x in args])
    with torch.cuda.stream(stream):
        ours(*args)
        with held_back(other):
            cuda.default_stream()._follow(other)  # any work on the default stream now waits
            torch.testing.assert_close(ours(*args), expected, check_device=False)
            assert not other.query()


@pytest.mark.gpu_only
def test_gradients_under_inductor_with_cuda_graphs():
    def both(x, y):
        return hypotenuse(wave(x + 1), y) * lengths(x[:, None].expand(5, 3).contiguous(), scale=2.0)

    compiled = torch.compile(both, fullgraph=True, mode="reduce-overhead")
    for seed in range(4):
        args = [numbers(5, seed=seed), numbers(5)]
        torch.compiler.cudagraph_mark_step_begin()
        torch.testing.assert_close(gradients(compiled, args), gradients(both, args))
