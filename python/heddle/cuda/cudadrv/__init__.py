"""The names that programs import from numba.cuda.cudadrv."""
