"""Random functions that mean the same to heddle and to numba.njit.

They keep clear of what numba leaves undefined (long shifts, floats too large for an integer) and of where
CUDA differs from it on purpose (NaN in min and max, the type of math.floor). Variables are never
unsigned, nor narrow integers that become floats: numba's types then depend on the order of its inference.
"""

import random

import numpy as np

from support import FLOATS, NUMBERS, SIGNED, UNSIGNED

ROWS, OUTPUTS = 96, 48
INTEGER_TYPES = [dtype.__name__ for dtype in SIGNED + UNSIGNED]
FLOAT_TYPES = [dtype.__name__ for dtype in FLOATS]
COLUMNS = [f"{np.dtype(dtype).name}_column" for dtype in NUMBERS]
INTEGERS = [
    0,
    1,
    2,
    3,
    5,
    7,
    16,
    100,
    255,
    -1,
    -2,
    -9,
    48271,
    65536,
    2**31 - 1,
    2**31,
    -(2**31),
    2**32,
    2**62,
]
REALS = [0.0, 0.1, 0.5, -1.5, 3.0, 1e10]

HEAD = f"""
@device
def whole(x):
    return int64(x) if -1e15 < x < 1e15 else 1

@device
def program(i, n, columns, table, integers, reals):
    {", ".join(COLUMNS)} = columns
"""


