"""What device arrays compute: their operators, methods and indices, as ufuncs, kernels and algorithms."""
