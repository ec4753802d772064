"""Compiles a Python function for a GPU, to be loaded or linked by other code. It needs NVRTC, but no GPU."""

import re
from typing import Any

from heddle import _core, types
from heddle.cuda import _linking, _options, _settings
from heddle.cuda.core import config
from heddle.cuda.cudadrv.linkable_code import CUSource
from heddle.cuda.dispatcher import CUDADispatcher, _python_function, _read_signature
from heddle.errors import TypingError

# C++ refuses names such as `double` and `max`, which are fine in Python and in PTX.
_PLACEHOLDER = "heddle_exported_function"


def symbol_for(function: Any) -> str:
    return re.sub(r"^(?=\d)|\W", "_", function.__name__, flags=re.ASCII)


def _arch(cc: tuple[int, int] | None) -> int:
    if cc is not None and not (isinstance(cc, (tuple, list)) and len(cc) == 2):
        raise TypeError(f"cc must be a compute capability such as (9, 0), got {cc!r}")
    major, minor = (_settings.read("FORCE_CUDA_CC", None) or cc or config.CUDA_DEFAULT_PTX_CC)[:2]
    return 10 * _options.as_integer(major, "cc", 1) + _options.as_integer(minor, "cc", 0)


def export_dispatcher(
    original: CUDADispatcher, signature: types.Signature, name: str, abi: Any, cc: Any, output: Any
) -> tuple[Any, types.Type, list[_linking.Link] | None]:
    """The code under the symbol `name`, the type that it returns, and what it must be linked to."""
    options = original.targetoptions | {"check": False, "device": False}  # other code has no place for faults
    dispatcher = CUDADispatcher(original.py_func, options)
    dispatcher._link = original._link
    symbol = _PLACEHOLDER if output == "ptx" else name
    try:
        code, result, links = dispatcher._export(signature, symbol, abi, _arch(cc), output)
    except TypingError as error:
        if "must have void return type" in str(error):
            raise TypeError(str(error)) from None
        raise
    return code.replace(symbol, name) if output == "ptx" else code, result, links


def _export(
    pyfunc: Any,
    sig: Any,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = True,
    fastmath: bool = False,
    cc: tuple[int, int] | None = None,
    opt: bool | None = None,
    abi: str = "c",
    abi_info: dict[str, str] | None = None,
    output: str = "ptx",
    forceinline: bool = False,
    launch_bounds: int | tuple[int, ...] | None = None,
    fma: bool = True,
    weak_floats: bool | None = None,
    **unknown: Any,
) -> tuple[Any, types.Type, list[_linking.Link] | None]:
    if unknown:
        raise TypeError(f"compile() got an unexpected keyword argument {min(unknown)!r}")
    for key in (abi_info or {}).keys() - {"abi_name"}:
        _core._warn(
            "NumbaInvalidConfigWarning", f"abi_info[{key!r}] has no effect: the one key is 'abi_name'"
        )
    if output not in ("ptx", "ltoir"):
        raise NotImplementedError(f"Unsupported output type: {output}; it is 'ptx' or 'ltoir'")
    if _linking.check_abi(abi) == "c" and not device:
        raise NotImplementedError("The C ABI is not supported for kernels: pass abi='numba'")
    function, signature = _python_function(pyfunc), _read_signature(sig, device)
    name = _linking.check_symbol((abi_info or {}).get("abi_name") or symbol_for(function))
    if weak_floats is None:
        weak_floats = getattr(pyfunc, "targetoptions", {}).get("weak_floats")
    options = _options.read(
        debug=debug,
        lineinfo=lineinfo,
        fastmath=fastmath,
        opt=opt,
        launch_bounds=launch_bounds,
        fma=fma,
        weak_floats=weak_floats,
    )
    dispatcher = CUDADispatcher(function, options)
    dispatcher._link = getattr(pyfunc, "_link", None) or ()
    if not device:
        signature = types.Signature(types.void, signature.args)
    return export_dispatcher(dispatcher, signature, name, abi if device else "kernel", cc, output)


def compile(pyfunc: Any, sig: Any, *args: Any, **options: Any) -> tuple[Any, types.Type]:
    """The code of a device function, or with `device=False` of a kernel, and the type that it returns.

    `cc` is the compute capability, such as (9, 0). `output` is "ptx" or "ltoir". `abi` is "c" or "numba".
    `abi_info={"abi_name": ...}` gives the symbol, which is otherwise the function's name. `debug`,
    `lineinfo`, `fastmath`, `opt`, `launch_bounds`, `fma` and `weak_floats` are as for `cuda.jit`.
    """
    return _export(pyfunc, sig, *args, **options)[:2]


def compile_all(pyfunc: Any, sig: Any, **options: Any) -> tuple[list[Any], types.Type]:
    """As `compile`, with LTO-IR by default. The code that it links to follows, with CUDA source compiled."""
    output = options.setdefault("output", "ltoir")
    code, result, links = _export(pyfunc, sig, **options)
    codes = [code]
    for link in _linking.distinct(links):
        if isinstance(link, CUSource):
            compiled = _linking.compile_source(link, _arch(options.get("cc")), output)
            codes.append(compiled.rstrip(b"\0").decode() if output == "ptx" else compiled)
        else:
            codes.append(link)
    return codes, result


def compile_ptx(
    pyfunc: Any,
    sig: Any,
    debug: bool | None = None,
    lineinfo: bool = False,
    device: bool = False,
    fastmath: bool = False,
    cc: tuple[int, int] | None = None,
    opt: bool | None = None,
    abi: str = "numba",
    abi_info: dict[str, str] | None = None,
    **options: Any,
) -> tuple[str, types.Type]:
    """As `compile`, but by default a kernel, or else a device function with numba's ABI."""
    if "output" in options:
        raise TypeError("compile_ptx() takes no `output`: use cuda.compile()")
    return compile(pyfunc, sig, debug, lineinfo, device, fastmath, cc, opt, abi, abi_info, "ptx", **options)


def compile_for_current_device(pyfunc: Any, sig: Any, **options: Any) -> tuple[Any, types.Type]:
    """As `compile`, for the current device's compute capability."""
    return compile(pyfunc, sig, cc=_core.get_current_device().compute_capability, **options)


def compile_ptx_for_current_device(pyfunc: Any, sig: Any, **options: Any) -> tuple[str, types.Type]:
    """As `compile_ptx`, for the current device's compute capability."""
    return compile_ptx(pyfunc, sig, cc=_core.get_current_device().compute_capability, **options)
