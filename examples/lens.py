"""Fits a lens, by gradients through a simulation of waves: python examples/lens.py [FILE.png]

The parameters are the waves' speeds in a slab, which start out alike. They are fitted so that the waves from
the left meet in one spot. Each gradient passes back through all the steps, whose two buffers swap.
"""

import math
from typing import Any

import numpy as np
import pictures

import heddle
from heddle import cuda

ROWS, COLUMNS, SHORE = 120, 168, 12  # in cells; the waves die away on the shore
SLAB, FOCUS = np.s_[SHORE:-SHORE, 40:70], (42, 118)
STEPS, PERIOD, FITS = 320, 20, 5
FAST, SLOW = 0.4, 0.2  # squares of speeds, in cells for each step
GRID = (COLUMNS // 8, ROWS // 8), (8, 8)


@cuda.jit(weak_floats=True)
def advance(before: Any, now: Any, speeds: Any, source: float) -> None:
    """Overwrites the heights of the step before with those of the next."""
    j, i = cuda.grid(2)
    if 0 < i < ROWS - 1 and 0 < j < COLUMNS - 1:
        ashore = max(SHORE - min(i, j, ROWS - 1 - i, COLUMNS - 1 - j), 0) / SHORE
        bend = now[i - 1, j] + now[i + 1, j] + now[i, j - 1] + now[i, j + 1] - 4 * now[i, j]
        rise = (1 - 0.4 * ashore**2) * (now[i, j] - before[i, j] + speeds[i, j] * bend)
        before[i, j] = now[i, j] + rise + (source if j == SHORE else 0)


def step(t: int, before: Any, now: Any, speeds: Any) -> tuple[Any, ...]:
    advance[GRID](before, now, speeds, 0.1 * math.sin(2 * math.pi * t / PERIOD))
    return now, before, speeds


def simulate(lens: Any) -> tuple[Any, Any]:
    """The last heights, and the square of the waves' amplitude at the focus."""
    speeds = cuda.full((ROWS, COLUMNS), FAST, np.float32)
    speeds[SLAB] = lens
    # With this, the tape keeps about 35 states at once, and not all 320.
    loop = heddle.checkpoint(step, steps=STEPS)
    before, now, _ = loop(cuda.zeros_like(speeds), cuda.zeros_like(speeds), speeds)
    height, rise = now[*FOCUS, ...], now[*FOCUS, ...] - before[*FOCUS, ...]
    return now, height**2 + (rise * PERIOD / (2 * math.pi)) ** 2


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=576)
    lens = cuda.full(np.empty((ROWS, COLUMNS))[SLAB].shape, (FAST + SLOW) / 2, np.float32)
    first = simulate(lens)[1].item()
    for _ in range(FITS):
        with heddle.Tape() as tape:
            _, brightness = simulate(lens)
        gradient = tape.gradient(brightness, lens)
        lens = (lens + 0.02 * gradient / abs(gradient).mean()).clip(SLOW, FAST)
    heights, brightness = simulate(lens)

    gain = brightness.item() / first
    assert gain > 4
    print(f"After {FITS} gradients through {STEPS} steps each, the focus is {gain:.0f} times as bright")
    levels = 0.5 + heights.copy_to_host() / (2 * math.sqrt(brightness.item()))
    image = pictures.shade(levels, [(10, 40, 100), (50, 130, 200), (235, 250, 255)])
    image[SLAB] = pictures.shade((FAST - lens.copy_to_host()) / (FAST - SLOW), [(40, 30, 50), (255, 190, 70)])
    rows, columns = (
        np.linspace(SHORE, cells - SHORE, pixels, endpoint=False).astype(int)
        for cells, pixels in ((ROWS, height), (COLUMNS, width))
    )
    pictures.save(path, image[np.ix_(rows, columns)])


if __name__ == "__main__":
    main()
