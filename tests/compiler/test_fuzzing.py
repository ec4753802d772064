"""Seeded bad input for the compiler and for each parser: every outcome is a result or a clear error.

HEDDLE_TEST_PROGRAMS sets the length of the search. tests/c/test_cache.c does the same for the disk cache.
"""

import contextlib
import os
import random
import re
import warnings

import numpy as np
import pytest

import heddle
import random_mistakes
from heddle import cuda, types
from heddle.errors import TypingError

SEEDS = range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", "2")))
pytestmark = pytest.mark.filterwarnings(
    "ignore::SyntaxWarning", "ignore::DeprecationWarning", "ignore:.*rounds integers"
)


@contextlib.contextmanager
def naming(given):
    try:
        yield
    except BaseException as error:
        error.add_note(given if isinstance(given, str) else repr(given))
        raise


def compiled(source):
    """None if the kernel is refused. Otherwise its C is made too."""
    names = dict(random_mistakes.GLOBALS)
    with naming(source):
        try:
            exec(source, names)
            kernel = cuda.jit(check=len(source) % 3 == 0)(names["kernel"])
            kernel.compile(tuple(random_mistakes.PARAMETERS.values()))
        except SyntaxError:
            return None
        except TypingError as error:
            assert re.search(r'"<string>", line \d+', str(error))
            assert not re.search(r'File "[^"]*/python/heddle/', str(error))
            return None
        for arch in (0, 90):
            kernel._code(0, arch, "source")
        return kernel


@pytest.mark.parametrize("seed", SEEDS)
def test_kernels_full_of_mistakes(seed):
    writer = random_mistakes.Writer(seed)
    accepted = [source for source in (writer.one_operation() for _ in range(500)) if compiled(source)]
    assert 25 < len(accepted) < 475
    kernel = compiled(writer.grow(compiled, 50))
    kernel.inspect_asm(kernel.signatures[0])  # the C compiler takes it too


def mutants(draw, originals, tokens, count):
    """Texts that are a few tokens away from a valid one."""
    for _ in range(count):
        parts = re.findall(r"\w+|->|.", draw.choice(originals))
        for _ in range(draw.choice([0, 1, 1, 2, 4])):
            at, length = draw.randrange(len(parts) + 1), draw.choice([0, 1, 1, 3])
            copies = parts[at : at + length] * draw.choice([0, 2, 40, 3000])
            parts[at : at + length] = draw.choice([[draw.choice(tokens)]] * 3 + [copies])
        yield "".join(parts)


NUMBERS = ["0", "1", "-1", "33", "256", str(2**31), str(2**63), "9" * 5000]
ODDITIES = [*"()[],:.?*/-<>|= \n\0é٣²\ud800", *NUMBERS]


def refused_clearly(classes, attempt, given):
    with naming(given), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            attempt(given)
        except classes as error:
            assert len(str(error)) > 10
            return True
    return False


def assert_both_outcomes(classes, attempt, inputs):
    assert {refused_clearly(classes, attempt, given) for given in inputs} == {False, True}


@pytest.mark.parametrize("seed", SEEDS)
def test_signatures(seed):
    originals = [
        "void(float32[:, ::1], int64)",
        "(UniTuple(int8, 2), Tuple((boolean, f8[::1, :])))",
        "Optional(c8)(Array(u1, 3, 'A'), CPointer(i4), NPDatetime('D')[:], voidptr)",
    ]
    tokens = [*ODDITIES, *types._BY_NAME, "Array", "UniTuple", "None", "'C'", "'ns'", "dtype", "1.5", "..."]

    def declare(text):
        cuda.jit(text, device=True)(lambda *args: None)

    assert_both_outcomes(
        (TypeError, TypingError), declare, mutants(random.Random(seed), originals, tokens, 500)
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_layouts(seed):
    originals = ["(m,n),(n,p)->(m,p)", "(n?,3),()->(n?)", "(n),(n)->()", "(2),(k),(k)"]

    def define(text):
        ufunc = heddle.guvectorize(text)(lambda a, b, out: None)
        assert ufunc.signature == "".join(text.split())
        with contextlib.suppress(ValueError, TypeError):  # these shapes fit nothing that is not refused
            ufunc(np.zeros((2, 5)), np.zeros((7, 1, 11)), np.zeros((13, 17)))

    inputs = mutants(random.Random(seed), originals, [*ODDITIES, "n", "->", "()", "(n)"], 300)
    assert_both_outcomes((ValueError, TypeError), define, inputs)


TYPESTRS = ["<f4", ">i8", "|b1", "|V16", "<V2", "<c16", "<M8[ns]", "<m8[25s]", "|S3", "<U2", "(2,3)f4", "|O"]
JUNK = [None, 0, -1, 2**31, 2**64, 1.5, b"<f4", "", "x", (), [], {}, (1,), (2, 0), ("t", "x"), np.float32]


def random_descr(draw, depth):
    def field(at):
        nested = depth and draw.random() < 0.3
        entry = [draw.choice([f"f{at}"] * 5 + ["", "f0", (f"t{at}", f"f{at}")])]
        entry.append(random_descr(draw, depth - 1) if nested else draw.choice(TYPESTRS[:10]))
        entry += draw.choice([[], [], [(2, 3)], [2], [(1,) * 40]])
        if draw.random() < 0.1:
            entry[draw.randrange(len(entry))] = draw.choice(JUNK)
        return tuple(entry) if draw.random() < 0.97 else draw.choice([entry, *JUNK])

    return [field(at) for at in range(draw.randrange(4))]


def random_interface(draw, typestr, address):
    interface = {"shape": (2, 0), "typestr": typestr, "data": (address, False), "version": 3}
    if draw.random() < 0.6:
        descr = interface["descr"] = random_descr(draw, 2)
        with contextlib.suppress(TypeError, ValueError, OverflowError):
            interface["typestr"] = np.dtype(descr).str
        if draw.random() < 0.05:
            descr.append(("loop", descr))
    if draw.random() < 0.3:
        key = draw.choice(["shape", "strides", "typestr", "descr", "version", "mask"])
        interface[key] = draw.choice([*JUNK, (0, 2**62, 2**62), (-(2**63), 0), (0,) * 33])
    return interface


@pytest.mark.parametrize("seed", SEEDS)
def test_typestr_and_descr(seed):
    draw, memory = random.Random(seed), cuda.device_array(1 << 10, np.uint8)
    address = memory.__cuda_array_interface__["data"][0]

    def adopt(interface):
        array = cuda.from_cuda_array_interface(interface, owner=memory)
        again = cuda.from_cuda_array_interface(array.__cuda_array_interface__, owner=memory)
        assert (again.shape, again.dtype.itemsize) == (array.shape, array.dtype.itemsize)
        with contextlib.suppress(TypingError):
            cuda.jit(lambda a: a[0, 0] and None).specialize(array)

    typestrs = mutants(draw, TYPESTRS, [*ODDITIES, *"fiuVSUMmO"], 500)
    inputs = (random_interface(draw, typestr, address) for typestr in typestrs)
    assert_both_outcomes((TypeError, ValueError, NotImplementedError), adopt, inputs)
