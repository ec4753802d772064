"""A PyTorch operator's backward pass. PyTorch's own operations become steps of its tape too."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from heddle import _core
from heddle._grad.arrays import Array, Stream, paused
from heddle._grad.steps import Step
from heddle._operators import scopes, tensors
from heddle._operators.gradients import OperatorTape

_AUTOGRAD_KEYS = ("AutogradFunctionality", "AutogradOther", "ADInplaceOrView")
_ALLOCATIONS = {
    f"aten::{name}"
    for name in ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "lift_fresh")
}
_DETACHERS = (
    torch.detach,
    torch.detach_,
    torch.Tensor.detach,
    torch.Tensor.detach_,
    torch.Tensor.data.__get__,
)
_READ_ONLY_LAYOUTS = ("new_", "zeros_like", "ones_like", "full_like")


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _block_of(tensor: Any) -> int:
    return int(tensor.untyped_storage().data_ptr())


def _without_repeats(tensor: Any) -> Any:
    """A broadcast tensor, with each of its elements once."""
    shape = [
        length if stride else min(length, 1)
        for length, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    return tensor.as_strided(shape, tensor.stride())


@contextlib.contextmanager
def _with_autograd() -> Iterator[None]:
    """PyTorch turns it off inside an operator."""
    with contextlib.ExitStack() as guards:
        guards.enter_context(torch.inference_mode(False))
        for key in _AUTOGRAD_KEYS:
            guards.enter_context(
                torch._C._SetExcludeDispatchKeyGuard(getattr(torch._C.DispatchKey, key), False)
            )
        guards.enter_context(torch.enable_grad())
        yield


def _makes_view(operation: Any) -> bool:
    is_unsafe_view = operation._schema.name.startswith(("aten::_unsafe_view", "aten::unsafe_split"))
    return bool(operation.is_view or is_unsafe_view or torch.Tag.inplace_view in operation.tags)


def _written_by(operation: Any, args: Any, kwargs: dict[str, Any]) -> list[Any]:
    parameters = operation._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    return tensors.among(
        given.get(each.name) for each in parameters if each.alias_info and each.alias_info.is_write
    )


def _effects_of(operation: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, list[Any]]:
    """Does the operation. Gives its result, and the tensors that it wrote or made."""
    result, written = operation(*args, **kwargs), _written_by(operation, args, kwargs)
    return result, written + [
        new for new in tensors.among([result]) if all(new is not old for old in written)
    ]


class _PyTorchStep(Step):
    """One of PyTorch's operations. Autograd differentiates it, on copies of its operands."""

    def __init__(self, operation: Any, stream: Stream) -> None:
        super().__init__(stream)
        self.name, self.operation = str(operation), operation
        self.operands: Any = None  # its arguments and keywords, if any depends on a source
        self.varied: list[Any] = []  # the copies among those that go with `reads`

    def backward(self, stream: Stream) -> None:
        seeds = []
        for slot in self.writes:
            gradient = slot.gradient()
            shared = None if gradient is None else tensors.sharing(gradient)
            seeds.append(None if shared is None else shared.clone())
            if shared is not None:
                shared.zero_()
        if not self.reads:
            return
        for slot, amount in zip(self.reads, self._pull_back(seeds), strict=True):
            gradient = None if amount is None else slot.gradient()
            if gradient is not None:
                self._accumulate(tensors.sharing(gradient), amount)

    def _run_again(self, args: Any, kwargs: dict[str, Any]) -> list[Any]:
        """Autograd refuses `out=`, so the form that returns new tensors takes its place."""
        outs = {parameter.name for parameter in self.operation._schema.arguments if parameter.is_out}
        if not outs:
            return _effects_of(self.operation, args, kwargs)[1]
        others = {name: value for name, value in kwargs.items() if name not in outs}
        return tensors.among([self.operation.overloadpacket(*args, **others)])

    def _pull_back(self, seeds: list[Any]) -> list[Any]:
        with _with_autograd():
            for leaf in self.varied:
                leaf.requires_grad_()
            try:
                effects = self._run_again(*tensors.replaced(torch.clone, self.operands))
            except RuntimeError as error:
                raise self.refuse(f"{self.name}: {error}", "use another of PyTorch's operations") from None
            pairs = zip(filter(_is_inexact, effects), seeds, strict=True)
            seeded = [(effect, seed) for effect, seed in pairs if seed is not None and effect.requires_grad]
            if not seeded:
                return [None] * len(self.varied)
            targets, weights = zip(*seeded, strict=True)
            return list(torch.autograd.grad(targets, self.varied, weights, allow_unused=True))

    def _accumulate(self, total: Any, amount: Any) -> None:
        total = _without_repeats(total)
        reach = 1
        for stride, length in sorted(zip(total.stride(), total.shape, strict=True)):
            if length > 1 and stride < reach:
                raise self.refuse(
                    f"{self.name} of a view whose elements overlap", "make that view outside the operator"
                )
            reach += stride * (length - 1)
        total.add_(amount.sum_to_size(total.shape))


