"""Warp's kernels and functions as JAX operators, over `heddle.jax.op`; and JAX's dtypes and devices."""

from __future__ import annotations

import enum
import functools
import inspect
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from heddle import _core
from heddle.warp._annotations import is_generic, read_annotations
from heddle.warp._arrays import _as_shape, _over, array
from heddle.warp._devices import Device, DeviceLike, cpu, get_cuda_device, get_device
from heddle.warp._functions import Kernel
from heddle.warp._types import element_type, layout_of, type_name

_VMAP_METHODS = (
    None,
    "sequential",
    "sequential_unrolled",
    "expand_dims",
    "broadcast_all",
    "legacy_vectorized",
)


class JaxCallableGraphMode(enum.IntEnum):
    """With NONE the function runs at each call. Otherwise it is recorded once for each list of shapes."""

    NONE = 0
    JAX = 1
    WARP = 2
    WARP_STAGED = 3
    WARP_STAGED_EX = 4


class JaxModulePreloadMode(enum.IntEnum):
    """These make no difference: a kernel is compiled when JAX traces it."""

    NONE = 0
    CURRENT_DEVICE = 1
    ALL_DEVICES = 2


def dtype_from_jax(jax_dtype: Any) -> Any:
    """Warp's scalar type for a JAX dtype. It is a TypeError if there is none."""
    return element_type(np.dtype(jax_dtype).name)


def dtype_to_jax(warp_dtype: Any) -> Any:
    """JAX's dtype for a scalar type, or for the numbers in a vector or its kin."""
    import jax.numpy as jnp

    base = layout_of(element_type(warp_dtype)).base
    if base.names:
        raise TypeError(f"JAX has no dtype for {type_name(warp_dtype)}")
    return getattr(jnp, "bool_" if base.kind == "b" else base.name)


def device_from_jax(jax_device: Any) -> Device:
    """Warp's device for one of JAX's."""
    if jax_device.platform not in ("cpu", "gpu"):
        raise RuntimeError(f"Warp has no device for JAX's platform {jax_device.platform!r}")
    return cpu if jax_device.platform == "cpu" else get_cuda_device(jax_device.local_hardware_id)


def device_to_jax(warp_device: DeviceLike) -> Any:
    """JAX's device for one of Warp's. For an emulated one that is the CPU, since its memory is the host's."""
    import jax

    device = get_device(warp_device)
    if device.is_cpu or not device._native.is_gpu:
        return jax.local_devices(backend="cpu")[0]
    return jax.local_devices(backend="cuda")[device.ordinal]


def _check_vmap_method(method: str | None) -> None:
    """Warp joins a batch's items along their first axis, where a kernel may reach from one into the next. So
    each method here runs the items one by one."""
    if method not in _VMAP_METHODS:
        raise ValueError(f"vmap_method must be one of {_VMAP_METHODS}, not {method!r}")


