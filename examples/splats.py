"""Paints with soft blobs, which PyTorch trains through a kernel: python examples/splats.py [FILE.png]

The kernel lays the blobs over each other in a loop. Nobody wrote its backward pass.
"""

import math
from typing import Any

import numpy as np
import pictures
import torch

import heddle.torch
from heddle import cuda

BLOBS, STEPS, TRAINING_SHAPE = 64, 200, (32, 48)


@cuda.jit(weak_floats=True)
def paint(image: Any, centres: Any, axes: Any, colours: Any) -> None:
    column, row = cuda.grid(2)
    height, width, _ = image.shape
    if row < height and column < width:
        x, y = (column + 0.5) / height, (row + 0.5) / height
        red = green = blue = 0.5
        for k in range(len(centres)):
            dx, dy = x - centres[k, 0], y - centres[k, 1]
            u, v = axes[k, 0, 0] * dx + axes[k, 0, 1] * dy, axes[k, 1, 0] * dx + axes[k, 1, 1] * dy
            opacity = math.exp(-((u * u + v * v) ** 2))
            red += opacity * (colours[k, 0] - red)
            green += opacity * (colours[k, 1] - green)
            blue += opacity * (colours[k, 2] - blue)
        image[row, column] = red, green, blue


def render_blobs(
    centres: torch.Tensor, axes: torch.Tensor, colours: torch.Tensor, shape: list[int]
) -> torch.Tensor:
    height, width = shape
    image = centres.new_empty((height, width, 3))
    paint[(math.ceil(width / 16), math.ceil(height / 16)), (16, 16)](image, centres, axes, colours)
    return image


render = heddle.torch.op(render_blobs)


def sunset(height: int, width: int) -> pictures.Image:
    y, x = (np.mgrid[:height, :width] + 0.5) / height
    image = pictures.shade(y, [(40, 30, 100), (220, 90, 100), (255, 200, 110), (255, 200, 110)])
    image[np.hypot(x - 0.75, y - 0.45) < 0.2] = 255, 240, 180
    image[y > 0.62 + 0.08 * np.sin(6 * x)] = 90, 50, 100
    image[y > 0.8 + 0.07 * np.cos(4 * x + 1)] = 25, 25, 60
    return image


def main() -> None:
    path, width, height = pictures.read_command_line(__doc__, width=960)
    torch.manual_seed(0)
    device = "cuda" if cuda.get_current_device().is_gpu and torch.cuda.is_available() else "cpu"
    target = torch.tensor(sunset(*TRAINING_SHAPE) / 255, dtype=torch.float32, device=device)
    centres = (torch.rand(BLOBS, 2) * torch.tensor([1.5, 1])).to(device).requires_grad_()
    axes = (torch.eye(2) * torch.linspace(1.5, 9, BLOBS)[:, None, None]).to(device).requires_grad_()
    colours = torch.full((BLOBS, 3), 0.5, device=device, requires_grad=True)
    optimiser = torch.optim.Adam(
        [{"params": [centres], "lr": 0.01}, {"params": [axes], "lr": 0.15}, {"params": [colours], "lr": 0.03}]
    )

    losses = []
    for _ in range(STEPS):
        optimiser.zero_grad()
        loss = torch.nn.functional.mse_loss(render(centres, axes, colours, TRAINING_SHAPE), target)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    print(f"The loss fell from {losses[0]:.4f} to {losses[-1]:.4f}")
    assert losses[-1] < losses[0] / 30

    fitted = (
        render(centres, axes, colours, (height, width)).detach().clamp(0, 1).mul(255).byte().cpu().numpy()
    )
    pictures.save(path, np.hstack([sunset(height, width)[:, : width // 2], fitted[:, width // 2 :]]))


if __name__ == "__main__":
    main()
