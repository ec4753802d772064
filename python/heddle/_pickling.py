"""Pickles the Python functions behind kernels and ufuncs, so that any pickler can send them to a worker.

A function that the worker could not import goes by value: its bytecode, and the globals and cells that it
names. Use it as `return _rebuild, (FORMAT, portable(function), ...)`, and call `check_format` in `_rebuild`.
"""

import builtins
import dis
import marshal
import pickle
import sys
import weakref
from collections.abc import Iterator
from importlib import import_module
from importlib.util import MAGIC_NUMBER
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from heddle import _overloads

FORMAT = 1


def check_format(version: int) -> None:
    if version != FORMAT:
        raise pickle.UnpicklingError(
            f"this function was pickled in heddle's format {version}, and this heddle reads format {FORMAT}"
        )


def is_importable(value: Any) -> bool:
    """Whether its module and its name lead back to it. Another process has another `__main__`."""
    found: Any = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def portable(value: Any, names: frozenset[str] = frozenset()) -> Any:
    """Something that unpickles as `value`. Of a module, only the attributes in `names` need to work."""
    if type(value) is tuple:
        return tuple(portable(item, names) for item in value)
    if type(value) is dict:
        return {key: portable(item, names) for key, item in value.items()}
    if isinstance(value, ModuleType):
        return _Module(value, names)
    if isinstance(value, FunctionType) and not is_importable(value):
        return _functions.setdefault(id(value), _Function(value))
    return value


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)


def filled_cells(function: FunctionType) -> Iterator[tuple[int, Any]]:
    for index, cell in enumerate(function.__closure__ or ()):
        try:
            yield index, cell.cell_contents
        except ValueError:
            continue


class _Function:
    """What it names comes in a second step, since that may lead back to the function."""

    def __init__(self, function: FunctionType) -> None:
        self.function = function

    def __reduce__(self) -> tuple[Any, ...]:
        function, scope = self.function, self.function.__globals__
        named = [each for each in instructions(function.__code__) if each.opcode in dis.hasname]
        used = [each.argval for each in named if each.opname == "LOAD_GLOBAL" and each.argval in scope]
        state = {
            "globals": {name: scope[name] for name in used},
            "cells": dict(filled_cells(function)),
            "attributes": {name: getattr(function, name) for name in _ATTRIBUTES},
            "overloads": _overloads.templates_of(function),
        }
        skeleton = (FORMAT, MAGIC_NUMBER, marshal.dumps(function.__code__))
        names = frozenset(each.argval for each in named)
        return _new_function, skeleton, portable(state, names), None, None, _fill_function


_ATTRIBUTES = ("__name__", "__qualname__", "__module__", "__doc__", "__defaults__", "__kwdefaults__")

# A pickler knows that it has met an object by its identity, and keeps it alive until it is done.
_functions: weakref.WeakValueDictionary[int, _Function] = weakref.WeakValueDictionary()


def _new_function(version: int, magic: bytes, bytecode: bytes) -> FunctionType:
    check_format(version)
    if magic != MAGIC_NUMBER:
        raise pickle.UnpicklingError(
            "this function was pickled as the bytecode of another version of Python\n"
            "  hint: use one version on both sides, or define the function in a module that both can import"
        )
    code = marshal.loads(bytecode)
    return FunctionType(code, {"__builtins__": builtins}, closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(function: Any, state: dict[str, Any]) -> None:
    function.__globals__.update(state["globals"])
    for index, value in state["cells"].items():
        function.__closure__[index].cell_contents = value
    for name, value in state["attributes"].items():
        setattr(function, name, value)
    for template in state["overloads"]:
        _overloads.entry_for(function).templates.append(template)


class _Module:
    def __init__(self, module: ModuleType, names: frozenset[str]) -> None:
        self.module, self.names = module, names

    def __reduce__(self) -> tuple[Any, ...]:
        name = self.module.__name__
        members = {key: value for key, value in vars(self.module).items() if key in self.names}
        if name == "__main__" or sys.modules.get(name) is not self.module:
            return _new_module, (name, portable(members, self.names))
        # Importing a package need not import its submodules.
        below = tuple(
            value for key, value in members.items() if value is sys.modules.get(f"{name}.{key}", self)
        )
        return _import_module, (name, portable(below, self.names))


def _new_module(name: str, members: dict[str, Any]) -> ModuleType:
    module = ModuleType(name)
    vars(module).update(members)
    return module


def _import_module(name: str, submodules: tuple[ModuleType, ...]) -> ModuleType:
    return import_module(name)
