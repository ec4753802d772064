"""Compiles a Python function for a GPU, to be loaded or linked by other code. It needs NVRTC, but no GPU."""

from typing import Any

from heddle import _core, types
from heddle.cuda import _options
from heddle.cuda.core import config
from heddle.cuda.dispatcher import CUDADispatcher, _python_function, _read_signature


def compile_ptx(
    pyfunc: Any, sig: Any, *, device: bool = False, cc: tuple[int, int] | None = None, **options: Any
) -> tuple[str, types.Type]:
    """The PTX of a kernel, and the type that it returns."""
    major, minor = cc or config.CUDA_DEFAULT_PTX_CC
    kernel = CUDADispatcher(_python_function(pyfunc), _options.read(**options))
    kernel._add_program(_read_signature(sig, device))
    return kernel._code(0, 10 * major + minor, "assembly"), types.void


def compile_ptx_for_current_device(pyfunc: Any, sig: Any, **options: Any) -> tuple[str, types.Type]:
    return compile_ptx(pyfunc, sig, cc=_core.get_current_device().compute_capability, **options)
