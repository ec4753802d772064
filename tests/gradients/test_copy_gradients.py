"""Copies, casts and fills on a tape."""

import copy
import warnings

import numpy as np
import pytest

import heddle
from differences import assert_gradients
from heddle import core, cuda
from heddle.errors import GradientError


def data(*shape):
    return np.random.default_rng(shape).uniform(0.5, 1.5, shape)


def put(to, value):
    to[...] = value


def by_way_of_the_host(x, y):
    host = np.empty(x.shape, ">f8")
    x.copy_to_host(host)
    y.copy_to_device(cuda.to_device(host[::-1]).copy_to_host())


def windows(x, y):
    y[...] = cuda.devicearray.DeviceNDArray((3, 4), (8, 8), x.dtype, gpu_data=x.gpu_data)


COPIES = {
    "assignment": lambda x, y: put(y[1:, ::2], x[:2, 1:3]),
    "a row": lambda x, y: put(y, x[1]),
    "a column": lambda x, y: put(y, x[:, 2:3]),
    "an element": lambda x, y: put(y[1:], x[1, 2]),
    "extra axes": lambda x, y: put(y[0], x[None, :1]),
    "overlap": lambda x, y: put(x[:, 1:], x[:, :-1]),
    "itself reversed": lambda x, y: put(x, x[::-1]),
    "its own row": lambda x, y: put(x, x[1]),
    "a fill": lambda x, y: y[1:].fill(3),
    "integers": lambda x, y: put(y, x.astype(np.int32)),
    "squeezed": lambda x, y: y[:, :1].copy_to_device(x[None, 0, :3]),
    "a reshape": lambda x, y: put(y, x.T.reshape(3, 4)),
    "a ravel": lambda x, y: put(y.ravel(), copy.copy(x).ravel("F")),
    "complex": lambda x, y: put(
        y, x.view(complex).T.astype(float).ravel()[:4].astype(complex).view(float)[:4]
    ),
    "the host": by_way_of_the_host,
    "windows": windows,
    "nothing": lambda x, y: put(y[:0], x[:0]),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_has_its_gradient(name):
    def run(x, y):
        put(x, x)
        put(y, y)
        with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            COPIES[name](x, y)

    assert_gradients(run, data(3, 4), data(3, 4) + 1)


def test_a_cast_gives_each_side_its_own_dtype():
    x = cuda.to_device(np.float16([1, 2]))
    with heddle.Tape() as tape:
        y = cuda.device_array((5000, 2), np.float16)
        y[...] = x
        z = np.asarray(y, np.float32)
    gradient = tape.gradient(z, x).copy_to_host()
    assert gradient.dtype == np.float16
    assert gradient.tolist() == [5000, 5000]


def test_records_are_copied_field_by_field():
    body = np.dtype([("mass", "f4"), ("id", "i4"), ("at", "f8", 2)], align=True)
    bodies, others = cuda.to_device(np.ones(3, body)), cuda.to_device(np.ones(4, body))
    with heddle.Tape() as tape:
        others[:3] = bodies[1]
        others[3] = bodies[2]
        others["mass"][0] = 7
    gradient = tape.gradient(others, bodies).copy_to_host()
    assert gradient["mass"].tolist() == [0, 2, 1]
    assert gradient["at"].tolist() == [[0, 0], [3, 3], [1, 1]]
    assert not gradient["id"].any()


def test_a_copy_of_bytes_moves_the_gradients_of_the_floats_in_them():
    device = core.Device()
    device.set_current()
    stream = device.default_stream
    buffers = [device.allocate(32, stream=stream) for _ in range(3)]
    x, _, y = (cuda.as_cuda_array(buffer).view(np.float64) for buffer in buffers)
    x[...] = 1
    with heddle.Tape() as tape:
        put(x, x)
        buffers[0].copy_to(buffers[1], stream=stream)
        buffers[2].copy_from(buffers[1], stream=stream)
        y.view(np.uint8)[:8] = 0
    assert tape.gradient(y, x, [1, 2, 3, 4]).copy_to_host().tolist() == [0, 2, 3, 4]


def test_a_copy_of_scattered_bytes_of_floats_is_refused():
    x, y = cuda.to_device(data(4)), cuda.to_device(data(4))
    with heddle.Tape() as tape:
        put(x, x)
        y.view(np.int32)[...] = x.view(np.int32)[::-1]
    with pytest.raises(GradientError, match="another dtype"):
        tape.gradient(y, x)


def test_a_copy_that_fails_is_no_step():
    x, y = cuda.to_device(data(4)), cuda.to_device(data(3))
    with heddle.Tape() as tape:
        with pytest.raises(ValueError, match="broadcast"):
            y[...] = x
        y[...] = x[1:]
    assert tape.gradient(y, x).copy_to_host().tolist() == [0, 1, 1, 1]
