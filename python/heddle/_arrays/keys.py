"""NumPy's rules for a key that holds masks or arrays of integers. The indexed array may be NumPy's too."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from heddle._arrays import work

_WHOLE = slice(None)


class Selection(NamedTuple):
    """`view` has `lead` kept axes, then one axis for each of `picks`, and then more kept axes."""

    view: Any
    lead: int
    picks: tuple[Any, ...]  # flat arrays of integers, of one length, beside `view`
    picked_shape: tuple[int, ...]  # the shape that the key's arrays broadcast to
    axes: tuple[int, ...]  # the numbers that the indexed axes had, for messages
    is_checked: bool  # every index is known to be in bounds
    is_distinct: bool = False  # no element is picked twice

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(self.view.shape[self.lead : self.lead + len(self.picks)])

    def around(self, middle: tuple[int, ...]) -> tuple[int, ...]:
        """The view's shape, with `middle` in place of the indexed axes."""
        return (*self.view.shape[: self.lead], *middle, *self.view.shape[self.lead + len(self.picks) :])


class Key(NamedTuple):
    """A key whose slices and integers have been applied. Its arrays index `view` from the axis `lead` on."""

    view: Any
    lead: int
    arrays: tuple[Any, ...]
    axes: tuple[int, ...]  # as in a Selection

    @property
    def lone_mask(self) -> Any:
        return self.arrays[0] if len(self.arrays) == 1 and _is_mask(self.arrays[0]) else None


def _is_mask(item: Any) -> bool:
    return _is_array(item) and item.dtype == bool


def _is_array(item: Any) -> bool:
    return not (item is None or item is ... or isinstance(item, (int, slice)))


def _read_item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    if hasattr(item, "__index__") and not hasattr(item, "dtype") and not isinstance(item, bool):
        return operator.index(item)
    array = work.as_array(item)
    if not array.size and not hasattr(item, "dtype"):
        array = array.astype(np.int64)
    if array.dtype.kind not in "biu":
        given = f"an array of {array.dtype}" if array.ndim else f"a {type(item).__name__}"
        raise IndexError(
            f"an index holds integers, slices, ..., None, masks and arrays of integers, not {given}"
        )
    is_integer = isinstance(array, np.ndarray) and not array.ndim and array.dtype != bool
    return int(array) if is_integer else array


def read_items(key: Any) -> list[Any]:
    """The key's items, of which each is None, `...`, a slice, an int, a device array or NumPy's."""
    return [_read_item(item) for item in (key if isinstance(key, tuple) else (key,))]


def _width(item: Any) -> int:
    """How many axes the item indexes."""
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


def _count_skipped(items: list[Any], ndim: int) -> int:
    indexed = sum(map(_width, items))
    if sum(item is ... for item in items) > 1:
        raise IndexError("an index can have only one ellipsis (...)")
    if indexed > ndim:
        raise IndexError(f"too many indices: {indexed}, for an array with ndim {ndim}")
    return ndim - indexed


def _check_mask(mask: Any, shape: tuple[int, ...], first: int) -> None:
    for axis, length in enumerate(mask.shape, first):
        if length != shape[axis] and length:  # NumPy lets an empty mask pass
            raise IndexError(f"the mask has the length {length} on axis {axis}, whose size is {shape[axis]}")


def _plain_items(item: Any, width: int) -> list[Any]:
    """What leaves the item's axes in a view. A mask with no axes indexes a new one."""
    if _is_mask(item):
        return [slice(length) for length in item.shape] or [None]
    return [_WHOLE] * width if item is ... or _is_array(item) else [item]


def read_key(array: Any, items: list[Any]) -> Key:
    """If a slice stands between the key's arrays and integers, their axes go first, as in NumPy."""
    skipped, plain, arrays = _count_skipped(items, array.ndim), [], []
    axes: list[int] = []  # that the arrays index, as the array numbers them
    indexed: list[int] = []  # the same, as the view numbers them
    axis = kept = 0
    for item in items:
        width = skipped if item is ... else _width(item)
        pieces = _plain_items(item, width)
        if _is_mask(item):
            _check_mask(item, array.shape, axis)
        if _is_array(item):
            arrays.append(item[None] if _is_mask(item) and not item.ndim else item)
            indexed += range(kept, kept + len(pieces))
            axes += range(axis, axis + len(pieces))
        plain += pieces
        axis, kept = axis + width, kept + len(pieces) * (not isinstance(item, int))
    view = array[(*plain, ...)]
    places = [at for at, item in enumerate(items) if isinstance(item, int) or _is_array(item)]
    if indexed and places[-1] - places[0] < len(places):
        return Key(view, indexed[0], tuple(arrays), tuple(axes))
    others = (axis for axis in range(view.ndim) if axis not in indexed)
    return Key(view.transpose(*indexed, *others), 0, tuple(arrays), tuple(axes))


def check_bounds(indices: np.ndarray[Any, Any], axis: int, length: int) -> None:
    indices = indices.astype(np.int64, copy=False)
    if indices.size and not -length <= indices.min() <= indices.max() < length:
        first = indices[(indices < -length) | (indices >= length)][0]
        raise IndexError(f"index {first} is out of bounds for axis {axis} with size {length}")


def _joined(key: Key) -> Key:
    """Makes one axis of those that a lone mask indexes, where a view allows it."""
    mask, shape = key.lone_mask, key.view.shape
    if mask is None or mask.ndim == 1 or isinstance(key.view, np.ndarray):
        return key
    try:
        view = key.view.reshape(*shape[: key.lead], mask.size, *shape[key.lead + mask.ndim :], copy=False)
    except ValueError:
        return key
    return Key(view, key.lead, (mask.reshape(-1),), key.axes[:1])


def _picked_shape(indices: list[Any]) -> tuple[int, ...]:
    shapes = [each.shape for each in indices]
    try:
        return shapes[0] if len(set(shapes)) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " ".join(map(str, shapes))
        raise IndexError(f"the arrays of indices could not be broadcast together: {listed}") from None


def select(key: Key) -> Selection:
    """Waits for the device to count the true elements of a mask that is there."""
    view, lead, arrays, axes = key = _joined(key)
    indices = [each for array in arrays for each in (array.nonzero() if _is_mask(array) else [array])]
    shape, picks = _picked_shape(indices), []
    for at, each in enumerate(indices):
        if isinstance(each, np.ndarray):
            each = each.astype(np.int64)  # a graph reads it later, so it must be a copy
            check_bounds(each if math.prod(shape) else each[None][:0], axes[at], view.shape[lead + at])
        picks.append(work.broadcast(work.placed(each, view, work.native(each.dtype)), shape).reshape(-1))
    is_checked = all(isinstance(each, np.ndarray) or _is_mask(each) for each in arrays)
    return Selection(view, lead, tuple(picks), shape, axes, is_checked, key.lone_mask is not None)
