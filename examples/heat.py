"""Heat spreading over a plate that is split between two devices: HEDDLE_DEVICES=2 python examples/heat.py

Each device has half of the rows, and one more from its neighbour: the halo. A step first updates the row next
to the neighbour, and sends it on a second stream while the other rows are updated.
"""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

import heddle.warp as wp

Plate: Any = wp.array(dtype=float, ndim=2)


@wp.kernel
def diffuse(old: Plate, new: Plate, first_row: int) -> None:
    i, j = wp.tid()
    i, j = i + first_row, j + 1
    around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
    new[i, j] = old[i, j] + 0.2 * (around - 4.0 * old[i, j])


class Part:
    """Some rows of the plate, twice over. It never computes its first row or its last."""

    def __init__(self, rows: NDArray[np.float32], device: str) -> None:
        self.old, self.new = wp.array(rows, device=device), wp.array(rows, device=device)
        self.work, self.post = wp.Stream(device), wp.Stream(device)

    def update(self, first_row: int, count: int) -> None:
        dim = (count, self.old.shape[1] - 2)
        wp.launch(diffuse, dim, [self.old, self.new, first_row], stream=self.work)

    def swap(self) -> None:
        self.old, self.new = self.new, self.old


def on_one_device(plate: NDArray[np.float32], steps: int) -> NDArray[np.float32]:
    whole = Part(plate, "cuda:0")
    for _ in range(steps):
        whole.update(1, len(plate) - 2)
        whole.swap()
    return whole.old.numpy()


def on_two_devices(plate: NDArray[np.float32], steps: int) -> NDArray[np.float32]:
    half = len(plate) // 2
    top, bottom = Part(plate[: half + 1], "cuda:0"), Part(plate[half - 1 :], "cuda:1")
    for _ in range(steps):
        top.update(half - 1, 1)
        bottom.update(1, 1)
        for part, halo, neighbour, edge in [(top, half, bottom, 1), (bottom, 0, top, half - 1)]:
            part.post.wait_stream(neighbour.work)
            wp.copy(part.new[halo], neighbour.new[edge], stream=part.post)
        top.update(1, half - 2)
        bottom.update(2, len(bottom.old) - 3)
        for part in (top, bottom):
            part.work.wait_stream(top.post)
            part.work.wait_stream(bottom.post)
            part.swap()
    return np.concatenate([top.old.numpy()[:-1], bottom.old.numpy()[1:]])


def main() -> None:
    if wp.get_cuda_device_count() < 2:
        sys.exit("This needs two devices. HEDDLE_DEVICES=2 makes them out of one GPU, or out of none.")
    plate = np.zeros((256, 256), np.float32)
    plate[100:130, 60:200] = 100
    one, two = on_one_device(plate, 200), on_two_devices(plate, 200)
    print(f"The middle is at {two[128, 128]:.2f} degrees. Equal to one device's result: {(one == two).all()}")


if __name__ == "__main__":
    main()
