"""What an operator captures: its globals, cells and defaults, and those of the functions that it calls.

A kernel reads these once. An operator sees them as they are at each call, and is often a new closure each
time. So each call describes the operator, and finds the *frozen* copy that was made for that description.
Device arrays, floats and NumPy's numbers are left out of it and are passed as arguments, so they can change
with no compilation. Python's integers stay constants, which a tuple's index or a local array's shape must be.

A description is a hashable tuple `(builder, *arguments)`. Functions and namespaces may refer to each other in
cycles, so they are the *nodes* of a table, and are described by their numbers in it.
"""

from __future__ import annotations

import dis
import enum
import functools
import sys
from collections.abc import Callable
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from heddle import _overloads
from heddle._pickling import filled_cells, instructions
from heddle.library import _compiler, _compute

_Description = tuple[Any, ...]

# What these packages define never changes, and the compiler may know it by its identity.
_LIBRARIES = frozenset(("builtins", "heddle", "numba", "numpy", "sys"))

_MOST_FROZEN = 512

# The results of `bind` for code that captures nothing, which needs no survey.
_self_contained: dict[CodeType, tuple[Any, ...]] = {}


def bind(function: FunctionType) -> tuple[Any, ...]:
    """The function as the algorithms take it: one whose identity stands for its code, and then its state."""
    known = _self_contained.get(function.__code__)
    if known and not function.__defaults__:
        return known
    if _is_fixed(function):
        return (function,)
    survey = _Survey(function)
    frozen = _freeze(survey.describe_nodes())
    if survey.passed:
        return _compute.call_with_captures, frozen, tuple(survey.passed)
    if _captures_nothing(function) and len(_self_contained) < _MOST_FROZEN:
        _self_contained[function.__code__] = (frozen,)
    return (frozen,)


def forget() -> None:
    _freeze.cache_clear()
    _self_contained.clear()


def _captures_nothing(function: FunctionType) -> bool:
    code = function.__code__
    return not (code.co_freevars or code.co_kwonlyargcount or function.__defaults__ or _names_in(code)[0])


def is_array(value: object) -> bool:
    """Whether it offers a protocol for device arrays. Reading the protocol's property could cost or raise."""
    class_: type = type(value)
    return _has_array_protocol(class_) or "__cuda_array_interface__" in getattr(value, "__dict__", ())


@functools.lru_cache(maxsize=256)
def _has_array_protocol(class_: type) -> bool:
    protocols = ("__cuda_array_interface__", "__dlpack__")
    return not issubclass(class_, np.ndarray) and any(hasattr(class_, name) for name in protocols)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_fixed(function: FunctionType) -> bool:
    """Whether a copy would lose what the compiler knows of the function."""
    is_librarys = _package(function.__globals__.get("__name__")) in _LIBRARIES
    return is_librarys or bool(function.__dict__.get("_heddle_warp") or _overloads.templates_of(function))


def _is_namespace(value: object) -> bool:
    """Whether it is only a holder of attributes, as a program's module or its settings are."""
    if isinstance(value, ModuleType):
        package = _package(value.__name__)
        return package not in _LIBRARIES and package not in sys.stdlib_module_names
    classes = (value if isinstance(value, type) else type(value)).__mro__[:-1]
    return bool(classes) and not any(
        _package(each.__module__) in _LIBRARIES or each is enum.Enum for each in classes
    )


