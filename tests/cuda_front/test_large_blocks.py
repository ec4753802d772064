"""A legal block runs on a GPU, however many registers NVRTC would like each thread to have."""

import numpy as np
import pytest

from heddle import cuda
from processes import assert_quiet

KERNEL = """
def fill(a):
    a[cuda.threadIdx.x] = 1

def bound_after(kernel, threads):
    "The bound of the code that the launch loaded: 0 if it has none, and None if nothing was loaded."
    image = pathlib.Path(os.environ["MOCK_IMAGE"])
    image.unlink(missing_ok=True)
    kernel[1, threads](a)
    return int((re.findall(r"maxntid (\\d+)", image.read_text()) or [0])[0]) if image.exists() else None

import pathlib, re
warnings.simplefilter("ignore")
a = cuda.device_array(1024)
"""


@pytest.fixture
def run_with_few_registers(run_on_mock, tmp_path):
    """No NVRTC knows compute capability 9.1, so the mock driver is given PTX, which shows the bounds."""
    settings = dict(MOCK_GPUS=1, MOCK_ARCH=91, MOCK_MEMORY=1, MOCK_IMAGE=tmp_path / "ptx", MOCK_THREADS=512)
    return lambda program: run_on_mock(KERNEL + program, HEDDLE_CACHE_SIZE=0, **settings)


@pytest.mark.needs_nvrtc
def test_a_variant_is_compiled_again_only_for_a_block_that_does_not_fit(run_with_few_registers):
    program = """
kernel = cuda.jit(fill)
bounds = [bound_after(kernel, threads) for threads in (512, 600, 640, 1024, 700, 32)]
assert bounds == [0, 640, None, 1024, None, None], bounds
assert bound_after(cuda.jit(fill, opt=False), 1000) == 1024
"""
    assert_quiet(run_with_few_registers(program))


@pytest.mark.needs_nvrtc
def test_the_users_own_limits_stand(run_with_few_registers):
    program = """
for options, threads in ({"max_registers": 128}, 1024), ({"launch_bounds": 256}, 512), ({}, (64, 32)):
    try:
        cuda.jit(**options)(fill)[1, threads](a)
    except (ValueError, cuda.cudadrv.driver.CudaAPIError):
        continue
    raise AssertionError(options)
"""
    assert_quiet(run_with_few_registers(program))


@pytest.mark.gpu_only
def test_a_kernel_with_many_live_values_runs_in_the_largest_block():
    loads = "".join(f"    x{k} = a[{k}, i]\n" for k in range(60))
    stores = "".join(f"    a[{59 - k}, i] = x{k}\n" for k in range(60))
    source = f"def flip(a):\n    i = cuda.threadIdx.x\n{loads}    cuda.syncthreads()\n{stores}"
    exec(source, names := {"cuda": cuda})
    given = np.arange(60 * 1024.0).reshape(60, 1024)
    kernel, a = cuda.jit(names["flip"]), cuda.to_device(given)
    kernel[1, 1024](a)
    np.testing.assert_array_equal(a.copy_to_host(), given[::-1])
