"""How heddle's own stages grow with a kernel's length. NVRTC and cc are not run."""

import math
import subprocess
import sys
import time
from typing import Any

import numpy as np

from bench.measure import resident_bytes
from heddle import cuda

SIZES = (1_000, 10_000)
SIGNATURE = "(float64[:], int64[:], int64)"

# The lines that each kind of kernel repeats; K counts the repeats.
KINDS = {
    "straight": ["x = x * a[i + K] + K", "a[i] = x"],
    "variables": ["vK = a[i + K]", "if vK > x:", "    vK = x", "x += vK"],
    "branches": ["if b[i] > K:", "    x += a[K]", "else:", "    i += 1"],
    "exits": ["if b[i] == K:", "    return", "a[i] = K"],
    "loops": ["sK = 0", "for j in range(n):", "    sK += a[j] * K", "x += sK"],
    "spins": ["while cuda.atomic.add(b, K, 0) < n:", "    x += 1"],
    "barriers": ["tile[t] = x + K", "cuda.syncthreads()", "x += tile[(t + K) % 64]", "cuda.syncthreads()"],
    "arrays": ["mK = cuda.local.array(2, float)", "mK[i & 1] = x", "x += mK[0]"],
    "tables": ["x += TK[i]"],
    "unrolled": ["for item in (K, x):", "    x += item"],
    "recursion": ["x += fact(K + i)"],
    "views": ["a[K:][::2][i] = math.sin(x)"],
    "calls": ["x = fK(a, x)"],
}


def source_of(kind: str, lines: int) -> str:
    """All of it is inside one loop, which makes the most work for inference and for the range pass."""
    repeats = range(lines // len(KINDS[kind]))
    callees = [f"def f{k}(a, x): return x + a[{k}]" for k in repeats if kind == "calls"]
    callees += [f"T{k} = np.arange(2.0)" for k in repeats if kind == "tables"]
    callees += ["def fact(n): return n * fact(n - 1) if n > 0 else 1"]
    body = [" " * 8 + line.replace("K", str(k)) for k in repeats for line in KINDS[kind]]
    start = "    i = cuda.grid(1); t = cuda.threadIdx.x; x = 0.0; tile = cuda.shared.array(64, float)"
    return "\n".join(
        [*callees, "def kernel(a, b, n):", start, "    for _ in range(n):", *body, "    a[i] = x"]
    )


def function_of(kind: str, lines: int) -> Any:
    names = {"cuda": cuda, "math": math, "np": np}
    exec(source_of(kind, lines), names)
    return names["kernel"]


def stage_seconds(function: Any) -> list[float]:
    kernel = cuda.jit(function)
    clock = [time.process_time()]
    kernel.compile(SIGNATURE)
    for arch in (90, 0):
        clock.append(time.process_time())
        kernel._code(0, arch, "source")
    clock.append(time.process_time())
    return [clock[at + 1] - clock[at] for at in range(3)]


def print_costs(kind: str, lines: int) -> None:
    """The seconds of each stage, and the growth of the process."""
    stage_seconds(function_of(kind, 10))
    function = function_of(kind, lines)
    before = resident_bytes()
    first = stage_seconds(function)
    peak = resident_bytes("VmHWM")
    print(*map(min, first, stage_seconds(function)), peak - before)


def run() -> None:
    print(f"\nheddle's own work on kernels of {SIZES[0]:,} and {SIZES[1]:,} lines")
    print(
        f"  {'':<12}"
        + "".join(f"{name:>20}" for name in ("types, ms", "GPU's C, ms", "CPU's C, ms", "peak, MB"))
    )
    for kind in KINDS:
        script = "from bench import scaling; scaling.print_costs({!r}, {})"
        costs = [
            map(float, subprocess.check_output([sys.executable, "-c", script.format(kind, lines)]).split())
            for lines in SIZES
        ]
        cells = zip(*costs, (1e3, 1e3, 1e3, 1e-6), strict=True)
        print(
            f"  {kind:<12}"
            + "".join(f"{short * unit:13.1f}{long * unit:7.0f}" for short, long, unit in cells)
        )
