"""heddle.core's memory resources: options, pools, advice, virtual memory, and sharing with processes."""

import multiprocessing
import pickle
import threading
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import core, cuda, errors
from heddle.core import Buffer, Device, DeviceMemoryResource, Event, Host, PinnedMemoryResource, utils
from processes import assert_quiet, on_this_backend
from support import held_back, on_cpu

MB = 1 << 20
POOLS = {
    "device": lambda **options: DeviceMemoryResource(0, options),
    "pinned": lambda **options: PinnedMemoryResource(options),
}


def contents(buffer):
    Device().sync()
    return cuda.as_cuda_array(buffer).copy_to_host()


def filled(resource, size, value, stream=None):
    buffer = resource.allocate(size, stream=stream)
    buffer.fill(value, stream=stream)
    return buffer


@cuda.jit
def add(a, n):
    a[cuda.grid(1)] += n


@pytest.mark.parametrize("ipc_enabled", [False, True])
@pytest.mark.parametrize("kind", POOLS)
def test_a_pool_counts_and_limits_its_memory(kind, ipc_enabled):
    resource, stream = POOLS[kind](max_size=64 * MB, ipc_enabled=ipc_enabled), Device().create_stream()
    assert resource.is_handle_owned and not resource.is_mapped and resource.is_ipc_enabled == ipc_enabled
    first, second = (filled(resource, MB, value, stream) for value in (1, 2))
    add[1, 4, stream](first, 2)
    assert_array_equal(contents(first)[3:5], [3, 1])
    assert first.is_host_accessible == (kind == "pinned") and resource.allocate(0, stream=stream).size == 0
    assert resource.attributes.reserved_mem_current >= resource.attributes.used_mem_current == 2 * MB
    first.close()
    assert (resource.attributes.used_mem_current, resource.attributes.used_mem_high) == (MB, 2 * MB)
    with pytest.raises(MemoryError, match="the pool cannot give"):
        resource.allocate(1024 * MB, stream=stream)
    for value in range(8):  # what is closed makes room
        filled(resource, 24 * MB, value, stream).close()
    resource.close()
    assert resource.is_closed and (contents(second) == 2).all()
    with pytest.raises(RuntimeError, match="closed"):
        resource.allocate(1, stream=stream)


def test_resources_without_options_share_one_pool():
    resource = DeviceMemoryResource(0)
    before = resource.attributes.used_mem_current
    with Device().allocate(100):
        assert resource.attributes.used_mem_current == before + 100
    resource.close()
    assert not (resource.is_closed or resource.is_handle_owned or resource.is_ipc_enabled or resource.uuid)
    assert resource.attributes.used_mem_current == before and "release_threshold" in repr(resource.attributes)


@pytest.mark.gpu_only
def test_a_pools_memory_is_not_reused_under_a_launch():
    resource, stream = POOLS["device"](), Device().create_stream()
    doomed = filled(resource, 4, 0, stream)
    add[1, 4, stream](doomed, 1)
    with held_back(cuda.external_stream(stream.handle), seconds=0.3):
        add[1, 4, stream](doomed, 1)
        doomed.close()
        fresh = filled(resource, 4, 7)
    assert_array_equal(contents(fresh), [7] * 4)
    assert resource.handle not in (0, Device().memory_resource.handle)


def test_peers():
    program = """
        from heddle.core import Device, DeviceMemoryResource
        for options in None, {}:
            resource = DeviceMemoryResource(0, options)
            resource.peer_accessible_by = [0, 1]
            assert resource.peer_accessible_by == {Device(1)} and 1 in resource.peer_accessible_by
            resource.peer_accessible_by -= {1}
            assert not resource.peer_accessible_by
    """
    assert_quiet(on_this_backend(program, HEDDLE_DEVICES=2))


def work_in_a_child(connection, resource, buffer, ready):
    """Gets one buffer in each of the ways that there are, adds 1 to it, and sends the first back."""
    stream = Device().create_stream()
    stream.wait(ready)
    handle, descriptor, pickled = connection.recv()
    where = [0] * isinstance(resource, DeviceMemoryResource)
    assert (
        type(resource).from_allocation_handle(*where, handle)
        is resource
        is resource.from_registry(handle.uuid)
    )
    others = Buffer.from_ipc_descriptor(resource, descriptor, stream=stream), pickle.loads(pickled)
    for each in buffer, *others:
        assert each.is_mapped and each.memory_resource is resource
        add[1, 4, stream](each, 1)
    with pytest.raises(TypeError, match="mapped"):
        resource.allocate(1, stream=stream)
    done = stream.record(options={"ipc_enabled": True})
    connection.send((buffer, done))
    connection.recv()


