"""What the examples that draw have in common: their command line, colours, and a PNG writer."""

import argparse
import struct
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]


def read_command_line(description: str | None, width: int) -> tuple[Path, int, int]:
    """The picture's path, width and height."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("file", nargs="?", type=Path, default=Path(sys.argv[0]).stem + ".png")
    parser.add_argument("--width", type=int, default=width, help=f"in pixels; {width} by default")
    given = parser.parse_args()
    if given.width < 48:
        parser.error("the width must be at least 48")
    return given.file, given.width, given.width * 2 // 3


def shade(levels: NDArray[Any], colours: Sequence[tuple[int, int, int]]) -> Image:
    """Turns levels from 0 to 1 into RGB, along a ramp through `colours`."""
    stops = np.linspace(0, 1, len(colours))
    channels = [np.interp(levels, stops, ramp) for ramp in np.transpose(colours)]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def save(path: Path, image: Image) -> None:
    """Writes an image of the shape (rows, columns, 3), or a grey one of (rows, columns)."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", image.shape[1], image.shape[0], 8, 2 if image.ndim == 3 else 0, 0, 0, 0)
    changes = np.diff(image, axis=0, prepend=np.uint8(0))  # PNG's filter 2, which compresses far better
    rows = zlib.compress(b"".join(b"\2" + row.tobytes() for row in changes))
    path.write_bytes(
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )
    print(f"Wrote {path}")
