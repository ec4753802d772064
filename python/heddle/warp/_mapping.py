"""`wp.map`, which the operators of Warp's arrays call too.

It writes a Warp kernel, since a program may ask for that, and since the elements may be vectors or structs.
"""

from __future__ import annotations

import builtins
import functools
import sys
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from heddle import _core
from heddle.errors import TypingError
from heddle.library._warp.primitives import Dialect, Primitive
from heddle.library._warp.utilities import tid
from heddle.warp._arrays import array, clone
from heddle.warp._devices import DeviceLike
from heddle.warp._functions import Function, Kernel
from heddle.warp._structs import Struct
from heddle.warp._types import capsule_of, element_type, shaped_type, type_name, type_of

_FORMS = {form[0]: form for form in ("vector", "matrix", "quaternion", "transform")}
_MOST_KERNELS = 256


class _Input(NamedTuple):
    dtype: Any  # `float` for a Python float, whose precision is still open
    stretches: tuple[bool, ...] | None  # for each axis of an array, whether its length is 1


class _Map(NamedTuple):
    kernel: Kernel
    dtypes: tuple[Any, ...]


class _Plain:
    """A Python function, equal to another that has the same code and sees the same values.

    A lambda is a new object each time that its line runs.
    """

    def __init__(self, function: FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        cells = (cell.cell_contents for cell in function.__closure__ or ())
        self.function = function
        self._seen = [*cells, *(function.__defaults__ or ()), *builtins.map(scope.get, _names_in(code))]
        self._key = code, id(scope), *(repr(x) if np.isscalar(x) else id(x) for x in self._seen)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Plain) and self._key == other._key


@functools.lru_cache(_MOST_KERNELS)
def _names_in(code: Any) -> list[str]:
    from heddle._ufunc.ufunc import global_names

    return sorted(global_names(code))


def _define(name: str, parameters: list[str], body: str, function: Any) -> Any:
    scope: dict[str, Any] = {"__name__": "map", "function": function, "tid": tid}
    exec(compile(f"def made({', '.join(parameters)}):\n    {body}", "<wp.map>", "exec"), scope)
    made = scope["made"]
    made.__code__, made.__name__ = made.__code__.replace(co_name=name), name
    return made


def _as_type(description: Any) -> Any:
    if isinstance(description, tuple):
        return shaped_type(_FORMS[description[0]], _as_type(description[1]), description[2])
    if description is None or isinstance(description, list):
        raise TypeError("The provided function must return a value")
    return element_type(description)


def _result_types(function: Any, name: str, dtypes: list[Any]) -> tuple[Any, ...]:
    parameters = [f"x{at}" for at in range(len(dtypes))]
    caller = _define(name, parameters, f"return function({', '.join(parameters)})", function)
    caller._heddle_warp = Dialect()
    capsules = tuple(capsule_of(each) for each in dtypes)
    found = _core._warp_result(_core.Kernel(caller, device=True), capsules, Struct.__subclasses__())
    return tuple(_as_type(each) for each in (found if isinstance(found, list) else [found]))


def _scalar_of(dtype: Any) -> Any:
    return getattr(dtype, "_wp_scalar_type_", dtype)


def _settle_types(function: Any, name: str, inputs: tuple[_Input, ...]) -> tuple[list[Any], tuple[Any, ...]]:
    """A Python float has 32 bits, as in Warp, but keeps its 64 if the results have as many anyway."""
    dtypes = [element_type(each.dtype) for each in inputs]
    wide = [np.float64 if each.dtype is float else each.dtype for each in inputs]
    try:
        results = _result_types(function, name, wide)
    except TypingError:
        results = None
    if results and wide == dtypes:
        return wide, results
    try:
        narrow_results = _result_types(function, name, dtypes)
    except TypingError as error:
        if results:
            return wide, results
        listed = ", ".join(type_name(each) for each in dtypes)
        raise TypeError(
            f"Function {name} does not support the provided argument types {listed}\n{error}"
        ) from None
    keeps_bits = results == narrow_results and any(_scalar_of(each) is np.float64 for each in narrow_results)
    return wide if keeps_bits else dtypes, narrow_results


def _element(parameter: str, stretches: tuple[bool, ...] | None, indices: list[str]) -> str:
    if stretches is None:
        return parameter
    own = indices[len(indices) - len(stretches) :]
    return f"{parameter}[{', '.join('0' if one else i for one, i in zip(stretches, own, strict=True))}]"


@functools.lru_cache(_MOST_KERNELS)
def _build(function: Any, inputs: tuple[_Input, ...]) -> _Map:
    if isinstance(function, _Plain):
        function = Function(function.function, sys._getframe())
    name = getattr(function, "key", function.__name__).strip("<>")
    dtypes, results = _settle_types(function, name, inputs)
    ndim = max(len(each.stretches or ()) for each in inputs)
    kinds = {
        f"x{at}": dtype if each.stretches is None else array(dtype=dtype, ndim=len(each.stretches))
        for at, (each, dtype) in enumerate(zip(inputs, dtypes, strict=True))
    } | {f"out{at}": array(dtype=dtype, ndim=ndim) for at, dtype in enumerate(results)}
    indices, names = list("ijkm"[:ndim]), list(kinds)
    taken = (_element(names[at], each.stretches, indices) for at, each in enumerate(inputs))
    stored = (_element(out, (False,) * ndim, indices) for out in names[len(inputs) :])
    body = f"{', '.join(indices)} = tid(); {', '.join(stored)} = function({', '.join(taken)})"
    made = _define(f"map_{name}", names, body, function)
    made.__annotations__ = kinds
    return _Map(Kernel(made, module="unique"), results)


