"""Device memory that reaches a kernel other than as an array argument."""

import gc

import numpy as np
import pytest

from heddle import cuda, types
from heddle.errors import HeddleWarning
from support import blank, counting


def test_a_captured_device_array_is_shared_and_kept_alive():
    def make():
        tables = (cuda.to_device(counting(2, 3))[:, ::-1], cuda.to_device(np.zeros(1, np.float32)))

        @cuda.jit("void(int64[:], float32)")
        def kernel(out, step):
            tables[1][0] += step
            out[0] = tables[0][1, 0] + tables[1][0]

        return kernel

    kernel, out = make(), blank(1)
    gc.collect()
    for expected in (8, 10):
        kernel[1, 1](out, 2)
        assert out[0] == expected


def test_a_captured_array_may_be_an_argument_too():
    data = cuda.to_device(np.zeros(2))

    @cuda.jit
    def kernel(same):
        for _ in range(3):
            same[0] += 1
            data[1] += data[0]

    kernel[1, 1](data)
    assert data.copy_to_host().tolist() == [3, 6]


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


@cuda.jit((types.CPointer(types.int32), types.int64[:], types.int64))
def through_pointer(pointer, out, at):
    out[0], out[1] = pointer[at], cuda.farray(pointer, (2, 2))[0, 1]
    out[2] = cuda.carray(pointer, 8, np.int16)[2]
    pointer[0] = -1


def test_a_pointer_reaches_both_ways():
    data, out = cuda.to_device(counting(8, dtype=np.int32)), blank(3)
    through_pointer[1, 1](address_of(data[3:]), out, -2)
    assert (out.tolist(), data[3]) == ([2, 6, 5], -1)


@pytest.mark.cpu_only
def test_a_pointer_is_guarded_on_the_cpu():
    data, out = cuda.to_device(counting(8, dtype=np.int32)), blank(3)
    with pytest.warns(HeddleWarning, match="outside its array"):
        through_pointer[1, 1](address_of(data), out, -(10**9))


def test_a_bad_pointer_is_refused():
    data = cuda.device_array(8, np.int32)
    with pytest.raises(ValueError, match="not aligned"):
        through_pointer[1, 1](address_of(data) + 1, blank(3), 0)
    with pytest.raises(ValueError, match="not in any memory"):
        through_pointer[1, 1](4096, blank(3), 0)
