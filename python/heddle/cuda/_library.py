"""A compiled kernel as other code sees it: PTX that any library can launch, and a function to ask about."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from heddle import _core

if TYPE_CHECKING:
    from heddle.cuda._compiled import Compiled


class FuncAttr(NamedTuple):
    regs: int
    shared: int
    local: int
    const: int
    maxthreads: int


class Function:
    """A kernel on the current device, for a context's occupancy queries."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled, self.name = compiled, compiled.entry_name

    @property
    def attrs(self) -> FuncAttr:
        return FuncAttr(
            *map(self._compiled._resource, ("registers", "shared", "local", "constant", "threads"))
        )


class CodeLibrary:
    """What numba keeps as an overload's `library`."""

    def __init__(self, compiled: Compiled) -> None:
        self._compiled = compiled

    def get_asm_str(self, cc: tuple[int, int] | None = None) -> str:
        """PTX that takes numba's parameters, under the overload's `entry_name`.

        It is compiled for this call: the code that heddle launches has parameters of its own.
        """
        from heddle.cuda.compiler import export_dispatcher

        dispatcher = self._compiled._dispatcher
        code: str = export_dispatcher(
            dispatcher,
            self._compiled.signature,
            self._compiled.entry_name,
            "numba" if dispatcher._is_device else "kernel",
            cc or _core.get_current_device().compute_capability,
            "ptx",
        )[0]
        return code

    def get_cufunc(self) -> Function:
        return Function(self._compiled)


def compiled_kernel(func: Any) -> Compiled:
    """From a Function, an overload, or a kernel that has just one."""
    from heddle.cuda._compiled import Compiled

    overloads = [*func.overloads.values()] if isinstance(func, _core.Kernel) else [func]  # type: ignore[attr-defined]
    found = [each._compiled if isinstance(each, Function) else each for each in overloads]
    if len(found) != 1 or not isinstance(found[0], Compiled) or found[0]._dispatcher._is_device:
        raise TypeError(
            f"expected a kernel that is compiled for one signature, got {func!r}\n"
            "  hint: pass kernel.specialize(*arguments), or kernel.overloads[signature]"
        )
    return found[0]
