"""The exceptions and warnings that heddle raises, under numba's names where it has them."""


class HeddleError(Exception):
    """The base of heddle's own exceptions."""


class TypingError(HeddleError):
    """A kernel's types do not fit together."""


class UnsupportedError(TypingError):
    """A kernel uses Python that the kernel language lacks."""


class ToolchainError(HeddleError):
    """NVRTC or the C compiler is missing, or failed."""


class CudaSupportError(HeddleError, ImportError):
    """The GPU cannot be used at all."""


class CudaAPIError(HeddleError):
    """A driver call failed. `code` is its CUresult."""

    def __init__(self, code: int, msg: str) -> None:
        super().__init__(code, msg)
        self.code = code
        self.msg = msg

    def __str__(self) -> str:
        return f"[{self.code}] {self.msg}"


class InternalError(HeddleError):
    """A bug in heddle."""


class HeddleWarning(UserWarning):
    """The base of heddle's own warnings."""


class NoGpuWarning(HeddleWarning):
    """There is no GPU, so kernels run on the CPU."""


class KernelWarning(HeddleWarning):
    """A kernel raised an exception, or reached outside an array's memory."""
