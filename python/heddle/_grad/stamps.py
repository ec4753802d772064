"""Checksums, by which a tape finds out that memory has changed where it cannot see the writes."""

import zlib
from typing import Any

import numpy as np

from heddle import _core, cuda
from heddle._grad.arrays import Array, Stream, allocate, assign

_WORD = np.dtype(np.uint32)
_TABLE_LENGTH = 512
_THREADS, _MOST_BLOCKS = 256, 1024


@cuda.jit(check=False)
def _add_checksum(words: Any, table: Any, place: int) -> None:
    total = np.uint64(0)
    for i in range(cuda.grid(1), len(words), cuda.gridsize(1)):
        mixed = (np.uint64(i) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(words[i])) * np.uint64(
            0xD6E8FEB86659FD93
        )
        total += (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    cuda.atomic.add(table, place, total)


class _Table:
    """Checksums on a device. They are fetched together, since each fetch waits for that device."""

    def __init__(self, stream: Stream) -> None:
        self.sums = allocate((_TABLE_LENGTH,), np.dtype(np.uint64), stream)
        assign(self.sums, 0, stream)
        self.count = 0
        self._fetched: list[int] = []

    def __getitem__(self, place: int) -> int:
        if place >= len(self._fetched):
            default = _core.Stream(0, device=self.sums._device_id)
            self._fetched = _core.as_operand(self.sums, default).copy_to_host()[: self.count].tolist()
        return self._fetched[place]


class Stamp:
    """The checksum of some bytes at one time."""

    __slots__ = ("_place", "_table")

    def __init__(self, table: _Table | list[int], place: int) -> None:
        self._table, self._place = table, place

    @property
    def value(self) -> int:
        return self._table[self._place]


class Stamper:
    def __init__(self) -> None:
        self._tables: dict[tuple[int, int], _Table] = {}

    def stamp(self, data: Array, stream: Stream) -> Stamp:
        """`data` is an array of bytes. If it is on a device, so is `stream`."""
        if isinstance(data, np.ndarray):
            return Stamp([zlib.crc32(data.data)], 0)
        assert stream is not None
        key = stream._device_id, stream.handle
        if key not in self._tables or self._tables[key].count == _TABLE_LENGTH:
            self._tables[key] = _Table(stream)
        table, data = self._tables[key], _core.as_operand(data, stream)
        if (_core.footprint(data)[0] | len(data)) % _WORD.itemsize == 0:
            data = data.view(_WORD)
        blocks = min(-(-len(data) // _THREADS), _MOST_BLOCKS)
        _add_checksum[blocks, _THREADS, stream](data, table.sums, table.count)
        table.count += 1
        return Stamp(table, table.count - 1)
