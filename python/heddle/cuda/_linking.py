"""`declare_device`, and the code that a kernel is linked to."""

import functools
import os
from typing import Any, Literal

from heddle import _core, types
from heddle.cuda.core import config
from heddle.cuda.cudadrv.linkable_code import _KINDS, Cubin, CUSource, LinkableCode, PTXSource
from heddle.errors import ToolchainError

Link = str | LinkableCode


def check_symbol(name: Any) -> str:
    if not (isinstance(name, str) and name.isascii() and name.replace("$", "_").isidentifier()):
        raise ValueError(f"a linked function's name must be a C identifier, not {name!r}")
    return name


def check_abi(abi: str) -> str:
    if abi not in ("c", "numba"):
        raise NotImplementedError(f"Unsupported ABI: {abi}; it is 'c' or 'numba'")
    return abi


def read_links(given: Any) -> tuple[Link, ...]:
    """A file is only read when a kernel is compiled, which may be after a change of folder."""
    links = []
    for link in given if isinstance(given, (list, tuple, set, frozenset)) else [given] if given else []:
        if isinstance(link, (str, os.PathLike)):
            LinkableCode._class_for(link)
        elif not isinstance(link, LinkableCode):
            raise TypeError(f"link takes paths, and objects such as CUSource, not {type(link).__name__}")
        links.append(link if isinstance(link, LinkableCode) else os.path.abspath(link))
    return tuple(links)


class ExternFunction:
    """A function in linked code, for kernels to call."""

    _heddle_foreign = True

    def __init__(self, name: str, sig: Any, link: Any, use_cooperative: bool, abi: str) -> None:
        self.name, self.abi = check_symbol(name), check_abi(abi)
        self.sig = types._as_signature(sig)
        self.link = read_links(link)
        self.use_cooperative = bool(use_cooperative)
        if self.sig.return_type is None:
            raise TypeError(f"Return type must be provided for {name}, as in 'void(int32)'")

    def __repr__(self) -> str:
        return f"<linked function {self.name}{self.sig}>"

    def __call__(self, *args: Any) -> Any:
        raise TypeError(f"{self.name} is a linked function, which only a kernel can call")


def declare_device(
    name: str, sig: Any, link: Any = None, use_cooperative: bool = False, abi: str = "numba"
) -> ExternFunction:
    """Declares a function that is written in CUDA C or PTX. `link` names the code that holds it.

    With numba's `abi` it stores its result through a first parameter, and returns 0. With "c" it returns it.
    """
    return ExternFunction(name, sig, link, use_cooperative, abi)


def as_bytes(code: LinkableCode) -> bytes:
    return code.data.encode() if isinstance(code.data, str) else bytes(code.data)


@functools.lru_cache(64)
def _run_nvrtc(
    text: bytes, name: str, arch: int, wanted: Literal["cubin", "ptx", "ltoir"], options: tuple[str, ...]
) -> bytes:
    source = text.rstrip(b"\0").decode(errors="replace")
    code, log, _ = _core._compile_cuda(source, name, arch, wanted, tuple(map(os.fsencode, options)), ())
    if code is None:
        raise ToolchainError(f"NVRTC cannot compile {name}:\n{log.decode(errors='replace')}")
    return code


def compile_source(
    code: LinkableCode, arch: int, wanted: Literal["cubin", "ptx", "ltoir"], *options: str
) -> bytes:
    folders = [os.path.dirname(code.name), *(config.CUDA_NVRTC_EXTRA_SEARCH_PATHS or "").split(":")]
    includes = [f"-I{folder}" for folder in folders if folder]
    lto = ["-dlto"] if wanted == "ltoir" else []
    return _run_nvrtc(as_bytes(code), code.name, arch, wanted, ("-rdc=true", *lto, *includes, *options))


def distinct(links: list[Link] | None) -> list[LinkableCode]:
    """The same code twice would define its symbols twice."""
    codes = map(LinkableCode.from_path_or_obj, dict.fromkeys(links or ()))
    return list({as_bytes(code): code for code in codes}.values())


def linker_inputs(links: list[Link] | None, arch: int, registers: int) -> tuple[tuple[int, str, bytes], ...]:
    """The driver's number for each one's kind, its name, and its bytes."""
    limit = [f"--maxrregcount={registers}"] if registers else []
    inputs = []
    for code in distinct(links):
        if isinstance(code, CUSource):
            compiled = compile_source(code, arch, "cubin", *limit)
            # A GPU that is newer than NVRTC gets PTX.
            code = (Cubin if compiled.startswith(b"\x7fELF") else PTXSource)(compiled, code.name)
        kind = next(number for number, kind in enumerate(_KINDS) if isinstance(code, kind))
        inputs.append((kind, code.name, as_bytes(code) + (b"\0" if isinstance(code, PTXSource) else b"")))
    return tuple(inputs)
