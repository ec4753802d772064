"""The API of numba.cuda."""

from heddle._core import Device as Device
from heddle._core import DeviceNDArray as DeviceNDArray
from heddle._core import Event as Event
from heddle._core import device_array as device_array
from heddle._core import device_array_like as device_array_like
from heddle._core import get_current_device as get_current_device
from heddle._core import is_available as is_available
from heddle._core import synchronize as synchronize
from heddle._core import to_device as to_device
from heddle.cuda._host import Stream as Stream
from heddle.cuda._host import default_stream as default_stream
from heddle.cuda._host import event as event
from heddle.cuda._host import event_elapsed_time as event_elapsed_time
from heddle.cuda._host import stream as stream
from heddle.cuda._intrinsics import atomic as atomic
from heddle.cuda._intrinsics import blockDim as blockDim
from heddle.cuda._intrinsics import blockIdx as blockIdx
from heddle.cuda._intrinsics import grid as grid
from heddle.cuda._intrinsics import gridDim as gridDim
from heddle.cuda._intrinsics import gridsize as gridsize
from heddle.cuda._intrinsics import local as local
from heddle.cuda._intrinsics import shared as shared
from heddle.cuda._intrinsics import syncthreads as syncthreads
from heddle.cuda._intrinsics import threadIdx as threadIdx
from heddle.cuda._jit import jit as jit
from heddle.errors import CudaSupportError as CudaSupportError
