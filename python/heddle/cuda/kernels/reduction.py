"""`cuda.reduce`."""

from typing import Any

import numpy as np

from heddle import _core
from heddle.cuda.vectorizers import vectorize

_DLPACK_CPU = 1


class Reduce:
    """Folds 1-D arrays with an associative function of two elements. Every run gives the same bits."""

    def __init__(self, functor: Any) -> None:
        self._ufunc = vectorize(identity="reorderable")(functor)

    def __call__(
        self, arr: Any, size: int | None = None, res: Any = None, init: Any = 0, stream: Any = 0
    ) -> Any:
        """Starts from `init`, and takes the first `size` elements. The result has the array's dtype.

        Given a device array `res`, it leaves the result in `res[0]`, and neither waits nor returns it.
        """
        arr = _as_array(arr)
        if arr.ndim != 1:
            raise TypeError(f"cuda.reduce takes only a 1D array, not one of shape {arr.shape}")
        arr = arr if size is None else arr[:size]
        if res is None:
            return self._ufunc.reduce(arr, 0, arr.dtype, None, False, init, stream=stream)
        out = _as_array(res)
        if out.ndim != 1 or (isinstance(out, np.ndarray) and out.flags.owndata and out is not res):
            raise TypeError(f"`res` must be an array with one axis, not {res!r}")
        self._ufunc.reduce(arr, 0, arr.dtype, out[:1], True, init, stream=stream)
        return None


reduce = Reduce


def _as_array(given: Any) -> Any:
    if isinstance(given, (_core.DeviceNDArray, np.ndarray)):
        return given
    on_gpu = hasattr(given, "__dlpack_device__") and given.__dlpack_device__()[0] != _DLPACK_CPU
    if on_gpu or _core.is_cuda_array(given):
        return _core.as_cuda_array(given)
    only_dlpack = hasattr(given, "__dlpack__") and not hasattr(given, "__array__")
    return np.from_dlpack(given) if only_dlpack else np.asarray(given)
