"""Tests that need three devices. test_devices.py runs them, with HEDDLE_DEVICES=3."""

import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import heddle
import heddle.warp as wp
from heddle import core, cuda
from support import blank, counting, held_back, on_cpu


@cuda.jit
def add(a, n):
    a[cuda.grid(1)] += n


def on(number, values):
    with cuda.gpus[number]:
        return cuda.to_device(values)


def test_looking_at_a_device_does_not_open_it():
    assert len(cuda.gpus) == 3
    assert cuda.gpus[2].WARP_SIZE == 32
    assert [cuda.current_context().can_access_peer(number) for number in range(3)] == [False, True, True]
    assert not cuda.gpus[2]._is_open


def test_the_fronts_agree_on_peers_and_take_each_others_devices():
    context = cuda.gpus[1].get_primary_context()
    for peer in (2, cuda.gpus[2], core.Device(2)):
        assert context.can_access_peer(peer) and core.Device(1).can_access_peer(peer)
    for asker in (context, core.Device(1)):
        with pytest.raises(ValueError, match="3"):
            asker.can_access_peer(3)
    with cuda.gpus[0]:
        assert cuda.select_device(core.Device(1)).id == int(core.Device()) == 1


def test_with_nests_and_restores():
    with pytest.raises(KeyError), cuda.gpus[1]:
        with cuda.gpus[2]:
            assert "on device 2" in repr(cuda.stream())
            cuda.select_device(0)
        assert "on device 1" in repr(cuda.device_array(1))
        raise KeyError
    assert cuda.get_current_device().id == 0
    assert len({device.get_primary_context().handle for device in cuda.gpus}) == 3


def test_each_thread_has_its_own_device():
    def work(number):
        cuda.select_device(number % 3)
        array = cuda.to_device(counting(4))
        for _ in range(50):
            add[1, 4](array, number)
        return repr(array)[-2], array[0]

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(work, range(6))) == [(str(n % 3), 1 + 50 * n) for n in range(6)]
    assert cuda.get_current_device().id == 0


def test_a_launch_goes_to_its_streams_device_and_a_default_stream_has_none():
    default, array = cuda.default_stream(), on(1, counting(4))
    with cuda.gpus[1]:
        stream = cuda.stream()
        add[1, 4, default](array, 10)
    add[1, 4, stream](array, 100)
    assert array.copy_to_host(stream=default).tolist() == [111, 112, 113, 114]


def test_another_devices_array_or_stream_is_refused():
    array = on(1, counting(4))
    with pytest.raises(ValueError, match="argument 1 is an array on device 1, but the launch is on device 0"):
        add[1, 4](array, 1)
    with pytest.raises(ValueError, match="stream belongs to device 0, but the work is on device 1"):
        array.copy_to_host(stream=cuda.stream())
    assert_array_equal(array, counting(4))


@pytest.mark.gpu_only
def test_cuda_c_refuses_another_devices_array():
    code = core.Program('extern "C" __global__ void take(void *a) {}', "c++").compile("cubin")
    stream, config = core.Device(0).create_stream(), core.LaunchConfig(grid=1, block=1)
    with pytest.raises(ValueError, match="on device 1, but the launch is on device 0"):
        core.launch(stream, config, code.get_kernel("take"), on(1, counting(4)))


def test_a_ufunc_runs_on_its_arrays_device():
    @heddle.vectorize(["i8(i8, i8)"], target="cuda")
    def subtract(a, b):
        return a - b

    with cuda.gpus[1]:
        assert "on device 1" in repr(subtract(cuda.to_device(counting(3)), 1))
    assert_array_equal(subtract(on(2, counting(3))[::-1], counting(3)), [2, 0, -2])
    with pytest.raises(ValueError, match="on device 2, but the work is on device 1"):
        subtract(on(1, counting(3)), on(2, counting(3)))


def test_any_device_takes_mapped_and_managed_arrays():
    for array in [cuda.mapped_array(4), cuda.managed_array(4)]:
        array[:] = 1
        with cuda.gpus[1]:
            add[1, 4](array, 2)
            cuda.synchronize()
        assert array.tolist() == [3] * 4


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
@pytest.mark.parametrize(
    ("to", "source"),
    [
        (np.s_[:], np.s_[:]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[::2, 1:4], np.s_[3:, ::-2]),
        (np.s_[1:], np.s_[2]),
        (np.s_[:, 1], np.s_[1, 2:3]),
        (np.s_[:0], np.s_[:0]),
    ],
)
def test_copies_between_devices_match_numpy(to, source, dtype):
    for transposed in (False, True):
        values, expected = counting(6, 6), blank(6, 6, dtype=dtype)
        values = values.T if transposed else values
        target = on(2, expected)
        target[to] = on(1, values)[source]
        expected[to] = values[source]
        assert_array_equal(target, expected)


def test_a_copy_is_ordered_on_both_devices():
    source, target = on(1, counting(4)), on(0, blank(4))
    stream = cuda.stream()
    with cuda.gpus[1]:
        add[1, 4](source, 0)
        with held_back(cuda.default_stream()):
            add[1, 4](source, 10)
            target.copy_to_device(source, stream)
    with held_back(stream):
        target[:2].copy_to_device(source[2:], stream)
        with cuda.gpus[1]:
            add[1, 4](source, 100)
    assert target.copy_to_host().tolist() == [13, 14, 13, 14]


def test_the_buffers_of_strided_copies_are_not_reused_early():
    sources = [on(1, np.full(2000, n)) for n in range(40)]
    targets, stream = cuda.to_device(blank(40, 2000)), cuda.stream()
    targets[0, ::2] = sources[0][::2]
    with held_back(stream, seconds=0.2):
        for n in range(40):
            targets[n, ::2].copy_to_device(sources.pop(0)[::2], stream)
    assert_array_equal(targets.copy_to_host()[:, ::2], np.arange(40)[:, None].repeat(1000, 1))


