"""The import finder behind heddle.dropin.

It lies outside the package because it loads as Python starts, and importing heddle imports NumPy: that would
slow every process, and come before a program's chance to set variables such as OMP_NUM_THREADS.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

# Each row covers a module and all below it, and the longest match wins. A new front is one more row.
# numba reaches `target="cuda"` by importing numba.cuda.vectorizers, which the first row covers.
FRONTS = {
    "numba.cuda": "heddle.cuda",
    "numba.cuda.types": "heddle.types",
    "cuda.core": "heddle.core",
    "cuda.core.experimental": "heddle.core",
    "warp": "heddle.warp",
}

# These apply only where numba is not installed.
STAND_IN = {
    "numba": "heddle._numba",
    "numba.types": "heddle.types",
    "numba.core.types": "heddle.types",
    "numba.core.config": "heddle.cuda.core.config",
    "numba.core.errors": "heddle.cuda.core.errors",
    "numba.core.extending": "heddle.cuda.extending",
    "numba.extending": "heddle.cuda.extending",
    "numba.np": "heddle.cuda.np",
}

# `heddle profile` puts here the id of the process that must report even if it launches nothing.
PROFILED_PROCESS = "_HEDDLE_PROFILED_PROCESS"


def _is_within(name: str, package: str) -> bool:
    return name == package or name.startswith(package + ".")


def _translate(name: str, table: dict[str, str]) -> str | None:
    prefix = max((prefix for prefix in table if _is_within(name, prefix)), key=len, default=None)
    return None if prefix is None else table[prefix] + name[len(prefix) :]


class _Alias:
    """Loads a module by giving one of heddle's a second name, so that both names share every object."""

    def __init__(self, target: str) -> None:
        self.target = target

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Returning the target from create_module instead would overwrite its __spec__.
        sys.modules[module.__name__] = import_module(self.target)


def _alias(name: str, target: str) -> ModuleSpec:
    from importlib.util import find_spec

    try:
        found = find_spec(target)
    except ModuleNotFoundError as error:
        if not _is_within(target, error.name or ""):
            raise
        found = None
    if found is None:
        # Not None, which would let the next finder mix the real package in. numba-cuda's would also recurse.
        advice = "install numba" if _is_within(target, STAND_IN["numba"]) else "heddle does not have it"
        raise ModuleNotFoundError(f"No module named {name!r} under heddle's drop-in: {advice}", name=name)
    is_package = found.submodule_search_locations is not None
    return ModuleSpec(name, _Alias(target), origin=found.origin, is_package=is_package)  # type: ignore[arg-type]


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_ROOTS):
            return None
        if name in _ROOTS:
            self.go_first()  # a .pth file that ran after ours may have put its own finder ahead
        if front := _translate(name, FRONTS):
            return _alias(name, front)
        if name == "numba":
            real = self._ask_the_others(name)
            # With no origin it is only a folder of that name.
            return real if real and real.origin else _alias(name, STAND_IN[name])
        if name in _ROOTS:
            return self._ask_the_others(name) or ModuleSpec(name, None, is_package=True)
        standing_in = getattr(sys.modules.get("numba"), "__name__", None) == STAND_IN["numba"]
        if standing_in and (part := _translate(name, STAND_IN)):
            return _alias(name, part)
        return None

    def go_first(self) -> None:
        # An import may be walking this list, and is at our place in it: what follows us does not move.
        sys.meta_path[:] = [self, *(finder for finder in sys.meta_path if finder is not self)]

    def _ask_the_others(self, name: str) -> ModuleSpec | None:
        for finder in list(sys.meta_path):
            if finder is not self and hasattr(finder, "find_spec") and (spec := finder.find_spec(name, None)):
                return spec
        return None


_ROOTS = tuple({name.partition(".")[0] for name in FRONTS})
_finder = _Finder()


def is_installed() -> bool:
    return _finder in sys.meta_path


def install() -> None:
    if not is_installed():
        if loaded := [name for name in FRONTS if sys.modules.get(name)]:
            raise RuntimeError(
                f"the real {loaded[0]} is already imported, and heddle cannot replace what came from it\n"
                "  hint: install the drop-in before that import, or start the program with `heddle run`"
            )
    _finder.go_first()


def _say_if_heddle_was_unused() -> None:
    if "heddle" not in sys.modules and os.environ.get(PROFILED_PROCESS) == str(os.getpid()):
        print("heddle: the program imported none of heddle, numba.cuda, cuda.core and warp", file=sys.stderr)


def install_if_asked() -> None:
    if PROFILED_PROCESS in os.environ:
        import atexit

        atexit.unregister(_say_if_heddle_was_unused)
        atexit.register(_say_if_heddle_was_unused)
    value = os.environ.get("HEDDLE_DROP_IN", "")
    if value == "1":
        install()
    elif value not in ("", "0"):
        raise ValueError(f"HEDDLE_DROP_IN must be 0 or 1, not {value!r}")
