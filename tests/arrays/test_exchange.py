"""The CUDA Array Interface and DLPack, both ways, with producers and consumers that the tests control."""

import ctypes
import gc
import json
import subprocess
import sys
import threading
import weakref

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import producers
from heddle import core, cuda
from producers import Interfaced, OldPacked, Packed, Tabled, address_of, contents
from support import counting, held_back, on_cpu

DLPACK = [Packed, OldPacked, Tabled]
PRODUCERS = [Interfaced, *DLPACK]


@cuda.jit
def add(out, source):
    out[cuda.grid(1)] += source[cuda.grid(1)]


@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_foreign_array_is_shared(producer):
    device = cuda.to_device(counting(3, 4))
    foreign = producer(device[::-1, 1::2])
    shared = cuda.as_cuda_array(foreign)
    assert (shared.shape, shared.strides) == ((3, 2), (-32, 16))
    assert_array_equal(cuda.to_device(foreign), counting(3, 4)[::-1, 1::2])
    assert (address_of(cuda.to_device(foreign)) == address_of(shared)) == cuda.is_cuda_array(foreign)
    shared[0] = 0
    assert cuda.device_array_like(foreign).strides == (16, 8)
    assert_array_equal(device, [[1, 2, 3, 4], [5, 6, 7, 8], [9, 0, 11, 0]])


@pytest.mark.parametrize("producer", PRODUCERS)
def test_a_foreign_array_is_an_argument_and_a_source(producer):
    device = cuda.to_device(counting(4))
    foreign, other = producer(device), producer(cuda.to_device(10 * counting(4)))
    add[1, 4](foreign, other)
    assert_array_equal(device, 11 * counting(4))
    device.copy_to_device(other)
    assert_array_equal(device, 10 * counting(4))
    floats = cuda.device_array((2, 4), np.float32)
    floats[:] = other
    assert_array_equal(floats, [10 * counting(4)] * 2)


@pytest.mark.parametrize("producer", DLPACK)
def test_each_deleter_is_called_once(producer):
    foreign = producer(cuda.to_device(counting(4)))
    view = cuda.as_cuda_array(foreign)[1:]
    cuda.synchronize()
    assert (foreign.given, foreign.deleted) == (1, 0)
    del view
    for _ in range(100):
        add[1, 4](foreign, foreign)
    with pytest.raises(Exception, match="argument 3"):
        add[1, 4](foreign, foreign, object())
    with pytest.raises(ValueError, match="broadcast"):
        cuda.device_array(3)[:] = foreign
    cuda.synchronize()
    assert foreign.given == foreign.deleted == 204


def test_an_owner_lives_as_long_as_its_views():
    foreign = Interfaced(cuda.to_device(counting(4)))
    owner, view = weakref.ref(foreign), cuda.as_cuda_array(foreign)[1:]
    add[1, 4](foreign, foreign)
    del foreign
    cuda.synchronize()
    assert owner() is not None
    del view
    cuda.synchronize()
    assert owner() is None


@pytest.mark.parametrize("make", [cuda.mapped_array, cuda.managed_array])
def test_mapped_and_managed_arrays_are_shared(make):
    host, device = make(4, np.int64), cuda.to_device(counting(4))
    host[:] = 10
    shared = cuda.as_cuda_array(host[::-1])
    add[1, 4](shared, device)
    device.copy_to_device(host)
    host[0] = 0
    assert_array_equal(device, [14, 13, 12, 11])
    shared[0] = 7
    assert list(host) == [0, 13, 12, 7]
    assert shared.__dlpack_device__()[0] == (1 if on_cpu() else 3 if make is cuda.mapped_array else 13)


def test_an_array_that_only_the_host_reaches_is_copied_there_and_back():
    class OnHost:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    host = counting(8)
    add[1, 4](OnHost(host[::2]), OnHost(counting(4)))
    assert_array_equal(host, [2, 2, 5, 4, 8, 6, 11, 8])


