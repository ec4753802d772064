"""CCCL's DeviceArray: a packed array whose every transfer is complete when it returns."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from heddle import _core
from heddle.core import _copy
from heddle.core._device import Device
from heddle.core._layout import _StridedLayout
from heddle.core._memory import Buffer
from heddle.core._memoryview import StridedMemoryView
from heddle.core._stream import as_stream

_PICKLE_FORMAT = 1


def _as_shape(given: Any) -> tuple[int, ...]:
    lengths = given if np.iterable(given) else (given,)
    shape = tuple(map(operator.index, lengths))
    if min(shape, default=0) < 0:
        raise ValueError("negative dimensions are not allowed")
    return shape


class DeviceArray:
    """An array in a Buffer from its device's memory resource. Make one with `empty` or `from_numpy`.

    `cuda.as_cuda_array` gives the same memory with indexing and views.
    """

    __slots__ = ("__weakref__", "_array", "_device", "_order", "_stream")

    def __init__(
        self,
        buffer: Buffer,
        device: Device,
        stream: object,
        shape: tuple[int, ...],
        dtype: DTypeLike,
        strides: tuple[int, ...] | None,
        order: str,
    ) -> None:
        """An array over `buffer`. `strides` are in bytes, and `order` is that of its copies on the host."""
        layout = _StridedLayout(shape, strides, np.dtype(dtype).itemsize, divide_strides=True)
        array = StridedMemoryView.from_buffer(buffer, shape, layout.strides, dtype=dtype)._heddle_array
        if not isinstance(array, _core.DeviceNDArray):
            raise ValueError("the buffer is not in memory that a device can reach")
        self._array, self._device, self._order = array, device, order
        self._stream = as_stream(stream, device.device_id)

    @classmethod
    def empty(
        cls,
        shape: SupportsIndex | Iterable[int],
        dtype: DTypeLike,
        *,
        order: str = "C",
        device: Device | None = None,
        stream: object = None,
    ) -> Self:
        """An array with any contents, ready for every stream. Its device becomes the current one."""
        lengths, item, order = _as_shape(shape), np.dtype(dtype), order.upper()
        if order not in ("C", "F"):
            raise ValueError("order must be either 'C' or 'F'")
        if item.itemsize == 0:
            raise ValueError("zero-sized dtypes are not supported")
        layout = _StridedLayout.dense(lengths + item.shape, item.base.itemsize, order)
        if stream is None:
            queue: _core.Stream = Device(device).default_stream
        else:
            queue = as_stream(stream, Device(device).device_id)
        if device is not None and Device(device).device_id != queue._device_id:
            raise ValueError("device and stream must refer to the same device")
        device = Device(queue._device_id)
        device.set_current()
        buffer = device.allocate(layout.required_size_in_bytes(), stream=queue)
        self = cls(buffer, device, queue, layout.shape, item.base, layout.strides_in_bytes, order)
        queue.synchronize()
        return self

    @classmethod
    def from_numpy(cls, array: ArrayLike, *, device: Device | None = None, stream: object = None) -> Self:
        """A copy of `array`, in Fortran order if that is its only order, and otherwise in C order."""
        host = np.asarray(array)
        order = "F" if np.isfortran(host) else "C"
        self = cls.empty(host.shape, host.dtype, order=order, device=device, stream=stream)
        self.copy_from_host(host, stream=self._stream)
        return self

    def copy_from_host(self, array: ArrayLike, *, stream: object = None) -> None:
        """Replace the contents by `array`, which has the same shape and dtype.

        With no `stream`, all work on the device comes first.
        """
        host = np.asarray(array)
        if host.shape != self.shape:
            raise ValueError(f"source shape {host.shape} does not match {self.shape}")
        if host.dtype != self.dtype:
            raise TypeError(f"source dtype {host.dtype} does not match {self.dtype}")
        self._transfer(self._array, host, stream)

    def copy_to_host(self, *, stream: object = None) -> NDArray[Any]:
        """A new NumPy array. With no `stream`, all work on the device comes first."""
        host = np.empty(self.shape, self.dtype, "F" if self._order == "F" else "C")
        self._transfer(host, self._array, stream)
        return host

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is not None and not copy:
            raise ValueError("`copy=False` is not possible: a device array reaches NumPy only as a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def __copy__(self) -> Self:
        other = self.empty(self.shape, self.dtype, order=self._order, stream=self._stream)
        other._transfer(other._array, self._array, None)
        return other

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (_PICKLE_FORMAT, self.copy_to_host())

    def _transfer(self, to: _copy.AnyArray, source: _copy.AnyArray, stream: object) -> None:
        queue = self._stream if stream is None else as_stream(stream, self._device.device_id)
        if queue._device_id != self._device.device_id:
            raise ValueError("copy stream must belong to the array's device")
        self._device.set_current()
        if stream is None:
            self._device.sync()
        _copy.copy_and_wait(to, source, queue)

    @property
    def _heddle_array(self) -> _core.DeviceNDArray:
        return self._array

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._array.dtype

    @property
    def nbytes(self) -> int:
        return self._array.nbytes

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """It has "descr" only for records, and "stream" only while a kernel of heddle's has work pending."""
        interface = self._array.__cuda_array_interface__
        if self.dtype.fields is None:
            del interface["descr"]
        if interface["stream"] is None:
            del interface["stream"]
        return interface

    def __dlpack__(self, **request: Any) -> object:
        return self._array.__dlpack__(**request)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"<DeviceArray shape={self.shape} dtype={self.dtype} on device {self._device.device_id}>"


def _unpickle(version: int, *contents: Any) -> DeviceArray:
    """It loads on the current device."""
    if version != _PICKLE_FORMAT:
        raise ValueError(
            f"this DeviceArray was pickled in format {version}, and this heddle reads format {_PICKLE_FORMAT}"
        )
    return DeviceArray.from_numpy(*contents)
