"""Program: CUDA C or PTX, on its way to ObjectCode."""

import os
import re
from collections.abc import Iterable
from typing import Any

from heddle import _core
from heddle.core._device import Device
from heddle.core._module import ObjectCode
from heddle.core._options import ProgramOptions
from heddle.core._utils.cuda_utils import NVRTCError, as_options
from heddle.core.typing import CompilerBackendType

_TARGETS = {"c++": ("ptx", "cubin", "ltoir"), "ptx": ("cubin",)}

_FOR_ARITHMETIC = ("ftz", "prec_sqrt", "prec_div", "fma", "use_fast_math", "ptxas_options")


def _warn_of_ignored_for_ptx(options: ProgramOptions) -> None:
    """The driver assembles PTX, always for the current device, and takes few options."""
    ignored = [name for name in _FOR_ARITHMETIC if getattr(options, name) is not None]
    if options.arch and re.sub(r"\D", "", options.arch) != Device().arch:
        ignored.append("arch")
    if ignored:
        _core._warn(
            "HeddleWarning", f"these options have no effect on a Program of PTX: {', '.join(ignored)}"
        )


class Program:
    """Source text of the `code_type` "c++" or "ptx". Compiling C++ needs NVRTC, but no GPU."""

    def __init__(self, code: str, code_type: str, options: ProgramOptions | dict[str, Any] | None = None):
        if not isinstance(code, str):
            raise TypeError(f"code must be a str, not a {type(code).__name__}")
        # The PTX that NVRTC gives ends in a zero.
        self._code, self._code_type, self._closed = code.rstrip("\0"), str(code_type).lower(), False
        if self._code_type not in _TARGETS:
            raise RuntimeError(f"Unsupported code_type {code_type!r}: heddle compiles 'c++' and 'ptx'")
        self._options = as_options(ProgramOptions, options)

    def compile(
        self, target_type: str, name_expressions: Iterable[str | bytes] = (), logs: Any = None
    ) -> ObjectCode:
        """Compile to "cubin", "ptx" or "ltoir". Warnings go to `logs.write`.

        Each of the `name_expressions`, such as "scale<float>", is instantiated for `get_kernel`.
        """
        if self._closed:
            raise RuntimeError("the Program has been closed")
        if target_type not in (targets := _TARGETS[self._code_type]):
            raise ValueError(f"Unsupported target_type {target_type!r}: {self._code_type} gives {targets}")
        options, name = self._options, self._options.name or "default_program"
        if self._code_type == "ptx":
            _warn_of_ignored_for_ptx(options)
            cubin = _core._assemble_ptx(self._code, name, options.max_register_count or 0)
            return ObjectCode._create(cubin, target_type, name, None)

        arch = re.fullmatch(r"(?:sm|compute)_(\d{2,4})[a-z]?", options._arch())
        if not arch:
            raise ValueError(f"arch must be like 'sm_90' or 'compute_90', not {options.arch!r}")
        given = [name_expressions] if isinstance(name_expressions, str | bytes) else name_expressions
        names = tuple(map(os.fsencode, given))
        flags = tuple(options.as_bytes("nvrtc"))
        code, log, symbols = _core._compile_cuda(self._code, name, int(arch[1]), target_type, flags, names)
        if log and logs is not None:
            logs.write(log.decode(errors="replace"))
        if code is None:
            raise NVRTCError(f"NVRTC cannot compile {name}:\n{log.decode(errors='replace').rstrip()}")
        return ObjectCode._create(
            code, target_type, name, dict(zip(map(os.fsdecode, names), symbols, strict=True))
        )

    def close(self) -> None:
        """Forbid further use. The code that it made lives on."""
        self._closed = True

    @property
    def is_closed(self) -> bool:
        return self._closed

    @property
    def backend(self) -> CompilerBackendType:
        return CompilerBackendType.NVRTC if self._code_type == "c++" else CompilerBackendType.DRIVER

    def __repr__(self) -> str:
        return f"<Program backend='{self.backend}'>"
