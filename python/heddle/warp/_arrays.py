"""`wp.array`: an array and its views, or the annotation for one."""

from __future__ import annotations

import builtins
import functools
import math
import operator
import typing
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from heddle import _core
from heddle.warp import _copies, _memory
from heddle.warp._absent import Absent
from heddle.warp._devices import DeviceLike, cpu, get_device, refuse_in_capture
from heddle.warp._operators import Operators
from heddle.warp._options import warn
from heddle.warp._types import (
    Shaped,
    capsule_of,
    element_type,
    is_bfloat16,
    layout_of,
    type_name,
)

_MOST_AXES = 4


@functools.cache
def _array_capsule(dtype: Any, ndim: int) -> object:
    return _core._warp_type("array", (capsule_of(dtype), ndim))


def _annotated_element(dtype: Any) -> Any:
    """An annotation may name elements that heddle's arrays cannot hold. Making such an array raises."""
    if isinstance(dtype, Absent):
        return Any
    dtype = element_type(dtype)
    return Any if getattr(dtype, "_layout", ()) is None and not issubclass(dtype, Shaped) else dtype


def _as_shape(given: Any) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, given if np.iterable(given) else [given]))
    except TypeError:
        raise TypeError(f"a shape is an integer or a sequence of them, not {given!r}") from None


