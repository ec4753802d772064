"""Other libraries' arrays, dtypes, devices and streams."""

from __future__ import annotations

from typing import Any

import numpy as np

from heddle import _core
from heddle.warp import _memory
from heddle.warp._arrays import _over, array
from heddle.warp._devices import Device, Stream, cpu, get_cuda_device, get_device, get_stream
from heddle.warp._options import review
from heddle.warp._types import element_type, is_bfloat16, layout_of, shaped_type, type_name


def from_numpy(arr: Any, dtype: Any = None, shape: Any = None, device: Any = None, **options: Any) -> array:
    """A copy of a NumPy array. With no dtype, two axes make an array of vectors, and three, of matrices."""
    if dtype is None and arr.ndim in (2, 3):
        try:
            dtype = shaped_type("vector" if arr.ndim == 2 else "matrix", arr.dtype, arr.shape[1:])
        except ValueError as error:
            raise ValueError(
                f"{error}\n  hint: for an array of numbers, give from_numpy its `dtype`"
            ) from None
    return array(arr, dtype, shape, device=device, **options)


def from_ptr(ptr: int, length: int, dtype: Any = None, shape: Any = None, device: Any = None) -> array:
    """An array over `length` elements, or `shape`, at an address. You must keep that memory alive."""
    return array(ptr=ptr, dtype=dtype, shape=length if shape is None else shape, device=device)


class _Capsule:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **request: Any) -> object:
        return self._capsule


def from_dlpack(source: Any, dtype: Any = None) -> array:
    """Shares the memory of any library's array, or of a DLPack capsule."""
    if type(source).__name__ == "PyCapsule":
        from heddle.core import StridedMemoryView

        source = StridedMemoryView.from_dlpack(_Capsule(source), -1)
    storage = _memory.adopt(source)
    if storage is None:
        raise TypeError(f"a {type(source).__name__} is not an array that can be shared")
    dtype = element_type(storage.dtype if dtype is None else dtype)
    base = layout_of(dtype).base
    if base != storage.dtype and (
        base.itemsize != storage.itemsize or "f" in (base.kind, storage.dtype.kind)
    ):
        raise RuntimeError(f"an array of {storage.dtype} cannot be shared as {type_name(dtype)}")
    return _over(_memory.grouped(storage if base == storage.dtype else storage.view(base), dtype), dtype)


def to_dlpack(wp_array: array) -> object:
    """A DLPack capsule that shares the array's memory, for one consumer to take."""
    return wp_array.__dlpack__()


class _Symbolic(array):
    """A tensor in an operator's dry run. Its sizes stay symbols until something asks for its memory."""

    def __init__(self, tensor: Any, dtype: Any) -> None:
        self._describe(dtype, tensor.ndim - layout_of(dtype).ndim)
        self.tensor, self.shape, self.device = tensor, tuple(tensor.shape[: self.ndim]), get_device()
        self.grad = None
        del self._storage

    def __getattr__(self, name: str) -> Any:
        if name != "_storage":
            raise AttributeError(f"a Warp array has no attribute {name!r}")
        self._storage = from_dlpack(self.tensor, self.dtype)._storage
        return self._storage


def from_torch(
    t: Any,
    dtype: Any = None,
    requires_grad: bool | None = None,
    grad: Any = None,
    return_ctype: bool = False,
    retain_grad: bool = False,
    **unknown: Any,
) -> array:
    """An array that shares a tensor's memory. A `dtype` such as wp.vec3 takes up the last axes.

    If it requires a gradient, the array's `.grad` shares the tensor's, which is made if there is none yet.
    """
    review("wp.from_torch", unknown, ("dtype", "requires_grad", "grad"))
    if _core.dry_run():
        dtype = element_type(dtype or dtype_from_torch(t.dtype))
        outer = t.ndim - layout_of(dtype).ndim
        if outer > 0 and t.shape[outer:] == layout_of(dtype).shape and not requires_grad:
            return _Symbolic(t, dtype)
    made = from_dlpack(t, dtype)
    requires_grad = t.requires_grad if requires_grad is None else requires_grad
    if grad is None and requires_grad and (t.is_leaf or t.retains_grad):
        grad = _gradient_of(t)
    if grad is not None:
        made.grad = from_dlpack(grad, made.dtype)
    made.requires_grad = requires_grad or grad is not None
    made.retain_grad = retain_grad
    return made


