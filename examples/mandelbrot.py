"""Draws the Mandelbrot set: python examples/mandelbrot.py [FILE.png]"""

import math
import time
from typing import Any

import numpy as np
import pictures

from heddle import cuda

MOST_STEPS = 256


@cuda.jit(device=True)
def escape_time(x: float, y: float) -> float:
    """Fractional, so that colours do not form bands; 0 for a point of the set."""
    re = im = 0.0
    for step in range(MOST_STEPS):
        re, im = re * re - im * im + x, 2 * re * im + y
        if re * re + im * im > 256:
            return step + 3 - math.log2(math.log(re * re + im * im))
    return 0


@cuda.jit
def draw(image: Any, left: float, top: float, pixel: float) -> None:
    column, row = cuda.grid(2)
    if row < image.shape[0] and column < image.shape[1]:
        steps = escape_time(left + column * pixel, top - row * pixel)
        for channel in range(3):
            wave = math.cos(3 + 0.12 * steps + 0.5 * channel)
            image[row, column, channel] = 127.5 * (1 + wave) if steps else 0


def milliseconds_to_draw(image: Any) -> float:
    height, width, _ = image.shape
    start = time.perf_counter()
    draw[(math.ceil(width / 16), math.ceil(height / 16)), (16, 16)](image, -2.4, 1.2, 3.6 / width)
    cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=1440)
    image = cuda.device_array((height, width, 3), np.uint8)
    first, again = milliseconds_to_draw(image), milliseconds_to_draw(image)
    print(f"Device: {cuda.get_current_device().name}")
    print(f"Drew {width} x {height} pixels in {again:.1f} ms ({first:.0f} ms on the first launch)")
    pictures.save(path, image.copy_to_host())


if __name__ == "__main__":
    main()
