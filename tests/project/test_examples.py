"""The examples that stand alone. Each checks its own numbers, and fails if they are wrong."""

import importlib.util
import os
import re
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest

from processes import TESTS
from support import on_cpu

EXAMPLES = TESTS.parent / "examples"
DRAWING = sorted(path for path in EXAMPLES.glob("*.py") if "\nimport pictures\n" in path.read_text())


def run_example(path, *arguments):
    variables = os.environ | {"HEDDLE_BACKEND": "cpu" if on_cpu() else "gpu"}
    command = [sys.executable, path, *arguments]
    result = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def read_png(path):
    data, chunks = path.read_bytes(), {}
    assert data[:8] == b"\x89PNG\r\n\x1a\n"
    while data := data[8 if not chunks else 12 + int.from_bytes(data[:4]) :]:
        end = 8 + int.from_bytes(data[:4])
        assert zlib.crc32(data[4:end]).to_bytes(4) == data[end : end + 4]
        chunks[data[4:8]] = data[8:end]
    width, height, _, colour_type = struct.unpack(">IIBB3x", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1)
    assert (rows[:, 0] == 2).all()  # each is the change from the one above
    return rows[:, 1:].cumsum(0, np.uint8).reshape(height, width, {0: 1, 2: 3}[colour_type])


@pytest.mark.parametrize("path", DRAWING, ids=lambda path: path.stem)
def test_it_draws(path, tmp_path):
    if "\nimport torch\n" in path.read_text() and not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    run_example(path, tmp_path / "small.png", "--width=192")
    image = read_png(tmp_path / "small.png")
    assert image.shape[:2] == (128, 192) and len(np.unique(image)) > 4


def test_the_race_is_found_and_mended():
    printed = run_example(EXAMPLES / "find_race.py")
    assert re.search(r"a race in shared memory: .* partial\[\d+\]", printed)
    assert printed.endswith("the sum is 8128\n")


def test_the_gallery_has_them_all():
    page = TESTS.parent / "docs/examples.md"
    linked = {(page.parent / link).resolve() for link in re.findall(r"\]\(([^)#]+)", page.read_text())}
    pictures = {page.parent / f"examples/{path.stem}.png" for path in DRAWING}
    assert {path.resolve() for path in [*EXAMPLES.glob("*.py"), *pictures]} <= linked
    assert DRAWING and all(path.exists() for path in linked)
