"""Conway's Game of Life, with the API of cuda.core: python examples/life.py [FILE.png]

The program owns a stream and two buffers, and lays views over them. `launch` takes a `cuda.jit` kernel as it
would one in CUDA C, so this needs no GPU.
"""

import math
from typing import Any

import numpy as np
import pictures

from heddle import cuda
from heddle.core import Device, LaunchConfig, StridedMemoryView, launch

GENERATIONS, CELL_PIXELS = 150, 4
ALIVE, FADING = 255, 15  # a dead cell grows that much darker in each generation


@cuda.jit
def advance(new: Any, old: Any) -> None:
    x, y = cuda.grid(2)
    height, width = old.shape
    if y < height and x < width:
        crowd = 0
        for row in (y - 1, y, (y + 1) % height):  # the edges join, since -1 is the last
            for column in (x - 1, x, (x + 1) % width):
                crowd += old[row, column] == ALIVE
        lives = crowd == 3 or (crowd == 4 and old[y, x] == ALIVE)
        new[y, x] = ALIVE if lives else max(old[y, x] - FADING, 0)


def with_heddle(start: pictures.Image) -> pictures.Image:
    device = Device()
    device.set_current()
    stream = device.create_stream()
    old, new = (
        StridedMemoryView.from_buffer(
            device.allocate(start.nbytes, stream=stream), start.shape, dtype=np.uint8
        )
        for _ in range(2)
    )
    world = start.copy()
    on_host = StridedMemoryView.from_any_interface(world, -1)
    config = LaunchConfig(grid=(math.ceil(start.shape[1] / 32), math.ceil(start.shape[0] / 8)), block=(32, 8))

    old.copy_from(on_host, stream)
    for _ in range(GENERATIONS):
        launch(stream, config, advance, new, old)
        old, new = new, old
    old.copy_to(on_host, stream)
    stream.sync()
    return world


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=1200)
    alive = np.random.default_rng(0).random((height // CELL_PIXELS, width // CELL_PIXELS)) < 0.3
    world = with_heddle(alive * np.uint8(ALIVE))

    for _ in range(GENERATIONS):
        crowd = sum(np.roll(alive, (y, x), (0, 1)) for y in (-1, 0, 1) for x in (-1, 0, 1))
        alive = (crowd == 3) | (alive & (crowd == 4))
    np.testing.assert_array_equal(world == ALIVE, alive)
    print(f"After {GENERATIONS} generations {alive.sum()} cells live, the same ones as with NumPy")
    image = pictures.shade(world / ALIVE, [(15, 10, 35), (70, 30, 110), (200, 70, 90)])
    image[alive] = 255, 240, 180
    pictures.save(path, image.repeat(CELL_PIXELS, 0).repeat(CELL_PIXELS, 1))


if __name__ == "__main__":
    main()
