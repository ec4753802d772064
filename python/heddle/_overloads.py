"""The overloads that a program has registered, with heddle or with numba, and the choice of one for a call.

src/python/kernel/overloads.c asks, and only if this module or numba has been imported.
"""

import collections
import itertools
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from heddle import _static_types, types

# numba's targets that apply to a kernel, and how strongly.
_PRECEDENCE = {"cuda": 2, "CUDA": 2, "gpu": 1, "GPU": 1, "generic": 0}


def real_numba() -> ModuleType | None:
    numba = sys.modules.get("numba")
    return numba if getattr(numba, "__name__", None) == "numba" else None


def _codes_in(code: CodeType) -> list[CodeType]:
    return [
        code,
        *(inner for each in code.co_consts if isinstance(each, CodeType) for inner in _codes_in(each)),
    ]


def _named_by(function: Any, depth: int = 2) -> Iterator[Any]:
    """The globals and cells that it names: its own first, then those of inner functions, then of helpers."""
    from heddle._pickling import filled_cells

    if depth and isinstance(function, FunctionType):
        own, *inner = (
            [*map(function.__globals__.get, code.co_names)] for code in _codes_in(function.__code__)
        )
        own += [value for _, value in filled_cells(function)]
        yield from itertools.chain(own, *inner, *(_named_by(value, depth - 1) for value in own))


def _home(value: Any) -> str:
    if isinstance(value, ModuleType):
        return value.__name__
    return str((value if isinstance(value, type) else type(value)).__module__)


class Template:
    """One use of @overload: `choose` takes the types of the arguments, and returns a function or None."""

    def __init__(
        self, choose: Callable[..., Any], target: str, prefer_literal: bool, from_numba: bool
    ) -> None:
        self.choose, self.target, self.prefer_literal, self.from_numba = (
            choose,
            target,
            prefer_literal,
            from_numba,
        )
        self._answers: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        from heddle._pickling import portable

        return {**vars(self), "choose": portable(self.choose), "_answers": {}}

    @property
    def _speaks_numba(self) -> bool:
        """numba's types never equal ours, so a function gets the kind that it names first."""
        for value in _named_by(self.choose) if real_numba() else ():
            home = _home(value)
            if (
                home == "heddle.types"
                or home == "numba"
                or home.startswith(("numba.types", "numba.core.types"))
            ):
                return home != "heddle.types"
        return self.from_numba and bool(real_numba())

    def ask(self, args: tuple[types.Type, ...], names: tuple[str, ...]) -> Any:
        """The answer is kept, since the compiler knows a function by its identity."""
        if (args, names) not in self._answers:
            shown = [*map(_static_types.to_numba, args)] if self._speaks_numba else args
            first_named = len(args) - len(names)
            answer = self.choose(*shown[:first_named], **dict(zip(names, shown[first_named:], strict=True)))
            self._answers[args, names] = answer[1] if isinstance(answer, tuple) else answer
        return self._answers[args, names]


class Overloaded:
    def __init__(self, function: Any) -> None:
        self.function = function
        self.templates: list[Template] = []
        self.needs_llvm = False


# It only grows. The compiler finds a callee in it.
overloaded: list[Overloaded] = []
_by_identity: dict[int, Overloaded] = {}

# For each name: the type or class of types that has it, the overloaded function, and whether it is a method.
_members: dict[str, list[tuple[Any, Any, bool]]] = {}


def entry_for(function: Any) -> Overloaded:
    made = Overloaded(function)
    if _by_identity.setdefault(id(function), made) is made:
        overloaded.append(made)
    return _by_identity[id(function)]


def templates_of(function: Any) -> list[Template]:
    refresh()
    return _by_identity[id(function)].templates if id(function) in _by_identity else []


def add_member(owner: Any, name: str, function: Any, is_method: bool) -> None:
    _members.setdefault(name, []).append((owner, function, is_method))


def _is_the_programs(value: Any) -> bool:
    root = (getattr(value, "__module__", None) or "numba").partition(".")[0]
    return root not in ("numba", "numpy", "llvmlite") and root not in sys.stdlib_module_names


def _take_function(function: Any, templates: Any) -> None:
    for template in templates:
        choose = getattr(template, "_overload_func", None)
        if choose is None:
            defined = getattr(function, "_defn", function)  # that of an @intrinsic
            if isinstance(defined, FunctionType) and _is_the_programs(defined):
                entry_for(function).needs_llvm = True
        elif _is_the_programs(choose):
            target = template.metadata.get("target", "generic")
            entry_for(function).templates.append(Template(choose, target, template.prefer_literal, True))


_taken = {"globals": 0, "attributes": 0}
_taking = threading.RLock()  # or a second thread would go on without what the first is still taking


def _news(registry: Any, name: str) -> list[Any]:
    start, _taken[name] = _taken[name], len(getattr(registry, name))
    return list(getattr(registry, name)[start : _taken[name]])


def refresh() -> list[Overloaded]:
    """Takes in what has been registered with numba since the last call, leaving out numba's own."""
    if registry := getattr(sys.modules.get("numba.core.typing.templates"), "builtin_registry", None):
        with _taking:
            for function, type_ in _news(registry, "globals"):
                _take_function(function, getattr(type_, "templates", ()))
            for template in _news(registry, "attributes"):
                if _is_the_programs(getattr(template, "_overload_func", None)):
                    add_member(template.key, template._attr, template._overload_func, template.is_method)
    return overloaded


def find_member(type_: types.Type, name: str) -> tuple[Any, bool] | None:
    """The overloaded function that takes the object first, and whether it is a method."""
    for owner, function, is_method in reversed(_members.get(name, [])):
        plain: Any = _static_types.unliteral(type_)
        plain = _static_types.to_numba(plain) if _home(owner).startswith("numba.") else plain
        if isinstance(plain, owner) if isinstance(owner, type) else plain == owner:
            return function, is_method
    return None


def named_tuple_of(items: list[types.Type], name: str, fields: tuple[str, ...]) -> types.Type:
    """Kernels know a named tuple by its names, and an overload may ask for its class."""
    named = (value for entry in overloaded for each in entry.templates for value in _named_by(each.choose))
    classes = (value for value in named if isinstance(value, type) and value.__name__ == name)
    found = next((cls for cls in classes if getattr(cls, "_fields", None) == fields), None)
    return _static_types.tuple_of(items, found or collections.namedtuple(name, fields, rename=True))


def _is_refusal(error: Exception) -> bool:
    return any(cls.__name__ == "NumbaError" for cls in type(error).__mro__)


def choose(entry: Overloaded, arguments: types.Tuple, names: tuple[str, ...]) -> Any:
    """A function; or else a string, perhaps empty, with the reason that some overload gave for refusing."""
    literal, plain = arguments.types, tuple(map(_static_types.unliteral, arguments))
    usable = [template for template in entry.templates if template.target in _PRECEDENCE]
    reason = "" if usable else "it is overloaded only for the CPU"
    for template in sorted(usable, key=lambda template: -_PRECEDENCE[template.target]):
        for args in dict.fromkeys([literal, plain] if template.prefer_literal else [plain, literal]):
            try:
                if answer := template.ask(args, names):
                    return answer
            except Exception as error:
                if not _is_refusal(error):
                    raise
                reason = str(error)
    return reason
