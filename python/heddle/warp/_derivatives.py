"""A function's own derivative: `wp.func_grad`, `wp.adjoint` and `wp.func_replay`; and `wp.grad`.

The compiler wants a derivative that takes the arguments and the result's gradient, and returns the arguments'
gradients. Warp's adds to `wp.adjoint[x]` instead, so its source is rewritten:

    def slope(x, n, adj0, adj1):            def slope(x, n, _seed):
        wp.adjoint[x] += adj0 * adj1    ->      adj0, adj1 = _seed
                                                _adjoint_x = wp.adjoint(x)
                                                _adjoint_x += adj0 * adj1
                                                return _adjoint_x, None
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterator
from typing import Any

from heddle.library._warp.primitives import Dialect, Primitive, form
from heddle.warp._absent import Absent
from heddle.warp._annotations import read_annotations
from heddle.warp._arrays import array
from heddle.warp._functions import Function, _parameters
from heddle.warp._modules import renew_all_kernels
from heddle.warp._static import for_compiler
from heddle.warp._types import capsule_of

_gradient_of, _call_gradient = Primitive("heddle.gradient_of"), Primitive("heddle.call_gradient")


def _adjoint(value: Any) -> Any:
    if form(value) == "array":
        return _gradient_of(value)
    return type(value)() if form(value) == "other" else type(value)(0)


adjoint = Primitive(_adjoint, doc="In a `func_grad`, `wp.adjoint[x]` is the gradient of the argument `x`.")
adjoint.__name__ = "adjoint"


def _grad(func: Any) -> Primitive:
    """A function for kernels, which takes the arguments of `func` and gives the gradient by each.

    For several arguments it gives a tuple. `func` is under @wp.func, or is a built-in function.
    """
    if not isinstance(func, (Function, Primitive)):
        raise TypeError(f"wp.grad needs a Warp function, not {func!r}")

    def gradient(*args: Any) -> Any:
        return _call_gradient(func, *args)

    return Primitive(gradient)


grad = Primitive("warp.grad", _grad)


def _array_paths(path: str, kind: Any) -> Iterator[str]:
    for name, field in getattr(kind, "_kinds", {}).items():
        yield from [f"{path}.{name}"] if isinstance(field, array) else _array_paths(f"{path}.{name}", field)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, function: Any, kinds: dict[str, Any], references: list[str]) -> None:
        """`kinds` has the arguments of the function that is differentiated, by the derivative's names."""
        self._kinds, self._references, self._scope = kinds, references, function.__globals__
        self._locals = function.__code__.co_varnames
        self._used: dict[str, str] = {}  # by argument: how the source spells wp.adjoint
        self._returns: list[ast.Return] = []
        self.has_run = False

    def _is_adjoint(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Attribute):
            return node.attr == "adjoint" and ast.unparse(node).partition(".")[0] not in self._locals
        return isinstance(node, ast.Name) and self._scope.get(node.id) is adjoint

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if not self._is_adjoint(node.value):
            return node
        root = node.slice
        while isinstance(root, (ast.Attribute, ast.Subscript)):
            root = root.value
        if not isinstance(root, ast.Name) or root.id not in self._kinds:  # a variable that holds an array
            return ast.Call(node.value, [node.slice], [])
        self._used[root.id] = ast.unparse(node.value)
        root.id = f"_adjoint_{root.id}"
        return node.slice

    def visit_Return(self, node: ast.Return) -> ast.AST:
        self._returns.append(node)
        return node

    def _opening(self, seeds: list[str]) -> Iterator[str]:
        """A function also returns the last value of each wp.ref, whose gradient its adjoint starts from."""
        if self._references:
            yield f"_seed, {', '.join(f'_adjoint_{name}' for name in self._references)} = _seed"
        if seeds:
            yield f"{', '.join(seeds)} = _seed"
        for name, spelling in self._used.items():
            is_seeded = name in self._references and not isinstance(self._kinds[name], array)
            for path in (*([] if is_seeded else [name]), *_array_paths(name, self._kinds[name])):
                yield f"_adjoint_{path} = {spelling}({path})"

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.body.append(ast.Return())
        self.generic_visit(node)
        known = {*self._used, *self._references}
        results = "".join(f"_adjoint_{name}, " if name in known else "None, " for name in self._kinds)
        for each in self._returns:
            each.value = ast.parse(f"({results})", mode="eval").body
        seeds = [parameter.arg for parameter in node.args.args[len(self._kinds) :]]
        opening = ast.parse("\n".join(self._opening(seeds)))
        for part in ast.walk(opening):
            vars(part).pop("lineno", None)  # so it gets the line of the definition
        node.args.args[len(self._kinds) :] = [ast.arg("_seed")]
        node.args.defaults, node.body = [], opening.body + node.body
        self.has_run = True
        return node


def _overload_for(forward: Any, given: Any, kinds: dict[str, Any], decorator: str) -> Function:
    """The overload of `forward` whose parameters the function `given` starts with."""
    if not isinstance(forward, Function):
        raise TypeError(f"wp.{decorator} needs a function under @wp.func, not {forward!r}")
    types = tuple(capsule_of(kinds.get(name, Any)) for name in _parameters(given))
    matches = []
    overload: Function | None = forward
    while overload:
        matches += [overload] if types[: len(overload._types)] == overload._types else []
        overload = overload._earlier
    if not matches:
        raise RuntimeError(
            f"{given.__name__} must start with the parameters of {forward.key}, and their types"
        )
    return max(matches, key=lambda match: len(match._types))


def func_grad(forward_fn: Any) -> Callable[[Any], Any]:
    """Makes a function the derivative of `forward_fn`, which is then not differentiated itself.

    It takes the same arguments, and then the gradient of each result. It adds to `wp.adjoint[x]` for each
    argument `x`; for an array, that is the array of gradients.
    """

    def decorate(grad_fn: Any) -> Any:
        if isinstance(forward_fn, Absent):
            return grad_fn
        kinds = read_annotations(grad_fn, sys._getframe(1), strict=False)
        forward = _overload_for(forward_fn, grad_fn, kinds, "func_grad")
        names = _parameters(grad_fn)[: len(forward._types)]
        references = [
            name for at, name in enumerate(names) if forward.py_func._heddle_warp.references >> at & 1
        ]
        rewriter = _Rewriter(grad_fn, {name: kinds.get(name, Any) for name in names}, references)
        derivative = for_compiler(grad_fn, [rewriter])
        if not rewriter.has_run:
            raise RuntimeError(f"wp.func_grad needs the source of {grad_fn.__name__}, and cannot find it")
        derivative.__defaults__ = None
        derivative._heddle_warp = Dialect((*forward._types, capsule_of(Any)))
        forward.py_func._heddle_derivative = derivative
        renew_all_kernels(only_compiled=True)
        return grad_fn

    return decorate


def func_replay(forward_fn: Any) -> Callable[[Any], Any]:
    """Accepts a function that repeats `forward_fn` without its effects, and never calls it.

    A tape saves what a backward pass could not compute again, such as the result of an atomic.
    """

    def decorate(replay_fn: Any) -> Any:
        if not isinstance(forward_fn, Absent):
            kinds = read_annotations(replay_fn, sys._getframe(1), strict=False)
            _overload_for(forward_fn, replay_fn, kinds, "func_replay")
        return replay_fn

    return decorate
