"""Draws the Mandelbrot set: python examples/mandelbrot.py [FILE.png]"""

import math
import struct
import sys
import time
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle import cuda

WIDTH, HEIGHT = 1440, 960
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


def encode_png(image: NDArray[np.uint8]) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", image.shape[1], image.shape[0], 8, 2, 0, 0, 0)  # 8-bit RGB
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in image))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


def milliseconds_to_draw(image: Any) -> float:
    start = time.perf_counter()
    draw[(math.ceil(WIDTH / 16), math.ceil(HEIGHT / 16)), (16, 16)](image, -2.4, 1.2, 3.6 / WIDTH)
    cuda.synchronize()
    return 1000 * (time.perf_counter() - start)


def main() -> None:
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "mandelbrot.png")
    image = cuda.device_array((HEIGHT, WIDTH, 3), np.uint8)
    first, again = milliseconds_to_draw(image), milliseconds_to_draw(image)
    path.write_bytes(encode_png(image.copy_to_host()))
    print(f"Device: {cuda.get_current_device().name}")
    print(f"Drew {WIDTH} x {HEIGHT} pixels in {again:.1f} ms ({first:.0f} ms on the first launch)")
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
