"""Linker: several pieces of ObjectCode, on their way to one."""

from dataclasses import replace
from typing import Any

from heddle import _core
from heddle.core._device import Device
from heddle.core._module import ObjectCode
from heddle.core._options import LinkerOptions
from heddle.core._utils.cuda_utils import as_options
from heddle.core.typing import CompilerBackendType
from heddle.errors import ToolchainError

# In the order of hd_code_kind.
_KINDS = ("cubin", "ptx", "fatbin", "object", "library", "ltoir")

_FOR_ARITHMETIC = ("ftz", "prec_div", "prec_sqrt", "fma")
_GET_NVJITLINK = "install pip's nvidia-nvjitlink (nvidia-nvjitlink-cu12 for CUDA 12), or conda's libnvjitlink"


def warn_of_ignored(names: list[str], reason: str) -> None:
    if names:
        _core._warn("HeddleWarning", f"these options have no effect {reason}: {', '.join(names)}")


def _as_input(code: object) -> tuple[int, str, bytes]:
    if not isinstance(code, ObjectCode):
        raise TypeError(f"a Linker takes ObjectCode, not a {type(code).__name__}")
    # The driver reads PTX up to a zero.
    content = code.code.rstrip(b"\0") + b"\0" if code.code_type == "ptx" else code.code
    return _KINDS.index(code.code_type), code.name or f"the {code.code_type}", content


class Linker:
    """Links relocatable code and LTO IR. That needs nvJitLink, or else a GPU, whose driver can do less."""

    def __init__(self, *object_codes: ObjectCode, options: LinkerOptions | dict[str, Any] | None = None):
        if not object_codes:
            raise ValueError("At least one ObjectCode object must be provided")
        self._inputs = tuple(map(_as_input, object_codes))
        self._symbols = {
            name: symbol for code in object_codes for name, symbol in code.symbol_mapping.items()
        }
        self._options = as_options(LinkerOptions, options)
        self._info_log = self._error_log = ""

    @classmethod
    def which_backend(cls) -> CompilerBackendType:
        """nvJitLink if that is installed, and otherwise the driver."""
        found = _core._has_link_library(int(Device().arch))
        return CompilerBackendType.NVJITLINK if found else CompilerBackendType.DRIVER

    def link(self, target_type: str) -> ObjectCode:
        """Link to "cubin", or LTO IR to "ptx". The result knows the name expressions of all the inputs."""
        if self.is_closed:
            raise RuntimeError("the Linker has been closed")
        if target_type not in ("cubin", "ptx"):
            raise ValueError(f"Unsupported target type {target_type!r}: a Linker gives 'cubin' or 'ptx'")
        options = self._options
        if not options.link_time_optimization:
            given = [name for name in _FOR_ARITHMETIC if getattr(options, name) is not None]
            warn_of_ignored(given, "on code that is not LTO IR")
        has_library = _core._has_link_library(options._arch_number())
        code = (self._with_library if has_library else self._with_driver)(target_type == "ptx")
        return ObjectCode._create(code, target_type, options.name or "", self._symbols)

    def _with_library(self, wants_ptx: bool) -> bytes:
        options = replace(self._options, ptx=wants_ptx)
        if not wants_ptx:
            options.arch = options._arch().replace("compute_", "sm_")
        flags = tuple(options.as_bytes())
        code, *logs = _core._link_with_library(self._inputs, options._arch_number(), flags, wants_ptx)
        self._info_log, self._error_log = (log.decode(errors="replace") for log in logs)
        if code is None:
            raise ToolchainError(f"nvJitLink cannot link {options.name}:\n{self._error_log.rstrip()}")
        return code

    def _with_driver(self, wants_ptx: bool) -> bytes:
        options = self._options
        if wants_ptx or any(_KINDS[kind] == "ltoir" for kind, _, _ in self._inputs):
            raise ToolchainError(f"the driver can neither link LTO IR nor give PTX: {_GET_NVJITLINK}")
        wanted = ("optimization_level", "debug", "lineinfo", "ptxas_options")
        ignored = [
            name for name in wanted if (value := getattr(options, name)) is not None and value is not False
        ]
        ignored += ["arch"] * (options._arch_number() != int(Device().arch))
        warn_of_ignored(ignored, f"without nvJitLink ({_GET_NVJITLINK})")
        try:
            return _core._link_with_driver(self._inputs, options.max_register_count or 0)
        except ToolchainError as error:
            self._error_log = str(error)
            raise

    def get_error_log(self) -> str:
        """The errors and warnings of the last `link`."""
        return self._error_log

    def get_info_log(self) -> str:
        """What the options `verbose` and `time` had the last `link` say."""
        return self._info_log

    def close(self) -> None:
        """Let go of the inputs. The code that it made lives on."""
        self._inputs = ()

    @property
    def is_closed(self) -> bool:
        return not self._inputs

    def __repr__(self) -> str:
        return f"<Linker of {len(self._inputs)} inputs>"
