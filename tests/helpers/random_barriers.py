"""Writes random kernels with no race, whose threads take turns to write and to read shared memory."""

import random

from heddle import cuda

MOST_THREADS = 128
HEAD = f"""def kernel(a, n, out):
    s = cuda.shared.array({MOST_THREADS}, a.dtype)
    tx, ty, width = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x
    t, size = ty * width + tx, width * cuda.blockDim.y
    i = cuda.blockIdx.x * size + t
    x, y, k, d = a[i], a[0], tx, 1
    s[t] = x
    cuda.syncthreads()"""
BARRIER = "cuda.syncthreads()"


def indented(lines):
    return ["    " + line for line in lines]


class BarrierWriter(random.Random):
    """It takes `a` with at least an item for each thread, a small integer, and `out` with rows of 3."""

    def test(self):
        left = self.choice(["t", "tx", "tx", "ty", "k", "2 * d * tx", "d - tx", "i", "t % (2 * d)", "tx & d"])
        right = self.choice(["d", "d", "n", "0", "17", "size - d", "-n", "n - tx"])
        plain = f"{left} {self.choice(['<', '<', '<=', '>', '>=', '==', '!='])} {right}"
        return self.choice([plain, plain, plain, f"not {plain}", f"{plain} and x > y", "x > y"])

    def read(self):
        index = self.choice(["t + d", "size - 1 - t", "d", "2 * t", "k", "t // d"])
        return self.choice(
            [
                [f"x += s[({index}) % size]"],
                [f"x, y = y, s[({index}) % size]"],
                ["if t >= d:", "    y = s[t - d] - x"],
                [f"k {self.choice(['+= d', '= ty + n', '= (3 * k + 1) % 50'])}"],
                [f"for j in range({self.choice(['n', 'tx % 3'])}):", "    y += s[j % size]"],
            ]
        )

    def write(self):
        return [self.choice(["s[t] = x", "s[t] += y", "s[t] = k", "out[i, 0] += x"])]

    def strided(self):
        """A grid-stride loop, in which gangs pause if the grid is wide."""
        leave = self.choice(["break", "continue", "return", "k = j"])
        body = ["x, y = y + a[j], x", f"if {self.choice(['a[j] > 7', self.test()])}: {leave}"]
        return ["for j in range(cuda.grid(1), len(a) - n, cuda.gridsize(1)):", *indented(body)]

    def stretch(self, action):
        lines = action()
        if self.random() < 0.7:
            lines = [f"if {self.test()}:", *indented(lines)]
            lines += ["else:", *indented(action())] * (self.random() < 0.2)
        if self.random() < 0.12:
            last_words = self.choice([[], [f"if {self.test()}:", "    out[i, 0] -= y"]])
            leave = [f"if {self.test()}:", *indented([*last_words, "return"])]
            lines = self.choice([leave + lines, lines + leave])
        return [*lines, BARRIER]

    def loop(self, depth):
        body, name = self.statements(depth + 1), f"c{depth}"
        if self.random() < 0.3:
            leave = self.choice(["break", "continue"])
            body += [f"flag = {self.choice(['d == n', 's[0] > 0'])}", BARRIER, f"if flag: {leave}"]
            body += self.stretch(self.write)
        return self.choice(
            [
                [f"{name} = size", f"while {name} > 1:", *indented([f"{name} //= 2", f"d = {name}", *body])],
                [f"{name} = 1", f"while {name} < size:", *indented([f"d = {name}", f"{name} *= 2", *body])],
                [f"for {name} in range({self.choice(['n', '3'])}):", *indented([f"d = {name} + 1", *body])],
            ]
        )

    def statements(self, depth):
        kind = self.random()
        if depth == 0 or (depth == 1 and kind < 0.2):
            return self.loop(depth)
        if depth == 1 and kind < 0.45:
            common = self.choice(["n > 2", "d % 2", "cuda.blockIdx.x == 1"])
            return [
                f"if {common}:",
                *indented(self.statements(2)),
                "else:",
                *indented(self.stretch(self.read)),
            ]
        return self.stretch(self.write) + self.stretch(self.read)

    def kernel(self):
        strided = self.stretch(self.strided) if self.random() < 0.5 else []
        parts = self.sample([self.statements(0), strided], 2)
        lines = [*parts[0], *parts[1], *self.stretch(self.read)]
        lines += [f"if {self.choice([self.test(), 'True'])}:", "    out[i, 1], out[i, 2] = x + k, y + s[t]"]
        self.source = "\n".join([HEAD, *indented(lines)])
        namespace = {"cuda": cuda}
        exec(self.source, namespace)
        return namespace["kernel"]
