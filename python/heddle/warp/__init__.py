"""NVIDIA Warp's API: `import heddle.warp as wp`."""

from typing import Any as _Any

from heddle import _core
from heddle._core import launch as launch
from heddle.errors import TypingError as _TypingError
from heddle.library._warp import primitives as _primitives
from heddle.library._warp import utilities as _utilities
from heddle.warp import _absent, _builtins, _devices, _makers, _tuning
from heddle.warp import build as build
from heddle.warp import config as config
from heddle.warp import types as types
from heddle.warp import utils as utils
from heddle.warp._annotations import ref as ref
from heddle.warp._arrays import array as array
from heddle.warp._arrays import array1d as array1d
from heddle.warp._arrays import array2d as array2d
from heddle.warp._arrays import array3d as array3d
from heddle.warp._arrays import array4d as array4d
from heddle.warp._arrays import clone as clone
from heddle.warp._arrays import empty_like as empty_like
from heddle.warp._copies import copy as copy
from heddle.warp._devices import Device as Device
from heddle.warp._devices import DeviceLike as DeviceLike
from heddle.warp._devices import Event as Event
from heddle.warp._devices import ScopedDevice as ScopedDevice
from heddle.warp._devices import ScopedStream as ScopedStream
from heddle.warp._devices import Stream as Stream
from heddle.warp._devices import get_cuda_device as get_cuda_device
from heddle.warp._devices import get_cuda_device_count as get_cuda_device_count
from heddle.warp._devices import get_cuda_devices as get_cuda_devices
from heddle.warp._devices import get_device as get_device
from heddle.warp._devices import get_devices as get_devices
from heddle.warp._devices import get_event_elapsed_time as get_event_elapsed_time
from heddle.warp._devices import get_preferred_device as get_preferred_device
from heddle.warp._devices import get_stream as get_stream
from heddle.warp._devices import is_device_available as is_device_available
from heddle.warp._devices import record_event as record_event
from heddle.warp._devices import set_device as set_device
from heddle.warp._devices import set_stream as set_stream
from heddle.warp._devices import synchronize as synchronize
from heddle.warp._devices import synchronize_device as synchronize_device
from heddle.warp._devices import synchronize_event as synchronize_event
from heddle.warp._devices import synchronize_stream as synchronize_stream
from heddle.warp._devices import wait_event as wait_event
from heddle.warp._devices import wait_stream as wait_stream
from heddle.warp._exchange import device_from_torch as device_from_torch
from heddle.warp._exchange import device_to_torch as device_to_torch
from heddle.warp._exchange import dtype_from_numpy as dtype_from_numpy
from heddle.warp._exchange import dtype_from_torch as dtype_from_torch
from heddle.warp._exchange import dtype_to_numpy as dtype_to_numpy
from heddle.warp._exchange import dtype_to_torch as dtype_to_torch
from heddle.warp._exchange import from_dlpack as from_dlpack
from heddle.warp._exchange import from_numpy as from_numpy
from heddle.warp._exchange import from_ptr as from_ptr
from heddle.warp._exchange import from_torch as from_torch
from heddle.warp._exchange import stream_from_torch as stream_from_torch
from heddle.warp._exchange import stream_to_torch as stream_to_torch
from heddle.warp._exchange import to_dlpack as to_dlpack
from heddle.warp._exchange import to_jax as to_jax
from heddle.warp._exchange import to_torch as to_torch
from heddle.warp._functions import Function as Function
from heddle.warp._functions import Kernel as Kernel
from heddle.warp._functions import constant as constant
from heddle.warp._functions import func as func
from heddle.warp._functions import kernel as kernel
from heddle.warp._functions import overload as overload
from heddle.warp._graphs import Graph as Graph
from heddle.warp._graphs import Launch as Launch
from heddle.warp._graphs import ScopedCapture as ScopedCapture
from heddle.warp._graphs import capture_begin as capture_begin
from heddle.warp._graphs import capture_end as capture_end
from heddle.warp._graphs import capture_if as capture_if
from heddle.warp._graphs import capture_launch as capture_launch
from heddle.warp._graphs import capture_while as capture_while
from heddle.warp._makers import empty as empty
from heddle.warp._makers import full as full
from heddle.warp._makers import full_like as full_like
from heddle.warp._makers import ones as ones
from heddle.warp._makers import ones_like as ones_like
from heddle.warp._makers import zeros_like as zeros_like
from heddle.warp._mapping import map as map
from heddle.warp._modules import Module as Module
from heddle.warp._modules import get_module as get_module
from heddle.warp._modules import get_module_options as get_module_options
from heddle.warp._modules import set_module_options as set_module_options
from heddle.warp._options import CaptureMode as CaptureMode
from heddle.warp._options import DeterministicMode as DeterministicMode
from heddle.warp._static import static as static
from heddle.warp._structs import struct as struct
from heddle.warp._timing import ScopedTimer as ScopedTimer
from heddle.warp._types import Float as Float
from heddle.warp._types import Int as Int
from heddle.warp._types import Scalar as Scalar
from heddle.warp.build import clear_kernel_cache as clear_kernel_cache

