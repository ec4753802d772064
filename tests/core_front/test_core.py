"""heddle.core's devices, streams, events, buffers and DeviceArray, alone and with heddle.cuda."""

import copy
import ctypes
import pickle
import subprocess
import sys
import time
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import core, cuda
from heddle.core import Buffer, Device, DeviceArray, LaunchConfig, Stream, StridedMemoryView
from producers import address_of
from support import blank, counting, held_back, on_cpu


@cuda.jit
def add(a, n):
    a[cuda.grid(1)] += n


def over(array):
    return Buffer.from_handle(array.ctypes.data, array.nbytes, owner=array)


def contents(buffer):
    host = np.empty(buffer.size, np.uint8)
    buffer.copy_to(over(host), stream=Device().default_stream)
    Device().sync()
    return host


class TheirStream:
    def __init__(self, stream):
        self.stream = stream

    def __cuda_stream__(self):
        return 0, int(self.stream)


def test_importing_and_viewing_numpy_start_no_device():
    code = "import heddle.core as c, numpy; c.StridedMemoryView.from_dlpack(numpy.ones(2)).view(dtype='i8')"
    subprocess.run(
        [sys.executable, "-c", f"import os; os.environ['HEDDLE_BACKEND'] = '?'; {code}"], check=True
    )


def test_a_ctypes_pointer_is_an_address():
    host = counting(2)
    assert Buffer.from_handle(ctypes.c_void_p(host.ctypes.data), host.nbytes).handle == host.ctypes.data


def test_the_device():
    device, theirs = Device(), cuda.get_current_device()
    assert (
        device
        is Device(0)
        is Device(theirs)
        is Device.get_all_devices()[0]
        is pickle.loads(pickle.dumps(device))
    )
    assert (device.device_id, int(device), device.name) == (0, 0, theirs.name)
    major, minor = theirs.compute_capability
    assert (device.compute_capability.major, device.arch) == (major, f"{major}{minor}")
    assert device.properties.multiprocessor_count == theirs.MULTIPROCESSOR_COUNT
    assert not hasattr(device.properties, "colour")
    assert theirs.uuid.endswith(device.uuid) and len(device.pci_bus_id) == len("0000:00:00.0")
    assert device.set_current() is None and device.set_current(device.context) is device.context
    assert core.system.get_num_devices() == len(cuda.gpus)
    assert (core.system.get_user_mode_driver_version() == (0, 0)) == on_cpu()


def test_streams():
    device = Device()
    stream, blocking = (
        device.create_stream(),
        device.create_stream(options={"nonblocking": False, "priority": -1}),
    )
    assert (stream.is_nonblocking, stream.priority) == (True, 0)
    assert (blocking.is_nonblocking, blocking.priority) == (False, -1)
    assert stream.device is device and stream.context is device.context and stream != blocking
    assert stream == Stream.from_handle(stream.handle) == device.create_stream(TheirStream(stream))
    assert device.default_stream == core.LEGACY_DEFAULT_STREAM == cuda.default_stream()
    assert core.PER_THREAD_DEFAULT_STREAM.__cuda_stream__() == (0, 2)
    core.LEGACY_DEFAULT_STREAM.close()
    core.LEGACY_DEFAULT_STREAM.sync()
    stream.close()
    for use in stream.sync, stream.record, lambda: device.allocate(1, stream=stream):
        with pytest.raises(RuntimeError, match="closed"):
            use()


def test_a_wrapped_stream_keeps_its_owner():
    theirs = TheirStream(cuda.stream())
    stream, alive = Device().create_stream(theirs), weakref.ref(theirs)
    del theirs
    assert alive()
    del stream
    assert not alive()


def test_events():
    stream = Device().create_stream()
    start = stream.record(options=core.EventOptions(timing_enabled=True))
    start.sync()
    time.sleep(0.002)
    end = stream.record(Device().create_event({"enable_timing": True}))
    assert end - start > 0 > start - end
    assert end.is_done and end.device is Device()
    with pytest.raises(RuntimeError, match="timing enabled"):
        stream.record() - start


