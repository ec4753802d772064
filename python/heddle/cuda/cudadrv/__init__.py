"""The names that programs import from numba.cuda.cudadrv."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("devicearray", "devices", "driver", "error", "runtime"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
