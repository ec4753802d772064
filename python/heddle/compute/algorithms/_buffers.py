"""The pair of arrays that a sort may use for both its input and its output."""

from typing import Any


class DoubleBuffer:
    """Two arrays of one type and length. A sort reads `current()`, and leaves its result in `current()`.

    It may overwrite both arrays, and may change which is the current one.
    """

    def __init__(self, d_current: Any, d_alternate: Any) -> None:
        self.d_buffers = [d_current, d_alternate]
        self.selector = 0

    def current(self) -> Any:
        """The array that holds the items."""
        return self.d_buffers[self.selector]

    def alternate(self) -> Any:
        """The other array."""
        return self.d_buffers[1 - self.selector]
