"""The exceptions and warnings that heddle raises, under numba's names where it has them.

Where the real numba is in use, they are also instances of its classes of the same names.
"""

import sys


def _adopt_numba_bases(cls: type) -> None:
    """Done as an instance is made: importing numba is slow, and only code that has done so can name them."""
    theirs = sys.modules.get("numba.core.errors")
    if theirs is None or theirs.__name__ != "numba.core.errors":
        return
    for ours in reversed(cls.__mro__):
        twin = getattr(theirs, ours.__name__, None) if ours.__module__ == __name__ else None
        if twin and not issubclass(ours, twin):
            own = [base for base in ours.__bases__ if base.__module__ == __name__]
            ours.__bases__ = (*own, twin, *(base for base in ours.__bases__ if base not in own))


class HeddleError(Exception):
    """The base of heddle's own exceptions."""

    def __init__(self, *args: object) -> None:
        _adopt_numba_bases(type(self))
        Exception.__init__(self, *args)  # numba's would colour the message


class NumbaError(HeddleError):
    """The base of the errors in compiling."""

    @property
    def msg(self) -> str:
        return str(self)


class TypingError(NumbaError):
    """A kernel's types do not fit together."""


class UnsupportedError(TypingError):
    """A kernel uses Python that the kernel language lacks."""


class InternalError(NumbaError):
    """A bug in heddle."""


class ToolchainError(HeddleError):
    """NVRTC, the linker or the C compiler is missing, or failed."""


class CudaDriverError(HeddleError):
    """The driver cannot do what was asked."""


class CudaSupportError(CudaDriverError, ImportError):
    """The GPU cannot be used at all."""


class CudaAPIError(CudaDriverError):
    """A driver call failed. `code` is its CUresult."""

    def __init__(self, code: int, msg: str) -> None:
        super().__init__(code, msg)
        self.code = code
        self.msg = msg

    def __str__(self) -> str:
        return f"[{self.code}] {self.msg}"


class CaptureError(HeddleError, RuntimeError):
    """Something cannot be captured in a graph, or cannot be done while one is being captured."""


class GradientError(HeddleError, RuntimeError):
    """Something cannot be differentiated, or has changed without the tape's knowledge."""


class HeddleWarning(UserWarning):
    """The base of heddle's own warnings."""

    def __init__(self, *args: object) -> None:
        _adopt_numba_bases(type(self))
        Warning.__init__(self, *args)


class NoGpuWarning(HeddleWarning):
    """There is no GPU, so kernels run on the CPU."""


class KernelWarning(HeddleWarning):
    """A kernel raised an exception, or reached outside an array's memory."""


class NumbaWarning(HeddleWarning):
    """The base of the warnings that numba also gives."""


class NumbaPerformanceWarning(NumbaWarning):
    """A launch leaves most of the GPU idle, or copies a host array."""


class NumbaTypeSafetyWarning(NumbaWarning):
    """A kernel mixes signed and unsigned integers, or takes a value for another type than it has."""


class NumbaInvalidConfigWarning(NumbaWarning):
    """Two options of `cuda.jit` work against each other."""
