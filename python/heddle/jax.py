"""Kernels as JAX operators."""

import functools
from collections.abc import Callable
from typing import Any

__all__ = ["op"]


def op(function: Callable[..., Any] | None = None, /, *, vmap_method: str = "sequential") -> Any:
    """Makes a function that allocates its results and launches kernels work under `jit`, `grad` and `vmap`.

    It gets read-only device arrays for JAX's, and runs once for each list of shapes and of other arguments.
    Its work is recorded then, and XLA replays that. Under `vmap` the work runs once for each item, or with
    `vmap_method="broadcast_all"` the function gets the whole batch, along a new first axis of every array.
    """
    if function is None:
        return functools.partial(op, vmap_method=vmap_method)
    from heddle._operators.jax_operator import Operator

    return Operator(function, vmap_method)
