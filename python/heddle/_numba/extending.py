"""The part of numba.extending that needs no LLVM."""

from typing import Any


def register_jitable(function: Any = None, **options: Any) -> Any:
    """A kernel can call any Python function, so there is nothing to register."""
    return register_jitable if function is None else function
