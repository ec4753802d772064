"""GPUs, drivers and toolkits that are older or newer than NVRTC. Most are played by the mock driver."""

import re
from pathlib import Path

import numpy as np
import pytest

import heddle.warp as wp
from heddle import _core, cuda, errors, types
from processes import assert_fails, assert_quiet, on_this_backend
from support import assert_same

pytestmark = pytest.mark.needs_nvrtc

LINK = """
source = cuda.CUSource('extern "C" __device__ float twice(float x) { return 2 * x; }')
twice = cuda.declare_device("twice", "float32(float32)", link=source, abi="c")

@cuda.jit
def kernel(a):
    a[0] = twice(a[0])

kernel[1, 1](cuda.device_array(1, "f4"))
"""
PROGRAM = """
from heddle import core
core.Device().set_current()
program = core.Program('extern "C" __global__ void mark(int *a) { *a = 1; }', "c++")
"""
LOADED = 'loaded = open(os.environ["MOCK_IMAGE"], "rb").read()\n'


def find_nvrtc(arch=90):
    """Its path, and its version as the driver spells one."""
    return _core._find_nvrtc(arch)


@pytest.fixture
def run_on_gpu(run_on_mock, tmp_path):
    def run(program, arch, driver, **variables):
        settings = dict(MOCK_GPUS=1, MOCK_MEMORY=1, MOCK_IMAGE=tmp_path / "image", HEDDLE_CACHE_SIZE=0)
        return run_on_mock(program, MOCK_ARCH=arch, MOCK_VERSION=driver, **settings, **variables)

    return run


@pytest.fixture
def older_driver():
    _, version = find_nvrtc()
    if version % 1000 == 0:
        pytest.skip("no driver of this NVRTC's major version is older than it")
    return version - version % 1000


def test_code_is_linked_for_a_driver_that_is_older_than_nvrtc(run_on_gpu, older_driver):
    assert_quiet(run_on_gpu(LINK + LOADED + r"assert loaded.startswith(b'\x7fELF')", 90, older_driver))
    missing = run_on_gpu(LINK.replace("float twice", "float thrice"), 90, older_driver)
    assert re.search(r"ToolchainError: linking failed(.|\n)*twice", missing.stderr)


def test_ptx_is_loaded_by_a_driver_that_is_older_than_nvrtc(run_on_gpu, older_driver):
    program = PROGRAM + "program.compile('ptx').get_module()\n" + LOADED
    program += r"""
assert loaded.startswith(b'\x7fELF')
ptx = program.compile('ptx').code.decode()
assert core.Program(ptx, 'ptx').compile('cubin').code.startswith(b'\x7fELF')
"""
    assert_quiet(run_on_gpu(program, 90, older_driver, MOCK_REFUSES_PTX=1))


def test_a_missing_linker_is_named(run_on_gpu, older_driver, tmp_path):
    nvrtc = Path(find_nvrtc()[0])
    wheel = tmp_path / ("nvidia/cu13/lib" if older_driver == 13000 else "nvidia/cuda_nvrtc/lib")
    wheel.mkdir(parents=True)
    for library in nvrtc.parent.glob("libnvrtc*"):
        (wheel / library.name).symlink_to(library)

    path = f"{tmp_path}:{Path(cuda.__file__).parents[2]}"
    result = run_on_gpu(LINK, 90, older_driver, PYTHONPATH=path)
    assert_fails(result, "is newer than the driver.* needs nvJitLink.* nvidia-nvjitlink")


def test_source_is_compiled_for_a_gpu_that_is_newer_than_nvrtc(run_on_gpu):
    program = LINK + LOADED + "assert b'.target sm_90' in loaded and b'twice' in loaded\n" + PROGRAM
    program += "for kind in 'cubin', 'ptx':\n    assert b'.target sm_90' in program.compile(kind).code\n"
    program += "assert '.target sm_90' in cuda.compile_ptx_for_current_device(lambda: None, ())[0]"
    assert_quiet(run_on_gpu(program, 91, 99000))


def test_headers_of_another_major_version_are_left_out(tmp_path):
    def compile_with_toolkit(version):
        (tmp_path / "include/cuda.h").write_text(f"#define CUDA_VERSION {version}\n")
        program = """
            from heddle import core
            core.Program("#include <only_here.h>", "c++", core.ProgramOptions(arch="sm_90")).compile("ptx")
        """
        return on_this_backend(program, CUDA_HOME=tmp_path)

    (tmp_path / "include").mkdir()
    (tmp_path / "include/cuda_fp16.h").touch()
    (tmp_path / "include/only_here.h").touch()
    _, version = find_nvrtc()
    assert_quiet(compile_with_toolkit(version - version % 1000))
    assert_fails(compile_with_toolkit(version - 1000), f"{tmp_path}/include were left out")


