"""Devices and contexts, as numba.cuda has them."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from heddle import cuda
from support import counting


def test_the_list_of_devices():
    device = cuda.get_current_device()
    assert cuda.list_devices() is cuda.gpus
    assert cuda.gpus[0] is cuda.gpus[np.int8(0)] is cuda.gpus.current is cuda.select_device(0) is device
    assert [each.id for each in cuda.gpus] == list(range(cuda.driver.driver.get_device_count()))
    assert cuda.current_context() is device.get_primary_context() is cuda.cudadrv.devices.get_context()
    assert cuda.current_context().device is device
    with pytest.raises(IndexError, match="there is no device 64"):
        cuda.select_device(64)
    with pytest.raises(TypeError):
        cuda.select_device("0")


def test_attributes():
    device = cuda.get_current_device()
    assert (device.COMPUTE_CAPABILITY_MAJOR, device.COMPUTE_CAPABILITY_MINOR) == device.compute_capability
    assert (device.WARP_SIZE, device.MAX_THREADS_PER_BLOCK, device.MAX_GRID_DIM_Y) == (32, 1024, 65535)
    assert device.MULTIPROCESSOR_COUNT >= 1
    assert all(isinstance(getattr(device, name), int) for name in dir(device) if name.isupper())
    assert [len(part) for part in device.uuid.split("-")] == [3, 8, 4, 4, 4, 12]
    assert not hasattr(device, "WARP_SPEED")


def test_what_is_supported(capsys):
    assert cuda.detect() and cuda.is_supported_version() and cuda.is_float16_supported()
    assert cuda.get_current_device().name in capsys.readouterr().out
    assert cuda.cuda_error() is None
    assert cuda.runtime.get_version() >= (12, 0)


def test_a_new_thread_has_no_device_until_it_needs_one():
    def look():
        return cuda.gpus.current, cuda.require_context(lambda: cuda.gpus.current)()

    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(look).result() == (None, cuda.gpus[0])


def test_dropped_memory_waits_in_the_pool_and_counts_as_free():
    context = cuda.current_context()
    context.reset()
    assert len(context.deallocations) == 0
    cuda.device_array(1000)
    assert len(context.deallocations) == 1
    free, total = context.get_memory_info()
    assert 8000 <= free <= total
    context.deallocations.clear()
    assert len(context.memory_manager.deallocations) == 0


def test_deferred_cleanup_nests_and_survives_an_exception():
    spare = cuda.current_context().deallocations
    spare.clear()
    with pytest.raises(KeyError), cuda.defer_cleanup():
        with cuda.defer_cleanup():
            cuda.device_array(1)
        spare.clear()
        assert len(spare) == 1
        raise KeyError
    spare.clear()
    assert len(spare) == 0


def test_arrays_and_streams_survive_close():
    stream = cuda.stream()
    array = cuda.to_device(counting(5), stream)
    cuda.close()
    assert array.copy_to_host().tolist() == [1, 2, 3, 4, 5]


def test_profiling_with_no_profiler_changes_nothing():
    with cuda.profiling():
        array = cuda.to_device([7])
    assert array[0] == 7


def test_a_memory_manager_is_refused():
    with pytest.raises(NotImplementedError, match="own memory pool"):
        cuda.set_memory_manager(object)


def test_copies_by_the_byte():
    driver, context = cuda.driver, cuda.current_context()
    first, second, out = context.memalloc(8), context.memhostalloc(8), bytearray(8)
    driver.host_to_device(first, b"abcdefgh", 8)
    first.view(2).memset(ord("-"), 3)
    driver.device_to_device(second, first, 8)
    driver.device_to_host(out, second, 7)
    assert (bytes(second), out) == (b"ab---fgh", b"ab---fg\0")
    for copy, message in [
        (lambda: driver.host_to_device(first, bytes(9), 9), "9 bytes of device memory that has 8"),
        (lambda: driver.host_to_device(first, bytes(3), 4), "4 bytes of host memory that has 3"),
        (lambda: driver.device_to_host(np.zeros(4)[::2], first, 8), "contiguous"),
        (lambda: driver.device_to_host(b"constant", first, 8), "read-only"),
        (lambda: driver.device_memset(first, 0, -1), "-1 bytes"),
    ]:
        with pytest.raises(ValueError, match=message):
            copy()


def test_several_devices():
    """HEDDLE_DEVICES is read once, so these need a process of their own."""
    tests = Path(__file__).with_name("several_devices.py")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-p",
        "no:hypothesispytest",
        tests,
    ]
    result = subprocess.run(command, env=os.environ | {"HEDDLE_DEVICES": "3"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
