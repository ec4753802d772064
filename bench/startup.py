"""What a new process pays: for the import, and until its first result."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

from bench.measure import Trial, empty_caches, race, report

IMPORT = """
import time
{before}
start = time.thread_time()
{statement}
print(time.thread_time() - start)
"""

FIRST_RESULT = """
import numpy as np
{statement}

@cuda.jit
def saxpy(a, x, y):
    i = cuda.grid(1)
    if i < y.size:
        y[i] += a * x[i]

y = cuda.to_device(np.ones(1024, np.float32))
saxpy[4, 256](2.0, cuda.to_device(np.ones(1024, np.float32)), y)
assert (y.copy_to_host() == 3).all()
"""

CONTEXT_ALONE = """
import ctypes, numpy
driver = ctypes.CDLL("libcuda.so.1")
assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0) == 0
"""

RESIDENT_BYTES = "import mmap; print(int(open('/proc/self/statm').read().split()[1]) * mmap.PAGESIZE)"

HEDDLE = "from heddle import cuda"
NUMBA_CUDA = "import numba_cuda; np.row_stack = np.vstack; from numba import cuda"


def printed_by(script: str, environment: dict[str, str] | None = None) -> float:
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().rpartition("\n")[2])
    return float(done.stdout)


def time_to_reach_end(script: str) -> float:
    """The monotonic clock is the same in both processes. The child's exit is not counted."""
    with empty_caches() as environment:
        start = time.monotonic()
        return printed_by(script + "import time; print(time.monotonic())", environment) - start


def resident_at_end(script: str) -> float:
    with empty_caches() as environment:
        return printed_by(script + RESIDENT_BYTES, environment)


def compare(measure: Callable[[str], float], scripts: dict[str, str], rounds: int, unit: str = "ms") -> None:
    def set_up(script: str) -> Trial:
        return partial(measure, script)

    report(race({name: partial(set_up, script) for name, script in scripts.items()}, rounds), unit)


def imports() -> None:
    """An installed package has its bytecode, so the warm-up writes some, even where Python is told not to."""
    print("\nImport, in the thread's CPU time; all but NumPy are timed with NumPy already imported")
    after_numpy = partial(IMPORT.format, before="import numpy as np")
    scripts = {
        "NumPy": IMPORT.format(before="", statement="import numpy"),
        "heddle": after_numpy(statement=HEDDLE),
        "heddle.core": after_numpy(statement="from heddle.core import Device, StridedMemoryView"),
        "numba-cuda": after_numpy(statement=NUMBA_CUDA),
    }
    with tempfile.TemporaryDirectory(prefix="heddle-bench-") as folder:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        compare(partial(printed_by, environment=environment), scripts, rounds=9)


def first_result() -> None:
    print("\nFrom the start of the process to its first result, with empty caches")
    scripts = {
        "heddle": FIRST_RESULT.format(statement=HEDDLE),
        "numba-cuda": FIRST_RESULT.format(statement=NUMBA_CUDA),
        "NumPy and a context": CONTEXT_ALONE,
    }
    compare(time_to_reach_end, scripts, rounds=3)
    print("\nThe resident memory of that process")
    compare(resident_at_end, scripts, rounds=2, unit="MB")