def edge_values(dtype):
    if dtype is np.bool_:
        return np.array([False, True])
    if dtype in FLOATS:
        return np.array([0, -0.0, 1, -1, 0.1, 2.5, -7.5, 3, 2**24, 1e30, np.inf, -np.inf, np.nan], dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array(
        sorted({0, 1, 2, 7, 100, high // 3, high - 1, high, low, low + 1, max(low, -1), max(low, -7)}), dtype
    )


def random_columns(seed):
    """One column of each type, mixing its edge values with small ones."""
    generator = np.random.default_rng(seed)
    columns = []
    for dtype in NUMBERS:
        small = generator.uniform(-20 * (dtype not in UNSIGNED), 20, ROWS).astype(dtype)
        columns.append(
            np.where(generator.random(ROWS) < 0.4, generator.choice(edge_values(dtype), ROWS), small)
        )
    return tuple(columns)


class Writer:
    """Writes `program`, which thread `i` runs to fill its rows of `integers` and `reals`.

    With `indices_only`, all derives from indices, lengths and constants, which the range pass can bound.
    """

    def __init__(self, seed, indices_only):
        self.random = random.Random(seed)
        self.indices_only = indices_only
        self.lines = []
        self.integers = ["i", "n", "table.shape[1]", "len(integers)"]
        self.variables = {"integer": ["j", "k", "m"], "number": [] if indices_only else ["x", "y"]}
        self.stores = self.loops = 0

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def integer(self, depth):
        """An expression of any integer type."""
        if depth <= 0:
            # Bare literals would be folded by CPython, to any size.
            columns = [] if self.indices_only else [f"{name}_column[i]" for name in INTEGER_TYPES]
            return self.pick(
                f"int64({self.pick(*INTEGERS)})",
                self.pick(*self.integers),
                self.pick(*self.integers, *columns),
            )

        def part():
            return self.integer(depth - self.pick(1, 1, 2))

        return self.pick(
            lambda: f"({part()} {self.pick('+', '-', '*')} {part()})",
            lambda: f"({part()} {self.pick('+', '-', '*')} {part()})",
            lambda: f"({part()} {self.pick('//', '%')} {part()})",
            lambda: f"({part()} {self.pick('&', '|', '^')} {part()})",
            lambda: f"({part()} {self.pick('<<', '>>')} {self.pick(1, 5, 31, 33, f'({part()} & 63)')})",
            lambda: f"{self.pick('-', '~', 'abs', *INTEGER_TYPES)}({self.pick(*self.integers)} + {part()})",
            lambda: f"{self.pick('min', 'max')}(int64({part()}), int64({part()}))",
            lambda: f"(int64({part()}) if {self.condition(depth - 1)} else int32({part()}))",
            lambda: f"table[{self.index(part(), 0)}, {self.index(part(), 1)}]",
            lambda: f"len(table[int64({part()}) % 16 - 8 :: {self.pick(1, 2, -1, -3)}])",
            lambda: f"({part()} + ({self.condition(depth - 1)}))",
            part if self.indices_only else lambda: f"whole({self.number(depth - 1)})",
        )

    def index(self, value, axis):
        length = f"table.shape[{axis}]"
        return self.pick(
            f"int64({value}) % {length}", f"int64({value}) % -{length}", f"(int64({value}) & 7) - 4"
        )

    def number(self, depth):
        """An expression of any type but bool."""
        if self.indices_only:
            return self.integer(depth)
        if depth <= 0:
            leaves = [f"{name}_column[i]" for name in FLOAT_TYPES] + [f"({self.pick(*REALS)})"]
            return self.pick(*leaves, *self.variables["number"], lambda: self.integer(0))

        def part():
            return self.number(depth - self.pick(1, 1, 2))

        return self.pick(
            lambda: f"({part()} {self.pick('+', '-', '*', '/')} {part()})",
            lambda: f"({part()} {self.pick('+', '-', '*', '/', '//', '%')} {part()})",
            lambda: f"{self.pick('-', 'abs', 'float', *FLOAT_TYPES)}({part()})",
            lambda: f"math.sqrt({self.pick(*FLOAT_TYPES)}({part()}))",
            lambda: f"({self.pick(*FLOAT_TYPES)}({part()}) ** {self.pick(2, 3)})",
            lambda: f"{self.pick('min', 'max')}({self.integer(depth - 1)}, {self.integer(depth - 1)})",
            lambda: f"({part()} if {self.condition(depth - 1)} else {part()})",
            lambda: f"({part()} {self.pick('and', 'or')} {part()})",
            lambda: self.integer(depth),
        )

    def condition(self, depth):
        def compare():
            return self.pick("<", "<=", ">", ">=", "==", "!=")

        if depth <= 0:
            return f"{self.pick(*self.integers)} {compare()} {self.number(0)}"
        return self.pick(
            lambda: f"{self.number(depth - 1)} {compare()} {self.number(depth - 1)}",
            lambda: f"{self.number(0)} {compare()} {self.condition(0)}",
            lambda: f"({self.condition(depth - 1)} {self.pick('and', 'or')} {self.condition(depth - 1)})",
            lambda: f"(not {self.condition(depth - 1)})",
            lambda: self.condition(0) if self.indices_only else "bool_column[i]",
        )

    def add(self, level, line):
        self.lines.append("    " * level + line)

    def store(self, level, value=None):
        slot, self.stores = self.stores % OUTPUTS, self.stores + 1
        if self.indices_only or self.pick(True, False):
            self.add(level, f"integers[i, {slot}] = integers[i, {slot}] * 31 + {value or self.integer(3)}")
        else:
            self.add(level, f"reals[i, {slot}] = {value or self.number(3)}")

    def assign(self, level):
        name = self.pick(*self.variables["integer"], *self.variables["number"])
        if name in self.variables["integer"]:
            self.add(level, f"{name} = {self.pick('int64', 'int64', 'int32', 'int16')}({self.integer(2)})")
        else:
            self.add(level, f"{name} {self.pick('= int8(0) +', '+=', '*=')} {self.number(2)}")

    def branch(self, level, in_loop):
        self.add(level, f"if {self.condition(2)}:")
        self.block(level + 1, in_loop)
        if in_loop and self.pick(True, False):
            self.add(level + 1, self.pick("break", "continue"))
        elif self.pick(True, False):
            self.add(level, "else:")
            self.block(level + 1, in_loop)

    def loop(self, level):
        self.loops += 1
        counter, start, step = f"c{self.loops}", f"s{self.loops}", self.pick(1, 1, 3, -1, -2, 2**30)
        self.add(level, f"{start} = {self.pick('0', 'i', 'n', lambda: f'int64({self.integer(1)}) % 2**33')}")
        stop = f"{start} + {step} * (int64({self.integer(1)}) % 5)"
        if self.pick(True, True, False):
            self.add(level, f"for {counter} in range({start}, {stop}, {step}):")
        else:
            self.add(level, f"{counter}, {start} = {start}, {stop}")
            self.add(level, f"while {counter} {'<' if step > 0 else '>'} {start}:")
            self.add(level + 1, f"{counter} += {step}")
        self.integers.append(counter)
        self.block(level + 1, in_loop=True)
        self.integers.pop()

    def block(self, level, in_loop, length=None):
        for _ in range(length or self.pick(1, 2, 3)):
            simple = [lambda: self.store(level), lambda: self.assign(level)]
            compound = [lambda: self.branch(level, in_loop), lambda: self.loop(level)]
            self.pick(*simple, *(compound if level < 3 else []))

    def program(self):
        for name in self.variables["number"]:
            self.add(1, f"{name} = {self.pick('int32', 'int64', *FLOAT_TYPES)}_column[i]")
        for name in self.variables["integer"]:
            self.add(1, f"{name} = int64({self.integer(1)})")
            self.integers.append(name)
        self.block(1, in_loop=False, length=8)
        for name in self.variables["integer"]:
            self.store(1, name)
        for slot, name in enumerate(self.variables["number"]):
            self.add(1, f"reals[i, {-1 - slot}] = {name}")
        return HEAD + "\n".join(self.lines) + "\n"