class _Signature:
    """The parameters of a kernel or a function: the inputs, and then the outputs that are not inputs too."""

    def __init__(self, kinds: dict[str, Any], output_count: int, in_out_names: Sequence[str] | None) -> None:
        self.kinds, named = kinds, list(in_out_names or ())
        if len(set(named)) != len(named):
            raise ValueError("in_out_argnames must not contain duplicate names")
        if not max(len(named), 1) <= output_count <= len(kinds):
            raise ValueError(
                f"num_outputs, which counts in_out_argnames too, must be from {max(len(named), 1)} to "
                f"{len(kinds)}, not {output_count}"
            )
        names, input_count = list(kinds), len(kinds) - output_count + len(named)
        self.inputs, self.outputs = names[:input_count], names[input_count:]
        self.in_outs = [name for name in self.inputs if name in named]
        if strays := set(named) - set(self.in_outs):
            raise ValueError(f"in_out_argnames has {sorted(strays)}, which are not among {self.inputs}")
        for name, kind in kinds.items():
            if is_generic(kind):
                raise TypeError(
                    f"the argument {name!r} needs an annotation with one of Warp's concrete types"
                )
            if isinstance(kind, array):
                dtype_to_jax(kind.dtype)
            elif name in self.outputs or name in named:
                raise TypeError(f"the output {name!r} must be an array")

    def checked(self, args: Sequence[Any]) -> list[Any]:
        if len(args) != len(self.inputs):
            raise ValueError(
                f"Expected {len(self.inputs)} inputs ({', '.join(self.inputs)}), but got {len(args)}"
            )
        return [self._checked(name, value) for name, value in zip(self.inputs, args, strict=True)]

    def _checked(self, name: str, value: Any) -> Any:
        import jax

        kind = self.kinds[name]
        if not isinstance(kind, array):
            if isinstance(value, jax.core.Tracer):
                raise ValueError(f"Argument {name!r} must be a static value")
            return kind(value)
        element = layout_of(kind.dtype)
        if getattr(value, "dtype", None) != element.base:
            found = getattr(value, "dtype", type(value).__name__)
            raise TypeError(
                f"Invalid data type for array argument {name!r}, expected {element.base}, got {found}"
            )
        if value.ndim != kind.ndim + element.ndim or value.shape[kind.ndim :] != element.shape:
            raise TypeError(
                f"the array argument {name!r} is an {kind!r}, so it cannot have the shape {value.shape}"
            )
        return value

    def first_shape(self, args: Sequence[Any]) -> tuple[int, ...]:
        for name, value in zip(self.inputs, args, strict=True):
            if isinstance(self.kinds[name], array):
                return tuple(value.shape[: self.kinds[name].ndim])
        raise ValueError("with no array among the inputs, give launch_dims or output_dims")

    def output_shapes(self, dims: Any) -> tuple[tuple[int, ...], ...]:
        return tuple(
            self._output_shape(name, dims.get(name) if isinstance(dims, dict) else dims)
            for name in self.outputs
        )

    def _output_shape(self, name: str, dims: Any) -> tuple[int, ...]:
        if dims is None:
            raise ValueError(f"Missing output dimensions for argument {name!r}")
        kind, shape = self.kinds[name], _as_shape(dims)
        inner = layout_of(kind.dtype).shape
        if len(shape) < kind.ndim or shape[kind.ndim :] not in ((), inner):
            raise ValueError(f"Invalid output dimensions for argument {name!r}: {shape}")
        return shape[: kind.ndim] + inner

    def dtype_of(self, name: str) -> Any:
        return layout_of(self.kinds[name].dtype).base

    def arguments(self, values: Sequence[Any], results: Sequence[Any]) -> list[Any]:
        """What Warp's side gets, from core arrays. An input that is an output too is copied to its result."""
        given = dict(zip(self.inputs, values, strict=True))
        for name, result in zip(self.in_outs, results, strict=False):
            result.copy_to_device(given[name])
        given.update(zip(self.in_outs + self.outputs, results, strict=True))
        return [
            _over(given[name], kind.dtype) if isinstance(kind, array) else given[name]
            for name, kind in self.kinds.items()
        ]

    def result_types(self, values: Sequence[Any], shapes: Sequence[Any]) -> list[tuple[Any, Any]]:
        shapes = [values[self.inputs.index(name)].shape for name in self.in_outs] + list(shapes)
        return [
            (shape, self.dtype_of(name))
            for shape, name in zip(shapes, self.in_outs + self.outputs, strict=True)
        ]


def _recorded(signature: _Signature, name: str, run: Callable[..., object], has_side_effect: bool) -> Any:
    from heddle._operators.jax_operator import Operator

    def function(values: list[Any], shapes: Sequence[Any], **options: Any) -> list[Any]:
        results = [_core.device_array(*each) for each in signature.result_types(values, shapes)]
        run(*signature.arguments(values, results), **options)
        return results

    function.__name__ = name
    return Operator(function, "sequential", has_side_effect)


def _called_back(signature: _Signature, run: Callable[..., object], has_side_effect: bool) -> Any:
    from heddle._operators.xla_callbacks import call_back

    def work(values: list[Any], results: list[Any]) -> None:
        run(*signature.arguments(values, results))

    return lambda values, shapes: call_back(
        work, values, signature.result_types(values, shapes), has_side_effect
    )


@functools.cache
def _kernel_operator(
    kernel: Kernel,
    output_count: int,
    in_out_names: tuple[str, ...],
    has_side_effect: bool,
    block_dim: int | None,
) -> tuple[_Signature, Any]:
    """Programs call jax_kernel anew for each use, and that must not trace and compile again."""

    def launch(*arguments: Any, dim: tuple[int, ...]) -> None:
        _core.launch(kernel, dim, arguments, block_dim=block_dim or 256)

    signature = _Signature(kernel._kinds, output_count, in_out_names)
    return signature, _recorded(signature, kernel.key, launch, has_side_effect)


