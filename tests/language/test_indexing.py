"""Elements, views and attributes of arrays inside a kernel, and the indices of threads."""

import itertools

import numpy as np
import pytest

from heddle import cuda
from support import NUMBERS, assert_same, blank, counting, writes_as_in_python

LAYOUTS = {
    "c": lambda a: a,
    "fortran": np.asfortranarray,
    "permuted": lambda a: a.transpose(1, 2, 0),
    "stepped": lambda a: a[::2, 1:, ::3],
    "reversed": lambda a: a[::-1, :, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[1, :, 2:3], (3, 5, 4)),
    "unit_axes": lambda a: a[1:2, :, 3:4],
}


@cuda.jit
def copy_3d(source, target):
    k, j, i = cuda.grid(3)
    if i < source.shape[0] and j < source.shape[1] and k < source.shape[2]:
        target[i, j, k] = source[i, j, k]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_any_strides(layout):
    source = LAYOUTS[layout](counting(4, 5, 6))
    target = blank(*source.shape)
    copy_3d[(2, 2, 2), (4, 3, 3)](source, target)
    assert_same(target, source)


@pytest.mark.parametrize("layout", ["permuted", "stepped", "reversed", "unit_axes"])
def test_writing_any_strides_leaves_the_gaps(layout):
    actual, expected = blank(4, 5, 6), blank(4, 5, 6)
    target = LAYOUTS[layout](actual)
    LAYOUTS[layout](expected)[...] = source = -counting(*target.shape)
    copy_3d[(2, 2, 2), (4, 3, 3)](source, target)
    assert_same(actual, expected)


@pytest.mark.parametrize("dtype", [*NUMBERS, np.float16])
def test_neighbouring_elements_of_any_width(dtype):
    @cuda.jit
    def shift_odd_down(a):
        i = 2 * cuda.grid(1)
        a[i] = a[i + 1]

    a = (counting(64) % 3).astype(dtype)
    expected = a[1::2].repeat(2)
    shift_odd_down[1, 32](a)
    assert_same(a, expected)


def test_a_field_of_packed_records_is_unaligned():
    @cuda.jit
    def double(a):
        a[::-1][cuda.grid(1)] *= 2

    records = np.zeros(5, "i1,f8")
    records["f0"], records["f1"] = 7, counting(5)
    double[1, 5](records["f1"])
    assert_same(records["f1"], 2 * counting(5))
    assert_same(records["f0"], [7] * 5)


@writes_as_in_python(counting(3, 4), -1, -3, blank(4))
def test_negative_indices_wrap(a, i, j, out):
    out[0], out[1], out[-2] = a[i, j], a[-3, -4], a[j][i]
    a[i, 0] = 0


@writes_as_in_python(counting(300), np.int8(-1), np.uint8(255), np.int32(-300), np.uint64(299), blank(4))
def test_indices_of_any_integer_type(a, i, j, k, m, out):
    out[0], out[1], out[2], out[3] = a[i], a[j], a[k], a[m]


@writes_as_in_python(counting(2, 3, 4, dtype=np.float32), blank(13))
def test_attributes(a, out):
    out[0], out[1], out[2] = a.shape
    out[3], out[4], out[5] = a.strides
    out[6], out[7], out[8], out[9], out[10] = a.size, a.ndim, len(a), a.itemsize, a.nbytes
    out[11] = a.shape[out[0] - 3]
    out[12] = a.dtype.type(2**24 + 1)


@writes_as_in_python(counting(4, 6), blank(8))
def test_attributes_of_views(a, out):
    view = a[3:0:-1, ::4]
    out[0], out[1] = view.shape
    out[2], out[3] = view.strides
    out[4], out[5], out[6], out[7] = view.size, a[1].ndim, a[4:].size, len(a.T)


@writes_as_in_python(counting(3, 4, 5), 1)
def test_views_share_the_arrays_memory(a, i):
    plane = a[i]
    row, column = plane[2], plane[:, 3]
    row[3] = -1
    column[0] = column[2] * 2
    a[1:, 1:3][i][0, ::2][-1] = a[i, 0, 3] * 2
    a.T[4, 0, 2] = a.T[3][0][i] * 3


@writes_as_in_python(counting(2, 3, 4), blank(6))
def test_ellipsis_and_new_axes(a, out):
    out[0], out[1], out[2] = a[..., 2][1, 1], a[1, ...][2, 3], a[0, ..., 1][2]
    out[3], out[4], out[5] = a[None, 1][0, 2, 1], a[:, None].ndim, a[1, 2, 3, ...][()]


@writes_as_in_python(counting(10), 2, 3)
def test_slice_objects(a, start, step):
    every = slice(start, None, step)
    a[every][1] = every.step
    a[slice(start)][-1] = -1


@writes_as_in_python(np.array(5.0), np.array(0.0))
def test_arrays_with_no_axes(a, out):
    out[()] = a[()] * 2 + a.size + a.ndim


@writes_as_in_python(np.zeros((0, 3)), np.zeros((3, 0)), blank(4))
def test_empty_arrays(a, b, out):
    out[0], out[1], out[2], out[3] = a.size, a.shape[1], len(b), 0
    for row in b:
        out[3] += 1 + len(row)


@writes_as_in_python(counting(2, 1, 3, 2, 2, 2))
def test_six_axes(a):
    a[1, 0, 2, 0, 1, 0] = a[0, -1, 1][1, 0, 1]