@pytest.mark.parametrize("kind", POOLS)
def test_processes_share_buffers_and_events(kind, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    resource, stream = POOLS[kind](ipc_enabled=True), Device().create_stream()
    buffers = [filled(resource, 4, value, stream) for value in (10, 20, 30)]
    ready = stream.record(options=core.EventOptions(ipc_enabled=True))
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=work_in_a_child, args=(theirs, resource, buffers[0], ready), daemon=True)
    child.start()
    theirs.close()
    ours.send((resource.allocation_handle, buffers[1].ipc_descriptor, pickle.dumps(buffers[2])))
    returned, done = ours.recv()
    done.sync()
    assert returned.handle == buffers[0].handle and done.is_ipc_enabled
    assert [contents(buffer)[0] for buffer in buffers] == [11, 21, 31]
    del done
    ours.send(None)
    child.join()
    assert child.exitcode == 0


@pytest.mark.cpu_only
def test_a_file_descriptor_maps_a_pool():
    owner, other = (POOLS["device"](ipc_enabled=True) for _ in range(2))
    buffer, mapped = (
        filled(owner, 4, 5),
        DeviceMemoryResource.from_allocation_handle(0, int(owner.allocation_handle)),
    )
    assert mapped.is_mapped and mapped.uuid is None and mapped.register(owner.uuid) is owner
    assert_array_equal(contents(Buffer.from_ipc_descriptor(mapped, buffer.ipc_descriptor)), [5] * 4)
    for resource in mapped, owner:
        with pytest.raises(ValueError, match="not of a"):
            Buffer.from_ipc_descriptor(resource, filled(other, 4, 0).ipc_descriptor)
    stored = pickle.dumps(buffer)
    owner.close()
    with pytest.raises(RuntimeError, match="was not found"):
        pickle.loads(stored)


def test_a_stored_descriptor_opens():
    stored = b"cheddle.core._ipc\n_unpickle\n(I1\ncheddle.core._ipc\nIPCBufferDescriptor\nC\x01aI8\ntR."
    assert pickle.loads(stored).size == 8
    with pytest.raises(ValueError, match="newer heddle"):
        pickle.loads(stored.replace(b"I1", b"I2"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, None),
        ({"preferred_location": -1}, ("host", None)),
        ({"preferred_location": 0}, ("device", 0)),
        ({"preferred_location": 0, "preferred_location_type": "host_numa"}, ("host_numa", 0)),
    ],
)
def test_a_preference_for_managed_memory(options, expected):
    resource = core.ManagedMemoryResource(core.ManagedMemoryResourceOptions(**options))
    assert resource.preferred_location == expected and resource.device_id == -(expected != ("device", 0))


def test_advice_about_managed_memory():
    stream = Device().create_stream()
    buffer = filled(core.ManagedMemoryResource({"preferred_location": 0}), 64, 3, stream)
    assert isinstance(buffer, core.ManagedBuffer) and buffer.preferred_location is Device()
    buffer.read_mostly, buffer.preferred_location, buffer.accessed_by = True, None, [Device(), Host()]
    buffer.accessed_by.discard(Device())
    assert (buffer.read_mostly, buffer.preferred_location, set(buffer.accessed_by)) == (True, None, {Host()})
    buffer.prefetch(Host(), stream=stream)
    utils.prefetch_batch(stream, [buffer], [Device()])
    assert (contents(buffer) == 3).all()
    assert pickle.loads(pickle.dumps(Host.numa_current())) is Host(is_numa_current=True) is not Host()


@pytest.mark.parametrize("options", [{}, {"location_type": "host_numa", "handle_type": None}])
def test_virtual_memory_grows(options):
    resource = core.VirtualMemoryResource(0, core.VirtualMemoryResourceOptions(addr_align=4 * MB, **options))
    buffer = filled(resource, 2 * MB - 1, 1)
    address, view = buffer.handle, cuda.as_cuda_array(buffer)
    assert resource.modify_allocation(buffer, 5 * MB) is buffer and address % (4 * MB) == 0
    cuda.as_cuda_array(buffer)[2 * MB - 1 :] = 2
    assert (buffer.handle, buffer.size, resource.modify_allocation(buffer, 1).size) == (
        address,
        5 * MB,
        5 * MB,
    )
    resource.modify_allocation(buffer, 40 * MB)
    assert buffer.handle != address
    assert_array_equal(contents(buffer)[[0, 2 * MB - 2, 2 * MB - 1, 5 * MB - 1]], [1, 1, 2, 2])
    resource.modify_allocation(buffer, 0, {"self_access": "r", **options})
    with pytest.raises(ValueError, match="read-only"):
        buffer.fill(0, stream=None)
    buffer.close()
    assert view[0] == 1


def test_a_batch_of_copies():
    stream, resource = Device().create_stream(), PinnedMemoryResource()
    sources, targets = ([filled(resource, n, n * k, stream) for n in (1, 2)] for k in (1, 0))
    with held_back(cuda.external_stream(stream.handle), seconds=0.1):
        utils.copy_batch(stream, sources, targets, options=utils.CopyOptions("during_api_call"))
        assert [np.from_dlpack(target).tolist() for target in targets] == [[1], [2, 2]]


