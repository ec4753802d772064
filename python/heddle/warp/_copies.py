"""Copying and filling arrays, at once or as part of a graph."""

from __future__ import annotations

import functools
import operator
from typing import TYPE_CHECKING, Any

from heddle import _core
from heddle.warp import _memory
from heddle.warp._devices import Stream
from heddle.warp._types import as_element, layout_of, type_name, zero_of

if TYPE_CHECKING:
    from heddle.warp._arrays import array


@functools.cache
def _copying_kernels() -> tuple[Any, Any]:
    """A graph holds only launches, so in a capture these do the fills and the copies."""
    from heddle.library._warp.utilities import tid
    from heddle.warp._functions import kernel

    def fill_in(to: Any, value: Any) -> None:
        i, j, k, m = tid()
        to[(i, j, k, m)[: to.ndim]] = value

    def assign(to: Any, source: Any) -> None:
        i, j, k, m = tid()
        to[(i, j, k, m)[: to.ndim]] = source[(i, j, k, m)[: to.ndim]]

    return kernel(fill_in), kernel(assign)


def _item_of(dtype: Any, value: Any) -> Any:
    item = _memory.host_data(value, dtype)
    if item.ndim and item.tobytes() == item.flat[0].tobytes() * item.size:
        return item.reshape(-1)[0, ...]  # a device fills faster with one number
    return item


@functools.cache
def _zero(dtype: Any) -> tuple[Any, Any]:
    value = zero_of(dtype)
    return value, _item_of(dtype, value)


def fill(to: array, value: Any) -> None:
    value = as_element(to.dtype, value)
    _fill(to, value, _item_of(to.dtype, value))


def clear(to: array) -> None:
    _fill(to, *_zero(to.dtype))


def _fill(to: array, value: Any, item: Any) -> None:
    """`value` is for a kernel, and `item` is the same for NumPy or the device."""
    stream = to.device.stream
    if recorder := _core.get_recorder():
        from heddle.warp._recording import record_write

        whole = to, operator.attrgetter("_storage")
        record_write(recorder, whole, None, stream._native, lambda: _fill(to, value, item))
    elif stream.is_capturing:
        _core.launch(_copying_kernels()[0], to.shape, (to, value), stream=stream)
    elif to.device.is_cpu:
        to._storage[...] = item
        _core._note_write(to._storage)
    else:
        to._storage.setitem(..., item, stream._native)


def _window(dtype: Any, start: int, count: int | None, whole: array) -> array:
    """The part of an array, or of its gradient, that takes part in a copy. With no `count`, it is all."""
    whole = whole if whole.dtype is dtype else whole._viewed_as(dtype)
    return whole if count is None else (whole if whole.ndim == 1 else whole.flatten())[start : start + count]


def _count_of(dest: array, src: array, dest_offset: int, src_offset: int, count: int) -> int | None:
    if not (dest_offset or src_offset or count or dest.shape != src.shape):
        return None
    count = count or src.size - src_offset
    if (
        min(dest_offset, src_offset, count) < 0
        or src_offset + count > src.size
        or dest_offset + count > dest.size
    ):
        raise RuntimeError(
            f"cannot copy {count} items from {src_offset} of {src.size} to {dest_offset} of {dest.size}"
        )
    return count


def _transfer(dest: array, src: array, stream: Stream) -> None:
    if not stream.is_capturing:
        _memory.transfer(dest._storage, src._storage, stream)
    elif all(side.device is stream.device or side.pinned for side in (dest, src)):
        _core.launch(_copying_kernels()[1], dest.shape, (dest, src), stream=stream)
    else:
        raise RuntimeError(f"a graph on {stream.device} can copy only that device's arrays, and pinned ones")


def copy(
    dest: array,
    src: array,
    dest_offset: int = 0,
    src_offset: int = 0,
    count: int = 0,
    stream: Stream | None = None,
) -> None:
    """Copies `count` elements, or else all of `src`, between any two devices. The host need not wait.

    A tape records the copy. With no tape, if both have a `.grad`, that is copied too.
    """
    if any(getattr(side, "_form", None) != "array" for side in (dest, src)):
        raise RuntimeError("wp.copy takes two Warp arrays: use .assign() for other data")
    if layout_of(src.dtype).itemsize != layout_of(dest.dtype).itemsize:
        raise RuntimeError(
            f"cannot copy {type_name(src.dtype)} into {type_name(dest.dtype)}: their sizes differ"
        )
    length = _count_of(dest, src, dest_offset, src_offset, count)
    into, out_of = (functools.partial(_window, dest.dtype, at, length) for at in (dest_offset, src_offset))
    chosen = stream or (dest.device if dest.device.is_cuda else src.device).stream
    work = functools.partial(_transfer, into(dest), out_of(src), chosen)
    if recorder := _core.get_recorder():
        from heddle.warp._recording import record_write

        to, source = (dest, lambda whole: into(whole)._storage), (src, lambda whole: out_of(whole)._storage)
        record_write(recorder, to, source, chosen._native, work)
        return
    work()
    if src.grad is not None and dest.grad is not None:
        copy(dest.grad, src.grad, dest_offset, src_offset, count, stream)
