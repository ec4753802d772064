"""Seeded kernels that use the whole language with no regard for types.

A kernel grows by one random statement at a time, and keeps those that heddle accepts. So most mistakes are
met in the middle of a valid program, with variables of every kind around them.
"""

import builtins
import cmath
import collections
import enum
import itertools
import math
import operator
import random

import numpy as np

import heddle
from heddle import cuda, types
from heddle.cuda import fp16, libdevice

RECORD = np.dtype([("x", "f4"), ("n", "i2"), ("v", "f8", (2, 2)), ("s", "S3"), ("inner", [("z", "c8")])])
PARAMETERS = {
    "a": types.float32[::1],
    "m": types.int64[:, :],
    "c": types.complex128[:],
    "r": types.Record(RECORD)[:],
    "d": types.NPDatetime("D")[:],
    "h": types.float16[:],
    "w": types.uint32[:],
    "p": types.CPointer(types.int32),
    "i": types.int32,
    "u": types.uint64,
    "x": types.float64,
    "t": types.Tuple((types.int8, types.float32[:])),
}


def twice(value, other=2, *rest):
    return value * other


def countdown(n, value):
    return value if n <= 0 else countdown(n - 1, value + value)


def maybe(value):
    if cuda.threadIdx.x:
        return value


GLOBALS = {
    **{
        module.__name__.rpartition(".")[2]: module
        for module in (cuda, math, cmath, operator, fp16, libdevice)
    },
    **{function.__name__: function for function in (twice, countdown, maybe)},
    "np": np,
    "heddle": heddle,
    "Point": collections.namedtuple("Point", "x n", defaults=[1]),
    "Colour": enum.IntEnum("Colour", "RED BLUE"),
    "Shape": enum.Enum("Shape", {"DOT": (1, 2), "NAMED": "name"}),
    "TABLE": np.arange(6).reshape(2, 3),
    "EMPTY": np.zeros((0, 2), "f4"),
    "ZERO_D": np.array(1.5),
    "RECORD": RECORD,
    "ROW": np.zeros(1, RECORD)[0],
    "DAY": np.timedelta64(1, "D"),
    "LIST": [1, 2.5],
    "DICT": {"x": 1},
}
CONSTANTS = (
    """0 1 2 3 -1 -2 31 32 33 64 2**31 -2**63 2**64-1 2**64 0.0 1.5 -1e308 1j True False None ... () (1,)
    (1,2) (0,-1,2) (1,2.5) [1,2] [] {'x':1} 'x' 'v' 'inner' '' 'é%s' b'ab' np.float32 np.uint8 np.bool_
    np.complex64 heddle.int16 heddle.float16 int float RECORD TABLE EMPTY ZERO_D ROW DAY LIST DICT Point
    Colour.RED Shape.DOT Shape.NAMED Colour cuda.threadIdx.x cuda.blockDim cuda.laneid cuda np.pi twice
    ValueError cuda.cg.this_grid() range(3) cuda.float32x2(1,2) np.float16(1) np.int8(-128) undefined"""
).split()
OPERANDS = (
    """a m c r d h w p i u x t r[i] r.v r[0].s r.inner d[i] h[i] c[i] w[i] m.T m[i] a[::-1] a[:0] m.flat
    m.shape m[0,0,...] (i>0) (d[1]-d[0]) maybe(i) maybe(a) slice(i,None) range(i) zip(a,c) enumerate(m) (a,i)
    (i,u) np.ndindex(2,i) Point(x) a.sum cuda.local.array((2,2),int) cuda.shared.array(0,RECORD)
    (lambda:i)"""
).split()
HEAD = f"def kernel({', '.join(PARAMETERS)}):\n    pass\n"
ATTRIBUTES = (
    """shape strides size ndim dtype T flat real imag itemsize nbytes x y n v s inner z value start step
    type"""
).split()
METHODS = (
    """reshape ravel view transpose sum prod min max argmin argmax mean any all fill copy item conjugate sync
    astype dot take"""
).split()
KEYWORDS = "shape dtype axis out ary idx val other x n start default alignment".split()
BINARY = "+ - * / // % ** @ & | ^ << >>".split()
USES = ["c[0] = {}", "c[0] = {}.sum()", "print({})"]  # so that no pass drops the work
TESTS = ["<", "<=", "==", "!=", "is", "is not", "in", "and", "or"]


