"""Runs one job again and again, with each of its C allocations failing in turn. It needs c/failing_malloc.c.

Each trial is a child of a process that has used no device, so it fails the first use's allocations too.
"""

import ctypes
import itertools
import os
import sys
import traceback

import numpy as np

from heddle import cuda

countdown = ctypes.c_int.in_dll(ctypes.CDLL(None), "allocations_to_failure")
add = cuda.vectorize(lambda a, b: a + b)
NO_FAILURE_LEFT = 77


def reverse(a):
    tile = cuda.shared.array(8, np.float64)
    tile[cuda.threadIdx.x] = a[cuda.threadIdx.x]
    cuda.syncthreads()
    a[cuda.threadIdx.x] = tile[7 - cuda.threadIdx.x]


def count(a):
    cuda.cg.this_grid().sync()
    cuda.atomic.add(a, 0, 1)


plain, checked, cooperative = cuda.jit(reverse), cuda.jit(check=True)(reverse), cuda.jit(count)


def job():
    stream, event, pinned = cuda.stream(), cuda.event(), cuda.pinned_array(8)
    pinned[:] = range(8)
    a = cuda.to_device(pinned, stream)
    plain[1, 8, stream](a)
    event.record(stream)
    event.synchronize()
    cooperative[2, 2](a)
    host = a[::-1].copy_to_host()
    checked[1, 8](host[::-1])
    assert host.tolist() == [11, 6, 5, 4, 3, 2, 1, 0]
    assert np.from_dlpack(add(a, a)).tolist() == [22, 12, 10, 8, 6, 4, 2, 0]
    assert add.reduce(host) == 32


def trial(failing):
    countdown.value = failing
    try:
        job()
    except MemoryError:
        assert countdown.value == 0
    if countdown.value:
        return NO_FAILURE_LEFT
    job()
    return 0


def in_child(failing):
    if os.fork():
        return os.waitstatus_to_exitcode(os.wait()[1])
    try:
        os._exit(trial(failing))
    except BaseException:
        traceback.print_exc()
        os._exit(1)


if __name__ == "__main__":
    assert in_child(10**9) == NO_FAILURE_LEFT  # fills the disk cache
    for failing in itertools.count(1):
        if status := in_child(failing):
            print(failing - 1)
            sys.exit(0 if status == NO_FAILURE_LEFT else f"allocation {failing} ended with status {status}")
