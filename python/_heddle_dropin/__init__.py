"""The import finder behind heddle.dropin.

It lies outside the package because it loads as Python starts, and importing heddle imports NumPy: that would
slow every process, and come before a program's chance to set variables such as OMP_NUM_THREADS.
"""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec

from _heddle_dropin.fronts import FRONTS, NUMBA, Front, parse
from _heddle_dropin.remedies import explain_missing_names, keep_nvmath_from_llvm, remedy
from _heddle_dropin.watch import after_import, ask_the_others, go_first, is_within

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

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

# The fronts that are on. One cannot go off again, since the program may hold its modules.
chosen: set[Front] = set()


def _translate(name: str, table: dict[str, str]) -> str | None:
    prefix = max((prefix for prefix in table if is_within(name, prefix)), key=len, default=None)
    return None if prefix is None else table[prefix] + name[len(prefix) :]


class _Alias:
    """Loads a module by giving one of heddle's a second name, so that both names share every object."""

    def __init__(self, target: str, front: Front | None) -> None:
        self.target, self.front = target, front

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        # Returning the target from create_module instead would overwrite its __spec__.
        sys.modules[module.__name__] = target = import_module(self.target)
        if front := self.front:

            def explain_if_public(part: ModuleType) -> None:
                if "._" not in part.__name__:
                    explain_missing_names(part, front, chosen)

            explain_missing_names(target, front, chosen)
            if module.__name__ in front.modules:
                after_import(self.target, explain_if_public)  # for those that are reached as attributes


def _missing(name: str, advice: str) -> ModuleNotFoundError:
    return ModuleNotFoundError(f"No module named {name!r} under heddle's drop-in: {advice}", name=name)


def _alias(name: str, target: str, front: Front | None = None) -> ModuleSpec:
    """With no `front`, the module is part of the stand-in for numba."""
    from importlib.util import find_spec

    try:
        found = find_spec(target)
    except ModuleNotFoundError as error:
        if not is_within(target, error.name or ""):
            raise
        found = None
    if found is None:
        # Not None, which would let the next finder mix the real package in. numba-cuda's would also recurse.
        raise _missing(
            name, f"heddle does not have it\n{remedy(front, chosen)}" if front else "install numba"
        )
    is_package = found.submodule_search_locations is not None
    return ModuleSpec(name, _Alias(target, front), origin=found.origin, is_package=is_package)  # type: ignore[arg-type]


class _Finder:
    refusal = ""  # what is wrong with HEDDLE_DROP_IN

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith(_ROOTS):
            return None
        if name in _ROOTS:
            go_first(self)  # a .pth file that ran after ours may have put its own finder ahead
        for front in FRONTS:
            if part := _translate(name, front.modules):
                if front in chosen:
                    return _alias(name, part, front)
                if self.refusal:
                    raise ValueError(self.refusal)
                return None
        if NUMBA in chosen and (spec := self._find_the_rest_of_numba(name)):
            return spec
        if any(module.startswith(name + ".") for front in chosen for module in front.modules):
            return ask_the_others(self, name) or ModuleSpec(name, None, is_package=True)
        return None

    def _find_the_rest_of_numba(self, name: str) -> ModuleSpec | None:
        if name == "numba":
            real = ask_the_others(self, name)
            # With no origin it is only a folder of that name.
            return real if real and real.origin else _alias(name, STAND_IN[name])
        if name == "numba_cuda.numba":  # the real numba.cuda, by the path at which it is installed
            raise _missing(name, f"it cannot be loaded beside heddle's\n{remedy(NUMBA, chosen)}")
        standing_in = getattr(sys.modules.get("numba"), "__name__", None) == STAND_IN["numba"]
        part = _translate(name, STAND_IN)
        return _alias(name, part) if standing_in and part else None


_ROOTS = tuple({name.partition(".")[0] for front in FRONTS for name in front.modules})
_finder = _Finder()


def install(fronts: set[Front]) -> None:
    if loaded := sorted(name for front in fronts - chosen for name in front.modules if sys.modules.get(name)):
        raise RuntimeError(
            f"the real {loaded[0]} is already imported, and heddle cannot replace what came from it\n"
            "  hint: install the drop-in before that import, or start the program with `heddle run`"
        )
    chosen.update(fronts)
    go_first(_finder)
    if NUMBA in fronts:
        after_import("nvmath.device.common", lambda common: keep_nvmath_from_llvm(common, NUMBA, chosen))
        # This module takes heddle's array for numba's. A process imports it only on meeting one of numba's
        # objects, so the two ends of a connection would disagree about the format.
        after_import(
            "distributed.protocol.numba", lambda _: import_module("heddle._dask").register_serialisers()
        )


def asked_for() -> set[Front]:
    return parse(os.environ.get("HEDDLE_DROP_IN", ""), "HEDDLE_DROP_IN")


def is_refused() -> bool:
    """Whether HEDDLE_DROP_IN has a value that means nothing."""
    return bool(_finder.refusal)


def _say_if_heddle_was_unused() -> None:
    if chosen and "heddle" not in sys.modules and os.environ.get(PROFILED_PROCESS) == str(os.getpid()):
        *others, last = "heddle", *(next(iter(front.modules)) for front in FRONTS if front in chosen)
        print(f"heddle: the program imported none of {', '.join(others)} and {last}", file=sys.stderr)


def install_if_asked() -> None:
    if PROFILED_PROCESS in os.environ:
        import atexit

        atexit.unregister(_say_if_heddle_was_unused)
        atexit.register(_say_if_heddle_was_unused)
    try:
        fronts = asked_for()
    except ValueError as error:
        # Python would carry on after an error in heddle.pth, and the program would get the real packages.
        if not _finder.refusal:
            print(f"heddle: {error}", file=sys.stderr)
        _finder.refusal = str(error)
        go_first(_finder)
    else:
        if fronts:
            install(fronts)
