"""An IPC-enabled pool on an emulated device."""

from __future__ import annotations

import mmap
import operator
import os
import threading
import weakref
from contextlib import suppress

import numpy as np

from heddle import _core
from heddle.core._copy import AnyArray
from heddle.core._pools import Pool


class _Pages:
    """Keeps its part of a FilePool from other buffers. Every array over that part holds it."""

    def __init__(self, pool: FilePool, offset: int) -> None:
        self.pool, self.offset = pool, offset

    def __del__(self) -> None:
        self.pool.vacate(self.offset)


class FilePool(Pool):
    """An emulated device's memory that processes share: pages of a sparse file, which each maps whole."""

    def __init__(self, kind: str, device_id: int, max_size: int = 0, file: int | None = None) -> None:
        super().__init__(kind, max_size)
        self._file = os.memfd_create("heddle pool") if file is None else os.dup(file)
        weakref.finalize(self, os.close, self._file)
        if file is None:
            os.ftruncate(self._file, _core.Device(device_id)._total_memory)
        self._mapping = mmap.mmap(self._file, 0)
        self._start = np.frombuffer(self._mapping, np.uint8).ctypes.data
        self._name = os.fstat(self._file).st_ino.to_bytes(56, "little")
        self._device_id, self._process, self._lock = device_id, os.getpid(), threading.Lock()
        self._taken: dict[int, int] = {}  # the length at each offset

    def _take(self, size: int, queue: _core.Stream) -> AnyArray:
        if self._process != os.getpid():
            raise RuntimeError("only the process that made an IPC-enabled pool can allocate from it")
        if operator.index(size) <= 0:
            return super()._take(size, queue)
        offset, length = 0, size + -size % mmap.PAGESIZE
        with self._lock:
            for start, taken in sorted(self._taken.copy().items()):
                if offset + length <= start:
                    break
                offset = start + taken
            if offset + length > len(self._mapping):
                raise MemoryError(f"out of memory: the pool cannot give {size} more bytes")
            self._taken[offset] = length
        return _core._bytes_at(self._start + offset, size, _Pages(self, offset), False, self._device_id)

    def vacate(self, offset: int) -> None:
        """A forked child has the same pages, which are not its to empty."""
        if self._process == os.getpid():
            with suppress(OSError):  # a sandbox may keep the pages
                self._mapping.madvise(mmap.MADV_REMOVE, offset, self._taken[offset])
            del self._taken[offset]

    def export(self) -> int:
        return os.dup(self._file)

    def describe(self, address: int) -> bytes:
        return self._name + (address - self._start).to_bytes(8, "little")

    def open(self, handle: bytes, size: int) -> AnyArray:
        offset = int.from_bytes(handle[56:], "little")
        if handle[:56] != self._name or offset + size > len(self._mapping):
            raise ValueError("the descriptor is not of a buffer in this memory resource")
        return _core._bytes_at(self._start + offset, size, self, False, self._device_id)
