"""Importing this is fine. Using anything in it raises NotImplementedError."""

from typing import Any

from heddle.warp._absent import absent


def __getattr__(name: str) -> Any:
    return absent(f"sparse.{name}", "sparse matrices")
