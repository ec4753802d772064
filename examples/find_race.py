"""Finds a race that a GPU would hide most of the time: python examples/find_race.py

The kernel sums each block's numbers in shared memory. Its first version drops the barriers once a single
warp is left, as old CUDA programs did. But the lanes of a warp need not run in step.
"""

import os
import sys
from typing import Any

import numpy as np

from heddle import cuda

THREADS, WARP = 128, 32


@cuda.jit(check=True)
def sum_blocks(sums: Any, numbers: Any, mended: bool) -> None:
    partial = cuda.shared.array(THREADS, np.int64)
    thread = cuda.threadIdx.x
    partial[thread] = numbers[cuda.grid(1)]
    gap = THREADS // 2
    while gap > 0:
        if gap >= WARP:
            cuda.syncthreads()
        elif mended:
            cuda.syncwarp()
        if thread < gap:
            partial[thread] += partial[thread + gap]
        gap //= 2
    if thread == 0:
        sums[cuda.blockIdx.x] = partial[0]


def main() -> None:
    os.environ["HEDDLE_BACKEND"] = "cpu"  # which is the one that looks for races
    numbers, sums = np.arange(THREADS), np.zeros(1, np.int64)
    try:
        sum_blocks[1, THREADS](sums, numbers, False)
    except RuntimeError as race:
        print(f"Without syncwarp, heddle finds {race}")
    else:
        sys.exit("The race was missed")

    sum_blocks[1, THREADS](sums, numbers, True)
    np.testing.assert_equal(sums[0], numbers.sum())
    print(f"With syncwarp it finds nothing, and the sum is {sums[0]}")


if __name__ == "__main__":
    main()
