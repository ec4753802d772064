"""A dispatcher's function for one signature, and what can be asked about it."""

from __future__ import annotations

import contextlib
import inspect
import math
import os
import shutil
import subprocess
import tempfile
from typing import TYPE_CHECKING, Any, Literal, TextIO

from heddle import _core, types
from heddle.cuda._library import CodeLibrary
from heddle.errors import ToolchainError

if TYPE_CHECKING:
    from heddle.cuda.dispatcher import Arguments, CUDADispatcher

Target = Literal["gpu", "cpu"] | None


def _writable(type_: types.Type) -> types.Type:
    """A launch has no use for `readonly`, so programs do not record it."""
    if isinstance(type_, types.Array):
        return types.Array(type_.dtype, type_.ndim, type_.layout, aligned=type_.aligned)
    return types.Tuple(map(_writable, type_)) if type(type_) in (types.Tuple, types.UniTuple) else type_  # type: ignore[call-overload]


class BySignature(dict[Any, Any]):
    """Its keys are tuples of types, and may be looked up in any spelling of a signature, numba's too."""

    def _key(self, signature: Any) -> Any:
        with contextlib.suppress(TypeError):
            if not super().__contains__(signature):
                return tuple(map(_writable, types._as_signature(signature).args))
        return signature

    def __getitem__(self, signature: Any) -> Any:
        return super().__getitem__(self._key(signature))

    def __contains__(self, signature: Any) -> bool:
        return super().__contains__(self._key(signature))

    def get(self, signature: Any, default: Any = None) -> Any:
        return super().get(self._key(signature), default)


def current_arch() -> int:
    major, minor = _core.get_current_device().compute_capability
    return 10 * major + minor


def _disassemble(cubin: bytes) -> str:
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    folders = [*os.get_exec_path(), *(os.path.join(home, "bin") for home in homes if home)]
    tool = shutil.which("nvdisasm", path=os.pathsep.join(folders))
    if not tool:
        raise RuntimeError("nvdisasm has not been found\n  hint: install the CUDA toolkit, and set CUDA_HOME")
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        done = subprocess.run([tool, "--print-line-info", file.name], capture_output=True, text=True)
    if done.returncode:
        raise ToolchainError(f"{tool} failed:\n{done.stderr}")
    return done.stdout


class Compiled:
    """The answers are about the code of the latest launch; before any, about code that suits them all."""

    def __init__(self, dispatcher: CUDADispatcher, arguments: Arguments, index: int) -> None:
        self._dispatcher, self._index = dispatcher, index
        self.py_func = dispatcher.py_func
        self.argument_types = self.argtypes = arguments
        self.signature = dispatcher._callable_with.get(arguments) or types.Signature(types.void, arguments)

    def __repr__(self) -> str:
        return f"<{self._dispatcher.__qualname__} for {self.signature}>"

    @property
    def entry_name(self) -> str:
        """Its symbol in the PTX of `library`."""
        from heddle.cuda.compiler import symbol_for

        return symbol_for(self.py_func)

    @property
    def library(self) -> CodeLibrary:
        """Its code for other libraries to launch."""
        return CodeLibrary(self)

    _codelibrary = library

    def _code(self, target: Target, form: Literal["source", "assembly", "cubin"], arch: int = 0) -> Any:
        if target not in (None, "gpu", "cpu"):
            raise ValueError(f"target must be 'gpu', 'cpu' or None, got {target!r}")
        if self._dispatcher._is_device:
            return self._exported_code(target, form, arch or current_arch())
        gpu = _core.get_current_device().is_gpu if target is None else target == "gpu"
        return self._dispatcher._code(self._index, (arch or current_arch()) if gpu else 0, form)

    def _exported_code(self, target: Target, form: str, arch: int) -> Any:
        if target == "cpu":
            raise ValueError(
                "on the CPU a device function has no code of its own: inspect a kernel that calls it"
            )
        name = f"{self.entry_name}_function"
        return self._dispatcher._export(self.signature, name, "numba", arch, form)[0]

    def inspect_source(self, *, target: Target = None) -> Any:
        return self._code(target, "source")

    def inspect_asm(self, cc: tuple[int, int] | None = None, *, target: Target = None) -> Any:
        """`cc` is the compute capability of the PTX, which is otherwise the current device's."""
        from heddle.cuda.compiler import _arch

        return self._code(target, "assembly", _arch(cc) if cc else 0)

    def inspect_sass(self) -> str:
        return _disassemble(self._code("gpu", "cubin"))

    def inspect_types(self, file: TextIO | None = None) -> None:
        function = self._dispatcher.py_func
        print(f"{function.__name__} {self.argument_types}\n{'-' * 80}", file=file)
        found = sorted(self._dispatcher._expression_types(self._index, self.signature).items())
        try:
            lines, first = inspect.getsourcelines(function)
        except OSError:
            lines, first = [], 0
            for (line, _, _), type_ in found:
                print(f"# line {line} :: {type_}", file=file)
        for number, text in enumerate(lines, first):
            print(text.rstrip(), file=file)
            indent = text[: len(text) - len(text.lstrip())]
            for (line, start, end), type_ in found:
                if line == number and 0 <= start < end:
                    print(
                        f"{indent}#   {text.encode()[start:end].decode(errors='replace')} :: {type_}",
                        file=file,
                    )
        print("=" * 80, file=file)

    def _resource(self, name: str) -> int:
        if self._dispatcher._is_device:
            raise RuntimeError("a device function is inlined, so only the kernels that call it use resources")
        return self._dispatcher._resources(self._index)[name]

    @property
    def cooperative(self) -> bool:
        """Whether it is a kernel that uses the grid group."""
        return not self._dispatcher._is_device and self._dispatcher._is_cooperative(self._index)

    def max_cooperative_grid_blocks(self, blockdim: Any, dynsmemsize: int = 0) -> int:
        """The most blocks of that shape that a launch may have, if the kernel uses the grid group."""
        sizes = blockdim if hasattr(blockdim, "__len__") else [blockdim]
        if min(sizes) < 1 or dynsmemsize < 0:
            raise ValueError(f"a block cannot have the shape {blockdim} and {dynsmemsize} shared bytes")
        return self._dispatcher._resident_blocks(self._index, math.prod(sizes), dynsmemsize)

    @property
    def regs_per_thread(self) -> int:
        return self._resource("registers")

    @property
    def const_mem_size(self) -> int:
        return self._resource("constant")

    @property
    def shared_mem_per_block(self) -> int:
        return self._resource("shared")

    @property
    def max_threads_per_block(self) -> int:
        return self._resource("threads")

    @property
    def local_mem_per_thread(self) -> int:
        return self._resource("local")
