"""Writes random smooth kernels with no race, which have loops, overwrites, shared memory and atomics."""

import math
import random

import numpy as np

from differences import Unsettled, assert_gradients
from heddle import cuda, float64

THREADS, BLOCKS, ROW, BINS = 32, 2, 3, 5
COUNT = THREADS * BLOCKS
HEAD = f"""def kernel(x, own, sums, peaks, n):
    s = cuda.shared.array({THREADS}, float64)
    small, large = cuda.local.array(4, float64), cuda.local.array(80, float64)
    i, t = cuda.grid(1), cuda.threadIdx.x
    a, b, c, k = x[i, 0], x[i, 1], own[i, 2], t"""
BARRIER = "cuda.syncthreads()"
FUNCTIONS = [
    "math.sin({})",
    "math.tanh({})",
    "math.atan({})",
    "math.sqrt(1 + {} ** 2)",
    "1 / (2 + math.cos({}))",
]


def indented(lines):
    return ["    " + line for line in lines]


class GradientWriter(random.Random):
    """A thread may read any of `x`, and read and write its own row of `own`. The others take only atomics."""

    def __init__(self, seed):
        super().__init__(seed)
        self.counters = 0
        self.uses = {name for name in ("s", "small", "large", "shuffles") if self.random() < 0.4}

    def integer(self):
        return self.choice(["k", "k", "t", "i", "n", "k + t", "3 * k + 1", "1", "0"])

    def element(self, phase, writes=False):
        choices = [f"own[i, ({self.integer()}) % {ROW}]", f"own[i, {self.randrange(ROW)}]"]
        choices += [f"{name}[({self.integer()}) % 4]" for name in ("small", "large") if name in self.uses] * 2
        if "s" in self.uses and phase == "own":
            choices += ["s[t]"] * 3
        if "s" in self.uses and phase == "any" and not writes:
            choices += [f"s[({self.integer()}) % {THREADS}]"] * 3
        if not writes:
            choices += [f"x[({self.integer()}) % {COUNT}, {self.randrange(ROW)}]", "x[i, 2]"]
        return self.choice(choices)

    def value(self, phase, depth=2):
        if not depth or self.random() < 0.25:
            return self.choice(
                ["a", "b", "c", self.element(phase), self.element(phase), f"{self.uniform(-1, 1):.3f}"]
            )
        x, y = self.value(phase, depth - 1), self.value(phase, depth - 1)
        forms = [
            f"({x} + {y})",
            f"({x} - {y})",
            f"({x} * {y})",
            f"({x} * {y})",
            self.choice(FUNCTIONS).format(f"({x})"),
        ]
        return self.choice(
            [*forms, *forms, f"max({x}, 0.9 * {y} + 0.01)", f"({x} if {self.test(phase)} else {y})"]
        )

    def bounded(self, phase):
        """Values that grew without limit would leave central differences no digits."""
        return self.choice(["math.sin({})", "math.tanh({})", "0.7 * math.atan({})"]).format(self.value(phase))

    def test(self, phase):
        if self.random() < 0.5:
            return f"{self.value(phase, 0)} > {self.uniform(-0.5, 0.5):.4f}1"
        return f"({self.integer()}) % {self.randint(2, 4)} {self.choice(['==', '!='])} 1"

    def simple(self, phase):
        name, element = self.choice("abc"), self.element(phase, writes=True)
        return self.choice(
            [
                f"{name} = {self.bounded(phase)}",
                f"{name} += 0.2 * {self.bounded(phase)}",
                f"{name} *= {self.bounded(phase)}",
                "a, b, c = b, c, a",
                f"{element} = {self.bounded(phase)}",
                f"{element} {self.choice(['+= 0.2 *', '*='])} {self.bounded(phase)}",
                f"cuda.atomic.add(sums, ({self.integer()}) % {BINS}, {self.value(phase)})",
                f"cuda.atomic.max(peaks, ({self.integer()}) % {BINS}, {self.value(phase, 1)} + i / 97)",
                f"k = ({self.integer()} + {self.randint(1, 5)}) % 11",
            ]
        )

    def loop(self, limit, body):
        self.counters += 1
        j = f"j{self.counters}"
        body = [f"k = {j} + 1"] * (self.random() < 0.5) + body
        if self.random() < 0.3:
            return [f"{j} = 0", f"while {j} < {limit}:", *indented([f"{j} += 1", *body])]
        span = self.choice([limit, limit, f"{limit}, 0, -1", f"1, 2 * ({limit}), 2"])
        return [f"for {j} in range({span}):", *indented(body)]

    def alone(self, phase, depth, exits=()):
        """Statements in which threads do not wait for each other. In the phase `own` each may write s[t]."""
        lines = []
        for _ in range(self.randint(1, 3)):
            kind = self.random() if depth else 1
            if kind < 0.2:
                lines += [f"if {self.test(phase)}:", *indented(self.alone(phase, depth - 1, exits))]
                lines += (
                    ["else:", *indented(self.alone(phase, depth - 1, exits))] if self.random() < 0.5 else []
                )
            elif kind < 0.45:
                inner = ("break", "continue", *(way for way in exits if way == "return"))
                limit = self.choice(["n", "n", "t % 4", "3", "k % 3 + 1", "15 * n" if depth == 1 else "2"])
                lines += self.loop(limit, self.alone(phase, depth - 1, inner))
            elif kind < 0.6 and exits:
                lines += [f"if {self.test(phase)}:", *indented([self.simple(phase), self.choice(exits)])]
            else:
                lines.append(self.simple(phase))
        return lines

    def together(self, depth):
        """Statements that the whole block goes through in step."""
        kind = self.random()
        if kind < 0.3 and depth:
            return self.loop(self.choice(["n", "2", "4 * n"]), self.together(depth - 1))
        if kind < 0.5 and "shuffles" in self.uses:
            shuffle = self.choice(["sync", "up_sync", "down_sync", "xor_sync"])
            return [
                f"a = math.sin(a * cuda.shfl_{shuffle}(0xFFFFFFFF, b, {self.choice(['1', '5', 'k', 'n'])}))"
            ]
        if kind < 0.6 and "s" in self.uses:
            return [
                f"cuda.atomic.add(s, ({self.integer()}) % {THREADS}, 0.03 * {self.bounded(None)})",
                BARRIER,
            ]
        if "s" in self.uses:
            return [*self.alone("own", depth), BARRIER, *self.alone("any", depth), BARRIER]
        return self.alone(None, depth + 1)

    def source(self):
        lines = [f"s[t] = x[i, 2]; {BARRIER}"] if "s" in self.uses else []
        for name in sorted(self.uses & {"small", "large"}):
            lines += ["for j in range(4):", f"    {name}[j] = x[(i + j) % {COUNT}, 1]"]
        lines += self.together(self.randint(1, 2))
        lines += self.alone("any", 2, ("return",))
        lines.append(f"own[i, 0] += a * b + c * {self.element('any')}")
        return "\n".join([HEAD, *indented(lines)])


def check(seed):
    """Launches one random kernel twice, with two of its arrays swapped. A failure shows the source."""
    source = GradientWriter(seed).source()
    names = {"cuda": cuda, "float64": float64, "math": math}
    exec(source, names)
    kernel = cuda.jit(names["kernel"])[BLOCKS, THREADS]

    def compare(first_turns, second_turns):
        def run(x, own, sums, peaks):
            kernel(x, own, sums, peaks, first_turns)
            kernel(own, x, sums, peaks, second_turns)

        rng = np.random.default_rng(seed)
        shapes = (COUNT, ROW), (COUNT, ROW), BINS, BINS
        assert_gradients(run, *(rng.uniform(-1, 1, shape) for shape in shapes), seed=seed)

    try:
        try:
            compare(3, 2)
        except Unsettled:  # about one program in a thousand is chaotic with so many turns
            compare(1, 1)
    except Exception as error:
        error.add_note(f"seed {seed}:\n{source}")
        raise
