"""Compiles a function anew, with each value that `_static` wants settled in a closure cell of its own."""

from __future__ import annotations

import ast
import contextlib
import copy
import functools
import textwrap
from collections.abc import Sequence
from types import CellType, CodeType, FunctionType
from typing import Any

from heddle.warp._options import warn
from heddle.warp._static import static


@functools.lru_cache(maxsize=4)
def _definitions(source: str) -> dict[tuple[str, int], ast.FunctionDef]:
    try:
        nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    except SyntaxError:
        return {}
    return {(n.name, n.decorator_list[0].lineno if n.decorator_list else n.lineno): n for n in nodes}


def _names_in(node: ast.AST) -> set[str]:
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def _is_bool(node: ast.AST) -> bool:
    if isinstance(node, ast.BoolOp):
        return all(map(_is_bool, node.values))
    return isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), ast.Not)


class _Expander(ast.NodeTransformer):
    def __init__(self, function: FunctionType, definition: ast.FunctionDef) -> None:
        self.definition, self.pruned = definition, False
        self.code = function.__code__
        self.cells = dict(zip(self.code.co_freevars, function.__closure__ or (), strict=True))
        self.scope = dict(function.__globals__)
        for name, cell in self.cells.items():
            with contextlib.suppress(ValueError):
                self.scope[name] = cell.cell_contents
        self.unknown = {*self.code.co_varnames, *self.code.co_cellvars}

    def evaluate(self, node: ast.expr) -> Any:
        return eval(compile(ast.Expression(node), self.code.co_filename, "eval"), self.scope)

    def is_known(self, node: ast.AST) -> bool:
        own = {part.target for part in ast.walk(node) if isinstance(part, ast.comprehension)}
        return not (_names_in(node) - {name for part in own for name in _names_in(part)}) & self.unknown

    def settled(self, value: Any, place: ast.AST) -> ast.Name:
        name = f"<static {len(self.cells)}>"
        self.cells[name], self.scope[name] = CellType(value), value
        return ast.copy_location(ast.Name(name, ast.Load()), place)

    def is_static(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Call) or len(node.args) != 1 or not self.is_known(node.func):
            return False
        if isinstance(node.func, ast.Attribute):
            return node.func.attr == "static" and self.evaluate(node.func) is static
        return isinstance(node.func, ast.Name) and self.scope.get(node.func.id) is static

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if self.is_static(node) and self.is_known(node):
            return self.settled(self.evaluate(node.args[0]), node)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if isinstance(node.ctx, ast.Store):
            self.unknown.add(node.id)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, (ast.Div, ast.FloorDiv, ast.Mod)) and not _names_in(node):
            left = self.evaluate(node.left)
            if not isinstance(node.op, ast.Div) or isinstance(left, int):
                node.left = self.settled(left, node.left)
        return node

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        if hasattr(node, "is_test") or _is_bool(node):
            return node
        return ast.copy_location(ast.Call(self.settled(bool, node), [node], []), node)

    def visit(self, node: ast.AST) -> Any:
        """Marks the operands of which only the truth counts."""
        tests = node.values if isinstance(node, ast.BoolOp) else [getattr(node, "test", None)]
        for test in tests:
            if isinstance(test, ast.BoolOp):
                test.is_test = True  # type: ignore[attr-defined]
        return super().visit(node)

    def statements(self, body: list[ast.stmt], place: ast.AST) -> list[ast.stmt]:
        block = ast.Module(copy.deepcopy(body), [])
        self.generic_visit(block)
        return block.body or [ast.copy_location(ast.Pass(), place)]

    def visit_If(self, node: ast.If) -> Any:
        """What the dead side would evaluate may not exist."""
        if self.is_static(node.test) and self.is_known(node.test):
            self.pruned = True
            return self.statements(node.body if self.evaluate(node.test) else node.orelse, node)
        return self.generic_visit(node)

    def visit_For(self, node: ast.For) -> Any:
        """A loop is written out if a static expression needs its variable.

        A turn that has a `continue` becomes a loop of one turn.
        """
        inside = [part for statement in node.body for part in ast.walk(statement)]
        name = node.target.id if isinstance(node.target, ast.Name) else ""
        if (
            not any(self.is_static(part) and name in _names_in(part) for part in ast.walk(self.definition))
            or any(isinstance(part, ast.Break) for part in inside)
            or not self.is_known(node.iter)
        ):
            return self.generic_visit(node)
        turns, self.pruned = [], True
        for value in self.evaluate(node.iter):
            self.unknown.discard(name)
            self.scope[name] = value
            turns.append(ast.copy_location(ast.Assign([node.target], self.settled(value, node)), node))
            body: list[Any] = self.statements(node.body, node)
            if any(isinstance(part, ast.Continue) for statement in body for part in ast.walk(statement)):
                once = ast.For(ast.Name("<turn>", ast.Store()), ast.Constant((0,)), body, [])  # type: ignore[arg-type]
                body = [ast.copy_location(once, node)]
            turns += body
        self.unknown.add(name)
        return turns + self.statements(node.orelse, node)


