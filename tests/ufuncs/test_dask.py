"""What Dask knows of heddle's arrays: their sizes, and how to send them."""

import importlib.util
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pytest

import heddle.warp as wp
from heddle import core, cuda
from processes import TESTS
from support import assert_same, counting

sizeof = pytest.importorskip("dask.sizeof").sizeof
protocol = pytest.importorskip("distributed.protocol")

RECORD = np.dtype([("id", "i2"), ("place", "f8", 3)], align=True)


@wp.struct
class Particle:
    place: wp.vec3
    mass: float


def python(*arguments, **variables):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | variables, stdout=subprocess.PIPE, text=True, check=True, timeout=200
    ).stdout


def sent(array, family="dask"):
    """As it arrives: the header has been through msgpack, and the frames are copies."""
    header, frames = protocol.serialize(array, serializers=[family], on_error="raise")
    if family == "cuda":
        return protocol.deserialize(header, [cuda.to_device(frame.copy_to_host()) for frame in frames])
    message = protocol.dumps({"data": protocol.to_serialize(array)}, serializers=[family])
    return protocol.loads([bytes(frame) for frame in message])["data"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: cuda.device_array(10**6),
        lambda: cuda.device_array((2000, 1000))[::2],
        lambda: cuda.mapped_array(10**6),
        lambda: core.DeviceArray.empty(10**6, "f8"),
        lambda: core.Device().allocate(8 * 10**6),
        lambda: core.StridedMemoryView.from_dlpack(cuda.device_array(10**6), -1),
        lambda: wp.empty(10**6, wp.vec2),
        lambda: wp.empty(10**6, wp.vec2, device="cpu"),
        lambda: wp.array(shape=10**6, dtype=float, grad=wp.empty(10**6, float)),
    ],
)
def test_size(make):
    assert sizeof(make()) == 8 * 10**6


def test_what_holds_no_elements_has_a_small_size():
    closed = core.Device().allocate(1000)
    closed.close()
    for thing in (cuda.device_array(0), wp.array[float], closed, cuda.jit(lambda: None), cuda.stream()):
        assert 0 < sizeof(thing) < 1000


@pytest.mark.parametrize("family", ["dask", "cuda"])
@pytest.mark.parametrize("dtype", ["f4", "?", "M8[s]", RECORD])
def test_device_arrays_arrive_whole(family, dtype):
    host = np.arange(24).reshape(2, 3, 4).astype(dtype)
    views = (
        lambda a: a,
        lambda a: a.T,
        lambda a: a[::-1, 1:, ::2],
        lambda a: a[:0],
        lambda a: a[1, 1, 1, ...],
    )
    for view in views:
        arrived = sent(view(cuda.to_device(host)), family)
        assert type(arrived) is cuda.DeviceNDArray
        assert arrived.dtype == host.dtype and np.array_equal(arrived.copy_to_host(), view(host))


def test_the_elements_are_a_frame_of_their_own():
    for array in (cuda.device_array(10**5), core.DeviceArray.empty(10**5, "f8"), wp.empty(10**5, wp.vec2)):
        header, frames = protocol.serialize(array)
        assert header["serializer"] == "dask" and memoryview(frames[-1]).nbytes == 8 * 10**5


def test_records_and_the_arrays_of_cuda_core():
    record = cuda.to_device(np.ones(1, RECORD)[0])
    assert sent(record)["id"] == 1 and sizeof(record) == RECORD.itemsize
    arrived = sent(core.DeviceArray.from_numpy(counting(3, 4).T))
    assert type(arrived) is core.DeviceArray
    assert_same(arrived.copy_to_host(), counting(3, 4).T)


@pytest.mark.parametrize("device", ["cpu", "cuda:0"])
@pytest.mark.parametrize(
    "dtype", [wp.int8, wp.bool, wp.bfloat16, wp.vec3, wp.quat, wp.types.matrix((2, 5), wp.float64), Particle]
)
def test_warp_arrays_arrive_whole(device, dtype):
    array = wp.empty((4, 3), dtype, device=device)
    array.fill_(Particle(wp.vec3(1, 2, 3), 4.0) if dtype is Particle else 1)
    arrived = sent(array[::2])
    assert (arrived.dtype, arrived.shape, arrived.device) == (array.dtype, (2, 3), array.device)
    assert arrived.numpy().tobytes() == array[::2].numpy().tobytes()
    arrived.zero_()  # it is writable


def test_a_gradient_travels_with_its_array():
    arrived = sent(wp.array([1.0, 2.0], float, grad=wp.array([3.0, 4.0], float)))
    assert arrived.requires_grad and arrived.grad.list() == [3, 4]


REPORT = """
header, frames = protocol.serialize(array)
print(dask.sizeof.sizeof(array), header["serializer"], type(dask.sizeof.__loader__).__name__)
"""
DASK = "import dask.sizeof; from distributed import protocol\n"


@pytest.mark.parametrize("dask_first", [True, False])
def test_either_may_be_imported_first(dask_first):
    # A pickle imports the least of heddle that can make an array.
    load = f"import pickle, sys; array = pickle.loads({pickle.dumps(cuda.device_array(100))})\n"
    program = DASK + load if dask_first else load + "assert 'dask' not in sys.modules\n" + DASK
    assert python("-c", program + REPORT) == "800 dask SourceFileLoader\n"


@pytest.mark.skipif(not importlib.util.find_spec("numba"), reason="needs numba")
@pytest.mark.parametrize("first", ["", "import heddle.cuda"])
def test_the_serialiser_for_numba_does_not_take_over_under_the_drop_in(first):
    message = protocol.serialize(cuda.to_device(np.ones(1, "i2,f8")))
    program = f"""{DASK}{first}
import numba
protocol.serialize(numba.njit(lambda: None))
print(protocol.deserialize({message[0]}, {list(map(bytes, message[1]))}).copy_to_host())
"""
    assert python("-m", "heddle", "run", "-c", program) == "[(1, 1.)]\n"


def test_the_example_has_a_worker_on_each_device():
    assert re.fullmatch(
        r"([1-9]\d+) of 4000 tracks pass within 500 km; NumPy counts \1\n"
        r"Dask moved 32000 bytes of device arrays, to workers on the devices \(0, 1\)\n",
        python(TESTS.parent / "examples" / "dask_cluster.py", HEDDLE_DEVICES="2"),
    )