def test_a_gpu_that_is_too_old_is_named(run_on_gpu):
    assert_fails(run_on_gpu(LINK, 37, 12000), "compute capability 3.7: the oldest is 5.0")


def test_a_gpu_that_nvrtc_has_dropped_is_named(run_on_gpu):
    try:
        find_nvrtc(61)
    except errors.ToolchainError:
        assert_fails(run_on_gpu(LINK, 61, 13000), "NVRTC 13 has dropped compute capability 6.1.* `cu12`")
    else:
        pytest.skip("NVRTC 12 is installed")


def test_a_bound_on_clusters_is_no_error_without_clusters():
    def ptx_for(cc):
        return cuda.compile_ptx(lambda: None, (), cc=cc, launch_bounds=(64, 2, 4))[0]

    assert ".maxclusterrank 4" in ptx_for((9, 0))
    assert ".maxntid 64" in ptx_for((8, 0)) and ".minnctapersm 2" in ptx_for((8, 0))


@pytest.fixture
def nvrtc_12():
    try:
        find_nvrtc(50)
    except errors.ToolchainError:
        pytest.skip("needs NVRTC 12")


@wp.func
def add_to_half(halves: wp.array(dtype=wp.float16), i: int):
    wp.atomic_add(halves, i, wp.float16(i))


def uses_what_old_gpus_lack(doubles, halves, masks):
    lane = cuda.laneid
    cuda.atomic.add(doubles, 0, lane + 0.5)
    add_to_half(halves, np.int32(lane % 2 + 1))
    cuda.nanosleep(10)
    if lane >= 4:
        masks[0, lane] = cuda.match_any_sync(0xFFFFFFF0, np.int64(lane % 2) << 40)
        masks[1, lane] = cuda.match_all_sync(0xFFFFFFF0, 1.5)[0]
        masks[2, lane] = cuda.match_all_sync(0xFFFFFFF0, lane // 31)[0]


LACKING_SIGNATURE = types.void(types.float64[::1], types.float16[::1], types.uint32[:, ::1])


@pytest.mark.parametrize("arch", [50, 53, 61, 70])
def test_what_old_gpus_lack_compiles_for_them(run_on_gpu, nvrtc_12, arch):
    program = f"""
        import sys
        sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parents[1] / "helpers")]}
        from test_other_gpus import uses_what_old_gpus_lack as function

        arrays = cuda.device_array(1, "f8"), cuda.device_array(4, "f2"), cuda.device_array((3, 32), "u4")
        cuda.jit(function)[1, 32](*arrays)
    """
    assert_quiet(run_on_gpu(program, arch, 12090))


@pytest.mark.gpu_only
def test_what_stands_in_on_old_gpus_gives_the_same(nvrtc_12):
    """A new GPU runs the PTX for an old one too."""
    ptx, _ = cuda.compile(uses_what_old_gpus_lack, LACKING_SIGNATURE, cc=(5, 0), abi_info={"abi_name": "old"})
    old = cuda.declare_device("old", LACKING_SIGNATURE, cuda.PTXSource(ptx), abi="c")
    for function in (lambda a, b, c: old(a, b, c), uses_what_old_gpus_lack):
        doubles, halves, masks = np.zeros(1), np.ones(4, "f2"), np.zeros((3, 32), "u4")
        cuda.jit(function)[1, 32](doubles, halves, masks)
        assert_same(doubles, [512])
        assert_same(halves, [1, 17, 33, 1])
        assert_same(masks[:, 4:], [[0x55555550, 0xAAAAAAA0] * 14, [0xFFFFFFF0] * 28, [0] * 28])


def test_what_old_gpus_cannot_do_is_named(run_on_gpu, nvrtc_12):
    grid_barrier = "cuda.jit(lambda: cuda.cg.this_grid().sync())[1, 1]()"
    assert_fails(run_on_gpu(grid_barrier, 52, 12090), "needs compute capability 6.0, and this GPU has 5.2")
    many_arguments = """
        @cuda.jit
        def total(out, numbers):
            for number in numbers:
                out[0] += number

        total[1, 1](cuda.device_array(1), (0.5,) * 600)
    """
    assert "too many arguments for this GPU" in run_on_gpu(many_arguments, 61, 12090).stderr
