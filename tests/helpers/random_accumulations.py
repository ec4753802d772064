"""Writes random kernels whose loops accumulate into elements of the thread's own row."""

import random

from heddle import cuda

ELEMENTS = ["out[i, 0]", "out[i, 0]", "out[i, 1]", "out[i, 2]", "other[i]"]
TESTS = ["x > 0.5", "x > 0.97", "k == i", "i % 3 == 0", "out[i, 0] > 3", "k > 100"]


class AccumulationWriter(random.Random):
    """It takes `a` with a row for each thread, a count of turns, `out` with rows of 3, and `other`."""

    def statement(self, depth):
        element, kind = self.choice(ELEMENTS), self.random()
        if kind < 0.5 or depth > 2:
            return [
                f"{element} {self.choice(['+=', '-=', '*=', '='])} x + {self.choice([*ELEMENTS, 'x', 'x'])}"
            ]
        if kind < 0.7:
            return [f"if {self.choice(TESTS)}:", *self.body(depth + 1)]
        if kind < 0.82:
            return [f"if {self.choice(TESTS)}:", f"    {self.choice(['break', 'continue', 'return'])}"]
        if kind < 0.87:
            return ["out[i, k % 3] += 1"]
        return self.loop(depth + 1)

    def body(self, depth):
        return ["    " + line for _ in range(self.randint(1, 3)) for line in self.statement(depth)]

    def loop(self, depth):
        first = [f"{self.choice(ELEMENTS)} = {self.randint(0, 2)}"] * (self.random() < 0.4)
        if first and self.random() < 0.3:
            first = ["if i % 2:", "    " + first[0]]
        turns = self.choice(["n", "n", "i % 4", "a.shape[1]"])
        return [*first, f"for k in range({turns}):", "    x = a[i, k]", *self.body(depth)]

    def kernel(self):
        lines = ["i = cuda.grid(1)", "if i >= len(a):", "    return"]
        for _ in range(self.randint(1, 2)):
            lines += self.loop(0)
        self.source = "\n    ".join(["def kernel(a, n, out, other):", *lines, "other[i] += out[i, 1]"])
        namespace = {"cuda": cuda}
        exec(self.source, namespace)
        return namespace["kernel"]
