"""Random sequences of copies, ufuncs, reductions and launches on overlapping views, against differences."""

import math

import numpy as np
import pytest

import heddle
from differences import assert_gradients
from heddle import cuda
from trials import seeds

SIDE = 4


@heddle.vectorize(target="cuda", opt=False)  # each pattern of strides would otherwise be compiled
def blend(a, b):
    return math.sin(a) * b


@cuda.jit(opt=False)
def blend_in_turn(a, b, out):
    for i in range(len(out)):
        out[i] = math.sin(a[i]) * b[i] + 0.5 * out[i]


def random_row(rng):
    """Gives a function from the arrays to a view of two elements."""
    which, row, transposes = rng.integers(3), rng.integers(SIDE), rng.random() < 0.3
    cut = [np.s_[:2], np.s_[1:3], np.s_[2:], np.s_[2:0:-1], np.s_[::2]][rng.integers(5)]
    return lambda arrays: (arrays[which].T if transposes else arrays[which])[row, cut]


def random_work(rng, depth):
    a, b, out = (random_row(rng) for _ in range(3))
    which, other = rng.integers(3, size=2)

    def put(to, value):
        to[...] = value

    def replace(arrays):
        arrays[which] = blend(arrays[other], arrays[which][1])

    def swap(arrays):
        arrays[which], arrays[other] = arrays[other], arrays[which]

    choices = [
        lambda arrays: put(out(arrays), a(arrays)),
        lambda arrays: put(out(arrays), a(arrays)[:1]),
        lambda arrays: put(out(arrays), 0.7),
        lambda arrays: put(arrays[which], arrays[other].T),
        lambda arrays: put(out(arrays), a(arrays).copy_to_host()),
        lambda arrays: put(out(arrays), a(arrays).sum() * 0.5),
        lambda arrays: blend(a(arrays), b(arrays), out(arrays)),
        lambda arrays: blend(a(arrays)[1:], b(arrays).copy_to_host(), out(arrays)),
        lambda arrays: blend(arrays[which], arrays[other][:, :1], arrays[other]),
        lambda arrays: blend_in_turn[1, 1](a(arrays), b(arrays), out(arrays)),
        replace,
        swap,
    ]
    if depth < 2 and rng.random() < 0.15:
        inner = heddle.checkpoint(random_program(rng, depth + 1))
        return lambda arrays: arrays.__setitem__(slice(None), inner(*arrays))
    return choices[rng.integers(len(choices))]


def random_program(rng, depth=0):
    work = [random_work(rng, depth) for _ in range(rng.integers(2, 9))]

    def run(*given):
        arrays = list(given)
        for each in work:
            each(arrays)
        return arrays

    return run


@pytest.mark.filterwarnings("ignore::heddle.errors.NumbaPerformanceWarning")
def test_random_tapes_agree_with_differences():
    for seed in seeds(12):
        rng = np.random.default_rng(seed)
        program = random_program(rng)

        def run(*given, program=program):
            for array, result in zip(given, program(*given), strict=True):
                array += result

        try:
            assert_gradients(run, *rng.uniform(0.5, 1.5, (3, SIDE, SIDE)), directions=1)
        except Exception as error:
            error.add_note(f"in program {seed}")
            raise
