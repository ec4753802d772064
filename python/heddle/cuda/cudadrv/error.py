"""The exceptions that numba keeps here. Each of its compilers' errors is heddle's ToolchainError."""

from heddle.errors import CudaDriverError as CudaDriverError
from heddle.errors import CudaSupportError as CudaSupportError
from heddle.errors import ToolchainError

CudaRuntimeError = CudaDriverError
NvrtcError = NvrtcCompilationError = NvrtcSupportError = NvvmError = NvvmSupportError = ToolchainError
