"""A class's own methods and properties run in a kernel as in Python, or are refused where they are used."""

import collections
import dataclasses
import enum
import math
import operator
from typing import NamedTuple

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import NumbaTypeSafetyWarning, TypingError
from support import blank, counting, writes_as_in_python


class Vec(NamedTuple):
    x: float
    y: float

    def __add__(self, other):
        if not isinstance(other, Vec):
            return NotImplemented
        return Vec(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return Vec(self.x + 100, self.y + 100)

    def __iadd__(self, other):
        return Vec(self.x + 2 * other.x, self.y)

    def __mul__(self, factor):
        return type(self)(self.x * factor, self.y * factor)

    def __rsub__(self, other):
        return Vec(other - self.x, other - self.y)

    def __matmul__(self, other):
        return self.x * other.x + self.y * other.y

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return math.sqrt(self @ self)

    def __round__(self, digits=0):
        return self.x + digits

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __eq__(self, other):
        return self.x == other[0]

    def __bool__(self):
        return self.y > 3

    def __contains__(self, number):
        return self.x < number < self.y

    @property
    def area(self):
        return self.x * self.y

    def scaled(self, by=2.0):
        return self * by

    @classmethod
    def diagonal(cls, x):
        return cls(x, x)

    @staticmethod
    def half(x):
        return x / 2


Pair = collections.namedtuple("Pair", "a b")


class Backwards(Pair):
    __slots__ = ()
    LIMIT = 9

    def __new__(cls, a, b=5.0):
        return super().__new__(cls, a, b=b * 2)

    def __getitem__(self, index):
        return super().__getitem__(1 - index)

    def __len__(self):
        return 0

    def __iter__(self):
        return iter((self.b, self.a, 7.0))

    def __gt__(self, other):
        return 42

    @property
    def a(self):
        return super().a + 1000


class Sorted(Pair):
    def __new__(cls, a, b):
        return tuple.__new__(cls, (min(a, b), max(a, b)))

    def __init__(self, a, b):
        super().__init__()


class Swapped(Pair):
    def __new__(cls, a, b):
        return Pair.__new__(cls, b, a)


class Wrapping(int):
    def __add__(self, other):
        return Wrapping(super().__add__(other) % 7)

    def __rmul__(self, other):
        return 11

    def __lt__(self, other):
        return int(self) > other


class Degrees(float):
    def __new__(cls, value):
        return float.__new__(cls, value % 360)

    def __sub__(self, other):
        return (float(self) - other) % 360

    def __floor__(self):
        return 45


class Turn(enum.IntEnum):
    LEFT = 1
    RIGHT = 2

    def __neg__(self):
        return Turn.LEFT if self is Turn.RIGHT else Turn.RIGHT

    def __add__(self, other):
        return self.value * 10 + other

    def __bool__(self):
        return self is Turn.LEFT


class Suit(enum.Enum):
    RED = 1
    BLACK = 2

    def __eq__(self, other):
        return isinstance(other, Suit)

    __hash__ = enum.Enum.__hash__


class Ring(list):
    def __getitem__(self, index):
        return super().__getitem__(index % len(self))


class Rotated(tuple):
    def __add__(self, other):
        return self[1] + other


class Name(str, enum.Enum):  # noqa: UP042
    ANN = "ann"
    BOB = "bob"


class Ratio(float, enum.Enum):
    HALF = 0.5
    TWICE = 2.0


@dataclasses.dataclass(frozen=True)
class Body:
    mass: float


class Planet(Body, enum.Enum):
    EARTH = 6.0
    MARS = 0.6


class Access(enum.IntFlag):
    RUN = 1
    WRITE = 2
    READ = 4


class Wildcard(str):
    def __eq__(self, other):
        return super().__eq__("*") or str.__eq__(self, other)

    def __len__(self):
        return 7


class Checked(Pair):
    def __new__(cls, a, b):
        assert b >= 0, f"{b:>4} is below {0!r}"
        if a < 0:
            raise ValueError(f"a is {a}, below {0}")
        return super().__new__(cls, a, b)

    def __getitem__(self, index):
        return 2 * tuple.__getitem__(self, index)


CONSTANTS = {"W": Backwards(1.0), "FIVE": Wrapping(5), "TEN": Degrees(10), "RING": Ring([4, 5, 6])}
CONSTANTS |= {"ROTATED": Rotated((1, 2)), "ANY": Wildcard("*")}

EXPRESSIONS = """
(v + Vec(x, 1.0)).y; (1 + v).x; ((1, 2) + v).x; (v * 3).y; len(2 * v); (x - v).y; v @ v; (-v).x; abs(v)
round(v, 2); round(v); v < Vec(1.0, 9.0); v > Vec(1.0, 9.0); v == (3.0, 0); (3.0, 0) == v; v != (3.0, 0)
not v; bool(Vec(x, x)); (v or Vec(1.0, 1.0)).x; 1 if Vec(x, x) else 2; 3.5 in v; 4.0 not in v
(v, 1) == ((3.0, 0), 1); v in (Vec(3.0, 0.0),); sum((v, v), v).x
operator.add(v, v).y; operator.iadd(v, v).x; operator.neg(v).x; operator.contains(v, 3.5)
v.area; v.scaled().x; v.scaled(by=x).y; Vec.diagonal(x).y; v.half(x); Vec.scaled(v).y; hasattr(v, 'area')
w.a; w.b; w[0]; len(w); not w; w.LIMIT; tuple(w)[2]; sum(w); max(w); min(*w); [*w][0]; isinstance(w, Pair)
W.a; W[0]; Backwards(x).b; Backwards(b=x, a=1.0)[0]; Pair(1.0, 2.0) < w; isinstance(Pair(1, 2), Backwards)
FIVE + 4; FIVE + 4 + 6; 4 + FIVE; 2 * FIVE; 2.5 * FIVE; FIVE < 3; 3 > FIVE; FIVE - 1; np.add(FIVE, 4)
Wrapping(int(x)) + 6; TEN - 20; math.floor(TEN); TEN + 1; isinstance(TEN, float); (FIVE if x else 1) - 1
turn + 1; 1 + turn; (-turn).value; not turn; Turn.LEFT + 1; Suit.RED == Suit.BLACK; Suit.RED != Suit.BLACK
RING[4]; RING[int(x) * 4]; ROTATED + 1; Sorted(x, 1.0).a; Swapped(x, 1.0).a; Degrees(x + 720) + 1
Name.ANN == 'ann'; 'bob' != Name.ANN; (Name.ANN if x else Name.BOB) == 'bob'; 'bob' in (Name.ANN, Name.BOB)
Name.ANN == 1; Ratio.TWICE == x; x != Ratio.HALF; Ratio.HALF == Name.ANN; Planet.EARTH == Planet.MARS
~Access.READ; ~(Access.READ | Access.RUN); 15 & ~Access.RUN; ~~Access.RUN; ~(Access.RUN if x else Access.READ)
Access.RUN in ~Access.READ; Access.READ in Access.RUN ^ Access.WRITE; (Access.RUN | Access.READ) + 1; ~turn
ANY == 'a'; 'a' == ANY; ANY != 'a'; len(ANY); Checked(x, 1.0)[0]; int.__add__(FIVE, 4); type(turn) is Turn
ord(ANY if x else '*')
"""


def function_of(body):
    exec(
        f"def kernel(out, x, v, w, turn):\n    {body}",
        names := {**globals(), **CONSTANTS, "operator": operator},
    )
    return names["kernel"]


ARGUMENTS = (2.0, Vec(3.0, 4.0), Backwards(1.0, 2.0), Turn.RIGHT)


@pytest.mark.parametrize("line", EXPRESSIONS.strip().splitlines())
def test_expressions_are_as_in_python(line):
    expressions = line.split("; ")
    kernel = function_of("; ".join(f"out[{at}] = {each}" for at, each in enumerate(expressions)))
    expected, actual = np.zeros((2, len(expressions)))
    kernel(expected, *ARGUMENTS)
    cuda.jit(kernel)[1, 1](actual, *ARGUMENTS)
    assert dict(zip(expressions, actual, strict=True)) == dict(zip(expressions, expected, strict=True))


@writes_as_in_python(counting(4, dtype=float), blank(9, dtype=float))
def test_statements(numbers, out):
    total, found = Vec(0, 0), None
    for number in numbers:
        total += Vec(number, 1)
        total = total + total
        if number == 2:
            found = total
    out[0], out[1], out[2] = total.x, total.y, (found * 2).x
    out[3], out[4], out[5] = Backwards(numbers[0])
    for at, item in enumerate(Backwards(numbers[1])):
        out[6 + at] = item


def test_in_a_ufunc():
    assert heddle.vectorize(lambda x: (Vec(x, x) + Vec(1.0, 2.0)).y)(np.ones(2)).tolist() == [3, 3]


def test_classes_of_one_name_are_kept_apart():
    @cuda.jit
    def kernel(out, value):
        out[0] = len(value + value)

    out = blank(1)
    for value in (collections.namedtuple("Vec", "x y")(1.0, 2.0), Vec(1.0, 2.0)):
        kernel[1, 1](out, value)
        assert out[0] == len(value + value)


class Awkward(Pair):
    def __iter__(self):
        yield self.b

    def __bool__(self):
        raise ValueError("neither true nor false")

    def __getitem__(self, index):
        return str(index)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("a, b = Awkward(1, 2)", r"generators(.|\n)*__iter__"),
        ("Awkward(1, 2)[0]", r"str\(\)(.|\n)*__getitem__"),
        ("v + 1", "Vec.__add__ returns NotImplemented for int64"),
        ("for item in reversed(w): pass", "Backwards.__getitem__"),
        ("out[0] = min(FIVE, 3)", "Wrapping.__lt__"),
        (
            "out[0] = (FIVE if x else 1) + 4",
            "plain on one path and Wrapping on another, which differ in __add__",
        ),
        ("out[0] = Planet.EARTH == 6.0", "Planet.__eq__"),
        ("out[0] = len(f'{x}')", "building strings"),
        ("out[0] = super().x", "only in the methods"),
        ("iter(v)", r"do not support iter\(\)"),
    ],
)
def test_what_cannot_run_is_refused(body, message):
    with pytest.raises(TypingError, match=message):
        cuda.jit(function_of(body))[1, 1](blank(1), *ARGUMENTS)


