"""Kernels as PyTorch operators."""

import functools
from collections.abc import Callable
from typing import Any

__all__ = ["op"]


def op(function: Callable[..., Any] | None = None, /, *, name: str | None = None) -> Any:
    """Registers a function that allocates its results and launches kernels as a PyTorch operator.

    The function needs type annotations, and must not change its arguments. The operator has a backward pass,
    and works under `torch.compile` and in CUDA graphs. It is what `torch.library.custom_op` returns, and
    `name` is its "namespace::name".
    """
    if function is None:
        return functools.partial(op, name=name)
    from heddle._operators.torch_operator import register

    return register(function, name)
