"""Random kernels of the kinds whose backward passes run in stages: stencils, contractions and their kin."""

import contextlib
import math
import random
from unittest import mock

import numpy as np

from differences import assert_gradients
from heddle import cuda
from heddle._grad.stages import Backward
from trials import magnified

GRIDS = {
    "plane": ["i, j = cuda.grid(2)", "if i < rows and j < columns:"],
    "transposed": ["j, i = cuda.grid(2)", "if not (i >= rows or j >= columns):"],
    "divided": ["p = cuda.grid(1)", "i, j = p // columns, p % columns", "if p < rows * columns:"],
    "strided": [
        "for p in range(cuda.grid(1), rows * columns, cuda.gridsize(1)):",
        "i, j = divmod(p, columns)",
    ],
    "rows": ["i = cuda.grid(1)", "if i < rows:", "for j in range(columns):"],
    "blocks": ["i = cuda.blockIdx.x", "for j in range(cuda.threadIdx.x, columns, cuda.blockDim.x):"],
}
GUARDS = ["i > 0", "j < columns - 2", "i + j > 3", "i != 2", "a[i, j] > 0.3", "j % 3 == 1", "i == 4"]
SELECTIONS = [
    "best = max(best, {})",
    "if {0} > best: best, at = {0}, k",
    "best = best if best >= {0} else {0}",
    "best = max(0.9 * best, {})",
    "if k % 3 != 1: best = max(best, {})",
]
ENDINGS = [
    "out[i, j] = total",
    "out[i, j] = total",
    "out[i, j] = math.tanh(0.1 * total)",
    "out[i, j] += total",
    "out[i, j] *= total",
    "flat[i * columns + j] = total",
    "flat[2 * (j * rows + i)] = total; flat[2 * (j * rows + i) + 1] = total * b[j]",
    "cuda.atomic.add(flat, i, total)",
]


@contextlib.contextmanager
def watching_stages():
    """Gives a list that gets the schedule of each backward launch."""
    schedules, find = [], Backward._schedule

    def watch(*args):
        schedules.append(find(*args))
        return schedules[-1]

    with mock.patch.object(Backward, "_schedule", watch):
        yield schedules


