"""The algorithms of `wp.utils`, against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle.warp as wp


@pytest.fixture(autouse=True, params=["cuda:0", "cpu"])
def on_each_device(request):
    with wp.ScopedDevice(request.param):
        yield


def whole_numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-9, 10, shape).astype(dtype)


@pytest.mark.parametrize("count", [0, 1, 65, 20001])
def test_sums_and_scans_of_any_length(count):
    given = whole_numbers(count)
    a, out = wp.array(given), wp.zeros(2 * count)[::2]
    assert (wp.utils.array_sum(a), wp.utils.array_inner(a, a)) == (given.sum(), given @ given)
    wp.utils.array_scan(a, out)
    assert_array_equal(out.numpy(), given.cumsum())
    wp.utils.array_scan(a, a, inclusive=False)
    assert_array_equal(a.numpy(), given.cumsum() - given)


def test_sums_of_vectors_along_an_axis_and_in_a_graph():
    given = whole_numbers(3, 70, 2, 3)
    a, out = wp.array(given, dtype=wp.vec3), wp.zeros((3, 1, 2))
    assert_array_equal(wp.utils.array_sum(a.transpose(), value_count=2), given[:2, 0, 0].sum(0))
    assert_array_equal(wp.utils.array_sum(a, axis=-1).numpy(), given.sum(2, keepdims=True))
    with wp.ScopedCapture() as capture:
        assert wp.utils.array_inner(a, a, out, count=66, axis=1) is out
    a.assign(2 * given)
    wp.capture_launch(capture.graph)
    assert_array_equal(out.numpy()[:, 0], (4 * given[:, :66] ** 2).sum((1, 3)))


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.float32, np.int64])
def test_a_sort_is_stable_and_leaves_the_rest(dtype):
    given, count = whole_numbers(2600, dtype=dtype) * 70001, 2500
    keys, values = wp.array(given), wp.array(np.arange(2600, dtype=np.int32))
    wp.utils.radix_sort_pairs(keys, values, count)
    order = [*np.argsort(given[:count], kind="stable"), *range(count, 2600)]
    assert values.list() == order
    assert_array_equal(keys.numpy(), given[order])


def test_large_matrices_and_halves_are_summed():
    given = whole_numbers(50, 3, 6)
    a = wp.array(given, dtype=wp.types.matrix((3, 6), float))
    assert_array_equal(wp.utils.array_sum(a), given.sum(0))
    wp.utils.array_scan(a, a)
    assert_array_equal(a.numpy(), given.cumsum(0))
    assert (
        wp.utils.array_sum(wp.ones(8192, wp.float16))
        == wp.utils.array_sum(wp.ones(8192, wp.bfloat16))
        == 8192
    )


@pytest.mark.parametrize("with_ends", [False, True])
def test_segments_of_pairs_with_vectors(with_ends):
    keys, values = wp.array([9, 3, 1, 3, 8, 2, 0], dtype=float), wp.array(np.arange(21), dtype=wp.vec3)
    offsets = wp.array([1, 4, 4, 6], dtype=int)
    with wp.ScopedCapture() as capture:
        wp.utils.segmented_sort_pairs(
            keys, values, 7, *((offsets[:-1], offsets[1:]) if with_ends else [offsets])
        )
    wp.capture_launch(capture.graph)
    assert keys.list() == [9, 1, 3, 3, 2, 8, 0]
    assert_array_equal(values.numpy(), np.arange(21).reshape(7, 3)[[0, 2, 1, 3, 5, 4, 6]])
    with pytest.raises(ValueError, match="segment 2, from 4 to 6"):
        wp.utils.segmented_sort_pairs(keys, values, 5, offsets)
        wp.synchronize()


def test_run_lengths():
    values, count = wp.array([4, 4, 4, 2, 2, 4, 7], dtype=int), wp.full(1, 9, int)
    firsts, lengths = wp.zeros(7, int), wp.zeros(7, int)
    assert wp.utils.runlength_encode(values, firsts, lengths, value_count=6) == 3
    assert (firsts.list()[:4], lengths.list()[:4]) == ([4, 2, 4, 0], [3, 2, 1, 0])
    assert wp.utils.runlength_encode(values, firsts, lengths, count, 0) is count and count.list() == [0]


def test_casts_by_element_and_by_number():
    vectors = wp.array([[1.5, -2.5, 3], [4, 5, 6]], dtype=wp.vec3)
    wide, numbers = wp.zeros(2, wp.vec3d), wp.zeros((2, 3), int)
    wp.utils.array_cast(vectors, wide)
    assert_array_equal(wide.numpy(), vectors.numpy())
    wp.utils.array_cast(vectors, numbers, count=1)
    assert numbers.list() == [1, -2, 3, 0, 0, 0]
    wp.utils.array_cast(wp.ones(2, wp.vec3d), wide, count=0)
    assert_array_equal(wide.numpy(), vectors.numpy())


def test_a_sort_by_some_bits():
    keys, values = wp.array([0b10110, 0b01001, 0b00011], dtype=int), wp.array([0, 1, 2], dtype=int)
    wp.utils.radix_sort_pairs(keys, values, 3, begin_bit=1, end_bit=3)
    assert values.list() == [1, 2, 0]


@wp.struct
class Body:
    mass: float


def test_arrays_that_do_not_fit_are_refused():
    a = wp.zeros(4)
    for call in (
        lambda: wp.utils.array_scan(a, wp.zeros(3)),
        lambda: wp.utils.array_sum(a, out=wp.zeros(1, dtype=int)),
        lambda: wp.utils.array_sum(a, value_count=5),
        lambda: wp.utils.array_sum(wp.zeros(4, Body)),
        lambda: wp.utils.radix_sort_pairs(a, a, 5),
        lambda: wp.utils.segmented_sort_pairs(a, a, 5, wp.zeros(2, int)),
        lambda: wp.utils.runlength_encode(a, a, wp.zeros(3, int)),
        lambda: wp.utils.array_cast(a, wp.zeros(3, int)),
        lambda: wp.utils.radix_sort_pairs(wp.zeros(4, dtype=wp.vec3), a, 4),
    ):
        with pytest.raises(
            RuntimeError, match=r"needs one|count is 5|cannot sort 5|at least|exceeds|structs"
        ):
            call()
