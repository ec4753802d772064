"""The tape's own work on arrays, each of which is on a device or is NumPy's.

A stream of None stands for the host.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from heddle import _core

Array: TypeAlias = Any
Stream: TypeAlias = _core.Stream | None
caller = _core.find_caller
BYTE = np.dtype(np.uint8)
WIDEST_ACCESS = 16
_BFLOAT16_FIELDS = ("bfloat16",)  # of the record that stands for that type where NumPy lacks it


class paused:
    """A `with` block whose work no tape sees."""

    __slots__ = ("_previous",)

    def __enter__(self) -> None:
        self._previous = _core.set_recorder(False)

    def __exit__(self, *exception: object) -> None:
        _core.set_recorder(self._previous)


class Layout(NamedTuple):
    """Where an array's elements lie. It does not keep them alive."""

    address: int
    low: int
    high: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    repeats: bool

    @classmethod
    def of(cls, array: Array) -> "Layout":
        return tuple.__new__(cls, _core.describe_layout(array))

    def overlaps(self, other: "Layout") -> bool:
        return max(self.low, other.low) < min(self.high, other.high)

    def is_like(self, other: "Layout") -> bool:
        """Whether each element lies at the same distance from the first."""
        if (self.shape, self.dtype.itemsize) != (other.shape, other.dtype.itemsize):
            return False
        return all(n < 2 or a == b for n, a, b in zip(self.shape, self.strides, other.strides, strict=True))

    def as_float32(self) -> "Layout":
        """The layout of 16-bit elements, with each twice as large."""
        strides = tuple(2 * stride for stride in self.strides)
        address, low, high = 2 * self.address, 2 * self.low, 2 * self.high
        return Layout(address, low, high, self.shape, strides, np.dtype(np.float32), self.repeats)

    def within(self, copy: Array, start: int) -> Array:
        """The same elements in `copy`, which stands for the bytes from the address `start` on."""
        return _core.view_at(copy, self.address - start, self.shape, self.strides, self.dtype)


def leaves(value: Any) -> list[Any]:
    """What is in nested tuples, lists and dicts."""
    if isinstance(value, dict):
        return leaves(list(value.values()))
    return [leaf for item in value for leaf in leaves(item)] if isinstance(value, list | tuple) else [value]


def device_of(array: Array) -> int | None:
    return None if isinstance(array, np.ndarray) else array._device_id


def storage_of(given: Any) -> Any:
    """The array under another front's, or else `given`. Warp's on "cpu" is NumPy's, as to its launches."""
    array = getattr(given, "_heddle_array", given)
    return given._storage if isinstance(getattr(given, "_storage", None), np.ndarray) else array


def native_stream(given: Any, device: int = -1) -> _core.Stream:
    """Anything that stands for a stream, as heddle's. With none given, it is the default one of `device`."""
    if isinstance(given, _core.Stream):
        return given
    return _core.Stream(_core.stream_handle(given) if given else 0, owner=given or None, device=device)


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any], stream: Stream) -> Array:
    if stream is None:
        return np.empty(shape, dtype)
    made = _core.device_array(shape, dtype, stream=stream)
    made.stream = 0
    return made


def allocate_bytes(low: int, high: int, stream: Stream) -> Array:
    """Memory to stand for the bytes between two addresses, and aligned as they are."""
    if stream is not None and not low % WIDEST_ACCESS:
        return allocate((high - low,), BYTE, stream)
    block = allocate((high - low + WIDEST_ACCESS,), BYTE, stream)
    return _core.view_at(block, (low - _core.footprint(block)[0]) % WIDEST_ACCESS, (high - low,), (1,), BYTE)


def on_host(work: Callable[[], object]) -> None:
    """Does NumPy's work at once, or in its turn if Warp is capturing a graph on "cpu"."""
    if _core.goes_into_graph(None):
        _core.add_call(_core.host_stream(), work)
    else:
        work()


def assign(to: Array, value: object, stream: Stream) -> None:
    """Does `to[...] = value`. `stream` is that of the device that takes part, if one does."""
    if not isinstance(to, np.ndarray):
        to.setitem(..., value, stream)
    elif isinstance(value, _core.DeviceNDArrayBase):
        fetched = value.copy_to_host(stream=stream or 0)
        if stream is not None:
            stream.synchronize()
        to[...] = fetched
    else:
        on_host(functools.partial(to.__setitem__, ..., value))


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def is_beside(array: Array, stream: Stream) -> bool:
    return device_of(array) == (None if stream is None else stream._device_id)


def placed(array: Array, stream: Stream, to_host: bool = False) -> Array:
    """The array on the stream's device, or on the host. It is copied only if it is not there."""
    side = None if to_host else stream
    if is_beside(array, side):
        return array
    copy = allocate(array.shape, native(array.dtype), side)
    assign(copy, array, stream)
    return copy


def duplicate(array: Array, stream: Stream) -> Array:
    copy = allocate(array.shape, array.dtype, None if isinstance(array, np.ndarray) else stream)
    assign(copy, array, stream)
    return copy


def copy_bytes(source: Array, low: int, stream: Stream) -> Array:
    """A copy of the bytes in `source`, which stand for those from the address `low` on."""
    copy = allocate_bytes(low, low + len(source), None if isinstance(source, np.ndarray) else stream)
    assign(copy, source, stream)
    return copy


def is_record(dtype: np.dtype[Any]) -> bool:
    return dtype.names not in (None, _BFLOAT16_FIELDS)


@functools.cache
def holds_floats(dtype: np.dtype[Any]) -> bool:
    if is_record(dtype):
        return any(holds_floats(dtype[name].base) for name in dtype.names or ())
    return dtype.kind in "fc" or dtype.name == "bfloat16" or dtype.names == _BFLOAT16_FIELDS


def float_fields(array: Array) -> Iterator[Array]:
    """The array, or for one of records a view of each field, as far as those hold floats."""
    if is_record(array.dtype):
        for name in array.dtype.names:
            yield from float_fields(array[name])
    elif holds_floats(array.dtype):
        yield array


@functools.cache
def zero(dtype: np.dtype[Any]) -> Any:
    return np.zeros((), dtype)[()]


def clear(gradient: Array, stream: Stream) -> None:
    assign(gradient, zero(gradient.dtype), stream)


@functools.cache
def _ufunc(function: Callable[..., Any], target: str) -> Any:
    from heddle._ufunc.decorators import vectorize

    return vectorize(target=target)(function)


def compute(function: Callable[..., Any], out: Array, *operands: Array, stream: Stream) -> None:
    """Applies a function of single elements, on the side that `out` is on."""
    if isinstance(out, np.ndarray):
        on_host(functools.partial(_ufunc(function, "cpu"), *operands, out=out, casting="unsafe"))
    else:
        _ufunc(function, "cuda")(*operands, out=out, casting="unsafe", stream=stream)