def test_the_variable_gives_each_thread_its_own_default_stream(monkeypatch):
    for setting, handle in ("0", 1), ("", 1), ("1", 2):
        monkeypatch.setenv("CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM", setting)
        assert int(Device().default_stream) == handle
    results = []

    def work():
        results.append(filled(Device().memory_resource, 4, 9))
        Device().default_stream.sync()

    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert_array_equal(contents(results[0]), [9] * 4)


def test_newer_properties():
    properties = Device().properties
    assert properties.memory_pools_supported and properties.host_numa_id >= -1
    assert (properties.maximum_texture2d_width == 0) == on_cpu()
    assert all(isinstance(getattr(properties, name), int) for name in dir(properties))


@pytest.mark.cpu_only
def test_an_emulated_pool_has_no_handle():
    with pytest.raises(errors.CudaSupportError, match="needs a GPU"):
        _ = Device().memory_resource.handle


@pytest.mark.parametrize(
    ("error", "message", "mistake"),
    [
        (ValueError, "negative", lambda: POOLS["device"](max_size=-1)),
        (ValueError, "negative", lambda: POOLS["device"](ipc_enabled=True).allocate(-1)),
        (TypeError, "options must be", lambda: DeviceMemoryResource(0, core.PinnedMemoryResourceOptions())),
        (ValueError, "numa_id", lambda: POOLS["pinned"](numa_id=-1)),
        (ValueError, "no peer", lambda: POOLS["device"]().peer_accessible_by.add(0)),
        (RuntimeError, "not IPC-enabled", lambda: Device().allocate(1).ipc_descriptor),
        (RuntimeError, "not IPC-enabled", lambda: POOLS["device"]().allocation_handle),
        (RuntimeError, "not IPC-enabled", lambda: Device().create_event().ipc_descriptor),
        (TypeError, "IPC-enabled", lambda: pickle.dumps(Device().memory_resource)),
        (
            TypeError,
            "multiprocessing",
            lambda: pickle.dumps(POOLS["device"](ipc_enabled=True).allocation_handle),
        ),
        (TypeError, "timing", lambda: Device().create_event({"ipc_enabled": True, "timing_enabled": True})),
        (TypeError, "ipc_descriptor", lambda: Event.from_ipc_descriptor(b"")),
        (
            ValueError,
            "must be None",
            lambda: core.ManagedMemoryResource({"preferred_location": 0, "preferred_location_type": "host"}),
        ),
        (ValueError, "managed", lambda: utils.discard_batch(None, [Device().allocate(1)])),
        (ValueError, "'moon'", lambda: core.VirtualMemoryResource(0, {"location_type": "moon"})),
        (ValueError, "power of two", lambda: core.VirtualMemoryResource(0, {"addr_align": 3}).allocate(1)),
        (
            ValueError,
            "does not come",
            lambda: core.VirtualMemoryResource(0).modify_allocation(Device().allocate(1), 2),
        ),
        (ValueError, "mismatch", lambda: utils.copy_batch(None, [Device().allocate(1)], [])),
        (NotImplementedError, "graphics interop", lambda: core.GraphicsResource.from_gl_buffer(1)),
        (NotImplementedError, "textures", lambda: core.texture.OpaqueArrayOptions()),
        (NotImplementedError, "textures", lambda: Device().create_texture_object(resource=None)),
        (NotImplementedError, "NVML", lambda: core.system.Device(index=0)),
    ],
)
def test_mistakes(error, message, mistake):
    with pytest.raises(error, match=message):
        mistake()


def test_a_pool_leaves_another_librarys_capture_whole(run_on_mock):
    program = """
    import ctypes
    from heddle.core import DeviceMemoryResource, Stream

    driver, theirs = ctypes.CDLL("libcuda.so.1"), ctypes.create_string_buffer(8)
    captured = ctypes.c_void_p.in_dll(driver, "mock_captured")
    spoilers, frees = (ctypes.c_int.in_dll(driver, name) for name in ("mock_spoilers", "mock_frees"))
    captured.value = ctypes.addressof(theirs)
    stream, pool = Stream.from_handle(captured.value), DeviceMemoryResource(0, {"max_size": 1 << 20})
    private, exported, used = (pool.allocate(8, stream=stream) for _ in range(3))
    used.copy_from(used.copy_to(stream=stream), stream=stream)
    assert exported.handle
    for buffer in private, exported, used:
        buffer.close()
    assert (spoilers.value, frees.value) == (0, 1)
    """
    assert_quiet(run_on_mock(program, MOCK_GPUS=1, MOCK_ARCH=90, MOCK_MEMORY=1))
