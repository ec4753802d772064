"""Default, borrowed and non-blocking streams, and callbacks."""

import asyncio
import ctypes
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from heddle import cuda
from support import blank, counting, held_back


@cuda.jit
def add(a, n):
    a[cuda.grid(1)] += n


def borrowed():
    if not cuda.get_current_device().is_gpu:
        return cuda.external_stream(0x1230)
    theirs = pytest.importorskip("cupy").cuda.Stream(non_blocking=True)
    return cuda.Stream(theirs.ptr, owner=theirs)


KINDS = {
    "default": cuda.default_stream,
    "legacy": cuda.legacy_default_stream,
    "per_thread": cuda.per_thread_default_stream,
    "blocking": cuda.stream,
    "nonblocking": lambda: cuda.Stream(nonblocking=True),
    "borrowed": borrowed,
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


def test_handles():
    streams = [cuda.default_stream(), cuda.legacy_default_stream(), cuda.per_thread_default_stream()]
    assert [stream.handle for stream in streams] == [stream.handle.value for stream in streams] == [0, 1, 2]
    assert streams[0] == streams[1] != streams[2]
    own = cuda.stream()
    again = cuda.external_stream(ctypes.c_void_p(own.handle))
    assert again == own and hash(again) == hash(own) and again.external and not own.external
    assert own.__cuda_stream__() == (0, own.handle)
    assert cuda.event().handle.value


@each_kind
def test_work_runs_in_order(make):
    stream = make()
    array = cuda.to_device(counting(4), stream)
    add[1, 4, stream](array, 10)
    assert array.copy_to_host().tolist() == [11, 12, 13, 14]
    assert stream.query()


@pytest.mark.parametrize("first", KINDS.values(), ids=KINDS)
@pytest.mark.parametrize("second", ["default", "blocking", "nonblocking", "borrowed"])
def test_a_dropped_block_is_safe_from_its_next_owner(first, second):
    reader, writer = first(), KINDS[second]()
    source, target, junk = (cuda.to_device(values) for values in [counting(333), blank(333), -counting(333)])
    cuda.synchronize()
    with held_back(reader, seconds=0.05):
        target.copy_to_device(source, reader)
        del source
        for _ in range(40):
            cuda.device_array_like(junk).copy_to_device(junk, writer)
    assert_array_equal(target.copy_to_host(stream=reader), counting(333))


def test_other_libraries_streams_are_taken():
    own, array = cuda.stream(), cuda.to_device(counting(4))
    for theirs in [
        SimpleNamespace(__cuda_stream__=own.__cuda_stream__),
        SimpleNamespace(__cuda_stream__=(0, 2)),
        SimpleNamespace(cuda_stream=own.handle, wait_event=None),
        SimpleNamespace(ptr=0, wait_event=None),
    ]:
        add[1, 4, theirs](array, 1)
    assert array.copy_to_host().tolist() == [5, 6, 7, 8]
    with pytest.raises(TypeError, match=r"must give \(0, handle\)"):
        add[1, 4, SimpleNamespace(__cuda_stream__=lambda: (1, 0))](array, 1)
    with pytest.raises(ValueError, match="not the handle"):
        cuda.external_stream(-1)


@pytest.mark.gpu_only
def test_a_wild_handle_is_refused_at_its_first_use():
    stream = cuda.external_stream(0x1238)
    with pytest.raises(ValueError, match="not the handle"):
        stream.synchronize()


@pytest.mark.gpu_only
def test_a_per_thread_stream_is_another_in_each_thread():
    stream = cuda.per_thread_default_stream()
    with held_back(stream), ThreadPoolExecutor(1) as thread:
        assert (stream.query(), thread.submit(stream.query).result()) == (False, True)
    stream.synchronize()


@each_kind
def test_a_callback_comes_between_earlier_and_later_work(make):
    stream, array, calls = make(), cuda.mapped_array(1), []

    def double(*arguments):
        calls.append(arguments)
        array[0] *= 2

    array[0] = 0
    add[1, 1, stream](array, 3)
    stream.add_callback(double, "extra")
    add[1, 1, stream](array, 1)
    stream.synchronize()
    assert (array[0], calls) == (7, [(stream, 0, "extra")])


def test_what_a_callback_raises_is_reported_and_it_is_let_go(monkeypatch):
    def fail(*_):
        raise KeyError("telltale")

    reports, stream, reference = [], cuda.stream(), weakref.ref(fail)
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.append(report.exc_type))
    stream.add_callback(fail)
    del fail
    stream.synchronize()
    assert (reports, reference()) == ([KeyError], None)
    with pytest.raises(TypeError, match="callable"):
        stream.add_callback(None)


@pytest.mark.gpu_only
def test_a_callback_cannot_use_the_device_but_may_drop_memory(monkeypatch):
    reports, stream, arrays = [], cuda.stream(), [cuda.pinned_array(9), cuda.device_array(9)]
    monkeypatch.setattr(sys, "unraisablehook", lambda report: reports.append(str(report.exc_value)))
    stream.add_callback(lambda *_: (arrays.clear(), stream.synchronize()))
    stream.synchronize()
    assert "callback cannot use a device" in reports[0]


@pytest.mark.gpu_only
def test_a_callback_runs_while_launches_and_frees_wait_for_it():
    stream, array, host = cuda.stream(), cuda.to_device(np.zeros(1)), cuda.pinned_array(1)
    add[1, 1, stream](array, 0)
    stream.add_callback(lambda *_: threading.Event().wait(0.1))
    for _ in range(5000):  # more than a stream's queue takes
        add[1, 1, stream](array, 1)
    stream.add_callback(lambda *_: threading.Event().wait(0.05))
    del host
    assert array[0] == 5000


@pytest.mark.gpu_only
def test_many_callbacks_among_copies_and_events():
    stream, event, host, calls = cuda.stream(), cuda.event(), cuda.pinned_array(8), []
    stream.add_callback(lambda *_: threading.Event().wait(0.05))
    for _ in range(1500):
        array = cuda.to_device(host[:], stream)
        event.record(stream)
        stream.add_callback(lambda stream, status, array: calls.append(status), array)
    stream.synchronize()
    assert calls == [0] * 1500


def test_a_process_waits_for_its_callbacks_before_it_exits():
    program = """if True:
        import time
        from heddle import cuda
        stream, array = cuda.stream(), cuda.mapped_array(1)
        stream.add_callback(lambda *_: (time.sleep(0.1), print("called")), array)
    """
    result = subprocess.run([sys.executable, "-W", "ignore", "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "called\n", "")


def test_async_done():
    async def round_trip(value):
        stream, host = cuda.stream(), cuda.pinned_array(8)
        cuda.to_device(np.full(8, value, float), stream).copy_to_host(host, stream)
        stream.async_done().cancel()
        assert await stream.async_done() is stream
        return host.mean()

    async def main():
        return await asyncio.gather(*map(round_trip, range(4)))

    assert asyncio.run(main()) == [0, 1, 2, 3]