def jax_kernel(
    kernel: Kernel,
    num_outputs: int = 1,
    vmap_method: str | None = "broadcast_all",
    launch_dims: Any = None,
    output_dims: Any = None,
    in_out_argnames: Sequence[str] | None = None,
    module_preload_mode: JaxModulePreloadMode = JaxModulePreloadMode.CURRENT_DEVICE,
    enable_backward: bool = False,
    has_side_effect: bool = False,
    block_dim: int | None = None,
) -> Callable[..., list[Any]]:
    """A JAX function of the kernel's inputs, which returns a list of its last `num_outputs` arguments.

    The launch has the shape of the first array, or `launch_dims`, and so has each output, or `output_dims`.
    A call may give those too. It has a gradient whatever `enable_backward` says.
    """
    if not isinstance(kernel, Kernel):
        raise TypeError(f"jax_kernel needs a function under @wp.kernel, not {kernel!r:.80}")
    if block_dim is not None and operator.index(block_dim) <= 0:
        raise ValueError("jax_kernel(): block_dim must be positive")
    _check_vmap_method(vmap_method)
    signature, run = _kernel_operator(
        kernel, num_outputs, tuple(in_out_argnames or ()), has_side_effect, block_dim
    )
    usual_launch, usual_outputs = launch_dims, output_dims

    def call(
        *args: Any, output_dims: Any = None, launch_dims: Any = None, vmap_method: Any = None
    ) -> list[Any]:
        _check_vmap_method(vmap_method)
        values, dim = signature.checked(args), usual_launch if launch_dims is None else launch_dims
        dim = signature.first_shape(values) if dim is None else _as_shape(dim)
        dims = next(each for each in (output_dims, usual_outputs, dim) if each is not None)
        return list(run(values, signature.output_shapes(dims), dim=dim))

    call.__name__ = call.__qualname__ = kernel.key
    return call


@functools.cache
def _function_operator(
    func: Any,
    kinds: tuple[tuple[str, Any], ...],
    output_count: int,
    in_out_names: tuple[str, ...],
    is_recorded: bool,
    has_side_effect: bool,
) -> tuple[_Signature, Any]:
    signature = _Signature(
        {
            name: array(dtype=kind[0], ndim=kind[1]) if isinstance(kind, tuple) else kind
            for name, kind in kinds
        },
        output_count,
        in_out_names,
    )
    if is_recorded:
        return signature, _recorded(signature, func.__name__, func, has_side_effect)
    return signature, _called_back(signature, func, has_side_effect)


def jax_callable(
    func: Callable[..., None],
    num_outputs: int = 1,
    graph_mode: JaxCallableGraphMode = JaxCallableGraphMode.JAX,
    vmap_method: str | None = "broadcast_all",
    output_dims: Any = None,
    in_out_argnames: Sequence[str] | None = None,
    stage_in_argnames: Sequence[str] | None = None,
    stage_out_argnames: Sequence[str] | None = None,
    graph_cache_max: int | None = None,
    module_preload_mode: JaxModulePreloadMode = JaxModulePreloadMode.CURRENT_DEVICE,
    has_side_effect: bool = False,
) -> Callable[..., list[Any]]:
    """Does `jax_kernel` for a Python function that is annotated as a kernel is, and launches kernels.

    Its work is replayed on XLA's own buffers, so nothing is staged, and there is no cache of graphs.
    """
    _check_vmap_method(vmap_method)
    annotated = read_annotations(func, sys._getframe(1), strict=True)
    kinds = {name: annotated.get(name, Any) for name in inspect.signature(func).parameters}
    hashable = tuple(
        (name, (kind.dtype, kind.ndim) if isinstance(kind, array) else kind) for name, kind in kinds.items()
    )
    is_recorded = JaxCallableGraphMode(graph_mode) != JaxCallableGraphMode.NONE
    signature, run = _function_operator(
        func, hashable, num_outputs, tuple(in_out_argnames or ()), is_recorded, has_side_effect
    )
    usual_outputs = output_dims

    def call(*args: Any, output_dims: Any = None, vmap_method: Any = None) -> list[Any]:
        _check_vmap_method(vmap_method)
        values, dims = signature.checked(args), usual_outputs if output_dims is None else output_dims
        return list(
            run(values, signature.output_shapes(signature.first_shape(values) if dims is None else dims))
        )

    call.__name__ = call.__qualname__ = func.__name__
    return call


def clear_jax_callable_graph_cache(callable: object = None) -> None:
    """Does nothing: a recording holds none of a call's memory, and serves for any addresses."""
