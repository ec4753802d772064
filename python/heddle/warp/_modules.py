"""The kernels of one Python module: their options, and when they are compiled anew."""

from __future__ import annotations

import sys
import weakref
from types import FrameType
from typing import Any

from heddle.warp._options import DeterministicMode, review

DEFAULT_OPTIONS = {
    "fast_math": False,
    "fuse_fp": True,
    "mode": None,
    "lineinfo": False,
    "deterministic": DeterministicMode.NOT_GUARANTEED,
    "enable_backward": True,
    # These warn when they are turned on.
    "compile_time_trace": False,
    **dict.fromkeys(["cpu_compiler_flags", "extra_build_options"]),
    # These change no result.
    "block_dim": 256,
    "deterministic_max_records": 0,
    "max_unroll": 16,
    "strip_hash": False,
    **dict.fromkeys(["cuda_output", "default_grid_stride", "optimization_level"]),
    **dict.fromkeys(["enable_mathdx_fft", "enable_mathdx_gemm", "enable_mathdx_solver"]),
}


class _Options(dict[str, Any]):
    """A module's options. Programs also assign to its items, and that must reach the kernels."""

    def __init__(self, module: Module) -> None:
        from heddle.warp import config

        super().__init__(DEFAULT_OPTIONS, enable_backward=config.enable_backward)
        self._module = module

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # a copy belongs to no module

    def update(self, *args: Any, **named: Any) -> None:
        earlier, given = dict(self), dict(*args, **named)
        super().update(given)
        if self != earlier:
            self._module.mark_modified()
        review(f"the Warp module {self._module.name}", given, DEFAULT_OPTIONS)


class Module:
    """A group of kernels that share options. Give it to `wp.kernel` as its `module`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.options: dict[str, Any] = _Options(self)
        self._kernels: weakref.WeakSet[Any] = weakref.WeakSet()
        _all_modules.add(self)

    def mark_modified(self) -> None:
        """Each kernel reads its globals and functions again, at its next launch."""
        for kernel in list(self._kernels):
            kernel._renew()

    unload = mark_modified

    def load(self, *args: Any, **kwargs: Any) -> None:
        """Does nothing: each kernel is compiled at its first launch."""


_modules: dict[str, Module] = {}
_all_modules: weakref.WeakSet[Module] = weakref.WeakSet()  # also those of kernels with module="unique"


def renew_all_kernels(only_compiled: bool = False) -> None:
    for kernel in [kernel for module in list(_all_modules) for kernel in module._kernels]:
        if not only_compiled or kernel._plan[0]._argument_types():
            kernel._renew()


def get_module(name: str) -> Module:
    """What holds the options of the kernels in the Python module of this name. Any name has one."""
    return _modules.get(name) or _modules.setdefault(name, Module(name))


def _meant(module: Any, frame: FrameType) -> Module:
    if isinstance(module, Module):
        return module
    return get_module(getattr(module, "__name__", module) or frame.f_globals.get("__name__", ""))


def set_module_options(options: dict[str, Any], module: Any = None) -> None:
    """Changes options for a module's kernels, by default the caller's, from their next launch.

    `deterministic`, `enable_backward`, `fast_math`, `fuse_fp`, `lineinfo` and `mode` have an effect. Any
    other that could change a result warns.
    """
    _meant(module, sys._getframe(1)).options.update(options)


def get_module_options(module: Any = None) -> dict[str, Any]:
    """The options of a module, by default the caller's."""
    return _meant(module, sys._getframe(1)).options