def _read_function(func: Any, count: int) -> Any:
    plain = func.func if isinstance(func, Function) and not func._earlier else func
    if isinstance(plain, FunctionType):
        wanted = plain.__code__.co_argcount
        if not wanted - len(plain.__defaults__ or ()) <= count <= wanted:
            raise TypeError(
                f"Number of input arguments ({count}) does not match expected number of function "
                f"arguments ({wanted})"
            )
    elif not isinstance(func, (Function, Primitive, type)):
        raise TypeError(f"func must be a callable function or a warp.Function, not {func!r}")
    return _Plain(func) if isinstance(func, FunctionType) else func


def _read_input(given: Any) -> _Input:
    if not isinstance(given, array):
        return _Input(float if type(given) is float else type_of(given), None)
    if given.device is None:
        raise TypeError(f"wp.map takes arrays and values, but {given!r} is an annotation")
    return _Input(given.dtype, tuple(length == 1 for length in given.shape))


def _broadcast(arrays: list[array]) -> tuple[int, ...]:
    if not arrays:
        raise ValueError("map requires at least one warp.array input")
    shape = arrays[0].shape
    for each in arrays:
        try:
            shape = shape if each.shape == shape else np.broadcast_shapes(shape, each.shape)
        except ValueError:
            raise ValueError(f"Shapes {shape} and {each.shape} are not broadcastable") from None
    return tuple(shape)


def _read_outputs(out: Any, dtypes: tuple[Any, ...], shape: tuple[int, ...]) -> list[array]:
    """The messages are Warp's."""
    outputs = list(out) if isinstance(out, (list, tuple)) else [out]
    if not all(isinstance(each, array) for each in outputs) or (len(dtypes) > 1 and isinstance(out, array)):
        listed = ", ".join(type_name(each) for each in dtypes)
        raise TypeError(
            f"Invalid output provided, expected {len(dtypes)} Warp arrays with shape {shape} "
            f"and dtypes ({listed})"
        )
    if len(outputs) != len(dtypes):
        raise TypeError(
            f"Number of provided output arrays ({len(outputs)}) does not match expected number of "
            f"function outputs ({len(dtypes)})"
        )
    for at, (given, dtype) in enumerate(zip(outputs, dtypes, strict=True)):
        subject = f"Output array {at}" if len(dtypes) > 1 else "Output array"
        if given.dtype is not dtype:
            raise TypeError(
                f"{subject} dtype {type_name(given.dtype)} does not match expected dtype {type_name(dtype)}"
            )
        if given.shape != shape:
            raise TypeError(f"{subject} shape {given.shape} does not match expected shape {shape}")
    return outputs


def _is_clobbered(given: Any, out: array) -> bool:
    """Whether a thread could read an element of the input after another has overwritten it."""
    if given is out or not isinstance(given, array) or given.device is not out.device:
        return False
    a, b = given._storage, out._storage
    meet = np.may_share_memory(a, b) if out.device.is_cpu else a._overlaps(b)
    return bool(meet) and (given.ptr, given.shape, given.strides) != (out.ptr, out.shape, out.strides)


def _is_differentiable(dtype: Any) -> bool:
    return issubclass(dtype, Struct) or "float" in type_name(_scalar_of(dtype))


def map(
    func: Any,
    *inputs: Any,
    out: Any = None,
    return_kernel: bool = False,
    block_dim: int | None = None,
    device: DeviceLike = None,
) -> Any:
    """Applies a function to the elements of arrays, which broadcast. Other inputs are passed as they are.

    It returns a new array, or `out`; for a function with several results, a list. With `return_kernel` it
    only gives the kernel, which takes the inputs and then the outputs.
    """
    function, arrays = _read_function(func, len(inputs)), [x for x in inputs if isinstance(x, array)]
    described, shape = tuple(_read_input(each) for each in inputs), _broadcast(arrays)
    kernel, dtypes = _build(function, described)
    outputs = None if out is None else _read_outputs(out, dtypes, shape)
    if return_kernel:
        return kernel
    device, has_grad = device or arrays[0].device, any(each.requires_grad for each in arrays)
    if outputs is None:
        outputs = [
            array(None, dtype, shape, device=device, requires_grad=has_grad and _is_differentiable(dtype))
            for dtype in dtypes
        ]
    else:
        inputs = tuple(clone(x) if any(_is_clobbered(x, each) for each in outputs) else x for x in inputs)
    _core.launch(kernel, shape, inputs, outputs, device=device, block_dim=block_dim or 256)
    return outputs if len(outputs) > 1 else outputs[0]
