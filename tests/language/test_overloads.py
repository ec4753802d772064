"""@overload and its kin, from heddle's registry and from numba's."""

import collections
import operator
import pickle

import numpy as np
import pytest

import heddle.warp as wp
from heddle import _overloads, cuda, errors, types
from heddle.cuda import extending
from heddle.cuda.typing.typeof import typeof
from support import assert_same

Point = collections.namedtuple("Point", "x y")


def run(kernel, count, *args):
    out = np.zeros(count)
    cuda.jit(kernel)[1, 1](out, *args)
    return out


@pytest.fixture(autouse=True)
def forget_overloads():
    """An overload of an operator would be asked about every later kernel."""
    known = len(_overloads.refresh())
    yield
    for entry in _overloads.refresh()[known:]:
        del _overloads._by_identity[id(entry.function)]
    del _overloads.overloaded[known:]


def numbas():
    return pytest.importorskip("numba.extending"), pytest.importorskip("numba").types


REGISTRIES = [
    pytest.param(lambda: (extending, types), id="heddle"),
    pytest.param(numbas, id="numba"),
    pytest.param(lambda: (extending, numbas()[1]), id="heddle with numba's types"),
]


@pytest.mark.parametrize("registry", REGISTRIES)
def test_the_types_choose_the_implementation(registry):
    extending, types = registry()

    def kind(x, scale=1): ...

    @extending.overload(kind)
    def by_type(x, scale=1):
        if isinstance(x, types.Array) and x.ndim == 1 and types.float32 == x.dtype:
            return lambda x, scale=1: x[0] * scale
        if isinstance(x, types.BaseNamedTuple) and x.instance_class is Point:
            return lambda x, scale=1: x.y
        if isinstance(x, types.UniTuple) and x.dtype == types.int64:
            count = len(x)
            return lambda x, scale=1: count
        if isinstance(x, types.NumberClass):
            bits = x.instance_type.bitwidth
            return lambda x, scale=1: bits
        if isinstance(x, types.NoneType):
            return lambda x, scale=1: -1

    @extending.overload(kind)
    def by_value(x, scale=1):
        if isinstance(x, (types.IntegerLiteral, types.StringLiteral)):
            length = len(str(x.literal_value))
            return lambda x, scale=1: length

    def kernel(out, a):
        out[0], out[1], out[2] = kind(a, scale=3), kind(Point(1, 2.5)), kind((1, 2, 3))
        out[3], out[4], out[5], out[6] = kind(np.int16), kind(None), kind(1000), kind("seven!!")

    assert_same(run(kernel, 7, np.float32([2])), [6, 2.5, 3, 16, -1, 4, 7])
    with pytest.raises(errors.TypingError, match=r"No implementation of function kind found for .*float64"):
        run(kernel, 7, np.float64([2]))


@pytest.mark.parametrize("registry", REGISTRIES)
def test_methods_attributes_operators_and_builtins(registry):
    extending, types = registry()
    Pair = collections.namedtuple("Pair", "a b")

    def is_pair(x):
        return isinstance(x, types.BaseNamedTuple) and x.fields == ("a", "b")

    @extending.overload_method(types.Array, "last_plus")
    def last_plus(a, x):
        return lambda a, x: a[-1] + x

    @extending.overload_attribute(types.Array, "twice_ndim")
    def twice_ndim(a):
        n = 2 * a.ndim
        return lambda a: n

    @extending.overload(operator.add)
    def add(p, q):
        if is_pair(p):
            return lambda p, q: Pair(p.a + q.a, p.b + q.b)

    @extending.overload(operator.setitem)
    def store(p, index, value):
        if is_pair(p):

            def store(p, index, value):
                p.a[index + p.b] = value

            return store

    @extending.overload(abs)
    def length(p):
        if is_pair(p):
            return lambda p: abs(p.a) + abs(p.b)

    def kernel(out, a):
        out[0], out[1], out[2] = a.last_plus(x=1), a.twice_ndim, abs(Pair(1, -2) + Pair(3, -4))
        Pair(out, 2)[1] = abs(-9)

    assert_same(run(kernel, 4, np.arange(5)), [5, 2, 10, 9])


def test_an_overload_for_cuda_comes_first_and_one_for_the_cpu_never():
    def both(): ...

    def only_cpu(): ...

    extending.overload(both, target="generic")(lambda: lambda: 1)
    extending.overload(both, target="cuda")(lambda: lambda: 2)
    extending.overload(only_cpu, target="cpu")(lambda: lambda: 3)

    def kernel(out, function):
        out[0] = function()

    assert run(kernel, 1, both) == 2
    with pytest.raises(errors.TypingError, match="only for the CPU"):
        run(kernel, 1, only_cpu)


@pytest.mark.parametrize(("raised", "seen"), [(errors.TypingError, "No implementation"), (KeyError, "^'")])
def test_a_refusal_gives_its_reason_and_a_bug_its_exception(raised, seen):
    def picky(x): ...

    @extending.overload(picky)
    def refuse(x):
        raise raised("not today")

    with pytest.raises(raised, match=f"(?s){seen}.*not today"):
        run(lambda out: picky(out), 1)


@pytest.mark.parametrize("registry", REGISTRIES[:2])
def test_what_needs_llvm_is_refused_when_it_is_called(registry):
    extending, types = registry()

    @extending.intrinsic
    def in_llvm(context, x): ...

    def lowered(x): ...

    extending.type_callable(lowered)(lambda context: lambda x: x)
    extending.lower_builtin(lowered, types.int64)(lambda context, builder, signature, args: args[0])
    for function in (in_llvm, lowered):
        with pytest.raises(errors.UnsupportedError, match="written in LLVM IR"):
            run(lambda out: function(1), 1)  # noqa: B023


def test_a_data_model_is_refused_at_import():
    with pytest.raises(ImportError, match="LLVM IR"):
        from heddle.cuda.extending import register_model  # noqa: F401


def test_a_function_that_is_pickled_by_value_brings_its_overloads():
    def stub(x): ...

    extending.overload(stub)(lambda x: lambda x: x + 1)

    def kernel(out):
        out[0] = stub(4)

    assert run(pickle.loads(pickle.dumps(cuda.jit(kernel))), 1) == 5


def test_typeof():
    a = np.zeros((2, 3), np.float32)
    values = [1, 2**63, True, 1j, np.int8(1), None, (1, 2), a.T, a[:, ::2], cuda.to_device(a)]
    assert [*map(typeof, values)] == [
        *(types.int64, types.uint64, types.boolean, types.complex128, types.int8, types.none),
        *(types.UniTuple(types.int64, 2), types.float32[::1, :], types.float32[:, :], types.float32[:, ::1]),
    ]
    with pytest.raises(ValueError, match="type of a set"):
        typeof({1})


def test_overloads_leave_warps_structs_and_vectors_alone():
    @extending.overload_attribute(types.Array, "x")
    def x(a):
        return lambda a: 0

    @wp.struct
    class Body:
        x: wp.vec2

    @wp.kernel
    def move(bodies: wp.array(dtype=Body), out: wp.array(dtype=float)):
        bodies[0].x += wp.vec2(3.0, 4.0)
        out[0] = bodies[0].x.x

    out = wp.zeros(1)
    wp.launch(move, 1, [wp.zeros(1, dtype=Body), out])
    assert out.list() == [3]
