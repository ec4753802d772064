"""Work that cannot be recorded, which XLA has Python do anew at each call."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from heddle import _core
from heddle._operators import scopes


def _scope_for(context: Any, buffer: Any) -> _core.Scope:
    kind, number = buffer.__dlpack_device__()
    return _core.Scope(scopes.host_device(), 0) if kind == 1 else _core.Scope(number, context.stream)


def _array_over(buffer: Any) -> Any:
    on_gpu = _core.get_current_device().is_gpu
    interface = buffer.__cuda_array_interface__ if on_gpu else np.asarray(buffer).__array_interface__
    plain = {
        "shape": buffer.shape,
        "typestr": f"|V{buffer.dtype.itemsize}",
        "data": (interface["data"][0], False),
    }
    return _core.from_cuda_array_interface({**plain, "version": 3}).view(buffer.dtype)


def call_back(
    work: Callable[[list[Any], list[Any]], None],
    values: Sequence[Any],
    result_types: Sequence[tuple[Any, Any]],
    has_side_effect: bool,
) -> list[Any]:
    """Gives the arrays that work(values, results) fills. It gets device arrays for JAX's among the values."""
    is_array = [isinstance(value, (jax.Array, jax.core.Tracer, np.ndarray)) for value in values]
    others = [None if flag else value for value, flag in zip(values, is_array, strict=True)]

    def run(results: list[Any], buffers: Sequence[Any]) -> None:
        arrays = (_core.read_only(_array_over(buffer)) for buffer in buffers)
        work([next(arrays) if value is None else value for value in others], list(map(_array_over, results)))

    def callback(context: Any, results: list[Any], *buffers: Any) -> None:
        _scope_for(context, results[0]).run(run, results, buffers)

    types = [jax.ShapeDtypeStruct(*each) for each in result_types]
    call = buffer_callback(callback, types, has_side_effect=has_side_effect, vmap_method="sequential")
    return list(call(*(value for value, flag in zip(values, is_array, strict=True) if flag)))
