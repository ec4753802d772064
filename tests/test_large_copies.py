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


@pytest.mark.gpu_only
@pytest.mark.parametrize("size", [(5 << 20) + 1, (200 << 20) + 12345])  # the second outgrows any cache
def test_transfers_at_odd_addresses(size):
    source, back = noise(size + 3, "u1")[3:], np.zeros(size + 70, "u1")
    cuda.to_device(source).copy_to_host(back[5:-65])
    assert np.array_equal(back[5:-65], source)
    assert not back[:5].any() and not back[-65:].any()
