"""`cuda.random`, which must give numba's numbers."""

import numpy as np
import pytest

from heddle import cuda
from heddle.cuda import random
from support import assert_same

# From numba.cuda.random, for the seed 1.
STATES = [
    (10451216379200822465, 10451216379200822465),
    (8341117667364343960, 7824662623250379246),
    (12326169683975563342, 5761167272101693283),
]
DRAWS = [
    18087336956077256625,
    0.37649857997894287,
    0.3134421922565075,
    1.425537347793579,
    1.8370756231742928,
    (2224942170128820696, 1528986795603252360),
]


@cuda.jit
def draw(states, words, singles, doubles):
    i = cuda.grid(1)
    if i < states.size:
        words[i] = random.xoroshiro128p_next(states, i)
        singles[i, 0] = random.xoroshiro128p_uniform_float32(states, i)
        doubles[i, 0] = random.xoroshiro128p_uniform_float64(states, i)
        singles[i, 1] = random.xoroshiro128p_normal_float32(states, i)
        doubles[i, 1] = random.xoroshiro128p_normal_float64(states, i)
        random.xoroshiro128p_jump(states, i)


def draw_from(states):
    n = states.size
    results = np.zeros(n, np.uint64), np.zeros((n, 2), np.float32), np.zeros((n, 2))
    draw.forall(n)(states, *results)
    return results


def test_states_and_numbers_are_numbas():
    states = random.create_xoroshiro128p_states(1001, seed=1)
    assert states.copy_to_host()[[0, 1, 1000]].tolist() == STATES
    words, singles, doubles = draw_from(states)
    assert [words[1000], singles[1000, 0], doubles[1000, 0]] == DRAWS[:3]
    # Each device has its own logarithm and cosine.
    np.testing.assert_allclose([singles[1000, 1], doubles[1000, 1]], DRAWS[3:5], 1e-6)
    assert states.copy_to_host()[1000].item() == DRAWS[5]


def test_subsequences_streams_and_views():
    whole = random.create_xoroshiro128p_states(80, 2**64 - 5).copy_to_host()
    stream = cuda.stream()
    part = random.create_xoroshiro128p_states(7, -5, subsequence_start=70, stream=stream)
    assert part.copy_to_host().tolist() == whole[70:77].tolist()
    random.init_xoroshiro128p_states(part[::-2], np.int32(-5))
    assert part.copy_to_host().tolist() == whole[[3, 71, 2, 73, 1, 75, 0]].tolist()
    assert random.create_xoroshiro128p_states(0, 1).shape == (0,)
    with pytest.raises(TypeError, match="xoroshiro128p_dtype"):
        random.init_xoroshiro128p_states(cuda.device_array(4), 1)


def test_the_host_draws_the_same_numbers():
    states = np.zeros(3, random.xoroshiro128p_dtype)
    random.init_xoroshiro128p_states_cpu(states, 7, 0)
    words, singles, doubles = draw_from(states.copy())
    assert random.xoroshiro128p_next(states, 2) == words[2]
    assert random.xoroshiro128p_uniform_float32(states, 2) == singles[2, 0]
    assert random.xoroshiro128p_uniform_float64(states, 2) == doubles[2, 0]


def test_the_ends_of_the_unit_interval():
    @cuda.jit
    def kernel(words, out):
        i = cuda.grid(1)
        out[i, 0], out[i, 1] = (
            random.uint64_to_unit_float32(words[i]),
            random.uint64_to_unit_float64(words[i]),
        )

    out = np.zeros((3, 2))
    kernel[1, 3](np.array([2047, 2048, 2**64 - 1], np.uint64), out)
    assert_same(out, [[0, 0], [2.0**-53] * 2, [1, 1 - 2.0**-53]])
