"""The kernels of one Python module: their options, and when they are compiled anew."""

from __future__ import annotations

import sys
import weakref
from types import FrameType
from typing import Any

_OPTIONS = {"fast_math": False, "fuse_fp": True, "mode": None, "lineinfo": False, "enable_backward": True}


class Module:
    def __init__(self, name: str) -> None:
        self.name = name
        self.options: dict[str, Any] = dict(_OPTIONS)
        self._kernels: weakref.WeakSet[Any] = weakref.WeakSet()

    def mark_modified(self) -> None:
        """Each kernel reads its globals and functions again, at its next launch."""
        for kernel in list(self._kernels):
            kernel._renew()

    unload = mark_modified

    def load(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing: each kernel is compiled at its first launch."""


_modules: dict[str, Module] = {}


def get_module(name: str) -> Module:
    """What holds the options of the kernels in the Python module of this name. Any name has one."""
    return _modules.get(name) or _modules.setdefault(name, Module(name))


def _meant(module: Any, frame: FrameType) -> Module:
    if isinstance(module, Module):
        return module
    return get_module(getattr(module, "__name__", module) or frame.f_globals.get("__name__", ""))


def set_module_options(options: dict[str, Any], module: Any = None) -> None:
    """Changes options for a module's kernels, by default the caller's, from their next launch.

    Only `fast_math`, `fuse_fp`, `lineinfo` and `mode` have an effect.
    """
    meant = _meant(module, sys._getframe(1))
    if meant.options | options != meant.options:
        meant.options.update(options)
        meant.mark_modified()


def get_module_options(module: Any = None) -> dict[str, Any]:
    """The options of a module, by default the caller's. Change them only with `set_module_options`."""
    return _meant(module, sys._getframe(1)).options
