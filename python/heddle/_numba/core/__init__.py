from heddle import types as types
from heddle._numba.core import errors as errors
