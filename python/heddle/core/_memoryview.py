"""StridedMemoryView. Its constructors and attributes are in C; here is what needs a layout."""

from __future__ import annotations

import functools
import operator
import warnings
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Self, SupportsInt, TypeVar

import numpy as np

from heddle import _core
from heddle.core import _copy
from heddle.core._memory import Buffer, MemoryResource
from heddle.core._stream import as_stream

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from heddle.core._layout import _StridedLayout
    from heddle.core._tensor_map import TensorMapDescriptor, TensorMapDescriptorOptions

_Result = TypeVar("_Result")


@functools.cache
def _layout_class() -> type[_StridedLayout]:
    """Most views never need one, so it is imported on first use."""
    from heddle.core._layout import _StridedLayout

    return _StridedLayout


class StridedMemoryView(_core.StridedView):
    """Where an array's elements lie, whichever library owns it. It keeps that array alive."""

    __slots__ = ()
    __c_dlpack_exchange_api__ = _core.StridedView.__dlpack_c_exchange_api__

    def __new__(cls, obj: object = None, stream_ptr: SupportsInt | None = None) -> Self:
        message = "calling StridedMemoryView is deprecated: use from_any_interface() or its siblings"
        warnings.warn(message, DeprecationWarning, stacklevel=2)
        if obj is not None:
            return cls.from_any_interface(obj, stream_ptr)
        nothing = np.empty(0, np.int8)
        return cls.from_dlpack(nothing)._derive(None, 0, nothing.shape, None, nothing.dtype, True, False)

    @classmethod
    def from_buffer(
        cls,
        buffer: Buffer,
        shape: Iterable[int],
        strides: Iterable[int] | None = None,
        *,
        itemsize: int | None = None,
        dtype: DTypeLike | None = None,
        is_readonly: bool = False,
    ) -> Self:
        """A view that starts at the buffer's first byte. `strides` count items. No stream is ordered."""
        if not isinstance(buffer, Buffer):
            raise TypeError(f"expected a Buffer, not a {type(buffer).__name__}")
        if itemsize is None:
            if dtype is None:
                raise ValueError("Either itemsize or dtype must be specified")
            itemsize = np.dtype(dtype).itemsize
        layout = _layout_class()(shape, strides, itemsize)
        return cls.from_dlpack(buffer, -1)._with(layout, dtype, is_readonly)

    def view(self, layout: _StridedLayout | None = None, dtype: DTypeLike | None = None) -> Self:
        """The same memory, with another layout or another dtype. It must lie inside what was exported."""
        if layout is None and dtype is None:
            return self
        layout = self._layout if layout is None else layout
        if not isinstance(layout, _layout_class()):
            raise TypeError(f"expected a layout, not a {type(layout).__name__}")
        return self._with(layout, self._item_dtype if dtype is None and not self._untyped else dtype)

    def _with(self, layout: _StridedLayout, dtype: DTypeLike | None, readonly: bool = False) -> Self:
        item = np.dtype(f"V{layout.itemsize}" if dtype is None else dtype)
        if item.itemsize != layout.itemsize:
            raise ValueError(f"itemsize ({layout.itemsize}) does not match dtype.itemsize ({item.itemsize})")
        if item.subdtype:
            raise TypeError(f"the dtype {item} has axes of its own: put them in the shape")
        root = self._root or self
        (start, end), (lowest, highest) = _extent(layout), _extent(root._layout)
        if layout.volume and start < lowest:
            raise ValueError(
                f"the layout reaches {lowest - start} bytes before the memory, to a negative offset"
            )
        if layout.volume and end > highest:
            raise ValueError(f"the memory is too small. Expected at least {end} bytes, got {highest} bytes.")
        offset = layout.slice_offset_in_bytes - self._layout.slice_offset_in_bytes
        result = self._derive(
            self.exporting_obj, offset, layout.shape, layout.strides_in_bytes, item, dtype is None, readonly
        )
        result._root, result._known_layout = root, layout
        return result

    @property
    def _layout(self) -> _StridedLayout:
        if self._known_layout is None:
            if self.exporting_obj is None:
                raise ValueError("Cannot infer layout: this StridedMemoryView views nothing")
            self._known_layout = _layout_class()(self.shape, self.strides, self._item_dtype.itemsize)
        layout: _StridedLayout = self._known_layout
        return layout

    def copy_from(
        self,
        other: StridedMemoryView,
        stream: object,
        allocator: MemoryResource | None = None,
        blocking: bool | None = None,
    ) -> None:
        """Copy `other`, which has the same dtype and broadcasts to this shape, on `stream`.

        Any two layouts and any two places will do, and they may overlap. By default the host waits unless
        both sides are on devices. Scratch memory comes from heddle's pool, not from `allocator`.
        """
        _transfer("copy_from", self, other, stream, blocking)

    def copy_to(
        self,
        other: StridedMemoryView,
        stream: object = None,
        allocator: MemoryResource | None = None,
        blocking: bool | None = None,
    ) -> None:
        """The same as `other.copy_from(self, ...)`."""
        _transfer("copy_to", other, self, stream, blocking)

    def as_tensor_map(
        self,
        box_dim: tuple[int, ...] | None = None,
        *,
        options: TensorMapDescriptorOptions | None = None,
        **fields: Any,
    ) -> TensorMapDescriptor:
        """A descriptor of the view's tiles. Give `options`, or else their fields."""
        from heddle.core._tensor_map import TensorMapDescriptor, TensorMapDescriptorOptions
        from heddle.core._utils.cuda_utils import as_options

        given = {name: value for name, value in {"box_dim": box_dim, **fields}.items() if value is not None}
        if given and options is not None:
            raise TypeError(f"options and {', '.join(given)} cannot be both specified")
        return TensorMapDescriptor._create(self, as_options(TensorMapDescriptorOptions, options or given))

    def __repr__(self) -> str:
        return (
            f"StridedMemoryView(ptr={self.ptr}, shape={self.shape}, strides={self.strides}, "
            f"dtype={None if self._untyped else self._item_dtype}, device_id={self.device_id}, "
            f"is_device_accessible={self.is_device_accessible}, readonly={self.readonly}, "
            f"exporting_obj=<{type(self.exporting_obj).__name__}>)"
        )