def test_an_event_orders_another_devices_stream_but_cannot_time_it():
    start = cuda.event()
    start.record()
    with cuda.gpus[1]:
        end = cuda.event()
        start.wait()
        end.record()
    with pytest.raises(ValueError, match="one device"):
        start.elapsed_time(end)


def test_cuda_core_shares_the_current_device_and_copies_between_devices():
    with cuda.gpus[1]:
        assert core.Device().device_id == 1
        far = core.DeviceArray.from_numpy(counting(4), stream=core.Device(2).create_stream())
        assert cuda.get_current_device().id == 2
        add[1, 4](far, 1)
    view = core.StridedMemoryView.from_dlpack(far, -1)
    assert view.device_id == 2 and core.Device(2).allocate(8).device_id == 2
    for number in range(3):
        near, stream = on(0, blank(4)), core.Device(number).create_stream()
        view.copy_to(core.StridedMemoryView.from_dlpack(near, -1), stream, blocking=True)
        assert_array_equal(near, counting(4) + 1)
    with pytest.raises(ValueError, match="array's device"):
        far.copy_to_host(stream=core.Device(1).create_stream())
    with pytest.raises(ValueError, match="same device"):
        core.DeviceArray.empty(1, "f4", device=core.Device(0), stream=stream)
    with pytest.raises(ValueError, match="belongs to device 2"):
        core.Device(1).allocate(1, stream=stream)


@wp.kernel
def write_slowly(a: wp.array[int], first: int, turns: int):
    state = wp.rand_init(first)
    for _ in range(turns):
        wp.randu(state)
    a[wp.tid()] = first + wp.tid() + int(state == 0)


@wp.kernel
def keep(log: wp.array2d[int], row: int, a: wp.array[int]):
    log[row, wp.tid()] = a[wp.tid()]


@pytest.mark.parametrize("front", ["numba", "warp"])
def test_a_thousand_copies_back_and_forth_lose_nothing(front):
    """Each follows a slow kernel that writes its source, and precedes one that spoils it. Nothing waits."""
    count, length, turns = 1000, 64, 1 if on_cpu() else 20000
    streams = [wp.Stream("cuda:0"), wp.Stream("cuda:1")]
    arrays = [wp.zeros(2 * length, dtype=int, device=stream.device) for stream in streams]
    logs = [wp.zeros((count // 2, length), dtype=int, device=stream.device) for stream in streams]
    for n in range(count):
        here, there = n % 2, 1 - n % 2
        part = np.s_[::2] if n % 4 < 2 else np.s_[:length]
        source, target = arrays[here][part], arrays[there][part]
        wp.launch(write_slowly, length, [source, n * length, turns], stream=streams[here])
        if front == "warp":
            with wp.ScopedStream(streams[here], sync_enter=False):
                wp.copy(target, source, stream=streams[there])
        else:
            target._heddle_array.copy_to_device(source, streams[there])
        wp.launch(write_slowly, length, [source, -length, 0], stream=streams[here])
        wp.launch(keep, length, [logs[there], n // 2, target], stream=streams[there])
    arrived = np.stack([logs[1].numpy(), logs[0].numpy()], axis=1).reshape(count, length)
    assert (arrived != np.arange(count * length).reshape(count, length)).any(axis=1).sum() == 0


def test_warp_shares_the_current_cuda_device_and_names_both_devices_in_an_error():
    with wp.ScopedDevice("cuda:1"):
        a = wp.ones(4, dtype=int)
        with wp.ScopedDevice("cpu"):
            assert cuda.get_current_device().id == 1 and wp.get_device("cuda") == "cuda:1"
            wp.set_device("cuda:2")
        assert wp.get_device() == wp.get_cuda_device() == a.device == "cuda:1"
    assert cuda.get_current_device().id == 0
    with pytest.raises(RuntimeError, match="on device cuda:1, but the launch is on device cuda:0"):
        wp.launch(write_slowly, 4, [a, 0, 0], device="cuda:0")
    assert a[::-1].to("cuda:2").list() == wp.array(a, device="cuda:0").list() == [1] * 4
    with wp.ScopedCapture("cuda:1") as capture:
        wp.launch(write_slowly, 4, [a, 5, 0], device="cuda:1")
    wp.capture_launch(capture.graph)
    assert a.list() == [5, 6, 7, 8]


def test_the_heat_example_gives_on_two_devices_what_it_gives_on_one():
    heat = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "heat.py"))
    plate = np.random.default_rng(0).random((41, 300), np.float32)
    whole = heat["on_one_device"](plate, 50)
    assert_array_equal(heat["on_two_devices"](plate, 50), whole)
    assert whole[15:25, 50:250].std() < plate.std() / 5


def test_every_face_of_an_array_says_where_the_work_goes():
    array = on(1, counting(4))
    view = core.StridedMemoryView.from_dlpack(array, -1)
    for result in (
        cuda.vectorize(lambda a: a + 0)(view),
        cuda.DeviceNDArray(4, 8, np.int64, gpu_data=array.gpu_data),
    ):
        assert "on device 1" in repr(result)
        assert_array_equal(result, counting(4))


def test_going_back_to_warps_first_default_restores_the_current_device():
    first = wp.get_device()
    wp.set_device("cuda:1")
    with wp.ScopedDevice("cpu"):
        assert cuda.get_current_device().id == 1
    wp.set_device(first)
    assert cuda.get_current_device().id == 0 and wp.get_device() is first