class _PyTorchTape(OperatorTape):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._made: set[int] = set()  # the blocks that were allocated during the call
        self._varied: set[Any] = set()  # the spans that depend on a source
        self._stream: Stream = None

    def begin(self, sources: list[Array], stream: Stream) -> None:
        super().begin(sources, stream)
        self._stream = stream
        self._varied.update(self.memory.span_of(source) for source in sources if source.size)

    def add(self, step: Any, stream: Stream = None) -> None:
        super().add(step, stream)
        if step and any(self._is_varied(slot.span) for slot in step.reads):
            if not isinstance(step, _PyTorchStep) and any(slot.device is None for slot in step.writes):
                raise self.refuse_export()
            if not torch.is_grad_enabled():
                raise self.refuse_constant("in torch.no_grad(), or in an autograd.Function")
            self._varied.update(slot.span for slot in step.writes)

    def _is_varied(self, span: Any) -> bool:
        return not self._varied.isdisjoint(span.region.spans_between(span.low, span.high))

    def needs_gradient(self, tensor: Any) -> bool:
        with paused():
            return _is_inexact(tensor) and self._is_varied(self.memory.span_of(self._array(tensor)))

    def note_made(self, tensor: Any) -> Any:
        self._made.add(_block_of(tensor))
        return tensor

    def outlasts_call(self, array: Array) -> bool:
        tensor = _core.tensor_behind(array)
        return _block_of(tensor) not in self._made if tensor is not None else bool(_core.footprint(array)[4])

    def slot_for(self, array: Array) -> Any:
        self.check_captured(_core.tensor_behind(array))
        return super().slot_for(array)

    def check_captured(self, tensor: Any) -> None:
        """The arguments are detached, so no other tensor can need a gradient."""
        if tensor is not None and tensor.requires_grad:
            raise self.refuse("it captures a tensor that needs a gradient", "pass that tensor as an argument")

    def _array(self, tensor: Any) -> Array:
        self.check_captured(tensor)
        if tensor.is_conj() or tensor.is_neg() or tensor.layout != torch.strided:
            raise self.refuse(
                "it gives PyTorch a conjugate view, or a sparse tensor", "do that outside the operator"
            )
        return _core.as_operand(tensor, self._stream)

    def record(self, operation: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Does one of PyTorch's operations, and adds its step."""
        name = operation._schema.name.removeprefix("aten::")
        if torch.Tag.nondeterministic_seeded in operation.tags:
            raise self.refuse(f"it draws random numbers, by {name}", "pass them as an argument")
        operands = [] if name.startswith(_READ_ONLY_LAYOUTS) else tensors.among([*args, *kwargs.values()])
        step, written = _PyTorchStep(operation, self._stream), _written_by(operation, args, kwargs)
        if any(map(self.needs_gradient, operands)):
            step.operands = tensors.replaced(lambda tensor: self._copy_for(step, tensor), (args, kwargs))
        self.prepare(self._stream, map(self._array, operands), map(self._array, written))
        result, effects = _effects_of(operation, args, kwargs)
        if step.reads and isinstance(result, (float, complex)):
            raise self.refuse_export()
        made = effects[len(written) :]
        self._made.update(map(_block_of, made))
        self.prepare(self._stream, (), map(self._array, made))
        step.writes = [self.slot_for(self._array(tensor)) for tensor in effects if _is_inexact(tensor)]
        self.add(step if step.writes else None, self._stream)
        return result

    def _copy_for(self, step: _PyTorchStep, tensor: Any) -> Any:
        copy = tensor.clone()
        if self.needs_gradient(tensor):
            step.reads = [*step.reads, self.slot_for(self._array(tensor))]
            step.varied.append(copy)
        return copy

    def refuse_constant(self, how: str) -> Exception:
        return self.refuse(
            f"it takes values that need a gradient {how}",
            "do that outside the operator; inside it, no tensor requires a gradient or needs detaching",
        )

    def refuse_export(self) -> Exception:
        return self.refuse(
            "it takes values that need a gradient to Python or NumPy",
            "keep them in arrays on the device, and take only integers or bools",
        )


class _Operations(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, tape: _PyTorchTape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if operation._schema.name in _ALLOCATIONS:
            return self.tape.note_made(operation(*args, **kwargs))
        if _core.get_recorder() is not self.tape or operation is torch.ops.aten.detach.default:
            return operation(*args, **kwargs)
        with self:  # only its parts show whether an operation such as reshape makes a view
            result = operation.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if _makes_view(operation):  # gradients go by address, so it needs no step
            self.tape.check_captured(args[0])
            return operation(*args, **kwargs)
        with paused():
            return self.tape.record(operation, args, kwargs)


class _Exports(TorchFunctionMode):  # type: ignore[misc]
    """These methods read or detach a tensor without any operation that the tape is told of."""

    def __init__(self, tape: _PyTorchTape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        exports = function in (torch.Tensor.numpy, torch.Tensor.tolist, torch.Tensor.__array__)
        if exports and self.tape.needs_gradient(args[0]):
            raise self.tape.refuse_export()
        result = function(*args, **kwargs or {})
        # The operand may be a captured tensor that requires a gradient, so the detached result is checked.
        if function in _DETACHERS and _core.get_recorder() is self.tape and self.tape.needs_gradient(result):
            raise self.tape.refuse_constant("by detach() or .data")
        return result


def gradients(
    name: str, function: Callable[..., Any], seeds: list[Any], wanted: list[bool], args: Any, kwargs: Any
) -> list[Any]:
    """Those of the tensors among `args` that are `wanted`."""
    arguments, sources, flags = tensors.among(args), [], iter(wanted)
    blocks, device = list(map(_block_of, arguments)), tensors.device_for(arguments, args)

    def own(tensor: Any) -> Any:
        """Autograd adds up the gradients of elements that share memory, so the tape must not."""
        if next(flags):
            tensor = (
                tensor if tensor.is_contiguous() and blocks.count(_block_of(tensor)) == 1 else tensor.clone()
            )
            sources.append(tensor)
        return tensor

    args = tensors.replaced(own, args)

    def run(tape: _PyTorchTape) -> list[Any]:
        with torch.enable_grad(), _Exports(tape), _Operations(tape):
            return list(map(scopes.core_array, tensors.flattened([function(*args, **kwargs)])))

    def pull_back() -> list[Any]:
        tape = _PyTorchTape(name)
        found = tape.pull_back(lambda: run(tape), sources, tensors.replaced(torch.resolve_conj, seeds))
        return [tensors.from_array(array, x.device) for array, x in zip(found, sources, strict=True)]

    return list(tensors.current_scope(device).run(pull_back))
