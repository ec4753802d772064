"""Makes `numba.cuda`, `cuda.core`, `cuda.compute` and `warp` import heddle, with no change to a program.

`heddle run` and HEDDLE_DROP_IN do this as Python starts. `install` does it from within a program.
"""

import os
import site
from collections.abc import Iterable

import _heddle_dropin
from _heddle_dropin.fronts import Front, parse, spell

__all__ = ["install", "is_installed"]


def install(*fronts: str | Iterable[str]) -> None:
    """Turn the drop-in on, for this process and for the Python processes that it starts.

    `fronts` names some of "numba", "cuda.core", "cuda.compute" and "warp", and by default is all. Those that
    are already on stay on. Raises RuntimeError if the real package of a new one has been imported.
    """
    _heddle_dropin.install(_named(fronts or ("all",), "install()"))
    _pass_to_children(_heddle_dropin.chosen)


def is_installed(*fronts: str | Iterable[str]) -> bool:
    """Whether the drop-in is on in this process: for all of `fronts`, or with none given, for any."""
    return _named(fronts, "is_installed()") <= _heddle_dropin.chosen and bool(_heddle_dropin.chosen)


def _named(fronts: Iterable[str | Iterable[str]], source: str) -> set[Front]:
    return parse(",".join(each if isinstance(each, str) else ",".join(each) for each in fronts), source)


def _python_reads_the_hook() -> bool:
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return any(os.path.exists(os.path.join(folder, "heddle.pth")) for folder in folders)


def _pass_to_children(fronts: set[Front]) -> None:
    os.environ["HEDDLE_DROP_IN"] = spell(fronts)
    if _python_reads_the_hook():
        return
    package = os.path.dirname(os.path.abspath(_heddle_dropin.__file__))
    startup, root = os.path.join(package, "startup"), os.path.dirname(package)
    given = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([startup, *given, root]))
