"""Seeded random functions that read and write the same rows, and arrays of any layout to call them on.

The functions have no branch that depends on data, and their values are whole numbers below 100. So the
interpreter can run one on all rows at once, and every dtype must give exactly what it gives.
"""

import random

import numpy as np

from heddle import cuda

NAMES = ("a", "b", "out")
DTYPES = ["f8", "f8", "i8", "i8", "f4", "i4", "i2", "u1"]
LAYOUTS = ["C", "F", "F", "padded", "shifted", "spaced", "reversed", "reversed F"]
LENGTHS = [2, 3, 8, 16, 33, 64, 100, 128, 200, 257, 1000, 7000]
MATRIX_SIDES = [2, 3, 8, 10, 36]


class RowFunction:
    """A function `f(a, b, out)` of three rows, or of three square matrices, that may write to all of them."""

    def __init__(self, seed, writes_all=False):
        self.random = random.Random(seed)
        self.core_axes = self.random.choice([1, 1, 1, 2])
        self.length = self.random.choice(LENGTHS if self.core_axes == 1 else MATRIX_SIDES)
        self.dtype = self.random.choice(DTYPES)
        self.written = NAMES if writes_all or self.random.random() < 0.5 else ("a", "out")
        steps = [self.loop(self.random.choice(self.written)) for _ in range(self.random.randint(1, 2))]
        steps += [[f"{self.element(name)} = {self.value()}"] for name in self.written]
        self.random.shuffle(steps)
        lines = ["n = len(a)", *(line for step in steps for line in step)]
        self.text = "def f(a, b, out):\n" + "".join(f"    {line}\n" for line in lines)
        scope = {}
        exec(self.text, scope)
        self.function = scope["f"]
        core = "(n)" if self.core_axes == 1 else "(n,n)"
        self.signature = f"{core},{core}->{core}"

    def __str__(self):
        return f"{self.dtype}, n = {self.length}\n{self.text}"

    def index(self, counter):
        if not counter:
            return self.random.choice(["0", "0", "1", "-1", "-2", "n - 1", "n // 2", "-n"])
        forms = ["j", "j", "-1 - j", "-1 - j", "n - 1 - j", "j - 1", "-j", "j - n", "j // 2", "(j + 1) % n"]
        return self.random.choice(forms).replace("j", counter)

    def element(self, name, counters=()):
        axes = [*counters, *[None] * (self.core_axes - len(counters))]
        self.random.shuffle(axes)
        view = self.random.choice(["", "", "", "", "[::-1]"])
        return f"{name}{view}[{', '.join(map(self.index, axes))}]"

    def value(self, counters=()):
        x, y = (self.element(self.random.choice(NAMES), counters) for _ in range(2))
        constant = str(self.random.randrange(100))
        forms = [x, x, f"99 - {x}", f"({x} + {y}) // 2", f"({x} + {y}) // 2"]
        return self.random.choice(forms if counters else [constant, constant, constant, f"({x} + 1) // 2"])

    def loop(self, target):
        counters = "jk"[: self.random.randint(1, self.core_axes)]
        ranges = ["n", "n", "n", "1, n", "n - 1, -1, -1", "0, n, 2", "n // 2"]
        lines = [
            f"{'    ' * depth}for {counter} in range({self.random.choice(ranges)}):"
            for depth, counter in enumerate(counters)
        ]
        for name in [target, *self.random.sample(self.written, self.random.randint(0, 1))]:
            lines.append(f"{'    ' * len(counters)}{self.element(name, counters)} = {self.value(counters)}")
        return lines

    def shape(self, items):
        """The shape of an operand with a little more than so many items."""
        core = (self.length,) * self.core_axes
        return (items // self.length**self.core_axes + 3, *core)

    def interpret(self, operands):
        """Gives what the function leaves in `operands`. Each element that it sees is a column of all rows."""
        results = [operand.astype("i8") for operand in operands]
        self.function(*(np.moveaxis(result, 0, -1) for result in results))
        return results


def device_array_in(layout, shape, dtype):
    """A device array of `shape`, with nothing in it yet."""
    *others, last = shape
    match layout:
        case "C" | "F":
            return cuda.device_array(shape, dtype, order=layout)
        case "padded":
            return cuda.device_array((*others, last + 4), dtype)[..., :last]
        case "shifted":
            return cuda.device_array((*others, last + 1), dtype)[..., 1:]
        case "spaced":
            return cuda.device_array((*others, 2 * last), dtype)[..., ::2]
        case "reversed":
            return cuda.device_array(shape, dtype)[::-1, ..., ::-1]
        case "reversed F":
            return cuda.device_array(shape, dtype, order="F")[..., ::-1]


def as_gufunc(case):
    return cuda.guvectorize(case.signature)(case.function)


def as_kernel(case):
    """A function that launches the case as a kernel, with a thread to each row."""
    function = cuda.jit(case.function)

    @cuda.jit
    def kernel(a, b, out):
        i = cuda.grid(1)
        if i < len(a):
            function(a[i], b[i], out[i])

    return lambda *operands: kernel[-(-len(operands[0]) // 128), 128](*operands)
