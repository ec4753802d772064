"""Gradients of array arithmetic and of many small steps, each with its forward pass, beside PyTorch's."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import heddle
from bench import peers
from bench.measure import race, report, seconds

SMALL_STEPS = 100


class Case(NamedTuple):
    title: str
    work: Callable[[Any, Any], Any]
    second: Any  # which part of a matrix the second operand is


def small_steps(a: Any, b: Any) -> Any:
    for _ in range(SMALL_STEPS):
        a = a * b
    return a


CASES = [
    Case("a * b", lambda a, b: a * b, np.s_[:]),
    Case("a * row", lambda a, b: a * b, np.s_[0]),
    Case("a * column", lambda a, b: a * b, np.s_[:, :1]),
    Case("a * element", lambda a, b: a * b, np.s_[0, :1]),
    Case("a.sum(0) * row", lambda a, b: a.sum(0) * b, np.s_[0]),
    Case("a.max() * element", lambda a, b: a.max() * b, np.s_[0, :1]),
    Case("a.prod(1) * row", lambda a, b: a.prod(1) * b, np.s_[0]),
]


def with_heddle(case: Case, operands: list[Any]) -> Any:
    with heddle.Tape() as tape:
        result = case.work(*operands)
    return tape.gradient(result, operands)


def with_pytorch(torch: Any, case: Case, operands: list[Any]) -> Any:
    result = case.work(*operands)
    return torch.autograd.grad(result, operands, torch.ones_like(result))


def compare(case: Case, side: int) -> None:
    cuda, rng = peers.heddle(), np.random.default_rng(0)
    matrix = 1 + (rng.random((side, side), np.float32) - 0.5) / side
    operands = [cuda.to_device(matrix), cuda.to_device(matrix[case.second].copy())]

    def timed(work: Callable[[], object]) -> Callable[[], float]:
        return partial(seconds, lambda: (work(), cuda.synchronize()))

    def pytorch() -> Callable[[], float]:
        torch = importlib.import_module("torch")
        tensors = [torch.from_dlpack(each.copy()).requires_grad_() for each in operands]
        expected.extend(each.cpu().numpy() for each in with_pytorch(torch, case, tensors))
        return timed(partial(with_pytorch, torch, case, tensors))

    expected: list[Any] = []
    print(f"\n{case.title}, {side} x {side} float32")
    report(race({"heddle": lambda: timed(partial(with_heddle, case, operands)), "PyTorch": pytorch}, 5), "ms")
    for ours, theirs in zip(with_heddle(case, operands), expected, strict=False):
        np.testing.assert_allclose(ours.copy_to_host(), theirs, 1e-2)


def run() -> None:
    compare(Case(f"{SMALL_STEPS} products", small_steps, np.s_[:]), 8)
    for case in CASES:
        compare(case, 4096 if peers.has_gpu() else 512)
