"""Random kernels that pass floats through shared memory: in tiles, to neighbours, and up a tree."""

import math
import random

import numpy as np

from differences import assert_gradients
from heddle import cuda
from random_nests import watching_stages
from trials import magnified

FILLS = [
    ["tile[t, 0] = x[start + t] if start + t < len(x) else 1.0"],
    ["tile[t, 0] = 0.5", "if start + t < len(x): tile[t, 0] = math.sin(x[start + t] + w[t])"],
    ["tile[t, 0] = x[(start + 3 * t) % len(x)] * w[cuda.blockIdx.x]"],
    ["if start + t < len(x): tile[t, 0] = x[start + t]"],
    ["tile[t, 0] = x[t] + 0.01 * total"],
]
USES = [
    "tile[k, 0] * w[i]",
    "math.cos(tile[7 - k, 0] - tile[k, 1])",
    "tile[k, 1] * tile[t, 0]",
    "tile[k - t, 0]",
]
TREES = [
    ["h = 4", "while h > 0:", "    if t < h: s[t] = {}", "    cuda.syncthreads()", "    h //= 2"],
    ["h = half", "while h:", "    if t < h: s[t] = {}", "    cuda.syncthreads()", "    h >>= 1"],
    [
        "h = 1",
        "while h < cuda.blockDim.x:",
        "    if t % (2 * h) == 0: s[t] = {}",
        "    cuda.syncthreads()",
        "    h *= 2",
    ],
]
JOINS = ["s[t] + s[t + h]", "max(s[t], s[t + h])", "0.1 * s[t] * s[t + h]"]


def write(rng, has_tree):
    lines = ["t, i, total = cuda.threadIdx.x, cuda.grid(1), 0.0"]
    lines += ["tile = cuda.shared.array((8, 2), np.float64)", "for start in range(0, len(x), 8):"]
    body = [*rng.choice(FILLS), "tile[t, 1] = w[t] * start", "cuda.syncthreads()"]
    body += [f"for k in range(8): total += {rng.choice(USES)}", "cuda.syncthreads()"]
    lines += ["    " + line for line in body]
    if has_tree:
        lines += ["s = cuda.shared.array(8, np.float64)", "s[t] = 0.1 * total", "cuda.syncthreads()"]
        lines += [line.format(rng.choice(JOINS)) for line in rng.choice(TREES)]
        lines.append(f"total = {rng.choice(['s[0]', 's[t] * s[t - 1]', 's[t]'])}")
    return "\n    ".join(["def kernel(x, w, out, half):", *lines, "out[i] = total"])


def check(seed):
    """Gives the number of stages, which is 0 unless the shared arrays were taken out."""
    source, scope = write(random.Random(seed), seed % 3 == 0), {"cuda": cuda, "math": math, "np": np}
    exec(source, scope)
    x, w, out = np.random.default_rng(seed).random((3, 24))
    with watching_stages() as schedules, magnified(4096 if seed % 4 == 3 else 1):
        try:
            assert_gradients(
                cuda.jit(scope["kernel"])[3, 8], x[:19].copy(), w, out, 4, seed=seed, directions=1
            )
        except AssertionError as error:
            raise AssertionError(f"{error}\n{source}") from None
    return sum(len(schedule.stages) for schedule in schedules)
