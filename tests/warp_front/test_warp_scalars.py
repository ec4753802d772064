"""Each scalar type in every place that a value can stand, and the division of integers."""

import pickle
from typing import Any

import numpy as np
import pytest

import heddle.warp as wp
from heddle import cuda
from processes import TESTS, assert_quiet, run

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
# Every one of these is exact in its type, and in float64.
VALUES = {"bool": True, "float16": -3.125, "bfloat16": -3.125 * 2**40, "float32": 2.0**-130, "float64": 0.1}
VALUES |= {name: int(np.iinfo(name).min) or 3 << np.iinfo(name).bits - 2 for name in INTEGERS}


def numbers(values):
    return [float(x) for value in values for x in np.ravel(np.asarray(value, np.float64))]


def check_every_place(name, device):
    scalar, number = getattr(wp, name), VALUES[name]
    pair, square = wp.types.vector(2, scalar), wp.types.matrix((2, 2), scalar)

    @wp.struct
    class Fields:
        unset: scalar
        one: scalar
        two: pair

    @wp.kernel
    def gather(
        out: wp.array[wp.float64],
        x: scalar,
        plain: scalar,
        generic: Any,
        v: pair,
        listed: pair,
        m: square,
        fields: Fields,
        a: wp.array[scalar],
        pairs: wp.array[pair],
        records: wp.array[Fields],
    ):
        passed = (x, plain, generic, v[1], listed[1], m[1, 0], fields.one, fields.two[1])
        loaded = (a[1], pairs[1][1], records[1].one, records[1].two[1])
        known = (value, known_pair[1], known_fields.one, pair(value)[0])
        for k, item in enumerate((*passed, *loaded, *known)):
            out[k] = wp.float64(item)
        out[16] = wp.float64(fields.unset)
        out[17] = wp.float64(type(value) is scalar and type(generic) is scalar)
        a[0], pairs[0], records[0].one = x, v, x

    value = scalar(number)
    known_pair, known_fields = pair(0, number), Fields(one=value, two=pair(0, value))
    with wp.ScopedDevice(device):
        out, a = wp.zeros(18, wp.float64), wp.array([0, number], dtype=scalar)
        pairs, records = (
            wp.array([pair(), known_pair], dtype=pair),
            wp.array([Fields(), known_fields], Fields),
        )
        given = [value, number, value, known_pair, [0, number], square(value), known_fields]
        wp.launch(gather, 1, [out, *given, a, pairs, records])
        assert out.list() == [number] * 16 + [0, 1]
        assert numbers([*a.list(), records.list()[0].one]) == [number] * 3
        assert (
            numbers(pairs.list()) == numbers([pickle.loads(pickle.dumps(known_pair))] * 2) == [0, number] * 2
        )

        made = [wp.full(2, value), wp.full(2, number, scalar), wp.full(1, value, pair), wp.empty(2, scalar)]
        made[-1].fill_(number)
        made += [wp.clone(a), wp.array(a.numpy()), wp.array(a, dtype=wp.float64), wp.array(out[:2], scalar)]
        assert [numbers(array.list()) for array in made] == [[number] * 2] * len(made)
        assert made[0].dtype is made[5].dtype is scalar and np.asarray(a).dtype == a.numpy().dtype
        assert numbers(wp.ones(1, square).list() + wp.zeros(1, scalar).list()) == [1, 1, 1, 1, 0]
        assert numbers([wp.full(1, known_fields).list()[0].two]) == [0, number]


def check_bfloat16(device):
    bits, pair = np.array([0x3F80, 0xC049], np.uint16), wp.types.vector(2, wp.bfloat16)
    with wp.ScopedDevice(device):
        made = [wp.array(bits, wp.bfloat16), wp.from_numpy(bits, pair), wp.zeros(2, wp.bfloat16)]
        made[-1].assign(bits)
        assert [numbers(array.list()) for array in made] == [[1, -3.140625]] * 3
        assert made[0].numpy().view(np.uint16).tolist() == made[0].view(wp.uint16).list() == bits.tolist()
        assert numbers(wp.array(bits.astype(np.int16)[:1], wp.bfloat16).list()) == [0x3F80]
        rounded = wp.array([1 + 2**-8, 1 + 3 * 2**-8, 3.14159, 3.4e38, np.nan], wp.bfloat16)
        np.testing.assert_array_equal(numbers(rounded.list()), [1, 1 + 2**-6, 3.140625, np.inf, np.nan])
        assert float(wp.utils.array_sum(made[0])) == -2.140625
        shared = wp.from_dlpack(wp.to_dlpack(made[0][1:]))
        assert (shared.dtype, shared.ptr, numbers(shared.list())) == (
            wp.bfloat16,
            made[0].ptr + 2,
            [-3.140625],
        )
    assert numbers([pair(1, 3) / wp.bfloat16(3), wp.floordiv(wp.bfloat16(-7), wp.bfloat16(2))]) == [
        171 / 512,
        1,
        -4,
    ]
    assert wp.types.type_is_float(wp.bfloat16)

    @cuda.jit
    def widen(out, x):
        out[0], out[1] = x, known

    out, known = cuda.device_array(2), wp.bfloat16(-0.75)
    widen[1, 1](out, wp.bfloat16(3.125))
    assert out.copy_to_host().tolist() == [3.125, -0.75]


