"""The API of cuda.core.utils."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from heddle.core._absent import absent
from heddle.core._memoryview import StridedMemoryView, args_viewable_as_strided_memory

if TYPE_CHECKING:
    from heddle.core._copy_options import CopyOptions, MemcpyOverlapMode, MemcpySrcAccessOrder, copy_batch
    from heddle.core._managed import discard_batch, discard_prefetch_batch, prefetch_batch

__all__ = [
    "CopyOptions",
    "MemcpyOverlapMode",
    "MemcpySrcAccessOrder",
    "StridedMemoryView",
    "args_viewable_as_strided_memory",
    "copy_batch",
    "discard_batch",
    "discard_prefetch_batch",
    "prefetch_batch",
]

FileStreamProgramCache = absent("program caches", "FileStreamProgramCache")
InMemoryProgramCache = absent("program caches", "InMemoryProgramCache")
ProgramCacheResource = absent("program caches", "ProgramCacheResource")
make_program_cache_key = absent("program caches", "make_program_cache_key")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    """Most programs want only the view, so the rest is imported on first use."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "_managed" if name.startswith(("discard", "prefetch")) else "_copy_options"
    return getattr(import_module(f"heddle.core.{module}"), name)
