"""Writes random kernels whose threads pass values through shared memory, without races."""

import math
import random

import numpy as np

from heddle import cuda

BLOCKS = [
    (32, 1),
    (64, 1),
    (96, 1),
    (128, 1),
    (100, 1),
    (10, 10),
    (256, 1),
    (1024, 1),
    (8, 8),
    (16, 16),
    (16, 16),
    (32, 8),
    (4, 32),
]
# Each of these is another item in each thread. T is the block's size, and X and Y are its sides.
OWN_ITEMS = ["t", "t", "t", "T - 1 - t", "tx * Y + ty", "(t + 5) % T"]
ANY_ITEMS = [*OWN_ITEMS, "0", "t // 2", "(t + T // 2) % T", "t ^ 1", "ty * X", "tx", "m % T", "(t * 32) % T"]
TESTS = [
    "t < 32",
    "t >= 3",
    "t == 0",
    "t % 2 == 0",
    "x < w",
    "x < w and y < h",
    "bx == 1",
    "v > 0.7",
    "m % 3 == 0",
]
ELEMENTS = ["a[y % h, x % w]", "a[y % h, tx % w]", "a[ty % h, x % w]", "a[by % h, bx % w]", "a[m % h, 0]"]


def indented(lines):
    return ["    " + line for line in lines]


class BlockWriter(random.Random):
    """The kernel takes `a`, a count of turns, `out` with an element for each thread, and `counts`."""

    def alone(self, readable, depth=0):
        """A statement that writes no shared memory."""
        kind = self.random()
        if kind < 0.35 and readable:
            return [f"v = v * half + {self.choice(readable)}[{self.choice(ANY_ITEMS)}]"]
        if kind < 0.5 or depth > 1:
            return [
                self.choice([f"v += {self.choice(ELEMENTS)}", "m = (m * 5 + t) % 1009", "v /= abs(v) + half"])
            ]
        if kind < 0.6:
            return [self.choice(["out[y, x] += v", "out[y, x] += v", "cuda.atomic.add(counts, m % 4, 1)"])]
        body = indented(self.alone(readable, depth + 1) + self.alone(readable, depth + 1))
        if kind < 0.85:
            otherwise = ["else:", *indented(self.alone(readable, depth + 1))] * (self.random() < 0.4)
            return [f"if {self.choice(TESTS)}:", *body, *otherwise]
        turns = self.choice(["n", "16", "tx, w, X", "t % 3", "bx"])
        return [f"for k in range({turns}):", *body, "    m += k"]

    def fill(self, array, value):
        item, test = f"{array}[{self.choice(OWN_ITEMS)}]", self.choice(TESTS)
        guarded = [f"if {test}:", f"    {item} = {value}"]
        zero = f"{item} = 0"
        return self.choice(
            [[f"{item} = {value}"], guarded, [zero, *guarded], [*guarded, "else:", f"    {zero}"]]
        )

    def tree(self, array):
        step = self.choice(
            [
                ["if t < s:", f"    {array}[t] += {array}[t + s]"],
                [f"u = {array}[t - s] if t >= s else half", "cuda.syncthreads()", f"{array}[t] -= u"],
                [
                    "if t ^ s > t and t ^ s < T:",
                    f"    {array}[t], {array}[t ^ s] = {array}[t ^ s], {array}[t]",
                ],
            ]
        )
        return ["s = T // 2", "while s > 0:", *indented([*step, "cuda.syncthreads()", "s //= 2"])]

    def product(self):
        tiles = [
            "p[t] = a[y % h, (j + tx) % w]",
            "q[t] = 0",
            "if x < w:",
            "    q[t] = a[(j + ty) % h, x]",
            "cuda.syncthreads()",
            "for k in range(min(X, Y)):",
            "    v += p[ty * X + k] * q[k * X + tx]",
            "cuda.syncthreads()",
        ]
        return ["for j in range(0, w, 3):", *indented(tiles)]

    def phase(self, depth=0):
        """Statements that end with a barrier."""
        written, other = self.sample(["p", "q"], 2)
        kind = self.random()
        if kind < 0.2:
            return self.tree(written)
        if kind < 0.35 and depth == 0:
            around = self.choice(
                ["for _ in range(n):", "for _ in range(bx + 1):", "if by == 0:", "if n > 1:"]
            )
            return [around, *indented(self.phase(1) + self.phase(1))]
        lines = self.alone([other]) + self.fill(written, self.choice(["v", *ELEMENTS])) + self.alone([other])
        if kind < 0.42 and self.has_whole_warps:
            lines.append("v += cuda.shfl_xor_sync(0xFFFFFFFF, v, 5)")
        return [*lines, "cuda.syncthreads()"]

    def kernel(self):
        multiplies = self.random() < 0.3
        block = self.choice([each for each in BLOCKS if each[1] > 1 or not multiplies])
        threads, dynamic = math.prod(block), not multiplies and self.random() < 0.2
        retires = self.random() < 0.25
        self.has_whole_warps = not retires and threads % 32 == 0
        grid = self.randint(3, 9), self.randint(2, 5) if block[1] > 1 else 1
        self.launch = grid, block, 0, 4 * threads * dynamic
        self.shape = grid[1] * block[1], grid[0] * block[0]
        lines = [
            f"p = cuda.shared.array({0 if dynamic else 'T'}, np.float32)",
            f"q = cuda.shared.array(T, np.{self.choice(['float32', 'float32', 'float64'])})",
            "tx, ty, bx, by = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockIdx.x, cuda.blockIdx.y",
            "x, y = cuda.grid(2)",
            "h, w = a.shape",
            "t, m, v = ty * X + tx, x + y, half",
            "p[t] = q[t] = half",
            "cuda.syncthreads()",
        ]
        if retires:
            lines += [
                f"if {self.choice(['x >= w', 'x >= w or y >= h', 'bx == 2', 't >= 40'])}:",
                "    return",
            ]
        if multiplies:
            lines += self.product() + self.alone([])
        for _ in range(0 if multiplies else self.randint(1, 3)):
            lines += self.phase()
        lines.append(f"out[y, x] += v + p[{self.choice(ANY_ITEMS)}] + q[t]")
        self.source = "\n    ".join([f"def kernel(a, n, out, counts):  # {self.launch}", *lines])
        namespace = {
            "cuda": cuda,
            "np": np,
            "half": np.float32(0.5),
            "T": threads,
            "X": block[0],
            "Y": block[1],
        }
        exec(self.source, namespace)
        return namespace["kernel"]

    def arguments(self):
        """The data ends inside the grid's last blocks."""
        height, width = self.shape
        a = np.random.default_rng(0).random((max(height - 3, 1), width - 11), np.float32)
        return a, self.randint(0, 3), np.zeros(self.shape, np.float32), np.zeros(4, np.int32)
