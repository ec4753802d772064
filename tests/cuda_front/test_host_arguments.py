"""NumPy arrays as arguments: what goes to the device, and what comes back."""

import numpy as np
import pytest

from heddle import cuda
from support import assert_same, blank, counting, writes_as_in_python


def negate(a):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = -a[i, j] - 100 * i


def running_sum(to, source):
    for i in range(len(to)):
        to[i] += source[i]


KERNELS = {function: cuda.jit(function) for function in (negate, running_sum)}


def check(function, make_base, cut):
    """Compares every byte of the base array, so that a write between or around the elements shows."""
    expected, actual = make_base(), make_base()
    function(*cut(expected))
    KERNELS[function][1, 1](*cut(actual))
    assert actual.tobytes() == expected.tobytes()


def misaligned(*shape):
    array = np.zeros(8 * np.prod(shape) + 1, np.uint8)[1:].view(np.int64).reshape(shape)
    array[...] = counting(*shape)
    return array


BASES = {
    "plain": counting,
    "swapped": lambda *shape: counting(*shape, dtype=np.dtype(np.int64).newbyteorder()),
    "misaligned": misaligned,
}
VIEWS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "inner": lambda a: a[1:-1, 2:-1],
    "stepped": lambda a: a[::2, ::3],
    "reversed": lambda a: a[::-1, ::-2],
    "column": lambda a: a[:, 2:3],
    "empty": lambda a: a[:, :0],
    "repeated": lambda a: np.lib.stride_tricks.as_strided(a, (3, 4), (0, 8)),
    "windows": lambda a: np.lib.stride_tricks.as_strided(a, (2, 2, 2), (8, 8, 160))[:, :, 1],
}
PAIRS = {
    "same": lambda a: (a, a),
    "shifted": lambda a: (a[1:], a[:-1]),
    "reversed": lambda a: (a[::-1], a),
    "interleaved": lambda a: (a[1::4], a[::4]),
    "stepped_and_shifted": lambda a: (a[3::3], a[::3]),
    "adjacent": lambda a: (a[:6], a[6:]),
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("base", BASES)
def test_only_an_arrays_own_elements_change(base, view):
    check(negate, lambda: BASES[base](5, 7), lambda a: [VIEWS[view](a)])


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("base", BASES)
def test_arguments_that_share_memory_share_it_in_the_kernel(base, pair):
    check(running_sum, lambda: BASES[base](12), PAIRS[pair])


@pytest.mark.parametrize("dtype", ["i1,i8,i2", "i8,i4,i2", "<i4,>i4,i2"])
def test_fields_of_one_record_array(dtype):
    def make():
        return np.array([(i, 2 * i, 3 * i) for i in range(5)], dtype)

    check(running_sum, make, lambda records: (records["f1"], records["f0"]))


def test_shared_bytes_need_one_byte_order():
    a = counting(4)
    with pytest.raises(ValueError, match="share memory, but disagree on the order of its bytes"):
        KERNELS[running_sum][1, 1](a, a.view(a.dtype.newbyteorder()))


def test_a_misaligned_array_takes_atomics_and_signatures():
    @cuda.jit("void(int64[::1])")
    def kernel(a):
        cuda.atomic.add(a, 0, 1)

    a = misaligned(2)
    kernel[2, 32](a)
    assert_same(a, [65, 2])


def test_an_array_that_is_only_read_is_never_written(tmp_path):
    path = tmp_path / "numbers"
    counting(8).tofile(path)
    out = np.zeros(4, np.int64)
    KERNELS[running_sum][1, 1](out, np.memmap(path, np.int64, "r")[::2])  # a write would be a segfault
    assert_same(out, [1, 3, 5, 7])


def test_a_broadcast_array_is_not_expanded():
    @cuda.jit
    def kernel(out, a):
        out[0] = a[-1, 2]

    out = blank(1)
    kernel[1, 1](out, np.broadcast_to(counting(3), (2**40, 3)))
    assert out[0] == 3


@writes_as_in_python(np.array(5), counting(6)[::2])
def test_no_axes_and_an_array_that_is_only_measured(a, measured):
    a[()] += len(measured)


def test_host_and_device_arrays_mix_on_a_stream():
    stream = cuda.stream()
    host = counting(8)[::2]
    device = cuda.to_device(counting(4), stream=stream)
    KERNELS[running_sum][1, 1, stream](device, host)
    KERNELS[running_sum][1, 1, stream](host, device)
    assert_same(host, [3, 8, 13, 18])
