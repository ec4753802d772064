from heddle._core import DeviceNDArray, as_cuda_array


def transpose(a: object, b: object = None) -> DeviceNDArray:
    """Copy the transpose of `a` into `b`, or into a new C-contiguous array, and return that."""
    source = as_cuda_array(a).T
    if b is None:
        return source.reshape(source.shape, copy=True)
    target = as_cuda_array(b)
    target.copy_to_device(source, source.stream)
    return target
