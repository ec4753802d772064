"""What a case consists of, and the data that it works on."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from heddle import cuda

Index = tuple[NDArray[Any], ...]
# Prepares another way to the result, and gives a function that computes it.
Rival = Callable[[], Callable[[], Any]]


class Launch(NamedTuple):
    """`kernel` is a plain function. Each contender compiles it with its own module as the global `cuda`."""

    kernel: Callable[..., None]
    blocks: int | tuple[int, ...]
    threads: int | tuple[int, ...]
    arguments: tuple[Any, ...]


@dataclass
class Case:
    launches: Sequence[Launch]
    outputs: Sequence[Any]
    expected: Callable[[], Sequence[Any]]  # the outputs at `at`, from NumPy in float64 or integers
    at: Index = ()
    tolerance: float = 1e-4  # of the largest result: above float32's rounding, and far below a lost term
    rivals: Mapping[str, Rival] = field(default_factory=dict)
    traffic: int = 0  # where no library is as fast as memory: the bytes that must be read and written
    reset: Callable[[], object] = lambda: None  # for outputs that are also inputs; it is not timed


def up(count: int, block: int) -> int:
    return (count + block - 1) // block


@cuda.jit(opt=False)
def _scatter_noise(flat: Any, seed: Any, low: Any, high: Any) -> None:
    """SplitMix64 of the position."""
    i: Any = cuda.grid(1)
    if i < flat.size:
        z = (np.uint64(i) + seed) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        flat[i] = low + (high - low) * ((z >> np.uint64(40)) / 2**24)


@cuda.jit(opt=False)
def _gather(flat: Any, places: Any, out: Any) -> None:
    i: Any = cuda.grid(1)
    if i < out.size:
        out[i] = flat[places[i]]


def zeros(*shape: int, dtype: DTypeLike = np.float32) -> Any:
    array = cuda.device_array(shape, dtype)
    clear(array)
    return array


def clear(*arrays: Any) -> None:
    for array in arrays:
        array[:] = 0


def to_host(array: Any, at: Index = ()) -> NDArray[Any]:
    """array[at], with floats as float64. Only what is asked for crosses the bus."""
    if at:
        inner = array.shape[len(at) :]
        starts = np.ravel_multi_index(at, array.shape[: len(at)]) * math.prod(inner)
        places = np.add.outer(starts, np.arange(math.prod(inner)).reshape(inner))
        picked = cuda.device_array(places.size, array.dtype)
        _gather[up(places.size, 256), 256](array.ravel(), cuda.to_device(places.ravel()), picked)
        array = picked.reshape(places.shape)
    result: NDArray[Any] = array.copy_to_host()
    return result.astype(np.float64) if result.dtype.kind == "f" else result


class Data:
    """Makes a case's inputs, the same in every run. Large ones are made on the device."""

    def __init__(self, small: bool) -> None:
        self.small, self.random = small, np.random.default_rng(1)

    def size(self, full: Any, small: Any) -> Any:
        return small if self.small else full

    def uniform(self, *shape: int, low: float = 0, high: float = 1, dtype: DTypeLike = np.float32) -> Any:
        flat, seed = cuda.device_array(math.prod(shape), dtype), np.uint64(self.random.integers(2**62))
        _scatter_noise[up(flat.size, 256), 256](flat, seed, float(low), float(high))
        return flat.reshape(shape)

    def given(self, array: NDArray[Any]) -> Any:
        return cuda.to_device(array)

    def sample(self, *shape: int, count: int = 256) -> Index:
        """An index of random places, with the first and the last."""
        return tuple(np.r_[0, n - 1, self.random.integers(0, n, count)] for n in shape)
