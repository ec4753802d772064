"""Acts on a module once it is imported, without causing that import."""

from __future__ import annotations

import sys
from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    _Action = Callable[[ModuleType], None]

_actions: dict[str, _Action] = {}


def is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(package + ".")


def go_first(finder: Any) -> None:
    # An import may be walking this list, and is at the finder's place in it: what follows does not move.
    sys.meta_path[:] = [finder, *(other for other in sys.meta_path if other is not finder)]


def ask_the_others(finder: Any, name: str, path: Sequence[str] | None = None) -> ModuleSpec | None:
    for other in list(sys.meta_path):
        if other is not finder and hasattr(other, "find_spec") and (spec := other.find_spec(name, path)):
            return spec
    return None


class _LoadThenAct:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, loader: Any, action: _Action) -> None:
        self._loader, self._action = loader, action

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._action(module)


class _Watcher:
    def __init__(self) -> None:
        self.asking: set[str] = set()  # another finder may hand the name back to all of them

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = name
        while package and package not in _actions:
            package = package.rpartition(".")[0]
        if not package or name in self.asking:
            return None
        self.asking.add(name)
        try:
            spec = ask_the_others(self, name, path)
        finally:
            self.asking.discard(name)
        if spec and spec.loader:
            spec.loader = _LoadThenAct(spec.loader, _actions[package])  # type: ignore[assignment]
        return spec


_watcher = _Watcher()


def after_import(package: str, action: _Action) -> None:
    """Calls `action` with that module and with each below it: now if it is imported, and otherwise then."""
    if package in _actions:
        return
    _actions[package] = action
    go_first(_watcher)
    if sys.modules.get(package):
        for name in [
            name for name, module in sys.modules.copy().items() if module and is_within(name, package)
        ]:
            action(import_module(name))  # which waits, if another thread is still running the module
