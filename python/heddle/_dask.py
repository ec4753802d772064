"""Tells Dask how large heddle's arrays are, and how to send them, whichever of the two is imported first.

heddle._core imports this, since a worker may meet its first array in a pickle. Dask calls back when it first
sees one of heddle's objects, so nothing else is imported until then.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from _heddle_dropin.watch import after_import

_Message = tuple[dict[str, Any], list[Any]]  # Dask's header and frames


def _register_sizes() -> None:
    from dask.sizeof import sizeof

    from heddle import _core, core, warp

    def register(kind: type, count_bytes: Callable[[Any], int]) -> None:
        sizeof.register(kind, lambda held: count_bytes(held) or sys.getsizeof(held))

    register(_core.DeviceNDArrayBase, lambda array: array.nbytes)
    register(core.DeviceArray, lambda array: array.nbytes)
    register(core.Buffer, lambda buffer: buffer.size)
    register(core.StridedMemoryView, lambda view: view.size * view._item_dtype.itemsize)
    register(warp.array, _bytes_of_warp_array)


def _bytes_of_warp_array(array: Any) -> int:
    if array._storage is None:  # an annotation
        return 0
    return sum(each.capacity for each in (array, array._grad) if each is not None)


def register_serialisers() -> None:
    from distributed.protocol import cuda_deserialize, cuda_serialize, dask_deserialize, dask_serialize

    from heddle import _core, core, warp

    # DeviceNDArray is named besides its base so as to replace Dask's serialiser for numba's.
    pickled = (_core.DeviceNDArrayBase, _core.DeviceNDArray, core.DeviceArray)
    dask_serialize.register(pickled, _send_through_host)
    dask_serialize.register(warp.array, lambda array: _send_through_host(_WarpArrayOnHost(array)))
    dask_deserialize.register((*pickled, warp.array), _receive_through_host)
    cuda_serialize.register(_core.DeviceNDArray, _send_from_device)
    cuda_deserialize.register(_core.DeviceNDArray, _receive_on_device)


def _send_through_host(array: object) -> _Message:
    """The elements are a frame of their own, which Dask sends with no further copy."""
    from distributed.protocol import serialize

    message: _Message = serialize(array, serializers=["pickle"], on_error="raise")
    return message


def _receive_through_host(header: dict[str, Any], frames: list[Any]) -> Any:
    from distributed.protocol import deserialize

    return deserialize(header, frames)


class _WarpArrayOnHost:
    """Unpickles as a copy of a Warp array, which refuses to be pickled itself, as Warp's does."""

    def __init__(self, array: Any) -> None:
        from heddle.warp._types import Shaped

        if array._storage is None:
            raise TypeError(f"{array!r} is an annotation, and has no elements to send")
        # A vector's type may have no name to be pickled by, but each of its values can be pickled.
        kind = array.dtype() if issubclass(array.dtype, Shaped) else array.dtype
        grad = None if array._grad is None else _WarpArrayOnHost(array._grad)
        self._parts = array.numpy(), kind, array.device.is_cpu, array.pinned, array.requires_grad, grad

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_warp_array, self._parts


def _load_warp_array(host: Any, kind: Any, on_cpu: bool, pinned: bool, requires_grad: bool, grad: Any) -> Any:
    from heddle import _core, warp

    dtype = kind if isinstance(kind, type) else type(kind)
    device = "cpu" if on_cpu else f"cuda:{_core.get_current_device().id}"
    array = warp.array(host, dtype, device=device, pinned=pinned, grad=grad)
    array.requires_grad = requires_grad
    return array


def _send_from_device(array: Any) -> _Message:
    """For a transport that reads device memory, such as UCX. The one frame is the packed bytes."""
    import pickle

    from heddle import cuda

    order = "F" if array.is_f_contiguous() else "C"
    with cuda.gpus[array._device_id]:
        frame = array.ravel(order).view("u1")
        cuda.synchronize()  # the transport knows nothing of streams
    return {"shape": array.shape, "dtype": pickle.dumps(array.dtype), "order": order}, [frame]


def _receive_on_device(header: dict[str, Any], frames: list[Any]) -> Any:
    import pickle

    from heddle import cuda

    items = cuda.to_device(frames[0]).view(pickle.loads(header["dtype"]))
    return items.reshape(tuple(header["shape"]), order=header["order"])


def _offer_sizes(module: ModuleType) -> None:
    module.sizeof.register_lazy("heddle", _register_sizes)


def _offer_serialisers(module: ModuleType, family: str) -> None:
    for direction in ("serialize", "deserialize"):
        getattr(module, f"{family}_{direction}").register_lazy("heddle", register_serialisers)


after_import("dask.sizeof", _offer_sizes)
after_import("distributed.protocol.serialize", lambda module: _offer_serialisers(module, "dask"))
after_import("distributed.protocol.cuda", lambda module: _offer_serialisers(module, "cuda"))
