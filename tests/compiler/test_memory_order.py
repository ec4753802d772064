"""A thread's loads and stores of one element keep their order, whatever a C compiler is told about it.

HEDDLE_TEST_PROGRAMS makes the search longer.
"""

import os

import numpy as np
import pytest

from heddle import cuda
from processes import HELPERS, assert_quiet
from random_rows import LAYOUTS, RowFunction, as_gufunc, as_kernel, device_array_in
from support import assert_same, on_cpu

# Calls from this size on have their lengths compiled in, and launches from this many threads their shape.
LARGE = 1 << 16


def seeds(default):
    return range(int(os.environ.get("HEDDLE_TEST_PROGRAMS", default)))


def check(case, call, shape):
    generator = np.random.default_rng(0)
    hosts = [generator.integers(0, 100, shape).astype(case.dtype) for _ in range(3)]
    layouts = case.random.choices(LAYOUTS, k=3)
    operands = [device_array_in(layout, shape, case.dtype) for layout in layouts]
    for operand, host in zip(operands, hosts, strict=True):
        operand.copy_to_device(host)
    call(*operands)
    for operand, expected in zip(operands, case.interpret(hosts), strict=True):
        assert_same(operand.copy_to_host(), expected, f"{layouts}, {shape}, {case}")


@pytest.mark.parametrize("part", range(4))
def test_random_gufuncs_that_read_and_write_their_rows(part):
    for seed in seeds(24 if on_cpu() else 160)[part::4]:
        case = RowFunction(seed)
        check(case, as_gufunc(case), case.shape(case.random.choice([LARGE, LARGE, LARGE, 500])))


@pytest.mark.parametrize("part", range(4))
def test_random_kernels_that_read_and_write_their_rows(part):
    for seed in seeds(16 if on_cpu() else 80)[part::4]:
        case = RowFunction(seed)
        rows, *core = case.shape(LARGE)
        check(case, as_kernel(case), (LARGE + 5 if np.prod(core) <= 16 else rows, *core))


@pytest.mark.parametrize("dtype", ["f8", "i8", "c16", "f4"])
@pytest.mark.parametrize("length", [64, 100])
def test_a_store_does_not_overtake_the_loop_before_it(dtype, length):
    @cuda.guvectorize("(n)->(n)")
    def take_from_the_end(stock, taken):
        for j in range(len(stock)):
            taken[j] = stock[-1 - j]
        stock[0] = -1

    host = np.arange(1100 * length).reshape(length, 1100).T.astype(dtype)
    stock, taken = cuda.to_device(host), cuda.device_array(host.shape, dtype)
    take_from_the_end(stock, taken)
    assert_same(taken.copy_to_host(), host[:, ::-1])
    assert_same(stock.copy_to_host()[:, 0], np.full(1100, -1))


@pytest.mark.needs_nvrtc
@pytest.mark.parametrize("front", ["as_gufunc", "as_kernel"])
def test_nvrtc_takes_no_written_array_for_read_only(run_on_mock, tmp_path, front):
    """A store may overtake an `ld.global.nc`. This needs no GPU, since the mock driver keeps the PTX."""
    program = f"""
        import sys
        sys.path.insert(0, {str(HELPERS)!r})
        from random_rows import *

        for seed in {seeds(12)}:
            case = RowFunction(seed, writes_all=True)
            layouts = case.random.choices(LAYOUTS, k=3)
            {front}(case)(*(device_array_in(layout, case.shape({LARGE}), case.dtype) for layout in layouts))
            ptx = open(os.environ["MOCK_IMAGE"]).read()
            assert "st.global" in ptx and "ld.global.nc" not in ptx, f"{{layouts}}, {{case}}"
    """
    # No NVRTC knows compute capability 9.1, so the driver is given PTX for 9.0.
    assert_quiet(run_on_mock(program, MOCK_GPUS=1, MOCK_ARCH=91, MOCK_MEMORY=1, MOCK_IMAGE=tmp_path / "ptx"))
