"""Colours each point by the root that Newton's method finds from it: python examples/newton.py [FILE.png]

Ufuncs need no thread indices and no launch shape. They broadcast as NumPy's do, and their results stay on
the device.
"""

from typing import Any

import numpy as np
import pictures

from heddle import cuda

POLYNOMIAL = np.array([1, 0, 0, 1, 0, -1], np.complex128)  # z^5 + z^2 - 1
COLOURS = np.array([(240, 100, 80), (250, 200, 80), (90, 200, 140), (80, 160, 240), (180, 120, 230)])
MOST_STEPS = 40


@cuda.vectorize
def point(x: float, y: float) -> complex:
    return complex(x, y)


@cuda.guvectorize(["(c16[:], c16, c16[:], i4[:])"], "(n),()->(),()")
def solve(coefficients: Any, z: complex, root: Any, steps: Any) -> None:
    for step in range(MOST_STEPS + 1):
        value = slope = 0j
        for coefficient in coefficients:
            value, slope = value * z + coefficient, slope * z + value
        root[0], steps[0] = z, step
        if abs(value) < 1e-9:
            return
        if slope != 0:
            z -= value / slope


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=1200)
    y, x = np.ogrid[1.2 : -1.2 : height * 1j, -1.8 : 1.8 : width * 1j]
    starts = point(cuda.to_device(x), y)
    found, steps = (result.copy_to_host() for result in solve(POLYNOMIAL, starts))

    distances = abs(found[..., None] - np.sort(np.roots(POLYNOMIAL)))
    converged = steps < MOST_STEPS
    np.testing.assert_array_less(distances.min(axis=-1)[converged], 1e-8)
    np.testing.assert_array_less(0.95, converged.mean())
    print(f"{converged.mean():.1%} of the points reach one of the roots that NumPy finds")
    image = COLOURS[distances.argmin(axis=-1)] * (1 - steps[..., None] / MOST_STEPS) ** 1.5
    pictures.save(path, image.astype(np.uint8))


if __name__ == "__main__":
    main()
