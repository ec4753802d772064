"""Writes random kernels whose loops combine a row of one array with a column of another."""

import math
import random

import numpy as np

from heddle import cuda

UPDATES = [
    ["{t} += {u} * {v}"],
    ["{t} += {u} * {v}"],
    ["{t} += abs({u} - {v})"],
    ["{t} = min({t}, {u} + {v})"],
    ["{t} = {t} * 0.5 + ({u} - {v}) ** 2"],
    ["if {u} * {v} > {t}:", "    {t} = {u} * {v}", "    count = k"],
    ["if {u} > {v}:", "    continue", "{t} -= {v}"],
    ["count += {u} != {v}"],
    ["{t} += {u} * {u}"],
    ["{t} += ({u} + {v}) / (w[3] + 1)"],
    ["count += {u} * {v} > cuda.blockIdx.x"],
]
GUARDS = ["True", "True", "True", "j >= i", "(i + j) % 3", "i > 4"]
DIVISIONS = ["i, j = divmod(p, n)", "i = p // n; j = p - i * n", "j, i = p % n, p // n % 999"]
FOLDS = [["if value < best:", "    best, at = value, j"], ["best = best / 2 + value", "at += j"]]
LOOPS = [
    "for k in range(turns):",
    "for k in range(len(w)):",
    "for k in range(1, turns - 1):",
    "for k in range(0, turns, 2):",
    "for k in range(turns - 1, -1, -1):",
    "while k < turns - 1:",
]


class ContractionWriter(random.Random):
    """The kernel takes `a` for the rows, `b` for the columns, `w` and `order` for the turns, and `out`."""

    def __init__(self, seed):
        super().__init__(seed)
        self.rng = np.random.default_rng(seed)
        self.dtype = self.choice([np.float32, np.float32, np.float64, np.int32, np.uint8])
        self.rows, self.columns, self.turns = self.randint(9, 90), self.randint(9, 90), self.randint(33, 75)
        self.batch = self.choice(["none", "none", "none", "grid", "loop"])
        self.batches = 1 if self.batch == "none" else self.randint(2, 3)
        self.transposed = {name: self.random() < 0.5 for name in "ab"}
        self.axes = self.sample(["i", "j", "z"], 3) if self.batch == "grid" else self.sample(["i", "j"], 2)
        self.grid = (
            self.choice(["plain", "plain", "flat", "rows", "fold"]) if self.batch == "none" else "plain"
        )

    def operand(self, name, index):
        turn = self.choice(["k"] * 5 + ["order[k]", "-1 - k"])
        item = f"{name}[z, {turn}, {index}]" if self.transposed[name] else f"{name}[z, {index}, {turn}]"
        return self.choice(["{}"] * 4 + ["({} * w[k])", f"({{}} - {name}[0, 1, 2])", "math.sqrt({})"]).format(
            item
        )

    def loop(self, total):
        first = self.choice(LOOPS)
        body = ["k += 1"] * first.startswith("while")
        for _ in range(self.randint(1, 2)):
            names = {"t": total, "u": self.operand("a", "i"), "v": self.operand("b", "j")}
            body += [line.format(**names) for line in self.choice(UPDATES)]
        return ["k = -1", first, *indented(body)]

    def point(self):
        total = self.choice(["total", "total", "out[z, i, j]"])
        start = self.choice(["0.0", "np.float32(1)", "out[z, i, j]", "w[i % 5]"])
        lines = ["count = 0", f"{total} = {start}"]
        for _ in range(self.choice([1, 1, 2]) if total == "total" else 1):
            lines += self.loop(total)
        if self.random() < 0.15:
            lines = [
                "count = 0",
                "total = 0.0",
                "for _ in range(w.size // 16):",
                *indented(self.loop("total")),
            ]
            total = "total"
        ending = self.choice(["{}", "{} + count", "max({}, 3) + w[j % 7]", "{} * cuda.threadIdx.x", "{} - k"])
        return [*lines, "out[z, i, j] = " + ending.format(total)]

    def on_grid(self, lines):
        """Each thread takes one point."""
        inside = f"i < out.shape[1] and j < out.shape[2] and z < len(out) and {self.choice(GUARDS)}"
        if self.random() < 0.5:
            lines = [f"if {inside}:", *indented(lines)]
        else:
            lines = [f"if not ({inside}):", "    return", *lines]
        if self.grid == "flat":
            return ["p, n = cuda.grid(1), out.shape[2]", self.choice(DIVISIONS), *lines]
        return [f"{', '.join(self.axes)} = cuda.grid({len(self.axes)})", *lines]

    def in_loop(self, lines):
        """Each thread takes a row, and stores each of its points or folds them into one."""
        ending = []
        if self.grid == "fold":
            lines = [line.replace("out[z, i, j]", "value") for line in ["value = 1.0", *lines]]
            lines, ending = lines + self.choice(FOLDS), ["out[z, i, 0] = best", "out[z, i, 1] = at"]
        loop = ["for j in range(out.shape[2]):", f"    if {self.choice(GUARDS)}:", *indented(indented(lines))]
        return ["i, best, at = cuda.grid(1), 1e9, -1", "if i < out.shape[1]:", *indented(loop + ending)]

    def kernel(self):
        lines = self.point()
        if self.batch == "loop":
            lines = ["for z in range(len(out)):", *indented(lines)]
        lines = ["z = 0", *(self.in_loop if self.grid in ("rows", "fold") else self.on_grid)(lines)]
        self.source = "\n".join(["def kernel(a, b, w, order, turns, out):", *indented(lines)])
        namespace = {"cuda": cuda, "math": math, "np": np}
        exec(self.source, namespace)
        return namespace["kernel"]

    def launch(self):
        if self.grid != "plain":
            return (self.rows * (self.columns if self.grid == "flat" else 1)) // 48 + 1, 48
        lengths = {"i": self.rows, "j": self.columns, "z": self.batches}
        block = tuple(self.choice([1, 2] if axis == "z" else [3, 8, 16]) for axis in self.axes)
        return tuple(-(-lengths[axis] // size) for axis, size in zip(self.axes, block, strict=True)), block

    def data(self, *shape):
        return (self.rng.random(shape) * 6).astype(self.dtype)

    def arguments(self):
        a, b = (
            self.data(self.batches, *(length, self.turns)[:: -1 if self.transposed[name] else 1])
            for name, length in [("a", self.rows), ("b", self.columns)]
        )
        out = self.rng.random((self.batches, self.rows, self.columns)).astype(self.choice(["f4", "f8"]))
        return a, b, self.data(self.turns), self.rng.permutation(self.turns), self.turns, out

    def shared_bytes(self):
        return self.choice([0, 0, 16 << 10])


def indented(lines):
    return ["    " + line for line in lines]
