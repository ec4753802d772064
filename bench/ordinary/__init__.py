"""Kernels as people write them, beside numba-cuda and the best that a GPU can do for the same result."""
