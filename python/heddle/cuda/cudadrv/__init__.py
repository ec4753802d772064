"""The names that programs import from numba.cuda.cudadrv."""

from heddle.cuda.cudadrv import devicearray as devicearray