@pytest.mark.parametrize("mark", [lambda s: s, Stream.record, TheirStream, lambda s: s.record(cuda.event())])
def test_one_stream_waits_for_another(mark):
    first, second, array = Device().create_stream(), Device().create_stream(), cuda.to_device(counting(4))
    add[1, 4](array, 0)
    cuda.synchronize()
    with held_back(cuda.external_stream(first.handle)):
        add[1, 4, first](array, 1)
        second.wait(mark(first))
        assert on_cpu() or not second.record().is_done
    assert_array_equal(array.copy_to_host(stream=second), counting(4) + 1)


KINDS = {
    "device": lambda size: Device().allocate(size),
    "pinned": lambda size: core.LegacyPinnedMemoryResource().allocate(size),
    "pooled": lambda size: core.DeviceMemoryResource(0, {}).allocate(size),
    "pooled pinned": lambda size: core.PinnedMemoryResource({}).allocate(size),
    "managed": lambda size: core.ManagedMemoryResource().allocate(size),
    "pageable": lambda size: over(np.empty(size, np.uint8)),
}


@pytest.mark.parametrize("size", [0, 12, 3 << 20])
@pytest.mark.parametrize("to_kind", KINDS)
def test_copies_and_fills_between_all_kinds_of_memory(to_kind, size):
    stream, values = Device().create_stream(), (counting(size) % 251).astype(np.uint8)
    for make in KINDS.values():
        to, source = KINDS[to_kind](size), make(size)
        to.fill(np.uint16(0x0201), stream=stream)
        source.copy_from(over(values), stream=stream)
        stream.sync()
        assert_array_equal(contents(to), np.tile([1, 2], size // 2))
        assert source.copy_to(to, stream=stream) is to
        source.fill(255, stream=stream)
        stream.sync()
        assert_array_equal(contents(to), values)


@pytest.mark.parametrize("kind", ["device", "pinned", "managed", "pageable"])
def test_a_buffer_says_where_it_is(kind):
    buffer = KINDS[kind](8)
    # On an emulated device, all memory is of one kind.
    for each in [buffer] * (kind != "pageable") + [Buffer.from_handle(buffer.handle, 8)] * (not on_cpu()):
        assert (each.is_device_accessible, each.is_host_accessible) == (kind != "pageable", kind != "device")
        assert each.is_managed == (kind == "managed") and each.size == 8
        assert kind == "managed" or each.device_id == (0 if kind == "device" else -1)
    if kind != "device":
        ctypes.memset(buffer.handle, 7, 8)
        assert_array_equal(contents(buffer), [7] * 8)


def test_a_buffer_outlives_its_closing_in_its_views():
    stream = cuda.stream()
    with Device().allocate(16, stream) as buffer:
        buffer.fill(3, stream=stream)
        copy, view = buffer.copy_to(stream=stream), StridedMemoryView.from_buffer(buffer, (16,), dtype="i1")
    assert buffer.is_closed and buffer.handle == 0 and copy.memory_resource is Device().memory_resource
    Device().allocate(16).fill(9, stream=stream)
    assert_array_equal(cuda.as_cuda_array(view), contents(copy))
    with pytest.raises(RuntimeError, match="closed"):
        copy.copy_from(buffer, stream=stream)


class Lender(core.MemoryResource):
    is_device_accessible, is_host_accessible, device_id = True, False, 0

    def __init__(self):
        self.lent = {}

    def allocate(self, size, *, stream=None):
        array = cuda.device_array(size, np.uint8)
        self.lent[address_of(array)] = array
        return Buffer.from_handle(address_of(array), size, mr=self, stream=stream)

    def deallocate(self, ptr, size, *, stream=None):
        assert self.lent.pop(ptr).size == size
        self.last_stream = stream


def test_a_resource_of_the_users(monkeypatch):
    lender, stream = Lender(), Device().create_stream()
    lender.allocate(8).close(stream)
    assert not lender.lent and lender.last_stream is stream
    monkeypatch.setattr(Device(), "memory_resource", lender)
    array = DeviceArray.from_numpy(counting(4))
    add[1, 4](array, 1)
    assert list(lender.lent) == [address_of(array)]
    assert_array_equal(array.copy_to_host(), counting(4) + 1)
    del array
    cuda.synchronize()
    assert not lender.lent


def test_every_face_is_the_same_memory_to_a_kernel():
    stream, array = Device().create_stream(), DeviceArray.from_numpy(counting(4, dtype=np.int8))
    buffer = Buffer.from_handle(address_of(array), array.nbytes, owner=array)
    faces = array, buffer, StridedMemoryView.from_dlpack(array, stream), cuda.as_cuda_array(array)
    for face in faces:
        add[1, 4, stream](face, 1)
        core.launch(TheirStream(stream), LaunchConfig(grid=2, block=2), add, face, 10)
        assert address_of(cuda.as_cuda_array(face)) == buffer.handle
    assert_array_equal(array.copy_to_host(stream=stream), counting(4) + 44)


PADDED = np.dtype([("a", "i1"), ("b", "f8")], align=True)


@pytest.mark.parametrize(
    "host",
    [
        counting(2, 3),
        counting(2, 3).T,
        counting(4, 6, dtype=">f4")[::-1, ::2],
        np.array(5),
        np.empty((0, 3)),
        np.frombuffer(b"abcd", "u2"),
        np.array([(1, 2), (3, 4)], PADDED),
        np.array(["2020-01-02"], "M8[D]"),
    ],
    ids=lambda host: f"{host.dtype.str}{host.shape}",
)
def test_a_device_array_is_a_packed_copy(host):
    array, fortran = DeviceArray.from_numpy(host, stream=Device().create_stream()), np.isfortran(host)
    back = array.copy_to_host()
    assert_array_equal(back, host, strict=True)
    assert back.flags.owndata and np.isfortran(back) == fortran and array.nbytes == host.nbytes
    interface = array.__cuda_array_interface__
    assert bool(interface.pop("data")[0]) == bool(host.size)
    expected = {"shape": host.shape, "strides": host.strides if fortran else None, "typestr": host.dtype.str}
    assert interface == expected | {"version": 3} | ({"descr": PADDED.descr} if host.dtype.fields else {})

    other = DeviceArray.empty(iter(host.shape), host.dtype, order="f")
    other.copy_from_host(host, stream=cuda.stream())
    assert_array_equal(other.copy_to_host(), host, strict=True)
    assert other.copy_to_host().flags.f_contiguous


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda array: pickle.loads(pickle.dumps(array))])
def test_a_clone_of_a_device_array_has_its_own_memory(clone):
    host = counting(2, 3).T
    array = DeviceArray.from_numpy(host)
    other = clone(array)
    array.copy_from_host(-host)
    assert type(other) is DeviceArray and np.isfortran(other.copy_to_host())
    assert_array_equal(np.asarray(other), host, strict=True)


