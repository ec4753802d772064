"""What one call of a PyTorch or JAX operator costs the host."""

import importlib.util
from collections.abc import Callable
from functools import partial
from typing import Any

import heddle.jax
import heddle.torch
from bench import kernels, peers
from bench.launch import LAUNCHES, trial_of
from bench.measure import Trial, race, report


def repeated(function: Callable[..., object], *arguments: Any, wait: Callable[[Any], object]) -> Trial:
    results: list[object] = [None]

    def call_all() -> None:
        for _ in range(LAUNCHES):
            results[0] = function(*arguments)

    return trial_of(call_all, lambda: wait(results[0]))


def in_pytorch() -> None:
    import torch

    cuda = peers.heddle()
    kernel = kernels.small(cuda, 2)

    def allocate(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(a)

    def allocate_and_launch(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        out = torch.empty_like(a)
        kernel[1, 32](a, b, out)
        return out

    a, b, out = torch.ones(3, 32, device="cuda" if peers.has_gpu() else "cpu")
    calls = partial(repeated, wait=lambda _: cuda.synchronize())
    empty = torch.library.custom_op("bench::empty", allocate, mutates_args=())
    ours = heddle.torch.op(allocate_and_launch)
    entries: dict[str, Callable[[], Trial]] = {
        "empty custom_op": partial(calls, empty, a, b),
        "one launch": partial(calls, lambda: kernel[1, 32](a, b, out)),
        "heddle": partial(calls, ours, a, b),
    }
    times = race(entries, rounds=21)
    both = [sum(pair) for pair in zip(times["empty custom_op"], times["one launch"], strict=True)]
    print("\nPyTorch: an operator that allocates its result and launches a kernel on 32 elements")
    report({"the next two together": both, **times}, "us")

    def with_backward(function: Callable[..., Any]) -> Trial:
        return calls(lambda: torch.autograd.grad(function(leaf, b), leaf, b))

    leaf = a.clone().requires_grad_()
    print("\nThe same with its backward pass")
    entries = {"torch.mul": partial(with_backward, torch.mul), "heddle": partial(with_backward, ours)}
    report(race(entries, rounds=3), "us")


def in_jax() -> None:
    import jax

    cuda = peers.heddle()
    kernel = kernels.small(cuda, 2)

    def allocate_and_launch(a: Any, b: Any) -> Any:
        out = cuda.device_array_like(a)
        kernel[1, 32](a, b, out)
        return out

    a = jax.numpy.ones(32, device=jax.devices("gpu" if peers.has_gpu() else "cpu")[0])
    calls = partial(repeated, wait=jax.block_until_ready)
    entries: dict[str, Callable[[], Trial]] = {
        "XLA's own kernel": partial(calls, jax.jit(lambda a, b: 2 * a + b), a, a),
        "heddle": partial(calls, jax.jit(heddle.jax.op(allocate_and_launch)), a, a),
    }
    print("\nJAX: the same under jit")
    report(race(entries, rounds=21), "us")


def run() -> None:
    for library, section in {"torch": in_pytorch, "jax": in_jax}.items():
        if importlib.util.find_spec(library):
            section()
        else:
            print(f"\n({library} is left out, since it is not installed)")
