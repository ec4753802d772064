"""Work of several steps keeps its order, even on streams that the default one does not wait for."""

import contextlib

import numpy as np
import pytest

from heddle import cuda
from heddle.core import Device
from support import assert_same, counting, held_back

add = cuda.vectorize(lambda a, b: a + b)


def side_stream():
    return cuda.external_stream((stream := Device().create_stream()).handle), stream


def delays(stream):
    """The first round loads the kernels, and in the second the stream runs late."""
    return [contextlib.nullcontext(), held_back(stream, 0.2)]


def test_a_cast_by_way_of_the_host_waits_for_the_stream():
    stream, _owner = side_stream()
    source, target = cuda.to_device(counting(4)), cuda.device_array(4, ">i8")
    for done, delay in enumerate(delays(stream), 1):
        cuda.synchronize()
        with delay:
            add(source, 1, out=source, stream=stream)
            target.setitem(..., source, stream)
        assert target.copy_to_host(stream=stream).tolist() == (counting(4) + done).tolist()


def test_a_result_reaches_an_output_that_is_bound_to_another_stream():
    stream, _owner = side_stream()
    source, out = cuda.to_device(counting(4)), cuda.device_array(1, np.int64, stream=stream)
    for start, delay in enumerate(delays(cuda.default_stream())):
        cuda.synchronize()
        with delay:
            add.reduce(source, out=out, keepdims=True, initial=start)
            stream.synchronize()
        cuda.synchronize()
        assert_same(out, [10 + start])


def test_a_copy_by_dlpack_waits_for_pending_work():
    class OnHost:
        def __dlpack__(self, **_):
            return array.__dlpack__(dl_device=(1, 0), copy=True)

        def __dlpack_device__(self):
            return 1, 0

    stream, _owner = side_stream()
    array = cuda.to_device(counting(4))
    for done, delay in enumerate(delays(stream), 1):
        cuda.synchronize()
        with delay:
            add(array, 1, out=array, stream=stream)
            assert_same(np.from_dlpack(OnHost()), counting(4) + done)


@pytest.mark.parametrize("size", [4, 1 << 20])
@pytest.mark.parametrize(
    "upload",
    [
        lambda array, values: array.copy_to_device(values),
        lambda array, values: cuda.to_device(values, to=array),
        lambda array, values: array.setitem(..., values),
    ],
)
def test_an_upload_with_no_stream_has_arrived_for_every_stream(upload, size):
    stream, _owner = side_stream()
    array = cuda.device_array(size, np.int64)
    for start, delay in enumerate(delays(cuda.default_stream())):
        cuda.synchronize()
        with delay:
            upload(array, counting(size) + start)
            seen = array.copy_to_host(stream=stream)
            stream.synchronize()
        assert_same(seen, counting(size) + start)
