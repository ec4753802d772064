"""What the operators and makers of device arrays do for each element."""

from typing import Any

import numpy as np

from heddle import cuda


def power(x: Any, y: Any) -> Any:
    if isinstance(y, int) and y < 0:
        raise ValueError("integers to negative integer powers are not allowed")
    return np.power(x, y)


def same(x: Any) -> Any:
    return x


def arange(out: Any, first: Any, second: Any, step: Any) -> None:
    """As NumPy does, it keeps the first two items as they were given."""
    i = cuda.grid(1)
    if i < len(out):
        out[i] = first if i == 0 else second if i == 1 else np.add(first, np.multiply(type(step)(i), step))


def linspace(out: Any, start: Any, scale: Any, divisor: Any, last: int, stop: Any) -> None:
    """The step is `scale / divisor`. Item `last` is `stop` itself."""
    i = cuda.grid(1)
    if i < len(out):
        item = stop if i == last else type(divisor)(i) / divisor * scale + start
        out[i] = np.floor(item) if out.dtype.kind in "iu" else item
