"""What programs ask of the compiler that numba uses. heddle answers for its own compilers."""

from heddle._core import is_available as is_available
from heddle.cuda.cudadrv.error import NvvmError as NvvmError
from heddle.cuda.cudadrv.error import NvvmSupportError as NvvmSupportError
