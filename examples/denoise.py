"""Removes specks from an image with a median filter: python examples/denoise.py [FILE.png]

Each pixel is wanted by 25 threads, so a block first copies its tile, with a rim, into shared memory.
"""

import math
from typing import Any

import numpy as np
import pictures
from numpy.lib.stride_tricks import sliding_window_view

from heddle import cuda

TILE, RIM = 16, 2
WINDOW, SIDE = 2 * RIM + 1, TILE + 2 * RIM


@cuda.jit(device=True)
def median(window: Any) -> int:
    """The greatest level that at most half of the pixels are below, found bit by bit."""
    level = 0
    for bit in range(7, -1, -1):
        below = 0
        for y in range(WINDOW):
            for x in range(WINDOW):
                below += window[y, x] < level + (1 << bit)
        if below <= window.size // 2:
            level += 1 << bit
    return level


@cuda.jit
def denoise(out: Any, image: Any) -> None:
    tile = cuda.shared.array((SIDE, SIDE), np.uint8)
    height, width = image.shape
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    left, top = cuda.blockIdx.x * TILE, cuda.blockIdx.y * TILE
    for i in range(y, SIDE, TILE):
        for j in range(x, SIDE, TILE):
            row, column = min(max(top + i - RIM, 0), height - 1), min(max(left + j - RIM, 0), width - 1)
            tile[i, j] = image[row, column]
    cuda.syncthreads()
    if top + y < height and left + x < width:
        out[top + y, left + x] = median(tile[y : y + WINDOW, x : x + WINDOW])


def speckled_rings(width: int, height: int) -> pictures.Image:
    y, x = np.ogrid[-1 : 1 : height * 1j, -1.5 : 1.5 : width * 1j]
    rings = 60 + 45 * (np.hypot(x, y) * 6 % 4).astype(int)
    chance = np.random.default_rng(0).random((height, width))
    return np.select([chance < 0.1, chance > 0.9], [0, 255], rings).astype(np.uint8)


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=960)
    noisy = speckled_rings(width, height)
    clean = np.empty_like(noisy)
    denoise[(math.ceil(width / TILE), math.ceil(height / TILE)), (TILE, TILE)](clean, noisy)

    windows = sliding_window_view(np.pad(noisy, RIM, "edge"), (WINDOW, WINDOW))
    np.testing.assert_array_equal(clean, np.median(windows, axis=(2, 3)))
    print(f"All {clean.size} pixels equal NumPy's medians")
    pictures.save(path, np.hstack([noisy[:, : width // 2], clean[:, width // 2 :]]))


if __name__ == "__main__":
    main()
