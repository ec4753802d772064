"""Copies and ufuncs that are large enough for tiles and for staging, with canaries around them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import cuda


def noise(count, dtype):
    return np.random.default_rng(count).integers(1, 100, count, np.uint8).astype(dtype)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c8", "c16"])
def test_transposes_into_rows_that_start_anywhere(dtype):
    for height, width, start, gap in [
        (300, 257, 0, 0),
        (1100, 383, 3, 2),
        (33, 512, 1, 0),
        (3, 1025, 0, 1),
        (20, 301, 0, 0),
        (64, 33, 1, 0),
    ]:
        source = noise(2 * height * width, dtype).reshape(2, width, height)
        expected = np.zeros(start + 2 * height * (width + gap) + 9, dtype)
        actual = cuda.to_device(expected)
        for whole, given in [(expected, source), (actual, cuda.to_device(source))]:
            whole[start:-9].reshape(2, height, -1)[..., :width] = given.transpose(0, 2, 1)
        assert_array_equal(actual.copy_to_host(), expected)


@pytest.mark.parametrize("types", ["f4(f4, f4, i1)", "f8(f8, i1, f4)"])
def test_a_ufunc_that_mixes_orders_updates_each_element_once(types):
    mix = cuda.vectorize([types])(lambda a, b, c: a + 2 * b - c)
    first, second, third = types[3:-1].split(", ")
    a = noise(1031 * 259, first).reshape(1031, 259)
    b, c = (noise(a.size, dtype).reshape(259, 1031) for dtype in (second, third))
    out = cuda.to_device(a)
    mix(out, cuda.to_device(b).T, cuda.to_device(c).T, out=out)
    assert_array_equal(out.copy_to_host(), a + 2.0 * b.T - c.T)


def interleaved(planes):
    """The same array, with the items of its middle axis side by side in the device's memory."""
    return cuda.to_device(np.ascontiguousarray(planes.transpose(0, 2, 1))).transpose(0, 2, 1)


@pytest.mark.parametrize(
    ("source_type", "target_type", "channels"),
    [("u1", "u1", 3), ("u1", "u1", 8), ("f2", "f2", 2), ("u1", "f4", 4), ("f4", "i2", 11), ("f8", "c8", 5)],
)
def test_channels_part_and_join(source_type, target_type, channels):
    for pixels, start in [(4096 + 48, 0), (1026, 4), (8192, 1)]:
        planes = noise(2 * channels * pixels, source_type).reshape(2, channels, pixels)
        for source, given in [(planes, interleaved(planes)), (planes.swapaxes(1, 2), cuda.to_device(planes))]:
            expected = np.zeros(start + planes.size + 64, target_type)
            actual = cuda.to_device(expected)
            expected[start:-64] = source.ravel()
            view = given if source is planes else given.transpose(0, 2, 1)
            actual[start:-64].reshape(source.shape)[...] = view
            assert_array_equal(actual.copy_to_host(), expected)


@pytest.mark.parametrize("place", [cuda.to_device, interleaved])
def test_a_ufunc_takes_pixels_planes_and_a_value_for_each_channel(place):
    blend = cuda.vectorize(["f4(f4, u1, u1, f4, f4)"])(
        lambda old, a, mask, mean, gain: old + a * mask - mean * gain
    )
    old, image = (noise(2 * 3 * 2056, dtype).reshape(2, 3, 2056) for dtype in ("f4", "u1"))
    mask, mean = noise(2 * 2056, "u1").reshape(2, 1, 2056), np.float32([[3], [5], [7]])
    out = place(old)
    blend(out, interleaved(image), cuda.to_device(mask), cuda.to_device(mean), 2.0, out=out)
    assert_array_equal(out.copy_to_host(), old + image.astype("f4") * mask - mean * 2)


@pytest.mark.gpu_only
@pytest.mark.parametrize("size", [(5 << 20) + 1, (200 << 20) + 12345])  # the second outgrows any cache
def test_transfers_at_odd_addresses(size):
    source, back = noise(size + 3, "u1")[3:], np.zeros(size + 70, "u1")
    cuda.to_device(source).copy_to_host(back[5:-65])
    assert np.array_equal(back[5:-65], source)
    assert not back[:5].any() and not back[-65:].any()
