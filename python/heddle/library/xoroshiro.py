"""Blackman and Vigna's xoroshiro128+, in its first form (55, 14, 36), giving the same numbers as numba's.

A state is a record of two uint64, `s0` and `s1`. Each function takes an array of them, and an index.
"""

import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import float32, float64, int64, uint64

_LOW_JUMP, _HIGH_JUMP = uint64(0xBEAC0467EBA5FACB), uint64(0xD86B048B86AA9922)
_TURN = 2 * math.pi


class _Interpreted:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any) -> Any:
        with np.errstate(over="ignore"):
            return self.py_func(*args)


def _on_the_host_too(function: Callable[..., Any]) -> Any:
    """Programs share code between kernels and `numba.njit` functions, which call only their own kind."""
    numba = sys.modules.get("numba")
    return numba.njit(function) if numba and numba.__name__ == "numba" else _Interpreted(function)


@_on_the_host_too
def rotl(x: Any, k: Any) -> Any:
    """The 64 bits of x, turned left by k."""
    return uint64(x) << uint64(k) | uint64(x) >> uint64(64 - k)


@_on_the_host_too
def _step(s0: Any, s1: Any) -> tuple[Any, Any]:
    mixed = s0 ^ s1
    return rotl(s0, 55) ^ mixed ^ mixed << uint64(14), rotl(mixed, 36)


@_on_the_host_too
def leap(state: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The words of a later state. A step is linear, so any number of them is a polynomial of it: this one."""
    s0, s1 = state["s0"], state["s1"]
    sum0 = sum1 = uint64(0)
    for terms in (low, high):
        for power in range(64):
            taken = uint64(0) - (terms >> uint64(power) & uint64(1))
            sum0, sum1 = sum0 ^ s0 & taken, sum1 ^ s1 & taken
            s0, s1 = _step(s0, s1)
    return sum0, sum1


@_on_the_host_too
def init_xoroshiro128p_state(states: Any, index: Any, seed: Any) -> None:
    """Sets one state from a seed, scrambled by SplitMix64."""
    word = uint64(seed) + uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> uint64(27)) * uint64(0x94D049BB133111EB)
    state = states[int64(index)]
    state["s0"] = state["s1"] = word ^ word >> uint64(31)


@_on_the_host_too
def xoroshiro128p_next(states: Any, index: Any) -> Any:
    """The next uint64."""
    state = states[int64(index)]
    s0, s1 = state["s0"], state["s1"]
    state["s0"], state["s1"] = _step(s0, s1)
    return s0 + s1


@_on_the_host_too
def xoroshiro128p_jump(states: Any, index: Any) -> None:
    """Moves a state on by 2**64 steps."""
    state = states[int64(index)]
    state["s0"], state["s1"] = leap(state, _LOW_JUMP, _HIGH_JUMP)


@_on_the_host_too
def uint64_to_unit_float64(x: Any) -> Any:
    """The top 53 bits, as a fraction of 1."""
    return float64(uint64(x) >> uint64(11)) * 2.0**-53


@_on_the_host_too
def uint64_to_unit_float32(x: Any) -> Any:
    """The same, rounded. So it can be 1."""
    return float32(uint64(x) >> uint64(11)) * float32(2.0**-53)


@_on_the_host_too
def xoroshiro128p_uniform_float32(states: Any, index: Any) -> Any:
    """A float32 from 0 to 1."""
    return uint64_to_unit_float32(xoroshiro128p_next(states, index))


@_on_the_host_too
def xoroshiro128p_uniform_float64(states: Any, index: Any) -> Any:
    """A float64 from 0 to below 1."""
    return uint64_to_unit_float64(xoroshiro128p_next(states, index))


@_on_the_host_too
def _box_muller(states: Any, index: Any, minus_two: Any, turn: Any) -> Any:
    """In the precision of its last arguments. As in numba, it always draws two float32."""
    radius = math.sqrt(minus_two * math.log(xoroshiro128p_uniform_float32(states, index)))
    return radius * math.cos(turn * xoroshiro128p_uniform_float32(states, index))


@_on_the_host_too
def xoroshiro128p_normal_float32(states: Any, index: Any) -> Any:
    """A float32 from the standard normal distribution. It takes two steps."""
    return float32(_box_muller(states, index, float32(-2), float32(_TURN)))


@_on_the_host_too
def xoroshiro128p_normal_float64(states: Any, index: Any) -> Any:
    """A float64 from the standard normal distribution. It takes two steps."""
    return _box_muller(states, index, float64(-2), float64(_TURN))
