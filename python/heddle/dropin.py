"""Makes `numba.cuda`, `cuda.core` and `warp` import heddle's fronts, so that a program runs unchanged.

`heddle run` and HEDDLE_DROP_IN=1 do this as Python starts. `install` does it from within a program.
"""

import os
import site

import _heddle_dropin

__all__ = ["install", "is_installed"]


def install() -> None:
    """Turn the drop-in on, for this process and for the Python processes that it starts.

    Raises RuntimeError if the real numba.cuda, cuda.core or warp has been imported.
    """
    _heddle_dropin.install()
    _pass_to_children()


def is_installed() -> bool:
    """Whether the drop-in is on in this process."""
    return _heddle_dropin.is_installed()


def _python_reads_the_hook() -> bool:
    folders = [*site.getsitepackages(), *([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    return any(os.path.exists(os.path.join(folder, "heddle.pth")) for folder in folders)


def _pass_to_children() -> None:
    os.environ["HEDDLE_DROP_IN"] = "1"
    if _python_reads_the_hook():
        return
    package = os.path.dirname(os.path.abspath(_heddle_dropin.__file__))
    startup, root = os.path.join(package, "startup"), os.path.dirname(package)
    given = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([startup, *given, root]))
