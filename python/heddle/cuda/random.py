"""Random numbers in kernels. Each thread has a state of its own, 2**64 steps after its neighbour's."""

from typing import Any

import numpy as np

from heddle import cuda, types
from heddle.library.xoroshiro import (
    init_xoroshiro128p_state,
    leap,
    rotl,
    uint64_to_unit_float32,
    uint64_to_unit_float64,
    xoroshiro128p_jump,
    xoroshiro128p_next,
    xoroshiro128p_normal_float32,
    xoroshiro128p_normal_float64,
    xoroshiro128p_uniform_float32,
    xoroshiro128p_uniform_float64,
)

__all__ = [
    "create_xoroshiro128p_states",
    "init_xoroshiro128p_state",
    "init_xoroshiro128p_states",
    "init_xoroshiro128p_states_cpu",
    "rotl",
    "uint64_to_unit_float32",
    "uint64_to_unit_float64",
    "xoroshiro128p_dtype",
    "xoroshiro128p_jump",
    "xoroshiro128p_next",
    "xoroshiro128p_normal_float32",
    "xoroshiro128p_normal_float64",
    "xoroshiro128p_type",
    "xoroshiro128p_uniform_float32",
    "xoroshiro128p_uniform_float64",
]

xoroshiro128p_dtype = np.dtype([("s0", np.uint64), ("s1", np.uint64)], align=True)
xoroshiro128p_type = types.from_dtype(xoroshiro128p_dtype)

# Polynomials over two elements, a term to a bit. The first takes every state to zero, so it is the modulus.
_CHARACTERISTIC = 0x1_00653CED7F29F88A_5FD66762F0E1C001
_JUMP = 0xD86B048B86AA9922_BEAC0467EBA5FACB  # x ** 2**64


def _product(a: int, b: int) -> int:
    product = 0
    while b:
        product ^= a * (b & 1)
        a, b = a << 1 ^ _CHARACTERISTIC * (a >> 127), b >> 1
    return product


def _power(base: int, exponent: int) -> int:
    power = 1
    while exponent:
        power = _product(power, base) if exponent & 1 else power
        base, exponent = _product(base, base), exponent >> 1
    return power


def _words(polynomial: int) -> tuple[np.uint64, np.uint64]:
    return np.uint64(polynomial % 2**64), np.uint64(polynomial >> 64)


@cuda.jit
def _spread(states: Any, distance: int, count: int, seed: Any, low: Any, high: Any) -> None:
    """Sets the states from `distance` on, each by a leap from the one that far before it."""
    i = cuda.grid(1)
    if i < count:
        if distance == 0:
            init_xoroshiro128p_state(states, 0, seed)
        later = states[i + distance]
        later["s0"], later["s1"] = leap(states[i], low, high)


def init_xoroshiro128p_states(states: Any, seed: int, subsequence_start: int = 0, stream: Any = 0) -> None:
    """Fills a 1-d device array of xoroshiro128p_dtype. The first state is `subsequence_start` jumps along."""
    if states.dtype != xoroshiro128p_dtype or states.ndim != 1:
        raise TypeError(
            f"states must be a 1-d array of xoroshiro128p_dtype, not {states.ndim}-d of {states.dtype}"
        )
    word, size = np.uint64(int(seed) % 2**64), states.size
    if size:
        first = _words(_power(_JUMP, int(subsequence_start) % 2**64))
        _spread.forall(1, stream=stream)(states, 0, 1, word, *first)
    done, jumps = 1, _JUMP
    while done < size:  # each launch doubles them
        count = min(done, size - done)
        _spread.forall(count, stream=stream)(states, done, count, word, *_words(jumps))
        done, jumps = 2 * done, _product(jumps, jumps)


def init_xoroshiro128p_states_cpu(states: Any, seed: int, subsequence_start: int) -> None:
    """Fills a NumPy array."""
    on_device = cuda.device_array_like(states)
    init_xoroshiro128p_states(on_device, seed, subsequence_start)
    on_device.copy_to_host(states)


def create_xoroshiro128p_states(n: int, seed: int, subsequence_start: int = 0, stream: Any = 0) -> Any:
    """A new device array of `n` states."""
    states = cuda.device_array(n, dtype=xoroshiro128p_dtype, stream=stream)
    init_xoroshiro128p_states(states, seed, subsequence_start, stream)
    return states