@pytest.mark.parametrize(
    "changes",
    [
        {"version": 0, "stream": ..., "strides": ..., "descr": ...},
        {"version": 1, "stream": ..., "mask": None, "strides": [24, 8], "shape": [2, 3]},
        {"version": 2, "stream": ...},
        {"stream": 1},
        {"stream": 2},
    ],
    ids=str,
)
def test_every_version_of_the_interface(changes):
    foreign = Interfaced(cuda.to_device(counting(2, 3)), **changes)
    assert cuda.is_cuda_array(foreign)
    assert_array_equal(cuda.as_cuda_array(foreign), counting(2, 3), strict=True)


@pytest.mark.parametrize(
    "dtype",
    ["?", "f2", "c8", ">u4", "m8[ns]", "U2", ml_dtypes.bfloat16, np.dtype("i1,f8,(2,)i2", align=True)],
)
def test_the_interface_keeps_the_dtype(dtype):
    assert cuda.as_cuda_array(Interfaced(cuda.device_array(2, dtype))).dtype == dtype


def test_an_empty_array_has_no_address():
    foreign = Interfaced(cuda.device_array((3, 0)))
    assert address_of(foreign) == 0
    assert cuda.as_cuda_array(foreign).copy_to_host().shape == (3, 0)


def test_the_producers_stream_is_waited_for_once(monkeypatch):
    stream, waits = cuda.stream(), []
    foreign = Interfaced(cuda.to_device(counting(4), stream))
    monkeypatch.setattr(type(stream), "synchronize", lambda self: waits.append(int(self)))
    add[1, 4, stream](foreign, foreign)
    cuda.as_cuda_array(foreign, sync=False)
    assert waits == []
    assert int(cuda.as_cuda_array(foreign).stream) == int(stream)
    assert waits == [int(stream)]
    add[1, 4](foreign, cuda.device_array_like(foreign))
    assert waits == [int(stream)] * 2


@pytest.mark.parametrize(
    "producer",
    [
        lambda array: Interfaced(array, data=(address_of(array), True)),
        lambda array: Packed(array, flags=producers.READ_ONLY),
        lambda array: Tabled(array, flags=producers.READ_ONLY),
    ],
)
def test_read_only_stays_so(producer):
    device = cuda.to_device(counting(4))
    foreign = producer(device)
    view = cuda.as_cuda_array(foreign).reshape(2, 2).T.view("u8").T.ravel()
    assert not view.flags["WRITEABLE"]
    assert view.__cuda_array_interface__["data"][1]
    capsule = view.__dlpack__(max_version=(1, 0))
    assert contents(capsule, producers.Versioned).flags == producers.READ_ONLY
    for write in [
        lambda: view.setitem(0, 1),
        lambda: view.copy_to_device(view),
        lambda: add[1, 4](foreign, device),
    ]:
        with pytest.raises(ValueError, match="read-only"):
            write()
    with pytest.raises(BufferError, match="read-only"):
        view.__dlpack__()
    add[1, 4](device, foreign)
    assert_array_equal(device, 2 * counting(4))


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"shape": ...}, ValueError, "no 'shape'"),
        ({"shape": 4}, TypeError, "'shape'"),
        ({"shape": (-1,)}, ValueError, "negative"),
        ({"shape": (2**40, 2**40)}, ValueError, "too big"),
        ({"shape": (2**44,)}, ValueError, "memory"),
        ({"strides": (8, 8)}, ValueError, "'strides'"),
        ({"typestr": "nonsense"}, TypeError, "nonsense"),
        ({"typestr": "|O"}, TypeError, "host's memory"),
        ({"data": 7}, TypeError, "'data'"),
        ({"data": (0, False)}, ValueError, "memory"),
        ({"data": (4096, False)}, ValueError, "memory"),
        ({"stream": 0}, ValueError, "'stream'"),
        ({"mask": 1}, NotImplementedError, "Masked arrays"),
    ],
    ids=str,
)
def test_a_malformed_interface_is_refused(changes, error, words):
    device = cuda.to_device(counting(4))
    for use in [cuda.as_cuda_array, lambda foreign: add[1, 4](foreign, device)]:
        with pytest.raises(error, match=words):
            use(Interfaced(device, **changes))
    assert_array_equal(device, counting(4))


