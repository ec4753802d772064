"""Random kernels that leave their nested loops in every way, and a run of them in Python to compare with."""

import random
import re

import numpy as np

FEATURES = ["plain", "barriers", "recursion", "locals", "lock", "strides"]
BLOCKS, THREADS = 2, 19


class LoopWriter:
    """`u` is the same for all of a block's threads, and so is each condition that leads to a barrier."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.feature = FEATURES[seed % len(FEATURES)]
        self.lines, self.counters, self.loops, self.in_function = [], [], 0, False

    def add(self, level, line):
        self.lines.append("    " * level + line)

    def value(self, uniform):
        own = [] if uniform else ["i", "x", "y", "table[i % 64]", "table[x & 63]"]
        counters = [name for name, is_uniform in self.counters if is_uniform or not uniform]
        return self.random.choice(["u", "n", "table[u & 63]", *own, *counters, *counters])

    def condition(self, uniform):
        test = f"({self.value(uniform)} + {self.value(uniform)}) % {self.random.choice([2, 3, 5])} == 1"
        if self.random.random() < 0.2:
            return f"{test} {self.random.choice(['and', 'or'])} {self.condition(uniform)}"
        return test

    def work(self, level, uniform):
        name, value = self.random.choice("xy"), self.value(False)
        choices = [[f"{name} = ({name} * 3 + {value}) & 1023"], ["x, y = y, x"], [f"{name} = {value}"]]
        choices.append([f"out[i] += {value}"])
        if uniform:
            choices.append([f"u = (u * 5 + {self.value(True)}) & 255"])
        special = {
            "recursion": [f"{name} += descend(depth - 1, x, y, u, n, i, table, out) & 63"],
            "locals": [
                "new = cuda.local.array(2, int64)",
                f"new[0] = old[1] + {value}",
                "new[1] = old[0]",
                "x = (x + old[0]) & 1023",
                "old = new",
            ],
            "lock": [
                "while True:",
                "    if cuda.atomic.cas(lock, 0, 0, 1) == 0:",
                "        cuda.threadfence()",
                f"        lock[1] += {value}",
                "        cuda.threadfence()",
                "        cuda.atomic.exch(lock, 0, 0)",
                "        break",
            ],
            "barriers": [
                f"shared[t] = {value}",
                "cuda.syncthreads()",
                f"{name} = shared[(t + 1) % {THREADS}]",
                "cuda.syncthreads()",
            ],
        }
        if self.feature in special and (uniform or self.feature != "barriers"):
            choices += [special[self.feature]] * 2
        for line in self.random.choice(choices):
            self.add(level, line)

    def leave(self, level, in_loop):
        ways = ["return x + y" if self.in_function else "return"]
        ways += [] if self.in_function else ["raise ValueError"]
        self.add(level, self.random.choice(ways + ["break", "continue"] * 4 * in_loop))

    def branch(self, level, uniform, in_loop):
        leaves = self.random.random() < (0.7 if in_loop else 0.1)
        uniform = uniform and (self.random.random() < 0.4 or (leaves and self.feature == "barriers"))
        self.add(level, f"if {self.condition(uniform)}:")
        self.block(level + 1, uniform, in_loop)
        if leaves:
            self.leave(level + 1, in_loop)
        if self.random.random() < 0.3:
            self.add(level, "else:")
            self.block(level + 1, uniform, in_loop)

    def loop(self, level, uniform, in_loop):
        uniform = uniform and self.random.random() < 0.7
        self.loops += 1
        counter, bound = f"c{self.loops}", self.random.choice(["3", f"{self.value(uniform)} % 4"])
        kind = self.random.choice(["for", "for", "while", "endless"])
        if kind == "for":
            self.add(level, f"for {counter} in range({bound}):")
        else:
            self.add(level, f"{counter} = 0")
            self.add(level, f"while {counter} < {bound}:" if kind == "while" else "while True:")
            self.add(level + 1, f"{counter} += 1")
        if kind == "endless":
            self.add(level + 1, f"if {counter} > {bound}: break")
        self.counters.append((counter, uniform))
        self.block(level + 1, uniform, True, length=self.random.choice([2, 3]))
        self.counters.pop()
        if self.random.random() < 0.3:
            self.add(level, "else:")
            self.block(level + 1, uniform, in_loop)
            if in_loop and self.random.random() < 0.5:
                self.leave(level + 1, in_loop)

    def block(self, level, uniform, in_loop, length=1):
        # A thread that may leave on its own must meet no barrier, so such kernels part only to do work.
        if self.feature == "barriers" and not uniform:
            self.work(level, uniform)
            return
        for _ in range(length):
            roll = self.random.random() if level < 5 and len(self.lines) < 45 else 1
            if roll < 0.25:
                self.loop(level, uniform, in_loop)
            elif roll < (0.65 if length > 1 else 0.35):
                self.branch(level, uniform, in_loop)
            else:
                self.work(level, uniform)

    def program(self):
        if self.feature == "recursion":
            self.in_function = True
            self.add(0, "@device")
            self.add(0, "def descend(depth, x, y, u, n, i, table, out):")
            self.add(1, "if depth <= 0: return x")
            self.loop(1, True, False)
            self.add(1, "return x - y")
            self.in_function = False
        self.add(0, "def kernel(n, table, out, lock):")
        level = 1 + (self.feature == "strides")
        if self.feature == "strides":
            self.add(1, "for i in range(cuda.grid(1), len(out), cuda.gridsize(1)):")
        else:
            self.add(1, "i, t = cuda.grid(1), cuda.threadIdx.x")
        if self.feature == "barriers":
            self.add(1, f"shared = cuda.shared.array({THREADS}, int64)")
        if self.feature == "locals":
            self.add(1, "old = cuda.local.array(2, int64)")
            self.add(1, "old[0] = old[1] = i")
        self.add(level, "x, y, u, depth = table[i % 64], i, n, 2")
        self.loop(level, True, self.feature == "strides")
        self.block(level, True, self.feature == "strides")
        self.add(level, "out[i] += x + 7 * y + u")
        return "\n".join(self.lines) + "\n"


def arguments(n):
    table = np.random.default_rng(n).integers(0, 100, 64)
    return n, table, np.zeros(3 * BLOCKS * THREADS - 5, np.int64), np.zeros(2, np.int64)


def run_in_python(source, args):
    """Each thread is a generator, which yields at a barrier. Locks are always free."""
    head, body = source.split("def kernel(n, table, out, lock):\n")
    for old, new in [
        (r"cuda\.syncthreads\(\)", "yield"),
        (r"cuda\.grid\(1\)", "position"),
        (r"cuda\.gridsize\(1\)", str(BLOCKS * THREADS)),
        (r"cuda\.threadIdx\.x", f"position % {THREADS}"),
        (r"cuda\.shared\.array\(.*", "memory"),
        (r"cuda\.local\.array\(.*", "[0, 0]"),
        (r"cuda\.(atomic|threadfence)[^)]*\)", "0"),
        ("raise ValueError", "return"),
    ]:
        body = re.sub(old, new, body)
    scope = {"device": lambda function: function}
    exec(f"{head}def kernel(position, memory, n, table, out, lock):\n    yield\n{body}", scope)
    for block in range(BLOCKS):
        memory = [0] * THREADS
        threads = [scope["kernel"](block * THREADS + t, memory, *args) for t in range(THREADS)]
        while threads:
            threads = [thread for thread in threads if next(thread, "ended") is None]
