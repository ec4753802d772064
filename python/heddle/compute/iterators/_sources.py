"""The iterators that are not made of others."""

from __future__ import annotations

import operator
from typing import Any, Literal, SupportsIndex

import numpy as np

from heddle import _algorithms
from heddle.compute import _arrays, struct, types
from heddle.compute.iterators._base import ArrayIterator, IteratorBase, as_iterator
from heddle.library import _compute


def _as_item(value: Any, name: str) -> Any:
    """A Python number gets NumPy's default type."""
    return _arrays.host_item(
        np.asarray(value) if isinstance(value, (int, float, complex, list)) else value, name
    )


class _Computed(IteratorBase):
    def __init__(self, dtype: np.dtype[Any], *args: Any, **kwargs: Any) -> None:
        super().__init__(dtype, *args, **kwargs)
        self._dtype = dtype

    def _find_value_type(self) -> types.TypeDescriptor:
        return types.from_numpy_dtype(self._dtype)


class CountingIterator(_Computed):
    """`start`, `start + 1`, `start + 2` and so on, in the type of `start`."""

    def __init__(self, start: Any) -> None:
        start = _as_item(start, "the start of a CountingIterator")
        if start.dtype.kind not in "iufc":
            raise TypeError(f"a CountingIterator counts in numbers, not in {start.dtype}")
        super().__init__(start.dtype, (_compute.read_count, start))


class ConstantIterator(_Computed):
    """One value, repeated without end."""

    def __init__(self, value: Any) -> None:
        value = _as_item(value, "the value of a ConstantIterator")
        super().__init__(value.dtype, (_compute.read_constant, _algorithms.constant(value)))


class DiscardIterator(_Computed):
    """An output that drops what it gets. Read, it gives zeros of the type of `reference_iterator`."""

    def __init__(self, reference_iterator: Any = None) -> None:
        like = types.uint8 if reference_iterator is None else as_iterator(reference_iterator).value_type
        zero = struct.zero_of(like.dtype)
        super().__init__(like.dtype, (_compute.read_constant, zero), (_compute.write_nothing,))


class ShuffleIterator(_Computed):
    """The integers from 0 to `num_items - 1`, in a random order that depends only on `seed`."""

    def __init__(self, num_items: SupportsIndex, seed: SupportsIndex = 0) -> None:
        count = operator.index(num_items)
        if not 0 < count < 2**63:
            raise ValueError(f"num_items must be > 0 and below 2**63, not {count}")
        bits = max(8, (count - 1).bit_length())
        reader = _compute.read_shuffled, np.uint64(count), np.uint64(bits), _round_keys(operator.index(seed))
        super().__init__(np.dtype(np.int64), reader, positions=range(count))


def _round_keys(seed: int) -> tuple[np.uint32, ...]:
    """They are drawn as cuda.compute draws them, so that a seed gives the same order as there."""
    if not 0 <= seed < 2**64:
        raise ValueError(f"a seed must be from 0 to 2**64 - 1, not {seed}")
    increment = 6364136223846793005 << 64 | 1442695040888963407  # the default of PCG64's reference
    generator = np.random.PCG64(0)
    state = {"state": (seed + increment) % 2**128, "inc": increment}
    generator.state = {**generator.state, "state": state}  # type: ignore[typeddict-item]
    return tuple(generator.random_raw(1 + 24)[1:].astype(np.uint32))


class CacheModifiedInputIterator(ArrayIterator):
    """An array's items. `modifier` is a hint about the GPU's caches, which heddle does not use."""

    def __init__(self, array: Any, modifier: Literal["stream", "global", "volatile"] = "stream") -> None:
        if modifier not in ("stream", "global", "volatile"):
            raise ValueError(f"the modifier must be 'stream', 'global' or 'volatile', not {modifier!r}")
        super().__init__(array)
