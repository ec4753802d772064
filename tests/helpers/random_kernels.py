"""Random kernels with no race, whose threads part and meet again, share memory and go astray."""

import numpy as np

from random_programs import COLUMNS, FLOAT_TYPES, INTEGER_TYPES, Writer, random_columns
from support import counting

# Where thread `i` writes in each output. Some run past the end, or count back from it.
PLACES = ["i", "i + 3", "-1 - i", "2 * i", "i", "int32(i + 40)"]
OUTPUT_TYPES = [np.int64, np.int32, np.float32, np.float64, np.uint8, np.int16]
MOST_THREADS = 256
GRID_STRIDE = "cuda.grid(1), len(outputs[0]) + 10, cuda.gridsize(1)"

HEAD = f"""
@device
def whole(x):
    return int32(x)

def kernel(n, columns, table, integers, outputs):
    {", ".join(COLUMNS)} = columns
"""
POSITIONS = [
    "i = row = column = cuda.grid(1)",
    "column, row = cuda.grid(2); i = row * cuda.gridsize(2)[0] + column",
    "row, column = cuda.grid(2); i = row * cuda.gridsize(2)[1] + column",
]


class KernelWriter(Writer):
    def __init__(self, seed):
        super().__init__(seed, indices_only=seed % 2 == 0)
        self.position = self.pick(0, 0, 1, 2)
        self.integers += ["row", "column"]
        self.streams = seed % 3 == 2  # with no loop and no gaps between elements, so a row has an interior
        self.strides = seed % 3 == 1  # with a grid-stride loop, in which gangs pause if the launch is wide

    def near(self):
        """An index that is next to its neighbour's, at least mostly."""
        at, by = self.pick("i", "column", *self.integers), self.pick(1, 2, 7, 50, "n", "row")
        if self.streams:
            at, by = self.pick("i", "column"), self.pick(1, 7, 50, "n")
            return self.pick(
                at, f"{at} + {by}", f"{at} - {by}", f"min({at}, 150)", f"max({at}, {by})", f"{at} % 70"
            )
        return self.pick(
            at,
            f"{at} {self.pick('+', '-', '*', '//', '%')} {by}",
            f"({at} {self.pick('+', '-')} {by}) % {self.pick(17, 96, 'n')}",
            f"{self.pick('min', 'max')}({at} - 5, {by})",
            f"{self.pick('abs', *INTEGER_TYPES)}({self.pick(f'{at} - {by}', f'{by} - {at}', f'{at} + 120')})",
        )

    def integer(self, depth):
        if self.streams:
            return f"int64({self.pick(self.near(), f'{self.pick(*INTEGER_TYPES)}_column[{self.near()}]')})"
        return self.pick(
            lambda: Writer.integer(self, min(depth, 1)),
            lambda: f"int64({self.near()})",
            lambda: f"int64({self.pick(*INTEGER_TYPES)}_column[{self.near()}])",
            lambda: f"int64(table[{self.near()}, {self.near()}])",
        )

    def number(self, depth):
        if self.indices_only or depth <= 0 or self.pick(True, False):
            return super().number(min(depth, 1))
        a, b = (f"{self.pick(*FLOAT_TYPES)}({self.number(depth - 1)})" for _ in range(2))
        return self.pick(
            f"{self.pick('min', 'max')}({a}, {b})",
            f"math.{self.pick('floor', 'ceil', 'trunc', 'fabs', 'tanh')}({a})",
            f"int64(math.{self.pick('isnan', 'isinf', 'isfinite')}({a}))",
            f"({a} * {b} + {a})",
            f"int64({self.pick('round', *INTEGER_TYPES)}({a}))",
        )

    def condition(self, depth):
        if self.streams and self.pick(True, True, False):
            bound = self.pick(3, 20, 100, 170, "n", "row")
            return f"{self.near()} {self.pick('<', '<=', '>', '>=', '!=')} {bound}"
        shared = f"n {self.pick('<', '>')} {self.pick(0, 20, *self.integers[-1:])}"
        return self.pick(
            shared, f"i % {self.pick(2, 3, 11)} == 1", lambda: Writer.condition(self, min(depth, 1))
        )

    def store(self, level, value=None):
        slot = self.pick(0, 1, 4, 5) if self.streams else self.random.randrange(len(PLACES))
        self.add(level, f"outputs[{slot}][{PLACES[slot]}] += {value or self.number(2)}")

    def branch(self, level, in_loop):
        if self.random.random() < 0.1:
            self.add(level, f"if i % 13 == {self.pick(*self.integers)} % 17:")
            self.add(level + 1, self.pick("return", "return", "raise ValueError"))
        else:
            super().branch(level, in_loop)

    def loop(self, level):
        if self.streams:
            self.branch(level, in_loop=False)
            return
        if self.pick(True, False):
            super().loop(level)
            return
        self.counted_loop(level, self.pick("4", "n % 5", "i % 4", "i, i + 3", GRID_STRIDE))

    def counted_loop(self, level, bounds):
        self.loops += 1
        counter, kept = f"c{self.loops}", self.pick(*self.variables["integer"])
        self.add(level, f"for {counter} in range({bounds}):")
        self.add(level + 1, self.pick("pass", f"{kept} = {counter}"))
        self.integers.append(counter)
        self.block(level + 1, in_loop=True)
        self.integers.pop()

    def exchange(self):
        """Each thread takes a value from another, on each turn of a loop."""
        name = self.pick(*self.variables["integer"])
        self.add(1, f"for turn in range({self.pick(1, 'n % 3')}):")
        self.add(2, f"shared[t] = {self.integer(1)}")
        self.add(2, "cuda.syncthreads()")
        self.add(2, f"{name} += shared[{self.pick('t + 1', 'turn', '-1 - t', 't ^ 5', 't // 2')}]")
        self.block(2, in_loop=False, length=1)
        self.add(2, "cuda.syncthreads()")

    def program(self):
        self.add(1, POSITIONS[self.position])
        self.add(1, "t = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x")
        self.add(1, f"shared = cuda.shared.array({MOST_THREADS}, int64)")
        shares = self.pick(True, False) and not self.streams
        if shares:
            self.add(1, f"for at in range(t, {MOST_THREADS}, cuda.blockDim.x * cuda.blockDim.y):")
            self.add(2, "shared[at] = at")
            self.add(1, "cuda.syncthreads()")
        for name in self.variables["number"]:
            self.add(1, f"{name} = {self.pick(*FLOAT_TYPES)}_column[i % 96]")
        for name in self.variables["integer"]:
            self.add(1, f"{name} = int64({self.pick('0', 'i', self.near)})")
            self.integers.append(name)
        self.block(1, in_loop=False, length=2)
        if shares:
            self.exchange()
        if self.strides:
            self.counted_loop(1, GRID_STRIDE)
        else:
            self.loop(1)
        for name in self.variables["integer"] + self.variables["number"]:
            self.store(1, name)
        self.add(1, f"cuda.atomic.add(integers, {self.near()}, {self.pick(*self.variables['integer'])})")
        return HEAD + "\n".join(self.lines) + "\n"

    def launches(self):
        if self.streams:
            return [[(1, 300), (40, 7)], [((1, 2), (140, 3))], [((2, 1), (3, 140))]][self.position]
        return [(5, 64), (19, 7), (3, 100)] if self.position == 0 else [((2, 3), (16, 4)), ((3, 2), (5, 19))]

    def wide_launch(self):
        """More than 2,048 threads along x."""
        return self.pick((33, 64), (301, 7), (21, 100)) if self.position == 0 else ((111, 1), (19, 2))


