"""Kernels and device functions go to other processes: by name if they can be imported, and else by value."""

import copy
import math
import pickle
import subprocess
import sys
import textwrap
import types
from pathlib import Path

import numpy as np
import pytest

from heddle import _pickling, cuda, float32

STORED = Path(__file__).parents[1] / "data" / "kernel-format-1-python-3.11.pickle"
OFFSET = 100


@cuda.jit
def importable(a):
    a[0] = 1


def importable_helper(x):
    return x + OFFSET


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def result_of(kernel, *args):
    out = np.zeros(1)
    kernel[1, 1](out, *args)
    return out[0]


def make_kernel(scale):
    def plain(x, step=2, *, more=3):
        return x + step + more

    @cuda.jit("float32(float32)", device=True)
    def halve(x):
        return x / 2

    helpers, module = (plain, importable_helper), types.ModuleType("made_up")
    module.halve, module.unused = halve, sys.stdout

    @cuda.jit("(float64[:], int32)", launch_bounds=64)
    def kernel(out, x):
        """Its text."""
        out[cuda.threadIdx.x] = scale * module.halve(helpers[1](helpers[0](x))) + math.floor(float32(OFFSET))
        if scale is None:
            out[0] = never_filled

    return kernel
    never_filled = 0


def test_an_importable_kernel_goes_by_name():
    assert round_trip(importable) is importable


def test_a_local_kernel_brings_its_globals_cells_signatures_and_options():
    kernel = round_trip(round_trip(make_kernel(3)))
    assert result_of(kernel, 1.9) == 3 * (1 + 5 + 100) / 2 + 100
    assert (kernel.__name__, kernel.__doc__, kernel.specialized) == ("kernel", "Its text.", True)
    assert kernel.get_max_threads_per_block() == 64
    with pytest.raises(TypeError, match="No matching definition"):
        kernel[1, 1](np.zeros(1, np.int8), 1)


def test_functions_may_name_each_other():
    @cuda.jit("int64(int64)", device=True)
    def first(x):
        return x + 1

    @cuda.jit
    def kernel(out):
        out[0] = first(1) if itself is not None else 0

    itself = kernel
    loaded = round_trip(kernel)
    assert loaded in [cell.cell_contents for cell in loaded.py_func.__closure__]
    assert result_of(loaded) == 2


def test_a_configured_kernel_keeps_its_shape():
    launcher = round_trip(importable[(2, 3), 4, 0, 16])
    assert (launcher.griddim, launcher.blockdim, launcher.sharedmem) == ((2, 3, 1), (4, 1, 1), 16)
    assert launcher.dispatcher is importable


def test_a_copy_is_the_kernel_itself():
    kernel = make_kernel(1)
    assert copy.copy(kernel) is kernel and copy.deepcopy([kernel])[0] is kernel


@pytest.mark.parametrize("pickler", ["pickle", "cloudpickle"])
def test_a_kernel_from_main_runs_in_a_process_with_another_main(pickler):
    pytest.importorskip(pickler)
    program = f"""
        import sys, {pickler}
        from heddle import cuda
        import xml.dom
        N, handle = 6, open(sys.executable)

        def times(x):
            return x * N + xml.dom.INDEX_SIZE_ERR

        @cuda.jit
        def kernel(out):
            out[0] = times(7)

        sys.stdout.buffer.write({pickler}.dumps(kernel))
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(program)], capture_output=True, check=True)
    assert result_of(pickle.loads(done.stdout)) == 43


def test_stored_bytes_still_open():
    if sys.version_info[:2] == (3, 11):
        assert result_of(pickle.loads(STORED.read_bytes()), 5) == 17
    else:
        with pytest.raises(pickle.UnpicklingError, match="another version of Python"):
            pickle.loads(STORED.read_bytes())


def test_a_later_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(_pickling, "FORMAT", 2)
        stored = pickle.dumps(make_kernel(1))
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        pickle.loads(stored)
