"""numba.cuda.core, of which programs use the settings and the exceptions."""
