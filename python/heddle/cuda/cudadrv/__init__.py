"""The names that programs import from numba.cuda.cudadrv."""

from importlib import import_module, util
from typing import Any


def __dir__() -> list[str]:
    from heddle._submodules import public_submodules

    return sorted({*globals(), *public_submodules(__name__)})


def __getattr__(name: str) -> Any:
    if name.startswith("_") or not name.isidentifier() or not util.find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
