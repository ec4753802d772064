"""Checks the options of `cuda.jit` and `cuda.compile`, and puts each in one form."""

from __future__ import annotations

from heddle import _core
from heddle.cuda.core import config

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# numba's own compiler needs these. Here every call is inlined, and every binary is cached.
_WITHOUT_EFFECT = ("inline", "forceinline", "cache", "lto", "nopython", "nogil", "_nrt", "no_cpython_wrapper")
# Programs share options between numba.jit and cuda.jit, and numba-cuda ignores these in a callee.
_FOR_THE_HOST = ("error_model", "forceobj", "locals", "looplift", "parallel", "target", "target_backend")
_FASTMATH_FLAGS = {"fast", "nnan", "ninf", "nsz", "arcp", "contract", "afn", "reassoc"}
_CARVEOUTS = {"default": -1, "maxl1": 0, "maxshared": 100}
_MOST_REGISTERS = 255


def as_integer(value: Any, name: str, least: int | None = None) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if least is not None and not least <= value < 2**31:
        raise ValueError(f"{name} must be from {least} to 2**31 - 1, got {value}")
    return int(value.__index__())


def _allows_approximation(fastmath: Any) -> bool:
    """numba also takes LLVM's flags. Our one switch is thrown only by the flag that permits everything."""
    if not isinstance(fastmath, (dict, set, frozenset, list, tuple)):
        return bool(fastmath)
    if unknown := set(fastmath) - _FASTMATH_FLAGS:
        raise ValueError(f"Unrecognized fastmath flags: {unknown}; they are {sorted(_FASTMATH_FLAGS)}")
    return bool(fastmath.get("fast")) if isinstance(fastmath, dict) else "fast" in fastmath


def _launch_bounds(given: Any) -> tuple[int, ...]:
    bounds = () if given is None else given if isinstance(given, (tuple, list)) else (given,)
    if len(bounds) > 3:
        raise ValueError(
            f"Got {len(bounds)} launch bounds: {given}\n  hint: they are the most threads in a block, the "
            "fewest blocks on a multiprocessor, and the most blocks in a cluster"
        )
    return tuple(as_integer(bound, "a launch bound", int(at == 0)) for at, bound in enumerate(bounds))


def _carveout(given: Any) -> int:
    if isinstance(given, str):
        if given.lower() not in _CARVEOUTS:
            raise ValueError(
                f"Invalid carveout value {given!r}: give a percentage, or one of {[*_CARVEOUTS]}"
            )
        return _CARVEOUTS[given.lower()]
    percent = -1 if given is None else as_integer(given, "shared_memory_carveout")
    if not -1 <= percent <= 100:
        raise ValueError(f"shared_memory_carveout must be between -1 and 100, got {given}")
    return percent


def _checking(check: bool | str | None, boundscheck: bool | None) -> bool | str | None:
    """numba's `boundscheck` asks about indices, so it does not stop a kernel that races on purpose."""
    if check == "allow-global-races" or (boundscheck and not check):
        return "allow-global-races"
    return None if check is None else bool(check)


def _choice_of_floats(weak_floats: Any) -> dict[str, bool]:
    """With no choice there is no entry, so that versions without the option can read the kernel's pickle."""
    if weak_floats not in (None, False, True):
        raise TypeError(f"weak_floats must be True, False or None, got {weak_floats!r}")
    return {} if weak_floats is None else {"weak_floats": bool(weak_floats)}


def _warn_of_conflicts(debug: bool, opt: bool, lineinfo: bool) -> None:
    if debug and opt:
        _core._warn(
            "NumbaInvalidConfigWarning",
            "debug=True with opt=True is not supported by CUDA's debugger, though exceptions are raised\n"
            "  hint: pass opt=False too",
        )
    if debug and lineinfo:
        _core._warn(
            "NumbaInvalidConfigWarning",
            "debug and lineinfo are mutually exclusive: debug already includes the line information",
        )


def warn_of_ignored(options: dict[str, Any], debug: bool = False) -> None:
    """These options of numba's CPU compiler would change what a function computes."""
    if options.get("locals"):
        _core._warn(
            "NumbaInvalidConfigWarning",
            "`locals` has no effect in a kernel\n  hint: convert the value instead, as in x = float32(x)",
        )
    if options.get("error_model") == "python" and not debug:
        _core._warn(
            "NumbaInvalidConfigWarning",
            "`error_model` has no effect in a kernel\n  hint: with debug=True a division by zero raises",
        )


def read(
    *,
    device: bool = False,
    debug: bool | None = None,
    opt: bool | None = None,
    lineinfo: bool = False,
    fastmath: Any = False,
    fma: bool = True,
    launch_bounds: Any = None,
    max_registers: int | None = None,
    shared_memory_carveout: int | str | None = None,
    check: bool | str | None = None,
    boundscheck: bool | None = None,
    weak_floats: bool | None = None,
    **others: Any,
) -> dict[str, Any]:
    from heddle.cuda import _settings

    for name in sorted(others.keys() - _WITHOUT_EFFECT - set(_FOR_THE_HOST)):
        complaint = f"jit() got an unexpected keyword argument {name!r}"
        if not device:
            raise TypeError(complaint)
        _core._warn("NumbaInvalidConfigWarning", f"{complaint}, which a device function ignores")
    if isinstance(device, (str, tuple, list)) or hasattr(device, "return_type"):
        _core._warn(
            "NumbaInvalidConfigWarning",
            f"jit's second argument is `device`, which should be True or False, but is {device!r}\n"
            "  hint: a signature, or a list of signatures, comes first",
        )
    debug = bool(_settings.read("CUDA_DEBUGINFO_DEFAULT") if debug is None else debug)
    opt = bool(config.OPT if opt is None else opt)
    _warn_of_conflicts(debug, opt, lineinfo)
    warn_of_ignored(others, debug)
    _settings.warn_of_unhonoured()
    return {
        "device": bool(device),
        "debug": debug,
        "opt": opt,
        "lineinfo": bool(lineinfo),
        "fastmath": _allows_approximation(fastmath),
        "fma": bool(fma),
        "check": _checking(check, boundscheck),
        "launch_bounds": _launch_bounds(launch_bounds),
        "max_registers": min(as_integer(max_registers or 0, "max_registers", 0), _MOST_REGISTERS),
        "shared_memory_carveout": _carveout(shared_memory_carveout),
        **_choice_of_floats(weak_floats),
    }