def test_a_stored_device_array_loads():
    stored = b"cheddle.core._device_array\n_unpickle\n(I1\n(lI5\naI6\natR."
    assert pickle.loads(stored).copy_to_host().tolist() == [5, 6]
    with pytest.raises(ValueError, match="format 2"):
        pickle.loads(stored.replace(b"I1", b"I2"))


def test_a_device_array_waits_for_every_stream():
    stream, array = Device().create_stream(), DeviceArray.from_numpy(counting(4))
    add[1, 4](array, 0)
    cuda.external_stream(stream.handle).add_callback(lambda *_: time.sleep(0.05))
    add[1, 4, stream](array, 1)
    assert_array_equal(array.copy_to_host(), counting(4) + 1)


def test_launch_config():
    config = LaunchConfig(grid=np.int32(2), block=[4, 2], cooperative_launch=True)
    assert config == LaunchConfig((2, 1, 1), None, (4, 2), 0, True) and len({config, config}) == 1
    config.grid = 3
    assert config.grid == (3, 1, 1)


ONE = LaunchConfig(grid=1, block=1)


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, "within", lambda b, s: Device(99)),
        (ValueError, "within", lambda b, s: Device(-1)),
        (RuntimeError, "directly", lambda b, s: Stream()),
        (RuntimeError, "directly", lambda b, s: core.Event()),
        (RuntimeError, "directly", lambda b, s: Buffer()),
        (TypeError, "StreamOptions", lambda b, s: Device().create_stream(options=3)),
        (TypeError, "stream", lambda b, s: Device().create_stream("main")),
        (TypeError, "MemoryResource", lambda b, s: setattr(Device(), "memory_resource", None)),
        (ValueError, "negative", lambda b, s: Device().allocate(-1)),
        (MemoryError, "memory", lambda b, s: Device().allocate(1 << 50)),
        (ValueError, "negative", lambda b, s: Buffer.from_handle(-1, 1)),
        (ValueError, "both", lambda b, s: Buffer.from_handle(1, 1, Lender(), owner=b)),
        (ValueError, "neither the host", lambda b, s: b.copy_from(Buffer.from_handle(64, 6), stream=s)),
        (ValueError, "neither the host", lambda b, s: b.copy_to(Buffer.from_handle(0, 6), stream=s)),
        (ValueError, "read-only", lambda b, s: b.copy_to(over(np.frombuffer(b"123456", "u1")), stream=s)),
        (ValueError, "sizes mismatch", lambda b, s: b.copy_from(Device().allocate(5), stream=s)),
        (ValueError, "destination", lambda b, s: over(blank(1)).copy_to(stream=s)),
        (TypeError, "expected a Buffer", lambda b, s: b.copy_from(b"123456", stream=s)),
        (ValueError, "divide", lambda b, s: b.fill(b"1234", stream=s)),
        (OverflowError, "0 to 255", lambda b, s: b.fill(256, stream=s)),
        (TypeError, "np.float32", lambda b, s: b.fill(1.5, stream=s)),
        (TypeError, "pickled", lambda b, s: pickle.dumps(b)),
        (ValueError, "negative", lambda b, s: DeviceArray.empty((2, -1), "f4")),
        (OverflowError, "too large", lambda b, s: DeviceArray.empty((2**40, 2**40), "f4")),
        (ValueError, "order", lambda b, s: DeviceArray.empty(1, "f4", order="K")),
        (ValueError, "zero-sized", lambda b, s: DeviceArray.empty(1, "S0")),
        (TypeError, "host's memory", lambda b, s: DeviceArray.from_numpy([None])),
        (TypeError, "unsized", lambda b, s: len(DeviceArray.empty((), "f4"))),
        (ValueError, "shape", lambda b, s: DeviceArray.empty(2, "f8").copy_from_host(np.zeros((1, 2)))),
        (TypeError, "dtype", lambda b, s: DeviceArray.empty(2, "f4").copy_from_host(np.zeros(2))),
        (ValueError, "grid", lambda b, s: LaunchConfig(block=1)),
        (ValueError, "negative", lambda b, s: LaunchConfig(grid=1, block=1, shmem_size=-1)),
        (TypeError, "LaunchConfig", lambda b, s: core.launch(s, add, ONE)),
        (TypeError, "get_kernel", lambda b, s: core.launch(s, ONE, print)),
        (ValueError, "clusters", lambda b, s: core.launch(s, LaunchConfig(1, 2, 1), add, b, 1)),
    ],
)
def test_mistakes(error, message, mistake):
    buffer, stream = Device().allocate(6), Device().create_stream()
    buffer.fill(5, stream=stream)
    with pytest.raises(error, match=message):
        mistake(buffer, stream)
    stream.sync()
    assert_array_equal(contents(buffer), [5] * 6)
