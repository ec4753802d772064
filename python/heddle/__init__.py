"""Python functions as GPU kernels, compiled for the CPU where there is no GPU."""

from heddle import cuda as cuda
from heddle import errors as errors
