"""Seeded wrong uses of Warp's builtins, types and operators: each compiles, or is a clear error at its line.

HEDDLE_TEST_PROGRAMS sets the length of the search.
"""

import enum
import os
import random
import re

import pytest

import heddle.warp as wp
from heddle import cuda, types
from heddle.errors import TypingError
from heddle.library._warp.primitives import Primitive
from heddle.warp import _builtins

SEEDS = range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", "2")))
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")


@wp.struct
class Pair:
    weight: float
    place: wp.vec3


@wp.struct
class Holder:
    values: wp.array[float]


@wp.struct
class Empty:
    pass


class Colour(enum.IntEnum):
    RED = 1


@wp.func
def maybe(x: float):
    if x > 0:
        return wp.vec3(x)


PARAMETERS = {
    **{"x": float, "i": int, "n": wp.uint32, "flag": bool, "h": wp.float16, "d": wp.float64, "byte": wp.int8},
    **{"v2": wp.vec2, "v": wp.vec3, "v4": wp.vec4, "vi": wp.vec3i, "vd": wp.vec3d, "s": wp.spatial_vector},
    **{"m2": wp.mat22, "m": wp.mat33, "m4": wp.mat44, "q": wp.quat, "t": wp.transform},
    **{"v1": wp.vec(1, float), "flags": wp.vec(3, bool), "wide": wp.mat((2, 3), float)},
    **{"pair": Pair, "holder": Holder},
    **{"a": wp.array[float], "ai": wp.array[int], "av": wp.array2d[wp.vec3], "pairs": wp.array[Pair]},
}
MAKERS = {name: f"type_of_{name}(a[0])" for name in PARAMETERS if name not in ("a", "ai")} | {
    "holder": "Holder(a)",
    "av": "wp.zeros((2, 2), wp.vec3)",
    "pairs": "wp.zeros(2, Pair)",
}
OTHERS = """0; 1; -1; 3; 2147483647; 1 << 40; 0.5; True; None; 'text'; '%d %s'; b'bytes'; ...; 1j; ()
    (2, 2); (0, -1); (x, v); ((), None); [1.0, 2.0, 3.0]; {'x': x}; range(3); float; wp.vec3; wp.int8; Pair
    Empty(); Colour.RED; wp; wp.sin; maybe; maybe(x); av[0]; a.shape; (lambda: 0)"""
VALUES = [*PARAMETERS, *re.split(r"; |\n +", OTHERS)]
KEYWORDS = "dtype length shape n p q x value arr i cond low delta octaves U misspelt".split()
BUILTINS = [
    f"{prefix}.{name}"
    for prefix, module in (("wp", wp), ("wp.types", wp.types))
    for name, value in sorted(vars(module).items())
    if isinstance(value, Primitive)
]
TYPES = [f"wp.{name}" for name in (*_builtins.scalars, *_builtins._SHAPES, "vec3i", "mat22h", "quatd")]
CALLEES = [*BUILTINS, *TYPES, *"Pair Holder Empty int float bool abs len max min pow print round".split()]
OPERATORS = "+ - * / // % ** @ & | ^ << >>".split()


def call(draw, callee, count):
    """Mistakes are often the same value twice, and those get furthest into a builtin."""
    choices = draw.sample(VALUES if draw.random() < 0.6 else list(PARAMETERS), draw.choice([1, 2, 4]))
    arguments = [draw.choice(choices) for _ in range(count)]
    if draw.random() < 0.2:
        arguments += [f"{name}={draw.choice(VALUES)}" for name in draw.sample(KEYWORDS, draw.choice([1, 2]))]
    return f"result = {callee}({', '.join(arguments)})"


def operation(draw):
    a, b, c = (f"({draw.choice(VALUES)})" for _ in range(3))
    variable, operator = draw.choice(list(PARAMETERS)), draw.choice(OPERATORS)
    index = draw.choice([b, f"{b}, {c}", f"{b}:{c}", f"::{b}", f":, {b}", f"{b}, {b}, {c}", "i", "0, 0"])
    member = draw.choice([f"[{index}]", f"[i][{index}]", *(f".{name}" for name in ("x", "w", "p", "place"))])
    return draw.choice(
        [
            f"result = {a} {operator} {b}",
            f"result = {variable} {draw.choice(['<', '==', '!=', 'in', 'is', 'and'])} {b}",
            f"result = {draw.choice(['-', '+', '~', 'not '])}{a}",
            f"result = {variable}{member}",
            f"result = {a}.{draw.choice(['dtype', 'shape', 'length', 'q', 'size'])}",
            f"{variable}{member} = {a}",
            f"{variable}{member} {operator}= {a}",
            f"{variable} {operator}= {a}",
            f"first, second = {a}",
            f"for item in {a}: print(item)",
        ]
    )


