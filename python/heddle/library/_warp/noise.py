"""Perlin's gradient noise in one to four dimensions, on the same lattice as Warp's."""

from typing import Any

import numpy as np

from heddle.library._warp.arithmetic import _each, floor
from heddle.library._warp.primitives import form, refuse, rest, tabulate
from heddle.library._warp.sampling import _fraction, _hashed, rand_init
from heddle.library._warp.vectors import _vector, dot, normalize, vector

_PRIMES = (73856093, 19349663, 53471161, 10000019)
_SECOND_FIELD, _THIRD_FIELD = 10019689, 13112221


def _seed_at(state: Any, cell: Any) -> Any:
    seed = np.uint32(cell[0]) * np.uint32(_PRIMES[0])
    return _mixed(state, seed, cell[1:], _PRIMES[1:])


def _mixed(state: Any, term: Any, cell: Any, primes: Any) -> Any:
    if not cell:
        return term + state
    return term ^ _mixed(state, np.uint32(cell[0]) * np.uint32(primes[0]), cell[1:], primes[1:])


def _centred(seed: Any, axes: Any) -> Any:
    seed = _hashed(seed)
    return (_fraction(seed) - 0.5, *_centred(seed, axes[1:])) if axes else ()


def _slope_at(state: Any, cell: Any) -> Any:
    slope = vector(*_centred(_seed_at(state, cell), cell), dtype=np.float32)
    return 2 * slope if len(cell) == 1 else normalize(slope)


def _blend(state: Any, ends: Any, offset: Any, corner: Any = ()) -> Any:
    """The value and its gradient. `corner` has chosen one of the `ends` on each of the last axes."""
    n = len(offset)
    if len(corner) == n:
        slope = _slope_at(state, tabulate(n, lambda i: ends[corner[i]][i]))
        return dot(offset - type(offset)(corner), slope), slope
    axis = n - 1 - len(corner)
    near, near_gradient = _blend(state, ends, offset, (0, *corner))
    far, far_gradient = _blend(state, ends, offset, (1, *corner))
    t = offset[axis]
    weight = t * t * t * (t * (t * 6 - 15) + 10)
    gradient = (far_gradient - near_gradient) * weight + near_gradient
    gradient[axis] += (far - near) * 30 * t * t * (t - 1) * (t - 1)
    return (far - near) * weight + near, gradient


def _sample(state: Any, x: Any, periods: Any = None) -> Any:
    state, point = np.uint32(state), vector(x, dtype=np.float32)
    n, below = len(point), _each(floor, point)
    if n > 4 or (periods is not None and len(periods) != n):
        refuse(
            "it takes one to four dimensions, and pnoise a period for each", "cannot take the noise of ", x
        )
    low = _vector(np.int32, n, lambda i: np.int32(below[i]))
    if periods is None:
        return _blend(state, (low, low + type(low)(1)), point - below)
    wrapped = _vector(np.int32, n, lambda i: rest(low[i], periods[i]))
    high = _vector(np.int32, n, lambda i: rest(wrapped[i] + 1, periods[i]))
    return _blend(state, (wrapped, high), point - below)


def noise(state: Any, x: Any) -> Any:
    """Perlin noise from -1 to 1 at a float or a vec2 to vec4. `state` picks the pattern, and stays as is."""
    return _sample(state, x)[0]


def pnoise(state: Any, x: Any, *periods: Any) -> Any:
    """Like `noise`, but where no coordinate is negative it repeats. Give an integer period for each axis."""
    return _sample(state, x, periods)[0]


def curlnoise(state: Any, x: Any, octaves: Any = 1, lacunarity: Any = 2.0, gain: Any = 0.5) -> Any:
    """A random field with no divergence: a vec2 at a vec2, and a vec3 at a vec3 or a vec4.

    Each further octave multiplies the frequency by `lacunarity` and the amplitude by `gain`.
    """
    if form(x) != "vector" or len(x) < 2:
        refuse("give it a vec2, a vec3 or a vec4", "cannot take the curl noise of ", x)
    a = b = c = type(x)()
    frequency = amplitude = np.float32(1)
    for _ in range(octaves):
        a = a + amplitude * _sample(state, frequency * x)[1]
        if len(x) > 2:
            state = rand_init(state, _SECOND_FIELD)
            b = b + amplitude * _sample(state, frequency * x)[1]
            state = rand_init(state, _THIRD_FIELD)
            c = c + amplitude * _sample(state, frequency * x)[1]
        frequency, amplitude = frequency * np.float32(lacunarity), amplitude * np.float32(gain)
    return vector(-a.y, a.x) if len(x) == 2 else vector(c.y - b.z, a.z - c.x, b.x - a.y)