def test_what_cannot_run_is_no_obstacle_if_unused():
    @cuda.jit
    def kernel(awkward, name, out):
        out[:] = awkward.a, Awkward(3, 4).b, name == Name.BOB, name != Name.ANN

    kernel[1, 1](Awkward(1, 2), Name.BOB, out := blank(4))
    assert out.tolist() == [1, 4, 1, 1]


def test_a_method_that_always_raises():
    kernel = cuda.jit(debug=True, opt=False)(function_of("out[0] = 1 if Awkward(1, 2) else 2"))
    with pytest.raises(ValueError, match="neither true nor false"):
        kernel[1, 1](blank(1), *ARGUMENTS)


def test_an_f_string_can_be_an_exceptions_message():
    kernel = cuda.jit(debug=True, opt=False)(function_of("out[0] = Checked(-x, 1.0).a"))
    with pytest.raises(ValueError, match="a is <float64>, below 0"):
        kernel[1, 1](blank(1), *ARGUMENTS)


@writes_as_in_python(Name.BOB, Access.READ | Access.RUN, Wildcard("*"), blank(5))
def test_strings_and_flags_as_arguments(name, access, pattern, out):
    seen = 0
    for _ in range(2):
        seen |= access
        access = ~access
    out[:] = name == "bob", ~access, seen, pattern == "a", len(pattern)


