"""Devices, streams and events, and the order that they give to work."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import cuda
from support import counting

LARGE = 1 << 22  # elements: copying them keeps a GPU busy for longer than a call takes


def keep_busy(stream):
    """Gives `stream` a queue of work, behind which later work waits."""
    source, target = (cuda.device_array(LARGE, stream=stream) for _ in range(2))
    for _ in range(200 if cuda.get_current_device().is_gpu else 1):
        target.copy_to_device(source)


def test_the_current_device():
    device = cuda.get_current_device()
    assert cuda.is_available()
    assert device == cuda.get_current_device()
    assert len({device, cuda.get_current_device()}) == 1
    assert device.compute_capability >= (5, 0)
    assert repr(device) == f"<CUDA device 0 '{device.name}'>"


def test_stream_identity():
    first, second = cuda.stream(), cuda.stream()
    assert first != second
    assert int(first) == first.handle != second.handle
    assert cuda.default_stream() == cuda.default_stream() != first
    assert int(cuda.default_stream()) == 0
    assert repr(cuda.default_stream()) == "<Default CUDA stream>"


def test_an_array_and_its_views_keep_their_stream():
    stream = cuda.stream()
    device = cuda.to_device(counting(2, 3), stream)
    assert device.stream is device[0].stream is device.T.stream is stream
    assert device.__cuda_array_interface__["stream"] == int(stream)
    assert cuda.device_array_like(device).stream == 0


@pytest.mark.parametrize("stream", [1, "0", 0.0, object()])
def test_a_bad_stream_is_refused(stream):
    device = cuda.device_array(1)
    for call in [device.copy_to_host, cuda.event().record, cuda.event().wait]:
        with pytest.raises(TypeError, match=r"cuda\.stream\(\)"):
            call(stream=stream)
    with pytest.raises(TypeError, match=r"cuda\.stream\(\)"):
        cuda.to_device([1], stream)


def test_a_copy_is_done_with_host_memory_when_it_returns():
    host = counting(LARGE)
    with cuda.stream().auto_synchronize() as stream:
        keep_busy(stream)
        device = cuda.to_device(host, stream)
        host[:] = 0
        keep_busy(stream)
        assert_array_equal(device.copy_to_host(), counting(LARGE))


def test_the_default_stream_waits_for_the_others():
    stream = cuda.stream()
    source, target = cuda.to_device(counting(100)), cuda.to_device(-counting(100))
    keep_busy(stream)
    target.copy_to_device(source, stream)
    assert_array_equal(target.copy_to_host(), counting(100))


def test_an_event_orders_two_streams():
    writer, reader, event = cuda.stream(), cuda.stream(), cuda.event(timing=False)
    source, target = cuda.to_device(counting(100)), cuda.to_device(-counting(100))
    keep_busy(writer)
    target.copy_to_device(source, writer)
    event.record(writer)
    event.wait(reader)
    assert_array_equal(target.copy_to_host(stream=reader), counting(100))
    assert event.query()


@pytest.mark.parametrize("other_exists", [False, True])
def test_dropped_memory_is_not_reused_under_a_pending_read(other_exists):
    slow, other = cuda.stream(), cuda.stream() if other_exists else None
    source, target = cuda.to_device(counting(777)), cuda.device_array(777, np.int64)
    keep_busy(slow)
    target.copy_to_device(source, slow)
    del source
    other = other or cuda.stream()
    for _ in range(50):
        cuda.to_device(-counting(777), other)
    assert_array_equal(target.copy_to_host(), counting(777))


def test_work_outlives_its_stream():
    stream = cuda.stream()
    source, target = cuda.to_device(counting(100)), cuda.to_device(-counting(100))
    keep_busy(stream)
    target.copy_to_device(source, stream)
    del stream
    assert_array_equal(target.copy_to_host(), counting(100))


def test_events_measure_time():
    start, end = cuda.event(), cuda.event()
    start.record()
    keep_busy(0)
    end.record(cuda.default_stream())
    end.synchronize()
    assert cuda.event_elapsed_time(start, end) == start.elapsed_time(end) > 0


def test_an_unrecorded_event_is_done():
    event = cuda.event()
    event.wait()
    event.synchronize()
    assert event.query()


def test_misused_events_say_so():
    recorded, untimed = cuda.event(), cuda.event(timing=False)
    recorded.record()
    untimed.record()
    with pytest.raises(ValueError, match="timing=True"):
        recorded.elapsed_time(untimed)
    with pytest.raises(ValueError, match="must be recorded"):
        recorded.elapsed_time(cuda.event())
    with pytest.raises(TypeError, match="Event"):
        recorded.elapsed_time(None)


def launch_raising(error, stream=0):
    @cuda.jit(debug=True)
    def fail():
        raise error("telltale")

    fail[1, 1, stream]()


@pytest.mark.parametrize(
    "wait",
    [
        "cuda.synchronize()",
        "stream.synchronize()",
        "event.synchronize()",
        "event.elapsed_time(event)",
        "device.copy_to_host()",
        "device.copy_to_host(np.zeros(1))",
        "device[0]",
        "np.asarray(device)",
    ],
)
def test_every_wait_reports_what_a_kernel_raised(wait):
    stream, event, device = cuda.stream(), cuda.event(), cuda.device_array(1)
    with pytest.raises(ValueError, match="telltale"):
        launch_raising(ValueError, stream)
        event.record(stream)
        exec(wait, globals(), {"stream": stream, "event": event, "device": device})


def test_exception_classes_of_one_name_stay_apart():
    for error in [type(name, (Exception,), {}) for name in ["Mine", "Mine", "ValueError"]] + [ValueError]:
        with pytest.raises(error, match="telltale"):
            launch_raising(error)
            cuda.synchronize()


def test_an_exception_that_takes_no_message_is_still_reported():
    with pytest.raises(RuntimeError, match="UnicodeDecodeError: telltale"):
        launch_raising(UnicodeDecodeError)
        cuda.synchronize()


def test_threads_share_the_pool():
    def work(seed):
        for value in range(seed, seed + 200):
            device = cuda.to_device(np.full(1000, value), cuda.stream())
            assert (device.copy_to_host() == value).all()
        return device  # so that another thread frees it

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(0, 8000, 1000)))