@functools.lru_cache(maxsize=1024)
def _names_in(code: CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The globals and the attributes that it names, and that its inner functions do."""
    named = [each for each in instructions(code) if each.opcode in dis.hasname]
    return (
        tuple(dict.fromkeys(each.argval for each in named if each.opname == "LOAD_GLOBAL")),
        tuple(dict.fromkeys(each.argval for each in named if each.opname != "LOAD_GLOBAL")),
    )


def _holds_arrays(value: object) -> bool:
    return any(map(_holds_arrays, value)) if isinstance(value, (tuple, list)) else is_array(value)


def _with_tuples(value: Any) -> Any:
    return tuple(map(_with_tuples, value)) if type(value) in (tuple, list) else value


class _Identity:
    """Any object as a part of a key. Holding it keeps another from getting its id."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


class _Survey:
    def __init__(self, function: FunctionType) -> None:
        self.passed: list[object] = []
        self.nodes: list[Any] = [function]
        self.attributes: tuple[str, ...] = ()

    def describe_nodes(self) -> tuple[_Description, ...]:
        """Functions go first, since it is they that say which of a namespace's attributes matter."""
        described: dict[int, _Description] = {0: self._function(self.nodes[0])}
        while len(described) < len(self.nodes):
            waiting = (at for at in range(len(self.nodes)) if at not in described)
            at = min(waiting, key=lambda at: type(self.nodes[at]) is not FunctionType)
            node = self.nodes[at]
            described[at] = self._function(node) if type(node) is FunctionType else self._namespace(node)
        return tuple(map(described.__getitem__, range(len(described))))

    def _function(self, function: FunctionType) -> _Description:
        code, scope = function.__code__, function.__globals__
        names, attributes = _names_in(code)
        self.attributes += attributes
        return (
            code,
            code.co_filename,  # codes from different files can be equal
            tuple([(name, self._value(scope[name])) for name in names if name in scope]),
            function.__closure__ and tuple([(at, self._value(cell)) for at, cell in filled_cells(function)]),
            function.__defaults__ and tuple(map(self._value, function.__defaults__)),
            function.__kwdefaults__ and self._value(function.__kwdefaults__),
        )

    def _namespace(self, namespace: object) -> _Description:
        found = []
        for name in dict.fromkeys(self.attributes):
            try:
                value = getattr(namespace, name)
            except Exception:  # the name may be meant for another object, and a property may raise anything
                continue
            found.append((name, self._value(value)))
        return None, tuple(found)

    def _value(self, value: Any) -> _Description:
        class_ = type(value)
        if class_ in (int, bool, str, bytes) or value is None:
            return _plain, class_, value
        if class_ in (float, complex) or isinstance(value, np.number) or _holds_arrays(value):
            self.passed.append(_with_tuples(value))
            return _passed, len(self.passed) - 1
        return self._constant(value)

    def _constant(self, value: Any) -> _Description:
        class_ = type(value)
        if class_ in (int, bool, str, bytes, range):
            return _plain, class_, value
        if class_ in (float, complex):
            return _number, class_, repr(value)  # since 0.0 == -0.0, and NaN equals nothing
        if isinstance(value, (np.ndarray, np.generic)) and not value.dtype.hasobject:
            return _array, value.dtype, np.shape(value), value.tobytes(), isinstance(value, np.generic)
        if class_ in (tuple, list):
            return _sequence, class_, tuple(map(self._constant, value))
        if class_ is dict:
            return _dict, tuple([(key, self._value(item)) for key, item in value.items()])
        if isinstance(value, (list, dict)):  # a subclass has its own methods, and may have changed
            items = value.items() if isinstance(value, dict) else value
            return _same, _Identity(value), self._constant(list(items))
        if not _is_fixed(value) if class_ is FunctionType else _is_namespace(value):
            return _node, self._number_of(value)
        return _same, _Identity(value)

    def _number_of(self, node: object) -> int:
        for at, known in enumerate(self.nodes):
            if known is node:
                return at
        self.nodes.append(node)
        return len(self.nodes) - 1


@functools.lru_cache(maxsize=_MOST_FROZEN)
def _freeze(descriptions: tuple[_Description, ...]) -> Any:
    nodes: list[Any] = [_empty_function(code) if code else SimpleNamespace() for code, *_ in descriptions]
    for node, (code, *contents) in zip(nodes, descriptions, strict=True):
        if code:
            _fill_function(nodes, node, *contents[1:])
        else:
            vars(node).update(_dict(nodes, *contents))
    return nodes[0]


def _empty_function(code: CodeType) -> FunctionType:
    return FunctionType(code, {}, closure=tuple(CellType() for _ in code.co_freevars))


def _fill_function(nodes: list[Any], function: Any, named: Any, cells: Any, last: Any, keywords: Any) -> None:
    function.__globals__.update(_dict(nodes, named))
    for at, value in _dict(nodes, cells or ()).items():
        function.__closure__[at].cell_contents = value
    function.__defaults__ = last and _sequence(nodes, tuple, last)
    function.__kwdefaults__ = keywords and _build(nodes, keywords)


def _build(nodes: list[Any], description: _Description) -> Any:
    return description[0](nodes, *description[1:])


def _plain(nodes: list[Any], class_: type, value: object) -> object:
    return value


def _number(nodes: list[Any], class_: Callable[[str], object], text: str) -> object:
    return class_(text)


def _same(nodes: list[Any], identity: _Identity, *contents: object) -> object:
    return identity.value


def _node(nodes: list[Any], number: int) -> object:
    return nodes[number]


def _passed(nodes: list[Any], index: int) -> object:
    return _compiler.passed(index)


def _array(nodes: list[Any], dtype: Any, shape: tuple[int, ...], data: bytes, is_scalar: bool) -> object:
    array = np.ndarray(shape, dtype, data)
    return array[()] if is_scalar else array


def _sequence(nodes: list[Any], class_: Any, items: tuple[_Description, ...]) -> Any:
    return class_(_build(nodes, item) for item in items)


def _dict(nodes: list[Any], items: tuple[tuple[Any, _Description], ...]) -> dict[Any, Any]:
    return {key: _build(nodes, item) for key, item in items}
