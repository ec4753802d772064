"""ProgramOptions and LinkerOptions: the command lines of NVRTC and nvJitLink, as records."""

# ruff: noqa: RUF009 (_switch and _valued only call dataclasses.field)

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from heddle.core._device import Device

_Texts = str | Sequence[str] | None
_Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
_Numbers = int | Sequence[int] | None
_Macro = str | tuple[str, str]


def _switch(flag: str | None = None) -> Any:
    """A flag that is there or not. It is spelt as the field is, with dashes, unless it is given."""
    return field(default=None, metadata={"flag": flag, "takes_value": False})


def _valued(flag: str | None = None) -> Any:
    """A flag that takes a value, and is repeated for each value in a list."""
    return field(default=None, metadata={"flag": flag, "takes_value": True})


def _spell(value: object, truths: tuple[str, str]) -> str:
    if isinstance(value, bool):
        return truths[value]
    return "=".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


@dataclass(repr=False)
class _CommandLine:
    name: str | None
    arch: str | None

    def _flags(self, dashes: str, truths: tuple[str, str]) -> Iterator[str]:
        """Those of the fields that `_switch` and `_valued` made."""
        for option in fields(self):
            value = getattr(self, option.name)
            if value is None or not option.metadata:
                continue
            flag = dashes + (option.metadata["flag"] or option.name.replace("_", "-"))
            if not option.metadata["takes_value"]:
                yield from [flag] if value else []
            elif not isinstance(value, tuple | list) or (option.name == "define_macro" and _is_macro(value)):
                yield f"{flag}={_spell(value, truths)}"
            else:
                yield from (f"{flag}={_spell(item, truths)}" for item in value)

    def _arch(self) -> str:
        return self.arch or f"sm_{Device().arch}"

    def _arch_number(self) -> int:
        arch = re.fullmatch(r"(?:sm|compute)_(\d{2,4})[a-z]?", self._arch())
        if not arch:
            raise ValueError(f"arch must be like 'sm_90' or 'compute_90', not {self.arch!r}")
        return int(arch[1])

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"


@dataclass(repr=False)
class ProgramOptions(_CommandLine):
    """How to compile a Program. Each field is an option of NVRTC's, and None leaves NVRTC's default.

    `name` is the file name in messages. `arch`, such as "sm_90", is the current device's by default. A macro
    is a name, or a tuple of a name and its value.
    """

    name: str | None = "default_program"
    arch: str | None = None
    relocatable_device_code: bool | None = _valued()
    extensible_whole_program: bool | None = _switch()
    debug: bool | None = _switch("device-debug")
    lineinfo: bool | None = _switch("generate-line-info")
    device_code_optimize: bool | None = _switch("dopt=on")
    ptxas_options: _Texts = _valued()
    max_register_count: int | None = _valued("maxrregcount")
    ftz: bool | None = _valued()
    prec_sqrt: bool | None = _valued()
    prec_div: bool | None = _valued()
    fma: bool | None = _valued("fmad")
    use_fast_math: bool | None = _switch("use_fast_math")
    extra_device_vectorization: bool | None = _switch()
    link_time_optimization: bool | None = _switch("dlink-time-opt")
    gen_opt_lto: bool | None = _switch()
    define_macro: _Macro | Sequence[_Macro] | None = _valued()
    undefine_macro: _Texts = _valued()
    include_path: _Paths = _valued()
    pre_include: _Paths = _valued()
    no_source_include: bool | None = _switch()
    std: str | None = _valued()
    builtin_move_forward: bool | None = _valued()
    builtin_initializer_list: bool | None = _valued()
    disable_warnings: bool | None = _switch()
    restrict: bool | None = _switch()
    device_as_default_execution_space: bool | None = _switch()
    device_int128: bool | None = _switch()
    optimization_info: str | None = _valued()
    no_display_error_number: bool | None = _switch()
    diag_error: _Numbers = _valued()
    diag_suppress: _Numbers = _valued()
    diag_warn: _Numbers = _valued()
    brief_diagnostics: bool | None = _valued()
    time: str | None = _valued()
    split_compile: int | None = _valued()
    fdevice_syntax_only: bool | None = _switch()
    minimal: bool | None = _switch()
    no_cache: bool | None = _switch()
    fdevice_time_trace: str | None = _valued()
    device_float128: bool | None = _switch()
    frandom_seed: str | None = _valued()
    ofast_compile: str | None = _valued("Ofast-compile")
    pch: bool | None = _switch()
    create_pch: str | None = _valued()
    use_pch: str | None = _valued()
    pch_dir: str | None = _valued()
    pch_verbose: bool | None = _valued()
    pch_messages: bool | None = _valued()
    instantiate_templates_in_pch: bool | None = _valued()

    def as_bytes(self, backend: str, target_type: str | None = None) -> list[bytes]:
        """The command line, for the backend "nvrtc"."""
        if backend.lower() != "nvrtc":
            raise ValueError(f"heddle compiles only with the backend 'nvrtc', not {backend!r}")
        return [
            os.fsencode(flag) for flag in (f"-arch={self._arch()}", *self._flags("--", ("false", "true")))
        ]


@dataclass(repr=False)
class LinkerOptions(_CommandLine):
    """How to link. Each field is an option of nvJitLink's, and None leaves nvJitLink's default.

    `name` is the result's. `arch`, such as "sm_90", is the current device's by default.
    """

    name: str | None = "<default linker>"
    arch: str | None = None
    max_register_count: int | None = _valued("maxrregcount")
    time: bool | None = _switch()
    verbose: bool | None = _switch()
    link_time_optimization: bool | None = _switch("lto")
    ptx: bool | None = _switch()
    optimization_level: int | None = None
    debug: bool | None = _switch("g")
    lineinfo: bool | None = _switch()
    ftz: bool | None = _valued()
    prec_div: bool | None = _valued()
    prec_sqrt: bool | None = _valued()
    fma: bool | None = _valued()
    kernels_used: _Texts = _valued()
    variables_used: _Texts = _valued()
    optimize_unused_variables: bool | None = _switch()
    ptxas_options: _Texts = _valued("Xptxas")
    split_compile: int | None = _valued()
    split_compile_extended: int | None = _valued()
    no_cache: bool | None = _switch()

    def as_bytes(self, backend: str = "nvjitlink") -> list[bytes]:
        """The command line, for the backend "nvjitlink"."""
        if backend.lower() != "nvjitlink":
            raise ValueError(f"only the backend 'nvjitlink' has a command line, not {backend!r}")
        level = [] if self.optimization_level is None else [f"-O{self.optimization_level}"]
        return [
            os.fsencode(flag) for flag in (f"-arch={self._arch()}", *level, *self._flags("-", ("0", "1")))
        ]


def _is_macro(value: object) -> bool:
    return isinstance(value, tuple) and len(value) == 2 and not any(isinstance(v, tuple) for v in value)
