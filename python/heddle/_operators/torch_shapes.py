"""The shapes of a PyTorch operator's results, from a *dry run* of its function on tensors with no memory.

Launches are skipped before their sizes are read, so sizes that are symbols stay so. Any other work gets a
stand-in for each tensor, and goes into a graph that never runs.
"""

import functools
import re
import types
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from heddle import _core
from heddle._operators import scopes, tensors


def _length(sized: Any) -> Any:
    return sized.shape[0] if isinstance(sized, torch.Tensor) and sized.ndim else len(sized)


def with_symbolic_len(function: Callable[..., Any]) -> Callable[..., Any]:
    """Python's `len` must give an int, which would fix a tensor's size, so the function gets another."""
    if not isinstance(function, types.FunctionType):
        return function
    twin = types.FunctionType(
        function.__code__,
        {"len": _length, **function.__globals__},
        function.__name__,
        function.__defaults__,
        function.__closure__,
    )
    twin.__kwdefaults__ = function.__kwdefaults__
    return twin


def _has_no_memory(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.untyped_storage().device.type == "meta"


def _example_of(size: Any) -> int:
    """A symbol's value in the call that is being compiled. Unlike int(), this does not fix the symbol."""
    example = size.node.hint if isinstance(size, torch.SymInt) else size
    return int(size if example is None else example)


class DryRun:
    """What heddle's core asks for help while the function runs."""

    def __init__(self, device: Any) -> None:
        self.device = device

    def skip_launch(self, *arguments: Any) -> None:
        pass

    def stand_in(self, value: Any) -> Any:
        """A device array like a tensor that has no memory; None for any other value."""
        if not _has_no_memory(value):
            return None
        return _core.device_array(tuple(map(int, value.shape)), tensors.NUMPY_DTYPES[value.dtype])

    def tensor_like(self, array: Any) -> Any:
        strides = [stride // array.itemsize for stride in array.strides]
        return tensors.empty_like(array, self.device).new_empty_strided(array.shape, strides)

    def caller_of(self, ufunc: Any) -> Callable[..., Any]:
        return functools.partial(self._call_ufunc, ufunc)

    def _call_ufunc(self, ufunc: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Each axis of a result is as long as one of an operand, so it takes that one's symbol."""
        operands = [*args, *tensors.among(kwargs.values())]
        sizes = [
            size for operand in operands for size in getattr(operand, "shape", None) or np.shape(operand)
        ]
        if not any(isinstance(each, (torch.SymInt, torch.SymFloat)) for each in (*sizes, *args)):
            return NotImplemented
        sizes += map(int, re.findall(r"\b\d+", ufunc.signature or ""))
        originals = {}

        def example(tensor: Any) -> Any:
            shape = tuple(map(_example_of, tensor.shape))
            array = _core.device_array(shape, tensors.NUMPY_DTYPES[tensor.dtype])
            originals[id(array)] = tensor
            return array

        def symbolic(array: Any) -> Any:
            if id(array) in originals:
                return originals[id(array)]
            shape = [_symbol_for(length, sizes) for length in array.shape]
            return tensors.empty_like(array, self.device).new_empty(shape)

        examples = tensors.replaced(example, [_number_for(each) for each in args])
        keywords = tensors.replaced(example, kwargs)
        results = ufunc(*examples, **keywords)
        if results is None:
            return None
        return tuple(map(symbolic, results)) if isinstance(results, tuple) else symbolic(results)


def _number_for(value: Any) -> Any:
    if isinstance(value, torch.SymFloat):
        return 1.0
    return _example_of(value) if isinstance(value, torch.SymInt) else value


def _symbol_for(length: int, sizes: list[Any]) -> Any:
    first, *others = [size for size in sizes if _example_of(size) == length] or [length]
    for other in others:
        torch._check(first == other)  # PyTorch compiles again for a call in which they differ
    return first


def run_dry(name: str, function: Callable[..., Any], device: Any, args: Any, kwargs: Any) -> Any:
    """The function's results, as tensors with no memory."""
    on_gpu = device.type == "cuda"
    scope = _core.Scope((device.index or 0) if on_gpu else scopes.host_device(), dry_run=DryRun(device))

    def work() -> Any:
        return tensors.converted(with_symbolic_len(function)(*args, **kwargs), tensors.empty_like, device)

    results = scopes.record(scope, name, work)[1]
    scopes.free_spare_memory(scope.device_id)
    return results
