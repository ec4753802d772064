"""The API of numba.cuda."""

from heddle import types as types
from heddle._core import DeviceNDArray as DeviceNDArray
from heddle._core import as_cuda_array as as_cuda_array
from heddle._core import device_array as device_array
from heddle._core import device_array_like as device_array_like
from heddle._core import from_cuda_array_interface as from_cuda_array_interface
from heddle._core import is_cuda_array as is_cuda_array
from heddle._core import synchronize as synchronize
from heddle._core import to_device as to_device
from heddle.cuda._intrinsics import *  # noqa: F403
from heddle.cuda._jit import jit as jit
from heddle.cuda.core import config as config
from heddle.errors import CudaSupportError as CudaSupportError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from heddle._arrays.makers import arange as arange
    from heddle._arrays.makers import full as full
    from heddle._arrays.makers import full_like as full_like
    from heddle._arrays.makers import linspace as linspace
    from heddle._arrays.makers import ones as ones
    from heddle._arrays.makers import ones_like as ones_like
    from heddle._arrays.makers import zeros as zeros
    from heddle._arrays.makers import zeros_like as zeros_like
    from heddle.cuda._linking import declare_device as declare_device
    from heddle.cuda._settings import is_available as is_available
    from heddle.cuda.api import *  # noqa: F403
    from heddle.cuda.compiler import compile as compile
    from heddle.cuda.compiler import compile_ptx as compile_ptx
    from heddle.cuda.kernels.reduction import Reduce as Reduce
    from heddle.cuda.kernels.reduction import reduce as reduce
    from heddle.cuda.vectorizers import guvectorize as guvectorize
    from heddle.cuda.vectorizers import vectorize as vectorize

# Programs choose their spellings by these. They name the release of numba-cuda that heddle follows, as
# opposed to the older target that is built into numba. heddle's own version is in `heddle info`.
__version__ = "0.30.4"
implementation = "NVIDIA"

_HOST_API = """
    Device Event IpcHandle MappedMemory MemoryInfo MemoryPointer PinnedMemory Stream close cuda_error
    current_context default_stream defer_cleanup detect devicearray devices driver event event_elapsed_time
    external_stream get_current_device gpus is_bfloat16_supported is_float16_supported is_fp8_supported
    is_supported_version legacy_default_stream list_devices managed_array managed_array_like mapped
    mapped_array mapped_array_like open_ipc_array per_thread_default_stream pinned pinned_array
    pinned_array_like profile_start profile_stop profiling require_context runtime select_device
    set_memory_manager stream
"""

# `import *` leaves these out, since they would hide NumPy's in a program that imports both in that way.
_MAKERS = ("arange", "full", "full_like", "linspace", "ones", "ones_like", "zeros", "zeros_like")

# What few programs use is imported on first use. A name's row gives its module; a submodule needs no row.
_LAZY = {
    **dict.fromkeys(_HOST_API.split(), "heddle.cuda.api"),
    **dict.fromkeys(("Graph", "capture", "capture_if", "capture_while"), "heddle._graphs"),
    **dict.fromkeys(_MAKERS, "heddle._arrays.makers"),
    "is_available": "heddle.cuda._settings",
    "carray": "heddle.cuda.np.numpy_support",
    "farray": "heddle.cuda.np.numpy_support",
    "literal_unroll": "heddle.cuda.misc.special",
    "In": "heddle.cuda.args",
    "Out": "heddle.cuda.args",
    "InOut": "heddle.cuda.args",
    "typeof": "heddle.cuda.typing.typeof",
    "vectorize": "heddle.cuda.vectorizers",
    "guvectorize": "heddle.cuda.vectorizers",
    "reduce": "heddle.cuda.kernels.reduction",
    "Reduce": "heddle.cuda.kernels.reduction",
    "nvvm": "heddle.cuda.cudadrv",
    "devicearray": "heddle.cuda.cudadrv",
    "compile": "heddle.cuda.compiler",
    "compile_all": "heddle.cuda.compiler",
    "compile_for_current_device": "heddle.cuda.compiler",
    "compile_ptx": "heddle.cuda.compiler",
    "compile_ptx_for_current_device": "heddle.cuda.compiler",
    "declare_device": "heddle.cuda._linking",
    "Archive": "heddle.cuda.cudadrv.linkable_code",
    "Cubin": "heddle.cuda.cudadrv.linkable_code",
    "CUSource": "heddle.cuda.cudadrv.linkable_code",
    "Fatbin": "heddle.cuda.cudadrv.linkable_code",
    "LinkableCode": "heddle.cuda.cudadrv.linkable_code",
    "LTOIR": "heddle.cuda.cudadrv.linkable_code",
    "Object": "heddle.cuda.cudadrv.linkable_code",
    "PTXSource": "heddle.cuda.cudadrv.linkable_code",
}


def __dir__() -> list[str]:
    from heddle._submodules import public_submodules

    vectors = types._vector_names()
    return sorted({*globals(), *_LAZY, *types._BY_NAME, *vectors, *public_submodules(__name__), "HAS_NUMBA"})


def __getattr__(name: str) -> "Any":
    from importlib import import_module, util

    if name in _LAZY:
        value = getattr(import_module(_LAZY[name]), name)
    elif name == "__all__":  # so that `import *` gives the lazy names too
        return sorted(each for each in {*globals(), *_LAZY} - {*_MAKERS} if not each.startswith("_"))
    elif name in types._BY_NAME:
        value = types._BY_NAME[name]
    elif name[:-1] in types._VECTOR_BASES and hasattr(types, name):
        value = getattr(types, name)
    elif name == "HAS_NUMBA":
        value = bool(util.find_spec("numba") and util.find_spec("llvmlite"))  # the stand-in has no LLVM
    elif name.isidentifier() and not name.startswith("_") and util.find_spec(f"{__name__}.{name}"):
        value = import_module(f"{__name__}.{name}")
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = value
    return value
