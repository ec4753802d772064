"""Between PyTorch's tensors and heddle's arrays, within an operator."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

from heddle import _core
from heddle._operators import scopes

_NAMES = """
    bool int8 int16 int32 int64 uint8 uint16 uint32 uint64
    float16 bfloat16 float32 float64 complex64 complex128
"""
NUMPY_DTYPES = {
    dtype: _core._host_array(torch.empty(1, dtype=dtype, device="cpu")).dtype
    for dtype in (getattr(torch, name) for name in _NAMES.split())
}
_TORCH_DTYPES = {ours: theirs for theirs, ours in NUMPY_DTYPES.items()}
CPU = torch.device("cpu")
# The public function takes microseconds. A build without CUDA has neither this nor any stream.
_current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", lambda index: 0)


def among(values: Iterable[Any]) -> list[Any]:
    """The tensors among an operator's arguments or results, which may be lists."""
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += among(value)
    return found


def flattened(values: Iterable[Any]) -> list[Any]:
    """The values, with the items of each list or tuple in its place."""
    return [
        item
        for value in values
        for item in (flattened(value) if isinstance(value, (list, tuple)) else [value])
    ]


def replaced(change: Callable[[Any], Any], value: Any) -> Any:
    """An argument, or a list, tuple or dict of them, with change(tensor) for each tensor."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if type(value) is dict:
        return {key: replaced(change, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [replaced(change, item) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def device_for(tensors: list[Any], arguments: Iterable[Any]) -> Any:
    """A GPU if any tensor is on one, as PyTorch's own operators choose. For the CPU it gives `CPU` itself."""
    for tensor in tensors:
        if not tensor.is_cpu:
            return tensor.device
    named = None if tensors else next((each for each in arguments if isinstance(each, torch.device)), None)
    return CPU if named is None or named.type == "cpu" else torch.empty(0, device=named).device


@functools.lru_cache(maxsize=128)
def _scope(device: Any, handle: int) -> _core.Scope:
    if device.type == "cuda":
        scopes.check_gpu("an operator")
    elif device.type != "cpu":
        raise RuntimeError(f"heddle's kernels run on the CPU or on an NVIDIA GPU, not on {device}")
    allocate = functools.partial(torch.empty, dtype=torch.uint8, device=device)
    return _core.Scope(scopes.host_device() if device is CPU else device.index, handle, allocate=allocate)


def current_scope(device: Any) -> _core.Scope:
    """PyTorch's current stream on the device, with PyTorch's allocator for heddle's arrays."""
    return _scope(device, 0 if device is CPU else _current_stream(device.index))


def empty_like(array: Any, device: Any) -> Any:
    if not isinstance(array, (_core.DeviceNDArray, np.ndarray, np.generic)):
        raise TypeError(f"an operator must return tensors or arrays, not {array!r:.80}")
    if array.dtype not in _TORCH_DTYPES:
        raise TypeError(f"an operator cannot return an array of {array.dtype}, which PyTorch does not have")
    return torch.empty(array.shape, dtype=_TORCH_DTYPES[array.dtype], device=device)


def sharing(array: Any) -> Any:
    """A tensor over NumPy's array, or over one that was made in the scope."""
    if isinstance(array, np.ndarray):
        return torch.from_numpy(array.view(f"i{array.itemsize}") if array.itemsize == 2 else array).view(
            _TORCH_DTYPES[array.dtype]
        )
    block = _core.tensor_behind(array)
    if not array.size:
        return empty_like(array, CPU if block is None else block.device)
    offset, *strides = (
        each // array.itemsize for each in (array._address() - block.data_ptr(), *array.strides)
    )
    return block.new_empty(0, dtype=_TORCH_DTYPES[array.dtype]).set_(
        block.untyped_storage(), offset, array.shape, strides
    )


def from_array(array: Any, device: Any) -> Any:
    """A contiguous tensor. It takes over the memory of an array that starts a block from the scope."""
    block = _core.tensor_behind(array) if isinstance(array, _core.DeviceNDArray) else None
    is_own = block is not None and block.dtype == torch.uint8 and block.data_ptr() == array._address()
    if is_own and array.is_c_contiguous() and array.dtype in _TORCH_DTYPES:
        return sharing(array.reshape(array.shape))
    tensor = empty_like(array, device)
    if tensor.is_cuda or _core.get_current_device().id == getattr(array, "_device_id", None):
        _core.as_cuda_array(tensor).copy_to_device(array)
    else:
        _core._host_array(tensor)[...] = array
    return tensor


def converted(results: Any, convert: Callable[[Any, Any], Any], device: Any) -> Any:
    """An operator's results, with convert(array, device) for each that is not a tensor yet."""
    if isinstance(results, torch.Tensor):
        return results
    if isinstance(results, (list, tuple)):
        return (list if isinstance(results, list) else tuple)(converted(x, convert, device) for x in results)
    return convert(scopes.core_array(results), device)
