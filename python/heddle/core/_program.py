"""Program: CUDA C or PTX, on its way to ObjectCode."""

import os
from collections.abc import Iterable
from typing import Any

from heddle import _core
from heddle.core._linker import Linker, warn_of_ignored
from heddle.core._module import ObjectCode
from heddle.core._options import LinkerOptions, ProgramOptions
from heddle.core._utils.cuda_utils import NVRTCError, as_options
from heddle.core.typing import CompilerBackendType

_TARGETS = {"c++": ("ptx", "cubin", "ltoir"), "ptx": ("cubin",)}


def _assemble(ptx: str, name: str, options: ProgramOptions) -> ObjectCode:
    """The linker assembles PTX, with those of the options that it has too."""
    warn_of_ignored(["use_fast_math"] * bool(options.use_fast_math), "on a Program of PTX")
    shared = (
        "arch max_register_count debug lineinfo ftz prec_div prec_sqrt fma ptxas_options no_cache".split()
    )
    chosen = LinkerOptions(name, **{option: getattr(options, option) for option in shared})
    return Linker(ObjectCode.from_ptx(ptx.encode() + b"\0", name=name), options=chosen).link("cubin")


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
            return _assemble(self._code, name, options)

        arch = options._arch_number()
        given = [name_expressions] if isinstance(name_expressions, str | bytes) else name_expressions
        names = tuple(map(os.fsencode, given))
        flags = tuple(options.as_bytes("nvrtc"))
        code, log, symbols = _core._compile_cuda(self._code, name, arch, target_type, flags, names)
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
        return CompilerBackendType.NVRTC if self._code_type == "c++" else Linker.which_backend()

    def __repr__(self) -> str:
        return f"<Program backend='{self.backend}'>"
