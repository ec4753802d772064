"""A function as a JAX operator: its static arguments, and its rules for `vmap` and `grad`."""

import functools
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero

from heddle._operators import scopes
from heddle._operators.gradients import OperatorTape
from heddle._operators.xla_calls import Call, Work
from heddle.errors import TypingError

_VMAP_METHODS = ("sequential", "broadcast_all")
_NO_TRACERS = "A heddle.jax.op takes JAX's arrays only as arguments, and makes its own by cuda.device_array."
_NUMBERS_ARE_ARRAYS = (
    "A number that JAX traces is an array with no axes: read it as k[()], or make it static."
)


class _Batchable:
    """Work on a list of arrays, of any shapes, with a rule for `vmap`."""

    def __init__(self, name: str, work: Work, vmap_method: str, has_side_effect: bool = False) -> None:
        self.name, self.work, self.vmap_method, self.has_side_effect = (
            name,
            work,
            vmap_method,
            has_side_effect,
        )
        self._calls: dict[Hashable, Call] = {}

    def call_for(self, arrays: Sequence[Any]) -> Call:
        key = tuple((each.shape, each.dtype) for each in arrays)
        if key not in self._calls:
            rule = self._item_by_item if self.vmap_method == "sequential" else self._all_at_once
            self._calls[key] = Call(self.name, self.work, arrays, rule, self.has_side_effect)
        return self._calls[key]

    def __call__(self, *arrays: Any) -> list[Any]:
        return self.call_for(arrays)(*arrays)

    def _item_by_item(self, call: Call, size: int, is_batched: list[bool], *arrays: Any) -> Any:
        def run(items: list[Any]) -> list[Any]:
            return self(*(whole if item is None else item for item, whole in zip(items, arrays, strict=True)))

        return jax.lax.map(
            run, [x if batched else None for x, batched in zip(arrays, is_batched, strict=True)]
        )

    def _all_at_once(self, call: Call, size: int, is_batched: list[bool], *arrays: Any) -> list[Any]:
        pairs = zip(arrays, is_batched, strict=True)
        results = self(*(x if batched else jnp.broadcast_to(x, (size, *x.shape)) for x, batched in pairs))
        shapes, expected = [each.shape for each in results], [(size, *each.shape) for each in call.outputs]
        if shapes != expected:
            raise ValueError(
                f"for a batch of {size}, {self.name} must return the shapes {expected}, not {shapes}"
            )
        return results