@pytest.mark.parametrize("name", VALUES)
def test_a_scalar_keeps_its_value_in_every_place(name):
    check_every_place(name, "cuda:0")


@pytest.mark.filterwarnings("ignore::heddle.errors.NumbaPerformanceWarning")
@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
def test_bfloat16_takes_uint16_as_bits_and_rounds_other_numbers(device):
    check_bfloat16(device)


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
@pytest.mark.parametrize("dtype", [wp.float16, wp.bfloat16])
def test_additions_of_16_bit_floats_are_atomic(dtype, device):
    @wp.kernel
    def count(totals: wp.array[dtype], tickets: wp.array[int]):
        totals[0] += dtype(1.0)
        tickets[wp.tid()] = int(wp.atomic_add(totals, 1, dtype(1.0)))
        totals[2] -= dtype(0.5)

    totals, tickets = wp.zeros(4, dtype, device=device), wp.zeros(256, int, device=device)
    wp.launch(count, 256, [totals, tickets], device=device)
    assert numbers(totals.list()) == [256, 256, -128, 0]
    assert sorted(tickets.list()) == list(range(256))


def test_bfloat16_needs_no_ml_dtypes():
    program = f"""
        import sys
        warnings.simplefilter("ignore")
        sys.modules["ml_dtypes"] = None
        sys.path += [{str(TESTS / "helpers")!r}, {str(TESTS / "warp_front")!r}]
        import test_warp_scalars as tests
        for device in ("cpu", "cuda:0"):
            tests.check_every_place("bfloat16", device)
            tests.check_bfloat16(device)
    """
    assert_quiet(run(program))


@wp.kernel
def divide(a: Any, b: Any, out: Any):
    i = wp.tid()
    out[0, i], out[1, i], out[2, i], out[3, i] = a[i] // b[i], wp.floordiv(a[i], b[i]), a[i], a[i] // 4
    out[2, i] //= b[i]
    out[4, i], out[5, i] = a[i] / b[i], a[i] % b[i]


@pytest.mark.parametrize("name", INTEGERS)
def test_floor_division_rounds_down_while_the_quotient_and_the_rest_truncate(name):
    scalar, limits = getattr(wp, name), np.iinfo(name)
    values = [x for x in (limits.min, -8, -7, -2, 1, 2, 7, limits.max) if x >= limits.min and x]
    pairs = [(a, b) for a in (0, *values) for b in values]
    floors = [a // b for a, b in pairs]
    quotients = [abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1) for a, b in pairs]
    rests = [a - b * quotient for (a, b), quotient in zip(pairs, quotients, strict=True)]
    with wp.ScopedDevice("cuda:0"):
        out = wp.zeros((6, len(pairs)), scalar)
        wp.launch(divide, len(pairs), [*(wp.array(side, scalar) for side in zip(*pairs, strict=True)), out])
    assert out.numpy().tolist() == [floors, floors, floors, [a // 4 for a, _ in pairs], quotients, rests]
    for function, expected in ((wp.floordiv, floors), (wp.mod, rests)):
        assert [int(function(scalar(a), scalar(b))) for a, b in pairs] == expected


def test_constants_divide_as_variables_do():
    seven = 7

    @wp.kernel
    def constants(out: wp.array[int]):
        out[0], out[1], out[2], out[3] = -7 // 2, seven // -2, wp.floordiv(-seven, 2), wp.static(-seven // 2)
        out[4], out[5] = -7 % 2, -seven / 2

    out = wp.zeros(6, int)
    wp.launch(constants, 1, [out])
    assert out.list() == [-4, -4, -4, -4, -1, -3]
    assert (wp.floordiv(-7, 2), wp.mod(-7, 2)) == (-4, -1)


def test_a_transform_that_was_never_set_is_zeros():
    @wp.struct
    class Body:
        pose: wp.transform

    @wp.kernel
    def read(pose: wp.transform):
        pass

    poses = [Body().pose, wp.zeros(1, Body).list()[0].pose, wp.Launch(read, "cpu").params[0]]
    assert numbers(poses) == [0] * 21


def test_values_on_the_host():
    v = wp.vec3i(1)
    assert v == (1.0, 1.0, 1.0) and v != (1.5, 1, 1) and v != wp.vec3(1.5)
    np.asarray(v)[0], np.array(v)[1] = 5, 6
    assert list(v) == [5, 1, 1]
    assert wp.from_numpy(np.arange(3, dtype=">f4")).list() == [0, 1, 2]
    assert wp.array(np.arange(8).reshape(2, 4), wp.vec2i).numpy()[1].tolist() == [[4, 5], [6, 7]]
