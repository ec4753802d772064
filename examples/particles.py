"""A breaking dam of particles, with cell lists: python examples/particles.py [FILE.png]

A particle only feels those within a distance of 1. So each step sorts the particles by the unit cell that
they are in, and scans the cells' counts to find where each cell's run starts. A particle's neighbours are
then in three runs of the sorted array, one for each row of cells around it.
"""

import math
from typing import Any

import numpy as np
import pictures

from heddle import compute, cuda

PARTICLE = np.dtype([(name, np.float32) for name in ("x", "y", "u", "v")], align=True)
CELL_PIXELS, SPACING = 3, 0.7
STIFFNESS, VISCOSITY, TIME_STEP = 30, 0.15, 0.07


@cuda.jit
def find_cells(cells: Any, counts: Any, particles: Any, columns: int) -> None:
    i = cuda.grid(1)
    if i < len(particles):
        cells[i] = int(particles[i].y) * columns + int(particles[i].x)
        cuda.atomic.add(counts, cells[i], 1)


@cuda.jit(weak_floats=True)
def advance(new: Any, crowds: Any, old: Any, starts: Any, columns: int, rows: int) -> None:
    i = cuda.grid(1)
    if i >= len(old):
        return
    x, y, u, v = old[i].x, old[i].y, old[i].u, old[i].v
    du, dv, crowd = 0.0, -0.5 / rows, 0
    for row in range(int(y) - 1, int(y) + 2):
        cell = row * columns + int(x)
        for other in old[starts[cell - 1] : starts[cell + 2]]:
            dx, dy = x - other.x, y - other.y
            distance = math.sqrt(dx * dx + dy * dy)
            if 0 < distance < 1:
                push = STIFFNESS * max(SPACING / distance - 1, 0)
                du += push * dx + VISCOSITY * (1 - distance) * (other.u - u)
                dv += push * dy + VISCOSITY * (1 - distance) * (other.v - v)
                crowd += 1
    # The outermost cells stay empty, so every particle has cells all around it.
    new[i].x = min(max(x + (u + du * TIME_STEP) * TIME_STEP, 1), columns - 1.01)
    new[i].y = min(max(y + (v + dv * TIME_STEP) * TIME_STEP, 1), rows - 1.01)
    new[i].u, new[i].v, crowds[i] = (new[i].x - x) / TIME_STEP, (new[i].y - y) / TIME_STEP, crowd


def simulate(start: Any, columns: int, rows: int, steps: int) -> tuple[Any, Any]:
    """Gives the particles before the last step, and how many neighbours that found for each."""
    count = len(start)
    particles, in_order = cuda.to_device(start), cuda.device_array_like(start)
    cells, crowds = cuda.device_array(count, np.uint32), cuda.device_array(count, np.int32)
    starts = cuda.device_array(columns * rows + 1, np.int32)

    with cuda.capture() as step:
        starts[:] = 0
        find_cells.forall(count)(cells, starts, particles, columns)
        compute.exclusive_scan(
            d_in=starts,
            d_out=starts,
            op=compute.OpKind.PLUS,
            init_value=np.zeros(1, np.int32),
            num_items=len(starts),
        )
        compute.radix_sort(
            d_in_keys=cells,
            d_out_keys=cells,
            d_in_values=particles,
            d_out_values=in_order,
            num_items=count,
            order=compute.SortOrder.ASCENDING,
            end_bit=(columns * rows).bit_length(),  # fewer bits take fewer passes
        )
        advance.forall(count)(particles, crowds, in_order, starts, columns, rows)
    for _ in range(steps):
        step.launch()
    return in_order.copy_to_host(), crowds.copy_to_host()


def draw(particles: Any, width: int, height: int) -> pictures.Image:
    """Each particle is a dot, and the faster ones are brighter."""
    levels = np.zeros((height, width))
    x, y = ((particles[axis] * CELL_PIXELS).astype(int) for axis in "xy")
    for dx, dy in np.argwhere(np.hypot(*np.ogrid[-1:2, -1:2]) < 2) - 1:
        levels[-(y + dy), x + dx] = 0.25 + np.hypot(particles["u"], particles["v"])
    return pictures.shade(
        levels, [(10, 14, 30), (25, 80, 170), (50, 160, 220), (160, 230, 240), (255, 255, 255)]
    )


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=480)
    columns, rows = width // CELL_PIXELS, height // CELL_PIXELS
    places = np.mgrid[1 : 0.45 * columns : SPACING, 1 : 0.9 * rows : SPACING].reshape(2, -1)
    start = np.zeros(places.shape[1], PARTICLE)
    start["x"], start["y"] = places + np.random.default_rng(0).uniform(0, 0.05, places.shape)
    steps = round(1.8 * columns / TIME_STEP)
    particles, crowds = simulate(start, columns, rows, steps)

    x, y, some = particles["x"], particles["y"], np.arange(0, len(start), 1 + len(start) // 200)
    distances = np.hypot(x[some, None] - x, y[some, None] - y)
    fewest, most = (((distances > 0) & (distances < reach)).sum(1) for reach in (0.9999, 1.0001))
    assert (fewest <= crowds[some]).all() and (crowds[some] <= most).all()
    print(f"After {steps} steps of {len(start)} particles, the cell lists agree with a search of all pairs")
    pictures.save(path, draw(particles, width, height))


if __name__ == "__main__":
    main()