class _Specialised:
    """The function with its static arguments put in, so that it takes and gives a list of arrays."""

    def __init__(self, operator: "Operator", structure: Any, leaves: list[Any]) -> None:
        self.operator, self.structure = operator, structure
        self.leaves = [None if _is_array(leaf) else leaf for leaf in leaves]
        self.result_structure: Any = None
        self.forward = _Batchable(operator.name, self._work, operator.vmap_method, operator.has_side_effect)
        self._backward: dict[Hashable, _Batchable] = {}
        differentiable = jax.custom_vjp(lambda *arrays: self.forward(*arrays))
        differentiable.defvjp(self._run_and_save, self._pull_back, symbolic_zeros=True)

        def apply(*arrays: Any) -> Any:
            return differentiable(*arrays)

        apply.__name__ = apply.__qualname__ = operator.name
        self._compiled = jax.jit(apply)

    def __call__(self, arrays: list[Any]) -> Any:
        self.forward.call_for(arrays)  # out here, the arrays may still show their platform
        return jax.tree.unflatten(self.result_structure, self._compiled(*arrays))

    def _work(self, arrays: list[Any]) -> list[Any]:
        given = iter(arrays)
        args, kwargs = jax.tree.unflatten(
            self.structure, [next(given) if x is None else x for x in self.leaves]
        )
        try:
            results, structure = jax.tree.flatten(self.operator.function(*args, **kwargs))
        except (jax.errors.ConcretizationTypeError, jax.errors.UnexpectedTracerError) as error:
            error.add_note(_NO_TRACERS)
            raise
        except TypingError as error:
            if any(array.ndim == 0 for array in arrays):
                error.add_note(_NUMBERS_ARE_ARRAYS)
            raise
        if not results and not self.operator.has_side_effect:
            raise TypeError(f"{self.operator.name} must allocate its results, and return them")
        self.result_structure = structure
        return list(map(scopes.core_array, results))

    def _run_and_save(self, *primals: Any) -> tuple[list[Any], Any]:
        arrays = [primal.value for primal in primals]
        return self.forward(*arrays), (arrays, [() if primal.perturbed else None for primal in primals])

    def _work_backward(self, wanted: Sequence[bool], seeded: Sequence[bool], arrays: list[Any]) -> list[Any]:
        inputs, given = arrays[: len(wanted)], iter(arrays[len(wanted) :])
        sources = [array for array, is_wanted in zip(inputs, wanted, strict=True) if is_wanted]
        seeds = [next(given) if is_seeded else None for is_seeded in seeded]
        return OperatorTape(self.operator.name).pull_back(lambda: self._work(inputs), sources, seeds)

    def _pull_back(self, saved: Any, seeds: list[Any]) -> tuple[Any, ...]:
        """JAX's gradient of a complex number is the conjugate of the tape's."""
        arrays, marks = saved
        wanted = tuple(mark is not None and _is_inexact(x) for mark, x in zip(marks, arrays, strict=True))
        seeded = tuple(not isinstance(seed, SymbolicZero) and _is_inexact(seed) for seed in seeds)
        if not any(wanted) or not any(seeded):
            return (None,) * len(arrays)
        if (wanted, seeded) not in self._backward:
            work = functools.partial(self._work_backward, wanted, seeded)
            self._backward[wanted, seeded] = _Batchable(self.operator.name, work, self.operator.vmap_method)
        given = [jnp.conj(seed) for seed, is_seeded in zip(seeds, seeded, strict=True) if is_seeded]
        found = iter(self._backward[wanted, seeded](*arrays, *given))
        return tuple(jnp.conj(next(found)) if is_wanted else None for is_wanted in wanted)


def _is_array(value: Any) -> bool:
    return isinstance(value, (jax.Array, jax.core.Tracer, np.ndarray))


def _is_inexact(array: Any) -> bool:
    return bool(jnp.issubdtype(array.dtype, jnp.inexact))


def _identity(leaf: Any) -> tuple[Any, Any]:
    """Equal numbers differ to a kernel if their types or their zeros' signs do, and a NaN equals itself."""
    if _is_array(leaf):
        return leaf.shape, leaf.dtype
    return type(leaf), repr(leaf) if isinstance(leaf, (float, complex, np.generic)) else leaf


class Operator:
    """A function that JAX can transform. `heddle.jax.op` makes one."""

    def __init__(self, function: Callable[..., Any], vmap_method: str, has_side_effect: bool = False) -> None:
        if not callable(function):
            raise TypeError(f"heddle.jax.op takes a function that launches kernels, not {function!r:.80}")
        if vmap_method not in _VMAP_METHODS:
            raise ValueError(f"vmap_method must be one of {_VMAP_METHODS}, not {vmap_method!r}")
        functools.update_wrapper(self, function, updated=())
        self.function, self.vmap_method, self.has_side_effect = function, vmap_method, has_side_effect
        self.name: str = getattr(function, "__name__", "the operator")
        self._specialised: dict[Hashable, _Specialised] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        leaves = [jnp.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        for leaf in leaves:
            self._check(leaf)
        key = structure, tuple(map(_identity, leaves))
        if key not in self._specialised:
            self._specialised[key] = _Specialised(self, structure, leaves)
        return self._specialised[key]([leaf for leaf in leaves if _is_array(leaf)])

    def _check(self, leaf: Any) -> None:
        if not _is_array(leaf):
            if not isinstance(leaf, Hashable):
                raise TypeError(f"{self.name} takes arrays and hashable values, not a {type(leaf).__name__}")
        elif not isinstance(leaf.dtype, np.dtype) or (
            leaf.dtype.isbuiltin != 1 and leaf.dtype != jnp.bfloat16
        ):
            raise TypeError(f"{self.name} got an array of {leaf.dtype}, which kernels do not have")
