"""Recorded work as a primitive of JAX's, which XLA runs by the handlers in src/python/operators/xla.c."""

import functools
import itertools
import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from heddle import _core
from heddle._operators import scopes
from heddle.errors import GradientError

Work = Callable[[list[Any]], Sequence[Any]]

_CPU_TARGET, _GPU_TARGET, _CAPTURABLE_TARGET = _TARGETS = ("heddle", "heddle_gpu", "heddle_gpu_capturable")
_call_numbers = itertools.count()


class _Recorded(NamedTuple):
    target: str
    scratch_bytes: int


def _packed(name: str, result: Any) -> Any:
    """A result as XLA wants it: a device array in C order, which the recording keeps."""
    array = scopes.core_array(result)
    if not isinstance(array, _core.DeviceNDArray):
        raise TypeError(
            f"{name} must return device arrays, not a {type(result).__name__}\n"
            "  hint: allocate them with cuda.device_array or cuda.device_array_like"
        )
    if (
        not array.dtype.isnative
        or array.dtype.names
        or jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype
    ):
        raise TypeError(
            f"{name} returns an array of {array.dtype}, which JAX does not have here\n"
            "  hint: give the array a dtype of 32 bits, or set jax_enable_x64"
        )
    if not array.is_c_contiguous():
        array, strided = _core.device_array(array.shape, array.dtype), array
        array.copy_to_device(strided)
    _core.keep_in_graph(0, array)
    return array


def _usual_platform() -> str:
    device = jax.config.jax_default_device
    return str(getattr(device, "platform", device) or jax.default_backend())


class Call:
    """Work on arrays of certain shapes and dtypes. It is recorded once for each platform that it runs on."""

    def __init__(
        self, name: str, work: Work, inputs: Sequence[Any], batch: Callable[..., Any], has_side_effect: bool
    ) -> None:
        """Under `vmap`, batch(call, size, is_batched, *arrays) takes its place, with batches along axis 0."""
        self.name, self.work, self.batch, self.has_side_effect = name, work, batch, has_side_effect
        self.inputs = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in inputs]
        self.outputs: list[Any] = []
        # It is the same in each run of a program, for JAX's cache, and unlike any in another program.
        self.key = (zlib.crc32(f"{name}{self.inputs}".encode()) << 31) + next(_call_numbers)
        self._recorded: dict[str, _Recorded] = {}
        placed = [
            each for each in inputs if isinstance(each, jax.Array) and not isinstance(each, jax.core.Tracer)
        ]
        self.on(next(iter(placed[0].devices())).platform if placed else _usual_platform())

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *arrays: Any) -> list[Any]:
        return list(_primitive.bind(*arrays, call=self))

    def on(self, platform: str) -> _Recorded:
        platform = "cpu" if platform == "cpu" else "cuda"
        if platform not in self._recorded:
            _register_handlers()
            self._recorded[platform] = self._record_on_cpu() if platform == "cpu" else self._record_on_gpus()
        return self._recorded[platform]

    def _record_on_cpu(self) -> _Recorded:
        return _Recorded(_CPU_TARGET, self._record(scopes.host_device(), scopes.HOST)[0])

    def _record_on_gpus(self) -> _Recorded:
        """XLA says which GPU a program is for only when it runs that."""
        scopes.check_gpu(self.name)
        numbers = [device.local_hardware_id for device in jax.local_devices(backend="cuda")]
        sizes, capturable = zip(*(self._record(number, number) for number in numbers), strict=True)
        return _Recorded(_CAPTURABLE_TARGET if all(capturable) else _GPU_TARGET, max(sizes))

    def _trace(self) -> tuple[tuple[int, int], ...]:
        """Does the work, and gives the address and size of each input and output."""
        inputs = [_core.read_only(_core.device_array(each.shape, each.dtype)) for each in self.inputs]
        results = [_packed(self.name, result) for result in self.work(inputs)]
        self.outputs = [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in results]
        return tuple((each._address(), each.nbytes) for each in inputs + results)

    def _record(self, device: int, xla_device: int) -> tuple[int, bool]:
        graph, buffers = scopes.record(_core.Scope(device), self.name, self._trace)
        needs = _core.give_to_xla(self.key, xla_device, graph, buffers, len(self.inputs))
        if device != scopes.HOST:
            _core.Device(device)._synchronize()  # XLA's stream does not wait for what fills a captured array
        scopes.free_spare_memory(device)
        return needs


@functools.cache
def _register_handlers() -> None:
    for target, handler in zip(_TARGETS, _core.xla_handlers(), strict=True):
        jax.ffi.register_ffi_target(target, handler, platform="cpu" if target == _CPU_TARGET else "CUDA")


def _foreign_call(recorded: _Recorded, *arrays: Any, call: Call) -> list[Any]:
    results = [*call.outputs, jax.ShapeDtypeStruct((recorded.scratch_bytes,), np.uint8)]
    foreign = jax.ffi.ffi_call(recorded.target, results, has_side_effect=call.has_side_effect)
    return list(foreign(*arrays, key=np.int64(call.key))[:-1])


def _lower_for(platform: str, *arrays: Any, call: Call) -> list[Any]:
    return _foreign_call(call.on(platform), *arrays, call=call)


def _result_types(*types: Any, call: Call) -> tuple[list[Any], Any]:
    """They, and the effects, are those of the foreign call that it will become."""
    traced = jax.make_jaxpr(functools.partial(_foreign_call, _Recorded(_CPU_TARGET, 0), call=call))(*types)
    return traced.out_avals, traced.effects


@functools.cache
def _compiled(call: Call) -> Any:
    return jax.jit(lambda *arrays: call(*arrays))


def _run_eagerly(*arrays: Any, call: Call) -> Any:
    with jax.disable_jit(False):
        return _compiled(call)(*arrays)


def _run_on_batch(batch: Any, arrays: Any, axes: Any, *, call: Call) -> tuple[Any, list[Any]]:
    is_batched = [axis is not None for axis in axes]
    if not any(is_batched):
        return call(*arrays), [None] * len(call.outputs)
    moved = [
        x if axis is None else jax.numpy.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes, strict=True)
    ]
    return call.batch(call, batch.size, is_batched, *moved), [0] * len(call.outputs)


def _refuse_derivative(primals: Any, tangents: Any, *, call: Call) -> None:
    raise GradientError(
        f"{call.name} has no second derivative, and no forward-mode one\n"
        "  hint: write its first derivative as another operator, and differentiate that"
    )


_primitive = Primitive("heddle")
_primitive.multiple_results = True
_primitive.def_impl(_run_eagerly)
_primitive.def_effectful_abstract_eval(_result_types)
batching.fancy_primitive_batchers[_primitive] = _run_on_batch
ad.primitive_jvps[_primitive] = _refuse_derivative
for _platform in ("cpu", "cuda"):
    _rule = mlir.lower_fun(functools.partial(_lower_for, _platform), multiple_results=True)
    mlir.register_lowering(_primitive, _rule, platform=_platform)
