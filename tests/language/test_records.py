"""Structured dtypes and strings in kernels, against NumPy."""

import itertools

import numpy as np
import pytest

import heddle
from heddle import cuda
from heddle.errors import HeddleWarning, TypingError
from support import assert_same, blank, counting

INNER = [("x", "i2"), ("y", "f8")]
FIELDS = [
    ("flag", "i1"),
    ("mass", "f8"),
    ("z", "c8"),
    ("grid", "f4", (2, 3)),
    ("inner", INNER),
    ("name", "U3"),
]
PACKED, ALIGNED = np.dtype(FIELDS), np.dtype(FIELDS, align=True)


def sample(dtype, count=4):
    records = np.zeros(count, dtype)
    for k, name in enumerate(["flag", "mass", "z"]):
        records[name] = np.arange(count) + 10 * k
    records["grid"] = np.arange(6 * count).reshape(count, 2, 3)
    records["inner"]["y"] = -np.arange(count)
    records["name"] = "old"
    return records


def exercise(a, out):
    first = a[0]
    first["mass"] = a[1]["flag"] + a[2]["inner"]["y"]
    first["z"] = first["z"] * 2 + 1j
    first["inner"]["x"] = 7
    first["name"] = "é"
    a[1]["grid"][1, 2] = a[2]["grid"][0][1]
    a[1]["name"] = "longer"
    a[3] = a[0]
    a[2][0] = -5
    a["grid"][2, :, 0] = 8
    a["inner"]["y"][::2] = a["mass"][1::2]
    out[0], out[1], out[2] = a["grid"].sum(), a["z"].imag[3], a["mass"].strides[0] == a.strides[0]


@pytest.mark.parametrize(
    "dtype", [PACKED, ALIGNED, PACKED.newbyteorder()], ids=["packed", "aligned", "swapped"]
)
def test_fields_read_and_write_as_in_numpy(dtype):
    kernel = cuda.jit(exercise)
    for view in (slice(4), slice(None, None, -2)):
        expected, actual = sample(dtype, 8), sample(dtype, 8)
        outs = blank(2, 3, dtype=float)
        exercise(expected[view], outs[0])
        kernel[1, 1](actual[view], outs[1])
        np.testing.assert_array_equal(actual, expected)
        np.testing.assert_array_equal(outs[1], outs[0])


def test_fields_are_attributes_too():
    @cuda.jit("void(float64[:], int64)", device=True)
    def bump(column, i):
        column[i] += 1

    @cuda.jit
    def kernel(a):
        a[0].mass = a[1].inner.y
        a[1].inner = (3, 4.5)
        bump(a.mass, 2)
        cuda.atomic.add(a[3].grid, (1, 1), 100)

    a = sample(ALIGNED)
    kernel[1, 1](a)
    assert (a["mass"].tolist(), a["inner"][1].tolist(), a["grid"][3, 1, 1]) == (
        [-1, 11, 13, 13],
        (3, 4.5),
        122,
    )


def test_copying_a_record_leaves_the_gaps_of_a_view():
    @cuda.jit
    def kernel(a):
        a[0] = a[1]

    a = sample(ALIGNED)
    on_device = cuda.to_device(a)
    kernel[1, 1](a[["flag", "z"]])
    assert (a[0]["flag"], a[0]["mass"], a[0]["z"]) == (1, 10, 21)
    kernel[1, 1](on_device)
    assert on_device.copy_to_host()[0] == a[1]


def test_shared_local_and_captured_records():
    table = sample(PACKED)
    inner = heddle.from_dtype(np.dtype(INNER))

    @cuda.jit
    def kernel(out):
        common, own = cuda.shared.array(2, PACKED), cuda.local.array(1, inner)
        common[1] = table[3]
        own[0] = common[1].inner
        out[0], out[1] = common[1].grid[1, 2], own[0].y

    out = blank(2)
    kernel[1, 1](out)
    assert out.tolist() == [23, -3]


@pytest.mark.cpu_only
def test_a_record_outside_its_array_is_guarded():
    @cuda.jit
    def kernel(a, out):
        a[10**9].grid[0, 0] = 1
        out[0] = a[4].inner.y + a[-5].z.imag

    out = blank(1)
    with pytest.warns(HeddleWarning, match="outside its array"):
        kernel[1, 1](sample(PACKED), out)
    assert out[0] == 0


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda r: r["absent"], "Field 'absent' was not found"),
        (lambda r: r[6], "out of range"),
        (lambda r: r[r.flag], "must be a constant"),
        (lambda r: r.absent, "has no attribute 'absent'"),
    ],
)
def test_a_field_that_is_not_there_is_refused(function, message):
    @cuda.jit
    def kernel(a):
        function(a[0])

    with pytest.raises(TypingError, match=message):
        kernel[1, 1](sample(PACKED))


def test_slices_of_records_and_of_dynamic_shared_memory_along_every_axis():
    def fingerprint(a, i, j, k):
        total = 0
        for view in (a[i:j:k, 1:, 1], a[1:, i:j:k, -1], a[::-1, 1, i:j:k]):
            for element in view.flat:
                total = (total * 31 + element["value"]) % 1_000_003
        return total

    @cuda.jit
    def kernel(a, bounds, out):
        t = cuda.grid(1)
        common = cuda.shared.array(0, a.dtype)[2:].reshape(a.shape)
        if cuda.threadIdx.x == 0:
            common[:] = a
        cuda.syncthreads()
        i, j, k = bounds[t]
        out[t] = fingerprint(a, i, j, k), fingerprint(common, i, j, k)

    a = np.zeros((3, 4, 2), [("tag", "i1"), ("value", "i8")])
    a["value"] = counting(*a.shape)
    bounds = list(itertools.product(range(-6, 7), range(-6, 7), [-3, -1, 1, 2]))
    out = blank(len(bounds), 2)
    kernel[13, 52, 0, (a.size + 2) * a.itemsize](a, bounds, out)
    assert_same(out, [[fingerprint(a, *row)] * 2 for row in bounds])


def test_a_constant_record_may_fill_most_of_constant_memory():
    table = np.zeros(1, [("tag", "i1"), ("values", "f8", (5000,))])
    table["values"], odd = counting(5000), counting(3, dtype=np.int8)

    @cuda.jit
    def kernel(out, i):
        out[0] = cuda.const.array_like(odd)[i] + cuda.const.array_like(table)[0]["values"][i]

    out = blank(1)
    kernel[1, 1](out, -1)
    assert out[0] == 5003


def test_signatures_tell_align_true_apart_but_take_either():
    dtypes = [np.dtype([("u", "f4"), ("v", "f4")], align=align) for align in (False, True)]
    packed, aligned = (heddle.types.from_dtype(dtype)[::1] for dtype in dtypes)

    def copy_first(a, b):
        a[0] = b[0]

    kernel = cuda.jit(copy_first)
    for each in (packed, aligned):
        kernel.compile((each, each))
    assert [signature[0].dtype.aligned for signature in kernel.signatures] == [False, True]
    for kernel in (cuda.jit(copy_first), cuda.jit((aligned, packed))(copy_first)):
        a = np.zeros(1, dtypes[0])
        kernel[1, 1](a, np.array([(1, 2)], dtypes[1]))
        assert a.tolist() == [(1, 2)]
