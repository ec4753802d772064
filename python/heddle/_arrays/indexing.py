"""Reads and writes the elements of a device array that masks and arrays of integers pick."""

import functools
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from heddle import _algorithms, _core
from heddle._arrays import keys, work
from heddle._arrays.keys import Key, Selection
from heddle._grad.arrays import native_stream
from heddle._ufunc.ufunc import Ufunc
from heddle.library import _elementwise, _picking

_WIDEST_WORD = 8
_copy = Ufunc(_elementwise.same, (), None, "parallel", None, work.OPTIONS)


def _is_plain(dtype: np.dtype[Any]) -> bool:
    return dtype.isnative and (
        dtype.char in "?efdFD" or dtype.kind in "iu" or dtype.type.__name__ == "bfloat16"
    )


def _plain_parts(array: Any) -> Iterator[Any]:
    """Views with dtypes that kernels have, which together hold the elements but not a record's gaps."""
    dtype = array.dtype
    if dtype.names:
        for name in dtype.names:
            yield from _plain_parts(array[name])
    elif _is_plain(dtype):
        yield array
    elif dtype.itemsize:
        yield array[..., None].view(f"u{math.gcd(dtype.itemsize, _WIDEST_WORD)}")


def _merged(array: Any, lead: int, middle: int) -> Any:
    """A view with at most one axis on each side of the `middle` ones. Raises ValueError if there is none."""
    before, after = array.shape[:lead], array.shape[lead + middle :]
    sides = [(math.prod(side),) if side else () for side in (before, after)]
    return array.reshape(sides[0] + array.shape[lead : lead + middle] + sides[1], copy=False)


def _pairs(selection: Selection, picked: Any) -> Iterator[tuple[Any, Any, int]]:
    """Each part of the view, with that of the picked elements and their `lead`. Fewer axes save divisions."""
    lead, width = selection.lead, len(selection.picks)
    for whole, part in zip(_plain_parts(selection.view), _plain_parts(picked), strict=True):
        pair = whole, part, lead
        if lead > 1 or part.ndim > lead + 2:
            with suppress(ValueError):
                pair = _merged(whole, lead, width), _merged(part, lead, 1), min(lead, 1)
        yield pair


def _launch_checking(kernel: work.Kernel, count: int, selection: Selection, *args: Any) -> None:
    """A kernel cannot say which index is out of bounds, so the host then finds it."""
    try:
        kernel(count, selection.view.stream, *args)
    except IndexError:
        for picks, axis, length in zip(selection.picks, selection.axes, selection.lengths, strict=True):
            try:
                keys.check_bounds(picks.copy_to_host(), axis, length)
            except IndexError as error:
                raise error from None
        raise


@functools.cache
def _gather_kernel(lead: int, checks: bool) -> work.Kernel:
    def gather(out: Any, source: Any, picks: Any) -> None:
        _picking.gather(out, source, picks, lead, checks)

    return work.Kernel(gather, raises=checks)


def read(selection: Selection) -> Any:
    """The picked elements, with one axis in place of the indexed ones."""
    view, picks = selection.view, selection.picks
    out = work.new(selection.around(picks[0].shape), view.dtype, view)
    for source, part, lead in _pairs(selection, out):
        _launch_checking(
            _gather_kernel(lead, not selection.is_checked), part.size, selection, part, source, picks
        )
    return out


def _compress(source: Any, mask: Any, dtype: Any) -> Any:
    """The items of `source`, an array or an iterator, at which the mask is true. No tape sees this."""
    out = work.new((int(mask.sum()),), dtype, mask)
    if out.size:
        count = work.new((1,), np.int64, mask)
        work.find_positions(_algorithms.select, source, out, count, mask.size, flags=mask, stream=mask.stream)
    return out


def nonzero(a: Any) -> tuple[Any, ...]:
    """The positions of the elements that are not zero, as an array for each axis. It waits for the count."""
    if not a.ndim:
        raise ValueError("nonzero() needs an array with at least one axis")
    rest, positions = _compress((_elementwise.same, a.size), a.astype(bool, copy=False), np.int64), []
    for length in a.shape[:0:-1]:
        rest, position = divmod(rest, length)
        positions.append(position)
    return rest, *positions[::-1]


def _is_compression(key: Key) -> bool:
    """Whether a mask on the device picks single numbers, so that their positions need not be listed."""
    mask = key.lone_mask
    is_whole = isinstance(mask, _core.DeviceNDArray) and mask.ndim == key.view.ndim
    return is_whole and _is_plain(key.view.dtype) and not work.is_taped()


