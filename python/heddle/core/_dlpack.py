from enum import IntEnum


class DLDeviceType(IntEnum):
    """The first half of what `__dlpack_device__` returns."""

    kDLCPU = 1
    kDLCUDA = 2
    kDLCUDAHost = 3
    kDLCUDAManaged = 13
