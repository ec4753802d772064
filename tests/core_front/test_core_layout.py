"""The layout class against NumPy: a layout is right if it picks the same numbers out of a counting array."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from heddle.core._layout import _StridedLayout as Layout

quickly = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


def offsets(layout):
    strides = Layout.dense(layout.shape, 1).strides if layout.strides is None else layout.strides
    result = np.full(layout.shape, layout.slice_offset)
    for index, stride in zip(np.indices(layout.shape), strides, strict=True):
        result += index * stride
    return result


def check(layout, array):
    np.testing.assert_array_equal(offsets(layout), array, strict=True)


@st.composite
def pairs(draw):
    """A layout, and the view of a counting array that the same steps lead to."""
    shape = draw(npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5))
    order = draw(st.sampled_from("CF"))
    layout, array = (
        Layout.dense(shape, 8, order),
        np.arange(np.prod(shape, dtype=int)).reshape(shape, order=order),
    )
    key = tuple(
        draw(st.just(slice(None)) | st.slices(n) | (st.integers(-n, n - 1) if n else st.nothing()))
        for n in shape
    )
    layout, array = layout[key], array[(*key, ...)]
    axes = draw(st.permutations(range(array.ndim)))
    return layout.permuted(axes), array.transpose(axes)


@quickly
@given(pairs())
def test_slices_and_their_properties(pair):
    layout, array = pair
    check(layout, array)
    assert (layout.is_contiguous_c, layout.is_contiguous_f) == (
        array.flags.c_contiguous,
        array.flags.f_contiguous,
    )
    assert layout.is_unique and layout.volume == array.size
    assert layout.offset_bounds == ((array.min(), array.max()) if array.size else (0, -1))
    assert layout.required_size_in_bytes() == 8 * (layout.max_offset + 1)
    dense = layout.to_dense()
    assert dense.is_dense and sorted(offsets(dense).flat) == list(range(array.size))


@quickly
@given(pairs(), st.data())
def test_reshaping_succeeds_where_numpy_needs_no_copy(pair, data):
    layout, array = pair
    first = data.draw(st.sampled_from([n for n in range(1, 26) if array.size % n == 0]))
    shape = data.draw(st.permutations([first, -1, 1]))
    expected = array.reshape(shape)
    if array.size == 0 or np.shares_memory(expected, array):
        check(layout.reshaped(shape), expected)
    else:
        with pytest.raises(ValueError, match="cannot reshape"):
            layout.reshaped(shape)


@quickly
@given(pairs())
def test_adding_and_dropping_axes(pair):
    layout, array = pair
    flat = layout.flattened()
    check(flat, array.reshape(flat.shape))
    assert flat.ndim == 1 or not array.flags.c_contiguous
    assert layout.flattened(mask=layout.flattened_axis_mask()) == flat
    check(layout.squeezed(), array.squeeze() if array.size else array.ravel())
    check(layout.unsqueezed((0, -1)), np.expand_dims(array, (0, -1)))
    wide = layout.unsqueezed(-1).broadcast_to((2, *array.shape, 3))
    check(wide, np.broadcast_to(array[..., None], wide.shape))
    assert wide.is_unique == (array.size == 0)


def test_repacking():
    layout = Layout.dense((3, 8), 4)[:, 2:6]
    assert layout.repacked(2) == Layout.dense((3, 16), 2)[:, 4:12]
    assert layout.repacked(8) == Layout.dense((3, 4), 8)[:, 1:3]
    assert layout.max_compatible_itemsize() == 8 and layout.max_compatible_itemsize(data_ptr=4) == 4
    assert Layout.dense((3, 2), 4).repacked(8, keep_dim=False) == Layout((3,), None, 8)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: Layout((-1,), None, 1),
        lambda: Layout((2,), (1, 1), 1),
        lambda: Layout((2,), (3,), 2, divide_strides=True),
        lambda: Layout((2,), None, 0),
        lambda: Layout((1,) * 33, None, 1),
        lambda: Layout((2**40, 2**40), None, 1),
        lambda: Layout.dense((2, 2), 1, (0, 0)),
        lambda: Layout.dense((2,), 1, "K"),
        lambda: Layout.dense((2,), 1)[2],
        lambda: Layout.dense((2,), 1)[0, 0],
        lambda: Layout.dense((2,), 1).broadcast_to((3,)),
        lambda: Layout.dense((4,), 1)[::2].repacked(2),
        lambda: Layout((2,), (-1,), 1).required_size_in_bytes(),
    ],
)
def test_mistakes(mistake):
    with pytest.raises((ValueError, OverflowError)):
        mistake()
