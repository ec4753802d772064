"""Writes random kernels that stream through small or interleaved items, mostly in a grid-stride loop."""

import random

import numpy as np

from heddle import cuda

TYPES = [np.uint8, np.uint8, np.int8, np.int16, np.uint16, np.int32, np.float32]
HEADS = [
    (["i = cuda.grid(1)", "if i < len(out):"], []),
    (["for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):"], []),
    (["for i in range(cuda.grid(1), n, cuda.blockDim.x * cuda.gridDim.x):"], []),
    (["i = cuda.grid(1)", "while i < n:"], ["i += cuda.gridsize(1)"]),
]


class StreamWriter(random.Random):
    """Its kernel takes `a` and `out` with a row for each point, `flat` with 4 items for each, and a count."""

    def __init__(self, seed):
        super().__init__(seed)
        self.channels, self.out_channels = self.randint(1, 4), self.randint(1, 4)
        self.types = self.choices(TYPES, k=3)
        self.head = self.choice(HEADS)

    def item(self):
        step = self.randint(1, 4)
        return self.choice(
            [
                f"a[i, {self.randrange(self.channels)}]",
                f"a[i, {self.randrange(self.channels)}]",
                f"flat[{step} * i + {self.randrange(step)}]",
                f"flat[i + {self.randint(0, 3)}]",
                f"out[i, {self.randrange(self.out_channels)}]",
                self.choice(["i % 7", "cuda.threadIdx.x", "flat[5]", "flat[i // 2]", "flat[-1 - i]"]),
            ]
        )

    def value(self):
        return f"int(abs({self.item()} {self.choice('+-*')} {self.item()})) % 100"

    def statement(self):
        target = f"out[i, {self.randrange(self.out_channels)}]"
        return self.choice(
            [
                [f"{target} = {self.value()}"],
                ["for c in range(out.shape[1]):", f"    out[i, c] = c + {self.value()}"],
                ["for c in range(out.shape[1]):", f"    out[i, c] = {self.value()}"],
                [f"if {self.item()} > 20:", f"    {target} = 1", "else:", f"    {target} = {self.value()}"],
                [f"if {self.item()} > 20:", f"    {target} = {self.value()}"],
            ]
        )

    def kernel(self):
        start, end = self.head
        body = [line for _ in range(self.randint(1, 3)) for line in self.statement()]
        lines = [*start, *("    " + line for line in body + end)]
        self.source = "\n    ".join(["def kernel(a, flat, n, out):", *lines])
        namespace = {"cuda": cuda}
        exec(self.source, namespace)
        return namespace["kernel"]