@pytest.mark.parametrize("producer", [Packed, Tabled])
@pytest.mark.parametrize(
    "changes",
    [{"major": 2}, {"ndim": -1}, {"ndim": 33}, {"lanes": 2}, {"code": 99}, {"device_type": 7}, {"data": 0}],
    ids=str,
)
def test_a_malformed_tensor_is_refused_and_deleted(producer, changes):
    foreign = producer(cuda.to_device(counting(4)), **changes)
    with pytest.raises((BufferError, ValueError)):
        cuda.as_cuda_array(foreign)
    assert foreign.given == foreign.deleted == 1


@pytest.mark.parametrize("dtype", ["i8", [("a", "u1"), ("b", [("c", "f4", (2,))])]], ids=str)
def test_an_interface_may_have_lists_for_its_tuples(dtype):
    values = counting(3, 4).astype(dtype)
    device = cuda.to_device(values)[:, ::2]
    shared = cuda.from_cuda_array_interface(json.loads(json.dumps(device.__cuda_array_interface__)), device)
    assert_array_equal(shared.copy_to_host(), values[:, ::2], strict=True)


def keep_views(owner):
    array = cuda.as_cuda_array(owner)
    return array[1:], array[::2].T


def keep_a_used_view(owner):
    view = core.StridedMemoryView.from_any_interface(owner, -1)
    return view, cuda.as_cuda_array(view)[1:]


def keep_a_used_buffer(owner):
    buffer = core.Buffer.from_handle(address_of(owner), 32, owner=owner)
    return buffer, cuda.as_cuda_array(buffer).view(np.int64)


@pytest.mark.parametrize("keep", [keep_views, keep_a_used_view, keep_a_used_buffer])
def test_an_owner_that_keeps_an_array_over_itself_is_collected(keep):
    owner = Interfaced(cuda.to_device(counting(4)), stream=1)
    owner.kept = keep(owner)
    outside, alive = owner.kept[1][:1], weakref.ref(owner)
    del owner
    gc.collect()
    assert len(alive().kept) == 2 and outside[0] in (1, 2)
    del outside
    cuda.synchronize()
    gc.collect()
    assert alive() is None


def test_an_owner_in_a_cycle_outlasts_the_work_on_its_memory():
    out, stream = cuda.to_device(counting(4)), cuda.stream()
    owner = Interfaced(cuda.to_device(counting(4)))
    owner.kept, alive = cuda.as_cuda_array(owner), weakref.ref(owner)
    add[1, 4, stream](out, owner.kept)
    gc.collect()  # other garbage might wait for the device
    with held_back(stream):
        add[1, 4, stream](out, owner.kept)
        del owner
        gc.collect()
        assert (alive() is None) == on_cpu()
    stream.synchronize()
    gc.collect()
    assert alive() is None
    assert_array_equal(out, 3 * counting(4))


def test_a_byte_offset_and_null_strides():
    foreign = Packed(cuda.to_device(counting(4, 2))[:3], byte_offset=16, strides=None)
    assert_array_equal(cuda.as_cuda_array(foreign), counting(4, 2)[1:])


def test_what_is_no_cuda_array():
    class Settings(dict):
        __getattr__ = dict.__getitem__

    for thing in [counting(3), [1], None, Settings()]:
        assert not cuda.is_cuda_array(thing)
        with pytest.raises(TypeError, match="cuda array interface"):
            cuda.as_cuda_array(thing)


@pytest.mark.parametrize("kind", [producers.Legacy, producers.Versioned])
def test_a_capsule_describes_its_array_and_holds_it(kind):
    device = cuda.device_array((3, 4), ml_dtypes.bfloat16)[::-1, 1::2]
    capsule = device.__dlpack__(max_version=(1, 3) if kind is producers.Versioned else None)
    tensor = contents(capsule, kind).tensor
    assert (tensor.data + tensor.byte_offset, tensor.shape[:2], tensor.strides[:2]) == (
        address_of(device),
        [3, 2],
        [-4, 2],
    )
    assert (tensor.code, tensor.bits, tensor.lanes) == (4, 16, 1)
    assert (tensor.device_type, tensor.device_id) == device.__dlpack_device__() == (1 if on_cpu() else 2, 0)
    alive = weakref.ref(device)
    del device
    assert alive() is not None
    del capsule
    assert alive() is None


