"""Waves through two slits, as a Warp program: python examples/waves.py [FILE.png]

The steps are small and many, so one period of the source is recorded as a graph, and then replayed.
"""

import math
from typing import Any

import numpy as np
import pictures
from numpy.typing import NDArray

import heddle.warp as wp

Field: Any = wp.array(dtype=float, ndim=2)

SPEED = 0.5  # in cells for each step
PERIOD = 32  # in steps; even, so that a period ends with the arrays as it found them
SOURCE = [0.15 * math.sin(2 * math.pi * turn / PERIOD) for turn in range(PERIOD)]
SHORE = 40  # cells around the picture, in which the waves die away


@wp.kernel
def step(before: Field, now: Field, keep: Field, source: float) -> None:
    """Overwrites the heights of the step before with those of the next."""
    i, j = wp.tid()
    i, j = i + 1, j + 1
    bend = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4.0 * now[i, j]
    height = now[i, j] + keep[i, j] * (now[i, j] - before[i, j] + SPEED * SPEED * bend)
    before[i, j] = height + source if j == SHORE else height


def make_tank(width: int, height: int) -> NDArray[np.float32]:
    """The share of its speed that the water keeps in a step: 1 in the open, and 0 in the wall."""
    y, x = np.ogrid[-SHORE : height + SHORE, -SHORE : width + SHORE]
    ashore = np.maximum(np.maximum(-y, y - height), np.maximum(-x, x - width)).clip(0) / SHORE
    wall = (abs(x - width // 5) < 3) & (abs(abs(y - height // 2) - 28) > 6)
    return np.where(wall, 0, 1 - 0.2 * ashore**2).astype(np.float32)


def with_heddle(tank: NDArray[np.float32], periods: int) -> NDArray[np.float32]:
    keep = wp.array(tank)
    before, now = wp.zeros_like(keep), wp.zeros_like(keep)
    with wp.ScopedCapture() as period:
        for source in SOURCE:
            wp.launch(step, (tank.shape[0] - 2, tank.shape[1] - 2), [before, now, keep, source])
            before, now = now, before
    for _ in range(periods):
        wp.capture_launch(period.graph)
    return now.numpy()


def with_numpy(tank: NDArray[np.float32], periods: int) -> NDArray[np.float32]:
    before, now = np.zeros_like(tank), np.zeros_like(tank)
    inner = np.s_[1:-1, 1:-1]
    for source in SOURCE * periods:
        bend = now[:-2, 1:-1] + now[2:, 1:-1] + now[1:-1, :-2] + now[1:-1, 2:] - 4 * now[inner]
        before[inner] = now[inner] + tank[inner] * (now[inner] - before[inner] + SPEED**2 * bend)
        before[1:-1, SHORE] += source
        before, now = now, before
    return now


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=600)
    tank, periods = make_tank(width, height), math.ceil(1.2 * width / (SPEED * PERIOD))
    water = with_heddle(tank, periods)

    np.testing.assert_allclose(water, with_numpy(tank, periods), atol=1e-3)
    print(f"After {periods * PERIOD} steps on {wp.get_device().name}, the heights agree with NumPy's")
    image = pictures.shade(0.5 + water, [(10, 40, 100), (50, 130, 200), (235, 250, 255)])
    image[tank == 0] = 20
    pictures.save(path, image[SHORE:-SHORE, SHORE:-SHORE])


if __name__ == "__main__":
    main()
