"""Registers a function with PyTorch, and a second operator that is its backward pass."""

import collections
import functools
import re
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from heddle._operators import tensors, torch_shapes
from heddle.errors import GradientError

_name_counts: collections.Counter[str] = collections.Counter()


def _unused_name(function: Callable[..., Any]) -> str:
    """PyTorch would let a second function of one name, as a factory makes, take the first one's place."""
    name = re.sub(r"[\W_]+", "_", f"{function.__module__}_{function.__name__}", flags=re.ASCII).strip("_")
    _name_counts[name] += 1
    return f"heddle::{name}" if _name_counts[name] == 1 else f"heddle::{name}__{_name_counts[name]}"


def _detached(tensor: Any) -> Any:
    return tensor.detach() if tensor.requires_grad else tensor


def _with_version(tensor: Any) -> Any:
    with torch.inference_mode(False):
        return torch.from_dlpack(tensor) if tensor.is_inference() else tensor


def _versions(arguments: list[Any]) -> list[int]:
    return [0 if tensor.is_inference() else tensor._version for tensor in arguments]


class _Operator:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, function.__name__
        self.has_run = False

    def _changed_argument(self) -> RuntimeError:
        return RuntimeError(
            f"{self.name} changes one of its arguments, which an operator with a gradient must not do\n"
            "  hint: write to a new tensor, such as x.clone(), and return that"
        )

    def run(self, *args: Any, **kwargs: Any) -> Any:
        if forward_ad._current_level >= 0:  # PyTorch would take the tangents for zeros
            raise GradientError(f"{self.name} has no forward-mode derivative\n  hint: use reverse mode")
        if not self.has_run:  # inference tensors count no changes, and making them do so is slow
            args = tensors.replaced(_with_version, args)
        arguments = tensors.among(args)
        for tensor in arguments:
            if tensor.requires_grad:  # wp.from_torch would give it a .grad
                args = tensors.replaced(_detached, args)
                break
        device, versions = tensors.device_for(arguments, args), _versions(arguments)
        scope = tensors.current_scope(device)
        results = scope.run(self.function, *args, **kwargs)
        if _versions(arguments) != versions:
            raise self._changed_argument()
        self.has_run = True
        if type(results) is torch.Tensor:
            return results
        return scope.run(tensors.converted, results, tensors.from_array, device)

    def run_dry(self, *args: Any, **kwargs: Any) -> Any:
        args = tensors.replaced(_detached, args)
        arguments = tensors.among(args)
        device, versions = tensors.device_for(arguments, args), _versions(arguments)
        results = torch_shapes.run_dry(self.name, self.function, device, args, kwargs)
        if _versions(arguments) != versions:
            raise self._changed_argument()
        return results

    def run_backward(self, seeds: list[Any], wanted: list[bool], /, *args: Any, **kwargs: Any) -> list[Any]:
        from heddle._operators.torch_gradients import gradients

        return gradients(self.name, self.function, seeds, wanted, tensors.replaced(_detached, args), kwargs)

    def run_backward_dry(
        self, seeds: list[Any], wanted: list[bool], /, *args: Any, **kwargs: Any
    ) -> list[Any]:
        return [
            x.new_empty(x.shape)
            for x, is_wanted in zip(tensors.among(args), wanted, strict=True)
            if is_wanted
        ]

    def refuse_second_derivative(self, context: Any, *seeds: Any) -> None:
        raise GradientError(
            f"{self.name} has no second derivative\n"
            "  hint: write its first derivative as another operator, and differentiate that"
        )


_TENSOR = object()  # stands for a saved tensor among the other arguments


def _save(ctx: Any, inputs: Any, output: Any, keyword_only_inputs: Any = None) -> None:
    arguments = tensors.among(inputs)
    ctx.save_for_backward(*arguments)
    ctx.set_materialize_grads(False)
    ctx.args, ctx.kwargs = tensors.replaced(lambda _: _TENSOR, inputs), keyword_only_inputs or {}


def _filled(model: Any, fill: Callable[[], Any], keeps_others: bool) -> Any:
    """Arguments like `model`, with fill() for each tensor."""
    if model is _TENSOR:
        return fill()
    if isinstance(model, (list, tuple)) and (keeps_others or any(item is _TENSOR for item in model)):
        return [_filled(item, fill, keeps_others) for item in model]
    return model if keeps_others else None


def _backward(operator: Any, ctx: Any, *seeds: Any) -> tuple[Any, ...]:
    models = ctx.args[: len(ctx.needs_input_grad)]  # PyTorch leaves out the last ones if they are defaults
    args = _filled(ctx.args, iter(ctx.saved_tensors).__next__, keeps_others=True)
    wanted = [
        bool(is_needed)
        for model, needs in zip(models, ctx.needs_input_grad, strict=True)
        for item, is_needed in zip(tensors.flattened([model]), tensors.flattened([needs]), strict=False)
        if item is _TENSOR
    ]
    found = iter(operator(tensors.flattened(seeds), wanted, *args, **ctx.kwargs))
    gradients = (next(found) if is_wanted else None for is_wanted in wanted)
    return tuple(_filled(model, gradients.__next__, keeps_others=False) for model in models)


def _split_schema(function: Callable[..., Any]) -> tuple[str, str]:
    parameters, _, results = torch.library.infer_schema(function, mutates_args=()).rpartition(" -> ")
    if not re.fullmatch(r"\(?Tensor(\[\])?(, Tensor(\[\])?)*\)?", results):
        raise TypeError(
            f"{function.__name__} must return a tensor, or a tuple or a list of tensors\n"
            "  hint: an operator allocates its results, and does not write to its arguments"
        )
    return parameters[1:-1], results


def register(function: Callable[..., Any], name: str | None) -> Any:
    if not callable(function) or not hasattr(function, "__code__"):
        raise TypeError(
            f"heddle.torch.op takes a Python function that launches kernels, not {function!r:.80}"
        )
    operator, name = _Operator(function), name or _unused_name(function)
    parameters, results = _split_schema(function)
    forward = torch.library.custom_op(
        name, operator.run, mutates_args=(), schema=f"({parameters}) -> {results}"
    )
    forward.register_fake(operator.run_dry)
    with_seeds = ", ".join(filter(None, ["Tensor?[] seeds__", "bool[] wanted__", parameters]))
    backward = torch.library.custom_op(
        f"{name}__backward",
        operator.run_backward,
        mutates_args=(),
        schema=f"({with_seeds}) -> Tensor[]",
    )
    backward.register_fake(operator.run_backward_dry)
    backward.register_autograd(operator.refuse_second_derivative)
    forward.register_autograd(functools.partial(_backward, backward), setup_context=_save)
    return functools.update_wrapper(forward, function, updated=())