def arguments(seed, n, wide=False):
    columns = tuple(np.resize(column, 4000 if wide else 200) for column in random_columns(seed))
    outputs = tuple(np.ones(5000 if wide else 290, dtype) for dtype in OUTPUT_TYPES)
    return n, columns, counting(40, 37, dtype=np.int16), np.zeros(60, np.int64), outputs


class LargeKernelWriter(Writer):
    """Kernels for launches that a GPU rearranges: light enough that one thread may take several points."""

    def __init__(self, seed):
        super().__init__(seed, indices_only=True)
        self.axes = self.pick(1, 2, 2, 2, 3)
        self.names = list("xyz"[: self.axes])
        self.order = self.random.sample(range(self.axes), self.axes)
        self.own = ", ".join(self.names[axis] for axis in self.order)
        self.integers = [*self.names, *self.names, "n"]
        self.even = self.pick(True, False)

    def position(self):
        register = f"cuda.{self.pick('threadIdx', 'blockIdx', 'blockDim', 'gridDim')}.{self.pick(*'xyz')}"
        return self.pick(register, *self.integers)

    def load(self):
        row, column = (f"{self.pick(self.position, self.integers[-1], 2)} & 63" for _ in range(2))
        return self.pick(f"table[{row}, {column}]", f"table[{row}, {column}]", f"points[{row}, -1]")

    def value(self):
        factor = self.pick("u", "v", self.load)
        return self.pick(f"u + {self.load()} * {factor}", "u * u - v * v", f"v + {self.position()} % 5", "v")

    def test(self):
        if self.even and self.loops:
            return f"{self.integers[-1]} {self.pick('<', '!=')} {self.pick(1, 2, 'n')}"
        return self.pick(
            f"{self.position()} {self.pick('<', '>')} {self.pick(1, 70, 'n', self.position)}",
            f"{self.position()} % {self.pick(2, 37, 301)} != 1",
            f"{self.pick('u', 'u * u + v * v', self.load)} < 0.6",
            lambda: f"{self.pick('', 'not ')}({self.test()} {self.pick('and', 'or')} {self.test()})",
        )

    def repeat(self, level):
        self.loops += 1
        counter = f"c{self.loops}"
        bound = self.pick(3, "n", "points.shape[1]", "n" if self.even else f"{self.position()} % 3")
        waits = self.pick(True, False, False)
        self.add(level, f"{counter} = 0")
        self.integers.append(counter)
        if waits:
            self.add(level, f"while {counter} < {bound} and {self.pick('u * u < 9', self.test)}:")
            self.add(level + 1, f"{counter}, u = {counter} + 1, u * u + v")
        else:
            self.add(level, f"for {counter} in range({bound}):")
        self.statements(level + 1)
        if self.pick(True, False, False):
            self.add(level + 1, f"if {self.test()}: {self.pick('break', 'continue', 'return')}")
        self.integers.pop()
        self.loops -= 1

    def choose(self, level):
        self.add(level, f"if {self.test()}:")
        self.statements(level + 1)
        self.add(level, "else:")
        self.add(level + 1, self.pick("pass", "return", f"v = {self.value()}"))

    def statements(self, level):
        for _ in range(self.pick(1, 2)):
            plain = [
                lambda: self.add(level, f"{self.pick('u', 'v')} = float32({self.value()})"),
                lambda: self.add(level, f"u, v = float32({self.value()}), u"),
                lambda: self.add(level, f"out[{self.own}] += {self.value()}"),
            ]
            nested = [lambda: self.choose(level), lambda: self.repeat(level)] if level < 3 else []
            self.pick(*plain, *nested)

    def program(self):
        self.add(0, "def kernel(n, table, points, counts, out):")
        self.add(1, f"{', '.join(self.names)} = cuda.grid({self.axes})")
        outside = (f"{self.names[axis]} >= out.shape[{at}]" for at, axis in enumerate(self.order))
        self.add(1, f"if {' or '.join(outside)}: return")
        self.add(1, f"u, v = {self.load()}, {self.pick('float32(0)', self.load)}")
        self.random.choice([self.statements, self.repeat])(1)
        self.add(1, f"out[{self.own}] += u + v")
        if self.pick(True, False, False, False):
            self.add(1, f"cuda.atomic.add(counts, {self.position()} & 63, {self.position()})")
        return "\n".join(self.lines) + "\n"

    def launch(self):
        """A grid, a block, and the shape of `out`, which ends inside the last blocks."""
        threads = self.pick(2**19, 2**22, 2**22)
        extents = [self.pick(3, 70, 131) for _ in range(self.axes - 1)]
        extents[:1] = [self.pick(extent, 997, 997) for extent in extents[:1]]
        extents.append(min(threads // int(np.prod(extents)) + 7, 60000 if extents else 2**23))
        self.random.shuffle(extents)
        block = [self.pick(1, 5, 8, 16, 32) for _ in extents[:2]] + [1] * (self.axes - 2)
        grid = [-(-extent // size) for extent, size in zip(extents, block, strict=True)]
        return tuple(grid), tuple(block), [extents[axis] for axis in self.order]
