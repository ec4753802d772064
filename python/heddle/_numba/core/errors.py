"""numba's exceptions, and the warnings that programs filter out."""

from heddle.errors import HeddleError
from heddle.errors import TypingError as TypingError
from heddle.errors import UnsupportedError as UnsupportedError

NumbaError = HeddleError


class NumbaWarning(Warning):
    pass


class NumbaPerformanceWarning(NumbaWarning):
    pass


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    pass


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    pass
