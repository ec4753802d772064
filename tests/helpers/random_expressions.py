"""Writes random functions that keep array expressions in variables, and change their operands meanwhile."""

import random

import numpy as np

LENGTH = 3

VECTORS = [
    "({v} + {v})",
    "({v} - {v})",
    "({v} * {v})",
    "({s} * {v})",
    "({v} / (2 + {s} ** 2))",
    "(-{v})",
    "np.sin({v})",
    "np.tanh({v}) ** 2",
    "abs({v})",
    "np.maximum({v}, {s})",
    "np.where({v} > 0.123, {v}, {s})",
    "({v} + (1.0, {s}, 3.0))",
    "({m} @ {v})",
    "({v} @ {m})",
    "np.cross({v}, {v})",
    "{m}.sum(axis={axis})",
    "{m}[{i}]",
    "{v}[::-1]",
    "halved({v})",
]
MATRICES = [
    "({m} + {v})",
    "({m} * {v}[:, None])",
    "{m}.T",
    "({m} @ {m})",
    "np.outer({v}, {v})",
    "np.cos({m})",
]
SCALARS = ["np.sum({v})", "({v} @ {v})", "np.linalg.norm({v} + 0.1)", "{v}.max()", "{v}[{i}]", "{m}.mean()"]
STATEMENTS = [
    "{name} = {v} * 0.5",
    "{name} = {v} - {v}",
    "{row} = {v} * 0.5",
    "{row} += {v} * 0.25",
    "{array}[:] = {m} * 0.5",
    "{array}[{i}, {i}] = {s}",
    "{name}[{i}] = {s}",
    "{name}[1:][0] = {s}",
    "{name} *= 0.5",
    "{name}.sort()",
    "{row}.sort()",
    "d, e = e, d",
    "shrink({row})",
]


def halved(v):
    return v / 2


def shrink(v):
    v *= 0.75


class ExpressionWriter(random.Random):
    """Its function takes three matrices of LENGTH x LENGTH floats, which may be one and the same."""

    def __getitem__(self, field):
        if field in "vms":
            self.depth += 1
            text = self.operand(field)
            self.depth -= 1
            return text
        array, i = self.choice("xyz"), self.randrange(-1, LENGTH)
        row = self.choice([f"{array}[{i}]", f"{array}[{i}]", f"{array}[:, {i}]"])
        return {"array": array, "i": i, "row": row, "name": self.choice("de"), "axis": self.randrange(2)}[
            field
        ]

    def operand(self, kind):
        if self.depth < 3 and self.random() < 0.55:
            return self.choice({"v": VECTORS, "m": MATRICES, "s": SCALARS}[kind]).format_map(self)
        simple = {"v": ["{row}", "{name}"], "m": ["{array}"], "s": ["0.75", "2", "{array}[{i}, {i}]"]}
        return self.choice(simple[kind]).format_map(self)

    def statements(self, count, indent):
        lines = []
        for _ in range(count):
            if len(indent) < 12 and self.random() < 0.2:
                lines.append(indent + self.choice(["for _ in range(2):", "if x[0, 1] > y[1, 0]:"]))
                lines += self.statements(2, indent + "    ")
            else:
                lines.append(indent + self.choice(STATEMENTS).format_map(self))
        return lines

    def source(self):
        self.depth = 0
        body = ["    d, e = x[0] - y[1], y[2] * 2", *self.statements(3, "    "), "    z[0] += d - e"]
        return "\n".join(["def program(x, y, z):", *body, ""])


def random_expressions(seed):
    """A function and its source."""
    source, names = ExpressionWriter(seed).source(), {"np": np, "halved": halved, "shrink": shrink}
    exec(source, names)
    return names["program"], source
