from heddle import types as types
from heddle.cuda.core import config as config
from heddle.cuda.core import errors as errors
