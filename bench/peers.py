"""The libraries under test, imported only when asked for, since any peer may be absent."""

import importlib
from typing import Any

import numpy as np


def heddle() -> Any:
    return importlib.import_module("heddle.cuda")


def has_gpu() -> bool:
    return bool(heddle().get_current_device().is_gpu)


def numba_cuda() -> Any:
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs it, and NumPy 2.5 dropped it
    importlib.import_module("numba_cuda")  # else numba's own, older, CUDA target would answer
    return importlib.import_module("numba.cuda")


def cupy() -> Any:
    return importlib.import_module("cupy")