def _extent(layout: _StridedLayout) -> tuple[int, int]:
    low, high = layout.offset_bounds
    return low * layout.itemsize, (high + 1) * layout.itemsize


def _is_raw(dtype: np.dtype[Any]) -> bool:
    return dtype.type is np.void and dtype.fields is None


def _transfer(
    name: str, to: StridedMemoryView, source: StridedMemoryView, stream: object, blocking: bool | None
) -> None:
    if stream is None:
        raise NotImplementedError(f"{name} has no default stream: give one, such as Device().default_stream")
    for view in (to, source):
        if not isinstance(view, StridedMemoryView):
            raise TypeError(f"{name} needs a StridedMemoryView, not a {type(view).__name__}")
    if to.readonly:
        raise ValueError("the destination is read-only")
    wanted, given = to._item_dtype, source._item_dtype
    if wanted != given and not (wanted.itemsize == given.itemsize and (_is_raw(wanted) or _is_raw(given))):
        raise TypeError(f"incompatible dtype: cannot copy {given} into {wanted}")
    if source.shape != to.shape or wanted != given:
        source = source._with(source._layout.broadcast_to(to.shape), wanted)
    queue, arrays = as_stream(stream), (to._heddle_array, source._heddle_array)
    waits = any(map(_copy.is_on_host, arrays)) if blocking is None else blocking
    (_copy.copy_and_wait if waits else _copy.copy)(*arrays, queue)


class _StridedMemoryViewProxy:
    """An argument that becomes a view once the function has a stream to give."""

    __slots__ = ("obj",)

    def __init__(self, obj: object) -> None:
        self.obj = obj

    def view(self, stream_ptr: SupportsInt | None = None) -> StridedMemoryView:
        return StridedMemoryView.from_any_interface(self.obj, stream_ptr)


def args_viewable_as_strided_memory(
    arg_indices: Iterable[int],
) -> Callable[[Callable[..., _Result]], Callable[..., _Result]]:
    """A decorator, after which those positional arguments have one method: `view(stream_ptr)`."""
    indices = set(map(operator.index, arg_indices))

    def decorate(function: Callable[..., _Result]) -> Callable[..., _Result]:
        @functools.wraps(function)
        def wrapper(*args: object, **kwargs: object) -> _Result:
            proxied = list(args)
            for index in indices:
                if not -len(args) <= index < len(args):
                    raise TypeError(f"{function.__name__}() must be given argument {index} by position")
                proxied[index] = _StridedMemoryViewProxy(args[index])
            return function(*proxied, **kwargs)

        return wrapper

    return decorate


view_as_cai = StridedMemoryView.from_cuda_array_interface
view_as_array_interface = StridedMemoryView.from_array_interface


def __getattr__(name: str) -> Any:
    """`bfloat16` is ml_dtypes' type, or None. That package is slow to import, and seldom needed."""
    if name != "bfloat16":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        globals()[name] = __import__("ml_dtypes").bfloat16
    except ImportError:
        globals()[name] = None
    return globals()[name]
