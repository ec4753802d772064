"""Writes random kernels of atomics. The values are small whole numbers, so any order gives the same bits."""

import random

import numpy as np

from heddle import cuda

INTEGER_OPERATIONS = ["add", "add", "add", "sub", "min", "max", "and_", "or_", "xor"]
FLOAT_OPERATIONS = ["add", "add", "add", "sub", "min", "max", "nanmin", "nanmax"]
INDICES = [
    "0",
    "-1",
    "keys[i] % {size}",
    "keys[i] % {size}",
    "-1 - keys[i] % {size}",
    "(keys[i] + k) % {size}",
    "k % {size}",
    "i // 13 % {size}",
    "i % {size}",
    "row % {size}",
    "cuda.blockIdx.x % {size}",
]
VALUES = ["1", "x[i]", "x[i]", "x[i] * k", "keys[i] % 7"]
TESTS = ["x[i] > 0", "x[i] == 3", "keys[i] % 3 == 0", "i % 32 == 0", "i < 100", "k == 1", "x[i] > 99"]
# Each has the first lines, and the line that opens the body.
LAYOUTS = [
    (["i = row = cuda.grid(1)"], ["if i < len(x):"]),
    (["row = 0"], ["for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):"]),
    (["column, row = cuda.grid(2)", "i = row * 70 + column"], ["if column < 70 and i < len(x):"]),
    (["row, column = cuda.grid(2)", "i = row * 70 + column"], ["if column < 70 and i < len(x):"]),
]
MEETINGS = [
    ["cuda.syncthreads()"],
    ["k = cuda.shfl_xor_sync(0xFFFFFFFF, cuda.laneid, 1) % 3"],
    ["if cuda.threadIdx.x >= 20:", "    return", "cuda.syncthreads()"],
]


class AtomicsWriter(random.Random):
    """Its kernel takes `keys`, `x`, a count of turns, and the arrays that `targets` gives."""

    ITEMS = 1000

    def update(self):
        name = self.choice(list(self.targets))
        array, operation = self.targets[name], self.operations[name]
        index = self.choice(INDICES).format(size=self.choice([f"len({name})", len(array)]))
        if array.ndim == 2:
            index = f"({index}, {self.choice(['0', '2', 'k % 3', 'keys[i] % 3'])})"
        value = ("abs({})" if array.dtype.kind == "u" else "{}").format(self.choice(VALUES))
        return f"cuda.atomic.{operation}({name}, {index}, {value})"

    def statement(self, depth):
        kind = self.random()
        if kind < 0.55 or depth > 2:
            return [self.update()]
        if kind < 0.72:
            return [f"if {self.choice(TESTS)}:", *self.body(depth + 1)]
        if kind < 0.8:
            return [f"if {self.choice(TESTS)}:", "    return"]
        body = self.body(depth + 1)
        if self.random() < 0.3:
            body += [f"    if {self.choice(TESTS)}:", "        break"]
        return [f"for k in range({self.choice(['n', '3', 'keys[i] % 4'])}):", *body]

    def body(self, depth):
        return ["    " + line for _ in range(self.randint(1, 2)) for line in self.statement(depth)]

    def target(self, name):
        dtype = np.dtype(self.choice(["i4", "i4", "i8", "u4", "u8", "f4", "f4", "f8"]))
        operations = FLOAT_OPERATIONS if dtype.kind == "f" else INTEGER_OPERATIONS
        self.operations[name] = self.choice([op for op in operations if op != "sub" or dtype.kind != "u"])
        shape = (self.choice([1, 5, 40, 300, 3000, 300_000]), *self.choice([(), (), (3,)]))
        self.targets[name] = self.data.integers(1, 4, shape).astype(dtype)

    def arguments(self):
        keys = self.data.integers(0, self.choice([3, 50, 10**6]), self.ITEMS, np.int32)
        x = self.data.integers(-9, 10, self.ITEMS, np.int32)
        return (
            np.sort(keys) if self.random() < 0.5 else keys,
            x,
            self.choice([0, 2, 40]),
            *self.targets.values(),
        )

    def launch(self, layout):
        if layout < 2:
            threads = self.choice([32, 100, 256])
            return -(-self.ITEMS // threads) if layout == 0 else 2, threads
        threads, extents = self.choice([(32, 4), (16, 16), (8, 8)]), (70, 15) if layout == 2 else (15, 70)
        return tuple(-(-extent // size) for extent, size in zip(extents, threads, strict=True)), threads

    def case(self):
        """Gives a function, its launch and its arguments."""
        self.data, self.targets, self.operations = np.random.default_rng(self.randrange(2**32)), {}, {}
        for name in "abc"[: self.randint(1, 3)]:
            self.target(name)
        layout = self.randrange(len(LAYOUTS))
        start, opening = LAYOUTS[layout]
        launch = self.launch(layout)
        meeting = self.choice(MEETINGS) if self.random() < 0.25 and launch[1] != 100 else []
        lines = ["k = 1", *start, *meeting, *opening, "    " + self.update(), *self.body(0)]
        self.source = "\n    ".join([f"def kernel(keys, x, n, {', '.join(self.targets)}):", *lines])
        namespace = {"cuda": cuda}
        exec(self.source, namespace)
        return namespace["kernel"], launch, self.arguments()