class array(Operators):
    """An array of up to four axes on one device. With no data and no shape, it is an annotation."""

    __slots__ = ("__dict__", "__weakref__", "_heddle_type", "_storage")
    _form = "array"
    _storage: Any
    _grad: array | None = None
    _retains_grad = False
    _is_read = False  # whether a tape has read it, under config.verify_autograd_array_access
    _viewed: array | None = None  # the array that this one is a view of

    def __init__(
        self,
        data: Any = None,
        dtype: Any = Any,
        shape: Any = None,
        strides: Any = None,
        ptr: int | None = None,
        capacity: int | None = None,
        device: DeviceLike = None,
        pinned: bool = False,
        copy: bool = True,
        deleter: Callable[[int, int], object] | None = None,
        ndim: Any = None,
        grad: array | None = None,
        requires_grad: bool = False,
        *,
        length: int | None = None,
        owner: object = None,
        retain_grad: bool = False,
    ) -> None:
        shape = length if shape is None else shape
        dtype = Any if dtype is None else dtype
        dtype = _annotated_element(dtype) if data is shape is ptr is None else element_type(dtype)
        shape = None if shape is None else _as_shape(shape)
        if data is not None and ptr is not None:
            raise RuntimeError("an array takes `data` or `ptr`, not both")
        if data is not None:
            self._take_data(data, dtype, shape, device, pinned, copy)
        elif shape is None and ptr is None:
            self._describe(dtype, 1 if ndim is None else ndim)
        elif shape is None or min(shape, default=0) < 0:
            raise ValueError(f"an array needs a shape with no negative length, not {shape}")
        elif ptr is not None:
            holder = functools.partial(id, owner)  # dies with the last view of the memory
            self._adopt(
                _memory.at_address(ptr, shape, strides, layout_of(dtype), get_device(device), holder), dtype
            )
            if deleter:
                weakref.finalize(holder, deleter, ptr, capacity or self.capacity)
        elif strides is not None:
            raise NotImplementedError("`strides` needs `ptr`: slice or transpose a new array instead")
        else:
            dtype = np.float32 if dtype is Any else dtype
            self._adopt(_memory.allocate(shape, layout_of(dtype), get_device(device), pinned), dtype)
        if self._storage is not None and (requires_grad or retain_grad or grad is not None):
            self.grad = grad
            self.requires_grad = requires_grad or grad is not None
            self.retain_grad = retain_grad

    def _describe(self, dtype: Any, ndim: Any) -> None:
        ndim = 0 if ndim is Any else operator.index(ndim)
        if not 0 <= ndim <= _MOST_AXES:
            raise RuntimeError(f"an array has at most {_MOST_AXES} axes, not {ndim}")
        self._heddle_type, self._storage = _array_capsule(dtype, ndim), None
        self.dtype, self.ndim, self.shape = dtype, ndim, (0,) * ndim
        self.device: Any = None

    def _adopt(self, storage: Any, dtype: Any) -> None:
        ndim = storage.ndim - layout_of(dtype).ndim
        if ndim < 1:
            raise RuntimeError("an array needs at least one axis")
        self._describe(dtype, ndim)
        self._storage, self.shape, self.device = storage, storage.shape[:ndim], _memory.device_of(storage)

    def _take_data(
        self, data: Any, dtype: Any, shape: Any, device: DeviceLike, pinned: bool, copy: bool
    ) -> None:
        dtype = data.dtype if dtype is Any and isinstance(data, array) else dtype
        data = _memory.as_bits(data, dtype)
        shared = source = _memory.adopt(data)
        if source is None or isinstance(source, np.ndarray):
            source = _memory.host_data(data if source is None else source, dtype)
        dtype = element_type(source.dtype) if dtype is Any else dtype
        base = layout_of(dtype).base
        if not copy and shared is not None and shared.dtype != base:
            message = f"an array of {shared.dtype} cannot be shared as {type_name(dtype)}, so it is copied"
            warnings.warn(message, stacklevel=3)
            copy = True
        source = (
            _memory.grouped(source, dtype)
            if shape is None
            else source.reshape(shape + layout_of(dtype).shape)
        )
        home = _memory.device_of(source)
        if not copy and (get_device(device) is home if device or home.is_cpu else True):
            self._adopt(source, dtype)
            return
        device = get_device(device)
        if source.dtype != base:
            source = _memory.host_data(source if home.is_cpu else source.copy_to_host(), dtype)
        if home.is_cpu and device.is_cuda and device.stream.is_capturing:
            self._adopt(_memory.upload_at_once(source, device), dtype)
            return
        self._adopt(_memory.allocate(source.shape, base, device, pinned), dtype)
        if home.is_cuda:
            _copies.copy(self, _over(source, dtype))
        else:
            _memory.transfer(self._storage, source, device.stream)

    def __class_getitem__(cls, parameters: Any) -> array:
        dtype, ndim = parameters if isinstance(parameters, tuple) else (parameters, 1)
        return _annotation(_annotated_element(dtype), (typing.get_args(ndim) or [ndim])[0])

    def __or__(self, other: object) -> Any:
        if self._storage is not None:
            return NotImplemented
        return self if other is None else Any

    __ror__ = __or__

    @property
    def _heddle_array(self) -> Any:
        lend(self)
        return _memory.as_emulated(self._storage)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(self._storage.strides[: self.ndim])

    @property
    def capacity(self) -> int:
        return int(self._storage.nbytes)

    @property
    def ptr(self) -> int | None:
        if self._storage is None or not self.size:
            return None
        return _memory.address_of(self._storage)

    @property
    def pinned(self) -> bool:
        return getattr(self._storage, "_block", None) is not None

    @property
    def is_contiguous(self) -> bool:
        return _memory.is_contiguous(self._storage)

    @property
    def grad(self) -> array | None:
        """The array that a tape's backward pass adds this one's gradient to, or None if there is none."""
        return self._grad

    @grad.setter
    def grad(self, grad: array | None) -> None:
        self._grad = grad

    @property
    def requires_grad(self) -> bool:
        """Whether it has a `.grad`. Turning this on makes one of zeros, and turning it off drops it."""
        return self._grad is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if not wanted:
            self._grad = None
        elif self._grad is None:
            self._grad = zeros_laid_out_as(self)

    @property
    def retain_grad(self) -> bool:
        """Whether `.grad` keeps its values when the backward pass reaches the work that wrote this array."""
        return self._retains_grad

    @retain_grad.setter
    def retain_grad(self, wanted: bool) -> None:
        self._retains_grad = bool(wanted)

    def mark_init(self) -> None:
        """Forgets that a tape has read this array."""
        self._is_read = False

    def mark_read(self) -> None:
        """Notes that a tape has read this array, and so any array that it is a view of."""
        self._is_read = True
        if self._viewed is not None:
            self._viewed.mark_read()

    def mark_write(self, **place: Any) -> None:
        """Warns if a tape has read this array. The keywords, such as `kernel_name`, go into the warning."""
        if self._is_read:
            details = ", ".join(f"{name}={value}" for name, value in place.items())
            warn(
                f"{self!r} is being written to{details and f' ({details})'} but has already been read from "
                "on a tape: heddle saves the old values, but Warp's gradient could be wrong"
            )

    @property
    def __array_interface__(self) -> Any:
        if self.device is not cpu:
            raise AttributeError("only an array on the cpu has __array_interface__")
        if is_bfloat16(self.dtype):
            raise AttributeError("__array_interface__ cannot describe bfloat16")  # so NumPy uses __array__
        return self._storage.__array_interface__

    @property
    def __cuda_array_interface__(self) -> Any:
        if self.device in (cpu, None):
            raise AttributeError("only an array on a CUDA device has __cuda_array_interface__")
        return self._storage.__cuda_array_interface__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False and self.device.is_cuda:
            raise ValueError(f"an array on {self.device} reaches NumPy only by a copy")
        return np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **request: Any) -> Any:
        return _memory.exporter(self._storage, self.dtype).__dlpack__(**request)

    def __dlpack_device__(self) -> Any:
        return self._storage.__dlpack_device__()

    def __len__(self) -> int:
        return int(self.shape[0])

    def __str__(self) -> str:
        return repr(self) if self._storage is None else str(self.numpy())

    def __repr__(self) -> str:
        if self._storage is None:
            return f"array(dtype={type_name(self.dtype)}, ndim={self.ndim})"
        return f"array(shape={self.shape}, dtype={type_name(self.dtype)}, device={self.device!r})"

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise TypeError("a Warp array cannot be pickled or copied this way: use .numpy() or wp.clone")

    def __getitem__(self, key: Any) -> array:
        """A view, by integers and slices."""
        key = key if isinstance(key, tuple) else (key,)
        indices = [index if isinstance(index, slice) else operator.index(index) for index in key]
        if len(key) > self.ndim:
            raise IndexError(f"{len(key)} indices are too many for an array of {self.ndim} axes")
        if len(key) == self.ndim and not any(isinstance(index, slice) for index in key):
            raise RuntimeError("the host cannot take one element of a Warp array: use .numpy() or a slice")
        return self._rearranged(lambda storage: storage[tuple(indices)])

    def _rearranged(self, change: Callable[[Any], Any]) -> array:
        made = _over(change(self._storage), self.dtype)
        return self._with_view(made, lambda grad: grad._rearranged(change))

    def _with_view(self, made: array, view_of: Callable[[array], array]) -> array:
        made._viewed = self if self._viewed is None else self._viewed
        if self._grad is not None:
            made._grad, made._retains_grad = view_of(self._grad), self._retains_grad
        return made

    def numpy(self) -> NDArray[Any]:
        """The elements as a NumPy array: on "cpu" a view, and otherwise a copy, after the work so far."""
        if self.device.is_cpu:
            view: NDArray[Any] = self._storage.view(np.ndarray)
            return view
        refuse_in_capture(self.device, "read an array")
        self.device.null_stream.wait_stream(self.device.stream)
        result = np.empty(self._storage.shape, self._storage.dtype)
        self._storage.copy_to_host(result)
        return result

    def list(self) -> builtins.list[Any]:
        """All the elements in one flat Python list, in C order."""
        items = self.numpy().reshape((self.size, *layout_of(self.dtype).shape))
        if issubclass(self.dtype, np.generic):
            return builtins.list(items.tolist())
        return [getattr(self.dtype, "_from_record", self.dtype)(item) for item in items]

    def to(self, device: DeviceLike, requires_grad: bool | None = None) -> array:
        """This same array if it is on that device, and otherwise a copy there."""
        return self if get_device(device) is self.device else clone(self, get_device(device), requires_grad)

    def zero_(self) -> None:
        """Sets every element to zero."""
        _copies.clear(self)

    def fill_(self, value: Any) -> None:
        """Sets every element to `value`. One number fills the whole of a vector or a matrix."""
        _copies.fill(self, value)

    def assign(self, src: Any) -> None:
        """Copies any library's array, or a sequence, into this one."""
        if np.isscalar(src) and self.size != 1:
            raise RuntimeError(
                "assign() takes an array or a sequence: fill_() sets each element to one value"
            )
        if not isinstance(src, array):
            needs_cast = getattr(src, "dtype", None) != self._storage.dtype
            src = array(src, self.dtype, device=cpu, copy=needs_cast)
        _copies.copy(self, src)

    def reshape(self, shape: Any) -> array:
        """A view of a contiguous array in another shape, in which one length may be -1."""
        if not self.is_contiguous:
            raise RuntimeError("only a contiguous array can be reshaped: call .contiguous() first")
        shape = _as_shape(shape) + layout_of(self.dtype).shape
        return self._rearranged(lambda storage: storage.reshape(shape))

    def flatten(self) -> array:
        """A view of a contiguous array with one axis."""
        return self.reshape(self.size)

    def contiguous(self) -> array:
        """This same array if it lies in C order with no gaps, and otherwise a copy that does."""
        return self if self.is_contiguous else clone(self)

    def transpose(self, axes: Any = None) -> array:
        """A view with the axes in this order, or else reversed. A matrix in the array stays as it is."""
        order = range(self.ndim)[::-1] if axes is None else [range(self.ndim)[axis] for axis in axes]
        return self._rearranged(lambda storage: storage.transpose(*order, *range(self.ndim, storage.ndim)))

    def view(self, dtype: Any) -> array:
        """A view as another type of the same size; or with a vector's numbers as an axis, or the reverse."""
        made = self._viewed_as(element_type(dtype))
        return self._with_view(made, lambda grad: grad._viewed_as(made.dtype))

    def _viewed_as(self, dtype: Any) -> array:
        old, new = layout_of(self.dtype), layout_of(dtype)
        if old.itemsize == new.itemsize:
            storage = self._storage.reshape((*self.shape, old.itemsize // old.base.itemsize)).view(new.base)
            return _over(storage.reshape(self.shape + new.shape), dtype)
        if old.base != new.base:
            raise RuntimeError(
                f"cannot view {type_name(self.dtype)} as {type_name(dtype)}: their sizes differ"
            )
        return _over(_memory.grouped(self._storage, dtype), dtype)


def _over(storage: Any, dtype: Any) -> array:
    made = array.__new__(array)
    made._adopt(storage, dtype)
    return made


def lend(given: array) -> None:
    """Call this before work that is not Warp's own uses the array, so that a wp.Tape finds its gradient."""
    recorder = _core.get_recorder()
    if hasattr(recorder, "lend") and given._storage is not None:
        recorder.lend(given)


def zeros_laid_out_as(model: array) -> array:
    """A backward pass finds an element and its gradient by one offset, so their strides are equal."""
    made = _over(_memory.allocate_with_strides(model._storage, model.device, model.pinned), model.dtype)
    made.zero_()
    return made


def numbers_of(given: array) -> array:
    """A view of a contiguous array's numbers, along one axis and with no gradient."""
    return _over(given._storage.reshape(-1), element_type(given._storage.dtype))


def empty_like(
    src: array,
    device: DeviceLike = None,
    requires_grad: bool | None = None,
    pinned: bool | None = None,
    **others: Any,
) -> array:
    """A new array of the shape and dtype of `src`, by default on its device, whose elements hold anything."""
    requires_grad = src.requires_grad if requires_grad is None else requires_grad
    pinned = src.pinned if pinned is None else pinned
    return array(
        None,
        src.dtype,
        src.shape,
        device=device or src.device,
        pinned=pinned,
        requires_grad=requires_grad,
        **others,
    )


def clone(src: array, *args: Any, **options: Any) -> array:
    """A contiguous copy of `src`, with the parameters of `empty_like`."""
    made = empty_like(src, *args, **options)
    _copies.copy(made, src)
    return made


@functools.cache
def _annotation(dtype: Any, ndim: Any) -> array:
    return array(dtype=dtype, ndim=ndim)


class _WithAxes:
    """`wp.array2d` and its kin."""

    def __init__(self, ndim: int) -> None:
        self._ndim = ndim
        self.__doc__ = f"The annotation for an array with ndim={ndim}, as in `wp.array{ndim}d[wp.vec3]`."

    def __getitem__(self, dtype: Any) -> array:
        return _annotation(_annotated_element(dtype), self._ndim)

    def __call__(self, *args: Any, **kwargs: Any) -> array:
        kwargs["ndim"] = self._ndim
        return array(*args, **kwargs)


array1d, array2d, array3d, array4d = map(_WithAxes, range(1, _MOST_AXES + 1))
