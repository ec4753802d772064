"""The types of the algorithms' arguments, for annotations."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

from heddle.compute.iterators import IteratorBase
from heddle.compute.op import OpAdapter, OpKind
from heddle.compute.struct import _Struct

__all__ = ["DeviceArrayLike", "GpuStruct", "IteratorT", "Operator", "StreamLike"]


class DeviceArrayLike(Protocol):
    """A device array of any library."""

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...


class StreamLike(Protocol):
    """A stream of any library."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


GpuStruct = TypeVar("GpuStruct", bound=_Struct)
IteratorT = TypeVar("IteratorT", bound=IteratorBase)
Operator: TypeAlias = Callable[..., Any] | OpKind | OpAdapter

_Sequence: TypeAlias = DeviceArrayLike | IteratorBase
_Stream: TypeAlias = StreamLike | None
_Capabilities: TypeAlias = int | str | Sequence[Any] | None