class Nest:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.rows, self.columns = (self.rng.randint(6, self.rng.choice([20, 80])) for _ in "ij")
        self.depth = self.rng.choice([3, 9, 17, 70])
        self.ranges = {"i": (0, self.rows - 1), "j": (0, self.columns - 1)}
        self.side = max(self.rows, self.columns, self.depth) + self.rng.choice([0, 0, 3])
        self.lines, self.indent = [], 1

    def add(self, *lines):
        for line in lines:
            self.lines.append("    " * self.indent + line)
            self.indent += line.endswith(":")

    def index(self, name, tests):
        """An index below `side`, which moves with the variable `name`."""
        rng, shift = self.rng, self.rng.choice([0, 0, 0, 1, -1, 2])
        terms = {name: rng.choice([1, 1, 1, 1, 1, -1, 2])}
        if "a0" in self.ranges and rng.random() < 0.5:
            terms.setdefault("a0", rng.choice([1, 1, -1]))
        shift += self.side - 1 if terms[name] < 0 else 0
        text = " + ".join(f"{factor} * {each}" for each, factor in terms.items()) + f" + {shift}"
        ends = [sorted(factor * end for end in self.ranges[each]) for each, factor in terms.items()]
        low, high = (shift + sum(pair[end] for pair in ends) for end in (0, 1))
        if low >= -self.side and high < self.side and rng.random() < 0.8:
            return f"order[{text}]" if rng.random() < 0.08 else text
        way = rng.choice(["test", "min(max({}, 0), side - 1)", "({}) % side", "({} + side) % side"])
        if way != "test":
            return way.format(text)
        tests.append(f"0 <= {text} < side")
        return text

    def load(self, tests):
        names = self.rng.sample([name for name in self.ranges if name != "a0"], 2)
        first, second = (self.index(name, tests) for name in names)
        forms = ["a[{}, {}]", "a[{}, {}]", "w[{}, {}]", "long[({}) * side + ({})]", "b[{}]", "z[{}, {}].imag"]
        if "a0" in self.ranges and self.rng.random() < 0.3:
            return "b[a0 + 2]"
        return self.rng.choice(forms).format(first, second)

    def term(self):
        tests = []
        form = self.rng.choice(
            ["total += {} * {}", "total += {} * {}", "total -= {}", "total += math.sin({} - {})"]
        )
        if self.rng.random() < 0.08:
            form = self.rng.choice(["total = 0.5 * total + {}", "total += 0.01 * math.cos(total) * {}"])
        line = form.format(*(self.load(tests) for _ in range(form.count("{}"))))
        self.add(f"if {' and '.join(tests)}: {line}" if tests else line)

    def stencil(self):
        array = self.rng.choice(["a[{}, {}]", "long[({}) * side + ({})]", "z[{}, {}].real"])
        for _ in range(self.rng.randint(3, 5)):
            tests = []
            line = f"total += {self.rng.random():.2f} * " + array.format(
                *(self.index(name, tests) for name in "ij")
            )
            self.add(f"if {' and '.join(tests)}: {line}" if tests else line)

    def loops(self):
        indent, ranges = self.indent, dict(self.ranges)
        heads = {
            "for k in range(depth):": ("k", 0, self.depth - 1),
            "for k in range(depth - 1, 0, -1):": ("k", 1, self.depth - 1),
            "for k in range(1, depth, 2):": ("k", 1, self.depth - 1),
            "for k in range(j, columns):": ("k", 0, self.columns - 1),
            "for a0 in range(-2, 3):": ("a0", -2, 2),
            "for a0 in range(one):": ("a0", 0, 0),
        }
        for head in self.rng.sample(list(heads), self.rng.choice([1, 1, 2])):
            name, *ends = heads[head]
            if name not in self.ranges:
                self.ranges[name] = ends
                self.add(head)
        for _ in range(self.rng.randint(1, 2)):
            self.term()
        self.indent, self.ranges = indent, ranges

    def selection(self):
        load, indent = self.rng.choice(["a[i, k]", "math.sin(w[k, j] + b[i])"]), self.indent
        self.add(f"best, at = {self.rng.choice(['-math.inf', 'b[j]'])}, 0", "for k in range(depth):")
        self.add(self.rng.choice(SELECTIONS).format(load))
        self.indent = indent
        self.add("total += best * b[at]" if self.rng.random() < 0.5 else "total += best")

    def write(self):
        rng = self.rng
        self.grid = rng.choice(list(GRIDS))
        self.add(*GRIDS[self.grid])
        if rng.random() < 0.4:
            self.add(f"if {rng.choice(GUARDS)}:")
        self.add(rng.choice(["total = 0.0", "total = b[j]"]))
        for _ in range(rng.choice([1, 1, 2])):
            rng.choice([self.stencil, self.stencil, self.loops, self.loops, self.loops, self.selection])()
        self.add(rng.choice(ENDINGS))
        head = "def kernel(a, w, b, long, z, order, out, flat, rows, columns, depth, side, one):"
        return "\n".join([head, *self.lines])

    def launch(self):
        blocks = [math.ceil(length / 8) for length in (self.rows, self.columns, self.rows * self.columns)]
        return {
            "plane": ((blocks[0], blocks[1]), (8, 8)),
            "transposed": ((blocks[1], blocks[0]), (8, 8)),
            "divided": (blocks[2], 8),
            "strided": (3, 16),
            "rows": (blocks[0], 8),
            "blocks": (self.rows, 4),
        }[self.grid]

    def arguments(self, rng):
        side, shape = self.side, (self.rows, self.columns)
        a, w, real, imag = rng.random((4, side, side))
        arrays = [
            a,
            w,
            rng.random(side),
            rng.random(side * side),
            real + 1j * imag,
            rng.integers(0, side, side),
        ]
        return [*arrays, rng.random(shape), rng.random(2 * math.prod(shape)), *shape, self.depth, side, 1]


def check(seed):
    """Gives the number of stages. On the CPU, those of every other kernel are laid out as for a GPU."""
    nest = Nest(seed)
    source, scope = nest.write(), {"cuda": cuda, "math": math}
    exec(source, scope)
    run = cuda.jit(scope["kernel"])[nest.launch()]
    with watching_stages() as schedules, magnified(4096 if seed % 2 else 1):
        try:
            assert_gradients(run, *nest.arguments(np.random.default_rng(seed)), seed=seed, directions=1)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{source}") from None
    return sum(len(schedule.stages) for schedule in schedules)
