"""Says what to do when a program or a library asks a front for what only the real package has."""

from __future__ import annotations

import sys

from _heddle_dropin.fronts import Front, spell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType, ModuleType
    from typing import Any

_MACHINERY = ("importlib", "_frozen_importlib", "_frozen_importlib_external", "_heddle_dropin", "heddle")


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "__main__")).partition(".")[0]


def _asker() -> str:
    frame = sys._getframe()
    while frame.f_back and _package_of(frame) in _MACHINERY:
        frame = frame.f_back
    if _package_of(frame) == "__main__":
        return "the program"
    # A namespace such as `cuda` holds several libraries.
    is_namespace = not getattr(sys.modules.get(_package_of(frame)), "__file__", None)
    return ".".join(frame.f_globals["__name__"].split(".")[: 2 if is_namespace else 1])


def remedy(front: Front, chosen: set[Front], asker: str = "") -> str:
    rest = spell({other for other in chosen if other.name not in (front.name, front.built_on)})
    return (
        f"  hint: if {asker or _asker()} needs the real {front.package}, leave it out of the drop-in: "
        f"set HEDDLE_DROP_IN={rest}, or use `heddle run --drop-in={rest}`\n"
        f"  hint: your own code can still use heddle, with `{front.own_import}`"
    )


def _is_importing_a_name(frame: FrameType) -> bool:
    from opcode import opmap

    return frame.f_code.co_code[frame.f_lasti] == opmap["IMPORT_FROM"]


def explain_missing_names(module: ModuleType, front: Front, chosen: set[Front]) -> None:
    """Adds the remedy to the error for a name that one of the front's modules lacks."""
    own = vars(module).get("__getattr__")
    if getattr(own, "__module__", None) == __name__:
        return

    def find(name: str) -> Any:
        try:
            if own:
                return own(name)
            raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
        except (AttributeError, ImportError) as error:
            caller = sys._getframe().f_back
            if not caller or name.startswith("__") or _package_of(caller) in _MACHINERY:
                raise
            # `from ... import` would discard an AttributeError, but `hasattr` needs one.
            if isinstance(error, AttributeError) and _is_importing_a_name(caller):
                message = f"cannot import name {name!r} from {module.__name__!r} under heddle's drop-in"
                raise ImportError(f"{message}\n{remedy(front, chosen)}", name=module.__name__) from None
            error.add_note(remedy(front, chosen))
            raise

    vars(module)["__getattr__"] = find


def keep_nvmath_from_llvm(common: ModuleType, front: Front, chosen: set[Front]) -> None:
    """nvmath.device extends numba.cuda in LLVM IR if numba-cuda is installed, and so could not be imported.

    Told that numba-cuda is absent, it serves its other compilers as usual.
    """
    if vars(common).get("_HAS_NUMBA"):
        import warnings

        from heddle.errors import HeddleWarning

        vars(common)["_HAS_NUMBA"] = False
        message = (
            "under heddle's drop-in, numba.cuda's kernels cannot call nvmath.device, which is in LLVM IR"
        )
        warnings.warn(f"{message}\n{remedy(front, chosen, 'a kernel')}", HeddleWarning, stacklevel=1)
