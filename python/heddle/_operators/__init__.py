"""Functions that launch kernels, as operators of PyTorch and JAX."""
