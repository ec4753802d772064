"""Random numbers, from the same hash as Warp's: the PCG of Jarzynski and Olano (2020).

A state is a uint32, and each draw changes the caller's variable. So draws work only in kernels.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from heddle.library._warp.arithmetic import abs, acos, cos, exp, floor, log, sin, sqrt
from heddle.library._warp.primitives import Primitive, changes, refuse
from heddle.library._warp.utilities import lower_bound
from heddle.library._warp.vectors import vector

_u32, _lgamma = np.uint32, Primitive("math.lgamma")
_ABOVE_ZERO = 5.96e-8


def _hashed(state: Any) -> Any:
    if not isinstance(state, np.uint32):
        refuse("make one with wp.rand_init", "a random state is a uint32, not ", state)
    mixed = state * _u32(747796405) + _u32(2891336453)
    mixed = (mixed ^ (mixed >> (mixed >> _u32(28)) + _u32(4))) * _u32(277803737)
    return mixed ^ (mixed >> _u32(22))


def _fraction(state: Any) -> Any:
    return np.float32(state >> _u32(8)) * np.float32(2**-24)


def _draws(function: Callable[..., Any]) -> Primitive:
    note = "`state` is a variable from `rand_init`, which each draw advances. Only for kernels."
    return Primitive(changes("state")(function), doc=f"{function.__doc__}\n\n{note}")


def rand_init(seed: Any, offset: Any = None) -> Any:
    """A uint32 state for random draws and noise. Give each thread its own `offset`, such as wp.tid()."""
    return _hashed(_u32(seed) if offset is None else _u32(seed) + _hashed(_u32(offset)))


@_draws
def randu(state: Any, low: Any = None, high: Any = None) -> Any:
    """Draws any uint32, or with both limits, one with low <= x < high."""
    state = _hashed(state)
    return state if low is None else state % (_u32(high) - _u32(low)) + _u32(low)


@_draws
def randi(state: Any, low: Any = None, high: Any = None) -> Any:
    """Draws any int32, negative ones too, or with both limits, one with low <= x < high."""
    return np.int32(randu(state, low, high))


@_draws
def randf(state: Any, low: Any = None, high: Any = None) -> Any:
    """Draws a float32 evenly with 0 <= x < 1, or with both limits, between `low` and `high`."""
    state = _hashed(state)
    if low is None:
        return _fraction(state)
    return (np.float32(high) - np.float32(low)) * _fraction(state) + np.float32(low)


@_draws
def randn(state: Any) -> Any:
    """Draws a float32 from the normal distribution with mean 0 and variance 1."""
    return sqrt(-2 * log(randf(state) + _ABOVE_ZERO)) * cos(math.tau * randf(state))


@_draws
def sample_cdf(state: Any, cdf: Any) -> Any:
    """Draws an index into `cdf`, an array of running sums of probabilities that ends at 1."""
    return lower_bound(cdf, randf(state))


@_draws
def sample_triangle(state: Any) -> Any:
    """Draws a point evenly in a triangle, as a vec2 of two corners' weights. The third has the rest of 1."""
    reach = sqrt(randf(state))
    return vector(1 - reach, randf(state) * reach)


@_draws
def sample_unit_ring(state: Any) -> Any:
    """Draws a vec2 evenly on the circle of radius 1 around the origin."""
    angle = math.tau * randf(state)
    return vector(cos(angle), sin(angle))


@_draws
def sample_unit_disk(state: Any) -> Any:
    """Draws a vec2 evenly inside the circle of radius 1 around the origin."""
    return sqrt(randf(state)) * sample_unit_ring(state)


@_draws
def _on_cap(state: Any, depth: Any) -> Any:
    from_pole = acos(1 - depth * randf(state))
    return vector(sample_unit_ring(state) * sin(from_pole), cos(from_pole), length=3)


@_draws
def sample_unit_sphere_surface(state: Any) -> Any:
    """Draws a vec3 of length 1, evenly among all directions."""
    return _on_cap(state, 2)


@_draws
def sample_unit_sphere(state: Any) -> Any:
    """Draws a vec3 evenly inside the ball of radius 1 around the origin."""
    return _on_cap(state, 2) * randf(state) ** (1 / 3)


@_draws
def sample_unit_hemisphere_surface(state: Any) -> Any:
    """Draws a vec3 of length 1, evenly among the directions with z >= 0."""
    return _on_cap(state, 1)


@_draws
def sample_unit_hemisphere(state: Any) -> Any:
    """Draws a vec3 evenly inside the half of the unit ball where z >= 0."""
    return _on_cap(state, 1) * randf(state) ** (1 / 3)


@_draws
def sample_unit_square(state: Any) -> Any:
    """Draws a vec2 whose numbers each lie evenly between -0.5 and 0.5."""
    return vector(randf(state) - 0.5, randf(state) - 0.5)


@_draws
def sample_unit_cube(state: Any) -> Any:
    """Draws a vec3 whose numbers each lie evenly between -0.5 and 0.5."""
    return vector(randf(state) - 0.5, randf(state) - 0.5, randf(state) - 0.5)


@_draws
def _poisson_by_rejection(state: Any, mean: Any) -> Any:
    """Hörmann's transformed rejection (1993), with the paper's constants."""
    b = 0.931 + 2.53 * sqrt(mean)
    a = 0.02483 * b - 0.059
    squeeze, hat = 0.9277 - 3.6224 / (b - 2), 1.1239 + 1.1328 / (b - 3.4)
    while True:
        u, v = randf(state) - 0.5, randf(state)
        margin = 0.5 - abs(u)
        k = floor((2 * a / margin + b) * u + mean + 0.43)
        if margin >= 0.07 and v <= squeeze:
            return _u32(k)
        if k >= 0 and (margin >= 0.013 or v <= margin):
            if log(v * hat / (a / (margin * margin) + b)) <= k * log(mean) - mean - _lgamma(k + 1):
                return _u32(k)


@_draws
def poisson(state: Any, lam: Any) -> Any:
    """Draws a uint32 count from the Poisson distribution with the mean `lam`."""
    lam, count = np.float32(lam), _u32(0)
    if lam >= 10:
        return _poisson_by_rejection(state, lam)
    if lam != 0:
        product, bound = randf(state), exp(-lam)
        while product > bound:
            product *= randf(state)
            count += 1
    return count