class OneBased(np.ndarray):
    def __getitem__(self, index):
        return super().__getitem__(index - 1)


def test_an_array_is_its_memory_with_a_warning():
    table, out = counting(3).view(OneBased), blank(1)

    @cuda.jit
    def kernel(out):
        out[0] = table[1] + table.size

    with pytest.warns(NumbaTypeSafetyWarning, match="OneBased for a plain array.*__getitem__"):
        kernel[1, 1](out)
    assert out[0] == 5


class Doubling(dict):
    def __getitem__(self, key):
        return 2 * super().__getitem__(key)


@writes_as_in_python(Wrapping(5), (1, Degrees(10)), Rotated((1, 2)), Doubling(a=4), blank(4))
def test_subclasses_as_arguments(five, pair, rotated, doubling, out):
    out[:] = five + 4, pair[1] - 20, rotated + 1, doubling["a"]


def test_an_array_argument_is_its_memory_with_a_warning():
    @cuda.jit
    def kernel(out, table):
        out[0] = table[1]

    out = blank(1)
    kernel[1, 1](out, counting(3).view(np.memmap))
    with pytest.warns(NumbaTypeSafetyWarning, match="OneBased for a plain array"):
        kernel[1, 1](out, counting(3).view(OneBased))
    assert out[0] == 2


def test_a_signature_converts_to_the_base():
    @cuda.jit("(int64[:], float64, int32)")
    def kernel(out, angle, number):
        out[:] = angle - 20, number + 4

    kernel[1, 1](out := blank(2), Degrees(10), Wrapping(5))
    assert out.tolist() == [-10, 9]