def _members(name, module):
    return [f"{name}.{each}" for each in sorted(dir(module)) if not each.startswith("_")]


FUNCTIONS = [
    "abs min max len range enumerate zip reversed int float complex bool round pow divmod print sum any all "
    "slice tuple isinstance type twice countdown maybe Point Colour".split(),
    "cuda.local.array cuda.shared.array cuda.const.array_like cuda.grid cuda.gridsize cuda.selp cuda.fma "
    "heddle.carray heddle.farray heddle.literal_unroll cuda.float32x2 cuda.int64x3 heddle.bfloat16".split(),
    [name for name in _members("cuda", cuda) if hasattr(getattr(cuda, name[5:], 0), "_heddle_builtin")],
    _members("cuda.atomic", cuda.atomic) + _members("fp16", fp16),
    _members("math", math) + _members("cmath", cmath) + _members("operator", operator),
    [f"np.{name}" for name, value in sorted(vars(np).items()) if isinstance(value, np.ufunc)],
    "np.ndindex np.ndenumerate np.reshape np.ravel np.transpose np.sum np.min np.argmax np.dot np.where "
    "np.clip np.round np.float32 np.int8 np.uint64 np.complex64 np.datetime64 np.timedelta64 np.real".split(),
    _members("libdevice", libdevice) + [name for name in sorted(dir(builtins)) if name.islower()],
]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.variables = list(PARAMETERS)
        self.numbers = itertools.count()

    def several(self, make, depth, counts=(0, 1, 1, 1, 2, 2, 2, 3, 3, 4)):
        return ", ".join(make(depth) for _ in range(self.pick(counts)))

    def argument(self, depth):
        return self.pick(["*", *[""] * 25]) + self.expression(depth)

    def arguments(self, depth):
        given = [self.several(self.argument, depth)]
        if self.random.random() < 0.1:
            given.append(self.pick([f"{self.pick(KEYWORDS)}=", "**"]) + self.expression(depth))
        return ", ".join(filter(None, given))

    def index(self, depth):
        if self.random.random() < 0.7:
            return self.pick(["i", "0", self.expression(depth), self.expression(depth)])
        return ":".join(self.pick(["", self.expression(depth)]) for _ in range(self.pick([2, 3])))

    def variable(self):
        return self.pick(self.pick([self.variables, self.variables[-4:]]))

    def member(self, depth):
        base = self.pick([self.variable(), self.expression(depth)])
        if self.random.random() < 0.3:
            return f"{base}.{self.pick(ATTRIBUTES)}"
        return f"{base}[{self.several(self.index, depth, (1, 1, 1, 2, 2, 3))}]"

    def expression(self, depth):
        if depth <= 0 or self.random.random() < 0.2:
            return self.variable() if self.random.random() < 0.6 else f"({self.pick(CONSTANTS)})"
        depth -= self.pick([1, 2])

        def any_():
            return self.expression(depth)

        forms = [
            *[lambda: f"{self.pick(self.pick(FUNCTIONS))}({self.arguments(depth)})"] * 6,
            *[lambda: self.member(depth)] * 4,
            *[lambda: f"({any_()} {self.pick(self.pick([BINARY, TESTS]))} {any_()})"] * 3,
            lambda: f"{any_()}.{self.pick(METHODS)}({self.arguments(depth)})",
            lambda: f"{self.variable()}({self.arguments(depth)})",
            lambda: f"({self.pick(['-', '+', '~', 'not '])}{any_()})",
            lambda: f"({any_()} if {any_()} else {any_()})",
            lambda: self.pick(["({},)", "[{}]"]).format(self.several(self.argument, depth, (1, 2, 3))),
            lambda: f"(lambda i={any_()}: {any_()})",
        ]
        return self.pick(forms)()

    def target(self):
        if self.random.random() < 0.5:
            return self.pick([self.member(1), self.pick(self.variables[len(PARAMETERS) :] or ["x"])])
        self.fresh.append(f"v{next(self.numbers)}")
        return self.fresh[-1]

    def block(self, depth, looping):
        lines = [line for _ in range(self.pick([1, 1, 2])) for line in self.statement(depth - 1, looping)]
        return ["    " + line for line in lines]

    def statement(self, depth, looping=False):
        def value():
            return self.expression(self.pick([1, 1, 2, 3]))

        def compound(head, loops):
            return [
                head,
                *self.block(depth, loops),
                *self.pick([[], [], ["else:", *self.block(depth, looping)]]),
            ]

        def leaving():
            ways = ["return", f"return {value()}", f"raise {value()}", f"del {self.variable()}"]
            return self.pick(ways + ["break", "continue"] * looping)

        forms = [
            *[lambda: [f"{self.target()} = {value()}"]] * 8,
            lambda: [f"{self.target()}, {self.target()} = {value()}"],
            lambda: [f"{self.target()} {self.pick(BINARY)}= {value()}"],
            lambda: [f"{self.pick(['print(%s)', 'assert %s', 'a[0] = %s', 'm[0] = %s']) % value()}"],
            lambda: [f"if {self.pick(['i', value()])}: {leaving()}"],
        ]
        compounds = [
            lambda: compound(f"if {self.pick(['i', value()])}:", looping),
            lambda: compound(f"while {self.pick(['a[0]', 'True', value()])}:", True),
            lambda: compound(f"for {self.target()} in {self.pick(['range(i)', '(1, a)', value()])}:", True),
            lambda: [
                "def inner(i=1):",
                *self.block(depth, False),
                f"    return {value()}",
                f"{self.target()} = inner({self.pick(['', value()])})",
            ],
        ]
        return self.pick(forms + compounds * (depth > 0))()

    def one_operation(self):
        """On plain operands, so that the operation itself is what judges them."""
        first = self.pick([self.expression(0), self.pick(OPERANDS)])
        second, third, fourth = (
            self.pick([first, self.expression(0), self.pick(OPERANDS)]) for _ in range(3)
        )
        arguments = ", ".join([first, second, third, fourth][: self.pick([0, 1, 1, 1, 2, 2, 2, 3, 3, 4])])
        forms = [
            *[f"v = {self.pick(self.pick(FUNCTIONS))}({arguments})"] * 8,
            f"v = {self.pick(OPERANDS)}.{self.pick(METHODS)}({arguments})",
            f"v = {first} {self.pick(BINARY + TESTS)} {second}",
            f"v = {first}; v {self.pick(BINARY)}= {second}",
            f"v = {first}.{self.pick(ATTRIBUTES)}",
            f"v = {first}[{self.several(self.index, 0, (1, 2))}]",
            f"v = {first}[{self.several(self.index, 0, (1, 2))}] = {third}",
            f"v = {first} if i else {second}",
            f"for v in {first}: x = x + v",
            f"v = {first}\n    while a[0]: v = {self.pick([second, '(v, v)', 'v[0]', f'v + {second}'])}",
        ]
        return f"{HEAD}    {self.pick(forms)}\n"

    def grow(self, accepts, tries):
        """Offers `accepts` the source of each longer kernel, and returns the last that it took."""
        kept = HEAD
        for _ in range(tries):
            self.fresh = []
            source = kept + "".join(f"    {line}\n" for line in self.statement(2))
            # What follows must still be reached, so a mistake there must show.
            if not accepts(source) or accepts(f"{source}    undefined\n"):
                continue
            kept = source
            for name in self.fresh:
                if accepts(f"{kept}    {name},\n"):
                    self.variables.append(name)
                    uses = (f"{kept}    {use.format(name)}\n" for use in USES)
                    kept = next(filter(accepts, uses), kept)
        return kept
