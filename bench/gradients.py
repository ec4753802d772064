"""Forward and backward passes of Warp kernels, beside Warp's own and PyTorch's autograd."""

# mypy: disable-error-code="untyped-decorator, no-untyped-def"

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bench import peers
from bench.measure import Trial, race, report, seconds
from bench.warp import library

rng = np.random.default_rng(0)


def uniform(*shape: int) -> Any:
    return rng.random(shape, np.float32)


class Case(NamedTuple):
    title: str
    inputs: list[Any]  # NumPy's arrays; those of floats get gradients
    launch: Callable[..., Any]  # takes the package and the inputs; gives the forward pass and its arrays
    in_pytorch: Callable[..., Any]  # takes the package and the inputs


def varied(wp: Any, array: Any, **options: Any) -> Any:
    return wp.array(array, requires_grad=True, **options)


def result(wp: Any, shape: Any, dtype: Any = float) -> Any:
    return wp.zeros(shape, dtype=dtype, requires_grad=True)


def springs(gpu: bool) -> Case:
    def launch(wp: Any, points: Any, pairs: Any) -> Any:
        @wp.kernel(module="unique")
        def energy(x: wp.array[wp.vec3], ends: wp.array[wp.vec2i], e: wp.array[float]):
            s = wp.tid()
            stretch = wp.length(x[ends[s][0]] - x[ends[s][1]]) - 0.5
            e[s] = 0.5 * stretch * stretch

        arrays = [varied(wp, points, dtype=wp.vec3), wp.array(pairs, dtype=wp.vec2i), result(wp, len(pairs))]
        return partial(wp.launch, energy, len(pairs), arrays), arrays

    def in_pytorch(torch: Any, x: Any, ends: Any) -> Any:
        return 0.5 * ((x[ends[:, 0]] - x[ends[:, 1]]).norm(dim=1) - 0.5) ** 2

    count = 4_000_000 if gpu else 100_000
    first = np.arange(4 * count, dtype=np.int32) // 4
    ends = np.c_[first, (first + np.tile(np.array([1, 2, 1000, 1001], np.int32), count)) % count]
    return Case(f"{len(ends):,} springs", [uniform(count, 3), ends], launch, in_pytorch)


