from heddle._core import DeviceNDArray


def transpose(a: DeviceNDArray, b: DeviceNDArray | None = None) -> DeviceNDArray:
    """Copy the transpose of `a` into `b`, or into a new C-contiguous array, and return that."""
    if b is None:
        return a.T.reshape(a.T.shape, copy=True)
    b.copy_to_device(a.T, a.stream)
    return b