def _inner_code(code: CodeType) -> CodeType:
    return next(constant for constant in code.co_consts if isinstance(constant, CodeType))


def _statements_in(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _transformed(definition: ast.FunctionDef, transformers: Sequence[Any]) -> Any:
    tree = ast.Module([copy.deepcopy(definition)], [])
    for transformer in transformers:
        tree = transformer.visit(tree)
    for statement in _statements_in(tree):  # a new one takes the line of its first old part
        lines = (node.lineno for node in ast.walk(statement) if hasattr(node, "lineno"))
        statement.lineno = next(lines, definition.lineno)
    # Warp never gives the tree to Python's compiler, so transformers leave out fields that it needs, such as
    # `ctx`. Going by way of the text fills them in, and then each statement gets its old line back.
    whole = ast.parse(ast.unparse(ast.fix_missing_locations(tree)))
    for old, new in zip(_statements_in(tree), _statements_in(whole), strict=False):
        for node in (node for node in ast.walk(new) if hasattr(node, "lineno")):
            vars(node).update(lineno=old.lineno, end_lineno=old.lineno, col_offset=0, end_col_offset=0)
    return whole.body[0]


def _parsed(text: str) -> ast.FunctionDef:
    body = ast.parse(textwrap.dedent(text)).body
    if not body or not isinstance(body[0], ast.FunctionDef):
        raise ValueError("a kernel's `source` must start with the definition of a function")
    return body[0]


def expanded(
    function: FunctionType, source: str, transformers: Sequence[Any], text: str | None
) -> tuple[CodeType, tuple[CellType, ...]] | None:
    """The new code and its closure, or None if the source lacks the function, or it needs no change."""
    code = function.__code__
    found = _definitions(source).get((code.co_name, code.co_firstlineno)) if text is None else _parsed(text)
    if found is None:
        if transformers:
            warn(
                f"the code_transformers are ignored, since {code.co_name} has no source: give it as `source`"
            )
        return None
    found = _transformed(found, transformers) if transformers else found
    expander = _Expander(function, found)
    inner = copy.copy(found)
    inner.body, inner.decorator_list, inner.returns = expander.statements(found.body, found), [], None
    if len(expander.cells) == len(code.co_freevars) and not (expander.pruned or transformers or text):
        return None
    inner.name, inner.args = "<kernel>", copy.deepcopy(found.args)
    inner.args.defaults, inner.args.kw_defaults = [], [None] * len(inner.args.kwonlyargs)
    for parameter in ast.walk(inner.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = None

    module = ast.parse("def outer(): pass")
    outer: Any = module.body[0]
    outer.args.args, outer.body = [ast.arg(name) for name in expander.cells], [inner]
    file = code.co_filename if text is None else f"<source of {code.co_name}>"
    made = _inner_code(_inner_code(compile(ast.fix_missing_locations(module), file, "exec")))
    return made.replace(co_name=code.co_name), tuple(expander.cells[name] for name in made.co_freevars)