__version__ = config.version
from_jax, vec, mat = from_dlpack, types.vector, types.matrix
zeros = _primitives.Primitive(_utilities._zeros, _makers.zeros)
zeros.__name__ = "zeros"
LOG_DEBUG, LOG_INFO, LOG_WARNING, LOG_ERROR = 10, 20, 30, 40

# These are imported at their first use, since most programs need neither gradients nor JAX.
_MODULES_OF = {
    "Tape": "_tape",
    **dict.fromkeys(["adjoint", "func_grad", "func_replay", "grad"], "_derivatives"),
    **dict.fromkeys(["jax_kernel", "jax_callable", "clear_jax_callable_graph_cache"], "_jax"),
    **dict.fromkeys(["JaxCallableGraphMode", "JaxModulePreloadMode"], "_jax"),
    **dict.fromkeys(["device_from_jax", "device_to_jax", "dtype_from_jax", "dtype_to_jax"], "_jax"),
}


def _serve(launch_for_gradients: _Any) -> None:
    _core._serve_warp(_devices.current, _devices._known, get_stream, Launch, launch_for_gradients)


def _launch_for_first_gradient(*args: _Any, **keywords: _Any) -> None:
    from heddle.warp import _recording

    _serve(_recording.launch)
    _recording.launch(*args, **keywords)


_serve(_launch_for_first_gradient)


def init() -> None:
    """Chooses the default device. You need not call it: the first use of that device does the same."""
    get_device()


def is_cpu_available() -> bool:
    """Always True: "cpu" needs no driver."""
    return True


def is_cuda_available() -> bool:
    """Whether "cuda:0" can be used. With no GPU it is emulated, so True does not mean that there is one."""
    return _core.is_available()


def is_conditional_graph_supported() -> bool:
    """Whether a capture can hold `capture_if` and `capture_while`. With a GPU, it is True from CUDA 12.4."""
    return (get_cuda_driver_version() or (12, 4)) >= (12, 4)


def get_cuda_driver_version() -> tuple[int, int] | None:
    """The newest CUDA that the driver supports, as (major, minor); or None with no GPU."""
    return divmod(_core.driver_version() // 10, 100) if _core.Device(0).is_gpu else None


def load_module(*args: _Any, **kwargs: _Any) -> None:
    """Does nothing: each kernel is compiled at its first launch, in a capture too."""


force_load = load_module


def __dir__() -> list[str]:
    return sorted({*globals(), *_builtins.type_names(), *_MODULES_OF, "bfloat16"})


def __getattr__(name: str) -> _Any:
    from importlib import import_module

    if name in ("render", "fem", "sparse", "optim", "autograd", "jax", "jax_experimental"):
        return import_module(f"heddle.warp.{name}")
    if name in _MODULES_OF:
        return getattr(import_module(f"heddle.warp.{_MODULES_OF[name]}"), name)
    if name.startswith("WarpCodegen") and name.endswith("Error"):
        return _TypingError
    if name == "bfloat16":
        return dtype_from_numpy(name)
    globals()[name] = found = _builtins.find_type(name) or _absent.find(name)
    return found


globals().update(_builtins.functions | _builtins.constants | _builtins.scalars | _tuning.names)
