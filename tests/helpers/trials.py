"""Tries the passes for large launches on small ones, on either backend, against opt=False."""

import contextlib
import os

import numpy as np

from heddle import _core, cuda
from support import assert_same, on_cpu


@contextlib.contextmanager
def magnified(times, shared_bytes=0):
    """Launches count as `times` larger, on a GPU that is as much smaller and may have less shared memory."""
    _core._try_mappings(times, shared_bytes)
    try:
        yield
    finally:
        _core._try_mappings(0)


def run(kernel, launch, args):
    """Gives every array among `args` as the launch leaves a copy of it."""
    passed = [cuda.to_device(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    kernel[launch](*passed)
    return [copy.copy_to_host() for copy, arg in zip(passed, args, strict=True) if copy is not arg]


def remarks(kernel):
    """A line for each of the compiler's remarks on the latest launch. It starts with `done` or `missed`."""
    found = kernel._code(0, 0 if on_cpu() else 90, "remarks")
    return "\n".join(f"{'done' if done else 'missed'}: {text}" for done, _, _, text in found)


def compare(function, launch, *args, times=4096, shared_bytes=0, same=assert_same, **options):
    """Checks `function` against itself under opt=False, by default bit for bit. Returns the remarks."""
    wanted = run(cuda.jit(function, opt=False, **options), launch, args)
    kernel = cuda.jit(function, **options)
    with magnified(times, shared_bytes):
        for got, expected in zip(run(kernel, launch, args), wanted, strict=True):
            same(got, expected)
        return remarks(kernel)


def seeds(usual):
    """Those of a random test. HEDDLE_TEST_PROGRAMS asks for a longer search."""
    return range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", usual)))


def naming(source):
    """Gives a `same` for `compare` whose failure shows the kernel."""
    return lambda got, wanted: assert_same(got, wanted, source)
