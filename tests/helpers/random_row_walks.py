"""Writes random kernels whose threads walk rows: dense ones, uneven ones, or columns."""

import random

import numpy as np

from heddle import cuda

TERMS = ["v", "v * w[k]", "v * {b}", "v * y[i]", "v / (1 + w[k])", "w[picks[k]]", "abs(v - s)", "v * k"]
TESTS = ["v > 0.5", "v > 0.9", "k % 3 == 1", "i % 2", "v > s / (k + 1)", "w[k] < 0.3 or v < 0.2"]
STATEMENTS = [
    "s += {term}",
    "s += {term}",
    "t += np.float32({term})",
    "t = t * np.float32(0.5) + v",
    "count += v > 0.3",
    "count ^= k",
    "best = max(best, v)",
    "if v > best:\n    best, where = v, k",
    "if v <= t:\n    t, where = v, k",
    "{out} = {term}",
    "{out} = s",
    "{out} += t",
    "y[i] += v",
    "if k > {low}:\n    {out} = v + {previous}",
    "cuda.atomic.add(bins, picks[k] % 4, 1)",
]
LOOPS = [
    "for k in range({low}, {high}):",
    "for k in range({low}, {high}):",
    "for k in range({low} + 1, {high}):",
    "for k in range({low}, {high}, 2):",
    "for k in range({high} - 1, {low} - 1, -1):",
    "for k in range({low}, min({high}, {low} + 3 * i)):",
    "k = {low} - 1\nwhile k + 1 < {high}:\n    k += 1",
]
# How an array's item is written, and the first and the last turn.
LAYOUTS = {
    "dense": ("{}[i, k]", "0", "a.shape[1]"),
    "flat": ("{}[i * n + k]", "0", "n"),
    "chunks": ("{}[k]", "i * n", "min(i * n + n, a.size)"),
    "uneven": ("{}[k]", "starts[i]", "starts[i + 1]"),
    "columns": ("{}[k, i]", "0", "len(a)"),
}


def indented(lines):
    return ["    " + line for line in lines]


class RowWriter(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.layout = ["dense", "uneven", "flat", "columns", "dense", "uneven", "chunks"][seed % 7]
        self.item, self.low, self.high = LAYOUTS[self.layout]

    def statement(self, depth):
        kind = self.random()
        if kind < 0.2 and depth < 2:
            otherwise = ["else:", *self.body(depth + 1)] if kind < 0.05 else []
            return [f"if {self.choice(TESTS)}:", *self.body(depth + 1), *otherwise]
        if kind < 0.25:
            return [f"if {self.choice(TESTS)}:", "    continue"]
        term = self.choice(TERMS).format(b=self.item.format("b"))
        out = self.item.format("out")
        names = {"term": term, "low": self.low, "out": out, "previous": out.replace("k", "k - 1")}
        return self.choice(STATEMENTS).format(**names).splitlines()

    def body(self, depth):
        return indented(line for _ in range(self.choice([1, 1, 2, 3])) for line in self.statement(depth))

    def loop(self):
        lines = self.choice(LOOPS).format(low=self.low, high=self.high).splitlines()
        lines += [f"    v = {self.item.format('a')}", *self.body(0)]
        around = self.choice(["if i % 5:", "for _ in range(i % 3):", *[None] * 6])
        return [around, *indented(lines)] if around else lines

    def kernel(self):
        lines = ["i = cuda.grid(1)", "if i >= len(y):", "    return"]
        lines += ["s, t, best, count, where = 0.0, np.float32(1), -np.inf, 0, -1"]
        for _ in range(self.choice([1, 1, 2])):
            lines += self.loop()
        lines += ["for at, value in enumerate((s, float(t), float(best), float(count), float(where))):"]
        lines += ["    results[i, at] = value"]
        header = "def kernel(a, b, n, w, picks, starts, out, y, bins, results):"
        self.source = "\n".join([header, *indented(lines)])
        namespace = {"cuda": cuda, "np": np}
        exec(self.source, namespace)
        return namespace["kernel"]

    def launch_and_arguments(self):
        rng = np.random.default_rng(self.getrandbits(32))
        rows, n = self.choice([(3, 1500), (37, 200), (70, 131), (150, 64), (200, 35)])
        rows, n = (70, 300) if self.layout == "columns" else (rows, n)
        starts = np.r_[0, np.cumsum(rng.integers(0, n, rows) * (rng.random(rows) < 0.9))]
        shapes = {"dense": (rows, n), "uneven": starts[-1], "columns": (n, rows), "chunks": rows * n - 9}
        shape, dtype = shapes.get(self.layout, rows * n), self.choice([np.float32, np.float32, np.float64])
        turns = n if self.low == "0" else shape
        # So few different values give a maximum ties, and sevenths still round.
        a, b, out = ((rng.integers(0, 8, shape) / 7).astype(dtype) for _ in range(3))
        w, y, picks = rng.random(turns, dtype), rng.random(rows, dtype), rng.integers(0, turns, turns)
        starts = starts.astype(self.choice([np.int32, np.int64]))
        block = self.choice([4, 20] if rows < 20 else [20, 32, 128])
        arguments = a, b, n, w, picks, starts, out, y, np.zeros(4, np.int32), np.zeros((rows, 5))
        return (rows // block + 1, block), arguments
