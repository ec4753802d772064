"""Random views and copies, against NumPy. Each view lies in a buffer whose other bytes must not change."""

import math

import numpy as np
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from heddle import cuda
from support import on_cpu

PACKED = np.dtype([("tag", "i1"), ("value", "u8"), ("pair", "u2", 2)])
DTYPES = [np.dtype(name) for name in ["u1", "i2", ">i4", "f2", "f4", "f8", "c16", "M8[s]", "S3", PACKED]]
SHAPES = arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5)

# On a GPU each new kind of layout compiles a kernel.
quickly = settings(
    max_examples=150 if on_cpu() else 60,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


class Twins:
    """The same view of the same random bytes, on the host and on the device."""

    def __init__(self, draw, shape, dtype):
        order = draw(st.permutations(range(len(shape))))
        steps = [draw(st.sampled_from([1, 1, 1, -1, 2, -3])) for _ in shape]
        padded = [
            length * abs(step) + draw(st.integers(0, 1)) for length, step in zip(shape, steps, strict=True)
        ]
        margin = draw(st.sampled_from([16, 16, 8, 3]))
        size = math.prod(padded) * dtype.itemsize
        random = np.random.default_rng(draw(st.integers(0, 999)))
        self.host_bytes = random.integers(0, 256, size + 2 * margin, "u1")
        self.device_bytes = cuda.to_device(self.host_bytes)

        def cut(buffer):
            block = buffer[margin : margin + size].view(dtype).reshape([padded[axis] for axis in order])
            spaced = block.transpose(np.argsort(order))[(*(np.s_[::step] for step in steps), ...)]
            return spaced[(*(np.s_[:length] for length in shape), ...)]

        self.host, self.device = cut(self.host_bytes), cut(self.device_bytes)

    def check(self):
        assert self.device_bytes.copy_to_host().tobytes() == self.host_bytes.tobytes()

    def check_view(self, device, host):
        """It has the same elements, and is a view of the same bytes if NumPy's is."""
        assert (device.shape, device.dtype) == (host.shape, host.dtype)
        assert device.copy_to_host().tobytes() == host.tobytes()
        assert device.is_c_contiguous() == host.flags.c_contiguous
        assert device.is_f_contiguous() == host.flags.f_contiguous
        host[...] = device[...] = np.zeros((), host.dtype)
        self.check()


@st.composite
def twins(draw, shapes=SHAPES, dtypes=DTYPES):
    return Twins(draw, draw(shapes), draw(st.sampled_from(dtypes)))


def keys_for(shape):
    """With an ellipsis, so that the result is an array."""
    keys = arrays.basic_indices(shape, allow_newaxis=True).map(
        lambda key: key if type(key) is tuple else (key,)
    )
    return keys.map(lambda key: key if ... in key else (*key, ...))


@quickly
@given(twins(), st.data())
def test_indexing(pair, data):
    key = data.draw(keys_for(pair.host.shape))
    pair.check_view(pair.device[key], pair.host[key])


@quickly
@given(twins(), st.data(), st.sampled_from("CFA"))
def test_reshaping(pair, data, order):
    shape, left = [], pair.host.size
    for _ in range(data.draw(st.integers(0, 3))):
        shape.append(data.draw(st.sampled_from([n for n in range(1, left + 1) if left % n == 0] or [2])))
        left //= shape[-1]
    shape.insert(data.draw(st.integers(0, len(shape))), data.draw(st.sampled_from([left, -1])))
    pair.check_view(pair.device.reshape(shape, order=order), pair.host.reshape(shape, order=order))


@quickly
@given(twins(), st.sampled_from(DTYPES), st.sampled_from(["squeeze", "view", "field"]))
def test_other_views(pair, dtype, kind):
    def make(array):
        try:
            if kind == "field":
                return array["pair"]
            return array.squeeze() if kind == "squeeze" else array.view(dtype)
        except (ValueError, IndexError) as error:
            return type(error)

    device, host = make(pair.device), make(pair.host)
    if isinstance(host, type):
        assert device is host
    else:
        pair.check_view(device, host)


@quickly
@given(twins(), st.data(), st.sampled_from(["upload", "download", "within"]))
def test_copies(to, data, direction):
    source = Twins(data.draw, to.host.shape, to.host.dtype)
    if direction == "download":
        source.device.copy_to_host(to.host)
        to.device[...] = source.device
    else:
        to.device.copy_to_device(source.host if direction == "upload" else source.device)
        to.host[...] = source.host
    assert to.host.tobytes() == source.host.tobytes()
    to.check()
    source.check()


@quickly
@given(twins(), st.data(), st.booleans())
def test_broadcasting_assignment(to, data, from_device):
    kept = to.host.shape[data.draw(st.integers(0, to.host.ndim)) :]
    source = Twins(data.draw, [data.draw(st.sampled_from([1, length])) for length in kept], to.host.dtype)
    to.device[...] = source.device if from_device else source.host
    to.host[...] = source.host
    to.check()


@quickly
@given(twins(shapes=st.integers(1, 6).map(lambda n: (n, n))), st.data())
def test_overlapping_assignment(pair, data):
    side = len(pair.host)
    length = data.draw(st.integers(0, side))

    def window():
        row, column = (data.draw(st.integers(0, side - length)) for _ in range(2))
        step, flip = data.draw(st.sampled_from([1, -1])), data.draw(st.booleans())
        return lambda a: (a.T if flip else a)[row : row + length, column : column + length][::step]

    to, source = window(), window()
    to(pair.device)[...] = source(pair.device)
    to(pair.host)[...] = source(pair.host).copy()
    pair.check()


@quickly
@given(twins())
def test_the_interface_makes_the_round_trip(pair):
    pair.check_view(cuda.from_cuda_array_interface(pair.device.__cuda_array_interface__), pair.host)
