"""The names in `cuda` that mean something only inside a kernel.

The compiler knows each by its `_heddle_builtin`, so it may be reached under any name.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class _Intrinsic:
    def __init__(self, name: str, doc: str) -> None:
        self._heddle_builtin = f"cuda.{name}"
        self.__doc__ = doc

    def __repr__(self) -> str:
        return f"<{self._heddle_builtin}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(
            f"{self._heddle_builtin} cannot be called from host code: use it in a function under @cuda.jit"
        )


class _Namespace:
    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, name: str, doc: str, **member_docs: str) -> None:
        self._heddle_namespace = f"cuda.{name}"
        self.__doc__ = doc
        for member, member_doc in member_docs.items():
            setattr(self, member, _Intrinsic(f"{name}.{member}", member_doc))

    def __repr__(self) -> str:
        return f"<{self._heddle_namespace}>"


def _triple(name: str, doc: str) -> _Namespace:
    return _Namespace(name, f"{doc} It has the int32 attributes x, y and z.", x=doc, y=doc, z=doc)


threadIdx = _triple("threadIdx", "The thread's position in its block.")
blockIdx = _triple("blockIdx", "The block's position in the grid.")
blockDim = _triple("blockDim", "The size of a block, in threads.")
gridDim = _triple("gridDim", "The size of the grid, in blocks.")

grid = _Intrinsic("grid", "grid(ndim): the thread's position in the grid, as an int64 or a tuple of 2 or 3.")
gridsize = _Intrinsic("gridsize", "gridsize(ndim): the grid's size in threads, in the same form as grid().")
syncthreads = _Intrinsic("syncthreads", "syncthreads(): waits for the block's threads, and their writes.")

shared = _Namespace(
    "shared",
    "Memory that the threads of a block have in common.",
    array="array(shape, dtype): a block's array of a constant shape. The shape 0 gives the dynamic one.",
)
local = _Namespace(
    "local",
    "Memory that each thread has to itself.",
    array="array(shape, dtype): a thread's array of a constant shape.",
)
atomic = _Namespace(
    "atomic",
    "Changes to an array's element that no other thread can come between.",
    add="add(ary, idx, val): adds val to ary[idx], and returns what was there before.",
)
