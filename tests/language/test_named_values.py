"""Named tuples, dicts, lists, enums, strings and vectors: as arguments, as constants, and made in kernels."""

import collections
import enum

import numpy as np
import pytest

from heddle import cuda, types
from heddle.errors import TypingError
from support import blank, counting, writes_as_in_python

Box = collections.namedtuple("Box", "low high data", defaults=[None])
UNIT = Box(0, 1.5)
SETTINGS = {"scale": 3, "steps": [2, 4, 8]}


class Mode(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Size(enum.Enum):
    SMALL = 1, 0.5
    LARGE = 9, 2.5


class Code(enum.IntEnum):
    LOST = -4
    FOUND = 2


@writes_as_in_python(Box(2, 7.5, counting(3)), blank(6, dtype=float))
def test_named_tuples(box, out):
    made = Box(high=box.low, low=UNIT.high)
    low, high, _ = made if box.data[0] else UNIT
    box.data[1] = box[0]
    out[:] = low, high, made.data is None, UNIT[1], len(box), isinstance(box, Box)


Crate = collections.namedtuple("Crate", "low high data")
Upturned = collections.namedtuple("Upturned", "high low data")


@writes_as_in_python(np.arange(2), blank(2, 3, dtype=float))
def test_a_value_may_be_tuples_of_different_classes(flags, out):
    for flag in flags:
        named = Box(1, 2, 3) if flag else Crate(4, 5.5, 6)
        plain = (7, 8, 9) if flag else named
        out[flag] = named.high, plain[1], (named if flag else Upturned(10, 11, 12))[0]


def test_tuples_that_disagree_on_their_names_have_none():
    @cuda.jit
    def kernel(out):
        out[0] = (Box(1, 2, 3) if out[0] else Upturned(1, 2, 3)).low

    with pytest.raises(TypingError, match="has no attribute 'low'"):
        kernel[1, 1](blank(1))


@writes_as_in_python({"gain": 2.5, "inner": {"data": counting(3)}}, [[1, 2], [3, 4]], blank(5, dtype=float))
def test_dicts_and_lists(options, rows, out):
    out[0] = options["gain"] * options["inner"]["data"][2]
    out[1], out[2] = "gain" in options, "loss" in options
    out[3] = rows[1][0] + len(rows)
    out[4] = SETTINGS["scale"] * SETTINGS["steps"][rows[0][1]]


def test_a_dict_with_other_keys_is_another_type():
    @cuda.jit
    def kernel(options, out):
        out[0] = options["a"]

    out = blank(1)
    for options in ({"a": 1, "b": 2}, {"b": 3, "a": 4}):
        kernel[1, 1](options, out)
        assert out[0] == options["a"]
    with pytest.raises(TypingError, match="has no key 'a'"):
        kernel[1, 1]({"c": 1}, out)


def test_a_list_cannot_be_written():
    @cuda.jit
    def kernel(items):
        items[0] = 1

    with pytest.raises(ValueError, match="read-only"):
        kernel[1, 1]([0])


@writes_as_in_python(Mode.FAST, Size.LARGE, Code.LOST, blank(9, dtype=float))
def test_enums(mode, size, code, out):
    other = Mode.SLOW if code < 0 else Mode["FAST"]
    out[:4] = mode is Mode.FAST, mode == other, other in (Mode.SLOW,), mode == size
    out[4:] = size.value[1], size != Size.SMALL, code * 2, code.value, out[Code.FOUND]


def test_each_string_argument_has_its_own_program():
    @cuda.jit
    def kernel(name, out):
        out[0] = 1 if name == "one" else 2

    out = blank(1)
    for name, expected in (("one", 1), ("two", 2), ("".join("one"), 1)):
        kernel[1, 1](name, out)
        assert out[0] == expected
    assert len(kernel.signatures) == 2


def test_a_record_argument_is_a_view_of_its_array():
    dtype = np.dtype([("count", "i4"), ("mean", "f8")])

    @cuda.jit((types.from_dtype(dtype), types.int32))
    def kernel(record, step):
        record.count += step

    host = np.zeros(2, dtype)
    kernel[1, 1](host[1], Code.FOUND)
    device = cuda.to_device(host)
    kernel[1, 1](device[1], 5)
    assert (host["count"].tolist(), device.copy_to_host()["count"].tolist()) == ([0, 2], [0, 7])


def test_vectors():
    @cuda.jit
    def kernel(out):
        pair = cuda.short2(70000, 2.9)
        four = cuda.float32x4(0.1, pair, cuda.uint8x1(5))
        out[:] = four.x, four.y, four.z, four.w

    out = blank(4, dtype=float)
    kernel[1, 1](out)
    assert out.tolist() == [np.float32(0.1), 70000 - 65536, 2, 5]
    assert cuda.float4 is cuda.float32x4


def test_bfloat16_rounds_once_to_even():
    @cuda.jit
    def kernel(x, bits, back):
        i = cuda.grid(1)
        half = types.bfloat16(x[i])
        bits[i], back[i] = half.view(np.uint16), half + half

    x = np.array([1 + 2**-8, 1 + 2**-8 + 2**-40, 1 + 3 * 2**-8, -1 - 3 * 2**-8 + 2**-40, 1e39, 2.0**-133])
    bits, back = np.zeros(6, np.uint16), np.zeros(6)
    kernel[1, 6](x, bits, back)
    assert bits.tolist() == [0x3F80, 0x3F81, 0x3F82, 0xBF81, 0x7F80, 0x0001]
    assert back.tolist() == [2, 2 + 2**-6, 2 + 2**-5, -2 - 2**-6, np.inf, 2.0**-132]


@writes_as_in_python("größe", np.frombuffer(b"GAT", np.uint8).copy(), blank(15))
def test_constant_strings_are_measured_searched_and_compared(word, letters, out):
    out[:6] = ord("A"), ord("ß"), ord("€"), ord("\U0010ffff"), ord(b"\xfe"), letters[1] == ord("A")
    out[6:10] = len(word), len(""), "öß" in word, "x" in word
    out[10:] = word < "h", word >= "grz", word <= "g", word == 1, out[0] != "A"