def diffusion(gpu: bool) -> Case:
    def launch(wp: Any, start: Any) -> Any:
        @wp.kernel(module="unique")
        def step(u: wp.array2d[float], v: wp.array2d[float]):
            i, j = wp.tid()
            if i > 0 and j > 0 and i < u.shape[0] - 1 and j < u.shape[1] - 1:
                v[i, j] = 0.2 * (u[i, j] + u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

        states = [varied(wp, start), *(result(wp, start.shape) for _ in range(4))]
        return lambda: [wp.launch(step, start.shape, states[k : k + 2]) for k in range(4)], states

    def in_pytorch(torch: Any, u: Any) -> Any:
        for _ in range(4):
            inner = u[1:-1, 1:-1] + u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
            u = torch.nn.functional.pad(0.2 * inner, (1, 1, 1, 1))
        return u

    side = 8192 if gpu else 512
    return Case(f"Four stencil steps, {side} x {side}", [uniform(side, side)], launch, in_pytorch)


def layer(gpu: bool) -> Case:
    def launch(wp: Any, rows: Any, weights: Any) -> Any:
        @wp.kernel(module="unique")
        def dense(x: wp.array2d[float], w: wp.array2d[float], y: wp.array2d[float]):
            i, j = wp.tid()
            total = wp.float32(0.0)
            for k in range(x.shape[1]):
                total += x[i, k] * w[k, j]
            y[i, j] = total

        arrays = [varied(wp, rows), varied(wp, weights), result(wp, rows.shape)]
        return partial(wp.launch, dense, rows.shape, arrays), arrays

    count = 65536 if gpu else 512
    inputs = [uniform(count, 128), uniform(128, 128)]
    return Case(f"A dense layer by a loop, {count:,} x 128", inputs, launch, lambda torch, x, w: x @ w)


def convolution(gpu: bool) -> Case:
    def launch(wp: Any, image: Any, weights: Any) -> Any:
        @wp.kernel(module="unique")
        def convolve(x: wp.array2d[float], w: wp.array2d[float], y: wp.array2d[float]):
            i, j = wp.tid()
            total = wp.float32(0.0)
            for a in range(w.shape[0]):
                for b in range(w.shape[1]):
                    total += x[i + a, j + b] * w[a, b]
            y[i, j] = total

        shape = len(image) - 4, len(image) - 4
        arrays = [varied(wp, image), varied(wp, weights), result(wp, shape)]
        return partial(wp.launch, convolve, shape, arrays), arrays

    def in_pytorch(torch: Any, x: Any, w: Any) -> Any:
        return torch.nn.functional.conv2d(x[None, None], w[None, None])

    side = 2048 if gpu else 512
    return Case(
        f"A 5 x 5 convolution, {side} x {side}", [uniform(side, side), uniform(5, 5)], launch, in_pytorch
    )


def bodies(gpu: bool) -> Case:
    def launch(wp: Any, points: Any) -> Any:
        @wp.kernel(module="unique")
        def potential(x: wp.array[wp.vec3], out: wp.array[float]):
            i = wp.tid()
            total = wp.float32(0.0)
            for j in range(x.shape[0]):
                total += 1.0 / wp.sqrt(wp.length_sq(x[j] - x[i]) + 0.01)
            out[i] = total

        arrays = [varied(wp, points, dtype=wp.vec3), result(wp, len(points))]
        return partial(wp.launch, potential, len(points), arrays), arrays

    def in_pytorch(torch: Any, x: Any) -> Any:
        return (((x[None] - x[:, None]) ** 2).sum(2) + 0.01).rsqrt().sum(1)

    count = 16384 if gpu else 1024
    return Case(f"The potentials of {count:,} bodies", [uniform(count, 3)], launch, in_pytorch)


class Passes(NamedTuple):
    forward: Trial
    backward: Trial
    gradient: Callable[[], Any]  # by the first input, after a backward pass


def timed(work: Callable[[], object], wait: Callable[[], object], reset: Callable[[], object]) -> float:
    reset()
    wait()
    return seconds(lambda: (work(), wait()))


def as_warp(package: str, case: Case, gpu: bool) -> Passes:
    wp = library(package)
    wp.set_device("cuda:0" if gpu else "cpu")
    forward, arrays = case.launch(wp, *case.inputs)
    with wp.Tape() as tape:
        forward()

    def seed() -> None:
        tape.zero()
        arrays[-1].grad.fill_(1.0)

    return Passes(
        partial(timed, forward, wp.synchronize, lambda: None),
        partial(timed, tape.backward, wp.synchronize, seed),
        lambda: arrays[0].grad.numpy(),
    )


def in_pytorch(case: Case, gpu: bool) -> Passes:
    torch = importlib.import_module("torch")
    device, wait = ("cuda", torch.cuda.synchronize) if gpu else ("cpu", lambda: None)
    inputs = [torch.tensor(x, device=device, requires_grad=x.dtype.kind == "f") for x in case.inputs]
    out = case.in_pytorch(torch, *inputs)
    sources = [x for x in inputs if x.requires_grad]
    backward = partial(torch.autograd.grad, out, sources, torch.ones_like(out), retain_graph=True)
    return Passes(
        partial(timed, partial(case.in_pytorch, torch, *inputs), wait, lambda: None),
        partial(timed, backward, wait, lambda: None),
        lambda: backward()[0].cpu().numpy(),
    )


def compare(case: Case, gpu: bool) -> None:
    made: dict[str, Passes] = {}

    def set_up(name: str, make: Callable[[], Passes]) -> Trial:
        made[name] = make()
        return made[name].backward

    makers = {
        "heddle": partial(as_warp, "heddle.warp", case, gpu),
        "Warp": partial(as_warp, "warp", case, gpu),
        "PyTorch": partial(in_pytorch, case, gpu),
    }
    print(f"\n{case.title}, backward")
    times = race({name: partial(set_up, name, make) for name, make in makers.items()}, rounds=5)
    report(times, "ms")
    ours = made["heddle"].gradient()
    for name in times:
        np.testing.assert_allclose(made[name].gradient(), ours, atol=3e-3 * abs(ours).max(), err_msg=name)
    print("The same, forward")
    report(race({name: partial(getattr, made[name], "forward") for name in times}, rounds=5), "ms")


def run() -> None:
    gpu = peers.has_gpu()
    for make in springs, diffusion, layer, convolution, bodies:
        compare(make(gpu), gpu)