def kernel_of(lines, parameters):
    names = globals() | {f"type_of_{name}": kind for name, kind in PARAMETERS.items()}
    exec("\n    ".join([f"def kernel({', '.join(parameters)}):", *lines]), names)
    names["kernel"].__annotations__ = parameters
    return wp.kernel(names["kernel"], module="unique")


def lower(statement):
    """As far as the C text. Only a launch can pass Warp's values, so here the kernel makes its own."""
    made = [f"{name} = {MAKERS[name]}" for name in MAKERS if re.search(rf"\b{name}\b", statement)]
    kernel = kernel_of(["; ".join(made) or "pass", statement], {"a": PARAMETERS["a"], "ai": PARAMETERS["ai"]})
    compiled = cuda.jit(kernel._compiled)
    compiled.compile((types.float32[:], types.int32[:], types.UniTuple(types.int32, 1)))
    for arch in (0, 90):
        compiled._code(0, arch, "source")


def launch(statement):
    """The C compiler takes it too. It does not run, since it may loop for long."""
    kernel = kernel_of(["if not flag: return", statement], PARAMETERS)
    wp.Launch(kernel, 1, device="cuda:0").launch()


def refusal(attempt, statement):
    """The message, or None if the statement is accepted."""
    try:
        attempt(statement)
    except TypingError as error:
        assert 'File "<string>", line 3' in str(error), statement
        assert "/python/heddle/" not in str(error), statement
        return str(error)
    except BaseException as error:
        error.add_note(statement)
        raise
    return None


@pytest.fixture(params=SEEDS)
def draw(request, monkeypatch):
    """Every other search also has the checks of verify_fp put around each step."""
    monkeypatch.setattr(wp.config, "verify_fp", request.param % 2 == 1)
    return random.Random(request.param)


def test_every_builtin_with_wrong_types_and_counts(draw):
    refused, counts = 0, (0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 7)
    for callee in CALLEES:
        for count in counts:
            statement = call(draw, callee, count)
            message = refusal(lower, statement)
            refused += message is not None
            if message and callee in BUILTINS:
                assert message.startswith(f"in wp.{eval(callee).__name__}("), statement
    assert 0.5 < refused / len(CALLEES) / len(counts) < 0.95


def test_operators_and_indices_with_wrong_types(draw):
    assert 100 < sum(refusal(lower, operation(draw)) is None for _ in range(1500)) < 750


def test_arrays_of_vectors_and_structs_with_wrong_types(draw):
    atomics = [name for name in BUILTINS if "atomic" in name]
    for _ in range(30):
        array, index = draw.choice([("av", "i, 0"), ("av", draw.choice(VALUES)), ("pairs", "i")])
        value, member = draw.choice(VALUES), draw.choice(["", ".x", ".place", f"[{draw.choice(VALUES)}]"])
        refusal(launch, f"{draw.choice(atomics)}({array}, {index}, {value})")
        refusal(launch, f"{array}[{index}]{member} {draw.choice(['', '+', '&', '//'])}= {value}")


@pytest.mark.parametrize(
    ("statement", "start"),
    [
        ("wp.dot(x, x)", "in wp.dot(float32, float32): float32 is not a vector"),
        ("wp.length(i)", "in wp.length(int32): "),
        ("wp.quat_rotate(q, vec=m)", "in wp.quat_rotate(quatf, vec=mat33f): "),
        ("wp.min(None)", "in wp.min(None): "),
        ("wp.max(a)", "in wp.max(array("),
        ("wp.identity(-3, float)", "in wp.identity(int32, "),
        ("wp.vec3(x, v)", "in vec3f(float32, vec3f): a vec3f has 3 numbers, but got 4"),
    ],
)
def test_a_message_names_the_builtin_and_the_types(statement, start):
    assert refusal(lower, statement).startswith(start)


def test_the_host_names_the_same_mistake():
    with pytest.raises(TypeError, match="float32 is not a vector"):
        wp.dot(1.0, 2.0)