@writes_as_in_python(counting(6), np.zeros(6, np.int64), 5)
def test_arrays_swapped_in_a_loop(old, new, steps):
    for _ in range(steps):
        for i in range(len(old)):
            new[i] = old[i - 1] + old[i]
        old, new = new, old


@writes_as_in_python(counting(3, 3), blank(3), 1)
def test_views_of_different_layouts_merge(table, line, which):
    for i in range(3):
        view = table[0] if i == which else table[:, 2] if i < which else line
        view[1] = -i


@writes_as_in_python(counting(9), blank(1))
def test_a_view_that_shrinks_in_a_loop(a, out):
    out[0] = 0
    while len(a):
        out[0] = out[0] * 10 + a[0]
        a = a[2:]


@writes_as_in_python(np.array([2, 0, -1, 1]), counting(4), blank(4))
def test_indices_read_from_memory(where, a, out):
    for i in range(4):
        out[where[i]] = a[where[where[i]]]
        a[where[i]] += 10


@pytest.mark.parametrize("form", ["i:j:k", "i:j", ":j:k", "i::k", "::k", "i:", ":j", "i:j:-1", "i:j:2"])
@pytest.mark.parametrize("shape", [(5,), (4, 2)])
def test_every_slice_matches_numpy(form, shape):
    rest = ", 1" * (len(shape) - 1)
    namespace = {"cuda": cuda}
    exec(
        f"def view_of(a, i, j, k): return a[{form}{rest}]\n"
        "def kernel(a, bounds, out):\n"
        "    t = cuda.grid(1)\n"
        "    view = view_of(a, bounds[t, 0], bounds[t, 1], bounds[t, 2])\n"
        "    for n in range(len(view)): out[t, n] = view[n]",
        namespace,
    )
    ends = [-(2**63), *range(-7, 8), 2**63 - 1]
    bounds = np.array(list(itertools.product(ends, ends, [-6, -2, -1, 1, 2, 3, 2**40])))
    a, actual, expected = counting(*shape), blank(len(bounds), 6), blank(len(bounds), 6)
    cuda.jit(namespace["kernel"])[len(ends) ** 2, 7](a, bounds, actual)
    for row, (i, j, k) in zip(expected, bounds.tolist(), strict=True):
        view = namespace["view_of"](a, i, j, k)
        row[: len(view)] = view
    assert_same(actual, expected)


@pytest.mark.parametrize(
    ("grid", "block"), [((3, 2, 4), (5, 3, 2)), ((2, 1, 1), (33, 1, 1)), ((1, 3, 1), (1, 1, 7))]
)
def test_thread_and_block_indices(grid, block):
    @cuda.jit
    def record(out):
        mine = out[cuda.grid(3)]
        mine[0], mine[1], mine[2] = cuda.threadIdx.x, cuda.threadIdx.y, cuda.threadIdx.z
        mine[3], mine[4], mine[5] = cuda.blockIdx.x, cuda.blockIdx.y, cuda.blockIdx.z
        mine[6], mine[7], mine[8] = cuda.blockDim.x, cuda.blockDim.y, cuda.blockDim.z
        mine[9], mine[10], mine[11] = cuda.gridDim.x, cuda.gridDim.y, cuda.gridDim.z
        mine[12], mine[13], mine[14] = cuda.gridsize(3)

    size = np.multiply(grid, block)
    out = blank(*size, 15)
    record[grid, block](out)
    for position in np.ndindex(*size):
        blocks, threads = np.divmod(position, block)
        assert out[position].tolist() == [*threads, *blocks, *block, *grid, *size]


def test_thread_indices_are_signed():
    @cuda.jit
    def previous(a, out):
        out[cuda.threadIdx.x] = a[cuda.threadIdx.x - 1] * (cuda.blockIdx.x - 1)

    out = blank(4)
    previous[1, 4](counting(4), out)
    assert_same(out, [-4, -1, -2, -3])


def test_grid_stride_loops_visit_each_element_once():
    @cuda.jit
    def visit(a):
        x, y = cuda.grid(2)
        width, height = cuda.gridsize(2)
        for i in range(y, a.shape[0], height):
            for j in range(x, a.shape[1], width):
                a[i, j] += 1

    a = np.zeros((37, 101), np.int32)
    visit[(3, 2), (8, 4)](a)
    assert (a == 1).all()


@writes_as_in_python(counting(4, 3, 4), np.array([2, -1, 2], np.int8), np.array([True, False, False, True]))
def test_an_array_of_indices_or_a_mask_picks_where_a_number_goes(a, picks, mask):
    a[0, 0][picks] = -1
    a[1, picks, 1:] = -2
    a[picks[:1], 0] = -3
    a[..., 1, mask] = -4
    a[picks[:0]] = -5


@pytest.mark.parametrize("threads", [1, 64])
def test_is_tells_whether_arrays_are_the_same_view(threads):
    @cuda.jit
    def kernel(a, b, c, out):
        i = cuda.grid(1)
        chosen = a if i % 2 else c
        out[i] = a is b, a is not c, a is a[1:], a is a[:2], a is a[None], a is out, chosen is a

    a, c = cuda.to_device(np.zeros(4)), cuda.to_device(np.zeros(4))
    out = blank(threads, 7)
    kernel[1, threads](a, a, c, out)
    assert out.tolist() == [[1, 1, 0, 0, 0, 0, i % 2] for i in range(threads)]