def _gradient_of(tensor: Any) -> Any:
    """None if the tensor has none that an array can share, as when it is sparse."""
    import torch

    if tensor.grad is None and tensor.is_floating_point():
        with torch.inference_mode(False):  # autograd could not add to a gradient made in that mode
            tensor.grad = torch.zeros_like(tensor)
    return tensor.grad if tensor.grad is not None and tensor.grad.layout == torch.strided else None


def to_torch(a: array, requires_grad: bool | None = None) -> Any:
    """A tensor that shares the array's memory. The numbers of a vector or a matrix are its last axes."""
    import torch

    if dry_run := _core.dry_run():
        return a.tensor if isinstance(a, _Symbolic) else dry_run.tensor_like(a._storage)
    tensor = torch.from_dlpack(_memory.exporter(a._storage, a.dtype))
    tensor.requires_grad_(a.requires_grad if requires_grad is None else requires_grad)
    if tensor.requires_grad and a.grad is not None:
        tensor.grad = to_torch(a.grad, requires_grad=False)
    return tensor


def to_jax(warp_array: array) -> Any:
    """The array as JAX's, through DLPack. The numbers of a vector or a matrix are its last axes."""
    import jax

    return jax.dlpack.from_dlpack(_memory.exporter(warp_array._storage, warp_array.dtype))


def dtype_from_numpy(numpy_dtype: Any) -> Any:
    """Warp's scalar type for a NumPy dtype. It is a TypeError if there is none."""
    return element_type(numpy_dtype if isinstance(numpy_dtype, str) else np.dtype(numpy_dtype))


def dtype_to_numpy(warp_dtype: Any) -> Any:
    """NumPy's scalar type for one of Warp's, or for the numbers in a vector or its kin."""
    return layout_of(element_type(warp_dtype)).base.type


def dtype_from_torch(torch_dtype: Any) -> Any:
    """Warp's scalar type for a PyTorch dtype. It is a TypeError if there is none."""
    return element_type(str(torch_dtype).removeprefix("torch."))


def dtype_to_torch(warp_dtype: Any) -> Any:
    """PyTorch's dtype for a scalar type, or for the numbers in a vector or its kin."""
    import torch

    return getattr(
        torch, "bfloat16" if is_bfloat16(warp_dtype) else layout_of(element_type(warp_dtype)).base.name
    )


def device_from_torch(torch_device: Any) -> Device:
    """Warp's device for a torch.device, or for its name."""
    return get_device(str(torch_device))


def device_to_torch(warp_device: Device | str | None) -> str:
    """PyTorch's name for a device. For an emulated one that is "cpu", since its memory is the host's."""
    device = get_device(warp_device)
    return device.alias if device.is_cuda and _core.Device(device.ordinal).is_gpu else cpu.alias


def stream_from_torch(stream_or_device: Any = None) -> Stream:
    """A Warp stream for the same queue as a PyTorch stream, or as PyTorch's current one on a device."""
    import torch

    given = stream_or_device
    stream = given if isinstance(given, torch.cuda.Stream) else torch.cuda.current_stream(given)
    return Stream(get_cuda_device(stream.device.index), cuda_stream=stream.cuda_stream, owner=stream)


def stream_to_torch(stream_or_device: Stream | Device | str | None = None) -> Any:
    """A PyTorch stream for the same queue as a Warp stream, or as Warp's current one on a device."""
    import torch

    stream = stream_or_device if isinstance(stream_or_device, Stream) else get_stream(stream_or_device)
    if not stream.cuda_stream:
        return torch.cuda.default_stream(stream.device.alias)
    made = torch.cuda.ExternalStream(stream.cuda_stream, stream.device.alias)
    made._warp_stream = stream  # keeps it from being handed out again
    return made
