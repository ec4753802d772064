"""Grows Barnsley's fern from random walks: python examples/fern.py [FILE.png]

Each thread moves a point by maps that it draws at random, and counts the pixels that the point visits.
"""

from typing import Any

import numpy as np
import pictures

from heddle import cuda
from heddle.cuda.random import create_xoroshiro128p_states, xoroshiro128p_uniform_float32

# Each map takes (x, y, 1) to the next (x, y). A kernel may read NumPy arrays that are globals.
MAPS = np.array(
    [
        [[0.85, 0.04, 0], [-0.04, 0.85, 1.6]],
        [[0.2, -0.26, 0], [0.23, 0.22, 1.6]],
        [[-0.15, 0.28, 0], [0.26, 0.24, 0.44]],
        [[0, 0, 0], [0, 0.16, 0]],
    ]
)
CHANCES = np.array([0.85, 0.07, 0.07, 0.01])
LEFT, TOP, SPAN = -0.25, -3.25, 10.5  # of the picture, in which the fern lies on its side
BLOCKS, THREADS, UNSEEN_STEPS = 64, 256, 50


@cuda.jit
def walk(visits: Any, states: Any, steps: int) -> None:
    scale = visits.shape[1] / SPAN
    x = y = 0.0
    for step in range(-UNSEEN_STEPS, steps):
        draw, choice = xoroshiro128p_uniform_float32(states, cuda.grid(1)), 0
        while choice < len(MAPS) - 1 and draw >= CHANCES[choice]:
            draw, choice = draw - CHANCES[choice], choice + 1
        (a, b, c), (d, e, f) = MAPS[choice, 0], MAPS[choice, 1]
        x, y = a * x + b * y + c, d * x + e * y + f
        if step >= 0:
            cuda.atomic.add(visits, (int((x - TOP) * scale), int((y - LEFT) * scale)), 1)


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=1200)
    steps = 100 + 20 * width * height // (BLOCKS * THREADS)
    visits = np.zeros((height, width), np.int32)
    walk[BLOCKS, THREADS](visits, create_xoroshiro128p_states(BLOCKS * THREADS, seed=1), steps)

    # The average map leaves the centre of mass where it is, which gives that exactly.
    average = np.tensordot(CHANCES, MAPS, 1)
    exact = np.linalg.solve(np.eye(2) - average[:, :2], average[:, 2])
    pixel = np.array([np.average(index + 0.5, weights=visits) for index in np.indices(visits.shape)])
    centre = pixel * SPAN / width + (TOP, LEFT)
    np.testing.assert_equal(visits.sum(), BLOCKS * THREADS * steps)
    np.testing.assert_allclose(centre, exact, atol=0.05)
    print(f"{visits.sum()} points have their centre at {centre.round(2)}; in theory it is {exact.round(2)}")

    levels = np.log1p(visits) / np.log1p(np.percentile(visits, 99.9))
    pictures.save(path, pictures.shade(levels, [(8, 16, 12), (30, 130, 50), (230, 255, 170)]))


if __name__ == "__main__":
    main()
