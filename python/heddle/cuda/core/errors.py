"""numba's exceptions and warnings. heddle never raises those defined here, but programs name them."""

from heddle.errors import InternalError as InternalError
from heddle.errors import NumbaError as NumbaError
from heddle.errors import NumbaInvalidConfigWarning as NumbaInvalidConfigWarning
from heddle.errors import NumbaPerformanceWarning as NumbaPerformanceWarning
from heddle.errors import NumbaTypeSafetyWarning as NumbaTypeSafetyWarning
from heddle.errors import NumbaWarning as NumbaWarning
from heddle.errors import TypingError as TypingError
from heddle.errors import UnsupportedError as UnsupportedError

UnsupportedBytecodeError = UnsupportedError


class LoweringError(NumbaError):
    pass


class RequireLiteralValue(TypingError):
    pass


class NumbaTypeError(TypingError):
    pass


class NumbaValueError(TypingError):
    pass


class NumbaNotImplementedError(TypingError):
    pass


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    pass


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    pass


class NumbaExperimentalFeatureWarning(NumbaWarning):
    pass


class NumbaDebugInfoWarning(NumbaWarning):
    pass


class NumbaSystemWarning(NumbaWarning):
    pass


class NumbaPedanticWarning(NumbaWarning):
    pass


class NumbaIRAssumptionWarning(NumbaPedanticWarning):
    pass


class NumbaParallelSafetyWarning(NumbaWarning):
    pass


class NumbaAttributeError(TypingError):
    pass


class NumbaIndexError(TypingError):
    pass


class NumbaKeyError(TypingError):
    pass