def test_dlpack_copies_when_asked():
    device = cuda.to_device(counting(3, 4))
    capsule = device.T.__dlpack__(max_version=(1, 0), copy=True)
    managed = contents(capsule, producers.Versioned)
    assert managed.flags == producers.COPIED
    assert managed.tensor.data != address_of(device)
    capsule = device.__dlpack__(max_version=(1, 0), dl_device=(1, 0))
    address = contents(capsule, producers.Versioned).tensor.data
    assert ctypes.string_at(address, device.nbytes) == counting(3, 4).tobytes()


@pytest.mark.parametrize(
    ("dtype", "options", "error"),
    [
        ("M8[s]", {}, BufferError),
        (">i4", {}, BufferError),
        ("i4,i4", {}, BufferError),
        ("i4", {"dl_device": (7, 0)}, BufferError),
        ("i4", {"dl_device": (2, 99)}, BufferError),
        ("i4", {"stream": 0}, ValueError),
        ("i4", {"stream": "1"}, TypeError),
        ("i4", {"max_version": 1}, TypeError),
    ],
)
def test_dlpack_refuses_what_it_cannot_give(dtype, options, error):
    with pytest.raises(error):
        cuda.device_array(2, dtype).__dlpack__(**options)


@pytest.mark.cpu_only
def test_numpy_shares_an_emulated_devices_memory():
    device = cuda.to_device(counting(3, 4))
    host = np.from_dlpack(device[:, ::-2])
    device[0] = 0
    assert_array_equal(host, [[0, 0], [8, 6], [12, 10]])


def test_the_exchange_table():
    table = contents(cuda.DeviceNDArray.__dlpack_c_exchange_api__, producers.Table)
    assert (table.major, table.minor) == (1, 3)
    device, managed, back = (
        cuda.to_device(counting(2, 3)).T,
        ctypes.POINTER(producers.Versioned)(),
        ctypes.py_object(),
    )
    assert table.from_object(device, managed) == 0
    made, complaints = type(managed)(), []
    complain = producers.Complain(lambda _, kind, message: complaints.append(kind))
    assert table.allocate(managed[0].tensor, made, None, complain) == 0
    assert (made[0].tensor.shape[:2], made[0].tensor.strides[:2]) == ([3, 2], [2, 1])
    made[0].tensor.lanes = 3
    assert table.allocate(made[0].tensor, type(managed)(), None, complain) == -1
    assert complaints == [b"BufferError"]
    deleting = threading.Thread(target=made[0].deleter, args=[made])  # ctypes gives up the GIL
    deleting.start()
    deleting.join()

    assert table.to_object(managed, back) == 0
    assert address_of(back.value) == address_of(device)
    assert_array_equal(back.value, counting(2, 3).T)
    stream = ctypes.c_void_p(5)
    assert (table.current_stream(*device.__dlpack_device__(), stream), stream.value) == (0, None)
    with pytest.raises(TypeError, match="DeviceNDArray"):
        table.from_object("text", managed)


def test_nothing_leaks():
    foreign = Interfaced(cuda.to_device(counting(4)), stream=1)

    def exercise():
        add[1, 4](foreign, foreign)
        cuda.as_cuda_array(foreign).__dlpack__(copy=True)
        cuda.to_device(foreign)[:] = foreign
        cuda.synchronize()
        gc.collect()
        return sys.getrefcount(foreign), sys.getrefcount(np.dtype("i8")), sys.getallocatedblocks()

    before = [exercise() for _ in range(3)][-1]
    after = [exercise() for _ in range(5)][-1]
    assert after[:2] == before[:2]
    assert after[2] - before[2] < 20


SCRIPT = """
import sys
sys.modules["ml_dtypes"] = None
import numpy as np
from heddle import cuda

bits = cuda.device_array(3, "u2")
halves = cuda.from_cuda_array_interface(bits.__cuda_array_interface__ | {"typestr": "<V2"}, bits)
halves[:] = [1.5, -2, 3]
floats = cuda.device_array(3, "f4")
floats[:] = halves
print(*bits, *floats)
capsule = halves.__dlpack__()
"""


def test_bfloat16_needs_no_ml_dtypes_and_exit_is_quiet():
    result = subprocess.run([sys.executable, "-Wignore", "-c", SCRIPT], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "16320 49152 16448 1.5 -2.0 3.0\n", "")