def _is_view(key: Key) -> bool:
    """An integer on the device, such as argmax() gives, picks a view, as that of NumPy does."""
    are_integers = all(not each.ndim and each.dtype != bool for each in key.arrays)
    has_axes = len(key.arrays) < key.view.ndim
    return (
        are_integers
        and has_axes
        and not _core.goes_into_graph(native_stream(key.view.stream, key.view._device_id))
    )


def _gather(array: Any, *items: Any) -> Any:
    key = keys.read_key(array, list(items))
    if _is_view(key):
        return array[tuple(int(item) if isinstance(item, _core.DeviceNDArray) else item for item in items)]
    if _is_compression(key):
        return _compress(key.view, work.placed(key.lone_mask, key.view), key.view.dtype)
    selection = keys.select(key)
    return read(selection).reshape(selection.around(selection.picked_shape))


def gather(array: Any, key: Any) -> Any:
    """array[key]"""
    return _core._call_beside(_gather, array, *keys.read_items(key))


@functools.cache
def _claim_kernel(raises: bool) -> work.Kernel:
    return work.Kernel(_picking.claim, raises)


@functools.cache
def _scatter_kernel(lead: int) -> work.Kernel:
    def scatter(target: Any, values: Any, picks: Any, owners: Any) -> None:
        _picking.scatter(target, values, picks, owners, lead)

    return work.Kernel(scatter)


def _new_owners(selection: Selection) -> Any:
    """A slot for each element, or if few are picked, a hash table that is at most half full."""
    count = len(selection.picks[0])
    slots = min(math.prod(selection.lengths), 2 << count.bit_length())
    dtype = np.int32 if count <= np.iinfo(np.int32).max else np.int64
    return work.new((slots,), dtype, selection.view)._store(_picking.FREE)


def write(selection: Selection, values: Any, is_uniform: bool = False) -> None:
    """Stores `values`, which are shaped as `read` gives them. Of several for one element, the last stays.

    `is_uniform` says that it does not matter which of those stays.
    """
    view = selection.view
    picks = tuple(each.copy() if view._overlaps(each) else each for each in selection.picks)
    owners = None if is_uniform or selection.is_distinct else _new_owners(selection)
    if owners is not None or not selection.is_checked:
        kernel = _claim_kernel(not selection.is_checked)
        _launch_checking(kernel, len(picks[0]), selection, owners, picks, selection.lengths)
    for target, part, lead in _pairs(selection, values):
        _scatter_kernel(lead)(part.size, view.stream, target, part, picks, owners)


def _fitted(value: Any, shape: tuple[int, ...]) -> Any:
    """As in NumPy, the value may have more axes than its place, if their length is 1."""
    extra = max(value.ndim - len(shape), 0)
    if extra and set(value.shape[:extra]) == {1}:
        value = value.reshape(value.shape[extra:])
    return work.broadcast(value, shape)


def _write_where(key: Key, value: Any) -> bool:
    """If all that the key's lone mask picks gets the same value, stores that without counting them."""
    view, mask = key.view, key.lone_mask
    after = 0 if mask is None else view.ndim - key.lead - mask.ndim
    if mask is None or (value.ndim > after and value.shape[-after - 1] != 1):
        return False
    value = _fitted(value, (*view.shape[: key.lead], 1, *view.shape[view.ndim - after :]))
    value = value[(slice(None),) * key.lead + (None,) * (mask.ndim - 1)]
    mask = mask.copy() if view._overlaps(mask) else work.placed(mask, view)
    for target, part in zip(_plain_parts(view), _plain_parts(value), strict=True):
        where = mask[(..., *(None,) * (target.ndim - key.lead - mask.ndim))]
        _copy(part, target, where=where, stream=view.stream)
    return True


def _scatter(array: Any, value: Any, *items: Any) -> None:
    key, is_on_host = keys.read_key(array, list(items)), not isinstance(value, _core.DeviceNDArray)
    if hasattr(value, "shape") and not isinstance(value, np.generic):
        value = work.placed(value, array, array.dtype)
    else:
        shape = () if np.isscalar(value) else np.array(value, array.dtype).shape
        value = work.new(shape, array.dtype, array)._store(value)
    value = value.copy() if array._overlaps(value) else value
    if not _write_where(key, value):
        selection = keys.select(key)
        values = _fitted(value, selection.around(selection.picked_shape))
        write(
            selection,
            values.reshape(selection.around(selection.picks[0].shape)),
            is_on_host and value.size == 1,
        )


def scatter(array: Any, key: Any, value: Any) -> None:
    """array[key] = value"""
    if not array.flags["WRITEABLE"]:
        raise ValueError("assignment destination is read-only")
    if isinstance(value, _core.DeviceRecord):
        value = value.copy_to_host()
    value = work.as_array(value) if hasattr(value, "shape") and not isinstance(value, np.generic) else value
    _core._call_beside(_scatter, array, value, *keys.read_items(key))
